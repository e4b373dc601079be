"""Systematic uncertainties: expressions driven by a unit normal pull that bears their name."""

from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import check_name, require
from bayesinf.spec.distributions.continuous import Normal
from bayesinf.spec.expressions.expression import Constant, Expression, Operand, apply, as_expression
from bayesinf.spec.parameter import Parameter

UNIT_NORMAL = Normal(0, 1)
OFFSETS = ("offset", "offset_two_sided")
NORMALISATIONS = ("normalisation", "normalisation_two_sided")


class _Systematic(Expression):
    __slots__ = ()

    def __init__(self, op: str, name: str, *sizes: Expression) -> None:
        node = apply(op, Parameter(name, UNIT_NORMAL), *sizes)
        super().__init__(op, node.children, node.shape)
        self._set(axes=node.axes)

    @property
    def name(self) -> str:
        return self.children[0].static[0]

    def _size(self, name: str, argument: str, value: Operand, above: float, rule: str) -> Any:
        what = f"{type(self).__name__} {check_name(name, type(self).__name__)!r}: {argument}"
        size = as_expression(value, what)
        if isinstance(size, Constant):
            require(np.isfinite(size.value), size.value, what, "it must be finite")
            require(size.value > above, size.value, what, rule)
        return size


class Offset(_Systematic):
    """An additive systematic shift. Add it to a prediction.

    Args:
        name: The source. The same name anywhere in a model is the same source.
        shifts: The signed shift of each point at +1 sigma; at -1 sigma it is the opposite.
        up: The signed shifts at +1 sigma, for a two-sided source.
        down: The signed shifts at -1 sigma. The two sides join as in HistFactory's code 4p.
    """

    __slots__ = ()

    def __init__(
        self, name: str, shifts: Operand = None, *, up: Operand = None, down: Operand = None
    ) -> None:
        check_name(name, "Offset")
        given = _given(shifts=shifts, up=up, down=down)
        if list(given) not in (["shifts"], ["up", "down"]):
            raise SpecError(f"Offset {name!r} takes either its shifts, or both up= and down=")
        sizes = [self._size(name, key, value, -np.inf, "") for key, value in given.items()]
        super().__init__(OFFSETS[len(sizes) - 1], name, *sizes)


class Normalisation(_Systematic):
    """A lognormal scale uncertainty. Multiply a prediction by it, and never the data.

    Args:
        name: The source. The same name anywhere in a model is the same source.
        fraction: The relative size: 0.05 gives the factor 1.05**pull.
        up: The signed relative change at +1 sigma, such as 0.2, for a two-sided source.
        down: The signed relative change at -1 sigma, such as -0.1. The two sides join as in
            HistFactory's code 4.
        factor: The factor at +1 sigma: 1.5 gives 1.5**pull.
    """

    __slots__ = ()

    def __init__(
        self,
        name: str,
        fraction: Operand = None,
        *,
        up: Operand = None,
        down: Operand = None,
        factor: Operand = None,
    ) -> None:
        given = _given(fraction=fraction, up=up, down=down, factor=factor)
        if list(given) not in (["fraction"], ["factor"], ["up", "down"]):
            raise SpecError(
                f"Normalisation {name!r} takes one of: a fraction, factor=, or both up= and down="
            )
        if factor is not None:
            factors = [self._size(name, "factor", factor, 0, "it must be positive")]
        else:
            rule = "it must exceed -1, or the prediction would vanish"
            factors = [1 + self._size(name, key, value, -1, rule) for key, value in given.items()]
        if fraction is not None and isinstance(factors[0], Constant):
            size = factors[0].value - 1
            rule = "a fraction must be below 1: write 0.05 for 5 %, or factor=1.5 for a factor"
            require(size < 1, size, f"Normalisation {name!r}: fraction", rule)
        super().__init__(NORMALISATIONS[len(factors) - 1], name, *factors)


def without_systematics(prediction: Expression) -> Expression:
    """What is left once the offsets and normalisations around a prediction are taken off."""
    while prediction.op in ("add", "multiply"):
        rest = [part for part in prediction.children if part.op not in OFFSETS + NORMALISATIONS]
        if len(rest) != 1:
            break
        prediction = rest[0]
    return prediction


def _given(**arguments: Operand) -> dict[str, Operand]:
    return {key: value for key, value in arguments.items() if value is not None}
