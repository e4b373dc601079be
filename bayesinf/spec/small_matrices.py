"""A small covariance matrix for each of many points, written out entry by entry.

A matrix is the rows of its lower triangle, and each entry is an expression over the points. That
compiles to one loop over the points, and entries that are 0 cost nothing.
"""

from collections.abc import Sequence
from functools import reduce
from operator import mul

from bayesinf.spec.expressions.expression import Constant, Expression, apply
from bayesinf.spec.expressions.graph import is_one, is_zero
from bayesinf.spec.expressions.tracing import where

type Triangle = list[list[Expression]]

ZERO: Expression = Constant(0.0)
ONE: Expression = Constant(1.0)


def product(*factors: Expression) -> Expression:
    if any(map(is_zero, factors)):
        return ZERO
    return reduce(mul, [factor for factor in factors if not is_one(factor)] or [ONE])


def summed(*terms: Expression) -> Expression:
    return apply("add", *([term for term in terms if not is_zero(term)] or [ZERO]))


def dot(a: Sequence[Expression], b: Sequence[Expression]) -> Expression:
    """Over as many entries as the shorter has."""
    return summed(*map(product, a, b))


def factorise(matrix: Triangle, may_be_singular: bool = False) -> tuple[Triangle, list[Expression]]:
    """The L and the diagonal D of L D L', without the ones on the diagonal of L.

    D holds the variance of each variable given those before it, and a row of L its regression on
    their innovations.
    """
    lower: Triangle = []
    variances: list[Expression] = []
    inverses: list[Expression] = []
    for row in matrix:
        shared: list[Expression] = []
        for entry, earlier in zip(row, lower, strict=False):
            shared.append(summed(entry, -dot(shared, earlier)))
        lower.append(list(map(product, shared, inverses)))
        variances.append(left := summed(row[-1], -dot(shared, lower[-1])))
        inverses.append(1 / (where(left > 0, left, 1.0) if may_be_singular else left))
    return lower, variances


def innovations(lower: Triangle, vector: Sequence[Expression]) -> list[Expression]:
    """What is left of each entry once those before it have predicted it. These are independent."""
    found: list[Expression] = []
    for entry, row in zip(vector, lower, strict=False):
        found.append(summed(entry, -dot(row, found)))
    return found
