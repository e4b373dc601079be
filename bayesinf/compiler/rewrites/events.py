"""Summing over very many events at the cost of a few thousand, and over many short lists at once.

Each column is cut into panels, and in each cell that they make, the log intensity is interpolated
through eight nodes along each axis.
"""

from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from bayesinf.compiler.rewrites.base import Rewritten
from bayesinf.compiler.rewrites.condensing import weighted_sum
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.columns import columns_in
from bayesinf.spec.expressions.expression import apply
from bayesinf.spec.expressions.graph import outside
from bayesinf.spec.model import Model
from bayesinf.spec.observations.base import Likelihood
from bayesinf.spec.observations.events import Events
from bayesinf.spec.simulation_error import simulations


class _Panels(NamedTuple):
    """How a grid that stands in for a list of events is refined, and when it is worth having.

    Attributes:
        first: The panels along each column at first.
        growth: How many times more each refinement makes.
        first_saving: The first grid must have this many times fewer nodes than there are events.
        saving: The same for the grid that is used.
    """

    first: int
    growth: float
    first_saving: int
    saving: int


_NODES = 8
#: By the number of columns.
_PANELS = {1: _Panels(64, 4.0, 8, 8), 2: _Panels(8, 1.4, 3, 1), 3: _Panels(4, 1.5, 2, 1)}
#: For one column, if each event costs an integral.
_PANELS_OF_INTEGRALS = _Panels(12, 2.0, 2, 2)
#: With more lists than this, of at most this many events, each event is a term of its own.
_MANY_LISTS, _SHORT = 5, 8
# The events of a cell are taken this many at a time, which bounds the memory.
_CHUNK = 20_000


def panel_count(events: Events, refinement: int) -> int | None:
    """How many panels along each column, or None if the events would be nearly as cheap."""
    columns, count = len(events.fitted), len(events.data)
    # A node may lie outside the boundary that simulated events stand for.
    if columns not in _PANELS or count <= _SHORT or simulations(events.intensity):
        return None
    is_dear = columns == 1 and _integrates_each_event(events)
    first, growth, *savings = _PANELS_OF_INTEGRALS if is_dear else _PANELS[columns]
    panels = 2 * round(first * growth**refinement / 2)
    grids = zip(savings, (first, panels), strict=True)
    return panels if all(s * (_NODES * n) ** columns <= count for s, n in grids) else None


def _integrates_each_event(events: Events) -> bool:
    return any(n.op == "integral" and columns_in(n) for n in outside(events.intensity.log_value))


def condense_events(model: Model, refinement: Mapping[str, int]) -> Rewritten:
    observations = dict(model.observations)
    lists = {name: o for name, o in observations.items() if isinstance(o, Events)}
    are_many = sum(len(events.data) <= _SHORT for events in lists.values()) > _MANY_LISTS
    for name, events in lists.items():
        if panels := panel_count(events, refinement.get(name, 0)):
            nodes, weights = _condensed(events, panels)
            logs = weighted_sum(weights, events.log_intensity(nodes))
            observations[name] = _Condensed(name, logs + events.common_term)
        elif are_many and 0 < len(events.data) <= _SHORT:
            # The terms of all the lists are then alike, and are stacked into one array. So toys
            # share their machine code, whichever lists their events fall in.
            rows = zip(*events.fitted.values(), strict=True)
            terms = [events.log_intensity(dict(zip(events.fitted, r, strict=True))) for r in rows]
            observations[name] = _Condensed(name, apply("add", events.common_term, *terms))
        elif are_many and not len(events.data):
            observations[name] = _Condensed(name, events.common_term)
    changed = any(observations[name] is not old for name, old in model.observations.items())
    return model.with_observations(observations.values()) if changed else model, []


class _Condensed(Likelihood):
    wall = Events.wall


def _condensed(events: Events, panels: int) -> tuple[dict[str, Array], Array]:
    """The nodes and their weights."""
    table, cell = np.array(list(events.fitted.values())), 0
    for column, x in events.fitted.items():
        # Panels end where a shape jumps, and are both narrow and lightly filled.
        jumps = [jump for f in events.intensity.singles(column) for jump in f.shape.jumps]
        gaps = [lower for lower, _ in events.region.pieces(column)]
        levels = np.linspace(0, 1, panels // 2 + 1)[1:-1]
        even = x.min() + np.ptp(x) * levels
        borders = np.unique([*even, *np.quantile(x, levels), *jumps, *gaps])
        cell = cell * (len(borders) + 1) + np.searchsorted(borders, x, "right")
    order = np.argsort(cell, kind="stable")
    starts = np.flatnonzero(np.diff(np.take(cell, order))) + 1
    nodes, weights = zip(
        *(_of_cell(table[:, rows]) for rows in np.split(order, starts)), strict=True
    )
    return dict(zip(events.fitted, np.hstack(nodes), strict=True)), np.concatenate(weights)


def _of_cell(points: Array) -> tuple[Array, Array]:
    """For points with a row for each column, the nodes in the same form, and their weights."""
    if points.shape[1] <= _NODES ** len(points):
        return points, np.ones(points.shape[1])
    axes, bases = zip(*map(_gauss_rule, points), strict=True)
    weights = np.zeros(np.prod([len(axis) for axis in axes]))
    for start in range(0, points.shape[1], _CHUNK):
        first, *others = (basis[start : start + _CHUNK] for basis in bases)
        weights += (first.T @ reduce(_row_by_row, others, np.ones((len(first), 1)))).ravel()
    return np.reshape(np.meshgrid(*axes, indexing="ij"), (len(axes), -1)), weights


def _gauss_rule(x: Array) -> tuple[Array, Array]:
    """Gauss's nodes for these very values, and for each value the weights that interpolate.

    The errors of the interpolation then cancel in the sum, up to twice its degree. The nodes are
    the eigenvalues of x among the orthonormal polynomials (Golub and Welsch, Math. Comp. 23, 1969).
    """
    if len(distinct := np.unique(x)) <= _NODES:
        return distinct, (x[:, None] == distinct).astype(float)
    middle, half = (distinct[0] + distinct[-1]) / 2, (distinct[-1] - distinct[0]) / 2
    t = (x - middle) / half
    polynomials = np.linalg.qr(chebvander(t, _NODES - 1))[0]
    nodes, vectors = np.linalg.eigh(polynomials.T @ (t[:, None] * polynomials))
    lagrange = polynomials @ vectors
    return (middle + half * nodes).clip(distinct[0], distinct[-1]), lagrange * lagrange.sum(0)


def _row_by_row(a: Array, b: Array) -> Array:
    return (a[:, :, None] * b[:, None]).reshape(len(a), -1)
