"""Flat and power-law distributions, the ones that may be improper."""

from math import inf
from typing import ClassVar

import numpy as np

from bayesinf.spec.arrays import Array
from bayesinf.spec.component import component
from bayesinf.spec.densities import wall
from bayesinf.spec.distributions.base import Bounded, is_open
from bayesinf.spec.expressions.expression import Constant, Expression, Operand
from bayesinf.spec.expressions.formulas import log_exprel


class _Level(Bounded):
    index: ClassVar[Expression] = Constant(0.0)

    @property
    def improper_ends(self) -> tuple[bool, bool]:
        return is_open(self.lower), is_open(self.upper)

    def log_density(self, x: Expression) -> Expression:
        zeros = Constant(np.zeros(x.shape))
        if not self.is_proper:
            return zeros
        return wall(self.upper <= self.lower, zeros - np.log(self.upper - self.lower))

    def log_probability(self, lower: Expression, upper: Expression) -> Expression:
        return np.log(upper - lower) + self.log_density(Constant(0.0))

    def quantile(self, probability: Array) -> Array:
        return self.lower.value + (self.upper.value - self.lower.value) * probability


@component
class Uniform(_Level):
    """Equal density between two finite bounds."""

    lower: Operand
    upper: Operand

    def check(self) -> None:
        super().check()
        rule = "it must be finite; bi.Flat allows an open end"
        self.require_numbers(rule, np.isfinite, "lower", "upper")


@component
class Flat(_Level):
    """Equal density everywhere between the bounds. With an open end it is improper, and 1."""

    lower: Operand = -inf
    upper: Operand = inf


class _Power(Bounded):
    index: Operand
    heavy_tailed = True
    full_support = (0.0, inf)

    def check(self) -> None:
        super().check()
        self.require_finite("index")
        self.require_numbers("it must not be negative", lambda v: v >= 0, "lower")

    @property
    def improper_ends(self) -> tuple[bool, bool]:
        if not isinstance(self.index, Constant):
            both = _is_zero(self.lower) and is_open(self.upper)
            return both, both
        return (
            _is_zero(self.lower) and bool((self.index.value <= -1).any()),
            is_open(self.upper) and bool((self.index.value >= -1).any()),
        )

    def _log_integral(self, lower: Expression, upper: Expression) -> Expression:
        power = self.index + 1
        if _is_zero(lower):
            return power * np.log(upper) - np.log(power)
        if is_open(upper):
            return power * np.log(lower) - np.log(-power)
        span = np.log1p((upper - lower) / lower)
        return power * np.log(lower) + np.log(span) + log_exprel(power * span)

    def _normalised(self, log_value: Expression) -> Expression:
        if not self.is_proper:
            return log_value
        beyond = self.upper <= self.lower
        if _is_zero(self.lower):
            beyond |= self.index <= -1
        if is_open(self.upper):
            beyond |= self.index >= -1
        return wall(beyond, log_value - self._log_integral(self.lower, self.upper))

    def log_density(self, x: Expression) -> Expression:
        return self._normalised(self.index * np.log(x))

    def log_probability(self, lower: Expression, upper: Expression) -> Expression:
        return self._normalised(self._log_integral(lower, upper))

    def quantile(self, probability: Array) -> Array:
        power = self.index.value + 1
        with np.errstate(all="ignore"):
            low, high = np.log(self.lower.value), np.log(self.upper.value)
            below, above = np.log(probability), np.log1p(-probability)
            general = np.logaddexp(above + power * low, below + power * high) / power
            return np.exp(np.where(power == 0, low + probability * (high - low), general))


@component
class PowerLaw(_Power):
    """Density x**index for positive x. It is improper where its integral diverges."""

    index: Operand
    lower: Operand = 0.0
    upper: Operand = inf


@component
class LogUniform(_Power):
    """Density 1/x, Jeffreys's prior for a scale. It is improper from 0 or with no upper end."""

    index: ClassVar[Operand] = Constant(-1.0)  # type: ignore[misc]
    lower: Operand = 0.0
    upper: Operand = inf


def _is_zero(bound: Expression) -> bool:
    return isinstance(bound, Constant) and bool((bound.value == 0).any())
