"""Distributions that are given as a table."""

from dataclasses import field
from functools import cached_property
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Shape, read
from bayesinf.spec.axes import binned, meet
from bayesinf.spec.component import ADDED, component
from bayesinf.spec.distributions.truncated import Truncated
from bayesinf.spec.expressions.expression import Constant, Expression, apply
from bayesinf.spec.expressions.tracing import interval_index
from bayesinf.spec.histograms import edges_of, is_histogram, is_profile

#: A table with this many knots is taken as smooth, and its knots are not listed as jumps.
_MANY_KNOTS = 2000


class Piecewise(Truncated):
    """A density that is linear between knots. Subclasses give the pieces, in any scale."""

    has_gaps = True
    can_join = False

    def pieces(self) -> tuple[Array, Array, Array]:
        """The knots, and the height at the left and at the right of each piece."""
        raise NotImplementedError

    def _store_table(self, knots: str, heights: str) -> None:
        x, y = (read(getattr(self, key), self._what(key)) for key in (knots, heights))
        x.require_no_histogram(self._what(knots), "Give it alone, as bi.Histogram(histogram)")
        if any(map(is_profile, y.histograms)):
            raise SpecError(f"{self._what(heights)} is a profile, whose means are no density")
        is_binned = x.values.ndim == 1 and y.values.shape == (len(x.values) - 1,)
        own = (binned(x.values),) if is_binned else x.axes
        meet({knots: own, heights: y.axes}, self._what(""))
        # The table is normalised, so the unit of its heights cancels.
        self._set(**{knots: x.plain(self._what(knots)), heights: y.values})

    def _check_table(self, knots: str, heights: str, extra: int) -> None:
        x, y = getattr(self, knots), getattr(self, heights)
        if x.ndim != 1 or len(x) < 2 or y.shape != (len(x) - extra,):
            raise SpecError(
                f"{self._what(knots)} has shape {x.shape}, which does not go with {heights} of "
                f"shape {y.shape}"
            )
        rises = np.isfinite(x) & (np.diff(x, prepend=-np.inf) > 0)
        self._require(knots, x, rises, "it must be finite and above the one before")
        self._require(heights, y, np.isfinite(y) & (y >= 0), "it must be finite and >= 0")
        self._require(f"the sum of {heights}", y.sum(), y.any(), "it must be positive")

    @cached_property
    def _table(self) -> tuple[Array, Array, Array, Array]:
        """The normalised pieces, without empty ones at the ends, and their masses."""
        knots, left, right = self.pieces()
        first, last = np.flatnonzero(left + right)[[0, -1]]
        knots, left, right = (
            knots[first : last + 2],
            left[first : last + 1],
            right[first : last + 1],
        )
        masses = (left + right) / 2 * np.diff(knots)
        return knots, left / masses.sum(), right / masses.sum(), masses / masses.sum()

    @property
    def full_support(self) -> tuple[float, float]:  # type: ignore[override]
        return self._table[0][0], self._table[0][-1]

    @property
    def jumps(self) -> list[float]:
        knots = self._table[0]
        return [*super().jumps, *(knots if len(knots) < _MANY_KNOTS else ())]

    @property
    def value_shape(self) -> Shape:
        return self._common_shape(lower=self.lower.shape, upper=self.upper.shape)

    def _at(self, x: Expression) -> tuple[Expression, Any]:
        """The piece that holds x, and the density there."""
        knots, left, right, _ = self._table
        i = interval_index(Constant(knots), x)
        part = (x - apply("lookup", knots, i)) / apply("lookup", np.diff(knots), i)
        return i, apply("lookup", left, i) * (1 - part) + apply("lookup", right, i) * part

    def log_shape(self, x: Expression) -> Expression:
        return np.log(self._at(x)[1])

    def log_tail(self, x: Expression, upper: bool) -> Expression:
        knots, left, right, masses = self._table
        i, height = self._at(x)
        if upper:
            whole, edge, end = np.append(np.cumsum(masses[:0:-1])[::-1], 0), right, knots[1:]
        else:
            whole, edge, end = np.append(0, np.cumsum(masses[:-1])), left, knots[:-1]
        partial = (apply("lookup", edge, i) + height) / 2 * abs(x - apply("lookup", end, i))
        return np.log(apply("lookup", whole, i) + partial)

    def invert_tail(self, log_probability: Array, upper: bool) -> Any:
        knots, left, right, masses = self._table
        if upper:
            knots, left, right, masses = knots[::-1], right[::-1], left[::-1], masses[::-1]
        before, wanted = np.append(0, np.cumsum(masses[:-1])), np.exp(log_probability)
        i = np.searchsorted(before, wanted, "right") - 1
        width = np.diff(knots)[i]
        a, b, rest = left[i] * abs(width), right[i] * abs(width), wanted - before[i]
        root = np.sqrt(np.maximum(a**2 + 2 * (b - a) * rest, 0))
        return knots[i] + width * 2 * rest / np.maximum(a + root, 1e-300)

    @property
    def peak(self) -> Expression | None:
        knots, left, right, _ = self._table
        heights = np.append(left, right[-1])
        interior = heights.max() > max(heights[0], heights[-1])
        return Constant(knots[heights.argmax()]) if interior else None


@component
class Tabulated(Piecewise):
    """A published curve or an earlier posterior: linear between the points, and zero beyond.

    The density is normalised here, so its scale does not matter.
    """

    x: Any
    density: Any
    #: From `as_prior`: 1 at the points whose density is an extrapolation.
    guessed: Any = field(default=None, kw_only=True)
    #: From `as_prior`: a row of x, and then each batch's relative deviation of the density there.
    deviations: Any = field(default=None, kw_only=True, metadata=ADDED)

    def __post_init__(self) -> None:
        self._store_table("x", "density")
        self._store_arrays(*(k for k in ("guessed", "deviations") if getattr(self, k) is not None))
        if self.deviations is not None and (self.deviations.ndim != 2 or len(self.deviations) < 3):
            raise SpecError(f"{self._what('deviations')} must be as .as_prior() gave them")
        self._check_table("x", "density", 0)
        super().__post_init__()

    def pieces(self) -> tuple[Array, Array, Array]:
        return self.x, self.density[:-1], self.density[1:]


@component
class Histogram(Piecewise):
    """A simulated template: constant within each bin. It also takes one histogram object."""

    edges: Any
    contents: Any = None

    def __post_init__(self) -> None:
        if self.contents is None and is_histogram(self.edges):
            self._set(edges=edges_of(self.edges, "Histogram"), contents=self.edges)
        self._store_table("edges", "contents")
        self._check_table("edges", "contents", 1)
        super().__post_init__()

    def pieces(self) -> tuple[Array, Array, Array]:
        heights = self.contents / np.diff(self.edges)
        return self.edges, heights, heights
