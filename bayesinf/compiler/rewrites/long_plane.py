"""The log likelihood of a plane through very many points, from a few nodes.

Each point's term is a quadratic form in some columns of the data, and a smooth function of the
point's errors. Interpolating in the errors gives each node a matrix of weighted moments of those
columns, and its eigenvectors stand in for all the points. A fit checks the result against the full
sum, and adds nodes or gives them up.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesinf.compiler.merging.linear import Expansion, expand
from bayesinf.compiler.rewrites.condensing import SparseGrid
from bayesinf.compiler.rewrites.plane import (
    Errors,
    System,
    linear_system,
    normal_parts,
    within_walls,
)
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.expression import Constant, Expression
from bayesinf.spec.expressions.shaping import total
from bayesinf.spec.observations.curve import Curve
from bayesinf.spec.small_matrices import product, summed

#: Fewer points than this are quick as they are.
FEWEST_POINTS = 1000
# The stand-ins must be fewer than this share of the points, and their weights quick to solve for.
_MOST_SHARE, _MOST_NODES = 0.5, 3000
# Terms are kept down to exp(-depth) / points. Each refinement goes deeper.
_DEPTH, _DEEPER = 6.0, 1.0
_MOST_REFINEMENTS = 12
# A search first tries grids this many refinements rougher. They leave errors in ln L of some
# tenths, and of some hundredths.
_ROUGHER = 7, 5
# The moments grow as the square of the columns, of which each offset adds one.
_MOST_COLUMNS = 16
# A column adds nothing to the others if its own part is as small as their rounding.
_ROUNDING = 1e-14


def condensed_plane(system: System, refinement: int) -> Expression | None:
    """The total log likelihood, or None if it has no such form or that gains nothing."""
    rows, errors, count = system.rows, system.errors, len(system.curve.y)
    if count < FEWEST_POINTS or refinement > _MOST_REFINEMENTS:
        return None
    if any(part.shape for row in rows for part in (row.width, *row.gains)):
        return None
    expansions, varying = [expand(row.residual) for row in rows], _varying(errors)
    if varying is None or any(expansion.rest for expansion in expansions):
        return None
    if (basis := _basis(expansions, count)).shape[1] > _MOST_COLUMNS:
        return None
    depth = np.log(count) + _DEPTH + _DEEPER * refinement
    most = min(_MOST_SHARE * count / basis.shape[1], _MOST_NODES)
    # Without correlations, the terms are analytic in these up to pi / 2 from the real axis.
    if (grid := SparseGrid.of(list(varying.values()), np.pi / 2, depth, most)) is None:
        return None
    first, second = np.triu_indices(size := basis.shape[1])
    sums = grid.weights(np.column_stack([np.ones(count), basis[:, first] * basis[:, second]]))
    moments = np.zeros((len(sums), size, size))
    moments[:, second, first] = sums[:, 1:]
    strengths, directions = np.linalg.eigh(moments)
    # Each node becomes one point for each of its eigenvectors.
    directions = directions.mT.reshape(-1, size)
    nodes = [np.repeat(values, size) for values in grid.nodes]
    few = [
        replace(row, residual=_at_stand_ins(expansion, directions, basis))
        for row, expansion in zip(rows, expansions, strict=True)
    ]
    at_nodes = _at_nodes(errors, dict(zip(varying, nodes, strict=True)))
    squares, logs = normal_parts(few, at_nodes)
    terms = strengths.ravel() * squares + np.repeat(sums[:, 0] / size, size) * logs
    # A wall around the total would part the loop over the nodes from that of its gradient.
    return total(within_walls(-0.5 * terms, rows, at_nodes))


def rougher_planes(curve: Curve, refinement: int) -> list[int]:
    """If a plane is condensed, the refinements that may do for a search of it, roughest first."""
    is_long = len(curve.y) >= FEWEST_POINTS and curve.latent_values
    system = linear_system(curve) if is_long else None
    if system is None or condensed_plane(system, refinement) is None:
        return []
    return [refinement - steps for steps in _ROUGHER]


def _varying(errors: Errors) -> dict[Any, Array] | None:
    """By its place in the matrix, the log of each sigma or the artanh of each correlation.

    Only those count that differ between the points, and they must be numbers.
    """
    found = {}
    for place, entry in errors.items():
        if entry.shape and not isinstance(entry, Constant):
            return None
        if entry.shape and np.ptp(values := np.asarray(entry)):
            if place[0] == place[1] and not values.all():
                return None
            found[place] = np.log(values) if place[0] == place[1] else np.arctanh(values)
    # A node that took its correlations from several points might have impossible ones.
    return found if sum(i != j for i, j in found) <= 1 else None


def _at_nodes(errors: Errors, nodes: dict[Any, Array]) -> Errors:
    same = {place: entry[0] if entry.shape else entry for place, entry in errors.items()}
    return same | {
        (i, j): Constant(np.exp(values) if i == j else np.tanh(values))
        for (i, j), values in nodes.items()
    }


def _basis(expansions: list[Expansion], count: int) -> Array:
    """Orthonormal columns that span the fixed arrays of all the residuals."""
    arrays = [array for e in expansions for _, array in e.terms.values() if array.ndim]
    table = np.column_stack([np.ones(count), *(np.broadcast_to(a, count) for a in arrays)])
    lengths = np.linalg.norm(table, axis=0)
    left, sizes, _ = np.linalg.svd(table / np.where(lengths > 0, lengths, 1), full_matrices=False)
    return left[:, sizes > _ROUNDING * sizes[0]]


def _at_stand_ins(residual: Expansion, directions: Array, basis: Array) -> Expression:
    level = summed(*(c * array for c, array in residual.terms.values() if not array.ndim))
    terms = [(level, np.ones(1)), *(term for term in residual.terms.values() if term[1].ndim)]
    mapped = [Constant(directions @ (np.broadcast_to(a, len(basis)) @ basis)) for _, a in terms]
    return summed(*(product(term[0], array) for term, array in zip(terms, mapped, strict=True)))
