"""The training loop: rounds of learning, the choice of a policy, and its verdict."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tailbound.envs.host.process_vec_env import open_vec_env
from tailbound.hardware.precision import users_precision
from tailbound.judge.evaluate import open_player
from tailbound.judge.sampling import Player
from tailbound.learn.constraints.targets import aim
from tailbound.learn.constraints.window import TOLERANCE
from tailbound.learn.problem import Aims
from tailbound.rollout import compiled
from tailbound.rollout.players import PolicyPlayer
from tailbound.runs.contract import notes_of, require_first_state, require_new_names
from tailbound.runs.engines import CompiledEngine, HostEngine, require_finite
from tailbound.runs.episode_log import EpisodeLog
from tailbound.runs.folder import Folder, NoFolder
from tailbound.runs.job import Job
from tailbound.runs.progress import Progress
from tailbound.runs.saved import Run
from tailbound.runs.shipping import final_verdict, pick
from tailbound.runs.snapshots import Snapshots

Row = dict[str, float]
Callback = Callable[[Row], Any]
Engine = CompiledEngine | HostEngine

ROUNDS_BETWEEN_AIMS = 0.04
FRESH_SHARE = 0.1
"""Of all episodes so far, the latest share that still tells of the present policy."""
FEWEST_EPISODES = 100
SECONDS_BETWEEN_CHECKPOINTS = 30


class Training(NamedTuple):
    """All that a checkpoint holds."""

    rounds: np.ndarray
    seconds: np.ndarray
    state: Any
    slots: Any
    episode_log: EpisodeLog
    aims: Aims
    snapshots: Snapshots


def run(
    job: Job,
    folder: Folder | NoFolder,
    progress: Progress,
    callback: Callback | None,
    workers: int | None,
) -> Run:
    began, say = time.monotonic(), progress.announce
    with ExitStack() as stack:
        engine, player = stack.enter_context(_opened(job, workers, progress))
        training = folder.restore(_start(job, engine))
        began -= float(training.seconds)
        if training.rounds < job.plan.rounds:
            engine.prepare(training.state, training.slots, training.aims)
        if isinstance(player, compiled.Player):
            player.prepare(job.method.policy(training.state))
        with progress.training(int(training.rounds) * job.plan.steps_per_round):
            training = _train(job, engine, training, folder, progress, callback, began)
        snapshots = training.snapshots.with_last(job.method.policy(training.state))
        choice = pick(job, snapshots, training.episode_log, player, say)
        if job.held_out:
            stack.close()
            player = stack.enter_context(
                open_player(
                    job.held_out, job.plan.episodes, workers, say, most_slots=job.plan.slots
                )
            )
        policy, verdict = final_verdict(job, choice, training.episode_log, player, say)
    verdict = replace(verdict, notes=(*verdict.notes, *notes_of(job, training.state, policy)))
    steps = int(training.rounds) * job.plan.steps_per_round
    return folder.finish(Run(policy, verdict, job.config(), steps, time.monotonic() - began))


@contextmanager
def _opened(job: Job, workers: int | None, progress: Progress) -> Iterator[tuple[Engine, Player]]:
    env_info = job.env_info
    if env := env_info.factory.compiled:
        yield CompiledEngine(job, env), compiled.Player(env, env_info)
        return
    with open_vec_env(
        env_info, job.plan.slots, job.plan.steps, workers, progress.announce
    ) as vec_env:
        progress.foretell(vec_env.processes)
        yield HostEngine(job, vec_env), PolicyPlayer(env_info, vec_env, progress.announce)


def _start(job: Job, engine: Engine) -> Training:
    state, slots = engine.start()
    if job.method.code_digest:
        require_first_state(job, state)
    episode_log = EpisodeLog.init(job.env_info, 2 * job.plan.episodes)
    snapshots = Snapshots.init(job.method.policy(state))
    return Training(
        np.array(0), np.array(0.0), state, slots, episode_log, _aims(job, episode_log, 0), snapshots
    )


def _train(
    job: Job,
    engine: Engine,
    training: Training,
    folder: Folder | NoFolder,
    progress: Progress,
    callback: Callback | None,
    began: float,
) -> Training:
    due = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
    try:
        while training.rounds < job.plan.rounds:
            following, row = _round(job, engine, training, began)
            folder.log(row)
            training = following
            progress.update(row)
            if callback and _says_stop(users_precision()(callback)(dict(row))):
                break
            if (now := time.monotonic()) > due:
                folder.checkpoint(training)
                due = now + max(SECONDS_BETWEEN_CHECKPOINTS, 20 * (time.monotonic() - now))
        folder.checkpoint(training)
    except BaseException:
        folder.checkpoint(training)  # always that of a whole round, however we leave
        raise
    return training


def _says_stop(answer: Any) -> bool:
    return isinstance(answer, bool | np.bool) and not answer


def _round(job: Job, engine: Engine, training: Training, began: float) -> tuple[Training, Row]:
    state, slots, stats, metrics, finite = engine.run(
        training.state, training.slots, training.aims, int(training.rounds)
    )
    episode_log = training.episode_log.extended(job.env_info, stats)
    require_finite(job, finite)  # after a fault of the environment, which would be its cause
    rounds, planned = int(training.rounds) + 1, job.plan.rounds
    aims = training.aims
    if rounds % math.ceil(ROUNDS_BETWEEN_AIMS * planned) == 0:
        aims = _aims(job, episode_log, rounds / planned)
    seconds = time.monotonic() - began
    latest = episode_log.latest(max(int(stats.whole.sum()), FEWEST_EPISODES))
    row: Row = {"steps": rounds * job.plan.steps_per_round, "seconds": seconds}
    snapshots = training.snapshots
    if len(latest):
        excess = _excess(job, latest, aims)
        snapshots = snapshots.updated(
            job.method.policy(state), excess, latest[:, 0].mean(), rounds / planned
        )
    row |= _measured(job, latest)
    require_new_names(job, metrics, row)
    row |= {name: float(np.mean(values)) for name, values in metrics.items()}
    row |= {
        f"aim of {c}": float(limit)
        for c, limit in zip(job.problem.constraints, aims.limits, strict=True)
    }
    return Training(
        np.array(rounds), np.array(seconds), state, slots, episode_log, aims, snapshots
    ), row


def _measured(job: Job, totals: np.ndarray) -> Row:
    if not len(totals):
        return dict.fromkeys(["return", *(c.quantity for c in job.constraints)], math.nan)
    risks = {c.quantity: c.estimate(totals[:, job.problem.column(c)]) for c in job.constraints}
    return {"return": float(totals[:, 0].mean()), **risks}


def _excess(job: Job, totals: np.ndarray, aims: Aims) -> float:
    """How far the risk of these episodes is past its aim, relative to the limit, at the worst."""
    excesses = [
        (c.risk(totals[:, job.problem.column(c)], TOLERANCE) - limit) / (abs(c.allowed) or 1)
        for c, limit in zip(job.problem.constraints, aims.limits, strict=True)
    ]
    return float(max(excesses, default=0))


def _aims(job: Job, episode_log: EpisodeLog, progress: float) -> Aims:
    fresh = max(int(FRESH_SHARE * episode_log.seen), FEWEST_EPISODES)
    latest = episode_log.latest(min(job.plan.episodes, fresh))
    histories = episode_log.histories(job.env_info, latest)
    constraints, episodes = job.problem.constraints, job.plan.episodes
    pairs = [
        aim(
            c,
            latest[:, job.problem.column(c)],
            histories[c.total],
            episodes,
            progress,
            len(constraints),
        )
        for c in constraints
    ]
    arrays: Any = np.array([p[0] for p in pairs], np.float32), np.array([p[1] for p in pairs], bool)
    return Aims(*arrays)
