"""Shapes that are smeared by a resolution."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.component import component
from bayesinf.spec.densities import largest_log, wall
from bayesinf.spec.distributions.base import Distribution, finite, is_open
from bayesinf.spec.distributions.continuous import Cauchy, Exponential, Normal
from bayesinf.spec.distributions.shapes import Voigt
from bayesinf.spec.distributions.truncated import Uninverted
from bayesinf.spec.expressions.cubature import smooth_integral
from bayesinf.spec.expressions.expression import Constant, Expression, Operand, apply
from bayesinf.spec.expressions.quadrature import integral
from bayesinf.spec.expressions.shaping import concatenate, total
from bayesinf.spec.spectrum import Spectrum

#: A normal resolution is followed this many sigma each way, where it has fallen by 1e-14.
_REACH = 8.0
#: The five ends of the four parts of that window, as shares of its start, middle and end.
_PARTS = np.array([[1, 0.5, 0, 0, 0], [0, 0.5, 1, 0.5, 0], [0, 0, 0, 0.5, 1]])


def convolve(shape: Any, resolution: Any) -> Any:
    """The distribution of a true value plus an error.

    It is in closed form for an `Exponential`, a `Normal`, a `Cauchy` or a `Voigt` with a `Normal`,
    and otherwise a checked integral. True values outside the fitted range are smeared into it.

    Args:
        shape: The distribution of the true value, or a spectrum, whose terms are each smeared.
        resolution: That of the error, such as `bi.Normal(0, sigma)`; or a sum of fractions times
            distributions.
    """
    if isinstance(shape, Spectrum):
        return Spectrum(shape.yields, tuple(convolve(part, resolution) for part in shape.shapes))
    if isinstance(resolution, Spectrum):
        parts = tuple(convolve(shape, part) for part in resolution.shapes)
        return _Blend(tuple(n / resolution.total for n in resolution.yields), parts)
    for what, given in ("shape", shape), ("resolution", resolution):
        if not isinstance(given, Distribution) or given.is_discrete or given.value_shape:
            raise SpecError(
                f"convolve: the {what} must be a continuous distribution of one variable, such as "
                f"bi.Normal(0, sigma), not {given!r}"
            )
        if not given.is_proper:
            raise SpecError(f"convolve: {given} is improper; give it lower= and upper=")
    if _is_uncut(shape, Normal) and not resolution.may_be_negative:
        shape, resolution = resolution, shape
    # A family that starts at 0 may have a pole there, and a table or a formula may have steps.
    is_smooth = getattr(shape, "full_support", ()) == (-np.inf, np.inf) and not shape.has_gaps
    kind = _Blurred if is_smooth and _is_uncut(resolution, Normal) else _Smeared
    return _closed_form(shape, resolution) or kind(shape, resolution)


def _is_uncut(shape: Any, kind: Any) -> bool:
    """Whether it is of this family, with no `lower=` or `upper=`."""
    return type(shape) is kind and is_open(shape.lower) and is_open(shape.upper)


def _closed_form(shape: Any, resolution: Any) -> Distribution | None:
    if _is_uncut(shape, Cauchy) and _is_uncut(resolution, Cauchy):
        return Cauchy(shape.centre + resolution.centre, shape.half_width + resolution.half_width)
    if not _is_uncut(resolution, Normal):
        return None
    shift, sigma = resolution.mean, resolution.sigma
    if _is_uncut(shape, Normal):
        return Normal(shape.mean + shift, np.hypot(shape.sigma, sigma))
    if _is_uncut(shape, Cauchy):
        return Voigt(shape.centre + shift, shape.half_width, sigma)
    if _is_uncut(shape, Voigt):
        return Voigt(shape.mean + shift, shape.half_width, np.hypot(shape.sigma, sigma))
    return SmearedExponential(shape.mean, shift, sigma) if _is_uncut(shape, Exponential) else None


@component
class SmearedExponential(Uninverted):
    """An exponential of this mean, plus a normal error.

    With z = (x - shift) / sigma and k = sigma / mean, the density is
    exp(k**2 / 2 - k z) Phi(z - k) / mean, and its integral is Phi(z) - mean * density.
    """

    mean: Operand
    shift: Operand
    sigma: Operand

    def check(self) -> None:
        super().check()
        self.require_finite("shift")
        self.require_positive("mean", "sigma")

    @property
    def peak(self) -> Expression:
        return self.shift + np.minimum(self.sigma, self.mean)

    def centre_and_width(self) -> tuple[float, float]:
        return float(self.shift), float(self.sigma)

    def _log_mean_times_density(self, z: Expression) -> Expression:
        k = self.sigma / self.mean
        return k * (k / 2 - z) + apply("log_ndtr", z - k)

    def log_shape(self, x: Expression) -> Expression:
        density = self._log_mean_times_density((x - self.shift) / self.sigma) - np.log(self.mean)
        return wall((self.mean <= 0) | (self.sigma <= 0), density)

    def log_mass(self, lower: Expression, upper: Expression) -> Expression:
        if is_open(lower) and is_open(upper):
            return Constant(0.0)
        a, b = ((finite(limit) - self.shift) / self.sigma for limit in (lower, upper))
        lags = np.exp(self._log_mean_times_density(a)) - np.exp(self._log_mean_times_density(b))
        return np.log(np.maximum(_normal_mass(a, b) + lags, 0))


def _normal_mass(a: Expression, b: Expression) -> Expression:
    """P(a < z < b), taken in the nearer tail."""
    side = apply("choose", a + b > 0, -1.0, 1.0)
    return side * (apply("ndtr", side * b) - apply("ndtr", side * a))


@component
class _Smeared(Uninverted):
    """Any shape plus any error, by quadrature over the true value."""

    shape: Distribution
    resolution: Distribution

    @property
    def full_support(self) -> tuple[float, float]:  # type: ignore[override]
        ends = zip(self.shape.support, self.resolution.support, (-np.inf, np.inf), strict=True)
        low, high = (float(a + b) if isinstance(a + b, Constant) else far for a, b, far in ends)
        return low, high

    @property
    def peak(self) -> Expression | None:
        own, shift = self.shape.peak, self.resolution.peak
        return None if own is None or shift is None else own + shift

    def centre_and_width(self) -> tuple[float, float]:
        centre, width = self.shape.centre_and_width()
        shift, blur = self.resolution.centre_and_width()
        return centre + shift, min(width, blur)

    def _true_values(self, lower: Expression, upper: Expression) -> list[Expression]:
        """The least and the greatest true value that can be smeared to between two limits."""
        ends, error = list(self.shape.support), cast(Any, self.resolution)
        start, end = ends
        if not _is_uncut(error, Normal):
            least, most = error.support
            start = start if is_open(most) or is_open(lower) else np.maximum(start, lower - most)
            end = end if is_open(least) or is_open(upper) else np.minimum(end, upper - least)
            return [start, end if is_open(end) else np.maximum(start, end)]
        # Beyond the shape's end, the true values that count are those nearest to that end.
        for i, (limit, side) in enumerate([(lower, -_REACH), (upper, _REACH)]):
            if not is_open(limit):
                nearest = _clipped(limit - error.mean, self.shape)
                ends[i] = _clipped(nearest + side * error.sigma, self.shape)
        return ends

    def log_shape(self, x: Expression) -> Expression:
        def integrand(true: Expression) -> Expression:
            return self.shape.height(true) * np.exp(self.resolution.log_density_anywhere(x - true))

        return np.log(np.maximum(integral(integrand, *self._true_values(x, x)), 0))

    def log_mass(self, lower: Expression, upper: Expression) -> Expression:
        def integrand(true: Expression) -> Expression:
            error: Any = self.resolution
            ends = [_clipped(finite(limit) - true, error) for limit in (lower, upper)]
            if _is_uncut(error, Normal):
                share = _normal_mass(*((end - error.mean) / error.sigma for end in ends))
            else:
                share = np.exp(error.log_probability(*ends))
            return self.shape.height(true) * share

        if is_open(lower) and is_open(upper) and not self.shape.may_be_negative:
            return Constant(0.0)
        return np.log(np.maximum(integral(integrand, *self._true_values(lower, upper)), 0))

    def __repr__(self) -> str:
        return f"convolve({self.shape}, {self.resolution})"


@component
class _Blurred(_Smeared):
    """A smooth shape plus a normal error, for which some eighty nodes are enough."""

    def _blurred(self, f: Callable[[Expression], Expression], x: Expression) -> Expression:
        """The mean of f at x less the error, over the shape's support."""
        error: Any = self.resolution
        lower, upper = self._true_values(x, x)
        middle = (lower + upper) / 2
        if (peak := self.shape.peak) is not None:
            # The nodes crowd towards the ends of a part, so a narrow peak is put at one.
            middle = apply("choose", abs(peak - middle) < (upper - lower) / 2, peak, middle)
        corners = [value[..., None] for value in (lower, middle, upper)]
        starts, stops = (
            apply("add", *(corner * share for corner, share in zip(corners, table, strict=True)))
            for table in (_PARTS[:, :-1], _PARTS[:, 1:])
        )
        centre = (x - error.mean)[..., None]

        def integrand(true: Expression) -> Expression:
            return f(true) * np.exp(-0.5 * ((true - centre) / error.sigma) ** 2)

        found = total(smooth_integral(integrand, starts, stops), -1)
        return found / (error.sigma * np.sqrt(2 * np.pi))

    def log_shape(self, x: Expression) -> Expression:
        return np.log(np.maximum(self._blurred(self.shape.height, x), 0))

    def _below(self, x: Expression) -> Expression:
        """The cdf before any cut."""
        error, end = cast(Any, self.resolution), self.shape.support[1]
        if is_open(x):
            return Constant(np.asarray(x) > 0)
        found = self._blurred(self.shape.cumulative, x)
        if not is_open(end):
            return found + apply("ndtr", (x - error.mean - end) / error.sigma)
        # At the huge x that stands in for infinity, the window has no width, but the cdf is 1.
        return found + (x >= finite(Constant(np.inf)))

    def log_mass(self, lower: Expression, upper: Expression) -> Expression:
        return np.log(np.maximum(self._below(upper) - self._below(lower), 0))

    def bin_probabilities(self, lower: Expression, upper: Expression) -> Expression:
        below = self._below(concatenate([lower, upper[-1:]]))
        return np.maximum(np.diff(below), 0) / (below[-1] - below[0])


