"""Whether the model could have made the data: the posterior predictive check."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesinf.arguments import check_function
from bayesinf.errors import SpecError
from bayesinf.inference.sample import BATCHES, batch_error
from bayesinf.results.estimate import Estimate
from bayesinf.results.solution import Solution
from bayesinf.results.summaries.maxima import best_log_likelihood
from bayesinf.spec.arrays import Array
from bayesinf.spec.distributions.flat import Flat, LogUniform, Uniform
from bayesinf.spec.expressions.graph import names
from bayesinf.spec.observations.base import Observation, Statistic

_TOYS = 2000
_MOST_NUMBERS = 4_000_000


@dataclass(frozen=True, repr=False)
class Goodness:
    """The outcome of a posterior predictive check.

    Attributes:
        p_value: How often toy data fit worse than the real data. It is conservative: for a right
            model it lies nearer to 1/2 than a uniform number would.
    """

    p_value: Estimate
    _solution: Solution

    @cached_property
    def _saturated(self) -> float | None:
        parts = [o.best_log_likelihood for o in self._solution.model.observations.values()]
        return None if None in parts else sum(part or 0 for part in parts)

    @cached_property
    def chi2(self) -> float | None:
        """The least chi-squared or deviance, with the pulls. None unless all errors are fixed
        normal ones or Poisson."""
        if self._saturated is None:
            return None
        return max(2 * (self._saturated - best_log_likelihood(self._solution)), 0.0)

    @property
    def dof(self) -> int | None:
        """The points, less the parameters that no prior constrains."""
        if self._saturated is None:
            return None
        model = self._solution.model
        free = [
            p
            for p in model.parameters.values()
            if isinstance(p.prior, Flat | Uniform | LogUniform) or p.prior.peak is None
        ]
        return sum(o.data.size for o in model.observations.values()) - sum(p.size for p in free)

    def __repr__(self) -> str:
        return f"Goodness of fit: p = {self.p_value:.3f} ± {self.p_value.mc_error:.3f}"


def goodness_of_fit(solution: Solution, statistic: Statistic | None) -> Goodness:
    if statistic is not None:
        check_function(statistic, "statistic", "data", "prediction")
    rng = np.random.default_rng([solution.seed, 3])
    sizes = [o.data.size for o in solution.model.observations.values() if o.is_ordered]
    largest = max(sizes, default=1)
    points = solution.posterior.few_draws(_TOYS if largest < 5000 else _TOYS // 4)
    points, parts = points[: len(points) // BATCHES * BATCHES], []
    for i, chunk in enumerate(
        np.array_split(points, min(1 + len(points) * largest // _MOST_NUMBERS, len(points)))
    ):
        values, observations = (
            solution.plan.values(chunk, [solution.seed, 3, i]),
            solution.model.observations,
        )
        parts.append(
            sum(_excess(solution, o, values, statistic, rng) for o in observations.values())
        )
    excess = np.concatenate(parts)
    if np.isnan(excess).any():
        raise SpecError("the statistic is NaN for some of the data or the toys")
    worse = np.where(np.abs(excess) < 1e-9, 0.5, excess > 0).reshape(BATCHES, -1)
    return Goodness(
        Estimate(worse.mean(), max(batch_error(worse.mean(1)), 1 / worse.size)), solution
    )


def _excess(
    solution: Solution, observation: Observation, values: Any, statistic: Statistic | None, rng: Any
) -> Array:
    used = names(*observation.expressions).keys() & solution.model.parameters.keys()
    draws = {name: values[name] for name in solution.model.parameters if name in used}
    return observation.excess(draws, values.count, statistic, rng)
