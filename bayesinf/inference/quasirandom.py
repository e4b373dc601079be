"""Randomised Sobol points.

A test holds them to SciPy's, whose import would take longer than all the rest of a small script.
"""

from functools import lru_cache

import numpy as np

from bayesinf.spec.arrays import Array

_BITS = 30
# For each dimension after the first: a primitive polynomial by its bits, and the first direction
# numbers (Joe and Kuo, SIAM J. Sci. Comput. 30 (2008) 2635).
_DIRECTIONS = (
    (3, 1), (7, 1, 3), (11, 1, 3, 1), (13, 1, 1, 1), (19, 1, 1, 3, 3), (25, 1, 3, 5, 13),
    (37, 1, 1, 5, 5, 17), (41, 1, 1, 5, 5, 5), (47, 1, 1, 7, 11, 19), (55, 1, 1, 5, 1, 1),
    (59, 1, 1, 1, 3, 11), (61, 1, 3, 5, 5, 31), (67, 1, 3, 3, 9, 7, 49), (91, 1, 1, 1, 15, 21, 21),
    (97, 1, 3, 1, 13, 27, 49), (103, 1, 1, 1, 15, 7, 5), (109, 1, 3, 1, 15, 13, 25),
    (115, 1, 1, 5, 5, 19, 61), (131, 1, 3, 7, 11, 23, 15, 103), (137, 1, 3, 7, 13, 13, 15, 69),
    (143, 1, 1, 3, 13, 7, 35, 63), (145, 1, 3, 5, 9, 1, 25, 53), (157, 1, 3, 1, 13, 9, 35, 107),
    (167, 1, 3, 1, 5, 27, 61, 31), (171, 1, 1, 5, 11, 19, 41, 61), (185, 1, 3, 5, 3, 3, 13, 69),
    (191, 1, 1, 7, 13, 1, 19, 1), (193, 1, 3, 7, 5, 13, 19, 59), (203, 1, 1, 3, 9, 25, 29, 41),
    (211, 1, 3, 5, 13, 23, 1, 55), (213, 1, 3, 7, 3, 13, 59, 17), (229, 1, 3, 1, 3, 5, 53, 69),
    (239, 1, 1, 5, 5, 23, 33, 13), (241, 1, 1, 7, 7, 1, 61, 123), (247, 1, 1, 7, 9, 13, 61, 49),
    (253, 1, 3, 3, 5, 3, 55, 33),
)  # fmt: skip


def directions(dimension: int) -> Array:
    """What each bit of a point's number adds to one coordinate, as an integer of _BITS bits."""
    if dimension == 0:
        numbers = [1] * _BITS
    elif dimension <= len(_DIRECTIONS):
        polynomial, *numbers = _DIRECTIONS[dimension - 1]
        degree = len(numbers)
        while len(numbers) < _BITS:
            new = numbers[-degree]
            for back in range(1, degree + 1):
                new ^= (polynomial >> (degree - back) & 1) * numbers[-back] << back
            numbers.append(new)
    else:  # Any odd numbers spread each coordinate evenly, and with so many no more is to be had.
        numbers = list(np.random.default_rng(dimension).integers(2 << np.arange(_BITS)) | 1)
    return np.array(numbers) << np.arange(_BITS)[::-1]


def _scrambled(dimension: int) -> Array:
    """Each bit also flips some of the lower ones (Matousek, J. Complexity 14 (1998) 527)."""
    bits = 1 << np.arange(_BITS)
    flips = bits | np.random.default_rng([0, dimension]).integers(bits)
    return np.bitwise_xor.reduce(((directions(dimension)[:, None] & bits) > 0) * flips, axis=1)


@lru_cache(maxsize=16)
def _net(size: int, count: int) -> Array:
    # One fixed scramble evens out the sequence; the randomness comes from the shifts.
    points = np.zeros((1, size), np.int64)
    for row in np.transpose([_scrambled(i) for i in range(size)])[: (count - 1).bit_length()]:
        points = np.concatenate([points, points ^ row])
    return points


def shifts(size: int, copies: int, rng: np.random.Generator) -> Array:
    return rng.integers(2**_BITS, size=(copies, 1, size))


def shifted(shifts: Array, start: int, stop: int) -> Array:
    """Points `start` to `stop` of independent, digitally shifted copies of the sequence."""
    net = _net(shifts.shape[-1], max(1024, 1 << (stop - 1).bit_length()))
    return ((net[start:stop] ^ shifts) + 0.5) / 2**_BITS


def sobol(size: int, count: int, rng: np.random.Generator) -> Array:
    return shifted(shifts(size, 1, rng), 0, count)[0]
