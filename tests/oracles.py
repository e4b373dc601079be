"""Answers by closed form and quadrature, which use nothing of bayesinf."""

import numpy as np
from scipy import integrate, stats

ONE_SIGMA = stats.norm.cdf(1) - stats.norm.cdf(-1)
DB = 10 / np.log(10)


#: The largest Monte Carlo error that passes, as a share of a number's scale. A median from 1,000
#: independent draws has 0.04 sigma, and 0.05 in ln Z is the 0.2 dB that is promised of odds.
MOST_ERROR = 0.05


def assert_close(estimate, exact, rounding=0.0, scale=None):
    """Within four Monte Carlo errors, plus the rounding of a quoted number or of a grid.

    A large error would excuse anything, so it must itself be small beside `scale`. By default that
    is the size of the exact value. Give the posterior's width for a value that is near 0, or far
    larger than that width; sqrt(p (1 - p)) for a small probability; 1 for a logarithm; and DB for
    decibels.
    """
    error, scale = np.asarray(estimate.mc_error), np.abs(exact).max() if scale is None else scale
    assert np.all(error <= MOST_ERROR * scale), f"{estimate} ± {error} is too vague for {scale}"
    slack = 4 * error + rounding + 1e-9 * np.abs(exact)
    assert np.all(np.abs(estimate - np.asarray(exact)) <= slack), f"{estimate} ± {error} != {exact}"


def assert_summary(marginal, median, lower, upper, rounding=0.0):
    for found, exact in zip(
        (marginal.median, *marginal.interval()), (median, lower, upper), strict=True
    ):
        assert_close(found, exact, rounding, scale=np.subtract(upper, lower))


class Grid:
    """A density of one variable, tabulated finely."""

    def __init__(self, x, density):
        self.x = x
        running = integrate.cumulative_simpson(density, x=x, initial=0)
        self.integral = running[-1]
        self.density, self.cdf = density / self.integral, running / self.integral

    @classmethod
    def of_log(cls, x, log_density):
        grid = cls(x, np.exp(log_density - log_density.max()))
        grid.log_integral = np.log(grid.integral) + log_density.max()
        return grid

    def quantile(self, level):
        return np.interp(level, self.cdf, self.x)

    def summary(self):
        return self.quantile([0.5, (1 - ONE_SIGMA) / 2, (1 + ONE_SIGMA) / 2])

    def expect(self, values):
        return integrate.simpson(values * self.density, x=self.x)

    def moments(self):
        mean = self.expect(self.x)
        return mean, np.sqrt(self.expect((self.x - mean) ** 2))


def sideband_likelihood(n, counts, scale, s):
    """Prosper's eq. 3.60: a Poisson signal plus a negative binomial background."""
    r = np.arange(n + 1)[:, None]
    return (stats.nbinom.pmf(n - r, counts + 1, 1 / (1 + scale)) * stats.poisson.pmf(r, s)).sum(0)


def sideband_search(n, counts, scale, largest):
    """The posterior of the signal, and the odds in dB against no signal."""
    s = np.linspace(0, largest, 20_001)
    likelihood = sideband_likelihood(n, counts, scale, s)
    grid = Grid(s, likelihood)
    return grid, DB * np.log(grid.integral / largest / likelihood[0])


def poisson_limit(n, background, level):
    """The limit on a signal with a flat prior, over a known background."""
    total = stats.gamma(n + 1)
    return total.isf((1 - level) * total.sf(background)) - background


def normal_nodes(count=80):
    """Gauss-Hermite nodes and weights for an average over a unit normal."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


def linear_gaussian(design, y, noise, prior):
    """Posterior mean, covariance and ln evidence of y ~ N(design @ p, noise), p ~ N(0, prior)."""
    total = noise + design @ prior @ design.T
    gain = prior @ design.T @ np.linalg.inv(total)
    log_evidence = stats.multivariate_normal(np.zeros(len(y)), total).logpdf(y)
    return gain @ y, prior - gain @ design @ prior, log_evidence


def rms_pull(estimates, exact):
    return np.sqrt(np.mean([((found - exact) / found.mc_error) ** 2 for found in estimates]))
