"""Poisson counts."""

from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any, Self

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Random, as_array, frozen
from bayesinf.spec.component import ADDED, component
from bayesinf.spec.densities import poisson, wall
from bayesinf.spec.expressions.expression import (
    Constant,
    Expression,
    Operand,
    apply,
    placeholder,
)
from bayesinf.spec.expressions.graph import evaluate, names, substitute
from bayesinf.spec.expressions.printing import numbers
from bayesinf.spec.expressions.shaping import ravel, total
from bayesinf.spec.observations.base import Draws
from bayesinf.spec.observations.counting import Counting
from bayesinf.spec.observations.picture import Line, Median, Picture
from bayesinf.spec.observations.rebinning import Merging
from bayesinf.spec.poisson import tail_pulls

#: The placeholder for one process. No parameter's name can begin with a space.
_PROCESS = " process"
#: NumPy draws Poisson counts as 64-bit integers, which a mean much above this would overflow.
_LARGEST_MEAN = 1e18


@component
class Counts(Counting):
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
    # From a datacard: the strengths and other factors of each process. They cannot be told from
    # `process_counts`, which the reader computes for many processes at once.
    process_factors: tuple[Expression, ...] = field(default=(), kw_only=True, metadata=ADDED)

    data_field = "observed"
    count_fields = ("observed",)
    with_units = ("x",)
    counts_events = True
    wall = "the expectation is negative (give lower=0 to the priors that allow it)"

    def __post_init__(self) -> None:
        self._store_arrays("observed", "x")
        axes = vars(self).get("_axes_by_field", {}).get("observed", ())
        if self.x is None and self.observed.ndim == 1 and axes and axes[0].is_binned:
            self._set(x=frozen(axes[0].keys.mean(1)))
        if isinstance(self.expected, Mapping):
            self._store_processes(self.expected)
        super().__post_init__()

    @property
    def _bins(self) -> Array | None:
        """The two edges of each bin, if the counts are a list of finite bins."""
        axis = self.axes[0] if self.observed.ndim == len(self.axes) == 1 else None
        return axis.keys if axis and axis.is_binned and np.isfinite(axis.keys).all() else None

    @property
    def positions(self) -> Array | None:
        if self.x is None and (bins := self._bins) is not None:
            return bins.mean(1)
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
            key = f"the process {name!r}"
            counts.append(self._stored(self._store_expression, key, given))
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
        # Every printed fit needs this for each channel, and building the density would be slow.
        from scipy.special import kl_div

        expected = evaluate(self.expected + np.zeros(self.data.shape), values)
        return 2 * kl_div(self.data, expected).reshape(len(expected), -1).sum(1)

    def draw(self, point: Mapping[str, Any], rng: Random) -> Array:
        return np.asarray(
            rng.poisson(self._mean_of_toy(self.expected, point, _LARGEST_MEAN)), float
        )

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
        if (bins := self._bins) is None:
            return None
        lower, upper = bins.T
        is_moved = self.x is not None and not np.array_equal(self.x, bins.mean(1))
        is_joined = np.array_equal(lower[1:], upper[:-1]) and (lower < upper).all()
        return np.append(lower, upper[-1]) if is_joined and not is_moved else None

    def __str__(self) -> str:
        return f"{numbers(self.observed)}{self._flow_note} ~ Poisson({self.expected})"
