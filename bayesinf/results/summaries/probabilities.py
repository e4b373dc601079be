"""The probability of a range, or of each value of a discrete quantity.

A rare range that the fit's sample does not resolve gets a fit of its own.
"""

from typing import Any

import numpy as np

from bayesinf.compiler.rewrites.base import in_chunks
from bayesinf.errors import SpecError
from bayesinf.inference.sample import (
    BATCHES,
    Sample,
    batch_error,
    largest_terms,
    with_rare_terms,
)
from bayesinf.results.estimate import estimates
from bayesinf.results.solution import Solution
from bayesinf.results.summaries import far_tails
from bayesinf.results.summaries.cuts import Cut
from bayesinf.results.summaries.quantity import Pair, Quantity
from bayesinf.spec.arrays import Array, as_array, require
from bayesinf.spec.distributions.discrete import as_key
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.expressions.external import functions_in
from bayesinf.spec.expressions.graph import names

# A region with more probability than this is never fitted by itself.
_RARE = 0.06
# A quantity with more elements than this gets no such fits, and states its larger errors instead.
_MOST_DEEPENED = 16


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
    is_affordable = quantity.expression.size <= _MOST_DEEPENED and not quantity.solution.is_quick
    for region in [] if quantity.is_discrete else regions:
        apart = far_tails.distances(sample.x[:, 0], *region)
        points = far_tails.worth_of_a_point(quantity) * far_tails.effective_points(
            sample, apart == 0
        )
        # One heavy point just outside may stand for more mass inside than all the light ones there.
        doubt = far_tails.unresolved_mass(sample, apart) if rarer < far_tails.FAR else 0.0
        leak = far_tails.leaking_mass(sample, *region)
        is_vague = doubt or points < far_tails.FEW or leak > rarer / np.sqrt(far_tails.FEW)
        needs_more = is_affordable and is_vague and rarer < _RARE
        if needs_more and (denser := far_tails.with_region(quantity, element, sample, *region)):
            sample = denser
        else:
            doubts += max(doubt, leak)
    share, error = sample.mean(inside(sample).astype(float))
    if quantity.is_discrete and rarer == 0:  # No point is there, so batches show no error.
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
            # The prior is an earlier fit's, and the scatter of the batches can miss its error.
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
