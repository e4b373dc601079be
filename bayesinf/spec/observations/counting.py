"""Counts, successes and categories."""

from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any, Self

import numpy as np

from bayesinf.arguments import check_choice
from bayesinf.errors import ImpossibleData, SpecError
from bayesinf.spec.arrays import Array, Random, Reading, as_array, frozen, require
from bayesinf.spec.component import ADDED, component
from bayesinf.spec.densities import poisson, wall
from bayesinf.spec.expressions.expression import (
    Constant,
    Expression,
    Operand,
    apply,
    as_expression,
    placeholder,
)
from bayesinf.spec.expressions.graph import evaluate, evaluate_at, known_entries, names, substitute
from bayesinf.spec.expressions.printing import numbers
from bayesinf.spec.expressions.shaping import ravel, total
from bayesinf.spec.histograms import outside
from bayesinf.spec.observations.base import Draws, Observation
from bayesinf.spec.observations.picture import TAIL, Line, Median, Picture, poisson_bars
from bayesinf.spec.observations.rebinning import Merging
from bayesinf.spec.parameter import parameters_of, typical_point
from bayesinf.spec.poisson import tail_pulls

#: The units in which a number is a count: counts, photons and electrons.
_COUNTED = ("ct^1", "ph^1", "electron^1")
_NOT_NEGATIVE = "a count cannot be negative"
_PROCESS = " process"


class _Counting(Observation):
    notes = (*Observation.notes, "outside")
    #: The entries in the underflow and overflow bins of the histogram that held the data.
    outside = 0.0
    nouns = ("Bin", "Counts")

    def _numbers(self, name: str, reading: Reading) -> Any:
        if name not in ("observed", "successes", "trials", "counts"):
            return super()._numbers(name, reading)
        reading.require_counts(self._what(name))
        if name == self.data_field and (cut := sum(map(outside, reading.histograms))):
            self._set(outside=cut)
        if reading.unit and reading.unit.dimension in _COUNTED and reading.unit.scale == 1:
            return reading.values
        return super()._numbers(name, reading)

    def simulated(self, point: Mapping[str, Any], rng: Random) -> Self:
        # What was drawn is possible, and checking that would take longer than to draw it.
        return self._unchecked(**{self.data_field: as_array(self.draw(point, rng))})

    def _unchecked(self, **changes: Any) -> Self:
        new = super()._unchecked(**changes)
        if new.data is not self.data:
            vars(new).pop("outside", None)
        return new

    @property
    def _cut(self) -> str:
        return f" ({self.outside:g} in the flow bins are cut)" if self.outside else ""

    def _require_possible(self, counts: Array, name: str, expected: Expression) -> None:
        self._require(self.data_field, counts, counts >= 0, _NOT_NEGATIVE)
        known = known_entries(expected)
        valid, rule = ~(known < 0) & ~np.isinf(known), "it must be finite and >= 0"
        require(valid, known, self._what(name), rule, self.labels, ImpossibleData)
        rule = f"{name} can only be 0 there. Add a background, or leave the bin out"
        valid = (counts == 0) | (known != 0)
        require(valid, counts, self._what(self.data_field), rule, self.labels, ImpossibleData)

    def picture(self, median: Median, x: Array | None = None, bins: Any = None) -> Picture:
        counts = self.data.ravel()
        return replace(self._picture(x, counts, poisson_bars(counts), self.prediction), counts=True)

    def _draw_at(self, expression: Expression, point: Mapping[str, Any], most: float) -> Array:
        value = np.broadcast_to(evaluate_at(expression, point), self.data.shape or (1,))
        value = value.reshape(self.data.shape)
        rule = "toy data cannot be drawn from that; bound the priors or change the truth"
        self._require("the expectation", value, (value >= 0) & (value <= most), rule)
        return value


