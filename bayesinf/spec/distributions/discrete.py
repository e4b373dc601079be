"""A prior on a list of values."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Shape, frozen, read, require
from bayesinf.spec.axes import meet
from bayesinf.spec.component import ADDED, component
from bayesinf.spec.densities import wall
from bayesinf.spec.distributions.base import Distribution
from bayesinf.spec.expressions.expression import Constant, Expression, Operand, apply, as_expression
from bayesinf.spec.expressions.shaping import concatenate, gather, total

#: Probabilities may miss a sum of 1 by this much, as 0.333 three times does.
_SUM_TOLERANCE = 2e-3


def as_key(value: float) -> float:
    """A value as users would write it for a key: 3, not 3.0."""
    return int(value) if float(value).is_integer() and abs(value) < 1e15 else float(value)


@component
class Discrete(Distribution):
    """One of several numbers: an unknown bin, or a mass hypothesis. A fit sums it out exactly.

    Args:
        values: The possible values.
        probabilities: Their probabilities, which may be expressions. They are equal by default.
    """

    values: Any
    weights: Operand
    #: From `as_prior`: a row of the values, and then each batch's relative deviation at each.
    deviations: Any = field(default=None, kw_only=True, metadata=ADDED)
    is_discrete = True
    heavy_tailed = False

    def __init__(self, values: Any, probabilities: Operand = None) -> None:
        if isinstance(values, Mapping) and probabilities is None:
            values, probabilities = list(values), list(values.values())
        reading = read(values, self._what("values"))
        reading.require_no_histogram(self._what("values"), "Give its .axes[0].centers")
        values = reading.plain(self._what("values"))
        if values.ndim != 1 or not len(values):
            raise SpecError(f"{self._what('values')} must be a list of numbers")
        equal = np.full(len(values), 1 / len(values))
        given = equal if probabilities is None else probabilities
        weights = as_expression(given, self._what("probabilities"))
        meet({"values": reading.axes, "probabilities": weights.axes}, self._what(""))
        if weights.shape != values.shape:
            raise SpecError(
                f"Discrete has {len(values)} values but probabilities of {weights.shape}"
            )
        order = np.argsort(values)
        self._set(deviations=None)
        self._set(values=frozen(values[order]), weights=gather(weights.with_axes(()), order))
        self.check()

    def check(self) -> None:
        super().check()
        require(np.isfinite(self.values), self.values, self._what("values"), "it must be finite")
        if len(repeated := self.values[1:][np.diff(self.values) == 0]):
            raise SpecError(f"{self._what('the value')} {repeated[0]:g} stands twice")
        if isinstance(self.weights, Constant):
            p = self.weights.value
            self._require("a probability", p.min(), p.min() >= 0, "it must not be negative")
            rule = "it must be 1; divide them by their sum"
            self._require(
                "the sum of the probabilities", p.sum(), abs(p.sum() - 1) < _SUM_TOLERANCE, rule
            )

    @property
    def probabilities(self) -> dict[float, float]:
        self.need_numbers("probabilities")
        return dict(zip(map(as_key, self.values), np.asarray(self._shares).tolist(), strict=True))

    @property
    def _shares(self) -> Any:
        return self.weights / total(self.weights)

    @property
    def support(self) -> tuple[Expression, Expression]:
        return Constant(self.values[0]), Constant(self.values[-1])

    @property
    def value_shape(self) -> Shape:
        return ()

    def log_density(self, x: Expression) -> Expression:
        index = np.maximum(apply("searchsorted", self.values, x) - 1, 0)
        share = apply("lookup", self._shares, index)
        return wall((apply("lookup", self.values, index) != x) | (share < 0), np.log(share))

    def cumulative(self, x: Expression) -> Expression:
        running = concatenate([np.zeros(1), self._shares.cumsum()])
        return apply("lookup", running, apply("searchsorted", self.values, x))

    def quantile(self, probability: Array) -> Array:
        running = np.cumsum(np.asarray(self._shares))[:-1]
        return self.values[np.searchsorted(running, probability, "right")]
