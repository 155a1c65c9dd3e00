"""The public functions."""

from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from tailbound.algos import (
    CPO,
    CPPO,
    FOCOPS,
    GSBF,
    PGCMDP,
    PPO,
    RAC,
    TRPO,
    VPG,
    WCSAC,
    Method,
    PPOLag,
    RACPaper,
    SACLag,
    Saute,
    TailPPO,
    TailSAC,
)
from tailbound.deploy.writing import write_onnx
from tailbound.envs.compiled import CompiledEnv, Step
from tailbound.envs.foreign.interpreter import located
from tailbound.envs.info import inspect_env
from tailbound.envs.matrices import tabular
from tailbound.envs.naming import factory_for
from tailbound.envs.observations import require_usable
from tailbound.envs.survey import Survey
from tailbound.envs.surveying import survey
from tailbound.errors import InputError, require
from tailbound.exact import solve as exact
from tailbound.exact.linear import require_linear
from tailbound.exact.solution import Solution
from tailbound.exact.tables import require_tables
from tailbound.hardware.lanes import ask_for_lanes
from tailbound.hardware.precision import single_precision
from tailbound.judge.verdict import Comparison, Verdict
from tailbound.learn.constraints.shortfall import Adaptation
from tailbound.learn.rac.cost_critics import Critics
from tailbound.learn.settings import Learning
from tailbound.policy.policy import Policy
from tailbound.reports import report as reporting
from tailbound.risk.check import Check
from tailbound.risk.constraint import totals_of
from tailbound.risk.objective import Estimate
from tailbound.robustness import disturbances
from tailbound.robustness import stress as stressing
from tailbound.robustness.stress import Stress
from tailbound.robustness.value_range import value_range
from tailbound.rollout.seeds import Purpose, Seeds
from tailbound.runs.envs import inspect_envs, read_task
from tailbound.runs.evaluation import evaluation_for
from tailbound.runs.history import found_history
from tailbound.runs.job import resolve
from tailbound.runs.progress import announce
from tailbound.runs.replaying import StepTable, replayed
from tailbound.runs.retargeting import retargeted
from tailbound.runs.saved import Run, load_run, our_policy
from tailbound.runs.spec import Callback, Constraints, RunSpec
from tailbound.runs.training import train_job
from tailbound.sizes import RUNS, require_sizes
from tailbound.sweeps import sweep as sweeping
from tailbound.sweeps.study import read as read_study
from tailbound.sweeps.sweep import Sweep

AnyPath = str | PathLike[str]
Ranges = Mapping[str, tuple[float, float]]


