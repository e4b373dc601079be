"""Integrating out a curve's true x: in closed form on a line or a plane, else by quadrature."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesinf.compiler.merging.linear import slope_in
from bayesinf.compiler.rewrites.base import Removed, Rewritten, Values, choose, in_chunks
from bayesinf.compiler.rewrites.condensing import on_tensor_grid, weighted_sum
from bayesinf.compiler.rewrites.long_plane import FEWEST_POINTS, condensed_plane
from bayesinf.compiler.rewrites.plane import linear_system, on_plane
from bayesinf.compiler.rewrites.x_grid import node_count, on_grid
from bayesinf.errors import SpecError
from bayesinf.spec import densities
from bayesinf.spec.arrays import Array
from bayesinf.spec.correlations import is_plain_normal
from bayesinf.spec.distributions.base import is_open
from bayesinf.spec.distributions.flat import Flat
from bayesinf.spec.distributions.population import NormalMixture
from bayesinf.spec.error_models import Sigmas
from bayesinf.spec.expressions.expression import Constant, Expression
from bayesinf.spec.expressions.formulas import LOG_ROOT_2PI
from bayesinf.spec.expressions.graph import evaluate, names
from bayesinf.spec.expressions.shaping import logsumexp, stack
from bayesinf.spec.model import Model
from bayesinf.spec.observations.base import Likelihood
from bayesinf.spec.observations.curve import Curve


def integrate_true_x(model: Model, refinement: Mapping[str, int]) -> Rewritten:
    """`refinement` tells how often each curve's grid has had to be made finer."""
    observations, removed = dict(model.observations), []
    for name, curve in model.observations.items():
        if not isinstance(curve, Curve) or not _is_private(model, curve):
            continue
        if is_line(curve):
            density, step = on_line(curve)
            condensed = condensed_line(curve, refinement.get(name, 0))
            density = density if condensed is None else condensed
        elif (system := linear_system(curve)) is not None:
            density, step = on_plane(system)
            condensed = condensed_plane(system, refinement.get(name, 0))
            density = density if condensed is None else condensed
        elif (nodes := node_count(curve, refinement.get(name, 0))) is not None:
            density, step = on_grid(curve, nodes, refinement.get(name, 0))
        else:
            continue
        observations[name] = Likelihood(
            name, density, labels=curve.labels if density.shape else None
        )
        removed.append(step)
    return model.with_observations(observations.values()) if removed else model, removed


def _is_private(model: Model, curve: Curve) -> bool:
    """Whether the true x are free, and nothing but the curve uses them."""
    own = curve.latent_values.keys()
    if not own or len(own) < len(curve.uncertain_predictors):
        return False
    others = [e for o in model.observations.values() if o is not curve for e in o.expressions]
    others += [e for name, p in model.parameters.items() if name not in own for e in p.needs]
    return own.isdisjoint(names(*others))


def is_line(curve: Curve) -> bool:
    x, *others = curve.uncertain_predictors
    prior = x.latent.prior
    is_flat = isinstance(prior, Flat) and is_open(prior.lower) and is_open(prior.upper)
    return (
        not others
        # Named predictors make a plane, unless their population is a mixture.
        and (not curve.columns or isinstance(prior, NormalMixture))
        and x.is_normal
        and (is_flat or is_plain_normal(x.latent) or isinstance(prior, NormalMixture))
        and (x.uncertain.all() or prior == x.population)
        and isinstance(curve.y_errors, Sigmas)
        and not curve.is_censored
        and slope_in(curve.function, x.key) is not None
    )


def condensed_line(curve: Curve, refinement: int) -> Expression | None:
    """The total log likelihood of a long line from a few nodes, or None if that gains nothing.

    Each point's term is quadratic in its x and y, and smooth in its errors.
    """
    if curve.columns:
        return None
    errors, prior = (
        (curve.x_errors, curve.y_errors.sigmas, curve.xy_correlation),
        curve.latent.prior,
    )
    if (
        not all(isinstance(error, Constant) for error in errors)
        or not curve.predictors[0].uncertain.all()
    ):
        return None
    if isinstance(prior, NormalMixture) or prior.value_shape or curve.scatter.shape:
        return None
    x_sigma, y_sigma, rho = (np.broadcast_to(error.value, curve.y.shape) for error in errors)
    if not y_sigma.all():
        return None
    counts = [3, 3, *(7 + 3 * refinement if np.ptp(error.value) else 1 for error in errors)]
    if 4 * np.prod(counts) > len(curve.y) or len(curve.y) < FEWEST_POINTS or refinement > 8:
        return None
    columns = [curve.x, curve.y, np.log(x_sigma), np.log(y_sigma), rho]
    (x, y, x_sigma, y_sigma, rho), weights = on_tensor_grid(columns, counts)
    nodes = {"x": x, "y": y, "x_errors": np.exp(x_sigma), "y_errors": np.exp(y_sigma)}
    try:
        few = curve.with_data(nodes | {"xy_correlation": rho, "labels": None})
    except SpecError:  # f holds numbers for each point.
        return None
    return weighted_sum(weights, on_line(few)[0])


