"""A method of your own: PPO with a fixed fine on whatever is spent past the limit.

tailbound train gamble --algo examples/overspend.py:Overspend --fine 4
"""

from dataclasses import dataclass

import jax.numpy as jnp

from tailbound import kit


@dataclass(frozen=True)
class Overspend(kit.Method):
    # Each field is a setting: a flag, a key of a sweep, and an entry in config.json.
    fine: float = 3.0
    """The weight of the overspend, beside the reward. Both are normalised."""
    learning: kit.Learning = kit.Learning()

    def init(self, problem, key):
        """The state: any pytree of arrays. It is saved, and restored, for you."""
        memory = kit.Budget(problem.constraints, problem.horizon)  # the policy sees its totals
        return kit.new_learner(problem, self.learning, memory, len(problem.constraints), key)

    def update(self, problem, state, segment, aims, progress, key):
        """Learn from one batch of steps. This is compiled, so use JAX and keep it pure."""
        costs = []
        for constraint in problem.constraints:
            before, after = kit.step_losses(problem, constraint, segment)
            limit = constraint.threshold
            costs.append(jnp.maximum(after, limit) - jnp.maximum(before, limit))

        state, estimates = kit.estimate(problem, self.learning, state, segment, costs)
        advantage = kit.lagrangian(estimates, [self.fine] * len(costs))
        state, metrics = kit.improve_by_ppo(
            problem, self.learning, state, segment, estimates, advantage, progress, key
        )
        return state, metrics | {"overspend": jnp.mean(sum(costs))}

    def policy(self, state):
        """What acts in the environment, and at the end is judged, saved and exported."""
        return state.policy
