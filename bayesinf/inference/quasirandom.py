"""Randomised Sobol points."""

from functools import lru_cache

import numpy as np

from bayesinf.spec.arrays import Array

_BITS = 30


@lru_cache(maxsize=16)
def _net(size: int, count: int) -> Array:
    from scipy.stats import qmc

    # One fixed scramble evens out the sequence; the randomness comes from the shifts.
    points = qmc.Sobol(size, bits=_BITS, seed=0).random(count)
    return (points * 2**_BITS).astype(np.int64)


def shifts(size: int, copies: int, rng: np.random.Generator) -> Array:
    return rng.integers(2**_BITS, size=(copies, 1, size))


def shifted(shifts: Array, start: int, stop: int) -> Array:
    """Points `start` to `stop` of independent, digitally shifted copies of the sequence."""
    net = _net(shifts.shape[-1], max(1024, 1 << (stop - 1).bit_length()))
    return ((net[start:stop] ^ shifts) + 0.5) / 2**_BITS


def sobol(size: int, count: int, rng: np.random.Generator) -> Array:
    return shifted(shifts(size, 1, rng), 0, count)[0]
