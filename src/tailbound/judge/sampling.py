"""A verdict from episodes that have been shown to be a fair sample.

The bounds assume independent episodes from one distribution. That holds if each follows from its
seed, which we check by playing some again on new instances. If not, the policy is judged both on
one long-lived instance and on a new one for each episode. `docs/own-environment.md` has the rules.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from tailbound.envs.info import EnvInfo
from tailbound.judge.verdict import Status, Verdict
from tailbound.risk.check import Check
from tailbound.risk.order import differ, shows_order
from tailbound.rollout import compiled
from tailbound.rollout.players import HostPlayer
from tailbound.rollout.seeds import Seeds
from tailbound.rollout.segment import Episodes
from tailbound.text import Say

Player = compiled.Player | HostPlayer

ON_SEVERAL, ON_ONE, ON_NEW = "several used instances", "one long-lived instance", "new instances"
FIX = "Let `reset` draw the scenario from `self.np_random`, and keep nothing from earlier episodes"
IN_ORDER = (
    "the episodes are no fair sample, as they change with those that were played before: think "
    "of data taken in order, a curriculum, or wear"
)
REPEATED = (
    "the episodes are no fair sample, as every new instance starts at the same point and a used "
    "one has moved on: think of data taken in order, or of state that `reset` keeps"
)


def fair_verdict(
    player: Player,
    agent: Any,
    episodes: int,
    seeds: Seeds,
    judge: Callable[[Episodes], Verdict],
    say: Say,
) -> tuple[Verdict, list[Episodes]]:
    """Also all that was played. It closes the player's instances."""
    env_info = player.env_info
    # A compiled environment is pure, and without a constraint nothing can be met wrongly.
    if (
        isinstance(player, compiled.Player)
        or env_info.factory.compiled
        or not env_info.host_config.limited
    ):
        played = player.play(agent, episodes, seeds)
        return judge(played), [played]
    player.age(episodes)
    first = player.play(agent, episodes, seeds, "few")
    if player.repeats(first):
        return judge(first), [first]
    say(
        f"{env_info.name} does not repeat an episode from its seed, so it is judged both on "
        f"{ON_ONE} and on {ON_NEW}"
    )
    samples = {ON_SEVERAL: first} if player.few(episodes) > 1 else {}
    samples[ON_ONE] = player.play(agent, episodes, seeds, "one") if samples else first
    samples[ON_NEW] = player.play(agent, episodes, seeds, "new")
    verdicts = {where: judge(played) for where, played in samples.items()}
    flaw = _flaw(player, samples[ON_ONE], samples[ON_NEW])
    return _together(verdicts, learns(env_info) or (flaw and f"{flaw}. {FIX}")), list(
        samples.values()
    )


def _flaw(player: HostPlayer, old: Episodes, new: Episodes) -> str | None:
    """The two had the same seeds, so their difference is free of all that a seed sets."""
    pairs = list(zip(*(np.column_stack([p.totals, p.marks]).T for p in (old, new)), strict=True))
    if any(shows_order(series) for a, b in pairs for series in (a, b, a - b)):
        return IN_ORDER
    # If new instances differ from each other, a constructor draws, and one draw is not the rest.
    if any(differ(a, b) for a, b in pairs) and player.repeats(new, reseed=True):
        return REPEATED
    return None


def learns(env_info: EnvInfo) -> str | None:
    """What is wrong with a wrapper that learns, if there is one."""
    return env_info.learning_wrapper and (
        f"{env_info.learning_wrapper} learns as it goes, and what it learns is neither saved nor "
        "exported. Remove it: tailbound normalises observations and rewards by itself"
    )


def _together(verdicts: dict[str, Verdict], flaw: str | None) -> Verdict:
    """The worse of the two, in which nothing is met unless it is met everywhere.

    Copies side by side may have disturbed each other, so they can withhold "met" and no more.
    """
    shown = min(ON_ONE, ON_NEW, key=lambda where: get_args(Status).index(verdicts[where].status))

    def joint(index: int, check: Check) -> Check:
        unmet = [where for where, v in verdicts.items() if v.checks[index].status != "met"]
        if check.status == "violated" or not (flaw or (unmet and check.status == "met")):
            return check
        reason = flaw or f"it is met on {shown}, but not on {unmet[0]}. {FIX}"
        return replace(
            check, status="undecided", reason=reason, episodes_needed=None, by_allowance=False
        )

    checks = tuple(joint(*pair) for pair in enumerate(verdicts[shown].checks))
    other = ON_NEW if shown == ON_ONE else ON_ONE
    note = (
        f"an episode does not follow from its seed alone: these figures are from {shown}, and on "
        f"{other} the bounds say {verdicts[other].status}"
    )
    unsaid = [flaw] if flaw and all(check.reason != flaw for check in checks) else []
    return replace(verdicts[shown], checks=checks, notes=(note, *unsaid))
