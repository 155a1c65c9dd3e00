"""Whether two configs are of the same run."""

import json
from typing import Any

from tailbound.algos.method import UNKNOWN_CODE
from tailbound.risk.grammar import parse_saved
from tailbound.runs import compat
from tailbound.runs.spec import DEFAULTS, SAVED

ALWAYS_COMPARED = ("env", "constraints", "algo", "code_digest", "seed", *SAVED)


def differences(saved: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    """Each way in which `wanted` asks for another run than the saved one, in words.

    What was left to be worked out may come out otherwise today: a default may have improved,
    or the horizon's estimate may be random. That is no difference, and the saved value holds.
    """
    wanted = json.loads(json.dumps(wanted))
    old, new = _choices(saved), _choices(wanted)
    asked = compat.asked(saved, wanted)
    pairs = {name: (saved.get(name, DEFAULTS.get(name)), wanted[name]) for name in ALWAYS_COMPARED}
    pairs |= {
        name: (old.get(name), value)
        for name, value in new.items()
        if asked.get(name) != wanted["asked"].get(name)
    }
    if parse_saved(saved["constraints"]) == parse_saved(wanted["constraints"]):
        del pairs["constraints"]  # one constraint can have been saved in another spelling
    return [
        f"its {name} is {json.dumps(was)}, not {json.dumps(now)}"
        for name, (was, now) in pairs.items()
        if was != now
    ]


def unseen_part(config: dict[str, Any]) -> str | None:
    """What could change without a trace in the config, in words that follow "a run"."""
    if config["own_env"]:
        return f"on {config['env']}"
    if controllers := config.get("own_controllers"):
        return f"with {controllers[0]}"
    return f"of {config['algo']}" if config["code_digest"] == UNKNOWN_CODE else None


def flattened(settings: dict[str, Any]) -> dict[str, Any]:
    """Nested settings under their own names, which are also those of their flags."""
    flat = {}
    for name, value in settings.items():
        flat |= flattened(value) if isinstance(value, dict) else {name: value}
    return flat


def _choices(config: dict[str, Any]) -> dict[str, Any]:
    plan = config["plan"]
    return {
        "steps": config["steps"],
        "total_steps": config.get("asked", {}).get("total_steps"),
        "horizon": config["horizon"],
        "num_envs": plan["slots"],
        "repeat": plan["repeat"],
        "episodes": plan["episodes"],
        **flattened(config["settings"]),
    }
