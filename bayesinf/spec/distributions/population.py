"""The population from which the true x of a curve's points come."""

from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec import densities
from bayesinf.spec.arrays import Array, Shape
from bayesinf.spec.component import Component, component
from bayesinf.spec.distributions.base import Distribution
from bayesinf.spec.distributions.continuous import LogNormal, Normal, special
from bayesinf.spec.distributions.flat import Flat, PowerLaw
from bayesinf.spec.distributions.vectors import Dirichlet
from bayesinf.spec.expressions.expression import Expression, Operand
from bayesinf.spec.expressions.shaping import concatenate, logsumexp
from bayesinf.spec.parameter import Parameter
from bayesinf.spec.spectrum import as_distribution


@component
class NormalMixture(Distribution):
    """A weighted sum of normals, whose arguments are vectors of one length."""

    weights: Operand
    means: Operand
    sigmas: Operand
    heavy_tailed = False

    @property
    def value_shape(self) -> Shape:
        return ()

    @property
    def peak(self) -> Expression:
        # The centre of the tallest component, which is the peak unless they overlap.
        heights = self.weights / self.sigmas
        return (self.means * (heights == heights.max())).sum()

    def log_density(self, x: Expression) -> Expression:
        parts = densities.normal(x[..., None] - self.means, self.sigmas) + np.log(self.weights)
        return logsumexp(parts, -1)

    def quantile(self, probability: Array) -> Array:
        # Not monotonic: a uniform number picks a component, and what is left of it a value.
        before = np.append(0, np.cumsum(self.weights.value)[:-1])
        i = np.searchsorted(before, probability, "right") - 1
        within = ((probability - before[i]) / self.weights.value[i]).clip(1e-12, 1 - 1e-12)
        return self.means.value[i] + self.sigmas.value[i] * special("ndtri", within)


@component
class Population(Component):
    """A normal population of true x, whose mean and width are fitted along with the curve.

    They are the parameters `<curve>.x_mean` and `<curve>.x_width`. By default the mean is flat,
    and the width is flat in the variance, since a flat width would make a flat slope improper.

    With several components the population is a mixture. Its means are spaced about `x_mean` by
    `x_gaps` ~ LogNormal(2, 4), and its widths are `x_ratios` ~ LogNormal(1, 2), both in units of
    `x_width`. Its weights are `x_weights` ~ Dirichlet(2, ...).

    With several predictors it is a multivariate normal. Each has its mean and width, as in
    `<curve>.M_mean`, and each pair a `<curve>.M_j_correlation`, given the predictors before both.

    Args:
        components: The number of normals.
        mean: A prior for the mean; or its value or expression, one for each component if need be.
        width: The same for the width.
    """

    components: int = 1
    mean: Operand | Distribution = None
    width: Operand | Distribution = None

    def __post_init__(self) -> None:
        for name in ("mean", "width"):
            self._set(**{name: as_distribution(getattr(self, name))})
            if not isinstance(getattr(self, name), Distribution | None):
                self._store_expression(name)
        super().__post_init__()

    def check(self) -> None:
        if not isinstance(self.components, int | np.integer) or not 1 <= self.components <= 10:
            raise SpecError(f"Population: components is {self.components!r}, not from 1 to 10")
        super().check()
        self.require_finite("mean")
        self.require_positive("width")
        for name in ("mean", "width"):
            value = getattr(self, name)
            if isinstance(value, Expression) and value.shape not in ((), (self.components,)):
                raise SpecError(f"Population: {name} needs one value, or one for each component")

    def arguments_for(self, curve: str, predictor: str) -> tuple[Any, Any]:
        """The mean and the width, as expressions."""

        def argument(role: str, given: Any, default: Distribution) -> Any:
            if isinstance(given, Expression):
                return given
            return Parameter(f"{curve}.{predictor}_{role}", given or default)

        return argument("mean", self.mean, Flat()), argument("width", self.width, PowerLaw(1))

    def distribution(self, curve: str, predictor: str = "x") -> Distribution:
        count, prefix = int(self.components), f"{curve}.{predictor}"
        mean, width = self.arguments_for(curve, predictor)
        if count == 1:
            return Normal(mean, width)
        if not mean.shape:
            # Positive gaps keep the components in order, so that they cannot swap labels.
            gaps = Parameter(f"{prefix}_gaps", LogNormal(2, 4), count - 1)
            places = concatenate([np.zeros(1), gaps.cumsum()])
            mean = mean + width.mean() * (places - places.mean())
        if not width.shape:
            width = width * Parameter(f"{prefix}_ratios", LogNormal(1, 2), count)
        return NormalMixture(Parameter(f"{prefix}_weights", Dirichlet([2] * count)), mean, width)
