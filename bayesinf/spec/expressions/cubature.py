"""Integrals over a box, by products of Gauss's rules that are checked against finer ones."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, frozen
from bayesinf.spec.expressions.breakpoints import breakpoints_of
from bayesinf.spec.expressions.columns import at_each, columns_in, has_parameters, stand_in
from bayesinf.spec.expressions.expression import (
    Constant,
    Expression,
    Operand,
    apply,
    placeholder,
    shape_of,
)
from bayesinf.spec.expressions.graph import evaluate, names, swapping, transform, vectorise, walk
from bayesinf.spec.expressions.integrand import Integrand, Rule, gauss, gauss_legendre, variable_in
from bayesinf.spec.expressions.quadrature import AGREEMENT, SCALE_FLOOR, Integral, integral
from bayesinf.spec.expressions.separation import Monomial, product, separated
from bayesinf.spec.expressions.shaping import expand_dims, stack, total

#: The lower and the upper limits of each column. They may be arrays, which are broadcast.
type Box = Mapping[str, tuple[Operand, Operand]]

#: The most columns that one quadrature spans.
MOST_COLUMNS = 3
# The nodes along each axis, between two cuts, at each level. The last two only check.
_LADDERS = {
    1: (28, 42, 64, 100, 160, 250, 400, 640, 1000),
    2: (20, 32, 48, 72, 110, 160, 240, 360, 540),
    3: (14, 20, 28, 40, 54, 72, 96, 128, 170),
}
# The most values of the integrand, for one draw, that a rule may ask for.
_MOST_VALUES = 30_000_000


@cache
def _rule(nodes: int) -> Rule:
    """Gauss's rule in u, for x = sin(pi u / 2)**2, which makes a square root at an end smooth."""
    u, weights = gauss_legendre(nodes)
    weights = weights * np.sin(np.pi * u)
    return Rule(frozen(np.sin(np.pi * u / 2) ** 2), frozen(weights / weights.sum()))


def _unreachable(variables: int) -> SpecError:
    if variables == 1:
        return SpecError(
            "convolve cannot reach a part in a million, since the shape is thousands of times "
            "narrower than its resolution. Bound the prior of its width"
        )
    return SpecError(
        "a joint Shape cannot be normalised by quadrature to a part in a million: it has a step, "
        "a pole or a narrow ridge that runs across its columns. Normalise it over simulated "
        "events, with over=, or change to columns in which the edge is that of the range"
    )


class Cubature(Integral):
    """The integral of its first child over each of the others, by a product of rules."""

    __slots__ = ()

    def __init__(self, function: Expression, *variables: Expression) -> None:
        shape = shape_of("add", [function.shape, *(x.shape for x in variables)], ())
        for x in variables:
            variable_in(x)  # A damaged file fails here, while it is read.
        # The count tells it from the other kinds of integral, in a digest and in a saved file.
        Expression.__init__(self, "integral", (function, *variables), shape, (len(variables),))

    @classmethod
    def of(cls, function: Expression, *variables: Expression) -> Expression:
        node = cls(function, *variables)
        return node if names(node) or node._is_inner else Constant(node.evaluate({})[0])

    @property
    def _is_inner(self) -> bool:
        nodes = walk(self)
        ends = (x for node in nodes if isinstance(node, Integral) for x in node.children[1:])
        bound = {variable_in(x).digest for x in ends}
        return any(node.op == "abscissa" and node.digest not in bound for node in nodes)

    def _cuts(self, x: Expression) -> list[Expression]:
        """The peaks and kinks along one axis, if they lie at one place whatever the others are."""
        integrand = Integrand(self.children[0], x)
        if self.shape or not integrand.is_elementwise:
            return []
        cuts = breakpoints_of(integrand).cuts
        return [cut for cut in cuts if all(node.op != "abscissa" for node in walk(cut))]

    def _sum(self, level: int, absolute: bool = False) -> Expression:
        function, *variables = self.children
        rule, axes = (_rule if variables[1:] else gauss)(_LADDERS[len(variables)][level]), []
        for x in map(variable_in, variables):
            name = x.digest.hex()
            (function,) = transform([function], swapping(x, placeholder(name, x.shape)))
            axes.append((name, *Integrand(x, x).nodes(rule, self._cuts(x))))
        if self.size * np.prod([float(len(points)) for _, points, _ in axes]) > _MOST_VALUES:
            raise _unreachable(len(self.children) - 1)
        found = abs(function) if absolute else function
        for name, points, weights in axes:
            values = vectorise(found, {name: points})
            weights = expand_dims(weights, tuple(range(1, 1 + values.ndim - weights.ndim)))
            found = total(values * weights, 0)
        return found

    def at_level(self, level: int) -> Expression:
        return self._sum(level)

    def measure(self, values: Mapping[str, Array]) -> tuple[Array, Array]:
        # One integral starts from a finer rule than many small ones, lest both miss a peak.
        first = 0 if self.shape else 2
        before, mass = (evaluate(self._sum(first, absolute), values) for absolute in (False, True))
        for level in range(first + 1, len(_LADDERS[2])):
            value = evaluate(self._sum(level), values)
            largest = np.abs(value).max(tuple(range(1, value.ndim)), keepdims=True, initial=0)
            scale = np.abs(value) + SCALE_FLOOR * (mass + largest)
            with np.errstate(invalid="ignore"):
                if not (np.abs(value - before) > AGREEMENT * scale).any():
                    return value, scale
            before = value
        raise _unreachable(len(self.children) - 1)


