"""Normal data whose expectation is linear in everything but the hard parameters.

    y = offset(h) + sum of a_k column_k(h) + basis @ c + noise,    c ~ Normal(0, scale(h))

The amplitudes a and the nuisance parameters c are integrated out in closed form.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import bayesinf as bi
from random_specs.hard.marginals import (
    NEGLIGIBLE,
    Moments,
    Normals,
    log_normal_mass,
    truncated_moments,
)
from random_specs.hard.quadrature import Integral


def log_between(rng, lower, upper, size=None):
    return np.exp(rng.uniform(np.log(lower), np.log(upper), size))


class Amplitude(NamedTuple):
    """A linear parameter: normal, or uniform if it has no sigma. Only one may have bounds."""

    name: str
    mean: float = 0.0
    sigma: float = np.inf
    lower: float = -np.inf
    upper: float = np.inf

    @property
    def bounded(self):
        return np.isfinite(self.lower)

    @property
    def parameter(self):
        if np.isinf(self.sigma):
            return bi.Parameter(self.name, bi.Uniform(self.lower, self.upper))
        prior = bi.Normal(self.mean, self.sigma, lower=self.lower, upper=self.upper)
        return bi.Parameter(self.name, prior)

    def log_volume(self):
        """The normaliser of the prior, over sqrt(2 pi)."""
        if np.isinf(self.sigma):
            return np.log((self.upper - self.lower) / np.sqrt(2 * np.pi))
        ends = ((bound - self.mean) / self.sigma for bound in (self.lower, self.upper))
        return np.log(self.sigma) + log_normal_mass(*ends)


class Background:
    """The errors of some points, and the shifts of `count` nuisance parameters, smooth or rough."""

    def __init__(self, rng, points, count, strengths=(0.1, 3)):
        self.errors = log_between(rng, 0.01, 100) * rng.uniform(0.7, 1.4, points)
        index, x = np.arange(count), np.linspace(0, 1, points)[:, None]
        if rng.random() < 0.6:
            shapes = np.cos(np.pi * index * x + rng.uniform(0, 6, count)) / (1 + index)
        else:
            shapes = rng.normal(size=(points, count)) / np.sqrt(max(count, 1))
        self.basis = log_between(rng, *strengths) * self.errors.mean() * shapes
        # The first nuisance parameter is left out, and integrated as an amplitude is.
        rest = self.basis[:, 1:] / self.errors[:, None]
        self._spectrum, vectors = np.linalg.eigh(rest @ rest.T)
        self._rotation = vectors / self.errors[:, None]

    def variances(self, scale):
        return 1 + np.asarray(scale)[..., None] ** 2 * self._spectrum

    def whiten(self, vector, variances):
        flat = np.reshape(vector, (-1, len(self.errors))) @ self._rotation
        return flat.reshape(np.shape(vector)) / np.sqrt(variances)

    def resolution(self, shape):
        """About the error with which the data measure the amplitude of this shape."""
        return 1 / np.linalg.norm(self.whiten(shape, self.variances(1.0)))

    def random_shape(self, rng):
        """A shape whose amplitude is measured to about 1."""
        shape = rng.normal(rng.normal(), 1, len(self.errors))
        return shape * self.resolution(shape)


class Signal(NamedTuple):
    """What a kind of problem adds to the background.

    `terms(*hard)` gives the offset and then each amplitude's column. Each is a list of pairs of a
    factor and a shape, to be summed, so that a grid of two parameters need not hold every vector.
    """

    background: Background
    axes: list
    amplitudes: list
    expected: object
    terms: Callable
    truth: np.ndarray
    #: The amplitudes follow the hard parameters so closely that only their means are reliable.
    thin: bool = False
    #: The width of the nuisance parameters, by the value of the first hard one; and its true value.
    scales: np.ndarray | None = None
    true_scale: float = 1.0


def observe(rng, signal, as_offsets):
    """The observations of a signal, and the factors of their posterior."""
    background, expected = signal.background, signal.expected
    count = background.basis.shape[1]
    pulls = signal.true_scale * rng.normal(size=count)
    y = rng.normal(signal.truth + background.basis @ pulls, background.errors)
    if as_offsets:
        for i, shifts in enumerate(background.basis.T):
            expected = expected + bi.Offset(f"c{i}", shifts)
    elif count:
        width = 1 if signal.scales is None else bi.take(signal.scales, signal.axes[0].parameter)
        expected = expected + background.basis @ bi.Parameter("c", bi.Normal(0, width), count)
    observation = bi.Measurements("y", y, errors=background.errors, expected=expected)
    first = "c0" if as_offsets else "c[0]"
    return [observation], [Integral(signal.axes, lambda *h: _likelihood(signal, y, first, h))]


def _likelihood(signal, y, first, hard):
    background, amplitudes = signal.background, list(signal.amplitudes)
    scale = 1.0 if signal.scales is None else signal.scales[np.asarray(hard[0], int)]
    offset, *columns = signal.terms(*hard)
    residual = [(1, y), *((-factor, shape) for factor, shape in offset)]
    for amplitude, column in zip(amplitudes, columns, strict=True):
        if amplitude.mean:
            residual += [(-amplitude.mean * factor, shape) for factor, shape in column]
    precisions = [amplitude.sigma**-2.0 for amplitude in amplitudes]
    log = -sum(amplitude.log_volume() for amplitude in amplitudes)
    if background.basis.size:
        amplitudes.append(Amplitude(first))
        columns.append([(1, background.basis[:, 0])])
        precisions.append(scale**-2.0)
        log = log - np.log(scale)

    variances = background.variances(scale)
    vectors = [
        [(factor, background.whiten(shape, variances)) for factor, shape in vector]
        for vector in (*columns, residual)
    ]
    last = len(columns)
    matrix = {(i, j): _dot(vectors[i], vectors[j]) for j in range(last + 1) for i in range(j + 1)}
    for i, precision in enumerate(precisions):
        matrix[i, i] = matrix[i, i] + precision
    for i in range(last):
        log = log - 0.5 * np.log(matrix[i, i])
        matrix = _sweep(matrix, i)
    log = log - 0.5 * matrix[last, last]
    log = log - 0.5 * np.log(2 * np.pi * variances * background.errors**2).sum(-1)
    for i, amplitude in enumerate(amplitudes):
        if amplitude.bounded:
            mean, sigma = amplitude.mean + matrix[i, last], np.sqrt(-matrix[i, i])
            log = log + log_normal_mass(
                (amplitude.lower - mean) / sigma, (amplitude.upper - mean) / sigma
            )
    return log, lambda masses, order: _marginals(signal, amplitudes, matrix, masses, order)


def _dot(first, second):
    return sum(f * g * np.vecdot(u, v) for f, u in first for g, v in second)


def _sweep(matrix, k):
    """The sweep operator (Goodnight 1979) on the upper half of a symmetric matrix.

    Once all amplitudes are swept, the matrix holds minus their covariance, their means in the
    last column, and the least chi-squared in the corner.
    """
    inverse = 1 / matrix[k, k]

    def row(i):
        return matrix[min(i, k), max(i, k)]

    def entry(i, j):
        if k in (i, j):
            return -inverse if i == j else matrix[i, j] * inverse
        return matrix[i, j] - row(i) * inverse * row(j)

    return {pair: entry(*pair) for pair in matrix}


def _marginals(signal, amplitudes, matrix, masses, order):
    kept = masses > NEGLIGIBLE
    weights, last = masses[kept], len(amplitudes)
    matrix = {pair: np.broadcast_to(value, kept.shape)[kept] for pair, value in matrix.items()}
    means = [amplitude.mean + matrix[i, last] for i, amplitude in enumerate(amplitudes)]
    sigmas = [np.sqrt(-matrix[i, i]) for i in range(last)]
    cut = next((i for i, amplitude in enumerate(amplitudes) if amplitude.bounded), None)
    if cut is None:
        return {
            amplitude.name: Normals.merged(weights, means[i], sigmas[i], step=0.5 / order)
            for i, amplitude in enumerate(amplitudes)
        }

    # The others are not normal once one amplitude is cut, but their regression on it still holds.
    bounds = amplitudes[cut].lower, amplitudes[cut].upper
    mean, variance = truncated_moments(means[cut], sigmas[cut], *bounds)
    found = {}
    for i, amplitude in enumerate(amplitudes):
        slope = matrix[min(i, cut), max(i, cut)] / matrix[cut, cut]
        found[amplitude.name] = Moments.of_mixture(
            weights,
            means[i] + slope * (mean - means[cut]),
            sigmas[i] ** 2 + slope**2 * (variance - sigmas[cut] ** 2),
        )
    if len(signal.axes) == 1 and not signal.thin:
        found[amplitudes[cut].name] = Normals(weights, means[cut], sigmas[cut], *bounds)
    return found
