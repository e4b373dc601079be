"""What a prior from `as_prior` carries over from the fit behind it: its reach and its error."""

from dataclasses import replace

import numpy as np

from bayesinf.compiler.plan import Draws, Plan
from bayesinf.errors import SpecError
from bayesinf.inference.posterior import Posterior
from bayesinf.inference.sample import BATCHES, Integral, Sample
from bayesinf.spec.arrays import Array
from bayesinf.spec.distributions.discrete import Discrete
from bayesinf.spec.distributions.tabulated import Tabulated
from bayesinf.spec.model import Model

# No more than this share of a posterior may rest on the guessed part of a prior.
_MOST_GUESSED = 0.01


def _tables(model: Model) -> dict[str, Tabulated]:
    return {k: p.prior for k, p in model.parameters.items() if isinstance(p.prior, Tabulated)}


def require_known_priors(model: Model, values: Draws, weights: Array) -> None:
    """Refuse a posterior that rests on a part of an earlier one which its sample hardly reached."""
    for name, prior in _tables(model).items():
        if prior.guessed is None:
            continue
        guessed = np.interp(values[name], prior.x, prior.guessed).reshape(len(weights), -1)
        if (share := np.max(weights @ guessed)) > _MOST_GUESSED:
            raise SpecError(
                f"{100 * share:.0f} % of the posterior of {name!r} lies where the earlier fit "
                "behind its prior had too few draws to give a density; fit the data together"
            )


def reweighted(plan: Plan, sample: Sample, seed: int) -> Sample:
    """Each batch is weighed by its own estimate of such priors, so all errors include theirs."""
    priors = {name: parameter.prior for name, parameter in plan.plain.parameters.items()}
    tables = {
        name: prior.deviations
        for name, prior in priors.items()
        if isinstance(prior, Tabulated | Discrete) and prior.deviations is not None
    }
    if not tables:
        return sample
    values, change = plan.values(sample.x, [seed, 0]), np.zeros(len(sample.x))
    for name, (x, *rows) in tables.items():
        points = values[name].reshape(len(sample.x), -1)
        for batch, row in enumerate((rows - np.mean(rows, 0))[:BATCHES]):
            own = sample.batch == batch
            change[own] += np.interp(points[own], x, row).sum(1)
    return replace(sample, log_weights=sample.log_weights + np.log(np.fmax(1 + change, 1e-3)))


def with_their_errors(plan: Plan, posterior: Posterior, seed: int) -> Posterior:
    if (new := reweighted(plan, old := posterior.sample, seed)) is old:
        return posterior

    def integrate() -> Integral | None:
        found = posterior.evidence
        return found and Integral(found.log, found.deviations + new.shares - old.shares)

    return replace(posterior, sample=new, integrate=integrate)
