"""The posterior of one quantity, with all the other parameters integrated out."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesinf.errors import ConvergenceError, ImproperError, SpecError
from bayesinf.inference.convergence import standardised
from bayesinf.inference.sample import Ranked, Sample
from bayesinf.inference.smoothing import Smoothed
from bayesinf.report.rounding import Rounded
from bayesinf.results import display
from bayesinf.results.estimate import ONE_SIGMA, check_level, estimates, level_of
from bayesinf.results.moments import missing_moments
from bayesinf.spec.arrays import Array, Shape, as_array, frozen, locate, require
from bayesinf.spec.distributions.base import Distribution
from bayesinf.spec.distributions.discrete import Discrete, as_key
from bayesinf.spec.expressions.expression import Constant, Expression
from bayesinf.spec.expressions.graph import evaluate, names
from bayesinf.spec.parameter import Parameter

if TYPE_CHECKING:
    from bayesinf.results.fit import Fit

type Pair = tuple[float, float]
# A quantile needs this many points beyond it.
_FEWEST_BEYOND = 8


class Marginal:
    """What a fit says of a parameter or an expression.

    Each number is a float that also has `mc_error`. For a vector, each is an array.
    """

    _what = "Posterior"

    def __init__(self, fit: Fit, expression: Expression) -> None:
        self._fit, self._expression = fit, expression
        self._sample: Sample = fit.posterior.sample
        self._ranks: dict[int, Ranked] = {}

    @property
    def name(self) -> str:
        return str(self._expression)

    @property
    def _source(self) -> Expression:
        """The vector that this is taken from, or else the expression itself."""
        node = self._expression
        return node.children[0] if node.op == "take" and node.children[0].ndim == 1 else node

    @property
    def unit(self) -> str:
        return getattr(self._source, "unit", "")

    @property
    def label(self) -> str:
        label = getattr(self._source, "label", "")
        return label + self.name.removeprefix(str(self._source)) if label else self.name

    @property
    def shape(self) -> Shape:
        return self._expression.shape

    def __getitem__(self, index: Any) -> Marginal:
        return Marginal(self._fit, self._expression[index])

    def __iter__(self) -> Any:
        return (Marginal(self._fit, element) for element in self._expression)

    def _at(self, values: Any) -> Array:
        found = np.broadcast_to(evaluate(self._expression, values), (values.count, *self.shape))
        return found.reshape(values.count, -1)

    @cached_property
    def _values(self) -> Array:
        values = self._at(self._fit.sample_values)
        if (undefined := ~np.isfinite(values)).any():
            shares = self._sample.weights @ undefined
            if shares.max() > 1e-9:
                raise SpecError(
                    f"{self.name}{locate(int(shares.argmax()), self.shape)} is NaN or infinite in "
                    f"{100 * shares.max():.2g} % of the posterior; check its roots and logarithms"
                )
            values = np.where(undefined, values[self._sample.weights.argmax()], values)
        return values

    @property
    def draws(self) -> Array:
        """Equally weighted draws along the first axis, aligned between the marginals of a fit."""
        return frozen(np.array(self._at(self._fit.draw_values)).reshape(-1, *self.shape))

    def _each(self, compute: Callable[[int], Pair]) -> Any:
        return estimates([compute(i) for i in range(self._expression.size)], self.shape)

    def _ranked(self, element: int) -> Ranked:
        if element not in self._ranks:
            if len(self._ranks) > 64:
                self._ranks.clear()
            self._ranks[element] = Ranked(self._sample, self._values[:, element])
        return self._ranks[element]

    def _support(self, element: int) -> Pair:
        ends = [-np.inf, np.inf]
        node, position = self._source, element
        if node is not self._expression:
            position = np.asarray(self._expression.children[1]).flat[element]
        if isinstance(node, Parameter):
            for side, end in enumerate(node.prior.support):
                if isinstance(end, Constant):
                    ends[side] = np.broadcast_to(end.value, node.shape).flat[position]
        return ends[0], ends[1]

    def _smoothed(self, element: int) -> Smoothed:
        return Smoothed(self._ranked(element), self._support(element))

    @cached_property
    def _missing(self) -> Array:
        return missing_moments(self._fit, self._expression, self._values)

    def _moment(self, order: int, element: int) -> Pair:
        """The mean or the standard deviation of one element, or NaN if it does not exist."""
        if self._missing[order - 1, element]:
            return np.nan, np.nan
        values = self._values[:, element]
        if self._conditionals is not None:
            return self._exact_moment(order, element)
        mean, error = self._sample.mean(values)
        if order == 1:
            return mean, error
        if (scale := np.abs(values - mean).max()) == 0:
            return 0.0, 0.0
        variance, error = self._sample.mean(((values - mean) / scale) ** 2)
        return scale * np.sqrt(variance), scale * error / (2 * np.sqrt(variance))

    def _exact_moment(self, order: int, element: int) -> Pair:
        """Of a discrete parameter, whose rare values may be in no draw."""
        values, shares = np.array(list(self._probabilities), float), self._probabilities.values()
        p, errors = np.array(
            [(np.ravel(s)[element], np.ravel(s.mc_error)[element]) for s in shares]
        ).T
        mean = p @ values
        variance = p @ (squares := (values - mean) ** 2)
        # The probabilities add up to 1, so their errors are correlated. This bounds the sum.
        if order == 1:
            return mean, errors @ np.abs(values - values[p.argmax()])
        error = errors @ np.abs(squares - squares[p.argmax()])
        return np.sqrt(variance), np.sqrt(variance + error) - np.sqrt(variance)

    def _existing_moment(self, order: int) -> Any:
        if (missing := self._missing[order - 1]).any():
            raise ImproperError(
                f"{self.name}{locate(int(missing.argmax()), self.shape)} has no "
                f"{('mean', 'standard deviation')[order - 1]}: its posterior falls off too slowly. "
                "Quote the median and an interval, or bound the priors"
            )
        return self._each(lambda i: self._moment(order, i))

    @property
    def mean(self) -> Any:
        """Raises an ImproperError if the tail is too heavy for it to exist."""
        return self._existing_moment(1)

    @property
    def std(self) -> Any:
        """The standard deviation. Raises an ImproperError if it does not exist."""
        return self._existing_moment(2)

    @property
    def median(self) -> Any:
        return self.quantile(0.5)

    @property
    def mode(self) -> Any:
        """The peak of the marginal density, which may be at a bound."""
        return self._each(lambda i: self._ranked(i).heaviest_atom() or self._smoothed(i).mode())

    def quantile(self, q: Any) -> Any:
        """The value below which lies the probability `q`. A list of them gives an array."""
        if np.ndim(q):
            found = [self.quantile(level) for level in np.ravel(q).tolist()]
            pairs = [zip(np.ravel(f), np.ravel(f.mc_error), strict=True) for f in found]
            return estimates([p for each in pairs for p in each], (*np.shape(q), *self.shape))
        level = check_level(q, "q")

        def compute(element: int) -> Pair:
            ranked = self._ranked(element)
            if not ranked.levels[_FEWEST_BEYOND] < level < ranked.levels[-_FEWEST_BEYOND]:
                raise ConvergenceError(
                    f"the {level:.6g} quantile of {self.name} lies beyond the sample; fit again "
                    f"with ess={int(20 / min(level, 1 - level))}",
                    self._fit,
                )
            return ranked.quantile(level)

        return self._each(compute)

    def interval(self, level: float = ONE_SIGMA, kind: str = "central") -> tuple[Any, Any]:
        """The "central" interval, with equal tails, or the "shortest" one."""
        level = check_level(level)
        if kind == "central":
            return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)
        if kind != "shortest":
            raise SpecError(f"kind is {kind!r}, but it must be 'central' or 'shortest'")
        ends = [
            ranked.shortest_of_atoms(level)
            if (ranked := self._ranked(i)).heaviest_atom()
            else self._smoothed(i).shortest(level)
            for i in range(self._expression.size)
        ]
        return self._each(lambda i: ends[i][0]), self._each(lambda i: ends[i][1])

    def regions(self, level: float = ONE_SIGMA) -> list[tuple[Any, Any]]:
        """The pieces of the shortest region, in order. A posterior with one peak has one."""
        level = check_level(level)
        self._need_scalar("regions")
        ranked = self._ranked(0)
        pieces = (
            ranked.regions_of_atoms(level)
            if ranked.heaviest_atom()
            else self._smoothed(0).regions(level)
        )
        return [(estimates([lower], ()), estimates([upper], ())) for lower, upper in pieces]

    def upper_limit(self, level: float = 0.95) -> Any:
        return self.quantile(check_level(level))

    def lower_limit(self, level: float = 0.95) -> Any:
        return self.quantile(1 - check_level(level))

    def probability(self, above: Any = None, below: Any = None) -> Any:
        """The probability of lying strictly above one value, below another, or between the two."""
        if above is None and below is None:
            raise SpecError("probability needs above=, below= or both")
        low, high = (
            self._threshold(name, default if given is None else given)
            for name, given, default in (("above", above, -np.inf), ("below", below, np.inf))
        )
        require(low <= high, low, "above", "it cannot exceed below; add the two tails instead")

        def compute(i: int) -> Pair:
            inside = (self._values[:, i] > low[i]) & (self._values[:, i] < high[i])
            share, error = self._sample.mean(inside.astype(float))
            lower, upper = self._support(i)
            certain = high[i] <= lower or low[i] >= upper or (low[i] <= lower and high[i] >= upper)
            if not certain and (inside.all() or not inside.any()):
                error = 1 / len(inside)  # With no point on one side, the batches cannot scatter.
            return float(np.clip(share, 0, 1)), error

        return self._each(compute)

    def _threshold(self, name: str, given: Any) -> Array:
        value = as_array(given, name)
        require(~np.isnan(value), value, name, "it must be a number")
        if value.shape not in ((), self.shape):
            raise SpecError(f"{name} has shape {value.shape}, but {self.name} has {self.shape}")
        return np.broadcast_to(value, self.shape).ravel()

    @cached_property
    def ess(self) -> Any:
        """The number of independent draws that the sample is worth."""
        sample, posterior = self._sample, self._fit.posterior
        sizes = np.full(self._expression.size, 1 / (sample.weights @ sample.weights))
        if not posterior.weighted:
            values = np.moveaxis(
                standardised(
                    self._at(self._fit.draw_values).reshape(*posterior.draws.shape[:2], -1)
                ),
                2,
                0,
            )
            moves = values.any((1, 2))
            if moves.any():
                from arviz_stats.base import array_stats

                chained = array_stats.ess(values[moves], method="bulk")
                sizes[moves] = (
                    np.minimum(chained, sizes[moves]) if sample.log_weights.any() else chained
                )
        return frozen(sizes.reshape(self.shape)) if self.shape else float(sizes[0])

    @property
    def _own_parameter(self) -> Parameter | None:
        return self._expression if isinstance(self._expression, Parameter) else None

    @property
    def _own_prior(self) -> Distribution | None:
        """The prior of a single number, if it stands by itself."""
        parameter = self._source
        if not isinstance(parameter, Parameter) or not parameter.prior.is_numeric:
            return None
        return None if parameter.prior.value_shape else parameter.prior

    @property
    def is_discrete(self) -> bool:
        parameters = [self._fit.model.parameters[name] for name in names(self._expression)]
        if all(isinstance(parameter.prior, Discrete) for parameter in parameters):
            return True
        return len(np.unique(self._values[:, 0])) <= min(200, len(self._values) // 20)

    @cached_property
    def _conditionals(self) -> Expression | None:
        """For a parameter that was summed out, its probabilities given all the others."""
        steps = self._fit.plan.removed if self._own_parameter is not None else ()
        return {k: v for step in steps for k, v in (step.conditionals or {}).items()}.get(self.name)

    @cached_property
    def _probabilities(self) -> dict[float, Any]:
        from bayesinf.results.predictions import posterior_mean

        if not self.is_discrete:
            raise SpecError(f"{self.name} is continuous; ask for .probability(above=, below=)")
        if (table := self._conditionals) is not None:
            # Averaging the exact conditionals is far more precise than counting draws.
            found = posterior_mean(self._fit, table.reshape(-1, *self.shape), resolved=True)
            values = self._fit.model.parameters[self.name].prior.arguments["values"]
            return {as_key(value): found[i] for i, value in enumerate(values)}

        def share(value: float) -> Any:
            return self._each(lambda i: self._sample.mean(1.0 * (self._values[:, i] == value)))

        return {as_key(value): share(value) for value in np.unique(self._values)}

    @property
    def probabilities(self) -> dict[float, Any]:
        """For a discrete quantity, the probability of each value."""
        return dict(self._probabilities)

    def likelihood(self, values: Any, log: bool = False) -> Any:
        """p(data | this parameter) at these values, with all the others integrated out.

        It is free of the parameter's own prior, and the values may lie outside it.
        """
        from bayesinf.results import likelihoods

        return likelihoods.curve(self, values, log)

    def as_prior(self) -> Any:
        """This posterior as a distribution, to be the prior of the next analysis."""
        from bayesinf.results import likelihoods

        self._need_scalar("as_prior")
        return likelihoods.as_prior(self)

    def plot(
        self,
        ax: Any = None,
        level: float | None = None,
        kind: str = "central",
        label: str | None = None,
        prior: bool = True,
    ) -> Any:
        """The posterior with its prior, as a matplotlib figure. A vector shows each interval.

        Args:
            ax: The axes to draw on. Several marginals can share them.
            level: The probability to shade: by default 68.27 %, or 95 % for a limit.
            kind: A "central" or "shortest" interval, or an "upper" or "lower" limit.
            label: Names the posterior in the legend.
            prior: Whether to show the prior.
        """
        from bayesinf.results.plots import marginals

        return marginals.marginal(self, ax, level, kind, label, prior)

    def latex(self, level: float | None = None, kind: str = "central") -> str:
        """The median with its "central" interval, or an "upper" or "lower" limit, in LaTeX.

        It is for text mode, and rounded by the Particle Data Group's rule. A vector gives a table.
        """
        if kind not in ("central", "upper", "lower"):
            raise SpecError(f"kind is {kind!r}, but it must be 'central', 'upper' or 'lower'")
        if self.shape and level is None and kind == "central":
            return display.table_latex([self])
        self._need_scalar("latex, with a level or a kind,")
        return display.marginal_latex(self, level_of(kind, level), kind)

    def _repr_html_(self) -> str:
        return display.marginal_html(self)

    def _need_scalar(self, what: str) -> None:
        if self.shape:
            raise SpecError(f"{what} is for a single number; pick an element of {self.name} first")

    def _rounded(self, element: int, level: float = ONE_SIGMA) -> Rounded:
        lower, median, upper = self._ranked(element).value_at(
            (1 + level * np.array([-1, 0, 1])) / 2
        )
        return Rounded.of(median, upper - median, median - lower)

    def __repr__(self) -> str:
        shown = [str(self._rounded(i)) for i in range(min(self._expression.size, 8))]
        values = ", ".join(shown + ["..."] * (self._expression.size > 8))
        return f"{self.name} = {f'[{values}]' if self.shape else values} {self.unit}".rstrip()
