"""The method of a run that names none. The clock plays no part in the choice."""

from tailbound.algos import TailPPO, TailSAC
from tailbound.algos.method import Method
from tailbound.learn import defaults
from tailbound.policy.priced import Priced
from tailbound.runs.envs import Envs
from tailbound.runs.saved import begun_config
from tailbound.runs.spec import RunSpec


def default_method(spec: RunSpec, envs: Envs) -> Method:
    """A run that has begun keeps its method, and one that starts from a policy keeps its kind."""
    if begun := begun_config(spec.out):
        off_policy = begun.get("algo") == TailSAC.name
    elif spec.cover is not None:
        off_policy = True
    elif envs.parent:
        off_policy = isinstance(envs.parent.memory, Priced)
    else:
        steps, tuned = spec.steps or spec.total_steps, bool(envs.training.preset.steps)
        off_policy = defaults.steps_are_few(envs.training, steps, tuned)
    return TailSAC() if off_policy else TailPPO()
