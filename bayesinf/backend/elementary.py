"""exp, log, sin, erfc and their kin as plain arithmetic, so that LLVM can vectorise their loops.

A call into the C library stops a loop from being vectorised, and is most of the cost of a
likelihood over many points. exp, log and log1p are good to two units in the last place, and the
others to a few, or to what the rounding of their argument costs. All agree with the C library at
0, at the infinities and at NaN. Only a compilation loads this.
"""

from math import factorial
from typing import Any

import numpy as np
from numba import njit
from numba.extending import intrinsic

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
# So many of the lowest powers of a polynomial are added one by one.
_BY_HORNER = 2
# Below this size of x, exp(x) - 1 and 1 - erfc(x) would lose digits, and their series take over.
_SERIES_REACH = 0.5
_EXPM1_SERIES = tuple(1 / factorial(n) for n in range(15, 0, -1))
_ERF_SERIES = tuple(
    (-1) ** n * 2 / np.pi**0.5 / (factorial(n) * (2 * n + 1)) for n in range(11, -1, -1)
)
# pi / 2 in three parts, the first two with so few bits that a million times them is exact.
_HALF_PI = 1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21
_SIN_SERIES = tuple((-1) ** n / factorial(2 * n + 1) for n in range(8, 0, -1))
_COS_SERIES = tuple((-1) ** n / factorial(2 * n) for n in range(8, 0, -1))
# Past tan(pi / 8), an arc is measured from the diagonal.
_ARCTAN_REACH = 2**0.5 - 1
_ARCTAN_SERIES = tuple((-1) ** n / (2 * n + 1) for n in range(20, 0, -1))
# (x + 4) erfcx(x) for all x from 0, as a polynomial in (x - 4) / (x + 4), highest power first. It
# interpolates at Chebyshev's nodes. (Shepherd and Laframboise, Math. Comp. 36, 249, 1981.)
_ERFCX_POLYNOMIAL = (
    1.2521692282136922e-09, 2.6471770050090034e-10, -1.552206279162231e-08, 8.276487613549084e-10,
    1.231160742256113e-07, -7.597760874904541e-08, -8.444415138513494e-07, 1.4249572803838312e-06,
    4.693043799316687e-06, -1.886148177797575e-05, -3.6345580374363546e-06, 0.00017681308475719692,
    -0.0004550528495048933, -0.0002809589371945609, 0.0061120556821152045, -0.026370053328949945,
    0.07638151490700863, -0.17401093724091568, 0.33085158787810337, -0.5408538313131965,
    0.7732087022652361, -0.9765487290808824, 1.095995661000491,
)  # fmt: skip


@intrinsic
def _polynomial(context: Any, coefficients: Any, x: Any) -> Any:
    """The polynomial with these coefficients, highest power first.

    It is written out, since a loop within the loop over points would stop its vectorising. By
    Horner's rule each step waits for the last, so that is kept for the lowest powers, where it
    rounds least. The others are taken in pairs, and pairs of pairs (Estrin's scheme).
    """

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table, place = arguments
        rising = [builder.extract_value(table, i) for i in range(len(coefficients))][::-1]
        terms, power = rising[_BY_HORNER:], place
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            joined = [builder.fadd(builder.fmul(high, power), low) for low, high in pairs]
            terms, power = joined + terms[2 * len(joined) :], builder.fmul(power, power)
        (value,) = terms
        for coefficient in rising[:_BY_HORNER][::-1]:
            value = builder.fadd(builder.fmul(value, place), coefficient)
        return value

    return x(coefficients, x), write


@inlined
def exp(x: float) -> float:
    """2**k exp(r), with |r| at most ln 2 / 2."""
    x = -750.0 if x < -750.0 else 710.0 if x > 710.0 else x
    rounded = x * (1 / _LN2_HIGH) + _ROUNDER
    k = rounded - _ROUNDER
    series = _polynomial(_EXP_SERIES, (x - k * _LN2_HIGH) - k * _LN2_LOW)
    # In two factors, since 2**k itself may be too large or too small.
    whole = np.float64(rounded).view(np.int64) - _ROUNDER_BITS
    first = np.int64((whole >> 1) + 1023 << 52).view(np.float64)
    second = np.int64(whole - (whole >> 1) + 1023 << 52).view(np.float64)
    # A product that underflows is several times slower than one with 0.
    return series * first * (0.0 if x < -746.0 else second)


@inlined
def log(x: float) -> float:
    """k ln 2 + 2 atanh(f / (2 + f)), where x = 2**k (1 + f) and 1 + f is within sqrt(2) of 1."""
    is_tiny = x < _SMALLEST_NORMAL
    bits = np.float64(x * (2.0**54 if is_tiny else 1.0)).view(np.int64)
    whole = bits - _ROOT_HALF_BITS >> 52
    f = np.int64(bits - (whole << 52)).view(np.float64) - 1.0
    k = np.int64(whole + _ROUNDER_BITS).view(np.float64) - (_ROUNDER + (54.0 if is_tiny else 0.0))
    s = f / (2.0 + f)
    series = _polynomial(_ATANH_SERIES, s * s) * (s * s)
    value = k * _LN2_HIGH + (f - (s * (f - series) - k * _LN2_LOW))
    special = -np.inf if x == 0 else np.inf if x > 0 else np.nan
    return value if (x > 0) & (x < np.inf) else special


