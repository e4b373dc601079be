"""Second derivatives, by differences of the exact gradient."""

import numpy as np

from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.settings import CHUNK
from bayesinf.inference.target import Space
from bayesinf.spec.arrays import Array

#: The length of a difference, in sigmas: short enough for any bend, and long enough for rounding.
STEP = 1e-3
#: The widest sigma of a logarithm or a logit: six decades.
WIDEST = 14.0
# At 2 sigma a Gaussian has fallen by 2 in ln. Outside this range, the curvature has misled.
_LEAST_DROP, _MOST_DROP = 0.4, 5.0


def curvature_along(
    space: Space, u: Array, gradient: Array, directions: Array, steps: Array | float = STEP
) -> Array:
    """Minus the Hessian times each direction, or NaN where the step meets zero density.

    The directions are rows. All arguments may lead with an axis of points.
    """
    steps = np.broadcast_to(steps, directions.shape[:-1])[..., None]
    moved = space.evaluate(u[..., None, :] + steps * directions)
    change = (gradient[..., None, :] - moved.gradient) / steps
    change[~np.isfinite(moved.raw)] = np.nan
    return change


def axis_widths(space: Space, u: Array, guess: Array) -> Array:
    """Each coordinate's sigma with the others held still."""
    gradient, widths = space.evaluate(u).gradient, guess.copy()
    for part in np.array_split(np.arange(len(u)), 1 + len(u) ** 2 // CHUNK):
        axes = (part[:, None] == np.arange(len(u))) * 1.0
        own = curvature_along(space, u, gradient, axes, STEP * guess[part] / 10)[axes > 0]
        found = np.abs(own) ** -0.5
        widths[part] = np.where(np.isfinite(found) & (found > 0), found, guess[part])
    return np.where(space.is_linear, widths, np.fmin(widths, 2))


def measured_shape(space: Space, u: Array, height: float, basis: Array) -> Gaussian:
    """The Gaussian of a maximum, with each axis rescaled if the density disagrees at 2 sigma.

    Curvature misleads at a flat top, a cusp or a wall.
    """

    def drops(axes: Array, multiples: Array) -> Array:
        steps = multiples[:, None, None] * axes.T
        return height - space.evaluate(u + np.stack([steps, -steps])).log_density.max(0)

    (drop,) = drops(basis, np.array([2.0]))
    if (wrong := ~((drop > _LEAST_DROP) & (drop < _MOST_DROP))).any():
        multiples = 2.0 ** np.arange(-60, 12)
        within = np.cumprod(drops(basis[:, wrong], multiples) < 3, axis=0).sum(0)
        basis = basis.copy()
        basis[:, wrong] *= multiples[np.maximum(within - 1, 0)] / 1.5
        basis *= np.fmin(1, WIDEST / np.abs(basis[~space.is_linear]).max(0, initial=0))
    return Gaussian(u, basis)
