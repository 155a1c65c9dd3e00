"""The parts from which a method of your own is built. See docs/own-method.md."""

from tailbound.algos.method import Method
from tailbound.learn.actor_critic import Estimates, Learner, estimate, lagrangian, new_policy
from tailbound.learn.actor_critic import init as new_learner
from tailbound.learn.advantages import gae
from tailbound.learn.constraints.window import Window, step_losses
from tailbound.learn.optimiser import Metrics
from tailbound.learn.problem import Aims, Problem
from tailbound.learn.settings import Learning
from tailbound.learn.steps.ppo import improve as improve_by_ppo
from tailbound.policy.memories import Budget, Nothing
from tailbound.policy.network import Network
from tailbound.policy.policy import Policy
from tailbound.rollout.segment import Segment

__all__ = [
    "Aims",
    "Budget",
    "Estimates",
    "Learner",
    "Learning",
    "Method",
    "Metrics",
    "Network",
    "Nothing",
    "Policy",
    "Problem",
    "Segment",
    "Window",
    "estimate",
    "gae",
    "improve_by_ppo",
    "lagrangian",
    "new_learner",
    "new_policy",
    "step_losses",
]
