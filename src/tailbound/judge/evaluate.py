"""A verdict on any policy, in any environment."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from tailbound.envs.info import EnvInfo
from tailbound.judge.record import with_record
from tailbound.judge.sampling import fair_verdict
from tailbound.judge.tasks import may_be, surely_is
from tailbound.judge.verdict import Verdict, judge
from tailbound.policy.origin import Origin
from tailbound.risk.constraint import Constraint, limits_of
from tailbound.rollout.backend import Backend, open_backend
from tailbound.rollout.seeds import Seeds
from tailbound.text import Say

HOST_SLOTS = 32


def verdict_on(
    backend: Backend,
    agent: Any,
    origin: Origin,
    goals: Sequence[Constraint],
    episodes: int,
    seeds: Seeds,
    disturbed: bool = False,
) -> Verdict:
    # The history is used on any environment: on another, it only makes the bound more cautious.
    env_info, known = backend.env_info, dict(origin.histories)
    histories = {total: known[total.name] for total in env_info.totals if total.name in known}
    test = partial(judge, goals, env_info.totals, histories=histories, seed=seeds.seed)
    verdict, _ = fair_verdict(env_info, backend.sample(agent, episodes, seeds), test)
    for task in (origin.task, origin.held_out):
        if task and task.record and may_be(task, env_info):
            same = surely_is(task, env_info) and not disturbed
            verdict = with_record(verdict, limits_of(goals), task.record, same)
    return verdict


def open_judge(
    env_info: EnvInfo,
    episodes: int,
    workers: int | None,
    say: Say,
    batched: bool = True,
    most_slots: int = HOST_SLOTS,
    cap: int | None = None,
) -> AbstractContextManager[Backend]:
    """A backend that only plays. `batched` says that its agent `plays_in_batches`."""
    slots = env_info.factory.slots or min(most_slots, episodes) if batched else 1
    if slots > 1 and not env_info.pure and not env_info.copies.kind.judged_side_by_side:
        slots = 1
        say(f"judging on one copy, as {env_info.name} {env_info.copies.kind.value}.")
    return open_backend(env_info, slots, episodes * env_info.horizon, workers, say, batched, cap)
