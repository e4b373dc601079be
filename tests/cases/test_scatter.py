"""A dark uncertainty in measurements, and the prediction for a new object."""

import astropy.units as u
import numpy as np
import pytest
from oracles import ONE_SIGMA, Grid, assert_close
from scipy import stats

import bayesinf as bi

VALUES, ERRORS = np.array([9.1, 10.4, 11.9, 10.0, 8.7]), np.array([0.3, 0.5, 0.4, 0.2, 0.6])


@pytest.fixture(scope="module")
def average():
    return bi.fit(bi.average(VALUES, ERRORS, scatter=bi.Uniform(0, 5)), seed=1)


def test_an_average_with_a_dark_uncertainty_and_its_next_value(average):
    scatter = np.linspace(0, 5, 2001)
    weights = 1 / (ERRORS[:, None] ** 2 + scatter**2)
    means, variances = VALUES @ weights / weights.sum(0), 1 / weights.sum(0)
    squares = ((VALUES[:, None] - means) ** 2 * weights).sum(0)
    grid = Grid.of_log(scatter, 0.5 * (np.log(weights).sum(0) + np.log(variances) - squares))
    assert_close(average["scatter"].mean, grid.expect(scatter))
    assert_close(average["mean"].mean, grid.expect(means), scale=0.8)
    new = average.predict("values", scatter=True)[0]
    t = np.linspace(0, 20, 801)
    below = [
        grid.expect(stats.norm.cdf(each, means, np.sqrt(variances + scatter**2))) for each in t
    ]
    for level in 0.025, 0.5, 0.84:
        assert_close(new.quantile(level), np.interp(level, below, t), 1e-3, scale=2)


def test_a_new_object_on_a_line_has_the_band_and_the_scatter():
    a, b = bi.Parameter("a", bi.Flat()), bi.Parameter("b", bi.Flat())
    x = np.arange(5.0)
    fit = bi.fit(
        bi.Model(bi.Curve("c", x, VALUES, lambda x: a + b * x, y_errors=0.3, scatter=0.4)), seed=1
    )
    best, covariance = np.polyfit(x, VALUES, 1, w=np.full(5, 1 / 0.5), cov="unscaled")
    at = np.vander([2, 9], 2)
    sigma = np.sqrt((at @ covariance * at).sum(1) + 0.4**2)
    new = fit.predict("c", [2, 9], scatter=True)
    assert_close(new.std, sigma)
    assert_close(new.interval(ONE_SIGMA)[1], at @ best + sigma, scale=sigma)
    # Two objects have scatters of their own, also when they are asked for one by one.
    first, second = (
        fit.predict("c", x, scatter=True).draws - fit.predict("c", x).draws for x in (2, 3)
    )
    assert abs(np.corrcoef(first, second)[0, 1]) < 4 / np.sqrt(len(first))


@pytest.mark.parametrize("errors", [ERRORS, bi.Covariance(np.diag(ERRORS**2) + 0.01)], ids=str)
def test_a_scatter_adds_to_the_variances(errors):
    model = bi.average(VALUES, errors, scatter=bi.Flat(0))
    covariance = np.diag(ERRORS**2 + 0.7**2) + 0.01 * isinstance(errors, bi.Covariance)
    exact = stats.multivariate_normal(np.full(5, 10), covariance).logpdf(VALUES)
    assert bi.log_density(model, {"mean": 10, "scatter": 0.7}) == pytest.approx(exact)


def test_other_errors_get_a_pull_for_each_point():
    errors, pulls = bi.ErrorOnError(ERRORS, dof=3), np.linspace(-1, 1, 5)
    model = bi.average(VALUES, errors, scatter=0.7).with_data(values=VALUES).rename(values="v")
    exact = stats.t(3, 10 + 0.7 * pulls, ERRORS).logpdf(VALUES) + stats.norm.logpdf(pulls)
    found = bi.log_density(model, {"mean": 10, "v.scatter_pulls": pulls})
    assert found == pytest.approx(exact.sum())


def test_a_scatter_has_the_unit_of_the_values_and_is_in_the_toys():
    model = bi.average(np.zeros(20_000) * u.m, 0.3, scatter=40 * u.cm)
    toy = bi.simulate(model, {"mean": 0}, seed=1).observations["values"].data
    assert toy.std() == pytest.approx(0.5, rel=4 / np.sqrt(2 * len(toy)))


def test_bad_scatters_name_their_cause():
    with pytest.raises(bi.SpecError, match="scatter is -1, but it must not be negative"):
        bi.average(VALUES, ERRORS, scatter=-1)
    with pytest.raises(bi.SpecError, match=r"scatter has shape \(2,\)"):
        bi.average(VALUES, ERRORS, scatter=[1, 2])
    fit = bi.fit(bi.Model(bi.Counts("n", 3, bi.Parameter("s", bi.Flat(0)))), seed=1)
    with pytest.raises(bi.SpecError, match="is for Measurements and Curve"):
        fit.predict("n", scatter=True)
