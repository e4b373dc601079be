"""NumPy's functions of whole arrays, on real and complex expressions.

Each takes NumPy's positional arguments in NumPy's order, as far as it honours them. The others
are keywords only, so that no argument is ever taken for another.
"""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.expressions.complex_numbers import (
    Complex,
    any_complex,
    as_complex,
    as_operand,
    bilinear,
    choose,
    linear,
)
from bayesinf.spec.expressions.expression import (
    Constant,
    Expression,
    Operand,
    apply,
    as_expression,
    as_number,
)
from bayesinf.spec.expressions.protocols import refusal
from bayesinf.spec.expressions.shaping import (
    along,
    broadcast_to,
    concatenate,
    expand_dims,
    from_end,
    gather,
    ravel,
    reduction,
    scatter_add,
    total,
)

_largest, _smallest, _real_product = reduction("max"), reduction("min"), reduction("prod")


def _number(a: Operand) -> Any:
    return as_number(as_operand(a))


def _astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    kind = np.dtype(dtype)
    if kind == np.complex128:
        return as_complex(x)
    if kind == np.bool_:
        return x != 0
    if isinstance(x, Complex):
        raise SpecError(f"{x} is complex, so it cannot become {kind}; take its np.real or abs")
    if kind == np.float64 or (x.is_boolean and kind.kind in "iuf"):
        return as_number(x)
    if kind == np.int64:
        return np.trunc(x)
    raise refusal(f"an expression can become float, complex, int or bool, but not {kind}")


def _full_like(a: Any, fill_value: Operand, dtype: Any = None, *, shape: Any = None) -> Any:
    filled = broadcast_to(fill_value, a.shape if shape is None else shape)
    return _astype(filled, a.dtype if dtype is None else dtype)


def _where(condition: Operand, x: Operand, y: Operand) -> Any:
    condition = as_operand(condition)
    return choose(condition != 0 if any_complex(condition) else condition, x, y, "where")


