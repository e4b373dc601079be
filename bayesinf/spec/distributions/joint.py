"""Shapes in several columns, as the user writes them."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import frozen, read, require
from bayesinf.spec.component import Component, component
from bayesinf.spec.distributions.base import Distribution
from bayesinf.spec.event_table import EventTable, column_names, listed, read_columns, require_lists
from bayesinf.spec.expressions.columns import (
    UNNAMED,
    at_each,
    columns_in,
    has_parameters,
    stand_in,
)
from bayesinf.spec.expressions.expression import Expression, Operand, as_expression
from bayesinf.spec.expressions.separation import separated
from bayesinf.spec.spectrum import Spectrum, is_shape


@component
class Along(Component):
    """A shape of one column."""

    column: str
    shape: Distribution

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def __repr__(self) -> str:
        return f"Product({self.column}={self.shape})" if self.column else str(self.shape)


@component
class Formula(Component):
    """A function of some columns, in any scale.

    Attributes:
        over: The simulated events that normalise it, if quadrature does not.
        basis: The functions of the columns alone of which it was written as a sum. They stay when
            a parameter is fixed, so that two hypotheses allow for the same error of `over`.
    """

    columns: tuple[str, ...]
    formula: Operand
    over: EventTable | None = None
    basis: tuple[Expression, ...] = ()
    takes_columns = True

    def __repr__(self) -> str:
        over = f", over={self.over}" if self.over else ""
        return f"Shape(lambda {', '.join(self.columns) or 'x'}: {self.formula}{over})"


@component
class JointShape(Component):
    """A product of shapes in named columns. Those that share a column are normalised together."""

    parts: tuple[Along | Formula, ...]
    __array_ufunc__: ClassVar[None] = None
    is_joint: ClassVar[bool] = True

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(column for part in self.parts for column in part.columns))

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, Spectrum):
            return other * self
        if not is_shape(other):
            return Spectrum.of(self) * other
        own, other = self, Spectrum.of(other).shapes[0]
        if is_unnamed(other):
            other = along(other, _column_beside(other, self))
        elif is_unnamed(self):
            own = along(self, _column_beside(self, other))
        return JointShape(own.parts + other.parts)

    def __add__(self, other: Any) -> Spectrum:
        return Spectrum.of(self) + other

    __rmul__, __radd__ = __mul__, __add__

    def __repr__(self) -> str:
        if len(self.parts) > 1 and len(self.parts) == len(self.columns):
            alone = [f"{p.column}={p.shape}" for p in self.parts if isinstance(p, Along)]
            if len(alone) == len(self.parts):
                return f"Product({', '.join(alone)})"
        return " * ".join(map(str, self.parts))


def is_unnamed(shape: Any) -> bool:
    """Whether it is a shape of one variable, which has yet to be told its column."""
    return not isinstance(shape, JointShape) or shape.columns == (UNNAMED,)


def argument_of(shape: Any) -> str | None:
    """What the function of a `Shape` of one variable calls it."""
    return vars(shape).get("argument")


def _column_beside(shape: Any, joint: JointShape) -> str:
    if (name := argument_of(shape)) in joint.columns:
        return str(name)
    # A function of another name may be meant for another column.
    if is_unnamed(joint) or (len(joint.columns) == 1 and name is None):
        return joint.columns[0]
    raise SpecError(
        f"{shape} multiplies a shape in the columns {listed(joint.columns)}, and does not say "
        f"which is its own. Write it as bi.Product({name or joint.columns[0]}=...)"
    )


def along(shape: Any, column: str) -> JointShape:
    """A shape of one variable, in this column."""
    if not isinstance(shape, JointShape):
        return JointShape((Along(column, shape),))

    def renamed(expression: Expression) -> Expression:
        return at_each(expression, {UNNAMED: stand_in(column)})

    return JointShape(
        tuple(
            Along(column, part.shape)
            if isinstance(part, Along)
            else Formula(
                (column,),
                renamed(part.formula),
                part.over and EventTable((column,), part.over.arrays),
                tuple(map(renamed, part.basis)),
            )
            for part in shape.parts
        )
    )


def Product(**shapes: Any) -> Any:
    """Independent shapes in several columns, as `bi.Product(m=peak, t=decay)`.

    A shape may depend on another column through `bi.Column`. A sum of fractions times shapes is
    multiplied out, so it gives a term of the spectrum for each.
    """
    if not shapes:
        raise SpecError("Product takes a shape for each column, as in bi.Product(m=..., t=...)")
    terms: list[tuple[Any, tuple[Along | Formula, ...]]] = [(1.0, ())]
    for column, given in shapes.items():
        if not isinstance(given, Spectrum) and not is_shape(given):
            raise SpecError(
                f"Product: {column} must be a shape, such as bi.Normal(mass, width), not {given!r}"
            )
        spectrum = Spectrum.of(given)
        if not all(map(is_unnamed, spectrum.shapes)):
            raise SpecError(
                f"Product: {column} must be a shape of one variable, but {given} names its own "
                "columns. Multiply the two, as in bi.Product(m=...) * bi.Shape(...)"
            )
        terms = [
            (size * share if isinstance(given, Spectrum) else size, parts + along(s, column).parts)
            for size, parts in terms
            for share, s in zip(spectrum.yields, spectrum.shapes, strict=True)
        ]
    if not any(isinstance(given, Spectrum) for given in shapes.values()):
        return JointShape(terms[0][1])
    return sum(JointShape(parts) * size for size, parts in terms)


def required_arguments(f: Any) -> list[str]:
    """The names of the arguments that a function must be given, as far as it says."""
    try:
        parameters = inspect.signature(f, follow_wrapped=False).parameters.values()
    except (TypeError, ValueError):
        return []
    plain = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
    return [p.name for p in parameters if p.kind in plain and p.default is p.empty]


def joint_shape(f: Callable[..., Operand], arguments: Sequence[str], over: Any) -> JointShape:
    """What `bi.Shape` makes of a function of several columns, or of one with simulated events."""
    columns = tuple(arguments) if len(arguments) > 1 else (UNNAMED,)
    formula = as_expression(f(*map(stand_in, columns)), "the value of Shape: f").with_axes(())
    if formula.shape:
        raise SpecError(f"Shape: f must give one number for each event, not {formula.shape}")
    if over is None:
        return JointShape((Formula(columns, formula),))
    if extra := [column for column in columns_in(formula) if column not in columns]:
        raise SpecError(
            f"Shape: with over=, f cannot hold Column({extra[0]!r}). Make that an argument of f, "
            "and a column of the simulated events"
        )
    functions = (term.function for term in separated(formula, columns, fully=False))
    basis = tuple(function for function in functions if not has_parameters(function))
    shape = JointShape((Formula(columns, formula, _simulated(over, arguments, columns), basis),))
    vars(shape)["argument"] = arguments[0] if len(arguments) == 1 else None
    return shape


def _simulated(over: Any, arguments: Sequence[str], columns: Sequence[str]) -> EventTable:
    what, present = "Shape: over", column_names(over)
    if len(columns) == 1 and present is None:
        read(over, what).require_no_histogram(what, "Multiply the shape by bi.Histogram(histogram)")
        readings = {UNNAMED: read(over, what)}
    elif len(columns) == 1 and present is not None:
        wanted = present if len(present) == 1 else arguments[:1] or ["x"]
        readings = {UNNAMED: next(iter(read_columns(over, wanted, what).values()))}
    else:
        readings = read_columns(over, columns, what)
    found = {column: frozen(readings[column].plain(what)) for column in columns}
    require_lists(found, what)
    for column, values in found.items():
        where = f"{what}[{column!r}]" if column else what
        require(np.isfinite(values), values, where, "it must be a finite number")
    if not len(found[columns[0]]):
        raise SpecError(f"{what} holds no events")
    return EventTable.of(found)
