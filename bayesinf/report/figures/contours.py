"""The smallest regions that hold given shares of a weighted sample of two continuous variables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from contourpy import contour_generator
from matplotlib.path import Path
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.special import ndtr, ndtri

from bayesinf.report.figures.canvas import Array, quantiles
from bayesinf.report.figures.densities import Density

# In normal scores: the size of a bin, and how far the bins go past the outskirts.
_BIN, _MARGIN = 0.07, 1.5
# Scores run off to infinity at a bound, so the copula is held constant near each end, over this
# share of the central interval's length.
_EDGE = 0.03
# It is never held within this many sigmas of the middle.
_NEAREST = 2.0
# Each axis of the grid has this many even steps, and as many that follow the quantiles.
_GRID = 120
# A ridge that is thinner than this share of its panel gets a grid that runs along it.
_THIN_RIDGE = 0.02
# More effective points than this do not narrow the widest kernel, which the tails depend on.
_MOST_EFFECTIVE = 12_000
# Detail counts once its power is this many times that of the noise.
_SIGNAL_TO_NOISE = 2.5
# A piece of a region is noise if it holds less than this share of what the region leaves out.
_SPECK = 0.01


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
        """Its marginal."""
        heights = self.density.heights(self.per_log)
        return np.interp(place, self.place(self.density.x), heights, 0, 0)

    def scores(self, most: float) -> tuple[Array, Array]:
        """Rising places, and the values of a unit normal that have the same probabilities."""
        knots = self.place(self.density.x)
        places = np.interp(np.arange(0, len(knots) - 0.9, 0.25), np.arange(len(knots)), knots)
        heights = np.interp(places, knots, self.density.heights(self.density.log))
        masses = (heights[1:] + heights[:-1]) * np.diff(places)
        masses /= masses.sum()
        below, above = np.append(0, masses.cumsum()), np.append(masses[::-1].cumsum()[::-1], 0)
        return places, np.where(below < above, ndtri(below), -ndtri(above)).clip(-most, most)


class JointDensity:
    """The two marginals times their copula, times the weight of the points.

    Only the copula is smoothed, in normal scores, so that skew, bounds and gaps stay as sharp as
    the marginals have them.
    """

    def __init__(
        self,
        x: Coordinate,
        y: Coordinate,
        weights: Array,
        effective: float,
        tail: float,
    ) -> None:
        self.x, self.y, self.weights = x, y, weights
        self.points = x.place(x.values), y.place(y.values)
        self._sigmas = float(-ndtri(tail))
        self._reach = self._sigmas + _MARGIN
        self._ends = np.array([tail / 10, 1 - tail / 10])
        self._box = [quantiles(places, self._ends, weights) for places in self.points]
        self._tables = x.scores(self._reach), y.scores(self._reach)
        a, b = self._scores(*self.points)
        self._slope, rest = _regression(a, b, weights)
        # A minor peak may lie far off the ridge, and must still fall in the bins.
        furthest = float(quantiles(np.abs(b - self._slope * a), np.array(1 - 10 * tail), weights))
        self._rest = max(rest, furthest / self._sigmas, 0.01)
        self._smooth = self._smoothed(self._whitened(a, b), effective)

    def _scores(self, *places: Array) -> list[Array]:
        return [np.interp(p, *table) for p, table in zip(places, self._tables, strict=True)]

    def _whitened(self, a: Array, b: Array) -> Array:
        return np.array([a, (b - self._slope * a) / self._rest])

    def _at(self, table: Array, z: Array) -> Array:
        return map_coordinates(table, (z / self._reach + 1) * len(table) / 2 - 0.5, order=1)

    def _smoothed(self, z: Array, effective: float) -> Array:
        """A kernel density in bins. Narrower kernels add the detail that stands out of their noise.

        That is a local Wiener filter, which follows a thin ridge and leaves the tails smooth.
        """
        weights = self.weights / self.weights.sum()
        worth = min(1, effective * (weights @ weights))
        usual = 1.3 * min(worth / (weights @ weights), _MOST_EFFECTIVE) ** (-1 / 6)
        bins, box = round(2 * self._reach / _BIN), [(-self._reach, self._reach)] * 2

        def blurred(masses: Array, width: float) -> Array:
            # The points are drawn in by as much as the kernel will spread them.
            shrink = np.hypot(1, width)
            counts = np.histogram2d(*z / shrink, bins, box, weights=masses)[0]
            return gaussian_filter(counts, width / shrink / _BIN, truncate=6)

        found = blurred(weights, usual)
        for width in usual / 2, usual / 4:
            detail = blurred(weights, width) - found
            noise = blurred(weights**2 / worth, usual) / (4 * np.pi * (width / _BIN) ** 2)
            power = gaussian_filter(detail**2 / (noise + 1e-300), usual / _BIN)
            found += detail * (1 - _SIGNAL_TO_NOISE / np.maximum(power, _SIGNAL_TO_NOISE))
        return found

    def height(self, x: Array, y: Array) -> Array:
        u, v = self.x.place(x), self.y.place(y)
        a, b = map(_held_at_edges, self._scores(u, v), self._tables)
        copula = self._at(self._smooth, self._whitened(a, b)) * np.exp((a**2 + b**2) / 2)
        # A kernel spreads past the steep side of a marginal, where the sample has nothing.
        for places, (low, high) in zip((u, v), self._box, strict=True):
            copula *= (places >= low) & (places <= high)
        return copula / self._rest * self.x.height(u) * self.y.height(v) * self.weights.sum()

    def _steps(self, values: Array, start: float, stop: float, count: int) -> Array:
        """So many even steps, and as many that follow the quantiles."""
        levels = ndtr(np.linspace(-self._sigmas, self._sigmas, count // 2))
        levels = np.append(levels, np.linspace(0, 1, count // 2)[1:-1])
        # Knots just beyond the sample keep a contour from running on to the next even step.
        beyond = quantiles(values, self._ends, self.weights) + np.array([-1e-6, 1e-6])
        dense = np.append(quantiles(values, levels, self.weights), beyond).clip(start, stop)
        return np.union1d(np.linspace(start, stop, count), dense)

    def knots(self, count: int) -> tuple[Array, Array]:
        """Values along each axis."""
        u, v = (self._steps(places, 0, 1, count) for places in self.points)
        return self.x.value_at(u), self.y.value_at(v)

    def along_ridge(self) -> tuple[Array, Array] | None:
        """A grid that follows a ridge, if that is too thin to fall on the knots."""
        (u, v), weights = self.points, self.weights
        shown = (np.abs(u - 0.5) < 0.5) & (np.abs(v - 0.5) < 0.5)
        slope, rest = _regression(u[shown], v[shown], weights[shown])
        if (
            rest > _THIN_RIDGE
            or rest > 0.5 * _regression(0 * u[shown], v[shown], weights[shown])[1]
        ):
            return None
        above, margin = v - slope * u, max(rest, 3e-4)
        start, stop = quantiles(above, ndtr(self._sigmas * np.array([-1, 1])), weights)
        across, up = np.meshgrid(
            self._steps(u, 0, 1, _GRID), self._steps(above, start - margin, stop + margin, _GRID)
        )
        return self.x.value_at(across), self.y.value_at(slope * across + up)


@dataclass(frozen=True)
class Regions:
    """The smallest regions at some levels.

    Attributes:
        polygons: For each level, closed outlines. They run anticlockwise, and round a hole
            clockwise.
        points_outside: How many equal points those beyond the outermost region are worth.
    """

    polygons: list[list[Array]]
    points_outside: float

    @property
    def corners(self) -> Array:
        """Points that the axes must hold, one a row."""
        return np.vstack([np.empty((0, 2)), *(p for each in self.polygons for p in each)])


def regions(parts: Sequence[JointDensity], levels: Sequence[float]) -> Regions:
    """Of the sum of some densities. Each contour is at the height that leaves its share inside."""
    points = np.hstack([[part.x.values, part.y.values] for part in parts])
    weights = np.concatenate([part.weights for part in parts])
    if len(parts) > 1 or (grid := parts[0].along_ridge()) is None:
        knots = zip(*(part.knots(_GRID // (1 + len(parts) // 3)) for part in parts), strict=True)
        x, y = np.meshgrid(*(np.unique(np.concatenate(each)) for each in knots))
        grid = x, y
    heights, at_points = (np.sum([p.height(*at) for p in parts], axis=0) for at in (grid, points))
    # A contour at 0 would take in the whole grid.
    thresholds = np.maximum(
        quantiles(at_points, 1 - np.array(levels), weights), 1e-30 * heights.max()
    )
    # In shares of the range, since the geometry of paths has absolute tolerances.
    origin, scale = np.min(grid, axis=(1, 2)), np.ptp(grid, axis=(1, 2))
    tracer, polygons = contour_generator(*grid, heights, fill_type="OuterOffset"), []
    for level, threshold in zip(levels, thresholds, strict=True):
        outlines, offsets = tracer.filled(threshold, np.inf)[:2]
        pieces = [
            np.split(np.asarray(p), np.asarray(o)[1:-1])
            for p, o in zip(outlines, offsets, strict=True)
        ]
        if len(pieces) > 1:
            paths = [Path((piece[0] - origin) / scale) for piece in pieces]
            held = [weights @ path.contains_points((points.T - origin) / scale) for path in paths]
            least = min(_SPECK * min(level, 1 - level) * weights.sum(), max(held))
            pieces = [piece for piece, mass in zip(pieces, held, strict=True) if mass >= least]
        polygons.append([outline for piece in pieces for outline in piece])
    outer = weights[at_points <= thresholds.min()]
    return Regions(polygons, float(outer.sum() ** 2 / (outer @ outer)))


def _held_at_edges(scores: Array, table: tuple[Array, Array]) -> Array:
    margin = _EDGE * np.ptp(np.interp([-1, 1], *table[::-1]))
    low, high = np.interp([margin, 1 - margin], *table)
    return scores.clip(min(low, -_NEAREST), max(high, _NEAREST))


def _regression(u: Array, v: Array, weights: Array) -> tuple[float, float]:
    """The slope of v against u, and the sigma that remains."""
    (uu, uv), (_, vv) = np.cov(u, v, aweights=weights, ddof=0)
    slope = uv / (uu or 1)
    return slope, np.sqrt(max(vv - slope * uv, 1e-6 * vv, 1e-12))
