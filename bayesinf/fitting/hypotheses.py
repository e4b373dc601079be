"""Discrete hypotheses, fitted one by one and pooled by their evidences.

One hypothesis can move or rescale every other parameter, and can be far too improbable for a sample
of the sum to visit. Each is given by setting its prior probability to 1, which is only a change of
numbers, so they all share their machine code and their coordinates.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from bayesinf.compiler.plan import Plan
from bayesinf.fitting.target import priors_of
from bayesinf.inference.posterior import Posterior, pooled, resampled_rows
from bayesinf.inference.sample import Integral
from bayesinf.inference.search.modes import Mode
from bayesinf.inference.target import Frame, transform_of
from bayesinf.spec.distributions.discrete import Discrete
from bayesinf.spec.model import Model

#: More combinations than this are fitted as one sum.
MOST_FITTED = 16


def given(model: Model, values: Mapping[str, float]) -> Model:
    """The model in which some discrete parameters are certain to have these values."""
    priors: dict[str, Any] = {name: model.parameters[name].prior for name in values}
    return model.with_priors(
        {name: Discrete(p.values, 1.0 * (p.values == values[name])) for name, p in priors.items()}
    )


def each_given(plan: Plan) -> list[tuple[float, Plan]]:
    """The log prior probability and the plan of each hypothesis, if there are a few."""
    shares: dict[str, Any] = {
        name: {value: p for value, p in parameter.prior.probabilities.items() if p > 0}
        for name, parameter in plan.plain.parameters.items()
        if isinstance(parameter.prior, Discrete)
        and parameter.prior.is_numeric
        and not parameter.shape
    }
    if not (plan.layout.size and shares) or prod(map(len, shares.values())) > MOST_FITTED:
        return []
    found = []
    for combination in product(*(each.items() for each in shares.values())):
        values, probabilities = zip(*combination, strict=True)
        own = Plan(given(plan.plain, dict(zip(shares, values, strict=True))), plan.choices)
        if list(own.layout.parameters) != list(plan.layout.parameters):
            return []
        found.append((float(np.log(probabilities).sum()), own))
    return found


def pooled_posterior(
    plan: Plan, parts: Sequence[tuple[float, Posterior]], ess: float, seed: int
) -> Posterior:
    """From the log prior probability and the posterior of each hypothesis."""
    weighed = []
    for log_prior, part in parts:
        assert part.evidence is not None
        weighed.append(
            (Integral(part.evidence.log + log_prior, part.evidence.deviations), log_prior, part)
        )
    weighed.sort(key=lambda each: -each[0].log)
    sample, evidence = pooled([(part.sample, integral) for integral, _, part in weighed])
    first = weighed[0][2]
    assert first.frame is not None
    frame = Frame(first.frame.anchor, None, first.frame.walled)
    transform, modes = transform_of(priors_of(plan), frame), []
    for _, log_prior, part in weighed:
        assert part.frame is not None
        if np.all(part.frame.walled == frame.walled):  # Then two frames differ only by a shift.
            mode = part.modes[0].shifted(transform.coordinates(part.frame.anchor))
            modes.append(Mode(mode.shape, mode.log_density + log_prior))
    return replace(
        first,
        sample=sample,
        draws=sample.x[resampled_rows(sample, ess, np.random.default_rng([seed, 5]))],
        statistics={},
        diagnostics=None,
        integrate=lambda: evidence,
        samplers=tuple(dict.fromkeys(name for _, _, part in weighed for name in part.samplers)),
        frame=frame,
        modes=modes,
        tails={},
    )
