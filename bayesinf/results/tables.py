"""A fit as DataFrames."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesinf.inference.posterior import quietly
from bayesinf.results.estimate import check_level
from bayesinf.results.naming import as_list, element_names

if TYPE_CHECKING:
    from bayesinf.results.fit import Fit
    from bayesinf.results.marginal import Marginal


def marginals(fit: Fit, quantities: Any) -> list[Marginal]:
    """Of one name or expression, or of a list of them; all at the same points."""
    expressions = [fit.resolve(quantity) for quantity in as_list(quantities)]
    fit = fit.sized_for(expressions)
    return [fit[expression] for expression in expressions]


@quietly()
def summary(fit: Fit, level: float, names: Iterable[str]) -> pd.DataFrame:
    level, rows = check_level(level), {}
    for name in names:
        marginal = fit[name]
        ess = np.ravel(marginal.ess)
        for i, element in enumerate(element_names(name, marginal.shape)):
            ranked = marginal._ranked(i)
            median, error = ranked.quantile(0.5)
            quantiles = ranked.value_at(np.array([(1 - level) / 2, (1 + level) / 2, 0.95]))
            moments = marginal._moment(1, i)[0], marginal._moment(2, i)[0]
            rows[element] = [*moments, median, *quantiles, error, ess[i]]
    columns = ["mean", "std", "median", "lower", "upper", "upper_limit", "mc_error", "ess"]
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="parameter"), columns)


def covariance(fit: Fit, quantities: Any) -> pd.DataFrame:
    chosen = marginals(fit, list(fit.model.parameters) if quantities is None else quantities)
    weights = chosen[0]._sample.weights if chosen else np.ones(1)
    columns = [np.empty((len(weights), 0))]
    for marginal in chosen:
        _ = marginal.std  # Raises if there is none.
        columns.append((marginal._values - np.ravel(marginal.mean)) * np.sqrt(weights)[:, None])
    residuals = np.hstack(columns)
    index = [element for m in chosen for element in element_names(m.name, m.shape)]
    return pd.DataFrame(residuals.T @ residuals, index, index)
