"""tail-sac: an off-policy method for few steps, whose one policy serves a range of limits."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from tailbound.algos.method import Method
from tailbound.errors import require, require_flag
from tailbound.learn import defaults
from tailbound.learn.actor_critic import new_policy
from tailbound.learn.constraints.objective import softness
from tailbound.learn.constraints.rule import multiplier_metrics
from tailbound.learn.optimiser import Metrics, Optimiser
from tailbound.learn.priced.charges import is_soft
from tailbound.learn.priced.critic import BINS, Critic
from tailbound.learn.priced.learner import CRITIC_STEPS, PricedLearner, PricedSac
from tailbound.learn.priced.relabel import Relabeller
from tailbound.learn.priced.replay import Replay, row_size
from tailbound.learn.priced.scales import FORGETTING, Scales
from tailbound.learn.priced.steering import FIRST, Gauge, steered
from tailbound.learn.problem import Aims, Problem, Schedule
from tailbound.learn.settings import check_warm_start, fill, given
from tailbound.policy.distributions import distribution_for
from tailbound.policy.normaliser import Normaliser
from tailbound.policy.policy import Policy, priced
from tailbound.policy.priced import Priced
from tailbound.rollout.segment import Segment
from tailbound.sizes import require_memory

UNTAUGHT_SHARE = 0.02
"""Learning waits for this share of the steps, so that the critic does not fit the first few."""


class TailSacState(NamedTuple):
    policy: Policy
    learner: PricedLearner
    replay: Replay
    scales: Scales
    gauges: list[Gauge]
    teacher: Policy | None = None
    """The likeness of the controller that it started from, if any."""


@dataclass(frozen=True)
class TailSAC(Method):
    """`docs/tail-sac.md` has the method. A setting left at None is worked out from the problem."""

    name: ClassVar[str] = "tail-sac"
    summary: ClassVar[str] = "the default for few steps: off-policy, and one run serves many limits"
    learns_while_collecting: ClassVar[bool] = True
    follows_aims: ClassVar[bool] = False
    remembers: ClassVar[bool] = True
    takes_objectives: ClassVar[bool] = True

    updates: int | None = None
    """The critic's gradient steps in all."""
    batch: int = 256
    """Decisions in each gradient step."""
    capacity: int | None = None
    """Decisions kept for replay. By default all, or as many as fit in 256 MB."""
    width: int | None = None
    """Units in each of the policy's two hidden layers."""
    critic_width: int | None = None
    """Units in each of the critic's two hidden layers."""
    curves: bool | None = None
    """Whether both networks learn a cubic of each input. By default, with over 12 readings."""
    learning_rate: float = 0.003
    """The rate at the start; it falls linearly to 0."""
    weight_decay: float | None = None
    """The decay of hidden layers."""
    discount: float | None = None
    """γ, per decision. It shapes learning only: constraints are on undiscounted totals."""
    lookahead: int | None = None
    """The n of n-step returns."""
    floor: float | None = None
    """The weight of the plain cost beside the charge for passing a budget."""

    def __post_init__(self) -> None:
        sizes = {"updates": 10**9, "capacity": 10**9, "batch": 2**16, "lookahead": 16}
        for name, most in (sizes | {"width": 4096, "critic_width": 4096}).items():
            require(name, getattr(self, name), 1, most, whole=True)
        require("learning_rate", self.learning_rate, 1e-9, 10)
        require("weight_decay", self.weight_decay, 0, 10)
        require("discount", self.discount, 0, 1)
        require("floor", self.floor, 0, 1)
        if self.curves is not None:
            require_flag("curves", self.curves)

    def rollout_schedule(self, problem: Problem) -> Schedule:
        return defaults.tail_sac_schedule(problem)

    def filled(self, problem: Problem) -> Self:
        filled = fill(self, defaults.tail_sac(problem))
        filled = fill(filled, {"floor": defaults.tail_sac_floor(problem, given(filled.discount))})
        check_warm_start(problem, (given(filled.width),) * 2, squashed=True, normed=True)
        capacity, choices = given(filled.capacity), distribution_for(problem.actions).size
        heads = BINS * (1 + len(problem.constraints)) * (choices if problem.actions.counts else 1)
        needed = 16 * capacity * row_size(problem) + 64 * self.batch * (heads + row_size(problem))
        require_memory(needed, f"A replay of {capacity:,} decisions", "Lower capacity or batch.")
        return filled

    def init(self, problem: Problem, key: PRNGKeyArray) -> TailSacState:
        keys, memory = jax.random.split(key), _first_memory(problem)
        policy = new_policy(problem, memory, (given(self.width),) * 2, keys[0], squashed=True)
        inputs, width = len(policy.normaliser.mean), given(self.critic_width)
        encoders = problem.senses.encoders(problem.observations, problem.fading, keys[1])
        critic = _critic(policy).init(inputs, width, keys[1], encoders)
        if self.curves:
            policy, critic = policy.with_curves(), critic.with_curves(inputs)
        return TailSacState(
            policy,
            PricedLearner.init(policy.network, critic, problem.actions.mixed),
            Replay.init(problem, given(self.capacity)),
            Scales.init(problem),
            [Gauge.init(problem) for _ in problem.constraints],
            policy if problem.taught else None,
        )

    def update(
        self,
        problem: Problem,
        state: TailSacState,
        segment: Segment,
        aims: Aims,
        progress: Array,
        key: PRNGKeyArray,
    ) -> tuple[TailSacState, Metrics]:
        """It steers for the limits themselves and not for `aims`: validation sets the margin."""
        discount = given(self.discount)
        state = _observed(problem, state, segment, discount, progress)
        policy, _, replay, scales, gauges, teacher = state
        spreads = jnp.array([gauge.window.losses.std() for gauge in gauges])
        whole_units = jnp.array([gauge.whole_units for gauge in gauges], bool)
        settings = discount, given(self.floor), given(self.lookahead)
        soft = any(map(is_soft, problem.constraints))
        width = softness(gauges[-1].window.losses, progress) if soft else None
        relabeller = Relabeller(
            problem, policy, scales, spreads, whole_units, *settings, teacher, width
        )
        optimiser = Optimiser(given(self.weight_decay), muon_steps=3)
        rate, seen = (
            self.learning_rate * (1 - progress),
            jnp.minimum(replay.written * problem.slots, given(self.capacity)),
        )
        sac = PricedSac(_critic(policy), optimiser, rate, progress, seen)

        def step(index: Array, carry: tuple[PricedLearner, Metrics]) -> Any:
            keys = jax.random.split(jax.random.fold_in(key, index))
            batches = relabeller.batch(replay, CRITIC_STEPS * self.batch, keys[0])
            return sac.step(carry[0], batches, keys[1])

        steps = math.ceil(given(self.updates) / CRITIC_STEPS / problem.iterations)
        ready = (progress >= UNTAUGHT_SHARE) & (replay.written > given(self.lookahead))
        first = state.learner, dict.fromkeys(["value_loss", "entropy"], jnp.zeros(()))
        learner, metrics = jax.lax.fori_loop(0, steps * ready, step, first)
        metrics |= multiplier_metrics(problem, list(jnp.exp(priced(policy).dial.log_prices)))
        policy = replace(policy, network=learner.actor)
        return state._replace(policy=policy, learner=learner), metrics

    def policy(self, state: TailSacState) -> Policy:
        return state.policy


