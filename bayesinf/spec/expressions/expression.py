"""Expressions: an immutable graph of operation names, children and shapes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Reading, Shape, frozen, read
from bayesinf.spec.axes import Axes, after, of_table
from bayesinf.spec.expressions.node import Node
from bayesinf.spec.expressions.operations import OPERATIONS
from bayesinf.spec.expressions.printing import text
from bayesinf.spec.expressions.protocols import FUNCTIONS, Traced
from bayesinf.spec.units import split

# A number, an array, a pandas column or an expression. Components hold it as an expression.
type Operand = Any

_SPLICE_LIMIT = 16


class Expression(Node, Traced):
    """A quantity that depends on parameters, built with operators and NumPy functions.

    `==` builds an expression too, so sameness is `digest`, a hash of the whole graph.

    `axes` holds the labels and bin edges of the arrays that it was made from. Only the root of a
    graph has them, and a component takes them off, so nothing past a spec ever meets one.
    """

    __slots__ = ("axes", "is_boolean")

    children: tuple[Expression, ...]
    axes: Axes
    # Every value is a float. This only tells tracing that NumPy would hold True and False here.
    is_boolean: bool

    def __init__(
        self,
        op: str,
        children: Sequence[Expression],
        shape: Shape,
        static: tuple[Any, ...] = (),
        content: Any = b"",
    ) -> None:
        super().__init__(op, children, shape, static, content)
        self._set(axes=(), is_boolean=bool(children) and _gives_booleans(op, children))

    def with_axes(self, axes: Axes) -> Self:
        if not axes and not self.axes:
            return self
        labelled = copy(self)
        labelled._set(axes=axes)
        return labelled

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return text(self)

    @property
    def needs(self) -> tuple[Expression, ...]:
        """The children; for a parameter, the arguments of its prior."""
        return self.children

    def rebuild(self, needs: Sequence[Expression]) -> Expression:
        return apply(self.op, *needs, static=self.static)

    @property
    def dtype(self) -> Any:
        return np.dtype(bool if self.is_boolean else float)

    @property
    def real(self) -> Expression:
        return self

    @property
    def imag(self) -> Expression:
        return Constant(np.zeros(self.shape), boolean=self.is_boolean)


class Constant(Expression):
    """Numbers inside an expression: floats, or the integers of an index table."""

    __slots__ = ("value",)
    value: Array

    def __init__(self, value: Any, index: bool = False, boolean: bool = False) -> None:
        value = frozen(np.asarray(value, np.int64 if index else float, order="C").view())
        super().__init__("constant", (), value.shape, (index,), value.reshape(-1).data)
        self._set(value=value, is_boolean=boolean)

    def __float__(self) -> float:
        return float(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.array(self.value, dtype=dtype, copy=copy)


def placeholder(name: str, shape: Shape) -> Expression:
    """A stand-in that is no parameter: the x of a curve, or the input of compiled code."""
    return Expression("placeholder", (), shape, (name,))


def as_expression(value: Operand, what: str = "a value in an expression") -> Expression:
    if isinstance(value, Expression):
        return value
    if isinstance(value, float):
        return Constant(value)
    if isinstance(value, Traced):
        raise SpecError(f"{what} is complex; take its abs, np.real, np.imag or np.angle")
    if holds_expression(value):
        stacked = as_expression(FUNCTIONS["ndarray"](value), what)
        return stacked.with_axes(of_table(value) or stacked.axes)
    magnitude, unit = split(value)
    if isinstance(magnitude, Traced):  # pint wraps whatever a quantity is multiplied by.
        plain = magnitude * Reading(np.ones(()), unit).plain(what) if unit else magnitude
        return as_expression(plain, what)
    reading = read(value, what)
    return Constant(reading.plain(what), boolean=_holds_booleans(value)).with_axes(reading.axes)


def _holds_booleans(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return bool(values) and all(map(_holds_booleans, values))
    # NumPy, pandas and polars each have their own type, but all name it alike.
    return isinstance(values, bool) or str(getattr(values, "dtype", "")).lower().startswith("bool")


def as_number[T](value: T) -> T:
    """The same quantity, with 1 and 0 for True and False."""
    if isinstance(value, Expression) and value.is_boolean:
        number = copy(value)
        number._set(is_boolean=False)
        return number
    return value


def _gives_booleans(op: str, children: Sequence[Expression]) -> bool:
    deciding = OPERATIONS[op].boolean
    return deciding is not None and all(child.is_boolean for child in children[deciding])


def holds_expression(values: Any) -> bool:
    """Whether this is a list or an array of objects, with an expression somewhere in it."""
    if not isinstance(values, list | tuple) and str(getattr(values, "dtype", "")) != "object":
        return False
    return any(isinstance(item, Traced) for item in leaves(values))


def leaves(values: Any) -> Iterator[Any]:
    """All that nested lists hold, even if one holds itself."""
    pending, seen = [values.tolist() if hasattr(values, "tolist") else values], set()
    while pending:
        item = pending.pop()
        if not isinstance(item, list | tuple):
            yield item
        elif id(item) not in seen:
            seen.add(id(item))
            pending.extend(item)


def apply(op: str, *operands: Operand, static: tuple[Any, ...] = ()) -> Expression:
    """Build a node. What depends on no parameter is computed at once."""
    children = [as_expression(operand) for operand in operands]
    shape = shape_of(op, [child.shape for child in children], static)
    if any(child.axes for child in children):
        axes = after(op, children, static, OPERATIONS[op].elementwise)
        return apply(op, *(c.with_axes(()) for c in children), static=static).with_axes(axes)
    if all(isinstance(child, Constant) for child in children):
        return _fold(op, children, static)
    if op in ("add", "multiply"):
        spliced = _splice(op, children)
        node = spliced[0] if len(spliced) == 1 else Expression(op, spliced, shape)
        return node if _gives_booleans(op, children) else as_number(node)
    return Expression(op, children, shape, static)


def _fold(op: str, constants: Sequence[Any], static: tuple[Any, ...] = ()) -> Constant:
    value = compute(op, [constant.value[None] for constant in constants], static)[0]
    return Constant(value, boolean=_gives_booleans(op, constants))


def _splice(op: str, children: list[Expression]) -> list[Expression]:
    """Make a sum or product n-ary, with one constant at most.

    Long operands on the right stay nested, or x = x + x in a loop would double each time.
    """
    flat: list[Expression] = []
    for i, child in enumerate(children):
        if child.op == op and (i == 0 or len(child.children) <= _SPLICE_LIMIT):
            flat += child.children
        else:
            flat.append(child)
    constants = [child for child in flat if child.op == "constant"]
    if len(constants) < 2:
        return flat
    others = [child for child in flat if child.op != "constant"]
    folded = _fold(op, constants)
    return [*others, folded] if op == "add" else [folded, *others]


def shape_of(op: str, shapes: list[Shape], static: tuple[Any, ...]) -> Shape:
    operation = OPERATIONS[op]
    try:
        if operation.shape is None:
            distinct = set(shapes)
            return shapes[0] if len(distinct) == 1 else np.broadcast_shapes(*distinct)
        if (cores := operation.cores(static)) is None:
            return operation.shape(*shapes, *static)
        loops = [s[: len(s) - n] for s, n in zip(shapes, cores, strict=True)]
        return np.broadcast_shapes(*loops) + operation.shape(*shapes, *static)
    except ValueError:
        listed = " and ".join(str(shape) for shape in dict.fromkeys(shapes))
        raise SpecError(f"cannot {op} arrays of shapes {listed}: the lengths differ") from None


def missing_axes(op: str, ranks: Sequence[int], static: tuple[Any, ...] = ()) -> list[int]:
    """How many axes each child lacks for broadcasting, which matters behind a leading axis."""
    operation = OPERATIONS[op]
    if operation.core is None and not operation.elementwise:
        return [0] * len(ranks)
    cores = operation.cores(static) or [0] * len(ranks)
    loops = [r - n for r, n in zip(ranks, cores, strict=True)]
    most = max(loops)
    return [most - loop for loop in loops]


def compute(op: str, arrays: Sequence[Array], static: tuple[Any, ...] = ()) -> Array:
    """The NumPy form, on arrays that each lead with an axis of draws (or of length 1)."""
    missing = missing_axes(op, [array.ndim for array in arrays], static)
    aligned = [
        a[(slice(None), *[None] * n)] if n else a for a, n in zip(arrays, missing, strict=True)
    ]
    with np.errstate(all="ignore"):
        return OPERATIONS[op].compute(*aligned, *static)
