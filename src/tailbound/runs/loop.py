"""The training loop: rounds of learning, the choice of a policy, and its verdict."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tailbound.envs.host.fleet import open_fleet
from tailbound.hardware.precision import users_precision
from tailbound.judge.evaluate import open_player
from tailbound.judge.sampling import Player
from tailbound.learn.constraints.window import TOLERANCE
from tailbound.learn.problem import Aims
from tailbound.rollout import compiled
from tailbound.rollout.players import PolicyPlayer
from tailbound.runs.aims import aim
from tailbound.runs.contract import notes_of, require_first_state, require_new_names
from tailbound.runs.engines import CompiledEngine, HostEngine, require_finite
from tailbound.runs.experience import Experience
from tailbound.runs.folder import Folder, Nowhere
from tailbound.runs.job import Job
from tailbound.runs.progress import Progress
from tailbound.runs.saved import Run
from tailbound.runs.shipping import pick, put_to_test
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
    experience: Experience
    aims: Aims
    snapshots: Snapshots


def run(
    job: Job,
    folder: Folder | Nowhere,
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
        choice = pick(job, snapshots, training.experience, player, say)
        if job.held_out:
            stack.close()
            player = stack.enter_context(
                open_player(
                    job.held_out, job.plan.episodes, workers, say, most_slots=job.plan.slots
                )
            )
        policy, verdict = put_to_test(job, choice, training.experience, player, say)
    verdict = replace(verdict, notes=(*verdict.notes, *notes_of(job, training.state, policy)))
    steps = int(training.rounds) * job.plan.steps_per_round
    return folder.finish(Run(policy, verdict, job.config(), steps, time.monotonic() - began))


@contextmanager
def _opened(job: Job, workers: int | None, progress: Progress) -> Iterator[tuple[Engine, Player]]:
    world = job.world
    if env := world.source.compiled:
        yield CompiledEngine(job, env), compiled.Player(env, world)
        return
    with open_fleet(world, job.plan.slots, job.plan.steps, workers, progress.announce) as fleet:
        progress.foretell(fleet.processes)
        yield HostEngine(job, fleet), PolicyPlayer(world, fleet, progress.announce)


def _start(job: Job, engine: Engine) -> Training:
    state, slots = engine.start()
    if job.method.code_digest:
        require_first_state(job, state)
    experience = Experience.init(job.world, 2 * job.plan.episodes)
    snapshots = Snapshots.init(job.method.policy(state))
    return Training(
        np.array(0), np.array(0.0), state, slots, experience, _aims(job, experience, 0), snapshots
    )


def _train(
    job: Job,
    engine: Engine,
    training: Training,
    folder: Folder | Nowhere,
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
    state, slots, harvest, metrics, finite = engine.run(
        training.state, training.slots, training.aims, int(training.rounds)
    )
    experience = training.experience.extended(job.world, harvest)
    require_finite(job, finite)  # after a fault of the environment, which would be its cause
    rounds, planned = int(training.rounds) + 1, job.plan.rounds
    aims = training.aims
    if rounds % math.ceil(ROUNDS_BETWEEN_AIMS * planned) == 0:
        aims = _aims(job, experience, rounds / planned)
    seconds = time.monotonic() - began
    latest = experience.latest(max(int(harvest.whole.sum()), FEWEST_EPISODES))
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
        np.array(rounds), np.array(seconds), state, slots, experience, aims, snapshots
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


def _aims(job: Job, experience: Experience, progress: float) -> Aims:
    fresh = max(int(FRESH_SHARE * experience.seen), FEWEST_EPISODES)
    latest = experience.latest(min(job.plan.episodes, fresh))
    histories = experience.histories(job.world, latest)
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