@single_precision()
def train(
    env: Any,
    constraint: Constraints = None,
    *,
    objective: str | None = None,
    randomise: Ranges | None = None,
    baseline: Any = None,
    algo: str | Method | None = None,
    steps: int | None = None,
    total_steps: int | None = None,
    cover: tuple[float, float] | None = None,
    seed: int = 0,
    out: AnyPath | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    env_python: AnyPath | None = None,
    eval_env: Any = None,
    eval_env_kwargs: Mapping[str, Any] | None = None,
    init: Any = None,
    horizon: int | None = None,
    num_envs: int | None = None,
    workers: int | None = None,
    repeat: int | None = None,
    history: int | str = "auto",
    episodes: int | None = None,
    action_bounds: tuple[ArrayLike, ArrayLike] | None = None,
    deterministic: bool = False,
    resume: bool = False,
    callback: Callback | None = None,
    tensorboard: bool = False,
    quiet: bool = False,
    randomize: Ranges | None = None,
) -> Run:
    """Train for the best `objective` under `constraint`, and judge the policy that results.

    Args:
        env: A built-in task, a Gymnasium id, `module:EnvId`, `path/to/file.py:name`, a class or
            factory, an environment object, a vector environment, or a compiled environment.
        constraint: Such as `"cvar(cost, 0.9) <= 25"`, a list of them, or `"none"`. By default a
            built-in task's own, and otherwise none.
        objective: Such as `"maximise cvar(return, 0.95)"` or `"minimise prob(crashed)"`. By
            default a built-in task's own, and otherwise `"maximise mean(return)"`.
        randomise: Such as `{"mass": (0.5, 1.5)}`: disturbances of `stress` whose level each
            episode draws anew, in the verdict too. `randomize` is the same.
        baseline: The controller in service, as `evaluate` takes a policy. It is judged on the
            verdict's seeds, and compared.
        algo: A method's name, or its settings, such as `tb.PPOLag(multiplier="pid")`; or your own,
            as `path/to/file.py:Name` or an object. By default tail-sac where steps are few, and
            tail-ppo where they are cheap and many.
        steps: Environment steps, rounded to whole batches. By default the task's preset, or a
            number worked out from the horizon.
        total_steps: A cap on every step of the simulator: the first look, training, validation
            and the verdict. It is shared out beforehand.
        cover: `(low, high)`: limits that `retarget` should serve, beside half to twice the run's.
        seed: The same seed gives the same run.
        out: The run's folder. The same call again continues it. With None, nothing is written.
        env_kwargs: Arguments of the environment's constructor.
        env_python: Run the environment in this other Python, which looks up its name.
        eval_env: Reach the verdict here, as on held-out data. Nothing else plays on it.
        eval_env_kwargs: Arguments of its constructor. Given alone, they go to `env` again.
        init: A run, its folder (finished or not) or its policy, to start from. Any other
            controller, as for `baseline`, is first imitated.
        horizon: End every episode after this many steps.
        num_envs: Environments stepped side by side: the slots of a vector env.
        workers: Processes that step a Gymnasium environment, this one included. By default as
            many as its speed is worth. The number never changes the result.
        repeat: Hold each action for this many steps.
        history: About how many steps of observations and actions the policy remembers. By default
            a short trial finds out whether the past helps.
        episodes: Episodes of the verdict.
        action_bounds: `(low, high)`, narrower than those of a Box action space.
        deterministic: Ship only a policy that draws nothing.
        resume: Vouch that your own environment is unchanged since it was used in `out`.
        callback: Gets each row of metrics. If it returns False, training stops and is judged.
        tensorboard: Also write the metrics for TensorBoard, in the run's folder.
        quiet: Print no progress.
    """
    arguments = dict(locals())
    arguments["randomise"] = _either(randomise, arguments.pop("randomize"))
    ask_for_lanes()
    spec = RunSpec(**arguments)
    return train_job(resolve(spec, inspect_envs(spec)))


@single_precision()
def retarget(
    run: Run | AnyPath,
    constraint: str | Sequence[str],
    *,
    env: Any = None,
    baseline: Any = None,
    out: AnyPath | None = None,
    seed: int = 0,
    env_kwargs: Mapping[str, Any] | None = None,
    env_python: AnyPath | None = None,
    eval_env: Any = None,
    eval_env_kwargs: Mapping[str, Any] | None = None,
    episodes: int | None = None,
    workers: int | None = None,
    resume: bool = False,
    quiet: bool = False,
) -> Run:
    """Set a policy of tail-sac for another limit, without training, and judge it afresh.

    Args:
        run: A finished run, or its folder.
        constraint: One for each of the run's, with another limit or tail level.
        env: By default the run's, unless that was your own: then name it again.
        out: The new run's folder. With None, nothing is written.
        env_kwargs: They replace the run's one by one. Other arguments are as in `train`.
    """
    arguments = dict(locals())
    return retargeted(_run(arguments.pop("run"), "retargeted"), RunSpec(**arguments))


@single_precision()
def sweep(
    study: AnyPath | Mapping[str, Any],
    out: AnyPath,
    *,
    on: sweeping.On = "local",
    workers: int | None = None,
    address: str | None = None,
    resume: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
) -> Sweep:
    """Train every run of a study that `out` does not yet hold. A run that fails stops no other.

    Args:
        study: A TOML file, or a mapping with the same keys: `envs`, `algos`, `constraints`,
            `seeds`, and any other argument of `train` or setting of a method.
        out: The sweep's folder. It gets a folder for each run, and `results.csv`.
        on: This machine's cores, Ray, or Slurm.
        workers: Runs at a time. By default one for each core, or as many as a cluster gives.
        address: Where a Ray cluster is. By default Ray gets a private instance on this machine.
        resume: Vouch that your own environments are unchanged since they were used in `out`.
        dry_run: Check everything and see how each run stands, but train and write nothing.
        quiet: Print no progress.
    """
    require("workers", workers, 1, RUNS, whole=True)
    plan = read_study(study)
    launch = None if dry_run else sweeping.launcher(plan, on, workers, address)
    return sweeping.run(plan, Path(out), launch, resume, partial(announce, quiet=quiet))


