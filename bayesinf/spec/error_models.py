"""Error models: how a measured value scatters about its expectation.

Each speaks of the residual, value - expected. Any of their numbers may be an expression.
"""

from collections.abc import Mapping
from dataclasses import field
from typing import Any, ClassVar, Self

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec import densities
from bayesinf.spec.arrays import Array, Random, Reading, Shape
from bayesinf.spec.axes import fitted, meet
from bayesinf.spec.component import Component, component
from bayesinf.spec.densities import wall
from bayesinf.spec.distributions.continuous import student_t_log_cdf
from bayesinf.spec.expressions.expression import Constant, Expression, Operand, apply, as_expression
from bayesinf.spec.expressions.formulas import LOG_ROOT_2PI, log_exprel
from bayesinf.spec.expressions.shaping import total
from bayesinf.spec.expressions.tracing import where
from bayesinf.spec.units import Unit

#: Below this square of the skew, `Asymmetric` takes its normaliser from a series, since the exact
#: form divides by it.
_SLIGHT_SQUARED_SKEW = 1e-5
#: Below this skew, its toys are normal.
_NEGLIGIBLE_SKEW = 1e-3


class ErrorModel(Component):
    """The normalised density of the residuals, which are the values less their expectation.

    A subclass declares each argument as a field of type `bi.Expression`, and defines
    `log_density`, `quoted` and `sample`. For censored points it defines `log_tail` too.
    """

    #: The points are independent, so each has its own likelihood and can be censored.
    independent: ClassVar[bool] = True
    #: Normal scatter can be merged into it by `widened`.
    can_widen: ClassVar[bool] = False
    #: It has `sigmas`, which a correlation with x can share.
    can_correlate: ClassVar[bool] = False
    #: The residuals are normal, so that they have a chi-squared.
    is_normal: ClassVar[bool] = False
    #: The fields that are in the unit of the data, or in its square if they are matrices.
    widths: ClassVar[tuple[str, ...]] = ()

    def _numbers(self, name: str, reading: Reading) -> Any:
        if name not in self.widths or reading.unit is None:
            return super()._numbers(name, reading)
        # The observation that takes these errors converts them.
        self._set(units={**self.units, name: reading.unit})
        return reading.values

    def in_unit(self, unit: Unit | None, what: str) -> Self:
        """A copy whose widths are plain numbers in this unit."""
        changes = {}
        for name, own in self.units.items():
            wanted = unit.squared() if unit and name in self.square else unit
            reading = Reading(getattr(self, name).value, own)
            changes[name] = Constant(reading.to(wanted, f"{what} ({name})", spread=True))
        converted = self.replace(**changes) if changes else self
        vars(converted).pop("units", None)
        return converted

    @property
    def quoted(self) -> Expression:
        """The error bar of each point, for pulls and plots."""
        raise self._undefined("quoted", "gives the error bars of pulls and figures")

    @property
    def sides(self) -> tuple[Expression, Expression]:
        """The error bars below and above each point."""
        return self.quoted, self.quoted

    @property
    def shapes(self) -> dict[str, Any]:
        """The arguments that must hold one value, or one for each point."""
        return {k: v for k, v in self.arguments.items() if isinstance(v, Expression)}

    def log_density(self, residual: Expression) -> Expression:
        """The log density of each residual."""
        raise self._undefined("log_density", "every error model needs")

    def _formula(self) -> Expression:
        shape = self._common_shape(**{key: value.shape for key, value in self.shapes.items()})
        return self._elementwise(self.log_density, shape or (2,), 0 if self.independent else 1)

    def logpdf(self, residual: Any) -> Any:
        """The log density of residuals: an expression if they or an argument hold parameters."""
        residual = as_expression(residual, self._what("the residual"))
        axes = meet({"the residual": residual.axes, "the errors": self.axes}, self._what(""))
        found = self.in_unit(None, self._what("a width")).log_density(residual.with_axes(()))
        if isinstance(found, Constant):
            return np.array(found.value)[()]
        return found.with_axes(fitted(axes, found.shape))

    def log_tail(self, residual: Expression, upper: bool) -> Expression:
        """The log probability of a residual above this one, or below it."""
        raise self._undefined("log_tail", "upper and lower limits need")

    def widened(self, scatter: Expression) -> "ErrorModel":
        return self.replace(sigmas=np.sqrt(self.quoted**2 + scatter**2))

    def draw(self, point: Mapping[str, Any], rng: Random, shape: Shape) -> Array:
        return self.evaluated(point)._sampled(rng, shape)

    def sample(self, rng: Random, shape: Shape) -> Array:
        """Random residuals of this shape. The arguments are numbers by then."""
        raise self._undefined("sample", "toys need")


