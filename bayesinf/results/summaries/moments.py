"""Whether the mean or the variance of a quantity exists."""

from __future__ import annotations

import numpy as np

from bayesinf.compiler.plan import Draws
from bayesinf.inference.search.tails import Tail
from bayesinf.results.solution import Solution
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.expression import Constant, Expression
from bayesinf.spec.expressions.graph import evaluate, names, postorder, substitute, walk
from bayesinf.spec.expressions.operations import OPERATIONS

# An expression of more coordinates than this is only followed into the tails known to be heavy.
_MOST_MARCHED = 12


def _denominator(node: Expression) -> Expression | None:
    if node.op == "divide":
        return node.children[1]
    if node.op == "tan":
        return np.cos(node.children[0])
    if node.op == "power" and isinstance(exponent := node.children[1], Constant):
        return node.children[0] if (exponent.value < 0).all() else None
    return None


def _parts_that_may_vanish(node: Expression) -> tuple[Expression, ...]:
    """Whatever lies over a positive floor, as a datacard's templates do, can make no pole."""
    floors = (c for c in node.children if node.op == "maximum" and isinstance(c, Constant))
    return () if any((floor.value > 0).all() for floor in floors) else node.children


def _tails(solution: Solution, expression: Expression) -> list[Tail]:
    """The ends at which the quantity might outgrow the fall of the posterior."""
    plan, priors = solution.plan, solution.priors
    ends = {(i, bool(side)) for side, i in np.argwhere(priors.improper | priors.heavy).tolist()}
    positions, needed = plan.layout.positions, names(substitute(expression, plan.formulas))
    used = {int(i) for name in needed for i in np.ravel(positions.get(name, []))}
    # What was integrated out may follow any coordinate. Each of the others has its own march.
    if needed.keys() <= positions.keys():
        ends = {end for end in ends if end[0] in used}
    is_singular = any(node.children and OPERATIONS[node.op].singular for node in walk(expression))
    if is_singular and len(used) <= _MOST_MARCHED:
        ends |= {(i, upper) for i in used for upper in (False, True)}
    return [solution.tail(*end) for end in sorted(ends)]


def missing_moments(solution: Solution, expression: Expression, values: Array) -> Array:
    """For each element, whether its mean is missing (first row) and its variance (second row).

    `values` holds the expression at the points of the sample, one element a column.
    """
    posterior, draws = solution.posterior, solution.sample_values
    weights, missing = posterior.sample.weights, np.zeros((2, values.shape[1]), bool)
    with np.errstate(all="ignore"):
        centre = np.median(values, axis=0)
        bulk = [np.log(weights @ np.abs(values - centre) ** power) for power in (1, 2)]
        for tail in _tails(solution, expression):
            far = evaluate(expression, solution.tail_values(tail)).reshape(-1, values.shape[1])
            log_distance = np.log(np.abs(far - centre))
            for power, element in np.ndindex(missing.shape):
                integrand = (power + 1) * log_distance[:, element]
                missing[power, element] |= tail.diverges(integrand, bulk[power][element])
        denominators = [
            found for node in walk(expression) if (found := _denominator(node)) is not None
        ]
        for node in postorder(denominators, _parts_that_may_vanish, lambda node: node.digest):
            if node.op != "constant" and node.size <= values.shape[1]:
                order = _pole_order(node, draws, weights, values - centre)
                missing |= np.outer([1, 2], order) > 0.85
    missing[1] |= missing[0]
    return missing


def _pole_order(node: Expression, draws: Draws, weights: Array, residuals: Array) -> Array:
    """How fast each element grows where a part of a denominator passes through 0: as 1/x**order."""
    order, inner = np.zeros(residuals.shape[1]), evaluate(node, draws)
    for column in inner.reshape(len(inner), -1).T if len(inner) > 1 else ():
        if 1e-5 < weights @ (column < 0) < 1 - 1e-5:
            nearest = np.argsort(np.abs(column))[:200]
            distances = np.log(np.abs(column[nearest]) + 1e-300)
            sizes = np.log(np.abs(residuals[nearest]) + 1e-300)
            distances, typical = distances - distances.mean(), np.median(np.abs(residuals), axis=0)
            slopes = -distances @ sizes / (distances @ distances)
            order = np.fmax(order, np.where(sizes[:3].min(0) > np.log(10 * typical), slopes, 0))
    return order
