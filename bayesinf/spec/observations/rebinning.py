"""Neighbouring bins of a long spectrum, merged for display. The fit always uses them all."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, is_whole
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.expressions.shaping import scatter_add
from bayesinf.spec.observations.picture import Line, Picture, poisson_bars


@dataclass(frozen=True)
class Merging:
    """The bins in the order of their x, and how many of them make one. The last may have fewer."""

    order: Array
    size: int

    @classmethod
    def into(cls, bins: Any, counts: Array, x: Array | None) -> "Merging | None":
        """The merging into at most `bins` bins, or None if that is no possible number of them."""
        if not (is_whole(bins) and counts.ndim == 1 and 1 <= bins <= len(counts)):
            return None
        return cls(np.arange(len(counts)) if x is None else np.argsort(x), -(-len(counts) // bins))

    @property
    def _starts(self) -> Array:
        return np.arange(0, len(self.order), self.size)

    def counts(self, counts: Array) -> Array:
        return np.add.reduceat(counts[self.order], self._starts)

    def expectation(self, expected: Expression) -> Expression:
        return scatter_add(expected, np.argsort(self.order) // self.size, len(self._starts))

    def picture(self, plain: Picture, counts: Array, expected: Expression) -> Picture:
        """Of the merged counts, each scaled to the width of the narrowest full bin."""
        x, edges = plain.x[self.order], plain.line.x
        if not (np.diff(x) > 0).all():
            raise SpecError("bins can be merged only if each has its own x, and a given x= rises")
        if len(edges) == len(x):
            middles = (x[1:] + x[:-1]) / 2
            edges = np.array([2 * x[0] - middles[0], *middles, 2 * x[-1] - middles[-1]])
        edges = np.append(edges[self._starts], edges[-1])
        widths = np.diff(edges)
        width = widths[: len(x) // self.size].min()
        scale, unit = width / widths, f" {plain.x_unit}" if plain.x_unit else ""
        return replace(
            plain,
            x=edges[:-1] + widths / 2,
            y=counts * scale,
            errors=poisson_bars(counts) * scale,
            line=Line(edges, expected * scale),
            y_label=f"Counts / {width:.3g}{unit}",
            names=None,
        )
