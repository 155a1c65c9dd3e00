"""A run resolved: with everything that was left out worked out, once."""

from dataclasses import asdict, dataclass, replace
from os import PathLike
from typing import Any, cast

from tailbound.algos import flat_settings, with_settings
from tailbound.algos.method import Method
from tailbound.envs.factory import as_saved
from tailbound.envs.images import images_in
from tailbound.envs.info import EnvInfo
from tailbound.errors import InputError
from tailbound.learn import defaults
from tailbound.learn.problem import Problem, Schedule
from tailbound.policy.senses import Senses
from tailbound.risk.constraint import MEAN_RETURN, Constraint, Objective, goals_of
from tailbound.risk.grammar import parse_all, parse_objective
from tailbound.risk.objective import as_trained
from tailbound.rollout.seeds import Purpose, Seeds
from tailbound.runs import compat
from tailbound.runs.config import flattened
from tailbound.runs.controllers import is_ours, name_of_agent
from tailbound.runs.default_method import default_method
from tailbound.runs.envs import Envs
from tailbound.runs.files import digest_of
from tailbound.runs.history import AUTO
from tailbound.runs.nevers import held, is_never
from tailbound.runs.plan import Plan, make_plan
from tailbound.runs.spec import SAVED, SIZES, RunSpec
from tailbound.runs.step_count import StepCount


@dataclass(frozen=True)
class Job:
    spec: RunSpec
    envs: Envs
    constraints: tuple[Constraint, ...]
    """The verdict judges these. `problem` has those that the method trains for."""
    method: Method
    plan: Plan
    problem: Problem
    nevers: tuple[str, ...]
    """The constraints, as written, that the method was given as hard limits."""
    objective: Objective = MEAN_RETURN

    @property
    def goals(self) -> tuple[Constraint, ...]:
        return goals_of(self.constraints, self.objective)

    @property
    def env_info(self) -> EnvInfo:
        return self.envs.training

    @property
    def step_count(self) -> StepCount:
        plan = self.plan
        return StepCount.of(self.envs, plan.slots, plan.steps, plan.repeat, plan.judging)

    @property
    def seeds(self) -> Seeds:
        return Seeds(self.spec.seed, Purpose.TRAINING)

    def config(self) -> dict[str, Any]:
        spec, (training, held_out, parent, *_) = self.spec, self.envs
        given = {name: getattr(spec, name) for name in SIZES} | dict(flat_settings(spec.algo))
        # A path still names an unfinished run that has gone on since, as a digest would not.
        is_named = isinstance(spec.init, str | PathLike) or self.envs.teacher is not None
        others = (each for each in (spec.init, spec.baseline) if each is not None)
        worked_out = {
            "env": training.name,
            "env_kwargs": training.factory.kwargs,
            "eval_env": held_out and held_out.name,
            "eval_env_kwargs": held_out and held_out.factory.kwargs,
            "own_env": training.factory.own or bool(held_out and held_out.factory.own),
            "horizon": training.horizon,
            "action_bounds": [training.actions.low, training.actions.high],
            "constraints": [str(constraint) for constraint in self.constraints],
            "nevers": list(self.nevers),
            "senses": self.problem.senses,
            "algo": self.method.name,
            "code_digest": self.method.code_digest,
            "settings": asdict(cast(Any, self.method)),
            "resolved": dict(self.problem.resolved),
            "init": name_of_agent(spec.init) if is_named else parent and digest_of(parent),
            "baseline": self.envs.baseline and self.envs.baseline.name,
            "own_controllers": [name_of_agent(each) for each in others if not is_ours(each)],
            "objective": None if self.objective == MEAN_RETURN else str(self.objective),
            "randomise": training.factory.randomise or None,
            "seed": spec.seed,
            "steps": self.plan.steps,
            "plan": asdict(self.plan),
            "asked": {name: value for name, value in given.items() if value is not None},
        }
        return worked_out | {n: as_saved(getattr(spec, n)) for n in SAVED if n not in worked_out}


