"""The NumPy and PyTensor forms that are too long for a row of the table of operations."""

from collections.abc import Callable
from functools import cache
from math import prod
from pkgutil import resolve_name
from typing import Any

import numpy as np

from bayesinf.spec.arrays import Array, Shape
from bayesinf.spec.expressions.formulas import LOG_ROOT_2PI

resolve = cache(resolve_name)


def still(x: Any) -> Any:
    return resolve("pytensor.gradient:disconnected_grad")(x)


def logaddexp_tensor(pt: Any, a: Any, b: Any) -> Any:
    # PyTensor's own is made stable only after its gradient has been taken.
    top = still(pt.maximum(pt.maximum(a, b), -1e300))
    return top + pt.log(pt.exp(a - top) + pt.exp(b - top))


def logsumexp_tensor(pt: Any, a: Any, axes: Shape) -> Any:
    top = still(pt.maximum(pt.max(a, axes), -1e300))
    return top + pt.log(pt.sum(pt.exp(a - pt.expand_dims(top, axes)), axes))


def still_at_zero(pt: Any, x: Any) -> Any:
    """x, with no gradient where it is 0, since roots of an exact 0 would give 0 * inf."""
    return pt.switch(pt.eq(x, 0), 0.0, x)


def xlogy(x: Array, y: Array) -> Array:
    return x * np.log(np.where(x == 0, 1.0, y))


def logsumexp(a: Array, axes: Shape) -> Array:
    top = np.max(a, axis=axes, keepdims=True)
    top[~np.isfinite(top)] = 0
    return np.log(np.exp(a - top).sum(axes)) + top.squeeze(axes)


def concatenate(*arguments: Any) -> Array:
    *parts, axis = arguments
    draws = max(len(part) for part in parts)
    return np.concatenate([np.broadcast_to(p, (draws, *p.shape[1:])) for p in parts], axis)


def concatenate_tensor(pt: Any, *arguments: Any) -> Any:
    # The gradient of pt.concatenate takes numba two seconds to compile.
    *parts, axis = arguments
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    joined, start = pt.zeros(shape), 0
    for part in parts:
        place = (..., slice(start, start + part.shape[axis]), *[slice(None)] * (-1 - axis))
        joined, start = joined[place].inc(part), start + part.shape[axis]
    return joined


def concatenated_shape(*arguments: Any) -> Shape:
    *shapes, axis = arguments
    return np.concatenate([np.empty(shape, "V0") for shape in shapes], axis).shape


def matvec(matrix: Array, vector: Array) -> Array:
    if prod(matrix.shape[:-2]) == 1:
        return vector @ matrix.reshape(matrix.shape[-2:]).T
    return (matrix @ vector[..., None])[..., 0]


def matvec_tensor(pt: Any, matrix: Any, vector: Any) -> Any:
    if matrix.ndim == 2 and vector.ndim <= 2:
        return pt.dot(matrix, vector) if vector.ndim == 1 else pt.dot(vector, matrix.T)
    return pt.sum(matrix * vector[..., None, :], axis=-1)


def lookup(table: Array, index: Array) -> Array:
    return np.take_along_axis(table, index.astype(np.int64)[..., None], -1)[..., 0]


