"""Neyman's confidence intervals for a Poisson count, to set beside the credible ones."""

from typing import Any

import numpy as np
from scipy import special

from bayesinf.arguments import check_choice
from bayesinf.errors import SpecError
from bayesinf.results.estimate import ONE_SIGMA, check_level
from bayesinf.spec.arrays import Array, as_array, require
from bayesinf.spec.poisson import central_interval

_METHODS = ("central", "feldman-cousins", "root-n")
MOST_COUNTS = 1e6
# So many halvings find the end of an interval to about the precision of a float.
_BISECTIONS = 50


def _amount(value: Any, what: str) -> Array:
    array = as_array(value, what)
    require(
        (array >= 0) & (array <= MOST_COUNTS), array, what, f"it must be from 0 to {MOST_COUNTS:g}"
    )
    return array


def _background(value: Any) -> float:
    if (known := _amount(value, "background")).shape:
        raise SpecError(f"background must be a single number, but it has shape {known.shape}")
    return float(known)


def poisson_interval(
    n: Any, background: float = 0, level: float = ONE_SIGMA, method: str = "central"
) -> tuple[Any, Any]:
    """The confidence interval of a signal, from a count over a known background.

    Args:
        n: The count, or an array of them.
        background: The expected background.
        level: The confidence level.
        method: "central", with equal tails; "feldman-cousins" (Phys. Rev. D 57 (1998) 3873),
            whose upper end is kept from rising with the background, as in their tables; or
            "root-n", n ± z sqrt(n), which does not cover. Ends below 0 are set to 0.
    """
    counts, level = _amount(n, "n"), check_level(level)
    require(counts % 1 == 0, counts, "n", "it must be a whole number")
    b, tail = _background(background), (1 - level) / 2
    check_choice(method, "method", _METHODS)
    if method == "central":
        lower, upper = central_interval(counts, tail) - b
    elif method == "root-n":
        half = -special.ndtri(tail) * np.sqrt(counts)
        lower, upper = counts - half - b, counts + half - b
    else:
        ends = np.array([_feldman_cousins(int(count), b, level) for count in counts.flat])
        lower, upper = ends.T.reshape(2, *counts.shape)
    return np.maximum(lower, 0)[()], np.maximum(upper, 0)[()]


def _feldman_cousins(n: int, b: float, level: float) -> tuple[float, float]:
    # Where the count is below the background, the raw upper end saws up and down with it.
    larger = b + np.arange(0, 6 if n < b + 4 and b < 100 else 0.001, 0.002)[:, None]
    upper = (_last_accepted(n, larger, level, 1) - larger[:, 0]).max()
    return (_last_accepted(n, larger[:1], level, -1)[0] - b if n > b else 0.0), upper


def _last_accepted(n: int, b: Array, level: float, side: int) -> Array:
    """The farthest mean, on one side, whose acceptance region still holds n; one for each b.

    Moving away from n, counts overtake it in likelihood ratio one by one. n is accepted as long as
    those between it and the last to overtake hold less than `level`.
    """

    def best(k: Any) -> Array:
        return special.xlogy(k, np.maximum(k, b)) - np.maximum(k, b)

    reach = int(
        max(b.max() - n, 0) + 14 * np.sqrt(n + b.max() + 4) * max(1, -np.log10(1 - level)) ** 0.5
    )
    others = n + side * np.arange(1, reach + 1 if side > 0 else min(reach, n) + 1)
    overtakes = np.maximum(np.exp((best(others) - best(n)) / (others - n)), b)
    start = np.hstack([np.maximum(n, b), overtakes])
    stop = np.hstack([overtakes, overtakes[:, -1:] if side > 0 else b])
    last = np.append(n, others)

    def accepted(mean: Array, last: Array) -> Array:
        low, high = (n, last) if side > 0 else (last - 1, n - 1)
        return special.pdtr(high, mean) - np.nan_to_num(special.pdtr(low, mean)) < level

    holds = accepted(start, last) | accepted(stop, last)
    segment = holds.shape[1] - 1 - holds[:, ::-1].argmax(1)
    inside, outside = (ends[np.arange(len(b)), segment] for ends in (start, stop))
    inside = np.where(accepted(outside, last[segment]), outside, inside)
    for _ in range(_BISECTIONS):
        middle = (inside + outside) / 2
        within = accepted(middle, last[segment])
        inside, outside = np.where(within, middle, inside), np.where(within, outside, middle)
    return inside


def poisson_coverage(
    means: Any, background: float = 0, level: float = ONE_SIGMA, method: str = "central"
) -> Any:
    """The exact probability that `poisson_interval` holds each of these true signals."""
    signals = _amount(means, "means")
    totals = signals + _background(background)
    if not signals.size:
        raise SpecError("means is empty; give at least one true signal")
    spread = 8 * np.sqrt(totals + 4)
    n = np.arange(int(max((totals - spread).min(), 0)), int((totals + spread).max()) + 1)
    lower, upper = poisson_interval(n, background, level, method)
    chances = np.exp(
        special.xlogy(n, totals[..., None]) - totals[..., None] - special.gammaln(n + 1)
    )
    return (chances * ((lower <= signals[..., None]) & (signals[..., None] <= upper))).sum(-1)[()]