@inlined
def log1p(x: float) -> float:
    """The logarithm of the rounded 1 + x, corrected for the rounding."""
    u = 1.0 + x
    correction = (x - (u - 1.0)) / u
    return log(u) + (correction if (u > 0) & (u < np.inf) else 0.0)


@inlined
def expm1(x: float) -> float:
    series, plain = x * _polynomial(_EXPM1_SERIES, x), exp(x) - 1.0
    return series if abs(x) < _SERIES_REACH else plain


@inlined
def log1mexp(x: float) -> float:
    """ln(1 - exp(x)), as the logarithm of the rounded difference, corrected as in `log1p`."""
    power, difference = exp(x), -expm1(x)
    correction = ((1.0 - difference) - power) / difference
    return log(difference) + (correction if (x < -_SERIES_REACH) else 0.0)


@inlined
def softplus(x: float) -> float:
    """ln(1 + exp(x))."""
    return (x if x > 0 else 0.0) + log1p(exp(-abs(x)))


@inlined
def sigmoid(x: float) -> float:
    small = exp(-abs(x))
    return (1.0 if x > 0 else small) / (1.0 + small)


@inlined
def _turned_sine(x: float, quarters: int) -> float:
    """sin(x + quarters pi / 2), from the sine and the cosine of x less its own quarter turns."""
    rounded = x * (2 / np.pi) + _ROUNDER
    k = rounded - _ROUNDER
    r = ((x - k * _HALF_PI[0]) - k * _HALF_PI[1]) - k * _HALF_PI[2]
    # Where floats lie over a radian apart, a sine means nothing, but it must still be a sine.
    r = 0.0 if abs(r) > 1.0 else r
    sine = r + r * (r * r) * _polynomial(_SIN_SERIES, r * r)
    cosine = 1.0 + (r * r) * _polynomial(_COS_SERIES, r * r)
    quadrant = np.float64(rounded).view(np.int64) + quarters
    value = cosine if quadrant & 1 else sine
    return -value if quadrant & 2 else value


@inlined
def sin(x: float) -> float:
    return _turned_sine(x, 0)


@inlined
def cos(x: float) -> float:
    return _turned_sine(x, 1)


@inlined
def arctan2(y: float, x: float) -> float:
    """From the angle to the nearer axis."""
    is_steep = abs(y) > abs(x)
    large, small = (abs(y), abs(x)) if is_steep else (abs(x), abs(y))
    ratio = (1.0 if large > 0 else 0.0) if large == small else small / large
    is_far = ratio > _ARCTAN_REACH
    t = (ratio - 1.0) / (ratio + 1.0) if is_far else ratio
    angle = t + t * (t * t) * _polynomial(_ARCTAN_SERIES, t * t) + (np.pi / 4 if is_far else 0.0)
    angle = np.pi / 2 - angle if is_steep else angle
    # By the sign bits, since the two zeros lie on either side of the cut.
    angle = np.pi - angle if np.float64(x).view(np.int64) < 0 else angle
    return -angle if np.float64(y).view(np.int64) < 0 else angle


@inlined
def arctan(x: float) -> float:
    return arctan2(x, 1.0)


@inlined
def cosh(x: float) -> float:
    """By way of exp(|x| / 2), since exp(|x|) overflows a little sooner than cosh does."""
    root = exp(0.5 * abs(x))
    return (0.5 * root) * root + 0.5 / (root * root)


@inlined
def sinh(x: float) -> float:
    root, less_one = exp(0.5 * abs(x)), abs(x) * _polynomial(_EXPM1_SERIES, abs(x))
    near, far = 0.5 * (less_one + less_one / (1.0 + less_one)), 0.5 * root * root
    size = near if abs(x) < _SERIES_REACH else far - 0.25 / far
    return -size if x < 0 else size


@inlined
def tanh(x: float) -> float:
    less_one = expm1(-2.0 * abs(x))
    size = -less_one / (2.0 + less_one)
    return -size if x < 0 else size


@inlined
def _erfcx_of_size(x: float) -> float:
    """erfcx(|x|)."""
    inverse = 1.0 / (abs(x) + 4.0)
    value = inverse * _polynomial(_ERFCX_POLYNOMIAL, 1.0 - 8.0 * inverse)
    return 1.0 if x == 0 else value


@inlined
def erfcx(x: float) -> float:
    """exp(x**2) erfc(x). Its exponential is that of `erfc`, so a loop with both has only one."""
    value, mirror = _erfcx_of_size(x), 2.0 / exp(-(x * x))
    return mirror - value if x < 0 else value


@inlined
def erfc(x: float) -> float:
    tail = exp(-(x * x)) * _erfcx_of_size(x)
    return 2.0 - tail if x < 0 else tail


@inlined
def erf(x: float) -> float:
    series, size = x * _polynomial(_ERF_SERIES, x * x), 1.0 - erfc(abs(x))
    return series if abs(x) < _SERIES_REACH else -size if x < 0 else size


@inlined
def log_ndtr(z: float) -> float:
    """ln Phi(z). One logarithm serves both tails, with the correction of `log1p` in the upper."""
    x = z * -(0.5**0.5)
    scaled = 0.5 * _erfcx_of_size(x)
    tail = scaled * exp(-(x * x))
    rest = 1.0 - tail
    correction = (1.0 - rest) - tail
    return log(rest if z > 0 else scaled) + (correction if z > 0 else -(x * x))
