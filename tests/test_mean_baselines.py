"""cpo, focops and sac-lag."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special

import tailbound as tb
from tailbound.learn.steps.cpo import constrained_step
from tailbound.learn.steps.focops import projection_loss


def quadratic(seed):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(4, 4))
    return root @ root.T + np.eye(4), *rng.normal(size=(2, 4))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("share", [-2, -0.3, 0, 0.6])
def test_cpos_step_is_that_of_a_general_solver(seed, share):
    h, g, b = quadratic(seed)
    c = share * np.sqrt(b @ np.linalg.solve(h, b))  # past 1, no step could keep the limit
    limits = [{"type": "ineq", "fun": f} for f in (lambda x: -c - b @ x, lambda x: 1 - x @ h @ x)]
    best = optimize.minimize(lambda x: -g @ x, np.zeros(4), constraints=limits, tol=1e-10).x
    ours = constrained_step(lambda x: h @ x, jnp.array(g), jnp.array(b), c, 0.5)
    assert ours == pytest.approx(best, abs=2e-3)


def test_out_of_reach_cpo_only_lowers_the_cost_and_with_no_cost_it_only_gains():
    h, g, b = quadratic(0)
    for slope, wanted in ((b, -b), (0 * b, g)):
        ours = constrained_step(lambda x: h @ x, jnp.array(g), jnp.array(slope), 100.0, 0.5)
        direction = np.linalg.solve(h, wanted)
        assert ours == pytest.approx(direction / np.sqrt(direction @ wanted), abs=1e-3)


def test_the_loss_of_focops_is_least_at_the_tilted_policy():
    old, advantage = np.log([0.25] * 4), np.array([0.3, -0.1, 0, -0.2])

    def slope(logits, max_kl=1):
        def loss(logits):
            new = jax.nn.log_softmax(logits)
            return projection_loss(jnp.exp(new) @ (new - old), new - old, advantage, 1.5, max_kl)

        return np.abs(jax.grad(loss)(logits)).max()

    assert slope(special.log_softmax(old + advantage / 1.5)) < 1e-6 < 0.01 < slope(old + advantage)
    assert slope(old + advantage, max_kl=0.001) == 0


def test_cpo_refuses_a_second_constraint():
    with pytest.raises(tb.InputError, match="one constraint"):
        tb.train("gamble", ["mean(cost) <= 8", "mean(return) >= 3"], algo="cpo")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "steps"), [("cpo", 10**6), ("focops", 10**6), (tb.SACLag("pid"), 100_000)]
)
def test_it_nears_the_optimum_under_a_mean(algo, steps):
    """With no limit the best is 30, at a cost of 12. Under this one it is 24."""
    verdict = tb.train("gamble", "mean(cost) <= 8", algo=algo, steps=steps, quiet=True).verdict
    assert verdict.totals["cost"].mean() <= 8.2
    assert verdict.mean_return >= 0.85 * 24
