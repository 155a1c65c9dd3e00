import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailbound import InputError
from tailbound.risk import measures as m
from tailbound.risk.constraint import Constraint
from tailbound.risk.grammar import parse, parse_all
from tailbound.risk.totals import RETURN, Total

COST = Total("cost")
MEANINGS = {
    "mean(cost) <= 25": Constraint(COST, m.Mean(), 25),
    "cvar(cost, 0.9) <= 25": Constraint(COST, m.CVaR(0.1), 25),
    "cvar(cost, worst=90%) <= 25": Constraint(COST, m.CVaR(0.9), 25),
    "cvar(cost, best=50%) <= 25": Constraint(COST, m.BestCVaR(0.5), 25),
    "quantile(cost, 0.95) <= 25": Constraint(COST, m.Quantile(0.95), 25),
    "prob(cost > 25) <= 0.05": Constraint(COST, m.Chance(25), 0.05),
    "prob(crashed) <= 0.01": Constraint(Total("crashed", "any"), m.Chance(0), 0.01),
    "max(peak(stock[0])) <= 0": Constraint(Total("stock[0]", "peak"), m.Worst(), 0),
    "min(lowest(car.speed)) >= 22": Constraint(Total("car.speed", "lowest"), m.Worst(), 22, -1),
    "wang(cost, -0.75) <= 25": Constraint(COST, m.Wang(-0.75), 25),
    "cpw(sum(fuel), 0.71) <= 25": Constraint(Total("fuel"), m.Cpw(0.71), 25),
    "cvar(return, 0.9) >= -2800": Constraint(RETURN, m.CVaR(0.1), -2800, -1),
    "prob(return < 0) <= 0.05": Constraint(RETURN, m.Chance(0), 0.05, -1),
}


@pytest.mark.parametrize(("text", "meaning"), MEANINGS.items())
def test_each_form_has_its_meaning_and_prints_back(text, meaning):
    assert parse(text) == meaning
    assert str(meaning) == text


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("CVaR( cost ,90% )≤2.5e1\r\n", "cvar(cost, 0.9) <= 25"),
        ("cvar(sum(cost),\u00a0Worst = 10 %) <= +25.", "cvar(cost, .9) <= 25"),
        ("prob(cost>25)<7%", "prob(cost > 25) <= 0.07"),
        ("MIN(return) ≥ −1E3", "min(return) >= -1000"),
    ],
)
def test_spelling_makes_no_difference(typed, clean):
    assert parse(typed) == parse(clean)


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("cvar(cost, 0.1) <= 25", r"worst=10%\) or cvar\(cost, worst=90%"),
        ("cvar(cost, 90) <= 25", "0.9 or 90%"),
        ("cvar(cost) <= 25", "parameter of cvar"),
        ("cvar(cost, worst=0) <= 25", "above 0"),
        ("cvra(cost, 0.9) <= 25", "Did you mean 'cvar'"),
        ("mean(fuel) <= 3", r"sum\(fuel\), peak\(fuel\)"),
        ("mean(reward) >= 3", "Did you mean 'return'"),
        ("mean(cost) < 25", "'<=' or '>='"),
        ("mean(cost) <= 2,5", "expected the end"),
        ("mean(cost) <= 1e999", "at most"),
        ("max(cost) >= 1", "best episode"),
        ("min(cost) <= 1", "best episode"),
        ("prob(crashed) >= 1%", "from above"),
        ("prob(cost > 3) <= 5", "0.05 or 5%"),
        ("quantile(cost, 1) <= 5", "between 0 and 1"),
        ("cpw(cost, 0.2) <= 5", "0.3 to 1"),
        ("", "expected a measure"),
    ],
)
def test_mistakes_are_named_with_an_example(text, told):
    with pytest.raises(InputError, match=told) as caught:
        parse(text)
    assert parse(str(caught.value).rpartition("example: ")[2])


def test_the_error_points_at_the_place():
    with pytest.raises(InputError) as caught:
        parse("cvar(cost; 0.9) <= 25")
    text, pointer = str(caught.value).splitlines()[1:3]
    assert text[pointer.index("^")] == ";"


def test_lists_none_and_repeats():
    assert parse_all(" None ") == parse_all([]) == ()
    assert len(parse_all(["max(cost) <= 1", "MAX(cost)<=1", "mean(cost) <= 1"])) == 2
    with pytest.raises(InputError, match="is text"):
        parse_all(25)


def test_plain_english():
    said = "the worst 10% of episodes may average a cost of at most 25"
    assert parse("cvar(cost, 0.9) <= 25").in_words() == said
    said = "at most 5% of episodes may have a return below 3"
    assert parse("quantile(return, 0.05) >= 3").in_words() == said


NUMBERS = st.floats(-1e30, 1e30)
SHARES = st.integers(1, 9999).map(lambda parts: parts / 10_000)
TOTALS = st.builds(
    Total,
    st.from_regex(r"[a-zé_]\w{0,5}(\.[a-z]\w{0,3}|\[[0-9]{1,2}\]){0,2}", fullmatch=True),
    st.sampled_from(["sum", "peak", "lowest", "last"]),
)
SIGNS = st.sampled_from([1, -1])
MEASURES = st.one_of(
    st.sampled_from([m.Mean(), m.Worst()]),
    *(SHARES.map(measure) for measure in (m.CVaR, m.BestCVaR, m.Quantile)),
    NUMBERS.map(m.Wang),
    st.floats(0.3, 1).map(m.Cpw),
)


@given(
    st.builds(Constraint, TOTALS, MEASURES, NUMBERS, SIGNS)
    | st.builds(Constraint, TOTALS, NUMBERS.map(m.Chance), SHARES, SIGNS)
)
def test_any_constraint_parses_back_from_its_text(constraint):
    assert parse(str(constraint)) == constraint
    assert constraint.total.name in constraint.in_words()


PIECES = [
    *"()<=>%,.-+e0159 _[]é≤≥−\0\n\u200b\ud800٣²ſİK'\\{}",
    *["mean", "cvar", "prob", "max", "cpw", "wang", "quantile", "sum", "peak", "worst=", "best="],
    *["cost", "return", "1e-400", "1e400", "1e-17", "nan", "inf", "9" * 99, "0.99999999999999999"],
]


@pytest.mark.parametrize("cases", [20_000, pytest.param(3_000_000, marks=pytest.mark.slow)])
def test_fuzzed_text_is_a_constraint_or_an_input_error(cases):
    rng, accepted = random.Random(cases), 0
    for _ in range(cases):
        tokens = re.findall(r"[a-z]+|[\d.]+|.", rng.choice(list(MEANINGS)))
        for _ in range(rng.choice([1, 1, 2, 5])):
            place = rng.randrange(len(tokens) + 1)
            tokens[place : place + rng.randrange(2)] = rng.choices(PIECES, k=rng.randrange(3))
        try:
            constraint = parse("".join(tokens))
        except InputError:
            continue
        accepted += 1
        assert parse(str(constraint)) == constraint
        assert constraint.in_words() and 0 < constraint.tail_share <= 1
    assert accepted > cases / 20


@given(
    st.sampled_from(list(MEANINGS)),
    st.integers(0, 30),
    st.integers(0, 3),
    st.text("()<=>%,.-e019 _[]é", max_size=3),
)
def test_edited_text_is_a_constraint_or_an_input_error(text, place, removed, inserted):
    try:
        constraint = parse(text[:place] + inserted + text[place + removed :])
    except InputError as error:
        assert "example" in str(error)
    else:
        assert parse(str(constraint)) == constraint