def lookup_tensor(pt: Any, table: Any, index: Any) -> Any:
    index = still(index).astype("int64")
    if table.ndim == 1:
        return table[index]
    rows = pt.arange(table.size // table.shape[-1]).reshape(table.shape[:-1], ndim=table.ndim - 1)
    rows = pt.specify_shape(rows, table.type.shape[:-1])
    return table.ravel()[rows * table.shape[-1] + index]


def segment_sum(values: Array, index: Array, start: Array) -> Array:
    total = np.array(np.broadcast_to(start, (*values.shape[:-1], start.shape[-1])))
    np.add.at(total, (..., index[0]), values)
    return total


def segment_sum_tensor(pt: Any, values: Any, index: Any, start: Any) -> Any:
    if values.ndim > 1:
        start = start + pt.zeros_like(values.sum(-1, keepdims=True))
    return start[..., index].inc(values)


def hypot_tensor(pt: Any, a: Any, b: Any) -> Any:
    # In units of the larger argument, no square overflows or underflows.
    unit = still(pt.clip(pt.maximum(abs(a), abs(b)), 1e-300, 1e300))
    return unit * pt.sqrt(still_at_zero(pt, pt.square(a / unit) + pt.square(b / unit)))


def betaln_tensor(pt: Any, a: Any, b: Any) -> Any:
    # Where one argument dwarfs the other, the two large terms cancel, so use their series.
    small, large = pt.switch(a < b, a, b), pt.switch(a < b, b, a)
    is_far = large > 1e6 * pt.maximum(abs(small), 1.0)
    far = pt.switch(is_far, large, 1.0)
    steps = small * (small - 1) / (2 * far)
    series = -small * pt.log(far) - steps + steps * (2 * small - 1) / (6 * far)
    return pt.gammaln(small) + pt.switch(is_far, series, pt.gammaln(large) - pt.gammaln(a + b))


def incomplete_tensor(name: str, top: float, at_zero: float) -> Callable[..., Any]:
    """An incomplete integral from 0 to `top`. At the ends, PyTensor's gradient would be NaN."""

    def form(pt: Any, *arguments: Any) -> Any:
        *shapes, x = arguments
        at_end = (pt.eq(x, 0) | pt.eq(x, top)) & (shapes[0] > 0) & (shapes[-1] > 0)
        inside = getattr(pt, name)(*shapes, pt.switch(at_end, 0.5, x))
        return pt.switch(at_end, pt.switch(pt.eq(x, 0), at_zero, 1 - at_zero), inside)

    return form


def bessel_tensor(name: str) -> Callable[..., Any]:
    """A Bessel function, for which PyTensor has no derivative by the order."""

    def form(pt: Any, order: Any, x: Any) -> Any:
        # The second term is 0, and raises our error if a gradient is asked to pass through it.
        watched = resolve("bayesinf.spec.expressions.bessel_order:bessel_order")(order)
        return getattr(pt, name)(still(order), x) + (watched - still(order))

    return form


def convolve(a: Array, b: Array) -> Array:
    long, short = (a, b) if a.shape[-1] >= b.shape[-1] else (b, a)
    leading, length = np.broadcast_shapes(a.shape[:-1], b.shape[:-1]), long.shape[-1]
    result = np.zeros((*leading, length + short.shape[-1] - 1))
    for shift in range(short.shape[-1]):
        result[..., shift : shift + length] += long * short[..., shift, None]
    return result


def normal_multivariate(residual: Array, covariance: Array) -> Array:
    variances, axes = np.linalg.eigh(covariance)
    pulls = (residual[..., None, :] @ axes)[..., 0, :]
    terms = -0.5 * (pulls**2 / variances + np.log(variances)) - LOG_ROOT_2PI
    return np.where(variances[..., 0] > 0, terms.sum(-1), -np.inf)


# A sampler visits matrices that are singular or not finite. They must give NaN, where LAPACK's
# callers would raise, so the identity stands in for them.


def _or_identity(matrix: Array, valid: Array) -> Array:
    return np.where(valid[..., None, None], matrix, np.eye(matrix.shape[-1]))


def _or_nan(result: Array, valid: Array, rank: int) -> Array:
    return np.where(valid[(..., *[None] * rank)], result, np.nan)


def _is_finite(matrix: Array) -> Array:
    return np.isfinite(matrix).all((-2, -1))


def solve(matrix: Array, columns: Array) -> Array:
    valid = np.isfinite(np.linalg.slogdet(matrix).logabsdet)
    return _or_nan(np.linalg.solve(_or_identity(matrix, valid), columns), valid, 2)


def cholesky(matrix: Array) -> Array:
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        if matrix.ndim == 2:
            return np.full(matrix.shape, np.nan)
        return np.stack([cholesky(part) for part in matrix])


def eigenvalues(matrix: Array) -> Array:
    valid = _is_finite(matrix)
    return _or_nan(np.linalg.eigvalsh(_or_identity(matrix, valid)), valid, 1)


def eigenvectors(matrix: Array) -> Array:
    valid = _is_finite(matrix)
    return _or_nan(np.linalg.eigh(_or_identity(matrix, valid)).eigenvectors, valid, 2)


def eigenvectors_tensor(pt: Any, matrix: Any) -> Any:
    valid = pt.all(abs(matrix) < np.inf, axis=(-2, -1), keepdims=True)
    usable = pt.switch(valid, matrix, pt.eye(matrix.shape[-1]))
    # This driver is NumPy's, so each vector gets the same sign in both forms.
    vectors = pt.vectorize(lambda m: pt.linalg.eigh(m, driver="evd")[1], "(n,n)->(n,n)")(usable)
    return pt.switch(valid, vectors, np.nan)


def eigenvalues_tensor(pt: Any, matrix: Any) -> Any:
    # As Rayleigh quotients, they keep a finite gradient where two of them are equal.
    vectors = still(eigenvectors_tensor(pt, matrix))
    return pt.sum(vectors * (matrix @ vectors), axis=-2)


def _pivots(pt: Any, matrix: Any) -> tuple[Any, Any]:
    """The diagonal of the LU decomposition, and the sign of its permutation."""
    factors, rows = pt.linalg.lu_factor(matrix, check_finite=False)
    swaps = pt.sum(pt.neq(rows, pt.arange(matrix.shape[-1])), axis=-1)
    diagonal = pt.diagonal(factors, axis1=-2, axis2=-1)
    # PyTensor marks a singular matrix with NaN.
    is_singular = pt.isnan(diagonal) & pt.all(abs(matrix) < np.inf, axis=(-2, -1))[..., None]
    return pt.switch(is_singular, 0.0, diagonal), (1 - 2 * (swaps % 2)).astype("float64")


def log_abs_det_tensor(pt: Any, matrix: Any) -> Any:
    return pt.sum(pt.log(abs(_pivots(pt, matrix)[0])), axis=-1)


def det_sign_tensor(pt: Any, matrix: Any) -> Any:
    diagonal, sign = _pivots(pt, still(matrix))
    return sign * pt.prod(pt.sign(diagonal), axis=-1)


def det_tensor(pt: Any, matrix: Any) -> Any:
    diagonal, sign = _pivots(pt, matrix)
    return sign * pt.prod(diagonal, axis=-1)
