"""The bases of the families that take `lower=` and `upper=`, and are renormalised between them."""

from dataclasses import field
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array
from bayesinf.spec.component import component
from bayesinf.spec.densities import wall
from bayesinf.spec.distributions.base import Bounded, is_open
from bayesinf.spec.distributions.bisection import invert_table
from bayesinf.spec.expressions.expression import Constant, Expression, Operand
from bayesinf.spec.expressions.formulas import log_difference
from bayesinf.spec.expressions.tracing import where


@component
class Truncated(Bounded):
    """A family that `lower=` and `upper=` cut and renormalise.

    A subclass gives its log density, the logs of its two tails, and their inverse.
    """

    lower: Operand = field(default=-inf, kw_only=True)
    upper: Operand = field(default=inf, kw_only=True)

    def log_shape(self, x: Expression) -> Expression:
        raise NotImplementedError

    def log_tail(self, x: Expression, upper: bool) -> Expression:
        raise NotImplementedError

    def invert_tail(self, log_probability: Array, upper: bool) -> Any:
        raise NotImplementedError

    def log_mass(self, lower: Expression, upper: Expression) -> Expression:
        """The mass between two limits before truncation, from the nearer tail."""
        from_start, to_end = (
            isinstance(limit, Constant) and bool((limit.value == end).all())
            for limit, end in zip((lower, upper), self.full_support, strict=True)
        )
        if from_start:
            return Constant(0.0) if to_end else self.log_tail(upper, False)
        return self.log_tail(lower, True) if to_end else self.log_between(lower, upper)

    def log_between(self, lower: Expression, upper: Expression) -> Expression:
        above = self.log_tail(lower, True)
        return where(
            above < np.log(0.5),
            log_difference(above, self.log_tail(upper, True)),
            log_difference(self.log_tail(upper, False), self.log_tail(lower, False)),
        )

    def log_normaliser(self) -> Expression:
        mass = self.log_mass(*self.support)
        if isinstance(mass, Constant) and not np.isfinite(mass.value).all():
            raise SpecError(f"{self} has no probability between its bounds; widen them")
        return mass

    def log_density(self, x: Expression) -> Expression:
        lower, upper = self.support
        density = self.log_shape(x) - self.log_normaliser()
        return density if is_open(lower) or is_open(upper) else wall(upper <= lower, density)

    def log_probability(self, lower: Expression, upper: Expression) -> Expression:
        return self.log_mass(lower, upper) - self.log_normaliser()

    @cached_property
    def _log_pieces(self) -> list[Array]:
        """The family's mass below the bounds, between them and above them."""
        lower, upper = self.support
        pieces = self.log_tail(lower, False), self.log_normaliser(), self.log_tail(upper, True)
        return [np.asarray(piece) for piece in pieces]

    def quantile(self, probability: Array) -> Array:
        (lower, upper), (before, mass, after) = self.support, self._log_pieces
        with np.errstate(all="ignore"):
            below = np.logaddexp(before, mass + np.log(probability))
            above = np.logaddexp(after, mass + np.log1p(-probability))
            x = np.where(
                below < above, self.invert_tail(below, False), self.invert_tail(above, True)
            )
        return np.clip(x, np.asarray(lower), np.asarray(upper))


class Uninverted(Truncated):
    """A shape whose quantiles have no formula. Subclasses give `log_mass`, in any scale."""

    can_join = False

    def centre_and_width(self) -> tuple[float, float]:
        ends = [float(end) for end in self.support if not is_open(end)]
        return (float(np.mean(ends)), float(np.ptp(ends)) or 1.0) if ends else (0.0, 1.0)

    def quantile(self, probability: Array) -> Array:
        if self.value_shape:
            raise SpecError(f"{type(self).__name__} can be drawn from only with single arguments")
        ends = np.array([float(end) for end in self.support])
        return invert_table(self.cdf, probability, ends, *self.centre_and_width())


class Signed(Uninverted):
    """A formula that may dip below zero. Subclasses give its `height` and its `log_mass`.

    Alone, it has zero likelihood where it is negative. In a spectrum other terms may make up for
    it, so there it is used with its sign.
    """

    has_gaps = True
    may_be_negative = True

    def height(self, x: Expression) -> Expression:
        raise NotImplementedError

    def signed_density(self, x: Expression) -> Expression:
        return self.height(x) * np.exp(-self.log_normaliser())

    def log_shape(self, x: Expression) -> Expression:
        value = self.height(x)
        return wall(value < 0, np.log(abs(value)))
