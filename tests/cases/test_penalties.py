"""A penalised unfolding with normal errors, whose posterior is normal."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracles import DB, Grid, assert_close
from scipy import stats

import bayesinf as bi

BINS = np.arange(8)
RESPONSE = np.exp(-0.5 * (BINS[:, None] - BINS) ** 2) / 2.5
CURVATURE = np.diff(np.eye(8), 2, axis=0)
Y, ERROR = np.array([14.0, 27, 41, 44, 42, 27, 19, 8]), 2.0
X = bi.Parameter("x", bi.Flat(), 8)


def unfolding(strength=0.04, response=RESPONSE, normaliser=0):
    return bi.Model(
        bi.Measurements("y", Y, errors=ERROR, expected=response @ X),
        bi.Penalty("smooth", normaliser - 0.5 * strength * np.sum(np.diff(X, 2) ** 2)),
    )


def closed_form(strength=0.04, response=RESPONSE):
    """The matrix that unfolds the data, the covariance, and ln of the integral up to a constant."""
    covariance = np.linalg.inv(
        response.T @ response / ERROR**2 + strength * CURVATURE.T @ CURVATURE
    )
    gain = covariance @ response.T / ERROR**2
    return (
        gain,
        covariance,
        (Y @ response @ gain @ Y / ERROR**2 + np.linalg.slogdet(covariance)[1]) / 2,
    )


@pytest.fixture(scope="module")
def fit():
    return bi.fit(unfolding(), seed=1)


def test_it_agrees_with_its_closed_form(fit):
    gain, covariance, _ = closed_form()
    sigmas = np.sqrt(np.diag(covariance))
    assert_close(fit["x"].mean, gain @ Y, scale=sigmas)
    assert_close(fit["x"].std, sigmas)
    assert_close(fit[X[3] + X[4]].std, np.sqrt(covariance[3:5, 3:5].sum()))


def test_checks_and_saving_pass_over_it(fit, tmp_path):
    assert 0.05 < fit.goodness_of_fit().p_value < 0.95
    assert list(fit.to_arviz()["log_likelihood"]) == ["y"]
    fit.save(tmp_path / "fit.nc")
    assert "Penalties\n    smooth" in str(bi.load(tmp_path / "fit.nc").model)
    assert bi.asimov(fit.model, fit).observations["smooth"] == fit.model.observations["smooth"]


def test_its_coverage_is_that_of_a_biased_estimator(fit):
    (gain, covariance, _), truth = closed_form(), np.array([14.0, 27, 40, 47, 43, 30, 18, 8])
    with ThreadPoolExecutor(1) as pool:
        table = bi.coverage(fit.model, X[3], [47], {"x": truth}, n=30, seed=1, executor=pool)
    error = stats.norm(gain[3] @ RESPONSE @ truth - 47, ERROR * np.linalg.norm(gain[3]))
    exact = np.ptp(error.cdf(np.sqrt(covariance[3, 3]) * np.array([-1, 1])))
    assert (table.index.name, table["failed"].sum()) == ("x[3]", 0)
    assert abs(table["coverage"].iloc[0] - exact) < 4 * np.sqrt(exact * (1 - exact) / 30)


def test_there_is_no_evidence_but_it_cancels_in_odds(fit):
    other = 0.9 * RESPONSE + 0.1 * np.eye(8)
    exact = DB * (closed_form()[2] - closed_form(response=other)[2])
    assert_close(bi.odds(fit, unfolding(response=other)).db, exact, scale=DB)
    with pytest.raises(bi.ImproperError, match="Penalty 'smooth'"):
        fit.evidence()
    for unlike in unfolding(0.05), bi.Model(fit.model.observations["y"]):
        with pytest.raises(bi.ImproperError, match="does not cancel"):
            bi.odds(fit, unlike)


def test_a_fitted_strength_with_its_normaliser():
    strength = bi.Parameter("strength", bi.LogUniform(1e-4, 1))
    fit = bi.fit(unfolding(strength, normaliser=3 * np.log(strength)), seed=1)
    logs = np.linspace(np.log(1e-4), 0, 801)
    exact = Grid.of_log(logs, np.array([3 * t + closed_form(np.exp(t))[2] for t in logs]))
    for level in 0.05, 0.5, 0.95:
        assert_close(fit[np.log(strength)].quantile(level), exact.quantile(level), scale=2)


def test_toys_draw_from_the_prior_with_its_penalty():
    a, b = (bi.Parameter(name, bi.Flat()) for name in "ab")
    tied = bi.Penalty("tied", -0.5 * ((a - b) / 1e-3) ** 2)
    model = bi.Model(bi.Measurements("y", 0, errors=1e-3, expected=b), tied)
    assert bi.simulate(model, {"a": 7}, seed=1).observations["y"].data == pytest.approx(7, abs=0.01)
    with pytest.raises(bi.SpecError, match="needs a value for 'x'"):
        bi.simulate(unfolding(), {}, seed=1)
