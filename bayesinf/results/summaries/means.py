"""Means and standard deviations."""

from typing import Any

import numpy as np

from bayesinf.errors import ImproperError
from bayesinf.results.summaries.probabilities import of_each_value
from bayesinf.results.summaries.quantity import Pair, Quantity
from bayesinf.spec.arrays import locate


def moment(quantity: Quantity, order: int, element: int) -> Pair:
    """The mean or the standard deviation of one element, or NaN if it does not exist."""
    if quantity.missing[order - 1, element]:
        return np.nan, np.nan
    values = quantity.values[:, element]
    if quantity.conditionals is not None:
        return _exact_moment(quantity, order, element)
    mean, error = quantity.sample.mean(values)
    if order == 1:
        return mean, max(error, quantity.cuts[element].error) if quantity.circle else error
    if (scale := np.abs(values - mean).max()) == 0:
        return 0.0, 0.0
    variance, error = quantity.sample.mean(((values - mean) / scale) ** 2)
    return scale * np.sqrt(variance), scale * error / (2 * np.sqrt(variance))


def _exact_moment(quantity: Quantity, order: int, element: int) -> Pair:
    """Of a discrete parameter, whose rare values may be in no draw."""
    found = of_each_value(quantity)
    values, shares = np.array(list(found), float), found.values()
    p, errors = np.array([(np.ravel(s)[element], np.ravel(s.mc_error)[element]) for s in shares]).T
    mean = p @ values
    variance = p @ (squares := (values - mean) ** 2)
    # The probabilities add up to 1, so their errors are correlated. This bounds the sum.
    if order == 1:
        return mean, errors @ np.abs(values - values[p.argmax()])
    error = errors @ np.abs(squares - squares[p.argmax()])
    return np.sqrt(variance), np.sqrt(variance + error) - np.sqrt(variance)


def _existing_moment(quantity: Quantity, order: int) -> Any:
    if (missing := quantity.missing[order - 1]).any():
        raise ImproperError(
            f"{quantity.name}{locate(int(missing.argmax()), quantity.shape)} has no "
            f"{('mean', 'standard deviation')[order - 1]}: its posterior falls off too slowly. "
            "Quote the median and an interval, or bound the priors"
        )
    return quantity.each(lambda i: moment(quantity, order, i))


def mean(quantity: Quantity) -> Any:
    return _existing_moment(quantity, 1)


def std(quantity: Quantity) -> Any:
    return _existing_moment(quantity, 2)
