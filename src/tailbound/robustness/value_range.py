"""The Value Function Range, max V − min V (Definition 2 of CPPO's slides), over visited states.

A saved policy has no critic, so V is fitted to the discounted returns of fresh episodes. States
that they never reach are missed, and so this underestimates the true range.
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from tailbound.envs.info import EnvInfo
from tailbound.learn.actor_critic import value_loss
from tailbound.learn.optimiser import Optimiser
from tailbound.policy.network import Network
from tailbound.policy.policy import Policy
from tailbound.rollout.backend import open_backend
from tailbound.rollout.seeds import Seeds
from tailbound.rollout.trajectory import Trajectory

COMPILED_STEPS, HOST_STEPS, FEWEST_EPISODES = 200_000, 20_000, 8
HOST_EPISODES = 200
"""These are played one at a time, so more would take longer than the verdicts do."""
ROUNDS, ROWS, RATE = 40, 4096, 0.01
OPTIMISER = Optimiser(minibatches=16)


def value_range(
    policy: Policy, env_info: EnvInfo, discount: float, most: int, seeds: Seeds
) -> float:
    """Each half of the episodes is valued by a fit to the other, so luck is not taken for value."""
    on_host = min(HOST_STEPS // env_info.horizon, HOST_EPISODES)
    affordable = COMPILED_STEPS // env_info.horizon if env_info.cheap_steps else on_host
    count = max(FEWEST_EPISODES, min(affordable, most))
    with open_backend(env_info) as backend:
        episodes = backend.replay(policy, seeds, range(count), as_judged=False)
    halves = [_examples(policy, env_info, episodes[half::2], discount) for half in (0, 1)]
    keys = jax.random.split(seeds.key())
    values = [_fitted(*halves[i], halves[1 - i][0], keys[i]) for i in (0, 1)]
    return float(np.ptp(np.concatenate(values)))


def _examples(
    policy: Policy, env_info: EnvInfo, episodes: Sequence[Trajectory], discount: float
) -> tuple[np.ndarray, np.ndarray]:
    """The definition has no time limit, so a long task's last states, which feel it, are dropped.

    In a short task the time is part of the state.
    """
    reach = 3 / (1 - discount)
    long = env_info.truncates and env_info.horizon > 2 * reach
    inputs = np.concatenate([episode.inputs for episode in episodes])
    times = np.concatenate([np.arange(len(e.inputs)) * policy.repeat for e in episodes])
    returns = [_to_come(np.diff(e.so_far[:, 0]), discount)[:: policy.repeat] for e in episodes]
    clock = (not long) * (2 * times / env_info.horizon - 1)
    features = np.column_stack([policy.normaliser(inputs), clock])  # pyright: ignore[reportArgumentType]
    kept = times <= (env_info.horizon - reach if long else np.inf)
    return features[kept], np.concatenate(returns)[kept]


def _to_come(rewards: np.ndarray, discount: float) -> np.ndarray:
    from scipy.signal import lfilter

    return np.asarray(lfilter([1], [1, -discount], rewards[::-1]))[::-1]


def _fitted(
    features: np.ndarray, returns: np.ndarray, others: np.ndarray, key: PRNGKeyArray
) -> np.ndarray:
    mean, spread = returns.mean(), returns.std() or 1.0
    network = Network.init((features.shape[1], 64, 64, 1), 0.1, key)
    state, rng = OPTIMISER.init(network), np.random.default_rng(0)
    for done in range(ROUNDS):
        rows = rng.integers(len(returns), size=(1, ROWS))
        data = features[rows], (returns[rows, None] - mean) / spread
        network, state = _round(network, state, data, RATE * (1 - done / ROUNDS), key)
    values = mean + spread * np.asarray(network(others))[:, 0]  # pyright: ignore[reportArgumentType]
    return values.clip(returns.min(), returns.max())


@jax.jit
def _round(network: Network, state: Any, data: Any, rate: float, key: PRNGKeyArray) -> Any:
    def loss(network: Network, batch: Any, _: PRNGKeyArray) -> tuple[Array, Any]:
        return value_loss(network, *batch), {}

    return OPTIMISER.fit(loss, network, state, data, rate, key)[:2]
