"""Where events are fitted: a range in each column, less its gaps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from bayesinf.spec.arrays import Array

type Interval = tuple[float, float]


@dataclass(frozen=True)
class Region:
    """An event is fitted if each of its values lies in that column's range and in none of its gaps.

    Attributes:
        ranges: The range of each column that has one.
        gaps: The gaps of each column that has any. They lie within its range, in rising order.
    """

    ranges: Mapping[str, Interval]
    gaps: Mapping[str, Sequence[Interval]]

    def range(self, column: str) -> Interval:
        return self.ranges.get(column, (-inf, inf))

    def pieces(self, column: str) -> list[Interval]:
        """What the gaps leave of the range."""
        lower, upper = self.range(column)
        ends = [lower, *(end for gap in self.gaps.get(column, ()) for end in gap), upper]
        return [(a, b) for a, b in zip(ends[::2], ends[1::2], strict=True) if a < b]

    @property
    def without_gaps(self) -> "Region":
        return Region(self.ranges, {})

    def holds(self, columns: Mapping[str, Any]) -> Any:
        """Whether each event is fitted, as far as these columns say."""
        inside: Any = True
        for column, values in columns.items():
            within: Any = False
            for lower, upper in self.pieces(column):
                within = within | ((values >= lower) & (values <= upper))
            inside = inside & within
        return inside

    def is_apart_from(self, other: "Region") -> bool:
        """Whether the ranges have nothing in common."""
        pairs = [(self.range(column), other.range(column)) for column in self.ranges]
        return any(max(a[0], b[0]) >= min(a[1], b[1]) for a, b in pairs)

    def cut(self, column: str, places: Array) -> tuple[Array, Array]:
        """The lower and the upper ends of the pieces, once they are cut at these places too."""
        edges = [
            np.unique([a, *places[(places > a) & (places < b)], b]) for a, b in self.pieces(column)
        ]
        return np.concatenate([e[:-1] for e in edges]), np.concatenate([e[1:] for e in edges])


def merged(gaps: Sequence[Interval], within: Interval) -> tuple[Interval, ...]:
    """The gaps as far as they lie in a range, in rising order, with those that overlap as one."""
    found: list[Interval] = []
    for start, end in sorted((max(a, within[0]), min(b, within[1])) for a, b in gaps):
        if found and start <= found[-1][1] and start < end:
            found[-1] = found[-1][0], max(end, found[-1][1])
        elif start < end:
            found.append((start, end))
    return tuple(found)
