"""The density of one quantity, for its mode and its shortest regions.

The sample is binned, and the log density is fitted about each bin by a cubic over the widest
window that still agrees with all narrower ones (Lepski's rule). That follows a sharp peak, a gap
or a hard edge, and averages noise away elsewhere. It is linear in the bins, so each batch's
deviation passes through it.
"""

from functools import cached_property

import numpy as np
from scipy.special import ndtr

from bayesinf.inference.sample import BATCHES, Ranked, batch_error
from bayesinf.spec.arrays import Array

_WINDOWS = (3, 6, 12, 24, 48)
_PEAK_WINDOWS = (4, 8, 14, 22, 32, 45)
_DEGREE = 3
_FEWEST_IN_BIN = 20
# Regions are cut at so many levels. A step between two is a gap if it is so many times the last.
_LEVELS, _GAP = 4000, 5.0
#: Bins go so far into the tails, unless a sample is known to reach further.
SIGMAS = 4.5


class Smoothed:
    """A log density at the centres of bins.

    Attributes:
        centres: The centre of each bin.
        levels: The probability below each centre.
        raw: The log density of each bin, before smoothing.
        noise: Each batch's deviation from that, one batch a row.
        ends: The ends of the support, or of the sample where the support is open.
    """

    def __init__(
        self, ranked: Ranked, support: tuple[float, float], sigmas: float = SIGMAS
    ) -> None:
        self.ranked, self.support = ranked, support
        effective = 1 / (ranked.weights @ ranked.weights)
        count = int(np.clip(effective / 40, 24, 160))
        # Bins of equal probability, and finer ones in the tails while they still hold points.
        outer = ndtr(np.arange(-sigmas, -1.5, 0.1))
        outer = outer[np.diff(outer, append=1) < 1 / count]
        inner = np.linspace(outer[-1], 1 - outer[-1], count)[1:-1]
        levels, last = [], 0
        for level in np.concatenate([outer, inner, 1 - outer[::-1]]):
            rank = int(np.searchsorted(ranked.levels, level))
            if min(rank - last, len(ranked.levels) - rank) >= _FEWEST_IN_BIN:
                levels.append(level)
                last = rank
        edges = np.unique(ranked.value_at(np.array(levels)))
        # An edge that the sample comes up to closes one more bin. It is a bound, or else a wall.
        self.ends, self._end_errors = [], []
        for bound, inward in zip(support, (1, -1), strict=True):
            values, near = ranked.values[::inward], edges[::inward][:4]
            reach = 3 * abs(near[-1] - near[0])
            is_bound = abs(near[0] - bound) < reach
            self.ends.append(bound if is_bound else values[0])
            self._end_errors.append(0.0 if is_bound else abs(values[3] - values[0]))
            if abs(near[0] - self.ends[-1]) < reach:
                edges = np.union1d(edges, self.ends[-1:])
        bins = np.searchsorted(edges, ranked.values)
        cells = np.bincount(
            ranked.batch * (len(edges) + 1) + bins, ranked.weights, BATCHES * (len(edges) + 1)
        )
        cells = cells.reshape(BATCHES, -1) * BATCHES
        mass = np.maximum(cells.mean(0), 1e-300)
        self.centres = (edges[1:] + edges[:-1]) / 2
        self.levels = np.interp(self.centres, ranked.values, ranked.levels)
        raw = np.log(mass[1:-1] / np.diff(edges))
        # The mean density of a sloping bin exceeds that at its centre.
        raw -= np.minimum((np.gradient(raw, self.centres) * np.diff(edges)) ** 2, 1) / 24
        noise = (cells / mass - ranked.shares[:, None])[:, 1:-1]
        # Evenly spaced batches can all agree by chance, while each edge is still uncertain by a
        # few points. Fixed stand-in deviations of that size carry this through all that follows.
        points = np.maximum(np.bincount(bins, minlength=len(mass))[1:-1], 1)
        stand_ins = np.random.default_rng(0).standard_normal(noise.shape)
        noise = noise + stand_ins * 2.5 * np.sqrt(BATCHES) / points
        # Nor is the noise taken to be less than the roughness from bin to bin shows.
        roughness = np.quantile(np.abs(np.diff(raw, 2)) / batch_error(noise)[1:-1], 0.68) / np.sqrt(
            6
        )
        noise *= max(1, roughness)
        self.raw, self.noise, self._mass = raw, noise, mass[1:-1]

    @cached_property
    def _smoothed(self) -> tuple[Array, Array]:
        return _smooth(self.centres, self.raw, self.noise, self._mass)

    @property
    def log_density(self) -> Array:
        return self._smoothed[0]

    @property
    def deviations(self) -> Array:
        """Each batch's deviation from the smoothed log density, one batch a row."""
        return self._smoothed[1]

    @property
    def error(self) -> Array:
        return batch_error(self.deviations)

    def with_tails(self) -> tuple[Array, Array, Array]:
        """Points and log densities, with each tail carried on as it falls, up to its bound.

        The third array is 1 at the points that no narrow bin vouches for.
        """
        x, logs = self.centres, self.log_density
        for inward, bound in zip((1, -1), self.support, strict=True):
            near, heights = self.centres[::inward][:8], self.log_density[::inward][:8]
            span = near[-1] - near[0]
            rise = max(heights[-1] - heights[0], -1.0 if abs(near[0] - bound) < abs(span) else 0.3)
            steps = np.linspace(0, min((near[0] - bound) / span, 30 / max(rise, 0.3)), 40)[1:]
            x, logs = (
                np.append(x, near[0] - span * steps),
                np.append(logs, heights[0] - rise * steps),
            )
        x, first = np.unique(x, return_index=True)
        steep = np.abs(np.gradient(self.log_density)) > 0.5
        known = np.interp(x, self.centres, ~steep & (self.error < 0.3))
        beyond = (x < self.ranked.values[0]) | (x > self.ranked.values[-1])
        return (
            x,
            logs[first],
            np.where(
                beyond | (np.abs(logs[first] - np.interp(x, self.centres, self.log_density)) > 0.5),
                1,
                1 - known,
            ),
        )

    def _peak(self) -> int:
        return int(np.argmax(self.log_density - 2 * self.error))

    @cached_property
    def _is_highest(self) -> Array:
        """Which bins are as high as the peak, as far as can be told."""
        peak = self._peak()
        spread = batch_error(self.deviations[:, [peak]] - self.deviations)
        return self.log_density[peak] - self.log_density <= 3.5 * spread + 1e-3

    def _rises_to(self, side: int) -> bool:
        """Whether the density stays at its highest right up to a bound."""
        peak = self._peak()
        return bool(self._is_highest[slice(peak, None) if side else slice(peak + 1)].all())

    def mode(self) -> tuple[float, float]:
        """The most probable value and its error."""
        peak = self._peak()
        for side in 0, 1:
            if self._rises_to(side):
                # Where the top is level, the mode could be anywhere along it.
                reach = np.abs(self.centres[self._is_highest] - self.ends[side]).max()
                return self.ends[side], reach / 2
        windows = [slice(max(peak - reach, 0), peak + reach + 1) for reach in _PEAK_WINDOWS]
        tops = [
            _top(self.centres[w], self.raw[w], self.noise[:, w], self._mass[w]) for w in windows
        ]
        fitting = [top for top in tops if top is not None][-3:]
        if fitting and any(tops[3:]):
            # The widest window that fits may still be biased by more than its own error.
            (value, error), (widest, _) = fitting[0], fitting[-1]
            return value, np.hypot(error, value - widest)
        # With no clear top, it lies somewhere in the stretch that is as high as the peak.
        noise = np.median(batch_error(self.noise)[windows[1]])
        averaged = np.convolve(np.pad(self.raw, 3, "edge"), np.ones(7) / 7, "valid")
        level = averaged >= averaged[peak] - 2 * noise
        stretch = next(
            run
            for run in np.split(np.arange(len(level)), np.flatnonzero(np.diff(level)) + 1)
            if peak in run
        )
        spread = max(self.centres[stretch].std(), np.gradient(self.centres)[peak])
        return fitting[0][0] if fitting else self.centres[stretch].mean(), spread

    def _quantile(self, level: float, shift: Array | float = 0.0) -> tuple[float, float]:
        """A quantile whose level is itself uncertain, by `shift` in each batch."""
        if level <= 0 or level >= 1:
            return self.ends[int(level >= 1)], self._end_errors[int(level >= 1)]
        value, least = self.ranked.quantile(level)
        density = np.exp(np.interp(value, self.centres, self.log_density))
        error = batch_error(self.ranked.deviations(level) + shift / density)
        # Where the sample is very precise, it is the bins that limit us.
        binning = 0.02 * np.interp(value, self.centres, np.gradient(self.centres)) * np.any(shift)
        return value, float(np.hypot(max(error, least), binning))

    def _jackknifed(self) -> Array:
        """The log density, and then the same without each batch in turn."""
        return np.vstack([self.log_density, self.log_density - self.deviations / (BATCHES - 1)])

    def shortest(self, level: float) -> list[tuple[float, float]]:
        """The ends of the shortest interval, each with its error."""
        starts = np.linspace(0, 1 - level, 201)
        lower, upper = self.ranked.value_at(starts), self.ranked.value_at(starts + level)
        lower[0], upper[-1] = self.ends
        rough = int(np.argmin(upper - lower))
        found = []
        # Widths hardly vary near their minimum. That both ends are equally dense is far sharper.
        for curve in self._jackknifed():
            excess = _extended(lower, self.centres, curve) - _extended(upper, self.centres, curve)
            padded = np.concatenate([[-np.inf], excess, [np.inf]])
            rises = np.flatnonzero((padded[:-1] < 0) & (padded[1:] >= 0))
            i = rises[np.argmin(np.abs(rises - rough))]
            pair = slice(max(i - 1, 0), i + 1)
            found.append(float(np.interp(0, excess[pair], starts[pair])))
        start, shift = found[0], (found[0] - np.array(found[1:])) * (BATCHES - 1)
        end = 1.0 if start >= starts[-1] else start + level
        return [self._quantile(start, shift), self._quantile(end, shift)]

    def regions(self, level: float) -> list[list[tuple[float, float]]]:
        """The pieces of the shortest region, each as two ends with their errors."""
        grid = (np.arange(_LEVELS) + 0.5) / _LEVELS
        x = self.ranked.value_at(grid)
        steps = np.pad(np.diff(x), 2, "edge")
        # An end that lies next to an empty stretch stays on its own side of it.
        is_before_gap, is_after_gap = (
            steps[1:-1] > _GAP * near for near in (steps[:-2], steps[2:])
        )

        def edges(curve: Array) -> Array:
            height = _extended(x, self.centres, curve)
            inside = np.pad(height >= np.quantile(height, 1 - level), 1)
            places = np.flatnonzero(np.diff(inside))
            inward = np.where(
                inside[places], -0.5 * is_before_gap[places], 0.5 * is_after_gap[places]
            )
            return (places + inward) / _LEVELS

        curves = self._jackknifed()
        pieces = edges(curves[0]).reshape(-1, 2)
        threshold = np.quantile(_extended(x, self.centres, curves[0]), 1 - level)
        pieces = self._without_noise(pieces, threshold)
        if len(pieces) == 1:
            return [self.shortest(level)]
        others = [edges(curve) for curve in curves[1:]]
        ends = []
        for place in pieces.ravel():
            moved = np.array([other[np.argmin(np.abs(other - place))] for other in others])
            ends.append(self._quantile(place, (place - moved) * (BATCHES - 1)))
        return [ends[i : i + 2] for i in range(0, len(ends), 2)]

    def _without_noise(self, pieces: Array, threshold: float) -> Array:
        """Close the gaps, and then drop the pieces, that cross the threshold only by chance."""
        excess = (self.log_density - threshold) / np.maximum(self.error, 1e-3)

        def between(start: float, end: float) -> Array:
            low, high = self.ranked.value_at(np.array([start, end]))
            return excess[(self.centres >= low) & (self.centres <= high)]

        kept = [list(pieces[0])]
        for start, end in pieces[1:]:
            if between(kept[-1][1], start).min(initial=0) > -3:
                kept[-1][1] = end
            else:
                kept.append([start, end])
        return np.array([piece for piece in kept if between(*piece).max(initial=0) > 2] or kept)


