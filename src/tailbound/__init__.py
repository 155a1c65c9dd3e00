"""Risk-constrained reinforcement learning, with an honest verdict.

Importing this package registers the built-in tasks with Gymnasium and does nothing else: JAX is
loaded when a name below is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tailbound.envs.tasks import register
from tailbound.errors import InputError

if TYPE_CHECKING:
    from tailbound.api import *

__all__ = [
    "CPO",
    "CPPO",
    "FOCOPS",
    "GSBF",
    "PGCMDP",
    "PPO",
    "RAC",
    "TRPO",
    "VPG",
    "WCSAC",
    "Adaptation",
    "Check",
    "Comparison",
    "CompiledEnv",
    "Critics",
    "Estimate",
    "InputError",
    "Learning",
    "Method",
    "PPOLag",
    "Policy",
    "RACPaper",
    "Run",
    "SACLag",
    "Saute",
    "Solution",
    "Step",
    "StepTable",
    "Stress",
    "Survey",
    "Sweep",
    "TailPPO",
    "TailSAC",
    "Verdict",
    "check",
    "evaluate",
    "export",
    "load",
    "replay",
    "report",
    "retarget",
    "solve",
    "stress",
    "sweep",
    "tabular",
    "train",
]

register()


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module("tailbound.api"), name)
    raise AttributeError(f"module 'tailbound' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
