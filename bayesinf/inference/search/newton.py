"""Climbing to maxima from many points at once, whatever the units and correlations."""

from typing import NamedTuple

import numpy as np

from bayesinf.backend.density import Evaluation
from bayesinf.inference.search.curvature import STEP, WIDEST, curvature_along
from bayesinf.inference.search.rest import Rest
from bayesinf.inference.settings import CHUNK
from bayesinf.inference.target import Space
from bayesinf.spec.arrays import Array

# Where Newton's own step disappoints, these multiples of it are all tried at once, and so are
# damped steps of these relative lengths.
_MULTIPLES = np.array([16, 4, 2, 1, 0.5, 0.2, 0.05, 0.005, 1e-4])
_RADII = np.array([3, 1, 0.3, 0.1, 0.03, 0.01, 1e-3, 1e-5])
# So many axes can be climbed one after another.
_FEW_AXES = 12
# A climb that takes more steps than this is on a bent ridge.
_STRAIGHT_STEPS = 15
# A climber is given up if even this many times the gain that Newton predicts would not do.
_OPTIMISM = 20
# A basis that changes by a smaller factor than this has found its scale. One that never does is
# given up after so many steps with no gain.
_SETTLED, _MOST_IDLE = 3.0, 30
# One step may widen a direction a hundredfold at most, since its curvature may be mere rounding.
_FLATTEST = 1e-4
# A climber that gains nothing where Newton predicts more than this has far too wide a basis.
_ABSURD_GAIN = 1e6
# A Hessian still holds after a step whose gain it has predicted to within this much, in ln.
_MISPREDICTION = 0.1


class Summit(NamedTuple):
    """For each climber: where it stopped, the density there, directions that whiten it, and
    whether that is the top."""

    u: Array
    log_density: Array
    basis: Array
    arrived: Array

    def rows(self, index: Array | slice) -> "Summit":
        return Summit(*(part[index] for part in self))

    @classmethod
    def joined(cls, parts: "list[Summit]") -> "Summit":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def natural_scale(space: Space, x: Array, sigma: Array | float = 0.0) -> Array:
    """The change of u that would be a large change of x."""
    priors = space.target.priors
    relative = np.abs(x) / space.slope(x) + sigma
    straddles = (priors.lower < 0) & (priors.upper > 0)
    return np.where(space.is_linear, relative, np.where(straddles, np.fmin(relative, 1), 1.0))


