"""Rules for a Lagrange multiplier. Each follows a relative error, so none has units."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

OFFSET, MOST = 0.1, 100.0


def relative_error(risk: Array, limit: Array, resolution: float = 0.0) -> Array:
    """e = clip(4·(risk − limit)/|limit|, ±1), which is just the sign for a limit of 0.

    `resolution` is the least by which the risk can change. Were that step clipped, the error
    would vanish where the median risk is on the limit, and for a rare event that is far too high.
    """
    return jnp.clip((risk - limit) / jnp.maximum(jnp.abs(limit) / 4, resolution or 1e-30), -1, 1)


class LogMultiplier(NamedTuple):
    """ℓ ← ℓ + 0.05·(1 − p)·w·e and λ = (exp(ℓ + (0.5 + p)·e) − 0.1)⁺: PI control of log(λ + 0.1).

    The offset lets λ reach 0 on a slack limit, and come back in time. On log λ alone it would
    sink without end, and a policy that then found a way over the limit would stay there.

    The policy's learning rate falls with the progress p. With fixed gains the multiplier would
    outrun it, and the two would swing ever wider just when the policy is to be shipped.

    Its ceiling rises from its first value to 100 over training, so that a hard limit cannot
    drown the reward before the task has been learnt. A lower `most` stops it on the way.
    """

    log: Array
    value: Array

    @classmethod
    def init(cls, first: float) -> "LogMultiplier":
        return cls(jnp.float32(math.log(first)), jnp.zeros(()))

    def updated(
        self,
        error: Array,
        replaced: Array,
        progress: Array,
        started: Array,
        first: float,
        most: float = MOST,
    ) -> "LogMultiplier":
        ceiling = math.log(first) + progress * math.log(MOST / first)
        ceiling = jnp.minimum(ceiling, math.log(max(most, first)))
        step = 0.05 * (1 - progress) * replaced * error
        log = jnp.clip(self.log + step * started, math.log(OFFSET), ceiling)
        value = jnp.exp(log + (0.5 + progress) * error) - OFFSET
        return LogMultiplier(log, started * jnp.maximum(value, 0))


class Gains(NamedTuple):
    proportional: float
    integral: float
    derivative: float
    most: float = MOST


GAINS = {"plain": Gains(0.0, 0.05, 0.0), "pid": Gains(0.5, 0.05, 0.25)}


class PidMultiplier(NamedTuple):
    """λ = (Kp·e + I + Kd·(rise of e)⁺)⁺ with I ← (I + Ki·w·e)⁺ (Stooke et al., 2020).

    With Kp = Kd = 0 it is plain projected gradient ascent (Ray et al., 2019). We feed it the
    relative error where they feed it the cost, and take the rise against a slow average.
    """

    integral: Array
    fast: Array
    slow: Array
    value: Array

    @classmethod
    def init(cls) -> "PidMultiplier":
        return cls(*(jnp.zeros(()) for _ in cls._fields))

    def updated(
        self, gains: Gains, error: Array, replaced: Array, started: Array
    ) -> "PidMultiplier":
        integral = self.integral + gains.integral * replaced * error * started
        integral = jnp.clip(integral, 0, gains.most)
        fast = self.fast + 0.5 * replaced * (error - self.fast)
        slow = self.slow + 0.1 * replaced * (error - self.slow)
        value = (
            gains.proportional * fast + integral + gains.derivative * jnp.maximum(fast - slow, 0)
        )
        return PidMultiplier(integral, fast, slow, started * jnp.maximum(value, 0))
