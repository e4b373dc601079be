"""Quantiles, limits, intervals and modes.

Every one that a user sees comes from here. Where the fit's sample does not reach far enough for a
question, more points are sent there.
"""

from typing import Any

import numpy as np

from bayesinf.arguments import check_choice
from bayesinf.errors import ConvergenceError
from bayesinf.inference.sample import (
    Ranked,
    Sample,
)
from bayesinf.inference.smoothing import Smoothed
from bayesinf.report.rounding import Rounded
from bayesinf.results.estimate import ONE_SIGMA, check_level, estimates
from bayesinf.results.summaries import far_tails
from bayesinf.results.summaries.quantity import Pair, Quantity
from bayesinf.spec.arrays import Array, as_array

# A quantile with fewer effective points than this beyond it is refused.
_FEWEST = 8
# A far quantile is approached in so many steps at most. The last aims at this many times its tail.
_MOST_STEPS, _MARGIN = 12, 2.5
#: An angle's density is smoothed from a cut in the longest arc that holds this probability.
THIN_ARC = 0.05


def _points_beyond(ranked: Ranked, level: float) -> float:
    weights = ranked.weights[ranked.levels < level if level < 0.5 else ranked.levels > level]
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def _covering(quantity: Quantity, element: int, *levels: float) -> Ranked:
    """Sorted points of one element, which reach past the quantiles at these levels."""
    ranked, solution = quantity.ranked(element), quantity.solution
    enough = _FEWEST if solution.is_quick else far_tails.FEW
    far = [q for q in levels if min(q, 1 - q) < far_tails.FAR]
    far = [
        q for q in far if far_tails.worth_of_a_point(quantity) * _points_beyond(ranked, q) < enough
    ]
    if not far or np.ptp(ranked.values) == 0:
        return ranked
    if (key := (element, *far)) not in quantity.far_samples:
        sample = far_tails.of_element(quantity, element)
        for level in far:
            sample = _reaching(quantity, element, sample, level)
        quantity.far_samples[key] = Ranked(sample, sample.x[:, 0])
    ranked = quantity.far_samples[key]
    for level in far:
        if _points_beyond(ranked, level) < _FEWEST:
            raise ConvergenceError(
                f"the {level:.10g} quantile of {quantity.name} lies beyond what can be sampled for "
                f"it; fit again with ess={int(20 / min(level, 1 - level))}",
                solution,
            )
    return ranked


def _reaching(quantity: Quantity, element: int, sample: Sample, level: float) -> Sample:
    """The sample with ever further tails fitted, until it has enough points beyond a quantile."""
    sign = 1 if level > 0.5 else -1
    for _ in range(_MOST_STEPS):
        outward = sign * sample.x[:, 0]
        aim = Ranked(sample, -outward).value_at(_MARGIN * min(level, 1 - level))
        resolved = outward[far_tails.frontier(sample, outward.max() - outward)].min()
        # It lies between two values, so that a quantity with few of them has none on the edge.
        edge = min(-float(aim), resolved)
        edge = (edge + outward[outward < edge].max(initial=edge - np.ptp(outward))) / 2
        low, high = sorted([sign * edge, sign * np.inf])
        if (denser := far_tails.with_region(quantity, element, sample, low, high)) is None:
            break
        if _points_beyond(Ranked(sample := denser, denser.x[:, 0]), level) >= 2 * far_tails.FEW:
            break
    return sample


def element_quantile(quantity: Quantity, element: int, level: float) -> Pair:
    """A quantile of one element, and its error."""
    ranked = _covering(quantity, element, level)
    value, error = ranked.quantile(level)
    is_far = min(level, 1 - level) < far_tails.FAR and not quantity.is_discrete
    # A tail that has had a fit of its own is whole.
    if is_far and (element, level) not in quantity.far_samples:
        tail = (value, np.inf) if level > 0.5 else (-np.inf, value)
        leak = far_tails.leaking_mass(far_tails.of_element(quantity, element), *tail)
        further = level + np.sign(level - 0.5) * leak
        error = max(error, abs(float(ranked.value_at(further)) - value))
    if quantity.circle:  # What may lie on the other side of the cut moves every quantile.
        levels = level + quantity.cuts[element].crossing * np.array([-1, 1])
        error += float(np.ptp(ranked.value_at(levels))) / 2
    return value, error


