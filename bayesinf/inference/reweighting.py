"""A sample of one posterior, reweighted to another by Pareto-smoothed importance sampling.

Even weights prove nothing about regions that the sample never visited. So the new posterior is
also searched for modes, and followed into its tails, and all its mass must lie among the points.
"""

from dataclasses import replace

import numpy as np

from bayesinf.inference.posterior import Posterior, resampled_rows
from bayesinf.inference.sample import Integral, Ranked, Sample
from bayesinf.inference.search.modes import mode_at
from bayesinf.inference.search.scans import Unresolved
from bayesinf.inference.search.survey import Diverges, Survey, TooNarrow, survey_from
from bayesinf.inference.search.tails import march
from bayesinf.inference.settings import LIMIT_ERROR, PRECISE
from bayesinf.inference.target import Frame, Priors, Space, Target
from bayesinf.spec.arrays import Array

#: Above this Pareto shape the weights have no variance, and errors could not be stated.
PARETO_K = 0.5
# The mass that may lie where the old sample does not reach.
_UNSEEN = 1e-4
_MOST_MARCHED = 12
# The search of the new posterior sets out from the highest of so many of its points.
_STARTS = 64
# A ratio of priors has no tail if it stays below this many times its weighted mean.
_BOUNDED = 5.0
# A sample that keeps this share of its effective points keeps its precision where no prior changed.
_AS_EFFECTIVE = 0.8
# So many points are plenty to show that a sample lies in a single smooth peak.
_PLENTY = 4096


def reweight(
    old: Posterior,
    before: Priors,
    target: Target,
    log_ratio: Array,
    changed: Array,
    ess: float,
    rng: np.random.Generator,
) -> Posterior | None:
    """The new posterior, or None if resampling cannot vouch for it.

    Args:
        old: The posterior that was sampled.
        before: Its priors.
        target: The new density.
        log_ratio: ln(new / old) at the old points.
        changed: The coordinates whose priors differ.
        ess: The fewest effective points to accept.
        rng: The source of randomness.
    """
    sample = _weighted(old, log_ratio, changed, ess)
    if sample is None:
        return None
    likeliest = sample.x[sample.resampled(_STARTS, rng)]
    space = Space(target, Frame(likeliest[0]))
    u = space.coordinates(likeliest)
    start = u[space.evaluate(u).log_density.argmax()]
    try:
        surveyed = survey_from(
            space,
            mode_at(space, start, iterations=100),
            rng,
            likeliest[:8] if len(old.modes) > 1 else None,
        )
    except (Diverges, TooNarrow, Unresolved):
        return None
    if not _is_covered(before, surveyed, sample, changed):
        return None
    shift = sample.log_total - old.sample.log_total
    moved = sample.shares - old.sample.shares

    def integrate() -> Integral | None:
        before = old.evidence
        return before and Integral(before.log + shift, before.deviations + moved)

    draws = sample.x[resampled_rows(sample, ess, rng)]
    new = replace(
        old, sample=sample, draws=draws, statistics={}, diagnostics=None, integrate=integrate
    )
    return replace(new, frame=surveyed.space.frame, modes=surveyed.modes, tails=surveyed.tails)


def _weighted(old: Posterior, log_ratio: Array, changed: Array, ess: float) -> Sample | None:
    log_weights = old.sample.log_weights + log_ratio
    keep = log_weights > -np.inf
    if np.isnan(log_weights).any() or keep.sum() < ess:
        return None
    rows = slice(None) if keep.all() else keep
    sample = Sample(old.sample.x[rows], log_weights[rows], old.sample.batch[rows])
    effective = 1 / (sample.weights @ sample.weights)
    # Weights with no tail need no smoothing, and a Pareto fit to them means nothing.
    if sample.weights @ np.exp(log_ratio[rows] - log_ratio.max()) < 1 / _BOUNDED:
        from arviz_stats.base import array_stats  # It takes a third of a second.

        smoothed, k = array_stats.psislw(-sample.log_weights)
        if not k <= PARETO_K:
            return None
        total = sample.log_total - np.logaddexp.reduce(smoothed)
        sample = replace(sample, log_weights=smoothed + total)
    if old.is_correlated and old.diagnostics is not None:
        effective *= min(1, old.diagnostics.ess / old.diagnostics.draws) * 2
    if effective < ess:
        return None
    if old.is_correlated or sample.x.shape[1] > PRECISE:
        return sample
    is_as_effective = effective * (old.sample.weights @ old.sample.weights) > _AS_EFFECTIVE
    columns = sample.x.T[changed] if is_as_effective else sample.x.T
    is_precise = all(Ranked(sample, column).limit_error() <= LIMIT_ERROR for column in columns)
    return sample if is_precise else None


def _is_covered(before: Priors, new: Survey, sample: Sample, changed: Array) -> bool:
    after, few = new.space.target.priors, sample
    if new.landscape.is_smooth:
        rows = slice(None, None, 1 + len(sample.x) // _PLENTY)
        few = Sample(sample.x[rows], sample.log_weights[rows], sample.batch[rows])
    u = new.space.coordinates(few.x)
    total = np.logaddexp.reduce([mode.log_mass for mode in new.modes])
    for found in new.landscape.scans:
        # A plateau has no mode, so each stretch of a rough scan must hold some of the points.
        edges = found.table.quantile(
            np.array([_UNSEEN, 1e-3, *np.arange(0.01, 1, 0.07), 1 - 1e-3, 1 - _UNSEEN])
        )
        held = np.bincount(np.searchsorted(edges, u[:, found.position]), minlength=len(edges) + 1)
        if not found.is_smooth and not held[1:-1].all():
            return False
    reach = np.sqrt(u.shape[1]) + 2
    for mode in new.modes:
        share = np.exp(mode.log_mass - total)
        near = np.linalg.norm(mode.shape.whiten(u), axis=1) < reach
        if share > _UNSEEN and (few.weights @ near < share / 30 or near.sum() < 30):
            return False
    for position in changed.tolist():
        x = sample.x[:, position]
        width = np.diff(Ranked(few, few.x[:, position]).value_at(np.array([0.16, 0.84])))[0] / 2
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
                before, new.space.target, sample, position, upper
            ):
                tail = new.tails.get((position, upper)) or march(
                    new.space, new.modes[0], position, upper
                )
                unseen = sign * tail.x[:, position] > (sign * x).max()
                if np.exp(tail.log_mass[unseen] + new.modes[0].log_mass - total).sum() > _UNSEEN:
                    return False
    return True


def _gains_beyond(
    before: Priors, after: Target, sample: Sample, position: int, upper: bool
) -> bool:
    """Whether the new prior favours the region past the last point more than the old one did."""
    x, sign = sample.x[:, position], 1 if upper else -1
    was, now = ((p.upper if upper else p.lower)[position] for p in (before, after.priors))
    if sign * now > sign * was or after.extra_term is None:
        return True
    last, decades = sign * (sign * x).max(), 10.0 ** np.arange(13)
    points = np.tile(sample.x[sample.weights.argmax()], (len(decades) + 1, 1))
    points[1:, position] = (
        now + (last - now) / decades if np.isfinite(now) else last + sign * np.ptp(x) * decades
    )
    ratios = after.extra_term(points)[0]
    return not ratios[1:].max() < ratios[0] + 2
