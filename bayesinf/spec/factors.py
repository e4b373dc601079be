"""The factors of a term of a spectrum, each normalised in the range of its own columns.

A factor may depend on other columns, and is then normalised for each of their values. Its density
is an expression of one event, in which `Column` stands for each value.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import product as combinations
from math import inf
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Random
from bayesinf.spec.densities import wall
from bayesinf.spec.distributions.base import Distribution
from bayesinf.spec.distributions.truncated import Uninverted
from bayesinf.spec.event_table import listed
from bayesinf.spec.expressions.columns import (
    at_each,
    columns_in,
    has_parameters,
    numbers_at,
    stand_in,
)
from bayesinf.spec.expressions.cubature import box_integral, combined
from bayesinf.spec.expressions.expression import Constant, Expression, apply
from bayesinf.spec.expressions.graph import is_never_negative
from bayesinf.spec.expressions.quadrature import integral, settled
from bayesinf.spec.expressions.separation import Monomial, product, separated
from bayesinf.spec.expressions.shaping import scatter_add, total
from bayesinf.spec.region import Region
from bayesinf.spec.spectrum import cut_to

#: Values by column, for some events.
type Rows = Mapping[str, Array]
#: For each column, the lower and the upper ends of some intervals, along an axis of its own.
type Cells = Mapping[str, tuple[Array, Array]]

# Toys of a joint shape come from rejection sampling, with uniform proposals.
_FIRST_PROPOSALS, _MOST_PROPOSALS = 100_000, 30_000_000
# The proposals estimate the shape's integral, which is 1. If they are off by more than this, they
# have missed a peak, and more are drawn.
_INTEGRAL_TOLERANCE = 0.03
# The ceiling is this factor above the highest proposal, which may just miss the very top.
_HEADROOM = 1.25


def event_count(rows: Mapping[str, Any]) -> int:
    return len(next(iter(rows.values())))


class Factor:
    """A density in `columns`, for given values of the columns `needs`."""

    columns: tuple[str, ...]
    needs: list[str]
    may_be_negative: bool
    density: Expression
    log_density: Expression

    def probability(self, cells: Cells, others: Rows) -> Expression:
        """The probability of each cell."""
        raise NotImplementedError

    def kept(self, region: Region, rest: Expression) -> Expression:
        """The integral of the density times `rest`, outside the gaps."""
        raise NotImplementedError

    def draw(self, others: Rows, count: int, rng: Random) -> Rows:
        """Values for `count` events. No parameter may be left."""
        raise NotImplementedError


class Single(Factor):
    """A distribution of one column."""

    def __init__(self, column: str, shape: Distribution, region: Region) -> None:
        self.column, self.columns, self.range = column, (column,), region.range(column)
        self.shape = cut_to(shape, *self.range)
        self.needs, self.may_be_negative = columns_in(*shape.expressions), shape.may_be_negative

    @property
    def fixed_ends(self) -> list[float]:
        """The ends of the support, with NaN for one that varies."""
        return [float(end) if isinstance(end, Constant) else np.nan for end in self.shape.support]

    @cached_property
    def log_density(self) -> Expression:  # type: ignore[override]
        fills, x = tuple(self.fixed_ends) == self.range, stand_in(self.column)
        return self.shape.log_density(x) if fills else self.shape.log_density_anywhere(x)

    @cached_property
    def density(self) -> Expression:  # type: ignore[override]
        if not self.may_be_negative:
            return np.exp(self.log_density)
        shape: Any = self.shape
        x, (start, stop) = stand_in(self.column), shape.support
        return shape.signed_density(x) * ((x >= start) & (x <= stop))

    def _between(self, lower: Any, upper: Any) -> Expression:
        start, stop = self.shape.support
        ends = (np.clip(Constant(e) if np.isscalar(e) else e, start, stop) for e in (lower, upper))
        return np.exp(self.shape.log_probability(*ends))

    def probability(self, cells: Cells, others: Rows) -> Expression:
        lower, upper = cells[self.column]
        if lower.size == 1 and (lower.item(), upper.item()) == self.range:
            return Constant(1.0)
        # An interval with an open end is a formula of its own. It is empty among the others.
        is_open, parts = np.isinf(lower) | np.isinf(upper), []
        for i in np.flatnonzero(is_open):
            mask = np.arange(lower.size).reshape(lower.shape) == i
            parts.append(mask * at_each(self._between(lower.flat[i], upper.flat[i]), others))
        if not is_open.all():
            first = np.argmin(is_open)
            ends = {
                side: np.where(is_open, values.flat[first], values)
                for side, values in ((" lower", lower), (" upper", upper))
            }
            found = at_each(self._between(*map(stand_in, ends)), {**others, **ends})
            parts.append(found * ~is_open if is_open.any() else found)
        return apply("add", *parts)

    def kept(self, region: Region, rest: Expression) -> Expression:
        if self.column in columns_in(rest):
            (start, stop), parts = self.shape.support, []
            for piece in region.pieces(self.column):
                ends = (np.clip(Constant(end), start, stop) for end in piece)
                parts.append(
                    integral(lambda x: at_each(self.density * rest, {self.column: x}), *ends)
                )
            return apply("add", *parts)
        if not (gaps := region.gaps.get(self.column)):
            return rest
        lower, upper = np.transpose(gaps)
        return product(1 - total(self.probability({self.column: (lower, upper)}, {})), rest)

    def draw(self, others: Rows, count: int, rng: Random) -> Rows:
        if not self.needs:
            return {self.column: self.shape.draw(count, rng)}
        levels = rng.random(count)
        if not count:
            return {self.column: levels}
        arguments = self.shape.arguments.values()
        if isinstance(self.shape, Uninverted) or not all(
            isinstance(a, Expression) for a in arguments
        ):
            return {self.column: self._inverted(levels, others)}
        return {self.column: self.shape.map(lambda a: at_each(a, others)).quantile(levels)}

    def _inverted(self, levels: Array, others: Rows) -> Array:
        """Each event's quantile of its own distribution."""
        from scipy.optimize.elementwise import bracket_root, find_root

        first = self.shape.map(lambda a: at_each(a, {c: others[c][0] for c in self.needs}))
        trial = first.quantile(np.linspace(0.01, 0.99, 16))
        some = {c: np.resize(others[c], len(trial)) for c in self.needs} | {self.column: trial}
        x, (start, stop) = stand_in(self.column), self.shape.support
        cdf = settled(
            self.shape.cumulative(np.clip(x, start, stop)),
            lambda: {stand_in(c).static[0]: values for c, values in some.items()},
        )

        def excess(x: Array, level: Array, *given: Array) -> Array:
            x, level, *rest = np.broadcast_arrays(x, level, *given)
            rows = zip([self.column, *self.needs], map(np.ravel, [x, *rest]), strict=True)
            return numbers_at(cdf, dict(rows), x.size).reshape(x.shape) - level

        arguments = levels, *(others[column] for column in self.needs)
        bracket = bracket_root(excess, trial[0], trial[-1], args=arguments).bracket
        found = find_root(excess, bracket, args=arguments, tolerances={"fatol": 1e-9}).x
        return np.clip(found, *(numbers_at(end, others, len(levels)) for end in (start, stop)))


