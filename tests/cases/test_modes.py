"""Posteriors with several modes."""

import numpy as np
import pytest
from oracles import (
    Grid,
    assert_close,
)
from scipy import stats
from specs import measured

import bayesinf as bi


def test_mirror_solutions_are_weighed():
    fit = bi.fit(measured(bi.Parameter("theta", bi.Normal(1, 3)) ** 2, 4, 0.1), seed=1)
    theta = fit["theta"]
    assert_close(theta.probability(above=0), 0.609, 5e-4)
    assert np.mean(fit.to_arviz().posterior["theta"].values > 0) == pytest.approx(
        0.609, abs=4 * 0.5 / 4000**0.5
    )
    (a, b), (c, d) = theta.regions(0.95)
    assert (a, b, c, d) == pytest.approx((-2.047, -1.951, 1.949, 2.05), abs=0.003)
    assert "several peaks" in str(fit)


def test_mirror_solutions_in_many_dimensions():
    others = bi.Parameter("others", bi.Normal(0, 1), 20)
    model = measured(bi.Parameter("theta", bi.Normal(1, 3)) ** 2, 4, 0.1)
    fit = bi.fit(model + bi.Measurements("z", np.ones(20), errors=1, expected=others), seed=1)
    x = np.linspace(-3, 3, 60_001)
    grid = Grid(x, stats.norm.pdf(x, 1, 3) * stats.norm.pdf(4, x**2, 0.1))
    assert_close(fit["theta"].probability(below=0), np.interp(0, x, grid.cdf))
    assert_close(
        fit.evidence().log, np.log(grid.integral) + 20 * stats.norm.logpdf(1, 0, 2**0.5), scale=1
    )


def test_ten_narrow_modes():
    rng = np.random.default_rng(0)
    centres, widths = rng.uniform(-9, 9, (10, 2)), rng.uniform(0.01, 0.05, 10)
    weights = np.arange(1, 11) / 55
    x = bi.Parameter("x", bi.Uniform(-10, 10), 2)
    logs = -0.5 * np.sum((x - centres) ** 2, axis=1) / widths**2 + np.log(
        weights / (2 * np.pi * widths**2)
    )
    model = bi.Model(
        bi.Likelihood("peaks", np.max(logs) + np.log(np.sum(np.exp(logs - np.max(logs)))))
    )
    for seed in range(20):
        fit = bi.fit(model, seed=seed)
        found = fit[np.sum((x - centres) ** 2, axis=1) < 0.3**2].mean
        assert (np.abs(found - weights) < np.minimum(5 * found.mc_error, 0.02)).all()
        assert_close(fit.evidence().log, -np.log(400), scale=1)


def test_period_and_phase():
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(0, 60, 14))
    y = rng.normal(np.sin(2 * np.pi * t / 3.1 + 0.1), 0.7)
    frequency, phase = (
        bi.Parameter("f", bi.Uniform(0.05, 1)),
        bi.Parameter("phase", bi.Uniform(0, 2 * np.pi)),
    )
    fit = bi.fit(measured(np.sin(2 * np.pi * frequency * t + phase), y, 0.7), seed=1)
    f, phases = np.linspace(0.05, 1, 8001), np.arange(64) * 2 * np.pi / 64
    likelihood = stats.norm.pdf(
        y, np.sin(2 * np.pi * f[:, None, None] * t + phases[:, None]), 0.7
    ).prod(2)
    grid = Grid(f, likelihood.mean(1))
    assert_close(fit.evidence().log, np.log(grid.integral / 0.95), scale=1)
    assert_close(fit["f"].probability(below=0.4), np.interp(0.4, f, grid.cdf))


def test_a_sliver_between_the_walls_of_asymmetric_errors():
    # Each quantity is allowed only within 2 of its value, which is 4e-6 of its prior.
    values = np.array([123_456.0, -654_321.0, 777_777.0])
    v = bi.Parameter("v", bi.Uniform(-1e6, 1e6), 3)
    pairs = [
        bi.Measurements(f"leaning {i}", values, errors=bi.Asymmetric(*sides), expected=v)
        for i, sides in enumerate([(2, 1), (1, 2)])
    ]
    marginal = bi.fit(bi.Model(*pairs), seed=1)["v"]
    d = np.linspace(-2, 2, 4001)[1:-1]
    exact = Grid(d, np.exp(-(d**2) / (2 * (2 + d)) - d**2 / (2 * (2 - d))))
    assert_close(marginal.upper_limit(), values + exact.quantile(0.95))