def in_range(quantity: Quantity, first: Any, *others: Any) -> tuple[Any, ...]:
    """Estimates of an angle, moved by the whole turns that put the first within its range."""
    if not (circle := quantity.circle):
        return first, *others
    shift = circle.period * np.floor((np.asarray(first) - circle.lower) / circle.period)
    pairs = (np.stack([np.asarray(each) - shift, each.mc_error], -1) for each in (first, *others))
    return tuple(estimates(each.reshape(-1, 2), quantity.shape) for each in pairs)


def values_at(quantity: Quantity, element: int, *levels: float) -> Array:
    """Quantiles of one element, without the errors, which take most of the time."""
    return _covering(quantity, element, *levels).value_at(np.array(levels))


def quantile(quantity: Quantity, q: Any) -> Any:
    if np.ndim(levels := as_array(q, "q")):
        found = [quantile(quantity, level) for level in levels.ravel().tolist()]
        pairs = [zip(np.ravel(f), np.ravel(f.mc_error), strict=True) for f in found]
        return estimates([p for each in pairs for p in each], (*levels.shape, *quantity.shape))
    level = check_level(q, "q")
    return quantity.each(lambda i: element_quantile(quantity, i, level))


def median(quantity: Quantity) -> Any:
    return quantile(quantity, 0.5)


def limit(quantity: Quantity, level: float, kind: str) -> Any:
    """The "upper" or the "lower" limit."""
    return quantile(quantity, check_level(level) if kind == "upper" else 1 - check_level(level))


def rounded(quantity: Quantity, element: int, level: float = ONE_SIGMA) -> Rounded:
    """The median with its central interval, for display."""
    lower, middle, upper = values_at(quantity, element, (1 - level) / 2, 0.5, (1 + level) / 2)
    return Rounded.of(middle, upper - middle, middle - lower)


def mode(quantity: Quantity) -> Any:
    quantity = quantity.opened(THIN_ARC)
    return quantity.each(
        lambda i: quantity.ranked(i).heaviest_atom() or quantity.smoothed(i).mode()
    )


def _smoothed_to(quantity: Quantity, element: int, level: float) -> Smoothed:
    """What a shortest region leaves out lies in the two tails, or all of it in one."""
    tail, support = (1 - level) / 2, quantity.support(element)
    return Smoothed(_covering(quantity, element, tail, 1 - tail), support)


def interval(
    quantity: Quantity, level: float = ONE_SIGMA, kind: str = "central"
) -> tuple[Any, Any]:
    level = check_level(level)
    if check_choice(kind, "kind", ("central", "shortest")) == "central":
        return quantile(quantity, (1 - level) / 2), quantile(quantity, (1 + level) / 2)
    quantity = quantity.opened(1 - level)

    def shortest(element: int) -> Any:
        if (ranked := quantity.ranked(element)).heaviest_atom():
            return ranked.shortest_of_atoms(level)
        return _smoothed_to(quantity, element, level).shortest(level)

    ends = [shortest(i) for i in range(quantity.expression.size)]
    return quantity.each(lambda i: ends[i][0]), quantity.each(lambda i: ends[i][1])


def regions(quantity: Quantity, level: float) -> list[tuple[Any, Any]]:
    level = check_level(level)
    quantity.need_scalar("regions")
    quantity = quantity.opened(min(THIN_ARC, (1 - level) / 2))
    pieces: Any
    if (ranked := quantity.ranked(0)).heaviest_atom():
        pieces = ranked.regions_of_atoms(level)
    else:
        pieces = _smoothed_to(quantity, 0, level).regions(level)
    return sorted(in_range(quantity, *(estimates([end], ()) for end in ends)) for ends in pieces)
