"""Values that lie on a circle, and the expressions that have such values."""

from math import isclose
from typing import Any, NamedTuple

import numpy as np

from bayesinf.spec.expressions.expression import Constant, Expression
from bayesinf.spec.expressions.graph import walk

_REARRANGING = ("take", "expand", "flatten")


class Circle(NamedTuple):
    """The values from `lower` up to `lower + period`, where they begin again."""

    lower: float
    period: float

    def wrapped(self, x: Any) -> Any:
        """The same angles, within the range."""
        return self.lower + (x - self.lower) % self.period


def short_way(difference: Any, period: float) -> Any:
    """A difference of angles, taken the short way round."""
    return difference - period * np.rint(difference / period)


def circle_of(root: Expression) -> Circle | None:
    """The circle of an angle, of a fixed multiple of one, or of a sum that holds such terms."""
    found: dict[bytes, Circle | None] = {}
    for node in walk(root):
        if node.op == "parameter":
            found[node.digest] = getattr(node, "prior").circle  # noqa: B009
        elif any(circles := [found.get(child.digest) for child in node.children]):
            found[node.digest] = _after(node, circles)
    return found.get(root.digest)


def _after(node: Expression, circles: list[Circle | None]) -> Circle | None:
    """The circle of an operation, from those of its children."""
    first, *others = angles = [circle for circle in circles if circle]
    rest = [child for child, circle in zip(node.children, circles, strict=True) if not circle]
    if node.op in _REARRANGING:
        return circles[0]
    if node.op == "concatenate":
        return first if not rest and all(isclose(c.period, first.period) for c in others) else None
    if node.op == "add" and not others:
        return Circle(first.lower + sum(_number(term) or 0 for term in rest), first.period)
    if node.op in ("add", "sum"):
        period = min(circle.period for circle in angles)
        turns = [circle.period / period for circle in angles]
        return Circle(-period / 2, period) if all(isclose(n, round(n)) for n in turns) else None
    is_scaled = node.op in ("negative", "multiply") or (node.op == "divide" and circles[0])
    factors = [_number(factor) or 0 for factor in rest]
    if not is_scaled or others or not all(factors):
        return None
    scale = -1 if node.op == "negative" else float(np.prod(factors))
    scale = 1 / scale if node.op == "divide" else scale
    ends = scale * first.lower, scale * (first.lower + first.period)
    return Circle(min(ends), abs(scale) * first.period)


def _number(node: Expression) -> float | None:
    """The one value of a constant whose elements are all alike."""
    if not isinstance(node, Constant) or len(values := np.unique(node.value)) != 1:
        return None
    return float(values[0]) if np.isfinite(values[0]) else None
