"""A fit as DataFrames."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayesinf.inference.target import quietly
from bayesinf.results.estimate import check_level
from bayesinf.results.naming import element_names
from bayesinf.results.solution import Solution
from bayesinf.results.summaries import intervals, means
from bayesinf.results.summaries.quantity import quantities_of, quantity_of


@quietly()
def summary(solution: Solution, level: float, names: Iterable[str]) -> pd.DataFrame:
    level, rows = check_level(level), {}
    for name in names:
        quantity = quantity_of(solution, name)
        ess = np.ravel(quantity.ess)
        for i, element in enumerate(element_names(name, quantity.shape)):
            median, error = intervals.element_quantile(quantity, i, 0.5)
            quantiles = intervals.values_at(quantity, i, (1 - level) / 2, (1 + level) / 2, 0.95)
            moments = means.moment(quantity, 1, i)[0], means.moment(quantity, 2, i)[0]
            if circle := quantity.circle:
                moments = circle.wrapped(moments[0]), moments[1]
                quantiles[:2] += circle.wrapped(quantiles[0]) - quantiles[0]
            rows[element] = [*moments, median, *quantiles, error, ess[i]]
    columns = ["mean", "std", "median", "lower", "upper", "upper_limit", "mc_error", "ess"]
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="parameter"), columns)


def covariance(solution: Solution, quantities: Any) -> pd.DataFrame:
    chosen = quantities_of(
        solution, list(solution.model.parameters) if quantities is None else quantities
    )
    weights = chosen[0].sample.weights if chosen else np.ones(1)
    columns = [np.empty((len(weights), 0))]
    for quantity in chosen:
        means.std(quantity)  # Raises if there is none.
        columns.append(
            (quantity.values - np.ravel(means.mean(quantity))) * np.sqrt(weights)[:, None]
        )
    residuals = np.hstack(columns)
    index = [element for m in chosen for element in element_names(m.name, m.shape)]
    return pd.DataFrame(residuals.T @ residuals, index, index)
