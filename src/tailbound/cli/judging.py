"""The commands that play a finished policy. A dataclass is a command's flags."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import tyro
from tyro.conf import Positional

from tailbound import api
from tailbound.cli.flags import (
    Constraints,
    Controller,
    Count,
    Json,
    Levels,
    Python,
    Ranges,
    Text,
    json_object,
    numbers,
    ranges,
)
from tailbound.cli.outcome import STATUSES, Outcome


@dataclass(frozen=True, kw_only=True)
class _Judging:
    """The flags that `evaluate` and `stress` share."""

    policy: Annotated[Positional[Path], tyro.conf.arg(metavar="POLICY")]
    """A run's folder, an exported .onnx file, or your own controller as file.py:name."""
    env: str | None = None
    """By default the run's, unless that was your own: then name it again."""
    constraint: Constraints = ()
    """By default the run's."""
    episodes: Count = None
    """Episodes to play."""
    seed: int = 0
    """Another seed gives other episodes."""
    env_kwargs: Json = None
    """They replace the run's one by one."""
    env_python: Python = None
    """Run the environment in this other Python, which looks up its name."""
    horizon: Count = None
    """End every episode after this many steps."""
    workers: Count = None
    """Processes that step a Gymnasium environment. The number never changes the result."""
    quiet: bool = False
    """Print no progress."""
    json: bool = False
    """Print the verdict as one JSON object."""

    def arguments(self) -> dict[str, Any]:
        names = ("env", "env_python", "episodes", "seed", "horizon", "workers", "quiet")
        read = {"constraint": self.constraint or None, "env_kwargs": json_object(self.env_kwargs)}
        return {name: getattr(self, name) for name in names} | read


@dataclass(frozen=True, kw_only=True)
class EvaluateCommand(_Judging):
    """Judge a policy on episodes that no run has trained on or been judged on."""

    objective: Text = None
    """By default the run's."""
    randomise: Ranges = ()
    """By default the run's ranges; "none" for the usual world."""
    baseline: Controller = None
    """Judge this on the same seeds, and compare."""

    def run(self) -> Outcome:
        verdict = api.evaluate(
            self.policy,
            objective=self.objective,
            randomise=ranges(self.randomise),
            baseline=self.baseline,
            **self.arguments(),
        )
        return Outcome(str(verdict), verdict.to_json(), STATUSES[verdict.status])


@dataclass(frozen=True, kw_only=True)
class StressCommand(_Judging):
    """Judge a policy at each level of a disturbance. The exit status is that of the worst level."""

    perturb: Annotated[str, tyro.conf.arg(metavar="KIND")]
    """mass, noise, attack, attack-l2, or a numeric argument of the environment's constructor."""
    levels: Levels = ()
    """Factors on the mass, sizes in the observation's units, or values of the argument."""
    discount: float = 0.99
    """The γ of the value function whose range is reported."""
    no_save: bool = False
    """Do not keep the result in the run's folder, where a report finds it."""

    def run(self) -> Outcome:
        stress = api.stress(
            self.policy,
            self.perturb,
            numbers(self.levels),
            discount=self.discount,
            save=not self.no_save,
            **self.arguments(),
        )
        return Outcome(str(stress), stress.to_json(), STATUSES[stress.status])


@dataclass(frozen=True, kw_only=True)
class ReplayCommand:
    """Play an episode of a run's verdict again, and show it step by step."""

    folder: Annotated[Positional[Path], tyro.conf.arg(metavar="RUN")]
    """A run's folder."""
    episode: Annotated[str, tyro.conf.arg(metavar="WHICH")] = "worst"
    """worst, typical, or its row in episodes.csv, from 0."""
    env: Annotated[str | None, tyro.conf.arg(metavar="ENV")] = None
    """By default the run's, unless that was your own: then name it again."""
    env_kwargs: Json = None
    """They replace the run's one by one."""
    env_python: Python = None
    """Run the environment in this other Python, which looks up its name."""
    csv: bool = False
    """Print the whole table as CSV."""
    json: bool = False
    """Print it as one JSON object."""

    def run(self) -> Outcome:
        where = {"env": self.env, "env_python": self.env_python}
        table = api.replay(
            self.folder, self.episode, env_kwargs=json_object(self.env_kwargs), **where
        )
        if self.csv and not table.faithful:
            print(table.summary, file=sys.stderr)
        text = "\n".join(table.to_csv().splitlines()) if self.csv else str(table)
        return Outcome(text, table.to_json())
