"""The modes of a density that takes calls.

Points of the priors are screened, and climbers start from the best, and from those furthest from
any better one. Each hard coordinate is then scanned through the best mode, and signs and pairs are
swapped. Rounds go on for as long as they find more.
"""

import numpy as np

from bayesinf.inference.outside.climbing import Point, climb, measured, solved, started
from bayesinf.inference.outside.noise import NOISE, require_repeatable
from bayesinf.inference.outside.scans import echoes, is_peak, line, scanned
from bayesinf.inference.outside.starts import high_and_isolated, images_of
from bayesinf.inference.outside.tails import cuts, outweighs, runaway
from bayesinf.inference.outside.target import Calls
from bayesinf.inference.quasirandom import sobol
from bayesinf.inference.samplers.proposals import student
from bayesinf.inference.search import starts
from bayesinf.inference.search.modes import Mode, first_basis
from bayesinf.inference.search.newton import Summit, ascend, rows_per_chunk
from bayesinf.inference.search.rest import Rest
from bayesinf.inference.search.survey import Diverges
from bayesinf.inference.search.tails import Tail
from bayesinf.inference.settings import DEPTH, MINOR
from bayesinf.inference.table import Table
from bayesinf.spec.arrays import Array

# The first round screens this many points for each dear coordinate, and each later one twice the
# last. No round screens more than the second number, or considers more than the third as starts.
_SCREENED, _MOST_SCREENED, _MOST_RANKED = 16, 4096, 1024
_CLIMBERS, _MOST_ROUNDS = 6, 12
# A round is barren if it raises the ln of the mass by less than this.
_NEW_MASS = 0.01
# The search ends after this many barren rounds in turn, or after more if the climbers disagree.
_BARREN, _BARREN_IF_RUGGED = 1, 3
# With fewer climbers near the top than this, a peak like it could well have been missed.
_FEWEST_ARRIVALS = 3
# Improper priors are screened over so many decades either side of 1, until a point has a density.
_SPREADS = 2.5, 2.5, 2.5, 10, 45
# If the best mode is more decades than this from 1, they are screened about that instead.
_NEAR_ONE = 1.5
# The peaks of the scans are climbed from this many at a time, for as long as they add mass.
_MOST_PEAKS = 8
# The most modes whose images are tried, and the most images of each that are climbed from.
_MOST_EXAMINED, _MOST_IMAGES = 24, 4
# The most cheap coordinates that are scanned and swapped.
_MOST_CHEAP = 12
# Up to so many cheap coordinates get a Hessian of their own at each screened point.
_ALL_SOLVED = 12
# A top is measured again if a climb along its measured axes gains more than this.
_HIGHER = 0.1
# A lower top within this many sigmas of a new mode was a climber that stopped short of it.
_FLANK = 2
# A scan is rough if this share of it lies beyond so many sigmas.
_STRAY, _FAR = 1e-4, 6.0


