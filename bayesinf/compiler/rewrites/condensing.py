"""A sum over very many points, as a weighted sum over a few nodes.

If a function is a polynomial, its value at each point is a fixed combination of its values at
Chebyshev nodes, and so is its sum over the points. Any smooth function is very nearly one. A fit
checks the result against the full sum, and adds nodes or gives them up.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.expressions.shaping import total


def interpolation(t: Array, count: int) -> tuple[Array, Array]:
    """Nodes in (-1, 1), and for each t the weights that interpolate between them."""
    nodes = chebpts1(count)
    return nodes, chebvander(t, count - 1) @ np.linalg.inv(chebvander(nodes, count - 1))


def on_tensor_grid(columns: Sequence[Array], counts: Sequence[int]) -> tuple[list[Array], Array]:
    """For points with several coordinates: each coordinate of the nodes, and their weights."""
    axes, bases = [], []
    for column, count in zip(columns, counts, strict=True):
        middle, half = (column.max() + column.min()) / 2, np.ptp(column) / 2
        nodes, basis = interpolation((column - middle) / (half or 1), count)
        axes.append(middle + half * nodes)
        bases.append(basis)

    def outer(a: Array, b: Array) -> Array:
        return (a[:, :, None] * b[:, None]).reshape(len(a), -1)

    weights, split = np.zeros(counts), len(counts) - 2
    for start in range(0, len(columns[0]), 20_000):
        parts = [basis[start : start + 20_000] for basis in bases]
        weights += (reduce(outer, parts[:split]).T @ reduce(outer, parts[split:])).reshape(counts)
    return [grid.ravel() for grid in np.meshgrid(*axes, indexing="ij")], weights.ravel()


def weighted_sum(weights: Array, logs: Expression) -> Expression:
    # A weight may be negative, which would turn an impossible point into a certain one.
    possible = np.where(total(logs) == -np.inf, -np.inf, 0.0)
    return total(weights * np.maximum(logs, -1e100)) + possible
