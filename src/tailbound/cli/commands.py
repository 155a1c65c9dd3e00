"""The commands on one run. A dataclass is a command's flags, and its docstrings are the help."""

import re
import secrets
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import tyro
from tyro.conf import Positional

from tailbound import algos, api
from tailbound.cli.flags import (
    Bounds,
    Constraints,
    Controller,
    Count,
    Env,
    Json,
    Python,
    Ranges,
    Text,
    bounds,
    json_object,
    ranges,
)
from tailbound.cli.outcome import STATUSES, Outcome
from tailbound.envs import tasks
from tailbound.runs.spec import KINDS
from tailbound.user_file import function_named


@dataclass(frozen=True, kw_only=True)
class TrainCommand:
    """Train a policy under constraints, and judge it on fresh episodes."""

    env: Env
    """A built-in task, a Gymnasium id, module:EnvId, or path/to/file.py:name."""
    constraint: Constraints = ()
    """Such as "cvar(cost, 0.9) <= 25", or "none". By default a built-in task's own."""
    objective: Text = None
    """Such as "maximise cvar(return, 0.95)". By default the task's own, or the mean return."""
    randomise: Ranges = ()
    """Draw this disturbance of `stress` anew for each episode, as in mass=0.5:1.5."""
    baseline: Controller = None
    """Judge this on the same seeds, and compare: a run, an .onnx file, or file.py:name."""
    algo: Annotated[str | None, tyro.conf.arg(metavar="NAME")] = None
    """One from `tailbound list`, or path/to/file.py:Name. Add --help after it for its settings.
    By default tail-sac where steps are few, and tail-ppo where they are cheap and many."""
    steps: Count = None
    """Environment steps to train for."""
    total_steps: Count = None
    """A cap on all steps of the simulator: the first look, training, validation and verdict."""
    cover: Annotated[tuple[float, float] | None, tyro.conf.arg(metavar="LOW HIGH")] = None
    """Limits that `retarget` should serve, beside half to twice the run's own."""
    seed: int = 0
    """The same seed gives the same run."""
    out: Path | None = None
    """The run's folder, which the same command continues. By default a new one under runs/."""
    env_kwargs: Json = None
    """Arguments of the environment's constructor."""
    env_python: Python = None
    """Run the environment in this other Python, which looks up its name."""
    eval_env: Annotated[str | None, tyro.conf.arg(metavar="ENV")] = None
    """Reach the verdict here, as on held-out data."""
    eval_env_kwargs: Json = None
    """Arguments of its constructor. Given alone, they go to ENV again."""
    init: Controller = None
    """Start from this run's policy, or by imitating an .onnx file or file.py:name."""
    horizon: Count = None
    """End every episode after this many steps."""
    num_envs: Count = None
    """Environments stepped side by side."""
    workers: Count = None
    """Processes that step a Gymnasium environment. The number never changes the result."""
    repeat: Count = None
    """Hold each action for this many steps."""
    history: Annotated[str, tyro.conf.arg(metavar="N")] = "auto"
    """About how many steps the policy remembers. By default a trial decides."""
    episodes: Count = None
    """Episodes of the verdict."""
    action_bounds: Bounds = None
    """Narrower bounds for a Box action space: numbers, or JSON lists."""
    deterministic: bool = False
    """Ship only a policy that draws nothing."""
    resume: bool = False
    """Vouch that your own environment is unchanged since it was used in this folder."""
    callback: Annotated[str | None, tyro.conf.arg(metavar="FILE.py:NAME")] = None
    """A function that gets each row of metrics, and may return False to end training."""
    tensorboard: bool = False
    """Also write the metrics for TensorBoard, in the run's folder."""
    quiet: bool = False
    """Print no progress."""
    json: bool = False
    """Print the verdict as one JSON object."""

    def run(self) -> Outcome:
        parsed = {
            "constraint": self.constraint or None,
            "algo": getattr(self, "settings", None),
            "out": self.out or _new_folder(self.env),
            "action_bounds": bounds(self.action_bounds),
            "randomise": ranges(self.randomise),
            "callback": function_named(self.callback),
        }
        given: dict[str, Any] = {name: getattr(self, name) for name in KINDS} | parsed
        for name in (name for name, kind in KINDS.items() if kind is dict and name not in parsed):
            given[name] = json_object(given[name], f"--{name.replace('_', '-')}")
        return _outcome_of(api.train(**given))


