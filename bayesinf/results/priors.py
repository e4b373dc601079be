"""How much an answer depends on its priors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesinf.compiler.density import log_prior
from bayesinf.compiler.plan import Plan
from bayesinf.errors import ImproperError, SpecError
from bayesinf.inference.posterior import ESS, Posterior, quietly
from bayesinf.inference.reweighting import reweight
from bayesinf.results.target import target_of
from bayesinf.spec.arrays import Array
from bayesinf.spec.distributions.base import Distribution
from bayesinf.spec.expressions.expression import Expression, apply
from bayesinf.spec.expressions.graph import evaluate, names
from bayesinf.spec.expressions.shaping import total
from bayesinf.spec.model import Model

if TYPE_CHECKING:
    from bayesinf.results.fit import Fit


def resampled(fit: Fit, model: Model, changed: list[str]) -> tuple[Plan, Posterior] | None:
    """The posterior of a model that differs from that of a sampled fit only in some priors."""
    old, new = fit.plan, Plan(model, fit.plan.choices)
    if not _differ_only_in_priors(old, new, changed):
        return None
    layout, x = old.layout, fit.posterior.sample.x
    ratio = _log_priors(new.model, changed) - _log_priors(old.model, changed)
    positions = np.concatenate([layout.positions[name].ravel() for name in changed])
    involved = [i for name in names(ratio) for i in layout.positions[name].ravel()]
    lower, upper = new.bounds
    widths = np.subtract(*np.quantile(fit.posterior.few_draws(200), [0.84, 0.16], axis=0))

    def tilt(points: Array) -> tuple[Array, Array]:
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
        if len(involved) > 50 or not _extends(old, new, changed):
            return None
        log_ratio = evaluate(
            log_prior(new.model, changed) - log_prior(old.model, changed), layout.split(x)
        )
        target = replace(target_of(new, kernel_of=old), tilt=tilt)
        rng, ess = np.random.default_rng([fit.seed, 2]), max(fit.requested_ess, ESS)
        posterior = reweight(
            fit.posterior, target, np.broadcast_to(log_ratio, len(x)), positions, ess, rng
        )
    return None if posterior is None else (new, posterior)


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
        low, high = getattr(prior, "natural", (-np.inf, np.inf))
        lower, upper = (bound[old.layout.positions[name]] for bound in new.bounds)
        if (lower < low).any() or (upper > high).any() or prior.has_gaps:
            return False
    return True


def each(fit: Fit, name: Any, priors: Any, watched: Any) -> Iterator[tuple[Any, Fit]]:
    """The fit under each of a list or a dict of priors, with its label."""
    if isinstance(priors, Distribution):
        priors = [priors]
    if not isinstance(priors, Iterable) or not (rows := _labelled(priors)):
        raise SpecError("priors must be a list of distributions, or a dict of them by label")
    if fit[watched].shape:
        raise SpecError(f"priors are compared on a single number; give of= an element of {watched}")
    for label, prior in rows:
        try:
            other = fit.with_priors({name: prior})
        except ImproperError as error:
            raise ImproperError(f"with {label}, {error}") from None
        yield label, other


def _labelled(priors: Any) -> list[tuple[Any, Any]]:
    return list(priors.items() if isinstance(priors, Mapping) else ((str(p), p) for p in priors))


def compare_priors(fit: Fit, name: Any, priors: Any, of: Any, level: float) -> pd.DataFrame:
    watched, labels, table = name if of is None else of, [], []
    for label, other in each(fit, name, priors, watched):
        marginal, log_evidence = other[watched], np.nan
        with suppress(ImproperError):
            log_evidence = other.evidence().log
        limit = marginal.upper_limit(level)
        numbers = [marginal.median, *marginal.interval(), limit, log_evidence]
        labels.append(label)
        table.append([*numbers, other.method, limit.mc_error])
    columns = ["median", "lower", "upper", "upper_limit", "log_evidence", "method", "mc_error"]
    return pd.DataFrame(table, pd.Index(labels, name="prior"), columns)
