"""What each parameter of a model is to a reader: free, a source, a per-bin factor or latent."""

from typing import Any

import numpy as np

from bayesinf.results.solution import Solution
from bayesinf.spec.annotations import BIN_GROUP
from bayesinf.spec.distributions.continuous import Gamma, LogNormal, Normal, Sideband
from bayesinf.spec.model import Model
from bayesinf.spec.parameter import Parameter, prior_moments
from bayesinf.spec.systematics import UNIT_NORMAL

# A source has moved if its mean has shifted by more than the first of these, or its width has
# fallen below the second, in sigmas of its prior.
_SHIFTED, _NARROWED = 0.5, 0.7
# Enough to tell that within a few hundredths of a sigma.
_DRAWS = 2000


def latent(model: Model) -> set[str]:
    return {name for o in model.observations.values() for name in o.latent_values}


def bin_factors(model: Model) -> set[str]:
    """The statistical errors of a simulation: vectors of factors about 1, and a datacard's own."""
    found = set(model.annotations.groups.get(BIN_GROUP, ()))
    if any(o.counts_events for o in model.observations.values()):
        for name, parameter in model.parameters.items():
            prior: Any = parameter.prior
            is_measured = type(prior) in (Gamma, Normal) and prior.is_numeric
            if parameter.shape and is_measured and np.allclose(np.asarray(prior.peak), 1):
                found.add(name)
    return found - {model.poi}


def sources(model: Model) -> list[Parameter]:
    """The unit normal pulls; and beside a parameter of interest, all that is measured elsewhere."""
    kinds = (Normal, LogNormal, Gamma, Sideband) if model.poi else ()
    apart = {model.poi, *bin_factors(model)}
    return [
        p
        for name, p in model.parameters.items()
        if name not in apart
        and not p.shape
        and (p.prior == UNIT_NORMAL or (type(p.prior) in kinds and p.prior.is_numeric))
    ]


def moved(solution: Solution, parameters: list[Parameter]) -> list[Parameter]:
    """Those of some sources that the data have shifted or narrowed, with the most changed first."""
    values = solution.plan.values(solution.posterior.few_draws(_DRAWS), solution.seed)
    moments: Any = {p.prior: p for p in parameters}
    moments = {prior: prior_moments(parameter) for prior, parameter in moments.items()}
    changes = {}
    for parameter in parameters:
        mean, sigma = moments[parameter.prior]
        pulls = (values[parameter.name] - mean) / sigma
        if abs(pulls.mean()) > _SHIFTED or pulls.std() < _NARROWED:
            changes[parameter.name] = divergence(pulls.mean(), pulls.std())
    found = [parameter for parameter in parameters if parameter.name in changes]
    return sorted(found, key=lambda parameter: -changes[parameter.name])


def divergence(pull: Any, constraint: Any) -> Any:
    """How far the data moved a source: twice the divergence of one normal from the other."""
    return pull**2 + constraint**2 - 1 - np.log(constraint**2 + 1e-300)
