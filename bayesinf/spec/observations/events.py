"""Unbinned events, in one variable or in several."""

from collections.abc import Mapping, Sequence
from dataclasses import InitVar, field, replace
from functools import cached_property
from math import lgamma
from typing import Any, Self

import numpy as np

from bayesinf.arguments import check_choice, check_flag
from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Random, Reading, check_name, frozen, is_whole, require
from bayesinf.spec.component import ADDED, component
from bayesinf.spec.densities import wall
from bayesinf.spec.event_table import EventTable, column_names, listed, read_columns, require_lists
from bayesinf.spec.expressions.columns import UNNAMED, columns_in
from bayesinf.spec.expressions.expression import Constant, Expression, apply
from bayesinf.spec.expressions.shaping import broadcast_to, total
from bayesinf.spec.factors import Rows, event_count
from bayesinf.spec.intensity import Intensity
from bayesinf.spec.observations import event_arguments as arguments
from bayesinf.spec.observations import event_checks as checks
from bayesinf.spec.observations.base import Draws, Observation, Statistic
from bayesinf.spec.observations.counts import Counts
from bayesinf.spec.observations.event_histograms import (
    Projection,
    counted,
    expected_in,
    histograms,
    summed,
)
from bayesinf.spec.observations.event_misfit import binned_excess
from bayesinf.spec.observations.picture import Median, Picture
from bayesinf.spec.region import Region
from bayesinf.spec.simulation_error import require_one_acceptance, simulation_error, simulations
from bayesinf.spec.spectrum import Spectrum
from bayesinf.spec.units import Unit

#: The rule of an integral is chosen at this many of the events in each column.
_SPOT_CHECKS = 24