@dataclass(frozen=True, kw_only=True)
class RetargetCommand:
    """Set a policy of tail-sac for another limit, without training, and judge it afresh."""

    folder: Annotated[Positional[Path], tyro.conf.arg(metavar="RUN")]
    """A run's folder."""
    constraint: Constraints
    """One for each of the run's, with another limit or tail level."""
    env: Annotated[str | None, tyro.conf.arg(metavar="ENV")] = None
    """By default the run's, unless that was your own: then name it again."""
    baseline: Controller = None
    """Judge this on the same seeds, and compare: a run, an .onnx file, or file.py:name."""
    out: Path | None = None
    """The new run's folder. By default a new one under runs/."""
    seed: int = 0
    """Another seed gives other episodes."""
    env_kwargs: Json = None
    """They replace the run's one by one."""
    env_python: Python = None
    """Run the environment in this other Python, which looks up its name."""
    eval_env: Annotated[str | None, tyro.conf.arg(metavar="ENV")] = None
    """Reach the verdict here. By default where the run did."""
    eval_env_kwargs: Json = None
    """They replace the run's one by one."""
    episodes: Count = None
    """Episodes of the verdict."""
    workers: Count = None
    """Processes that step a Gymnasium environment. The number never changes the result."""
    resume: bool = False
    """Vouch that your own environment is unchanged since it was used in the new folder."""
    quiet: bool = False
    """Print no progress."""
    json: bool = False
    """Print the verdict as one JSON object."""

    def run(self) -> Outcome:
        names = ("env", "baseline", "seed", "eval_env", "episodes", "workers", "resume", "quiet")
        run = api.retarget(
            self.folder,
            self.constraint,
            out=self.out or _new_folder(self.folder.resolve().name),
            env_kwargs=json_object(self.env_kwargs),
            env_python=self.env_python,
            eval_env_kwargs=json_object(self.eval_env_kwargs, "--eval-env-kwargs"),
            **{name: getattr(self, name) for name in names},
        )
        return _outcome_of(run)


@dataclass(frozen=True, kw_only=True)
class CheckCommand:
    """Show an environment's spaces, horizon, speed, seeding and signals, under random actions."""

    env: Env
    """A built-in task, a Gymnasium id, module:EnvId, or path/to/file.py:name."""
    env_kwargs: Json = None
    """Arguments of the environment's constructor."""
    env_python: Python = None
    """Run the environment in this other Python, which looks up its name."""
    horizon: Count = None
    """End every episode after this many steps."""
    action_bounds: Bounds = None
    """Narrower bounds for a Box action space: numbers, or JSON lists."""
    episodes: Count = None
    """By default 100, or as many as ten seconds allow."""
    seed: int = 0
    """Another seed gives other episodes."""
    json: bool = False
    """Print it all as one JSON object."""

    def run(self) -> Outcome:
        survey = api.check(
            self.env,
            env_kwargs=json_object(self.env_kwargs),
            env_python=self.env_python,
            horizon=self.horizon,
            action_bounds=bounds(self.action_bounds),
            episodes=self.episodes,
            seed=self.seed,
        )
        return Outcome(str(survey), survey.to_json())


@dataclass(frozen=True, kw_only=True)
class SolveCommand:
    """Find the exact optimum of a tabular task, or the least risk if the limit is impossible."""

    env: Env
    """A tabular built-in task, a Gymnasium toy-text id, or path/to/file.py:name."""
    constraint: Constraints = ()
    """By default a built-in task's own."""
    objective: Text = None
    """Such as "minimise cvar(cost, 0.9)". By default the mean return."""
    env_kwargs: Json = None
    """Arguments of the environment's constructor."""
    env_python: Python = None
    """Run the environment in this other Python, which looks up its name."""
    horizon: Count = None
    """End every episode after this many steps."""
    json: bool = False
    """Print the solution as one JSON object."""

    def run(self) -> Outcome:
        solution = api.solve(
            self.env,
            self.constraint or None,
            objective=self.objective,
            env_kwargs=json_object(self.env_kwargs),
            env_python=self.env_python,
            horizon=self.horizon,
        )
        return Outcome(str(solution), solution.to_json(), STATUSES[solution.status])


@dataclass(frozen=True, kw_only=True)
class ExportCommand:
    """Write a run's whole policy as one ONNX graph, which needs only onnxruntime."""

    policy: Annotated[Positional[Path], tyro.conf.arg(metavar="RUN")]
    """A run's folder."""
    out: Path = Path("policy.onnx")
    """The file to write."""
    json: bool = False
    """Print the file's path as one JSON object."""

    def run(self) -> Outcome:
        path = api.export(self.policy, self.out)
        return Outcome(f"wrote {path}", {"out": str(path)})


@dataclass(frozen=True, kw_only=True)
class ListCommand:
    """Show the built-in tasks and the methods."""

    json: bool = False
    """Print them as one JSON object."""

    def run(self) -> Outcome:
        loaded = {name: tasks.load(name) for name in tasks.NAMES}
        data = {
            "tasks": {name: f"{task.summary}; {_goal_of(task)}" for name, task in loaded.items()},
            "methods": {name: method.summary for name, method in algos.METHODS.items()},
        }
        sections = (
            "\n".join([f"{title}:", *(f"  {name:<22}{text}" for name, text in rows.items())])
            for title, rows in data.items()
        )
        return Outcome("\n\n".join(sections), data)


def _goal_of(task: tasks.Task) -> str:
    return task.objective if task.constraint == "none" else task.constraint


def _outcome_of(run: api.Run) -> Outcome:
    data = {**run.to_json(), "out": str(run.path)}
    return Outcome(f"{run.verdict}\nsaved in {run.path}", data, STATUSES[run.verdict.status])


def _new_folder(env: str) -> Path:
    name = re.sub(r"\W+", "-", re.split(r"[/\\:]", env)[-1])
    return Path("runs", f"{name}-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}")
