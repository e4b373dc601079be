"""Events in bins, beside what is expected there: for residuals and figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, is_whole
from bayesinf.spec.component import component
from bayesinf.spec.expressions.columns import at_each, columns_in
from bayesinf.spec.expressions.expression import Constant, Expression, apply
from bayesinf.spec.expressions.separation import product
from bayesinf.spec.expressions.shaping import broadcast_to, concatenate, ravel, scatter_add, total
from bayesinf.spec.factors import Rows, Simulated
from bayesinf.spec.intensity import Intensity
from bayesinf.spec.observations.base import Observation
from bayesinf.spec.observations.counts import Counts
from bayesinf.spec.observations.picture import SMOOTH, Line, Median, Picture, poisson_bars
from bayesinf.spec.region import Region
from bayesinf.spec.simulation_error import simulations

#: A figure has at most this many bins, and shows the terms of a spectrum if they are this few.
_MOST_BINS, _MOST_TERMS = 10_000, 5
#: The line of a projection joins this many narrow bins.
_NARROW_BINS = 150
#: A column that shapes depend on, such as each event's error, is summarised by about this many
#: values. They keep all but some 0.3 % of its variance.
_REPRESENTATIVES = 32


def span_of(intensity: Intensity, column: str, data: Array) -> Array:
    """The range to show. An open end stops short of the stragglers of a heavy tail."""
    ends = intensity.region.range(column)
    data = data if len(data) else np.clip([0.0], *ends)
    first, third = np.quantile(data, [0.25, 0.75])
    reach = 6 * (third - first) or np.inf
    bulk = np.clip([first - reach, third + reach], data.min(), data.max())
    bulk += np.array([-1, 1]) * (0.02 * np.ptp(bulk) or abs(bulk[0]) or 1)
    if singles := intensity.singles(column):
        supports = np.array([factor.fixed_ends for factor in singles])
        bulk = np.fmax(bulk[0], supports[:, 0].min()), np.fmin(bulk[1], supports[:, 1].max())
    for _, factor in (users[0] for users in simulations(intensity)):
        if column in factor.columns:
            seen = np.append(factor.sample[column], data)
            bulk = max(bulk[0], seen.min()), min(bulk[1], seen.max())
    return np.where(np.isfinite(ends), ends, bulk)


def bins_of(intensity: Intensity, column: str, data: Array, count: int) -> tuple[Array, Array]:
    """The lower and the upper ends of nearly even bins, of which none reaches into a gap."""
    span = span_of(intensity, column, data)
    pieces = np.clip(intensity.region.pieces(column), *span)
    pieces = pieces[pieces[:, 0] < pieces[:, 1]]
    width = np.diff(pieces).sum() / count
    edges = [np.linspace(a, b, 1 + max(round((b - a) / width), 1)) for a, b in pieces]
    return np.concatenate([e[:-1] for e in edges]), np.concatenate([e[1:] for e in edges])


def counted(events: Rows, borders: Mapping[str, Array]) -> Array:
    """The events in each cell between the borders. The outer cells take in all beyond them."""
    shape = [len(places) + 1 for places in borders.values()]
    index = [np.searchsorted(places, events[c], "right") for c, places in borders.items()]
    flat = np.bincount(np.ravel_multi_index(index, shape), minlength=int(np.prod(shape)))
    return flat.reshape(shape).astype(float)


def expected_in(
    intensity: Intensity, events: Rows, borders: Mapping[str, Array], region: Region
) -> list[Expression]:
    """What each term expects in the cells between the borders, flat, and summed over other columns.

    The first axis of the arrays here runs over values of the given columns, and each of the
    others over the intervals of one column.
    """
    rank, factors = 1 + len(intensity.columns), [f for t in intensity.terms for f in t.factors]
    needed = {column for factor in factors for column in factor.needs}

    def on_axis(values: Array, axis: int) -> Array:
        return values.reshape([-1 if i == axis else 1 for i in range(rank)])

    given = {c: events[c] for c in intensity.given if c in needed}
    rows, counts = _representatives(given) if given else ({}, np.ones(1))
    others = {column: on_axis(values, 0) for column, values in rows.items()}
    # The real events are those that the gaps have left, which may depend on these values.
    weights = on_axis(counts, 0) / at_each(intensity.kept if given else Constant(1.0), others)
    weights = (
        weights / total(weights)
        if columns_in(intensity.kept)
        else on_axis(counts / counts.sum(), 0)
    )
    cells, index = {}, np.zeros([1] * rank, int)
    for axis, column in enumerate(intensity.columns, 1):
        places = borders.get(column, np.zeros(0))
        if column in needed:
            span = span_of(intensity, column, events[column])
            levels = np.linspace(0, 1, _REPRESENTATIVES)
            among = np.quantile(np.append(events[column], span), levels)
            places = np.concatenate([places, among, np.linspace(*span, _REPRESENTATIVES // 2)])
        lower, upper = (on_axis(ends, axis) for ends in region.cut(column, places))
        cells[column] = lower, upper
        if column in needed:
            ends = np.where(np.isinf(lower), upper, lower), np.where(np.isinf(upper), lower, upper)
            # Beyond the events a value may make no sense, as an error of 0 makes none.
            seen = events[column] if len(events[column]) else np.quantile(span, [0.01, 0.99])
            others[column] = np.clip((ends[0] + ends[1]) / 2, seen.min(), seen.max())
    for column, places in borders.items():
        index = index * (len(places) + 1) + np.searchsorted(places, cells[column][0], "right")
    size, found = int(np.prod([len(places) + 1 for places in borders.values()])), []
    for term in intensity.terms:
        shares = product(*(factor.probability(cells, others) for factor in term.factors))
        shares = total(shares * weights, 0, keepdims=True) if given else shares
        shape = np.broadcast_shapes(shares.shape, index.shape)
        targets = np.broadcast_to(index, shape).ravel()
        found.append(term.size * scatter_add(ravel(broadcast_to(shares, shape)), targets, size))
    return found


def _representatives(columns: Rows) -> tuple[Rows, Array]:
    """The means and the sizes of some groups of events, split where they are most spread out."""
    table = np.column_stack(list(columns.values()))
    if not len(table):
        raise SpecError(f"with no events, nothing is known of the column {next(iter(columns))!r}")
    scale = np.where(table.std(0) > 0, table.std(0), 1)

    def spread(group: Array) -> Array:
        return len(group) * group.var(0) / scale**2 * (np.ptp(group, axis=0) > 0)

    groups = [(spread(table), table)]
    while len(groups) < _REPRESENTATIVES * len(columns):
        groups.sort(key=lambda pair: pair[0].max())
        if not groups[-1][0].any():
            break
        spreads, group = groups.pop()
        values = group[:, spreads.argmax()]
        is_above = values > min(values.mean(), np.nextafter(values.max(), -np.inf))
        groups += [
            (spread(part), part) for part in (group[is_above], group[~is_above]) if len(part)
        ]
    means = np.array([group.mean(0) for _, group in groups])
    return dict(zip(columns, means.T, strict=True)), np.array([len(g) for _, g in groups], float)


def summed(parts: Sequence[Expression], size: int) -> Expression:
    return apply("add", *parts) if parts else Constant(np.zeros(size))


@component
class Projection(Observation):
    """The events of one column, whatever they have in the others."""

    events: Any
    column: str

    is_ordered = False
    data_field = "events"

    @property
    def data(self) -> Array:
        return self.events.fitted[self.column]

    @property
    def is_drawable(self) -> bool:
        return True

    def bins(self, count: Any = None) -> tuple[Array, Array]:
        if not (count is None or (is_whole(count) and 1 <= count <= _MOST_BINS)):
            raise SpecError(
                f"for the events {self.events.name!r}, bins must be a number from 1 to "
                f"{_MOST_BINS:,}"
            )
        count = count or int(np.clip(np.sqrt(len(self.data)), 5, 60))
        return bins_of(self.events.intensity, self.column, self.data, count)

    def as_points(self, bins: Any = None) -> Counts:
        """A histogram, for residuals. Its outer bins take in what lies beyond them."""
        lower, upper = self.bins(bins)
        counts, expected = self.events.in_cells({self.column: lower[1:]})
        return Counts(self.name, counts, expected, x=(lower + upper) / 2)

    def pictures(self, median: Median, x: Any = None, bins: Any = None) -> list[Picture]:
        return super().pictures(median, None if self.column else x, bins)

    def picture(self, median: Median, x: Array | None = None, bins: Any = None) -> Picture:
        """Bins between gaps differ a little in width, so each count is scaled to the usual one."""
        events, (lower, upper) = self.events, self.bins(bins)
        width, unit = float(np.median(upper - lower)), events.unit_of(self.column)
        # The outer bins of an open range take in the tails, but a picture of them should not.
        counts = np.histogram(self.data, np.append(lower, upper[-1]))[0].astype(float)
        scale = np.round(width / (upper - lower), 9)
        grid, parts = self._line(np.linspace(lower[0], upper[-1], len(lower) + 1), median)
        parts = [width * events.scale * part for part in parts]
        names = [events.spectrum.name_of(term.place) for term in events.intensity.terms]
        shown = list(zip(names, parts, strict=True)) if 1 < len(parts) <= _MOST_TERMS else []
        return Picture(
            events.name if self.column else "",
            (lower + upper) / 2,
            counts * scale,
            poisson_bars(counts) * scale,
            Line(grid, summed(parts, len(grid)), shown),
            self.column or events.name,
            f"Events / {width:.3g}" + (f" {unit}" if unit else ""),
            unit,
            counts=True,
        )

    def _line(self, edges: Array, median: Median) -> tuple[Array, list[Expression]]:
        """Some places, and what each term expects per unit there. It runs on through the gaps."""
        intensity, column, events = self.events.intensity, self.column, self.events.fitted
        factors = [factor for term in intensity.terms for factor in term.factors]
        is_simulated = any(isinstance(f, Simulated) and column in f.columns for f in factors)
        if len(events) == 1 and not is_simulated:
            grid = self._grid(edges, median)
            found = (at_each(term.size * term.density, {column: grid}) for term in intensity.terms)
            return grid, [broadcast_to(part, grid.shape) for part in found]
        if not is_simulated:
            edges = np.linspace(edges[0], edges[-1], max(len(edges), _NARROW_BINS))
        gaps = {c: gaps for c, gaps in intensity.region.gaps.items() if c != column}
        parts = expected_in(
            intensity, events, {column: edges}, Region(intensity.region.ranges, gaps)
        )
        return (edges[1:] + edges[:-1]) / 2, [part[1:-1] / np.diff(edges) for part in parts]

    def _grid(self, edges: Array, median: Median) -> Array:
        """A narrow peak falls between evenly spaced points, but not between its own events.

        More points close in on each peak from both sides, so that its flanks come down.
        """
        among = np.quantile(np.append(self.data, edges), np.linspace(0, 1, 2 * SMOOTH))
        shapes = [factor.shape for factor in self.events.intensity.singles(self.column)]
        peaks = [shape.peak for shape in shapes if shape.peak is not None]
        steps = (edges[1] - edges[0]) * np.geomspace(1e-4, 1, 40)
        flanks = np.add.outer([median(peak).item() for peak in peaks], [*-steps, *steps])
        even = np.linspace(edges[0], edges[-1], 2 * SMOOTH)
        return np.union1d(np.append(among, flanks).clip(edges[0], edges[-1]), even)


def histograms(views: Sequence[Projection], bins: Any) -> Counts:
    """The histograms of the projections, one after another."""
    parts = [view.as_points(bins) for view in views]
    if len(parts) == 1:
        return parts[0]
    labels = [view.column for view, part in zip(views, parts, strict=True) for _ in part.x]
    counts, x = np.concatenate([(part.observed, part.x) for part in parts], axis=1)
    expected = concatenate([part.expected for part in parts])
    return Counts(views[0].name, counts, expected, x=x, labels=labels)
