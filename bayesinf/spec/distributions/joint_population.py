"""The multivariate normal population of several predictors (Kelly, ApJ 665 (2007) 1489).

It is written as a chain: each predictor is normal about a linear function of those before it. The
exact predictors come first. They are taken as given, but the true values of the others may follow
them, since a slope would be biased if that were left out.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayesinf.spec.arrays import Array
from bayesinf.spec.component import Component, component
from bayesinf.spec.distributions.base import Distribution
from bayesinf.spec.distributions.continuous import Beta, Normal
from bayesinf.spec.distributions.flat import Uniform
from bayesinf.spec.distributions.population import Population
from bayesinf.spec.distributions.vectors import MultivariateNormal
from bayesinf.spec.expressions.expression import Constant, Expression, Operand
from bayesinf.spec.expressions.shaping import total
from bayesinf.spec.parameter import Parameter
from bayesinf.spec.small_matrices import ONE, dot, product, summed

# Exact predictors count as collinear once their correlations leave less variance than this.
_COLLINEAR = 1e-12


@component
class PartialCorrelation(Distribution):
    """A density proportional to (1 - r**2)**(concentration - 1), between -1 and 1."""

    concentration: Operand
    heavy_tailed = False

    @property
    def bounds(self) -> tuple[Operand, Operand]:
        return -1.0, 1.0

    @property
    def _beta(self) -> Beta:
        return Beta(self.concentration, self.concentration)

    def log_density(self, x: Expression) -> Expression:
        return self._beta.log_density((1 + x) / 2) - np.log(2)

    def cumulative(self, x: Expression) -> Expression:
        return self._beta.cumulative((1 + x) / 2)

    def quantile(self, probability: Array) -> Array:
        return 2 * self._beta.quantile(probability) - 1


@component
class JointPopulation(Component):
    """The true values of each member are its mean, plus its loadings times some unit variables.

    Those are the whitened exact predictors, and then a unit normal for each member up to itself.

    Attributes:
        given: The names of the exact predictors.
        members: The names of those that have errors.
        loadings: A row for each member, one after another.
    """

    given: tuple[str, ...]
    members: tuple[str, ...]
    means: tuple[Any, ...]
    loadings: tuple[Any, ...]

    @classmethod
    def fitted(
        cls, curve: str, given: Sequence[str], members: Mapping[str, Population]
    ) -> "JointPopulation":
        """With all correlation matrices equally likely.

        The partial correlations are then independent, with the concentrations of Lewandowski,
        Kurowicka and Joe, J. Multivar. Anal. 100 (2009) 1989.
        """
        names, means, loadings = [*given, *members], [], []
        for name, population in members.items():
            mean, width = map(total, population.arguments_for(curve, name))
            left: Expression = ONE
            for level, other in enumerate(names[: names.index(name)]):
                concentration = (len(names) - level) / 2
                prior = Uniform(-1, 1) if concentration == 1 else PartialCorrelation(concentration)
                correlation = Parameter(f"{curve}.{other}_{name}_correlation", prior)
                loadings.append(product(width, left, correlation))
                left = product(left, np.sqrt(1 - correlation**2))
            means.append(mean)
            loadings.append(product(width, left))
        return cls(tuple(given), tuple(members), tuple(means), tuple(loadings))

    @classmethod
    def of_normal(cls, members: Sequence[str], normal: MultivariateNormal) -> "JointPopulation":
        root = np.linalg.cholesky(normal.covariance)
        loadings = [root[i, j] for i, j in zip(*np.tril_indices(len(members)), strict=True)]
        return cls((), tuple(members), tuple(normal.peak), tuple(loadings))

    def conditional(self, member: str, values: Mapping[str, Expression]) -> Normal:
        """The prior of a member, from the true values of the predictors before it."""
        units, start = _whitened([np.asarray(values[name]) for name in self.given]), 0
        for name, mean in zip(self.members, self.means, strict=True):
            *row, sigma = self.loadings[start : start + len(units) + 1]
            centre, start = summed(mean, dot(row, units)), start + len(units) + 1
            if name == member:
                break
            units.append((values[name] - centre) / sigma)
        return Normal(centre, sigma)


def _whitened(columns: Sequence[Array]) -> list[Expression]:
    """Each column less what those before it predict, with a mean of 0 and a variance of 1."""
    found: list[Array] = []
    for column in columns:
        centred = column - column.mean() if np.ptp(column) else np.zeros(len(column))
        left = centred - sum(unit * np.mean(unit * centred) for unit in found)
        is_new = left.var() > _COLLINEAR * centred.var()
        found.append(left / left.std() if is_new else np.zeros(len(column)))
    return [Constant(unit) for unit in found]
