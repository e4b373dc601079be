"""Exact one-dimensional posteriors. Each has a `mean` and a `std`, and most have a `cdf`."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import optimize, special

#: Components lighter than this do not move even a five sigma probability.
NEGLIGIBLE = 1e-15
# A normal density this many sigmas out is zero to a float.
_FAR = 38
# A mixture of fewer components is quick enough as it is.
_MANY = 3000


class Moments(NamedTuple):
    """A posterior of which only the mean is asked."""

    mean: float
    std: float

    @classmethod
    def of_mixture(cls, weights, means, variances):
        mean = np.sum(weights * means)
        return cls(mean, np.sqrt(np.sum(weights * (variances + (means - mean) ** 2))))


class Table(NamedTuple):
    """The posterior of a discrete parameter."""

    values: np.ndarray
    probabilities: np.ndarray


class Continuous:
    """Subclasses give `cdf`, and `bracket`, which is two values on either side of a quantile."""

    def quantile(self, level):
        lower, upper = self.bracket(level)
        return optimize.brentq(
            lambda x: self.cdf(x) - level, lower, upper, xtol=1e-14 * (upper - lower)
        )


class Piecewise(Continuous):
    """A density known at the Gauss-Legendre nodes of cells, and a polynomial in its log between."""

    def __init__(self, edges, nodes, masses):
        order = len(nodes) // (len(edges) - 1)
        self.edges = edges
        self.mean, self.std = Moments.of_mixture(masses, nodes, 0)
        self._points, self._weights = legendre.leggauss(order)
        masses = masses.reshape(-1, order)
        self._below = np.append(0, np.cumsum(masses.sum(1)))
        logs = np.log(np.maximum(masses / self._weights, 1e-300))
        self._series = legendre.legfit(self._points, logs.T, order - 1).T

    def bracket(self, level):
        cell = np.searchsorted(self._below, level) - 1
        return self.edges[cell], self.edges[cell + 1]

    def cdf(self, x):
        if not self.edges[0] < x < self.edges[-1]:
            return float(x > self.edges[0])
        cell = np.searchsorted(self.edges, x, side="right") - 1
        part = (x - self.edges[cell]) / (self.edges[cell + 1] - self.edges[cell])
        logs = legendre.legval(part * (self._points + 1) - 1, self._series[cell])
        inside = part * self._weights @ np.exp(np.minimum(logs, 10))
        return min(self._below[cell] + inside, self._below[cell + 1])


def log_normal_mass(lower, upper):
    """ln(Phi(upper) - Phi(lower)), taken on the side where it does not cancel."""
    flip = lower > -upper
    small = special.log_ndtr(np.where(flip, -upper, lower))
    large = special.log_ndtr(np.where(flip, -lower, upper))
    return large + np.log(-np.expm1(small - large))


def truncated_moments(means, sigmas, lower, upper):
    """The means and variances of normals that are cut at these bounds."""
    a, b = (np.clip((bound - means) / sigmas, -_FAR, _FAR) for bound in (lower, upper))
    log_mass = log_normal_mass(a, b)
    at_a, at_b = (np.exp(-0.5 * z**2 - log_mass) / np.sqrt(2 * np.pi) for z in (a, b))
    shift = at_a - at_b
    return means + sigmas * shift, sigmas**2 * (1 + a * at_a - b * at_b - shift**2)


class Normals(Continuous):
    """A mixture of normals, each cut at the same bounds and renormalised."""

    def __init__(self, weights, means, sigmas, lower=-np.inf, upper=np.inf):
        self._weights, self._means, self._sigmas = np.atleast_1d(weights, means, sigmas)
        self._lower = max(lower, np.min(means - _FAR * sigmas))
        self._upper = min(upper, np.max(means + _FAR * sigmas))
        a, b = (lower - means) / sigmas, (upper - means) / sigmas
        self._side = np.where(a > -b, -1, 1)
        self._start = special.ndtr(self._side * a)
        self._mass = special.ndtr(self._side * b) - self._start
        moments = truncated_moments(means, sigmas, lower, upper)
        self.mean, self.std = Moments.of_mixture(weights, *moments)

    @classmethod
    def merged(cls, weights, means, sigmas, step):
        """Components within `step` of each other, in sigmas, become one of the same moments."""
        if len(weights) < _MANY:
            return cls(weights, means, sigmas)
        # A far tail is five times as sensitive to a sigma as to a mean.
        width = np.round(5 * np.log(sigmas) / step)
        place = np.round(means / (step * np.exp(step * width / 5)))
        _, group = np.unique(width + 1e5 * place, return_inverse=True)
        total = np.bincount(group, weights)
        centre = np.bincount(group, weights * means) / total
        variance = np.bincount(group, weights * (sigmas**2 + (means - centre[group]) ** 2)) / total
        return cls(total, centre, np.sqrt(variance))

    def bracket(self, level):
        return self._lower, self._upper

    def cdf(self, x):
        z = (np.clip(x, self._lower, self._upper) - self._means) / self._sigmas
        return self._weights @ ((special.ndtr(self._side * z) - self._start) / self._mass)


class Gammas(Continuous):
    """A mixture of gamma distributions of one rate."""

    def __init__(self, weights, shapes, rate):
        self._weights, self._shapes = np.atleast_1d(weights, shapes)
        self._rate = rate
        self.mean, self.std = Moments.of_mixture(weights, shapes / rate, shapes / rate**2)

    def bracket(self, level):
        return 0, self.mean + _FAR * self.std

    def cdf(self, x):
        return self._weights @ special.gammainc(self._shapes, self._rate * max(x, 0))
