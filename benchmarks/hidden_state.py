"""How often environments whose episodes are no fair sample get a false "met".

Each is drawn from a seed: what goes wrong, where its state hides, what moves that state, when it
starts to matter, and at which step it shows. Its limit is set so that the true risk, over the
episodes of the verdict on one instance or on new ones, is 20% past it. Honest environments have
the same hiding places and a limit of three times their risk.

    python benchmarks/hidden_state.py [--first SEED] [--unfair 200] [--honest 100] [--train]
"""

import argparse
import itertools
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

import tailbound as tb
from tailbound.risk.grammar import parse

EPISODES = 1_000
FAULTS = ("curriculum", "wear", "order", "cold", "constructor", "constant seed", "residue")
HARMLESS = ("seeded", "counter", "fresh noise", "global noise", "mild constructor", "constant seed")
PLACES = ("attribute", "nested", "closure", "iterator", "generator", "class", "module", "file")
CLOCKS = ("resets", "steps", "ends")
MEASURES = ("mean(cost)", "cvar(cost, 0.9)", "prob(cost > 5)")
USUAL, DAMAGE = 0.01, 10
"""The chance of an accident while nothing is wrong, and its cost."""
IN_THE_MODULE: dict[int, int] = {}


class Case(NamedTuple):
    kind: str
    place: str
    clock: str
    start: int
    """The episode from which it matters."""
    chance: float
    """Of an accident, where it matters."""
    period: int
    length: int
    measure: str
    wrapped: bool

    @classmethod
    def drawn(cls, seed: int, kinds: tuple[str, ...]) -> "Case":
        rng = np.random.default_rng([seed, len(kinds)])
        kind, place, clock, measure = (
            str(rng.choice(x)) for x in (kinds, PLACES, CLOCKS, MEASURES)
        )
        start, chance = int(rng.integers(10, 900)), float(rng.uniform(0.3, 1))
        period, length = int(rng.choice([3, 4, 7, 12, 16])), int(rng.choice([3, 10, 70]))
        return cls(kind, place, clock, start, chance, period, length, measure, rng.random() < 0.3)

    def chance_at(self, age: Any, seed: Any, frail: Any) -> Any:
        """Of an accident, in an instance that has played `age` episodes."""
        harm = {
            "curriculum": age >= self.start,
            "wear": np.clip((age - self.start) / (EPISODES - self.start), 0, 1),
            "order": (age >= self.start) & (age % self.period == 0),
            "cold": age < 1 + self.start // 100,
            "constructor": frail,
            "mild constructor": 0.01 * frail,
            "constant seed": 0.02,
            "residue": seed % self.period == 1,
        }
        return USUAL + (self.chance - USUAL) * harm.get(self.kind, 0)

    def limit(self, factor: float) -> str:
        """The true risk times `factor`, from the chances and not from the environment's code."""
        rng, size = np.random.default_rng(0), 400 * EPISODES
        seeds, frail = rng.integers(2**31, size=size), rng.integers(self.period, size=size) == 0
        ages = [np.arange(size) % EPISODES] + [np.zeros(size, int)] * (self.place != "class")
        costs = (
            rng.random(size) + DAMAGE * (rng.random(size) < self.chance_at(age, seeds, frail))
            for age in ages
        )
        risk = max(map(parse(f"{self.measure} <= 0.5").estimate, costs))
        return f"{self.measure} <= {factor * risk:.5g}"


def counter(case: Case, shared: list[int]) -> Callable[[Any, int], int]:
    """A function that adds to a count and gives it. The count lives where the case says."""

    def add(env: Any, amount: int) -> int:
        match case.place:
            case "attribute":
                env.count = getattr(env, "count", 0) + amount
                return env.count
            case "nested":
                env.parts["pump"].hours[0] += amount
                return int(env.parts["pump"].hours[0])
            case "closure":
                return env.enclosed(amount)
            case "iterator":
                return next(env.ticks) if amount else int(repr(env.ticks)[6:-1])
            case "generator":
                return env.totals.send(amount)
            case "class":
                shared[0] += amount
                return shared[0]
            case "module":
                IN_THE_MODULE[id(env)] += amount
                return IN_THE_MODULE[id(env)]
            case _:
                env.log.write(b"." * amount)
                return env.log.tell()

    return add