def _clipped(x: Expression, distribution: Distribution) -> Expression:
    lower, upper = distribution.support
    return x if is_open(lower) and is_open(upper) else np.clip(x, lower, upper)


@component
class _Blend(Uninverted):
    """A shape that is seen with each of several resolutions, in these shares before any cut."""

    shares: tuple[Expression, ...]
    parts: tuple[Distribution, ...]

    @property
    def peak(self) -> Expression | None:
        return self.parts[0].peak

    def centre_and_width(self) -> tuple[float, float]:
        return min((part.centre_and_width() for part in self.parts), key=lambda pair: pair[1])

    def _mixed(self, logs: list[Expression]) -> Expression:
        top = largest_log(logs)
        terms = (n * np.exp(log - top) for n, log in zip(self.shares, logs, strict=True))
        return top + np.log(np.maximum(apply("add", *terms), 0))

    def log_shape(self, x: Expression) -> Expression:
        parts: Any = self.parts
        return self._mixed(
            [part.log_shape(_clipped(x, part)) + _wall_outside(x, part) for part in parts]
        )

    def log_mass(self, lower: Expression, upper: Expression) -> Expression:
        parts: Any = self.parts
        return self._mixed([p.log_mass(_clipped(lower, p), _clipped(upper, p)) for p in parts])

    def __repr__(self) -> str:
        terms = (f"{n} * {part}" for n, part in zip(self.shares, self.parts, strict=True))
        return f"({' + '.join(terms)})"


def _wall_outside(x: Expression, distribution: Distribution) -> Expression:
    return wall(_clipped(x, distribution) != x, Constant(0.0))
