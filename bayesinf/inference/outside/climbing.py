"""Climbing to a maximum with few calls.

The cheap coordinates are solved for at each point, which is variable projection (Golub and Pereyra,
1973). The dear ones take trust-region steps. Their Hessian is Gauss and Newton's while that serves,
since it comes with the Jacobian; otherwise it is learnt by BFGS, as it must be if the function is
itself a log likelihood (Fletcher and Xu, IMA J. Numer. Anal. 7 (1987) 371).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.outside.target import Calls
from bayesinf.inference.search.newton import Summit, ascend
from bayesinf.inference.target import LEVELS
from bayesinf.spec.arrays import Array

# A finite difference spans this many sigmas, which steps over a solver's own jitter, but no more
# than this share of a coordinate's scale.
_STEP, _LONGEST_STEP = 0.05, 1e-3
# Where ln L changes by more than this in one sigma, such a step would be lost in rounding. It then
# spans at least this share of the scale.
_STEEP, _SHORTEST_STEP = 1e6, 1e-8
# No sigma exceeds so many times the scale of its coordinate.
_WIDEST = 10.0
# A step is shortened so many times at most, and lengthened so many.
_MOST_TRIES, _MOST_STRETCHES = 12, 6
# Gauss and Newton's Hessian serves if a step gains this share of all that it promised, or if it
# predicts the change of the gradient so well.
_PROMISED, _PREDICTED = 0.2, 0.5
# With less than this share of the curvature learnt so far, it lacks the function's own curvature.
_SOFT = 0.02
# A climber is given up if even so many times its recent gains would not take it to the floor.
_OPTIMISM, _RECENT = 30, 4
# An axis is measured anew until the fall along it is within this factor of a Gaussian's.
_FALL, _MOST_RESCALINGS = 4.0, 50
# The longest axis in a logarithm or a logit, and the longest in a linear coordinate.
_LONGEST_AXIS, _UNBOUNDED = 5.0, 1e61
# The Newton steps that the cheap coordinates get, and the gain at which they have arrived.
_CHEAP_STEPS, _CHEAP_TOLERANCE = 40, 1e-4


class Point(NamedTuple):
    """A point whose cheap coordinates are at their maximum.

    Attributes:
        basis: Directions of one sigma in those.
        axes: Directions of one sigma in the dear coordinates, which the cheap ones follow.
    """

    u: Array
    height: float
    basis: Array
    axes: Array

    @property
    def shape(self) -> Gaussian:
        return Gaussian(self.u, np.hstack([self.axes, self.basis]))


def solved(calls: Calls, u: Array, basis: Array) -> Summit:
    """The maximum over the directions of one basis, for each row of u. Each row is one call."""
    bases = np.broadcast_to(basis, (len(u), *basis.shape))
    return ascend(calls.space, u, bases, _CHEAP_STEPS, tolerance=_CHEAP_TOLERANCE)


def moved(calls: Calls, point: Point, step: Array) -> Point:
    u, height, basis, _ = solved(calls, (point.u + step)[None], point.basis)
    return Point(u[0], float(height[0]), basis[0], point.axes)


def scales(calls: Calls, u: Array) -> Array:
    """What would be a large change of each coordinate: the width of its prior, or its size."""
    space, priors = calls.space, calls.space.target.priors
    low, high = space.coordinates(priors.quantiles[np.searchsorted(LEVELS, [0.16, 0.84])])
    own = np.where(space.is_linear, np.abs(u + space.frame.anchor), 1.0)
    widths = np.abs(high - low) / 2
    return np.where(widths > 0, widths, np.where(own > 0, own, 1.0))


def started(calls: Calls, u: Array, height: float, basis: Array) -> Point:
    return Point(u, height, basis, np.diag(scales(calls, u))[:, calls.dear])


def _slopes(calls: Calls, point: Point, scale: Array, least: float) -> tuple[Array, Array, Array]:
    """Along the axes: the gradient, Gauss and Newton's Hessian, and how the cheap ones follow."""
    axes, size = point.axes, calls.size
    lengths = np.linalg.norm(axes[calls.dear] / scale[:, None], axis=0)
    steps = np.fmax(np.fmin(_STEP, _LONGEST_STEP / lengths), least / lengths)
    y, near = calls.nearby(point.u, point.u + steps[:, None] * axes.T)
    there = calls.at(point.u + steps[:, None] * axes.T, near)
    if (walled := ~np.isfinite(there.raw)).any():
        steps = np.where(walled, -steps, steps)
        near[walled] = calls.nearby(point.u, (point.u + steps[:, None] * axes.T)[walled])[1]
        there = calls.at(point.u + steps[:, None] * axes.T, near)
    usable = np.isfinite(there.raw)[:, None]
    (slope,) = np.nan_to_num(calls.at(point.u[None], y[None]).gradient)
    directions = np.hstack([axes.T, np.nan_to_num((near - y) / steps[:, None]) * usable])
    changes = np.nan_to_num((slope - there.gradient) / steps[:, None]) * usable
    following = changes[:, :size] @ point.basis
    hessian = changes @ directions.T - following @ following.T + np.diag(~usable[:, 0])
    gradient = directions @ slope * usable[:, 0]
    return gradient, (hessian + hessian.T) / 2, axes - point.basis @ following.T


