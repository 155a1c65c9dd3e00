"""Whether the past tells of the next step what the present does not: a test of Granger's (1969).

Ridge regressions on random features (Rahimi and Recht, 2007) predict what each trial step
changes. One sees the observation, the time and the action, and the others also fading averages.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from tailbound.envs.actions import Actions
from tailbound.envs.host.trial import TrialStep
from tailbound.policy.fading import Fading
from tailbound.risk.measures import Floats

FEATURES = 200
PENALTIES = np.geomspace(1e-5, 10, 7)
MUCH, SOME = 0.2, 0.02
"""Shares of a change's variance. With nothing hidden, past observations still explain up to about
0.15, as they stand in for what the regression is too simple to fit. Past actions do not."""


@threadpool_limits.wrap(1)  # on a busy machine, threads take twenty times as long
def past_helps(steps: Sequence[TrialStep], actions: Actions, mask: int, reach: int) -> bool:
    """Whether it explains much of some change; or its actions alone some, as after a delay.

    It must also do no harm on the whole. Among many readings it may help with one, and yet add so
    many inputs that all the others are predicted worse, as a critic's values would be.
    """
    size = len(steps[0].before) - mask
    before = np.array([step.before[:size] for step in steps], float)
    taken = np.array([actions.as_sample(step.action) for step in steps])
    ended = np.array([step.outcome.ended for step in steps])
    clock, past = _past(Fading(reach, size, taken.shape[1]), before, taken, ended)
    now, targets = _standard(np.c_[before, taken, clock]), _targets(steps, before)
    present = _features(now, 2 * FEATURES)
    unexplained = _errors(present, targets)

    def gains(recalled: Floats) -> Floats:
        inputs = np.c_[_standard(recalled.reshape(len(now), -1)), now]
        features = np.c_[present[:, :-FEATURES], _features(inputs, FEATURES)]
        return unexplained - _errors(features, targets)

    delayed = gains(past[..., size:]) > np.maximum(SOME, unexplained / 8)
    gained = gains(past)
    return bool((delayed.any() or (gained > MUCH).any()) and gained.mean() > -SOME)


def _targets(steps: Sequence[TrialStep], before: Floats) -> Floats:
    """Each reading's change, or its new value if that varies less; and each signal."""
    after = np.array([step.after[: before.shape[1]] for step in steps], float)
    changes = np.where((after - before).std(0) < after.std(0), after - before, after)
    return _standard(np.c_[changes, np.nan_to_num([step.outcome.signals for step in steps])])


def _past(fading: Fading, before: Floats, taken: Floats, ended: Any) -> tuple[Floats, Floats]:
    """The step of its episode that each is, and what a policy would recall there at each rate."""
    clock, recalled = np.zeros(len(before)), np.zeros((len(before), fading.size))
    averages: Any = np.zeros(fading.size)
    for i, (observation, sample) in enumerate(zip(before, taken, strict=True)):
        clock[i] = 0 if i == 0 or ended[i - 1] else clock[i - 1] + 1
        recalled[i] = now = fading.recall(averages * bool(clock[i]), observation, not clock[i], np)
        averages = fading.moved(now, observation, sample, np)
    return clock, recalled.reshape(len(clock), len(fading.rates), -1)


def _standard(columns: Floats) -> Floats:
    """Without those that never vary. An outlier must not decide the test."""
    columns = columns[:, np.ptp(columns, axis=0) > 0]
    return ((columns - columns.mean(0)) / columns.std(0)).clip(-4, 4)


def _features(x: Floats, count: int) -> Floats:
    """x itself, and hinges of random mixtures of about three of its columns."""
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(x.shape[1], count)) * (
        rng.random((x.shape[1], count)) < 3 / max(x.shape[1], 1)
    )
    weights /= np.maximum(np.linalg.norm(weights, axis=0), 1e-9)
    return np.c_[np.ones(len(x)), x, 0.3 * np.maximum(x @ weights + rng.normal(size=count), 0)]


def _errors(features: Floats, targets: Floats) -> Floats:
    """For each target, the mean squared leave-one-out error at its best penalty."""
    sizes, directions = np.linalg.eigh(features.T @ features)
    turned, errors = features @ directions, []
    for penalty in PENALTIES * len(features):
        weights = 1 / (sizes + penalty)
        residuals = targets - turned @ (weights[:, None] * (turned.T @ targets))
        errors.append(((residuals / (1 - turned**2 @ weights)[:, None]) ** 2).mean(0))
    return np.stack(errors).min(0)
