"""Observations with a vector of parameters, which the reference integrates out in closed form."""

import numpy as np
from scipy import special, stats

import bayesinf as bi
from random_specs.observations import error_bars
from random_specs.priors import spread


def _vector(problem, prior, truth):
    name = f"{problem.name}_each"
    problem.hidden[name] = truth
    return bi.Parameter(name, prior, len(truth))


def normal_means(problem):
    rng, unit, p, t = problem.rng, problem.unit(), problem.parameters, problem.truth
    tau, mu = problem.quantity("positive"), problem.quantity("real")
    sigmas = error_bars(problem, 1, rng.integers(2, 10), 0.03)
    means = rng.normal(mu(t), tau(t), len(sigmas))
    y = rng.normal(means, sigmas)
    each = _vector(problem, bi.Normal(mu(p) * unit, tau(p) * unit), means * unit)
    problem.observe(
        bi.Measurements(problem.name, y * unit, errors=sigmas * unit, expected=each),
        lambda v: stats.norm.logpdf(y, mu(v), np.hypot(tau(v), sigmas)) - np.log(unit),
    )


def gamma_rates(problem):
    rng, unit, mean = problem.rng, problem.unit(), problem.quantity("positive")
    k, exposure = spread(rng, 1, 30), spread(rng, 1, 100) * rng.uniform(0.5, 1, rng.integers(2, 7))
    rates = rng.gamma(k, mean(problem.truth) / k, len(exposure))
    n = rng.poisson(rates * exposure)
    each = _vector(problem, bi.Gamma(k, k / unit / mean(problem.parameters)), rates * unit)
    ways = special.gammaln(n + k) - special.gammaln(k) - special.gammaln(n + 1)

    def log_likelihood(v):
        odds = mean(v) * exposure / k
        return ways + special.xlogy(n, odds) - (n + k) * np.log1p(odds)

    problem.observe(bi.Counts(problem.name, n, each * (exposure / unit)), log_likelihood)


def beta_efficiencies(problem):
    rng, mean, weight = problem.rng, problem.quantity("fraction"), spread(problem.rng, 2, 30)

    def arguments(v):
        return 1 + weight * mean(v), 1 + weight * (1 - mean(v))

    n = rng.integers(1, 100, rng.integers(2, 6))
    chances = rng.beta(*arguments(problem.truth), len(n))
    k = rng.binomial(n, chances)
    each = _vector(problem, bi.Beta(*arguments(problem.parameters)), chances)
    problem.observe(
        bi.Trials(problem.name, k, n, each), lambda v: stats.betabinom.logpmf(k, n, *arguments(v))
    )


def two_kinds(problem):
    """Each point is shifted or not."""
    rng, unit, gap = problem.rng, problem.unit(), problem.quantity("real")
    sigmas, share = error_bars(problem, 1, rng.integers(3, 15), 0.05), rng.uniform(0.1, 0.9)
    kinds = 1.0 * (rng.random(len(sigmas)) < share)
    y = rng.normal(kinds * gap(problem.truth), sigmas)
    each = _vector(problem, bi.Discrete([0, 1], [1 - share, share]), kinds)
    expected = each * gap(problem.parameters) * unit
    problem.observe(
        bi.Measurements(problem.name, y * unit, errors=sigmas * unit, expected=expected),
        lambda v: np.logaddexp(
            stats.norm.logpdf(y, 0, sigmas) + np.log((1 - share) / unit),
            stats.norm.logpdf(y, gap(v), sigmas) + np.log(share / unit),
        ),
    )


def correlated_means(problem):
    rng, unit, mu = problem.rng, problem.unit(), problem.quantity("real")
    sigmas = error_bars(problem, 1, rng.integers(2, 5))
    root = rng.normal(size=(len(sigmas), len(sigmas) + 1))
    means = mu(problem.truth) + root @ rng.normal(size=len(sigmas) + 1)
    y = rng.normal(means, sigmas)
    prior = bi.MultivariateNormal(mu(problem.parameters) * unit, root @ root.T * unit**2)
    each = _vector(problem, prior, means * unit)
    law = stats.multivariate_normal(y, root @ root.T + np.diag(sigmas**2))
    problem.observe(
        bi.Measurements(problem.name, y * unit, errors=sigmas * unit, expected=each),
        lambda v: (
            np.reshape(law.logpdf(mu(v) + 0 * y), np.shape(mu(v)) or 1) - len(y) * np.log(unit)
        ),
    )


def branching_fractions(problem):
    rng = problem.rng
    weights = spread(rng, 0.5, 10, rng.integers(2, 6))
    shares = rng.dirichlet(weights)
    n = rng.multinomial(int(spread(rng, 3, 1000)), shares)
    each = _vector(problem, bi.Dirichlet(weights), shares)
    constant = np.atleast_1d(stats.dirichlet_multinomial.logpmf(n, weights, n.sum()))
    problem.observe(bi.Categories(problem.name, n, each), lambda v: constant)
