"""The march along one far end, as in `search/tails.py`, but with few calls."""

import numpy as np

from bayesinf.inference.gaussian import Gaussian, split
from bayesinf.inference.outside.climbing import Point, climb, moved
from bayesinf.inference.outside.target import Calls
from bayesinf.inference.search.modes import Mode
from bayesinf.inference.search.tails import DECADES, Tail
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.formulas import LOG_ROOT_2PI

_LN10 = np.log(10)
# Mass this far below the bulk's, in ln, stays negligible even times x**2 over twelve decades.
_DEAD = 100.0
# The dear coordinates follow a cheap one only if they explain this share of its variance.
_TIED = 0.5
# A linear coordinate with a wider sigma than this is not bounded at all.
_UNBOUNDED = 1e60


def _directions(calls: Calls, shape: Gaussian, position: int) -> tuple[Array, Array, Array, Array]:
    """The ridge; and the directions on it of the cheap, the moving dear, and the unmoved others."""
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


def march(calls: Calls, mode: Mode, position: int, upper: bool) -> Tail:
    space, shape, sign = calls.space, mode.shape, 1 if upper else -1
    sigma, linear, decades = (
        shape.sigma[position],
        space.is_linear[position],
        np.arange(DECADES) + 1,
    )
    if linear and sigma > _UNBOUNDED:
        x = np.tile(calls.places(shape.mean[None]), (DECADES, 1))
        return Tail(position, upper, x, _LN10 * decades, [], sign * np.inf)
    distances = 2 * sigma * 10.0**decades if linear else 2 * min(sigma, 2) + _LN10 * decades
    log_widths = np.log(_LN10 * (distances if linear else np.ones(DECADES)))
    ridge, basis, axes, unmoved = _directions(calls, shape, position)
    floor = mode.log_density - _DEAD - (2 * DECADES * _LN10 if linear else 0)
    point = Point(shape.mean, mode.log_density, basis, axes)
    path, masses, shapes = [point.u], list[float](), list[Gaussian]()
    for distance, log_width in zip(distances, log_widths, strict=True):
        left = shape.mean[position] + sign * distance - point.u[position]
        # The ridge goes on as it came, or the others stay where they are.
        steps = left * np.array([ridge, np.arange(len(ridge)) == position])
        steps = steps[:1] if unmoved.size or np.array_equal(*steps) else steps
        start = max((moved(calls, point, step) for step in steps), key=lambda each: each.height)
        point = climb(calls, start, floor, tolerance=0.1)[-1]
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
