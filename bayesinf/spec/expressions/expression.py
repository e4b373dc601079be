"""Expressions: an immutable graph of operation names, children and shapes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from hashlib import sha256
from math import prod
from typing import Any, NoReturn, Self

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Reading, Shape, frozen, read
from bayesinf.spec.axes import Axes, after, of_table
from bayesinf.spec.expressions.operations import OPERATIONS
from bayesinf.spec.units import split

# A number, an array, a pandas column or an expression. Components hold it as an expression.
type Operand = Any

_SPLICE_LIMIT = 16


def _operator(name: str, reflected: bool = False) -> Callable[[Any, Operand], Any]:
    def method(self: Expression, other: Operand) -> Any:
        # A distribution opts out in NumPy's way, since yield * shape is a spectrum.
        if other is None or getattr(type(other), "__array_ufunc__", True) is None:
            return NotImplemented
        if isinstance(other, str):
            return NotImplemented
        return _tracing().UFUNCS[name](*((other, self) if reflected else (self, other)))

    return method


def _method(name: str) -> Callable[..., Expression]:
    return lambda self, *args, **kwargs: getattr(np, name)(self, *args, **kwargs)


def _tracing() -> Any:
    from bayesinf.spec.expressions import tracing

    return tracing


class _TracedUfunc:
    """`__array_ufunc__`, which NumPy looks up on the class.

    Masked arrays look on the instance, and leave `masked * expression` to us only if it is None.
    """

    def __get__(self, instance: Any, owner: Any) -> Any:
        return self._trace if instance is None else None

    @staticmethod
    def _trace(node: Any, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return _tracing().trace_ufunc(ufunc, method, inputs, options)


class Expression:
    """A quantity that depends on parameters, built with operators and NumPy functions.

    `==` builds an expression too, so sameness is `digest`, a hash of the whole graph.

    `axes` holds the labels and bin edges of the arrays that it was made from. Only the root of a
    graph has them, and a component takes them off, so nothing past a spec ever meets one.
    """

    __slots__ = ("axes", "children", "digest", "op", "shape", "static")
    __array_priority__ = 1000
    __pandas_priority__ = 5000

    op: str
    children: tuple[Expression, ...]
    shape: Shape
    static: tuple[Any, ...]
    digest: bytes
    axes: Axes

    def __init__(
        self,
        op: str,
        children: Sequence[Expression],
        shape: Shape,
        static: tuple[Any, ...] = (),
        content: Any = b"",
    ) -> None:
        digest = sha256(repr((op, shape, static)).encode())
        digest.update(b"".join([child.digest for child in children]))
        digest.update(content)
        self._set(
            op=op, children=tuple(children), shape=shape, static=static, digest=digest.digest()
        )
        self._set(axes=())

    def with_axes(self, axes: Axes) -> Self:
        if not axes and not self.axes:
            return self
        labelled = copy(self)
        labelled._set(axes=axes)
        return labelled

    def _set(self, **attributes: Any) -> None:
        for name, value in attributes.items():
            object.__setattr__(self, name, value)

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError("an expression cannot be changed; build a new one")

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise SpecError("an expression cannot be assigned into; use np.where or np.concatenate")

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        self._set(**state[1])

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        from bayesinf.spec.expressions.printing import text

        return text(self)

    @property
    def needs(self) -> tuple[Expression, ...]:
        """The children; for a parameter, the arguments of its prior."""
        return self.children

    def rebuild(self, needs: Sequence[Expression]) -> Expression:
        return apply(self.op, *needs, static=self.static)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def T(self) -> Expression:
        return _tracing().FUNCTIONS["transpose"](self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"{self} is a single number, so it has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Expression]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Expression:
        return _tracing().subscript(self, index)

    def __bool__(self) -> bool:
        raise SpecError(
            f"{self} has no value yet, so Python's `if`, `and`, `or`, `max` and `min` cannot "
            "test it; use np.where, &, |, np.maximum or np.minimum"
        )

    def __float__(self) -> float:
        raise SpecError(
            f"{self} has no value yet, so it cannot become a float; "
            "use NumPy's functions (np.exp) in place of the math module's (math.exp)"
        )

    def __int__(self) -> int:
        return int(float(self))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        raise SpecError(
            f"{self} has no value yet, so it cannot become a NumPy array. Leave out np.asarray, "
            "join expressions with np.stack, index with bi.take(array, index), write "
            "np.dot(table, vector) for a pandas table @ vector, and use only the "
            "functions that the manual lists under 'Expressions'"
        )

    __array_ufunc__ = _TracedUfunc()

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _tracing().trace_function(function, args, kwargs)

    def __neg__(self) -> Expression:
        return apply("negative", self)

    def __pos__(self) -> Expression:
        return self

    def __abs__(self) -> Expression:
        return apply("absolute", self)

    def __invert__(self) -> Expression:
        return apply("equal", self, 0.0)

    def reshape(self, *shape: Any) -> Expression:
        return _tracing().FUNCTIONS["reshape"](self, shape[0] if len(shape) == 1 else shape)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", True)
    __and__, __rand__ = _operator("logical_and"), _operator("logical_and", True)
    __or__, __ror__ = _operator("logical_or"), _operator("logical_or", True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")

    sum, mean, prod, cumsum = _method("sum"), _method("mean"), _method("prod"), _method("cumsum")
    max, min, dot, clip = _method("max"), _method("min"), _method("dot"), _method("clip")
    ravel = flatten = _method("ravel")


class Constant(Expression):
    """Numbers inside an expression: floats, or the integers of an index table."""

    __slots__ = ("value",)
    value: Array

    def __init__(self, value: Any, index: bool = False) -> None:
        value = frozen(np.asarray(value, np.int64 if index else float, order="C").view())
        super().__init__("constant", (), value.shape, (index,), value.reshape(-1).data)
        self._set(value=value)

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
    if holds_expression(value):
        stacked = _tracing().FUNCTIONS["stack"](list(value))
        return stacked.with_axes(of_table(value) or stacked.axes)
    magnitude, unit = split(value)
    if isinstance(magnitude, Expression):  # pint wraps whatever a quantity is multiplied by.
        return magnitude * Reading(np.ones(()), unit).plain(what) if unit else magnitude
    reading = read(value, what)
    return Constant(reading.plain(what)).with_axes(reading.axes)


def holds_expression(values: Any) -> bool:
    """Whether it is a list, or an array of objects, with an expression somewhere in it."""
    if not isinstance(values, list | tuple) and str(getattr(values, "dtype", "")) != "object":
        return False
    pending, seen = [values.tolist() if hasattr(values, "tolist") else values], set()
    while pending:
        item = pending.pop()
        if isinstance(item, Expression):
            return True
        if isinstance(item, list | tuple) and id(item) not in seen:
            seen.add(id(item))
            pending.extend(item)
    return False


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
        children = _splice(op, children)
        if len(children) == 1:
            return children[0]
    return Expression(op, children, shape, static)


def _fold(op: str, constants: Sequence[Any], static: tuple[Any, ...] = ()) -> Constant:
    return Constant(compute(op, [constant.value[None] for constant in constants], static)[0])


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
        if operation.core is None:
            return operation.shape(*shapes, *static)
        loops = [s[: len(s) - n] for s, n in zip(shapes, operation.core, strict=True)]
        return np.broadcast_shapes(*loops) + operation.shape(*shapes, *static)
    except ValueError:
        listed = " and ".join(str(shape) for shape in dict.fromkeys(shapes))
        raise SpecError(f"cannot {op} arrays of shapes {listed}: the lengths differ") from None


def missing_axes(op: str, ranks: Sequence[int]) -> list[int]:
    """How many axes each child lacks for broadcasting, which matters behind a leading axis."""
    operation = OPERATIONS[op]
    if operation.core is None and not operation.elementwise:
        return [0] * len(ranks)
    loops = [r - n for r, n in zip(ranks, operation.core or [0] * len(ranks), strict=True)]
    most = max(loops)
    return [most - loop for loop in loops]


def compute(op: str, arrays: Sequence[Array], static: tuple[Any, ...] = ()) -> Array:
    """The NumPy form, on arrays that each lead with an axis of draws (or of length 1)."""
    missing = missing_axes(op, [array.ndim for array in arrays])
    aligned = [
        a[(slice(None), *[None] * n)] if n else a for a, n in zip(arrays, missing, strict=True)
    ]
    with np.errstate(all="ignore"):
        return OPERATIONS[op].compute(*aligned, *static)
