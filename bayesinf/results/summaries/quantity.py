"""A parameter or an expression at the points of a fit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.inference.sample import Ranked, Sample
from bayesinf.inference.samplers import mixing
from bayesinf.inference.smoothing import Smoothed
from bayesinf.results.estimate import estimates
from bayesinf.results.naming import as_list
from bayesinf.results.solution import Solution
from bayesinf.results.summaries.cuts import Cut, in_emptiest_arc, opposite_mean
from bayesinf.results.summaries.moments import missing_moments
from bayesinf.spec.arrays import Array, Shape, frozen, locate
from bayesinf.spec.circles import Circle, circle_of
from bayesinf.spec.distributions.base import Distribution
from bayesinf.spec.distributions.discrete import Discrete
from bayesinf.spec.expressions.expression import Constant, Expression
from bayesinf.spec.expressions.graph import evaluate, names
from bayesinf.spec.parameter import Parameter

type Pair = tuple[float, float]
# So many quantities of a fit, and sorted elements of a quantity, are kept; more would fill memory.
_MOST_KEPT = 64
# A quantity may be undefined in this share of the posterior.
_NEGLIGIBLE = 1e-9
# A quantity counts as discrete if it takes at most this many values, each this often on average.
_MOST_VALUES, _REPEATS = 200, 20


class Quantity:
    """An expression with its values in a weighted sample. Elements are counted as if it were flat.

    The values of an angle run upwards from a cut in the posterior, and so past that of its prior.

    Attributes:
        title: What a figure calls its distribution.
        shares: The probability of each value of a discrete quantity, once they are known.
        are_shares_final: Whether the rare ones among them have had their own fits.
        far_samples: The samples that far tails have called for, by the element and the question.
    """

    def __init__(
        self, solution: Solution, expression: Expression, title: str = "Posterior"
    ) -> None:
        self.solution, self.expression, self.title = solution, expression, title
        self.sample: Sample = solution.posterior.sample
        self.shares: dict[float, Any] = {}
        self.are_shares_final = False
        self.far_samples: dict[Any, Any] = {}
        self._ranks: dict[int, Ranked] = {}
        self._opened: dict[float, Quantity] = {}

    @property
    def name(self) -> str:
        return str(self.expression)

    @property
    def _source(self) -> Expression:
        """The vector that this is taken from, or else the expression itself."""
        node = self.expression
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
        return self.expression.shape

    def __getitem__(self, index: Any) -> Quantity:
        return Quantity(self.solution, self.expression[index], self.title)

    def __iter__(self) -> Iterator[Quantity]:
        return (Quantity(self.solution, element, self.title) for element in self.expression)

    def _at(self, values: Any) -> Array:
        found = np.broadcast_to(evaluate(self.expression, values), (values.count, *self.shape))
        return found.reshape(values.count, -1)

    @cached_property
    def circle(self) -> Circle | None:
        return circle_of(self.expression)

    @cached_property
    def cuts(self) -> list[Cut]:
        """For an angle, the cut of each element."""
        circle = self.circle
        return [opposite_mean(self.sample, v, circle) for v in self.evaluated.T] if circle else []

    def unrolled(self, values: Array, element: Any = slice(None)) -> Array:
        """Values of some elements, which for an angle are put on the turn above its cut."""
        if not self.circle:
            return values
        places = np.array([cut.place for cut in self.cuts])[element]
        return values - self.circle.period * np.floor((values - places) / self.circle.period)

    def cut_at(self, cuts: list[Cut]) -> Quantity:
        """The same angle with other cuts."""
        other = copy(self)
        vars(other).pop("values", None)
        vars(other).update(cuts=cuts, far_samples={}, _ranks={}, _opened={})
        return other

    def in_sample(self, sample: Sample, values: Array) -> Quantity:
        """The same single number, with its values in another sample."""
        other = self.cut_at(self.cuts)
        vars(other).update(sample=sample, values=values[:, None])
        return other

    def opened(self, share: float) -> Quantity:
        """For an angle, the same one cut in the longest arc that holds this probability."""
        if self.circle and share not in self._opened:
            ranks, period = map(self.ranked, range(self.expression.size)), self.circle.period
            self._opened[share] = self.cut_at([in_emptiest_arc(r, period, share) for r in ranks])
        return self._opened.get(share, self)

    @cached_property
    def values(self) -> Array:
        """One row for each point of the sample, and one column for each element."""
        return self.unrolled(self.evaluated)

    @cached_property
    def evaluated(self) -> Array:
        """The values as the expression gives them."""
        values = self._at(self.solution.sample_values)
        if (undefined := ~np.isfinite(values)).any():
            shares = self.sample.weights @ undefined
            if shares.max() > _NEGLIGIBLE:
                raise SpecError(
                    f"{self.name}{locate(int(shares.argmax()), self.shape)} is NaN or infinite in "
                    f"{100 * shares.max():.2g} % of the posterior; check its roots and logarithms"
                )
            values = np.where(undefined, values[self.sample.weights.argmax()], values)
        return values

    @property
    def draws(self) -> Array:
        """Equally weighted draws along the first axis, aligned between the marginals of a fit."""
        return self._as_draws(self._at(self.solution.draw_values))

    def _as_draws(self, values: Array) -> Array:
        values = self.circle.wrapped(values) if self.circle else np.array(values)
        return frozen(values.reshape(-1, *self.shape))

    def each(self, compute: Callable[[int], Pair]) -> Any:
        """Estimates of this shape, from the value and the error of each element."""
        return estimates([compute(i) for i in range(self.expression.size)], self.shape)

    def ranked(self, element: int) -> Ranked:
        if element not in self._ranks:
            if len(self._ranks) > _MOST_KEPT:
                self._ranks.clear()
            self._ranks[element] = Ranked(self.sample, self.values[:, element])
        return self._ranks[element]

    def support(self, element: int) -> Pair:
        ends = [-np.inf, np.inf]
        node, position = self._source, element
        if node is not self.expression:
            position = np.asarray(self.expression.children[1]).flat[element]
        if isinstance(node, Parameter) and not self.circle:
            for side, end in enumerate(node.prior.support):
                if isinstance(end, Constant):
                    ends[side] = np.broadcast_to(end.value, node.shape).flat[position]
        return ends[0], ends[1]

    def smoothed(self, element: int) -> Smoothed:
        return Smoothed(self.ranked(element), self.support(element))

    @cached_property
    def missing(self) -> Array:
        """For each element, whether its mean (first row) and its variance do not exist."""
        return missing_moments(self.solution, self.expression, self.values)

    @cached_property
    def ess(self) -> Any:
        """The number of independent draws that the sample is worth."""
        sample, posterior = self.sample, self.solution.posterior
        sizes = np.full(self.expression.size, 1 / (sample.weights @ sample.weights))
        if posterior.is_correlated:
            values = self.unrolled(self._at(self.solution.draw_values))
            values = values.T.reshape(-1, *posterior.draws.shape[:2])
            chained = mixing.statistics(values)[1]
            chained = np.where(np.isnan(chained), sizes, chained)
            sizes = np.minimum(chained, sizes) if sample.log_weights.any() else chained
        return frozen(sizes.reshape(self.shape)) if self.shape else float(sizes[0])

    @property
    def own_parameter(self) -> Parameter | None:
        return self.expression if isinstance(self.expression, Parameter) else None

    @property
    def own_prior(self) -> Distribution | None:
        """The prior of a single number, if it stands by itself."""
        parameter = self._source
        if not isinstance(parameter, Parameter) or not parameter.prior.is_numeric:
            return None
        return None if parameter.prior.value_shape else parameter.prior

    @property
    def is_discrete(self) -> bool:
        parameters = [self.solution.model.parameters[name] for name in names(self.expression)]
        if all(isinstance(parameter.prior, Discrete) for parameter in parameters):
            return True
        return len(np.unique(self.values[:, 0])) <= min(_MOST_VALUES, len(self.values) // _REPEATS)

    @cached_property
    def conditionals(self) -> Expression | None:
        """For a parameter that was summed out, its probabilities given all the others."""
        steps = self.solution.plan.removed if self.own_parameter is not None else ()
        return {k: v for step in steps for k, v in (step.conditionals or {}).items()}.get(self.name)

    def need_scalar(self, what: str) -> None:
        if self.shape:
            raise SpecError(f"{what} is for a single number; pick an element of {self.name} first")


def quantity_of(solution: Solution, wanted: Any) -> Quantity:
    """The quantity of a name or an expression."""
    expression, kept = solution.resolve(wanted), solution.quantities
    if expression.digest not in kept:
        if len(kept) > _MOST_KEPT:
            kept.clear()
        kept[expression.digest] = Quantity(solution.sized_for([expression]), expression)
    return kept[expression.digest]


def quantities_of(solution: Solution, wanted: Any) -> list[Quantity]:
    """Of one name or expression, or of a list of them; all at the same points."""
    expressions = [solution.resolve(each) for each in as_list(wanted)]
    solution = solution.sized_for(expressions)
    return [quantity_of(solution, expression) for expression in expressions]
