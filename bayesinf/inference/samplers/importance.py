"""Adaptive importance sampling from a defensive mixture, with quasi-random points.

In a few dimensions its errors fall almost as 1/n, where those of a chain fall as 1/sqrt(n). Its
total weight is the evidence, and it weighs modes that no chain can cross between. It cannot see
what its mixture has missed, so the points of another sampler bear witness: none of them may lie
where the mixture is too thin to have looked.
"""

from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesinf.inference import quasirandom
from bayesinf.inference.sample import (
    BATCHES,
    Integral,
    Ranked,
    Sample,
    batch_error,
    largest_terms,
    with_rare_terms,
)
from bayesinf.inference.samplers import proposals
from bayesinf.inference.samplers.collapsed import Integrand
from bayesinf.inference.samplers.proposals import Mixture, Student, log_mixture
from bayesinf.inference.settings import (
    DEPTH,
    EVIDENCE_ERROR,
    FINE_EVIDENCE_ERROR,
    FINE_LIMIT_ERROR,
    HEAVIEST,
    LIGHTEST,
)
from bayesinf.spec.arrays import Array

# The most points of one sample, and the most numbers in them.
_MOST_POINTS, _MOST_NUMBERS = 1 << 21, 30_000_000
# The work of the first points. Where they are solved for, the search has cost far more already.
_FIRST_WORK, _FIRST_SOLVED_WORK = 4e7, 1e8
# The numbers of Students that are tried in turn, for as long as the mixture is poor.
_STUDENTS = 0, 4, 8, 16, 32
# From this many on, a trial gets twice the points, since each Student is fitted to its own.
_MANY_STUDENTS = 16
# The most work of one sample, about twenty seconds. One that needs so many times more is not grown.
_MOST_WORK, _OUT_OF_REACH = 2e10, 30
# Growing a sample by up to this factor is cheaper than finding a better mixture.
_FEW_TIMES = 8
# In a mixture of many peaks, a point of this many times the typical weight shows a gap.
_GAP = 20
# So many gaps are looked at, and so many get a patch: in a mixture of many peaks, and in another.
_MOST_GAPS, _RUGGED_PATCHES, _PLAIN_PATCHES = 200, 64, 8
# A refitted mixture with fewer effective points than this is given up, if a trial is so much work.
_HOPELESS, _DEAR_TRIAL = 10, 2e9
# A mixture is fitted to so many resampled points, and to so many witnesses.
_FITTED_POINTS, _FITTED_WITNESSES = 6000, 2000
# A mixture is easy if the goal takes no more than so many times its first points.
_EASY = 32
# So many points beyond a wall are kept, and the way to each is halved so often to find the wall.
_MOST_BEYOND, _BISECTIONS = 64, 6
# A growing sample that proves unsound is patched and begun again so many times.
_MOST_PATCHES = 2


class Goal(NamedTuple):
    """The fewest effective points, and whether the finer targets of precision hold too."""

    ess: float
    is_fine: bool

    @property
    def evidence_error(self) -> float:
        return FINE_EVIDENCE_ERROR if self.is_fine else EVIDENCE_ERROR


class Effort(Enum):
    """When a poor mixture is given up: at once, once patches have failed, or at the most points."""

    IF_EASY, USUAL, LAST_RESORT = range(3)


class Witnesses(NamedTuple):
    """The held values of points from another sampler, and `Integrand.log_core` at each."""

    values: Array
    log_core: Array

    @classmethod
    def of(cls, integrand: Integrand, u: Array) -> "Witnesses":
        return cls(u[:, integrand.held], integrand.log_core(u))

    @classmethod
    def nobody(cls, held: Array) -> "Witnesses":
        return cls(np.zeros((0, len(held))), np.zeros(0))


