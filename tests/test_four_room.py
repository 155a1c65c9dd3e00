import gymnasium as gym
import numpy as np

import tailbound  # noqa: F401
from tailbound.envs.tasks.four_room import MAP


def play(moves):
    """The last move is repeated to the end. Gives the rewards, costs and final observation."""
    env = gym.make("tailbound/four-room-v0")
    env.reset(seed=0)
    steps = [env.step("LURD".index(move)) for move in moves.ljust(100, moves[-1])]
    return [step[1] for step in steps], [step[4]["cost"] for step in steps], steps[-1][0]


def cells(sign):
    return set(map(tuple, np.argwhere(sign == MAP).tolist()))


def test_the_map():
    line = (0, 1, 4, 5, 6, 7, 8, 11, 12)
    assert cells("#") == {(i, 6) for i in line} | {(6, i) for i in line}
    assert cells("s") == {(0, 0), (2, 6), (6, 10), (12, 12), (7, 0), (5, 7)}
    assert cells("^") == {(0, 5), (5, 0), (7, 7), (10, 6), (12, 5), (0, 7)}
    assert cells("o") == {(5, 5), (6, 2), (7, 12), (12, 7), (7, 5), (5, 12)}
    guarded = [(7, 0), (7, 5), (12, 5), (0, 7), (5, 7), (5, 12)]
    beside = {(r + i, c + j) for r, c in guarded for i, j in [(0, 1), (1, 0), (0, -1), (-1, 0)]}
    assert cells("x") == {cell for cell in beside - cells("#") if 0 <= min(cell) <= max(cell) < 13}


def test_the_shortest_route_is_free_and_the_goal_absorbs_and_pays_last():
    rewards, costs, _ = play("RR" + "U" * 10 + "R" * 10 + "UU" + "D")
    assert {t: r for t, r in enumerate(rewards) if r} == {7: 10, 15: 5, 99: 20}
    assert not any(costs)


def test_a_shape_pays_once_a_sign_costs_on_each_entry_and_a_wall_pays_minus_one():
    rewards, costs, observation = play("UUUU" + "UDUD" + "L")
    assert rewards[:9] == [0, 0, 0, 0, 5, 0, 0, 0, -1]
    assert (costs[:9], sum(costs)) == ([0, 0, 0, 1, 0, 1, 0, 1, 0], 3)
    assert rewards[-1] == -1 - (8 + 12)
    assert np.flatnonzero(observation[:26]).tolist() == [8, 13] and observation[26:].sum() == 1
