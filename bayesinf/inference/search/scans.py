"""The marginal density along one coordinate, as finely as the data resolve it.

First the density is followed along the line through a peak, and the steps are halved until its
slope is resolved. That costs one evaluation a knot, and sets the cells. Then the other coordinates
are integrated out by Laplace's method: at a few cells, and at all of them if those or the line show
more than the one peak. A plateau is mass like any other.
"""

from dataclasses import dataclass

import numpy as np

from bayesinf.inference.search.conditional import Conditional
from bayesinf.inference.search.newton import Summit
from bayesinf.inference.search.rest import Rest
from bayesinf.inference.settings import CHUNK, DEPTH, MINOR
from bayesinf.inference.table import Table, prior_table
from bayesinf.inference.target import Space
from bayesinf.spec.arrays import Array

# The share of each end of a prior that need not be resolved; and of an improper one's stand-in.
_OUTSKIRTS, _IMPROPER_OUTSKIRTS = 1e-3, 0.1
# About the peak, knots lie at these numbers of sigmas; and further out, at these ratios to it.
_NEAR_PEAK = 2 * np.sinh(np.arange(-8, 8.1, 0.25))
_MAGNITUDES = 10 ** np.arange(-6, 6.1, 0.25)
# Past each end of a prior's table, knots lie at these multiples of its span.
_BEYOND = np.array([0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.3, 0.5, 1])
# A ripple lower than this, in ln, is not followed.
_RIPPLE = 0.1
# A valley or a jump must be this deep, in ln, since each climber stops a little short of its top.
_VALLEY = 0.3
# One this deep parts two peaks, where a shallower one is only a saddle of one ridge.
_DEEP_VALLEY = 3.0
# One interval can look smooth by chance, so this many on each side of a rough one are halved too.
_NEIGHBOURS = 3
# The top of each peak on the line is found in so many steps of the secant method.
_SECANT_STEPS = 3
# Before all cells are solved, so many are: the highest on the line, and an even spread.
_PILOT_PEAKS, _PILOT_SPREAD = 16, 48
# If a Hessian takes more work than this, a few dips are solved alone, and not with the whole line.
_DEAR_CELL = 1e5
# A smooth peak has less than this share of its mass beyond this many sigmas.
_OUTSIDE_SHARE, _OUTSIDE_SIGMAS = 1e-4, 8.0
#: A cell that is higher than the peak by this much, in ln, shows that it was the wrong peak.
BETTER = 3.0
# An interval is halved while its share of the mass, times its error in ln, exceeds this.
_TABLE_ERROR, _MOST_HALVINGS = 1e-3, 40
# Next to a knot that matters, a fall by more than this may only be a climber that got lost.
_CLIFF = 10.0
# Between two cells that are this many times as deep as can matter, only a ripple calls for more.
_BARREN = 2
# The most solved cells that are kept: those at peaks, and those that later climbers start from.
_MOST_PEAKS, _MOST_KEPT = 128, 256


class Unresolved(Exception):
    """The density varies too fast along a coordinate to be scanned in so many cells."""

    def __init__(self, position: int, cells: int) -> None:
        self.position, self.cells = position, cells


@dataclass(frozen=True)
class Scan:
    """What a scan along one coordinate found.

    Attributes:
        position: The coordinate.
        table: Its marginal density. The integral is Laplace's for the whole posterior.
        peaks: The points of its highest local maxima.
        cells: Some solved cells, spread over where the mass is.
        has_one_peak: Whether it has no valley and no jump.
        is_compact: Whether it has no jump, no plateau and no long shoulder.
        is_complete: Whether the table is fine enough to sample from.
    """

    position: int
    table: Table
    peaks: Array
    cells: Summit
    has_one_peak: bool
    is_compact: bool
    is_complete: bool

    @property
    def is_smooth(self) -> bool:
        return self.has_one_peak and self.is_compact

    @property
    def is_long(self) -> bool:
        """Whether it follows one long ridge or plateau, which no deep valley cuts."""
        return not self.is_compact and not _has_valley(self.table.logs, MINOR, _DEEP_VALLEY)

    def log_marginal(self, value: Array) -> Array:
        return self.table.log_density(value) + self.table.log_integral


def local_maxima(heights: Array) -> Array:
    """Their indices, highest first. The two ends do not count."""
    # A level stretch, or two knots that all but coincide, counts as one point.
    is_new = ~np.isclose(heights[1:], heights[:-1], rtol=1e-9, atol=1e-9)
    distinct = np.flatnonzero(np.append(True, is_new))
    levels = heights[distinct]
    found = distinct[1:-1][(levels[1:-1] > levels[:-2]) & (levels[1:-1] > levels[2:])]
    return found[np.argsort(-heights[found])]


