"""What every distribution offers, and truncation."""

from collections.abc import Callable
from dataclasses import field
from functools import cached_property
from math import inf, prod
from typing import Any, ClassVar, Self

import numpy as np

from bayesinf.errors import ImproperError, SpecError
from bayesinf.spec.arrays import MOST_ELEMENTS, Array, Shape, is_whole
from bayesinf.spec.axes import fitted, meet
from bayesinf.spec.circles import Circle
from bayesinf.spec.component import Component, component
from bayesinf.spec.densities import wall
from bayesinf.spec.distributions.bisection import bisect, invert_table
from bayesinf.spec.distributions.plotting import figure
from bayesinf.spec.expressions.columns import refuse_columns
from bayesinf.spec.expressions.expression import Constant, Expression, Operand, apply, as_expression
from bayesinf.spec.expressions.formulas import log_difference
from bayesinf.spec.expressions.quadrature import integral
from bayesinf.spec.expressions.tracing import where
from bayesinf.spec.spectrum import Spectrum, is_shape

# Stands in for an open end, since the gradient of an infinite limit is NaN.
_FAR = 1e100


def finite(limit: Expression) -> Any:
    return np.clip(limit, -_FAR, _FAR) if isinstance(limit, Constant) else limit


def is_open(end: Expression) -> bool:
    return isinstance(end, Constant) and bool(np.isinf(end.value).all())