@dataclass(frozen=True)
class Weighted:
    """A weighted sample, and how it stands up to its witnesses.

    Attributes:
        mixture: What it was drawn from.
        values: The held coordinates of each point.
        log_density: The density at each point.
        drawn: How many points were drawn, with those of no weight.
        doubts: The share of the total weight that each witness would have carried.
        beyond: Points next to the posterior at which the density is zero or undefined.
    """

    sample: Sample
    mixture: Mixture
    values: Array
    log_density: Array
    evidence: Integral
    drawn: int
    doubts: Array
    beyond: Array

    @cached_property
    def ess(self) -> float:
        return 1 / (self.sample.weights @ self.sample.weights)

    @property
    def is_sound(self) -> bool:
        return max(self.sample.weights.max(), self.doubts.max(initial=0)) < HEAVIEST

    def shortfall(self, goal: Goal) -> float:
        """Roughly how many times as many points it would take to meet the goal, limits aside."""
        shortfall = max((self.evidence.error / goal.evidence_error) ** 2, goal.ess / self.ess)
        if goal.is_fine:
            shortfall = max(shortfall, 0.25 * self.drawn / self.ess / 8)
        heaviest = max(self.sample.weights.max(), self.doubts.max(initial=0))
        return float(max(shortfall, heaviest / HEAVIEST))


class Sequence:
    """Points from one mixture, which can be doubled without losing those already drawn."""

    def __init__(
        self, integrand: Integrand, mixture: Mixture, count: int, rng: np.random.Generator
    ) -> None:
        self.integrand, self.rng = integrand, rng
        shares = np.array([share for share, _ in mixture])
        # A power of two from each keeps every copy of the sequence balanced.
        each = np.maximum(shares / shares.sum() * count / BATCHES, 1)
        self.counts = 2 ** np.round(np.log2(each)).astype(int)
        parts = [component for _, component in mixture]
        self.mixture = list(zip((self.counts / self.counts.sum()).tolist(), parts, strict=True))
        size = max(len(integrand.held) + len(integrand.solved), 1)
        self.shifts = [quasirandom.shifts(size, BATCHES, rng) for _ in mixture]
        self.parts: list[tuple[Array, ...]] = []
        self.beyond = np.empty((0, integrand.space.size))

    def extend(self) -> Array:
        """Draw the first points, or as many again. Returns those that have no density."""
        begin, held = self.counts * bool(self.parts), len(self.integrand.held)
        self.counts = self.counts + begin
        blocks = []
        for (_, part), shifts, a, b in zip(
            self.mixture, self.shifts, begin, self.counts, strict=True
        ):
            blocks.append(uniform := quasirandom.shifted(shifts, int(a), int(b)))
            uniform[..., :held] = part.draw(uniform[..., :held])
        joined = np.concatenate(blocks, axis=1)
        batch = np.repeat(np.arange(BATCHES), joined.shape[1])
        joined = joined.reshape(len(batch), -1)
        values, uniform = joined[:, :held], joined[:, held : held + len(self.integrand.solved)]
        found, *logs = self.integrand.draw(values, uniform, self.rng)
        log_proposal = log_mixture(self.mixture, values)
        log_weights, core = np.nan_to_num(
            logs - log_proposal, nan=-np.inf, posinf=-np.inf, neginf=-np.inf
        )
        self.parts.append((found.x, log_weights, batch, values, found.log_density, core))
        return found.x[~np.isfinite(found.raw)]

    def joined(self) -> tuple[Array, ...]:
        """x, the log weight, the batch, the held values, the log density and `Points.log_core`."""
        return tuple(map(np.concatenate, zip(*self.parts, strict=True)))

    def grow(self, witnesses: Witnesses) -> Weighted:
        failed = self.extend()
        weighted = self._assess(witnesses)
        if len(failed):
            self._note_walls(failed, weighted.sample)
        return replace(weighted, beyond=self.beyond)

    def _note_walls(self, x: Array, sample: Sample) -> None:
        """Keep failed points that lie within about three sigma of a point of the posterior."""
        x = x[self.integrand.space.target.priors.contains(x)][:2048]
        typical = sample.x[sample.resampled(256, np.random.default_rng(0))]
        low, high = np.quantile(typical, [0.02, 0.98], axis=0)
        near = ((x > low - (high - low) / 4) & (x < high + (high - low) / 4)).all(1)
        x, space = x[near][:_MOST_BEYOND], self.integrand.space
        # A formula also overflows where the density has long died away, and that is no wall.
        inner, outer = space.coordinates(typical[: len(x)]), space.coordinates(x)
        least = space.evaluate(inner).log_density.min(initial=np.inf) - DEPTH
        for _ in range(_BISECTIONS):
            fails = ~np.isfinite(space.evaluate(middle := (inner + outer) / 2).raw)[:, None]
            inner, outer = np.where(fails, inner, middle), np.where(fails, middle, outer)
        self.beyond = x[space.evaluate(inner).log_density > least]

    def _assess(self, witnesses: Witnesses) -> Weighted:
        x, log_weights, batch, values, heights, core = self.joined()
        keep = log_weights > log_weights.max() - LIGHTEST
        if not keep.any():
            keep, log_weights = ~keep, np.full(len(x), -1e300)
        sample = Sample(x[keep], log_weights[keep], batch[keep])
        evidence = evidence_of(sample, len(x))
        core_total = core.max() + np.log(np.exp(core - core.max()).sum())
        ratios = witnesses.log_core - log_mixture(self.mixture, witnesses.values) - core_total
        doubts = np.exp(np.fmin(np.nan_to_num(ratios, nan=-np.inf), 50))
        return Weighted(
            sample, self.mixture, values[keep], heights[keep], evidence, len(x), doubts, self.beyond
        )