@component
class Counts(_Counting):
    """Poisson counts, expected**n exp(-expected) / Gamma(n + 1) in each bin.

    Args:
        name: Names the observation in results and errors.
        observed: A count, an array or a histogram object. Fractions are never truncated.
        expected: Their expectation, or a dict of named processes that add up to it. Where it is
            negative, the likelihood is zero.
        labels: A name for each bin.
        x: The position of each bin, for plots.
    """

    observed: Any
    expected: Operand
    x: Any = field(default=None, kw_only=True)
    # The stored form of a dict of processes. `expected` is then their sum.
    process_names: tuple[str, ...] = field(default=(), kw_only=True, metadata=ADDED)
    process_counts: tuple[Expression, ...] = field(default=(), kw_only=True, metadata=ADDED)
    # What scales each process besides sources, where a reader's interpolation hides that.
    process_factors: tuple[Expression, ...] = field(default=(), kw_only=True, metadata=ADDED)

    data_field = "observed"
    with_units = ("x",)
    counts_events = True
    wall = "the expectation is negative (give lower=0 to the priors that allow it)"

    def __post_init__(self) -> None:
        self._store_arrays("observed", "x")
        axes = vars(self).get("_met", {}).get("observed", ())
        if self.x is None and self.observed.ndim == 1 and axes and axes[0].is_binned:
            self._set(x=frozen(axes[0].keys.mean(1)))
        if isinstance(self.expected, Mapping):
            self._store_processes(self.expected)
        super().__post_init__()

    @property
    def positions(self) -> Array | None:
        axis = self.axes[0] if self.observed.ndim == len(self.axes) == 1 else None
        if self.x is None and axis and axis.is_binned and np.isfinite(axis.keys).all():
            return axis.keys.mean(1)
        return super().positions

    def _store_processes(self, processes: Mapping[Any, Any]) -> None:
        if not processes or not all(isinstance(name, str) for name in processes):
            raise SpecError(
                f"{self._what('expected')} must map the name of each process to its expectation, "
                'as in {"signal": mu * s, "ttbar": b}'
            )
        counts = []
        for name, given in processes.items():
            # Each is read as a field would be, so that its units and axes meet those of the data.
            self._set(**{(key := f"the process {name!r}"): given})
            self._store_expression(key)
            counts.append(vars(self).pop(key))
            self._require_shape(**{key: counts[-1]})
        keys = tuple(map(str, processes))
        self._set(expected=apply("add", *counts), process_names=keys, process_counts=tuple(counts))

    def check(self) -> None:
        self._require_shape(expected=self.expected, x=self.x)
        if len(self.process_names) != len(self.process_counts):
            raise SpecError(f"{self._what('expected')} must be a dict, to name its processes")
        super().check()
        self._require_possible(self.observed, "expected", self.expected)

    def with_data(self, data: Any) -> Self:
        if isinstance(data, Mapping) and "expected" in data:
            data = {"process_names": (), "process_counts": (), "process_factors": (), **data}
        return super().with_data(data)

    @property
    def processes(self) -> dict[str, Expression]:
        counts = map(self.for_each_point, self.process_counts)
        return dict(zip(self.process_names, counts, strict=True))

    def processes_scaled_by(self, parameter: str) -> list[str]:
        pairs = zip(self.process_names, self.process_factors or self.process_counts, strict=False)
        return [name for name, factor in pairs if parameter in names(factor)]

    @property
    def yields(self) -> dict[str, Expression]:
        parts = self.processes or {self.name: self.for_each_point(self.expected)}
        return {name: total(part) for name, part in parts.items()}

    @property
    def interpolated(self) -> set[str]:
        if not self.process_factors:
            return set()
        return names(self.expected).keys() - names(*self.process_factors).keys()

    @property
    def prediction(self) -> Expression:
        return self.expected

    @property
    def noise(self) -> Expression:
        return np.sqrt(self.expected)

    def pulls(self, expected: Array, error: Array) -> Array:
        return tail_pulls(self.observed.ravel(), expected)

    def as_points(self, bins: Any = None) -> "Counts":
        if (merging := Merging.into(bins, self.observed, self.positions)) is None:
            return self
        expected = merging.expectation(self.for_each_point(self.expected))
        return Counts(self.name, merging.counts(self.observed), expected)

    def pictures(self, median: Median, x: Any = None, bins: Any = None) -> list[Picture]:
        (picture,) = self._unstacked(median, x, bins)
        if not self.process_names:
            return [picture]
        # Each process goes through the same ordering, merging and scaling as their sum.
        stand_in = self.replace(expected=placeholder(_PROCESS, self.data.shape))
        outline = stand_in._unstacked(median, x, bins)[0].line.expected
        stack = [(k, substitute(outline, {_PROCESS: part})) for k, part in self.processes.items()]
        return [replace(picture, line=replace(picture.line, stack=stack))]

    def _unstacked(self, median: Median, x: Any, bins: Any) -> list[Picture]:
        if (merging := Merging.into(bins, self.observed, self.positions)) is None:
            return super().pictures(median, x, bins)
        (plain,), merged = super().pictures(median, x), self.as_points(bins)
        return [merging.picture(plain, merged.observed, merged.expected)]

    @staticmethod
    def log_poisson(counts: Expression, expected: Expression) -> Expression:
        return wall(expected < 0, poisson(counts, expected))

    def log_density(self, data: Expression) -> Expression:
        return self.log_poisson(data, self.expected)

    @property
    def natural_parameter(self) -> Expression:
        return np.log(self.expected)

    def log_likelihood_given(self, natural: Array) -> float:
        from scipy.special import gammaln, xlogy

        n, expected = self.observed, np.exp(natural)
        return float(np.sum(xlogy(n, expected) - expected - gammaln(n + 1)))

    def log_saturated(self, data: Expression) -> Expression:
        return poisson(data, data)

    def chi2(self, values: Draws) -> Array:
        # Every printed fit asks this of each channel, and building the density takes far longer.
        from scipy.special import kl_div

        expected = evaluate(self.expected + np.zeros(self.data.shape), values)
        return 2 * kl_div(self.data, expected).reshape(len(expected), -1).sum(1)

    def draw(self, point: Mapping[str, Any], rng: Random) -> Array:
        return np.asarray(rng.poisson(self._draw_at(self.expected, point, 1e18)), float)

    def toys(self, values: Draws, count: int, rng: Random) -> Array:
        # Only the expectation varies, so all the toys are one large observation.
        means = self._at_draws(self.expected, values, count)
        return Counts(self.name, np.zeros(means.shape), means).draw({}, rng)

    @property
    def best_log_likelihood(self) -> float:
        return float(total(self.log_saturated(Constant(self.data))))

    def picture(self, median: Median, x: Array | None = None, bins: Any = None) -> Picture:
        """Between the edges `bins`, each count is scaled to the width of the narrowest bin."""
        plain = super().picture(median, x)
        if bins is None and (x is not None or (bins := self._own_edges) is None):
            return plain
        edges, count = as_array(bins, "bins"), self.data.size
        if edges.shape != (count + 1,) or not (np.diff(edges) > 0).all() or np.isinf(edges).any():
            raise SpecError(
                f"for the {count} counts of {self.name!r}, bins must be {count + 1} rising edges, "
                f"or a number of bins up to {count} to merge them into"
            )
        widths = np.diff(edges)
        scale, centres = widths.min() / widths, edges[:-1] + widths / 2
        line = Line(edges, scale * ravel(self.for_each_point(self.expected)))
        labels = self.name, f"Counts / {widths.min():.3g}"
        return Picture(
            "", centres, plain.y * scale, plain.errors * scale, line, *labels, counts=True
        )

    @property
    def _own_edges(self) -> Array | None:
        """Those of a histogram or a binned spectrum, unless `x` puts the bins elsewhere."""
        axis = self.axes[0] if self.observed.ndim == len(self.axes) == 1 else None
        if axis is None or not axis.is_binned or not np.isfinite(axis.keys).all():
            return None
        lower, upper = axis.keys.T
        is_moved = self.x is not None and not np.array_equal(self.x, axis.keys.mean(1))
        is_joined = np.array_equal(lower[1:], upper[:-1]) and (lower < upper).all()
        return np.append(lower, upper[-1]) if is_joined and not is_moved else None

    def __str__(self) -> str:
        return f"{numbers(self.observed)}{self._cut} ~ Poisson({self.expected})"


