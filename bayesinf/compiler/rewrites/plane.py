"""Integrating out the true values of several predictors, where f is linear in them.

Take y less f of the measured x, and each measured x less the mean that its population has at the
measured values of the predictors before it. These residuals do not depend on the true values:

    r = s u + G e,

where e holds the errors in x and in y, G the slopes, u unit normals, and s the scatter and the
widths of the population. So r is normal, with the covariance diag(s**2) + G cov(e) G'. This is
the likelihood of Kelly, ApJ 665 (2007) 1489, in a form where a wide population costs no digits.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesinf.compiler.merging.linear import slope_in
from bayesinf.compiler.rewrites.base import Removed, Values, in_chunks
from bayesinf.spec.densities import wall
from bayesinf.spec.distributions.base import is_open
from bayesinf.spec.distributions.continuous import Normal
from bayesinf.spec.distributions.flat import Flat
from bayesinf.spec.error_models import Sigmas
from bayesinf.spec.expressions.expression import Constant, Expression, placeholder
from bayesinf.spec.expressions.formulas import LOG_ROOT_2PI
from bayesinf.spec.expressions.graph import names, substitute, swapping, transform
from bayesinf.spec.expressions.shaping import broadcast_to, stack
from bayesinf.spec.observations.curve import Curve
from bayesinf.spec.small_matrices import (
    ONE,
    ZERO,
    Triangle,
    dot,
    factorise,
    innovations,
    product,
    summed,
)

#: The lower triangle of the errors in x and y: sigmas on its diagonal, and correlations below.
type Errors = dict[tuple[int, int], Expression]

# The code for each point grows as the cube of the predictors. Past this many, they are sampled.
_MOST_INTEGRATED = 8


@dataclass(frozen=True)
class Row:
    """One residual, with its row of G and its s, all divided by `scale` to keep them near 1."""

    residual: Expression
    gains: list[Expression]
    width: Expression
    scale: float


def linear_system(curve: Curve) -> list[Row] | None:
    """The rows of y and of each predictor whose prior is normal; or None if there is no such form.

    A predictor whose prior is flat has no row, since its measured values then say nothing.
    """
    uncertain = curve.uncertain_predictors
    if not curve.columns or len(uncertain) > _MOST_INTEGRATED or curve.is_censored:
        return None
    if not isinstance(curve.y_errors, Sigmas) or not all(p.is_normal for p in uncertain):
        return None
    rows = [_row(curve, len(uncertain), curve.function_of(uncertain), curve.scatter)]
    for i, p in enumerate(uncertain):
        if not (p.uncertain.all() or p.follows_population):
            return None
        prior = p.latent.prior if p.uncertain.all() else p.population
        if type(prior) not in (Normal, Flat) or not all(map(is_open, prior.support)):
            return None
        if isinstance(prior, Normal):
            mean = prior.mean
            for earlier in uncertain[:i]:
                (mean,) = transform([mean], swapping(earlier.true, earlier.stand_in))
            rows.append(_row(curve, i, mean, prior.sigma))
    found = [row for row in rows if row is not None]
    return found if len(found) == len(rows) else None


def _row(curve: Curve, place: int, mean: Expression, width: Expression) -> Row | None:
    uncertain = curve.uncertain_predictors
    slopes = [slope for p in uncertain if (slope := slope_in(mean, p.key)) is not None]
    if len(slopes) < len(uncertain) or not names(*slopes).keys().isdisjoint(
        p.key for p in uncertain
    ):
        return None
    if not names(mean, width).keys().isdisjoint(curve.latent_values):
        return None
    measured = [*(p.x for p in uncertain), curve.y][place]
    residual = measured - substitute(mean, {p.key: Constant(p.x) for p in uncertain})
    gains = [ONE if i == place else -slope for i, slope in enumerate([*slopes, ZERO])]
    scale = float(np.ptp(measured) or abs(measured[0]) or 1.0)
    residual, width, *gains = (product(e, Constant(1 / scale)) for e in (residual, width, *gains))
    return Row(residual, gains, width, scale)


def errors_of(curve: Curve) -> Errors:
    sigmas = [*(p.x_errors for p in curve.uncertain_predictors), curve.y_errors.sigmas]
    return {
        (i, j): sigmas[i] if i == j else entry
        for i, row in enumerate(curve.correlations)
        for j, entry in enumerate(row)
    }


def _covariance(rows: list[Row], errors: Errors) -> Triangle:
    def entry(a: Row, b: Row) -> Expression:
        terms = [a.width**2] if a is b else []
        for (i, j), value in errors.items():
            # The gains are seldom given point by point, so they are multiplied first.
            gain = product(a.gains[i], b.gains[j])
            if i == j:
                terms.append(product(gain, value**2))
            else:
                gain = summed(gain, product(a.gains[j], b.gains[i]))
                terms.append(product(gain, value, errors[i, i], errors[j, j]))
        return summed(*terms)

    return [[entry(a, b) for b in rows[: i + 1]] for i, a in enumerate(rows)]


def normal_parts(rows: list[Row], errors: Errors) -> tuple[Expression, Expression]:
    """The chi-squared of each point, and the rest of -2 ln L."""
    lower, variances = factorise(_covariance(rows, errors))
    fresh = innovations(lower, [row.residual for row in rows])
    squares = summed(*(r**2 * (1 / variance) for r, variance in zip(fresh, variances, strict=True)))
    constant = 2 * sum(np.log(row.scale) + LOG_ROOT_2PI for row in rows)
    # One logarithm serves all the variances.
    return squares, np.log(product(*variances)) + constant


def within_walls(density: Expression, rows: list[Row], errors: Errors) -> Expression:
    """Zero where a fitted error, width or correlation is impossible."""
    count = len(rows[0].gains)
    matrix = [[*(errors[i, j] for j in range(i)), ONE] for i in range(count)]
    beyond = [variance <= 0 for variance in factorise(matrix, may_be_singular=True)[1]]
    beyond += [errors[i, i] < 0 for i in range(count)] + [row.width <= 0 for row in rows[1:]]
    for condition in beyond:
        density = wall(condition if density.shape else np.max(condition), density)
    return density


def on_plane(curve: Curve, rows: list[Row]) -> tuple[Expression, Removed]:
    errors = errors_of(curve)
    density = within_walls(-0.5 * summed(*normal_parts(rows, errors)), rows, errors)
    return density, Removed(tuple(curve.latent_values), partial(_draw, curve, rows))


def _draw(
    curve: Curve, rows: list[Row], values: Values, count: int, rng: np.random.Generator
) -> Values:
    """The errors in x are normal along with the residuals, so the same factors give them next."""
    uncertain, shape = curve.uncertain_predictors, curve.y.shape
    gains = [
        [ONE if i == j else ZERO for j in range(len(uncertain) + 1)] for i in range(len(uncertain))
    ]
    matrix = _covariance([*rows, *(Row(ZERO, own, ZERO, 1.0) for own in gains)], errors_of(curve))
    lower, variances = factorise(matrix, may_be_singular=True)
    fresh, true = innovations(lower, [row.residual for row in rows]), []
    for p, row, variance in zip(uncertain, lower[len(rows) :], variances[len(rows) :], strict=True):
        fresh.append(np.sqrt(np.maximum(variance, 0)) * placeholder(p.key, shape))
        true.append(broadcast_to(p.x - dot([*row, ONE], fresh), shape))
    noise = {p.key: rng.standard_normal((count, *shape)) for p in uncertain}
    root = stack(true)
    known = {name: noise[name] if name in noise else values[name] for name in names(root)}
    # Each chunk of noise is used once, so the true values take its place.
    for chunk, found in in_chunks(root, known, count):
        for i, p in enumerate(uncertain):
            noise[p.key][chunk] = found[:, i]
    return {p.latent.name: noise[p.key][:, p.uncertain] for p in uncertain}
