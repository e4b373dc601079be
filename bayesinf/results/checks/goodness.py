"""Whether the model could have made the data: the posterior predictive check."""

from __future__ import annotations

from collections.abc import Callable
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
from bayesinf.spec.arrays import Array, as_array
from bayesinf.spec.distributions.flat import Flat, LogUniform, Uniform
from bayesinf.spec.error_models import Covariance, Sigmas
from bayesinf.spec.expressions.expression import Constant, placeholder
from bayesinf.spec.expressions.graph import evaluate, names
from bayesinf.spec.expressions.shaping import broadcast_to, total
from bayesinf.spec.observations.base import Observation
from bayesinf.spec.observations.counting import Categories, Counts
from bayesinf.spec.observations.curve import Curve
from bayesinf.spec.observations.events import Events
from bayesinf.spec.observations.measurements import Measured

type Statistic = Callable[[Array, Array], float]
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
        parts = [_saturated(o) for o in self._solution.model.observations.values()]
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


def _saturated(observation: Observation) -> float | None:
    """The log likelihood of a prediction that meets every point."""
    if isinstance(observation, Counts):
        return float(total(observation.log_saturated(Constant(observation.data))))
    if (
        not isinstance(observation, Measured)
        or observation.is_censored
        or getattr(observation, "latent", None) is not None
    ):
        return None
    errors = observation.residual_model[0]
    if not isinstance(errors, Sigmas | Covariance) or not errors.is_numeric:
        return None
    return float(total(errors.log_density(Constant(np.zeros(observation.data.shape)))))


def goodness_of_fit(solution: Solution, statistic: Statistic | None) -> Goodness:
    if statistic is not None:
        check_function(statistic, "statistic", "data", "prediction")
    rng = np.random.default_rng([solution.seed, 3])
    sizes = [o.data.size for o in solution.model.observations.values() if not isinstance(o, Events)]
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


def _toys(observation: Observation, values: dict[str, Array], count: int, rng: Any) -> Array:
    """Toy data at each draw. Where only the expectation varies, they are one large observation."""
    observation.require_simulable()
    shape = (count, *(observation.data.shape or (1,)))

    def means(expected: Any) -> Array:
        return np.broadcast_to(evaluate(broadcast_to(expected, shape[1:]), values), shape)

    if isinstance(observation, Counts):
        toys = Counts(observation.name, np.zeros(shape), means(observation.expected)).draw({}, rng)
    elif isinstance(observation, Measured) and observation.residual_model[0].is_numeric:
        errors, expected = observation.residual_model
        toys = means(expected) + errors.draw({}, rng, shape)
    else:
        points = ({name: draws[i] for name, draws in values.items()} for i in range(count))
        toys = np.array([observation.draw(point, rng) for point in points])
    return toys.reshape(count, *observation.data.shape)


def _censored_excess(
    observation: Measured, censored: Array, values: dict[str, Array], count: int, rng: Any
) -> Array:
    """A censored point tells only on which side of its threshold it fell, and so does its toy."""
    errors, expected = observation.residual_model
    logs = evaluate(observation._log_likelihood(errors, observation.data - expected), values)
    logs = np.broadcast_to(
        logs.reshape(len(logs), -1)[:, censored.ravel()], (count, censored.sum())
    )
    crosses = np.log(rng.random(logs.shape)) > logs
    return np.where(crosses, logs - np.log(-np.expm1(np.minimum(logs, -1e-300))), 0).sum(1)


def _excess(
    solution: Solution, observation: Observation, values: Any, statistic: Statistic | None, rng: Any
) -> Array:
    """At each draw, how much worse a toy fits than the data do."""
    if isinstance(observation, Events):
        # The likelihood of unbinned events says little of their shape, so they are binned.
        counts = observation.binned()
        shares = counts.expected / total(counts.expected)
        observation = (
            counts if observation.extended else Categories(counts.name, counts.observed, shares)
        )
    used = {
        name: values[name]
        for name in names(*observation.expressions)
        if name in solution.model.parameters
    }
    limits: Any = 0.0
    measured = np.ones(observation.data.shape, bool)
    if isinstance(observation, Measured) and observation.is_censored:
        if statistic is not None:
            raise SpecError(f"{observation.name!r} has censored points, so leave out the statistic")
        measured = ~np.logical_or(*observation.masks)
        limits = _censored_excess(observation, ~measured, used, values.count, rng)
        observation = observation.replace(upper_limits=None, lower_limits=None)
    toys = _toys(observation, used, values.count, rng)
    if not measured.all():
        toys = np.where(measured, toys, observation.data)
    if statistic is not None:
        expected = evaluate(broadcast_to(observation.prediction, toys.shape[1:]), used)
        pairs = zip(toys, np.broadcast_to(expected, toys.shape), strict=True)
        found = [[statistic(toy, mean), statistic(observation.data, mean)] for toy, mean in pairs]
        if (misfits := as_array(found, "what the statistic returns")).shape != (len(toys), 2):
            raise SpecError("the statistic must return one number; sum it over the points")
        return misfits[:, 0] - misfits[:, 1]
    data = placeholder(" data", toys.shape[1:])
    misfit = total(observation.log_saturated(data)) - total(observation.log_density(data))
    real, replica = (evaluate(misfit, used | {" data": d}) for d in (observation.data[None], toys))
    if isinstance(observation, Curve) and observation.latent is not None:
        # A toy has new errors in x too.
        pulls = (observation.x - observation.true_x) / np.where(
            observation.uncertain, observation.x_errors, 1
        )
        replica = (
            replica
            + (rng.chisquare(observation.latent.size, len(toys)) - evaluate(total(pulls**2), used))
            / 2
        )
    return replica - real + limits
