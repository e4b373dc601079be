"""Events sorted into categories."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Random
from bayesinf.spec.component import component
from bayesinf.spec.densities import poisson, wall
from bayesinf.spec.expressions.expression import (
    Expression,
    Operand,
)
from bayesinf.spec.expressions.graph import evaluate_at
from bayesinf.spec.expressions.printing import numbers
from bayesinf.spec.expressions.shaping import total
from bayesinf.spec.observations.counting import Counting
from bayesinf.spec.parameter import parameters_of, typical_point

#: The probabilities may miss a sum of 1 by this much, which allows for rounding.
_SUM_TOLERANCE = 1e-6


@component
class Categories(Counting):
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
    count_fields = ("counts",)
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
        self._require("the sum of probabilities", summed, ~(abs(summed - 1) > _SUM_TOLERANCE), rule)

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
        p = self._mean_of_toy(self.probabilities, point, 1)
        n = np.rint(self.counts.sum(-1)).astype(np.int64)
        return np.asarray(rng.multinomial(n, p / p.sum(-1, keepdims=True)), float)

    def __str__(self) -> str:
        return f"{numbers(self.counts)}{self._flow_note} ~ Multinomial({self.probabilities})"
