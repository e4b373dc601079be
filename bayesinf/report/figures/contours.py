"""The smallest regions that hold given shares of a weighted sample of two continuous variables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from contourpy import contour_generator
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.special import ndtr, ndtri

from bayesinf.report.figures.canvas import Array
from bayesinf.report.figures.densities import Density

# In normal scores: the step between knots, the size of a bin, and the bins' reach past the knots.
_STEP, _BIN, _MARGIN = 0.25, 0.07, 1.5
# Each axis of the grid has so many even steps, and as many that follow the quantiles.
_GRID = 120
# A ridge that is thinner than this share of its panel gets a grid that runs along it.
_THIN = 0.02


def outskirts(levels: Sequence[float]) -> float:
    """The probability in each tail of a marginal that no region at these levels reaches."""
    return min(1e-4, (1 - max(levels)) / 100)


@dataclass(frozen=True)
class Coordinate:
    """One variable at the points of a sample, with its marginal out to the `outskirts`.

    Attributes:
        per_log: Whether the regions are to be the smallest in its logarithm.
    """

    values: Array
    density: Density
    per_log: bool

    def _linear(self, x: Array) -> Array:
        return np.log(np.maximum(x, 1e-300)) if self.density.log else x

    def place(self, x: Array) -> Array:
        """Where values lie along its range, from 0 to 1."""
        ends = self._linear(self.density.x[[0, -1]])
        return (self._linear(x) - ends[0]) / np.ptp(ends)

    def value_at(self, place: Array) -> Array:
        ends = self._linear(self.density.x[[0, -1]])
        linear = ends[0] + place * np.ptp(ends)
        return np.exp(linear) if self.density.log else linear

    def height(self, place: Array) -> Array:
        """Its marginal, in any scale."""
        heights = self.density.heights(self.per_log)
        return np.interp(place, self.place(self.density.x), heights / heights.max(), 0, 0)


@dataclass(frozen=True)
class Regions:
    """A density on a grid, and for each level the height whose contour holds that share."""

    x: Array
    y: Array
    heights: Array
    thresholds: Array

    @cached_property
    def polygons(self) -> list[list[Array]]:
        """For each level, closed outlines. They run anticlockwise, and round a hole clockwise."""
        tracer = contour_generator(self.x, self.y, self.heights, fill_type="OuterOffset")
        return [
            [
                outline
                for points, offsets in zip(*tracer.filled(height, np.inf), strict=True)
                for outline in np.split(np.asarray(points), np.asarray(offsets)[1:-1])
            ]
            for height in self.thresholds
        ]

    @property
    def corners(self) -> Array:
        """Points that the axes must hold, one a row."""
        return np.vstack([np.empty((0, 2)), *(p for each in self.polygons for p in each)])


class JointDensity:
    """The two marginals times their copula, in any scale.

    Only the copula is smoothed, in normal scores, so that skew, bounds and gaps stay as sharp as
    the marginals have them.
    """

    def __init__(
        self,
        x: Coordinate,
        y: Coordinate,
        weights: Array,
        effective: float,
        levels: Sequence[float],
    ) -> None:
        self.x, self.y, self.weights, self.levels = x, y, weights, np.array(levels)
        self.points = x.place(x.values), y.place(y.values)
        steps = int(-ndtri(outskirts(levels)) / _STEP)
        self._knots = _STEP * np.arange(-steps, steps + 1)
        self._reach = self._knots[-1] + _MARGIN
        # Each knot is a mean of nearby quantiles, whose noise would put wiggles in a thin ridge.
        nearby = ndtr(self._knots[:, None] + np.linspace(-_STEP, _STEP, 33))
        self._tables = [_quantiles(values, nearby, weights).mean(1) for values in self.points]
        a, b = self._scores(*self.points)
        self._slope, rest = _regression(a, b, weights)
        self._rest = max(rest, 0.01)
        self._smooth = self._smoothed(self._whitened(a, b), effective)

    def _scores(self, *places: Array) -> list[Array]:
        return [np.interp(p, t, self._knots) for p, t in zip(places, self._tables, strict=True)]

    def _whitened(self, a: Array, b: Array) -> Array:
        return np.array([a, (b - self._slope * a) / self._rest])

    def _at(self, table: Array, z: Array) -> Array:
        return map_coordinates(table, (z / self._reach + 1) * len(table) / 2 - 0.5, order=1)

    def _smoothed(self, z: Array, effective: float) -> Array:
        """A kernel density in bins, with the width by which one half best foretells the other."""
        usual, half = 1.3 * effective ** (-1 / 6), len(weights := self.weights) // 2
        bins, box = round(2 * self._reach / _BIN), [(-self._reach, self._reach)] * 2
        trials = []
        for width in usual, usual / 2, usual / 4:
            # The points are drawn in by as much as the kernel will spread them.
            shrink = np.hypot(1, width)
            counts = [
                np.histogram2d(*z[:, part] / shrink, bins, box, weights=weights[part])[0]
                for part in (slice(half), slice(half, None))
            ]
            one, other = (gaussian_filter(c, width / shrink / _BIN, truncate=6) for c in counts)
            score = np.average(np.log(self._at(one, z[:, half:]) + 1e-6), weights=weights[half:])
            # Half the points would choose a rougher curve than the eye wants, if it gains little.
            trials.append((score + 0.02 * np.log(width), one + other))
        return max(trials, key=lambda trial: trial[0])[1]

    def _height(self, u: Array, v: Array) -> Array:
        a, b = self._scores(u, v)
        copula = self._at(self._smooth, self._whitened(a, b)) * np.exp((a**2 + b**2) / 2)
        return copula * self.x.height(u) * self.y.height(v)

    def points_outside(self) -> float:
        """How many equal points those beyond the outermost contour are worth."""
        heights = self._height(*self.points)
        weights = self.weights[heights <= _quantiles(heights, 1 - self.levels.max(), self.weights)]
        return float(weights.sum() ** 2 / (weights @ weights))

    def regions(self) -> Regions:
        heights = self._height(*(grid := self._grid()))
        thresholds = _quantiles(self._height(*self.points), 1 - self.levels, self.weights)
        # A contour at 0 would take in the whole grid.
        thresholds = np.maximum(thresholds, 1e-30 * heights.max())
        return Regions(self.x.value_at(grid[0]), self.y.value_at(grid[1]), heights, thresholds)

    def _grid(self) -> tuple[Array, Array]:
        """Points across the range; or along a ridge, if that is too thin to fall on them."""
        (u, v), weights = self.points, self.weights
        levels = ndtr(np.linspace(self._knots[0], self._knots[-1], _GRID // 2))
        levels = np.append(levels, np.linspace(0, 1, _GRID // 2)[1:-1])

        def steps(values: Array, start: float, stop: float) -> Array:
            dense = _quantiles(values, levels, weights).clip(start, stop)
            return np.union1d(np.linspace(start, stop, _GRID), dense)

        shown = (np.abs(u - 0.5) < 0.5) & (np.abs(v - 0.5) < 0.5)
        slope, rest = _regression(u[shown], v[shown], weights[shown])
        if rest > _THIN or rest > 0.5 * _regression(0 * u[shown], v[shown], weights[shown])[1]:
            across, up = np.meshgrid(steps(u, 0, 1), steps(v, 0, 1))
            return across, up
        above = v - slope * u
        start, stop = _quantiles(above, levels[[0, _GRID // 2 - 1]], weights)
        margin = max(rest, 3e-4)
        across, up = np.meshgrid(steps(u, 0, 1), steps(above, start - margin, stop + margin))
        return across, slope * across + up


def _quantiles(values: Array, levels: Array, weights: Array) -> Array:
    return np.quantile(values, levels, weights=weights, method="inverted_cdf")


def _regression(u: Array, v: Array, weights: Array) -> tuple[float, float]:
    """The slope of v against u, and the sigma that remains."""
    (uu, uv), (_, vv) = np.cov(u, v, aweights=weights, ddof=0)
    slope = uv / (uu or 1)
    return slope, np.sqrt(max(vv - slope * uv, 1e-6 * vv, 1e-12))
