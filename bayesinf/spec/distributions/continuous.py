"""The standard continuous families. Each takes `lower=` and `upper=`, and is renormalised."""

from math import inf
from typing import Any

import numpy as np

from bayesinf.spec import densities
from bayesinf.spec.arrays import Array, Reading
from bayesinf.spec.component import component
from bayesinf.spec.densities import wall
from bayesinf.spec.distributions.truncated import Truncated
from bayesinf.spec.expressions.expression import Expression, Operand, apply
from bayesinf.spec.expressions.operations import resolve
from bayesinf.spec.expressions.tracing import where

#: Where z**2 is below this, the cdf of Student's t is taken as a straight line.
_NEAR_CENTRE = 1e-8


def special(name: str, *arguments: Any) -> Array:
    return resolve(f"scipy.special:{name}")(*map(np.asarray, arguments))


class _Symmetric(Truncated):
    """A symmetric shape, moved and stretched. Subclasses describe the standard one."""

    @property
    def _centre_and_scale(self) -> tuple[Any, Any]:
        raise NotImplementedError

    @property
    def peak(self) -> Expression:
        return self._centre_and_scale[0]

    def _standard(self, z: Expression) -> Expression:
        raise NotImplementedError

    def _standard_log_cdf(self, z: Expression) -> Expression:
        raise NotImplementedError

    def _standard_quantile(self, log_probability: Array) -> Array:
        raise NotImplementedError

    def log_shape(self, x: Expression) -> Expression:
        centre, scale = self._centre_and_scale
        return wall(scale <= 0, self._standard((x - centre) / scale) - np.log(scale))

    def log_tail(self, x: Expression, upper: bool) -> Expression:
        centre, scale = self._centre_and_scale
        return self._standard_log_cdf((centre - x if upper else x - centre) / scale)

    def log_between(self, lower: Expression, upper: Expression) -> Expression:
        centre, scale = self._centre_and_scale
        ends = (lower - centre) / scale, (upper - centre) / scale
        return densities.symmetric_log_mass(self._standard_log_cdf, *ends)

    def invert_tail(self, log_probability: Array, upper: bool) -> Any:
        centre, scale = self._centre_and_scale
        z = self._standard_quantile(log_probability)
        return centre.value + scale.value * (-z if upper else z)


@component
class Normal(_Symmetric):
    """The Gaussian, exp(-(x - mean)**2 / (2 sigma**2)) / (sigma sqrt(2 pi))."""

    mean: Operand
    sigma: Operand

    def check(self) -> None:
        super().check()
        self.require_finite("mean")
        self.require_positive("sigma")

    @property
    def _centre_and_scale(self) -> tuple[Any, Any]:
        return self.mean, self.sigma

    def _standard(self, z: Expression) -> Expression:
        return apply("normal", z)

    def _standard_log_cdf(self, z: Expression) -> Expression:
        return apply("log_ndtr", z)

    def _standard_quantile(self, log_probability: Array) -> Array:
        return special("ndtri_exp", log_probability)


@component
class StudentT(_Symmetric):
    """Student's t: (1 + z**2 / dof)**(-(dof + 1) / 2), with z = (x - centre) / scale."""

    dof: Operand
    centre: Operand
    scale: Operand
    heavy_tailed = True

    def check(self) -> None:
        super().check()
        self.require_finite("centre")
        self.require_positive("dof", "scale")

    @property
    def _centre_and_scale(self) -> tuple[Any, Any]:
        return self.centre, self.scale

    def _standard(self, z: Expression) -> Expression:
        return wall(self.dof <= 0, apply("student_t", z, self.dof))

    def _standard_log_cdf(self, z: Expression) -> Expression:
        return student_t_log_cdf(z, self.dof)

    def _standard_quantile(self, log_probability: Array) -> Array:
        return special("stdtrit", self.dof, np.exp(log_probability))


def student_t_log_cdf(z: Expression, dof: Expression) -> Expression:
    # The incomplete beta function has an infinite slope at z = 0, which is stepped around.
    tail = apply("betainc", dof / 2, 0.5, dof / (dof + np.maximum(z**2, _NEAR_CENTRE))) / 2
    centre = 0.5 + z * np.exp(apply("student_t", 0.0, dof))
    return np.log(where(z**2 < _NEAR_CENTRE, centre, where(z < 0, tail, 1 - tail)))


@component
class Cauchy(_Symmetric):
    """The Breit-Wigner, 1 / (pi half_width (1 + z**2)), with z = (x - centre) / half_width."""

    centre: Operand
    half_width: Operand
    heavy_tailed = True

    def check(self) -> None:
        super().check()
        self.require_finite("centre")
        self.require_positive("half_width")

    @property
    def _centre_and_scale(self) -> tuple[Any, Any]:
        return self.centre, self.half_width

    def _standard(self, z: Expression) -> Expression:
        return apply("cauchy", z)

    def _standard_log_cdf(self, z: Expression) -> Expression:
        return np.log(np.arctan2(1.0, -z) / np.pi)

    def _standard_quantile(self, log_probability: Array) -> Array:
        return -1 / np.tan(np.pi * np.exp(log_probability))