def box_integral(formula: Expression, box: Box, others: Mapping[str, Operand]) -> Expression:
    """The integral over the columns of a box, with values for those of the others that it uses."""
    terms = separated(formula, box.keys(), fully=True)
    groups = [_groups(term, list(box)) for term in terms]
    dear = {f.digest for g in groups for c, f in g if len(c) > 1 and has_parameters(f)}
    if len(dear) > 1:
        return _over_group(formula, list(box), box, others)
    found = {f.digest + repr(c).encode(): (c, f) for group in groups for c, f in group}
    known = {key: _over_group(f, c, box, others) for key, (c, f) in found.items()}
    areas = [product(*(known[f.digest + repr(c).encode()] for c, f in group)) for group in groups]
    return combined([at_each(term.coefficient, others) for term in terms], areas)


def combined(coefficients: Sequence[Expression], parts: Sequence[Expression]) -> Expression:
    """The sum of their products. Parts that are plain numbers make one table."""
    pairs = list(zip(coefficients, parts, strict=True))
    fixed = [(c, part) for c, part in pairs if isinstance(part, Constant) and not c.shape]
    terms = [c * part for c, part in pairs if c.shape or not isinstance(part, Constant)]
    if fixed:
        table = np.stack(np.broadcast_arrays(*(part.value for _, part in fixed)), -1)
        terms.append(total(table * stack([c for c, _ in fixed]), -1))
    return apply("add", *terms)


def _groups(term: Monomial, columns: list[str]) -> list[tuple[list[str], Expression]]:
    """The factors, gathered into functions that share no column."""
    groups: list[tuple[set[str], list[Expression]]] = [({column}, []) for column in columns]
    for factor in term.factors:
        used = set(columns_in(factor))
        met = [group for group in groups if group[0] & used]
        joined = set().union(*(own for own, _ in met)), [f for _, fs in met for f in fs] + [factor]
        groups = [group for group in groups if not group[0] & used] + [joined]
    return [([c for c in columns if c in own], product(*factors)) for own, factors in groups]


def _over_group(
    function: Expression, columns: list[str], box: Box, others: Mapping[str, Operand]
) -> Expression:
    """It is built for one box, and then spread over the arrays of limits."""
    limits, arrays = [], dict(others)
    for column in columns:
        ends = []
        for side, end in zip(("lower", "upper"), box[column], strict=True):
            arrays[key := f" {side} {column}"] = end
            ends.append(stand_in(key) if np.ndim(end) else end)
        limits.append(ends)
    if isinstance(function, Constant):
        return at_each(function * (limits[0][1] - limits[0][0]), arrays)
    if len(columns) == 1:
        return at_each(integral(lambda x: at_each(function, {columns[0]: x}), *limits[0]), arrays)
    if len(columns) > MOST_COLUMNS:
        raise SpecError(
            f"a Shape ties {len(columns)} columns together ({', '.join(columns)}), and quadrature "
            f"normalises at most {MOST_COLUMNS}. Give it simulated events, with over="
        )
    variables = _variables(function, limits)
    inner = at_each(function, dict(zip(columns, variables, strict=True)))
    return at_each(Cubature.of(inner, *variables), arrays)


def _variables(function: Expression, limits: Sequence[Sequence[Operand]]) -> list[Expression]:
    """Variables of integration whose tags differ from those within the function."""
    depth = max([0, *(node.static[0] for node in walk(function) if node.op == "tag")])
    tags = (Expression("tag", (), (), (depth + 1 + i,)) for i in range(len(limits)))
    return [apply("abscissa", tag, *ends) for tag, ends in zip(tags, limits, strict=True)]


def smooth_integral(
    f: Callable[[Expression], Expression], lower: Expression, upper: Expression
) -> Expression:
    """Many integrals of a function that has no kink and no pole, by Gauss's rule alone."""
    (x,) = _variables(f(lower), [(lower, upper)])
    return Cubature.of(f(x), x)
