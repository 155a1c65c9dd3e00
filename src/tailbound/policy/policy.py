"""The policy: one pure function, `step`, behind rollouts, acting, judging and export."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.envs.actions import Actions
from tailbound.envs.observations import Observations
from tailbound.hardware.devices import near_python
from tailbound.hardware.precision import single_precision
from tailbound.policy.distributions import Distribution, distribution_for
from tailbound.policy.episode import Episode, Interface
from tailbound.policy.fading import Fading
from tailbound.policy.memories import Memory
from tailbound.policy.network import Mask, Network
from tailbound.policy.normaliser import Normaliser
from tailbound.policy.origin import Origin
from tailbound.policy.priced import Priced
from tailbound.policy.senses import Senses
from tailbound.risk.totals import RunningTotals, record, signals_of, zero_totals


class Carry(NamedTuple):
    """The contents of the memory during one episode. All zeros is its start."""

    so_far: RunningTotals
    note: Array
    averages: Any = None
    """Those of `Fading`, if the policy has any."""


class Decision(NamedTuple):
    inputs: Array
    """As `policy/senses.py` lays them out; not yet normalised."""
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
    senses: Senses = eqx.field(static=True, default=Senses())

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
        senses: Senses = Senses(),
    ) -> "Policy":
        squashed, fading = (
            squashed and not actions.categorical,
            senses.fading(observations, actions, repeat),
        )
        inputs = observations.size + fading.size + memory.size
        sizes = inputs, *hidden, distribution_for(actions, squashed).outputs
        network = Network.init(sizes, 0.01, key, senses.encoders(observations, fading, key))
        flags = range(observations.size - observations.mask, observations.size)
        mask = Mask(flags.start, actions.counts) if flags else None
        return cls(
            observations,
            actions,
            repeat,
            memory,
            replace(Normaliser.init(inputs), kept=flags),
            replace(network, normed=isinstance(memory, Priced), mask=mask),
            jnp.ones(()),
            squashed=squashed,
            senses=senses,
        )

    @property
    def distribution(self) -> Distribution:
        return distribution_for(self.actions, self.squashed, bool(self.observations.mask))

    @property
    def fading(self) -> Fading:
        return self.senses.fading(self.observations, self.actions, self.repeat)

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

    def with_curves(self) -> "Policy":
        return replace(self, network=self.network.with_curves(len(self.normaliser.mean)))

    def cooled(self, factor: float) -> "Policy":
        return replace(self, temperature=self.temperature * factor)

    def start(self) -> Carry:
        so_far, note = zero_totals(jnp, self.memory.totals), jnp.zeros(self.memory.note_size)
        return Carry(so_far, note, jnp.zeros(self.fading.size) if self.senses.history else None)

    def track(self, carry: Carry, signals: Float[Array, " signals"]) -> Carry:
        """Take in one environment step."""
        return carry._replace(so_far=record(jnp, self.memory.totals, carry.so_far, signals))

    def inputs(self, carry: Carry, observation: Array) -> Array:
        so_far, note, averages = carry
        past = (
            [self.fading.recall(averages, observation, so_far.steps == 0)]
            if self.senses.history
            else []
        )
        return jnp.concatenate([observation, *past, self.memory.recall(so_far, note)])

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
        if self.senses.history:
            recalled = inputs[len(observation) :][: self.fading.size]
            carry = carry._replace(averages=self.fading.moved(recalled, observation, sample))
        return decision, carry._replace(note=note)

    def step(
        self,
        memory: Float[Array, " memory"],
        observation: Float[Array, " observation"],
        signals: Float[Array, " signals"],
        noise: Float[Array, " noise"],
    ) -> tuple[Float[Array, " action"], Float[Array, " memory"]]:
        """Act for one environment step. `signals` are the previous step's; memory starts at 0."""
        taken, totals, seen, note, averages, held = jnp.split(memory, np.cumsum(self._layout)[:-1])
        steps = taken[0]
        tracked = self.track(Carry(RunningTotals(steps - 1, totals, seen), note, averages), signals)
        # At the first step there is no previous one to take in.
        carry = jax.tree.map(lambda part: jnp.where(steps > 0, part, 0), tracked)
        decision, decided = self.decide(carry, observation, noise)
        due = jax.lax.rem(steps, float(self.repeat)) == 0
        new, old = (*decided[1:], decision.action), (note, averages, held)
        kept = [jnp.where(due, *pair) for pair in zip(new, old, strict=True)]
        return kept[-1], jnp.concatenate([taken + 1, carry.so_far.totals, carry.so_far.seen, *kept])

    @property
    def _layout(self) -> tuple[int, ...]:
        """The widths of the parts of `step`'s flat memory."""
        totals = len(self.memory.totals)
        return 1, totals, totals, self.memory.note_size, self.fading.size, self.actions.size


def priced(policy: Policy) -> Priced:
    """The memory of a policy of tail-sac."""
    assert isinstance(policy.memory, Priced)
    return policy.memory


_compiled_step = single_precision()(jax.jit(Policy.step))
