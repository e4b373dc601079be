"""Whether the mean or the variance of a quantity exists."""

import numpy as np

from bayesinf.compiler.plan import Draws, Plan
from bayesinf.inference.posterior import Posterior
from bayesinf.inference.tails import Tail
from bayesinf.spec.arrays import Array
from bayesinf.spec.expression import Constant, Expression
from bayesinf.spec.graph import evaluate, names, walk
from bayesinf.spec.operations import OPERATIONS

# An expression of more coordinates than this is only followed into the tails known to be heavy.
_MOST_MARCHED = 12


def _denominator(node: Expression) -> Expression | None:
    if node.op == "divide":
        return node.children[1]
    if node.op == "tan":
        return np.cos(node.children[0])
    if node.op == "power" and isinstance(exponent := node.children[1], Constant):
        return node.children[0] if (exponent.value <= -1).all() else None
    return None


def _tails(plan: Plan, posterior: Posterior, expression: Expression) -> list[Tail]:
    """The ends at which the quantity might outgrow the fall of the posterior."""
    ends = set(posterior.suspect_ends)
    if any(node.children and OPERATIONS[node.op].singular for node in walk(expression)):
        positions = plan.layout.positions
        used = [i for name in names(expression) for i in np.ravel(positions.get(name, []))]
        if len(used) <= _MOST_MARCHED:
            ends |= {(int(i), upper) for i in used for upper in (False, True)}
    return [posterior.tail(*end) for end in sorted(ends)]


def missing_moments(
    plan: Plan, posterior: Posterior, draws: Draws, expression: Expression, values: Array
) -> Array:
    """For each element, whether its mean is missing (first row) and its variance (second row).

    `values` holds the expression at the points of the sample, one element a column.
    """
    weights, missing = posterior.sample.weights, np.zeros((2, values.shape[1]), bool)
    with np.errstate(all="ignore"):
        centre = np.median(values, axis=0)
        bulk = [np.log(weights @ np.abs(values - centre) ** power) for power in (1, 2)]
        for tail in _tails(plan, posterior, expression):
            far = evaluate(expression, plan.values(tail.x, 0)).reshape(-1, values.shape[1])
            log_distance = np.log(np.abs(far - centre))
            for power, element in np.ndindex(missing.shape):
                integrand = (power + 1) * log_distance[:, element]
                missing[power, element] |= tail.diverges(integrand, bulk[power][element])
        for node in walk(expression):
            if (denominator := _denominator(node)) is not None:
                missing |= _meets_pole(denominator, draws, weights, values - centre)
    missing[1] |= missing[0]
    return missing


def _meets_pole(denominator: Expression, draws: Draws, weights: Array, residuals: Array) -> Array:
    """Whether each element blows up where a denominator changes sign within the posterior."""
    found = np.zeros(residuals.shape[1], bool)
    below = evaluate(denominator, draws)
    if len(below) > 1:
        typical = np.median(np.abs(residuals), axis=0)
        for column in below.reshape(len(below), -1).T:
            if 1e-5 < weights @ (column < 0) < 1 - 1e-5:
                nearest = np.argsort(np.abs(column))[:3]
                found |= np.abs(residuals[nearest]).min(0) > 30 * typical
    return found
