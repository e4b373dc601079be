"""Marginal likelihoods, for publishing a result free of its prior; and posteriors as priors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtr

from bayesinf.compiler.plan import Plan
from bayesinf.errors import SpecError
from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.posterior import WEIGHTED, quietly
from bayesinf.inference.slices import slice_integrals
from bayesinf.inference.target import Chart
from bayesinf.results.estimate import estimates
from bayesinf.results.target import target_of
from bayesinf.spec.arrays import Array, as_array, require
from bayesinf.spec.distributions.discrete import Discrete
from bayesinf.spec.distributions.flat import Flat
from bayesinf.spec.distributions.tabulated import Tabulated
from bayesinf.spec.expression import Constant
from bayesinf.spec.model import changes
from bayesinf.spec.observations.tabulated import GridLikelihood

if TYPE_CHECKING:
    from bayesinf.results.fit import Fit
    from bayesinf.results.marginal import Marginal

#: The most points on a grid, and the most of them that may need a fit of their own.
MOST_POINTS, MOST_FITS = 300_000, 1000


def _by_slices(fit: Fit, held: list[str], values: Array) -> tuple[Array, Array]:
    """ln L and its error at each row of values, or NaN where only a fit can tell."""
    unknown = np.full(len(values), np.nan), np.full(len(values), np.nan)
    parameters = fit.model.parameters
    if len(fit.posterior.modes) != 1 or set(held) & set(fit.model.correlated.names):
        return unknown
    if any(isinstance(parameters[name].prior, Discrete) for name in held):
        return unknown
    plan = Plan(fit.model.with_priors(dict.fromkeys(held, Flat())), fit.plan.choices)
    layout = plan.layout
    known = parameters.keys() | fit.plan.layout.parameters.keys()
    if layout.size > WEIGHTED + len(held) or not set(held) <= layout.parameters.keys() <= known:
        return unknown
    draws = fit.plan.values(fit.posterior.few_draws(1000), fit.seed)
    x = np.hstack([draws[name].reshape(draws.count, -1) for name in layout.parameters])
    with quietly():
        chart = Chart(target_of(plan), np.median(x, axis=0))
        u = chart.coordinates(x)
        shape = Gaussian(u.mean(0), np.diag(u.std(0))).fitted(u)
        positions = np.array([layout.positions[name] for name in held])
        return slice_integrals(chart, shape, positions, values, np.random.default_rng(fit.seed))


def log_likelihoods(fit: Fit, held: list[str], values: Array) -> tuple[Array, Array]:
    """ln p(data | these parameters) at each row of values, with all others integrated out."""
    for name, column in zip(held, values.T, strict=True):
        if fit.model.parameters[name].shape:
            raise SpecError(f"a marginal likelihood is of single numbers, and {name!r} is a vector")
        require(np.isfinite(column), column, f"the grid of {name!r}", "it must be finite")
    logs, errors = _by_slices(fit, held, values)
    if len(left := np.flatnonzero(np.isnan(logs))) > MOST_FITS:
        raise SpecError(
            f"{len(left)} points of this grid each need a fit of their own, and {MOST_FITS} is "
            "the most; use a coarser grid, which the splines will fill in"
        )
    for i in left:
        try:
            fixed = fit.model.fix(dict(zip(held, values[i], strict=True)))
        except SpecError:  # The data are impossible there.
            logs[i], errors[i] = -np.inf, 0.0
            continue
        found = fit.refit(fixed).log_integral()
        logs[i], errors[i] = found, found.mc_error
    return logs, errors


def curve(marginal: Marginal, values: Any, log: bool) -> Any:
    parameter = marginal._own_parameter
    if parameter is None:
        raise SpecError(f"a marginal likelihood is of a parameter, and {marginal.name} is none")
    values = as_array(values, "values")
    logs, errors = log_likelihoods(marginal._fit, [parameter.name], values.reshape(-1, 1))
    if not log:
        if np.isfinite(logs).any() and abs(logs.max()) > 600:
            raise SpecError(f"the likelihood is near exp({logs.max():.0f}); ask for log=True")
        logs, errors = np.exp(logs), np.exp(logs) * errors
    return estimates(list(zip(logs, errors, strict=True)), values.shape)


def observation(fit: Fit, grid: Mapping[Any, Any], name: str | None) -> GridLikelihood:
    given = changes(grid, {}, fit.model.parameters, "parameter")
    axes = [as_array(values, f"the grid of {key!r}") for key, values in given.items()]
    if not 1 <= len(axes) <= 3 or np.prod([axis.size for axis in axes]) > MOST_POINTS:
        raise SpecError(f"a grid takes one to three parameters, and {MOST_POINTS} points at most")
    for key, axis in zip(given, axes, strict=True):
        if axis.ndim != 1 or len(axis) < 4 or not (np.diff(axis) > 0).all():
            raise SpecError(f"the grid of {key!r} must be a list of at least four rising values")
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    logs, _ = log_likelihoods(fit, list(given), points.reshape(-1, len(axes)))
    if not np.isfinite(logs).any():
        raise SpecError("the likelihood is zero all over this grid")
    if name is None:
        # Two experiments often give their observations one name, so the data tell them apart.
        first = next(iter(fit.model.observations.values()))
        name = f"{first.name} likelihood {first.digest.hex()[:4]}"
    parameters = [fit.model.parameters[key] for key in given]
    return GridLikelihood.of(name, parameters, axes, logs.reshape(points.shape[:-1]))


def as_prior(marginal: Marginal) -> Tabulated | Discrete:
    if marginal.is_discrete:
        return Discrete({value: float(p) for value, p in marginal.probabilities.items()})
    smoothed = marginal._smoothed(0)
    x, logs = _exact_posterior(marginal) or smoothed.with_tails()
    # Straight lines between the knots of the table need finer steps than a spline of the log.
    fine = np.interp(np.arange(0, len(x) - 0.99, 1 / 16), np.arange(len(x)), x)
    return Tabulated(fine, np.exp(PchipInterpolator(x, logs - logs.max())(fine)))


def _exact_posterior(marginal: Marginal) -> tuple[Array, Array] | None:
    """Prior times likelihood, far into the tails, where the next data set may pull."""
    parameter = marginal._own_parameter
    if parameter is None or not parameter.prior.is_numeric:
        return None
    lower, upper = marginal._support(0)
    bulk = marginal._ranked(0).value_at(ndtr(np.linspace(-3, 3, 61)))
    beyond = np.expm1(np.linspace(0, 8, 81)[1:] ** 1.3 / 2) * 3
    ends = [bulk[0] - (bulk[1] - bulk[0]) * beyond, bulk[-1] + (bulk[-1] - bulk[-2]) * beyond]
    for bound, edge in (lower, bulk[0]), (upper, bulk[-1]):
        if np.isfinite(bound):
            ends.append(bound + (edge - bound) * np.append(10.0 ** -np.arange(0.25, 8, 0.25), 0))
    x = np.unique(np.concatenate([bulk, *ends]))
    x = x[(x >= lower) & (x <= upper)]
    logs = _by_slices(marginal._fit, [parameter.name], x[:, None])[0]
    logs = logs + np.asarray(parameter.prior.log_density(Constant(x)))
    inner = (x >= bulk[0]) & (x <= bulk[-1])
    if not np.isfinite(logs[inner]).all():
        return None
    keep = np.isfinite(logs) & (logs > logs[inner].max() - 300)
    return x[keep], logs[keep]
