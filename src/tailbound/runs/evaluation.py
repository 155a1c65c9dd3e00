"""A policy and the task to try it on. What is left out is taken from the policy's training."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from tailbound.envs.info import EnvInfo
from tailbound.judge import tasks
from tailbound.judge.baseline import Baseline
from tailbound.judge.evaluate import open_judge, verdict_on
from tailbound.judge.verdict import Verdict
from tailbound.learn import defaults
from tailbound.policy.policy import Policy
from tailbound.risk.constraint import Constraint, goals_of
from tailbound.risk.grammar import parse_all, parse_objective, parse_saved
from tailbound.rollout.graphs import plays_in_batches
from tailbound.rollout.seeds import Purpose, Seeds
from tailbound.runs.controllers import agent_for, name_of_agent
from tailbound.runs.progress import announce, in_words
from tailbound.runs.replaying import goals_in, judged_task
from tailbound.runs.saved import Run
from tailbound.runs.spec import Constraints
from tailbound.sizes import require_sizes
from tailbound.text import Say


class Evaluation(NamedTuple):
    agent: Any
    env_info: EnvInfo
    goals: tuple[Constraint, ...]
    episodes: int

    def verdict(self, baseline: Any, seeds: Seeds, workers: int | None, say: Say) -> Verdict:
        agent, env_info, goals, episodes = self
        ours, rival = isinstance(agent, Policy), None
        if baseline is not None:
            rival = Baseline.of(name_of_agent(baseline), agent_for(baseline), env_info, goals)
        say(f"judging on {episodes:,} fresh episodes")
        if rival and env_info.pure and not ours:  # only this way do the two meet the same episodes
            verdict = Baseline("", agent, env_info, goals).verdict(episodes, seeds, 1, workers, say)
        else:
            with open_judge(env_info, episodes, workers, say, plays_in_batches(agent)) as backend:
                verdict = verdict_on(backend, agent, tasks.origin_of(agent), goals, episodes, seeds)
        repeat = agent.repeat if ours else 1
        return rival.beside(verdict, seeds, repeat, workers, say) if rival else verdict


def evaluation_for(
    policy: Any,
    env: Any,
    env_kwargs: Mapping[str, Any] | None,
    horizon: int | None,
    randomise: Mapping[str, Any] | None,
    constraint: Constraints,
    objective: str | None,
    episodes: int | None,
    say: Say,
    fixed: str = "",
) -> Evaluation:
    """`fixed` is a disturbance that is not to be drawn, though training drew it."""
    require_sizes(horizon=horizon, episodes=episodes)
    written = None if constraint is None else parse_all(constraint)
    wanted = None if objective is None else parse_objective(objective)
    origin = tasks.origin_of(agent := agent_for(policy))
    task = tasks.task_named(origin, env)
    factory = tasks.factory_like(task, env, env_kwargs, randomise, fixed)
    if written is None:
        usual = factory.preset.constraint
        written = parse_saved(origin.constraints) if task.env else parse_all(usual)
    wanted = wanted or parse_objective((origin if task.env else factory.preset).objective)
    goals = goals_of(written, wanted)
    env_info = tasks.env_info_for(agent, task, factory, goals, horizon)
    say(in_words(tasks.task_in_words(env_info, task), goals))
    steps = defaults.steps(env_info, goals, env_info.preset.steps)
    steps = steps if isinstance(agent, Policy) else defaults.STEPS_ONE_AT_A_TIME
    return Evaluation(
        agent, env_info, goals, int(episodes or defaults.episodes(env_info, goals, steps))
    )


def beside_a_run(run: Run, baseline: Any, env: Any, kwargs: Mapping[str, Any] | None) -> Verdict:
    """Its verdict, compared with a baseline on the seeds that it had."""
    agent, env_info = agent_for(baseline), judged_task(run, env, kwargs)
    rival = Baseline.of(name_of_agent(baseline), agent, env_info, goals_in(run))
    seeds = Seeds(run.config["seed"], Purpose.VERDICT)
    return rival.beside(run.verdict, seeds, run.policy.repeat, None, partial(announce, quiet=False))
