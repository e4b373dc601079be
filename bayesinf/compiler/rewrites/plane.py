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
from bayesinf.spec.arrays import Array
from bayesinf.spec.densities import wall
from bayesinf.spec.distributions.base import is_open
from bayesinf.spec.distributions.continuous import Normal
from bayesinf.spec.distributions.flat import Flat
from bayesinf.spec.error_models import Sigmas
from bayesinf.spec.expressions.expression import Constant, Expression, placeholder
from bayesinf.spec.expressions.formulas import LOG_ROOT_2PI
from bayesinf.spec.expressions.graph import is_zero, names, substitute, swapping, transform
from bayesinf.spec.expressions.shaping import broadcast_to, stack
from bayesinf.spec.observations.curve import Curve
from bayesinf.spec.observations.predictors import Predictor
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


@dataclass(frozen=True)
class System:
    """A curve in the linear form.

    Attributes:
        free: The predictors whose true values it integrates out.
        rest: The log density of what is not normal in a pinned predictor.
    """

    curve: Curve
    free: list[Predictor]
    rows: list[Row]
    errors: Errors
    rest: Expression


def linear_system(curve: Curve, pinned: Predictor | None = None) -> System | None:
    """The rows of y and of each predictor whose prior is normal; or None if there is no such form.

    A predictor whose prior is flat has no row, since its measured values then say nothing. The true
    values of a pinned one stay as its stand-in, so it need be neither linear nor normal.
    """
    uncertain = curve.uncertain_predictors
    free = [p for p in uncertain if p is not pinned]
    if not curve.columns or len(uncertain) > _MOST_INTEGRATED or curve.is_censored:
        return None
    if not isinstance(curve.y_errors, Sigmas) or not all(p.is_normal for p in free):
        return None
    rows, rest = [_row(curve, free, None, curve.function_of(uncertain), curve.scatter)], []
    for i, p in enumerate(uncertain):
        if not (p.uncertain.all() or p.follows_population):
            return None
        prior = p.latent.prior if p.uncertain.all() else p.population
        is_whole = all(map(is_open, prior.support))
        if type(prior) is Normal and is_whole:
            mean = prior.mean
            for earlier in uncertain[:i]:
                (mean,) = transform([mean], swapping(earlier.true, earlier.stand_in))
            rows.append(_row(curve, free, p, mean, prior.sigma))
        elif p is pinned and names(*prior.expressions).keys().isdisjoint(curve.latent_values):
            rest.append(prior.log_density_anywhere(p.stand_in))
        elif not (type(prior) is Flat and is_whole):
            return None
    errors = _errors_of(curve, pinned)
    if pinned is not None and pinned.is_normal:
        # Its error is known, and tells of those that are correlated with it.
        own = _own_error(curve, pinned)
        rows.append(_scaled(pinned.x - pinned.stand_in, own, ZERO, pinned.x))
        rest.append(Constant(LOG_ROOT_2PI * ~pinned.uncertain))
    elif pinned is not None:
        rest.append(pinned.errors.log_density(pinned.x - pinned.stand_in))
    found = [row for row in rows if row is not None]
    return System(curve, free, found, errors, summed(*rest)) if len(found) == len(rows) else None


def _row(
    curve: Curve, free: list[Predictor], own: Predictor | None, mean: Expression, width: Expression
) -> Row | None:
    """That of a predictor about the mean of its population; or with no predictor, that of y."""
    slopes = {p: slope for p in free if (slope := slope_in(mean, p.key)) is not None}
    if len(slopes) < len(free) or not names(*slopes.values()).keys().isdisjoint(
        p.key for p in free
    ):
        return None
    if not names(mean, width).keys().isdisjoint(curve.latent_values):
        return None
    gains = [-slopes.get(p, ZERO) for p in curve.uncertain_predictors] + [ZERO]
    measured = value = curve.y if own is None else own.x
    if own is None or own in free:
        gains = list(map(summed, gains, _own_error(curve, own)))
    else:
        value = own.stand_in
    residual = value - substitute(mean, {p.key: Constant(p.x) for p in free})
    return _scaled(residual, gains, width, measured)


def _own_error(curve: Curve, own: Predictor | None) -> list[Expression]:
    return [ONE if p is own else ZERO for p in (*curve.uncertain_predictors, None)]


def _scaled(residual: Expression, gains: list[Expression], width: Expression, like: Array) -> Row:
    scale = float(np.ptp(like) or abs(like[0]) or 1.0)
    residual, width, *gains = (product(e, Constant(1 / scale)) for e in (residual, width, *gains))
    return Row(residual, gains, width, scale)


def _errors_of(curve: Curve, pinned: Predictor | None) -> Errors:
    sigmas = [p.errors.quoted if p is pinned else p.x_errors for p in curve.uncertain_predictors]
    return {
        (i, j): [*sigmas, curve.y_errors.sigmas][i] if i == j else entry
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
    beyond += [errors[i, i] < 0 for i in range(count)] + [
        row.width <= 0 for row in rows[1:] if not is_zero(row.width)
    ]
    for condition in beyond:
        density = wall(condition, density)
    return density


def log_density(system: System) -> Expression:
    """Of each point, with the true values of the free predictors integrated out."""
    density = summed(-0.5 * summed(*normal_parts(system.rows, system.errors)), system.rest)
    return within_walls(density, system.rows, system.errors)


def on_plane(system: System) -> tuple[Expression, Removed]:
    taken = tuple(p.latent.name for p in system.free)
    return log_density(system), Removed(taken, partial(draw_free, system))


def draw_free(system: System, values: Values, count: int, rng: np.random.Generator) -> Values:
    """The errors in x are normal along with the residuals, so the same factors give them next."""
    rows, free, shape = system.rows, system.free, system.curve.y.shape
    errors = [Row(ZERO, _own_error(system.curve, p), ZERO, 1.0) for p in free]
    lower, variances = factorise(_covariance([*rows, *errors], system.errors), may_be_singular=True)
    fresh, true = innovations(lower, [row.residual for row in rows]), []
    for p, row, variance in zip(free, lower[len(rows) :], variances[len(rows) :], strict=True):
        fresh.append(np.sqrt(np.maximum(variance, 0)) * placeholder(p.key, shape))
        true.append(broadcast_to(p.x - dot([*row, ONE], fresh), shape))
    noise = {p.key: rng.standard_normal((count, *shape)) for p in free}
    root = stack(true)
    known = {name: noise[name] if name in noise else values[name] for name in names(root)}
    # Each chunk of noise is used once, so the true values take its place.
    for chunk, found in in_chunks(root, known, count):
        for i, p in enumerate(free):
            noise[p.key][chunk] = found[:, i]
    return {p.latent.name: noise[p.key][:, p.uncertain] for p in free}
