"""Where an integrand may have a narrow peak, a kink or a pole, so that the range is cut there.

No set of nodes can be trusted to hit a narrow peak. But its formula gives it away: the peak lies
where the argument of some nonlinear operation is zero or nearest to zero, or where an exponent is
largest, and that argument varies slowly however narrow the peak is.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesinf.spec.expressions.complex_numbers import choose
from bayesinf.spec.expressions.expression import Constant, Expression, apply, placeholder
from bayesinf.spec.expressions.graph import (
    Opaque,
    drop_zeros,
    is_never_negative,
    is_zero,
    swapping,
    transform,
    walk,
)
from bayesinf.spec.expressions.integrand import Integrand, variable_in
from bayesinf.spec.expressions.shaping import expand_dims, ravel

_LINEAR = set("add multiply negative sum cumsum expand flatten take concatenate spread".split())
# These have no feature of their own where an argument is zero.
_PASSING = set("where choose lookup step integral abscissa gate wall sin cos".split())
_COMPARING = set("less less_equal equal not_equal maximum minimum logaddexp".split())
_EXPONENTIAL = set("exp exp2 exp10 expm1".split())
_BASES = {"exp": np.e, "exp2": 2.0, "exp10": 10.0}
_TINY, _LARGEST_EXPONENT = 1e-300, 700.0
# Following both signs of each square could double the cuts at every step.
_MOST_STEPS = 200


class Breakpoints(NamedTuple):
    """What the formula of an integrand says of its features.

    Attributes:
        cuts: Their places, as formulas of the parameters, each with a leading axis.
        signals: Functions of the variable whose minima mark those that have no formula.
    """

    cuts: list[Expression]
    signals: list[Expression]


def breakpoints_of(integrand: Integrand) -> Breakpoints:
    solver = _Solver(integrand)
    cuts: dict[bytes, Expression] = {}
    signals: dict[bytes, Expression] = {}
    for argument, target, signal in solver.conditions():
        roots, is_complete = solver.solve(argument, target)
        for root in roots:
            if (cut := _as_cut(root, integrand)) is not None:
                cuts[cut.digest] = cut
        if not is_complete and signal is not None:
            signals[signal.digest] = signal
    return Breakpoints(list(cuts.values()), list(signals.values()))


def _as_cut(root: Expression, integrand: Integrand) -> Expression | None:
    """The root with a leading axis of cuts, less those that are known to lie outside the range."""
    if not integrand.is_elementwise:
        root = ravel(root)[(..., *[None] * integrand.rank)]
    cut = expand_dims(root, tuple(range(1 + integrand.rank - root.ndim)))
    lower, upper = integrand.lower, integrand.upper
    inside = (cut > np.minimum(lower, upper)) & (cut < np.maximum(lower, upper))
    if isinstance(inside, Constant):
        is_used = inside.value.reshape(len(cut), -1).any(1)
        return cut[is_used] if is_used.any() else None
    if cut.size == 1 and any(root.digest == end.digest for end in (lower, upper)):
        return None
    return cut


class _Solver:
    """Solves argument = target for the variable, by undoing one operation after another."""

    def __init__(self, integrand: Integrand) -> None:
        self.integrand, variable = integrand, integrand.variable
        # Complex arithmetic leaves terms such as 0 * x. The variable must stay the same node.
        stand_in = placeholder(variable.digest.hex(), variable.shape)
        (hidden,) = transform([integrand.function], swapping(variable, stand_in))
        (bare,) = transform(transform([hidden], drop_zeros), swapping(stand_in, variable))
        self.nodes = walk(bare)
        self.varying = {variable.digest}
        self.bound = {
            variable_in(n.children[1]).digest for n in self.nodes if isinstance(n, Opaque)
        }
        self._mark(bare)
        self.is_positive = is_never_negative(integrand.lower) and is_never_negative(integrand.upper)

    def _mark(self, root: Expression) -> None:
        """Note which nodes depend on this variable, and which on that of an inner integral."""
        for node in walk(root):
            for marked in self.varying, self.bound:
                if any(child.digest in marked for child in node.children):
                    marked.add(node.digest)

    def conditions(self) -> Iterator[tuple[Expression, Expression, Expression | None]]:
        """Each argument and its target, and the signal to search if they cannot be solved."""
        zero = Constant(0.0)
        for node in self.nodes:
            if node.digest not in self.varying or node.op in _LINEAR or node.op in _PASSING:
                continue
            arguments = list(node.children[1:] if node.op == "divide" else node.children)
            if node.op in _COMPARING:
                arguments = [apply("add", arguments[0], -arguments[1])]
                self._mark(arguments[0])
            for argument in arguments:
                if argument.digest not in self.varying or argument.digest in self.bound:
                    continue
                if node.op == "searchsorted":
                    yield argument, node.children[0][(..., *[None] * self.integrand.rank)], None
                else:
                    yield argument, zero, -argument if node.op in _EXPONENTIAL else abs(argument)

    def solve(self, argument: Expression, target: Expression) -> tuple[list[Expression], bool]:
        """The roots that were found, and whether every operation on the way could be undone.

        A root that does not exist for some parameters becomes another finite number. A needless
        cut does no harm, where a NaN would.
        """
        roots, pending, is_complete = [], [(argument, target)], True
        for _ in range(_MOST_STEPS):
            if not pending:
                break
            node, target = pending.pop()
            if node.digest == self.integrand.variable.digest:
                roots.append(target)
            else:
                steps, is_undone = self._undo(node, target)
                pending, is_complete = pending + steps, is_complete and is_undone
        return roots, is_complete and not pending

    def _undo(
        self, node: Expression, target: Expression
    ) -> tuple[list[tuple[Expression, Expression]], bool]:
        varying = [child for child in node.children if child.digest in self.varying]
        fixed = [child for child in node.children if child.digest not in self.varying]
        child, op = varying[0], node.op
        if op == "multiply" and is_zero(target):
            return [(factor, target) for factor in varying], len({v.digest for v in varying}) == 1
        if op == "multiply" and len(varying) == 2 and child.digest == varying[1].digest:
            op, target = "square", _over(target, apply("multiply", 1.0, *fixed))
        elif len(varying) > 1:
            return [], False
        if not self.integrand.is_elementwise:
            try:
                np.broadcast_shapes(target.shape, *(other.shape for other in fixed))
            except ValueError:
                return [], False
        is_first = child is node.children[0]
        match op:
            case "add":
                rest = apply("add", *fixed) if len(fixed) > 1 else fixed[0]
                if is_zero(target) and is_never_negative(rest) and is_never_negative(child):
                    return [], self.solve(child, target)[1]
                return [(child, -rest if is_zero(target) else target - rest)], True
            case "multiply":
                return [(child, _over(target, apply("multiply", 1.0, *fixed)))], True
            case "divide" if is_first:
                return [(child, target if is_zero(target) else target * fixed[0])], True
            case "divide":
                return [] if is_zero(target) else [(child, _over(fixed[0], target))], True
            case "negative":
                return [(child, target if is_zero(target) else -target)], True
            case "expand" | "spread" | "maximum" | "minimum":
                return [(child, target)] if is_first or op != "spread" else [], True
            case "square" | "absolute":
                size = np.sqrt(abs(target)) if op == "square" else abs(target)
                is_signed = not is_zero(size) and not (
                    self.is_positive and child.digest == self.integrand.variable.digest
                )
                return [(child, size), (child, -size)][: 1 + is_signed], True
            case "sqrt":
                return [(child, target**2)], True
            case "power" if is_first:
                size = np.log(np.maximum(abs(target), _TINY))
                return [(child, target if is_zero(target) else _exp(_over(size, fixed[0])))], True
            case "log" | "log2" | "log10":
                return [(child, _exp(target / getattr(np, op)(np.e)))], True
            case "exp" | "exp2" | "exp10":
                size = np.log(np.maximum(abs(target), _TINY)) / np.log(_BASES[op])
                return [] if is_zero(target) else [(child, size)], True
        return [], False


def _over(a: Expression, b: Expression) -> Expression:
    return a / choose(b == 0, 1.0, b)


def _exp(a: Expression) -> Expression:
    return np.exp(np.minimum(a, _LARGEST_EXPONENT))
