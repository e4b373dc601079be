"""The fitted expectation beside the data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from bayesinf.compiler.rewrites.base import in_chunks
from bayesinf.errors import SpecError
from bayesinf.inference.sample import BATCHES, batch_error, largest_terms, with_rare_terms
from bayesinf.results.estimate import estimates
from bayesinf.results.marginal import Marginal
from bayesinf.spec.arrays import Array, as_array
from bayesinf.spec.error_models import Outliers
from bayesinf.spec.expressions.expression import Constant, Expression
from bayesinf.spec.expressions.graph import evaluate, names
from bayesinf.spec.expressions.shaping import broadcast_to, ravel
from bayesinf.spec.model import require_known
from bayesinf.spec.observations.base import Observation
from bayesinf.spec.observations.curve import Curve
from bayesinf.spec.observations.events import Events
from bayesinf.spec.observations.measurements import Measured

if TYPE_CHECKING:
    import pandas as pd

    from bayesinf.results.fit import Fit

_MOST_EVENTS = 5000
_MOST_NUMBERS = 2e6


def observation_of(fit: Fit, observation: Any) -> Observation:
    name = getattr(observation, "name", observation)
    require_known([name], fit.model.observations, "observation")
    return fit.model.observations[name]


def _for_each_point(observation: Observation, expression: Expression) -> Expression:
    shape = observation.data.shape
    return broadcast_to(expression, shape) if shape or not expression.shape else expression[0]


def predict(fit: Fit, name: Any, x: Any) -> Marginal:
    observation = observation_of(fit, name)
    if x is None:
        return fit[_for_each_point(observation, observation.prediction)]
    return fit[observation.at_new(x)]


def quantiles(fit: Fit, points: Observation | None, expression: Expression, levels: Any) -> Array:
    """Quantiles for display, one level a row, from as many draws as their size allows."""
    if points is not None:
        expression = _for_each_point(points, expression)
    expression = fit.resolve(ravel(expression))
    count = int(np.clip(_MOST_NUMBERS / expression.size, 100, 2000))
    draws = fit.plan.values(fit.posterior.few_draws(count), fit.seed)
    return np.quantile(evaluate(expression, draws), levels, axis=0)


def residuals(fit: Fit, name: Any) -> pd.DataFrame:
    import pandas as pd

    observation = observation_of(fit, name)
    observation = observation.binned() if isinstance(observation, Events) else observation
    columns = against_data(fit, observation, precise=True)
    if (x := getattr(observation, "x", None)) is not None and x.shape == columns["data"].shape:
        columns = {"x": x} | columns
    return pd.DataFrame(columns, None if observation.labels is None else list(observation.labels))


def against_data(fit: Fit, observation: Observation, precise: bool = False) -> dict[str, Array]:
    expected, data = observation.prediction, observation.data.ravel()
    (error,) = quantiles(fit, observation, observation.noise, [0.5])
    if precise and data.size <= 1000:
        prediction = np.ravel(np.asarray(fit[_for_each_point(observation, expected)].median))
    else:
        (prediction,) = quantiles(fit, observation, expected, [0.5])
    pull = np.divide(data - prediction, error, out=np.zeros(data.size), where=error > 0)
    if isinstance(observation, Measured):
        pull[np.logical_or(*observation.masks).ravel()] = np.nan
    return {"data": data, "prediction": prediction, "error": error, "pull": pull}


def posterior_mean(fit: Fit, expression: Expression, resolved: bool = False) -> Any:
    """The mean of an array of probabilities, which need never be held at all the points at once."""
    expression = expression if resolved else fit.resolve(expression)
    fit = fit.sized_for(list(names(expression).values()))
    sample, values = fit.posterior.sample, fit.sample_values
    sums, largest = np.zeros((BATCHES, expression.size)), np.zeros((1, 2, expression.size))
    for rows, found in in_chunks(expression, values, values.count):
        found, own = np.nan_to_num(found.reshape(len(found), -1)), sample.weights[rows]
        sums += BATCHES * ((sample.batch[rows] == np.arange(BATCHES)[:, None]) * own) @ found
        terms = own[:, None, None] * np.stack([found, 1 - found], axis=1)
        largest = largest_terms(np.concatenate([largest, terms]))
    mean = sums.mean(0)
    errors = batch_error(sums - mean * sample.shares[:, None])
    rarer = np.where(mean < 0.5, largest[:, 0], largest[:, 1])
    errors = with_rare_terms(errors, rarer, np.minimum(mean, 1 - mean))
    return estimates(list(zip(mean, errors, strict=True)), expression.shape)


def membership(fit: Fit, name: Any, values: Any, signal: int) -> Any:
    observation = observation_of(fit, name)
    if isinstance(observation, Events):
        x = Constant(observation.data if values is None else as_array(values, "values"))
        if x.size <= _MOST_EVENTS:
            return posterior_mean(fit, observation.share(x, signal))
        # The probability is smooth in x, so a fine table of it serves any number of events.
        knots = np.union1d(
            np.quantile(x.value, np.linspace(0, 1, 1000)),
            np.linspace(x.value.min(), x.value.max(), 1000),
        )
        table = posterior_mean(fit, observation.share(Constant(knots), signal))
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
    return posterior_mean(fit, 1 / (1 + np.exp(odds)))