def _critic(policy: Policy) -> Critic:
    return Critic(policy.distribution, 1 + len(policy.memory.totals))


def _first_memory(problem: Problem) -> Priced:
    """A parent's prices still hold, if they are for the same totals."""
    memory, parent = Priced.init(problem.constraints, problem.horizon), problem.parent
    alike = parent is not None and parent.memory.totals == memory.totals
    log_prices = (
        priced(parent).dial.log_prices if parent and alike else memory.dial.log_prices + FIRST
    )
    if problem.has_objective:  # it is the unit of every price
        log_prices = jnp.asarray(log_prices).at[-1].set(0)
    return memory.at(memory.dial._replace(log_prices=log_prices))


def _observed(
    problem: Problem, state: TailSacState, segment: Segment, discount: float, progress: Array
) -> TailSacState:
    """All that follows from a segment without a gradient step."""
    scales, memory = (
        state.scales.updated(problem, segment, discount, progress),
        priced(state.policy),
    )
    pairs = zip(state.gauges, problem.constraints, strict=True)
    gauges = [gauge.following(problem, c, segment, progress) for gauge, c in pairs]
    spans, grains = scales.spans_and_grains(problem)
    growth = jnp.log(scales.units(problem) / state.scales.units(problem))
    dial = steered(problem, memory.dial, gauges, spans, growth, progress)
    memory = replace(memory, dial=dial, spans=spans, grains=grains)
    normaliser = _normaliser(state.policy, segment, progress)
    policy = replace(state.policy, memory=memory, normaliser=normaliser)
    replay = state.replay.extended(segment)
    return state._replace(policy=policy, replay=replay, scales=scales, gauges=gauges)


def _normaliser(policy: Policy, segment: Segment, progress: Array) -> Normaliser:
    """It follows the observations, and passes on what the memory recalls as it is."""
    moved = policy.normaliser.updated(segment.inputs, FORGETTING * progress * (1 - progress))
    return moved.passing(policy.memory.size)
