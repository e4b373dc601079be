"""A complex expression, as a pair of real ones. No graph ever holds a complex number."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import numpy as np

from bayesinf.spec.arrays import Shape
from bayesinf.spec.axes import of_table
from bayesinf.spec.expressions.expression import (
    Expression,
    Operand,
    apply,
    as_expression,
    as_number,
    holds_expression,
    leaves,
    shape_of,
)
from bayesinf.spec.expressions.node import Immutable
from bayesinf.spec.expressions.protocols import FUNCTIONS, Traced


class Complex(Immutable, Traced):
    """A complex quantity that depends on parameters, such as `np.exp(1j * phase)`."""

    __slots__ = ("imag", "real", "shape")
    dtype = np.dtype(complex)

    real: Expression
    imag: Expression
    shape: Shape

    def __init__(self, real: Operand, imag: Operand) -> None:
        real, imag = as_number(as_expression(real)), as_number(as_expression(imag))
        shape = shape_of("add", [real.shape, imag.shape], ())
        # No fixed array does the broadcasting, so a function of x holds for any number of points.
        self._set(
            real=real if real.shape == shape else apply("spread", real, imag),
            imag=imag if imag.shape == shape else apply("spread", imag, real),
            shape=shape,
        )

    def __hash__(self) -> int:
        return hash((self.real.digest, self.imag.digest))

    def __repr__(self) -> str:
        return f"({self.real}) + 1j * ({self.imag})"

    def __complex__(self) -> complex:
        return complex(float(self.real), float(self.imag))


def holds_complex(values: Any) -> bool:
    return any(
        isinstance(item, complex) or getattr(getattr(item, "dtype", None), "kind", "") == "c"
        for item in (leaves(values) if isinstance(values, list | tuple) else [values])
    )


def as_operand(value: Operand, what: str = "a value in an expression") -> Any:
    """A real or a complex expression."""
    if isinstance(value, Traced):
        return value
    # A table's labels are read with its entries, which must then be real.
    if holds_expression(value) and not of_table(value):
        return FUNCTIONS["ndarray"](value)
    if not holds_complex(value):
        return as_expression(value, what)
    parts = (as_expression(part(value), what) for part in (np.real, np.imag))
    return Complex(*(part.with_axes(of_table(value)) for part in parts))


def as_complex(value: Operand) -> Complex:
    value = as_operand(value)
    return value if isinstance(value, Complex) else Complex(value, 0.0)


def any_complex(*values: Any) -> bool:
    return any(isinstance(value, Complex) for value in values)


def choose(condition: Expression, a: Operand, b: Operand, op: str = "choose") -> Any:
    """`np.where`, for real or complex branches. By default, they must be finite together."""
    a, b = as_operand(a), as_operand(b)
    if not any_complex(a, b):
        return apply(op, condition, a, b)
    a, b = as_complex(a), as_complex(b)
    return Complex(apply(op, condition, a.real, b.real), apply(op, condition, a.imag, b.imag))


def linear[F: Callable[..., Any]](function: F) -> F:
    """Let a function that is linear in its first argument act on each part of a complex one."""

    @wraps(function)
    def on_parts(a: Operand, *args: Any, **kwargs: Any) -> Any:
        a = as_operand(a)
        if isinstance(a, Complex):
            return Complex(function(a.real, *args, **kwargs), function(a.imag, *args, **kwargs))
        return function(a, *args, **kwargs)

    return cast(F, on_parts)


def bilinear(product: Callable[[Expression, Expression], Expression], a: Any, b: Any) -> Any:
    """A product of two arrays, of which either may be complex, and both may be boolean."""
    if isinstance(a, Complex) and isinstance(b, Complex):
        return Complex(
            product(a.real, b.real) - product(a.imag, b.imag),
            product(a.real, b.imag) + product(a.imag, b.real),
        )
    if isinstance(a, Complex):
        return Complex(product(a.real, b), product(a.imag, b))
    if isinstance(b, Complex):
        return Complex(product(a, b.real), product(a, b.imag))
    return product(a, b) != 0 if a.is_boolean and b.is_boolean else product(a, b)
