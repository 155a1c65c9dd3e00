from types import SimpleNamespace

import numpy as np
from scipy import stats

from tailbound.judge.choose import Candidate, best_of
from tailbound.learn.constraints.targets import aim
from tailbound.risk.grammar import parse
from tailbound.risk.history import History

NOISE = stats.norm.ppf((np.arange(1000) + 0.5) / 1000)
TAIL = parse("cvar(cost, 0.9) <= 25")


def trial(mean_return, excess, temperature=1.0):
    return Candidate(SimpleNamespace(temperature=temperature), mean_return + NOISE, excess)


def test_the_best_return_that_would_pass_is_shipped():
    trials = [trial(30, 0.01), trial(20, -0.01), trial(10, -0.5)]
    assert best_of(trials) is trials[1]


def test_if_none_would_pass_the_lowest_risk_is_shipped():
    trials = [trial(30, 0.2), trial(10, 0.1)]
    assert best_of(trials) is trials[1]


def test_only_a_tie_goes_to_the_colder_policy():
    hot, tied, behind = trial(20, 0), trial(19.99, 0, 0.0), trial(19, 0, 0.0)
    assert best_of([hot, tied]) is tied
    assert best_of([hot, behind]) is hot
    assert best_of([hot._replace(brittle=True), behind]) is behind


def test_the_aim_moves_inside_the_limit_late_and_further_for_a_small_test():
    def aimed(episodes, progress):
        return aim(TAIL, 18 + 4 * NOISE, History(0, 1), episodes, progress)[0]

    assert aimed(1000, 0.8) < aimed(10_000, 0.8) < aimed(1000, 0.2) == 25


def test_the_aim_stays_on_a_budget_that_is_spent_exactly():
    totals = np.minimum(np.round(24 + 2 * NOISE), 25)
    assert aim(TAIL, totals, History(0, 1), 1000, 0.9) == (25, True)
