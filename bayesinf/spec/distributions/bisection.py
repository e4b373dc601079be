"""Quantiles of any cumulative distribution, with no scale or starting value to choose."""

from collections.abc import Callable

import numpy as np

from bayesinf.spec.arrays import Array

#: This many halvings leave a single one of the 2**64 floats.
_STEPS = 64


def _rank(x: Array) -> Array:
    """The place of each float among all floats, counted from 0."""
    return np.abs(x).view(np.int64) * np.where(x < 0, -1, 1)


def _at_rank(rank: Array) -> Array:
    return np.copysign(np.abs(rank).view(float), rank)


def bisect(cdf: Callable[[Array], Array], probability: Array, lower: Array, upper: Array) -> Array:
    """The least x at which `cdf` reaches each probability, by bisection on the floats' order."""
    shape = np.broadcast_shapes(np.shape(probability), lower.shape, upper.shape)
    low, high = (_rank(np.full(shape or (1,), end, float)) for end in (lower, upper))
    for _ in range(_STEPS):
        x = _at_rank(middle := low // 2 + high // 2 + (low & high & 1))
        # A formula that overflows does so far out, where the sign of x tells the side.
        found = cdf(x)
        reached = np.where(np.isnan(found), x > 0, found >= probability)
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return _at_rank(high) if shape else _at_rank(high).squeeze()