def _whitening(hessian: Array) -> Array:
    """A root of the inverse, with every curvature taken as positive."""
    hessian = np.where(np.isfinite(hessian).all(), hessian, np.eye(len(hessian)))
    own = np.sqrt(np.fmax(np.abs(np.diag(hessian)), 1e-12))
    values, axes = np.linalg.eigh(hessian / own / own[:, None])
    return axes / np.sqrt(np.fmax(np.abs(values), 1e-8)) / own[:, None]


def _bfgs(step: Array, change: Array) -> Array:
    """The unit matrix after one update, with Powell's damping."""
    own, measured = step @ step, step @ change
    if measured < 0.2 * own:
        share = 0.8 * own / (own - measured)
        change = share * change + (1 - share) * step
    return (
        np.eye(len(step)) - np.outer(step, step) / own + np.outer(change, change) / (step @ change)
    )


def _trust_region_step(gradient: Array, widths: Array, radius: float) -> Array:
    """The best step along principal axes of these widths that is no longer than the radius."""
    most = np.linalg.norm(gradient / widths) / radius
    dampings = np.append(0, most * 0.7 ** np.arange(200)[::-1])
    steps = gradient / (1 + dampings[:, None] * widths**2)
    return steps[np.argmax(np.linalg.norm(steps * widths, axis=1) <= radius * (1 + 1e-9))]


def climb(
    calls: Calls,
    point: Point,
    floor: float = -np.inf,
    tolerance: float = 0.01,
    is_known: Callable[[Point], bool] = lambda _: False,
) -> list[Point]:
    """The way to a maximum along the axes of a point.

    It ends early where `is_known`, or once it cannot hope to reach the `floor`.
    """
    path, dear, count = [point], calls.dear, point.axes.shape[1]
    radius, scale, least = 0.7 * np.sqrt(count), scales(calls, point.u)[dear], _SHORTEST_STEP
    step = before = np.zeros(count)
    promise, is_level, is_fresh = 0.0, False, np.array_equal(point.axes[dear], np.diag(scale))
    for _ in range(60 + 10 * count if count and point.height > -np.inf else 0):
        if is_known(point):
            break
        scale = np.fmax(scale, scales(calls, point.u)[dear])
        gradient, hessian, axes = _slopes(calls, point, scale, least)
        relative = axes[dear] / scale[:, None]
        hessian += relative.T @ relative / _WIDEST**2
        gained = point.height - path[max(len(path) - 2, 0)].height
        miss = np.linalg.norm(before - gradient - hessian @ step)
        # Whether Gauss and Newton's Hessian serves, or BFGS must take over.
        serves = gained >= _PROMISED * promise and np.median(np.abs(np.diag(hessian))) > _SOFT
        serves = serves or miss < _PREDICTED * np.linalg.norm(before - gradient)
        serves = serves or (len(path) == 1 and is_fresh)
        root = _whitening(hessian)
        promise = np.square(gradient @ root).sum() / 2
        root = root if serves else _whitening(_bfgs(step, before - gradient))
        _, widths, turn = np.linalg.svd(np.nan_to_num(relative @ root), full_matrices=False)
        root = root @ turn.T * np.fmin(1, _WIDEST / widths)
        widths, before = np.clip(widths, 1e-150, _WIDEST), gradient @ root
        path[-1] = point = point._replace(axes=axes @ root)
        least = _SHORTEST_STEP * (np.linalg.norm(before) > _STEEP)
        recent = point.height - path[-_RECENT].height if len(path) >= _RECENT else np.inf
        hope = _OPTIMISM * (min(recent, before @ before / 2) if serves else recent)
        # BFGS may take a ridge for far shorter than it is, so one more step must bear it out.
        was_level, is_level = is_level, before @ before / 2 < tolerance
        has_arrived = is_level and (serves or (was_level and gained < tolerance))
        if has_arrived or recent < tolerance or point.height + hope < floor:
            break
        new, step, radius = _stepped(calls, point, before, widths, radius)
        if not new.height > point.height:
            break
        path.append(point := new)
    return path


