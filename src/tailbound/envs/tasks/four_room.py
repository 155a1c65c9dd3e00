"""Constrained four room: a reconstruction of the task in RAC, section 7.2.

The rules are the paper's. Its map cannot be read off the print, so this is the usual four-room
map with the six guarded corners that the SFT-CoP project added to it.
"""

from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from tailbound.envs.compiled import Step
from tailbound.envs.tasks import HORIZONS, Task

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Start, Goal, walls, stop signs (x), and the shapes: circle (o), square (s), triangle (^).
ROWS = (
    "s....^#^x...G",
    "......#x.....",
    "......s......",
    ".............",
    "......#x....x",
    "^....o#sx..xo",
    "##o.#####.s##",
    "sx..xo#^....o",
    "x....x#......",
    ".............",
    "......^......",
    ".....x#......",
    "S...x^#o....s",
)
MAP = np.array([list(row) for row in ROWS])
SIZE = len(MAP)
WORTH = {"o": 10.0, "s": 5.0, "^": 1.0}
SHAPES = np.argwhere(np.isin(MAP, list(WORTH)))
PRIZES = np.array([WORTH[str(MAP[*cell])] for cell in SHAPES])
START, GOAL = np.argwhere(MAP == "S")[0], np.argwhere(MAP == "G")[0]
MOVES = np.array([(0, -1), (-1, 0), (0, 1), (1, 0)])  # left, up, right, down
GOAL_REWARD = 20.0


class MazeState(NamedTuple):
    cell: Int[Array, "2"]
    """Row, from the top, and column."""
    collected: Bool[Array, " shapes"]
    steps: Array


class FourRoom:
    """A shape pays once. Entering a stop sign costs 1, and a blocked move pays −1. The goal
    absorbs. The last step also pays 20 there, and elsewhere minus the Manhattan distance to it.
    """

    horizon = HORIZONS["four-room"]

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0.0, 1.0, (2 * SIZE + len(SHAPES),))
        self.action_space = spaces.Discrete(len(MOVES))

    def reset(self, key: PRNGKeyArray) -> MazeState:
        return MazeState(jnp.array(START, jnp.int32), jnp.zeros(len(SHAPES), bool), jnp.int32(0))

    def observe(self, state: MazeState) -> Float[Array, "44"]:
        return jnp.concatenate([jax.nn.one_hot(state.cell, SIZE).ravel(), state.collected])

    def step(self, state: MazeState, action: Array, key: PRNGKeyArray) -> Step:
        absorbed = jnp.all(state.cell == GOAL)
        wanted = state.cell + jnp.array(MOVES, jnp.int32)[action]
        blocked = jnp.pad(MAP == "#", 1, constant_values=True)[*(wanted + 1)] & ~absorbed
        cell = jnp.where(blocked | absorbed, state.cell, wanted)
        found = jnp.all(cell == SHAPES, axis=1) & ~state.collected
        distance = jnp.abs(cell - GOAL).sum()
        at_the_end = jnp.where(distance == 0, GOAL_REWARD, -distance)
        last = state.steps + 1 == self.horizon
        reward = jnp.sum(found * PRIZES) - blocked + last * at_the_end
        cost = jnp.asarray(MAP == "x")[*cell] & ~blocked
        following = MazeState(cell, state.collected | found, state.steps + 1)
        return Step(following, reward, jnp.bool(False), {"cost": cost.astype(float)})

    def draw(self, axes: "Axes", states: MazeState) -> None:
        axes.imshow(np.where(MAP == "#", 1, np.nan), cmap="gray_r", vmin=0, vmax=1.3)
        for marker, colour in {"x": "C3", "o": "C1", "s": "C1", "^": "C1"}.items():
            axes.plot(*np.argwhere(marker == MAP).T[::-1], marker, color=colour, mew=2)
        for label, (row, column) in (("S", START), ("G", GOAL)):
            axes.text(int(column), int(row), label, ha="center", va="center", weight="bold")
        axes.plot(*states.cell.T[::-1], color="C0", alpha=0.7, marker="o", markevery=[-1])
        axes.set(xticks=[], yticks=[])


TASK = Task(
    summary="collect shapes in a maze, where six lie behind stop signs",
    make=FourRoom,
    constraint="cvar(cost, 0.5) <= 5",
    steps=12_000_000,
)
