"""Whatever `train` would refuse, found for every run before the first one starts."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from tailbound.children import Died
from tailbound.envs.foreign.interpreter import located
from tailbound.errors import InputError
from tailbound.hardware.precision import single_precision
from tailbound.risk.constraint import totals_of
from tailbound.risk.grammar import parse_all
from tailbound.runs.envs import inspect_envs, read_task
from tailbound.runs.job import resolve
from tailbound.runs.spec import Role, arguments
from tailbound.sweeps.cell import Group
from tailbound.sweeps.orders import RUN_ENVIRONMENT, Place, in_a_line
from tailbound.sweeps.process import Process
from tailbound.sweeps.summary import grouped

INSPECTED = arguments(Role.TASK, Role.START)
"""Runs that agree in these, in their environment and in their totals, share one inspection."""
MOST_TRIALS = 20
"""With more `env_kwargs` than this, an environment is only made, or checking would take hours."""


def vet(groups: Sequence[Group], place: Place, say: Callable[[str], None]) -> None:
    """An environment that raises or crashes is no fault of the file, and stops no other run."""
    left = list(grouped(groups, _inspection_key).values())[::-1]

    def settle(fault: str | None) -> None:
        env = left.pop()[0].env
        if fault:
            say(f"{env} failed its trial, so its runs may fail too: {fault}")

    while left:
        try:
            for fault in Process(_vetted, left[::-1], place, environment=RUN_ENVIRONMENT):
                settle(fault)
        except Died as error:
            if left:
                settle(str(error))


def _inspection_key(group: Group, but: str = "") -> str:
    totals = [total.name for total in totals_of(parse_all(group.constraints))]
    return json.dumps([group.env, totals, *(group.options.get(n) for n in INSPECTED if n != but)])


def _vetted(batches: Sequence[Sequence[Group]], place: Place) -> Iterator[str | None]:
    trials: Counter[str] = Counter()
    for groups in batches:
        trials[alike := _inspection_key(groups[0], but="env_kwargs")] += 1
        try:
            _vet_together(groups, place, play=trials[alike] <= MOST_TRIALS)
        except InputError as error:
            hint = f" In a sweep, that is {place.base}." if "current folder" in str(error) else ""
            raise InputError(f"{groups[0].env}: {error}{hint}") from None
        except (Exception, SystemExit) as error:
            yield in_a_line(error)
        else:
            yield None


@single_precision()
def _vet_together(groups: Sequence[Group], place: Place, play: bool) -> None:
    place.enter()
    specs = [group.spec(out=place.out, **group.conduct) for group in groups]
    if not play:
        read_task(
            located(specs[0].env, specs[0].env_python), specs[0].env_kwargs, specs[0].constraint
        )
        return
    envs = inspect_envs(specs[0])
    for spec in specs:
        resolve(spec, envs)
