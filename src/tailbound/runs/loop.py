"""The training loop: rounds of learning, the choice of a policy, and its verdict."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from tailbound.judge.choose import candidates, choose
from tailbound.judge.evaluate import host_envs, player_for
from tailbound.judge.verdict import Verdict, judge
from tailbound.learn.problem import Aims
from tailbound.learn.window import TOLERANCE
from tailbound.policy.origin import Origin
from tailbound.policy.policy import Policy
from tailbound.rollout import compiled, host
from tailbound.rollout.seeds import Purpose, Seeds
from tailbound.runs.aims import aim
from tailbound.runs.engines import CompiledEngine, HostEngine
from tailbound.runs.experience import Experience
from tailbound.runs.folder import Folder, Nowhere
from tailbound.runs.job import Job
from tailbound.runs.progress import Progress
from tailbound.runs.saved import Run
from tailbound.runs.snapshots import Snapshots

Row = dict[str, float]
Callback = Callable[[Row], Any]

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


def run(job: Job, folder: Folder | Nowhere, progress: Progress, callback: Callback | None) -> Run:
    began = time.monotonic()
    with host_envs(job.world, job.plan.slots) as envs, ThreadPoolExecutor(1) as background:
        env, player = job.world.source.compiled, player_for(job.world, envs)
        engine = CompiledEngine(job, env) if env else HostEngine(job, envs)
        training = folder.restore(_start(job, engine))
        untrained, rounds = job.method.policy(training.state), count()

        def after_round(row: Row) -> Any:
            if env and next(rounds) == 0:
                # One episode, thrown away, compiles the judging on the core that training spares.
                background.submit(player.play, untrained, 1, job.seeds)
            return callback(row) if callback else None

        began -= float(training.seconds)
        training = _train(job, engine, training, folder, progress, after_round, began)
        policy, verdict = _finish(job, training, player, progress)
    steps = int(training.rounds) * job.plan.steps_per_round
    return folder.finish(Run(policy, verdict, job.config(), steps, time.monotonic() - began))


def _start(job: Job, engine: CompiledEngine | HostEngine) -> Training:
    state, slots = engine.start()
    experience = Experience.init(job.world, 2 * job.plan.episodes)
    snapshots = Snapshots.init(job.method.policy(state))
    return Training(
        np.array(0), np.array(0.0), state, slots, experience, _aims(job, experience, 0), snapshots
    )


def _train(
    job: Job,
    engine: CompiledEngine | HostEngine,
    training: Training,
    folder: Folder | Nowhere,
    progress: Progress,
    callback: Callback,
    began: float,
) -> Training:
    due = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
    try:
        while training.rounds < job.plan.rounds:
            following, row = _round(job, engine, training, began)
            folder.log(row)
            training = following
            progress.update(row)
            if callback(row) is False:
                break
            if (now := time.monotonic()) > due:
                folder.checkpoint(training)
                due = now + max(SECONDS_BETWEEN_CHECKPOINTS, 20 * (time.monotonic() - now))
    finally:
        folder.checkpoint(training)  # always that of a whole round, however we leave
    return training


def _round(
    job: Job, engine: CompiledEngine | HostEngine, training: Training, began: float
) -> tuple[Training, Row]:
    state, slots, harvest, metrics = engine.run(
        training.state, training.slots, training.aims, int(training.rounds)
    )
    experience = training.experience.extended(job.world, harvest)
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
    row |= _measured(job, latest) | {
        name: float(np.mean(values)) for name, values in metrics.items()
    }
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
    histories = experience.histories(job.world)
    pairs = [
        aim(c, latest[:, job.problem.column(c)], histories[c.total], job.plan.episodes, progress)
        for c in job.problem.constraints
    ]
    arrays: Any = np.array([p[0] for p in pairs], np.float32), np.array([p[1] for p in pairs], bool)
    return Aims(*arrays)


def _finish(
    job: Job, training: Training, player: compiled.Player | host.Player, progress: Progress
) -> tuple[Policy, Verdict]:
    world, plan = job.world, job.plan
    snapshots = training.snapshots.with_last(job.method.policy(training.state))
    policies = candidates(snapshots, job.deterministic)[: plan.candidates]
    progress.announce(f"choosing among {len(policies)} late policies")
    policy, histories = choose(
        policies,
        lambda policy: player.play(
            policy, plan.validation_episodes, Seeds(job.seed, Purpose.VALIDATION)
        ),
        job.problem.constraints,
        world.totals,
        training.experience.histories(world),
        plan.episodes,
    )
    progress.announce(f"judging on {plan.episodes:,} fresh episodes")
    played = player.play(policy, plan.episodes, Seeds(job.seed, Purpose.VERDICT))
    seen = played.histories(world.totals)
    origin = replace(
        Origin.of(world, job.constraints),
        optional=tuple(
            s
            for s, omitted in zip(world.signals, training.experience.omitted, strict=True)
            if omitted
        ),
        histories=tuple((total.name, histories[total] | seen[total]) for total in world.totals),
    )
    return replace(policy, origin=origin), judge(
        job.constraints, world.totals, played, histories, job.seed
    )
