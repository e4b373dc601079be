"""Passing a result on: as a prior, or as a marginal likelihood."""

import numpy as np
import pytest
from oracles import (
    Grid,
    assert_close,
    assert_summary,
    linear_gaussian,
    sideband_likelihood,
)
from scipy import stats
from specs import counting, measured, sideband

import bayesinf as bi


def test_bayes_theorem():
    assert bi.update({"ill": 0.01, "well": 0.99}, {"well": 0.03, "ill": 0.98})[
        "ill"
    ] == pytest.approx(0.248, abs=5e-4)
    assert bi.update({"e": 0.15, "jet": 0.85}, {"e": 0.9, "jet": 0.05})["e"] == pytest.approx(
        0.761, abs=5e-4
    )
    with pytest.raises(bi.SpecError, match="'b'"):
        bi.update({"a": 0.5, "b": 0.5}, {"a": 1})


@pytest.mark.parametrize("second", [12, 60])
def test_updating_in_turn_agrees_with_fitting_together(second):
    first = bi.fit(sideband(largest=100), seed=1)
    s = np.linspace(0, 100, 40_001)
    exact = Grid(
        s, sideband_likelihood(17, 40, 0.095, s) * stats.poisson.pmf(second, s + 2)
    ).summary()
    assert_summary(bi.fit(counting(second, 2, first["s"].as_prior()), seed=2)["s"], *exact, 2e-3)
    published = first.likelihood({"s": np.linspace(0, 100, 101)})
    assert_summary(
        bi.fit(counting(second, 2, bi.Uniform(0, 100)) + published, seed=2)["s"], *exact, 2e-3
    )


def test_marginal_likelihood_is_free_of_the_prior():
    s = np.array([0, 5, 14, 30, 70])
    assert_close(
        bi.fit(sideband(), seed=1)["s"].likelihood(s), sideband_likelihood(17, 40, 0.095, s)
    )


def test_joint_likelihood_on_a_grid():
    a, b = bi.Parameter("a", bi.Normal(0, 5)), bi.Parameter("b", bi.Normal(0, 5))
    model = measured(a + b * np.arange(3) + bi.Offset("shift", [1, 0, 2]), [1, 2, 2.5], 0.5)
    grid = {"a": np.linspace(-8, 9, 18), "b": np.linspace(-6, 7, 14)}
    published = bi.fit(model, seed=1).likelihood(grid)
    noise = 0.25 * np.eye(3) + np.outer([1, 0, 2], [1, 0, 2])
    mean, _, log_evidence = linear_gaussian(
        np.vander(np.arange(3), 2, True), [1, 2, 2.5], noise, 25 * np.eye(2)
    )
    fit = bi.fit(bi.Model(published), seed=1)
    assert_close(fit[[a, b]].mean, mean, 1e-4)
    assert_close(fit.evidence().log, log_evidence, 1e-3, scale=1)
    with pytest.raises(bi.SpecError, match="widen the grid"):
        bi.fit(bi.Model(bi.fit(model, seed=1).likelihood({"a": np.linspace(0, 1, 5)})), seed=1)


@pytest.mark.parametrize("second", [1.9, 1.7])
def test_posterior_with_two_modes_as_a_prior(second):
    first = bi.fit(measured(bi.Parameter("x", bi.Normal(1, 3)) ** 2, 4, 0.1), seed=1)
    fit = bi.fit(measured(bi.Parameter("x", first["x"].as_prior()), second, 0.05), seed=1)
    x = np.linspace(1.5, 2.5, 4001)
    grid = Grid(
        x, stats.norm.pdf(x, 1, 3) * stats.norm.pdf(4, x**2, 0.1) * stats.norm.pdf(second, x, 0.05)
    )
    assert_close(fit["x"].mean, grid.moments()[0], 2e-4)


def test_prior_from_draws_is_not_trusted_beyond_them():
    p = bi.Parameter("p", bi.Flat(), 2)
    total = bi.Parameter("total", bi.fit(measured(p, [1, 2], 1), seed=1)[p.sum()].as_prior())
    assert_close(bi.fit(measured(total, 4, 2**0.5), seed=1)["total"].mean, 3.5, 0.01)
    with pytest.raises(bi.SpecError, match="fit the data together"):
        bi.fit(measured(total, 15, 2**0.5), seed=1)


@pytest.mark.parametrize(("n", "background", "start"), [(3, 0, 0), (1, 0, 0), (0, 3, -10)])
def test_published_likelihood_with_zeros_on_a_coarse_grid(n, background, start):
    first = bi.fit(counting(n, background, bi.Uniform(start, 30)), seed=1)
    s = bi.fit(bi.Model(first.likelihood({"s": np.linspace(start, 30, 11)})), seed=1)["s"]
    assert_close(s.quantile([0.05, 0.95]), stats.gamma(n + 1).ppf([0.05, 0.95]) - background, 3e-3)


def test_hierarchy_with_no_spread():
    y = np.array([1, -1, 0.5])
    model = measured(
        bi.Parameter("each", bi.Normal(0, bi.Parameter("spread", bi.Uniform(0, 5))), 3), y, 1
    )
    assert bi.log_density(model.fix(spread=0), {}) == pytest.approx(stats.norm.logpdf(y).sum())
    exact = stats.norm.pdf(y, 0, np.hypot(1, [[0], [1]])).prod(1)
    assert_close(bi.fit(model, seed=1)["spread"].likelihood([0, 1]), exact)
