"""Straightening a thin, bent ridge, such as that of a product which is measured precisely.

NUTS follows one in steps no longer than it is wide. Here some coordinates are solved for instead.
Given the others, Newton's method finds their maximum m and a matrix B that whitens them, and

    u[solved] = m + B @ z.

That is an exact change of variables however rough m and B are, since they depend on the other
coordinates alone. In z the ridge is straight and of unit width, and a weighted sample suits it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesinf.inference import importance, starts
from bayesinf.inference.ascent import ascend
from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.importance import Mixture, Weighted
from bayesinf.inference.target import Chart, Evaluation, Target
from bayesinf.spec.arrays import Array

# How far the density falls below its Gaussian, in ln, on a ridge that is slow for NUTS, and on
# one that has been straightened enough.
BENT, STRAIGHT = 20.0, 2.0
_WALKERS, _STEPS = 256, 50
_ITERATIONS, _LONGEST = 60, 4.0
_MOST_COORDINATES, _MOST_PEAKS = 12, 8


class Crest(NamedTuple):
    """Points on a ridge, the directions that whiten it there, and whether it was reached."""

    u: Array
    basis: Array
    reached: Array


@dataclass(frozen=True)
class Straightened:
    """A density in coordinates v, which are those of `chart` with z in place of the solved ones.

    Attributes:
        chart: The density.
        shape: The Gaussian of the Hessian at the mode.
        solved: Which coordinates are solved for.
        known: Points of the ridge. Newton's method starts from the nearest.
    """

    chart: Chart
    shape: Gaussian
    solved: Array
    known: Crest

    @classmethod
    def of(cls, chart: Chart, shape: Gaussian, solved: Array) -> "Straightened":
        _, _, turn = np.linalg.svd(shape.root[~solved] / shape.sigma[~solved, None])
        basis = shape.root @ turn[(~solved).sum() :].T * solved[:, None]
        return cls(chart, shape, solved, Crest(shape.mean[None], basis[None], np.ones(1, bool)))

    @property
    def target(self) -> Target:
        return self.chart.target

    def straight(self, shape: Gaussian) -> Gaussian:
        """What a Gaussian on the ridge becomes in v."""
        free, root = ~self.solved, np.eye(len(self.solved))
        root[np.ix_(free, free)] = np.linalg.qr(shape.root[free].T, mode="r").T
        return Gaussian(shape.mean * free, root)

    @cached_property
    def _guide(self) -> tuple[Any, Gaussian, Array]:
        """The known points in a tree, its coordinates, and the ridge's tangents at the mode."""
        from scipy.spatial import KDTree

        free, shape = ~self.solved, self.straight(self.shape)
        tangents = self.shape.root @ np.linalg.pinv(
            shape.whiten(shape.mean + self.shape.root.T * free).T
        )
        return KDTree(shape.whiten(self.known.u * free)), shape, tangents

    def crest(self, v: Array) -> Crest:
        tree, shape, tangents = self._guide
        place = np.nan_to_num(shape.whiten(np.where(self.solved, 0, v))).clip(-1e100, 1e100)
        near = tree.query(place)[1]
        guess = self.known.u[near] + (place - tree.data[near]) @ tangents.T
        return _newton(self.chart, np.where(self.solved, guess, v), self.known.basis[near])

    def evaluate(self, v: Array, crest: Crest | None = None) -> Evaluation:
        """The density of v. The gradient is left as that of u."""
        u, basis, _ = crest or self.crest(v)
        found = self.chart.evaluate(u + (basis @ v[:, self.solved, None])[..., 0])
        return found._replace(raw=found.raw + np.linalg.slogdet(basis[:, self.solved])[1])

    def coordinates(self, u: Array) -> Array:
        top, basis, _ = self.crest(u)
        v, off = u.copy(), (u - top)[:, self.solved, None]
        v[:, self.solved] = (np.linalg.pinv(basis[:, self.solved]) @ off)[..., 0]
        return v

    def is_off(self, u: Array) -> Array:
        """Whether each point lies many widths from the ridge."""
        return ~(np.linalg.norm(self.coordinates(u)[:, self.solved], axis=1) < 6)


