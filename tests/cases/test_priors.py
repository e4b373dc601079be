"""Changing priors, maximum entropy, and priors that pile up at a bound."""

import math

import numpy as np
import pytest
from oracles import (
    Grid,
    assert_close,
    assert_summary,
    sideband_likelihood,
)
from scipy import special, stats
from specs import counting, measured, sideband

import bayesinf as bi


def test_wider_prior_is_refitted():
    wider = bi.fit(counting(0, 0, bi.Uniform(0, 1)), seed=1).with_priors(s=bi.Uniform(0, 20))
    assert wider.method == "refitted"
    assert_close(wider["s"].upper_limit(0.9), np.log(10))


@pytest.mark.parametrize(
    ("before", "after"),
    [(bi.Uniform(0, 5), bi.Uniform(-5, 5)), (bi.Normal(2, 0.2), bi.Normal(0, 30))],
)
def test_mode_that_the_old_prior_hid_is_found(before, after):
    fit = bi.fit(measured(bi.Parameter("x", before) ** 2, 4, 0.1), seed=1).with_priors(x=after)
    assert fit.method == "refitted"
    assert_close(fit["x"].probability(above=0), 0.5)


def test_priors_are_compared_by_resampling():
    fit = bi.fit(sideband(), seed=1)
    priors = {
        bi.Uniform(0, 100): stats.uniform(0, 100),
        bi.LogUniform(0.1, 50): stats.loguniform(0.1, 50),
        bi.Uniform(0, 1000): stats.uniform(0, 1000),
        bi.Exponential(10): stats.expon(scale=10),
        bi.Normal(10, 4, lower=0): stats.truncnorm(-2.5, np.inf, 10, 4),
    }
    table = fit.compare_priors("s", list(priors))
    assert list(table.method) == ["resampled"] * 5
    for (prior, exact), row in zip(priors.items(), table.itertuples(), strict=True):
        s = np.linspace(exact.support()[0], min(exact.support()[1], 100), 40_001)
        grid, other = (
            Grid(s, exact.pdf(s) * sideband_likelihood(17, 40, 0.095, s)),
            fit.with_priors(s=prior),
        )
        assert_summary(other["s"], *grid.summary())
        assert_close(other.evidence().log, np.log(grid.integral), 1e-6, scale=1)
        assert row.upper_limit == pytest.approx(grid.quantile(0.95), abs=4 * row.mc_error)
        assert other.model.parameters["s"].prior == prior
    twice = fit.with_priors(s=bi.Exponential(10)).with_priors(b=bi.Normal(4, 0.5, lower=0))
    afresh = bi.fit(twice.model, seed=2, ess=100_000).evidence().log
    assert_close(twice.evidence().log, afresh, 4 * afresh.mc_error, scale=1)
    assert np.isnan(fit.compare_priors("s", [bi.Flat(0)], of="b").log_evidence.iloc[0])
    with pytest.raises(bi.ImproperError):
        bi.fit(counting(10, 3), seed=1).with_priors(s=bi.LogUniform())


def test_maximum_entropy():
    die = bi.MaxEnt([1, 2, 3, 4, 5, 6], mean=4.5)
    quoted = [0.05435, 0.07877, 0.11416, 0.16545, 0.23977, 0.34749]
    assert list(die.probabilities.values()) == pytest.approx(quoted, abs=6e-6)
    assert die.entropy == pytest.approx(stats.entropy(quoted), abs=1e-5)
    poisson = bi.MaxEnt(list(range(60)), mean=3.2, measure=lambda n: 1 / math.factorial(n))
    np.testing.assert_allclose(
        list(poisson.probabilities.values()), stats.poisson.pmf(range(60), 3.2), rtol=1e-6
    )
    logs = {np.log: special.psi(2.5), (lambda x: x): 2.5}
    for ours, theirs in [
        (bi.MaxEnt((0, np.inf), mean=2e-39), stats.expon(scale=2e-39)),
        (bi.MaxEnt((-np.inf, np.inf), mean=80369, sigma=13), stats.norm(80369, 13)),
        (bi.MaxEnt((0, np.inf), constraints=logs), stats.gamma(2.5)),
        (bi.MaxEnt((1, 9), measure=lambda x: 1 / x), stats.loguniform(1, 9)),
    ]:
        x = theirs.ppf([0.001, 0.3, 0.7, 0.99999])
        np.testing.assert_allclose(ours.pdf(x), theirs.pdf(x), rtol=1e-4)
        np.testing.assert_allclose(ours.cdf(x), theirs.cdf(x), atol=1e-5)
    assert bi.MaxEnt((0, np.inf), mean=2).entropy == pytest.approx(1 + np.log(2))
    fit = bi.fit(counting(3, prior=bi.MaxEnt((0, np.inf), mean=2)), seed=1)
    assert_close(fit["s"].median, stats.gamma(4, scale=1 / 1.5).median())


@pytest.mark.parametrize(
    ("support", "known"),
    [
        ([1, 2, 3], {"mean": 4}),
        ((0, 1), {"mean": 0.5, "sigma": 0.6}),
        ((-np.inf, np.inf), {"mean": 1}),
        ((0, np.inf), {"mean": 1, "sigma": 2}),
        ((0, np.inf), {}),
    ],
)
def test_constraints_that_nothing_can_meet(support, known):
    with pytest.raises(bi.SpecError, match="constraints"):
        bi.MaxEnt(support, **known)


def test_priors_that_pile_up_at_a_bound():
    fit = bi.fit(bi.Model(bi.Trials("t", 5, 5, bi.Parameter("p", bi.Beta(0.05, 0.05)))), seed=1)
    assert_close(fit.evidence().log, stats.betabinom.logpmf(5, 5, 0.05, 0.05), scale=1)
    r = np.arange(4)
    exact = stats.nbinom.pmf(r, 0.001, 0.001 / 1.001) @ stats.poisson.pmf(3 - r, 2)
    assert_close(
        bi.fit(counting(3, 2, bi.Gamma(0.001, 0.001)), seed=1).evidence().log,
        np.log(exact),
        scale=1,
    )


def test_a_slight_change_is_resampled_whatever_the_tail_of_the_old_weights():
    signal, rates = np.linspace(0.5, 4, 10), bi.Parameter("rates", bi.LogNormal(1, 1.08), 2)
    background = np.repeat(rates, 5) * (40 + bi.Offset("shape", np.linspace(-1, 1, 10)))
    expected = bi.Parameter("mu", bi.Uniform(0, 20)) * signal + background
    model = bi.Model(bi.Counts("n", [38, 45, 41, 39, 50, 44, 40, 47, 43, 49], expected))
    for seed in range(5):
        fit = bi.fit(model, seed=seed)
        assert fit.with_priors(mu=bi.Uniform(0, 19)).method == "resampled"
