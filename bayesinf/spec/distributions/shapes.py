"""Line shapes."""

from collections.abc import Callable
from dataclasses import field
from math import comb, inf
from typing import Any, Self

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Shape as ArrayShape
from bayesinf.spec.arrays import check_function_of_x
from bayesinf.spec.component import component
from bayesinf.spec.densities import normal_log_mass, wall
from bayesinf.spec.distributions.base import finite, is_open
from bayesinf.spec.distributions.joint import joint_shape, required_arguments
from bayesinf.spec.distributions.truncated import Signed, Truncated, Uninverted
from bayesinf.spec.expressions.expression import Constant, Expression, Operand, apply, placeholder
from bayesinf.spec.expressions.formulas import LOG_ROOT_2PI, log_exprel
from bayesinf.spec.expressions.graph import substitute, vectorise, walk
from bayesinf.spec.expressions.quadrature import gauss_legendre, integral, trace
from bayesinf.spec.expressions.shaping import broadcast_to, logsumexp, total
from bayesinf.spec.expressions.tracing import where

_X = " x in Shape"


@component
class CrystalBall(Uninverted):
    """A normal core that turns into a power law of index -n, `alpha` sigmas below its mean.

    A negative `alpha` puts the tail above the mean. With an open range, n must exceed 1.
    """

    mean: Operand
    sigma: Operand
    alpha: Operand
    n: Operand
    heavy_tailed = True

    def check(self) -> None:
        super().check()
        self.require_finite("mean", "alpha")
        self.require_numbers("it must not be 0", lambda v: v != 0, "alpha")
        self.require_positive("sigma", "n")

    @property
    def peak(self) -> Expression:
        return self.mean

    def centre_and_width(self) -> tuple[float, float]:
        return float(self.mean), float(self.sigma)

    def _depth(self, z: Any) -> Any:
        """The logarithm of the power law's base, which is 0 throughout the core."""
        alpha = abs(self.alpha)
        return np.log1p(np.maximum(-z - alpha, 0) * (alpha / self.n))

    def log_shape(self, x: Expression) -> Expression:
        z = (x - self.mean) * (np.sign(self.alpha) / self.sigma)
        shape = -0.5 * np.maximum(z, -abs(self.alpha)) ** 2 - self.n * self._depth(z)
        tail_is_open = where(self.alpha > 0, float(is_open(self.lower)), float(is_open(self.upper)))
        diverges = (tail_is_open != 0) & (self.n <= 1)
        if isinstance(diverges, Constant):
            self._require(
                "n", self.n, diverges.value == 0, "it must exceed 1 unless the tail is cut"
            )
        return wall((self.sigma <= 0) | (self.n <= 0) | diverges, shape - np.log(self.sigma))

    def log_mass(self, lower: Expression, upper: Expression) -> Expression:
        alpha, sign = abs(self.alpha), np.sign(self.alpha)
        ends = [(finite(limit) - self.mean) * (sign / self.sigma) for limit in (lower, upper)]
        a, b = np.minimum(*ends), np.maximum(*ends)
        core = normal_log_mass(np.maximum(a, -alpha), np.maximum(b, -alpha)) + LOG_ROOT_2PI
        near, span = self._depth(b), self._depth(a) - self._depth(b)
        tail = (1 - self.n) * near + np.log(span) + log_exprel((1 - self.n) * span)
        return apply("logaddexp", core, tail + np.log(self.n / alpha) - 0.5 * alpha**2)


# A Breit-Wigner is a normal whose sigma is half_width / u, for a half-normal u. Equal steps in
# ln u integrate over it to a part in a million, out to 1e7 half-widths.
_U = np.exp(np.arange(-19, 2.1, 0.3))
_LOG_SHARES = np.log(_U) - _U**2 / 2 - np.log((_U * np.exp(-(_U**2) / 2)).sum())


@component
class Voigt(Uninverted):
    """A Breit-Wigner of this half-width, seen with a normal resolution sigma."""

    mean: Operand
    half_width: Operand
    sigma: Operand
    heavy_tailed = True

    def check(self) -> None:
        super().check()
        self.require_finite("mean")
        self.require_positive("half_width", "sigma")

    @property
    def peak(self) -> Expression:
        return self.mean

    def centre_and_width(self) -> tuple[float, float]:
        return float(self.mean), float(self.sigma) + float(self.half_width)

    @property
    def _sigmas(self) -> Any:
        return np.sqrt(self.sigma[..., None] ** 2 + (self.half_width[..., None] / _U) ** 2)

    def log_shape(self, x: Expression) -> Expression:
        heights = np.exp(_LOG_SHARES - LOG_ROOT_2PI) / self._sigmas
        parts = heights * np.exp(((x - self.mean) ** 2)[..., None] * (-0.5 / self._sigmas**2))
        return wall((self.sigma < 0) | (self.half_width < 0), np.log(total(parts, -1)))

    def log_mass(self, lower: Expression, upper: Expression) -> Expression:
        a, b = ((finite(limit) - self.mean)[..., None] / self._sigmas for limit in (lower, upper))
        return logsumexp(normal_log_mass(a, b) + _LOG_SHARES, -1)


