"""Following ridges away from a mode with few calls: to their ends, and out to the far ones."""

from itertools import product

import numpy as np

from bayesinf.inference.gaussian import Gaussian, split
from bayesinf.inference.outside.climbing import Point, climb, moved
from bayesinf.inference.outside.target import Calls
from bayesinf.inference.search.modes import Mode
from bayesinf.inference.search.tails import DECADES, Tail
from bayesinf.inference.settings import MINOR
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.formulas import LOG_ROOT_2PI

_LN10 = np.log(10)
# Mass this far below the bulk's, in ln, stays negligible even times x**2 over twelve decades.
_DEAD = 100.0
# The dear coordinates follow a cheap one only if they explain this share of its variance.
_TIED = 0.5
# A linear coordinate with a wider sigma than this is not bounded at all.
_UNBOUNDED = 1e60
# A climber that gets this far out is running away.
_RUNAWAY = 1e70
# Its plateau is ignored if it has less than 0.1 % of the mass, which is so much in ln.
_SLIGHT = np.log(1e3)
# A ridge is probed at so many sigmas, and followed in so many steps at most.
_PROBE, _MOST_STEPS = 3.5, 16
# A step that falls by more than this, in ln, is too long.
_STEEP = 6.0
# The crest of a ridge is found to within this, in ln.
_ROUGHLY = 0.3


def _directions(calls: Calls, shape: Gaussian, position: int) -> tuple[Array, Array, Array, Array]:
    """The direction of the ridge along one coordinate, and three sets of directions across it.

    They are those that are solved for without calls, those that are climbed along with calls, and
    those of dear coordinates that hardly follow the ridge and so are left alone.
    """
    dear, own = calls.dear, np.array([position])
    of_dear, root = split(shape.root, dear)
    if position in dear or np.square(of_dear[position]).sum() > _TIED * shape.sigma[position] ** 2:
        root, of_dear = shape.root, of_dear[:, :0]
    along, across = split(root, own)
    axes = across[:, :0]
    if not of_dear.size:
        others = dear[dear != position]
        axes, across = split(across, others)
    return along[:, 0] / along[position, 0], across, axes, of_dear


def _onward(
    calls: Calls, point: Point, ridge: Array, position: int, length: float, floor: float
) -> Point:
    """The crest a step further on: sought straight ahead, or else with the others kept still."""
    start = moved(calls, point, length * ridge)
    if not start.height > floor:
        still = moved(calls, point, length * (np.arange(len(ridge)) == position))
        start = max(start, still, key=lambda each: each.height)
    return climb(calls, start, floor, _ROUGHLY)[-1]


def stretches(calls: Calls, mode: Mode) -> list[Mode]:
    """Pieces of each ridge that bends or is long, whose far end no mixture would come upon."""
    found, shape, floor = [], mode.shape, mode.log_density - MINOR
    for position, sign in product(calls.dear.tolist(), (-1, 1)):
        ridge, basis, axes, _ = _directions(calls, shape, position)
        point = Point(shape.mean, mode.log_density, basis, axes)
        length = sign * shape.sigma[position]
        probe = moved(calls, point, _PROBE * length * ridge)
        if _PROBE**2 / 3 < mode.log_density - probe.height < _PROBE**2:
            continue  # It falls as a Gaussian does.
        for _ in range(_MOST_STEPS):
            new = _onward(calls, point, ridge, position, length, floor)
            fall = point.height - new.height
            if not fall < _STEEP and abs(length) > shape.sigma[position] / 3:
                length /= 2  # It may have lost the ridge.
                continue
            if not new.height > floor:
                break
            ridge, point = (new.u - point.u) / length, new
            root = np.column_stack([0.6 * length * ridge, point.axes, point.basis])
            if np.linalg.norm(shape.whiten(point.u)) > _PROBE:
                found.append(Mode(Gaussian(point.u, root), point.height))
            length *= 1.6 if fall < _STEEP / 3 else 1
    return found


