"""Posteriors with several modes."""

import numpy as np
import pytest
from oracles import (
    DB,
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
        assert np.abs(found - weights).max() < 0.02
        assert abs(fit.evidence().db + DB * np.log(400)) < 0.1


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