@component
class LogNormal(Truncated):
    """ln x is normal, with mean ln(median) and sigma ln(factor)."""

    median: Operand
    factor: Operand
    full_support = (0.0, inf)

    def check(self) -> None:
        super().check()
        self.require_positive("median", "factor")
        self.require_numbers("it must exceed 1: for 20 %, give 1.2", lambda v: v > 1, "factor")

    @property
    def peak(self) -> Expression:
        return self.median * np.exp(-(np.log(self.factor) ** 2))

    def log_shape(self, x: Expression) -> Expression:
        of_log = densities.normal(np.log(x / self.median), np.log(self.factor))
        return wall((x <= 0) | (self.median <= 0) | (self.factor <= 1), of_log - np.log(x))

    def log_tail(self, x: Expression, upper: bool) -> Expression:
        z = np.log(x / self.median) / np.log(self.factor)
        return apply("log_ndtr", -z if upper else z)

    def invert_tail(self, log_probability: Array, upper: bool) -> Any:
        z = special("ndtri_exp", log_probability)
        return self.median.value * self.factor.value ** (-z if upper else z)


@component
class Exponential(Truncated):
    """exp(-x / mean) / mean, for positive x."""

    mean: Operand
    full_support = (0.0, inf)

    def check(self) -> None:
        super().check()
        self.require_positive("mean")

    def log_shape(self, x: Expression) -> Expression:
        return wall(self.mean <= 0, -x / self.mean - np.log(self.mean))

    def log_tail(self, x: Expression, upper: bool) -> Expression:
        return -x / self.mean if upper else np.log(-np.expm1(-x / self.mean))

    def log_between(self, lower: Expression, upper: Expression) -> Expression:
        return -lower / self.mean + self.log_tail(upper - lower, False)

    def invert_tail(self, log_probability: Array, upper: bool) -> Any:
        return -self.mean.value * (log_probability if upper else np.log1p(-np.exp(log_probability)))


class _GammaFamily(Truncated):
    full_support = (0.0, inf)
    shape: Operand
    rate: Operand

    @property
    def peak(self) -> Expression:
        return (self.shape - 1) / self.rate

    def log_shape(self, x: Expression) -> Expression:
        density = densities.poisson(self.shape - 1, self.rate * x) + np.log(self.rate)
        return wall((self.shape <= 0) | (self.rate <= 0), density)

    def log_tail(self, x: Expression, upper: bool) -> Expression:
        return np.log(apply("gammaincc" if upper else "gammainc", self.shape, self.rate * x))

    def invert_tail(self, log_probability: Array, upper: bool) -> Any:
        inverse = "gammainccinv" if upper else "gammaincinv"
        return special(inverse, self.shape, np.exp(log_probability)) / self.rate.value


@component
class Gamma(_GammaFamily):
    """rate**shape x**(shape - 1) exp(-rate x) / Gamma(shape), for positive x."""

    shape: Operand
    rate: Operand

    def check(self) -> None:
        super().check()
        self.require_positive("shape", "rate")


@component
class Sideband(_GammaFamily):
    """A background known from `counts` events in a control region or a simulation.

    `scale` is the number of events expected in the signal region for each one there. With a flat
    prior on the control rate, the background is Gamma(counts + 1, 1 / scale).
    (Prosper, Probability and Statistical Inference, 2005, eq. 3.55.)
    """

    counts: Operand
    scale: Operand

    def _numbers(self, name: str, reading: Reading) -> Any:
        if name == "counts":
            reading.require_counts(self._what(name))
        return super()._numbers(name, reading)

    def check(self) -> None:
        super().check()
        self.require_finite("counts")
        self.require_numbers("it must not be negative", lambda v: v >= 0, "counts")
        self.require_positive("scale")

    @property
    def shape(self) -> Expression:
        return self.counts + 1

    @property
    def rate(self) -> Expression:
        return 1 / self.scale


@component
class Beta(Truncated):
    """x**(a - 1) (1 - x)**(b - 1) / B(a, b), between 0 and 1."""

    a: Operand
    b: Operand
    full_support = (0.0, 1.0)

    def check(self) -> None:
        super().check()
        self.require_positive("a", "b")

    @property
    def peak(self) -> Expression:
        return where((self.a > 1) & (self.b > 1), (self.a - 1) / (self.a + self.b - 2), 0.0)

    def log_shape(self, x: Expression) -> Expression:
        return wall((self.a <= 0) | (self.b <= 0), apply("beta", x, self.a, self.b))

    def log_tail(self, x: Expression, upper: bool) -> Expression:
        arguments = (self.b, self.a, 1 - x) if upper else (self.a, self.b, x)
        return np.log(apply("betainc", *arguments))

    def invert_tail(self, log_probability: Array, upper: bool) -> Any:
        inverse = "betainccinv" if upper else "betaincinv"
        return special(inverse, self.a, self.b, np.exp(log_probability))