def on_line(space: Space, u: Array, position: int, values: Array) -> tuple[Array, Array]:
    """The log density and its slope on the line through u along one coordinate."""
    parts = []
    for chunk in np.array_split(values, 1 + len(values) * space.size // CHUNK):
        points = np.tile(u, (len(chunk), 1))
        points[:, position] = chunk
        found = space.evaluate(points)
        parts.append([found.log_density, found.gradient[:, position]])
    heights, slopes = np.concatenate(parts, axis=1)
    return heights, slopes


def first_knots(space: Space, u: Array, position: int, sigma: float, across: Array) -> Array:
    """The values `across` the prior, and more about the peak and at other magnitudes."""
    points = np.tile(space.evaluate(u).x, (len(_MAGNITUDES), 1))
    points[:, position] *= _MAGNITUDES
    scaled = space.coordinates(points)[:, position]
    values = np.concatenate([scaled, u[position] + sigma * _NEAR_PEAK])
    reach = np.abs(values - u[position]) < DEPTH * sigma
    within = reach | ((values > across[0]) & (values < across[-1]))
    marks = _landmarks(space, u, position)
    return np.unique(np.concatenate([across, marks, values[within & np.isfinite(values)]]))


def _landmarks(space: Space, u: Array, position: int) -> Array:
    """A narrow part of a prior can lie between all its quantiles, so it has knots of its own."""
    if space.target.landmarks is None:
        return np.zeros(0)
    values = space.target.landmarks(x := space.evaluate(u).x, position)
    points = np.tile(x, (len(values), 1))
    points[:, position] = values
    return space.coordinates(space.target.priors.inside(points))[:, position]


def _resolved_line(
    space: Space, u: Array, position: int, sigma: float, rng: np.random.Generator
) -> Array:
    """As rows: knots that resolve every ripple on the line, the log density, and its slope."""
    target, prior = space.target, prior_table(space, position, u[position], sigma)
    is_proper = np.isfinite(target.priors.quantiles[0, position])
    outskirts = _OUTSKIRTS if is_proper else _IMPROPER_OUTSKIRTS
    start, stop = prior.quantile(np.array([outskirts, 1 - outskirts]))
    # Where the line is flat nothing calls for halving, so the first cells must suit a second peak
    # as narrow as this one. They are jittered, or evenly spaced data could alias them.
    share = 3 * sigma * np.exp(np.fmax(prior.log_density(u[position]), -DEPTH))
    count = int(np.clip(1 / share, 48, target.affordable(2e7, 128, 8192)))
    levels = (np.arange(count) + rng.uniform(0.25, 0.75, count)) / count
    across = np.concatenate([prior.knots[:6], prior.quantile(levels), prior.knots[-6:]])
    knots = first_knots(space, u, position, sigma, np.sort(across))
    if is_proper and not target.priors.flat[position]:
        # A prior can have a peak of its own beyond all its quantiles, which the data may favour.
        steps = np.ptp(across) * _BEYOND
        beyond = np.append(across.min() - steps, across.max() + steps)
        knots = np.union1d(knots, beyond[np.isfinite(on_line(space, u, position, beyond)[0])])
    heights, slopes = on_line(space, u, position, knots)
    rough = (knots[1:] > start) & (knots[:-1] < stop)
    most = target.affordable(3e10, 4096, 1 << 20)
    for _ in range(_MOST_HALVINGS):
        i = np.flatnonzero(rough)
        if len(knots) + len(i) > most and is_proper:
            raise Unresolved(position, most)
        if not len(i) or len(knots) + len(i) > most:
            break
        middles, widths = (knots[i] + knots[i + 1]) / 2, knots[i + 1] - knots[i]
        height, slope = on_line(space, u, position, middles)
        rises = widths * np.array([slopes[i], slope, slopes[i + 1]])
        steepest = np.abs(rises).max(0)
        bends = np.abs(rises[1] - (rises[0] + rises[2]) / 2) > _RIPPLE + steepest / 2
        # Far too coarse a grid shows slopes that the heights do not bear out.
        aliased = steepest > _RIPPLE + 8 * np.ptp([heights[i], height, heights[i + 1]], axis=0)
        matters = (widths > sigma / 4) & np.isfinite(heights[i] + height + heights[i + 1])
        failed = np.zeros(len(rough))
        failed[i] = (bends | aliased) & matters
        rough &= np.convolve(failed, np.ones(2 * _NEIGHBOURS + 1), "same") > 0
        rough = np.insert(rough, i, rough[i])
        knots, heights, slopes = (
            np.insert(old, i + 1, new)
            for old, new in ((knots, middles), (heights, height), (slopes, slope))
        )
    knots, first = np.unique(knots, return_index=True)
    return with_tops(space, u, position, np.array([knots, heights[first], slopes[first]]))


def with_tops(space: Space, u: Array, position: int, line: Array, sign: int = 1) -> Array:
    """With a knot on each peak, since a narrow one shows its slope from far down its sides.

    With a `sign` of -1, it is each dip that gets one.
    """
    for _ in range(_SECANT_STEPS):
        knots, slopes = line[0], sign * line[2]
        i = np.flatnonzero((slopes[:-1] > 0) & (slopes[1:] < 0))
        tops = knots[i] + (knots[i + 1] - knots[i]) * slopes[i] / (slopes[i] - slopes[i + 1])
        rises = np.minimum(slopes[i] * (tops - knots[i]), slopes[i + 1] * (tops - knots[i + 1])) / 2
        if not (is_missed := rises > _VALLEY).any():
            break
        found = (tops[is_missed], *on_line(space, u, position, tops[is_missed]))
        line = np.insert(line, i[is_missed] + 1, found, axis=1)
    return line


def _has_valley(logs: Array, depth: float, least: float = _VALLEY) -> bool:
    """Whether there is one whose rims both lie within some depth of the top."""
    rims = np.minimum(np.maximum.accumulate(logs), np.maximum.accumulate(logs[::-1])[::-1])
    return bool(((rims > logs + least) & (rims > logs.max() - depth)).any())


def _has_jump(knots: Array, heights: Array, slopes: Array) -> bool:
    """Whether the line rises or falls, where it matters, by more than its slopes account for."""
    steepest = np.maximum(np.abs(slopes[1:]), np.abs(slopes[:-1]))
    unexplained = np.abs(np.diff(heights)) - 2 * steepest * np.diff(knots)
    matters = np.maximum(heights[1:], heights[:-1]) > heights.max() - MINOR
    return bool((unexplained[matters & np.isfinite(unexplained)] > _VALLEY).any())


class _Profile:
    """Laplace's marginal at a growing set of knots."""

    def __init__(self, conditional: Conditional, floor: float) -> None:
        self.conditional, self.floor = conditional, floor
        self.knots, self.logs, self.highest = np.zeros(0), np.zeros(0), -np.inf
        self.solved: list[Summit] = []

    def add(self, values: Array) -> None:
        """Solve at more values. A knot that is solved again keeps its better result."""
        conditional, logs = self.conditional, [self.logs]
        for start in range(0, len(values), conditional.chunk):
            summit = conditional.solve(values[start : start + conditional.chunk, None], self.floor)
            logs.append(conditional.log_marginal(summit))
            self.highest = max(self.highest, summit.log_density.max())
            # The solutions of a very long scan would fill memory, so most are let go.
            spread = np.arange(0, len(summit.u), 1 + len(values) // (4 * _MOST_KEPT))
            kept = np.union1d(spread, local_maxima(logs[-1])[:_MOST_PEAKS])
            self.solved.append(summit.rows(kept[summit.log_density[kept] > self.floor]))
        knots, found = np.append(self.knots, values), np.concatenate(logs)
        order = np.lexsort((-found, knots))
        self.knots, first = np.unique(knots[order], return_index=True)
        self.logs = found[order][first]

    def is_barren(self, knots: Array, heights: Array) -> Array:
        """Which knots of the line lie in a deep stretch, on which it only rises or only falls."""
        stretch = np.searchsorted(self.knots, knots)
        is_turn = ~(np.diff(heights[:-1]) * np.diff(heights[1:]) > 0)
        turns = np.bincount(stretch[1:-1], is_turn, len(self.knots) + 1)
        is_deep = np.pad(self.logs < self.logs.max() - _BARREN * DEPTH, 1)
        return (is_deep[:-1] & is_deep[1:] & (turns == 0))[stretch]

    def refine(self) -> None:
        """Halve the intervals that matter, find each top, and follow a ridge past each cliff."""
        base = self.conditional
        for _ in range(_MOST_HALVINGS):
            knots, logs = self.knots, np.fmax(self.logs, self.logs.max() - 2 * DEPTH)
            widths, higher = np.diff(knots), np.maximum(logs[1:], logs[:-1])
            shares = widths * np.exp(higher - Table(knots, logs).log_integral)
            kinks = np.pad(np.abs(np.diff(np.diff(logs) / widths)), 1)
            errors = np.fmin(np.maximum(kinks[1:], kinks[:-1]) * widths / 4, 1)
            middles = ((knots[1:] + knots[:-1]) / 2)[shares * errors > _TABLE_ERROR]
            rises = np.where(higher > logs.max() - DEPTH / 2, np.diff(logs), 0)
            feet = np.concatenate([knots[:-1][rises > _CLIFF], knots[1:][rises < -_CLIFF]])
            if not len(middles := np.setdiff1d(np.append(middles, self._missed_tops()), knots)):
                break
            self.conditional = base.knowing(Summit.joined(self.solved))
            self.add(np.concatenate([middles, feet]))

    def _missed_tops(self) -> Array:
        """Where the parabola through three knots shows a peak that could matter between them."""
        i = local_maxima(self.logs)
        (left, x, right), (before, top, after) = (
            a[[i - 1, i, i + 1]] for a in (self.knots, self.logs)
        )
        up, down = (top - before) / (x - left), (top - after) / (right - x)
        curvature = (up + down) / (right - left)
        shifts = (up / curvature - (x - left)) / 2
        # The parabola may be off by as much as it rises.
        rises = np.nan_to_num(curvature * shifts**2, posinf=0)
        matters = (rises > _VALLEY) & (top + 2 * rises > self.logs.max() - DEPTH)
        return (x + shifts)[matters][np.argsort(-(top + rises)[matters])[:_MOST_PEAKS]]

    def _outside(self, peak: Summit, position: int) -> Array:
        """Which intervals lie far from the peak."""
        space, u = self.conditional.space, peak.u[0]
        middles = (self.knots[1:] + self.knots[:-1]) / 2
        reach = _OUTSIDE_SIGMAS * np.linalg.norm(peak.basis[0, position])
        is_far = np.abs(middles - u[position]) > reach
        if space.target.priors.flat[position]:
            # The last short stretch before a bound is endless in u, but it is no plateau.
            x, ends = space.evaluate(u).x, (space.target.priors.lower, space.target.priors.upper)
            for sign, end in zip((-1, 1), ends, strict=True):
                if abs(end - x)[position] < reach * space.slope(x)[position]:
                    is_far &= sign * (middles - u[position]) < 0
        return is_far

    def scan(self, peak: Summit, has_jump: bool, is_complete: bool) -> Scan:
        (position,) = self.conditional.held
        table, solved = Table(self.knots, self.logs), Summit.joined(self.solved)
        outside = self._outside(peak, position)
        has_one_peak = not (has_jump or _has_valley(self.logs, DEPTH))
        is_compact = not has_jump and bool(table.masses[outside].sum() < _OUTSIDE_SHARE)
        solved = solved.rows(np.argsort(solved.u[:, position]))

        def nearest(values: Array) -> Summit:
            places = np.interp(values, solved.u[:, position], np.arange(len(solved.u)))
            return solved.rows(np.unique(np.rint(places).astype(int)))

        tops = local_maxima(self.logs)[:_MOST_PEAKS]
        peaks = nearest(self.knots[tops[self.logs[tops] > self.logs.max() - DEPTH]])
        spread = np.arange(0, len(solved.u), 1 + 2 * len(solved.u) // _MOST_KEPT)
        levels = np.linspace(0, 1, _MOST_KEPT // 2)[1:-1]
        cells = nearest(np.append(solved.u[spread, position], table.quantile(levels)))
        return Scan(position, table, peaks.u, cells, has_one_peak, is_compact, is_complete)


def scan(
    space: Space,
    rest: Rest,
    peak: Summit,
    position: int,
    floor: float,
    rng: np.random.Generator,
    complete: bool = False,
) -> Scan:
    """Scan one coordinate through a peak, whose basis spans the core.

    Unless it must be `complete`, it ends early if it finds one smooth peak, or a far higher one.
    """
    u, sigma = peak.u[0], float(np.linalg.norm(peak.basis[0, position]))
    knots, heights, slopes = line = _resolved_line(space, u, position, sigma, rng)
    profile = _Profile(Conditional.through(space, np.array([position]), rest, peak), floor)
    spread = knots[:: 1 + len(knots) // space.target.affordable(1e6, 16, _PILOT_SPREAD)]
    near = u[position] + sigma * np.array([-12, -8, -4, -2, 0, 2, 4, 8, 12])
    profile.add(np.concatenate([near, spread, knots[local_maxima(heights)[:_PILOT_PEAKS]]]))
    # A dip on the line, however deep, is a peak if an amplitude can change its sign there.
    has_dips = _has_valley(heights, np.inf)
    is_dear = space.target.density.work * len(rest.core) > _DEAR_CELL
    if has_dips and is_dear and len(local_maxima(-heights)) <= _PILOT_PEAKS:
        places, depths, _ = with_tops(space, u, position, line, -1)
        profile.add(places[local_maxima(-depths)])
        has_dips = False
    has_jump = _has_jump(knots, heights, slopes)
    pilot = profile.scan(peak, has_jump, False)
    is_settled = pilot.is_smooth and not has_dips
    if not complete and (is_settled or profile.highest > peak.log_density[0] + BETTER):
        return pilot
    profile.add(np.setdiff1d(knots[~profile.is_barren(knots, heights)], profile.knots))
    profile.refine()
    return profile.scan(peak, has_jump, True)