class Distribution(Component):
    """A normalised density, whose arguments may be expressions.

    A subclass declares each argument as a field of type `bi.Expression`, and defines
    `log_density` and `cumulative`, and `bounds` if it has any.
    """

    # Makes NumPy and expressions leave `yield * distribution` to us.
    __array_ufunc__: ClassVar[None] = None

    takes_columns = True
    #: The density may fall as a power, so that a mean or a variance may not exist.
    heavy_tailed: ClassVar[bool] = True
    #: Priors of this family can be joined into one that has arrays for arguments.
    can_join: ClassVar[bool] = True
    #: The density may vanish within the support.
    has_gaps: ClassVar[bool] = False
    #: It is made of parts, of which a sample or a table of quantiles could miss one.
    has_parts: ClassVar[bool] = False
    #: It takes only separate values.
    is_discrete: ClassVar[bool] = False
    #: Its formula may dip below zero; `signed_density` then shows it.
    may_be_negative: ClassVar[bool] = False
    #: The number of trailing axes that make up one draw.
    event_ndim: ClassVar[int] = 0

    @property
    def bounds(self) -> tuple[Operand, Operand]:
        """The lowest and the highest value, as numbers or expressions."""
        return -inf, inf

    @property
    def support(self) -> tuple[Expression, Expression]:
        lower, upper = (as_expression(end, self._what("bounds")) for end in self.bounds)
        return lower, upper

    @property
    def value_shape(self) -> Shape:
        return self._common_shape(
            **{k: v.shape for k, v in self.arguments.items() if isinstance(v, Expression)}
        )

    @property
    def improper_ends(self) -> tuple[bool, bool]:
        """Whether the integral diverges at the lower end, and at the upper end."""
        return False, False

    @property
    def is_proper(self) -> bool:
        return not any(self.improper_ends)

    @property
    def peak(self) -> Expression | None:
        """Where the density peaks before any truncation. A value at or past a bound is no peak."""
        return None

    def landmarks(self, levels: Array) -> Array:
        """The quantiles of each of its parts. The arguments must be numbers."""
        return self.quantile(levels)

    @property
    def circle(self) -> Circle | None:
        """The circle, if it is the distribution of an angle."""
        return None

    @property
    def first_cut(self) -> float:
        """Where its circle is cut until the posterior is known."""
        raise NotImplementedError

    def unrolled(self, cut: Array) -> "Distribution":
        """The same density on a line, over the one turn that begins at a cut."""
        raise NotImplementedError

    def log_density(self, x: Expression) -> Expression:
        """The log density of an x that is known to lie within the support."""
        raise self._undefined("log_density", "every distribution needs")

    def _formula(self) -> Expression:
        density = self._elementwise(self.log_density, (2, *self.value_shape), self.event_ndim)
        return apply("add", density.sum(), *(end.sum() for end in self.support))

    def log_density_anywhere(self, x: Expression) -> Expression:
        lower, upper = self.support
        x = self.circle.wrapped(x) if self.circle else x
        outside = (x < lower) | (x > upper)
        return wall(np.max(outside, -1) if self.event_ndim else outside, self.log_density(x))

    def log_probability(self, lower: Expression, upper: Expression) -> Expression:
        """ln P(lower < x < upper), for limits within the support. Accurate far in a tail."""
        if not self._overrides(Distribution, "cumulative"):
            raise self._undefined("cumulative", "is needed for a cdf, a draw or a range")
        start, end = self.support
        # The formula need not hold at the very ends, least of all at infinite ones.
        below = 0.0 if lower.digest == start.digest else self._between_ends(lower)
        above = 1.0 if upper.digest == end.digest else self._between_ends(upper)
        return np.log(as_expression(above - below))

    def _between_ends(self, x: Expression) -> Expression:
        lower, upper = self.support
        inside = self.cumulative(np.clip(x, lower, upper))
        at_end = self.cumulative(lower) if self.is_discrete else 0.0
        return where(x >= upper, 1.0, where(x > lower, inside, where(x == lower, at_end, 0.0)))

    def quantile(self, probability: Array) -> Array:
        """The values that uniform random numbers stand for. The arguments must be numbers."""
        found = bisect(self.cdf, probability, self.value_shape)
        return np.clip(found, *(np.asarray(end) for end in self.support))

    def cumulative(self, x: Expression) -> Expression:
        """The probability of a value no larger than an x that lies within the support."""
        return np.exp(self.log_probability(self.support[0], x))

    def logpdf(self, x: Any) -> Any:
        """The log density at x: an expression if x or an argument holds parameters."""
        return self._at_points(x, self.log_density_anywhere)

    def pdf(self, x: Any) -> Any:
        """The density at x: an expression if x or an argument holds parameters."""
        return np.exp(self.logpdf(x))

    def cdf(self, x: Any) -> Any:
        """The probability of a value no larger than x: an expression where `pdf` gives one."""
        self._need_proper("cdf")
        return self._at_points(x, self._between_ends)

    def _at_points(self, given: Any, function: Callable[[Expression], Expression]) -> Any:
        x = as_expression(given, self._what("x"))
        if isinstance(x, Constant) and self.is_numeric:
            refuse_columns(str(type(self).__name__), *self.expressions)
        axes = meet({"x": x.axes, "the distribution": self.axes}, self._what(""))
        self._common_shape(x=x.shape, arguments=self.value_shape)
        axes = axes[: len(axes) - self.event_ndim]
        if (
            x.shape[x.ndim - self.event_ndim :]
            != self.value_shape[len(self.value_shape) - self.event_ndim :]
        ):
            raise SpecError(f"{self._what('x')} must end in the shape {self.value_shape}")
        found = as_expression(function(x.with_axes(())))
        if not isinstance(x, Constant) or not self.is_numeric:
            if isinstance(x, Constant):
                self._require("x", x, ~np.isnan(x.value), "it must be given")
            return found.with_axes(fitted(axes, found.shape))
        missing = np.isnan(x.value).any(-1) if self.event_ndim else np.isnan(x.value)
        return np.where(missing, np.nan, np.asarray(found))[()]

    def draw(self, n: int, seed: Any = None) -> Array:
        """n independent draws, along the first axis."""
        self.need_numbers("draw", proper=True)
        if not is_whole(n) or not 0 <= n * prod(self.value_shape) <= MOST_ELEMENTS:
            raise SpecError(
                f"draw needs a whole number of draws up to {MOST_ELEMENTS:,}, not {n!r}"
            )
        is_source = isinstance(seed, np.random.Generator | np.random.SeedSequence | None)
        parts = seed if isinstance(seed, list | tuple) else [seed]
        if not is_source and not all(is_whole(part) and part >= 0 for part in parts):
            raise SpecError(f"seed must be a whole number from 0, or None, not {seed!r}")
        rng = np.random.default_rng(seed)
        return np.asarray(self.quantile(rng.random((n, *self.value_shape))))

    def within(self, lower: float, upper: float) -> "Distribution":
        """The same shape, cut to a range and normalised in it."""
        if (lower, upper) == (-inf, inf):
            return self
        start, end = self.support
        start = start if lower == -inf else np.maximum(start, lower)
        return _Cut(self, start, end if upper == inf else np.minimum(end, upper))

    @property
    def jumps(self) -> list[float]:
        """The fixed places where the density is not smooth."""
        return [float(end) for end in self.support if isinstance(end, Constant)]

    def bin_probabilities(self, lower: Expression, upper: Expression) -> Expression:
        """The probabilities of bins that together fill the support."""
        return np.exp(self.log_probability(lower, upper))

    def height(self, x: Expression) -> Expression:
        """The density within the support, in any scale that is cheap, and with its sign."""
        return np.exp(self.log_density(x))

    def centre_and_width(self) -> tuple[float, float]:
        """Where the bulk lies. The arguments must be numbers."""
        first, middle, third = self.quantile(np.array([0.25, 0.5, 0.75]))
        return middle, third - first

    def __mul__(self, other: Any) -> Any:
        """With a yield, a spectrum. With another shape, such as an acceptance, their product."""
        if isinstance(other, Distribution):
            return _Multiplied((Spectrum.of(self).shapes[0], Spectrum.of(other).shapes[0]))
        return other * self if is_shape(other) else Spectrum.of(self) * other

    def __add__(self, other: Any) -> Spectrum:
        return Spectrum.of(self) + other

    __rmul__, __radd__ = __mul__, __add__

    def binned(self, edges: Any) -> Expression:
        """The probability of each bin, normalised over all of them."""
        return Spectrum.of(self).binned(edges)

    def plot(self, ax: Any = None, label: str | None = None) -> Any:
        """The density, as a matplotlib figure. `label` names it in the legend."""
        return figure(self, ax, label)

    def brief(self, longest: int) -> str:
        return text if len(text := str(self)) <= longest else f"{text.partition('(')[0]}(...)"

    def need_numbers(self, method: str, proper: bool = False) -> None:
        if not self.is_numeric:
            raise SpecError(f"{self}.{method} needs numbers for arguments, not parameters")
        refuse_columns(type(self).__name__, *self.expressions)
        if proper:
            self._need_proper(method)

    def _need_proper(self, method: str) -> None:
        if not self.is_proper:
            raise ImproperError(f"{self} is improper, so it has no {method}; give it both bounds")


