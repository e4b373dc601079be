"""Marginal likelihoods, for publishing a result free of its prior."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesinf.arguments import check_flag
from bayesinf.compiler.plan import Plan
from bayesinf.compiler.rewrites.reparametrise import hierarchical
from bayesinf.errors import ImpossibleData, SpecError
from bayesinf.fitting.target import target_of
from bayesinf.inference.evidence.slices import slice_integrals
from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.settings import MIXTURE_COORDINATES
from bayesinf.inference.target import Frame, Space, quietly
from bayesinf.results.estimate import estimates
from bayesinf.results.solution import Solution, refit
from bayesinf.results.summaries.evidence import log_integral
from bayesinf.results.summaries.quantity import Quantity
from bayesinf.spec.arrays import Array, as_array, require
from bayesinf.spec.distributions.discrete import Discrete
from bayesinf.spec.distributions.flat import Flat
from bayesinf.spec.expressions.graph import evaluate
from bayesinf.spec.model import changes
from bayesinf.spec.observations.tabulated import GridLikelihood

#: The most points on a grid, and the most of them that may need a fit of their own.
MOST_POINTS, MOST_FITS = 300_000, 1000
_MOST_HALVINGS = 20
# Past this size of ln L, the likelihood itself is close to the end of floating point.
_LARGEST_LOG = 600


def _by_slices(solution: Solution, held: list[str], values: Array) -> tuple[Array, Array]:
    """ln L and its error at each row of values, or NaN where only a fit can tell."""
    unknown = np.full(len(values), np.nan), np.full(len(values), np.nan)
    parameters = solution.model.parameters
    has_others = solution.plan.layout.size > len(held)
    is_correlated = not set(held).isdisjoint(solution.model.correlated.names)
    if (len(solution.posterior.modes) != 1 and has_others) or is_correlated:
        return unknown
    # A slice takes more calls of an outside function than a fit does.
    if solution.model.functions or any(isinstance(parameters[k].prior, Discrete) for k in held):
        return unknown
    plan = Plan(solution.model.with_priors(dict.fromkeys(held, Flat())), solution.plan.choices)
    layout = plan.layout
    known = parameters.keys() | solution.plan.layout.parameters.keys()
    if (
        layout.size > MIXTURE_COORDINATES + len(held)
        or not set(held) <= layout.parameters.keys() <= known
    ):
        return unknown
    draws = solution.plan.values(solution.posterior.few_draws(1000), solution.seed)
    x = np.hstack([draws[name].reshape(draws.count, -1) for name in layout.parameters])
    with quietly():
        space = Space(target_of(plan), Frame(np.median(x, axis=0)))
        u = space.coordinates(x)
        shape = Gaussian(u.mean(0), np.diag(u.std(0))).fitted(u)
        positions = np.array([layout.positions[name] for name in held])
        return slice_integrals(
            space, shape, positions, values, np.random.default_rng(solution.seed)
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
        if np.isfinite(logs).any() and abs(logs.max()) > _LARGEST_LOG:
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
