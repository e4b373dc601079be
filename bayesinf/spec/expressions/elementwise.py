"""The ufuncs of NumPy and scipy.special, on real expressions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.expressions.expression import Constant, Expression, apply
from bayesinf.spec.expressions.formulas import faddeeva, log_exprel

gammaln = partial(apply, "gammaln")
where = partial(apply, "where")

# Each of these is an operation of the same name.
_OPERATIONS = """
    add multiply negative divide floor_divide remainder square sqrt cbrt absolute hypot sign
    signbit floor ceil trunc rint maximum minimum exp exp2 exp10 expm1 log log2 log10 log1p
    logaddexp sin cos tan sinh cosh tanh arcsin arccos arctan arctan2 arcsinh arccosh arctanh
    less less_equal equal not_equal erf erfc erfcx erfinv erfcinv ndtr log_ndtr expit gamma
    gammaln betaln psi gammainc gammaincc betainc xlogy i0 i1 j0 j1 jv iv ive kve
"""


def _power(base: Expression, exponent: Expression) -> Expression:
    if isinstance(exponent, Constant) and not exponent.shape:
        # Products are several times faster than pow, and have a gradient at 0.
        match float(exponent):
            case 0:
                return Constant(np.ones(base.shape))
            case 1:
                return base
            case 2:
                return apply("square", base)
            case 3:
                return apply("square", base) * base
            case 4:
                return apply("square", apply("square", base))
    return apply("power", base, exponent)


def _truth(a: Expression) -> Expression:
    return a if a.is_boolean else apply("not_equal", a, 0.0)


def _bitwise(symbol: str, logical: Callable[..., Expression]) -> Callable[..., Expression]:
    def on_conditions(*operands: Expression) -> Expression:
        for a in operands:
            if not (a.is_boolean or (isinstance(a, Constant) and np.isin(a.value, (0, 1)).all())):
                raise SpecError(
                    f"{symbol} needs conditions, and {a} is a number. Put each comparison in "
                    "parentheses, as in (a > 0) & (b != 0); a power is written **"
                )
        return logical(*operands)

    return on_conditions


def _and(a: Expression, b: Expression) -> Expression:
    return apply("multiply", _truth(a), _truth(b))


def _or(a: Expression, b: Expression) -> Expression:
    return _truth(apply("add", _truth(a), _truth(b)))


def _xor(a: Expression, b: Expression) -> Expression:
    return apply("not_equal", _truth(a), _truth(b))


def _not(a: Expression) -> Expression:
    return apply("equal", a, 0.0)


def _gammasgn(x: Expression) -> Expression:
    return where((x < 0) & (np.floor(x) % 2 == 1), -1.0, 1.0)


def _beta(a: Expression, b: Expression) -> Expression:
    size = np.exp(apply("betaln", a, b))
    return size * where(size < np.inf, _gammasgn(a) * _gammasgn(b) * _gammasgn(a + b), 1.0)


def _kv(order: Any, x: Expression) -> Expression:
    return apply("kve", order, x) * np.exp(-x)


def _voigt_profile(x: Expression, sigma: Expression, gamma: Expression) -> Expression:
    scale = np.sqrt(2) * where(sigma == 0, 1.0, sigma)
    smeared = faddeeva(x / scale, gamma / scale)[0] / (np.sqrt(np.pi) * scale)
    sharp = where((x == 0) & (gamma == 0), np.inf, gamma / (np.pi * (x**2 + gamma**2)))
    return where(sigma == 0, sharp, smeared)


#: Each gets its operands as expressions, with 1 and 0 for True and False.
ON_NUMBERS: dict[str, Callable[..., Any]] = {
    **{name: partial(apply, name) for name in _OPERATIONS.split()},
    "subtract": lambda a, b: apply("add", a, apply("negative", b)),
    **dict.fromkeys(("positive", "conjugate"), lambda a: a),
    **dict.fromkeys(("power", "float_power"), _power),
    "reciprocal": lambda a: 1 / a,
    "divmod": lambda a, b: (a // b, a % b),
    "fabs": abs,
    "copysign": lambda a, b: abs(a) * where(np.signbit(b), -1.0, 1.0),
    **dict.fromkeys(("deg2rad", "radians"), lambda a: a * (np.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda a: a * (180 / np.pi)),
    "heaviside": lambda a, at_zero: where(a == 0, at_zero, (np.sign(a) + 1) / 2),
    "greater": lambda a, b: apply("less", b, a),
    "greater_equal": lambda a, b: apply("less_equal", b, a),
    "isfinite": lambda a: abs(a) < np.inf,
    "isinf": lambda a: abs(a) == np.inf,
    "isnan": lambda a: ~(abs(a) <= np.inf),
    "beta": _beta,
    "logit": lambda p: np.log(p) - np.log1p(-p),
    "log_expit": lambda a: -np.logaddexp(0.0, -a),
    "ndtri": lambda p: -np.sqrt(2) * apply("erfcinv", 2 * p),
    "exprel": lambda a: np.exp(log_exprel(a)),
    "xlog1py": lambda x, y: x * np.log1p(where(x == 0, 0.0, y)),
    "i0e": partial(apply, "ive", 0.0),
    "i1e": partial(apply, "ive", 1.0),
    "k0": partial(_kv, 0.0),
    "k1": partial(_kv, 1.0),
    "kv": _kv,
    "voigt_profile": _voigt_profile,
}

LOGICAL: dict[str, Callable[..., Expression]] = {
    "logical_and": _and,
    "logical_or": _or,
    "logical_xor": _xor,
    "logical_not": _not,
    "bitwise_and": _bitwise("&", _and),
    "bitwise_or": _bitwise("|", _or),
    "bitwise_xor": _bitwise("^", _xor),
    "invert": _bitwise("~", _not),
}

#: What NumPy does instead where every operand is boolean.
ON_BOOLEANS: dict[str, Callable[..., Expression]] = {
    **dict.fromkeys(("add", "maximum"), _or),
    **dict.fromkeys(("multiply", "minimum"), _and),
    **dict.fromkeys(("absolute", "floor", "ceil", "trunc"), lambda a: a),
}
