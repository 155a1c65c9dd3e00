"""Whatever `train` would refuse, found for every run before the first one starts."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from tailbound.errors import InputError
from tailbound.hardware.precision import single_precision
from tailbound.risk.constraint import totals_of
from tailbound.risk.grammar import parse_all
from tailbound.runs.board import require_tensorboard
from tailbound.runs.request import posed
from tailbound.sweeps.cell import Group
from tailbound.sweeps.orders import RUN_ENVIRONMENT, Place, in_a_line
from tailbound.sweeps.process import Died, Process
from tailbound.sweeps.summary import grouped
from tailbound.user_file import function_named

STAGED = ("env_kwargs", "eval_env", "eval_env_kwargs", "init", "horizon", "action_bounds")
MOST_TRIALS = 20
"""Of one environment. With further `env_kwargs` it is only made, or checking would take hours."""


def vet(groups: Sequence[Group], place: Place, say: Callable[[str], None]) -> None:
    """An environment that raises or crashes is no fault of the file, and stops no other run."""
    left = list(grouped(groups, _stage_key).values())[::-1]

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


def _stage_key(group: Group, options: Sequence[str] = STAGED) -> str:
    totals = [total.name for total in totals_of(parse_all(group.constraints))]
    return json.dumps([group.env, totals, *(group.options.get(name) for name in options)])


def _vetted(stages: Sequence[Sequence[Group]], place: Place) -> Iterator[str | None]:
    trials: Counter[str] = Counter()
    for groups in stages:
        trials[alike := _stage_key(groups[0], STAGED[1:])] += 1
        try:
            _vet_stage(groups, place, play=trials[alike] <= MOST_TRIALS)
        except InputError as error:
            hint = f" In a sweep, that is {place.base}." if "current folder" in str(error) else ""
            raise InputError(f"{groups[0].env}: {error}{hint}") from None
        except (Exception, SystemExit) as error:
            yield in_a_line(error)
        else:
            yield None


@single_precision()
def _vet_stage(groups: Sequence[Group], place: Place, play: bool) -> None:
    """Any environment may change the current folder, so we keep going back."""
    place.enter()
    for callback in {group.options.get("callback") for group in groups}:
        function_named(callback)
    if any(group.conduct.get("tensorboard") for group in groups):
        require_tensorboard()
    first = groups[0].request()
    factory, constraints = posed(first.env, first.env_kwargs, first.constraint)
    if play:
        stage = first.stage(factory, constraints)
        for group in groups:
            place.enter()
            group.request().job_on(stage, parse_all(group.constraints))
