"""The maximum of a density in its natural units, and its curvature there."""

from dataclasses import dataclass, replace

import numpy as np

from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.search.curvature import STEP, axis_widths, curvature_along
from bayesinf.inference.search.newton import ascend, ascend_many_dimensions, natural_scale
from bayesinf.inference.settings import DENSE, NEWTON
from bayesinf.inference.target import Frame, Priors, Space, Target
from bayesinf.spec.arrays import Array

# A climber that is still rising after so many decades, or this far out, has no maximum to find.
_DECADES, _RUNAWAY = 12, 1e70


@dataclass(frozen=True)
class Maximum:
    """The highest point of a density.

    Attributes:
        x: Where it is.
        log_density: Its height, or inf if the density has no bound.
        shape: The Gaussian with its curvature, or None if it lies at a bound or is not round.
    """

    x: Array
    log_density: float
    shape: Gaussian | None


def maximise(target: Target, draws: Array, peaks: Array) -> Maximum:
    """Climb from the best of some draws of the posterior, and from each of its peaks."""
    draws = target.priors.inside(draws)
    space = Space(target, Frame(draws[0]), jacobian=False)
    u = space.coordinates(draws)
    best = u[np.argsort(-space.evaluate(u).log_density)[: 8 if target.size <= NEWTON else 1]]
    spread = np.fmax(u.std(0), 1e-12 * natural_scale(space, draws[0], 1e-100 + u[0]))
    u = np.concatenate([best, space.coordinates(target.priors.inside(peaks))])
    if target.size > NEWTON:
        u = u[space.evaluate(u).log_density > -np.inf]
        tops = [ascend_many_dimensions(space, v, axis_widths(space, v, spread)) for v in u]
        top, height = max(tops, key=lambda pair: pair[1])
        if target.size > DENSE:
            return Maximum(space.evaluate(top).x, height, None)
        u = top[None]
    basis = np.tile(np.diag(spread / 10), (len(u), 1, 1))
    summit = ascend(space, u, basis, 200, tolerance=1e-9)
    # A bent ridge is slow to climb, and a bound is hard to reach on a straight one: try both.
    walled, x = space.reframed(walled=True), space.evaluate(summit.u).x
    best = np.argsort(-summit.log_density)[:3]
    scales = space.slope(x[best]) / walled.slope(x[best])
    other = ascend(
        walled, walled.coordinates(x[best]), scales[:, :, None] * basis[best], 3000, tolerance=1e-9
    )
    if other.log_density.max() > summit.log_density.max() + 1e-5:
        space, summit, spread = walled, other, spread * scales[0]
    i = int(summit.log_density.argmax())
    end = space.evaluate(summit.u[i])
    rising = np.abs(end.gradient * natural_scale(space, end.x)) > 1e-3
    extreme = np.abs(np.log10(space.slope(end.x) / space.slope(draws[0]))) > _DECADES
    if (rising & (extreme | (np.abs(end.x) > _RUNAWAY))).any():
        return Maximum(end.x, np.inf, None)
    pinned = space.slope(end.x) < 1e-3 * spread * space.slope(draws).mean(0)
    if not pinned.any():
        basis = space.slope(end.x)[:, None] * summit.basis[i]
        return Maximum(end.x, float(end.raw), _shape(target, end.x, basis))
    # A climber only creeps towards a bound, so the last step is taken for it.
    x = np.where(pinned, _nearer_bound(target.priors, end.x), end.x)
    last = space.evaluate(space.coordinates(x + 1e-6 * (end.x - x))).log_density
    return Maximum(x, float(np.fmax(end.raw, last)), None)


def _nearer_bound(priors: Priors, x: Array) -> Array:
    return np.where(x - priors.lower < priors.upper - x, priors.lower, priors.upper)


def _shape(target: Target, x: Array, basis: Array) -> Gaussian | None:
    """By central differences along the whitened axes, in x itself."""
    far = np.full(len(x), np.inf)
    space = Space(replace(target, priors=replace(target.priors, lower=-far, upper=far)), Frame(x))
    gradient = space.evaluate(0 * x).gradient
    ahead, behind = (curvature_along(space, 0 * x, gradient, basis.T, s) for s in (STEP, -STEP))
    curvature = (ahead + behind) @ basis / 2
    if not np.isfinite(curvature).all() or np.abs(gradient @ basis).max() > 0.02:
        return None
    values, axes = np.linalg.eigh((curvature + curvature.T) / 2)
    return Gaussian(x, basis @ (axes / np.sqrt(values))) if values[0] > 1e-3 else None
