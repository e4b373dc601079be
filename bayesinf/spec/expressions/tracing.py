"""NumPy's and scipy.special's functions on expressions, so that users' functions just work."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.expressions import formulas, shaping
from bayesinf.spec.expressions.expression import Constant, Expression, Operand, apply, as_expression
from bayesinf.spec.expressions.operations import OPERATIONS
from bayesinf.spec.expressions.shaping import (
    along,
    broadcast_to,
    concatenate,
    ravel,
    rearrange,
    total,
)

subscript = shaping.subscript
gammaln = partial(apply, "gammaln")
where = partial(apply, "where")


def trace_ufunc(ufunc: Any, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    name = ufunc.__name__
    if any(getattr(type(value), "__array_ufunc__", True) is None for value in inputs):
        return NotImplemented
    if "out" in options:
        raise SpecError(
            "an expression cannot be written into a NumPy array; write y = y + ..., not y += ..."
        )
    if name not in UFUNCS or method != "__call__" or options:
        raise _untraceable(name if method == "__call__" else f"{name}.{method}")
    return UFUNCS[name](*(as_expression(value) for value in inputs))


def trace_function(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = function.__name__
    if name not in FUNCTIONS or function.__module__ not in ("numpy", "numpy.linalg"):
        raise _untraceable(name)
    if kwargs or name == "where":
        try:
            signature(FUNCTIONS[name]).bind(*args, **kwargs)
        except TypeError as error:
            raise SpecError(f"np.{name} cannot be traced with these arguments: {error}") from None
    return FUNCTIONS[name](*args, **kwargs)


def _untraceable(name: str) -> SpecError:
    return SpecError(
        f"{name} cannot be applied to an expression; "
        "the manual lists the functions that can under 'Expressions'"
    )


def _power(base: Operand, exponent: Operand) -> Expression:
    exponent = as_expression(exponent)
    if isinstance(exponent, Constant) and not exponent.shape:
        base = as_expression(base)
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


def _true(a: Operand) -> Expression:
    return apply("not_equal", a, 0.0)


def _sinc(x: Expression) -> Expression:
    angle = np.pi * where(x == 0, 1e-20, x)
    return np.sin(angle) / angle


def _gamma(x: Expression) -> Expression:
    return np.exp(gammaln(x)) * where((x < 0) & (np.floor(x) % 2 == 1), -1.0, 1.0)


def _mean(a: Expression, axis: Any = None, *, keepdims: bool = False) -> Expression:
    summed = total(a, axis, keepdims=keepdims)
    return summed / (a.size // max(summed.size, 1))


def _cumsum(a: Expression, axis: int | None = None) -> Expression:
    a = ravel(a) if axis is None else a
    return apply("cumsum", a, static=shaping.from_end(axis or 0, a.ndim))


def _diff(a: Expression, n: int = 1, axis: int = -1) -> Expression:
    for _ in range(n):
        a = along(a, axis, slice(1, None)) - along(a, axis, slice(-1))
    return a


def _trapezoid(y: Operand, x: Operand = None, dx: Operand = 1.0, axis: int = -1) -> Expression:
    y = as_expression(y)
    (axis,) = shaping.from_end(axis, y.ndim)
    if x is not None:
        x = as_expression(x)
        dx = _diff(x)[(..., *[None] * (-1 - axis))] if x.ndim == 1 else _diff(x, axis=axis)
    return total(dx * (along(y, axis, slice(1, None)) + along(y, axis, slice(-1))) / 2, axis)


def _clip(
    a: Operand, a_min: Operand = None, a_max: Operand = None, *, min: Any = None, max: Any = None
) -> Expression:
    for op, limit in ("maximum", a_min), ("maximum", min), ("minimum", a_max), ("minimum", max):
        a = a if limit is None else apply(op, a, limit)
    return a


def _dot(a: Operand, b: Operand) -> Expression:
    a, b = as_expression(a), as_expression(b)
    if b.ndim > 2:
        raise _untraceable("dot with more than two axes")
    return shaping.matmul(a, b) if a.ndim and b.ndim else a * b


def _polyval(p: Any, x: Operand) -> Expression:
    first, *rest = list(p)
    x = as_expression(x)
    result = as_expression(first) if rest else broadcast_to(first, x.shape)
    for coefficient in rest:
        result = result * x + coefficient
    return result


def interval_index(edges: Expression, x: Expression) -> Expression:
    """Which interval between ascending edges holds x; the first or last if none does."""
    if isinstance(edges, Constant):
        above = apply("searchsorted", edges, x)
    else:
        above = total(x[..., None] >= edges, -1)
    return _clip(above - 1, 0, edges.shape[-1] - 2)


def _interp(
    x: Operand, xp: Operand, fp: Operand, left: Operand = None, right: Operand = None
) -> Expression:
    x, xp, fp = as_expression(x), as_expression(xp), as_expression(fp)
    if xp.ndim != 1 or xp.shape != fp.shape or len(xp) < 2:
        raise SpecError(f"np.interp needs xp and fp of one length, not {xp.shape} and {fp.shape}")
    if isinstance(xp, Constant) and not np.all(np.diff(xp.value) > 0):
        raise SpecError("np.interp needs xp to increase strictly; sort the table")
    inside = _clip(x, xp[0], xp[-1])
    i = interval_index(xp, inside)
    slope = apply("lookup", _diff(fp) / _diff(xp), i)
    result = apply("lookup", fp, i) + slope * (inside - apply("lookup", xp, i))
    result = result if left is None else where(x < xp[0], left, result)
    return result if right is None else where(x > xp[-1], right, result)


def _select(condlist: Any, choicelist: Any, default: Operand = 0) -> Expression:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return default


def _filled(value: Operand) -> Callable[..., Expression]:
    return lambda a, dtype=None: broadcast_to(value, a.shape)


def _rearranging(name: str) -> Callable[..., Expression]:
    return lambda a, *args, **kwargs: rearrange(a, lambda i: getattr(np, name)(i, *args, **kwargs))


UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: partial(apply, name) for name, op in OPERATIONS.items() if op.elementwise},
    "subtract": lambda a, b: apply("add", a, apply("negative", b)),
    "positive": as_expression,
    "power": _power,
    "float_power": _power,
    "matmul": shaping.matmul,
    "reciprocal": lambda a: 1 / a,
    "fabs": abs,
    "floor_divide": lambda a, b: np.floor(apply("divide", a, b)),
    "cbrt": lambda a: np.sign(a) * abs(a) ** (1 / 3),
    "hypot": lambda a, b: np.sqrt(a**2 + b**2),
    "exp2": lambda a: np.exp(np.log(2) * a),
    "exp10": lambda a: np.exp(np.log(10) * a),
    "log2": lambda a: np.log(a) / np.log(2),
    "log10": lambda a: np.log(a) / np.log(10),
    **dict.fromkeys(("deg2rad", "radians"), lambda a: a * (np.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda a: a * (180 / np.pi)),
    "heaviside": lambda a, at_zero: where(a == 0, at_zero, a > 0),
    "greater": lambda a, b: apply("less", b, a),
    "greater_equal": lambda a, b: apply("less_equal", b, a),
    **dict.fromkeys(("logical_and", "bitwise_and"), lambda a, b: _true(a) * _true(b)),
    **dict.fromkeys(("logical_or", "bitwise_or"), lambda a, b: _true(_true(a) + _true(b))),
    **dict.fromkeys(("logical_not", "invert"), lambda a: ~a),
    "gamma": _gamma,
    "beta": lambda a, b: np.exp(UFUNCS["betaln"](a, b)),
    "betaln": lambda a, b: gammaln(a) + gammaln(b) - gammaln(a + b),
    "logit": lambda p: np.log(p) - np.log1p(-p),
    "ndtri": lambda p: np.sqrt(2) * apply("erfinv", 2 * p - 1),
    "exprel": lambda a: np.exp(formulas.log_exprel(a)),
}

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: shaping.reduction(name) for name in ("sum", "prod", "max", "min")},
    "amax": shaping.reduction("max"),
    "amin": shaping.reduction("min"),
    "mean": _mean,
    "cumsum": _cumsum,
    "diff": _diff,
    "trapezoid": _trapezoid,
    "norm": lambda x, *, axis=None: np.sqrt(total(x**2, axis)),
    "where": lambda condition, x, y: where(condition, x, y),
    "select": _select,
    "clip": _clip,
    "sinc": _sinc,
    "dot": _dot,
    "outer": lambda a, b: ravel(a)[:, None] * ravel(b),
    "polyval": _polyval,
    "interp": _interp,
    "stack": shaping.stack,
    "concatenate": concatenate,
    "append": lambda arr, values, axis=None: concatenate([arr, values], axis),
    "hstack": lambda tup: concatenate(
        [a if a.ndim else ravel(a) for a in map(as_expression, tup)], -1
    ),
    "ravel": ravel,
    "atleast_1d": lambda a: a if a.ndim else ravel(a),
    "expand_dims": shaping.expand_dims,
    "broadcast_to": broadcast_to,
    **{
        name: _rearranging(name)
        for name in "reshape transpose squeeze flip roll repeat tile take diagonal".split()
    },
    "diag": lambda v: v[:, None] * np.eye(len(v)) if v.ndim == 1 else np.diagonal(v),
    "ones_like": _filled(1.0),
    "zeros_like": _filled(0.0),
    "full_like": lambda a, fill_value, dtype=None: broadcast_to(fill_value, a.shape),
    "shape": lambda a: a.shape,
    "ndim": lambda a: a.ndim,
    "size": lambda a: a.size,
}