def _distances(calls: Calls, mode: Mode, decades: Array | int) -> Array:
    """How far from a mode each coordinate is, at so many decades beyond the bulk."""
    sigma, linear = mode.shape.sigma, calls.space.is_linear
    return np.where(linear, 2 * sigma * 10.0**decades, 2 * np.fmin(sigma, 2) + _LN10 * decades)


def cuts(calls: Calls, modes: list[Mode]) -> Array:
    """The lowest and the highest u that count: improper priors end twelve decades out."""
    means = np.array([mode.shape.mean for mode in modes])
    reaches = np.array([_distances(calls, mode, DECADES) for mode in modes])
    ends = [(means - reaches).min(0), (means + reaches).max(0)]
    return np.where(calls.space.target.priors.improper, ends, [[-np.inf], [np.inf]])


def runaway(calls: Calls, point: Point) -> Tail | None:
    """The end of an improper prior by which a climber has run out of all magnitudes, if any."""
    x = calls.places(point.u[None])
    (slopes,) = calls.space.slope(x)
    is_away = (np.abs(x[0]) > _RUNAWAY) | (np.abs(np.log(slopes)) > np.log(_RUNAWAY))
    for position in np.flatnonzero(is_away).tolist():
        upper = bool(point.u[position] > 0)
        if calls.space.target.priors.improper[int(upper), position]:
            return Tail(position, upper, x, np.zeros(1), [], x[0, position])
    return None


def outweighs(calls: Calls, point: Point, mode: Mode, position: int) -> bool:
    """Whether the plateau on which a climber ran away has mass within the cuts, beside a mode."""
    height = moved(calls, point, point.u.clip(*cuts(calls, [mode])) - point.u).height
    # Its last decade stands for it, and it is taken to be as wide as the mode in all else.
    width = np.diff(_distances(calls, mode, np.array([[DECADES - 1], [DECADES]]))[:, position])[0]
    return bool(height + np.log(width / mode.shape.sigma[position]) > mode.log_density - _SLIGHT)


def march(calls: Calls, mode: Mode, position: int, upper: bool) -> Tail:
    """One far end, as in `search/tails.py`."""
    space, shape, sign = calls.space, mode.shape, 1 if upper else -1
    sigma, linear = shape.sigma[position], space.is_linear[position]
    decades = np.arange(DECADES) + 1
    if linear and sigma > _UNBOUNDED:
        x = np.tile(calls.places(shape.mean[None]), (DECADES, 1))
        return Tail(position, upper, x, _LN10 * decades, [], sign * np.inf)
    distances = _distances(calls, mode, decades[:, None])[:, position]
    log_widths = np.log(_LN10 * (distances if linear else np.ones(DECADES)))
    ridge, basis, axes, unmoved = _directions(calls, shape, position)
    floor = mode.log_density - _DEAD - (2 * DECADES * _LN10 if linear else 0)
    point = Point(shape.mean, mode.log_density, basis, axes)
    path, masses, shapes = [point.u], list[float](), list[Gaussian]()
    for distance, log_width in zip(distances, log_widths, strict=True):
        left = shape.mean[position] + sign * distance - point.u[position]
        point = _onward(calls, point, ridge, position, left, floor)
        ridge = (point.u - path[-1]) / left
        path.append(point.u)
        root = np.hstack([unmoved, point.axes, point.basis])
        others = Gaussian(point.u, np.delete(root, position, 0))
        volume = others.log_volume + root.shape[1] * LOG_ROOT_2PI if root.size else 0.0
        masses.append(point.height + volume + log_width - mode.log_mass)
        if not (point.height > floor and masses[-1] > -_DEAD):
            break
        onward = ridge * (0.6 * left if linear else 1.2)
        shapes.append(Gaussian(point.u, np.column_stack([onward, root])))
    end = shape.mean + sign * distances[-1] * (np.arange(calls.size) == position)
    x = calls.places(np.array([*path[1:], end]))
    return Tail(
        position,
        upper,
        x[:-1],
        np.nan_to_num(masses, nan=-np.inf, neginf=-np.inf),
        shapes,
        x[-1, position],
    )
