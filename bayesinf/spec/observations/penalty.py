"""A factor of the prior, which a model holds beside its observations."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Random
from bayesinf.spec.component import component
from bayesinf.spec.expressions.expression import Expression, Operand
from bayesinf.spec.observations.base import Draws, Likelihood, Statistic


@component
class Penalty(Likelihood):
    """A factor of the prior that ties parameters together, such as the smoothness of a spectrum.

    It is not normalised, so the model has no evidence, but it cancels in odds if both hypotheses
    have it. If its strength is fitted, it must hold the normaliser's dependence on that.

    Args:
        name: Names it in the printed model and in errors.
        log_density: An expression for its logarithm. An array is summed.
    """

    wall = "its density is zero"
    is_prior = True

    def __init__(self, name: str, log_density: Operand) -> None:
        self._set(name=name, labels=None, log_likelihood=log_density)
        self.__post_init__()

    def _what(self, argument: str) -> str:
        return super()._what(argument.replace("log_likelihood", "log_density"))

    @property
    def data(self) -> Array:
        return np.zeros(0)

    def with_data(self, data: Any) -> Self:
        raise SpecError(f"Penalty {self.name!r} is a part of the prior, and has no data")

    def points(self) -> list[tuple[Any, ...]]:
        return []

    @property
    def toy_inputs(self) -> tuple[Expression, ...]:
        return ()

    def require_simulable(self) -> None:
        """Toys redraw the data and never a prior, so it stays as it is."""

    def simulated(self, point: Mapping[str, Any], rng: Random) -> Self:
        return self

    def at_expectation(self, point: Mapping[str, Any]) -> Self:
        return self

    def resampled(self, rng: Random) -> Self:
        return self

    def excess(self, values: Draws, count: int, statistic: Statistic | None, rng: Random) -> Array:
        return np.zeros(count)

    def __str__(self) -> str:
        return f"ln p = {self.log_likelihood}"
