"""GSBF: a generative model with a soft barrier function (Wang et al., 2023)."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from tailbound.algos.method import Method
from tailbound.errors import InputError, require
from tailbound.learn import defaults
from tailbound.learn.actor_critic import new_policy
from tailbound.learn.off_policy.barrier import Barrier
from tailbound.learn.off_policy.replay_buffer import ReplayBuffer
from tailbound.learn.off_policy.world_model import Model, WorldModel
from tailbound.learn.optimiser import Metrics, Optimiser
from tailbound.learn.problem import Aims, Problem
from tailbound.learn.settings import check_warm_start, fill, given
from tailbound.policy.memories import Nothing
from tailbound.policy.network import Network
from tailbound.policy.normaliser import Normaliser
from tailbound.policy.policy import Policy
from tailbound.risk.constraint import Constraint
from tailbound.risk.measures import Worst
from tailbound.rollout.segment import Segment

MODEL_STEPS, MODEL_BATCH = 4, 256
ROLLOUTS, SAMPLES = 32, 512
CERTIFIED = 1000
WARM = 0.08


class GsbfState(NamedTuple):
    policy: Policy
    simulator: WorldModel
    barrier: Network
    replay: ReplayBuffer
    optimisers: Any
    """The states for the model, the policy and the barrier."""


@dataclass(frozen=True)
class GSBF(Method):
    """Fit a model; then, through it, descend −reward + w·(the rises of a learned barrier).

    It keeps out of the environment's unsafe set, which it takes to be what the constraint means.
    Unlike the released code, it needs no trained controller to start from.
    """

    name: ClassVar[str] = "gsbf"
    summary: ClassVar[str] = "a model-based baseline that keeps out of a given unsafe set"

    safety_weight: float = 0.05
    """w, beside a reward that is scaled to a size of 1 an episode."""
    updates: int | None = None
    """Gradient steps of the policy in all, each on 32 rollouts through the model."""
    width: int | None = None
    """Units in each of the two hidden layers."""
    learning_rate: float = 0.003
    """The rate at the start; it falls linearly to 0."""

    def __post_init__(self) -> None:
        require("safety_weight", self.safety_weight, 0, 10**6)
        require("updates", self.updates, 1, 10**9, whole=True)
        require("width", self.width, 1, 4096, whole=True)
        require("learning_rate", self.learning_rate, 1e-9, 10)

    def trains_for(self, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        return tuple(dict.fromkeys(replace(c, measure=Worst(), limit=0.0) for c in constraints))

    def filled(self, problem: Problem) -> Self:
        if problem.geometry is None or problem.actions.whole.any():
            raise InputError(
                "gsbf needs continuous actions, and an environment with sample_initial, "
                "sample_unsafe and reward_of, as uav has. Add them (see docs/gsbf.md), or use "
                "tail-ppo."
            )
        values = {"width": problem.resolved["width"], "updates": defaults.gsbf_updates(problem)}
        filled = fill(self, values)
        check_warm_start(problem, (given(filled.width),) * 2, squashed=True)
        return filled

    def init(self, problem: Problem, key: PRNGKeyArray) -> GsbfState:
        keys, width = jax.random.split(key, 3), given(self.width)
        states, actions = problem.observations.size, problem.actions.size
        policy = new_policy(problem, Nothing(), (width, width), keys[0], squashed=True)
        model = Model.init(states, actions, width, keys[1])
        barrier = Network.init((states, width, width, 1), 0.1, keys[2])
        row = tuple(map(jnp.zeros, (states, actions, states)))
        return GsbfState(
            policy,
            WorldModel(model, Normaliser.init(states), Normaliser.init(states)),
            barrier,
            ReplayBuffer.init(row, problem.resolved["model_capacity"]),
            tuple(map(Optimiser().init, (model, policy.network, barrier))),
        )

    def update(
        self,
        problem: Problem,
        state: GsbfState,
        segment: Segment,
        aims: Aims,
        progress: Array,
        key: PRNGKeyArray,
    ) -> tuple[GsbfState, Metrics]:
        before, changes = segment.inputs[:-1], jnp.diff(segment.inputs, axis=0)
        # After an end, the next row is another episode's start.
        typical = jnp.where(segment.ended[..., None], state.simulator.changes.mean, changes)
        units = state.policy.normaliser.updated(before)
        state = state._replace(
            policy=replace(state.policy, normaliser=units, temperature=0.3 - 0.2 * progress),
            simulator=WorldModel(
                state.simulator.model, units, state.simulator.changes.updated(typical)
            ),
            replay=state.replay.extended((before, segment.samples, changes), ~segment.ended),
        )
        keys = jax.random.split(key, math.ceil(given(self.updates) / problem.iterations))
        state, metrics = jax.lax.scan(lambda s, k: self._step(problem, s, progress, k), state, keys)
        return state, jax.tree.map(jnp.mean, metrics)

    def policy(self, state: GsbfState) -> Policy:
        return state.policy

    def notes(
        self, problem: Problem, state: GsbfState, shipped: Policy, key: PRNGKeyArray
    ) -> tuple[str, ...]:
        @jax.jit
        def bound(state: GsbfState, policy: Policy) -> Array:
            first, second = jax.random.split(key)
            rollouts = _rollouts(problem, state.simulator, policy, CERTIFIED, first)[0]
            unsafe = _unsafe(problem, rollouts, CERTIFIED, second)
            return Barrier(state.barrier, state.simulator.states).chance_bound(rollouts, unsafe)

        return (
            f"the barrier bounds the chance of an unsafe episode by {bound(state, shipped):.1%}, "
            f"but only in the learned model and on {CERTIFIED:,} samples of each set",
        )

    def _step(
        self, problem: Problem, state: GsbfState, progress: Array, key: PRNGKeyArray
    ) -> tuple[GsbfState, Metrics]:
        keys, rate = jax.random.split(key, 5), self.learning_rate * (1 - progress)
        places = state.replay.places((MODEL_STEPS, MODEL_BATCH), keys[0])
        simulator, for_model, model_loss = state.simulator.fitted(
            state.optimisers[0], state.replay.at(places), rate
        )
        weight = self.safety_weight * bool(problem.constraints) * (progress > WARM)

        def policy_loss(actor: Network) -> tuple[Array, Any]:
            policy = replace(state.policy, network=actor)
            rollouts, rewards = _rollouts(problem, simulator, policy, ROLLOUTS, keys[1])
            gain = rewards.mean() / jax.lax.stop_gradient(jnp.abs(rewards).mean() + 1e-30)
            rises = Barrier(state.barrier, simulator.states).rises(rollouts)
            return weight * rises - gain, (rollouts, rewards.sum(axis=0).mean(), rises)

        actor = state.policy.network
        slope, (rollouts, predicted, rises) = jax.grad(policy_loss, has_aux=True)(actor)
        actor, for_actor = Optimiser().step(slope, actor, state.optimisers[1], rate)
        unsafe = _unsafe(problem, rollouts, SAMPLES, keys[2])
        blur = simulator.states.deviation * jax.random.normal(keys[3], unsafe.shape) / 2
        background = _visited(rollouts, SAMPLES, keys[4]) + blur
        slope = jax.grad(
            lambda barrier: Barrier(barrier, simulator.states).loss(rollouts, unsafe, background)
        )(state.barrier)
        barrier, for_barrier = Optimiser().step(slope, state.barrier, state.optimisers[2], rate)
        policy = replace(state.policy, network=actor)
        optimisers = for_model, for_actor, for_barrier
        metrics = {"model_loss": model_loss, "model_return": predicted, "barrier_rises": rises}
        return GsbfState(policy, simulator, barrier, state.replay, optimisers), metrics


def _rollouts(
    problem: Problem, simulator: WorldModel, policy: Policy, count: int, key: PRNGKeyArray
) -> tuple[Array, Array]:
    """States and rewards of whole episodes in the model."""
    geometry, (first, second) = given(problem.geometry), jax.random.split(key)
    starts = jax.vmap(geometry.sample_initial)(jax.random.split(first, count))
    states, samples = simulator.rollouts(policy, starts, math.ceil(problem.decisions), second)
    actions = policy.distribution.action(samples).reshape(*samples.shape[:2], *policy.actions.shape)
    return states, problem.repeat * jax.vmap(jax.vmap(geometry.reward_of))(states[1:], actions)


def _visited(rollouts: Array, count: int, key: PRNGKeyArray) -> Array:
    return jax.random.choice(key, rollouts.reshape(-1, rollouts.shape[-1]), (count,))


def _unsafe(problem: Problem, rollouts: Array, count: int, key: PRNGKeyArray) -> Array:
    """Like the visited states, or a barrier would tell the two apart by what does not matter."""
    keys = jax.random.split(key, count + 1)
    return jax.vmap(given(problem.geometry).sample_unsafe)(
        keys[1:], _visited(rollouts, count, keys[0])
    )
