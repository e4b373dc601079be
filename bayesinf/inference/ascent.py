"""Climbing to maxima from many points at once, whatever the units and correlations."""

from typing import NamedTuple

import numpy as np

from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.target import Chart, Evaluation
from bayesinf.spec.arrays import Array

# Multiples of the Newton step, and relative lengths of damped steps, that are all tried at once.
_MULTIPLES = np.array([16, 4, 2, 1, 0.5, 0.2, 0.05, 0.005, 1e-4])
_RADII = np.array([3, 1, 0.3, 0.1, 0.03, 0.01, 1e-3, 1e-5])
# The widest sigma of a logarithm or logit: six decades.
WIDEST = 14.0
# A climb that takes longer than this is on a bent ridge.
_STRAIGHT_STEPS = 15


class Summit(NamedTuple):
    """For each climber: where it stopped, the density there, directions that whiten it, and
    whether that is the top."""

    u: Array
    log_density: Array
    basis: Array
    arrived: Array


def natural_scale(chart: Chart, x: Array, sigma: Array) -> Array:
    """The change of u that would be a large change of x."""
    target = chart.target
    relative = np.abs(x) / chart.slope(x) + sigma
    straddles = (target.lower < 0) & (target.upper > 0)
    return np.where(chart.is_linear, relative, np.where(straddles, np.fmin(relative, 1), 1.0))


def ascend(chart: Chart, u: Array, basis: Array, iterations: int, floor: float = -np.inf) -> Summit:
    """Newton's method with Levenberg's damping, for each row of u within the span of its basis.

    The Hessian is differenced along the basis, which it then whitens. So the differences stay
    accurate even when the condition number is beyond the range of floating point.

    A climber gives up once it cannot hope to reach `floor`.
    """
    u, basis = u.copy(), basis.copy()
    start = chart.evaluate(u)
    x, height, gradient = (
        start.x,
        start.log_density,
        np.nan_to_num(start.gradient, posinf=0, neginf=0),
    )
    idle = np.zeros(len(u), int)
    active = np.flatnonzero(np.isfinite(height) & bool(basis.shape[-1]))
    for iteration in range(iterations):
        promise = np.square(gradient[active, None] @ basis[active]).sum((1, 2))
        active = active[~(height[active] + 10 * promise < floor)]
        if not len(active):
            break
        chart.target.progress.update("finding the modes")
        scale = natural_scale(chart, x[active], np.linalg.norm(basis[active], axis=2))
        new, widths, change = _rewhiten(chart, u[active], gradient[active], basis[active], scale)
        slopes = (gradient[active, None] @ new)[:, 0]
        damping = np.linalg.norm(slopes / widths, axis=1)[:, None] / _RADII
        steps = slopes[:, None] * np.concatenate(
            [
                np.broadcast_to(_MULTIPLES[:, None], (len(new), len(_MULTIPLES), slopes.shape[1])),
                1 / (1 + damping[:, :, None] * widths[:, None] ** 2),
            ],
            axis=1,
        )
        tried = u[active, None] + steps @ new.swapaxes(1, 2)
        found = chart.evaluate(tried)
        if iteration >= _STRAIGHT_STEPS:
            tried, found = _back_to_ridge(chart, tried, found, steps, new, widths)
        heights = np.where(np.isfinite(found.gradient).all(-1), found.log_density, -np.inf)
        best = np.arange(len(new)), heights.argmax(1)
        gain = heights[best] - height[active]
        better = gain > 0
        for state, value in (u, tried), (x, found.x), (height, heights), (gradient, found.gradient):
            state[active[better]] = value[best][better]
        basis[active] = new
        stalled = gain < 1e-6 + 1e-12 * np.abs(height[active])
        idle[active] = np.where(stalled, idle[active] + 1, 0)
        active = active[~stalled | ((change > 2) & (idle[active] < 30))]
    return Summit(u, height, basis, ~np.isin(np.arange(len(u)), active))


def _back_to_ridge(
    chart: Chart, tried: Array, found: Evaluation, steps: Array, basis: Array, widths: Array
) -> tuple[Array, Evaluation]:
    """Correct each step along the stiff directions alone, so that long ones can follow a bend."""
    lengths = np.linalg.norm(steps * widths[:, None], axis=2, keepdims=True)
    for _ in range(2):
        slopes = np.nan_to_num(found.gradient, posinf=0, neginf=0) @ basis
        damping = np.linalg.norm(slopes / widths[:, None], axis=2, keepdims=True) / (0.3 * lengths)
        moved = tried + (slopes / (1 + damping * widths[:, None] ** 2)) @ basis.swapaxes(1, 2)
        there = chart.evaluate(moved)
        better = (there.log_density > found.log_density)[..., None]
        tried = np.where(better, moved, tried)
        x, gradient = (
            np.where(better, there.x, found.x),
            np.where(better, there.gradient, found.gradient),
        )
        found = Evaluation(x, np.where(better[..., 0], there.raw, found.raw), gradient)
    return tried, found


