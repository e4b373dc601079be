"""Quantiles, intervals and probabilities.

Every one that a user sees comes from here. `_covering` checks that the sample reaches far enough.
"""

from typing import Any

import numpy as np

from bayesinf.arguments import check_choice
from bayesinf.compiler.rewrites.base import in_chunks
from bayesinf.errors import ConvergenceError, SpecError
from bayesinf.inference.sample import BATCHES, Ranked, batch_error, largest_terms, with_rare_terms
from bayesinf.report.rounding import Rounded
from bayesinf.results.estimate import ONE_SIGMA, check_level, estimates
from bayesinf.results.solution import Solution
from bayesinf.results.summaries.quantity import Pair, Quantity
from bayesinf.spec.arrays import Array, as_array, require
from bayesinf.spec.distributions.discrete import as_key
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.expressions.graph import names

# A quantile needs this many points beyond it.
_FEWEST_BEYOND = 8


def _reaches(ranked: Ranked, level: float) -> bool:
    return bool(ranked.levels[_FEWEST_BEYOND] < level < ranked.levels[-_FEWEST_BEYOND])


def _covering(quantity: Quantity, element: int, *levels: float) -> Ranked:
    """The sorted points of one element, which reach past the quantiles at these levels."""
    ranked = quantity.ranked(element)
    for level in levels:
        if not _reaches(ranked, level):
            raise ConvergenceError(
                f"the {level:.6g} quantile of {quantity.name} lies beyond the sample; fit again "
                f"with ess={int(20 / min(level, 1 - level))}",
                quantity.solution,
            )
    return ranked


def element_quantile(quantity: Quantity, element: int, level: float) -> Pair:
    """A quantile of one element, and its error."""
    return _covering(quantity, element, level).quantile(level)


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
    return quantity.each(
        lambda i: quantity.ranked(i).heaviest_atom() or quantity.smoothed(i).mode()
    )


def _require_an_end(quantity: Quantity, element: int, level: float) -> None:
    """What a shortest region leaves out may all lie on one side, but no further out than that."""
    if not _reaches(quantity.ranked(element), 1 - level):
        _covering(quantity, element, level)


def interval(
    quantity: Quantity, level: float = ONE_SIGMA, kind: str = "central"
) -> tuple[Any, Any]:
    level = check_level(level)
    if check_choice(kind, "kind", ("central", "shortest")) == "central":
        return quantile(quantity, (1 - level) / 2), quantile(quantity, (1 + level) / 2)

    def shortest(element: int) -> Any:
        if (ranked := quantity.ranked(element)).heaviest_atom():
            return ranked.shortest_of_atoms(level)
        _require_an_end(quantity, element, level)
        return quantity.smoothed(element).shortest(level)

    ends = [shortest(i) for i in range(quantity.expression.size)]
    return quantity.each(lambda i: ends[i][0]), quantity.each(lambda i: ends[i][1])


def regions(quantity: Quantity, level: float) -> list[tuple[Any, Any]]:
    level = check_level(level)
    quantity.need_scalar("regions")
    pieces: Any
    if (ranked := quantity.ranked(0)).heaviest_atom():
        pieces = ranked.regions_of_atoms(level)
    else:
        _require_an_end(quantity, 0, level)
        pieces = quantity.smoothed(0).regions(level)
    return [(estimates([lower], ()), estimates([upper], ())) for lower, upper in pieces]


def probability(quantity: Quantity, above: Any, below: Any) -> Any:
    """The probability of lying strictly above one value, below another, or between the two."""
    if above is None and below is None:
        raise SpecError("probability needs above=, below= or both")
    low, high = (
        _threshold(quantity, name, default if given is None else given)
        for name, given, default in (("above", above, -np.inf), ("below", below, np.inf))
    )
    require(low <= high, low, "above", "it cannot exceed below; add the two tails instead")

    def compute(i: int) -> Pair:
        inside = (quantity.values[:, i] > low[i]) & (quantity.values[:, i] < high[i])
        share, error = quantity.sample.mean(inside.astype(float))
        lower, upper = quantity.support(i)
        certain = high[i] <= lower or low[i] >= upper or (low[i] <= lower and high[i] >= upper)
        if not certain and (inside.all() or not inside.any()):
            error = 1 / len(inside)  # With no point on one side, the batches cannot scatter.
        return float(np.clip(share, 0, 1)), error

    return quantity.each(compute)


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
        values = quantity.solution.model.parameters[quantity.name].prior.arguments["values"]
        return {as_key(value): found[i] for i, value in enumerate(values)}

    def share(value: float) -> Any:
        return quantity.each(lambda i: quantity.sample.mean(1.0 * (quantity.values[:, i] == value)))

    return {as_key(value): share(value) for value in np.unique(quantity.values)}


def mean_probability(solution: Solution, expression: Expression, resolved: bool = False) -> Any:
    """The mean of an array of probabilities, which need never be held at all the points at once."""
    if not expression.size:
        return estimates([], expression.shape)
    expression = expression if resolved else solution.resolve(expression)
    solution = solution.sized_for(list(names(expression).values()))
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
