"""The methods, a file each. A method is a frozen dataclass of settings that follows `Method`."""

from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields, is_dataclass, replace
from typing import Any

from tailbound.algos import own
from tailbound.algos.cpo import CPO
from tailbound.algos.cppo import CPPO, PGCMDP
from tailbound.algos.focops import FOCOPS
from tailbound.algos.gsbf import GSBF
from tailbound.algos.method import Method
from tailbound.algos.ppo_lag import PPOLag
from tailbound.algos.rac import RAC
from tailbound.algos.rac_paper import RACPaper
from tailbound.algos.sac_lag import SACLag
from tailbound.algos.saute import Saute
from tailbound.algos.tail_ppo import TailPPO
from tailbound.algos.tail_sac import TailSAC
from tailbound.algos.unconstrained import PPO, TRPO, VPG
from tailbound.algos.wcsac import WCSAC
from tailbound.errors import InputError, did_you_mean
from tailbound.user_file import split_name

METHODS = {
    method.name: method
    for method in (
        *(TailSAC, TailPPO, RAC, RACPaper, CPPO, PGCMDP),
        *(PPOLag, CPO, FOCOPS, SACLag, Saute, WCSAC, GSBF, PPO, TRPO, VPG),
    )
}


def resolve(algo: str | Method | type[Method], also: Iterable[str] = ()) -> Method:
    """`also` are further names that the user may have meant."""
    if isinstance(algo, Method | type):
        return _checked(algo)
    if isinstance(algo, str) and (parts := split_name(algo)):
        return _checked(own.load(*parts))
    if not isinstance(algo, str) or algo not in METHODS:
        raise InputError(
            f"Unknown method {algo!r}.{did_you_mean(str(algo), [*METHODS, *also])} "
            f"The methods are {', '.join(METHODS)}, or your own as path/to/file.py:Name."
        )
    return METHODS[algo]()


def _checked(algo: Any) -> Any:
    """Take an object as it is, and a class with its defaults."""
    kind = algo if isinstance(algo, type) else type(algo)
    own.require_method(kind, kind.__name__)
    for field in fields(kind) if algo is kind else ():
        if field.default is MISSING and field.default_factory is MISSING:
            raise InputError(f"Give the setting {field.name} of {kind.__name__} a default.")
    return kind() if algo is kind else algo


def configured(algo: str, settings: Mapping[str, Any]) -> Method:
    """The method with these settings, which go by their flags' names however deep they lie."""
    method = resolve(algo)
    known = dict(flat_settings(method))
    for name in (name for name in settings if name not in known):
        raise InputError(
            f"{algo} has no setting {name}. Give it only to a method that has; "
            f"those of {algo} are {', '.join(known)}."
        )
    return with_settings(method, settings)


def setting_names(also: Iterable[str] = ()) -> list[str]:
    """The settings of every built-in method, and of those in `also`."""
    methods = map(resolve, [*METHODS, *also])
    return list(dict.fromkeys(name for method in methods for name, _ in flat_settings(method)))


def flat_settings(settings: Any) -> list[tuple[str, Any]]:
    pairs = ((field.name, getattr(settings, field.name)) for field in fields(settings))
    return [pair for k, v in pairs for pair in (flat_settings(v) if is_dataclass(v) else [(k, v)])]


def with_settings(settings: Any, values: Mapping[str, Any]) -> Any:
    own = {field.name: getattr(settings, field.name) for field in fields(settings)}
    nested = {
        name: with_settings(value, values) for name, value in own.items() if is_dataclass(value)
    }
    return replace(settings, **{name: values[name] for name in own if name in values}, **nested)
