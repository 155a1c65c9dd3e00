"""Every spelling of "never" is trained as one, the hard limit, just as they are judged as one."""

from collections.abc import Collection, Sequence
from contextlib import closing
from itertools import islice

from tailbound.envs.host.trial import ENOUGH_STEPS, trial_steps
from tailbound.envs.info import EnvInfo
from tailbound.risk.check import means_never
from tailbound.risk.constraint import Constraint, as_hard
from tailbound.risk.history import History

SIGNED, UNSIGNED = History(-1.0, 1.0), History(0.0, 1.0)
SHARE_OF_A_TOTAL = 0.02


def is_never(constraint: Constraint, unsigned: Collection[str]) -> bool:
    """`unsigned` are the signals that are taken never to be negative.

    Nothing is taken never to be positive: a gain that random actions miss may yet be learnt.
    """
    return means_never(constraint, UNSIGNED if constraint.total.signal in unsigned else SIGNED)


def held(constraints: Sequence[Constraint], nevers: Collection[str]) -> tuple[Constraint, ...]:
    """The constraints that a method is given, if those spelt as in `nevers` mean "never"."""
    return tuple(as_hard(c) if str(c) in nevers else c for c in constraints)


def unsigned_signals(
    env_info: EnvInfo, constraints: Sequence[Constraint], total_steps: int | None
) -> frozenset[str]:
    """Of the signals whose sign decides whether a limit is a "never", those that random actions
    do not make negative. With no such limit, no step is taken."""
    left = {
        c.total.signal for c in constraints if means_never(c, UNSIGNED) > means_never(c, SIGNED)
    }
    if not left:
        return frozenset()
    most = min(ENOUGH_STEPS, int(SHARE_OF_A_TOTAL * total_steps)) if total_steps else ENOUGH_STEPS
    with closing(env_info.host_env()) as env:
        for *_, step in islice(trial_steps(env, env_info.actions, 0, reseed=False), most):
            left -= {name for name, x in zip(env.signals, step.signals, strict=True) if x < 0}
            if not left:
                break
    return frozenset(left)
