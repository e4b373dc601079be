"""The fitted expectation beside the data."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesinf.arguments import check_flag
from bayesinf.compiler.rewrites.base import fresh_name
from bayesinf.errors import SpecError
from bayesinf.inference.sample import BATCHES, batch_error
from bayesinf.results.checks import prefit as before
from bayesinf.results.estimate import estimates
from bayesinf.results.solution import Solution
from bayesinf.results.summaries import intervals, probabilities
from bayesinf.results.summaries.quantity import Quantity, quantity_of
from bayesinf.spec.arrays import Array, Shape
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.expressions.external import functions_in, nameless
from bayesinf.spec.expressions.graph import evaluate, is_zero, transform
from bayesinf.spec.expressions.shaping import ravel
from bayesinf.spec.model import require_known
from bayesinf.spec.observations.base import Observation
from bayesinf.spec.parameter import Parameter
from bayesinf.spec.systematics import UNIT_NORMAL

if TYPE_CHECKING:
    import pandas as pd


_MOST_EVENTS, _KNOTS = 5000, 1000
_MOST_NUMBERS = 2e6
#: A band in a figure takes about so many calls of an outside function.
_MOST_CALLS = 200
#: About how many events times draws the membership of events with columns may take.
_MOST_TERMS = 2e7


def observation_of(solution: Solution, observation: Any) -> Observation:
    name = getattr(observation, "name", observation)
    require_known([name], solution.model.observations, "observation")
    return solution.model.observations[name]


def predict(solution: Solution, name: Any, x: Any, scatter: bool = False) -> Quantity:
    observation = observation_of(solution, name)
    expected = (
        observation.for_each_point(observation.prediction) if x is None else observation.at_new(x)
    )
    if not check_flag(scatter, "scatter") or is_zero(sigma := observation.intrinsic_scatter):
        return quantity_of(solution, expected)
    if sigma.shape and x is not None:
        raise SpecError(
            f"the scatter of {observation.name!r} is given point by point, so it has no value at "
            "a new x; leave out x or scatter=True"
        )
    sigma = observation.for_each_point(sigma) if sigma.shape else sigma
    return quantity_of(*with_scatter(solution, expected, sigma, expected.shape))


def with_scatter(
    solution: Solution, expected: Expression, sigma: Expression, shape: Shape
) -> tuple[Solution, Expression]:
    """The values of new objects, whose pulls have this shape; and a solution that can draw them."""
    pulls = Parameter(fresh_name(solution.model, "new_object"), UNIT_NORMAL, shape)
    (lasting,) = transform([expected], nameless)
    plan = solution.plan.with_noise(pulls, int.from_bytes(lasting.digest[:8]))
    return replace(solution, model=plan.plain, plan=plan), expected + sigma * pulls


def at_draws(solution: Solution, expression: Expression, prefit: bool = False) -> Array:
    """Flat values for display, at as many draws as their size allows."""
    expression = solution.resolve(ravel(expression))
    count = int(np.clip(_MOST_NUMBERS / expression.size, 100, 2000))
    count = min(count, _MOST_CALLS) if functions_in(expression) else count
    if prefit:
        return evaluate(expression, before.draws(solution, expression, count))
    draws = solution.plan.values(solution.posterior.few_draws(count), solution.seed)
    return evaluate(expression, draws)


def quantiles(
    solution: Solution, expression: Expression, levels: Any, prefit: bool = False
) -> Array:
    """One level a row."""
    return np.quantile(at_draws(solution, expression, prefit), levels, axis=0)


def residuals(solution: Solution, name: Any) -> pd.DataFrame:
    import pandas as pd

    observation = observation_of(solution, name).as_points()
    columns = against_data(solution, observation, precise=True)
    if observation.positions is not None:
        columns = {"x": observation.positions} | columns
    return pd.DataFrame(columns, None if observation.labels is None else list(observation.labels))


def against_data(
    solution: Solution, observation: Observation, precise: bool = False, prefit: bool = False
) -> dict[str, Array]:
    expected, data = observation.for_each_point(observation.prediction), observation.data.ravel()
    (error,) = quantiles(solution, observation.for_each_point(observation.noise), [0.5], prefit)
    if precise and data.size <= 1000:
        predicted = quantity_of(solution, expected)
        prediction = np.ravel(np.asarray(intervals.median(predicted)))
    else:
        (prediction,) = quantiles(solution, expected, [0.5], prefit)
    pull = observation.pulls(prediction, error)
    pull[np.logical_or(*observation.masks).ravel()] = np.nan
    return {"data": data, "prediction": prediction, "error": error, "pull": pull}


def membership(solution: Solution, name: Any, values: Any, signal: Any) -> Any:
    observation = observation_of(solution, name)
    values = None if values is None else observation.as_data(values, "values")
    x = observation.data if values is None else values
    if observation.is_ordered or x.size <= _MOST_EVENTS:
        return probabilities.mean_probability(solution, observation.membership(values, signal))
    if observation.data.ndim > 1:
        return _mean_at_some_draws(solution, observation.membership(values, signal))
    # An event's probability is smooth in its value, so a fine table serves any number of them.
    even = np.linspace(x.min(), x.max(), _KNOTS)
    knots = np.union1d(np.quantile(x, np.linspace(0, 1, _KNOTS)), even)
    table = probabilities.mean_probability(solution, observation.membership(knots, signal))
    found = [np.interp(x, knots, column).ravel() for column in (table, table.mc_error)]
    return estimates(np.transpose(found), x.shape)


def _mean_at_some_draws(solution: Solution, probability: Expression) -> Any:
    """No table serves several columns. But many events leave each probability nearly certain."""
    each = int(np.clip(_MOST_TERMS / BATCHES / probability.size, 4, 100))
    batches = np.split(solution.posterior.few_draws(each * BATCHES)[: each * BATCHES], BATCHES)
    probability = solution.resolve(probability)
    means = np.array(
        [evaluate(probability, solution.plan.values(b, solution.seed)).mean(0) for b in batches]
    )
    return estimates(np.stack([means.mean(0), batch_error(means)], -1), probability.shape)