@component
class Trials(_Counting):
    """Successes in trials: the binomial, or the negative binomial.

    Args:
        name: Names the observation in results and errors.
        successes: How many succeeded, as a number or an array.
        trials: Out of how many.
        probability: The chance of success in each trial.
        stop: "trials" if their number was fixed in advance, or "successes" if the run went on
            until the last success. The posterior is the same; the evidence and toys differ.
        labels: A name for each point.
        x: The position of each point, for plots.
    """

    successes: Any
    trials: Any
    probability: Operand
    stop: str = "trials"
    x: Any = field(default=None, kw_only=True)

    with_units = ("x",)
    nouns = ("Point", "Fraction of successes")
    wall = "the probability is outside 0 to 1 (bound the priors that allow it)"

    @property
    def data_field(self) -> str:  # type: ignore[override]
        return "trials" if self.stop == "successes" else "successes"

    def __post_init__(self) -> None:
        check_choice(self.stop, self._what("stop"), ("trials", "successes"))
        for name in ("successes", "trials"):
            if getattr(self, name) is None:
                raise SpecError(f"{self._what(name)} must be a number or an array, not None")
        self._store_arrays("successes", "trials", "x")
        super().__post_init__()

    def check(self) -> None:
        k, n, p = self.successes, self.trials, self.probability
        self._require_shape(successes=k, trials=n, probability=p, x=self.x)
        super().check()
        self._require("trials", n, np.isfinite(n) & (n >= 0), "it must be finite and >= 0")
        self._require("successes", k, k >= 0, _NOT_NEGATIVE)
        self._require("successes", k, k <= n, "it cannot exceed the number of trials")
        if self.stop == "successes":
            self._require("successes", k, k > 0, "a run that stops on a success has at least one")
        self._require_possible(k, "probability", p)
        self._require_possible(n - k, "1 - probability", 1 - p)

    @property
    def prediction(self) -> Expression:
        if self.stop == "successes":
            return self.successes / self.probability
        return self.trials * self.probability

    @property
    def noise(self) -> Expression:
        variance = self.prediction * (1 - self.probability)
        return np.sqrt(variance / self.probability if self.stop == "successes" else variance)

    def log_density(self, data: Expression) -> Expression:
        k = Constant(self.successes) if self.stop == "successes" else data
        n = data if self.stop == "successes" else Constant(self.trials)
        p = self.probability
        # Two Poisson counts, given their sum. This keeps its digits for any number of trials.
        binomial = poisson(k, n * p) + poisson(n - k, n * (1 - p)) - poisson(n, n)
        density = binomial + np.log(k / n) if self.stop == "successes" else binomial
        return wall((p < 0) | (p > 1), density)

    def log_saturated(self, data: Expression) -> Expression:
        k, n = (self.successes, data) if self.stop == "successes" else (data, self.trials)
        k, n = as_expression(k), as_expression(n)
        binomial = poisson(k, k) + poisson(n - k, n - k) - poisson(n, n)
        return binomial + np.log(k / n) if self.stop == "successes" else binomial

    def points(self) -> list[tuple[Any, ...]]:
        pairs = np.broadcast_arrays(self.successes, self.trials)
        return [(f"Trials stopped on {self.stop}", *(part.ravel() for part in pairs))]

    def draw(self, point: Mapping[str, Any], rng: Random) -> Array:
        p = self._draw_at(self.probability, point, 1)
        if self.stop == "successes":
            return np.asarray(self.successes + rng.negative_binomial(self.successes, p), float)
        self._require("trials", self.trials, self.trials % 1 == 0, "toys need a whole number")
        return np.asarray(rng.binomial(self.trials.astype(np.int64), p), float)

    def picture(self, median: Median, x: Array | None = None, bins: Any = None) -> Picture:
        """As fractions, with Clopper and Pearson's intervals."""
        from scipy.special import betaincinv

        k, n = (part.ravel() for part in np.broadcast_arrays(self.successes, self.trials))
        lower = np.nan_to_num(betaincinv(k, n - k + 1, TAIL))
        upper = np.nan_to_num(betaincinv(k + 1, n - k, 1 - TAIL), nan=1)
        y = np.divide(k, n, out=np.full(len(k), np.nan), where=n > 0)
        found = self._picture(x, y, np.abs([lower, upper] - y), self.probability)
        return replace(found, pull_sign=-1 if self.stop == "successes" else 1)

    def __str__(self) -> str:
        family = "NegativeBinomial" if self.stop == "successes" else "Binomial"
        counts = f"{numbers(self.successes)} of {numbers(self.trials)}"
        return f"{counts}{self._cut} ~ {family}({self.probability})"


