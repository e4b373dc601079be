"""Quantiles of any cumulative distribution, with no scale or starting value to choose.

The 2**64 floats are numbered in rising order, and the number of a quantile is found digit by digit.
"""

from collections.abc import Callable

import numpy as np

from bayesinf.spec.arrays import Array, Shape

#: For this few quantiles the calls cost more than the numbers, so each finds 8 bits in place of 1.
_FEW = 32
_ZERO, _INFINITY = np.uint64(2**63), np.array(np.inf).view(np.uint64)


def _float_at(number: Array) -> Array:
    distance = np.maximum(number, _ZERO) - np.minimum(number, _ZERO)
    return np.minimum(distance, _INFINITY).view(float) * np.where(number < _ZERO, -1, 1)


def bisect(cdf: Callable[[Array], Array], probability: Array, shape: Shape) -> Array:
    """The last x at which `cdf` is below each probability. Its arguments have this shape."""
    number = np.zeros((1, *np.broadcast_shapes(np.shape(probability), shape)), np.uint64)
    bits = 8 if number.size <= _FEW else 1
    digits = np.arange(1, 2**bits, dtype=np.uint64).reshape(-1, *[1] * (number.ndim - 1))
    for shift in range(64 - bits, -1, -bits):
        found = cdf(x := _float_at(number + (digits << shift)))
        # A formula that overflows does so far out, where the sign of x tells the side.
        is_below = np.where(np.isnan(found), x < 0, found < probability)
        number += is_below.sum(0, dtype=np.uint64) << shift
    return _float_at(number)[0]


def invert_table(
    cdf: Callable[[Array], Array], probability: Array, ends: Array, centre: float, width: float
) -> Array:
    """Many quantiles of a cdf that is dear, from a table that is finest about the centre."""
    from scipy.interpolate import PchipInterpolator

    reach = np.arcsinh((np.clip(ends, centre - 1e9 * width, centre + 1e9 * width) - centre) / width)
    steps = np.linspace(*reach, 600 if np.isfinite(ends).all() else 3000)
    # No random number tells apart finer levels, between which the slope would overflow.
    table = np.round(cdf(centre + width * np.sinh(steps)), 16)
    levels, first = np.unique(np.maximum.accumulate(table), return_index=True)
    found = PchipInterpolator(levels, steps[first])(np.clip(probability, levels[0], levels[-1]))
    return np.clip(centre + width * np.sinh(found), *ends)