class _OfFormula(Factor):
    """A function of several columns, divided by its integral."""

    def __init__(self, columns: tuple[str, ...], formula: Expression, region: Region) -> None:
        self.columns, self.formula, self.region = columns, formula, region
        self.needs = [column for column in columns_in(formula) if column not in columns]
        self.may_be_negative = not is_never_negative(formula)

    def _area(self, formula: Expression, region: Region) -> Expression:
        raise NotImplementedError

    @cached_property
    def normaliser(self) -> Expression:
        area = self._area(self.formula, self.region.without_gaps)
        if isinstance(area, Constant) and not 0 < float(area) < inf:
            raise SpecError(
                f"the Shape in {listed(self.columns)} has the integral {area} over the range, "
                "where it must be positive and finite"
            )
        return area

    @cached_property
    def density(self) -> Expression:  # type: ignore[override]
        # An integral below 0 must not turn a negative function into a positive density.
        return self.formula * (1 / abs(self.normaliser))

    @cached_property
    def log_density(self) -> Expression:  # type: ignore[override]
        found = np.log(abs(self.formula)) - np.log(abs(self.normaliser))
        return wall(self.formula < 0, found) if self.may_be_negative else found

    def kept(self, region: Region, rest: Expression) -> Expression:
        if set(columns_in(rest)) & set(self.columns):
            return self._area(self.formula * rest, region) / self.normaliser
        if not region.gaps.keys() & set(self.columns):
            return rest
        return product(self._area(self.formula, region) / self.normaliser, rest)


