# /// script
# requires-python = ">=3.11,<3.12"
# dependencies = ["rejax==0.1.3", "gymnax==0.0.9"]
# ///
"""rejax's PPO on CartPole, on its defaults, with no evaluation while the clock runs."""

import sys

import jax
from rejax import PPO

BATCH, BATCHES_IN_A_ROUND, ROUNDS, EARLY_ROUND = 64 * 64, 20, 20, 4

print("steps 0")
agent = PPO.create(env="CartPole-v1", num_envs=64, num_steps=64, num_epochs=8, num_minibatches=16)
states = [agent.init_state(jax.random.PRNGKey(int(sys.argv[1])))]
states[0] = jax.tree.map(lambda x: jax.numpy.asarray(x, jax.numpy.asarray(x).dtype), states[0])


@jax.jit
def train(state: object) -> object:
    return jax.lax.fori_loop(0, BATCHES_IN_A_ROUND, lambda _, s: agent.train_iteration(s), state)


for done in range(1, ROUNDS + 1):
    states.append(jax.block_until_ready(train(states[-1])))
    print("steps", done * BATCHES_IN_A_ROUND * BATCH)
assert train._cache_size() == 1, "it compiled again while the clock ran"
early, last = (
    agent.eval_callback(agent, states[i], jax.random.PRNGKey(0))[1].mean()
    for i in (EARLY_ROUND, ROUNDS)
)
print(f"return {early:.0f} then {last:.0f}")
