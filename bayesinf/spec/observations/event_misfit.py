"""The goodness of fit of unbinned events, which is judged in bins."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesinf.spec.arrays import Array, Random
from bayesinf.spec.expressions.quadrature import settled
from bayesinf.spec.expressions.shaping import total
from bayesinf.spec.observations.base import Draws, Statistic
from bayesinf.spec.observations.categories import Categories
from bayesinf.spec.observations.counts import Counts

#: For the goodness of fit in several columns, the most cells, and the events wanted in each.
_MOST_CELLS, _IN_A_CELL = 600, 5
#: The rule of an integral is chosen at this many of the draws.
_FEW_DRAWS = 8


def binned_excess(
    events: Any, values: Draws, count: int, statistic: Statistic | None, rng: Random
) -> Array:
    """At each draw, how much worse a toy fits than the events do."""
    # The likelihood of unbinned events says little of their shape, so they are binned.
    views, bins = events.views(), None
    if len(views) > 1:
        bins = max(int(min(len(events.data) / _IN_A_CELL, _MOST_CELLS) ** (1 / len(views))), 2)
    borders = {view.column: view.bins(bins)[0][1:] for view in views}
    counts, expected = events.in_cells(borders)
    expected = settled(expected, lambda: {k: v[:_FEW_DRAWS] for k, v in values.items()})
    if len(views) > 1 and statistic is None:
        statistic = _misfit([len(places) + 1 for places in borders.values()], events.extended)
    if events.extended:
        return Counts(events.name, counts, expected).excess(values, count, statistic, rng)
    shares = Categories(events.name, counts, expected / total(expected))
    return shares.excess(values, count, statistic, rng)


def _misfit(shape: Sequence[int], extended: bool) -> Statistic:
    """The deviances of the whole table and of each projection, each in units of its own spread."""
    from scipy.special import kl_div

    axes = set(range(len(shape)))

    def misfit(counts: Array, expected: Array) -> float:
        tables = np.reshape([counts, expected], (2, *shape))
        if not extended:
            tables[1] *= counts.sum() / expected.sum()
        sums = [tables.sum(tuple(1 + other for other in axes - {axis})) for axis in axes]
        return sum(kl_div(*table).sum() / np.sqrt(table[0].size) for table in (tables, *sums))

    return misfit