def _stepped(
    calls: Calls, point: Point, gradient: Array, widths: Array, radius: float
) -> tuple[Point, Array, float]:
    """A higher point if there is one, the step to it, and the next radius."""
    for _ in range(_MOST_TRIES):
        step = _trust_region_step(gradient, widths, radius)
        new, length = moved(calls, point, point.axes @ step), np.linalg.norm(step * widths)
        gain, slope = new.height - point.height, gradient @ step
        if (ratio := gain / (slope - step @ step / 2)) > 0.02:
            break
        radius = length * np.clip(np.nan_to_num(slope / (slope - gain) / 2), 0.1, 0.5)
    for _ in range(_MOST_STRETCHES if ratio > 1.2 else 0):
        if not (further := moved(calls, point, point.axes @ (2.5 * step))).height > new.height:
            break
        new, step, length = further, 2.5 * step, 2.5 * length
    return new, step, max(radius, 2.5 * length) if ratio > 0.6 else length


def measured(calls: Calls, point: Point, reach: float = 1.0) -> tuple[Point, Point]:
    """A maximum with its axes as the falls at `reach` sigmas give them; and the highest point met.

    Derivatives mislead at a flat top, a wall or a step, and BFGS knows only the way that it came.
    """
    axes, best, count = reach * point.axes, point, point.axes.shape[1]
    linear = calls.space.is_linear[calls.dear]
    limits = np.where(linear, _UNBOUNDED, _LONGEST_AXIS)[:, None]

    def falls(steps: Array) -> tuple[Array, Array]:
        """Twice the mean fall to both sides of each row, and the way that the cheap follow."""
        nonlocal best
        found = solved(calls, point.u + np.vstack([steps, -steps]), point.basis)
        if found.log_density[i := found.log_density.argmax()] > best.height:
            best = Point(found.u[i], float(found.log_density[i]), found.basis[i], point.axes)
        ahead, behind = np.split(point.height - found.log_density, 2)
        is_open = np.isfinite(ahead + behind)
        followed = np.where(is_open[:, None], np.subtract(*np.split(found.u, 2)) / 2, steps)
        followed[:, calls.dear] = steps[:, calls.dear]
        return np.where(is_open, ahead + behind, 2 * np.abs(np.fmin(ahead, behind))), followed

    own, most, last = np.zeros(count), np.full(count, np.log(30)), np.zeros(count)
    left = np.arange(count)
    for _ in range(_MOST_RESCALINGS):
        own[left], followed = falls(axes.T[left])
        axes[:, left] = followed.T
        change = -np.log(np.fmax(own, 1e-300) / reach**2) / 2
        change = np.fmin(change, -np.log(np.abs(axes[calls.dear] / limits).max(0)))
        most = np.where(change * last < 0, most / 2, most)
        left = np.flatnonzero((np.abs(change) > np.log(_FALL) / 2) & (most > 0.2))
        if not len(left) or best.height > point.height + 1:
            break
        last = np.where(np.isin(np.arange(count), left), change.clip(-most, most), 0)
        axes = axes * np.exp(last)
    own = np.clip(own, reach**2 / _FALL, reach**2 * _FALL)
    hessian, (i, j) = np.diag(own), np.triu_indices(count, 1)
    if len(i) and best.height <= point.height + 1:
        both = (falls((axes.T[i] + axes.T[j]) / 2)[0] * 4 - own[i] - own[j]) / 2
        bound = 0.98 * np.sqrt(own[i] * own[j])
        hessian[i, j] = hessian[j, i] = np.where(np.abs(both) < bound, both, 0)
    values, turn = np.linalg.eigh(hessian)
    root = turn / np.sqrt(np.fmax(np.abs(values), 0.02 * reach**2))
    return point._replace(axes=axes @ root), best


def polished(calls: Calls, point: Point, reach: float) -> Point:
    """A maximum after Newton's steps by central differences, which forward ones leave off it."""
    for _ in range(2):
        point = measured(calls, point, reach)[0]
        steps = reach * point.axes.T
        heights = solved(calls, point.u + np.vstack([steps, -steps]), point.basis).log_density
        gradient = np.nan_to_num(np.subtract(*np.split(heights, 2)), posinf=0, neginf=0) / reach / 2
        if (new := moved(calls, point, point.axes @ gradient)).height > point.height:
            point = new
    return point
