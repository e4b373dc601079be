"""A function of columns as a sum of products, so that its integral falls into simple ones.

Angular distributions and sums of amplitudes are linear in some functions of the columns alone.
Those are then integrated once, and not at each step of a fit.
"""

from collections.abc import Collection
from typing import NamedTuple

from bayesinf.spec.expressions.columns import stand_in
from bayesinf.spec.expressions.expression import Constant, Expression, apply
from bayesinf.spec.expressions.graph import walk

#: A part of a formula that would multiply out to more terms than this is left as it is.
_MOST_TERMS = 300
_HIGHEST_POWER = 8
_ONE = Constant(1.0)


class Monomial(NamedTuple):
    """A coefficient that is free of the columns, times factors that are not."""

    coefficient: Expression
    factors: tuple[Expression, ...]

    @property
    def function(self) -> Expression:
        return product(*self.factors)


def product(*factors: Expression) -> Expression:
    kept = [factor for factor in factors if factor.digest != _ONE.digest]
    return apply("multiply", *kept) if len(kept) > 1 else kept[0] if kept else _ONE


def separated(formula: Expression, columns: Collection[str], fully: bool) -> list[Monomial]:
    """The terms of a formula.

    Args:
        formula: A single number for each event.
        columns: The columns that are to be integrated.
        fully: Whether to take apart even a function of several columns that has no parameter.
    """
    own = {stand_in(column).digest for column in columns}
    reach: dict[bytes, frozenset[bytes]] = {}
    has_others, done = set[bytes](), dict[bytes, list[Monomial]]()
    for node in walk(formula):
        key, below = node.digest, [child.digest for child in node.children]
        reach[key] = frozenset({key} & own).union(*(reach[child] for child in below))
        is_other = node.op in ("parameter", "placeholder") and key not in own
        if is_other or has_others.intersection(below):
            has_others.add(key)
        if not reach[key]:
            done[key] = [Monomial(node, ())]
            continue
        is_mixed = key in has_others or (fully and len(reach[key]) > 1)
        terms = _terms(node, [done[child] for child in below]) if is_mixed else None
        done[key] = terms or [Monomial(_ONE, (node,))]
    return done[formula.digest]


def _terms(node: Expression, parts: list[list[Monomial]]) -> list[Monomial] | None:
    if node.shape:
        return None
    match node.op:
        case "add":
            return _collected([term for part in parts for term in part])
        case "negative":
            return [Monomial(-term.coefficient, term.factors) for term in parts[0]]
        case "multiply":
            return _multiplied(parts)
        case "square":
            return _multiplied(parts * 2)
        case "power" if isinstance(power := node.children[1], Constant):
            is_small = float(power) in range(1, _HIGHEST_POWER + 1)
            return _multiplied(parts[:1] * int(float(power))) if is_small else None
        case "divide":
            below = parts[1][0] if len(parts[1]) == 1 else Monomial(_ONE, node.children[1:])
            inverse = Monomial(1 / below.coefficient, tuple(1 / f for f in below.factors))
            return _multiplied([parts[0], [inverse]])
    return None


def _multiplied(parts: list[list[Monomial]]) -> list[Monomial] | None:
    found: list[Monomial] | None = parts[0]
    for part in parts[1:]:
        if found is None or len(found) * len(part) > 2 * _MOST_TERMS:
            return None
        pairs = [(a, b) for a in found for b in part]
        found = _collected(
            [
                Monomial(product(a.coefficient, b.coefficient), a.factors + b.factors)
                for a, b in pairs
            ]
        )
    return found


def _collected(terms: list[Monomial]) -> list[Monomial] | None:
    alike: dict[tuple[bytes, ...], list[Monomial]] = {}
    for term in terms:
        alike.setdefault(tuple(sorted(f.digest for f in term.factors)), []).append(term)
    if len(alike) > _MOST_TERMS:
        return None
    return [
        Monomial(apply("add", *(term.coefficient for term in group)), group[0].factors)
        for group in alike.values()
    ]
