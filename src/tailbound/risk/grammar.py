"""Text to `Constraint`. The text is parsed, never evaluated.

constraint = measure "(" total [ "," parameter ] ")" ( "<=" | ">=" ) number
           | "prob" "(" ( total ( ">" | "<" ) number | signal ) ")" ( "<=" | "<" ) number
objective  = ( "maximise" | "minimise" ) the left-hand side of a constraint
total      = "cost" | "return" | "sum" "(" signal ")"
           | ( "peak" | "lowest" | "last" ) "(" signal [ "," "missing" "=" number ] ")"
signal     = name { "." name | "[" digits "]" }
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from tailbound.errors import InputError, did_you_mean
from tailbound.risk import measures
from tailbound.risk.constraint import Constraint, Objective, complement
from tailbound.risk.totals import LEVELS, SUMMED_UNASKED, Kind, Total
from tailbound.sizes import CONSTRAINTS, require_at_most
from tailbound.text import number, percent

EXAMPLES = {
    "mean": "mean(cost) <= 25",
    "cvar": "cvar(cost, 0.9) <= 25",
    "quantile": "quantile(cost, 0.95) <= 25",
    "prob": "prob(cost > 25) <= 5%",
    "max": "max(cost) <= 25",
    "min": "min(return) >= 0",
    "wang": "wang(cost, 0.75) <= 25",
    "cpw": "cpw(cost, 0.71) <= 25",
}
OBJECTIVE = "maximise cvar(return, 0.95)"
KINDS: dict[str, Kind] = {"sum": "sum", "peak": "peak", "lowest": "lowest", "last": "last"}
MAX_LENGTH = 500
LARGEST = 1e30  # training runs in float32
NAME = r"[^\W\d]\w*"
SIGNAL = rf"{NAME}(?:\s*\.\s*\w+|\s*\[\s*[0-9]+\s*\])*"
NUMBER = r"([-+−]?)\s*([0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE]([-+]?[0-9]+))?\s*(%?)"
END = r"(worst|best)\s*="
VERB = r"(max|min)imi[sz]e\b\s*:?"
NOMINAL_CHANCE = 0.1
"""Samples for an objective on a chance are sized as if this were its limit."""
AT_MOST, AT_LEAST = r"<\s*=|≤", r">\s*=|≥"


def parse_all(texts: str | Sequence[str]) -> tuple[Constraint, ...]:
    """One constraint or a list of them, each kept once; `"none"` stands for the empty list."""
    items = list(texts) if isinstance(texts, list | tuple) else [texts]
    for item in items:
        if not isinstance(item, str):
            raise InputError(f"A constraint is text, such as {EXAMPLES['cvar']!r}, not {item!r}.")
    if [str(item).strip().lower() for item in items] == ["none"]:
        return ()
    require_at_most(
        CONSTRAINTS, len(items), "constraints", "Combine signals, or keep the main ones."
    )
    return tuple(dict.fromkeys(_spelt_out(parse(str(item))) for item in items))


def parse_saved(texts: Sequence[str]) -> tuple[Constraint, ...]:
    """The constraints of a saved run, whose meaning is settled however they are spelt."""
    return tuple(map(parse, texts))


def _spelt_out(constraint: Constraint) -> Constraint:
    if not constraint.bare_level:
        return constraint
    share, relation = percent(complement(constraint.allowed)), str(constraint).rpartition(")")[2]
    worst, best = (spelt + relation for spelt in _with_ends(constraint))
    raise InputError(
        f"{constraint} would mean that {constraint.in_words()}. To limit the worst {share} of "
        f"episodes, write {worst}. If you do mean it, write {best}."
    )


def _with_ends(quantile: Constraint) -> list[str]:
    share = percent(complement(quantile.allowed))
    return [f"quantile({quantile.total.name}, {end}={share})" for end in ("worst", "best")]


def parse(text: str) -> Constraint:
    reader = _Reader(text)
    if re.match(VERB, reader.text, re.IGNORECASE):
        reader.fail("this is an objective, so give it as objective=, or --objective")
    name = _name_of_measure(reader)
    constraint = _limit_on_chance(reader) if name == "prob" else _limit_on_total(reader, name)
    reader.need(r"\Z", "expected the end here (give several constraints one by one)")
    return constraint


def parse_goal(text: str) -> Constraint:
    """A constraint or an objective, as `str` gave it."""
    return parse_objective(text) if re.match(VERB, text) else parse(text)


def parse_objective(text: str) -> Objective:
    if not isinstance(text, str):
        raise InputError(f"An objective is text, such as {OBJECTIVE!r}, not {text!r}.")
    reader = _Reader(text, "objective")
    lowers = reader.need(VERB, "expected 'maximise' or 'minimise'")[1].lower() == "min"
    if (name := _name_of_measure(reader)) == "prob":
        total, event, sign = _event(reader)
        sign: Any = sign if lowers else -sign
        objective = Objective(total, event, NOMINAL_CHANCE, sign, sought=not lowers)
    else:
        left = _on_total(reader, name, lambda: lowers)
        objective = Objective(left.total, left.measure, 0.0, left.sign)
        if left.bare_level:
            spelt = _with_ends(left)
            reader.fail(f"that level is among the good episodes; write {' or '.join(spelt)}")
    reader.need(r"\Z", "expected the end here (a limit belongs in a constraint)")
    return objective


def _name_of_measure(reader: "_Reader") -> str:
    name = reader.need(NAME, "expected a measure")[0].lower()
    if name not in EXAMPLES:
        known = ", ".join(EXAMPLES)
        reader.fail(f"the measures are {known}, not {name!r}.{did_you_mean(name, EXAMPLES)}")
    reader.example = EXAMPLES[name] if reader.what == "constraint" else OBJECTIVE
    reader.need(r"\(", "expected '('")
    return name


class _Reader:
    """A cursor that skips spaces, and whose errors point at the latest thing it looked at."""

    def __init__(self, text: str, what: str = "constraint") -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(f"The {what} may have {MAX_LENGTH} characters, not {len(text):,}.")
        self.text, self.what = " ".join(text.split()), what
        self.position = 0
        self.mark = 0
        self.example = EXAMPLES["cvar"] if what == "constraint" else OBJECTIVE

    def take(self, pattern: str) -> re.Match[str] | None:
        self.mark = self.position + self.text.startswith(" ", self.position)
        found = re.compile(pattern, re.IGNORECASE).match(self.text, self.mark)
        if found:
            self.position = found.end()
        return found

    def need(self, pattern: str, problem: str) -> re.Match[str]:
        return self.take(pattern) or self.fail(problem)

    def number(self) -> float:
        sign, digits, exponent, per_cent = self.need(NUMBER, "expected a number").groups()
        value = float(f"{digits}e{int(exponent or 0) - 2 * len(per_cent)}")
        if not math.isfinite(value) or value > LARGEST:
            self.fail(f"a number may be at most {LARGEST:g}")
        return 0.0 - value if sign in ("-", "−") else value

    def fail(self, problem: str) -> NoReturn:
        stop = "" if problem.endswith((".", "?")) else "."
        raise InputError(
            f"Cannot read the {self.what}: {problem}{stop}\n"
            f"    {self.text}\n    {' ' * self.mark}^\n"
            f"A correct example: {self.example}"
        )


def _limit_on_total(reader: _Reader, name: str) -> Constraint:
    def at_most() -> bool:
        return bool(reader.take(AT_MOST)) or not reader.need(AT_LEAST, "expected '<=' or '>='")

    return replace(_on_total(reader, name, at_most), limit=reader.number())


def _on_total(reader: _Reader, name: str, high_is_bad: Callable[[], bool]) -> Constraint:
    """With no limit yet. A constraint tells which end is bad only after its left-hand side."""
    total = _total(reader)
    end = reader.take(rf",\s*{END}") if name == "quantile" else None
    measure = _quantile(reader) if end else _measure(reader, name, total)
    reader.need(r"\)", "expected ')'")
    if name == ("min" if (at_most := high_is_bad()) else "max"):
        ways = "max(…) <= or min(…) >="
        ways = ways if reader.what == "constraint" else "minimise max(…) or maximise min(…)"
        reader.fail(f"{name} would limit only the best episode; write {ways}")
    if isinstance(measure, measures.Quantile) and end and (end[1].lower() == "worst") == at_most:
        measure = measures.Quantile(complement(measure.level))
    left = Constraint(total, measure, 0.0, 1 if at_most else -1)
    return replace(left, bare_level=name == "quantile" and not end and left.allowed > 0.5)


def _limit_on_chance(reader: _Reader) -> Constraint:
    total, event, sign = _event(reader)
    reader.need(f"{AT_MOST}|<", "expected '<=': prob limits the chance of a bad event from above")
    limit = reader.number()
    if not 0 <= limit < 1:
        reader.fail("a probability limit is at least 0 and under 1, such as 0.05 or 5%")
    return Constraint(total, event, limit, sign)


def _event(reader: _Reader) -> tuple[Total, measures.Chance, Any]:
    sign, threshold = 1, 0.0
    if flag := reader.take(rf"({SIGNAL})\s*(?=\))"):
        total = Total(flag[1].replace(" ", ""), "any")
    else:
        total = _total(reader)
        sign = 1 if reader.need(r"[<>](?!\s*=)", "expected '>' or '<'")[0] == ">" else -1
        threshold = reader.number()
    reader.need(r"\)", "expected ')'")
    return total, measures.Chance(threshold), sign


def _total(reader: _Reader) -> Total:
    if opening := reader.take(rf"({NAME})\s*\("):
        if opening[1].lower() not in KINDS:
            reader.fail(f"a total is made by {', '.join(KINDS)}, not by {opening[1]!r}")
        signal = reader.need(SIGNAL, "expected the name of a signal")[0].replace(" ", "")
        kind, missing = KINDS[opening[1].lower()], None
        if kind in LEVELS and reader.take(","):
            reader.need(
                r"missing\s*=", "expected missing=N, the total of an episode with no reading"
            )
            missing = reader.number()
        reader.need(r"\)", "expected ')'")
        return Total(signal, kind, missing)
    signal = reader.need(SIGNAL, "expected cost, return or a total such as sum(fuel)")[0]
    if signal not in SUMMED_UNASKED:
        ways = ", ".join(f"{kind}({signal})" for kind in KINDS)
        near = did_you_mean("return" if signal == "reward" else signal, SUMMED_UNASKED)
        reader.fail(f"say how {signal!r} becomes one number an episode: {ways}.{near}")
    return Total(signal)


def _measure(reader: _Reader, name: str, total: Total) -> measures.Measure:
    if name == "mean":
        return measures.Mean()
    if name in ("max", "min"):
        return measures.Worst()
    reader.need(",", f"expected ',' and the parameter of {name}")
    if name == "cvar":
        return _share(reader, total)
    if name == "quantile":
        return _quantile(reader)
    value = reader.number()
    if name == "cpw":
        if not 0.3 <= value <= 1:
            reader.fail("the parameter of cpw is from 0.3 to 1")
        return measures.Cpw(value)
    return measures.Wang(value)


def _quantile(reader: _Reader) -> measures.Quantile:
    level = reader.number()
    if not 0 < complement(level) < 1:
        reader.fail("a quantile's level is between 0 and 1; for the extremes use max or min")
    return measures.Quantile(level)


def _share(reader: _Reader, total: Total) -> measures.Measure:
    if end := reader.take(END):
        share = reader.number()
        if not (share <= 1 and complement(share) < 1):
            reader.fail("a share is above 0 and at most 1, such as 0.1 or 10%")
        best = end[1].lower() == "best"
        return measures.BestCVaR(share) if best else measures.CVaR(share)
    level = reader.number()
    if not 0 <= level < 1:
        reader.fail("the level of cvar is from 0.5 to under 1, such as 0.9 or 90%")
    if level == 0:
        reader.fail(f"level 0 is ambiguous: write mean({total.name}) or max({total.name})")
    if level < 0.5:
        worst, rest = percent(level), percent(complement(level))
        reader.fail(
            f"level {number(level)} can mean the worst {worst} of episodes or the worst {rest}. "
            f"Write cvar({total.name}, worst={worst}) or cvar({total.name}, worst={rest})"
        )
    return measures.CVaR(complement(level))
