"""Error propagation: the distribution of an expression under its priors alone."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesinf.errors import ImproperError, SpecError
from bayesinf.results.fit import fit
from bayesinf.results.marginal import Marginal
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.expression import Expression, as_expression
from bayesinf.spec.expressions.graph import evaluate, names
from bayesinf.spec.model import Model
from bayesinf.spec.observations.base import Likelihood
from bayesinf.spec.parameter import Parameter, parameters_of, prior_moments


class Linear(NamedTuple):
    """The textbook result: the value at the priors' means, and sqrt(J C J')."""

    mean: Array
    std: Array


class Propagated(Marginal):
    """The exact distribution of an expression, with the first-order formula beside it."""

    _what = "Distribution"

    def _prior_moments(self, parameter: Parameter) -> tuple[Array, Array] | None:
        """The exact means and sigmas of a parameter whose elements are independent of all else."""
        model = self._fit.model
        is_parent = parameter.name in names(
            *(e for p in model.parameters.values() for e in p.needs)
        )
        return (
            None
            if is_parent or parameter.name in model.correlated.names
            else prior_moments(parameter)
        )

    @cached_property
    def linear(self) -> Linear:
        """The first-order formula. It needs priors that have a variance."""
        used = [self._fit.model.parameters[name] for name in names(self._expression)]
        exact = {p.name: pair for p in used if (pair := self._prior_moments(p)) is not None}
        sampled = [p.name for p in used if p.name not in exact]
        order = [*exact, *sampled]
        mean = np.hstack(
            [[], *(m for m, _ in exact.values()), *(np.ravel(self._fit[k].mean) for k in sampled)]
        )
        variances = np.hstack([[], *(sigma**2 for _, sigma in exact.values())])
        covariance = np.diag(np.pad(variances, (0, len(mean) - len(variances))))
        covariance[len(variances) :, len(variances) :] = self._fit.covariance(sampled)
        steps = np.diag(1e-4 * np.sqrt(np.diag(covariance)))
        points = np.vstack([mean, mean + steps, mean - steps])
        shapes = [self._fit.model.parameters[name].shape for name in order]
        columns = np.split(
            points, np.cumsum([np.prod(shape, dtype=int) for shape in shapes]), axis=1
        )
        values = {
            k: c.reshape(-1, *shape) for k, c, shape in zip(order, columns, shapes, strict=False)
        }
        found = evaluate(self._expression, values).reshape(len(points), -1)
        slopes = np.subtract(*np.split(found[1:], 2)) / (2 * np.diag(steps))[:, None]
        std = np.sqrt(((covariance @ slopes) * slopes).sum(0))
        return Linear(found[0].reshape(self.shape)[()], std.reshape(self.shape)[()])


def propagate(
    expression: Expression, seed: int | None = None, correlations: object = None
) -> Propagated:
    """The marginal of an expression under its priors alone. `.linear` gives the usual formula.

    Args:
        expression: Of parameters whose priors state their values and errors.
        seed: The same seed gives the same numbers.
        correlations: Between parameters with normal priors, as for a `Model`.
    """
    expression = as_expression(expression)
    parameters = parameters_of(expression)
    if not parameters:
        raise SpecError("propagate needs an expression that holds a parameter")
    for name, parameter in parameters.items():
        if not parameter.prior.is_proper:
            raise ImproperError(f"the prior of {name!r}, {parameter.prior}, is improper; bound it")
    nothing = Likelihood("no data", sum(0 * parameter.sum() for parameter in parameters.values()))
    result = fit(Model(nothing, correlations=correlations), seed)
    return Propagated(result, result.resolve(expression))
