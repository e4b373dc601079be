"""exp, log and log1p as plain arithmetic, so that LLVM can do several points at once.

A call into the C library stops a loop from being vectorised, and is most of the cost of a
likelihood over many points. These are good to two units in the last place, and agree with the C
library at 0, at the infinities and at NaN. Only a compilation loads this.
"""

from math import factorial

import numpy as np
from numba import njit

#: Arithmetic is never reordered, which would undo the care taken over large cancellations.
inlined = njit(
    fastmath={"contract"},
    error_model="numpy",
    forceinline=True,
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
)
# ln 2 in two parts, the first with so few bits that its multiples are exact.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
# Adding this rounds to a whole number, and leaves it in the lowest bits.
_ROUNDER = 1.5 * 2.0**52
_ROUNDER_BITS, _ROOT_HALF_BITS = (int(np.float64(x).view(np.int64)) for x in (_ROUNDER, 0.5**0.5))
_EXP_SERIES = tuple(1 / factorial(n) for n in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / n for n in range(21, 1, -2))
_SMALLEST_NORMAL = 2.0**-1022


@inlined
def exp(x: float) -> float:
    """2**k exp(r), with |r| at most ln 2 / 2."""
    x = -750.0 if x < -750.0 else 710.0 if x > 710.0 else x
    rounded = x * (1 / _LN2_HIGH) + _ROUNDER
    k = rounded - _ROUNDER
    r, series = (x - k * _LN2_HIGH) - k * _LN2_LOW, 0.0
    for coefficient in _EXP_SERIES:
        series = series * r + coefficient
    # In two factors, since 2**k itself may be too large or too small.
    whole = np.float64(rounded).view(np.int64) - _ROUNDER_BITS
    first = np.int64((whole >> 1) + 1023 << 52).view(np.float64)
    return series * first * np.int64(whole - (whole >> 1) + 1023 << 52).view(np.float64)


@inlined
def log(x: float) -> float:
    """k ln 2 + 2 atanh(f / (2 + f)), where x = 2**k (1 + f) and 1 + f is within sqrt(2) of 1."""
    is_tiny = x < _SMALLEST_NORMAL
    bits = np.float64(x * (2.0**54 if is_tiny else 1.0)).view(np.int64)
    whole = bits - _ROOT_HALF_BITS >> 52
    f = np.int64(bits - (whole << 52)).view(np.float64) - 1.0
    k = np.int64(whole + _ROUNDER_BITS).view(np.float64) - (_ROUNDER + (54.0 if is_tiny else 0.0))
    s, series = f / (2.0 + f), 0.0
    for coefficient in _ATANH_SERIES:
        series = (series + coefficient) * (s * s)
    value = k * _LN2_HIGH + (f - (s * (f - series) - k * _LN2_LOW))
    special = -np.inf if x == 0 else np.inf if x > 0 else np.nan
    return value if (x > 0) & (x < np.inf) else special


@inlined
def log1p(x: float) -> float:
    """The logarithm of the rounded 1 + x, corrected for the rounding."""
    u = 1.0 + x
    correction = (x - (u - 1.0)) / u
    return log(u) + (correction if (u > 0) & (u < np.inf) else 0.0)
