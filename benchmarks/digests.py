"""A digest of the policy that each method trains, to show that a change moved no number.

    python benchmarks/digests.py > after.txt
    PYTHONPATH=OTHER/src python benchmarks/digests.py > before.txt

Compare the two on one machine. Name some cases to run only those. It uses public names alone, so
it runs on any version. With `--keep DIR`, each run is also left there as it stood midway; with
`--from DIR`, those runs are continued, which shows the same of another version's checkpoints.
"""

import argparse
import hashlib
import shutil
import tempfile
from pathlib import Path

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

import tailbound as tb


class Ledge:
    """Each step pays its length, and costs 1 if it ends past 1. Every method takes it."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (1,)), gym.spaces.Box(-0.5, 0.5, (1,))
    horizon = 6

    def sample_initial(self, key: jax.Array) -> jax.Array:
        return 0.1 * jax.random.uniform(key, (1,))

    def sample_unsafe(self, key: jax.Array, like: jax.Array) -> jax.Array:
        return jax.random.uniform(key, (1,), minval=1, maxval=3)

    def reward_of(self, observation: jax.Array, action: jax.Array) -> jax.Array:
        return jnp.sum(action)


class CompiledLedge(Ledge):
    reset = Ledge.sample_initial

    def observe(self, state: jax.Array) -> jax.Array:
        return state

    def step(self, state: jax.Array, action: jax.Array, key: jax.Array) -> tb.Step:
        return tb.Step(state + action, action[0], False, {"cost": state[0] + action[0] > 1})


class GymnasiumLedge(Ledge, gym.Env):
    def reset(self, *, seed: int | None = None, options: None = None) -> tuple:
        super().reset(seed=seed)
        self.place, self.steps = self.np_random.uniform(0, 0.1, 1), 0
        return self.place, {}

    def step(self, action: np.ndarray) -> tuple:
        self.place, self.steps = self.place + action, self.steps + 1
        return self.place, action[0], False, self.steps == 6, {"cost": self.place[0] > 1}


CVAR, ON_RETURN = "cvar(cost, 0.9) <= 1", "cvar(return, 0.9) >= 0.5"
TWO = [CVAR, "prob(cost > 2) <= 0.05"]
VARIANTS = {
    **{name: (name, CVAR) for name in ("tail-ppo", "rac", "rac-paper", "ppo-lag", "saute")},
    **{name: (name, CVAR) for name in ("wcsac", "gsbf", "ppo", "trpo", "vpg")},
    **{name: (name, ON_RETURN) for name in ("cppo", "pg-cmdp")},
    "simmer": (tb.Saute(simmer=True), CVAR),
    "wcsac-iqn": (tb.WCSAC(critic="iqn"), CVAR),
    "own": (f"{Path(__file__).parents[1] / 'examples' / 'overspend.py'}:Overspend", CVAR),
    "never": ("tail-ppo", "max(cost) <= 0"),
    "two": ("tail-ppo", TWO),
}
CASES = {
    f"{name}/{kind}": (env, *variant, {})
    for name, variant in VARIANTS.items()
    for kind, env in (("compiled", CompiledLedge), ("gymnasium", GymnasiumLedge))
} | {
    # These reach the other measures, discrete actions, the presets and the second lane.
    "hard/gamble": ("gamble", "tail-ppo", "max(cost) <= 12", {}),
    "wang/gamble": ("gamble", "tail-ppo", ["wang(cost, 0.75) <= 8", "mean(cost) <= 6"], {}),
    "earned/invest": ("invest", "tail-ppo", None, {}),
    "lanes/gamble": ("gamble", "tail-ppo", None, {"num_envs": 2048, "steps": 400_000}),
    "pid/gamble": ("gamble", tb.PPOLag("pid"), ["mean(cost) <= 5", "mean(return) >= 9"], {}),
    "adaptive/invest": ("invest", "cppo", "none", {}),
    "trpo/gamble": ("gamble", "trpo", None, {}),
    "wcsac/gamble": ("gamble", "wcsac", None, {}),
    **{f"{a}/uav": ("uav", a, None, {"horizon": 20}) for a in ("tail-ppo", "rac", "ppo-lag")},
    "wcsac/uav": ("uav", "wcsac", None, {"horizon": 20}),
    "pg-cmdp/uav": ("uav", "pg-cmdp", "none", {"horizon": 20}),
    "mixed/point-goal": ("point-goal", "tail-ppo", [CVAR, "max(cost) <= 9"], {"horizon": 200}),
    "rac/point-goal": ("point-goal", "rac", None, {"horizon": 200}),
    "tail-ppo/hopper": ("hopper-velocity", "tail-ppo", None, {"horizon": 20}),
}


def digest(name: str, out: Path, keep: Path | None) -> str:
    env, algo, constraint, options = CASES[name]
    options = {"steps": 8192, "episodes": 40, "resume": True, "quiet": True, **options}

    def stop(row: dict[str, float]) -> None:
        if row["steps"] >= options["steps"] / 2:
            raise KeyboardInterrupt

    if keep:
        try:
            tb.train(env, constraint, algo=algo, out=keep / name, callback=stop, **options)
        except KeyboardInterrupt:
            return "kept"
    tb.train(env, constraint, algo=algo, out=out, **options)
    return hashlib.sha256((out / "policy.safetensors").read_bytes()).hexdigest()[:16]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="parts of their names")
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--from", type=Path, dest="begun")
    arguments = parser.parse_args()
    for name in (n for n in CASES if any(part in n for part in arguments.cases or [""])):
        with tempfile.TemporaryDirectory() as folder:
            if arguments.begun:
                shutil.copytree(arguments.begun / name, folder, dirs_exist_ok=True)
            print(name, digest(name, Path(folder), arguments.keep), flush=True)
