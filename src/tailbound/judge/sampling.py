"""One verdict from the samples that `rollout.fair_samples` draws."""

from collections.abc import Callable
from dataclasses import replace
from typing import get_args

from tailbound.envs.info import EnvInfo
from tailbound.judge.verdict import Status, Verdict
from tailbound.risk.check import Check
from tailbound.rollout.fair_samples import ON_NEW, ON_ONE, ON_SEVERAL
from tailbound.rollout.segment import Episodes, Samples

FIX = "Let `reset` draw the scenario from `self.np_random`, and keep nothing from earlier episodes"


def fair_verdict(
    env_info: EnvInfo, samples: Samples, judge: Callable[[Episodes], Verdict]
) -> tuple[Verdict, list[Episodes]]:
    """The verdict, and all that was played for it."""
    verdict, played = _of_samples(env_info, samples, judge)
    return replace(verdict, randomise=env_info.factory.randomise), played


def _of_samples(
    env_info: EnvInfo, samples: Samples, judge: Callable[[Episodes], Verdict]
) -> tuple[Verdict, list[Episodes]]:
    if samples.on_new is None:
        verdict = judge(samples.played)
        flaw = samples.flaw and f"{samples.flaw}. {FIX}"
        flaw = (env_info.factory.slots and learns(env_info)) or flaw
        return _withheld(verdict, flaw) if flaw else verdict, [samples.played]
    where = {ON_SEVERAL: samples.on_several, ON_ONE: samples.played, ON_NEW: samples.on_new}
    drawn = {name: played for name, played in where.items() if played is not None}
    flaw = learns(env_info) or (samples.flaw and f"{samples.flaw}. {FIX}")
    return _together({name: judge(played) for name, played in drawn.items()}, flaw), [
        *drawn.values()
    ]


def learns(env_info: EnvInfo) -> str | None:
    """What is wrong with a wrapper that learns, if there is one."""
    return (wrapper := env_info.facts.learning_wrapper) and (
        f"{wrapper} learns as it goes, and what it learns is neither saved nor "
        "exported. Remove it: tailbound normalises observations and rewards by itself"
    )


def _withheld(verdict: Verdict, flaw: str) -> Verdict:
    checks = (c if c.status == "violated" else _undecided(c, flaw) for c in verdict.checks)
    return replace(verdict, checks=tuple(checks))


def _undecided(check: Check, reason: str) -> Check:
    return replace(
        check, status="undecided", reason=reason, episodes_needed=None, by_allowance=False
    )


def _together(verdicts: dict[str, Verdict], flaw: str | None) -> Verdict:
    """The worse of the two, in which nothing is met unless it is met everywhere.

    Copies side by side may have disturbed each other, so they can withhold "met" and no more.
    """
    shown = min(ON_ONE, ON_NEW, key=lambda where: get_args(Status).index(verdicts[where].status))

    def joint(index: int, check: Check) -> Check:
        unmet = [where for where, v in verdicts.items() if v.checks[index].status != "met"]
        if check.status == "violated" or not (flaw or (unmet and check.status == "met")):
            return check
        reason = flaw or f"it is met on {shown}, but not on {unmet[0]}. {FIX}"
        return _undecided(check, reason)

    checks = tuple(joint(*pair) for pair in enumerate(verdicts[shown].checks))
    other = ON_NEW if shown == ON_ONE else ON_ONE
    note = (
        f"an episode does not follow from its seed alone: these figures are from {shown}, and on "
        f"{other} the bounds say {verdicts[other].status}"
    )
    unsaid = [flaw] if flaw and all(check.reason != flaw for check in checks) else []
    return replace(verdicts[shown], checks=checks, notes=(note, *unsaid))