@component
class _Scaled(ErrorModel):
    """A symmetric shape, stretched by each point's sigma. Subclasses give the standard one."""

    sigmas: Operand
    can_correlate = True
    widths = ("sigmas",)

    def check(self) -> None:
        super().check()
        self.require_positive("sigmas")

    @property
    def quoted(self) -> Expression:
        return self.sigmas

    def _standard(self, r: Expression) -> Expression:
        raise NotImplementedError

    def _standard_log_cdf(self, r: Expression) -> Expression:
        raise NotImplementedError

    def _inflations(self, rng: Random, shape: Shape) -> Any:
        """Random ratios of the true error to sigma."""
        raise NotImplementedError

    def log_density(self, residual: Expression) -> Expression:
        return wall(self.sigmas <= 0, self._standard(residual / self.sigmas) - np.log(self.sigmas))

    def log_tail(self, residual: Expression, upper: bool) -> Expression:
        r = (-residual if upper else residual) / self.sigmas
        return wall(self.sigmas <= 0, self._standard_log_cdf(r))

    def sample(self, rng: Random, shape: Shape) -> Array:
        return self.sigmas.value * self._inflations(rng, shape) * rng.standard_normal(shape)


@component
class Sigmas(_Scaled):
    """Independent normal errors: what plain numbers stand for."""

    can_widen = is_normal = True

    def check(self) -> None:
        # An error of 0 is sound beside a scatter, so it is the observation that refuses one.
        ErrorModel.check(self)

    def _standard(self, r: Expression) -> Expression:
        return apply("normal", r)

    def _standard_log_cdf(self, r: Expression) -> Expression:
        return apply("log_ndtr", r)

    def _inflations(self, rng: Random, shape: Shape) -> Any:
        return 1.0

    def __repr__(self) -> str:
        return repr(self.sigmas)


@component
class AtLeast(_Scaled):
    """Errors of which the quoted sigma is only a lower bound.

    Above the quoted sigma0, the true error is given the density sigma0 / sigma**2. That leaves

        p = (1 - exp(-r**2 / 2)) / (r**2 sigma0 sqrt(2 pi)),    r = residual / sigma0,

    which falls as 1 / r**2, so a discrepant point has little pull.
    (Botje, Introduction to Bayesian Inference, 2013, eq. 7.14.)
    """

    def _standard(self, r: Expression) -> Expression:
        return log_exprel(-0.5 * r**2) - (LOG_ROOT_2PI + np.log(2))

    def _standard_log_cdf(self, r: Expression) -> Expression:
        return np.log(apply("ndtr", r) - r * np.exp(self._standard(r)))

    def _inflations(self, rng: Random, shape: Shape) -> Any:
        return 1 / (1 - rng.random(shape))


@component
class ErrorOnError(_Scaled):
    """Errors that are themselves uncertain: a Student-t of scale sigma.

    Give either `dof`, or the `relative` error r on the errors, for which dof = 1 / (2 r**2).
    (Cowan, Eur. Phys. J. C 79 (2019) 133.)
    """

    dof: Operand = None
    relative: Operand = field(default=None, kw_only=True)

    def check(self) -> None:
        if (self.dof is None) == (self.relative is None):
            raise SpecError("ErrorOnError takes exactly one of dof= and relative=")
        super().check()
        self.require_positive("dof", "relative")

    @property
    def degrees(self) -> Any:
        return 0.5 / self.relative**2 if self.dof is None else self.dof

    def _standard(self, r: Expression) -> Expression:
        return wall(self.degrees <= 0, apply("student_t", r, self.degrees))

    def _standard_log_cdf(self, r: Expression) -> Expression:
        return student_t_log_cdf(r, self.degrees)

    def _inflations(self, rng: Random, shape: Shape) -> Any:
        return np.sqrt(self.degrees.value / rng.chisquare(self.degrees.value, shape))


@component
class Outliers(_Scaled):
    """Normal errors, but a `fraction` of the points has a total width `inflation` times larger."""

    fraction: Operand
    inflation: Operand
    can_widen = True

    def check(self) -> None:
        super().check()
        self.require_positive("inflation")
        self.require_numbers("it must be from 0 to 1", lambda f: (f >= 0) & (f <= 1), "fraction")

    def log_parts(self, r: Expression, op: str = "normal") -> tuple[Expression, Expression]:
        """The good points' share of the density (or of another `op`), and the outliers'."""
        bad = apply(op, r / self.inflation) + np.log(self.fraction)
        good = apply(op, r) + np.log1p(-self.fraction)
        return good, bad - np.log(self.inflation) if op == "normal" else bad

    def log_odds_of_fitting(self, residual: Expression, upper: bool | None = None) -> Expression:
        """The log odds that a point is no outlier. A limit has a side, as in `log_tail`."""
        r = (-residual if upper else residual) / self.sigmas
        good, bad = self.log_parts(r, "normal" if upper is None else "log_ndtr")
        return good - bad

    def _mixture(self, r: Expression, op: str) -> Expression:
        beyond = (self.fraction < 0) | (self.fraction > 1) | (self.inflation <= 0)
        return wall(beyond, np.logaddexp(*self.log_parts(r, op)))

    def _standard(self, r: Expression) -> Expression:
        return self._mixture(r, "normal")

    def _standard_log_cdf(self, r: Expression) -> Expression:
        return self._mixture(r, "log_ndtr")

    def _inflations(self, rng: Random, shape: Shape) -> Any:
        return np.where(rng.random(shape) < self.fraction.value, self.inflation.value, 1.0)


