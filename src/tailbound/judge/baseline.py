"""The controller that a user has today, judged on the seeds of our policy's verdict."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from tailbound.envs.host.trial import TRACE_STEPS, trial_steps
from tailbound.envs.info import EnvInfo
from tailbound.judge.evaluate import open_judge, verdict_on
from tailbound.judge.sampling import fair_verdict
from tailbound.judge.tasks import inspect_for, origin_of
from tailbound.judge.verdict import Verdict, compared, judge
from tailbound.policy.policy import Policy
from tailbound.risk.check import fewest_episodes
from tailbound.risk.constraint import Constraint
from tailbound.rollout.compiled_agents import play_compiled
from tailbound.rollout.graphs import plays_in_batches
from tailbound.rollout.seeds import Seeds
from tailbound.rollout.segment import Samples
from tailbound.text import Say

MOST_CALLS = 1_000_000
"""A compiled verdict may be of far more steps than a function can decide in a few seconds."""


class Baseline(NamedTuple):
    name: str
    agent: Any
    env_info: EnvInfo
    goals: Sequence[Constraint]

    @classmethod
    def of(cls, name: str, agent: Any, like: EnvInfo, goals: Sequence[Constraint]) -> "Baseline":
        """It takes a few steps, so that a controller that cannot play is found before training."""
        cut = like.host_config.horizon
        env_info = inspect_for(
            agent, like.factory, goals, cut if cut != like.factory.horizon else None
        )
        if env_info.pure and not isinstance(agent, Policy):  # a trial has shown any other
            with closing(env_info.configured(controller=agent).host_env()) as env:
                list(islice(trial_steps(env, env_info.actions, 0), TRACE_STEPS))
        return cls(name, agent, env_info, goals)

    def episodes(self, ours: int) -> int:
        """How many of a verdict's it plays."""
        if not self.env_info.pure or isinstance(self.agent, Policy):
            return ours
        needed = max(map(fewest_episodes, self.goals), default=0)
        return min(ours, max(MOST_CALLS // self.env_info.horizon, 10 * needed, 1_000))

    def beside(
        self,
        verdict: Verdict,
        seeds: Seeds,
        repeat: int,
        workers: int | None,
        say: Say,
        cap: int | None = None,
    ) -> Verdict:
        """The verdict, with the comparison. `repeat` is that of the policy that it is on."""
        episodes = self.episodes(verdict.episodes)
        say(f"judging the baseline on {episodes:,} of the same seeds")
        theirs = replace(self.verdict(episodes, seeds, repeat, workers, say, cap), randomise={})
        return replace(verdict, baseline=compared(verdict, theirs, self.name))

    def verdict(
        self,
        episodes: int,
        seeds: Seeds,
        repeat: int,
        workers: int | None,
        say: Say,
        cap: int | None = None,
    ) -> Verdict:
        (_, agent, env_info, goals), ours = self, isinstance(self.agent, Policy)
        if env_info.pure and not ours:
            played = play_compiled(env_info, agent, episodes, seeds, repeat, say)
            test = partial(judge, goals, env_info.totals, histories={}, seed=seeds.seed)
            return fair_verdict(env_info, Samples(played), test)[0]
        batched = plays_in_batches(agent)
        with open_judge(env_info, episodes, workers, say, batched, cap=cap) as backend:
            return verdict_on(backend, agent, origin_of(agent), goals, episodes, seeds)