@pytest.mark.parametrize("seed", range(1, 7))
def test_an_alias_at_which_the_amplitude_changes_its_sign(seed):
    """Evenly spaced times cannot tell f from 1 - f, but for the sign."""
    t = np.arange(600.0)
    a, f = bi.Parameter("a", bi.Normal(1, 1)), bi.Parameter("f", bi.Uniform(0.05, 0.95))
    wave = bi.Measurements(
        "y", np.sin(2 * np.pi * 0.31 * t), errors=0.1, expected=a * np.sin(2 * np.pi * f * t)
    )
    found = bi.fit(bi.Model(wave), seed=seed)["f"].probability(above=0.5)
    assert_close(found, 1 / (1 + np.exp(2)), 1e-4)


@pytest.mark.parametrize("pull", [2.5, 3.0, 4.5])
def test_a_source_that_moves_one_way_on_both_sides_has_two_peaks_however_far_it_is_pulled(pull):
    mu, data = bi.Parameter("mu", bi.Normal(0, 1)), np.array([20.0 * pull, -0.1, -0.9])
    shifts = bi.Offset("t", up=[20, 0.5, 1], down=[20, -0.5, -1])
    model = bi.Model(bi.Measurements("y", data, errors=1, expected=mu * np.eye(3)[2] + shifts))
    t = np.linspace(-6, 6, 24_001)  # No mass lies within one sigma, where the sides are joined.
    squares = t**2 + (data[0] - 20 * abs(t)) ** 2 + (data[1] - t / 2) ** 2 + (data[2] - t) ** 2 / 2
    exact = Grid.of_log(t, -squares / 2)
    assert_close(bi.fit(model, seed=1)["t"].mean, exact.moments()[0], scale=1)


def test_each_toy_finds_the_peak_that_a_heavy_tail_allows():
    x = bi.Parameter("x", bi.StudentT(4, 0, 0.01))
    grid = np.sinh(np.linspace(-9, 9, 40_001)) / 100

    def pull(fit):
        logs = stats.t.logpdf(grid, 4, 0, 0.01) - (fit.model.observations["y"].data - grid) ** 2 / 2
        weights = np.exp(logs - logs.max()) * np.gradient(grid)
        return float((fit["x"].mean - weights @ grid / weights.sum()) / fit["x"].mean.mc_error)

    model = bi.Model(bi.Measurements("y", 0.0, errors=1, expected=x))
    assert (bi.ensemble(model, pull, {"x": 8}, 12, seed=1).value.abs() < 5).all()


def test_both_branches_of_a_thin_product_are_weighed():
    a, b = bi.Parameter("a", bi.Uniform(-10, 20)), bi.Parameter("b", bi.Uniform(-5, 10))
    fit = bi.fit(bi.Model(bi.Measurements("y", 2.0, errors=0.002, expected=a * b)), seed=1)
    # Along each branch the density of a is 1 / |a|.
    assert_close(fit["a"].probability(above=0), np.log(100) / np.log(2500))


def test_a_region_ends_on_its_own_side_of_an_empty_stretch():
    k = bi.Parameter("k", bi.Normal(-0.4, 1))
    model = bi.Model(bi.Measurements("y", 2.0, errors=0.1, expected=k**2))
    for seed in range(5):
        (_, first), (second, _) = bi.fit(model, seed=seed)[np.exp(k)].regions(0.95)
        assert first < 0.3
        assert second > 3.5


def test_the_mode_of_a_level_top_has_an_error_that_spans_it():
    model = bi.Model(bi.Measurements("y", 0.15, errors=1, expected=bi.Parameter("s", bi.Flat(0))))
    for seed in range(5):
        mode = bi.fit(model + bi.Counts("n", 3, bi.Parameter("b", bi.Flat(0))), seed=seed)["s"].mode
        assert abs(mode - 0.15) < 4 * mode.mc_error
