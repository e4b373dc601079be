"""What `Counts`, `Trials` and `Categories` share."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from bayesinf.errors import ImpossibleData
from bayesinf.spec.arrays import Array, Random, Reading, as_array, require
from bayesinf.spec.expressions.expression import (
    Expression,
)
from bayesinf.spec.expressions.graph import evaluate_at, known_entries
from bayesinf.spec.histograms import outside
from bayesinf.spec.observations.base import Observation
from bayesinf.spec.observations.picture import Median, Picture, poisson_bars

#: The units in which a number is a count: counts, photons and electrons.
_COUNTING_UNITS = ("ct^1", "ph^1", "electron^1")
NOT_NEGATIVE = "a count cannot be negative"


class Counting(Observation):
    """Data that are raw counts, given as arrays or as histogram objects."""

    #: The fields that hold counts, for which a weighted histogram is refused.
    count_fields: ClassVar[tuple[str, ...]]
    notes = (*Observation.notes, "outside")
    #: The entries in the underflow and overflow bins of the histogram that held the data.
    outside = 0.0
    nouns = ("Bin", "Counts")

    def _numbers(self, name: str, reading: Reading) -> Any:
        if name not in self.count_fields:
            return super()._numbers(name, reading)
        reading.require_counts(self._what(name))
        if name == self.data_field and (cut := sum(map(outside, reading.histograms))):
            self._set(outside=cut)
        if reading.unit and reading.unit.dimension in _COUNTING_UNITS and reading.unit.scale == 1:
            return reading.values
        return super()._numbers(name, reading)

    def simulated(self, point: Mapping[str, Any], rng: Random) -> Self:
        # Drawn counts are always valid, and checking them would take longer than drawing them.
        return self._unchecked(**{self.data_field: as_array(self.draw(point, rng))})

    def _unchecked(self, **changes: Any) -> Self:
        new = super()._unchecked(**changes)
        if new.data is not self.data:  # The flow bins belonged to the old histogram.
            vars(new).pop("outside", None)
        return new

    @property
    def _flow_note(self) -> str:
        return f" ({self.outside:g} in the flow bins are cut)" if self.outside else ""

    def _require_possible(self, counts: Array, name: str, expected: Expression) -> None:
        """Refuse counts that no value of the parameters could give."""
        self._require(self.data_field, counts, counts >= 0, NOT_NEGATIVE)
        known = known_entries(expected)
        valid, rule = ~(known < 0) & ~np.isinf(known), "it must be finite and >= 0"
        require(valid, known, self._what(name), rule, self.labels, ImpossibleData)
        rule = f"{name} can only be 0 there. Add a background, or leave the bin out"
        valid = (counts == 0) | (known != 0)
        require(valid, counts, self._what(self.data_field), rule, self.labels, ImpossibleData)

    def picture(self, median: Median, x: Array | None = None, bins: Any = None) -> Picture:
        counts = self.data.ravel()
        return replace(self._picture(x, counts, poisson_bars(counts), self.prediction), counts=True)

    def _mean_of_toy(self, expression: Expression, point: Mapping[str, Any], most: float) -> Array:
        """The mean or probability that a toy is drawn from, which must lie from 0 to `most`."""
        value = np.broadcast_to(evaluate_at(expression, point), self.data.shape or (1,))
        value = value.reshape(self.data.shape)
        rule = "toy data cannot be drawn from that; bound the priors or change the truth"
        self._require("the expectation", value, (value >= 0) & (value <= most), rule)
        return value
