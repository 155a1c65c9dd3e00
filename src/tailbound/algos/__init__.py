"""The methods, a file each. A method is a frozen dataclass of settings that follows `Method`."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any

from tailbound.algos.cppo import CPPO
from tailbound.algos.method import Method
from tailbound.algos.pg_cmdp import PGCMDP
from tailbound.algos.ppo import PPO
from tailbound.algos.ppo_lag import PPOLag
from tailbound.algos.rac import RAC
from tailbound.algos.rac_paper import RACPaper
from tailbound.algos.tail_ppo import TailPPO
from tailbound.algos.trpo import TRPO
from tailbound.algos.vpg import VPG
from tailbound.errors import InputError, did_you_mean

METHODS = {
    method.name: method for method in (TailPPO, RAC, RACPaper, CPPO, PGCMDP, PPOLag, PPO, TRPO, VPG)
}


def resolve(algo: str | Method, also: Iterable[str] = ()) -> Method:
    """`also` are further names that the user may have meant."""
    if isinstance(algo, Method) and not isinstance(algo, type):
        return algo
    if not isinstance(algo, str) or algo not in METHODS:
        raise InputError(
            f"Unknown method {algo!r}.{did_you_mean(str(algo), [*METHODS, *also])} "
            f"The methods are {', '.join(METHODS)}."
        )
    return METHODS[algo]()


def configured(algo: str, settings: Mapping[str, Any]) -> Method:
    """With settings under the names of their flags, however deep they lie."""
    method = resolve(algo)
    known = _names(type(method))
    for name in (name for name in settings if name not in known):
        raise InputError(
            f"{algo} has no setting {name}. Give it only to a method that has; "
            f"those of {algo} are {', '.join(known)}."
        )
    return _with(method, settings)


def setting_names() -> list[str]:
    return list(dict.fromkeys(name for method in METHODS.values() for name in _names(method)))


@cache
def _names(kind: Any) -> tuple[str, ...]:
    parts = (_names(type(f.default)) if is_dataclass(f.default) else [f.name] for f in fields(kind))
    return tuple(name for part in parts for name in part)


def _with(settings: Any, values: Mapping[str, Any]) -> Any:
    own = {field.name: getattr(settings, field.name) for field in fields(settings)}
    nested = {name: _with(value, values) for name, value in own.items() if is_dataclass(value)}
    return replace(settings, **{name: values[name] for name in own if name in values}, **nested)
