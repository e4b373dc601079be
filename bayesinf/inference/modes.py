"""Finding every mode that matters, with no starting values."""

from dataclasses import dataclass, replace

import numpy as np

from bayesinf.inference import ridge, starts
from bayesinf.inference.ascent import (
    ascend,
    ascend_many_dimensions,
    axis_widths,
    measured_shape,
    natural_scale,
)
from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.quasirandom import sobol
from bayesinf.inference.target import Chart, Target
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.formulas import LOG_ROOT_2PI

#: Up to this many dimensions every climber uses Hessians; up to DENSE, the best ones do.
NEWTON, DENSE = 40, 700
# A mode whose Laplace mass is this far below the largest, in ln, is dropped.
_NEGLIGIBLE = 14.0
_RUNAWAY = 1e70
_BENT = 2.0
_PATIENT = 8
_MOST_ROUNDS = 10


class Nowhere(Exception):
    """The density is zero or undefined at every point tried, of which `point` is one."""

    def __init__(self, point: Array) -> None:
        self.point = point


@dataclass(frozen=True)
class Mode:
    shape: Gaussian
    log_density: float
    #: How far its axes had to be shortened from those of the Hessian, as ln of the volume.
    shortened: float = 0.0

    @property
    def log_mass(self) -> float:
        """Laplace's approximation of its integral."""
        return self.log_density + self.shape.log_volume + len(self.shape.mean) * LOG_ROOT_2PI


def nearest(modes: list[Mode], u: Array) -> Array:
    """The index of the mode that best explains each point."""
    return np.argmax([mode.log_mass + mode.shape.log_density(u) for mode in modes], axis=0)


def basins(chart: Chart, modes: list[Mode], u: Array) -> Array:
    """The index of the mode that each of a few points climbs to.

    `nearest` alone would give the far end of a bent mode to another, which no chain has seen.
    """
    labels = nearest(modes, u)
    offsets = np.array([modes[i].shape.whiten(point) for i, point in zip(labels, u, strict=True)])
    far = np.linalg.norm(offsets, axis=1) > np.sqrt(u.shape[1]) + 1
    if len(modes) > 1 and far.any() and u.shape[1] <= NEWTON:
        bases = np.array([modes[i].shape.root for i in labels[far]])
        labels[far] = nearest(modes, ascend(chart, u[far], bases, 100).u)
    return labels


def visited(chart: Chart, modes: list[Mode], u: Array) -> set[int]:
    """The modes in whose basins there are some of these draws."""
    labels = nearest(modes, u)
    best = [
        u[labels == i][modes[i].shape.log_density(u[labels == i]).argmax()]
        for i in np.unique(labels)
    ]
    return set(basins(chart, modes, np.array(best)).tolist())


def find_modes(target: Target, rng: np.random.Generator) -> tuple[Chart, list[Mode]]:
    """The modes, heaviest first, in a chart that is anchored at the first."""
    chart, modes = _Search(starts.first_chart(target), rng).run()
    bounded = np.isfinite([target.lower, target.upper]).any(0)
    if 1 < target.size <= NEWTON and (target.level & bounded).any():
        z = rng.standard_normal((target.affordable(2e6, 32, 128), target.size))
        if (bend := _bend(chart, modes[0], z)) > _BENT and not _stays_bent(chart, modes, rng):
            known = chart.evaluate(np.array([mode.shape.mean for mode in modes[:16]])).x
            other = _Search(replace(chart, straight=True), rng).run(known)
            if _bend(other[0], other[1][0], z) < bend / 2:
                return other
    return chart, modes


def _stays_bent(chart: Chart, modes: list[Mode], rng: np.random.Generator) -> bool:
    """Whether this is a ridge that linear coordinates would not straighten, but Newton's would."""
    (rng,) = rng.spawn(1)
    found = ridge.straighten(chart, [mode.shape for mode in modes], rng)
    return found is not None and ridge.is_bent_in_x(found, rng)


def _bend(chart: Chart, mode: Mode, z: Array) -> float:
    """How far the density typically falls below its Gaussian, in ln, leaving walls aside."""
    for scale in 1, 0.5, 0.2:
        found = chart.evaluate(mode.shape.colour(scale * z)).log_density
        deficit = (mode.log_density - 0.5 * np.square(scale * z).sum(1) - found)[found > -np.inf]
        if len(deficit) >= 4:
            # Axes that had to be cut short, to stay on a bent ridge, hide the bend.
            return float(np.median(np.abs(deficit))) / scale**3 + mode.shortened
    return np.inf


