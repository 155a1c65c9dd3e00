"""A compiled environment given by tables."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from tailbound.envs.compiled import Step

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class TabularState(NamedTuple):
    number: Array
    reward: Array
    """This and `cost` are the latest step's, and are kept for drawing."""
    cost: Array


@dataclass(frozen=True, eq=False)
class Tabular:
    """An episode ends on entering a terminal state. The observation is the state, one-hot."""

    probability: Float[np.ndarray, "states actions outcomes"]
    successor: Int[np.ndarray, "states actions outcomes"]
    reward: Float[np.ndarray, "states actions outcomes"]
    cost: Float[np.ndarray, "states actions outcomes"]
    start: Float[np.ndarray, " states"]
    terminal: Bool[np.ndarray, " states"]
    horizon: int

    @property
    def observation_space(self) -> spaces.Box:
        return spaces.Box(0.0, 1.0, (self.probability.shape[0],))

    @property
    def action_space(self) -> spaces.Discrete:
        return spaces.Discrete(self.probability.shape[1])

    def reset(self, key: PRNGKeyArray) -> TabularState:
        (starts,) = np.nonzero(self.start)
        first = (
            jax.random.choice(key, starts, p=self.start[starts]) if starts[1:].size else starts[0]
        )
        return TabularState(jnp.int32(first), jnp.float32(0), jnp.float32(0))

    def observe(self, state: TabularState) -> Array:
        return jax.nn.one_hot(state.number, self.probability.shape[0])

    def step(self, state: TabularState, action: Array, key: PRNGKeyArray) -> Step:
        edges = jnp.asarray(self.probability.cumsum(-1)[..., :-1], jnp.float32)[
            state.number, action
        ]
        entry = (state.number, action, jnp.sum(jax.random.uniform(key) >= edges))
        reward, cost = (
            jnp.asarray(table, jnp.float32)[entry] for table in (self.reward, self.cost)
        )
        successor = jnp.asarray(self.successor, jnp.int32)[entry]
        ended = jnp.asarray(self.terminal)[successor]
        return Step(TabularState(successor, reward, cost), reward, ended, {"cost": cost})

    def draw(self, axes: "Axes", states: TabularState) -> None:
        for label, values in (("return", states.reward), ("cost", states.cost)):
            axes.plot(np.cumsum(values), drawstyle="steps-post", label=label)
        axes.set(xlabel="step", ylabel="total so far", xlim=(0, self.horizon))
        axes.legend(loc="upper left")
