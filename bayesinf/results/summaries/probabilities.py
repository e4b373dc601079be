"""Quantiles, intervals and probabilities.

Every one that a user sees comes from here. Where the fit's sample does not reach far enough for a
question, more points are sent there.
"""

from typing import Any

import numpy as np

from bayesinf.arguments import check_choice
from bayesinf.compiler.rewrites.base import in_chunks
from bayesinf.errors import ConvergenceError, SpecError
from bayesinf.inference.sample import (
    BATCHES,
    Ranked,
    Sample,
    batch_error,
    largest_terms,
    with_rare_terms,
)
from bayesinf.inference.smoothing import Smoothed
from bayesinf.report.rounding import Rounded
from bayesinf.results.estimate import ONE_SIGMA, check_level, estimates
from bayesinf.results.solution import Solution
from bayesinf.results.summaries import far_tails
from bayesinf.results.summaries.cuts import Cut
from bayesinf.results.summaries.quantity import Pair, Quantity
from bayesinf.spec.arrays import Array, as_array, require
from bayesinf.spec.distributions.discrete import as_key
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.expressions.external import functions_in
from bayesinf.spec.expressions.graph import names

# An ordinary limit is never a far tail, however small the sample of a very large quantity.
_FAR = 0.02
# A region with more probability than this is never fitted by itself.
_RARE = 0.06
# A tail with fewer effective points than this gets more. One with fewer than the last is refused.
_FEW, _FEWEST = 60, 8
# Of a larger array of probabilities, each element keeps the larger error that it states.
_MOST_DEEPENED = 16
# A far quantile is approached in so many steps at most. The last aims at this many times its tail.
_MOST_STEPS, _MARGIN = 12, 2.5
#: An angle's density is smoothed from a cut in the longest arc that holds this probability.
THIN_ARC = 0.05


def _worth(quantity: Quantity) -> float:
    """What each point of the fit's own sample is worth, in independent ones."""
    posterior = quantity.solution.posterior
    found = posterior.diagnostics
    return min(found.ess / found.draws, 1) if posterior.is_correlated and found else 1


def _points_beyond(ranked: Ranked, level: float) -> float:
    weights = ranked.weights[ranked.levels < level if level < 0.5 else ranked.levels > level]
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def _covering(quantity: Quantity, element: int, *levels: float) -> Ranked:
    """Sorted points of one element, which reach past the quantiles at these levels."""
    ranked, solution = quantity.ranked(element), quantity.solution
    enough = _FEWEST if solution.request and solution.request.quick else _FEW
    far = [q for q in levels if min(q, 1 - q) < _FAR]
    far = [q for q in far if _worth(quantity) * _points_beyond(ranked, q) < enough]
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
        if _points_beyond(Ranked(sample := denser, denser.x[:, 0]), level) >= 2 * _FEW:
            break
    return sample


def element_quantile(quantity: Quantity, element: int, level: float) -> Pair:
    """A quantile of one element, and its error."""
    ranked = _covering(quantity, element, level)
    value, error = ranked.quantile(level)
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


def probability(quantity: Quantity, above: Any, below: Any) -> Any:
    """The probability of lying strictly above one value, below another, or between the two."""
    if above is None and below is None:
        raise SpecError("probability needs above=, below= or both")
    low, high = (
        _threshold(quantity, name, default if given is None else given)
        for name, given, default in (("above", above, -np.inf), ("below", below, np.inf))
    )
    if quantity.circle:
        return _on_arc(quantity, low, high)
    require(low <= high, low, "above", "it cannot exceed below; add the two tails instead")

    return quantity.each(lambda i: _between(quantity, i, low[i], high[i]))


def _on_arc(quantity: Quantity, low: Array, high: Array) -> Any:
    """From `low` upwards to `high`. An end that is not given is that of the range."""
    assert quantity.circle is not None
    lower, period = quantity.circle
    is_open = np.isinf(low) | np.isinf(high)
    low, high = (np.where(is_open, end.clip(lower, lower + period), end) for end in (low, high))
    length = np.where(high >= low, high - low, (high - low) % period)
    opened = quantity.cut_at([Cut(place) for place in low - (period - length) / 2])
    return opened.each(
        lambda i: _between(opened, i, low[i], low[i] + length[i]) if length[i] < period else (1, 0)
    )


