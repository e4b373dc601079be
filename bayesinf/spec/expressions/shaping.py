"""Indexing, reshaping, joining and reducing expressions, with NumPy's meanings."""

from collections.abc import Callable, Iterable
from itertools import count
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Shape
from bayesinf.spec.axes import indexed, of_table, padded
from bayesinf.spec.expressions.complex_numbers import (
    Complex,
    any_complex,
    as_complex,
    as_operand,
    bilinear,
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


def from_end(axis: Any, ndim: int) -> Shape:
    """Axes as negative numbers, which stay right behind a leading axis of draws."""
    try:
        axes = range(ndim) if axis is None else normalize_axis_tuple(axis, ndim)
    except (ValueError, TypeError) as error:
        raise SpecError(str(error)) from None
    return tuple(sorted(int(a) - ndim for a in axes))


@linear
def expand_dims(a: Operand, axis: Any) -> Expression:
    axes = from_end(axis, a.ndim + np.size(axis))
    return apply("expand", a, static=(axes,)) if axes else a


def _flatten(a: Expression, axes: int) -> Expression:
    """The last few axes as one."""
    if axes > 1:
        return apply("flatten", a, static=(axes,))
    return a if axes else expand_dims(a, -1)


@linear
def ravel(a: Operand) -> Expression:
    return _flatten(a, a.ndim)


@linear
def gather(a: Expression, index: Array) -> Expression:
    """Entries of the last axis, by a table of fixed positions."""
    return apply("take", a, Constant(index, index=True))


def positions_of(a: Any) -> Array:
    return np.arange(a.size).reshape(a.shape)


@linear
def rearrange(a: Operand, move: Callable[[Array], Any]) -> Expression:
    """Move entries about as `move` does to an array of their positions."""
    try:
        index = np.asarray(move(positions_of(a)))
    except SpecError:
        raise
    except (IndexError, ValueError, TypeError) as error:
        raise SpecError(f"cannot index or reshape {a}, of shape {a.shape}: {error}") from None
    # Leading axes that the move leaves alone stay axes, so a function of x stays pointwise.
    kept = 0
    while kept < a.ndim - 1 and index.shape[:1] == (a.shape[kept],) and index.size:
        within = index - prod(a.shape[kept + 1 :]) * np.indices(index.shape, sparse=True)[0]
        if (within != within[0]).any() or within.max() >= prod(a.shape[kept + 1 :]):
            break
        index, kept = within[0], kept + 1
    return gather(_flatten(a, a.ndim - kept), index)


def _fixed(part: Any) -> Any:
    """A part of an index as NumPy takes it, unless it depends on parameters."""
    if isinstance(part, Constant):
        whole = part.value.astype(bool if part.is_boolean else np.int64)
        return whole if np.array_equal(whole, part.value) else part.value
    if isinstance(part, Expression) and part.is_boolean:
        raise refusal(
            f"the mask {part} depends on parameters, so the number of entries that it selects is "
            "not fixed. Keep them all with np.where, as in np.sum(np.where(mask, y, 0))"
        )
    return part


@linear
def subscript(a: Expression, index: Any) -> Expression:
    parts = tuple(_fixed(part) for part in (index if isinstance(index, tuple) else (index,)))
    if any(isinstance(part, Expression) for part in parts):
        return _subscript_by_expression(a, parts)
    slices = [part for part in parts if part is not None and part is not ...]
    only_adds_axes = all(
        isinstance(part, slice) and part.start is part.stop is part.step is None for part in slices
    )
    if only_adds_axes and len(slices) <= a.ndim and sum(part is ... for part in parts) < 2:
        marked = np.empty((0,) * a.ndim)[parts].shape
        return expand_dims(a, tuple(i for i, length in enumerate(marked) if length))
    found = rearrange(a, lambda positions: positions[parts])
    if isinstance(found, Expression) and of_table(index):
        return found.with_axes(indexed(padded(a.axes, a.ndim), index, found.axes, found.ndim))
    return found


def _subscript_by_expression(a: Expression, parts: tuple[Any, ...]) -> Expression:
    place = next(i for i, part in enumerate(parts) if isinstance(part, Expression))
    index, table = parts[place], a
    if len(parts) > 1:
        if index.shape:
            raise refusal(f"the array {index} can index only on its own; index one axis at a time")
        # Stack the result for each value that the index can take.
        rows = []
        for value in count():
            try:
                rows.append(subscript(a, (*parts[:place], value, *parts[place + 1 :])))
            except SpecError:
                if not rows:
                    raise
                break
        table = stack(rows)
    return take(table, apply("where", index < 0, index + len(table), index))


def take(array: Operand, index: Operand) -> Expression:
    """`array[index]`, where the index may be an expression, such as a discrete parameter.

    A NumPy array cannot itself be indexed by an expression. An index that is no whole number
    within the array gives NaN, which a fit reports.
    """
    return _take(array, as_number(as_expression(index, "take: the index")))


@linear
def _take(array: Expression, index: Expression) -> Expression:
    if array.ndim == 0:
        raise SpecError(f"{array} is a single number, so it cannot be indexed")
    if not (length := len(array)):
        raise SpecError("an empty array cannot be indexed")
    if isinstance(index, Constant) and np.isnan(index.value).any():
        raise SpecError("an index is missing (NaN), but it must be a whole number")
    safe = np.clip(np.floor(index), 0, length - 1)
    row = array.size // length
    within = np.arange(row).reshape(array.shape[1:])
    widen = (..., *[None] * (array.ndim - 1))
    found = apply("lookup", ravel(array), safe[widen] * row + within if within.ndim else safe)
    valid: Any = safe == index
    found = found + np.log(2.0 * valid - 1)[widen]
    return found != 0 if array.is_boolean else found


@linear
def broadcast_to(a: Operand, shape: Any) -> Expression:
    zeros = np.zeros(shape)
    if a.shape == zeros.shape:
        return a
    result = a * (zeros == 0) if a.is_boolean else a + zeros
    if result.shape != zeros.shape:
        raise SpecError(f"cannot broadcast {a} from shape {a.shape} to {zeros.shape}")
    return result


def concatenate(arrays: Iterable[Operand], axis: int | None = 0) -> Any:
    parts = [ravel(a) if axis is None else as_operand(a) for a in arrays]
    if not parts or parts[0].ndim == 0:
        raise SpecError("np.concatenate joins arrays; join single numbers with np.stack")
    if any_complex(*parts):
        pairs = [as_complex(part) for part in parts]
        real, imag = [pair.real for pair in pairs], [pair.imag for pair in pairs]
        return Complex(concatenate(real, axis), concatenate(imag, axis))
    static = from_end(axis or 0, parts[0].ndim)
    return apply("concatenate", *parts, static=static) if len(parts) > 1 else parts[0]


def stack(arrays: Iterable[Operand], axis: int = 0) -> Any:
    return concatenate([expand_dims(a, int(axis)) for a in arrays], axis)


def reduction(op: str) -> Callable[..., Expression]:
    picks = op in ("max", "min")

    def reduce(a: Operand, axis: Any = None, *, keepdims: bool = False) -> Expression:
        a = as_expression(a, f"the argument of {op}")
        axes = from_end(axis, a.ndim)
        if picks and not all(a.shape[axis] for axis in axes):
            raise SpecError(f"an empty array has no {op}")
        result = apply(op, a, static=(axes,)) if axes else a if picks else as_number(a)
        return expand_dims(result, axes) if keepdims else result

    return reduce


total = linear(reduction("sum"))
logsumexp = reduction("logsumexp")


def along(a: Any, axis: int, part: slice | int | Array) -> Any:
    (axis,) = from_end(axis, a.ndim)
    if axis == -1:
        return gather(a, np.arange(a.shape[-1])[part])
    return a[(..., part, *[slice(None)] * (-1 - axis))]


@linear
def scatter_add(values: Expression, index: Array, length: int) -> Expression:
    """Add each entry of the last axis into the place that `index` gives it."""
    return apply("segment_sum", values, Constant(index, index=True), np.zeros(length))


def matmul(a: Operand, b: Operand) -> Any:
    if hasattr(a, "tocoo"):
        return _sparse_matmul(a, b)
    if hasattr(b, "tocoo"):
        return _times_sparse(as_operand(a), b)
    a, b = as_operand(a), as_operand(b)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise SpecError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
    return bilinear(_real_matmul, a, b)


def _real_matmul(a: Expression, b: Expression) -> Expression:
    if b.ndim == 1:
        return total(a * b) if a.ndim == 1 else apply("matvec", a, b)
    columns = b.mT
    return apply("matvec", expand_dims(columns, -3) if b.ndim > 2 and a.ndim > 1 else columns, a)


def _sparse_matmul(matrix: Any, b: Any) -> Any:
    return _times_sparse(b, matrix.T) if b.ndim < 2 else _times_sparse(b.mT, matrix.T).mT


def _times_sparse(a: Any, matrix: Any) -> Any:
    """A product that touches only the entries that the sparse matrix stores."""
    if matrix.ndim != 2 or a.shape[-1:] != matrix.shape[:1]:
        raise SpecError(
            f"a sparse matrix with {matrix.shape[0]} entries along the summed axis cannot "
            f"multiply {a}, whose shape does not match"
        )
    entries = matrix.tocoo()

    def product(dense: Expression, stored: Expression) -> Expression:
        return scatter_add(gather(dense, entries.row) * stored, entries.col, matrix.shape[1])

    return bilinear(product, a, as_operand(entries.data))
