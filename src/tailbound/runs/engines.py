"""One round of training, in each kind of environment. Both use the same compiled update."""

from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, PRNGKeyArray

from tailbound.algos.method import Metrics
from tailbound.envs.compiled import CompiledEnv
from tailbound.envs.host.process_vec_env import ProcessVecEnv
from tailbound.errors import InputError
from tailbound.hardware.lanes import lanes
from tailbound.hardware.program import RUN_ONCE, Program
from tailbound.learn.problem import Aims
from tailbound.rollout import collector, compiled
from tailbound.rollout.seeds import as_numbers
from tailbound.rollout.segment import EpisodeStats, Segment
from tailbound.runs.job import Job

Round = tuple[Any, Any, EpisodeStats, Metrics, Any]
"""The method's state, the slots, a harvest and metrics for each iteration, and whether the state
is finite."""


class CompiledEngine:
    """A whole round is one program, with no return to Python inside it."""

    def __init__(self, job: Job, env: CompiledEnv) -> None:
        self._job, self._env = job, env
        self._key = as_numbers(job.seeds.key())  # plain numbers are quicker to pass
        self._start = Program(self._started, RUN_ONCE)
        self._run = Program(self._round, lanes=_lanes(job))

    def start(self) -> tuple[Any, Any]:
        return self._start(self._job.seeds.key())

    def prepare(self, state: Any, slots: Any, aims: Aims) -> None:
        """Start compiling."""
        self._run.prepare(state, slots, aims, 0, self._key)

    def run(self, state: Any, slots: Any, aims: Aims, index: int) -> Round:
        state, slots, *results = self._run(state, slots, aims, index, self._key)
        return state, slots, *jax.tree.map(np.asarray, results)

    def _started(self, key: PRNGKeyArray) -> tuple[Any, Any]:
        job, (method_key, slots_key) = self._job, _keys(key, 0)
        state = job.method.init(job.problem, method_key)
        slots = compiled.start(
            self._env, job.env_info, job.method.policy(state), job.plan.slots, slots_key
        )
        return _strongly_typed((state, slots))

    def _round(self, state: Any, slots: Any, aims: Aims, index: Array, seed: Array) -> Round:
        job, key = self._job, jax.random.wrap_key_data(seed)

        def iterate(carry: tuple[Any, Any], iteration: Array) -> tuple[Any, Any]:
            state, slots = carry
            slots, segment, stats = compiled.collect(
                self._env,
                job.env_info,
                job.method.policy(state),
                slots,
                job.plan.segment_length,
                _keys(key, iteration + 1)[1],
            )
            state, metrics = _update(job, state, segment, aims, iteration, key)
            return (state, slots), (stats, metrics)

        iterations = index * job.plan.iterations + np.arange(job.plan.iterations)
        (state, slots), (stats, metrics) = jax.lax.scan(iterate, (state, slots), iterations)
        return *_strongly_typed((state, slots)), stats, metrics, _is_finite(jnp, state)


class HostEngine:
    """Gymnasium environments cannot be saved, so their episodes start anew when a run does."""

    def __init__(self, job: Job, vec_env: ProcessVecEnv) -> None:
        self._job, self._vec_env = job, vec_env
        self._collector: collector.Collector | None = None
        self._update = Program(
            lambda *arguments: _strongly_typed(_update(job, *arguments)), lanes=_lanes(job)
        )

    def start(self) -> tuple[Any, Any]:
        job = self._job

        def started(key: PRNGKeyArray) -> Any:
            return _strongly_typed(job.method.init(job.problem, _keys(key, 0)[0]))

        return Program(started, RUN_ONCE)(job.seeds.key()), None

    def prepare(self, state: Any, slots: Any, aims: Aims) -> None:
        """The update is compiled when there is a segment to show its shapes."""

    def run(self, state: Any, slots: Any, aims: Aims, index: int) -> Round:
        job, plan, results = self._job, self._job.plan, []
        if self._collector is None:
            seeds = job.seeds.resets(start=2 * index * plan.steps_per_round)  # past any used so far
            self._collector = collector.Collector(
                job.env_info, job.method.policy(state), self._vec_env, seeds
            )
        key = job.seeds.key()
        for iteration in range(index * plan.iterations, (index + 1) * plan.iterations):
            segment, stats = self._collector.collect(job.method.policy(state), plan.segment_length)
            state, metrics = self._update(state, segment, aims, iteration, key)
            require_finite(job, _is_finite(np, metrics))  # before an action is a NaN
            results.append((stats, metrics))
        stats, metrics = jax.tree.map(lambda *rows: np.stack(rows), *results)
        return state, None, stats, metrics, _is_finite(np, state)


def require_finite(job: Job, finite: bool) -> None:
    if not finite:
        raise InputError(
            f"Learning overflowed float32. If {job.env_info.name} gives observations, rewards "
            "or signals past about 1e15, scale them down; otherwise lower the learning rate."
        )


def _is_finite(xp: ModuleType, tree: Any) -> Any:
    return xp.array([xp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()


def _lanes(job: Job) -> Mesh | None:
    return lanes() if job.method.two_lanes else None


def _update(
    job: Job, state: Any, segment: Segment, aims: Aims, iteration: Array, key: PRNGKeyArray
) -> tuple[Any, Metrics]:
    progress = iteration / job.problem.iterations
    return job.method.update(
        job.problem, state, segment, aims, progress, _keys(key, iteration + 1)[0]
    )


def _strongly_typed(tree: Any) -> Any:
    """A weakly typed leaf would make JAX compile again for the second round, or after a restore."""
    return jax.tree.map(
        lambda leaf: leaf.astype(leaf.dtype) if jax.typeof(leaf).weak_type else leaf, tree
    )


def _keys(key: PRNGKeyArray, index: Array | int) -> PRNGKeyArray:
    """For the method and for the environment. Keys follow from the count, so none is saved."""
    return jax.random.split(jax.random.fold_in(key, index))
