"""A fit under other priors."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesinf.compiler.density import log_prior
from bayesinf.compiler.plan import Plan
from bayesinf.fitting.target import target_of
from bayesinf.inference.posterior import Posterior
from bayesinf.inference.reweighting import reweight
from bayesinf.inference.settings import ESS
from bayesinf.inference.target import FARTHEST, quietly
from bayesinf.results.solution import Solution, refit
from bayesinf.spec.arrays import Array
from bayesinf.spec.distributions.base import Bounded, Distribution
from bayesinf.spec.expressions.expression import Expression, apply
from bayesinf.spec.expressions.graph import evaluate, names
from bayesinf.spec.expressions.shaping import total
from bayesinf.spec.model import Changes, Model, changes

# The ratio of the priors is differenced in each coordinate. Past so many, a refit is cheaper.
_MOST_INVOLVED = 50


def with_priors(solution: Solution, priors: Changes, named: dict[str, Distribution]) -> Solution:
    """By resampling where that is valid, and else by a refit."""
    model, origin = solution.model.with_priors(priors, **named), solution.origin or solution
    changed = [*solution.changed, *changes(priors, named, solution.model.parameters, "parameter")]
    changed = list(dict.fromkeys(changed))
    if (found := resampled(origin, model, changed)) is None:
        return replace(refit(solution, model), method="refitted")
    return replace(
        origin,
        model=model,
        plan=found[0],
        posterior=found[1],
        method="resampled",
        origin=origin,
        changed=tuple(changed),
    )


def resampled(
    solution: Solution, model: Model, changed: list[str]
) -> tuple[Plan, Posterior] | None:
    """The posterior of a model that differs from that of a sampled fit only in some priors."""
    if model.functions:  # The search that vouches for resampling would take more calls than a fit.
        return None
    old, new = solution.plan, Plan(model, solution.plan.choices)
    if not _differ_only_in_priors(old, new, changed):
        return None
    layout, x = old.layout, solution.posterior.sample.x
    if not _extends(old, new, changed):
        return None
    # The old machine code is borrowed, with bounds that hold both priors.
    with quietly():
        lender, density = solution.under({name: _widened(old, new, name) for name in changed})
    ratio = _log_priors(new.model, changed) - _log_priors(lender, changed)
    positions = np.concatenate([layout.positions[name].ravel() for name in changed])
    involved = [i for name in names(ratio) for i in layout.positions[name].ravel()]
    if len(involved) > _MOST_INVOLVED:
        return None
    lower, upper = new.bounds
    widths = np.subtract(*np.quantile(solution.posterior.few_draws(200), [0.84, 0.16], axis=0))

    def prior_ratio(points: Array) -> tuple[Array, Array]:
        steps = 1e-4 * np.minimum(widths, np.minimum(points - lower, upper - points))
        moved = np.tile(points, (1 + 2 * len(involved), 1, 1))
        for k, i in enumerate(involved):
            moved[[1 + 2 * k, 2 + 2 * k], :, i] += [steps[:, i], -steps[:, i]]
        values = evaluate(ratio, layout.split(moved.reshape(-1, layout.size)))
        values = np.broadcast_to(values, moved[..., 0].size).reshape(len(moved), -1)
        gradient = np.zeros_like(points)
        gradient[:, involved] = (values[1::2] - values[2::2]).T / (2 * steps[:, involved])
        return values[0], np.nan_to_num(gradient)

    with quietly():
        log_ratio = evaluate(
            log_prior(new.model, changed) - log_prior(old.model, changed), layout.split(x)
        )
        target = replace(target_of(new, density=density), extra_term=prior_ratio)
        rng, ess = np.random.default_rng([solution.seed, 2]), max(solution.requested_ess, ESS)
        posterior = reweight(
            solution.posterior,
            solution.priors,
            target,
            np.broadcast_to(log_ratio, len(x)),
            positions,
            ess,
            rng,
        )
    return None if posterior is None else (new, posterior)


def _widened(old: Plan, new: Plan, name: str) -> Distribution:
    """The old prior, out to the new bounds. A finite end stays finite, to keep its structure.

    An upper end goes all the way, so that one density serves a whole list of priors.
    """
    prior = old.model.parameters[name].prior
    if not isinstance(prior, Bounded):
        return prior
    lower, upper = (np.asarray(end) for end in new.model.parameters[name].prior.support)
    lowest = 1 / FARTHEST if prior.full_support[0] == 0 else -FARTHEST
    return prior.replace(
        lower=np.minimum(prior.lower, np.maximum(lower, lowest)),
        upper=np.where(prior.upper < upper, FARTHEST, prior.upper),
    )


def _log_priors(model: Model, changed: list[str]) -> Expression:
    parameters = [model.parameters[name] for name in changed]
    return apply("add", 0.0, *(total(p.prior.log_density(p)) for p in parameters))


def _differ_only_in_priors(old: Plan, new: Plan, changed: list[str]) -> bool:
    """Whether each changed parameter is sampled as it stands, in the same place in both plans."""
    if not changed or list(old.layout.parameters) != list(new.layout.parameters):
        return False
    return all(
        name in plan.layout.parameters
        and plan.model.parameters[name].prior == plan.plain.parameters[name].prior
        for plan in (old, new)
        for name in changed
    )


def _extends(old: Plan, new: Plan, changed: list[str]) -> bool:
    """Whether the formula of each old prior holds over all of the new bounds, to be divided out."""
    for name in changed:
        prior = old.model.parameters[name].prior
        low, high = getattr(prior, "full_support", (-np.inf, np.inf))
        lower, upper = (bound[old.layout.positions[name]] for bound in new.bounds)
        if (lower < low).any() or (upper > high).any() or prior.has_gaps:
            return False
        if new.model.parameters[name].prior.has_parts:
            return False
    return True
