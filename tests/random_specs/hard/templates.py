"""Counts over a simulated background, with one `Template` factor for each bin.

A bin worth k events has the factor Gamma(k + 1, k), so its background count is negative binomial.
With a signal s the likelihood is the sum, over the j events that are signal, of
Poisson(j | s) times that law at n - j: a polynomial in s, times exp(-s).
"""

import numpy as np
from numpy.polynomial import hermite_e
from scipy import special, stats

import bayesinf as bi
from random_specs.hard.linear import log_between
from random_specs.hard.marginals import Gammas, Moments
from random_specs.hard.quadrature import Axis, Integral, discrete, nothing_else, uniform
from random_specs.hard.signals import decades

# With no nuisance parameters the background is exact, and has this many bins.
_BINS_ALONE = 20


def _observe(rng, count, background, axes, signal, truth):
    """`signal(*hard)` takes parameters, or arrays with a last axis for the bins."""
    worth = log_between(rng, 2, 100, len(background))
    factors = rng.gamma(worth + 1, 1 / worth) if count else 1
    n = rng.poisson(truth + background * factors)
    j = np.arange(n.max() + 1)[:, None]
    if count:
        rest = stats.nbinom.pmf(n - j, worth + 1, worth / (worth + background))
        simulated = bi.Template("mc", background, background / np.sqrt(worth))
    else:
        rest, simulated = stats.poisson.pmf(n - j, background), background
    coefficients = rest / special.factorial(j)

    def likelihood(*hard):
        s = signal(*(np.asarray(value)[..., None] for value in hard))
        sums = np.zeros(s.shape)
        for row in coefficients[::-1]:
            sums *= s
            sums += row

        def first_factor(masses, order):
            own = np.arange(n[0] + 1)
            shares = coefficients[own, 0] * s[..., :1] ** own / sums[..., :1]
            weights = np.tensordot(masses, shares, masses.ndim)
            return {"mc[0]": Gammas(weights, worth[0] + 1 + n[0] - own, worth[0] + background[0])}

        return (np.log(sums) - s).sum(-1), first_factor if count else nothing_else

    expected = signal(*(axis.parameter for axis in axes)) + simulated
    return [bi.Counts("n", n, expected)], [Integral(axes, likelihood)]


def _falling(rng, count):
    x = np.linspace(0, 1, count or _BINS_ALONE)
    return x, log_between(rng, 1, 10) * np.exp(-rng.uniform(0.1, 3) * x)


def _of_one_sigma(shape, background):
    return shape / np.sqrt(np.sum(shape**2 / background))


def counted_limit(rng, count):
    x, background = _falling(rng, count)
    shape = _of_one_sigma(0.05 + x ** rng.uniform(1, 6), background)
    mu = uniform("mu", np.linspace(0, log_between(rng, 10, 100), 17))
    return _observe(rng, count, background, [mu], lambda mu: mu * shape, rng.uniform(0, 4) * shape)


def counted_plateau(rng, count):
    x, background = _falling(rng, count)
    shape = _of_one_sigma(0.05 + x ** rng.uniform(1, 6), background)
    mu = decades(rng, "mu", log_between(rng, 10, 100))
    return _observe(rng, count, background, [mu], lambda mu: mu * shape, rng.uniform(0, 7) * shape)


def counted_bump(rng, count):
    """A peak of known size, which may not be there at all."""
    x, background = _falling(rng, count)
    width = max(x[1], 0.02) * rng.uniform(0.7, 1.5)
    present = discrete("present", [1, log_between(rng, 0.01, 1)])
    m = uniform("m", np.linspace(0, 1, int(1 / width) + 2))
    shape = np.exp(-0.5 * ((x - rng.random()) / width) ** 2)
    height = rng.uniform(2, 7) * _of_one_sigma(shape, background).max()

    def signal(m, present):
        return present * height * np.exp(-0.5 * ((x - m) / width) ** 2)

    truth = (rng.random() < 0.8) * height * shape
    return _observe(rng, count, background, [m, present], signal, truth)


def counted_ridge(rng, count):
    """Millions of events tie each factor to the signal strength, until a factor reaches zero."""
    bins = count or 2
    background, worth = log_between(rng, 1e6, 1e7, bins), log_between(rng, 15, 100, bins)
    shape = background * log_between(rng, 1e-4, 1e-2, bins)
    n = rng.poisson(background * rng.gamma(worth + 1, 1 / worth))
    # This near the wall the density has fallen by thirty e-folds or more.
    edges = np.linspace(0, 0.97 * np.min(n / shape), 13)
    top = edges[-1] * log_between(rng, 1.1, 100)
    mu = Axis("mu", bi.Uniform(0, top), lambda x: 0 * x - np.log(top), edges)
    # In the log of its mean, a Poisson likelihood of so many events is very nearly normal.
    z, weights = hermite_e.hermegauss(8)
    shift = z[:, None] / np.sqrt(n)
    means = n * np.exp(shift)
    log_poisson = -n * (np.expm1(shift) - shift) - 0.5 * np.log(2 * np.pi * n) - 1 / (12 * n)
    log_rule = np.log(weights[:, None] * means / (np.sqrt(n) * background)) + z[:, None] ** 2 / 2
    constant = log_poisson + log_rule + (worth + 1) * np.log(worth) - special.gammaln(worth + 1)

    def likelihood(mu):
        factors = (means - np.asarray(mu)[..., None, None] * shape) / background
        logs = constant + worth * (np.log(factors) - factors)
        each = special.logsumexp(logs, axis=-2)

        def first_factor(masses, order):
            shares = masses[:, None] * np.exp(logs[..., 0] - each[:, :1])
            return {"mc[0]": Moments.of_mixture(shares, factors[..., 0], 0)}

        return each.sum(-1), first_factor

    expected = mu.parameter * shape + bi.Template("mc", background, background / np.sqrt(worth))
    return [bi.Counts("n", n, expected)], [Integral([mu], likelihood)]
