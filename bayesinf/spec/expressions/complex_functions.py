"""The ufuncs on complex expressions, written in real arithmetic.

The four operations follow NumPy's own term by term. A zero then has the sign that it has there,
so a root or a logarithm on its branch cut lands on the same side.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesinf.spec.expressions.complex_numbers import Complex, choose
from bayesinf.spec.expressions.expression import Constant, Expression
from bayesinf.spec.expressions.formulas import faddeeva

# NumPy takes whole powers below this by multiplying.
_MULTIPLIED_BELOW = 100


def _multiply(z: Complex, w: Complex) -> Complex:
    return Complex(z.real * w.real - z.imag * w.imag, z.real * w.imag + z.imag * w.real)


def _divide(z: Complex, w: Complex) -> Complex:
    """Smith's method, in which no square overflows (Commun. ACM 5, 435, 1962)."""
    swap = abs(w.real) < abs(w.imag)
    large, small = choose(swap, w.imag, w.real), choose(swap, w.real, w.imag)
    ratio = small / large
    size = large + small * ratio
    real = choose(swap, z.real * ratio + z.imag, z.real + z.imag * ratio)
    imag = choose(swap, z.imag * ratio - z.real, z.imag - z.real * ratio)
    return Complex(real / size, imag / size)


def _sign(x: Expression) -> Expression:
    """-1 or 1, also at zero, so that sign(x) * x has a gradient there."""
    return choose(np.signbit(x), -1.0, 1.0)


def _sqrt(z: Complex) -> Complex:
    larger = np.sqrt(abs(z) / 2 + _sign(z.real) * z.real / 2)
    smaller = z.imag / (2 * choose(larger == 0, 1.0, larger))
    left, side = np.signbit(z.real), _sign(z.imag)
    return Complex(choose(left, side * smaller, larger), choose(left, side * larger, smaller))


def _exp(z: Complex) -> Complex:
    size = np.exp(z.real)
    return Complex(size * np.cos(z.imag), size * np.sin(z.imag))


def _expm1(z: Complex) -> Complex:
    real = np.expm1(z.real) * np.cos(z.imag) - 2 * np.sin(z.imag / 2) ** 2
    return Complex(real, np.exp(z.real) * np.sin(z.imag))


def _log(z: Complex, unit: float = 1.0) -> Complex:
    return Complex(np.log(abs(z)) / unit, np.arctan2(z.imag, z.real) / unit)


def _whole_power(z: Complex, n: int) -> Complex:
    if n < 0:
        return 1 / _whole_power(z, -n)
    if n < 2:
        return z if n else Complex(np.ones(z.shape), 0.0)
    half = _whole_power(z * z, n // 2)
    return half * z if n % 2 else half


def _power(z: Complex, w: Complex) -> Complex:
    if not w.shape and isinstance(w.real, Constant) and isinstance(w.imag, Constant):
        exponent = complex(w)
        if exponent == 0.5:
            return _sqrt(z)
        if exponent == np.rint(exponent.real) and abs(exponent) < _MULTIPLIED_BELOW:
            return _whole_power(z, int(exponent.real))
    is_zero = z == 0
    at_zero = choose(w.real > 0, 0.0, choose(w == 0, 1.0, np.nan))
    return choose(is_zero, at_zero, _exp(w * _log(choose(is_zero, 1.0, z))))


def _tanh(z: Complex) -> Complex:
    """In terms of exp(-2 |x|), which cannot overflow."""
    sign = _sign(z.real)
    decay, rise = np.exp(-2 * sign * z.real), -np.expm1(-2 * sign * z.real)
    sin, cos = np.sin(z.imag), np.cos(z.imag)
    size = rise**2 + 4 * decay * cos**2
    return Complex(sign * rise * (1 + decay) / size, 4 * decay * sin * cos / size)


def _sinh(z: Complex) -> Complex:
    return Complex(np.sinh(z.real) * np.cos(z.imag), np.cosh(z.real) * np.sin(z.imag))


def _cosh(z: Complex) -> Complex:
    return Complex(np.cosh(z.real) * np.cos(z.imag), np.sinh(z.real) * np.sin(z.imag))


def _times_i(z: Complex) -> Complex:
    return Complex(-z.imag, z.real)


def _over_i(z: Complex) -> Complex:
    return Complex(z.imag, -z.real)


def _wofz(z: Complex) -> Complex:
    return Complex(*faddeeva(z.real, z.imag))


#: Each gets all its operands as complex expressions.
ON_COMPLEX: dict[str, Callable[..., Any]] = {
    "add": lambda z, w: Complex(z.real + w.real, z.imag + w.imag),
    "subtract": lambda z, w: Complex(z.real - w.real, z.imag - w.imag),
    "multiply": _multiply,
    "divide": _divide,
    "reciprocal": lambda z: 1 / z,
    "negative": lambda z: Complex(-z.real, -z.imag),
    "positive": lambda z: z,
    "conjugate": lambda z: Complex(z.real, -z.imag),
    "absolute": lambda z: np.hypot(z.real, z.imag),
    "square": lambda z: z * z,
    "sqrt": _sqrt,
    **dict.fromkeys(("power", "float_power"), _power),
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log2": lambda z: _log(z, np.log(2)),
    "log10": lambda z: _log(z, np.log(10)),
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": lambda z: _over_i(_sinh(_times_i(z))),
    "cos": lambda z: _cosh(_times_i(z)),
    "tan": lambda z: _over_i(_tanh(_times_i(z))),
    "equal": lambda z, w: (z.real == w.real) & (z.imag == w.imag),
    "not_equal": lambda z, w: (z.real != w.real) | (z.imag != w.imag),
    "wofz": _wofz,
    "erfcx": lambda z: _wofz(_times_i(z)),
}
