"""An integrand, and the weighted sums of it that stand in for its integral."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from bayesinf.spec.arrays import Array, frozen
from bayesinf.spec.expressions.expression import Expression, apply, placeholder
from bayesinf.spec.expressions.graph import swapping, transform, vectorise, walk
from bayesinf.spec.expressions.operations import OPERATIONS
from bayesinf.spec.expressions.shaping import concatenate, expand_dims, total

# Closer to an end than this share of a piece, a value that is no number comes from rounding, as
# in x**3 / (exp(x) - 1), and counts as 0.
_ROUNDING_ZONE = 1e-7


class Rule(NamedTuple):
    """Nodes and weights on (0, 1).

    Attributes:
        offsets: Each node's distance from the nearer end, which is negative from the upper one.
        weights: They add up to 1.
        margin: A node stays this far from an end, relative to the end itself. Any nearer, it
            would round to the end, where the integrand may be infinite.
        margin_at_zero: Likewise for an end at 0, relative to the length of the piece.
    """

    offsets: Array
    weights: Array
    margin: float = 0.0
    margin_at_zero: float = 0.0


@cache
def gauss_legendre(nodes: int) -> tuple[Array, Array]:
    """Nodes and weights on (0, 1)."""
    x, weights = np.polynomial.legendre.leggauss(nodes)
    return frozen((x + 1) / 2), frozen(weights / 2)


def gauss(nodes: int) -> Rule:
    return Rule(*gauss_legendre(nodes))


@cache
def tanh_sinh(density: int, reach: float, margin: float) -> Rule:
    """Nodes that crowd towards both ends on every scale, down to `reach` of the length.

    It is the trapezoidal rule in t, with `density` nodes to a unit, for x = expit(pi sinh t).
    (Takahasi and Mori, Publ. RIMS 9, 721, 1974.)
    """
    last = int(density * np.arcsinh(-np.log(reach) / np.pi))
    t = np.arange(-last, last + 1) / density
    distance = 1 / (1 + np.exp(np.pi * np.sinh(np.abs(t))))
    weights = np.cosh(t) * distance * (1 - distance)
    offsets = np.where(t > 0, -distance, distance)
    return Rule(frozen(offsets), frozen(weights / weights.sum()), margin)


def variable_in(aligned: Expression) -> Expression:
    """The variable, around which a leading axis of discrete values may have put new axes."""
    while aligned.op != "abscissa":
        aligned = aligned.children[0]
    return aligned


class Integrand:
    """A function of the variable of integration, which stands between its limits.

    Attributes:
        function: The integrand.
        variable: Its "abscissa" node, whose children are a tag and the two limits.
        varying: The digests of the nodes that depend on the variable.
        is_elementwise: No operation moves or mixes entries that depend on the variable. Each
            entry of the result can then have nodes of its own.
        rank: How many axes one point has.
    """

    def __init__(self, function: Expression, aligned: Expression) -> None:
        self.function, self._aligned, self.variable = function, aligned, variable_in(aligned)
        _, self.lower, self.upper = self.variable.children
        self.varying = {self.variable.digest}
        self.is_elementwise = aligned is self.variable
        for node in walk(function):
            if any(child.digest in self.varying for child in node.children):
                self.varying.add(node.digest)
                self.is_elementwise &= self._passes_entries_through(node)
        self.rank = max(function.ndim * self.is_elementwise, self.variable.ndim)

    def _passes_entries_through(self, node: Expression) -> bool:
        if node.op in ("lookup", "searchsorted"):
            return node.children[0].ndim == 1 and node.children[0].digest not in self.varying
        return OPERATIONS[node.op].elementwise

    def at(self, points: Expression, root: Expression | None = None) -> Expression:
        """The function, or a part of it, at points along a leading axis."""
        root = self.function if root is None else root
        name = self.variable.digest.hex()
        stand_in = points if self.is_elementwise else placeholder(name, self.variable.shape)
        (root,) = transform([root], swapping(self.variable, stand_in))
        return root if self.is_elementwise else vectorise(root, {name: points})

    def _ends(self, cuts: Sequence[Expression]) -> tuple[Expression, Expression]:
        """The start and the end of each piece, along a leading axis."""
        lower, upper = (
            expand_dims(end, tuple(range(1 + self.rank - end.ndim)))
            for end in (self.lower, self.upper)
        )
        if not cuts:
            return lower, upper
        like = lower + upper
        for cut in cuts:
            like = apply("spread", like, cut[:1])
        inner = concatenate([apply("spread", cut, like) for cut in cuts])
        inner = np.clip(inner, np.minimum(lower, upper), np.maximum(lower, upper))
        if len(inner) > 1:
            direction = apply("choose", upper < lower, -1.0, 1.0)
            inner = direction * np.sort(direction * inner, axis=0)
        lower, upper = apply("spread", lower, like), apply("spread", upper, like)
        return concatenate([lower, inner]), concatenate([inner, upper])

    def nodes(self, rule: Rule, cuts: Sequence[Expression]) -> tuple[Expression, Expression]:
        """The points and their weights, for the rule on each piece between the cuts."""
        start, end = self._ends(cuts)
        if len(start) > 1:
            start, end = (np.repeat(ends, len(rule.offsets), 0) for ends in (start, end))
        pieces = max(len(start) // len(rule.offsets), 1)
        offsets, weights = (
            np.tile(values, pieces)[(..., *[None] * self.rank)] for values in rule[:2]
        )
        length = end - start
        if not rule.margin:
            return start + length * offsets, length * weights
        nearer = apply("choose", offsets < 0, end, start)
        margin = rule.margin * abs(nearer)
        if rule.margin_at_zero:
            margin = margin + rule.margin_at_zero * abs(length) * (nearer == 0)
        distance = np.maximum(abs(length) * np.abs(offsets), np.minimum(margin, abs(length) / 2))
        return nearer + np.sign(length) * np.sign(offsets) * distance, length * weights

    def terms(self, rule: Rule, cuts: Sequence[Expression]) -> Expression:
        """The weighted values, along a leading axis."""
        points, weights = self.nodes(rule, cuts)
        values = self.at(points)
        if not self.is_elementwise:
            weights = self.at(weights, self._aligned)
            weights = expand_dims(weights, tuple(range(1, 1 + values.ndim - weights.ndim)))
        if rule.margin or cuts:
            is_far = np.resize(np.abs(rule.offsets) > _ROUNDING_ZONE, len(points))
            counts: Any = (weights != 0) & is_far[(..., *[None] * (weights.ndim - 1))]
            values = apply("where", counts | np.isfinite(values), values, 0.0)
        return values * weights

    def sum(self, rule: Rule, cuts: Sequence[Expression]) -> Expression:
        return total(self.terms(rule, cuts), 0)