def rows_per_chunk(size: int, directions: int) -> int:
    """How many climbers `ascend` should be given at a time."""
    return max(1, CHUNK // (size * (3 * directions + len(_MULTIPLES) + len(_RADII))))


def ascend(
    space: Space,
    u: Array,
    basis: Array,
    iterations: int,
    floor: float = -np.inf,
    rest: Rest | None = None,
    tolerance: float = 1e-6,
) -> Summit:
    """Newton's method with Levenberg's damping, for each row of u within the span of its basis.

    The Hessian is differenced along the basis, which it then whitens. So the differences stay
    accurate even when the condition number is beyond the range of floating point.

    Args:
        space: The density.
        u: Where each climber starts.
        basis: Its directions, as columns of roughly one sigma.
        iterations: The most steps.
        floor: A climber gives up once it cannot hope to reach this.
        rest: Further coordinates that climb too, by a Hessian that is known.
        tolerance: A climber has arrived once it can expect less than this gain.
    """
    rest = Rest.empty(space.size) if rest is None else rest
    u, basis, start = u.copy(), np.array(basis), space.evaluate(u)
    x, height, gradient = start.x, start.log_density, _finite(start.gradient)
    idle = np.zeros(len(u), int)
    active = np.flatnonzero(np.isfinite(height) & bool(basis.shape[-1] + len(rest)))
    promise = np.zeros(len(u))
    promise[active] = _predicted_gain(gradient[active], basis[active], rest)
    for iteration in range(iterations):
        active = active[~(height[active] + _OPTIMISM * promise[active] < floor)]
        if not len(active):
            break
        space.target.progress.update("searching")
        here = Evaluation(x[active], height[active], gradient[active])
        new, change = _rewhiten(space, u[active], here, basis[active], rest)
        tried, found = _step(space, u[active], here, new, rest, tolerance, iteration)
        gain = _usable(found) - here.raw
        better, predicted = gain > 0, _predicted_gain(here.gradient, new, rest)
        for state, value in zip((u, x, height, gradient), (tried, *found), strict=True):
            state[active[better]] = value[better]
        # A straight slope has no curvature, so the basis widens until every step overshoots.
        if (lost := ~better & (predicted > _ABSURD_GAIN)).any():
            new[lost] /= np.fmax(np.abs(here.gradient[lost, None] @ new[lost]), 1)
            change[lost] = np.inf
        basis[active] = new
        promise[active] = _predicted_gain(gradient[active], new, rest)
        least = tolerance + 1e-12 * np.abs(height[active])
        # A step into a flat tail also ends with a small slope, by a Hessian that no longer holds.
        was_quadratic = np.abs(gain - predicted) < _MISPREDICTION + least
        stalled = (gain < np.fmin(least, 1e-3)) | ((promise[active] < least) & was_quadratic)
        idle[active] = np.where(stalled, idle[active] + 1, 0)
        active = active[~stalled | ((change > _SETTLED) & (idle[active] < _MOST_IDLE))]
    arrived = np.ones(len(u), bool)
    arrived[active] = False
    return Summit(u, height, basis, arrived)


def _finite(values: Array) -> Array:
    return values if np.isfinite(values).all() else np.nan_to_num(values, posinf=0, neginf=0)


def _usable(found: Evaluation) -> Array:
    return np.where(np.isfinite(found.gradient).all(-1), found.log_density, -np.inf)


def _predicted_gain(gradient: Array, basis: Array, rest: Rest) -> Array:
    own = np.square(gradient[:, None] @ basis).sum((1, 2))
    return (own + np.square(rest.slopes(gradient)).sum(1)) / 2


def _rewhiten(
    space: Space, u: Array, here: Evaluation, basis: Array, rest: Rest
) -> tuple[Array, Array]:
    """A basis that whitens the Hessian, and the largest factor by which a width has changed."""
    if not basis.shape[-1]:
        return basis, np.ones(len(u))
    slopes = (here.gradient[:, None] @ basis)[:, 0]
    steps = np.full(slopes.shape, STEP)
    if (steepness := np.linalg.norm(slopes, axis=1, keepdims=True)).max() > 1 / STEP:
        # Far from the top, the gradient is too large for a small step to show in it.
        reach = 1e-5 / np.linalg.norm(basis / _scale(space, here, basis), axis=1)
        steps = np.fmax(steps, np.fmin(1e-6 * steepness, reach))
    steps = np.where(slopes > 0, -steps, steps)  # Downhill, which is away from any wall.
    changes = curvature_along(space, u, here.gradient, basis.mT, steps)
    curvature = changes @ basis
    if len(rest):
        # The rest follows each direction, which leaves the Schur complement.
        following = _finite(rest.slopes(changes))
        reduced = curvature - following @ following.mT
        holds = (np.diagonal(reduced, axis1=1, axis2=2) > 0)[..., None]
        holds |= np.diagonal(curvature, axis1=1, axis2=2)[..., None] <= 0
        curvature = np.where(holds & holds.mT, reduced, curvature)
        basis = basis - rest.step(following * holds).mT
    curvature = np.where(np.isfinite(curvature), curvature, 4 * np.eye(basis.shape[-1]))
    # Scaling to a unit diagonal first keeps small curvatures from drowning in large ones.
    own = np.sqrt(np.fmax(np.abs(np.diagonal(curvature, axis1=1, axis2=2)), _FLATTEST))
    curvature = curvature / own[:, :, None] / own[:, None]
    values, axes = np.linalg.eigh((curvature + curvature.mT) / 2)
    growth = np.fmax(np.abs(values), _FLATTEST) ** -0.5
    # The symmetric root varies smoothly from point to point, as quasi-random samples need.
    new = basis @ ((axes * growth[:, None]) @ axes.mT / own[:, :, None])
    change = np.fmax(np.fmax(own, 1 / own).max(1), np.fmax(growth, 1 / growth).max(1))
    if (wide := np.abs(new[:, ~space.is_linear]).max((1, 2), initial=0) > WIDEST).any():
        # A logit has almost no curvature far out, from where Newton's step would be endless.
        axes, _ = principal_axes(new[wide], _scale(space, here, basis)[wide])
        new[wide] = axes * np.fmin(1, WIDEST / np.abs(axes[:, ~space.is_linear]).max(1))[:, None]
        change[wide] = 1
    return new, change


def _scale(space: Space, here: Evaluation, basis: Array) -> Array:
    return natural_scale(space, here.x, np.linalg.norm(basis, axis=2))[:, :, None]


def principal_axes(basis: Array, scale: Array) -> tuple[Array, Array]:
    """The same Gaussians along their principal axes, and their widths, in units of `scale`."""
    if not basis.shape[-1]:
        return basis, np.zeros((len(basis), 0))
    _, widths, turn = np.linalg.svd(_finite(basis / scale), full_matrices=False)
    return basis @ turn.mT, np.fmax(widths, 1e-150)


def _step(
    space: Space,
    u: Array,
    here: Evaluation,
    basis: Array,
    rest: Rest,
    tolerance: float,
    iteration: int,
) -> tuple[Array, Evaluation]:
    """Newton's step where it gains what it should, and elsewhere the best of many others."""
    settling = rest.step(rest.slopes(here.gradient))
    tried = u + (here.gradient[:, None] @ basis @ basis.mT)[:, 0] + settling
    found, predicted = space.evaluate(tried), _predicted_gain(here.gradient, basis, rest)
    gain = _usable(found) - here.raw
    too_short = (gain > 1.15 * predicted) & (predicted > 10)
    if not (poor := too_short | ~(gain > 0.5 * predicted - tolerance)).any():
        return tried, found
    here = Evaluation(*(part[poor] for part in here))
    axes, widths = principal_axes(basis[poor], _scale(space, here, basis[poor]))
    slopes = here.gradient[:, None] @ axes
    count, size = len(axes), axes.shape[-1]
    damping = np.linalg.norm(slopes / widths[:, None], axis=2) / _RADII
    # One axis at a time gets past a jump or a wall that blocks only one of them. Among many that
    # would take a step for each, so there all but one are tried too.
    single = np.eye(size + bool(len(rest)))
    single = np.vstack([single, 1 - single]) if size > _FEW_AXES else single
    factors = [
        np.broadcast_to(_MULTIPLES[:, None], (count, len(_MULTIPLES), size)),
        1 / (1 + damping[:, :, None] * widths[:, None] ** 2),
        np.broadcast_to(single[:, :size], (count, len(single), size)),
    ]
    steps = slopes * np.concatenate(factors, axis=1)
    shares = np.concatenate([_MULTIPLES, np.fmin(_RADII, 1), single[:, size:].sum(1)])
    others = u[poor, None] + steps @ axes.mT + shares[:, None] * settling[poor, None]
    there = space.evaluate(others)
    if iteration >= _STRAIGHT_STEPS and size:
        others, there = _back_to_ridge(space, others, there, steps, axes, widths)
    best = np.arange(count), _usable(there).argmax(1)
    for whole, part in zip((tried, *found), (others, *there), strict=True):
        whole[poor] = part[best]
    return tried, found


def _back_to_ridge(
    space: Space, tried: Array, found: Evaluation, steps: Array, basis: Array, widths: Array
) -> tuple[Array, Evaluation]:
    """Correct each step along the stiff directions alone, so that long ones can follow a bend."""
    lengths = np.linalg.norm(steps * widths[:, None], axis=2, keepdims=True)
    for _ in range(2):
        slopes = _finite(found.gradient) @ basis
        damping = np.linalg.norm(slopes / widths[:, None], axis=2, keepdims=True) / (0.3 * lengths)
        moved = tried + (slopes / (1 + damping * widths[:, None] ** 2)) @ basis.mT
        there = space.evaluate(moved)
        better = there.log_density > found.log_density
        for whole, part in zip((tried, *found), (moved, *there), strict=True):
            whole[better] = part[better]
    return tried, found


def ascend_many_dimensions(space: Space, u: Array, widths: Array) -> tuple[Array, float]:
    """L-BFGS, for where Hessians are dear."""
    from scipy.optimize import minimize

    def depth(z: Array) -> tuple[float, Array]:
        space.target.progress.update("searching")
        found = space.evaluate(u + widths * z)
        if np.isfinite(found.raw) and np.isfinite(found.gradient).all():
            return float(top - found.raw), -found.gradient * widths
        return 10.0 * (1 + abs(top)), np.zeros_like(z)

    top = float(space.evaluate(u).log_density)
    options = {"maxiter": 400, "maxcor": 30, "gtol": 1e-2, "ftol": 1e-12}
    result = minimize(depth, np.zeros_like(u), jac=True, method="L-BFGS-B", options=options)
    return u + widths * result.x, top - result.fun
