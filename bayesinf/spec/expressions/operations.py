"""The table of operations: each one's NumPy form, PyTensor form and text.

Every operation acts on trailing axes and counts them from the end, so a leading axis of draws or
of discrete values passes straight through. NumPy forms always get one such axis. Forms are named
by dotted path where they can be, so that building a spec imports nothing heavy.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce
from math import prod
from pkgutil import resolve_name
from typing import Any

import numpy as np

from bayesinf.spec.arrays import Array, Shape
from bayesinf.spec.expressions import formulas

type Form = str | Callable[..., Any]

resolve = cache(resolve_name)


@dataclass(frozen=True)
class Operation:
    """One row of the table.

    Attributes:
        numpy: Takes the children's arrays, and then the node's static arguments.
        tensor: The same for PyTensor; a function gets `pytensor.tensor` first. None means that
            the NumPy form is itself traced into simpler operations.
        text: A format string over the children, or "" for `name(children)`.
        precedence: How tightly the text binds; children that bind less get parentheses.
        shape: The trailing axes of the result. None means elementwise.
        core: How many trailing axes of each child are consumed; the others broadcast. None
            means that `shape` gives the whole shape.
        singular: The value or the gradient can be NaN for finite arguments.
    """

    numpy: Form
    tensor: Form | None
    text: str = ""
    precedence: int = 9
    shape: Callable[..., Shape] | None = None
    core: tuple[int, ...] | None = None
    singular: bool = False

    @property
    def elementwise(self) -> bool:
        return self.shape is None

    def compute(self, *arguments: Any) -> Any:
        form = self.numpy
        return (resolve(form) if isinstance(form, str) else form)(*arguments)


def _ufunc(name: str, singular: bool = False, module: str = "numpy") -> Operation:
    return Operation(f"{module}:{name}", f"pytensor.tensor:{name}", singular=singular)


def _special(name: str, tensor: Form | None = None) -> Operation:
    return Operation(f"scipy.special:{name}", tensor or f"pytensor.tensor:{name}", singular=True)


def _test(name: str, tensor: str, symbol: str) -> Operation:
    return Operation(
        lambda a, b: getattr(np, name)(a, b).astype(float),
        lambda pt, a, b: getattr(pt, tensor)(a, b).astype("float64"),
        f"{{}} {symbol} {{}}",
        precedence=1,
    )


def _reduced(a: Shape, axes: Shape) -> Shape:
    return tuple(n for i, n in enumerate(a, -len(a)) if i not in axes)


def _reduction(name: str) -> Operation:
    return Operation(f"numpy:{name}", f"pytensor.tensor:{name}", shape=_reduced)


def _still(x: Any) -> Any:
    return resolve("pytensor.gradient:disconnected_grad")(x)


def _logaddexp_tensor(pt: Any, a: Any, b: Any) -> Any:
    # PyTensor's own is made stable only after its gradient has been taken.
    top = _still(pt.maximum(pt.maximum(a, b), -1e300))
    return top + pt.log(pt.exp(a - top) + pt.exp(b - top))


def _logsumexp_tensor(pt: Any, a: Any, axes: Shape) -> Any:
    top = _still(pt.maximum(pt.max(a, axes), -1e300))
    return top + pt.log(pt.sum(pt.exp(a - pt.expand_dims(top, axes)), axes))


def _pymc(name: str, *standard: float) -> Form:
    return lambda pt, *arguments: resolve(f"pymc:{name}").logp(
        *arguments, *(pt.constant(value, dtype="float64") for value in standard)
    )


def _still_at_zero(pt: Any, x: Any) -> Any:
    """x, with no gradient where it is 0, since roots of an exact 0 would give 0 * inf."""
    return pt.switch(pt.eq(x, 0), 0.0, x)


def _xlogy(x: Array, y: Array) -> Array:
    return x * np.log(np.where(x == 0, 1.0, y))


def _log_ndtr(pt: Any, z: Any) -> Any:
    # Each branch gets an argument that is safe for it, or its gradient would be NaN.
    low, high = pt.minimum(z, -20.0), pt.maximum(z, -20.0)
    r = 1 / low**2
    series = pt.log1p(r * (-1 + r * (3 + r * (-15 + r * (105 - 945 * r)))))
    far = -0.5 * low**2 - pt.log(-low) - formulas.LOG_ROOT_2PI + series
    tail = 0.5 * pt.erfc(pt.switch(z > 0, high, -high) * np.sqrt(0.5))
    return pt.switch(z < -20, far, pt.switch(z > 0, pt.log1p(-tail), pt.log(tail)))


def _logsumexp(a: Array, axes: Shape) -> Array:
    top = np.max(a, axis=axes, keepdims=True)
    top[~np.isfinite(top)] = 0
    return np.log(np.exp(a - top).sum(axes)) + top.squeeze(axes)


def _concatenate(*arguments: Any) -> Array:
    *parts, axis = arguments
    draws = max(len(part) for part in parts)
    return np.concatenate([np.broadcast_to(p, (draws, *p.shape[1:])) for p in parts], axis)


def _concatenate_tensor(pt: Any, *arguments: Any) -> Any:
    # The gradient of pt.concatenate takes numba two seconds to compile.
    *parts, axis = arguments
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    joined, start = pt.zeros(shape), 0
    for part in parts:
        place = (..., slice(start, start + part.shape[axis]), *[slice(None)] * (-1 - axis))
        joined, start = joined[place].inc(part), start + part.shape[axis]
    return joined


def _concatenated_shape(*arguments: Any) -> Shape:
    *shapes, axis = arguments
    return np.concatenate([np.empty(shape, "V0") for shape in shapes], axis).shape


def _matvec(matrix: Array, vector: Array) -> Array:
    if prod(matrix.shape[:-2]) == 1:
        return vector @ matrix.reshape(matrix.shape[-2:]).T
    return (matrix @ vector[..., None])[..., 0]


def _matvec_tensor(pt: Any, matrix: Any, vector: Any) -> Any:
    if matrix.ndim == 2 and vector.ndim <= 2:
        return pt.dot(matrix, vector) if vector.ndim == 1 else pt.dot(vector, matrix.T)
    return pt.sum(matrix * vector[..., None, :], axis=-1)


def _lookup(table: Array, index: Array) -> Array:
    return np.take_along_axis(table, index.astype(np.int64)[..., None], -1)[..., 0]


def _lookup_tensor(pt: Any, table: Any, index: Any) -> Any:
    index = _still(index).astype("int64")
    if table.ndim == 1:
        return table[index]
    rows = pt.arange(table.size // table.shape[-1]).reshape(table.shape[:-1], ndim=table.ndim - 1)
    rows = pt.specify_shape(rows, table.type.shape[:-1])
    return table.ravel()[rows * table.shape[-1] + index]


def _segment_sum(values: Array, index: Array, start: Array) -> Array:
    total = np.array(np.broadcast_to(start, (len(values), start.shape[-1])))
    np.add.at(total, (slice(None), index[0]), values)
    return total


def _normal_multivariate(residual: Array, covariance: Array) -> Array:
    variances, axes = np.linalg.eigh(covariance)
    pulls = (residual[..., None, :] @ axes)[..., 0, :]
    terms = -0.5 * (pulls**2 / variances + np.log(variances)) - formulas.LOG_ROOT_2PI
    return np.where(variances[..., 0] > 0, terms.sum(-1), -np.inf)


OPERATIONS: dict[str, Operation] = {
    "add": Operation(lambda *a: reduce(np.add, a), "pytensor.tensor:add", precedence=2),
    "multiply": Operation(lambda *a: reduce(np.multiply, a), "pytensor.tensor:mul", precedence=3),
    "negative": Operation("numpy:negative", "pytensor.tensor:neg", "-{}", 3),
    "divide": Operation("numpy:divide", "pytensor.tensor:true_div", "{} / {}", 3, singular=True),
    "remainder": Operation("numpy:remainder", "pytensor.tensor:mod", "{} % {}", 3),
    "square": Operation("numpy:square", "pytensor.tensor:square", "{}**2", 5),
    "power": Operation(
        "numpy:power", lambda pt, a, b: _still_at_zero(pt, a) ** b, "{}**{}", 5, singular=True
    ),
    "sqrt": Operation("numpy:sqrt", lambda pt, a: pt.sqrt(_still_at_zero(pt, a)), singular=True),
    "absolute": Operation("numpy:absolute", "pytensor.tensor:abs", "abs({})"),
    **{
        name: _ufunc(name)
        for name in "sin cos tanh arctan arcsinh sign floor ceil trunc maximum minimum".split()
    },
    **{
        name: _ufunc(name, singular=True)
        for name in "exp expm1 log1p tan sinh cosh arcsin arccos arccosh arctanh".split()
    },
    "arctan2": _ufunc("arctan2", singular=True),
    "log": Operation("numpy:log", lambda pt, a: pt.log(_still_at_zero(pt, a)), singular=True),
    "logaddexp": Operation("numpy:logaddexp", _logaddexp_tensor),
    "less": _test("less", "lt", "<"),
    "less_equal": _test("less_equal", "le", "<="),
    "equal": _test("equal", "eq", "=="),
    "not_equal": _test("not_equal", "neq", "!="),
    "where": Operation("numpy:where", lambda pt, c, a, b: pt.switch(pt.neq(c, 0), a, b)),
    **{
        name: _special(name)
        for name in "erf erfc erfcx erfinv gammaln psi gammainc gammaincc betainc".split()
    },
    **{name: _special(name) for name in "i0 i1 j0 j1 jv iv kve".split()},
    "expit": _special("expit", "pytensor.tensor:sigmoid"),
    "ndtr": _special("ndtr", lambda pt, z: 0.5 * pt.erfc(-z * np.sqrt(0.5))),
    "log_ndtr": _special("log_ndtr", _log_ndtr),
    "xlogy": Operation(
        _xlogy,
        lambda pt, x, y: x * pt.log(pt.switch(pt.eq(x, 0), 1.0, _still_at_zero(pt, y))),
        singular=True,
    ),
    # A log density that is -inf where its first argument is true. A NaN is never hidden.
    "wall": Operation(
        lambda beyond, value: np.where(beyond, -np.inf, value),
        lambda pt, beyond, value: pt.switch(pt.neq(beyond, 0), -np.inf, value),
    ),
    # Its second argument, whose gradient is discarded where the first is false.
    "gate": Operation(
        lambda is_open, value: value + np.zeros_like(is_open),
        lambda pt, is_open, value: pt.switch(pt.neq(is_open, 0), value, _still(value)),
    ),
    "normal": Operation(formulas.normal, _pymc("Normal", 0, 1)),
    "cauchy": Operation(formulas.cauchy, _pymc("Cauchy", 0, 1)),
    "student_t": Operation(formulas.student_t, _pymc("StudentT", 0, 1)),
    "beta": Operation(formulas.beta, _pymc("Beta"), singular=True),
    "normal_multivariate": Operation(
        _normal_multivariate,
        lambda pt, r, covariance: resolve("pymc:MvNormal").logp(r, pt.zeros_like(r), covariance),
        shape=lambda r, covariance: (),
        core=(1, 2),
    ),
    "offset": Operation(formulas.offset, None),
    "offset_two_sided": Operation(formulas.offset_two_sided, None),
    "normalisation": Operation(formulas.normalisation, None),
    "normalisation_two_sided": Operation(formulas.normalisation_two_sided, None),
    **{name: _reduction(name) for name in ("sum", "prod", "max", "min")},
    "logsumexp": Operation(_logsumexp, _logsumexp_tensor, shape=_reduced),
    # One integral by rules of rising precision. The compiler is told which to keep.
    "integral": Operation(lambda *rules: rules[-1], None),
    "cumsum": Operation("numpy:cumsum", "pytensor.tensor:cumsum", shape=lambda a, axis: a),
    "expand": Operation(
        "numpy:expand_dims",
        "pytensor.tensor:expand_dims",
        "{}",
        shape=lambda a, axes: np.expand_dims(np.empty(a, "V0"), axes).shape,
    ),
    "flatten": Operation(
        lambda a, n: a.reshape(*a.shape[:-n], prod(a.shape[-n:])),
        lambda pt, a, n: pt.flatten(a, a.ndim - n + 1),
        "{}",
        shape=lambda a, n: (*a[:-n], prod(a[-n:])),
    ),
    "take": Operation(
        lambda a, index: np.take(a, index[0], axis=-1),
        lambda pt, a, index: a[..., index],
        "{}[{}]",
        shape=lambda a, index: (*a[:-1], *index),
    ),
    "concatenate": Operation(_concatenate, _concatenate_tensor, shape=_concatenated_shape),
    "matvec": Operation(
        _matvec, _matvec_tensor, "{} @ {}", 3, shape=lambda matrix, v: matrix[-2:-1], core=(2, 1)
    ),
    "fixed_matvec": Operation(
        lambda matrix, transposed, vector: vector @ transposed[0],
        "bayesinf.spec.expressions.fixed_matvec:fixed_matvec",
        shape=lambda matrix, transposed, vector: matrix[:1],
    ),
    "lookup": Operation(_lookup, _lookup_tensor, "{}[{}]", shape=lambda *_: (), core=(1, 0)),
    "searchsorted": Operation(
        lambda table, x: np.searchsorted(table.ravel(), x, "right").astype(float),
        lambda pt, table, x: (pt.searchsorted(table, _still(x), "right")).astype("float64"),
        shape=lambda *_: (),
        core=(1, 0),
    ),
    "segment_sum": Operation(
        _segment_sum,
        lambda pt, values, index, start: start[index].inc(values),
        shape=lambda values, index, start: start,
    ),
}
