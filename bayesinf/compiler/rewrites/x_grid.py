"""Integrating out the true values of one predictor on a grid for each point.

Any other predictors with errors must be linear and normal, so that they have a closed form at each
node.
"""

from typing import Any

import numpy as np

from bayesinf.compiler.rewrites import plane
from bayesinf.compiler.rewrites.base import Removed, Values, choose, in_chunks
from bayesinf.spec.distributions.base import is_open
from bayesinf.spec.expressions.expression import Constant, Expression, placeholder
from bayesinf.spec.expressions.graph import is_pointwise, names, vectorise
from bayesinf.spec.expressions.quadrature import gauss_legendre
from bayesinf.spec.expressions.shaping import logsumexp, stack
from bayesinf.spec.expressions.tracing import where
from bayesinf.spec.observations.curve import Curve
from bayesinf.spec.observations.predictors import Predictor

#: A curve's true x are sampled once its quadrature would need more nodes than this in all.
MOST_NODES = 4_000_000
# The grid reaches this many sigma either side of each measured x.
_REACH = 7.0
# A grid that reaches into the tails of an error model starts with this many times more nodes.
_FOR_TAILS = 4


def _gridded(curve: Curve) -> tuple[Predictor, plane.System | None] | None:
    """The predictor that gets the grid, and the linear form of the others if there are any."""
    first, *others = uncertain = curve.uncertain_predictors
    if not others:
        return first, None
    systems = ((p, plane.linear_system(curve, p)) for p in uncertain)
    return next((pair for pair in systems if pair[1] is not None), None)


def node_count(curve: Curve, refinement: int) -> int | None:
    """How many nodes each point gets, or None if the points cannot be integrated one by one."""
    if not curve.has_independent_points or (chosen := _gridded(curve)) is None:
        return None
    if not is_pointwise(curve.function, (x := chosen[0]).key):
        return None
    if not all(isinstance(end, Constant) for end in x.latent.prior.support):
        return None
    if not (x.uncertain.all() or x.follows_population or not x.latent.prior.value_shape):
        return None
    # The step must resolve the range of x over which f moves by one error in y.
    sharpness = 1.0
    if isinstance(x.quoted, Constant) and isinstance(curve.y_errors.quoted, Constant):
        slope = np.ptp(curve.y) / max(np.ptp(x.x), x.quoted.value.max())
        errors = curve.y_errors.quoted.value
        # An error of 0 stands beside a scatter, whose size only the check of the grid can tell.
        ratios = slope * x.quoted.value / np.where(errors > 0, errors, np.inf)
        sharpness = min(float(np.hypot(1, np.quantile(ratios, 0.9))), 8)
    nodes = 8 * int(np.ceil(2.5 * sharpness * 2**refinement)) * (1 if x.is_normal else _FOR_TAILS)
    return nodes if nodes * len(curve.y) <= MOST_NODES else None


def grid(x: Predictor, nodes: int, refinement: int) -> tuple[Any, Any]:
    """The nodes of each point, along the first axis, and their weights."""
    reach = (_REACH + 1.5 * refinement) * x.quoted
    if not x.is_normal:
        # Under long tails, the true x may lie anywhere among the others, or well beyond them.
        reach = (reach + np.ptp(x.x)) * 4.0 ** (refinement + 1)
    start, stop = x.x - reach, x.x + reach
    places, weights = (np.arange(nodes) + 0.5) / nodes, np.full(nodes, 1 / nodes)
    lower, upper = x.latent.prior.support
    if not (is_open(lower) and is_open(upper)):
        # Equal steps are best for an integrand that dies away, but not for one that is cut off.
        start = np.maximum(np.minimum(start, upper - reach), lower)
        stop = np.minimum(np.maximum(stop, lower + reach), upper)
        inner, shares = gauss_legendre(8)
        places = (np.arange(nodes // 8)[:, None] + inner).ravel() / (nodes // 8)
        weights = np.tile(shares, nodes // 8) / (nodes // 8)
    if x.is_normal:
        span = stop - start
        found = where(x.uncertain, start + span * places[:, None], x.x)
        return found, where(x.uncertain, span, 1.0) * weights[:, None]
    # Beyond a sigma from the measured x, the steps grow in proportion to the distance.
    start, stop = (np.arcsinh((end - x.x) / x.quoted) for end in (start, stop))
    u = start + (stop - start) * places[:, None]
    return x.x + x.quoted * np.sinh(u), x.quoted * np.cosh(u) * (stop - start) * weights[:, None]


def on_grid(curve: Curve, nodes: int, refinement: int) -> tuple[Expression, Removed]:
    """A grid about each measured x covers every branch of f that the point can have come from."""
    chosen_x = _gridded(curve)
    assert chosen_x is not None  # `node_count` has found it.
    x, others = chosen_x
    if others is None:
        true_x = placeholder(" true x", x.x.shape)
        prior = (x.population if x.follows_population else x.latent.prior).log_density(true_x)
        prior = prior if x.uncertain.all() else where(x.uncertain, prior, 0.0)
        integrand = curve.log_density_given(Constant(curve.y), {x: true_x}) + prior
    else:
        true_x, integrand = x.stand_in, plane.log_density(others)
    places, weights = grid(x, nodes, refinement)
    table = vectorise(integrand, {true_x.static[0]: places}) + np.log(weights)
    # Draws come from a finer grid, and are spread over their cells.
    fine = min(8 * nodes, max(nodes, 8 * (4000 // len(curve.y))))

    def draw(values: Values, count: int, rng: np.random.Generator) -> Values:
        places, weights = grid(x, fine, refinement)
        cells = vectorise(integrand, {true_x.static[0]: places}) + np.log(weights)
        chosen, drawn = choose(cells, values, count, rng), np.empty((count, len(curve.y)))
        for rows, found in in_chunks(stack([places, weights]), values, count):
            picked = np.take_along_axis(found, chosen[rows, None, None], 2)[:, :, 0]
            centre, width = picked.swapaxes(0, 1)
            drawn[rows] = centre + width * (rng.random(centre.shape) - 0.5)
        found_x = {x.latent.name: drawn[:, x.uncertain]}
        if others is None:
            return found_x
        known = {name: values[name] for name in names(integrand) if name != x.key}
        known[x.key] = np.where(x.uncertain, drawn, x.x)
        return {**found_x, **plane.draw_free(others, known, count, rng)}

    return logsumexp(table, 0), Removed(tuple(curve.latent_values), draw)
