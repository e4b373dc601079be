"""A weighted sample in independent batches, and the errors that follow from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesinf.spec.arrays import Array

#: With this many, an error is itself good to 13 %.
BATCHES = 32
# With this many terms in the error, five errors hold all that batches can miss together by chance.
_EDGE_TERMS = 2.5
# A sum rests on rare terms if one of them is more than this share of it.
_RARE_TERM = 0.01
# A quantile's slope is taken over so many errors to each side. Within fewer, the few points of a
# tail can crowd together by chance, and make the error far too small.
_SLOPE_ERRORS = 4


def batch_error(deviations: Array) -> Array:
    """The error of a mean over batches, from each batch's deviation along the first axis."""
    return np.std(deviations, axis=0, ddof=1) / np.sqrt(BATCHES)


def largest_terms(terms: Array) -> Array:
    """The eight largest along the first axis."""
    return np.partition(terms, -8, axis=0)[-8:] if len(terms) > 8 else terms


def with_rare_terms(error: Array, largest: Array, total: Array) -> Array:
    """The error of a sum of positive terms, of which the `largest_terms` may be much.

    Then a larger one may yet be undrawn, and the batches would not scatter for it.
    """
    error = np.maximum(error, largest.max(0))
    return np.hypot(error, largest.sum(0) * (largest.max(0) > _RARE_TERM * total))


@dataclass(frozen=True)
class Sample:
    """Points of a posterior.

    A batch is a stretch of a chain, or one randomisation of a quasi-random sequence. Either way
    the batches are independent, so their scatter gives the error of anything.

    Attributes:
        x: The points, one a row.
        log_weights: Their weights, up to a constant.
        batch: The batch of each.
    """

    x: Array
    log_weights: Array
    batch: Array

    @classmethod
    def of_chains(cls, x: Array) -> "Sample":
        count = x.shape[0] * x.shape[1]
        batch = np.arange(count) * BATCHES // count
        return cls(x.reshape(count, x.shape[2]), np.zeros(count), batch)

    @cached_property
    def weights(self) -> Array:
        weights = np.exp(self.log_weights - self.log_weights.max())
        return weights / weights.sum()

    @property
    def log_total(self) -> float:
        """The logarithm of the sum of the weights, as they were given."""
        return float(self.log_weights.max() - np.log(self.weights.max()))

    @cached_property
    def shares(self) -> Array:
        """The weight of each batch, with a mean of 1."""
        return self.by_batch(np.ones(len(self.x)))

    def by_batch(self, values: Array) -> Array:
        """Each batch's own estimate of the weighted sum."""
        return BATCHES * np.bincount(self.batch, self.weights * values, BATCHES)

    def mean(self, values: Array) -> tuple[float, float]:
        """A posterior mean and its error."""
        # About one of the values, so that a narrow peak far from 0 keeps its digits.
        origin = values[self.weights.argmax()]
        mean = self.weights @ (values - origin)
        residuals = values - origin - mean
        terms, error = self.weights * np.abs(residuals), batch_error(self.by_batch(residuals))
        error = with_rare_terms(error, largest := largest_terms(terms), terms.sum())
        # Evenly spaced batches can agree by chance, and all miss a few terms at a region's edge.
        return origin + mean, float(np.hypot(error, _EDGE_TERMS * largest.min()))

    def resampled(self, count: int, rng: np.random.Generator) -> Array:
        """The indices of equally weighted draws, in random order."""
        places = (np.arange(count) + rng.random()) / count
        chosen = np.searchsorted(np.cumsum(self.weights), places).clip(max=len(self.x) - 1)
        return rng.permutation(chosen)


class Ranked:
    """One quantity of a sample, sorted: its cumulative distribution and its quantiles."""

    def __init__(self, sample: Sample, values: Array) -> None:
        order = np.argsort(values)
        self.values, self.weights = values[order], sample.weights[order]
        self.batch, self.shares = sample.batch[order], sample.shares
        self.levels = np.cumsum(self.weights) - self.weights / 2

    def value_at(self, level: Array | float) -> Array:
        return np.asarray(np.interp(level, self.levels, self.values))

    def deviations(self, level: float) -> Array:
        """How far each batch alone would move a quantile."""
        end = np.searchsorted(self.levels, level)
        below = BATCHES * np.bincount(self.batch[:end], self.weights[:end], BATCHES)
        excess = below - below.mean() * self.shares
        least = _SLOPE_ERRORS * float(batch_error(excess))
        reach = max(0.1 * min(level, 1 - level), least)
        # The slope is taken on the narrowest reach that the error allows, since next to a gap
        # between two modes a wide one would see the gap.
        slopes = []
        for step in reach, max(reach / 10, least):
            low, high = max(level - step, 0), min(level + step, 1)
            slopes.append((self.value_at(high) - self.value_at(low)) / (high - low))
        return -excess * (slopes[0] if slopes[0] < 2 * slopes[1] < 4 * slopes[0] else slopes[1])

    def quantile(self, level: float) -> tuple[float, float]:
        """A quantile and its error."""
        # Evenly spaced batches can all agree by chance, so the spacing of the points counts too.
        place = np.searchsorted(self.levels, level)
        near = self.values[max(place - 16, 0) : place + 16]
        spacing = np.median(np.diff(near[:: max(len(near) // 4, 1)])) / max(len(near) // 4, 1)
        error = np.hypot(batch_error(self.deviations(level)), 1.5 * spacing)
        return float(self.value_at(level)), float(error)

    @cached_property
    def atoms(self) -> tuple[Array, Array]:
        """The distinct values and their probabilities."""
        first = np.flatnonzero(np.diff(self.values, prepend=-np.inf))
        return self.values[first], np.add.reduceat(self.weights, first)

    def heaviest_atom(self) -> tuple[float, float] | None:
        """The most probable value, with no error, if the quantity is discrete at least in part."""
        values, masses = self.atoms
        if masses.max() < 0.05 and len(values) > len(self.values) / 20:
            return None
        return float(values[masses.argmax()]), 0.0

    def shortest_of_atoms(self, level: float) -> list[tuple[float, float]]:
        values, masses = self.atoms
        through = np.cumsum(masses)
        last = np.searchsorted(through, through - masses + level - 1e-12)
        first = np.flatnonzero(last < len(values))
        held = through[last[first]] - (through - masses)[first]
        best = first[np.lexsort((-held, values[last[first]] - values[first]))[0]]
        return [(values[best], 0.0), (values[last[best]], 0.0)]

    def regions_of_atoms(self, level: float) -> list[list[tuple[float, float]]]:
        values, masses = self.atoms
        order = np.argsort(-masses)
        chosen = np.sort(order[: np.searchsorted(np.cumsum(masses[order]), level - 1e-12) + 1])
        runs = np.split(chosen, np.flatnonzero(np.diff(chosen) > 1) + 1)
        return [[(values[run[0]], 0.0), (values[run[-1]], 0.0)] for run in runs]

    def limit_error(self) -> float:
        """The larger relative error of the two 95 % limits; one near 0 is set against the width."""
        (lower, lower_error), (upper, upper_error) = self.quantile(0.05), self.quantile(0.95)
        if (width := upper - lower) == 0:
            return 0.0
        return max(
            lower_error / max(abs(lower), width / 2), upper_error / max(abs(upper), width / 2)
        )


@dataclass(frozen=True)
class Integral:
    """The logarithm of an integral, with each batch's deviation from it."""

    log: float
    deviations: Array

    @property
    def error(self) -> float:
        # The bridge is exact for a normal posterior, and then only rounding is left.
        return float(batch_error(self.deviations)) + 1e-12 * abs(self.log)
