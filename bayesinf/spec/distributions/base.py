"""What every distribution offers, and how any of them is cut to a range."""

from collections.abc import Callable
from functools import singledispatch
from math import inf, prod
from typing import Any, ClassVar, Self

import numpy as np

from bayesinf.errors import ImproperError, SpecError
from bayesinf.spec.arrays import MOST_ELEMENTS, OPEN_END, Array, Shape, is_whole
from bayesinf.spec.axes import fitted, meet
from bayesinf.spec.circles import Circle
from bayesinf.spec.component import Component, component
from bayesinf.spec.densities import wall
from bayesinf.spec.distributions.bisection import bisect
from bayesinf.spec.distributions.plotting import figure
from bayesinf.spec.expressions.columns import refuse_columns
from bayesinf.spec.expressions.expression import Constant, Expression, Operand, apply, as_expression
from bayesinf.spec.expressions.tracing import where
from bayesinf.spec.spectrum import Spectrum, is_shape


def finite(limit: Expression) -> Any:
    """The limit, with a huge number in place of infinity."""
    return np.clip(limit, -OPEN_END, OPEN_END) if isinstance(limit, Constant) else limit


def is_open(end: Expression) -> bool:
    """Whether this end of a range is infinite."""
    return isinstance(end, Constant) and bool(np.isinf(end.value).all())


@singledispatch
def multiply(first: Any, second: Any) -> Any:
    """The product of two shapes. `multiplied.py` registers it, since it has to import this file."""
    raise NotImplementedError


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
        """The angle at which a fit cuts its circle open, until the posterior shows a better one."""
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
        below = 0.0 if lower.digest == start.digest else self._cumulative_anywhere(lower)
        above = 1.0 if upper.digest == end.digest else self._cumulative_anywhere(upper)
        return np.log(as_expression(above - below))

    def _cumulative_anywhere(self, x: Expression) -> Expression:
        """`cumulative`, extended to be 0 below the support and 1 above it."""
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
        return self._at_points(x, self._cumulative_anywhere)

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
            return multiply(self, other)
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
