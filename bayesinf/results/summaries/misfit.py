"""A fit can converge on a model that the data rule out. This says so where it is beyond doubt."""

import numpy as np
from scipy.special import chdtri

from bayesinf.compiler.plan import Draws
from bayesinf.results.solution import Solution
from bayesinf.spec.distributions.continuous import Normal

# A chi-squared is absurd if chance gives it less often than this, and if it is also so many times
# the number of points. The deviance of many small counts is no chi-squared, but stays below that.
_CHANCE, _RATIO = 1e-7, 2.0
# A pull is absurd past so many sigmas.
_PULL = 6.0
_DRAWS, _MOST_NAMED = 8, 3


def notes(solution: Solution) -> list[str]:
    if solution.misfit is not None:
        return list(solution.misfit)
    values = solution.plan.values(solution.posterior.few_draws(_DRAWS), solution.seed)
    return [*_of_observations(solution, values), *_of_priors(solution, values)][:_MOST_NAMED]


def _of_priors(solution: Solution, values: Draws) -> list[str]:
    """A source can absorb the misfit, by being pulled absurdly far."""
    found = []
    for name, parameter in solution.model.parameters.items():
        if type(prior := parameter.prior) is Normal and prior.is_numeric:
            mean, sigma, lower, upper = map(np.asarray, (prior.mean, prior.sigma, *prior.support))
            pulls = np.abs(values[name] - np.clip(mean, lower, upper)) / sigma
            if (pull := pulls.min(0).max(initial=0)) > _PULL:
                found.append((pull, name))
    return [
        f"THE DATA CONTRADICT THE PRIOR of {name!r}, which they pull by about {pull:.0f} sigma."
        for pull, name in sorted(found, reverse=True)
    ]


def _of_observations(solution: Solution, values: Draws) -> list[str]:
    """One for each of the worst observations whose errors or counts give it a chi-squared."""
    found = []
    for name, observation in solution.model.observations.items():
        with np.errstate(all="ignore"):
            if (each := observation.chi2(values)) is None:
                continue
        chi2, count = each.min(), observation.data.size
        if chi2 > max(_RATIO * count, chdtri(count, _CHANCE)):
            found.append((chi2 / count, name, chi2, count))
    return [
        f"THE MODEL DOES NOT FIT {name!r}: its chi-squared is about {chi2:,.0f} on {count} "
        f"point{'s' * (count > 1)}, so these intervals mean little. See .residuals({name!r})."
        for _, name, chi2, count in sorted(found, reverse=True)
    ]
