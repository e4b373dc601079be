"""Unbinned events in one variable."""

from collections.abc import Mapping, Sized
from math import lgamma
from typing import Any, Self

import numpy as np

from bayesinf.arguments import check_flag
from bayesinf.errors import ImpossibleData, SpecError
from bayesinf.spec.arrays import Array, Random, Reading, is_whole, read, require
from bayesinf.spec.component import component
from bayesinf.spec.densities import wall
from bayesinf.spec.expressions.expression import Constant, Expression
from bayesinf.spec.expressions.shaping import total
from bayesinf.spec.observations.base import Draws, Observation, Statistic
from bayesinf.spec.observations.counting import Categories, Counts
from bayesinf.spec.observations.picture import SMOOTH, Line, Median, Picture, poisson_bars
from bayesinf.spec.spectrum import Spectrum

#: A figure has at most this many bins, and shows the terms of a spectrum if they are this few.
_MOST_BINS, _MOST_TERMS = 10_000, 5


@component
class Events(Observation):
    """A list of events, each with one measured variable.

    The extended likelihood is Poisson(n | total yield) times the density of each event.

    Args:
        name: Names the observation in results and errors.
        values: The variable, for each event. The list may be empty.
        spectrum: A sum of yields times shapes; or one distribution, for a plain likelihood.
        range: The fitted range, (lower, upper). Events outside it are cut.
        extended: With False the number of events says nothing, and the yields are mere fractions.
        labels: A name for each event.
    """

    values: Any
    spectrum: Any
    range: Any = None
    extended: bool = True

    data_field = "values"
    with_units = ("values",)
    is_ordered = False
    wall = "the spectrum is negative somewhere (give lower=0 to the priors of the yields)"

    def __post_init__(self) -> None:
        self._store_arrays("values")
        ends = (None, None) if self.range is None else self.range
        is_list = isinstance(ends, list | tuple) or (
            getattr(ends, "ndim", 0) == 1 and isinstance(ends, Sized)
        )
        if not is_list or len(ends) != 2:
            raise SpecError(f"{self._what('range')} must be a pair, (lower, upper)")
        lower, upper = (
            default if end is None else self._end_of_range(end)
            for end, default in zip(ends, (-np.inf, np.inf), strict=True)
        )
        check_flag(self.extended, self._what("extended"))
        self._require(
            "the start of the range", lower, lower < upper, f"it must lie below {upper:g}"
        )
        self._set(extended=bool(self.extended) and isinstance(self.spectrum, Spectrum))
        self._set(range=(lower, upper), spectrum=Spectrum.of(self.spectrum))
        super().__post_init__()

    def _end_of_range(self, given: Any) -> float:
        what = self._what("range")
        end = read(given, what).to(self.unit, what)
        if end.ndim:
            raise SpecError(f"{what} must be a pair of single numbers, (lower, upper)")
        return float(end)

    def _numbers(self, name: str, reading: Reading) -> Any:
        remedy = "Fit its bins, with bi.Counts(name, histogram, spectrum.binned(histogram))"
        reading.require_no_histogram(self._what(name), remedy)
        return super()._numbers(name, reading)

    def check(self) -> None:
        if self.values.ndim != 1:
            raise SpecError(
                f"{self._what('values')} must be a list, not of shape {self.values.shape}"
            )
        if self.labels is not None and len(self.labels) != len(self.values):
            raise SpecError(f"{self._what('labels')} must have one entry for each event")
        self._require("values", self.values, np.isfinite(self.values), "it must be a finite number")
        reached = np.zeros(len(self.values), bool)
        for _, shape in self.spectrum.parts(*self.range):
            lower, upper = (float(e) if isinstance(e, Constant) else np.nan for e in shape.support)
            reached |= ~((self.values < lower) | (self.values > upper))
        rule = "no shape reaches it. Cut it with range=, or add a background"
        require(
            reached | ~self._inside, self.values, self._what("values"), rule, error=ImpossibleData
        )

    @property
    def _inside(self) -> Array:
        return (self.values >= self.range[0]) & (self.values <= self.range[1])

    @property
    def data(self) -> Array:
        return self.values[self._inside]

    def at_new(self, x: Any) -> Expression:
        """The expected events per unit of x."""
        x = self._in_own_unit("values", x, self._what("x"))
        scale = 1.0 if self.extended else len(self.data) / self.spectrum.total
        inside = (x >= self.range[0]) & (x <= self.range[1])
        return scale * self.spectrum.intensity(np.clip(x, *self.range), *self.range) * inside

    @property
    def prediction(self) -> Expression:
        return self.at_new(self.data)

    def edges(self, bins: int | None = None) -> Array:
        """Even bins across the range. An open end stops short of the stragglers of a heavy tail."""
        data = self.data if len(self.data) else np.clip([0.0], *self.range)
        first, third = np.quantile(data, [0.25, 0.75])
        reach = 6 * (third - first) or np.inf
        bulk = np.clip([first - reach, third + reach], data.min(), data.max())
        bulk += np.array([-1, 1]) * (0.02 * np.ptp(bulk) or abs(bulk[0]) or 1)
        supports = [shape.support for _, shape in self.spectrum.parts(*self.range)]
        ends = np.array(
            [[e.value if isinstance(e, Constant) else np.nan for e in s] for s in supports]
        )
        bulk = np.fmax(bulk[0], ends[:, 0].min()), np.fmin(bulk[1], ends[:, 1].max())
        span = np.where(np.isfinite(self.range), self.range, bulk)
        return np.linspace(*span, 1 + (bins or int(np.clip(np.sqrt(len(self.data)), 5, 60))))

    def binned(self, bins: int | None = None) -> Counts:
        """The same in a histogram, for residuals. Its outer bins take in what lies beyond them."""
        data, (lower, upper), edges = self.data, self.range, self.edges(bins)
        counts = np.histogram(data.clip(edges[0], edges[-1]), edges)[0]
        scale = 1.0 if self.extended else len(data) / self.spectrum.total
        expected = scale * self.spectrum.binned([lower, *edges[1:-1], upper]).with_axes(())
        return Counts(self.name, counts, expected, x=(edges[1:] + edges[:-1]) / 2)

    def share(self, x: Expression, part: int) -> Expression:
        """The fraction of the intensity at x that one term of the spectrum gives."""
        spectrum = self.spectrum
        if not isinstance(part, int) or not 0 <= part < len(spectrum.yields):
            raise SpecError(f"{self._what('the spectrum')} has no term {part!r}")
        if isinstance(x, Constant):
            inside = (x.value >= self.range[0]) & (x.value <= self.range[1])
            self._require("the value", x, inside, "it must lie in the fitted range")
        own = Spectrum(spectrum.yields[part : part + 1], spectrum.shapes[part : part + 1])
        return own.intensity(x, *self.range) / spectrum.intensity(x, *self.range)

    def membership(self, values: Array | None, signal: int) -> Expression:
        return self.share(Constant(self.data if values is None else values), signal)

    def as_points(self, bins: Any = None) -> Counts:
        if not (bins is None or (is_whole(bins) and 1 <= bins <= _MOST_BINS)):
            raise SpecError(
                f"for the events {self.name!r}, bins must be a number from 1 to {_MOST_BINS:,}"
            )
        return self.binned(bins)

    def excess(self, values: Draws, count: int, statistic: Statistic | None, rng: Random) -> Array:
        # The likelihood of unbinned events says little of their shape, so they are binned.
        counts = self.binned()
        if self.extended:
            return counts.excess(values, count, statistic, rng)
        shares = Categories(self.name, counts.observed, counts.expected / total(counts.expected))
        return shares.excess(values, count, statistic, rng)

    def at_expectation(self, point: Mapping[str, Any]) -> Self:
        raise SpecError(f"Events {self.name!r} have no expected data; use binned Counts")

    @property
    def is_drawable(self) -> bool:
        return True

    def picture(self, median: Median, x: Array | None = None, bins: Any = None) -> Picture:
        centres, edges = self.as_points(bins).x, self.edges(bins)
        # The outer bins of an open range take in the tails, but a picture of them should not.
        counts = np.histogram(self.data, edges)[0].astype(float)
        grid, width = self._grid(edges, median), edges[1] - edges[0]
        expected = width * self.at_new(grid)
        terms = [i for i, shape in enumerate(self.spectrum.shapes) if shape is not None]
        parts = [
            (self.spectrum.name_of(i), expected * self.share(Constant(grid), i))
            for i in (terms if 1 < len(terms) <= _MOST_TERMS else ())
        ]
        y_label = f"Events / {width:.3g}" + (f" {self.unit}" if self.unit else "")
        line, labels = Line(grid, expected, parts), (self.name, y_label, self.unit)
        return Picture("", centres, counts, poisson_bars(counts), line, *labels, counts=True)

    def _grid(self, edges: Array, median: Median) -> Array:
        """A narrow peak falls between evenly spaced points, but not between its own events.

        More points close in on each peak from both sides, so that its flanks come down.
        """
        among = np.quantile(np.append(self.data, edges), np.linspace(0, 1, 2 * SMOOTH))
        peaks = [s.peak for s in self.spectrum.shapes if s is not None and s.peak is not None]
        steps = (edges[1] - edges[0]) * np.geomspace(1e-4, 1, 40)
        flanks = np.add.outer([median(peak).item() for peak in peaks], [*-steps, *steps])
        even = np.linspace(edges[0], edges[-1], 2 * SMOOTH)
        return np.union1d(np.append(among, flanks).clip(edges[0], edges[-1]), even)

    def common_term(self) -> Expression:
        """The part of the log likelihood that belongs to no one event."""
        count, total = len(self.data), self.spectrum.total
        term = -total - lgamma(count + 1) if self.extended else -count * np.log(abs(total))
        return wall(self.spectrum.is_negative(*self.range, self.data), term)

    def log_density(self, data: Expression) -> Expression:
        if not data.size:
            return self.common_term()
        return self.spectrum.log_intensity(data, *self.range) + self.common_term() / data.size

    def points(self) -> list[tuple[Any, ...]]:
        kind = f"{'extended' if self.extended else 'plain'} events"
        return [(kind, self.data), (f"numbers of {kind}", [len(self.data)])]

    def draw(self, point: Mapping[str, Any], rng: Random) -> Array:
        spectrum = self.spectrum.evaluated(point)
        if float(spectrum.is_negative(*self.range, self.data)):
            raise SpecError(
                f"{self._what('the spectrum')} is negative at the truth, so has no toys"
            )
        count = rng.poisson(float(spectrum.total)) if self.extended else len(self.data)
        parts = [(float(n), shape) for n, shape in spectrum.parts(*self.range) if float(n) > 0]
        sizes, events = np.array([n for n, _ in parts]), np.zeros(0)
        # Drawn from the positive terms, and thinned where others subtract from them.
        while len(events) < count:
            counts = rng.multinomial(count, sizes / sizes.sum())
            x = rng.permutation(
                np.concatenate([s.draw(k, rng) for (_, s), k in zip(parts, counts, strict=True)])
            )
            if len(parts) < len(spectrum.parts(*self.range)):
                above = sum(n * shape.pdf(x) for n, shape in parts)
                x = x[
                    rng.random(count) * above
                    <= np.asarray(spectrum.intensity(Constant(x), *self.range))
                ]
            events = np.append(events, x)
        return events[:count]

    def simulated(self, point: Mapping[str, Any], rng: Random) -> "Events":
        return self.with_data(self.draw(point, rng))

    def resampled(self, rng: Random) -> "Events":
        return self.with_data(rng.choice(self.values, len(self.values)))

    def with_data(self, data: Any) -> "Events":
        changes = dict(data) if isinstance(data, Mapping) else {"values": data}
        return super().with_data({"labels": None} | changes)

    def __str__(self) -> str:
        cut = len(self.values) - len(self.data)
        where = f"from {self.range[0]:g} to {self.range[1]:g}" + f" ({cut} outside are cut)" * bool(
            cut
        )
        return f"{len(self.data)} events {where} ~ {self.spectrum}" + ", not extended" * (
            not self.extended
        )
