import pytest
from toys import Ledge

import tailbound as tb
from tailbound.risk.grammar import parse_all


@pytest.mark.slow
def test_it_spends_exactly_the_budget_unless_overspending_pays():
    verdict = tb.train("tws", algo="saute", steps=400_000, episodes=1000).verdict
    assert (verdict.status, verdict.mean_return) == ("met", 40)
    lax = tb.train("tws", algo=tb.Saute(unsafe_reward=9), steps=400_000, episodes=1000).verdict
    assert lax.status == "violated"


@pytest.mark.slow
def test_a_limit_of_zero_works():
    verdict = tb.train(Ledge, "max(cost) <= 0", algo="saute", steps=400_000).verdict
    assert verdict.status == "met" and verdict.mean_return > 0.6


@pytest.mark.slow
def test_simmer_starts_at_half_of_the_budget_and_ends_near_the_optimum():
    rows = []
    run = tb.train("gamble", algo=tb.Saute(unsafe_reward=-20, simmer=True), callback=rows.append)
    budgets = [row["budget of max(cost) <= 8"] for row in rows]
    assert budgets[0] == pytest.approx(4, abs=0.1) and max(budgets) == budgets[-1] == 8
    assert run.verdict.totals["cost"].max() <= 8 and run.verdict.mean_return > 15


def test_what_it_trains_for_can_be_saved_and_read_again():
    written = ["prob(crash) <= 10%", "prob(cost > 3) <= 5%", "cvar(lowest(speed), 0.9) >= 2"]
    budgets = tb.Saute().trains_for(parse_all(written))
    assert parse_all(list(map(str, budgets))) == budgets
    assert [budget.threshold for budget in budgets] == [0, 3, -2]
