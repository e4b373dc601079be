"""Integrating out the true x of a curve's points: in closed form on a line, else by quadrature."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesinf.compiler.merging.linear import slope_in
from bayesinf.compiler.rewrites.base import Removed, Rewritten, Values, choose, in_chunks
from bayesinf.compiler.rewrites.condensing import on_tensor_grid, weighted_sum
from bayesinf.errors import SpecError
from bayesinf.spec import densities
from bayesinf.spec.arrays import Array
from bayesinf.spec.correlations import is_plain_normal
from bayesinf.spec.distributions.base import is_open
from bayesinf.spec.distributions.flat import Flat
from bayesinf.spec.distributions.population import NormalMixture
from bayesinf.spec.error_models import Sigmas
from bayesinf.spec.expressions.expression import Constant, Expression, placeholder
from bayesinf.spec.expressions.formulas import LOG_ROOT_2PI
from bayesinf.spec.expressions.graph import evaluate, is_pointwise, is_zero, names, vectorise
from bayesinf.spec.expressions.quadrature import gauss_legendre
from bayesinf.spec.expressions.shaping import logsumexp, stack
from bayesinf.spec.expressions.tracing import where
from bayesinf.spec.model import Model
from bayesinf.spec.observations.base import Likelihood
from bayesinf.spec.observations.curve import Curve, X
from bayesinf.spec.parameter import Parameter

#: A curve's true x are sampled once its quadrature would need more nodes than this in all.
MOST_NODES = 4_000_000
# The grid reaches this many sigma either side of each measured x.
_REACH = 7.0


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
    if not isinstance(curve.latent, Parameter):
        return False
    others = [e for o in model.observations.values() if o is not curve for e in o.expressions]
    others += [e for parameter in model.parameters.values() for e in parameter.needs]
    return curve.latent.name not in names(*others)


def is_line(curve: Curve) -> bool:
    prior = curve.latent.prior
    is_flat = isinstance(prior, Flat) and is_open(prior.lower) and is_open(prior.upper)
    return (
        (is_flat or is_plain_normal(curve.latent) or isinstance(prior, NormalMixture))
        and (curve.uncertain.all() or prior == curve.population)
        and isinstance(curve.y_errors, Sigmas)
        and not curve.is_censored
        and slope_in(curve.function, X) is not None
    )


def condensed_line(curve: Curve, refinement: int) -> Expression | None:
    """The total log likelihood of a long line from a few nodes, or None if that gains nothing.

    Each point's term is quadratic in its x and y, and smooth in its errors.
    """
    errors, prior = (
        (curve.x_errors, curve.y_errors.sigmas, curve.xy_correlation),
        curve.latent.prior,
    )
    if not all(isinstance(error, Constant) for error in errors) or not curve.uncertain.all():
        return None
    if isinstance(prior, NormalMixture) or prior.value_shape or curve.scatter.shape:
        return None
    x_sigma, y_sigma, rho = (np.broadcast_to(error.value, curve.y.shape) for error in errors)
    counts = [3, 3, *(7 + 3 * refinement if np.ptp(error.value) else 1 for error in errors)]
    if 4 * np.prod(counts) > len(curve.y) or len(curve.y) < 1000 or refinement > 8:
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
    slope: Any = slope_in(curve.function, X)
    x_sigma, y_sigma, rho = curve.x_errors, curve.y_errors.sigmas, curve.xy_correlation
    residual = curve.y - curve.prediction
    rho = rho if is_zero(rho) or curve.uncertain.all() else rho * curve.uncertain
    shared = rho * y_sigma - slope * x_sigma
    own = y_sigma**2 * (1 - rho**2) + curve.scatter**2
    variance = own + shared**2
    precision = 1 / variance
    estimate = curve.x - x_sigma * shared * residual * precision
    spread = x_sigma**2 * own * precision
    density = -0.5 * residual**2 * precision - LOG_ROOT_2PI
    prior, name = curve.latent.prior, curve.latent.name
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
        return {name: drawn if curve.uncertain.all() else drawn[:, curve.uncertain]}

    beyond = (y_sigma <= 0) | (x_sigma < 0) | (abs(rho) >= 1)
    return densities.wall(beyond, density), Removed((name,), draw)


def node_count(curve: Curve, refinement: int) -> int | None:
    """How many nodes each point gets, or None if the points cannot be integrated one by one."""
    if not curve.y_errors.independent or not is_pointwise(curve.function, X):
        return None
    if not all(isinstance(end, Constant) for end in curve.latent.prior.support):
        return None
    # The step must resolve the range of x over which f moves by one error in y.
    sharpness = 1.0
    if isinstance(curve.x_errors, Constant) and isinstance(curve.y_errors.quoted, Constant):
        slope = np.ptp(curve.y) / max(np.ptp(curve.x), curve.x_errors.value.max())
        ratios = slope * curve.x_errors.value / curve.y_errors.quoted.value
        sharpness = min(float(np.hypot(1, np.quantile(ratios, 0.9))), 8)
    nodes = 8 * int(np.ceil(2.5 * sharpness * 2**refinement))
    return nodes if nodes * len(curve.y) <= MOST_NODES else None


def grid(curve: Curve, nodes: int, refinement: int) -> tuple[Any, Any]:
    """The nodes of each point, along the first axis, and their weights."""
    reach = (_REACH + 1.5 * refinement) * curve.x_errors
    start, stop = curve.x - reach, curve.x + reach
    places, weights = (np.arange(nodes) + 0.5) / nodes, np.full(nodes, 1 / nodes)
    lower, upper = curve.latent.prior.support
    if not (is_open(lower) and is_open(upper)):
        # Equal steps are best for an integrand that dies away, but not for one that is cut off.
        start = np.maximum(np.minimum(start, upper - reach), lower)
        stop = np.minimum(np.maximum(stop, lower + reach), upper)
        inner, shares = gauss_legendre(8)
        places = (np.arange(nodes // 8)[:, None] + inner).ravel() / (nodes // 8)
        weights = np.tile(shares, nodes // 8) / (nodes // 8)
    span = stop - start
    return where(curve.uncertain, start + span * places[:, None], curve.x), where(
        curve.uncertain, span, 1.0
    ) * weights[:, None]


def on_grid(curve: Curve, nodes: int, refinement: int) -> tuple[Expression, Removed]:
    """A grid about each measured x covers every branch of f that the point can have come from."""
    true_x = placeholder(" true x", curve.x.shape)
    prior = curve.latent.prior.log_density(true_x)
    prior = prior if curve.uncertain.all() else where(curve.uncertain, prior, 0.0)
    integrand = curve.log_density_given(Constant(curve.y), true_x) + prior
    places, weights = grid(curve, nodes, refinement)
    table = vectorise(integrand, {true_x.static[0]: places}) + np.log(weights)
    # Draws come from a finer grid, and are spread over their cells.
    fine = min(8 * nodes, max(nodes, 8 * (4000 // len(curve.y))))

    def draw(values: Values, count: int, rng: np.random.Generator) -> Values:
        places, weights = grid(curve, fine, refinement)
        cells = vectorise(integrand, {true_x.static[0]: places}) + np.log(weights)
        chosen, drawn = choose(cells, values, count, rng), np.empty((count, len(curve.y)))
        for rows, found in in_chunks(stack([places, weights]), values, count):
            centre, width = np.take_along_axis(found, chosen[rows, None, None], 2)[
                :, :, 0
            ].swapaxes(0, 1)
            drawn[rows] = centre + width * (rng.random(centre.shape) - 0.5)
        return {curve.latent.name: drawn[:, curve.uncertain]}

    return logsumexp(table, 0), Removed((curve.latent.name,), draw)


def grid_error(curve: Curve, refinement: int, values: Values) -> float:
    """How far the log likelihood is off at some draws, by the full sum or a finer, wider grid."""
    if is_line(curve):
        if (coarse := condensed_line(curve, refinement)) is None:
            return 0.0
        fine = on_line(curve)[0].sum()
    elif (nodes := node_count(curve, refinement)) is None:
        return 0.0
    else:
        coarse, fine = (on_grid(curve, nodes * k, refinement + k - 1)[0].sum() for k in (1, 3))
    difference: Array = evaluate(coarse, values) - evaluate(fine, values)
    return float(np.nan_to_num(np.abs(difference), nan=np.inf).mean())


def is_monotonic(curve: Curve, values: Values) -> bool:
    """Whether f only rises or only falls within reach of each point, at some draws."""
    steps = np.linspace(-4, 4, 33)[:, None] * curve.x_errors
    slopes = np.diff(evaluate(vectorise(curve.function, {X: curve.x + steps}), values), axis=1)
    return not ((slopes > 0).any(1) & (slopes < 0).any(1)).any()