def _rewhiten(
    chart: Chart, u: Array, gradient: Array, basis: Array, scale: Array
) -> tuple[Array, Array, Array]:
    """A basis that whitens the Hessian, its widths in units of `scale`, and how much it changed."""
    slopes = (gradient[:, None] @ basis)[:, 0]
    # Far from the top, the gradient is too large for a small step to show in it.
    reach = 1e-5 / np.linalg.norm(basis / scale[:, :, None], axis=1)
    step = np.fmax(1e-3, np.fmin(1e-6 * np.linalg.norm(slopes, axis=1)[:, None], reach))
    step = np.where(slopes > 0, -step, step)  # Downhill, which is away from any wall.
    moved = chart.evaluate(u[:, None] + step[:, :, None] * basis.swapaxes(1, 2))
    curvature = (slopes[:, None] - moved.gradient @ basis) / step[:, :, None]
    usable = np.isfinite(moved.raw)[:, :, None] & np.isfinite(curvature)
    curvature = np.where(usable, curvature, 4 * np.eye(basis.shape[-1]))
    # Scaling to a unit diagonal first keeps small curvatures from drowning in large ones.
    own = np.sqrt(np.fmax(np.abs(np.diagonal(curvature, axis1=1, axis2=2)), 1e-4))
    curvature = curvature / own[:, :, None] / own[:, None]
    values, axes = np.linalg.eigh((curvature + curvature.swapaxes(1, 2)) / 2)
    growth = np.fmax(np.abs(values), 1e-4) ** -0.5
    new = (basis / own[:, None]) @ (axes * growth[:, None])
    _, widths, turn = np.linalg.svd(np.nan_to_num(new / scale[:, :, None]), full_matrices=False)
    new = new @ turn.swapaxes(1, 2)
    spread = np.abs(np.where(chart.is_linear[:, None], 0, new)).max(1)
    shrink = np.fmin(1, WIDEST / spread)
    change = np.fmax(np.fmax(own, 1 / own).max(1), np.fmax(growth, 1 / growth).max(1))
    change = np.where(shrink.min(1) < 1, 1, change)
    return new * shrink[:, None], np.fmax(widths * shrink, 1e-150), change


def axis_widths(chart: Chart, u: Array, guess: Array) -> Array:
    """Each coordinate's sigma with the others held still, from its second derivative."""
    centre, widths = chart.evaluate(u).gradient, guess.copy()
    for part in np.array_split(np.arange(len(u)), 1 + len(u) // 256):
        points, step = np.tile(u, (len(part), 1)), 1e-4 * guess[part]
        points[np.arange(len(part)), part] += step
        moved = chart.evaluate(points).gradient[np.arange(len(part)), part]
        found = np.abs((moved - centre[part]) / step) ** -0.5
        widths[part] = np.where(np.isfinite(found) & (found > 0), found, guess[part])
    return np.where(chart.is_linear, widths, np.fmin(widths, 2))


def ascend_many_dimensions(chart: Chart, u: Array, widths: Array) -> tuple[Array, float]:
    """L-BFGS, for where Hessians are dear."""
    from scipy.optimize import minimize

    def depth(z: Array) -> tuple[float, Array]:
        chart.target.progress.update("finding the modes")
        found = chart.evaluate(u + widths * z)
        if np.isfinite(found.raw) and np.isfinite(found.gradient).all():
            return float(top - found.raw), -found.gradient * widths
        return 10.0 * (1 + abs(top)), np.zeros_like(z)

    top = float(chart.evaluate(u).log_density)
    options = {"maxiter": 400, "maxcor": 30, "gtol": 1e-2, "ftol": 1e-12}
    result = minimize(depth, np.zeros_like(u), jac=True, method="L-BFGS-B", options=options)
    return u + widths * result.x, top - result.fun


def measured_shape(chart: Chart, u: Array, height: float, basis: Array) -> Gaussian:
    """The Gaussian of a maximum, with each axis rescaled if the density disagrees at 2 sigma.

    Curvature misleads at a flat top, a cusp or a wall.
    """

    def drops(axes: Array, multiples: Array) -> Array:
        steps = multiples[:, None, None] * axes.T
        return height - chart.evaluate(u + np.stack([steps, -steps])).log_density.max(0)

    (drop,) = drops(basis, np.array([2.0]))
    if (wrong := ~((drop > 0.4) & (drop < 5))).any():
        multiples = 2.0 ** np.arange(-60, 12)
        within = np.cumprod(drops(basis[:, wrong], multiples) < 3, axis=0).sum(0)
        basis = basis.copy()
        basis[:, wrong] *= multiples[np.maximum(within - 1, 0)] / 1.5
        spread = np.abs(basis[~chart.is_linear]).max(0, initial=0)
        basis = basis * np.fmin(1, WIDEST / spread)
    return Gaussian(u, basis)