@component
class Events(Observation):
    """A list of events, each with one measured variable or with several.

    The extended likelihood is Poisson(n | expected events) times the density of each event.

    Args:
        name: Names the observation in results and errors.
        values: The variable, for each event; or a dict or a DataFrame of columns, of which those
            that the spectrum, `range` or `exclude` name are kept. There may be no events.
        spectrum: A sum of yields times shapes; or one shape, for a plain likelihood.
        range: The fitted range, (lower, upper), or a dict of them. Events outside it are cut.
        extended: With False the number of events says nothing, and the yields are mere fractions.
        exclude: Gaps in the range, as [(lower, upper)], or a dict of such lists. Events in them
            are cut, but the yields still refer to the whole range.
        labels: A name for each event.
    """

    values: Any
    spectrum: Any
    # With columns, these two are stored as a (column, lower, upper) for each interval.
    range: Any = None
    extended: bool = True
    exclude: Any = field(default=(), kw_only=True, metadata=ADDED)
    weights: InitVar[Any] = field(default=None, kw_only=True)

    data_field = "values"
    with_units = ("values",)
    is_ordered = False
    counts_events = True
    wall = "the spectrum is negative somewhere (give lower=0 to the priors of the yields)"

    def __post_init__(self, weights: Any = None) -> None:
        check_name(self.name, "Events")
        if weights is not None:
            raise SpecError(
                f"{self._what('weights')} are refused, since weighted events have no likelihood. "
                "In place of sWeights, fit the discriminating variable too, with "
                "bi.Product(m=..., t=...). In place of efficiency weights, multiply the shape by "
                "the acceptance"
            )
        check_flag(self.extended, self._what("extended"))
        self._set(extended=bool(self.extended) and isinstance(self.spectrum, Spectrum))
        present, what = column_names(self.values), self._what("the spectrum")
        self._set(spectrum=arguments.named(Spectrum.of(self.spectrum), present, self.range, what))
        shapes = [shape for shape in self.spectrum.shapes if shape is not None]
        own = [c for shape in shapes for c in shape.columns] if present is not None else [UNNAMED]
        modelled = list(dict.fromkeys(own))
        ranges = arguments.by_column(self.range, modelled, self._what("range"))
        gaps = arguments.by_column(self.exclude, modelled, self._what("exclude"))
        if present is None:
            self._store_arrays("values")
        else:
            needed = columns_in(*self.spectrum.expressions)
            self._store_columns([*(modelled or present), *needed, *ranges, *gaps])
        self._store_region(ranges, gaps)
        super().__post_init__()

    def _store_columns(self, wanted: Sequence[str]) -> None:
        columns = {}
        for column, reading in read_columns(self.values, wanted, self._what("values")).items():
            if reading.unit and reading.unit.dimension:
                self._set(units={**self.units, _field_of(column): reading.unit})
            columns[column] = reading.to(self.unit_of(column), self._what(_field_of(column)))
        self._set(values=EventTable.of(columns))

    def _store_region(self, ranges: Mapping[str, Any], gaps: Mapping[str, Any]) -> None:
        kept_ranges, kept_gaps = [], list[tuple[Any, ...]]()
        for column in self.columns:
            unit, key = self.unit_of(column), f"[{column!r}]" if column else ""
            ends = arguments.interval(ranges.get(column), unit, self._what(f"range{key}"))
            own = arguments.gaps_in(gaps.get(column, ()), ends, unit, self._what(f"exclude{key}"))
            kept_ranges.append((column, *ends) if column else ends)
            kept_gaps += [(column, *gap) if column else gap for gap in own]
        ends_kept = tuple(kept_ranges) if self._has_columns else kept_ranges[0]
        self._set(range=ends_kept, exclude=tuple(kept_gaps))

    def _numbers(self, name: str, reading: Reading) -> Any:
        remedy = "Fit its bins, with bi.Counts(name, histogram, spectrum.binned(histogram))"
        reading.require_no_histogram(self._what(name), remedy)
        return super()._numbers(name, reading)

    @property
    def _has_columns(self) -> bool:
        return isinstance(self.values, EventTable)

    @property
    def columns(self) -> Rows:
        """All the events, cut or not."""
        return self.values if self._has_columns else {UNNAMED: self.values}

    def unit_of(self, column: str) -> Unit | None:
        return self.units.get(_field_of(column))

    @cached_property
    def region(self) -> Region:
        if not self._has_columns:
            return Region({UNNAMED: self.range}, {UNNAMED: self.exclude} if self.exclude else {})
        gaps: dict[str, Any] = {}
        for column, lower, upper in self.exclude:
            gaps.setdefault(column, []).append((lower, upper))
        return Region({column: (lower, upper) for column, lower, upper in self.range}, gaps)

    @cached_property
    def intensity(self) -> Intensity:
        return Intensity(self.spectrum, self.region, list(self.columns))

    @cached_property
    def fitted(self) -> Rows:
        """The events that lie in the region."""
        inside = self.region.holds(self.columns)
        return {column: frozen(values[inside]) for column, values in self.columns.items()}

    @cached_property
    def data(self) -> Array:
        return self._as_array(self.fitted)

    def _as_array(self, rows: Rows) -> Array:
        """With columns, a row for each event."""
        return np.stack([rows[c] for c in self.columns], -1) if self._has_columns else rows[UNNAMED]

    def _as_rows(self, data: Any) -> dict[str, Any]:
        if not self._has_columns:
            return {UNNAMED: data}
        return {column: data[..., i] for i, column in enumerate(self.columns)}

    def check(self) -> None:
        if self._has_columns:
            require_lists(self.values, self._what("values"))
        elif self.values.ndim != 1:
            raise SpecError(
                f"{self._what('values')} must be a list, or a dict of columns, and not of shape "
                f"{self.values.shape}"
            )
        for column, values in self.columns.items():
            if self.labels is not None and len(self.labels) != len(values):
                raise SpecError(f"{self._what('labels')} must have one entry for each event")
            rule = "it must be a finite number"
            self._require(_field_of(column), values, np.isfinite(values), rule)
        checks.require_every_column(self.intensity, self._what("the term"))
        require_one_acceptance(self.intensity, self._what("the spectrum"))
        checks.require_reached(self.intensity, self.columns, lambda c: self._what(_field_of(c)))

    @classmethod
    def check_together(cls, observations: Sequence[Any]) -> None:
        checks.refuse_split_sidebands(observations)

    @cached_property
    def expected_count(self) -> Expression:
        """The events that the yields put in the region."""
        if not columns_in(kept := self.intensity.kept):
            return kept
        if not len(self.data):
            raise SpecError(
                f"{self._what('the share')} of the events that exclude= cuts depends on "
                f"{listed(columns_in(kept))}, of which nothing is known, with no events. "
                "Give each term a shape in that column"
            )
        # Each real event stands for 1 / kept of those before the cut.
        return len(self.data) / total(1 / self.intensity.at(kept, self.fitted))

    @property
    def scale(self) -> Any:
        """The events for each unit of yield."""
        return 1.0 if self.extended else len(self.data) / self.expected_count

    @property
    def yields(self) -> dict[str, Expression]:
        """Those of the terms of the spectrum, less what falls in the gaps."""
        found: dict[str, Expression] = {}
        parts = expected_in(self.intensity, self.fitted, {}, self.region)
        for term, part in zip(self.intensity.terms, parts, strict=True):
            name = self.spectrum.name_of(term.place)
            found[name] = found.get(name, 0.0) + self.scale * total(part)
        return found

    def at_new(self, x: Any) -> Expression:
        """The expected events per unit of each column. It runs on through the gaps."""
        if simulations(self.intensity):
            raise SpecError(
                f"{self._what('the acceptance')} is known only through the simulated events of "
                f"over=, so there is no prediction at a point; fit.residuals({self.name!r}) has "
                "one for each bin"
            )
        if self._has_columns:
            rows = self._as_rows(Constant(self.as_data(x, self._what("x"))))
        else:
            rows = {UNNAMED: self._in_own_unit("values", x, self._what("x"))}
        clipped = {c: np.clip(values, *self.region.range(c)) for c, values in rows.items()}
        inside = self.region.without_gaps.holds(rows)
        return self.scale * self.intensity.at(self.intensity.value, clipped) * inside

    def as_data(self, given: Any, what: str) -> Array:
        if not self._has_columns:
            return super().as_data(given, what)
        found = read_columns(given, self.columns, what)
        rows = {column: reading.to(self.unit_of(column), what) for column, reading in found.items()}
        shape = self._common_shape(**{column: values.shape for column, values in rows.items()})
        return self._as_array({c: np.broadcast_to(values, shape) for c, values in rows.items()})

    @property
    def prediction(self) -> Expression:
        return self.at_new(self.fitted if self._has_columns else self.data)

    def for_each_point(self, value: Any) -> Expression:
        return broadcast_to(value, self.data.shape[:1])

    def membership(self, values: Array | None, signal: Any) -> Expression:
        places = list(signal) if isinstance(signal, list | tuple) else [signal]
        for place in places:
            if not is_whole(place) or not 0 <= place < len(self.spectrum.yields):
                raise SpecError(f"{self._what('the spectrum')} has no term {place!r}")
        rows = self.fitted if values is None else self._as_rows(values)
        for column, x in rows.items():
            what = f"the value of {column!r}" if column else "the value"
            inside = self.region.without_gaps.holds({column: x})
            require(inside, x, self._what(what), "it must lie in the fitted range")
        return self.intensity.at(self.intensity.share(places), rows)

    def views(self, x: Any = None) -> Sequence[Projection]:
        """The projection on each column that is modelled, or on the one that x names."""
        columns = self.intensity.columns
        if self._has_columns and x is not None:
            columns = [check_choice(x, self._what("x"), columns)]
        return [Projection(self.name, self, column) for column in columns]

    def in_cells(self, borders: Mapping[str, Array]) -> tuple[Array, Expression]:
        """The events, and the expected ones, in each cell between the borders of some columns."""
        counts = counted(self.fitted, borders).ravel()
        parts = expected_in(self.intensity, self.fitted, borders, self.region)
        return counts, self.scale * summed(parts, counts.size)

    def as_points(self, bins: Any = None) -> Counts:
        """The histogram of each column, one after another."""
        return histograms(self.views(), bins)

    def excess(self, values: Draws, count: int, statistic: Statistic | None, rng: Random) -> Array:
        return binned_excess(self, values, count, statistic, rng)

    def at_expectation(self, point: Mapping[str, Any]) -> Self:
        raise SpecError(f"Events {self.name!r} have no expected data; use binned Counts")

    @property
    def is_drawable(self) -> bool:
        return True

    def picture(self, median: Median, x: Array | None = None, bins: Any = None) -> Picture:
        return self.views()[0].picture(median, x, bins)

    @cached_property
    def common_term(self) -> Expression:
        """The part of the log likelihood that belongs to no one event."""
        count, mean, intensity = len(self.data), self.expected_count, self.intensity
        terms = [-mean - lgamma(count + 1) if self.extended else -count * np.log(abs(mean))]
        if columns_in(intensity.kept):
            # Each event's density is normalised in the region, for its own given values.
            terms.append(-total(np.log(abs(self.intensity.at(intensity.kept / mean, self.fitted)))))
        terms += simulation_error(intensity, self.fitted, self._what("").rstrip(": "))
        return wall(intensity.is_negative(self.fitted), apply("add", *terms))

    def log_intensity(self, rows: Mapping[str, Any]) -> Expression:
        return self.intensity.at(self.intensity.log_value, rows)

    @property
    def spot_check(self) -> Expression:
        """Holds each integral of the likelihood, for some events that span every column."""
        count = len(self.data)
        if not self.intensity.has_integrals:
            return Constant(0.0)
        ranks = np.linspace(0, count - 1, min(count, _SPOT_CHECKS)).astype(int)
        chosen = np.unique([np.argsort(values)[ranks] for values in self.fitted.values()])
        rows = {column: values[chosen] for column, values in self.fitted.items()}
        found = self.log_intensity(rows) + self.intensity.at(self.intensity.kept, rows)
        found += sum(total(values) for _, values in self.intensity.normalisers_at(self.fitted))
        return total(found) + (0.0 if columns_in(self.intensity.kept) else self.intensity.kept)

    def log_density(self, data: Expression) -> Expression:
        if not data.size:
            return self.common_term
        rows = self._as_rows(data.value if isinstance(data, Constant) else data)
        return self.log_intensity(rows) + self.common_term / len(data)

    def points(self) -> list[tuple[Any, ...]]:
        columns, kind = sorted(self.intensity.columns), "extended" if self.extended else "plain"
        kind += " events" + f" in {listed(columns)}" * (len(columns) > 1)
        found = [
            (kind, *(self.fitted[c] for c in columns)),
            (f"numbers of {kind}", [len(self.data)]),
        ]
        # A density relative to simulated events can be compared only with another such.
        samples = [users[0][1].sample for users in simulations(self.intensity)]
        return found + [
            (f"simulated events in {listed(sorted(s))}", *(s[c] for c in sorted(s)))
            for s in samples
        ]

    def draw(self, point: Mapping[str, Any], rng: Random) -> Array:
        intensity = Intensity(self.spectrum.evaluated(point), self.region, list(self.columns))
        if float(intensity.is_negative(self.fitted)):
            raise SpecError(
                f"{self._what('the spectrum')} is negative at the truth, so has no toys"
            )
        count = rng.poisson(float(intensity.spectrum.total)) if self.extended else len(self.data)
        return self._as_array(intensity.draw(self.fitted, count, self.extended, rng))

    def _with_rows(self, rows: Rows) -> "Events":
        kept = {column: frozen(np.array(values, float)) for column, values in rows.items()}
        values = EventTable.of(kept) if self._has_columns else kept[UNNAMED]
        new = self.replace(values=values, labels=None)
        # The formulas of the shapes do not depend on the events, so toys build them only once.
        vars(new)["intensity"] = self.intensity
        return self if new == self else new

    def simulated(self, point: Mapping[str, Any], rng: Random) -> "Events":
        return self._with_rows(self._as_rows(self.draw(point, rng)))

    def resampled(self, rng: Random) -> "Events":
        count = event_count(self.columns)
        chosen = rng.choice(count, count)
        return self._with_rows({column: values[chosen] for column, values in self.columns.items()})

    def with_data(self, data: Any) -> "Events":
        """New values, or a dict of new arguments. A dict of the columns is values."""
        is_arguments = isinstance(data, Mapping) and not (
            self._has_columns and data.keys() & self.columns.keys() and "values" not in data
        )
        changes = {"labels": None} | (dict(data) if is_arguments else {"values": data})
        if self._has_columns:
            changes = {"range": self.region.ranges, "exclude": self.region.gaps} | changes
        return super().with_data(changes)

    def _with_notes(self, changes: dict[str, Any]) -> dict[str, Any]:
        values, what = changes.get("values", self.values), self._what("values")
        if (present := column_names(values)) is None:
            return super()._with_notes(changes)
        table = {column: values[column] for column in present}
        for column, reading in read_columns(
            table, table.keys() & self.columns.keys(), what
        ).items():
            unit = self.unit_of(column)
            table[column] = replace(reading, values=reading.to(unit, what), unit=unit)
        return changes | {"values": table}

    def __str__(self) -> str:
        parts = []
        for column in self.columns:
            lower, upper = self.region.range(column)
            gaps = " and ".join(f"{a:g} to {b:g}" for a, b in self.region.gaps.get(column, ()))
            own = f"from {lower:g} to {upper:g}" + f" without {gaps}" * bool(gaps)
            parts.append(f"in {column} {own}" if column else own)
        cut = event_count(self.columns) - len(self.data)
        where = ", ".join(parts) + f" ({cut} outside are cut)" * bool(cut)
        kind = "" if self.extended else ", not extended"
        return f"{len(self.data)} events {where} ~ {self.spectrum}{kind}"


def _field_of(column: str) -> str:
    return f"values[{column!r}]" if column else "values"
