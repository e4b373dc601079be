"""A distribution as a curve."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array

if TYPE_CHECKING:  # Building a spec does not import matplotlib.
    from bayesinf.report.figures.densities import Density

#: The quantiles from which `grid` chooses what to show.
LEVELS = np.array([3e-4, 0.025, 0.16, 0.84, 0.975, 1 - 3e-4])


def grid(quantiles: Array, support: Any, is_positive: bool) -> tuple[Array, bool]:
    """Points across the bulk of a density, and whether they are spaced logarithmically."""
    is_wide = quantiles[3] > 20 * quantiles[2] and (
        quantiles[4] > 3 * quantiles[3] or support[0] > 0
    )
    log = bool(is_positive and quantiles[0] > 0 and is_wide)
    support = np.maximum(support, 0) if log else support
    with np.errstate(divide="ignore"):
        q, ends = (np.log(quantiles), np.log(support)) if log else (quantiles, np.array(support))
    width = q[4] - q[1]
    # A heavy tail is cut short, and a bound that is near is shown.
    span = np.array([max(q[0], q[1] - 0.35 * width), min(q[5], q[4] + 0.35 * width)])
    span = np.where(np.abs(span - ends) < 0.15 * width, ends, span)
    x = np.linspace(*span, 500)
    return (np.exp(x) if log else x).clip(*support), log


def curve(distribution: Any, x: Array, label: str) -> "Density":
    from bayesinf.report.figures.densities import Density

    if distribution.is_discrete:
        shares = np.array(list(distribution.probabilities.values()))
        return Density(distribution.values, shares, label, discrete=True)
    y = distribution.pdf(x)
    return Density(x[np.isfinite(y)], y[np.isfinite(y)], label)


def figure(distribution: Any, ax: Any, label: str | None) -> Any:
    from bayesinf.report.figures import densities

    distribution.need_numbers("plot")
    if distribution.value_shape:
        raise SpecError(f"{distribution} is of a vector, and only a single number can be plotted")
    lower, upper = support = [float(end) for end in distribution.support]
    label, log = distribution.brief(40) if label is None else label, False
    if distribution.is_discrete:
        x = distribution.values
    elif distribution.is_proper:
        x, log = grid(np.sort(distribution.quantile(LEVELS)), support, lower >= 0)
        if distribution.heavy_tailed and not log:
            bulk = np.sort(distribution.quantile(np.array([0.3, 0.7])))
            x = np.linspace(*np.clip(bulk + np.array([-8, 8]) * np.ptp(bulk), x[0], x[-1]), len(x))
        # Even steps could miss a narrow peak.
        inner = distribution.quantile(np.linspace(0, 1, 400)[1:-1])
        x = np.union1d(x, np.append(inner, distribution.jumps).clip(x[0], x[-1]))
    else:
        # It has no bulk, so a stretch next to its bound stands for it.
        start = (
            lower if lower > -np.inf else upper - 10 * (abs(upper) or 1) if upper < np.inf else -5
        )
        x = np.linspace(start, min(upper, start + 10 * (abs(start) or 1)), 101)[1:]
        label += ", improper"
    found = curve(distribution, x, label)
    return densities.figure([replace(found, log=log)], "x", "", ax)