class Search:
    """The modes that have been found, and what was seen on the way.

    Attributes:
        hard: The dear coordinates, and the cheap ones that may have several peaks.
        modes: The modes, heaviest first.
        tops: The highest point of each.
        rough: Each scan that has mass far from its mode, with its coordinate and that mode.
        seen: Points at which the functions were called, with their heights.
    """

    def __init__(self, calls: Calls, rng: np.random.Generator) -> None:
        self.calls, self.rng, self.space = calls, rng, calls.space
        self.priors, nonlinear = self.space.target.priors, self.space.target.nonlinear
        self.doubtful = calls.cheap[nonlinear[calls.cheap]]
        self.hard = np.union1d(calls.dear, self.doubtful)
        self.tops: list[Point] = []
        self.modes: list[Mode] = []
        self.rough: list[tuple[int, Table, Mode]] = []
        self.seen: list[tuple[Array, Array]] = []
        self._final_heights: list[float] = []
        self._examined: list[Point] = []
        self._runaways: list[tuple[Point, Tail]] = []
        self._origin = np.clip(0, self.priors.lower, self.priors.upper)
        self._units, self._has_swept = np.ones(calls.size), False

    def run(self) -> "Search":
        calls, barren = self.calls, 0
        count = 2 ** int(np.clip(np.ceil(np.log2(_SCREENED * len(calls.dear))), 5, 8))
        self._best = self._first_point(count)
        if (given := self.space.target.starts) is not None:
            x = np.where(np.isnan(given), self.space.evaluate(self._best.u).x, given)
            self._climb_from(self._settled(self.space.coordinates(x)), [0])
        for turn in range(_MOST_ROUNDS):
            before = self._log_mass()
            self._screen(min(count << turn, _MOST_SCREENED))
            if not turn:  # Noise would make every climber find a peak of its own.
                require_repeatable(calls, self._about_best(2), 100 * NOISE)
            while self._examine():
                pass
            barren = 0 if self._log_mass() > before + _NEW_MASS else barren + 1
            if barren >= (_BARREN_IF_RUGGED if self._is_rugged() else _BARREN):
                break
        require_repeatable(calls, self._about_best(4))
        for point, tail in self._runaways:
            if outweighs(calls, point, self.modes[0], tail.position):
                raise Diverges(tail)
        # What lies beyond the cut of an improper prior is no part of the posterior.
        low, high = cuts(self.calls, self.modes)
        inside = [((u > low) & (u < high)).all(1) for u, _ in self.seen]
        self.seen = [(u[i], heights[i]) for (u, heights), i in zip(self.seen, inside, strict=True)]
        return self

    def _about_best(self, count: int) -> Array:
        return self.modes[0].shape.colour(self.rng.standard_normal((count, self.calls.size)))

    def _log_mass(self) -> float:
        return float(np.logaddexp.reduce([-np.inf, *(mode.log_mass for mode in self.modes)]))

    def _is_rugged(self) -> bool:
        """Whether few climbers got near the top, or many to a height that no other did."""
        ends = np.array(self._final_heights)
        ends = ends[ends > self.modes[0].log_density - DEPTH]
        alone = (np.abs(ends - ends[:, None]) < _HIGHER).sum(1) == 1
        return len(ends) < _FEWEST_ARRIVALS or bool(alone.mean() > 1 / 3)

    def _from_priors(self, uniform: Array, decades: float = _SPREADS[0]) -> Array:
        """Points x of the priors. The true x of a curve is drawn about its measured value."""
        x = starts.from_priors(self.priors, uniform, decades)
        centre, sigma = self.calls.target.measured
        return self.priors.inside(
            np.where(np.isnan(centre), x, centre + sigma * student(uniform) / 2)
        )

    def _screened(self, uniform: Array) -> Array:
        """Points u of the priors. An improper one is spread about the magnitude that was found."""
        x = self._from_priors(uniform, self._decades)
        x = np.where(self._units == 1, x, self._origin + (x - self._origin) * self._units)
        return self.space.coordinates(self.priors.inside(x))

    def _first_point(self, count: int) -> Point:
        """Any point with a density, at which the cheap coordinates have found their scales."""
        calls, space = self.calls, self.space
        unscaled = calls.cheap[(self.priors.improper.any(0) | space.target.nonlinear)[calls.cheap]]
        for turn, decades in enumerate(_SPREADS):
            x = self._from_priors(
                sobol(calls.size, 8 if not turn else 8 * count, self.rng), decades
            )
            heights = space.evaluate(space.coordinates(x)).log_density
            x = starts.swept(space, x[np.argsort(-heights)[:4]], unscaled[:_MOST_CHEAP])
            u = space.coordinates(x)
            found = ascend(space, u, first_basis(space, u, calls.cheap), 100, tolerance=1e-3)
            if found.log_density[i := found.log_density.argmax()] > -np.inf:
                self._decades = decades
                return started(calls, found.u[i], found.log_density[i], found.basis[i])
        raise starts.Nowhere(self._from_priors(np.full((1, calls.size), 0.6))[0])

    def _settled(self, u: Array, still: int | None = None) -> Summit:
        """Many points with their cheap coordinates solved for, by the shape at the best point."""
        calls, target = self.calls, self.space.target
        shape, core = self._best.shape, calls.cheap
        if len(core) > _ALL_SOLVED:
            core = core[(target.nonlinear | target.amplitudes)[core]][:_ALL_SOLVED]
        core = core[core != still]
        held = np.union1d(calls.dear, [] if still is None else [still]).astype(int)
        own = Rest.of(shape, np.setdiff1d(np.arange(calls.size), core))
        rest = Rest.of(shape, np.union1d(held, core))
        basis = own.step(np.eye(len(own))).T
        step = rows_per_chunk(target.size + calls.width, len(core))
        parts = np.array_split(u, 1 + len(u) // step)
        found = Summit.joined(
            [
                ascend(
                    self.space,
                    part,
                    np.tile(basis, (len(part), 1, 1)),
                    12,
                    rest=rest,
                    tolerance=0.02,
                )
                for part in parts
            ]
        )
        if still is None:
            self.seen.append((found.u, found.log_density))
        return found

    def _screen(self, count: int) -> None:
        """Evaluate this many points of the priors, and climb from the most promising."""
        calls, uniform = self.calls, sobol(self.calls.size, count, self.rng)
        u = np.tile(self._best.u, (count, 1))
        u[:, self.hard] = self._screened(uniform)[:, self.hard]
        found = self._settled(u)
        order = np.argsort(-found.log_density)[: (found.log_density > -np.inf).sum()][:_MOST_RANKED]
        chosen = high_and_isolated(uniform[order][:, calls.dear])
        self._climb_from(found, order[chosen[:_CLIMBERS]] if len(order) else [], is_screened=True)
        if self._runaways and not self._has_swept:
            self._sweep()
        if not self.modes and self._add(climb(calls, self._best)[-1]) is None:
            raise Diverges(self._runaways[0][1])

    def _sweep(self) -> None:
        """Try every magnitude: a climber that ran away may have begun decades off the peak."""
        self._has_swept, space = True, self.space
        unscaled = self.hard[self.priors.improper.any(0)[self.hard]]
        x = self.calls.places(self._best.u[None])
        x = starts.swept(space, x, np.union1d(unscaled, self.calls.cheap[:_MOST_CHEAP]))
        self._climb_from(self._settled(space.coordinates(x)), [0])

    def _known_mode(self, point: Point) -> Mode | None:
        """The mode on whose own slope a point lies."""
        for mode in self.modes:
            fall = np.square(mode.shape.marginal(self.hard).whiten(point.u[self.hard])).sum() / 2
            if (
                fall < 8 + len(self.hard)
                and abs(mode.log_density - point.height - fall) < 0.5 + fall / 2
            ):
                return mode
        return None

    def _is_known(self, point: Point) -> bool:
        return self._known_mode(point) is not None

    def _climb_from(
        self,
        found: Summit,
        rows: Array | list[int],
        is_screened: bool = False,
        like: Point | None = None,
    ) -> None:
        """Climb from some rows, with the scales of the priors or with those of the top `like`.

        Only climbers from screened points are a fair sample, so only they tell how rugged it is.
        """
        for i in rows:
            u, height, basis, _ = solved(self.calls, found.u[i, None], self._best.basis)
            start = started(self.calls, u[0], float(height[0]), basis[0])
            start = start if like is None else start._replace(axes=like.axes)
            floor = self.modes[0].log_density - DEPTH if self.modes else -np.inf
            path = climb(self.calls, start, floor, is_known=self._is_known)
            known = self._known_mode(end := path[-1])
            if known is None and end.height > floor and (known := self._add(end)) is None:
                continue
            self.seen.append((np.array([p.u for p in path]), np.array([p.height for p in path])))
            if is_screened:
                self._final_heights.append(end.height if known is None else known.log_density)

    def _add(self, point: Point) -> Mode | None:
        """The mode that a climber has reached, unless it has run away."""
        for _ in range(_MOST_ROUNDS):
            if (tail := runaway(self.calls, point)) is not None:
                self._runaways.append((point, tail))
                return None
            top, higher = measured(self.calls, point)
            higher = climb(self.calls, higher._replace(axes=top.axes))[-1]
            if higher.height < point.height + _HIGHER:
                break
            point = higher
            if (known := self._known_mode(point)) is not None:
                return known
        mode = Mode(top.shape, top.height, point.shape)
        own = mode.shape.marginal(self.hard)
        pairs = [(mode, top)] + [
            (other, place)
            for other, place in zip(self.modes, self.tops, strict=True)
            if place.height > top.height or np.linalg.norm(own.whiten(place.u[self.hard])) > _FLANK
        ]
        pairs.sort(key=lambda pair: -pair[0].log_mass)
        self.modes, self.tops = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        self._best = self.tops[0]
        (x,) = self.calls.places(self._best.u[None])
        sizes = np.hypot(x - self._origin, self.space.slope(x) * self.modes[0].shape.sigma)
        is_open = self.priors.improper.any(0) & np.isinf(self.priors.upper - self.priors.lower)
        self._units = np.where(is_open & (np.abs(np.log10(sizes)) > _NEAR_ONE), sizes, 1.0)
        return mode

    def _examine(self) -> bool:
        """Scan through the best mode, or try the images of a weighty one, if that is yet to do."""
        least = self.modes[0].log_mass - MINOR / 2
        for top, mode in list(zip(self.tops, self.modes, strict=True))[:_MOST_EXAMINED]:
            if mode.log_mass > least and not any(top is done for done in self._examined):
                is_first = all(top.height > done.height + 1 for done in self._examined)
                self._examined.append(top)
                if is_first:
                    self._scan_all(top, mode)
                self._try_images(top)
                return True
        return False

    def _try_images(self, top: Point) -> None:
        x = self.space.evaluate(top.u).x
        positions = np.concatenate([self.calls.dear, self.doubtful[:_MOST_CHEAP]])
        if not len(images := images_of(x, positions, self.priors)):
            return
        # A coordinate that is left alone keeps its exact value, so its calls are not repeated.
        found = self._settled(np.where(images == x, top.u, self.space.coordinates(images)))
        self._climb_from(found, self._promising(found, top.height - 10 * DEPTH)[:_MOST_IMAGES])

    def _promising(self, found: Summit, floor: float = -np.inf) -> list[int]:
        """The rows that lie on the slope of no known mode, highest first."""
        order = np.argsort(-found.log_density)[: (found.log_density > floor).sum()]
        empty = np.zeros(0)
        return [
            i
            for i in order
            if not self._is_known(Point(found.u[i], found.log_density[i], empty, empty))
        ]

    def _scan_all(self, top: Point, mode: Mode) -> None:
        peaks = []
        unmeasured = self.calls.dear[np.isnan(self.calls.target.measured[0, self.calls.dear])]
        for position in np.concatenate([unmeasured, self.doubtful[:_MOST_CHEAP]]).tolist():
            knots = scanned(self.calls, top, position, self._screened, self._settled)
            found = self._settled(
                line(top, position, knots), None if position in self.calls.dear else position
            )
            knots, heights = found.u[:, position], found.log_density
            peaks.append(found.rows(is_peak(heights)))
            others = unmeasured[(unmeasured != position) & (position in unmeasured)]
            for tried in echoes(top, found, others, self._screened, self._settled):
                self._climb_from(tried, [int(tried.log_density.argmax())], like=top)
            far = np.abs(knots - top.u[position]) > _FAR * mode.shape.sigma[position]
            if far.any() and heights[far].max() > top.height - DEPTH:
                table = Table(knots, heights)
                if table.masses[far[1:] & far[:-1]].sum() > _STRAY:
                    self.rough.append((position, table, mode))
        if peaks:
            found = Summit.joined([p._replace(basis=p.basis[..., :0]) for p in peaks])
            rows = self._promising(found)
            for first in range(0, len(rows), _MOST_PEAKS):
                before = self._log_mass()
                self._climb_from(found, rows[first : first + _MOST_PEAKS])
                if self._log_mass() < before + _STRAY:
                    break