def on_line(curve: Curve) -> tuple[Expression, Removed]:
    """The residual y - f(x) does not depend on the true x, and leaves a normal estimate of it."""
    (x,) = curve.uncertain_predictors
    slope: Any = slope_in(curve.function_of([x]), x.key)
    x_sigma, y_sigma, rho = x.x_errors, curve.y_errors.sigmas, curve.correlations[1][0]
    residual = curve.y - curve.prediction
    shared = rho * y_sigma - slope * x_sigma
    own = y_sigma**2 * (1 - rho**2) + curve.scatter**2
    variance = own + shared**2
    precision = 1 / variance
    estimate = x.x - x_sigma * shared * residual * precision
    spread = x_sigma**2 * own * precision
    density = -0.5 * residual**2 * precision - LOG_ROOT_2PI
    prior, name = x.latent.prior, x.latent.name
    if isinstance(prior, Flat):
        means, widths, parts = None, None, None
        density -= 0.5 * np.log(variance)
    else:
        if isinstance(prior, NormalMixture):
            means, widths = prior.means[:, None], prior.sigmas[:, None]
        else:
            means, widths = prior.mean, prior.sigma
        total = widths**2 + spread
        # One logarithm serves both variances, and is most of the cost.
        parts = -0.5 * ((estimate - means) ** 2 / total + np.log(total * variance)) - LOG_ROOT_2PI
        if isinstance(prior, NormalMixture):
            parts += np.log(prior.weights)[:, None]
        density += densities.wall(
            np.min(widths) <= 0, logsumexp(parts, 0) if parts.ndim > 1 else parts
        )
        estimate, spread = (
            estimate + (means - estimate) * spread / total,
            spread * widths**2 / total,
        )
    zeros = np.zeros(curve.y.shape if parts is None else parts.shape)
    moments = stack([estimate + zeros, np.sqrt(spread) + zeros])

    def draw(values: Values, count: int, rng: np.random.Generator) -> Values:
        chosen = choose(parts, values, count, rng) if parts is not None and parts.ndim > 1 else None
        drawn = np.empty((count, len(curve.y)))
        for rows, found in in_chunks(moments, values, count):
            if chosen is not None:
                found = np.take_along_axis(found, chosen[rows, None, None], 2)[:, :, 0]
            drawn[rows] = found[:, 0] + found[:, 1] * rng.standard_normal(found[:, 0].shape)
        return {name: drawn if x.uncertain.all() else drawn[:, x.uncertain]}

    beyond = (y_sigma < 0) | (x_sigma < 0) | (abs(rho) >= 1)
    return densities.wall(beyond, density), Removed((name,), draw)


def has_grid(curve: Curve) -> bool:
    """Whether its true x are left to a grid or to the sampler, so that a fit must check them."""
    if not curve.latent_values:
        return False
    if len(curve.latent_values) < len(curve.uncertain_predictors):
        return True
    if is_line(curve):
        return condensed_line(curve, 0) is not None
    return linear_system(curve) is None or len(curve.y) >= FEWEST_POINTS


def grid_error(curve: Curve, refinement: int, values: Values) -> float:
    """How far the log likelihood is off at some draws, by the full sum or a finer, wider grid."""
    if is_line(curve):
        if (coarse := condensed_line(curve, refinement)) is None:
            return 0.0
        fine = on_line(curve)[0].sum()
    elif (system := linear_system(curve)) is not None:
        if (coarse := condensed_plane(system, refinement)) is None:
            return 0.0
        fine = on_plane(system)[0].sum()
    elif (nodes := node_count(curve, refinement)) is None:
        return 0.0
    else:
        coarse, fine = (on_grid(curve, nodes * k, refinement + k - 1)[0].sum() for k in (1, 3))
    difference: Array = evaluate(coarse, values) - evaluate(fine, values)
    return float(np.nan_to_num(np.abs(difference), nan=np.inf).mean())
