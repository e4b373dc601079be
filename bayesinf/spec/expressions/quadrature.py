"""Integrals of smooth functions, as expressions."""

from collections.abc import Callable, Mapping
from functools import cache
from itertools import count

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, check_function_of_x, frozen, require
from bayesinf.spec.expressions.expression import (
    Constant,
    Expression,
    Operand,
    apply,
    as_expression,
    placeholder,
)
from bayesinf.spec.expressions.graph import evaluate, transform, vectorise, walk
from bayesinf.spec.expressions.shaping import total

#: An integral is built with each of these numbers of nodes. The last only checks the others.
NODES = (24, 96, 384)
_TOLERANCE = 1e-6
_variables = count()


@cache
def gauss_legendre(nodes: int) -> tuple[Array, Array]:
    """Nodes and weights on (0, 1)."""
    x, weights = np.polynomial.legendre.leggauss(nodes)
    return frozen((x + 1) / 2), frozen(weights / 2)


def trace(f: Callable[[Expression], Operand], x: Expression, what: str) -> Expression:
    """Call a user's function once, on a stand-in for x."""
    check_function_of_x(f, what)
    return as_expression(f(x), f"the value of {what}")


def integral(f: Callable[[Expression], Operand], lower: Operand, upper: Operand) -> Expression:
    """The integral of a smooth function between limits, which may be arrays or expressions.

    It is done by Gauss-Legendre. A fit checks the result at its draws against a finer rule, and
    moves to that rule or raises if they differ by more than a part in a million.
    """
    lower, upper = as_expression(lower, "integral: lower"), as_expression(upper, "integral: upper")
    for name, limit in ("lower", lower), ("upper", upper):
        if isinstance(limit, Constant):
            require(np.isfinite(limit.value), limit.value, f"integral: {name}", "it must be finite")
    variable = placeholder(f" integration variable {next(_variables)}", ())
    integrand = trace(f, lower + (upper - lower) * variable, "integral: f") * (upper - lower)
    axes, integrand, rules = integrand.axes, integrand.with_axes(()), []
    for nodes, weights in map(gauss_legendre, NODES):
        values = vectorise(integrand, {variable.static[0]: Constant(nodes)})
        rules.append(total(values * weights[(..., *[None] * integrand.ndim)], 0))
    if isinstance(rules[0], Constant):
        return rules[_coarsest_right(rules, {}) + 1].with_axes(axes)
    return apply("integral", *rules).with_axes(axes)


def _coarsest_right(rules: list[Expression], values: Mapping[str, Array]) -> int:
    found = [evaluate(rule, values) for rule in rules]
    for level in range(len(rules) - 1):
        scale = np.abs(found[-1]) + 1e-3 * np.abs(found[-1]).max()
        if not (np.abs(found[level] - found[-1]) > _TOLERANCE * scale).any():
            return level
    raise SpecError(
        f"bi.integral cannot reach a part in a million with {NODES[-2]} nodes, because its "
        "integrand has a sharp peak, a kink or a pole. Split the range there, or change variable"
    )


def needed_level(roots: list[Expression], values: Mapping[str, Array]) -> int:
    """The coarsest rule that is right for every integral, at these draws."""
    integrals = [node for node in walk(*roots) if node.op == "integral"]
    return max((_coarsest_right(list(node.children), values) for node in integrals), default=0)


def at_level(level: int) -> Callable[[Expression], Expression]:
    """The rule that settles each integral on one of its rules."""
    return lambda node: node.children[level] if node.op == "integral" else node


def settled(root: Expression, values: Callable[[], Mapping[str, Array]]) -> Expression:
    """The expression with its integrals on the coarsest rule that is right at some draws."""
    if not any(node.op == "integral" for node in walk(root)):
        return root
    return transform([root], at_level(needed_level([root], values())))[0]
