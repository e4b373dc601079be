"""NumPy's functions that join, split and reorder arrays, on real and complex expressions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.expressions.complex_numbers import as_operand
from bayesinf.spec.expressions.expression import Operand
from bayesinf.spec.expressions.protocols import refusal
from bayesinf.spec.expressions.shaping import (
    broadcast_to,
    concatenate,
    expand_dims,
    gather,
    positions_of,
    ravel,
    rearrange,
    stack,
)


def _at_least(ndim: int, a: Operand) -> Any:
    a = as_operand(a)
    return expand_dims(a, tuple(range(ndim - a.ndim)))


def _hstack(tup: Any) -> Any:
    parts = [_at_least(1, part) for part in tup]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1)


def _column_stack(tup: Any) -> Any:
    parts = [_at_least(1, part) for part in tup]
    return concatenate([part[:, None] if part.ndim == 1 else part for part in parts], 1)


def _block(arrays: Any) -> Any:
    def depth(item: Any) -> int:
        if isinstance(item, tuple):
            raise SpecError("np.block takes lists, not tuples")
        (inner,) = {depth(part) for part in item} if isinstance(item, list) else {-1}
        return inner + 1

    def rank(item: Any) -> int:
        return max(map(rank, item)) if isinstance(item, list) else as_operand(item).ndim

    def joined(item: Any, level: int) -> Any:
        if not level:
            return _at_least(ndim, item)
        return concatenate([joined(part, level - 1) for part in item], -level)

    ndim = max(depth(arrays), rank(arrays))
    return joined(arrays, depth(arrays))


def _each(function: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda *arrays: function(arrays[0]) if len(arrays) == 1 else tuple(map(function, arrays))


def _broadcast_arrays(*arrays: Operand) -> tuple[Any, ...]:
    parts = [as_operand(a) for a in arrays]
    return tuple(broadcast_to(a, np.broadcast_shapes(*(p.shape for p in parts))) for a in parts)


def _ordered(order: str) -> str:
    if order not in ("C", "F"):
        raise SpecError(f"an expression has no layout in memory, so order={order!r} means nothing")
    return order


def _reshape(a: Any, shape: Any, order: str = "C", *, copy: Any = None) -> Any:
    return rearrange(a, lambda positions: positions.reshape(shape, order=_ordered(order)))


def _moving(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that only moves the entries of its first argument. NumPy itself says where."""
    return lambda a, *args, **kwargs: rearrange(a, lambda i: function(i, *args, **kwargs))


def _filling(function: Callable[..., Any]) -> Callable[..., Any]:
    """Likewise for a function that also fills in zeros."""

    def filled(a: Any, *args: Any, **kwargs: Any) -> Any:
        places = function(positions_of(a) + 1, *args, **kwargs)
        return gather(concatenate([[False], ravel(a)]), places)

    return filled


def _pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap") or np.ndim(constant_values):
        raise refusal("np.pad can be traced where it repeats entries, or adds one constant")
    places = np.pad(positions_of(array) + 1, pad_width, mode)
    return gather(
        concatenate([np.full_like(array, constant_values, shape=1), ravel(array)]), places
    )


def _split(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda ary, *args, **kwargs: [
        gather(ravel(ary), places) for places in function(positions_of(ary), *args, **kwargs)
    ]


REARRANGING: dict[str, Callable[..., Any]] = {
    "stack": stack,
    "concatenate": concatenate,
    "append": lambda arr, values, axis=None: concatenate([arr, values], axis),
    "hstack": _hstack,
    "vstack": lambda tup: concatenate([_at_least(2, part) for part in tup]),
    "column_stack": _column_stack,
    "block": _block,
    "copy": lambda a: a,
    "ravel": lambda a, order="C": ravel(a) if order == "C" else _reshape(a, -1, order),
    "reshape": _reshape,
    "atleast_1d": _each(partial(_at_least, 1)),
    "atleast_2d": _each(partial(_at_least, 2)),
    "expand_dims": expand_dims,
    "broadcast_to": broadcast_to,
    "broadcast_arrays": _broadcast_arrays,
    **{
        name: _moving(getattr(np, name))
        for name in """transpose matrix_transpose swapaxes moveaxis squeeze flip fliplr flipud
            roll repeat tile delete diagonal""".split()
    },
    **{name: _filling(getattr(np, name)) for name in ("diag", "tril", "triu")},
    "take": lambda a, indices, axis=None, *, mode="raise": rearrange(
        a, lambda positions: positions.take(indices, axis, mode=mode)
    ),
    "pad": _pad,
    **{name: _split(getattr(np, name)) for name in ("split", "array_split")},
}
