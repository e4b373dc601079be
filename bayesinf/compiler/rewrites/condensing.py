"""A sum over very many points, as a weighted sum over a few nodes.

If a function is a polynomial, its value at each point is a fixed combination of its values at
Chebyshev nodes, and so is its sum over the points. Any smooth function is very nearly one. A fit
checks the result against the full sum, and adds nodes or gives them up.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.expressions.shaping import total

# The polynomials at so many points are worked out together.
_IN_CACHE = 500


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


@dataclass(frozen=True)
class SparseGrid:
    """Nodes that interpolate by only those products of polynomials that can matter.

    If a function is analytic within some distance of the real axis, its Chebyshev coefficients fall
    geometrically along each coordinate. Any such set of degrees is fixed by the same set of nested
    nodes, here Leja's.

    Attributes:
        columns: Each coordinate of the points.
        degrees: A row for each node, and a column for each coordinate.
        nodes: Each coordinate of the nodes.
    """

    columns: Sequence[Array]
    degrees: Array
    nodes: list[Array]

    @classmethod
    def of(
        cls, columns: Sequence[Array], distance: float, depth: float, most: float
    ) -> "SparseGrid | None":
        """With the terms down to exp(-depth); or None if that takes more than `most` nodes."""
        degrees, spent, axes = np.zeros((1, 0), int), np.zeros(1), []
        for column in columns:
            fall = np.arcsinh(2 * distance / np.ptp(column))
            axes.append(_leja(column, int(min(depth / fall, most)) + 1))
            costs = spent[:, None] + fall * np.arange(len(axes[-1]))
            old, new = np.nonzero(costs <= depth)
            degrees, spent = np.column_stack([degrees[old], new]), costs[old, new]
            if len(degrees) > most:
                return None
        return cls(columns, degrees, [axis[k] for axis, k in zip(axes, degrees.T, strict=True)])

    def weights(self, factors: Array) -> Array:
        """For each column of `factors`, the weights that sum its product with a smooth function."""
        sums = np.zeros((len(self.degrees), factors.shape[1]))
        for start in range(0, len(factors), _IN_CACHE):
            rows = slice(start, start + _IN_CACHE)
            places = [column[rows] for column in self.columns]
            sums += self._polynomials(places, len(factors[rows])) @ factors[rows]
        return np.linalg.solve(self._polynomials(self.nodes, len(self.degrees)), sums)

    def _polynomials(self, places: Sequence[Array], count: int) -> Array:
        table = np.ones((len(self.degrees), count))
        for x, column, degrees in zip(places, self.columns, self.degrees.T, strict=True):
            table *= chebvander(_scaled(x, column), degrees.max()).T[degrees]
        return table


def _scaled(x: Array, column: Array) -> Array:
    """With the range of the column from -1 to 1."""
    return 2 * (x - column.min()) / np.ptp(column) - 1


def _leja(column: Array, count: int) -> Array:
    """Values of the column, each far from those before it. If it has few, they are all there is."""
    values = np.unique(column)
    t = _scaled(values, column)
    # Leaning away from the ends makes the errors of interpolation cancel better in a sum.
    room, chosen = (1.01 - t**2) ** 0.25, list[int]()
    for _ in range(min(count, len(values))):
        chosen.append(int(room.argmax()))
        room *= 2 * abs(t - t[chosen[-1]])
    return values[chosen]


def weighted_sum(weights: Array, logs: Expression) -> Expression:
    # A weight may be negative, which would turn an impossible point into a certain one.
    possible = np.where(total(logs) == -np.inf, -np.inf, 0.0)
    return total(weights * np.maximum(logs, -1e100)) + possible