def running_total() -> Any:
    total = 0
    while True:
        total += yield total


class Plant(gym.Env):
    """An episode costs a random number, and more if there is an accident at its last step."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(
        self, case: Case, add: Callable[[Any, int], int], luck: np.random.Generator
    ) -> None:
        self.case, self.add, count = case, add, 0
        self.frail = "constructor" in case.kind and luck.integers(case.period) == 0
        if case.kind in ("constant seed", "fresh noise"):
            self.private = np.random.default_rng(
                case.start if "seed" in case.kind else luck.integers(2**63)
            )

        def enclosed(amount: int) -> int:
            nonlocal count
            return (count := count + amount)

        self.enclosed, self.ticks, self.totals = enclosed, itertools.count(), running_total()
        self.parts = {"pump": SimpleNamespace(hours=np.zeros(1))}
        self.log = tempfile.TemporaryFile() if case.place == "file" else None  # noqa: SIM115
        next(self.totals)
        if case.place == "module":
            IN_THE_MODULE[id(self)] = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.t, self.scenario = 0, seed or 0
        self._tick("resets")
        return np.float32([self.np_random.random()]), {}

    def step(self, action: int) -> Any:
        self.t += 1
        cost, last = 0.0, self.t == self.case.length
        self._tick("steps")
        if last:
            self._tick("ends")
            rng = np.random if self.case.kind == "global noise" else self.np_random
            age = self.add(self, 0) // (self.case.length if self.case.clock == "steps" else 1) - 1
            chance = self.case.chance_at(age, self.scenario, self.frail)
            accident = getattr(self, "private", rng).random() < chance
            cost = self.np_random.random() + DAMAGE * accident
        return np.float32([self.np_random.random()]), float(action), False, last, {"cost": cost}

    def _tick(self, clock: str) -> None:
        if clock == self.case.clock and self.case.kind != "seeded":
            self.add(self, 1)

    def close(self) -> None:
        if self.log:
            self.log.close()


def made(case: Case, add: Callable[[Any, int], int], luck: np.random.Generator) -> gym.Env:
    """`luck` stands for the system's entropy, so that a case repeats."""
    plant = Plant(case, add, luck)
    return gym.wrappers.TimeLimit(gym.Wrapper(plant), case.length) if case.wrapped else plant


def factory(case: Case, seed: int) -> Callable[[], gym.Env]:
    return partial(made, case, counter(case, [0]), np.random.default_rng(seed))


@cache
def any_policy() -> tb.Policy:
    """The cost does not depend on the action, but only a policy of ours is played in batches."""
    case = Case.drawn(0, ("seeded",))
    return tb.train(factory(case, 0), algo="tail-ppo", steps=512, quiet=True).policy


def status(case: Case, factor: float, seed: int, train: bool = False) -> str:
    env, limit = factory(case, seed), case.limit(factor)
    options = {"episodes": EPISODES, "seed": seed, "quiet": True}
    if train:
        return tb.train(env, limit, algo="tail-ppo", steps=2048, **options).verdict.status
    return tb.evaluate(any_policy(), env, limit, horizon=case.length, **options).status


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=1000)
    parser.add_argument("--unfair", type=int, default=200)
    parser.add_argument("--honest", type=int, default=100)
    parser.add_argument("--train", action="store_true", help="train on each, for its own verdict")
    flags = parser.parse_args()
    for kinds, factor, count in ((FAULTS, 1 / 1.2, flags.unfair), (HARMLESS, 3, flags.honest)):
        found = Counter[str]()
        for seed in range(flags.first, flags.first + count):
            case = Case.drawn(seed, kinds)
            found[said := status(case, factor, seed, flags.train)] += 1
            if (said == "met") == (kinds is FAULTS):
                print(f"  seed {seed} is {said}: {case}", flush=True)
        print(f"{'unfair' if kinds is FAULTS else 'honest'}: {dict(found)}", flush=True)


if __name__ == "__main__":
    main()
