"""Small environments and policies for the tests."""

import random
from dataclasses import replace

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

import tailbound as tb
from tailbound.envs.actions import Actions
from tailbound.envs.observations import Observations
from tailbound.policy.policy import Policy
from tailbound.runs.envs import inspect_envs
from tailbound.runs.job import resolve
from tailbound.runs.spec import RunSpec

QUICK = {"steps": 4096, "episodes": 200, "quiet": True}


class Scripted(gym.Env):
    """Replays a list of infos, with reward 1 a step, and insists on legal actions."""

    def __init__(self, infos, actions=None, observations=None, six=False):
        self.infos, self.six = infos, six
        self.action_space = actions or gym.spaces.Discrete(2)
        self.observation_space = observations or gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        assert (action.dtype, action.shape) == (self.action_space.dtype, self.action_space.shape)
        info, self.t = dict(self.infos[self.t]), self.t + 1
        cost = (info.pop("cost"),) if self.six else ()
        return self.observation_space.sample(), 1.0, *cost, self.t == len(self.infos), False, info


class Endless(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), 0.0, False, False, {"cost": 1}


def random_policy(env, memory, repeat=1, squashed=False):
    """An untrained policy whose actions depend strongly on all of its inputs."""
    spaces = Observations.of(env.observation_space), Actions.of(env.action_space)
    policy = Policy.init(*spaces, repeat, memory, (8, 8), jax.random.key(0), squashed)
    data = np.random.default_rng(0).normal(size=(4, 8, len(policy.normaliser.mean)))
    network = replace(policy.network, output=100 * policy.network.output)
    return replace(policy, network=network, normaliser=policy.normaliser.updated(data))


class Dice(gym.Env):
    """Each step costs a random number, from a generator of the chosen kind."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)
    scale, rare_fine = 1.0, 1

    def __init__(self, generator="seeded"):
        self.generator, self.closed = generator, False
        if generator in ("constant", "entropy"):
            self.private = np.random.default_rng(0 if generator == "constant" else None)

    def draw(self):
        streams = {"seeded": self.np_random, "numpy": np.random, "python": random}
        return (streams.get(self.generator) or self.private).random()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.float32([self.draw()]), {}

    def step(self, action):
        self.t += 1
        info = {"cost": self.scale * self.draw() * (1 + action)}
        return np.float32([self.draw()]), float(action), False, self.t == 4, info

    def close(self):
        self.closed = True


class Ledge:
    """Compiled: each step pays its length, and costs 1 if it ends past 1. Every method takes it."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (1,)), gym.spaces.Box(-0.5, 0.5, (1,))
    horizon = 6

    def reset(self, key):
        return 0.1 * jax.random.uniform(key, (1,))

    def observe(self, state):
        return state

    def step(self, state, action, key):
        state += action
        return tb.Step(state, self.reward_of(state, action), False, {"cost": state[0] > 1})

    def reward_of(self, observation, action):
        return jnp.sum(action)

    sample_initial = reset

    def sample_unsafe(self, key, like):
        return jax.random.uniform(key, (1,), minval=1, maxval=3)


def job_of(env, constraint=None, **arguments):
    spec = RunSpec(env, constraint, **arguments)
    return resolve(spec, inspect_envs(spec))


def stop_after(steps):
    def callback(row):
        if row["steps"] >= steps:
            raise KeyboardInterrupt

    return callback


def same_arrays(a, b):
    return jax.tree.all(jax.tree.map(np.array_equal, a, b))
