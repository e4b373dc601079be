"""Far quantiles and tiny probabilities, beside dozens of nuisance parameters, and with no ess=."""

import numpy as np
import pytest
from oracles import assert_close
from scipy import special, stats

import bayesinf as bi


def bystanders(count=40):
    return bi.Counts("others", np.arange(count) % 9, bi.Parameter("rate", bi.Gamma(3, 1), count))


@pytest.fixture(scope="module")
def fit():
    signal = bi.Counts("n", 30, bi.Parameter("s", bi.Flat(lower=0)))
    return bi.fit(bi.Model(signal, bystanders()), seed=1)


@pytest.mark.parametrize("level", [0.999, 1 - 2.87e-7, 1e-5])
def test_a_far_quantile(fit, level):
    assert_close(fit["s"].quantile(level), stats.gamma.ppf(level, 31), scale=np.sqrt(31))


def test_a_three_sigma_interval(fit):
    for found, exact in zip(
        fit["s"].interval(0.9973), stats.gamma.interval(0.9973, 31), strict=True
    ):
        assert_close(found, exact, scale=np.sqrt(31))


def test_five_sigma_on_each_side(fit):
    for side, edge in zip(("below", "above"), stats.gamma.ppf([3e-7, 1 - 3e-7], 31), strict=True):
        assert_close(fit["s"].probability(**{side: edge}), 3e-7, scale=4 * 3e-7)


def test_the_tail_of_a_sum(fit):
    total = fit["s"].quantity.expression + 2 * fit.model.parameters["rate"][8]
    assert_close(fit[total].probability(above=stats.gamma.isf(1e-6, 42)), 1e-6, scale=4e-6)


def test_the_tail_of_a_sum_of_dozens(fit):
    total, shape = fit[2 * fit.model.parameters["rate"].sum()], (3 + np.arange(40) % 9).sum()
    assert_close(total.probability(above=stats.gamma.isf(3e-7, shape)), 3e-7, scale=4 * 3e-7)
    assert_close(total.upper_limit(0.9999), stats.gamma.ppf(0.9999, shape), scale=np.sqrt(shape))


def test_the_tail_of_a_maximum(fit):
    exact = -np.expm1(stats.gamma.logcdf(2 * 18, [10, 11]).sum())
    found = fit[fit.model.parameters["rate"][7:9].max()].probability(above=18)
    assert_close(found, exact, scale=4 * exact)


def test_the_tail_of_an_offset_that_was_integrated_out():
    mu, offsets = bi.Parameter("mu", bi.Normal(0, 1)), [bi.Offset(f"o{i}", 1) for i in range(8)]
    fit = bi.fit(bi.Model(bi.Measurements("y", 5.0, errors=1, expected=mu + sum(offsets))), seed=1)
    assert "o3" not in fit.solution.plan.layout.parameters
    assert_close(fit["o3"].probability(above=0.5 + 5 * np.sqrt(0.9)), 2.8665e-7, scale=1.2e-6)


@pytest.mark.parametrize(
    ("prior", "function", "edge", "exact"),
    [
        (bi.Cauchy(0, 1), np.positive, 1e6, 1e-6 / np.pi),
        (bi.Uniform(0, 1), np.square, 1 - 2e-6, 1e-6),
        (bi.Uniform(0, 1), np.square, 1.5, 0),
    ],
    ids=["heavy", "next to an end", "past an end"],
)
def test_tails_that_are_far_from_normal(prior, function, edge, exact):
    x = bi.Parameter("x", prior)
    fit = bi.fit(bi.Model(bi.Likelihood("nothing", 0 * x)), seed=1)
    found = fit[function(x)].probability(above=edge)
    assert_close(found, exact, scale=4 * exact + 1e-300)


def test_a_far_tail_leaves_the_fit_as_it_was(fit):
    before = fit["s"].median
    assert fit["s"].upper_limit(0.9999) == fit["s"].upper_limit(0.9999)
    assert fit["s"].median == before


@pytest.mark.parametrize("count", [3, 40])
def test_values_too_rare_to_be_drawn_have_their_probabilities(count):
    k, d = bi.Parameter("k", bi.Discrete(list(range(count)))), bi.Parameter("d", bi.Normal(0, 5))
    both = bi.Measurements("y", [0, 0], errors=[0.2, 0.3], expected=np.stack([d - k, d]))
    marginal = bi.fit(bi.Model(both, bystanders()), seed=1)["k"]
    found = marginal.probabilities
    covariance = np.diag([0.04, 0.09]) + 25
    logs = [stats.multivariate_normal.logpdf([i, 0], cov=covariance) for i in range(count)]
    for value, exact in enumerate(special.softmax(logs)[1:3], 1):
        assert_close(found[value], exact, scale=4 * exact)
    assert_close(marginal.probability(above=1.5), exact, scale=4 * exact)


def test_a_tail_that_is_a_sliver_beside_a_jump():
    x, edge = np.arange(40.0), bi.Parameter("edge", bi.Uniform(0, 39))
    step = bi.Measurements("y", 1.0 * (x > 17.5), errors=0.1, expected=np.where(x > edge, 1.0, 0))
    found = bi.fit(bi.Model(step), seed=1)["edge"].probability(below=17 + 1e-6)
    assert_close(found, 1e-6, scale=4e-6)


def test_a_tail_that_belongs_to_a_minor_peak():
    """At the one frequency where the sine nearly vanishes, its amplitude is left to its prior."""
    t, grid = np.arange(40.0), np.linspace(0.3, 0.6, 60_001)
    y, waves = (
        np.random.default_rng(1).normal(np.sin(2.3 * t), 1),
        np.sin(2 * np.pi * grid[:, None] * t),
    )
    precision = np.square(waves).sum(1) + 1 / 25
    shares = special.softmax((waves @ y) ** 2 / precision / 2 - np.log(precision) / 2)
    exact = shares @ stats.norm.sf(10, waves @ y / precision, precision**-0.5)
    a, f = bi.Parameter("a", bi.Normal(0, 5)), bi.Parameter("f", bi.Uniform(0.3, 0.6))
    wave = bi.Measurements("y", y, errors=1, expected=a * np.sin(2 * np.pi * f * t))
    assert_close(bi.fit(bi.Model(wave), seed=1)["a"].probability(above=10), exact, scale=4 * exact)
