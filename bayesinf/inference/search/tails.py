"""How much posterior lies far out: the test for improper posteriors and for missing moments.

One coordinate marches outwards, a decade at a time for twelve decades, while the others follow
the ridge and are integrated out by Laplace's method. An integral is taken to diverge if over
0.1 % of it lies in the last six decades.
"""

from dataclasses import dataclass

import numpy as np

from bayesinf.inference.gaussian import Gaussian, split
from bayesinf.inference.search.curvature import measured_shape
from bayesinf.inference.search.modes import Mode
from bayesinf.inference.search.newton import ascend
from bayesinf.inference.target import Space
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.formulas import LOG_ROOT_2PI

DECADES = 12
_TOLERATED = 1e-3
_LN10 = np.log(10)
# Mass this far below the bulk's, in ln, stays negligible even times x**2 over twelve decades.
_DEAD = 100.0
# A ridge longer than this many times its width is lost in rounding.
_LONGEST = 1e13
_UNBOUNDED = 1e60


@dataclass(frozen=True)
class Tail:
    """One end of one coordinate, decade by decade, as far as it has any mass.

    Attributes:
        position: The coordinate.
        upper: Whether this is its upper end.
        x: A point on the ridge in each decade.
        log_mass: The mass of each decade, over that of the mode.
        shapes: The shape of the posterior in the first decades.
        cut: The value at which the twelve decades end.
    """

    position: int
    upper: bool
    x: Array
    log_mass: Array
    shapes: list[Gaussian]
    cut: float

    def diverges(self, log_integrand: Array | float = 0.0, log_bulk: float = 0.0) -> bool:
        """Whether an integral diverges here, given its integrand at `x` and its value so far."""
        terms = np.nan_to_num(
            self.log_mass + log_integrand, nan=-np.inf, posinf=1e300, neginf=-np.inf
        )
        if len(terms) < DECADES:
            return bool(len(terms)) and bool(terms[-1] > log_bulk)
        far = np.logaddexp.reduce(terms[DECADES // 2 :])
        return bool(far > np.log(_TOLERATED) + np.logaddexp.reduce(terms, initial=log_bulk))


def march(space: Space, mode: Mode, position: int, upper: bool) -> Tail:
    shape, sign = mode.shape, 1 if upper else -1
    sigma, linear = shape.sigma[position], space.is_linear[position]
    decades = np.arange(1, DECADES + 1)
    if linear:
        distances = 2 * sigma * 10.0**decades
        log_widths = np.log(distances * _LN10)
    else:
        distances = 2 * min(sigma, 2) + _LN10 * decades
        log_widths = np.full(DECADES, np.log(_LN10))
    ridge, basis = _split(shape, position)
    if linear and sigma > _UNBOUNDED:
        x = np.tile(space.evaluate(shape.mean).x, (DECADES, 1))
        return Tail(position, upper, x, _LN10 * decades, [], sign * np.inf)
    thinnest = _axis_width(space, mode, position) if linear else np.inf
    floor = mode.log_density - _DEAD - (2 * DECADES * _LN10 if linear else 0)
    path, masses, shapes = [shape.mean], list[float](), list[Gaussian]()
    for distance, log_width in zip(distances, log_widths, strict=True):
        if distance > _LONGEST * thinnest:
            # Go on as the last decade did; with none, the data do not bound this direction.
            masses.append(2 * masses[-1] - masses[-2] if masses[1:] else len(masses) * _LN10)
            path.append(shape.mean + sign * distance * ridge)
            continue
        guesses = _guesses(path, shape.mean + sign * distance * ridge, position)
        u = guesses[space.evaluate(guesses).log_density.argmax()]
        (u,), (height,), (basis,), _ = ascend(space, u[None], basis[None], 40, floor)
        path.append(u)
        if height > floor and basis.size:
            basis = measured_shape(space, u, height, basis).root
        others = np.delete(basis, position, 0)
        if others.size:
            volume = Gaussian(u, others).log_volume + len(others) * LOG_ROOT_2PI
        else:
            volume = np.log(np.delete(shape.sigma, position)).sum() + (len(u) - 1) * LOG_ROOT_2PI
        masses.append(height + volume + log_width - mode.log_mass)
        if height <= floor or masses[-1] < -_DEAD:
            break
        if not shape.is_diagonal:
            onward = (u - path[-2]) * (0.6 if linear else 1.2 / abs(u - path[-2])[position])
            shapes.append(Gaussian(u, np.column_stack([onward, basis])))
    end = shape.mean.copy()
    end[position] += sign * distances[-1]
    x = space.evaluate(np.array([*path[1:], end])).x
    return Tail(position, upper, x[:-1], np.array(masses), shapes, x[-1, position])


def _split(shape: Gaussian, position: int) -> tuple[Array, Array]:
    """The direction of the ridge along one coordinate, and a basis for the others on it."""
    size = len(shape.mean)
    if shape.is_diagonal:
        return np.eye(1, size, position)[0], np.empty((size, 0))
    along, across = split(shape.root, np.array([position]))
    return along[:, 0] / along[position, 0], across


def _guesses(path: list[Array], straight: Array, position: int) -> Array:
    """Where the ridge may be next: straight on, unmoved, or moving by equal steps or ratios."""
    guesses = [straight, path[-1], path[0]]
    if len(path) > 1:
        step = path[-1] - path[-2]
        guesses += [path[-1] + step * factor for factor in (1, 10, 0.1)]
    if len(path) > 2:
        guesses.append(
            path[-1] + np.nan_to_num(step**2 / (path[-2] - path[-3]), posinf=0, neginf=0)
        )
    points = np.array(guesses)
    points[:, position] = straight[position]
    return points


def _axis_width(space: Space, mode: Mode, position: int) -> float:
    """Roughly how far one coordinate can move while the others stand still."""
    steps = mode.shape.sigma[position] * 10.0 ** -np.arange(20)
    points = np.tile(mode.shape.mean, (2, len(steps), 1))
    points[..., position] += [steps, -steps]
    level = space.evaluate(points).log_density.max(0) > mode.log_density - 2
    return steps[level.argmax() if level.any() else -1]