def _extended(x: Array, centres: Array, curve: Array) -> Array:
    """Interpolation that carries on in a straight line past the outermost centres."""
    slopes = np.diff(curve)[[0, -1]] / np.diff(centres)[[0, -1]]
    beyond = slopes[0] * np.minimum(x - centres[0], 0) + slopes[1] * np.maximum(x - centres[-1], 0)
    return np.interp(x, centres, curve) + beyond


def _smooth(centres: Array, raw: Array, noise: Array, mass: Array) -> tuple[Array, Array]:
    count = len(centres)
    value, deviations = raw.copy(), noise.copy()
    # Neighbours share their errors, which steadies the test.
    margin = (
        2 * np.convolve(np.pad(batch_error(noise), 3, "edge") ** 2, np.ones(7) / 7, "valid") ** 0.5
    )
    low, high, agrees = raw - 1.5 * margin, raw + 1.5 * margin, np.ones(count, bool)
    for half in (half for half in _WINDOWS if 2 * half < count):
        start = np.clip(np.arange(count) - half, 0, count - 2 * half - 1)
        window = start[:, None] + np.arange(2 * half + 1)
        offsets = centres[window] - centres[:, None]
        offsets /= np.abs(offsets).max(1, keepdims=True)
        weights = np.sqrt(mass[window])
        design = offsets[..., None] ** np.arange(_DEGREE + 1) * weights[..., None]
        kernel = np.linalg.pinv(design)[:, 0] * weights
        fitted, moved = (kernel * raw[window]).sum(1), (kernel * noise[:, window]).sum(2)
        agrees &= (fitted >= low) & (fitted <= high)
        value[agrees], deviations[:, agrees] = fitted[agrees], moved[:, agrees]
        margin = 1.5 * batch_error(moved)
        low, high = np.maximum(low, fitted - margin), np.minimum(high, fitted + margin)
    return value, deviations


