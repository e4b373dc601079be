"""How much posterior lies far out: the test for improper posteriors and for missing moments.

One coordinate marches outwards, a decade at a time for twelve decades, while the others follow
the ridge and are integrated out by Laplace's method. An integral is taken to diverge if over
0.1 % of it lies in the last six decades.
"""

from dataclasses import dataclass

import numpy as np

from bayesinf.inference.ascent import ascend, measured_shape
from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.modes import Mode
from bayesinf.inference.target import Chart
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
# A crest is followed in ever longer stretches, until one is this far below the mode, in ln.
_STRETCHES, _GROWTH, _FAINT = 30, 1.2, 10.0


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


def march(chart: Chart, mode: Mode, position: int, upper: bool) -> Tail:
    shape, sign = mode.shape, 1 if upper else -1
    sigma, linear = shape.sigma[position], chart.is_linear[position]
    decades = np.arange(1, DECADES + 1)
    if linear:
        distances = 2 * sigma * 10.0**decades
        log_widths = np.log(distances * _LN10)
    else:
        distances = 2 * min(sigma, 2) + _LN10 * decades
        log_widths = np.full(DECADES, np.log(_LN10))
    ridge, basis = _split(shape, position)
    if linear and sigma > _UNBOUNDED:
        x = np.tile(chart.evaluate(shape.mean).x, (DECADES, 1))
        return Tail(position, upper, x, _LN10 * decades, [], sign * np.inf)
    thinnest = _axis_width(chart, mode, position) if linear else np.inf
    floor = mode.log_density - _DEAD - (2 * DECADES * _LN10 if linear else 0)
    path, masses, shapes = [shape.mean], list[float](), list[Gaussian]()
    for distance, log_width in zip(distances, log_widths, strict=True):
        if distance > _LONGEST * thinnest:
            # Go on as the last decade did; with none, the data do not bound this direction.
            masses.append(2 * masses[-1] - masses[-2] if masses[1:] else len(masses) * _LN10)
            path.append(shape.mean + sign * distance * ridge)
            continue
        guesses = _guesses(path, shape.mean + sign * distance * ridge, position)
        u = guesses[chart.evaluate(guesses).log_density.argmax()]
        (u,), (height,), (basis,), _ = ascend(chart, u[None], basis[None], 40, floor)
        path.append(u)
        if height > floor and basis.size:
            basis = measured_shape(chart, u, height, basis).root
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
    x = chart.evaluate(np.array([*path[1:], end])).x
    return Tail(position, upper, x[:-1], np.array(masses), shapes, x[-1, position])


def crests(chart: Chart, mode: Mode) -> list[tuple[float, Gaussian]]:
    """Stretches of the ridge along each coordinate, and the ln of their mass, while they have any.

    Chains seldom reach the end of a ridge that bends and narrows, however much mass it holds.
    """
    shape, size = mode.shape, len(mode.shape.mean)
    positions, signs = np.tile(np.arange(size), 2), np.repeat([1, -1], size)
    ridges, bases = map(np.array, zip(*(_split(shape, i) for i in positions), strict=True))
    onward = 0.5 * (signs * shape.sigma[positions])[:, None] * ridges
    u, found = np.tile(shape.mean, (2 * size, 1)), []
    for _ in range(_STRETCHES):
        summit = ascend(chart, u + onward, bases, 10)
        onward, u, bases = _GROWTH * (summit.u - u), summit.u, summit.basis
        roots = np.concatenate([0.5 * onward[..., None], bases], axis=2)
        masses = summit.log_density + np.linalg.slogdet(roots)[1] + size * LOG_ROOT_2PI
        alive = np.isfinite(masses) & (masses > mode.log_mass - _FAINT)
        found += [(masses[i], Gaussian(u[i], roots[i])) for i in np.flatnonzero(alive)]
        if not alive.any():
            break
        u, onward, bases = u[alive], onward[alive], bases[alive]
    return found


def _split(shape: Gaussian, position: int) -> tuple[Array, Array]:
    """The direction of the ridge along one coordinate, and a basis for the others on it."""
    size = len(shape.mean)
    if shape.is_diagonal:
        return np.eye(1, size, position)[0], np.empty((size, 0))
    row = shape.root[position] / shape.sigma[position]
    # A Householder reflection takes the first axis to `row`, and the others across it.
    mirror = row + np.copysign(np.eye(1, size)[0], row[0])
    basis = (shape.root - np.outer(shape.root @ mirror, mirror * 2 / (mirror @ mirror)))[:, 1:]
    basis[position] = 0
    return shape.root @ row / shape.sigma[position], basis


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


def _axis_width(chart: Chart, mode: Mode, position: int) -> float:
    """Roughly how far one coordinate can move while the others stand still."""
    steps = mode.shape.sigma[position] * 10.0 ** -np.arange(20)
    points = np.tile(mode.shape.mean, (2, len(steps), 1))
    points[..., position] += [steps, -steps]
    level = chart.evaluate(points).log_density.max(0) > mode.log_density - 2
    return steps[level.argmax() if level.any() else -1]
