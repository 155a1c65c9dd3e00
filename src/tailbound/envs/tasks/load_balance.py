"""Budgeted load balancing (RAC 7.4): send each of 200 jobs to one of ten servers.

The servers and the job stream are Park's (Mao et al., 2019). The paper gives neither prices nor
a budget, so ours are a reconstruction, and scores are not comparable with the paper's. Sizes are
capped, since no policy could otherwise keep a hard budget.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.envs.compiled import Step
from tailbound.envs.tasks import HORIZONS, Task

if TYPE_CHECKING:
    from matplotlib.axes import Axes

JOBS, BUDGET = HORIZONS["load-balance"], 40
PERCENT = np.arange(15, 106, 10)
"""Each server's rate, in hundredths, so that service times round down exactly."""
RATES = PERCENT / 100
PRICES = RATES / 1000
"""The price of a unit of size. Faster servers are dearer."""
SMALLEST, LARGEST, SHAPE, MEAN_GAP = 100, 10_000, 1.5, 55


class Cluster(NamedTuple):
    work: Float[Array, "10"]
    """The time until each server is free."""
    size: Array
    """The size of the job that has just arrived."""


class LoadBalance:
    """Each server takes its jobs in order, so a job's completion time is known when it is sent."""

    horizon = JOBS

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0.0, np.inf, (len(RATES) + 1,))
        self.action_space = spaces.Discrete(len(RATES))

    def reset(self, key: PRNGKeyArray) -> Cluster:
        return Cluster(jnp.zeros(len(RATES)), arrival(key)[1])

    def observe(self, state: Cluster) -> Array:
        return jnp.append(state.work, state.size)

    def step(self, state: Cluster, action: Array, key: PRNGKeyArray) -> Step:
        chosen = np.arange(len(RATES)) == action
        work = state.work + chosen * (100 * state.size.astype(int) // PERCENT)
        gap, size = arrival(key)
        completion, cost = jnp.sum(chosen * work), state.size * jnp.sum(chosen * PRICES)
        following = Cluster(jnp.maximum(work - gap, 0), size)
        return Step(following, -completion / JOBS, jnp.bool(False), {"cost": cost})

    def draw(self, axes: "Axes", states: Cluster) -> None:
        from matplotlib import colormaps

        for rate, work in zip(RATES, np.asarray(states.work).T, strict=True):
            axes.plot(work, color=colormaps["viridis"](rate - RATES[0]), label=f"{rate:.2f}")
        axes.set(xlabel="job", ylabel="time until the server is free", yscale="asinh")
        axes.legend(title="rate", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def arrival(key: PRNGKeyArray) -> tuple[Array, Array]:
    """The exponential gap before a job, and its Pareto size. Both are rounded down."""
    first, second = jnp.log1p(-jax.random.uniform(key, (2,)))
    size = jnp.minimum(SMALLEST * jnp.exp(-second / SHAPE), LARGEST)
    return jnp.floor(-MEAN_GAP * first), jnp.floor(size)


def earliest_finish(observation: Any) -> int:
    """The baseline that ignores the budget: the server that would finish this job first."""
    return int(np.argmin(_finishes(observation)))


@dataclass(frozen=True)
class BudgetAware:
    """The earliest finish among the servers that leave enough money; failing that, the cheapest.

    The two amounts are the best of a grid that broke the budget in none of 10,000 episodes.
    """

    budget: float = BUDGET
    per_job: float = 0.19
    """Kept back for each job still to come."""
    reserve: float = 1.5
    """Kept back beside that, for a giant."""

    def episode(self, seed: int | None = None) -> "_Purse":
        return _Purse(self)


@dataclass
class _Purse:
    rule: BudgetAware
    spent: float = 0.0
    jobs_left: int = JOBS

    def act(self, observation: Any, info: Any = None, reward: Any = None) -> int:
        self.jobs_left -= 1
        self.spent += float(info["cost"]) if info else 0
        free = self.rule.budget - self.spent - self.rule.per_job * self.jobs_left
        too_dear = observation[-1] * PRICES > free - self.rule.reserve
        return int(np.argmin(np.where(too_dear, np.inf, _finishes(observation))))


def _finishes(observation: Any) -> np.ndarray:
    return observation[:-1] + observation[-1] / RATES


TASK = Task(
    summary="send jobs to ten servers, of which the faster are dearer, within a budget",
    make=LoadBalance,
    constraint=f"max(cost) <= {BUDGET}",
    steps=60_000_000,
)
