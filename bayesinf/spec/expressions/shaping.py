"""Indexing, reshaping, joining and reducing expressions, with NumPy's meanings."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Shape
from bayesinf.spec.expressions.expression import Constant, Expression, Operand, apply, as_expression


def from_end(axis: Any, ndim: int) -> Shape:
    """Axes as negative numbers, which stay right behind a leading axis of draws."""
    try:
        axes = range(ndim) if axis is None else normalize_axis_tuple(axis, ndim)
    except (ValueError, TypeError) as error:
        raise SpecError(str(error)) from None
    return tuple(sorted(a - ndim for a in axes))


def expand_dims(a: Operand, axis: Any) -> Expression:
    a = as_expression(a)
    axes = from_end(axis, a.ndim + np.size(axis))
    return apply("expand", a, static=(axes,)) if axes else a


def ravel(a: Operand) -> Expression:
    a = as_expression(a)
    if a.ndim > 1:
        return apply("flatten", a, static=(a.ndim,))
    return a if a.ndim else expand_dims(a, 0)


def gather(a: Expression, index: Array) -> Expression:
    """Entries of the last axis, by a table of fixed positions."""
    return apply("take", a, Constant(index, index=True))


def rearrange(a: Operand, move: Callable[[Array], Any]) -> Expression:
    """Move entries about as `move` does to an array of their positions."""
    a = as_expression(a)
    try:
        index = np.asarray(move(np.arange(a.size).reshape(a.shape)))
    except SpecError:
        raise
    except (IndexError, ValueError, TypeError) as error:
        raise SpecError(f"cannot index or reshape {a}, of shape {a.shape}: {error}") from None
    return gather(ravel(a), index)


def subscript(a: Expression, index: Any) -> Expression:
    if isinstance(index, Expression):
        return take(a, index)
    parts = index if isinstance(index, tuple) else (index,)
    only_adds_axes = all(
        part is None or part is ... or (isinstance(part, slice) and part == slice(None))
        for part in parts
    )
    if only_adds_axes and sum(isinstance(part, slice) for part in parts) <= a.ndim:
        marked = np.empty((0,) * a.ndim)[index].shape
        return expand_dims(a, tuple(i for i, length in enumerate(marked) if length))
    return rearrange(a, lambda positions: positions[index])


def take(array: Operand, index: Operand) -> Expression:
    """`array[index]`, where the index may be an expression, such as a discrete parameter.

    A NumPy array cannot itself be indexed by an expression. An index that is no whole number
    within the array gives NaN, which a fit reports.
    """
    array, index = as_expression(array), as_expression(index)
    if array.ndim == 0:
        raise SpecError(f"{array} is a single number, so it cannot be indexed")
    length = len(array)
    safe = np.clip(np.floor(index), 0, length - 1)
    row = array.size // length
    within = np.arange(row).reshape(array.shape[1:])
    widen = (..., *[None] * (array.ndim - 1))
    found = apply("lookup", ravel(array), safe[widen] * row + within if within.ndim else safe)
    valid: Any = safe == index
    return found + np.log(2.0 * valid - 1)[widen]


def broadcast_to(a: Operand, shape: Any) -> Expression:
    a, zeros = as_expression(a), np.zeros(shape)
    if a.shape == zeros.shape:
        return a
    result = a + zeros
    if result.shape != zeros.shape:
        raise SpecError(f"cannot broadcast {a} from shape {a.shape} to {zeros.shape}")
    return result


def concatenate(arrays: Sequence[Operand], axis: int | None = 0) -> Expression:
    parts = [ravel(a) if axis is None else as_expression(a) for a in arrays]
    if not parts or parts[0].ndim == 0:
        raise SpecError("np.concatenate joins arrays; join single numbers with np.stack")
    if len(parts) == 1:
        return parts[0]
    return apply("concatenate", *parts, static=from_end(axis or 0, parts[0].ndim))


def stack(arrays: Sequence[Operand], axis: int = 0) -> Expression:
    return concatenate([expand_dims(a, axis) for a in arrays], axis)


def reduction(op: str) -> Callable[..., Expression]:
    def reduce(a: Operand, axis: Any = None, *, keepdims: bool = False) -> Expression:
        a = as_expression(a)
        axes = from_end(axis, a.ndim)
        result = apply(op, a, static=(axes,)) if axes else a
        return expand_dims(result, axes) if keepdims else result

    return reduce


total = reduction("sum")
logsumexp = reduction("logsumexp")


def along(a: Expression, axis: int, part: slice) -> Expression:
    (axis,) = from_end(axis, a.ndim)
    if axis == -1:
        return gather(a, np.arange(a.shape[-1])[part])
    return a[(..., part, *[slice(None)] * (-1 - axis))]


def matmul(a: Operand, b: Operand) -> Expression:
    a, b = as_expression(a), as_expression(b)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise SpecError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
    if b.ndim == 1:
        return total(a * b) if a.ndim == 1 else apply("matvec", a, b)
    columns = rearrange(b, lambda positions: positions.swapaxes(-1, -2))
    return apply("matvec", expand_dims(columns, -3) if b.ndim > 2 and a.ndim > 1 else columns, a)
