"""Marginal likelihoods, for publishing a result free of its prior; and posteriors as priors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtr

from bayesinf.arguments import check_flag
from bayesinf.compiler.plan import Plan
from bayesinf.compiler.rewrites.reparametrise import hierarchical
from bayesinf.errors import ImpossibleData, SpecError
from bayesinf.fitting.target import target_of
from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.posterior import WEIGHTED, quietly
from bayesinf.inference.slices import slice_integrals
from bayesinf.inference.target import Chart
from bayesinf.results.estimate import estimates
from bayesinf.results.solution import Solution, refit
from bayesinf.results.summaries import probabilities
from bayesinf.results.summaries.evidence import log_integral
from bayesinf.results.summaries.quantity import Quantity
from bayesinf.spec.arrays import Array, as_array, frozen, require
from bayesinf.spec.distributions.discrete import Discrete
from bayesinf.spec.distributions.flat import Flat
from bayesinf.spec.distributions.tabulated import Tabulated
from bayesinf.spec.expressions.expression import Constant
from bayesinf.spec.expressions.graph import evaluate
from bayesinf.spec.model import changes
from bayesinf.spec.observations.tabulated import GridLikelihood

#: The most points on a grid, and the most of them that may need a fit of their own.
MOST_POINTS, MOST_FITS = 300_000, 1000
_MOST_HALVINGS = 20


def _by_slices(solution: Solution, held: list[str], values: Array) -> tuple[Array, Array]:
    """ln L and its error at each row of values, or NaN where only a fit can tell."""
    unknown = np.full(len(values), np.nan), np.full(len(values), np.nan)
    parameters = solution.model.parameters
    has_others = solution.plan.layout.size > len(held)
    if (len(solution.posterior.modes) != 1 and has_others) or set(held) & set(
        solution.model.correlated.names
    ):
        return unknown
    if any(isinstance(parameters[name].prior, Discrete) for name in held):
        return unknown
    plan = Plan(solution.model.with_priors(dict.fromkeys(held, Flat())), solution.plan.choices)
    layout = plan.layout
    known = parameters.keys() | solution.plan.layout.parameters.keys()
    if layout.size > WEIGHTED + len(held) or not set(held) <= layout.parameters.keys() <= known:
        return unknown
    draws = solution.plan.values(solution.posterior.few_draws(1000), solution.seed)
    x = np.hstack([draws[name].reshape(draws.count, -1) for name in layout.parameters])
    with quietly():
        chart = Chart(target_of(plan), np.median(x, axis=0))
        u = chart.coordinates(x)
        shape = Gaussian(u.mean(0), np.diag(u.std(0))).fitted(u)
        positions = np.array([layout.positions[name] for name in held])
        return slice_integrals(
            chart, shape, positions, values, np.random.default_rng(solution.seed)
        )


def log_likelihoods(solution: Solution, held: list[str], values: Array) -> tuple[Array, Array]:
    """ln p(data | these parameters) at each row of values, with all others integrated out."""
    for name, column in zip(held, values.T, strict=True):
        if solution.model.parameters[name].shape:
            raise SpecError(f"a marginal likelihood is of single numbers, and {name!r} is a vector")
        require(np.isfinite(column), column, f"the grid of {name!r}", "it must be finite")
    logs, errors = _by_slices(solution, held, values)
    if hierarchical(solution.model):  # A spread of 0 has no density, but it does have a likelihood.
        logs[(logs == -np.inf) & (values == 0).any(1)] = np.nan
    if len(left := np.flatnonzero(np.isnan(logs))) > MOST_FITS:
        raise SpecError(
            f"{len(left)} points of this grid each need a fit of their own, and {MOST_FITS} is "
            "the most; use a coarser grid, which the splines will fill in"
        )
    for i in left:
        try:
            fixed = solution.model.fix(dict(zip(held, values[i], strict=True)))
            found = log_integral(refit(solution, fixed))
            logs[i], errors[i] = found, found.mc_error
        except ImpossibleData:
            logs[i], errors[i] = -np.inf, 0.0
    return logs, errors


def curve(quantity: Quantity, values: Any, log: bool) -> Any:
    parameter = quantity.own_parameter
    if parameter is None:
        raise SpecError(f"a marginal likelihood is of a parameter, and {quantity.name} is none")
    values, log = as_array(values, "values"), check_flag(log, "log")
    if not values.size:
        return estimates([], values.shape)
    logs, errors = log_likelihoods(quantity.solution, [parameter.name], values.reshape(-1, 1))
    if not log:
        if np.isfinite(logs).any() and abs(logs.max()) > 600:
            raise SpecError(f"the likelihood is near exp({logs.max():.0f}); ask for log=True")
        logs, errors = np.exp(logs), np.exp(logs) * errors
    return estimates(list(zip(logs, errors, strict=True)), values.shape)


def observation(solution: Solution, grid: Mapping[Any, Any], name: str | None) -> GridLikelihood:
    given = changes(grid, {}, solution.model.parameters, "parameter")
    axes = [as_array(values, f"the grid of {key!r}") for key, values in given.items()]
    if not 1 <= len(axes) <= 3 or np.prod([axis.size for axis in axes]) > MOST_POINTS:
        raise SpecError(f"a grid takes one to three parameters, and {MOST_POINTS} points at most")
    for key, axis in zip(given, axes, strict=True):
        if axis.ndim != 1 or len(axis) < 4 or not (np.diff(axis) > 0).all():
            raise SpecError(f"the grid of {key!r} must be a list of at least four rising values")
    if name is None:
        # Two experiments often give their observations one name, so the data tell them apart.
        first = next(iter(solution.model.observations.values()))
        name = f"{first.name} likelihood {first.digest.hex()[:4]}"
    held, known = list(given), dict[bytes, tuple[float, float]]()

    def on_grid(axes: list[Array]) -> tuple[Array, Array, Array]:
        points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        rows = points.reshape(-1, len(axes))
        if len(new := rows[[row.tobytes() not in known for row in rows]]):
            found = zip(*log_likelihoods(solution, held, new), strict=True)
            known.update(zip((row.tobytes() for row in new), found, strict=True))
        logs, errors = np.array([known[row.tobytes()] for row in rows]).T
        return rows, logs.reshape(points.shape[:-1]), errors.reshape(points.shape[:-1])

    # Wherever the splines miss the likelihood between two points, the grid gains one.
    for _ in range(_MOST_HALVINGS):
        logs = on_grid(axes)[1]
        if not np.isfinite(logs).any():
            raise SpecError("the likelihood is zero all over this grid")
        result = GridLikelihood.of(
            name, [solution.model.parameters[key] for key in held], axes, logs
        )
        finer = list(axes)
        for i, axis in enumerate(axes):
            middles = (axis[1:] + axis[:-1]) / 2
            rows, exact, errors = on_grid([*axes[:i], middles, *axes[i + 1 :]])
            spline = evaluate(result.log_likelihood, dict(zip(held, rows.T, strict=True)))
            found = np.moveaxis(np.stack([exact, spline.reshape(exact.shape), errors]), i + 1, -1)
            finer[i] = np.union1d(axis, middles[_misses(found, np.moveaxis(logs, i, -1), axis)])
        if sum(map(len, finer)) == sum(map(len, axes)):
            return result
        if np.prod([len(axis) for axis in finer]) > MOST_POINTS:
            break
        axes = finer
    raise SpecError("this likelihood varies too sharply for a grid; narrow it, or add the models")


def _misses(found: Array, logs: Array, axis: Array) -> Array:
    """Which intervals of an axis matter and are poorly interpolated. They run along last axes."""
    exact, spline, errors = found.reshape(3, -1, len(axis) - 1)
    logs = logs.reshape(-1, len(axis))
    with np.errstate(invalid="ignore"):
        miss = np.nan_to_num(np.minimum(np.abs(exact - spline), 1) - 4 * errors)
    miss[np.diff(np.isinf(logs))] = 1  # A wall lies somewhere within.
    # Tails count for more than their share, since other data may pull there.
    highest = np.max([exact, spline, logs[:, 1:], logs[:, :-1]], axis=0)
    matters = np.exp(np.minimum(highest - logs.max(), 0) / 4)
    return (miss * matters * np.minimum(100 * np.diff(axis) / np.ptp(axis), 1) > 1e-3).any(0)


def as_prior(quantity: Quantity) -> Tabulated | Discrete:
    quantity.need_scalar("as_prior")
    if quantity.is_discrete:
        return Discrete(
            {value: float(p) for value, p in probabilities.of_each_value(quantity).items()}
        )
    exact = _exact_posterior(quantity)
    x, logs, guessed = (*exact, None) if exact else quantity.smoothed(0).with_tails()
    # Straight lines between the knots of the table need finer steps than a spline of the log.
    fine = np.unique(np.interp(np.arange(0, len(x) - 0.99, 1 / 16), np.arange(len(x)), x))
    density = np.exp(PchipInterpolator(x, logs - logs.max())(fine))
    return Tabulated(
        fine, density, guessed=None if guessed is None else frozen(np.interp(fine, x, guessed))
    )


def _exact_posterior(quantity: Quantity) -> tuple[Array, Array] | None:
    """Prior times likelihood, far into the tails, where the next data set may pull."""
    parameter = quantity.own_parameter
    if parameter is None or not parameter.prior.is_numeric:
        return None

    def log_posterior(x: Array) -> Array:
        logs = _by_slices(quantity.solution, [parameter.name], x[:, None])[0]
        return logs + np.asarray(parameter.prior.log_density(Constant(x)))

    lower, upper = quantity.support(0)
    bulk = quantity.ranked(0).value_at(ndtr(np.linspace(-3, 3, 61)))
    beyond = np.expm1(np.linspace(0, 8, 81)[1:] ** 1.3 / 2) * 3
    ends = [bulk[0] - (bulk[1] - bulk[0]) * beyond, bulk[-1] + (bulk[-1] - bulk[-2]) * beyond]
    for bound, edge in (lower, bulk[0]), (upper, bulk[-1]):
        if np.isfinite(bound):
            ends.append(bound + (edge - bound) * np.append(10.0 ** -np.arange(0.25, 8, 0.25), 0))
    x = np.unique(np.concatenate([bulk, *ends]))
    x = x[(x >= lower) & (x <= upper)]
    logs = log_posterior(x)
    if not np.isfinite(inner := logs[(x >= bulk[0]) & (x <= bulk[-1])]).all():
        return None
    floor = inner.max() - 300
    # Halve each step that is steep or much longer than its neighbours, as one across a valley is.
    for _ in range(_MOST_HALVINGS):
        x, logs = x[np.isfinite(logs)], logs[np.isfinite(logs)]
        width = np.pad(np.diff(x), 1, "edge")
        coarse = (np.abs(np.diff(logs)) > 4) | (width[1:-1] > 4 * np.minimum(width[:-2], width[2:]))
        middles = ((x[1:] + x[:-1]) / 2)[coarse & (np.maximum(logs[1:], logs[:-1]) > floor + 240)]
        if not len(middles := np.setdiff1d(middles, x)) or len(x) > 3000:
            break
        order = np.argsort(np.append(x, middles))
        x, logs = np.append(x, middles)[order], np.append(logs, log_posterior(middles))[order]
    x, logs = x[np.isfinite(logs)], logs[np.isfinite(logs)]
    first, last = np.flatnonzero(logs > floor)[[0, -1]]
    return x[first : last + 1], np.maximum(logs[first : last + 1], floor)
