"""Error propagation: the distribution of an expression under its priors alone."""

from functools import cached_property

from bayesinf.errors import ImproperError, SpecError
from bayesinf.results.fit import fit
from bayesinf.results.marginal import Marginal
from bayesinf.results.summaries.linear import Linear, linear
from bayesinf.results.summaries.quantity import Quantity
from bayesinf.spec.expressions.expression import Expression, as_expression
from bayesinf.spec.model import Model
from bayesinf.spec.observations.base import Likelihood
from bayesinf.spec.parameter import parameters_of


class Propagated(Marginal):
    """The exact distribution of an expression, with the first-order formula beside it."""

    @cached_property
    def linear(self) -> Linear:
        """The first-order formula. It needs priors that have a variance."""
        return linear(self.quantity)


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
    solution = fit(Model(nothing, correlations=correlations), seed).solution
    return Propagated(Quantity(solution, solution.resolve(expression), "Distribution"))