@component
class Covariance(ErrorModel):
    """Correlated normal errors, as their full covariance matrix."""

    matrix: Operand
    independent = False
    can_widen = is_normal = True
    widths = square = ("matrix",)

    def check(self) -> None:
        super().check()
        densities.check_covariance(self.matrix, self._what("the matrix"))

    @property
    def quoted(self) -> Expression:
        return np.sqrt(np.diagonal(self.matrix))

    @property
    def shapes(self) -> dict[str, Any]:
        return {"the diagonal of the covariance": self.quoted}

    def widened(self, scatter: Expression) -> ErrorModel:
        return Covariance(self.matrix + np.eye(len(self.matrix)) * scatter**2)

    def log_density(self, residual: Expression) -> Expression:
        return densities.normal_multivariate(np.atleast_1d(residual), self.matrix)

    def sample(self, rng: Random, shape: Shape) -> Array:
        noise = rng.standard_normal(shape or (1,))
        return (noise @ np.linalg.cholesky(self.matrix.value).T).reshape(shape)


@component
class Asymmetric(ErrorModel):
    """A published value +plus -minus, with both given as positive numbers.

    The variance is linear in d = expected - value, so that ln L falls by 1/2 at both quoted ends:

        p = exp(-d**2 / (2 (V + W d))) / ((2 V / abs(W)) k1e(V / W**2)),

    with V = plus * minus and W = plus - minus. It is zero where V + W d <= 0.
    (Barlow, Asymmetric Statistical Errors, arXiv:physics/0406120.)
    """

    plus: Operand
    minus: Operand
    widths = ("plus", "minus")

    def check(self) -> None:
        super().check()
        self.require_positive("plus", "minus")
        self._common_shape(plus=self.plus.shape, minus=self.minus.shape)

    @property
    def quoted(self) -> Expression:
        return np.sqrt(self.plus) * np.sqrt(self.minus)

    @property
    def sides(self) -> tuple[Expression, Expression]:
        return self.minus, self.plus

    @property
    def _skew(self) -> Any:
        """W / sqrt(V). In units of sqrt(V), the variance is 1 + skew * d."""
        return (self.plus - self.minus) / self.quoted

    def _log_normaliser(self) -> Expression:
        square = self._skew**2
        slight = square < _SLIGHT_SQUARED_SKEW
        inverse = 1 / where(slight, 1.0, square)
        exact = np.log(2 * np.sqrt(inverse) * apply("kve", 1.0, inverse))
        return where(slight, LOG_ROOT_2PI + 3 / 8 * square, exact)

    def log_density(self, residual: Expression) -> Expression:
        d = -residual / self.quoted
        variance = 1 + self._skew * d
        density = -0.5 * d**2 / variance - (self._log_normaliser() + np.log(self.quoted))
        return wall((variance <= 0) | (self.plus <= 0) | (self.minus <= 0), density)

    def log_tail(self, residual: Expression, upper: bool) -> Expression:
        # We want P(d beyond its value). In r = d / sqrt(1 + skew d) the density is a normal
        # times dd/dr, and the smaller tail is integrated by Gauss-Legendre.
        sign = 1.0 if upper else -1.0
        d, skew = sign * residual / self.quoted, -sign * self._skew
        r = d / np.sqrt(np.maximum(1 + skew * d, 1e-12))
        start, skew = abs(r)[..., None], where(r < 0, -skew, skew)[..., None]
        nodes, weights = np.polynomial.legendre.leggauss(48)
        # The nodes reach as far as the normal takes to fall by a further exp(-40).
        half = 40 / (np.sqrt(start**2 + 80) + start)
        step = half * (nodes + 1)
        slant = skew * (start + step)
        root = np.sqrt(slant**2 + 4)
        slope = where(slant > 0, root + slant, 4 / (root + abs(slant))) ** 2 / (2 * root)
        area = total(half * weights * slope * np.exp(-step * (start + step / 2)), -1)
        smaller = np.log(area) - 0.5 * r**2 - self._log_normaliser()
        return where(r < 0, np.log1p(-np.exp(smaller)), smaller)

    def sample(self, rng: Random, shape: Shape) -> Array:
        from scipy.stats import geninvgauss

        skew = np.broadcast_to(self._skew.value, shape)
        slight = np.abs(skew) < _NEGLIGIBLE_SKEW
        safe = np.where(slight, 1.0, skew)
        variance = geninvgauss.rvs(1, safe**-2, size=shape, random_state=rng)
        d = np.where(slight, rng.standard_normal(shape), (variance - 1) / safe)
        return -d * np.asarray(self.quoted)