class Integrated(_OfFormula):
    """A formula that is normalised by quadrature."""

    def __init__(self, columns: tuple[str, ...], formula: Expression, region: Region) -> None:
        super().__init__(columns, formula, region)
        for column in columns:
            if not np.isfinite(region.range(column)).all():
                raise SpecError(
                    f"the Shape in {listed(columns)} needs a finite range for {column!r}, as in "
                    f"range={{{column!r}: (lower, upper)}}; or else simulated events, with over="
                )

    def _area(self, formula: Expression, region: Region) -> Expression:
        boxes = combinations(*map(region.pieces, self.columns))
        parts = [box_integral(formula, dict(zip(self.columns, b, strict=True)), {}) for b in boxes]
        return apply("add", *parts)

    def probability(self, cells: Cells, others: Rows) -> Expression:
        box = {c: [e if e.size > 1 else e.item() for e in cells[c]] for c in self.columns}
        pairs = {column: (lower, upper) for column, (lower, upper) in box.items()}
        return box_integral(self.formula, pairs, others) / at_each(self.normaliser, others)

    def _proposals(self, others: Rows, rows: Array, rng: Random) -> tuple[Rows, Array]:
        """A uniform point for each of these events, and the density there over its mean."""
        ranges = {column: self.region.range(column) for column in self.columns}
        points = {column: rng.uniform(*ends, len(rows)) for column, ends in ranges.items()}
        given = {column: others[column][rows] for column in self.needs}
        volume = np.prod([upper - lower for lower, upper in ranges.values()])
        return points, volume * numbers_at(self.density, points | given, len(rows))

    def draw(self, others: Rows, count: int, rng: Random) -> Rows:
        found, left = {column: np.zeros(count) for column in self.columns}, np.arange(count)
        size, top = _FIRST_PROPOSALS, 0.0
        while len(left):
            rows = np.resize(left, max(size, len(left)))
            points, heights = self._proposals(others, rows, rng)
            if not (heights >= 0).all():
                raise SpecError(
                    f"the Shape in {listed(self.columns)} is negative or undefined somewhere at "
                    "the truth, so has no toys"
                )
            if not top and abs(heights.mean() - 1) > _INTEGRAL_TOLERANCE:
                if (size := 4 * size) > _MOST_PROPOSALS:
                    raise SpecError(
                        f"the Shape in {listed(self.columns)} is too narrow for toys to be drawn. "
                        "Write its peak as a factor of its own, with bi.Product"
                    )
                continue
            if heights.max() > top:
                # What was accepted under too low a ceiling is drawn again.
                top, left = _HEADROOM * heights.max(), np.arange(count)
            accepted = np.flatnonzero(rng.random(len(rows)) * top < heights)
            done, first = np.unique(rows[accepted], return_index=True)
            for column, values in points.items():
                found[column][done] = values[accepted[first]]
            left = np.setdiff1d(left, done, assume_unique=True)
        return found


class Simulated(_OfFormula):
    """A formula over its mean at simulated events, which makes it a density relative to theirs."""

    def __init__(
        self,
        formula: Expression,
        over: Rows,
        basis: tuple[Expression, ...],
        region: Region,
    ) -> None:
        super().__init__(tuple(over), formula, region)
        inside = region.without_gaps.holds(over)
        self.sample = {column: values[inside] for column, values in over.items()}
        self.size, self.basis = int(inside.sum()), basis
        if not self.size:
            raise SpecError(f"no simulated event of the Shape in {listed(over)} lies in the range")
        if self.needs:
            raise SpecError(
                f"a shape that is normalised with over= cannot hold Column({self.needs[0]!r}). "
                "Make that an argument of the Shape, and a column of the simulated events"
            )

    def terms(self, formula: Expression) -> list[Monomial] | None:
        """The formula as a sum of fixed functions, if it is one."""
        terms = separated(formula, self.columns, fully=False)
        functions = [term.function for term in terms]
        is_fixed = not has_parameters(*functions) and set(columns_in(*functions)) <= {*self.columns}
        return terms if is_fixed else None

    def summed(self, formula: Expression, reduce: Callable[..., Any]) -> Expression:
        """A linear function of the formula's values at the simulated events, over their number."""
        if (terms := self.terms(formula)) is None:
            return reduce(at_each(formula, self.sample)) / self.size
        values = (numbers_at(term.function, self.sample, self.size) for term in terms)
        parts = [reduce(Constant(found)) / self.size for found in values]
        return combined([term.coefficient for term in terms], parts)

    def _area(self, formula: Expression, region: Region) -> Expression:
        inside = region.holds(self.sample)
        return self.summed(formula, total if inside.all() else lambda f: total(f * inside))

    def probability(self, cells: Cells, others: Rows) -> Expression:
        shape = np.broadcast_shapes(*(cells[column][0].shape for column in self.columns))
        index = np.zeros(self.size, int)
        for column in self.columns:
            lower = cells[column][0]
            stride = np.prod(shape[int(np.argmax(lower.shape)) + 1 :], dtype=int)
            found = np.searchsorted(lower.ravel(), self.sample[column], "right") - 1
            index += stride * found.clip(0)
        size = int(np.prod(shape))
        for column in self.columns:  # Those in a gap go to one more cell, which is dropped.
            lower, upper = (ends.ravel() for ends in cells[column])
            found = np.searchsorted(lower, self.sample[column], "right") - 1
            index[(found < 0) | (self.sample[column] > upper[found])] = size
        shares = self.summed(self.formula, lambda f: scatter_add(f, index, size + 1)[:size])
        return (shares / self.normaliser).reshape(shape)

    def draw(self, others: Rows, count: int, rng: Random) -> Rows:
        weights = numbers_at(self.formula, self.sample, self.size)
        if not (weights >= 0).all():
            raise SpecError(
                f"the Shape in {listed(self.columns)} is negative or undefined at a simulated "
                "event at the truth, so has no toys"
            )
        chosen = rng.choice(self.size, count, p=weights / weights.sum())
        return {column: values[chosen] for column, values in self.sample.items()}
