"""The policy: one pure function, `step`, behind rollouts, acting, judging and export."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.envs.actions import Actions
from tailbound.envs.observations import Observations
from tailbound.hardware.devices import near_python
from tailbound.hardware.precision import single_precision
from tailbound.policy.distributions import Distribution, Squashed, distribution_for
from tailbound.policy.episode import Episode, Interface
from tailbound.policy.memories import Memory
from tailbound.policy.network import Network
from tailbound.policy.normaliser import Normaliser
from tailbound.policy.origin import Origin
from tailbound.policy.priced import Priced
from tailbound.risk.totals import RunningTotals, record, signals_of, zero_totals


class Carry(NamedTuple):
    """The contents of the memory during one episode. All zeros is its start."""

    so_far: RunningTotals
    note: Array


class Decision(NamedTuple):
    inputs: Array
    """The observation, then what the memory recalls; not yet normalised."""
    sample: Array
    log_probability: Array
    action: Array
    """Flat, in the space's own values."""


class Policy(eqx.Module):
    """Methods act on one episode; `vmap` makes a batch.

    `step` is `track` then `decide`. Rollouts call the two apart, so that under action repeat
    the network runs only when its answer is used.
    """

    observations: Observations = eqx.field(static=True)
    actions: Actions = eqx.field(static=True)
    repeat: int = eqx.field(static=True)
    memory: Memory
    normaliser: Normaliser
    network: Network
    temperature: Float[Array, ""]
    """The scale of the action noise. At 0 the policy is greedy and draws nothing."""
    origin: Origin = eqx.field(static=True, default=Origin())
    squashed: bool = eqx.field(static=True, default=False)
    """Continuous actions pass through tanh, and their deviation depends on the inputs."""

    @classmethod
    def init(
        cls,
        observations: Observations,
        actions: Actions,
        repeat: int,
        memory: Memory,
        hidden: tuple[int, ...],
        key: PRNGKeyArray,
        squashed: bool = False,
    ) -> "Policy":
        squashed = squashed and not actions.categorical
        inputs = observations.size + memory.size
        outputs = 2 * actions.size if squashed else distribution_for(actions).size
        normaliser, network = (
            Normaliser.init(inputs),
            Network.init((inputs, *hidden, outputs), 0.01, key),
        )
        network = replace(network, normed=isinstance(memory, Priced))
        return cls(
            observations,
            actions,
            repeat,
            memory,
            normaliser,
            network,
            jnp.ones(()),
            squashed=squashed,
        )

    @property
    def distribution(self) -> Distribution:
        return Squashed(self.actions) if self.squashed else distribution_for(self.actions)

    @property
    def signals(self) -> tuple[str, ...]:
        return signals_of(self.memory.totals)

    @property
    def interface(self) -> Interface:
        sizes = sum(self._layout), self.distribution.size
        return Interface(
            self.observations, self.actions, self.signals, self.origin.optional, *sizes
        )

    def episode(self, seed: int | None = None) -> Episode:
        """A new episode, with an empty memory. The seed fixes the action noise."""
        return Episode(partial(_compiled_step, near_python(self)), self.interface, seed)

    def cooled(self, factor: float) -> "Policy":
        return replace(self, temperature=self.temperature * factor)

    def start(self) -> Carry:
        return Carry(zero_totals(jnp, self.memory.totals), jnp.zeros(self.memory.note_size))

    def track(self, carry: Carry, signals: Float[Array, " signals"]) -> Carry:
        """Take in one environment step."""
        return carry._replace(so_far=record(jnp, self.memory.totals, carry.so_far, signals))

    def inputs(self, carry: Carry, observation: Array) -> Array:
        return jnp.concatenate([observation, self.memory.recall(*carry)])

    def outputs(self, inputs: Array) -> Array:
        """The parameters of the action's distribution. Leading axes of `inputs` are a batch."""
        return self.network(self.normaliser(inputs))

    @jax.default_matmul_precision("float32")  # a GPU's default would act unlike the exported file
    def decide(self, carry: Carry, observation: Array, noise: Array) -> tuple[Decision, Carry]:
        inputs = self.inputs(carry, observation)
        distribution, outputs = self.distribution, self.outputs(inputs)
        sample = distribution.sample(outputs, noise, self.temperature)
        log_probability = distribution.log_probability(outputs, sample, self.temperature)
        note = self.memory.note(self.normaliser(inputs)[: self.observations.size], sample)
        decision = Decision(inputs, sample, log_probability, distribution.action(sample))
        return decision, carry._replace(note=note)

    def step(
        self,
        memory: Float[Array, " memory"],
        observation: Float[Array, " observation"],
        signals: Float[Array, " signals"],
        noise: Float[Array, " noise"],
    ) -> tuple[Float[Array, " action"], Float[Array, " memory"]]:
        """Act for one environment step. `signals` are the previous step's; memory starts at 0."""
        taken, totals, seen, note, held = jnp.split(memory, np.cumsum(self._layout)[:-1])
        steps = taken[0]
        tracked = self.track(Carry(RunningTotals(steps - 1, totals, seen), note), signals)
        # At the first step there is no previous one to take in.
        carry = jax.tree.map(lambda part: jnp.where(steps > 0, part, 0), tracked)
        decision, decided = self.decide(carry, observation, noise)
        due = jax.lax.rem(steps, float(self.repeat)) == 0
        action, note = jnp.where(due, decision.action, held), jnp.where(due, decided.note, note)
        return action, jnp.concatenate(
            [taken + 1, carry.so_far.totals, carry.so_far.seen, note, action]
        )

    @property
    def _layout(self) -> tuple[int, ...]:
        """The widths of the parts of `step`'s flat memory."""
        totals = len(self.memory.totals)
        return 1, totals, totals, self.memory.note_size, self.actions.size


def priced(policy: Policy) -> Priced:
    """The memory of a policy of tail-sac."""
    assert isinstance(policy.memory, Priced)
    return policy.memory


_compiled_step = single_precision()(jax.jit(Policy.step))
