import numpy as np
import pytest
from oracles import assert_close
from scipy import stats
from specs import counting, measured, sideband

import bayesinf as bi

mean = bi.Parameter("mean", bi.Flat())


@pytest.mark.parametrize("sources", [3, 8])
def test_budget_and_pulls_of_a_linear_gaussian_model(sources):
    """Eight sources are integrated out, and three are sampled."""
    rng = np.random.default_rng(0)
    shifts, y = rng.normal(0.4, 0.5, (6, sources)), rng.normal(size=6)
    prior = np.eye(sources)
    prior[0, 1] = prior[1, 0] = 0.6
    model = measured(mean + sum(bi.Offset(f"o{i}", s) for i, s in enumerate(shifts.T)), y, 0.5)
    fit = bi.fit(model.with_correlations({("o0", "o1"): 0.6}), seed=1)
    weights = np.linalg.solve(0.25 * np.eye(6) + shifts @ prior @ shifts.T, np.ones(6))
    weights /= weights.sum()
    each = weights @ shifts
    exact = {f"o{i}": abs(each[i]) for i in range(2, sources)}
    exact |= {
        "o0 + o1": np.sqrt(each[:2] @ prior[:2, :2] @ each[:2]),
        "statistical": 0.5 * np.linalg.norm(weights),
    }
    budget = fit.error_budget("mean")
    assert set(budget.index) == set(exact)
    for name, row in budget.iterrows():
        assert row.error == pytest.approx(exact[name], abs=4 * row.mc_error)
    together = fit.error_budget("mean", {"all": [f"o{i}" for i in range(sources)]}).loc["all"]
    assert together.error == pytest.approx(np.sqrt(each @ prior @ each), abs=4 * together.mc_error)
    with pytest.raises(bi.SpecError, match="correlated"):
        fit.error_budget("mean", {"half": ["o0"]})

    design, precision = np.column_stack([np.ones(6), shifts]), np.zeros((sources + 1,) * 2)
    precision[1:, 1:] = np.linalg.inv(prior)
    covariance = np.linalg.inv(precision + 4 * design.T @ design)
    pulls = fit.pulls()
    assert (np.abs(pulls.pull - (4 * covariance @ design.T @ y)[1:]) < 4 * pulls.mc_error).all()
    assert (np.abs(pulls.constraint - np.sqrt(np.diag(covariance))[1:]) < 4 * pulls.mc_error).all()


def test_budget_of_a_constrained_parameter():
    row = bi.fit(sideband(), seed=1).error_budget("s").loc["b"]
    assert row.error == pytest.approx(np.sqrt(41) * 0.095, abs=4 * row.mc_error + 1e-4)


def fits_of(kind, bend):
    rng, x = np.random.default_rng(0), np.linspace(-1, 1, 40)
    slope = bi.Parameter("slope", bi.Flat())
    if kind == "Counts":
        return counting(rng.poisson(30 + 25 * bend * x**2))
    if kind == "Events":
        events = rng.gamma(1 + 0.7 * bend, 2, 600)
        return bi.Model(
            bi.Events("t", events, bi.Exponential(bi.Parameter("tau", bi.LogUniform())))
        )
    y = rng.normal(1 + bend * x**2, 0.1)
    if kind == "Measurements":
        return measured(mean, y, 0.1)
    return bi.Model(
        bi.Curve(
            "c", rng.normal(x, 0.05), y + x, lambda x: mean + slope * x, y_errors=0.1, x_errors=0.05
        )
    )


@pytest.mark.parametrize("kind", ["Counts", "Events", "Measurements", "Curve"])
def test_goodness_of_fit_passes_a_right_model_and_rejects_a_wrong_one(kind):
    right, wrong = (
        bi.fit(fits_of(kind, bend), seed=1).goodness_of_fit().p_value for bend in (0, 1)
    )
    assert right > 0.05
    assert wrong < 0.01


def test_p_value_and_chi2_of_an_average():
    y = np.array([0.0, 1.5, -1.0, 2.0, 0.3])
    fit = bi.fit(bi.average(y, 1), seed=1)
    found, chi2 = fit.goodness_of_fit(), ((y - y.mean()) ** 2).sum()
    assert (found.chi2, found.dof) == (pytest.approx(chi2, abs=1e-5), 4)
    exact = stats.chi2(1).expect(lambda extra: stats.chi2.sf(chi2 + extra, 5))
    own = fit.goodness_of_fit(lambda data, prediction: ((data - prediction) ** 2).sum())
    for p in found.p_value, own.p_value:
        assert p == pytest.approx(exact, abs=4 * p.mc_error)


def test_goodness_of_fit_with_a_censored_point():
    # With no free parameter, the toys of the limit fall below it with the probability p.
    def p_value(threshold):
        y = bi.Measurements("y", [0, threshold], errors=1, expected=0, upper_limits=[False, True])
        return bi.fit(bi.Model(y), seed=1).goodness_of_fit().p_value

    assert p_value(2) == 1
    p = stats.norm.cdf(-2)
    exact = p + (1 - p) * stats.chi2(1).sf(2 * np.log((1 - p) / p))
    assert_close(p_value(-2), exact, scale=np.sqrt(exact * (1 - exact)))
