"""A new prior can raise a minor mode or a plateau, which resampling must get right or leave."""

import numpy as np
import pytest
from oracles import Grid, assert_close
from scipy import special, stats

import bayesinf as bi


def among_bystanders(observation):
    rates = bi.Counts("others", np.arange(30) % 5, bi.Parameter("rate", bi.Gamma(2, 1), 30))
    return bi.fit(bi.Model(observation, rates), seed=1)


@pytest.fixture(scope="module")
def sign():
    k = bi.Parameter("k", bi.Normal(2, 0.4))
    return among_bystanders(bi.Measurements("square", 4.0, errors=0.3, expected=k**2))


@pytest.mark.parametrize(("mean", "sigma"), [(0.5, 3), (1, 1), (-1, 2)])
def test_a_mode_that_the_old_prior_ruled_out(sign, mean, sigma):
    k = np.linspace(-4, 4, 32_001)
    exact = Grid.of_log(k, stats.norm.logpdf(k, mean, sigma) + stats.norm.logpdf(4, k**2, 0.3))
    found = sign.with_priors(k=bi.Normal(mean, sigma))["k"].probability(below=0)
    assert_close(found, p := np.interp(0, k, exact.cdf), scale=np.sqrt(p * (1 - p)))


@pytest.mark.parametrize("sigma", [3.3, 0.7])
def test_a_plateau_under_a_new_prior_of_the_height(sigma):
    x, masses = np.linspace(0, 1, 120), np.linspace(0, 1, 4001)
    shapes = np.exp(-0.5 * ((x - masses[:, None]) / 0.01) ** 2)
    y = np.random.default_rng(1).normal(2.5 * shapes[1200], 1)
    height, mass = bi.Parameter("height", bi.Normal(0, 3)), bi.Parameter("mass", bi.Uniform(0, 1))
    bump = height * np.exp(-0.5 * ((x - mass) / 0.01) ** 2)
    fit = among_bystanders(bi.Measurements("y", y, errors=1, expected=bump))
    precision = np.square(shapes).sum(1) + sigma**-2
    shares = special.softmax((shapes @ y) ** 2 / precision / 2 - np.log(precision) / 2)
    found = fit.with_priors(height=bi.Normal(0, sigma))["mass"].probability(above=0.27, below=0.33)
    assert_close(found, shares[np.abs(masses - 0.3) < 0.03].sum(), 1e-3, scale=0.5)
