"""A verdict on any policy, in any environment."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from tailbound.envs.host.process_vec_env import open_vec_env
from tailbound.envs.info import EnvInfo
from tailbound.judge.record import with_record
from tailbound.judge.sampling import Player, fair_verdict
from tailbound.judge.tasks import may_be, surely_is
from tailbound.judge.verdict import Verdict, judge
from tailbound.policy.origin import Origin
from tailbound.risk.constraint import Constraint
from tailbound.rollout import compiled
from tailbound.rollout.players import AgentPlayer, PolicyPlayer
from tailbound.rollout.seeds import Seeds
from tailbound.text import Say

HOST_SLOTS = 32


def verdict_on(
    player: Player,
    agent: Any,
    origin: Origin,
    constraints: Sequence[Constraint],
    episodes: int,
    seeds: Seeds,
    say: Say,
    disturbed: bool = False,
) -> Verdict:
    # The history is used on any environment: on another, it only makes the bound more cautious.
    env_info, known = player.env_info, dict(origin.histories)
    histories = {total: known[total.name] for total in env_info.totals if total.name in known}
    test = partial(judge, constraints, env_info.totals, histories=histories, seed=seeds.seed)
    verdict, _ = fair_verdict(player, agent, episodes, seeds, test, say)
    for task in (origin.task, origin.held_out):
        if task and task.record and may_be(task, env_info):
            same = surely_is(task, env_info) and not disturbed
            verdict = with_record(verdict, constraints, task.record, same)
    return verdict


@contextmanager
def open_player(
    env_info: EnvInfo,
    episodes: int,
    workers: int | None,
    say: Say,
    ours: bool = True,
    most_slots: int = HOST_SLOTS,
) -> Iterator[Player]:
    """`ours` says that it is to play a policy of ours, and not any other agent."""
    if ours and env_info.factory.compiled:
        yield compiled.Player(env_info.factory.compiled, env_info)
        return
    slots = min(most_slots, episodes) if ours else 1
    if slots > 1 and not env_info.copies.kind.judged_side_by_side:
        slots = 1
        say(f"judging on one copy, as {env_info.name} {env_info.copies.kind.value}.")
    with open_vec_env(env_info, slots, episodes * env_info.horizon, workers, say) as vec_env:
        yield (PolicyPlayer if ours else AgentPlayer)(env_info, vec_env, say)
