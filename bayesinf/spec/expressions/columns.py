"""Stand-ins for the value that each event has in a column."""

from collections.abc import Mapping

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, check_name
from bayesinf.spec.expressions.expression import (
    Constant,
    Expression,
    Operand,
    as_expression,
    placeholder,
)
from bayesinf.spec.expressions.graph import (
    evaluate,
    is_zero,
    names,
    replacing,
    transform,
    vectorise,
    walk,
)
from bayesinf.spec.expressions.shaping import broadcast_to, ravel

#: The column of events that have one variable, and of shapes that do not name theirs.
UNNAMED = ""
_START, _END = " Column('", "')"


def Column(name: str) -> Expression:
    """Each event's own value in a column, as an argument of a shape.

    `bi.Normal(mass, bi.Column("dm"))` has a resolution for each event.
    """
    return stand_in(check_name(name, "Column"))


def stand_in(column: str) -> Expression:
    return placeholder(_START + column + _END, ())


def is_column(node: Expression) -> bool:
    return node.op == "placeholder" and node.static[0].startswith(_START)


def columns_in(*roots: Expression) -> list[str]:
    return [node.static[0][len(_START) : -len(_END)] for node in walk(*roots) if is_column(node)]


def misplaced(what: str, column: Expression) -> SpecError:
    return SpecError(f"{what} holds {column}, which can only be an argument of a shape of Events")


def refuse_columns(what: str, *roots: Expression) -> None:
    for column in columns_in(*roots):
        raise misplaced(what, stand_in(column))


def at_each(root: Expression, columns: Mapping[str, Operand]) -> Expression:
    """An expression of one event, at arrays of values. Those that it uses are broadcast."""
    given = {c: as_expression(columns[c]) for c in columns_in(root) if c in columns}
    shape = np.broadcast_shapes(*(values.shape for values in given.values()))
    if not shape:
        rule = replacing({stand_in(c).static[0]: value for c, value in given.items()})
        return transform([root], rule)[0]
    if not np.prod(shape):
        return Constant(np.zeros(shape + root.shape))
    flat = {stand_in(c).static[0]: _flat(values, shape) for c, values in given.items()}
    (found,) = transform([vectorise(root, flat)], _without_idle_walls)
    return found if len(shape) == 1 else found.reshape(shape + root.shape)


def _flat(values: Expression, shape: tuple[int, ...]) -> Expression:
    return values if (values.size,) == values.shape == shape else ravel(broadcast_to(values, shape))


def _without_idle_walls(node: Expression) -> Expression:
    is_idle = node.op == "wall" and is_zero(node.children[0])
    return node.children[1] if is_idle and node.children[1].shape == node.shape else node


def numbers_at(root: Expression, columns: Mapping[str, Array], count: int) -> Array:
    """The value, at each of `count` events, of an expression that holds no parameter."""
    found = evaluate(root, {stand_in(c).static[0]: values for c, values in columns.items()})
    return np.broadcast_to(found, (count,))


def has_parameters(*roots: Expression) -> bool:
    return any(node.op == "parameter" for node in names(*roots).values())