def _newton(chart: Chart, u: Array, basis: Array) -> Crest:
    """A leaner `ascend`, for very many points that start near their maxima."""
    _, height, gradient = chart.evaluate(u)
    reached, active = np.zeros(len(u), bool), np.arange(len(u))
    for _ in range(_ITERATIONS):
        old = basis[active]
        slopes = gradient[active, None] @ old
        moved = chart.evaluate(u[active, None] + 0.01 * old.swapaxes(1, 2)).gradient @ old
        curvature = np.nan_to_num((slopes - moved) / 0.01, posinf=0, neginf=0)
        values, axes = np.linalg.eigh((curvature + curvature.swapaxes(1, 2)) / 2)
        # The symmetric root varies smoothly along the ridge, as quasi-random points need.
        root = (axes * np.abs(values).clip(1e-4, 1e8)[:, None] ** -0.5) @ axes.swapaxes(1, 2)
        basis[active] = _limited(chart, old @ root)
        slopes = gradient[active, None] @ basis[active]
        step = _limited(chart, basis[active] @ slopes.swapaxes(1, 2))[..., 0]
        done = (np.linalg.norm(slopes[:, 0], axis=1) < 0.1) & (values.min(1) > 0.25)
        done &= np.isfinite(height[active])
        reached[active[done]] = True
        u[active[done]] += step[done]
        trying, step, rose = active[~done], step[~done], [active[:0]]
        for fraction in 0.2 ** np.arange(10):
            if len(trying):
                found = chart.evaluate(u[trying] + fraction * step)
                up = found.log_density >= np.nan_to_num(height[trying], nan=-np.inf, neginf=-1e300)
                better = trying[up]
                u[better] += fraction * step[up]
                height[better], gradient[better] = found.raw[up], found.gradient[up]
                trying, step, rose = trying[~up], step[~up], [*rose, better]
        if not len(active := np.concatenate(rose)):
            break
    return Crest(u, basis, reached)


def _limited(chart: Chart, columns: Array) -> Array:
    """A logit has almost no curvature far out, from where Newton's step would be endless."""
    longest = np.abs(columns[:, ~chart.is_linear]).max((1, 2), keepdims=True, initial=0)
    return columns * np.fmin(1, _LONGEST / longest)


def _bend(density: Chart | Straightened, shape: Gaussian, z: Array) -> float:
    """How far the density falls below a Gaussian in ln, at the worst third of some points."""
    heights = density.evaluate(shape.colour(np.vstack([0 * z[0], z]))).log_density
    deficits = np.abs(heights[0] - 0.5 * np.square(z).sum(1) - heights[1:])
    return float(np.quantile(np.nan_to_num(deficits, nan=1e300, posinf=1e300), 0.67))


def straighten(
    chart: Chart, peaks: list[Gaussian], rng: np.random.Generator, least: float = BENT
) -> Straightened | None:
    """Solve for one coordinate after another until a ridge is straight, if it bends by `least`.

    All the `peaks`, heaviest first, must lie on it.
    """
    size = chart.target.size
    # Newton's method would stop at a bound that is a wall.
    if chart.straight or not 1 < size <= _MOST_COORDINATES:
        return None
    # The axes of a mode have been cut short to stay on the ridge, so the Hessian is taken anew.
    (u,), _, (root,), _ = ascend(chart, peaks[0].mean[None], peaks[0].root[None], 20)
    shape, z = Gaussian(u, root), rng.standard_normal((64, size))
    if not _bend(chart, shape, z) > least:
        return None
    solved, tops = np.zeros(size, bool), np.array([peak.mean for peak in peaks])
    for _ in range(size - 1):
        options = [
            Straightened.of(chart, shape, solved | row) for row in np.eye(size, dtype=bool)[~solved]
        ]
        if not (options := [option for option in options if not option.is_off(tops).any()]):
            break
        bends = [_bend(option, option.straight(shape), z) for option in options]
        best = options[int(np.argmin(bends))]
        if min(bends) < STRAIGHT:
            return best
        solved = best.solved
    return None


def is_bent_in_x(ridge: Straightened, rng: np.random.Generator) -> bool:
    """Whether it is the ridge itself that bends, and not just the logits of flat priors."""
    chart, shape = ridge.chart, ridge.shape
    x, linear = chart.evaluate(shape.mean).x, replace(chart, straight=True)
    root = shape.root * (chart.slope(x) / linear.slope(x))[:, None]
    z = rng.standard_normal((64, len(x)))
    heights = linear.evaluate(linear.coordinates(x) + np.vstack([0 * x, z]) @ root.T).log_density
    deficits = (heights[0] - 0.5 * np.square(z).sum(1) - heights[1:])[heights[1:] > -np.inf]
    return bool(np.sum(deficits > BENT) > len(deficits) / 3)


