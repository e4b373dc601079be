"""Covariances that hold parameters only as scales, and so are factorised once.

A fixed covariance with a fitted jitter, or a fixed kernel with a fitted amplitude, is s A + t B for
two constant matrices. One change of axes makes both of those diagonal (Golub and Van Loan, Matrix
Computations, 2013, section 8.7), and the density then costs n**2 operations in place of n**3.
"""

from functools import reduce
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.expression import Constant, Expression
from bayesinf.spec.expressions.graph import postorder

#: A sum of constant arrays, each times some scalars. The key holds the digests of those scalars.
type Terms = dict[tuple[bytes, ...], Array]

# These are linear in all their operands together, but for the indices of "take".
_LINEAR = {"add", "negative", "take", "expand", "flatten", "concatenate"}
# No more than two matrices can be made diagonal together.
_MOST_TERMS = 2
# If the ratio of their diagonals spans more than this, the smaller variances would lose digits.
_WIDEST_SPAN = 1e6
# Two matrices count as diagonal if all else in them is below this; their sum is the unit matrix.
_ROUNDING = 1e-12


class Diagonalised(NamedTuple):
    """`axes @ residual` has independent entries with these variances.

    Attributes:
        log_determinant: That of `axes`.
    """

    axes: Array
    variances: Expression
    log_determinant: float


def diagonalised(covariance: Expression) -> Diagonalised | None:
    """None unless the covariance is a sum of one or two scaled matrices."""
    from scipy.linalg import LinAlgError, eigh

    scalars: dict[bytes, Expression] = {}
    if not (terms := _terms(covariance, scalars)):
        return None
    first, *others = matrices = np.array(list(terms.values()))
    diagonals = np.diagonal(matrices, axis1=1, axis2=2)
    if not np.isfinite(matrices).all() or (diagonals < 0).any() or not diagonals.any(1).all():
        return None
    shared = diagonals[:, (diagonals > 0).all(0)]
    ratios = shared[0] / shared[-1] if shared.size else np.ones(1)
    if ratios.max() > _WIDEST_SPAN * ratios.min():
        return None
    weights = np.array([1, np.median(ratios)])[: len(terms)]
    try:
        axes = eigh(first, first + weights[-1] * sum(others))[1].T
    except LinAlgError:
        return None
    turned = axes @ matrices @ axes.T
    parts = np.diagonal(turned, axis1=1, axis2=2)
    if (weights * np.abs(turned * (1 - np.eye(len(axes)))).max((1, 2)) > _ROUNDING).any():
        return None
    variances = sum(
        prod((scalars[digest] for digest in key), start=Constant(part))
        for key, part in zip(terms, parts, strict=True)
    )
    assert isinstance(variances, Expression)
    return Diagonalised(axes, variances, float(np.linalg.slogdet(axes)[1]))


def _terms(root: Expression, scalars: dict[bytes, Expression]) -> Terms | None:
    """The terms of an array, or None if it has too many. `scalars` gains those that they hold."""

    def atom(scalar: Expression) -> Terms:
        scalars[scalar.digest] = scalar.reshape(())
        return {(scalar.digest,): np.ones(scalar.shape)}

    def operands(node: Expression) -> tuple[Expression, ...]:
        return () if node.size == 1 else node.children[:1] if node.op == "take" else node.children

    done: dict[bytes, Terms] = {}
    for node in postorder([root], operands, lambda node: node.digest):
        parts = [done[child.digest] for child in operands(node)]
        if isinstance(node, Constant):
            terms: Terms = {(): node.value}
        elif node.size == 1:
            terms = atom(node)
        elif node.op in _LINEAR:
            terms = _mapped(node, parts)
        elif node.op in ("multiply", "square"):
            terms = reduce(_product, parts * (2 if node.op == "square" else 1))
        elif node.op == "divide" and isinstance(divisor := node.children[1], Constant):
            terms = _product(parts[0], {(): 1 / divisor.value})
        elif node.op == "divide" and (divisor := node.children[1]).size == 1:
            terms = _product(parts[0], atom(1 / divisor))
        else:
            return None
        done[node.digest] = {key: part for key, part in terms.items() if part.any()}
        if len(done[node.digest]) > _MOST_TERMS:
            return None
    return done[root.digest]


def _mapped(node: Expression, parts: list[Terms]) -> Terms:
    """A linear operation, applied to each term by itself."""
    found = {}
    for key in dict.fromkeys(key for terms in parts for key in terms):
        operands = [
            Constant(terms.get(key, np.zeros(child.shape)))
            for child, terms in zip(node.children, parts, strict=False)
        ]
        found[key] = np.asarray(node.rebuild([*operands, *node.children[len(parts) :]]))
    return found


def _product(a: Terms, b: Terms) -> Terms:
    found: Terms = {}
    for (first, x), (second, y) in product(a.items(), b.items()):
        key = tuple(sorted(first + second))
        found[key] = found.get(key, 0) + x * y
    return found
