"""Both critics, trained by each method's own update under a policy that is held uniform."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import job_of

import tailbound as tb
from tailbound.learn import actor_critic
from tailbound.learn.problem import Aims
from tailbound.policy.backward import pair
from tailbound.rollout import compiled

STEPS, OUTCOMES = 4, 16
LEVELS = np.linspace(0.1, 0.9, 9)
COSTS = np.array([[0.0], [1.0]]) + np.linspace(0, 2, OUTCOMES)
"""By action, then by outcome. Outcomes are equally likely."""


def chain():
    following = np.minimum(np.arange(STEPS) + 1, STEPS - 1)
    env = tb.tabular(
        np.eye(STEPS)[following][:, None].repeat(2, 1), *np.zeros((2, STEPS, 2)), horizon=STEPS
    )
    shape = (STEPS, 2, OUTCOMES)
    return replace(
        env,
        probability=np.full(shape, 1 / OUTCOMES),
        successor=np.broadcast_to(env.successor, shape),
        reward=np.zeros(shape),
        cost=np.broadcast_to(COSTS, shape),
    )


def exact_quantiles(uniform_steps, action=None):
    totals = np.zeros(1) if action is None else COSTS[action]
    for _ in range(uniform_steps):
        totals = np.add.outer(totals, COSTS.ravel()).ravel()
    return np.quantile(totals, LEVELS)


def trained(method):
    env = chain()
    job = job_of(env, "mean(cost) <= 100", algo=method, steps=600_000, num_envs=64, episodes=1)
    env_info = job.env_info
    method, problem, aims = job.method, job.problem, Aims(jnp.array([100.0]), jnp.array([False]))

    def uniform(state):
        policy = method.policy(state)
        return replace(policy, network=jax.tree.map(jnp.zeros_like, policy.network))

    def iterate(carry, index):
        (state, slots), keys = carry, jax.random.split(jax.random.key(index))
        state = state._replace(learner=state.learner._replace(policy=uniform(state)))
        slots, segment, _ = compiled.collect(env, env_info, uniform(state), slots, 32, keys[0])
        state, _ = method.update(problem, state, segment, aims, index / problem.iterations, keys[1])
        return (state, slots), None

    @jax.jit
    def train(key):
        state = method.init(problem, key)
        start = state, compiled.start(env, env_info, uniform(state), 64, key)
        (state, slots), _ = jax.lax.scan(iterate, start, jnp.arange(problem.iterations))
        segment = compiled.collect(env, env_info, uniform(state), slots, STEPS, key)[1]
        return (
            state,
            segment,
            actor_critic.estimate(problem, method.learning, state.learner, segment, [])[1],
        )

    return train(jax.random.key(0))


@pytest.mark.parametrize(
    ("method", "backward", "target", "tolerance"),
    [
        (tb.RAC, "spline", "total", 0.07),
        pytest.param(tb.RAC, "spline", "bootstrap", 0.07, marks=pytest.mark.slow),
        (tb.RACPaper, "nn", "bootstrap", 0.2),  # a cosine has lighter tails than a sum has
        (tb.RACPaper, "linear", "total", 0.35),  # one slope must serve every step
    ],
)
@pytest.mark.slow
def test_both_critics_recover_the_exact_quantiles(method, backward, target, tolerance):
    settings = tb.Learning(width=32)
    state, segment, estimates = trained(
        method(critics=tb.Critics(backward, target), learning=settings)
    )
    critic, unit = state.learner.policy.memory.critic, state.critics.unit
    for step, action in np.ndindex(STEPS, 2):
        features = estimates.features[segment.before.steps == step]
        sample = np.tile(np.eye(2)[action], (len(features), 1))
        so_far = critic.quantiles(critic.curve(pair(features[:, :STEPS], sample)), LEVELS)
        assert np.abs(unit * so_far[0] - exact_quantiles(step, action)).mean() < tolerance
        if method is tb.RAC:
            inputs, truth = features, exact_quantiles(STEPS - step)
        else:
            inputs = pair(features[:, : STEPS + 2], sample)
            truth = exact_quantiles(STEPS - step - 1, action)
        to_come = unit * state.critics.forward(inputs, LEVELS)
        assert np.abs(to_come - truth).mean() < 0.12