class Bounded(Distribution):
    """A distribution of one continuous variable, with arguments `lower` and `upper`."""

    lower: Operand
    upper: Operand
    #: The support before truncation.
    full_support: ClassVar[tuple[float, float]] = (-inf, inf)
    heavy_tailed = False

    def within(self, lower: float, upper: float) -> Self:
        return self.replace(
            lower=self.lower if lower == -inf else np.maximum(self.lower, lower),
            upper=self.upper if upper == inf else np.minimum(self.upper, upper),
        )

    @property
    def support(self) -> tuple[Expression, Expression]:
        low, high = self.full_support
        return (
            self.lower if low == -inf else np.maximum(self.lower, low),
            self.upper if high == inf else np.minimum(self.upper, high),
        )

    def check(self) -> None:
        super().check()
        _ = self.value_shape
        for name in ("lower", "upper"):
            self.require_numbers(
                "an array of bounds must be all finite or all infinite; use two parameters",
                lambda bound: np.isfinite(bound) | np.isinf(bound).all(),
                name,
            )
        lower, upper = self.support
        if isinstance(lower, Constant) and isinstance(upper, Constant):
            rule = f"it must lie below the upper end, {upper}"
            self._require("lower", lower, lower.value < upper.value, rule)


@component
class _Cut(Bounded):
    """A distribution that has no `lower=` and `upper=` of its own, cut to a range."""

    whole: Distribution
    lower: Operand
    upper: Operand

    @property
    def peak(self) -> Expression | None:
        return self.whole.peak

    @property
    def jumps(self) -> list[float]:
        return [*super().jumps, *self.whole.jumps]

    @property
    def _log_mass(self) -> Expression:
        return self.whole.log_probability(*self.support)

    def log_density(self, x: Expression) -> Expression:
        return self.whole.log_density(x) - self._log_mass

    def log_probability(self, lower: Expression, upper: Expression) -> Expression:
        return self.whole.log_probability(lower, upper) - self._log_mass

    def quantile(self, probability: Array) -> Array:
        below, above = (self.whole.cdf(end) for end in self.support)
        found = self.whole.quantile(below + (above - below) * probability)
        return np.clip(np.asarray(found), self.lower.value, self.upper.value)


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


@component
class _Multiplied(Uninverted):
    """The product of shapes, normalised by quadrature."""

    factors: tuple[Distribution, ...]
    has_gaps = True
    may_be_negative = True

    @property
    def support(self) -> tuple[Expression, Expression]:
        lower, upper = self.lower, self.upper
        for start, end in (factor.support for factor in self.factors):
            lower = (
                lower if is_open(start) else start if is_open(lower) else np.maximum(lower, start)
            )
            upper = upper if is_open(end) else end if is_open(upper) else np.minimum(upper, end)
        return lower, upper

    @property
    def peak(self) -> Expression | None:
        return next((f.peak for f in self.factors if f.peak is not None), None)

    @property
    def jumps(self) -> list[float]:
        return [*super().jumps, *(jump for factor in self.factors for jump in factor.jumps)]

    def centre_and_width(self) -> tuple[float, float]:
        bulks = [factor.centre_and_width() for factor in self.factors if factor.is_proper]
        return min(bulks, key=lambda bulk: bulk[1], default=super().centre_and_width())

    def within(self, lower: float, upper: float) -> Self:
        return self.replace(factors=tuple(f.within(lower, upper) for f in self.factors))

    def height(self, x: Expression) -> Expression:
        return apply("multiply", *(factor.height(x) for factor in self.factors))

    def signed_density(self, x: Expression) -> Expression:
        return self.height(x) * np.exp(-self.log_normaliser())

    def log_shape(self, x: Expression) -> Expression:
        value = self.height(x)
        return wall(value < 0, np.log(abs(value)))

    def log_mass(self, lower: Expression, upper: Expression) -> Expression:
        return np.log(np.maximum(integral(self.height, lower, upper), 0))

    def __repr__(self) -> str:
        return " * ".join(map(str, self.factors))
