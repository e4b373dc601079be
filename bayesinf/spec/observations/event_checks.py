"""The mistakes that `Events` refuses: in its columns, in its spectrum, and between several."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from bayesinf.errors import ImpossibleData, SpecError
from bayesinf.spec.arrays import require
from bayesinf.spec.factors import Rows, Single
from bayesinf.spec.intensity import Intensity


def require_every_column(intensity: Intensity, what: str) -> None:
    """Each term must have a shape in each column that any of them models."""
    for term in intensity.terms:
        if lacking := [c for c in intensity.columns if c not in term.columns]:
            raise SpecError(
                f"{what} {intensity.spectrum.name_of(term.place)!r} has no shape "
                f"in the column {lacking[0]!r}, which another term models. Give it one, as in "
                f"bi.Product({lacking[0]}=bi.Flat(), ...), if it is flat there"
            )


def require_reached(intensity: Intensity, rows: Rows, what: Callable[[str], str]) -> None:
    """Each event that is not cut must lie within some shape. `what` names a column."""
    outside = ~intensity.region.holds(rows)
    for column in intensity.columns:
        values, reached = rows[column], outside.copy()
        for factor in (f for t in intensity.terms for f in t.factors if column in f.columns):
            lower, upper = factor.fixed_ends if isinstance(factor, Single) else (np.nan, np.nan)
            reached |= ~((values < lower) | (values > upper))
        rule = "no shape reaches it. Cut it with range=, or add a background"
        require(reached, values, what(column), rule, error=ImpossibleData)


def refuse_split_sidebands(lists: Sequence[Any]) -> None:
    """One spectrum in two separate ranges would give a fraction of each yield."""
    alike: dict[frozenset[bytes], dict[Any, Any]] = {}
    for events in lists:
        spectrum = events.spectrum
        if events.extended or len(spectrum.yields) > 1:
            terms = zip(spectrum.yields, spectrum.shapes, strict=True)
            key = frozenset(n.digest + shape.digest for n, shape in terms if shape is not None)
            alike.setdefault(key, {}).setdefault(events.range, events)
    pairs = (
        pair for key, group in alike.items() if key for pair in combinations(group.values(), 2)
    )
    for a, b in pairs:
        if a.region.is_apart_from(b.region):
            raise SpecError(
                f"the Events {a.name!r} and {b.name!r} have one spectrum in two separate "
                "ranges, so each range alone would be expected to hold the whole of each "
                "yield. For sidebands, give all the events to one Events, with a range= that "
                "spans both and exclude=[(lower, upper)] for the gap between them"
            )