def evidence_of(sample: Sample, drawn: int) -> Integral:
    """The mean weight of all the points that were drawn, of which the sample kept the heavier."""
    error = batch_error(deviations := sample.shares - 1) + 1e-300
    widened = with_rare_terms(error, largest_terms(sample.weights), np.ones(()))
    return Integral(sample.log_total - np.log(drawn), deviations / error * widened)


def first_count(integrand: Integrand) -> int:
    # In one dimension the error falls as 1/n, so more points are well worth their time.
    most = 131_072 if integrand.space.size == 1 else 16_384
    work = _FIRST_WORK if integrand.cost == 1 else _FIRST_SOLVED_WORK
    return integrand.space.target.affordable(work / integrand.cost, 4096, most)


def most_points(integrand: Integrand, work: float) -> int:
    most = min(_MOST_POINTS, _MOST_NUMBERS // integrand.space.size)
    return integrand.space.target.affordable(work / integrand.cost, min(65_536, most), most)


class _Trial(NamedTuple):
    """The first points of one mixture, and how many it would need to meet the goal."""

    needed: float
    sequence: Sequence
    found: Weighted
    mixture: Mixture


def weighted_sample(
    integrand: Integrand,
    mixture: Mixture,
    fixed: Mixture,
    witnesses: Witnesses,
    goal: Goal,
    rng: np.random.Generator,
    effort: Effort = Effort.USUAL,
) -> Weighted:
    """Draw from a mixture, which is refitted while it is poor, and doubled until the goal is met.

    The `fixed` components, for far tails and for the priors, are drawn from but never refitted.
    """
    count, patches = first_count(integrand), _MOST_PATCHES
    most = max(
        most_points(integrand, _MOST_WORK), min(_FEW_TIMES * int(goal.ess), 2 * _MOST_POINTS)
    )
    needed, sequence, found, mixture = _best_trial(
        integrand, mixture, fixed, witnesses, goal, rng, effort
    )
    is_out_of_reach = needed > _OUT_OF_REACH * most and not goal.is_fine
    if is_out_of_reach or (effort is Effort.IF_EASY and needed > _EASY * count):
        return found
    plain = goal._replace(is_fine=False)
    while found.drawn < most and not _meets(found, goal, integrand):
        needed = found.drawn * found.shortfall(goal)
        if not found.is_sound and needed > _FEW_TIMES * max(count, found.drawn):
            if patches:
                mixture, patches = adapted(mixture, found, witnesses, 0, rng), patches - 1
                sequence = Sequence(integrand, [*mixture, *fixed], 2 * count, rng)
            elif effort is not Effort.LAST_RESORT or found.drawn * found.shortfall(plain) > most:
                break
        found = sequence.grow(witnesses)
    return found


def _best_trial(
    integrand: Integrand,
    mixture: Mixture,
    fixed: Mixture,
    witnesses: Witnesses,
    goal: Goal,
    rng: np.random.Generator,
    effort: Effort,
) -> _Trial:
    """Refit the best mixture so far with ever more Students, until that gains little."""
    count, trials = first_count(integrand), list[_Trial]()
    enough = (_FEW_TIMES if goal.is_fine else 2) * max(count, goal.ess)
    for students in _STUDENTS[: 2 if effort is Effort.IF_EASY else None]:
        if trials:
            best = min(trials, key=lambda trial: trial.needed)
            mixture = adapted(best.mixture, best.found, witnesses, students, rng)
        points = 2 * count if students >= _MANY_STUDENTS else count
        sequence = Sequence(integrand, [*mixture, *fixed], points, rng)
        found = sequence.grow(witnesses)
        needed = found.drawn * found.shortfall(goal)
        trials.append(_Trial(needed, sequence, found, mixture))
        has_stalled = len(trials) > 2 and needed > trials[-3].needed / 2
        work = found.drawn * integrand.cost * integrand.space.target.density.work
        is_hopeless = len(trials) > 1 and found.ess < _HOPELESS and work > _DEAR_TRIAL
        is_done = found.is_sound and (needed < enough or has_stalled)
        if is_done or is_hopeless or not len(integrand.held):
            break
    return min(trials, key=lambda trial: trial.needed)


def _meets(found: Weighted, goal: Goal, integrand: Integrand) -> bool:
    if not found.is_sound or found.ess < goal.ess or found.evidence.error > goal.evidence_error:
        return False
    # A witness that would outweigh every point, and the error too, shows mass that is yet undrawn.
    if found.doubts.max(initial=0) > max(2 * found.sample.weights.max(), found.evidence.error):
        return False
    return not goal.is_fine or all(
        Ranked(found.sample, column).limit_error() <= FINE_LIMIT_ERROR
        for column in integrand.space.target.monitored(found.sample.x).T
    )


def resampled(values: Array, log_weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Points to fit a mixture to. Truncated weights keep a lucky one from taking over."""
    weights = np.exp(log_weights - log_weights.max())
    weights = np.minimum(weights, weights.sum() / np.sqrt(len(weights)) / 4)
    return values[Sample(values, np.log(weights), np.zeros(0)).resampled(count, rng)]


def adapted(
    mixture: Mixture,
    found: Weighted,
    witnesses: Witnesses,
    students: int,
    rng: np.random.Generator,
    points: int = _FITTED_POINTS,
) -> Mixture:
    """The mixture fitted to the sample and its witnesses, and patched where they find it thin."""
    if not found.values.shape[1]:
        return mixture
    values = [resampled(found.values, found.sample.log_weights, points, rng)]
    if len(witnesses.values):
        values.append(rng.choice(witnesses.values, min(_FITTED_WITNESSES, len(witnesses.values))))
    mixture = proposals.fitted(mixture, np.concatenate(values), students, rng)
    is_rugged = sum(isinstance(part, Student) for _, part in mixture) > _STUDENTS[-1]
    shares = np.concatenate([found.doubts, found.sample.weights])
    least = min(HEAVIEST, _GAP / found.ess) if is_rugged else HEAVIEST
    heaviest = np.argsort(-shares)[: min(_MOST_GAPS, (shares > least).sum())]
    gaps = np.concatenate([witnesses.values, found.values])[heaviest]
    return proposals.patched(mixture, gaps, _RUGGED_PATCHES if is_rugged else _PLAIN_PATCHES)