def _select(condlist: Any, choicelist: Any, default: Operand = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = _where(condition, choice, default)
    return default


def _clip(
    a: Operand, a_min: Operand = None, a_max: Operand = None, *, min: Any = None, max: Any = None
) -> Expression:
    a = as_expression(a, "the argument of np.clip")
    for op, limit in ("maximum", a_min), ("maximum", min), ("minimum", a_max), ("minimum", max):
        a = a if limit is None else apply(op, a, limit)
    return a


@linear
def _round(a: Expression, decimals: int = 0) -> Expression:
    if a.is_boolean or not decimals:
        return np.rint(a)
    scale = 10.0 ** abs(decimals)
    return np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale


def _sinc(x: Any) -> Any:
    angle = np.pi * _where(x == 0, 1e-20, x)
    return np.sin(angle) / angle


def _angle(z: Any, deg: bool = False) -> Expression:
    angle = np.arctan2(z.imag, z.real)
    return np.rad2deg(angle) if deg else angle


def _count(a: Any, axis: Any) -> int:
    return prod(a.shape[i] for i in from_end(axis, a.ndim))


def _mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return total(a, axis, keepdims=keepdims) / _count(a, axis)


def _var(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Expression:
    squares = abs(a - _mean(a, axis, keepdims=True)) ** 2
    return total(squares, axis, keepdims=keepdims) / max(_count(a, axis) - ddof, 0)


def _average(
    a: Operand, axis: Any = None, weights: Operand = None, *, keepdims: bool = False
) -> Any:
    a = _number(a)
    if weights is None:
        return _mean(a, axis, keepdims=keepdims)
    weights = _number(weights)
    if weights.shape != a.shape:
        if not np.isscalar(axis) or weights.shape != (a.shape[axis],):
            raise SpecError(f"np.average needs weights of shape {a.shape}, or along one axis")
        weights = broadcast_to(weights[(..., *[None] * (-1 - from_end(axis, a.ndim)[0]))], a.shape)
    return total(a * weights, axis, keepdims=keepdims) / total(weights, axis, keepdims=keepdims)


def _prod(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if not isinstance(a, Complex):
        return _real_product(a, axis, keepdims=keepdims)
    axes = from_end(axis, a.ndim)
    for i in axes:
        a = along(_cumprod(a, i), i, -1) if a.shape[i] else total(a, i) + 1
    return expand_dims(a, axes) if keepdims else a


@linear
def _cumsum(a: Expression, axis: int | None = None) -> Expression:
    a = ravel(a) if axis is None or not a.ndim else a
    return apply("cumsum", a, static=from_end(axis or 0, a.ndim))


def _cumprod(a: Any, axis: int | None = None) -> Any:
    """By doubling the reach of each product, which needs no division and few steps."""
    a, axis, reach = as_number(ravel(a) if axis is None or not a.ndim else a), axis or 0, 1
    while reach < a.shape[from_end(axis, a.ndim)[0]]:
        rest = along(a, axis, slice(reach, None)) * along(a, axis, slice(-reach))
        a, reach = concatenate([along(a, axis, slice(reach)), rest], axis), 2 * reach
    return a


def _diff(
    a: Operand, n: int = 1, axis: int = -1, prepend: Operand = None, append: Operand = None
) -> Any:
    a = as_operand(a)
    if n < 0:
        raise SpecError(f"np.diff needs an order of at least 0, not {n}")
    parts = [as_operand(part) for part in (prepend, a, append) if part is not None]
    if n and len(parts) > 1:
        edge = along(a, axis, slice(1)).shape
        a = concatenate([part if part.ndim else broadcast_to(part, edge) for part in parts], axis)
    for _ in range(n):
        later, earlier = along(a, axis, slice(1, None)), along(a, axis, slice(-1))
        a = later != earlier if a.dtype == bool else later - earlier
    return a


def _trapezoid(y: Operand, x: Operand = None, dx: Operand = 1.0, axis: int = -1) -> Any:
    y = as_operand(y)
    (axis,) = from_end(axis, y.ndim)
    if x is not None:
        x = as_operand(x)
        dx = _diff(x)[(..., *[None] * (-1 - axis))] if x.ndim == 1 else _diff(x, axis=axis)
    return total((along(y, axis, slice(1, None)) + along(y, axis, slice(-1))) * dx / 2, axis)


def _sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Expression:
    a = as_expression(ravel(a) if axis is None else a, "the argument of np.sort")
    return apply("sort", a, static=from_end(axis or 0, a.ndim))


def _bincount(x: Operand, weights: Operand = None, minlength: int = 0) -> Expression:
    if isinstance(x, Expression) and not isinstance(x, Constant):
        raise refusal(
            "np.bincount needs fixed bins, and only its weights may depend on parameters. "
            "Count with np.sum(x[:, None] == np.arange(n), axis=0)"
        )
    bins = np.asarray(x)
    length = len(np.bincount(bins, minlength=minlength))
    weights = as_expression(weights, "the weights of np.bincount")
    if weights.shape != bins.shape:
        raise SpecError(f"np.bincount has {len(bins)} bins and weights of shape {weights.shape}")
    return scatter_add(weights, bins, length)


def _convolve(a: Operand, v: Operand, mode: str = "full") -> Any:
    a, v = np.atleast_1d(as_operand(a), as_operand(v))
    if a.ndim > 1 or v.ndim > 1 or not a.size or not v.size:
        raise SpecError(f"np.convolve needs two lists, not shapes {a.shape} and {v.shape}")
    full = bilinear(partial(apply, "convolve"), a, v)
    short, long = sorted((len(a), len(v)))
    if mode == "same":
        return gather(full, (short - 1) // 2 + np.arange(long))
    if mode == "valid":
        return gather(full, np.arange(short - 1, long))
    if mode != "full":
        raise SpecError(f"np.convolve takes the mode 'full', 'same' or 'valid', not {mode!r}")
    return full


def _polyval(p: Any, x: Operand) -> Any:
    x, coefficients = as_operand(x), [as_operand(coefficient) for coefficient in p]
    if len(coefficients) < 2:
        return np.zeros_like(x) * x + coefficients[0] if coefficients else np.zeros_like(x)
    result = coefficients[0]
    for coefficient in coefficients[1:]:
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
) -> Any:
    x, xp, fp = as_number(as_expression(x)), as_number(as_expression(xp)), _number(fp)
    if xp.ndim != 1 or xp.shape != fp.shape or len(xp) < 2:
        raise SpecError(f"np.interp needs xp and fp of one length, not {xp.shape} and {fp.shape}")
    if isinstance(xp, Constant) and not np.all(np.diff(xp.value) > 0):
        raise SpecError("np.interp needs xp to increase strictly; sort the table")
    inside = _clip(x, xp[0], xp[-1])
    i = interval_index(xp, inside)
    at_i = linear(lambda table: apply("lookup", table, i))
    result = at_i(fp) + at_i(_diff(fp) / _diff(xp)) * (inside - at_i(xp))
    result = result if left is None else _where(x < xp[0], left, result)
    return result if right is None else _where(x > xp[-1], right, result)


def _linspace(start: Operand, stop: Operand, num: int = 50, endpoint: bool = True) -> Any:
    start, stop = _number(start), _number(stop)
    steps = np.linspace(0, 1, num, endpoint)[(..., *[None] * max(start.ndim, stop.ndim))]
    return start * (1 - steps) + stop * steps


ARRAY_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sum": total,
    "prod": _prod,
    **dict.fromkeys(("max", "amax"), _largest),
    **dict.fromkeys(("min", "amin"), _smallest),
    "any": lambda a, axis=None, *, keepdims=False: total(a != 0, axis, keepdims=keepdims) > 0,
    "all": lambda a, axis=None, *, keepdims=False: total(a == 0, axis, keepdims=keepdims) == 0,
    "count_nonzero": lambda a, axis=None, *, keepdims=False: total(a != 0, axis, keepdims=keepdims),
    "mean": _mean,
    "average": _average,
    "var": _var,
    "std": lambda a, axis=None, **options: np.sqrt(_var(a, axis, **options)),
    "cumsum": _cumsum,
    "cumprod": _cumprod,
    "diff": _diff,
    "trapezoid": _trapezoid,
    "sort": _sort,
    "bincount": _bincount,
    "convolve": _convolve,
    "where": _where,
    "select": _select,
    "clip": _clip,
    **dict.fromkeys(("round", "around"), _round),
    "sinc": _sinc,
    "real": lambda val: val.real,
    "imag": lambda val: val.imag,
    "angle": _angle,
    "astype": _astype,
    "polyval": _polyval,
    "interp": _interp,
    "linspace": _linspace,
    "ones_like": lambda a, dtype=None, *, shape=None: _full_like(a, 1.0, dtype, shape=shape),
    "zeros_like": lambda a, dtype=None, *, shape=None: _full_like(a, 0.0, dtype, shape=shape),
    "full_like": _full_like,
    "shape": lambda a: a.shape,
    "ndim": lambda a: a.ndim,
    "size": lambda a, axis=None: _count(a, axis),
    "iscomplexobj": any_complex,
    "isrealobj": lambda x: not any_complex(x),
}
