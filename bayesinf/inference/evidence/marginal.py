"""The marginal density of one coordinate, with its minor peaks and far into its tails.

The scan sets the knots, and Laplace's method gives a smooth curve through them. Importance sampling
of each slice then corrects it, so the curve is exact but for a Monte Carlo error that is known.
"""

from typing import NamedTuple

import numpy as np

from bayesinf.inference import mixtures, quasirandom
from bayesinf.inference.sample import BATCHES, batch_error
from bayesinf.inference.samplers.collapsed import Collapsed
from bayesinf.inference.search.conditional import Conditional
from bayesinf.inference.search.newton import Summit
from bayesinf.inference.search.survey import Survey
from bayesinf.spec.arrays import Array

# The curve is followed so far below its top, in ln, since the next data set may pull there; and its
# slices are sampled down to the second depth.
_FLOOR, _SAMPLED = 300.0, 120.0
# An interval is halved while a straight line misses the curve by more than this, in ln.
_BEND, _MOST_HALVINGS, _MOST_NEW_KNOTS = 0.001, 24, 20_000
# The miss may grow e-fold with so much depth. Below the second number of sigmas it is only noise.
_EASING, _FINEST = 100.0, 0.02
# What the straight lines still miss counts as an error that so many neighbouring knots share.
_COHERENT = 32
# Beyond each end of the scan, knots lie at these multiples of its span.
_BEYOND = 10 ** np.arange(-1, 4, 0.25)
# The work of all the slices together, a few seconds'.
_WORK = 3e9
# A slice with a larger relative error than this is left as Laplace's method gave it.
_WORST_ERROR = 0.2


class MarginalDensity(NamedTuple):
    """A density at rising points x, up to a factor.

    Attributes:
        deviations: Each batch's relative deviation from it, one batch a row.
        guessed: Whether each point has only Laplace's method to vouch for it.
    """

    x: Array
    logs: Array
    deviations: Array
    guessed: Array


def marginal_density(
    survey: Survey, position: int, rng: np.random.Generator
) -> MarginalDensity | None:
    """None if the other coordinates have several modes, or are far from Gaussian, in a slice."""
    space, held = survey.space, np.array([position])
    if len(np.setdiff1d(survey.landscape.hard, held)):
        return None
    if (proposal := mixtures.proposal(survey, held, rng)) is None:
        return None
    knots = mixtures.complete_scan(survey.landscape, 0, position, rng).table.knots
    knots = np.concatenate(
        [knots[0] - np.ptp(knots) * _BEYOND, knots, knots[-1] + np.ptp(knots) * _BEYOND]
    )
    integrand, peaks = proposal.integrand, survey.landscape.peaks
    conditional = (
        integrand.conditional
        if isinstance(integrand, Collapsed)
        else Conditional.through(space, held, peaks.rest, peaks.summit)
    )
    knots, logs = _resolved(conditional, np.unique(knots))
    points = np.tile(peaks.summit.u[0], (len(knots), 1))
    points[:, position] = knots
    x = space.evaluate(points).x
    # Next to a bound, many knots are one float.
    _, distinct = np.unique(x[:, position], return_index=True)
    distinct = distinct[space.target.priors.contains(x[distinct])]
    x, knots, logs = x[distinct], knots[distinct], logs[distinct]
    ratios = np.ones((BATCHES, len(knots)))
    if isinstance(integrand, Collapsed):
        ratios = _slices_over_laplace(integrand, knots, logs, rng)
    mean = ratios.mean(0)
    guessed = ~(batch_error(ratios) < _WORST_ERROR * mean)
    if guessed[logs > logs.max() - 5].mean() > 0.1:
        return None
    factors = np.interp(knots, knots[~guessed], mean[~guessed])
    misses = np.append(np.fmin(_misses(knots, logs), 20 * _BEND), 0)
    stand_ins = rng.standard_normal((BATCHES, len(knots)))[:, np.arange(len(knots)) // _COHERENT]
    logs = logs + np.log(factors / space.slope(x)[:, position])
    deviations = np.where(guessed, 0, ratios / factors - 1) + np.sqrt(BATCHES) * misses * stand_ins
    return MarginalDensity(x[:, position], logs, deviations, guessed)


def _laplace(conditional: Conditional, knots: Array) -> tuple[Array, Summit]:
    chunks = np.array_split(knots, 1 + len(knots) // conditional.chunk)
    logs, known = [], []
    for chunk in chunks:
        logs.append(conditional.log_marginal(summit := conditional.solve(chunk[:, None])))
        known.append(summit.rows(slice(None, None, len(chunks))))
    return np.concatenate(logs), Summit.joined(known)


def _misses(knots: Array, logs: Array) -> Array:
    """How far the curve is from a straight line in each interval."""
    kinks = np.pad(np.abs(np.diff(np.diff(logs) / np.diff(knots))), 1)
    return np.maximum(kinks[1:], kinks[:-1]) * np.diff(knots) / 8


def _resolved(conditional: Conditional, knots: Array) -> tuple[Array, Array]:
    """Knots between which Laplace's curve is straight, and that curve, down to the floor."""
    logs, known = _laplace(conditional, knots)
    for _ in range(_MOST_HALVINGS):
        top, widths = logs.max(), np.diff(knots)
        misses = _misses(knots, np.fmax(logs, top - 2 * _FLOOR))
        depths = top - np.maximum(logs[1:], logs[:-1])
        allowed = _BEND * np.exp(depths / _EASING)
        is_wide = widths > _FINEST * conditional.widths[0]
        middles = ((knots[1:] + knots[:-1]) / 2)[(misses > allowed) & (depths < _FLOOR) & is_wide]
        if not 0 < len(middles := np.setdiff1d(middles, knots)) <= _MOST_NEW_KNOTS:
            break
        conditional = conditional.knowing(known)
        more, known = _laplace(conditional, middles)
        order = np.argsort(knots := np.append(knots, middles))
        knots, logs = knots[order], np.append(logs, more)[order]
    first, last = np.flatnonzero(logs > logs.max() - _FLOOR)[[0, -1]]
    return knots[first : last + 1], np.fmax(logs[first : last + 1], logs.max() - _FLOOR)


def _slices_over_laplace(
    integrand: Collapsed, knots: Array, logs: Array, rng: np.random.Generator
) -> Array:
    """Each batch's estimate of the integral of each slice, over Laplace's. NaN where not drawn."""
    ratios, drawn = np.full((BATCHES, len(knots)), np.nan), logs > logs.max() - _SAMPLED
    each = integrand.space.target.affordable(_WORK / integrand.cost / drawn.sum() / BATCHES, 1, 64)
    solved = len(integrand.solved)
    # All slices share their quasi-random points, so that the curve stays smooth.
    uniform = quasirandom.shifted(quasirandom.shifts(max(solved, 1), BATCHES, rng), 0, each)
    values = np.repeat(knots[drawn], each)[:, None]
    for batch, points in enumerate(uniform[..., :solved]):
        found = integrand.draw(values, np.tile(points, (drawn.sum(), 1)), rng).log_integrand
        excess = np.nan_to_num(found.reshape(-1, each), nan=-np.inf) - logs[drawn, None]
        ratios[batch, drawn] = np.exp(excess).mean(1)
    return ratios