class _Search:
    """Climbs from the best and from random points, for as long as new modes turn up."""

    def __init__(self, chart: Chart, rng: np.random.Generator) -> None:
        self.chart, self.rng = chart, rng
        self.target = target = chart.target
        self.modes: list[Mode] = []
        self.runaways: list[tuple[float, Array]] = []
        self.rugged = False
        self.few = target.size <= NEWTON
        self.sparse = 1 if target.work < 20_000 else 4

    def run(self, known: Array | None = None) -> tuple[Chart, list[Mode]]:
        if known is not None:
            self._climb(known)
        self._explore()
        modes = self.significant()
        anchor = starts.inside(self.target, self.chart.evaluate(modes[0].shape.mean).x)
        # Two charts of one box differ only by a shift.
        shift = self.chart.coordinates(anchor)
        moved = [replace(m, shape=Gaussian(m.shape.mean - shift, m.shape.root)) for m in modes]
        return replace(self.chart, anchor=anchor), moved

    def _explore(self) -> None:
        target, size = self.target, self.target.size
        climbers = target.affordable(2e6 / size, 4, 16) if self.few else 2
        first = self._scan(target.affordable(2e6, 64, 512), climbers)
        flat = np.flatnonzero(target.improper.any(0) | (size <= 12))[:NEWTON]
        if len(flat):
            lines = starts.line_values(target, 32 // self.sparse, 2 * self.sparse)
            first = np.concatenate([starts.swept(self.chart, first[:2], flat, lines), first[1:]])
        self._climb(first)
        explored: list[Mode] = []
        quiet = 0
        for turn in range(_MOST_ROUNDS):
            before = self.significant()
            for mode in [mode for mode in before[:2] if not _holds(explored, mode)]:
                explored.append(mode)
                self._climb(self._neighbours(mode))
            if not self.rugged or not self.few:
                return
            climbers = target.affordable(2e6 * (1 + turn) / size, 8, 512)
            self._climb(self._scan(target.affordable(4e7, 256, 16_384), climbers))
            after = self.significant()
            weighty = [mode for mode in after if mode.log_mass > after[0].log_mass - 8]
            quiet = quiet + 1 if all(_knows(before, mode) for mode in weighty) else 0
            if quiet == 2:
                return

    def significant(self) -> list[Mode]:
        if self.runaways and not self._beats_runaways():
            # Most likely improper, which the march along the tails will tell.
            u = self.chart.coordinates(max(self.runaways, key=lambda pair: pair[0])[1])
            return [self._mode(u, float(self.chart.evaluate(u).log_density), self._basis(u))]
        modes = sorted(self.modes, key=lambda mode: -mode.log_mass)
        return [mode for mode in modes if mode.log_mass >= modes[0].log_mass - _NEGLIGIBLE]

    def _beats_runaways(self) -> bool:
        if not self.modes:
            return False
        found = self.chart.evaluate(np.array([mode.shape.mean for mode in self.modes]))
        return starts.merit(self.chart, found).max() > max(m for m, _ in self.runaways) - 1

    def _scan(self, count: int, climbers: int) -> Array:
        """Points from the priors with a density: the best ones first, and then any."""
        size = self.target.size
        for decades in 2.5, 2.5, 10, 45:
            uniform = sobol(size, count, self.rng) if self.few else self.rng.random((count, size))
            if not self.few:
                uniform = 0.5 + (uniform - 0.5) * np.linspace(0, 1, count)[:, None]
            x = starts.from_priors(self.target, uniform, decades)
            merits = starts.merit(self.chart, self.chart.evaluate(self.chart.coordinates(x)))
            if len(valid := np.flatnonzero(merits > -1e300)):
                best = valid[np.argsort(-merits[valid])[: climbers // 2]]
                return x[np.concatenate([best, self.rng.permutation(valid)[: climbers // 2]])]
            count = self.target.affordable(4e7, count, 16_384)
        lines = starts.line_values(self.target, 8)
        x = starts.swept(self.chart, x[:16], np.arange(min(size, NEWTON)), lines)
        if len(x := self._possible(x)) or self.modes or self.runaways:
            return x
        if self.target.hints is not None and len(x := self._possible(self.target.hints())):
            return x[:: 1 + len(x) // climbers]
        raise Nowhere(starts.from_priors(self.target, np.full((1, size), 0.6))[0])

    def _possible(self, x: Array) -> Array:
        return x[self.chart.evaluate(self.chart.coordinates(x)).log_density > -np.inf]

    def _neighbours(self, mode: Mode) -> Array:
        """Likely starts for other modes, as seen from one."""
        target, chart = self.target, self.chart
        x = chart.evaluate(mode.shape.mean).x
        if target.size > DENSE:
            return np.empty((0, target.size))
        count = target.affordable((4e7 if self.rugged else 4e6) / target.size, 16, 256)
        if self.rugged or target.size <= 6:
            count = target.affordable((4e7 if self.rugged else 4e5) / target.size, 32, 8192)
        lines = starts.line_values(target, count, 4 * self.sparse if self.few else 10_000)
        peaks = starts.peaks_on_lines(chart, x, lines, target.affordable(1e6, 4, 64))
        images = starts.mirror_images(target, x)
        u = chart.coordinates(images)
        plausible = chart.evaluate(u).log_density > mode.log_density - 30
        images = images[plausible & (np.linalg.norm(mode.shape.whiten(u), axis=1) > 6)]
        points = np.concatenate([images, peaks])
        if not self.few:
            heights = chart.evaluate(chart.coordinates(points)).log_density
            points = points[np.argsort(-heights)[: min(8, (heights > mode.log_density - 30).sum())]]
        return points

    def _basis(self, u: Array) -> Array:
        scale = natural_scale(self.chart, self.chart.evaluate(u).x, np.zeros_like(u))
        scale = np.where(scale > 0, scale, 1.0)
        return axis_widths(self.chart, u, scale) if not self.few else 1e-2 * scale

    def _climb(self, x: Array) -> None:
        if not len(x):
            return
        chart, size = self.chart, self.target.size
        u = chart.coordinates(x)
        if self.few:
            u, heights, bases, arrived = ascend(
                chart, u, self._basis(u)[:, None] * np.eye(size), 40
            )
            # Those still under way are mostly strung along a few ridges. The best go on alone.
            slow = np.flatnonzero(~arrived)
            slow = slow[np.argsort(-heights[slow])]
            going, patience = slow[:_PATIENT], 1000 if not self.modes else 150
            u[going], heights[going], bases[going], _ = ascend(
                chart, u[going], bases[going], patience
            )
            heights[slow[_PATIENT:]] = -np.inf
        else:
            tops = [ascend_many_dimensions(chart, row, self._basis(row)) for row in u]
            u, heights = np.array([top[0] for top in tops]), np.array([top[1] for top in tops])
        found = chart.evaluate(u)
        slopes = chart.slope(found.x)
        away = (np.abs(found.x) > _RUNAWAY) | (slopes > _RUNAWAY) | (slopes < 1 / _RUNAWAY)
        merits = starts.merit(chart, found)
        for i in np.argsort(-heights):
            if away[i].any():
                self.runaways.append((merits[i], x[i]))
            elif heights[i] > -np.inf and not self._is_known(u[i], heights[i]):
                self.rugged |= bool(self.modes)
                best = max((mode.log_density for mode in self.modes), default=-np.inf)
                if heights[i] > best - 60 - size:
                    self._finish(u[i], bases[i] if self.few else self._basis(u[i]), x[i])

    def _finish(self, u: Array, basis: Array, start: Array) -> None:
        """Keep a climber's mode if it is new. In many dimensions, it first needs its Hessian."""
        if not self.few and self.target.size <= DENSE:
            (u,), _, (basis,), _ = ascend(self.chart, u[None], np.diag(basis)[None], 30)
        found = self.chart.evaluate(u)
        if np.abs(found.x).max() > _RUNAWAY:
            self.runaways.append((float(starts.merit(self.chart, found)), start))
        elif not self._is_known(u, float(found.log_density)):
            self.modes.append(self._mode(u, float(found.log_density), basis))

    def _mode(self, u: Array, height: float, basis: Array) -> Mode:
        if self.target.size > DENSE:
            return Mode(Gaussian(u, basis), height)
        basis = basis if basis.ndim == 2 else np.diag(basis)
        shape = measured_shape(self.chart, u, height, basis)
        shortened = 0.0 if self.chart.straight else Gaussian(u, basis).log_volume - shape.log_volume
        return Mode(shape, height, float(np.nan_to_num(max(shortened, 0))))

    def _is_known(self, u: Array, height: float) -> bool:
        reach = 2 if self.few else np.sqrt(len(u))
        return any(
            height < mode.log_density + 0.5 and np.linalg.norm(mode.shape.whiten(u)) < reach
            for mode in self.modes
        )


def _holds(modes: list[Mode], mode: Mode) -> bool:
    return any(other is mode for other in modes)


def _knows(modes: list[Mode], mode: Mode) -> bool:
    return any(np.linalg.norm(other.shape.whiten(mode.shape.mean)) < 4 for other in modes)