@single_precision()
def check(
    env: Any,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    env_python: AnyPath | None = None,
    horizon: int | None = None,
    action_bounds: tuple[ArrayLike, ArrayLike] | None = None,
    episodes: int | None = None,
    seed: int = 0,
) -> Survey:
    """What we see in an environment under random actions. `str()` says it in words.

    Args:
        env: As in `train`, and so are `env_kwargs`, `env_python`, `horizon` and `action_bounds`.
        episodes: By default 100, or as many as ten seconds allow.
        seed: Another seed gives other episodes.
    """
    require_sizes(seed, horizon=horizon, episodes=episodes)
    factory = factory_for(located(env, env_python), env_kwargs)
    env_info = inspect_env(factory, totals_of(()), horizon, action_bounds)
    require_usable(env_info.facts.observation_space)
    return survey(env_info, episodes, int(seed), found_history(env_info, None, 1))


@single_precision()
def load(path: AnyPath) -> Run:
    """A finished run, with its policy and verdict. It needs no environment and runs no code."""
    return load_run(Path(path))


@single_precision()
def evaluate(
    policy: Any,
    env: Any = None,
    constraint: Constraints = None,
    *,
    objective: str | None = None,
    randomise: Ranges | None = None,
    baseline: Any = None,
    episodes: int | None = None,
    seed: int = 0,
    env_kwargs: Mapping[str, Any] | None = None,
    env_python: AnyPath | None = None,
    horizon: int | None = None,
    workers: int | None = None,
    quiet: bool = False,
    randomize: Ranges | None = None,
) -> Verdict:
    """Judge a policy on episodes that no run has trained on or been judged on.

    Args:
        policy: A policy, a run or its folder, an exported file, a function from an observation
            to an action, any object whose `episode(seed)` has `act(obs, info, reward)`, a model
            with the `predict` of Stable-Baselines3, or `path/to/file.py:name` for one of those.
        env: As in `train`. By default the one it was trained on, unless that was your own.
        constraint: By default those it was trained under, or else a built-in task's own.
        objective: Likewise.
        randomise: By default the ranges of training, on the same environment. `{}` is none.
        baseline: Another policy, to judge on the same seeds and compare.
        episodes: By default as many as `train` would judge, or fewer if the policy is not ours.
        seed: Another seed gives other episodes.
        env_kwargs: They replace those of training one by one, on the same environment.
        env_python: As in `train`. A run never starts one by itself, so give it again, with `env`.
        horizon: By default that of training, on the same environment.
        workers: As in `train`. Only a policy of ours, or its ONNX file, is played by workers.
        quiet: Print no progress.
    """
    require_sizes(seed, workers=workers)
    say, seeds = partial(announce, quiet=quiet), Seeds(int(seed), Purpose.EVALUATION)
    where = located(env, env_python), env_kwargs, horizon, _either(randomise, randomize)
    evaluation = evaluation_for(policy, *where, constraint, objective, episodes, say)
    return evaluation.verdict(baseline, seeds, workers, say)


@single_precision()
def stress(
    policy: Any,
    perturb: str,
    levels: Sequence[float] | None = None,
    *,
    env: Any = None,
    constraint: Constraints = None,
    episodes: int | None = None,
    seed: int = 0,
    env_kwargs: Mapping[str, Any] | None = None,
    env_python: AnyPath | None = None,
    horizon: int | None = None,
    workers: int | None = None,
    discount: float = 0.99,
    save: bool = True,
    quiet: bool = False,
) -> Stress:
    """Judge a policy at each level of a disturbance. Other arguments are as in `evaluate`.

    Args:
        policy: As in `evaluate`. An attack needs one that tailbound trained.
        perturb: "mass", "noise", "attack" (by the gradient's sign), "attack-l2" (along the
            gradient), or the name of a numeric argument of the environment's constructor.
        levels: Factors on the mass, sizes in the observation's units, or values of the argument.
        episodes: How many to play at each level.
        discount: The γ of the value function whose range is reported.
        save: Keep the result in the run's folder, if there is one, where `report` finds it.
    """
    require_sizes(seed, workers=workers)
    require("discount", discount, 0, 0.99999)
    levels, seeds = disturbances.checked(levels), Seeds(int(seed), Purpose.EVALUATION)
    say = partial(announce, quiet=quiet)
    where = located(env, env_python), env_kwargs, horizon, None
    agent, env_info, constraints, episodes = evaluation_for(
        policy, *where, constraint, None, episodes, say, fixed=str(perturb)
    )
    cases = disturbances.cases(agent, env_info, str(perturb), levels)
    say(f"judging on {episodes:,} episodes at each level")
    judged = tuple(stressing.judged(agent, cases, constraints, episodes, seeds, workers, say))
    ours = isinstance(agent, Policy)
    spread = value_range(agent, env_info, discount, episodes, seeds) if ours else None
    where = env_info.name, env_info.factory.kwargs, env_info.host_config.horizon
    result = Stress(perturb, *where, episodes, seeds.seed, judged, spread, discount)
    folder = policy.path if isinstance(policy, Run) else policy
    if save and isinstance(folder, str | PathLike) and Path(folder).is_dir():
        try:
            stressing.save(Path(folder), result)
        except OSError as error:  # the result is still worth having
            announce(f"not saved in {folder}: {error.strerror}", quiet=False)
    return result