def _walk(
    ridge: Straightened, v: Array, home: Array, grace: int, rng: np.random.Generator
) -> tuple[Array, Array] | None:
    """Metropolis steps along the differences of many walkers (ter Braak, 2006), and the density.

    None if a short step loses the ridge after the first `grace`, since the mass there would be
    lost too, without a trace in the weights.
    """
    height, paths, heights = ridge.evaluate(v).log_density, [], []
    for step in range(_STEPS):
        reach = rng.choice([0.1, 1, 2], (len(v), 1)) / np.sqrt(v.shape[1])
        # Each walker's two partners set out from its own peak.
        a, b = (v[np.argsort(home + rng.random(len(v)))] for _ in range(2))
        tried = v + reach * (a - b)
        crest = ridge.crest(tried)
        if step >= grace and not crest.reached[reach[:, 0] == reach.min()].all():
            return None
        there = ridge.evaluate(tried, crest).log_density
        moves = there - height > -rng.exponential(size=len(v))
        v, height = np.where(moves[:, None], tried, v), np.where(moves, there, height)
        paths.append(v)
        heights.append(height)
    return np.array(paths), np.array(heights)


def _has_branches(ridge: Straightened, on: Array, rng: np.random.Generator) -> bool:
    """Whether the solved coordinates have another maximum, as they do on a ring."""
    chart, target = ridge.chart, ridge.target
    x = starts.from_priors(target, rng.random(on.shape))
    mirrored = chart.evaluate(on).x * rng.choice([-1, 1], on.shape)
    x[::2] = np.where((mirrored > target.lower) & (mirrored < target.upper), mirrored, x)[::2]
    u = np.where(ridge.solved, chart.coordinates(x), on)
    tops = ascend(chart, u, np.repeat(ridge.known.basis[:1], len(u), 0), 40).u
    high = chart.evaluate(tops).log_density > chart.evaluate(on).log_density - 12
    return bool(high.any() and ridge.is_off(tops[high]).any())


def weighted_sample(
    ridge: Straightened,
    peaks: list[Gaussian],
    draws: Array,
    outskirts: Mixture,
    ess: float,
    insist: bool,
    rng: np.random.Generator,
) -> Weighted | None:
    """A sample of the ridge, or None if that may not hold all the mass.

    Walkers set out from the heaviest `peaks`. They bear witness, as do all the peaks and any
    `draws` of NUTS.
    """
    shapes = [ridge.straight(shape) for shape in (ridge.shape, *peaks[1:_MOST_PEAKS])]
    home = np.arange(_WALKERS) * len(shapes) // _WALKERS
    centres = np.array([shape.mean for shape in shapes])[home]
    v = np.array([shapes[i].colour(rng.standard_normal(ridge.target.size)) for i in home])
    floor = ridge.evaluate(centres).log_density - 10 - v.shape[1]
    v = np.where((ridge.evaluate(v).log_density > floor)[:, None], v, centres)
    for grace in _STEPS // 2, 0:
        crest = ridge.crest(v)
        if not crest.reached.any():
            return None
        ridge = replace(ridge, known=Crest(*(part[crest.reached] for part in crest)))
        if (walked := _walk(ridge, v, home, grace, rng)) is None:
            return None
        paths, heights = walked
        v = paths[-1]
    if _has_branches(ridge, ridge.crest(v[:64]).u, rng):
        return None
    others = np.vstack([[peak.mean for peak in peaks], draws[:: 1 + len(draws) // 8000]])
    others = ridge.coordinates(others)
    witnesses = (
        np.vstack([*paths[::4], others]),
        np.append(heights[::4], ridge.evaluate(others).raw),
    )
    outskirts = [(share, ridge.straight(far)) for share, far in outskirts]
    bulk = [
        (1 / len(shapes), shape.fitted(np.vstack(paths[:, home == i])))
        for i, shape in enumerate(shapes)
    ]
    dearness = 10 * (1 + int(ridge.solved.sum()))
    return importance.weighted_sample(ridge, bulk, outskirts, witnesses, ess, insist, rng, dearness)
