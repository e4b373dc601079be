"""A numerical search for the features of an integrand whose places have no formula."""

from collections.abc import Mapping

import numpy as np

from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.expression import Expression, placeholder
from bayesinf.spec.expressions.graph import evaluate
from bayesinf.spec.expressions.integrand import Integrand, tanh_sinh

_PROBES = tanh_sinh(32, 1e-30, 1e-9)
# A dip of less than this share of the value is rounding.
_SHALLOWEST = 1e-10
# More dips than this are an oscillation, which finer rules resolve or refuse.
_MOST_DIPS = 64
# Each step narrows a bracket eight times, so these reach the precision of a float.
_ZOOM_POINTS, _ZOOM_STEPS = 17, 17


def dips(
    integrand: Integrand, signal: Expression, cuts: list[Expression], values: Mapping[str, Array]
) -> Array:
    """The local minima of a signal. The axes are the draws, the minima, and those of a point.

    Where there are fewer minima than elsewhere, the start of the range fills the gaps.
    """
    probes = integrand.nodes(_PROBES, cuts)[0]
    x, heights = evaluate(probes, values), evaluate(integrand.at(probes, signal), values)
    # A last axis holds those of the signal's own, as for each term of a sum of peaks.
    if integrand.is_elementwise:
        heights = heights[..., None]
    elif heights.shape[2 : x.ndim] == x.shape[2:]:
        heights = heights.reshape(*heights.shape[: x.ndim], -1)
    else:
        return x[:, :0]
    x, heights = np.broadcast_arrays(x[..., None], heights)
    before, here, after = heights[:, :-2], heights[:, 1:-1], heights[:, 2:]
    with np.errstate(invalid="ignore"):
        is_deep = np.maximum(before, after) - here > _SHALLOWEST * np.abs(here)
    is_dip = (here < before) & (here <= after) & is_deep
    count = min(is_dip.sum(1).max(initial=0), _MOST_DIPS)
    if not count:
        return x[:, :0, ..., 0]
    order = np.argsort(~is_dip, axis=1, kind="stable")[:, :count]
    is_found = np.take_along_axis(is_dip, order, 1)
    low, high = (np.take_along_axis(x, (order + shift) * is_found, 1) for shift in (0, 2))
    return _as_points(_zoomed(integrand, signal, low, high, values), x.shape[2:-1])


def _as_points(x: Array, shape: tuple[int, ...]) -> Array:
    """All axes but those of the draws and of a point, as one."""
    return np.moveaxis(x, -1, 1).reshape(len(x), -1, *shape)


def _zoomed(
    integrand: Integrand, signal: Expression, low: Array, high: Array, values: Mapping[str, Array]
) -> Array:
    """The lowest point of the signal in each bracket."""
    draws, count, *shape, terms = low.shape
    shares = np.linspace(0, 1, _ZOOM_POINTS).reshape(-1, *[1] * (low.ndim - 1))
    name = f"probes {signal.digest.hex()}"
    probed = integrand.at(placeholder(name, (terms * _ZOOM_POINTS * count, *shape)), signal)
    for _ in range(_ZOOM_STEPS):
        x = low[:, None] + (high - low)[:, None] * shares
        heights = evaluate(probed, {**values, name: _as_points(x, tuple(shape))})
        # Every term was taken in the brackets of all. Each keeps its own.
        heights = np.diagonal(heights.reshape(draws, terms, *x.shape[1:]), 0, 1, -1)
        best = np.argmin(np.nan_to_num(heights, nan=np.inf), 1)[:, None]
        low, high = (
            np.take_along_axis(x, np.clip(best + shift, 0, _ZOOM_POINTS - 1), 1)[:, 0]
            for shift in (-1, 1)
        )
    return (low + high) / 2
