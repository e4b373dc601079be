"""A spectrum in the region where it is fitted: the expected events per unit of each column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from graphlib import CycleError, TopologicalSorter
from operator import mul
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Random
from bayesinf.spec.densities import largest_log, wall
from bayesinf.spec.distributions.continuous import Cauchy, Normal, StudentT
from bayesinf.spec.distributions.flat import Flat, Uniform
from bayesinf.spec.distributions.joint import Along, Formula, JointShape, along
from bayesinf.spec.event_table import listed
from bayesinf.spec.expressions.columns import (
    UNNAMED,
    at_each,
    columns_in,
    has_parameters,
    numbers_at,
    stand_in,
)
from bayesinf.spec.expressions.expression import Constant, Expression, apply
from bayesinf.spec.expressions.graph import is_never_negative, swapping, transform
from bayesinf.spec.expressions.interpolation import FEWEST, integrals_of_one_column, interpolated
from bayesinf.spec.expressions.quadrature import has_integral
from bayesinf.spec.expressions.separation import product
from bayesinf.spec.expressions.shaping import broadcast_to, concatenate
from bayesinf.spec.factors import Factor, Integrated, Rows, Simulated, Single, event_count
from bayesinf.spec.region import Region
from bayesinf.spec.spectrum import Spectrum, cut_to

# A spectrum that might be negative is checked at about this many places, and at each peak.
_PROBES = 400
# With several columns, a peak in some is probed at this many values of the others.
_PROBES_OF_A_PEAK = 23
_FLAT, _ONE_PEAK = (Flat, Uniform), (Normal, Cauchy, StudentT)


@dataclass(frozen=True)
class Term:
    """A yield and its shape.

    Attributes:
        place: Its index in the spectrum.
        factors: Each comes after those whose columns it needs.
    """

    place: int
    size: Expression
    factors: Sequence[Factor]

    @property
    def columns(self) -> list[str]:
        return [column for factor in self.factors for column in factor.columns]

    @property
    def may_be_negative(self) -> bool:
        return any(factor.may_be_negative for factor in self.factors)

    @property
    def log_density(self) -> Expression:
        return apply("add", *(factor.log_density for factor in self.factors))

    @property
    def density(self) -> Expression:
        if not self.may_be_negative:
            return np.exp(self.log_density)
        return product(*(factor.density for factor in self.factors))

    def kept(self, region: Region) -> Expression:
        """The share that lies outside the gaps."""
        share: Expression = Constant(1.0)
        for factor in reversed(self.factors):
            share = factor.kept(region, share)
        return share

    def draw(self, given: Rows, count: int, rng: Random) -> Rows:
        found = dict(given)
        for factor in self.factors:
            found |= factor.draw(found, count, rng)
        return found


def _factors(shape: Any, region: Region) -> list[Factor]:
    groups: list[list[Along | Formula]] = []
    for part in (shape if isinstance(shape, JointShape) else along(shape, UNNAMED)).parts:
        meets = [any({*p.columns} & {*part.columns} for p in group) for group in groups]
        joined = [p for group, met in zip(groups, meets, strict=True) if met for p in group]
        groups = [g for g, met in zip(groups, meets, strict=True) if not met] + [[*joined, part]]
    factors = [_factor(group, region) for group in groups]
    needs = {f: [g for g in factors if {*g.columns} & {*f.needs}] for f in factors}
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        circle = dict.fromkeys(column for factor in error.args[1] for column in factor.columns)
        raise SpecError(
            f"in {shape}, the shape of {listed(circle)} depends on its own values through "
            "bi.Column. Write it as one function of its columns, with bi.Shape"
        ) from None


def _factor(parts: Sequence[Along | Formula], region: Region) -> Factor:
    """The product of shapes that share columns."""
    singles = [part for part in parts if isinstance(part, Along)]
    formulas = [part for part in parts if isinstance(part, Formula)]
    if not formulas:
        return Single(singles[0].column, reduce(mul, (part.shape for part in singles)), region)
    heights = [part.formula for part in formulas]
    for part in singles:
        shape, x = cut_to(part.shape, *region.range(part.column)), stand_in(part.column)
        start, stop = shape.support
        is_whole = all(isinstance(end, Constant) for end in shape.support) and (
            (float(start), float(stop)) == region.range(part.column)
        )
        inside = shape.height(np.clip(x, start, stop)) * ((x >= start) & (x <= stop))
        heights.append(shape.height(x) if is_whole else inside)
    columns = tuple(dict.fromkeys(column for part in parts for column in part.columns))
    if not (samples := [part.over for part in formulas if part.over is not None]):
        return Integrated(columns, product(*heights), region)
    if len(set(samples)) > 1 or set(samples[0]) != set(columns):
        raise SpecError(
            f"shapes that share the columns {listed(columns)} are normalised together, so they "
            "need one over=, on a Shape that has all of these as its arguments"
        )
    basis = tuple(function for part in formulas for function in part.basis)
    return Simulated(product(*heights), samples[0], basis, region)


class Intensity:
    """The sum of the terms, as expressions of one event.

    Attributes:
        columns: Those that the shapes model. Any other is given, and shapes may depend on it.
    """

    def __init__(self, spectrum: Spectrum, region: Region, columns: Sequence[str]) -> None:
        self.spectrum, self.region = spectrum, region
        self.terms = [
            Term(i, size, _factors(shape, region))
            for i, (size, shape) in enumerate(zip(spectrum.yields, spectrum.shapes, strict=True))
            if shape is not None
        ]
        modelled = {column for term in self.terms for column in term.columns}
        self.columns = [column for column in columns if column in modelled or not self.terms]
        self.given = [column for column in columns if column not in self.columns]

    def singles(self, column: str) -> list[Single]:
        """The factors that are distributions of this column."""
        factors = (factor for term in self.terms for factor in term.factors)
        return [f for f in factors if isinstance(f, Single) and f.column == column]

    @cached_property
    def value(self) -> Expression:
        return apply("add", 0.0, *(term.size * term.density for term in self.terms))

    @cached_property
    def log_value(self) -> Expression:
        """It is -inf where the intensity is negative."""
        if not self.terms:
            return Constant(-np.inf)
        top: Expression
        if any(term.may_be_negative for term in self.terms):
            top, summed = Constant(0.0), self.value
        elif len(self.terms) == 1:
            top, summed = self.terms[0].log_density, self.terms[0].size
        else:
            top, parts = self._scaled_terms
            summed = apply("add", *parts)
        return wall(summed < 0, top + np.log(abs(summed)))

    @cached_property
    def _scaled_terms(self) -> tuple[Expression, list[Expression]]:
        """The largest log density, and each term divided by its exponential.

        An event far from every peak then does not underflow, and still has a gradient.
        """
        if any(term.may_be_negative for term in self.terms):
            return Constant(0.0), [term.size * term.density for term in self.terms]
        top = largest_log(term.log_density for term in self.terms)
        return top, [term.size * np.exp(term.log_density - top) for term in self.terms]

    def share(self, places: Sequence[int]) -> Expression:
        """The fraction of the intensity that these terms of the spectrum give."""
        parts = self._scaled_terms[1]
        own = [part for term, part in zip(self.terms, parts, strict=True) if term.place in places]
        return apply("add", 0.0, *own) / apply("add", 0.0, *parts)

    @cached_property
    def kept(self) -> Expression:
        """The expected events outside the gaps. It may depend on the given columns."""
        if not self.region.gaps:
            return self.spectrum.total
        return apply("add", 0.0, *(product(t.size, t.kept(self.region)) for t in self.terms))

    @cached_property
    def _normalisers(self) -> list[tuple[Expression, str]]:
        """The integrals that differ from event to event through one column, such as its error."""
        factors = (factor for term in self.terms for factor in term.factors if factor.needs)
        found = ((f, pair) for f in factors for pair in integrals_of_one_column(f.log_density))
        return [pair for factor, pair in found if pair[1] in factor.needs]

    def normalisers_at(self, rows: Mapping[str, Any]) -> list[tuple[Expression, Expression]]:
        """Those that are worth interpolating for these events, each with its values."""
        return [
            (integral, interpolated(integral, column, values))
            for integral, column in self._normalisers
            if isinstance(values := rows[column], np.ndarray)
            and values.shape[-1:] == (values.size,)
            if values.size >= FEWEST
        ]

    def at(self, expression: Expression, rows: Mapping[str, Any]) -> Expression:
        """An expression of one event, at each of these."""
        shape, known = np.broadcast_shapes(*map(np.shape, rows.values())), dict(rows)
        for i, (integral, values) in enumerate(self.normalisers_at(rows)):
            known[name := f" normaliser {i}"] = values
            (expression,) = transform([expression], swapping(integral, stand_in(name)))
        return broadcast_to(at_each(expression, known), shape)

    @cached_property
    def has_integrals(self) -> bool:
        return has_integral(self.log_value) or has_integral(self.kept)

    def is_negative(self, events: Rows) -> Expression:
        """Whether it dips below zero anywhere in the range."""
        if all(is_never_negative(t.size) and not t.may_be_negative for t in self.terms):
            return Constant(0.0)
        if not all(len(events[column]) for column in self.given):
            return self.spectrum.total < 0
        probes = self._probes(events)
        count = event_count(probes)
        some = np.linspace(0, count - 1, _PROBES_OF_A_PEAK if len(probes) > 1 else 1).astype(int)
        parts: list[Mapping[str, Any]] = [probes]
        for term in self.terms:
            rows: dict[str, Any] = {column: values[some] for column, values in probes.items()}
            peaked = [f for f in term.factors if isinstance(f, Single) and f.shape.peak is not None]
            for factor in peaked:
                peak: Any = factor.shape.peak
                place = np.clip(at_each(peak, rows), *factor.range)
                rows[factor.column] = broadcast_to(place, some.shape)
            parts += [rows] * bool(peaked)
        joined = {column: concatenate([part[column] for part in parts]) for column in probes}
        # Where no parameter moves them, the probes are plain numbers.
        joined = {c: np.asarray(v) if isinstance(v, Constant) else v for c, v in joined.items()}
        lowest = np.min(self.at(self.value, self._decisive_probes(joined)))
        return (self.spectrum.total < 0) | (lowest < 0)

    def _decisive_probes(self, probes: Mapping[str, Any]) -> Mapping[str, Any]:
        """A sum of two fixed shapes first goes negative where one has its largest share."""
        densities = [term.density for term in self.terms]
        is_pair = len(densities) == 2 and not any(term.may_be_negative for term in self.terms)
        if not is_pair or has_parameters(*densities):
            return probes
        a, b = (numbers_at(density, probes, event_count(probes)) for density in densities)
        chosen = [np.argmax(own / np.maximum(a + b, 1e-300)) for own in (a, b)]
        return {column: values[chosen] for column, values in probes.items()}

    @property
    def _is_one_peak_on_flat_shapes(self) -> bool:
        """Such a sum is lowest at the peak or at an end of the range, whatever its yields."""
        if self.given or len(self.columns) != 1:
            return False
        singles = self.singles(self.columns[0])
        kinds = [type(factor.shape) for factor in singles if type(factor.shape) not in _FLAT]
        fill = [tuple(f.fixed_ends) == f.range and np.isfinite(f.range).all() for f in singles]
        is_plain = len(singles) == len(self.terms) and all(fill)
        return is_plain and len(kinds) == 1 and kinds[0] in _ONE_PEAK

    def _probes(self, events: Rows) -> Rows:
        """A grid that reaches the corners. Other columns take the values that they are seen at."""
        if self._is_one_peak_on_flat_shapes:
            return {column: np.array(self.region.range(column)) for column in self.columns}
        factors = [factor for term in self.terms for factor in term.factors]
        known = {column: events[column] for column in self.given}
        known |= {c: v for f in factors if isinstance(f, Simulated) for c, v in f.sample.items()}
        axes, free = [], [column for column in self.columns if column not in known]
        count = _PROBES if len(free) < 2 else int(_PROBES ** (1 / len(free))) // 2 * 2 + 1
        for column in free:
            (lower, upper), seen = self.region.range(column), events[column]
            if np.isfinite(upper - lower):
                axes.append(np.linspace(lower, upper, max(count, 2)))
            else:
                centre, width = (np.mean(seen), np.ptp(seen) or 1.0) if len(seen) else (0.0, 1.0)
                steps = np.sinh(np.linspace(-6, 6, count)) / 4
                axes.append((centre + width * steps).clip(lower, upper))
        grid = dict(zip(free, map(np.ravel, np.meshgrid(*axes)), strict=True))
        size = max([_PROBES, *map(len, grid.values())])
        for column, values in known.items():
            alike = [v for v in known.values() if len(v) == len(values)]
            extremes = [end(v) for v in alike for end in (np.argmin, np.argmax)]
            grid[column] = values[np.resize([*extremes, *range(min(size, len(values)))], size)]
        return {column: np.resize(values, size) for column, values in grid.items()}

    def draw(self, events: Rows, count: int, whole: bool, rng: Random) -> Rows:
        """Toy events, with the given columns of the real ones. No parameter may be left.

        `count` is their number in the whole range if `whole` is set, and else outside the gaps.
        """
        terms = [term for term in self.terms if float(term.size) > 0]
        sizes = np.array([float(term.size) for term in terms])
        found = {column: np.zeros(0) for column in events}

        def outside_gaps(rows: Rows) -> Array:
            return self.region.holds(rows) if self.region.gaps else np.ones(event_count(rows), bool)

        # Drawn from the positive terms, and thinned where others subtract from them.
        while event_count(found) < count:
            counts = rng.multinomial(count, sizes / sizes.sum())
            parts = [
                term.draw(self._resampled(events, k, rng), k, rng)
                for term, k in zip(terms, counts, strict=True)
            ]
            order = rng.permutation(count)
            rows = {column: np.concatenate([p[column] for p in parts])[order] for column in events}
            keep = np.ones(count, bool) if whole else outside_gaps(rows)
            if len(terms) < len(self.terms):
                above = numbers_at(apply("add", *(t.size * t.density for t in terms)), rows, count)
                keep &= rng.random(count) * above <= numbers_at(self.value, rows, count)
            found = {c: np.append(values, rows[c][keep])[:count] for c, values in found.items()}
        return {column: values[outside_gaps(found)] for column, values in found.items()}

    def _resampled(self, events: Rows, count: int, rng: Random) -> Rows:
        """The given columns of some real events, as they were spread before the gaps cut them."""
        if not self.given:
            return {}
        if not (size := event_count(events)):
            raise SpecError(
                f"toys take {listed(self.given)} from the events, and there are none. Give each "
                "term a shape in that column"
            )
        weights = (
            1 / numbers_at(self.kept, events, size) if columns_in(self.kept) else np.ones(size)
        )
        chosen = rng.choice(size, count, p=weights / weights.sum())
        return {column: events[column][chosen] for column in self.given}
