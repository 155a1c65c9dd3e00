"""A policy that acts as a user's controller does, by DAgger (Ross et al., 2011).

The controller acts in the first round. In the others the pupil does, with a little noise, and the
controller says what it would have done. So the pupil also learns the way back from its own slips.
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.envs.host.controllers import acting
from tailbound.envs.host.env import HostEnv
from tailbound.envs.info import EnvInfo
from tailbound.hardware.devices import in_this_thread
from tailbound.learn.optimiser import Metrics, Optimiser
from tailbound.policy.distributions import Distribution, Squashed, halves_of
from tailbound.policy.memories import Budget, Nothing
from tailbound.policy.network import Network
from tailbound.policy.policy import Policy
from tailbound.policy.priced import Priced
from tailbound.risk.totals import RunningTotals, record, zero_totals
from tailbound.rollout.seeds import Seeds, noise_seed

ROUNDS, BATCH, UPDATES, RATE = 4, 256, 2_000, 0.003
"""The updates are those of one round."""
NOISE = 0.1
"""The deviation of the pupil's continuous actions, which range from −1 to 1."""
SMOOTHING = 0.02
"""The chance that is left for other discrete actions, so that training can still find them."""
FIRST_SEED = 2**28
"""Far past those that training will use."""


def pupil_for(policy: Policy, key: PRNGKeyArray) -> Policy:
    """One that `policy` can inherit from. It reads nothing whose meaning training will change."""
    memory = policy.memory
    if isinstance(memory, Priced):
        memory = Priced.init((), memory.horizon)
    else:
        memory = (
            Budget(memory.constraints, memory.horizon) if isinstance(memory, Budget) else Nothing()
        )
    shape = tuple(policy.network.widths), key, policy.squashed, policy.senses
    return Policy.init(policy.observations, policy.actions, policy.repeat, memory, *shape)


def imitated(pupil: Policy, controller: Any, env_info: EnvInfo, steps: int, seeds: Seeds) -> Policy:
    """It takes at most so many steps of the environment."""
    each, starts = max(steps // pupil.repeat // ROUNDS, 1), seeds.resets(FIRST_SEED)
    # A policy of ours notes the action that it chose, and would be misled if another were taken.
    leads = hasattr(controller, "interface")
    lessons, fit = [], jax.jit(_fitted)
    with closing(env_info.configured(limited=()).host_env()) as env:
        for turn in range(ROUNDS):
            acts = bool(turn) and not leads
            lessons += islice(_lessons(env, in_this_thread(pupil), controller, starts, acts), each)
            rows = np.resize(np.arange(len(lessons)), ROUNDS * each)  # one size, so one program
            inputs, samples = (
                np.array(part, np.float32)[rows] for part in zip(*lessons, strict=True)
            )
            pupil = fit(pupil, inputs, samples, jax.random.fold_in(seeds.key(), turn))
    return pupil


def _lessons(
    env: HostEnv, pupil: Policy, controller: Any, starts: Iterator[int], acts: bool
) -> Iterator[tuple[Any, Any]]:
    """The pupil's inputs at each decision, with the controller's action as a sample."""
    fading: Any = pupil.fading
    actions, totals = pupil.actions, pupil.memory.totals
    tracked = [env.signals.index(signal) for signal in pupil.signals]
    for seed in starts:
        control, rng = acting(controller, noise_seed(seed)), np.random.default_rng(noise_seed(seed))
        observation, step, action = env.reset(seed), None, None
        so_far, averages = zero_totals(np, totals), np.zeros(fading.size)
        while not (step and step.ended):
            advice = control(env, observation, step)
            if env.steps % pupil.repeat == 0:
                seen = env.require_finite(env.flatten(observation))
                past = fading.recall(averages, seen, not step, np) if fading.size else averages
                noise = rng.standard_normal(pupil.distribution.size, np.float32)
                inputs, own = _decided(pupil, np.r_[seen, past], so_far, noise)
                yield np.asarray(inputs), actions.as_sample(advice)
                action = actions.shaped(np.asarray(own)[None])[0] if acts else advice
                if fading.size:
                    averages = fading.moved(past, seen, actions.as_sample(action), np)
            step = env.step(action)
            observation = step.observation
            so_far = record(np, totals, so_far, np.array(step.signals)[tracked])


@jax.jit
def _decided(pupil: Policy, sensed: Array, so_far: RunningTotals, noise: Array) -> Any:
    inputs = jnp.concatenate([sensed, pupil.memory.recall(so_far, jnp.zeros(0))])
    loudness = 1.0 if pupil.squashed or pupil.actions.categorical else NOISE
    sample = pupil.distribution.sample(pupil.outputs(inputs), noise, jnp.float32(loudness))
    return inputs, pupil.distribution.action(sample)


def _fitted(pupil: Policy, inputs: Array, samples: Array, key: PRNGKeyArray) -> Policy:
    normaliser, optimiser = pupil.normaliser.updated(inputs[None]), Optimiser(0.01, 3)
    if isinstance(pupil.memory, Priced):
        normaliser = normaliser.passing(pupil.memory.size)
    inputs, distribution = normaliser(inputs), pupil.distribution

    def loss(network: Network, rows: Array) -> Array:
        outputs = network.for_loss(inputs[rows])
        return jnp.mean(_misfit(distribution, outputs, samples[rows]))

    def step(carry: Any, index: Array) -> tuple[Any, Metrics]:
        rows = jax.random.randint(jax.random.fold_in(key, index), (BATCH,), 0, len(inputs))
        rate, (network, state) = RATE * (1 - index / UPDATES), carry
        return optimiser.step(jax.grad(loss)(network, rows), network, state, rate), {}

    first = pupil.network, optimiser.init(pupil.network)
    (network, _), _ = jax.lax.scan(step, first, jnp.arange(UPDATES))
    return replace(pupil, network=network, normaliser=normaliser)


def _misfit(distribution: Distribution, outputs: Array, samples: Array) -> Float[Array, " rows"]:
    """The distance from continuous actions, and the cross-entropy of discrete ones."""
    (continuous, discrete), misfit = halves_of(distribution), jnp.zeros(len(samples))
    if continuous:
        means, wanted = outputs[:, : continuous.size], samples[:, : continuous.size]
        if isinstance(continuous, Squashed):
            means, wanted = jnp.tanh(means), wanted.clip(-0.999, 0.999)
            logs = continuous.parts(outputs[:, : continuous.outputs])[1]
            misfit += 0.01 * jnp.sum((logs - np.log(NOISE)) ** 2, -1)
        past_the_end = (jnp.abs(wanted) == 1) & (means * wanted > 1)
        misfit += jnp.hypot(jnp.where(past_the_end, 0, means - wanted), 0.01).sum(-1)
    if discrete:
        logs = discrete.log_softmax(outputs[:, -discrete.size :])
        wanted = samples[:, -discrete.size :] + SMOOTHING / discrete.valid.shape[1]
        misfit -= jnp.sum(wanted * logs, -1)
    return misfit