def _top(x: Array, raw: Array, noise: Array, mass: Array) -> tuple[float, float] | None:
    """The maximum of a quartic through some bins, and its error, if it fits and has one."""
    if len(x) < 7:
        return None
    middle, half = (x[-1] + x[0]) / 2, (x[-1] - x[0]) / 2
    t = (x - middle) / half
    fits = np.polynomial.polynomial.polyfit(t, np.vstack([raw, noise]).T, 4, w=np.sqrt(mass))
    curve = np.polynomial.Polynomial(fits[:, 0])
    # Pooled, since the batches of a quasi-random sample can agree by chance in any one bin.
    misfit = mass @ np.square(raw - curve(t)) / (mass @ np.square(batch_error(noise)))
    if misfit > 1.1 + 4 / np.sqrt(len(x)):
        return None
    grid = np.linspace(-1, 1, 401)
    top = grid[np.argmax(curve(grid))]
    bend = curve.deriv(2)(top)
    bends = np.polynomial.polynomial.polyval(top, np.polynomial.polynomial.polyder(fits[:, 1:], 2))
    if abs(top) == 1 or bend > -3 * batch_error(bends):
        return None
    slopes = np.polynomial.polynomial.polyval(top, np.polynomial.polynomial.polyder(fits[:, 1:]))
    top -= curve.deriv()(top) / bend
    # A skewed peak has a fifth power too, which is left out. It goes as the cube of the skew.
    bias = 0.4 * min(abs(curve.deriv(3)(top) / (3 * bend)), 0.7) ** 3
    return float(middle + half * top), float(half * np.hypot(batch_error(slopes / bend), bias))