@single_precision()
def replay(
    run: Run | AnyPath,
    episode: str | int = "worst",
    *,
    env: Any = None,
    env_kwargs: Mapping[str, Any] | None = None,
    env_python: AnyPath | None = None,
) -> StepTable:
    """Play an episode of a run's verdict again, and give it step by step, as columns by name.

    Args:
        run: A finished run, or its folder.
        episode: "worst", "typical", or its row in `episodes.csv`, from 0.
        env: As in `evaluate`, and so are `env_kwargs` and `env_python`.
    """
    return replayed(_run(run, "replayed"), episode, located(env, env_python), env_kwargs)


@single_precision()
def solve(
    env: Any,
    constraint: Constraints = None,
    *,
    objective: str | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    env_python: AnyPath | None = None,
    horizon: int | None = None,
) -> Solution:
    """The exact optimum over all policies, or the least risk if the limit is impossible.

    Args:
        env: A tabular built-in task, `tb.tabular(...)`, or one of Gymnasium's toy-text
            environments, named in any of the ways that `train` takes.
        constraint: As in `train`, but not `wang` or `cpw`.
        objective: Likewise. Among the policies that tie, it finds the highest mean return.
        env_kwargs: Arguments of the environment's constructor.
        env_python: As in `train`.
        horizon: End every episode after this many steps.
    """
    require_sizes(horizon=horizon)
    factory, constraints = read_task(located(env, env_python), env_kwargs, constraint, objective)
    require_linear(constraints)
    require_tables(factory)
    limited = [constraint.total for constraint in constraints]
    return exact.solve(
        inspect_env(factory, totals_of(constraints), horizon, None, limited), constraints
    )


@single_precision()
def export(policy: Policy | Run | AnyPath, out: AnyPath) -> Path:
    """Write the whole policy as one ONNX graph, which needs only onnxruntime."""
    write_onnx(our_policy(policy, "be exported"), Path(out))
    return Path(out)


@single_precision()
def report(
    runs: Any,
    out: AnyPath = "report.html",
    *,
    figures: AnyPath | None = None,
    format: reporting.Format = "png",
    tensorboard: AnyPath | None = None,
    env: Any = None,
    env_kwargs: Mapping[str, Any] | None = None,
    env_python: AnyPath | None = None,
    baseline: Any = None,
    constraint: Constraints = None,
) -> Path:
    """Write one self-contained HTML page: on a run, or comparing many.

    Args:
        runs: A run, a sweep, the folder of either, or a list of those. Any other policy that
            `evaluate` takes is judged now: alone, or as the baseline of one run or policy.
        out: The page. An earlier report there is replaced, and any other file is refused.
        figures: Also save each figure in this folder.
        format: The format of those figures: "png" or "pdf".
        tensorboard: Also write the curves in this folder, for TensorBoard.
        env: Where to replay a single run's episodes. By default its own, unless that was yours.
        env_kwargs: As in `evaluate`. With `render_mode="rgb_array"`, episodes show as frames.
        env_python: As in `evaluate`.
        baseline: Judge this on a single run's seeds, and compare.
        constraint: As in `evaluate`, for a policy that is no run.
    """
    targets = reporting.Targets(Path(out), _path(figures), format, _path(tensorboard))
    reporting.write(runs, targets, located(env, env_python), env_kwargs, constraint, baseline)
    return targets.page


def _run(given: Any, done: str) -> Run:
    if not isinstance(given, Run | str | PathLike):
        raise InputError(f"Only a run can be {done}, not {given!r}. Give one, or its folder.")
    return given if isinstance(given, Run) else load(given)


def _path(path: AnyPath | None) -> Path | None:
    return None if path is None else Path(path)


def _either(randomise: Ranges | None, randomize: Ranges | None) -> Ranges | None:
    if randomise is not None and randomize is not None:
        raise InputError("randomise and randomize are one argument. Give it once.")
    return randomize if randomise is None else randomise
