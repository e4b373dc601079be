"""The regions that hold most of a weighted sample of two variables."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.special import ndtr

from bayesinf.report.figures.canvas import Array
from bayesinf.report.figures.densities import Density

LEVELS = (0.95, 0.6827)
_SCORES = np.linspace(-3.5, 3.5, 29)
_BINS, _REACH = 140, 5.0


@dataclass(frozen=True)
class Variable:
    """One row and column. `title` is TeX of our own."""

    values: Array
    density: Density
    interval: tuple[float, float]
    unit: str
    title: str

    @property
    def span(self) -> Array:
        x = self.density.x
        margin = (np.diff(x).min() if len(x) > 1 else 1) / 2 if self.density.discrete else 0
        return x[[0, -1]] + np.array([-margin, margin])

    def _linear(self, x: Array) -> Array:
        return np.log(np.maximum(x, 1e-300)) if self.density.log else x

    def place(self, x: Array) -> Array:
        """Where values lie along its axis, from 0 to 1."""
        ends = self._linear(self.span)
        return (self._linear(x) - ends[0]) / np.ptp(ends)

    def value_at(self, place: Array) -> Array:
        ends = self._linear(self.span)
        linear = ends[0] + place * np.ptp(ends)
        return np.exp(linear) if self.density.log else linear

    def spread(self, rng: np.random.Generator) -> Array:
        """The places of its points. A discrete value is given a width."""
        places = self.place(self.values)
        if self.density.discrete:
            places = places + self._half_width * rng.uniform(-1, 1, len(places))
        return places

    @property
    def _half_width(self) -> float:
        return 0.8 * self.place(self.density.x[0])

    def height(self, place: Array) -> Array:
        """Its marginal, in any scale."""
        knots, heights = self.place(self.density.x), self.density.heights(self.density.log)
        if not self.density.discrete:
            return np.interp(place, knots, heights / heights.max(), 0, 0)
        nearest = np.searchsorted(knots, place - self._half_width).clip(max=len(knots) - 1)
        return heights[nearest] * (np.abs(place - knots[nearest]) <= self._half_width)


def regions(x: Variable, y: Variable, weights: Array, effective: float) -> tuple[Array, ...]:
    """A grid, the density on it, and the heights whose contours hold LEVELS of the weight.

    The density is the two marginals times their copula. Only the copula is smoothed, in normal
    scores, so that skew, bounds and gaps stay as sharp as the marginals have them.
    """
    rng = np.random.default_rng(0)
    points = x.spread(rng), y.spread(rng)
    # Each knot is a mean of nearby quantiles, whose noise would put wiggles in a thin ridge.
    nearby = ndtr(_SCORES[:, None] + np.linspace(-0.25, 0.25, 33))
    tables = [_quantiles(values, nearby, weights).mean(1) for values in points]

    def scores(*pair: Array) -> list[Array]:
        return [np.interp(p, table, _SCORES) for p, table in zip(pair, tables, strict=True)]

    a, b = scores(*points)
    slope, rest = _regression(a, b, weights)
    rest = max(rest, 0.01)
    # The width given to a discrete value is noise, with no detail to resolve.
    effective = 500 if x.density.discrete or y.density.discrete else effective
    smooth = _smoothed(np.array([a, (b - slope * a) / rest]), weights, effective)

    def height(u: Array, v: Array) -> Array:
        a, b = scores(u, v)
        copula = _at(smooth, np.array([a, (b - slope * a) / rest])) * np.exp((a**2 + b**2) / 2)
        return copula * x.height(u) * y.height(v)

    grid = _grid(*points, weights)
    heights = height(*grid)
    levels = _quantiles(height(*points), 1 - np.array(LEVELS), weights)
    levels = np.append(levels, levels[-1]) + heights.max() * np.array([1e-9, 2e-9, 2])
    return x.value_at(grid[0]), y.value_at(grid[1]), heights, levels


def _smoothed(z: Array, weights: Array, effective: float) -> Array:
    """A kernel density on the grid, with the width by which one half best foretells the other."""
    usual, half = 1.3 * effective ** (-1 / 6), len(weights) // 2
    trials = []
    for width in usual, usual / 2, usual / 4:
        # The points are drawn in by as much as the kernel will spread them.
        shrink, box = np.hypot(1, width), [(-_REACH, _REACH)] * 2
        counts = [
            np.histogram2d(*z[:, part] / shrink, _BINS, box, weights=weights[part])[0]
            for part in (slice(half), slice(half, None))
        ]
        one, other = (gaussian_filter(c, width / shrink * _BINS / 2 / _REACH) for c in counts)
        score = np.average(np.log(_at(one, z[:, half:]) + 1e-6), weights=weights[half:])
        # Half the points would choose a rougher curve than the eye wants, if it gains little.
        trials.append((score + 0.02 * np.log(width), one + other))
    return max(trials, key=lambda trial: trial[0])[1]


def _at(table: Array, z: Array) -> Array:
    return map_coordinates(table, (z + _REACH) * _BINS / 2 / _REACH - 0.5, order=1)


def _quantiles(values: Array, levels: Array, weights: Array) -> Array:
    return np.quantile(values, levels, weights=weights, method="inverted_cdf")


def _regression(u: Array, v: Array, weights: Array) -> tuple[float, float]:
    """The slope of v against u, and the sigma that remains."""
    (uu, uv), (_, vv) = np.cov(u, v, aweights=weights, ddof=0)
    slope = uv / (uu or 1)
    return slope, np.sqrt(max(vv - slope * uv, 1e-6 * vv, 1e-12))


def _grid(u: Array, v: Array, weights: Array) -> tuple[Array, Array]:
    """Points across the panel; or along a ridge, if that is too thin to fall on them otherwise."""
    shown = (np.abs(u - 0.5) < 0.5) & (np.abs(v - 0.5) < 0.5)
    across, up = np.meshgrid(*[np.linspace(0, 1, 150)] * 2)
    slope, rest = _regression(u[shown], v[shown], weights[shown])
    if rest > 0.02:
        return across, up
    middle = np.average(v[shown] - slope * u[shown], weights=weights[shown])
    return across, middle + slope * across + 10 * max(rest, 3e-4) * (up - 0.5)
