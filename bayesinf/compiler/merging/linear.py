"""Reading an array expression as a sum of (one number that varies) times (a fixed array)."""

from dataclasses import dataclass, field

import numpy as np

from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.expression import Constant, Expression, apply
from bayesinf.spec.expressions.graph import names, postorder

ONE = Constant(1.0)
# A product is multiplied out only into this many terms.
_MOST_TERMS = 200


@dataclass
class Expansion:
    """sum(coefficient * array) + sum(rest). The coefficient of the constant term is ONE."""

    terms: dict[bytes, tuple[Expression, Array]] = field(default_factory=dict)
    rest: list[Expression] = field(default_factory=list)

    def add(self, coefficient: Expression, array: Array) -> None:
        _, before = self.terms.get(coefficient.digest, (None, 0.0))
        self.terms[coefficient.digest] = coefficient, before + array


def _operands(node: Expression) -> tuple[Expression, ...]:
    if node.op in ("add", "multiply", "negative", "offset"):
        return node.children
    if node.op == "divide" and (not node.children[1].shape or node.children[1].op == "constant"):
        # A reciprocal is a coefficient as it stands, or it would be its own operand.
        is_reciprocal = node.children[0].digest == ONE.digest
        return () if is_reciprocal else (node.children[0], 1 / node.children[1])
    return ()


def expand(root: Expression) -> Expansion:
    done: dict[bytes, Expansion] = {}
    for node in postorder([root], _operands, lambda node: node.digest):
        parts, found = [done[operand.digest] for operand in _operands(node)], Expansion()
        if node.op == "negative":
            parts.append(Expansion({ONE.digest: (ONE, np.array(-1.0))}))
        if isinstance(node, Constant):
            found.add(ONE, node.value)
        elif node.op == "add":
            for part in parts:
                found.rest += part.rest
                for term in part.terms.values():
                    found.add(*term)
        elif parts and (product := _product(parts)) is not None:
            found = product
        elif not node.shape:
            found.add(node, np.array(1.0))
        elif _is_design(node):
            for i, column in enumerate(np.asarray(node.children[0]).T):
                found.add(node.children[1][i], column)
        else:
            found.rest.append(node)
        done[node.digest] = found if len(found.rest) <= _MOST_TERMS else Expansion(rest=[node])
    return done[root.digest]


def _is_design(node: Expression) -> bool:
    if node.op != "matvec" or node.ndim != 1:
        return False
    return node.children[0].op == "constant" and node.children[1].size <= _MOST_TERMS


def _product(parts: list[Expansion]) -> Expansion | None:
    result = parts[0]
    for part in parts[1:]:
        if result.terms.keys() == {ONE.digest} and not result.rest:
            result, part = part, result
        is_fixed = part.terms.keys() == {ONE.digest} and not part.rest
        many = len(result.terms) * len(part.terms) > _MOST_TERMS
        if not is_fixed and (result.rest or part.rest or many):
            return None
        new = Expansion(rest=[item * part.terms[ONE.digest][1] for item in result.rest])
        for a, u in result.terms.values():
            for b, v in part.terms.values():
                new.add(b if a is ONE else a if b is ONE else a * b, u * v)
        result = new
    return result


def slope_in(root: Expression, name: str) -> Expression | None:
    """The derivative by the named array, if `root` is a straight line in it, point by point."""
    slopes: dict[bytes, Expression] = {}
    for node in postorder([root], lambda node: node.children, lambda node: node.digest):
        varying = [i for i, child in enumerate(node.children) if child.digest in slopes]
        inner = [slopes.get(child.digest, child) for child in node.children]
        if node.op == "placeholder" and name in names(node):
            slopes[node.digest] = ONE
        elif node.op == "add" and varying:
            slopes[node.digest] = apply("add", *(inner[i] for i in varying))
        elif varying:
            is_product = node.op in ("multiply", "negative", "offset") and len(varying) == 1
            if not (is_product or (node.op == "divide" and varying == [0])):
                return None
            slopes[node.digest] = node.rebuild(inner)
    return slopes.get(root.digest, Constant(0.0))