def _between(quantity: Quantity, element: int, low: float, high: float) -> Pair:
    lower, upper = quantity.support(element)
    if high <= lower or low >= upper or low == high:
        return 0.0, 0.0
    if low <= lower and high >= upper:
        return 1.0, 0.0

    def inside(sample: Sample) -> Array:
        return (sample.x[:, 0] > low) & (sample.x[:, 0] < high)

    sample, doubts = far_tails.of_element(quantity, element), 0.0
    # What must be resolved is the region itself; or, if that is nearly all, each tail beside it.
    regions = [(-np.inf, low)] * int(low > lower) + [(high, np.inf)] * int(high < upper)
    rarer = sample.weights @ inside(sample)
    regions, rarer = ([(low, high)], rarer) if rarer < 0.5 else (regions, 1 - rarer)
    request = quantity.solution.request
    is_affordable = quantity.expression.size <= _MOST_DEEPENED and not (request and request.quick)
    for region in [] if quantity.is_discrete else regions:
        apart = far_tails.distances(sample.x[:, 0], *region)
        points = _worth(quantity) * far_tails.effective_points(sample, apart == 0)
        # Many light points say nothing of a sliver that a heavy neighbour may stand for.
        doubt = far_tails.unresolved_mass(sample, apart) if rarer < _FAR else 0.0
        needs_more = is_affordable and (doubt or points < _FEW) and rarer < _RARE
        if needs_more and (denser := far_tails.with_region(quantity, element, sample, *region)):
            sample = denser
        else:
            doubts += doubt
    share, error = sample.mean(inside(sample).astype(float))
    if quantity.is_discrete and rarer == 0:  # With no point on one side, batches cannot scatter.
        doubts = sample.weights @ sample.weights
    return float(np.clip(share, 0, 1)), max(error, doubts)


def _threshold(quantity: Quantity, name: str, given: Any) -> Array:
    value = as_array(given, name)
    require(~np.isnan(value), value, name, "it must be a number")
    if value.shape not in ((), quantity.shape):
        raise SpecError(f"{name} has shape {value.shape}, but {quantity.name} has {quantity.shape}")
    return np.broadcast_to(value, quantity.shape).ravel()


def of_each_value(quantity: Quantity) -> dict[float, Any]:
    """For a discrete quantity, the probability of each value."""
    if not quantity.shares:
        quantity.shares.update(_shares(quantity))
    return dict(quantity.shares)


def _shares(quantity: Quantity) -> dict[float, Any]:
    if not quantity.is_discrete:
        raise SpecError(f"{quantity.name} is continuous; ask for .probability(above=, below=)")
    if (table := quantity.conditionals) is not None:
        # Averaging the exact conditionals is far more precise than counting draws.
        found = mean_probability(
            quantity.solution, table.reshape(-1, *quantity.shape), resolved=True
        )
        prior = quantity.solution.model.parameters[quantity.name].prior
        values = prior.arguments["values"]
        if (deviations := prior.arguments.get("deviations")) is not None:
            # The weights carry an earlier error only as far as the points tell the values apart.
            p, rows = np.moveaxis(np.asarray(found), 0, -1), deviations[1:]
            moves = [p * (row - (p @ row)[..., None]) for row in rows]
            errors = np.maximum(found.mc_error, np.moveaxis(batch_error(np.array(moves)), -1, 0))
            found = estimates(list(zip(np.ravel(found), errors.ravel(), strict=True)), found.shape)
        return {as_key(value): found[i] for i, value in enumerate(values)}

    def share(value: float) -> Any:
        return quantity.each(lambda i: quantity.sample.mean(1.0 * (quantity.values[:, i] == value)))

    return {as_key(value): share(value) for value in np.unique(quantity.values)}


def mean_probability(solution: Solution, expression: Expression, resolved: bool = False) -> Any:
    """The mean of an array of probabilities, which need never be held at all the points at once."""
    if not expression.size:
        return estimates([], expression.shape)
    expression = expression if resolved else solution.resolve(expression)
    calls = [expression] if functions_in(expression) else []
    solution = solution.sized_for([*names(expression).values(), *calls])
    sample, values = solution.posterior.sample, solution.sample_values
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
