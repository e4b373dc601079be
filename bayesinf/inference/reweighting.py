"""A sample of one posterior, reweighted to another by Pareto-smoothed importance sampling.

Even weights prove nothing about regions that the sample never visited. So the new posterior is
also searched for modes, and followed into its tails, and all its mass must lie among the points.
"""

from dataclasses import replace

import numpy as np
from arviz_stats.base import array_stats

from bayesinf.inference.modes import Nowhere
from bayesinf.inference.posterior import PRECISE, Posterior
from bayesinf.inference.sample import Integral, Ranked, Sample
from bayesinf.inference.survey import Diverges, survey
from bayesinf.inference.tails import march
from bayesinf.inference.target import Target
from bayesinf.spec.arrays import Array

#: Above this Pareto shape the weights have no variance, and errors could not be stated.
PARETO_K = 0.5
# The mass that may lie where the old sample does not reach.
_UNSEEN = 1e-4
_MOST_MARCHED = 12


def reweight(
    old: Posterior,
    target: Target,
    log_ratio: Array,
    changed: Array,
    ess: float,
    rng: np.random.Generator,
) -> Posterior | None:
    """The new posterior, or None if resampling cannot vouch for it.

    Args:
        old: The posterior that was sampled.
        target: The new density.
        log_ratio: ln(new / old) at the old points.
        changed: The coordinates whose priors differ.
        ess: The fewest effective points to accept.
        rng: The source of randomness.
    """
    sample = _weighted(old, log_ratio, ess)
    if sample is None:
        return None
    try:
        chart, modes, tails = survey(target, rng)
    except (Diverges, Nowhere):
        return None
    shift = np.logaddexp.reduce(sample.log_weights) - np.logaddexp.reduce(old.sample.log_weights)
    moved = sample.shares - old.sample.shares

    def integrate() -> Integral | None:
        before = old.evidence
        return before and Integral(before.log + shift, before.deviations + moved)

    draws = sample.x[sample.resampled(old.draws[..., 0].size, rng)].reshape(old.draws.shape)
    new = replace(old, sample=sample, draws=draws, statistics={}, integrate=integrate)
    new = replace(new, chart=chart, modes=modes, tails=tails)
    return new if _is_covered(old, new, changed) else None


def _weighted(old: Posterior, log_ratio: Array, ess: float) -> Sample | None:
    log_weights = old.sample.log_weights + log_ratio
    keep = log_weights > -np.inf
    if np.isnan(log_weights).any() or keep.sum() < ess:
        return None
    sample = Sample(old.sample.x[keep], log_weights[keep], old.sample.batch[keep])
    effective = 1 / (sample.weights @ sample.weights)
    # Weights with no tail need no smoothing, and a Pareto fit to them means nothing.
    if sample.weights.max() * effective > 5:
        smoothed, k = array_stats.psislw(-sample.log_weights)
        if not k <= PARETO_K:
            return None
        total = np.logaddexp.reduce(sample.log_weights) - np.logaddexp.reduce(smoothed)
        sample = replace(sample, log_weights=smoothed + total)
    if not old.weighted and old.diagnostics is not None:
        effective *= min(1, old.diagnostics.ess / old.diagnostics.draws) * 2
    if effective < ess:
        return None
    is_small = old.weighted and sample.x.shape[1] <= PRECISE
    if is_small and max(Ranked(sample, column).limit_error() for column in sample.x.T) > 0.005:
        return None
    return sample


def _is_covered(old: Posterior, new: Posterior, changed: Array) -> bool:
    assert old.chart is not None
    assert new.chart is not None
    sample, before, after = new.sample, old.chart.target, new.chart.target
    total = np.logaddexp.reduce([mode.log_mass for mode in new.modes])
    u = new.chart.coordinates(sample.x)
    reach = np.sqrt(u.shape[1]) + 2
    for mode in new.modes:
        share = np.exp(mode.log_mass - total)
        near = np.linalg.norm(mode.shape.whiten(u), axis=1) < reach
        if share > _UNSEEN and (sample.weights @ near < share / 30 or near.sum() < 30):
            return False
    for position in changed.tolist():
        x = sample.x[:, position]
        width = np.diff(Ranked(sample, x).value_at(np.array([0.16, 0.84])))[0] / 2
        for upper, was, now in (
            (False, before.lower, after.lower),
            (True, before.upper, after.upper),
        ):
            sign = 1 if upper else -1
            # Where a bound has moved out, the sample must have died away well before it.
            if sign * now[position] > sign * was[position]:
                last = sign * (was[position] - x) < width
                if sample.weights @ last > _UNSEEN or len(changed) > _MOST_MARCHED:
                    return False
            if len(changed) <= _MOST_MARCHED and _gains_beyond(
                before, after, sample, position, upper
            ):
                tail = new.tails.get((position, upper)) or march(
                    new.chart, new.modes[0], position, upper
                )
                unseen = sign * tail.x[:, position] > (sign * x).max()
                if np.exp(tail.log_mass[unseen] + new.modes[0].log_mass - total).sum() > _UNSEEN:
                    return False
    return True


def _gains_beyond(
    before: Target, after: Target, sample: Sample, position: int, upper: bool
) -> bool:
    """Whether the new prior favours the region past the last point more than the old one did."""
    x, sign = sample.x[:, position], 1 if upper else -1
    was, now = ((target.upper if upper else target.lower)[position] for target in (before, after))
    if sign * now > sign * was or after.tilt is None:
        return True
    last, decades = sign * (sign * x).max(), 10.0 ** np.arange(13)
    points = np.tile(sample.x[sample.weights.argmax()], (len(decades) + 1, 1))
    points[1:, position] = (
        now + (last - now) / decades if np.isfinite(now) else last + sign * np.ptp(x) * decades
    )
    ratios = after.tilt(points)[0]
    return not ratios[1:].max() < ratios[0] + 2
