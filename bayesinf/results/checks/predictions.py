"""The fitted expectation beside the data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.results.estimate import estimates
from bayesinf.results.solution import Solution
from bayesinf.results.summaries import probabilities
from bayesinf.results.summaries.quantity import Quantity, quantity_of
from bayesinf.spec.arrays import Array, as_array
from bayesinf.spec.error_models import Outliers
from bayesinf.spec.expressions.expression import Constant, Expression
from bayesinf.spec.expressions.graph import evaluate
from bayesinf.spec.expressions.shaping import broadcast_to, ravel
from bayesinf.spec.model import require_known
from bayesinf.spec.observations.base import Observation
from bayesinf.spec.observations.curve import Curve
from bayesinf.spec.observations.events import Events
from bayesinf.spec.observations.measurements import Measured

if TYPE_CHECKING:
    import pandas as pd


_MOST_EVENTS = 5000
_MOST_NUMBERS = 2e6


def observation_of(solution: Solution, observation: Any) -> Observation:
    name = getattr(observation, "name", observation)
    require_known([name], solution.model.observations, "observation")
    return solution.model.observations[name]


def _for_each_point(observation: Observation, expression: Expression) -> Expression:
    shape = observation.data.shape
    return broadcast_to(expression, shape) if shape or not expression.shape else expression[0]


def predict(solution: Solution, name: Any, x: Any) -> Quantity:
    observation = observation_of(solution, name)
    if x is None:
        return quantity_of(solution, _for_each_point(observation, observation.prediction))
    return quantity_of(solution, observation.at_new(x))


def quantiles(
    solution: Solution, points: Observation | None, expression: Expression, levels: Any
) -> Array:
    """Quantiles for display, one level a row, from as many draws as their size allows."""
    if points is not None:
        expression = _for_each_point(points, expression)
    expression = solution.resolve(ravel(expression))
    count = int(np.clip(_MOST_NUMBERS / expression.size, 100, 2000))
    draws = solution.plan.values(solution.posterior.few_draws(count), solution.seed)
    return np.quantile(evaluate(expression, draws), levels, axis=0)


def residuals(solution: Solution, name: Any) -> pd.DataFrame:
    import pandas as pd

    observation = observation_of(solution, name)
    observation = observation.binned() if isinstance(observation, Events) else observation
    columns = against_data(solution, observation, precise=True)
    if (x := getattr(observation, "x", None)) is not None and x.shape == columns["data"].shape:
        columns = {"x": x} | columns
    return pd.DataFrame(columns, None if observation.labels is None else list(observation.labels))


def against_data(
    solution: Solution, observation: Observation, precise: bool = False
) -> dict[str, Array]:
    expected, data = observation.prediction, observation.data.ravel()
    (error,) = quantiles(solution, observation, observation.noise, [0.5])
    if precise and data.size <= 1000:
        predicted = quantity_of(solution, _for_each_point(observation, expected))
        prediction = np.ravel(np.asarray(probabilities.median(predicted)))
    else:
        (prediction,) = quantiles(solution, observation, expected, [0.5])
    pull = np.divide(data - prediction, error, out=np.zeros(data.size), where=error > 0)
    if isinstance(observation, Measured):
        pull[np.logical_or(*observation.masks).ravel()] = np.nan
    return {"data": data, "prediction": prediction, "error": error, "pull": pull}


def membership(solution: Solution, name: Any, values: Any, signal: int) -> Any:
    observation = observation_of(solution, name)
    if isinstance(observation, Events):
        x = Constant(observation.data if values is None else as_array(values, "values"))
        if x.size <= _MOST_EVENTS:
            return probabilities.mean_probability(solution, observation.share(x, signal))
        # The probability is smooth in x, so a fine table of it serves any number of events.
        knots = np.union1d(
            np.quantile(x.value, np.linspace(0, 1, 1000)),
            np.linspace(x.value.min(), x.value.max(), 1000),
        )
        table = probabilities.mean_probability(solution, observation.share(Constant(knots), signal))
        found = [np.interp(x.value, knots, column).ravel() for column in (table, table.mc_error)]
        return estimates(np.transpose(found), x.shape)
    errors, expected = (
        observation.residual_model if isinstance(observation, Measured) else (None, None)
    )
    if not isinstance(errors, Outliers) or not isinstance(observation, Measured):
        raise SpecError(
            f"membership is for Events or for errors of bi.Outliers, not {observation.name!r}"
        )
    if values is not None:
        values = as_array(values, "values")
        if isinstance(observation, Curve) and observation.latent is not None:
            raise SpecError("with errors in x, membership is known only for the fitted points")
    pulls = ((observation.data if values is None else values) - expected) / errors.sigmas
    odds: Any = np.subtract(*errors.log_parts(pulls))
    for mask, sign in zip(observation.masks, (1, -1), strict=True):
        if values is None and mask.any():
            odds = np.where(mask, np.subtract(*errors.log_parts(sign * pulls, "log_ndtr")), odds)
    return probabilities.mean_probability(solution, 1 / (1 + np.exp(odds)))