@component
class Categories(_Counting):
    """A fixed number of events sorted into categories: the multinomial.

    Args:
        name: Names the observation in results and errors.
        counts: The count in each category, along the last axis.
        probabilities: The chance of each. They must add up to 1 for all parameter values.
        labels: A name for each category.
    """

    counts: Any
    probabilities: Operand

    data_field = "counts"
    wall = "a probability is negative (bound the priors that allow it)"

    def __post_init__(self) -> None:
        self._store_arrays("counts")
        super().__post_init__()

    def check(self) -> None:
        if self.counts.ndim == 0 or self.probabilities.ndim == 0:
            raise SpecError(self._what("it needs a count and a probability for each category"))
        self._require_shape(probabilities=self.probabilities)
        super().check()
        self._require_possible(self.counts, "probabilities", self.probabilities)
        point = typical_point(parameters_of(self.probabilities))
        summed = evaluate_at(total(self.probabilities, -1), point)
        rule = "it must be 1 for all parameter values; divide them by their sum"
        self._require("the sum of probabilities", summed, ~(abs(summed - 1) > 1e-6), rule)

    @property
    def prediction(self) -> Expression:
        return self.counts.sum(-1, keepdims=True) * self.probabilities

    @property
    def noise(self) -> Expression:
        return np.sqrt(self.prediction * (1 - self.probabilities))

    def log_density(self, data: Expression) -> Expression:
        p, n = self.probabilities, total(data, -1, keepdims=True)
        terms = wall(p < 0, poisson(data, n * p))
        # Poisson counts given their sum, which is n if the probabilities add up to 1.
        given_sum = poisson(n, n * total(p, -1, keepdims=True))
        return total(terms, -1) - total(given_sum, -1)

    def log_saturated(self, data: Expression) -> Expression:
        return poisson(data, data)

    def draw(self, point: Mapping[str, Any], rng: Random) -> Array:
        p = self._draw_at(self.probabilities, point, 1)
        n = np.rint(self.counts.sum(-1)).astype(np.int64)
        return np.asarray(rng.multinomial(n, p / p.sum(-1, keepdims=True)), float)

    def __str__(self) -> str:
        return f"{numbers(self.counts)}{self._cut} ~ Multinomial({self.probabilities})"
