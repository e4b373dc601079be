"""Every mode and plateau that matters, searched for in the hard coordinates alone."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from bayesinf.inference.gaussian import Gaussian, split
from bayesinf.inference.quasirandom import sobol
from bayesinf.inference.search import starts
from bayesinf.inference.search.modes import MOST_PEAKS, Mode, Peaks
from bayesinf.inference.search.newton import Summit
from bayesinf.inference.search.rest import Rest, choose_core
from bayesinf.inference.search.scans import (
    BETTER,
    Scan,
    first_knots,
    local_maxima,
    on_line,
    scan,
    with_tops,
)
from bayesinf.inference.settings import CHUNK, DENSE, DEPTH, MINOR
from bayesinf.inference.table import prior_table
from bayesinf.inference.target import Space
from bayesinf.spec.arrays import Array

# So many nonlinear coordinates are searched whatever their axes show; and so many if they do.
_ALWAYS_SEARCHED, _MOST_SEARCHED = 8, 64
# So many amplitudes join the core. More must show at a few probes that their curvature changes.
_MOST_AMPLITUDES, _PROBES = 12, 4
# Scans go through this many of the heaviest peaks, where no earlier scan has met them.
_MOST_SCANNED = 8
# Climbers are sent in rounds, until the peaks of one add less than this share to the mass.
_LITTLE_NEW, _MOST_ROUNDS = 0.05, 5
# The flanks of a peak reach out for so many of its sigmas.
_FLANK = 6.0
# Under a heavy tail, the data can make a second peak at any of these numbers of sigmas.
_FAR_OUT = np.sinh(np.arange(-20, 20.1, 0.5))
# Signs are flipped and values swapped in pairs among so many coordinates.
_MOST_PAIRED = 16


@dataclass
class Landscape:
    """What the search has found.

    Attributes:
        searched: The coordinates that may be hard.
        peaks: The modes.
        scans: Each scan that has been made.
    """

    searched: Array
    peaks: Peaks
    scans: list[Scan] = field(default_factory=list)

    @classmethod
    def about(
        cls, space: Space, mode: Mode, searched: Array, also: Array, rng: np.random.Generator
    ) -> "Landscape":
        """One that knows only this mode. The coordinates of `also` are in its core too."""
        shape = mode.hessian or mode.shape
        hard = np.union1d(searched, also).astype(int)
        probes = mode.shape.mean[None].repeat(_PROBES, 0)
        for i in searched:
            prior = prior_table(space, i, shape.mean[i], shape.sigma[i])
            probes[:, i] = prior.quantile(rng.permutation(np.arange(0.5, _PROBES)) / _PROBES)
        if len(also) and not shape.is_diagonal:
            z = rng.standard_normal((_PROBES, len(hard)))
            along = split(mode.shape.root, hard)[0]
            probes = np.vstack([probes[: len(searched) and _PROBES], shape.mean + z @ along.T])
        if len(searched) and space.target.amplitudes.sum() <= _MOST_AMPLITUDES:
            hard = np.union1d(hard, np.flatnonzero(space.target.amplitudes))
        rest = Rest.of(shape, core := choose_core(space, shape, hard, probes))
        if shape.is_diagonal:
            basis = shape.root[:, None] * (np.arange(space.size)[:, None] == core)
        else:
            basis = split(shape.root, core)[0] if len(rest) else shape.root
        first = Summit(
            shape.mean[None], np.array([mode.log_density]), basis[None], np.ones(1, bool)
        )
        return cls(searched, Peaks(space, rest, first))

    @property
    def weighty(self) -> int:
        """How many of the peaks can show in an ordinary answer."""
        return 1 + int((self.peaks.log_mass[1:] > self.peaks.log_mass[0] - MINOR).sum())

    @property
    def is_smooth(self) -> bool:
        return len(self.peaks) == 1 and all(found.is_smooth for found in self.scans)

    @property
    def is_compact(self) -> bool:
        """Whether all the mass lies in one peak, on whose flanks any others are mere ripples.

        Laplace's method makes such ripples where a maximum comes up against a wall.
        """
        flanks = all(self.peaks.distances(u)[0] < _FLANK for u in self.peaks.summit.u[1:])
        return self.weighty == 1 and flanks and all(found.is_compact for found in self.scans)

    @property
    def has_one_peak(self) -> bool:
        """It may still have a shoulder, as a scatter has that could be zero."""
        return len(self.peaks) == 1 and not len(self.with_valleys)

    @property
    def with_valleys(self) -> Array:
        """The coordinates whose scans show more than one peak."""
        return np.unique([s.position for s in self.scans if not s.has_one_peak]).astype(int)

    @property
    def hard(self) -> Array:
        """The coordinates in which the peaks differ, or whose scans are not smooth."""
        u, basis = self.peaks.summit.u, self.peaks.summit.basis
        apart = (np.abs(u - u[0]) > 2 * np.linalg.norm(basis, axis=2).min(0)).any(0)
        rough = [found.position for found in self.scans if not found.is_smooth]
        return np.array([i for i in self.searched if apart[i] or i in rough], int)

    def scan_through(self, peak: int, position: int) -> Scan | None:
        """The scan of one coordinate that has met a peak, if any has."""
        peaks, value = self.peaks, self.peaks.summit.u[peak, position]
        sigma = np.linalg.norm(peaks.summit.basis[peak, position])
        own = peaks.log_mass[peak] - np.log(sigma * np.sqrt(2 * np.pi))
        scans = [found for found in self.scans if found.position == position]
        # The ridge of another peak can pass the same value, and yet tell nothing of this one's.
        scans = [found for found in scans if not found.is_long or self._passes(found, peak)]
        best = max(scans, key=lambda s: (s.log_marginal(value), s.is_complete), default=None)
        return best if best is not None and best.log_marginal(value) > own - 1 else None

    def _passes(self, found: Scan, peak: int) -> bool:
        points = np.concatenate([found.cells.u, found.peaks])
        offsets = points[:, found.position] - self.peaks.summit.u[peak, found.position]
        return bool(self.peaks.distances(points[np.abs(offsets).argmin()])[peak] < _FLANK)

    def add_scan(self, peak: int, position: int, rng: np.random.Generator, complete: bool) -> Scan:
        peaks = self.peaks
        through = peaks.summit.rows(slice(peak, peak + 1))
        found = scan(peaks.space, peaks.rest, through, position, peaks.floor, rng, complete)
        self.scans.append(found)
        return found

    def climb(self, u: Array, basis: Array | None = None) -> None:
        """Climb from some points, and then from the mirror images of each new peak."""
        new = self.peaks.climb(u, basis)
        while len(new.u) and len(self.peaks) < MOST_PEAKS:
            heavy = new.log_density > self.peaks.summit.log_density[0] - MINOR
            new = self.peaks.climb(*self._images(new.rows(heavy)))

    def _images(self, found: Summit) -> tuple[Array, Array]:
        """Each peak with signs flipped, angles turned or coordinates swapped, and its basis."""
        space, paired = self.peaks.space, self.searched[:_MOST_PAIRED]
        priors, pairs = space.target.priors, list(map(list, combinations(paired, 2)))
        x, images = space.evaluate(found.u).x, []
        for flipped in [*([i] for i in self.searched), *pairs, self.searched]:
            images.append(x.copy())
            images[-1][:, flipped] *= -1
        periods = np.broadcast_to(space.target.periods, space.size)
        angles = self.searched[periods[self.searched] > 0]
        for turned in [*([i] for i in angles), *(p for p in pairs if periods[p].all())]:
            images.append(x.copy())
            images[-1][:, turned] += periods[turned] / 2
        for i in angles:  # A peak at one end of an angle's range goes on at the other.
            images.append(x.copy())
            images[-1][:, i] = priors.lower[i] + priors.upper[i] - x[:, i]
        # After a swap the easy coordinates must follow, so its height says nothing yet.
        is_swap = [False] * len(images)
        for i, j in pairs:
            images.append(x.copy())
            images[-1][:, [i, j]] = x[:, [j, i]]
            is_swap.append(np.array_equal(*priors.quantiles[:, [i, j]].T, equal_nan=True))
        points, cuts = np.concatenate(images), priors.lower[angles]
        points[:, angles] = cuts + (points[:, angles] - cuts) % periods[angles]
        parents, untested = np.tile(np.arange(len(x)), len(images)), np.repeat(is_swap, len(x))
        inside = np.flatnonzero(priors.contains(points))
        u = space.coordinates(points[inside])
        heights = space.evaluate(u).log_density
        likely = (heights > self.peaks.floor) | (untested[inside] & (heights > -np.inf))
        order = np.flatnonzero(likely)[np.argsort(-heights[likely])]
        _, first = np.unique(
            np.round(u[order][:, self.searched] / self._widths), axis=0, return_index=True
        )
        most = space.target.affordable(2e8 / len(self.peaks.rest.core) ** 2, 8, MOST_PEAKS)
        chosen = [i for i in order[np.sort(first)] if self.peaks.distances(u[i]).min() > 3][:most]
        return u[chosen], found.basis[parents[inside][chosen]]

    def _unknown(self, u: Array) -> Array:
        """Those of some points that are in no known peak."""
        peaks = self.peaks
        is_apart = np.array([peaks.distances(each).min() > 2 for each in u], bool)
        # Across a jump, a higher point can lie within what the curvature takes for one peak.
        is_higher = peaks.space.evaluate(u).log_density > peaks.summit.log_density.max() + 1
        return u[is_apart | is_higher]

    @property
    def _widths(self) -> Array:
        return np.linalg.norm(self.peaks.summit.basis[0, self.searched], axis=1)

    def explore(self, rng: np.random.Generator) -> bool:
        """Search on. False if that ended early, at a peak far higher than the one it began with."""
        peaks, began = self.peaks, self.peaks.summit.log_density[0]

        def is_overtaken() -> bool:
            return bool(peaks.summit.log_density[0] > began + BETTER)

        self.climb(*self._images(peaks.summit))
        for turn in range(_MOST_ROUNDS):
            before = np.logaddexp.reduce(peaks.log_mass)
            self.climb(self._scattered(turn, rng))
            if is_overtaken():
                return False
            tried: set[tuple[bytes, int]] = set()
            for peak in range(_MOST_SCANNED if turn == 0 else 1):
                for position in self.searched:
                    if peak >= self.weighty:
                        break
                    key = peaks.summit.u[peak].tobytes(), position
                    if key in tried or self.scan_through(peak, position) is not None:
                        continue
                    tried.add(key)
                    found = self.add_scan(peak, position, rng, complete=False)
                    self.climb(self._unknown(found.peaks), peaks.summit.basis[0])
                    if is_overtaken():
                        return False
            gain = np.logaddexp.reduce(peaks.log_mass) - before
            if len(peaks) == 1 or (turn > 0 and gain < _LITTLE_NEW):
                break
        return True

    def _scattered(self, turn: int, rng: np.random.Generator) -> Array:
        """Starts from the priors of the hard coordinates: the best, some odd ones, and any."""
        peaks, space = self.peaks, self.peaks.space
        target, best, core = space.target, peaks.summit.u[0], peaks.rest.core
        count = min(target.affordable(4e6, 64, 4096), CHUNK // space.size)
        count = (
            max(count, target.affordable(1e8, 64, 2048)) if len(self.searched) > 1 else count // 8
        )
        uniform = np.full((count, space.size), 0.5)
        uniform[:, core] = sobol(len(core), count, rng)
        drawn = space.coordinates(starts.from_priors(target.priors, uniform))
        # Most keep the easy coordinates of the best peak. Some do not, in case those are absurd.
        u, afresh = np.tile(best, (count, 1)), np.arange(count) % 8 == 0
        u[:, self.searched] = drawn[:, self.searched]
        u[np.ix_(afresh, core)] = drawn[np.ix_(afresh, core)]
        found = space.evaluate(u)
        merits = starts.merit(space, found)
        order = np.argsort(-merits)[: (merits > -np.inf).sum()]
        # From the basin of an unknown mode, the way towards the best one begins downhill.
        odd = order[(((best - u) * found.gradient).sum(1) < 0)[order]]
        each = target.affordable(2e6 * 4**turn / len(core), 2, 4 * 4 ** min(turn, 2))
        anew = order[afresh[order]]
        chosen = [order[:each], odd[:each], anew[:each], rng.permutation(anew)[:each]]
        # Among several peaks, a narrow one has a small basin, whose points are none of the best.
        if len(peaks) > 1 and len(self.searched) > 1:
            points = np.concatenate([peaks.summit.u, u[order]])[:, self.searched]
            tops = starts.above_their_neighbours(points) - len(peaks)
            chosen.append(order[tops[tops >= 0][:each]])
        return u[np.unique(np.concatenate(chosen))]


def worth_searching(space: Space, mode: Mode) -> Array:
    """The coordinates that may be hard. If the graph names many, their own axes narrow them down.

    An axis with a second peak is always searched, and then those that are furthest from concave.
    """
    target, shape = space.target, mode.shape
    nonlinear = np.flatnonzero(target.nonlinear)
    certain = nonlinear if len(nonlinear) <= _ALWAYS_SEARCHED else nonlinear[:0]
    examined = np.setdiff1d(np.flatnonzero(target.nonlinear | target.doubtful), certain)
    if space.size > DENSE:
        examined = examined[np.argsort(~target.nonlinear[examined], kind="stable")[:DENSE]]
    peaked, scores = [], {}
    levels = (np.arange(count := target.affordable(2e5, 16, 64)) + 0.5) / count
    for i in examined:
        prior = prior_table(space, i, shape.mean[i], shape.sigma[i])
        across = prior.quantile(levels)
        if target.nonlinear[i]:
            knots = first_knots(space, shape.mean, i, shape.sigma[i], across)[::2]
        else:
            steps = _FAR_OUT if target.priors.heavy[:, i].any() else np.arange(-4, 5)
            outer = np.append(prior.knots[:6], prior.knots[-6:])
            knots = np.unique([*across, *outer, *(shape.mean[i] + shape.sigma[i] * steps)])
        line = np.array([knots, *on_line(space, shape.mean, i, knots)])
        knots, heights, slopes = with_tops(space, shape.mean, i, line)
        if len(others := knots[local_maxima(heights)[1:]]) and (
            (hope := _hope(space, shape, i, others)) > mode.log_density - DEPTH
            or target.nonlinear[i]
        ):
            peaked.append((-hope, i))
        elif target.nonlinear[i]:
            convex = np.nansum(np.fmax(np.diff(slopes), 0)[np.isfinite(heights[1:] + heights[:-1])])
            learnt = -np.log(shape.sigma[i]) - prior.logs.max()
            scores[i] = (convex * shape.sigma[i] > 1e-3, learnt)
    chosen = [*certain, *(i for _, i in sorted(peaked)[:_MOST_SEARCHED])]
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    return np.sort(np.array([*chosen, *ranked[: max(_ALWAYS_SEARCHED - len(chosen), 0)]], int))


def _hope(space: Space, shape: Gaussian, position: int, values: Array) -> float:
    """How high the best of some points on a line may rise, once the other coordinates follow."""
    u = np.tile(shape.mean, (len(values), 1))
    u[:, position] = values
    found = space.evaluate(u)
    slopes = np.nan_to_num(found.gradient) * (np.arange(space.size) != position)
    # That is twice the gain of Newton's step, since the curvature there is only a guess.
    return float(np.max(found.log_density + np.square(shape.whitened_gradient(slopes)).sum(1)))
