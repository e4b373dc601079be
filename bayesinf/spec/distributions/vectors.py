"""Priors for vectors whose elements are not independent."""

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec import densities
from bayesinf.spec.arrays import Array, Shape
from bayesinf.spec.component import component
from bayesinf.spec.distributions.base import Distribution
from bayesinf.spec.distributions.continuous import special
from bayesinf.spec.expressions.expression import Constant, Expression, Operand
from bayesinf.spec.expressions.shaping import total
from bayesinf.spec.expressions.tracing import gammaln


@component
class MultivariateNormal(Distribution):
    """A normal vector with a full covariance matrix."""

    mean: Operand
    covariance: Operand
    square = ("covariance",)
    heavy_tailed = False
    event_ndim = 1

    def check(self) -> None:
        super().check()
        self.require_finite("mean")
        densities.check_covariance(self.covariance, self._what("covariance"))
        _ = self.value_shape

    @property
    def value_shape(self) -> Shape:
        return self._common_shape(mean=self.mean.shape, covariance=self.covariance.shape[:1])

    @property
    def peak(self) -> Expression:
        return self.mean + np.zeros(self.value_shape)

    def log_density(self, x: Expression) -> Expression:
        return densities.normal_multivariate(x - self.mean, self.covariance)

    def quantile(self, probability: Array) -> Array:
        root = np.linalg.cholesky(self.covariance.value)
        return self.mean.value + special("ndtri", probability) @ root.T


@component
class Dirichlet(Distribution):
    """Fractions that add up to 1, with density proportional to prod(x**(concentrations - 1))."""

    concentrations: Operand
    heavy_tailed = False
    event_ndim = 1

    def check(self) -> None:
        super().check()
        self.require_positive("concentrations")
        if self.concentrations.ndim == 0 or self.concentrations.shape[-1] < 2:
            raise SpecError("Dirichlet needs a list of at least two concentrations")

    @property
    def support(self) -> tuple[Expression, Expression]:
        return Constant(0.0), Constant(1.0)

    @property
    def peak(self) -> Expression:
        excess = np.maximum(self.concentrations - 1, 0)
        return excess / np.maximum(total(excess, -1, keepdims=True), 1e-300)

    def log_density(self, x: Expression) -> Expression:
        a = self.concentrations
        density = total(densities.xlogy(a - 1, x) - gammaln(a), -1) + gammaln(total(a, -1))
        return densities.wall(abs(total(x, -1) - 1) > 1e-9, density)

    def quantile(self, probability: Array) -> Array:
        parts = special("gammaincinv", self.concentrations, probability)
        return parts / parts.sum(-1, keepdims=True)