def resolve(spec: RunSpec, envs: Envs) -> Job:
    """Raises `InputError` for whatever the method refuses, before anything is written."""
    spec = replace(spec, algo=spec.algo or default_method(spec, envs))
    method, preset = cast(Method, spec.algo), envs.training.preset
    written = parse_all(preset.constraint if spec.constraint is None else spec.constraint)
    # A policy that covers other limits must learn the measure as it is written.
    nevers = tuple(str(c) for c in written if is_never(c, envs.unsigned) and not spec.cover)
    constraints = held(written, nevers)
    sizes = replace(spec, repeat=spec.repeat or envs.parent.repeat) if envs.parent else spec
    objective = parse_objective(spec.objective or preset.objective)
    if spec.objective and objective != MEAN_RETURN and not method.takes_objectives:
        raise InputError(
            f"{method.name} trains only for the mean return, and cannot {objective}. "
            "Use tail-sac or tail-ppo, or leave out objective."
        )
    trained, senses = _trained(method, constraints, objective), _senses(spec, envs)
    goals = goals_of(constraints, objective)
    guess = replace(sizes, steps=spec.steps or spec.total_steps, total_steps=None)
    plan, wanted = make_plan(guess, envs, goals, Schedule()), Schedule()
    for _ in range(2):  # the other sizes follow from the steps, which the first answer may change
        wanted = method.rollout_schedule(_problem(spec, envs, trained, plan, senses))
        plan = make_plan(sizes, envs, goals, wanted)
    if spec.cover and not (wanted.dialled and len(constraints) == 1):
        raise InputError("cover is a range for the limit of one constraint, and needs tail-sac.")
    if plan.repeat > 1 and envs.training.observations.mask:
        raise InputError("An action that is held could become illegal. With masks, omit repeat.")
    method = method.filled(_problem(spec, envs, trained, plan, senses))
    # What a method trains for may follow from a setting that has only now been filled.
    problem = _problem(spec, envs, _trained(method, constraints, objective), plan, senses)
    return Job(spec, envs, written, method, plan, problem, nevers, objective)


def _trained(
    method: Method, constraints: tuple[Constraint, ...], objective: Objective
) -> tuple[Constraint, ...]:
    taken = as_trained(objective) if method.takes_objectives else MEAN_RETURN
    return goals_of(method.trains_for(constraints), taken)


def as_begun(job: Job, config: dict[str, Any]) -> Job:
    """The job with what was worked out when its run began, whatever would be worked out today."""
    envs, plan = job.envs, Plan(**config["plan"])
    envs.training.require_slots(plan.slots)
    if config["horizon"] != envs.training.horizon:  # a new one compares its copies all over again
        envs = envs._replace(training=replace(envs.training, horizon=config["horizon"]))
    nevers = compat.nevers(config)
    constraints = held(job.constraints, nevers)
    problem = _problem(
        job.spec,
        envs,
        _trained(job.method, constraints, job.objective),
        plan,
        compat.senses(config),
    )
    problem = replace(problem, resolved={**problem.resolved, **compat.resolved(config, problem)})
    method = with_settings(job.spec.algo.filled(problem), flattened(config["settings"]))
    problem = replace(problem, constraints=_trained(method, constraints, job.objective))
    return Job(job.spec, envs, job.constraints, method, plan, problem, nevers, job.objective)


def _senses(spec: RunSpec, envs: Envs) -> Senses:
    history = envs.history * spec.algo.remembers if spec.history == AUTO else spec.history
    if envs.parent:
        if spec.history not in (AUTO, inherited := envs.parent.senses.history):
            raise InputError(f"The policy of init has a history of {inherited}. Omit history.")
        history = inherited
    if history and not spec.algo.remembers:
        raise InputError(
            f"{spec.algo.name} cannot learn with a history. Omit it, or use tail-sac or tail-ppo."
        )
    images = images_in(envs.training.facts.observation_space)
    return envs.parent.senses if envs.parent else Senses(history, images)


def _problem(
    spec: RunSpec, envs: Envs, constraints: tuple[Constraint, ...], plan: Plan, senses: Senses
) -> Problem:
    env_info = envs.training
    problem = Problem(
        observations=env_info.observations,
        actions=env_info.actions,
        totals=env_info.totals,
        constraints=constraints,
        horizon=env_info.horizon,
        repeat=plan.repeat,
        slots=plan.slots,
        segment_length=plan.segment_length,
        iterations=plan.iterations * plan.rounds,
        geometry=env_info.geometry,
        bounded=env_info.bounded,
        cheap_steps=env_info.cheap_steps,
        parent=envs.parent,
        cover=spec.cover,
        senses=senses,
        ends_early=env_info.ends_early,
        taught=envs.teacher is not None,
    )
    return replace(problem, resolved=defaults.settings(problem, env_info.preset.settings))
