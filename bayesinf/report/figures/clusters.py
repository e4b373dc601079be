"""Splitting a weighted sample of two variables at its valleys, so that no kernel leaks across."""

import numpy as np

from bayesinf.report.figures.canvas import Array

# A valley is this many times lower than the peaks on both sides.
_DEPTH = 10.0
# Densities are measured in bins of at least this many points, and in at most this many bins.
_IN_BIN, _MOST_BINS = 40, 300
# A cluster needs this many points for its marginals, and this effective sample size.
_FEWEST, _FEWEST_EFFECTIVE = 300, 80
_MOST_CLUSTERS = 12


def clusters(u: Array, v: Array, weights: Array, lightest: float) -> list[Array]:
    """The rows of each. Every one holds more than the `lightest` weight."""
    done, waiting = list[Array](), [np.arange(len(weights))]
    while waiting:
        rows = waiting.pop(0)
        valleys = [
            _valley(w, weights[rows], lightest) for w in _views(u[rows], v[rows], weights[rows])
        ]
        depth, below = max(valleys, key=lambda valley: valley[0])
        if depth > _DEPTH and len(done) + len(waiting) + 2 <= _MOST_CLUSTERS:
            waiting += [rows[below], rows[~below]]
        else:
            done.append(rows)
    return done


def _views(u: Array, v: Array, weights: Array) -> list[Array]:
    """The points along each axis and each diagonal."""
    ends = np.quantile([u, v], [0.05, 0.95], axis=1, weights=weights, method="inverted_cdf")
    a, b = (w / (width or 1) for w, width in zip((u, v), ends[1] - ends[0], strict=True))
    return [u, v, a + b, a - b]


def _valley(values: Array, weights: Array, lightest: float) -> tuple[float, Array]:
    """The depth of the deepest one, and which points lie below it."""
    order = np.argsort(values)
    x, sums, squares = values[order], weights[order].cumsum(), (weights[order] ** 2).cumsum()
    edges = np.linspace(0, len(x) - 1, min(len(x) // _IN_BIN, _MOST_BINS) + 1).astype(int)
    if len(edges) < 3:
        return 0.0, values < 0
    heights = np.diff(sums[edges]) / np.maximum(np.diff(x[edges]), 1e-12 * np.ptp(x) + 1e-300)
    rims = np.minimum(np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1])
    middles = (x[edges[1:]] + x[edges[:-1]]) / 2
    count = np.searchsorted(x, middles).clip(1)
    is_possible = np.minimum(count, len(x) - count) >= _FEWEST
    mass, square = sums[count - 1], squares[count - 1]
    for total, squared in (mass, square), (sums[-1] - mass, squares[-1] - square):
        is_possible &= (total > lightest) & (total**2 > _FEWEST_EFFECTIVE * squared)
    depths = is_possible * rims / np.maximum(heights, 1e-12 * rims + 1e-300)
    return float(depths.max()), values < middles[depths.argmax()]