class _Integrated(Signed):
    """A function that is normalised by quadrature, so it needs a finite range."""

    @property
    def value_shape(self) -> ArrayShape:
        return self._common_shape(lower=self.lower.shape, upper=self.upper.shape)

    def log_mass(self, lower: Expression, upper: Expression) -> Expression:
        if is_open(lower) or is_open(upper):
            raise SpecError(f"{type(self).__name__} needs a range: give it lower= and upper=")
        return np.log(np.maximum(self._area(lower, upper), 0))

    def _area(self, lower: Expression, upper: Expression) -> Expression:
        return integral(self.height, lower, upper)


@component
class Bernstein(_Integrated):
    """A polynomial in the Bernstein basis, which is positive if its coefficients are.

    It spans `lower` to `upper`, or else the fitted range, or else 0 to 1. Only the ratios of the
    coefficients matter, so fix one of them, or give them a Dirichlet prior.
    """

    coefficients: Operand
    span: Any = field(default=None, kw_only=True)

    def check(self) -> None:
        super().check()
        if self.coefficients.ndim != 1:
            raise SpecError("Bernstein takes a list of coefficients")
        self.require_finite("coefficients")

    def _ends(self, lower: Operand, upper: Operand) -> tuple[Any, Any]:
        own = zip((self.lower, self.upper), (lower, upper), strict=True)
        return self.span or tuple(default if is_open(end) else end for end, default in own)

    @property
    def support(self) -> tuple[Expression, Expression]:
        return (self.lower, self.upper) if self.span else self._ends(Constant(0.0), Constant(1.0))

    def within(self, lower: float, upper: float) -> Self:
        span = self._ends(Constant(lower), Constant(upper))
        return Truncated.within(self.replace(span=span), lower, upper)

    def height(self, x: Expression) -> Any:
        start, stop = self._ends(0.0, 1.0)
        t, degree = ((x - start) / (stop - start))[..., None], len(self.coefficients) - 1
        k = np.arange(degree + 1)
        basis = np.array([comb(degree, i) for i in k]) * t**k * (1 - t) ** (degree - k)
        return total(basis * self.coefficients, -1)

    def _area(self, lower: Expression, upper: Expression) -> Expression:
        # With n nodes, Gauss's rule is exact below degree 2 n.
        nodes, weights = gauss_legendre((len(self.coefficients) + 1) // 2)
        length = upper - lower
        return length * total(
            self.height(lower[..., None] + length[..., None] * nodes) * weights, -1
        )


@component
class Shape(_Integrated):
    """Any function, normalised numerically between its bounds or in the range.

    With several required arguments it is a joint shape, in the columns of `Events` that have their
    names. Quadrature normalises it in up to three columns that its formula ties together.

    Args:
        f: The function, in any scale.
        lower: For one variable, where the shape starts.
        upper: Where it ends.
        over: Simulated events to normalise it over, in place of quadrature, as a dict or a
            DataFrame of columns. They are generated flat and have passed the selection, so they
            bring in the acceptance and the boundary.
    """

    formula: Operand

    def __new__(cls, f: Any = None, *, over: Any = None, **bounds: Operand) -> Any:
        arguments = required_arguments(f) if callable(f) and not isinstance(f, type) else []
        if len(arguments) < 2 and over is None:
            return super().__new__(cls)
        if bounds:
            raise SpecError(
                f"Shape: {next(iter(bounds))}= is for a function of x alone. With several columns "
                "or over=, give the range to Events. Parameters are made by bi.Parameter"
            )
        if len(arguments) < 2:
            check_function_of_x(f, "Shape: f")
        return joint_shape(f, arguments, over)

    def __init__(
        self,
        f: Callable[..., Operand],
        *,
        lower: Operand = -inf,
        upper: Operand = inf,
        over: Any = None,
    ) -> None:
        self._set(argument=next(iter(required_arguments(f)), None))
        self._set(formula=trace(f, placeholder(_X, ()), "Shape: f"), lower=lower, upper=upper)
        if self.formula.shape:
            raise SpecError(f"Shape: f must give one number for each x, not {self.formula.shape}")
        self.__post_init__()

    def height(self, x: Expression) -> Any:
        if not any(node.shape for node in walk(self.formula)):
            return broadcast_to(substitute(self.formula, {_X: x}), x.shape)
        # The formula has arrays of its own, so the axes of x must go in front of theirs.
        values = self.formula
        for rank in range(1, x.ndim + 1):
            values = vectorise(values, {_X: placeholder(_X, x.shape[-rank:])})
        return substitute(values, {_X: x})
