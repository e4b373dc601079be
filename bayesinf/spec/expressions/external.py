"""Outside code as a node of the graph."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayesinf.arguments import check_function
from bayesinf.errors import SpecError
from bayesinf.spec.arrays import MOST_ELEMENTS, Shape, check_name, is_whole
from bayesinf.spec.expressions.expression import (
    Constant,
    Expression,
    Operand,
    apply,
    as_expression,
)
from bayesinf.spec.expressions.functions import Function, function_of
from bayesinf.spec.expressions.graph import outside, walk

#: A value this large counts as infinite. A little less than this can still be squared.
HUGE = 1e140


def external(
    f: Callable[..., Any],
    *arguments: Operand,
    shape: int | Sequence[int] = (),
    gradient: Callable[..., Any] | None = None,
    name: str | None = None,
) -> Expression:
    """An expression for `f(*values)`, where f is any Python function: a solver, a theory code.

    Where f returns NaN or an infinity, the likelihood is zero. Only the parameters in `arguments`
    cost calls, so keep normalisations, backgrounds and sources outside f.

    Args:
        f: Takes a float or an array for each argument, and gives the same value each time.
        arguments: Parameters, expressions, numbers, or the x of a `Curve`.
        shape: That of the value. A length that is that of a `Curve`'s x follows it to a new x.
        gradient: Takes the same arguments, and returns one Jacobian for each: the axes of the value
            and then those of the argument, or None if the argument is fixed. It is checked.
        name: What errors and saved fits call the function; by default its own name.
    """
    names = [f"argument {i + 1}" for i in range(len(arguments))]
    if not arguments:
        raise SpecError("external needs the arguments of f, as in bi.external(f, mass, width)")
    check_function(f, "external: f", *names)
    if gradient is not None:
        check_function(gradient, "external: gradient", *names)
    own = getattr(getattr(f, "func", f), "__name__", type(f).__name__)
    function = function_of(check_name(own if name is None else name, "external"), f, gradient)
    children = [as_expression(a, f"external: {n}") for a, n in zip(arguments, names, strict=True)]
    for child, which in zip(children, names, strict=True):
        if isinstance(child, Constant) and not np.isfinite(child.value).all():
            raise SpecError(f"external: {which} is not finite; let f hold it, and not be given it")
    ranks = tuple(child.ndim for child in children)
    return apply("external", *children, static=(function, ranks, _lengths(shape, children)))


def _lengths(shape: Any, children: Sequence[Expression]) -> Shape:
    lengths = list(shape) if isinstance(shape, list | tuple) else [shape]
    if (
        not all(is_whole(n) and n > 0 for n in lengths)
        or np.prod(lengths, 0, float) > MOST_ELEMENTS
    ):
        raise SpecError(
            f"external: shape must hold positive integers, for {MOST_ELEMENTS:,} elements at most, "
            f"not {shape!r}"
        )
    lengths = [int(n) for n in lengths]
    for i, child in enumerate(children):
        is_x = child.ndim == 1 and any(node.op == "placeholder" for node in walk(child))
        if is_x and len(child) in lengths:
            lengths[-1 - lengths[::-1].index(len(child))] = -1 - i
            break
    return tuple(lengths)


def functions_in(*roots: Expression) -> list[Function]:
    nodes = walk(*roots, priors=True)
    return list(dict.fromkeys(node.static[0] for node in nodes if node.op == "external"))


def nameless(node: Expression) -> Expression:
    """The rule that leaves of each function only its name, which is the same in every process."""
    if node.op != "external":
        return node
    static = (function_of(node.static[0].name), *node.static[1:])
    return apply("external", *node.children, static=static)


def zero_where_failed(log_density: Expression) -> Expression:
    """-inf wherever an outside function that it uses gives NaN or an infinity."""
    for node in outside(log_density):
        if node.op == "external":
            failed, own = (abs(node) < HUGE) == 0, len(node.static[2])
            failed = failed.any(tuple(range(-own, 0))) if own else failed
            # With leading axes it lies in a sum over discrete values, whose terms have their walls.
            if not failed.shape:
                log_density = apply("wall", failed, log_density)
    return log_density
