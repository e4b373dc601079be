"""Importance sampling with an emulator as its control variate (Owen and Zhou, JASA 95 (2000) 135).

With a true density p, an emulated one e and a factor c such that c e stays below p,

    p = c e + (p - c e).

The first term takes as many points as it needs, and no calls. The second is sampled by true calls,
and is small if the emulator is good. Both have positive weights, so they make one weighted sample,
which is right whatever the emulator: if that is useless, c is 0. Each round of calls that falls
short of the goal trains the next emulator and the next mixture.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesinf.inference import quasirandom
from bayesinf.inference.outside.emulator import Emulator, Training
from bayesinf.inference.outside.proposals import Integrands, about_rim, fitted, patched, widened
from bayesinf.inference.sample import (
    BATCHES,
    Integral,
    Ranked,
    Sample,
    batch_error,
    largest_terms,
    with_rare_terms,
)
from bayesinf.inference.samplers.importance import Goal
from bayesinf.inference.samplers.proposals import Mixture, log_mixture, normalised
from bayesinf.inference.settings import HEAVIEST
from bayesinf.spec.arrays import Array

# The finer targets: 0.5 % on a limit, and 0.02 dB on a ratio of two evidences.
_LIMIT_ERROR, _EVIDENCE_ERROR = 0.0048, 0.003
# The fewest calls that an answer rests on, and the most that are spent on the finer targets.
_FEWEST_CALLS, _CALLS_FOR_FINE = 256, 16_384
# A fit is given up after so many calls for each effective draw that it must have.
_MOST_CALLS = 150
# A round is drawn out to the goal if that takes no more than so many times its calls; or if so many
# rounds in turn have not cut that need by such a factor.
_NEAR, _STALLED, _PROGRESS = 3, 2, 1.4
# The emulated points that a mixture is adapted to; and those of a final sample, which cost no calls
# and so need not stop at the first error that chance makes small enough.
_PILOT, _FEWEST_EMULATED, _MOST_EMULATED = 4096, 1 << 15, 1 << 19
# In all, c e may exceed p by this share of the evidence's error; and by 2 % at 2 % of the calls.
_OVERSHOOT, _RARE = 0.1, 0.02
# A wide mixture is fitted to the density to this power, and has this share beside 1 for the bulk.
_TEMPERING, _WIDE = 0.4, 0.35
# An emulator is useful if it is trusted with this share of the mass. Mixtures are then fitted to it
# so many times in each round.
_USEFUL, _ADAPTATIONS = 0.3, 3
# A guess of the emulator counts as at most so many times the mean weight.
_WILDEST = 2.0
# The values of c that are tried. A smaller one saves nothing.
_FACTORS = 1 - np.geomspace(1e-4, 0.7, 60)


class Drawn(NamedTuple):
    """Points from a mixture. Weights are over its density, and `log_cores` are as in `Points`."""

    values: Array
    uniform: Array
    batch: Array
    x: Array
    heights: Array
    log_weights: Array
    log_cores: Array

    @classmethod
    def joined(cls, parts: "list[Drawn]") -> "Drawn":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class _Sequence:
    """Sobol points of one mixture, true or emulated, of which more can be drawn."""

    def __init__(
        self,
        integrands: Integrands,
        emulator: Emulator | None,
        mixture: Mixture,
        rng: np.random.Generator,
    ) -> None:
        self.integrands, self.emulator, self.mixture, self.rng = integrands, emulator, mixture, rng
        self._shifts = quasirandom.shifts(1 + integrands.columns, BATCHES, rng)
        self._parts: list[Drawn] = []
        self.count = 0

    def grown(self, count: float) -> Drawn:
        start, stop = self.count // BATCHES, int(np.ceil(count / BATCHES))
        if stop > start:
            points = quasirandom.shifted(self._shifts, start, stop).swapaxes(0, 1)
            points, held = points.reshape(-1, points.shape[-1]), len(self.integrands.held)
            edges = np.cumsum([share for share, _ in self.mixture])[:-1]
            which, values = np.searchsorted(edges, points[:, 0]), points[:, 1 : 1 + held].copy()
            for i, (_, component) in enumerate(self.mixture):
                values[which == i] = component.draw(values[which == i])
            uniform, batch = points[:, 1 + held :], np.arange(len(points)) % BATCHES
            x, heights, logs, cores = self.integrands.draw(self.emulator, values, uniform, self.rng)
            log_weights = np.nan_to_num(
                logs - log_mixture(self.mixture, values),
                nan=-np.inf,
                posinf=-np.inf,
                neginf=-np.inf,
            )
            self._parts.append(Drawn(values, uniform, batch, x, heights, log_weights, cores))
            self.count = stop * BATCHES
        return Drawn.joined(self._parts)


@dataclass(frozen=True)
class Weighed:
    """A weighted sample, with the density and the held values of each point.

    Attributes:
        factor: c, which is about the share of the weight that took no calls.
        failed: Points x at which the density is zero or undefined.
    """

    sample: Sample
    heights: Array
    evidence: Integral
    factor: float
    failed: Array
    has_converged: bool


def _combined(parts: list[tuple[Drawn, Array]], unseen: float) -> tuple[Sample, Array, Integral]:
    """Terms of the density as one sample, from the points and the log weights of each.

    `unseen` is a further error of the evidence, which the batches may not show.
    """
    logs = np.concatenate([logs - np.log(len(logs)) for _, logs in parts])
    whole = Drawn.joined([drawn for drawn, _ in parts])
    if not (keep := logs > logs.max() - 200).any():
        keep, logs = ~keep, np.where(np.arange(len(logs)), -1e30, -1e29)
    sample = Sample(whole.x[keep], logs[keep], whole.batch[keep])
    error = batch_error(deviations := sample.shares - 1) + 1e-300
    widened = with_rare_terms(error, largest_terms(sample.weights), np.ones(()))
    widened = np.hypot(widened, unseen)
    evidence = Integral(float(np.logaddexp.reduce(logs[keep])), deviations / error * widened)
    return sample, whole.heights[keep], evidence


class _Round:
    """True calls from one mixture, beside an emulator that has seen none of them."""

    def __init__(
        self,
        integrands: Integrands,
        emulator: Emulator | None,
        mixture: Mixture,
        goal: Goal,
        rng: np.random.Generator,
    ) -> None:
        self.integrands, self.emulator, self.goal, self.rng = integrands, emulator, goal, rng
        #: The calls that would meet every target, however many those are.
        self.wanted = np.inf
        self.true = _Sequence(integrands, None, mixture, rng)
        self.emulated = _Sequence(integrands, emulator, mixture, rng)

    def _excess(self, drawn: Drawn) -> tuple[float, Array]:
        """c, and the log weights of p - c e."""
        if (emulator := self.emulator) is None or not np.isfinite(top := drawn.log_weights.max()):
            return 0.0, drawn.log_weights
        weights = np.exp(drawn.log_weights - top)
        control = np.exp(
            drawn.log_weights
            - top
            + self.integrands.emulated_heights(emulator, drawn.values, drawn.x)
            - drawn.heights
        )
        if (empty := ~np.isfinite(drawn.log_weights)).any():
            logs = self.integrands.draw(
                emulator, drawn.values[empty], drawn.uniform[empty], self.rng
            )[2]
            control[empty] = np.exp(
                logs - log_mixture(self.true.mixture, drawn.values[empty]) - top
            )
        control = np.nan_to_num(control)
        over = _FACTORS[:, None] * control - weights
        holds = over.clip(0).sum(1) <= _OVERSHOOT * self.goal.evidence_error * weights.sum()
        holds &= (over > _RARE * weights).mean(1) <= _RARE
        factor = _FACTORS[holds.argmax()] * (
            holds.any() and control.sum() > _USEFUL * weights.sum()
        )
        return float(factor), np.log((weights - factor * control).clip(0)) + top

    def assessed(self, count: float, witnesses: tuple[Array, Array]) -> tuple[Weighed, float]:
        """The sample with so many calls, and about how many it would take to meet the goal."""
        drawn, goal = self.true.grown(count), self.goal
        factor, excess = self._excess(drawn)
        count, parts = len(excess), [(drawn, excess)]
        unseen = self._unseen(drawn) if factor else 0.0

        def with_emulated(points: float) -> tuple[Sample, Array, Integral]:
            more = [self.emulated.grown(points)] if factor else []
            return _combined(
                parts + [(each, each.log_weights + np.log(factor)) for each in more], unseen
            )

        sample, heights, evidence = with_emulated(_PILOT)
        shares = np.exp(excess - evidence.log) / count
        doubt = self._doubt(drawn, witnesses, factor) - evidence.log - np.log(count)
        error = np.max(
            [batch_error(BATCHES * np.bincount(drawn.batch, shares, BATCHES)), shares.max(), unseen]
        )
        # Half of each variance is left for the emulated points.
        margin = 2 if factor else 1
        coarse = max(
            max(shares.max(), np.exp(min(doubt, 50))) / HEAVIEST,
            margin * goal.ess * (shares @ shares),
            margin * (error / goal._replace(is_fine=False).evidence_error) ** 2,
            _FEWEST_CALLS / count,
        )
        fine = margin * (error / _EVIDENCE_ERROR) ** 2 * goal.is_fine
        if max(coarse, min(fine, _CALLS_FOR_FINE / count)) <= 1:
            most = self.integrands.affordable(self.emulator, max(_MOST_EMULATED, 8 * int(goal.ess)))
            sample, heights, evidence = with_emulated(min(_FEWEST_EMULATED, most))
            while True:
                last = self._shortfalls(sample, evidence)
                if not factor or max(last) <= 1 or self.emulated.count >= most:
                    break
                sample, heights, evidence = with_emulated(2 * self.emulated.count)
            coarse, fine = max(coarse, last[0]), max(fine, last[1])
        self.wanted = count * max(coarse, fine)
        needed = count * max(coarse, min(fine, _CALLS_FOR_FINE / count))
        failed = drawn.x[~np.isfinite(drawn.heights)]
        return Weighed(sample, heights, evidence, factor, failed, needed <= count), needed

    def _unseen(self, drawn: Drawn) -> float:
        """The error from mass beyond the emulator's trust, which no call may have hit."""
        assert self.emulator is not None
        values, uniform = (part[:_PILOT] for part in self.emulated.grown(_PILOT)[:2])
        logs = self.integrands.guessed(self.emulator, values, uniform, self.rng)
        logs -= log_mixture(self.true.mixture, values) + np.logaddexp.reduce(drawn.log_weights)
        weights = np.fmin(np.nan_to_num(np.exp(logs)), _WILDEST / len(drawn.values))
        return float(np.sqrt(len(drawn.values) * np.mean(weights**2)))

    def _shortfalls(self, sample: Sample, evidence: Integral) -> tuple[float, float]:
        """How many times the points would meet the plain goal, and the finer targets."""
        coarse = max(
            sample.weights.max() / HEAVIEST,
            self.goal.ess * (sample.weights @ sample.weights),
            (evidence.error / self.goal._replace(is_fine=False).evidence_error) ** 2,
        )
        fine = (evidence.error / _EVIDENCE_ERROR) ** 2 * self.goal.is_fine
        if self.goal.is_fine and fine <= 1:
            columns = self.integrands.calls.space.target.monitored(sample.x).T
            fine = (max(Ranked(sample, c).limit_error() for c in columns) / _LIMIT_ERROR) ** 2
        return coarse, fine

    def _doubt(self, drawn: Drawn, witnesses: tuple[Array, Array], factor: float) -> float:
        """ln of the largest weight of a call from before, where the emulator does not answer."""
        values, cores = witnesses
        logs = cores - log_mixture(self.true.mixture, values)
        if factor and self.emulator is not None:
            trust = self.integrands.log_trust(self.emulator, values)
            logs = logs + np.log1p(-factor * np.exp(trust))
        own = drawn.log_cores - log_mixture(self.true.mixture, drawn.values)
        offset = np.logaddexp.reduce(drawn.log_weights) - np.logaddexp.reduce(own[own == own])
        return float(np.nan_to_num(logs + offset, nan=-np.inf).max(initial=-np.inf))


def weighed(
    integrands: Integrands,
    mixture: Mixture,
    fixed: Mixture,
    goal: Goal,
    rng: np.random.Generator,
) -> Weighed:
    """Rounds of calls, until one meets the goal.

    Args:
        integrands: The density.
        mixture: The first to draw from, which is adapted.
        fixed: Further components, which are not.
        goal: The precision.
        rng: The source of randomness.
    """
    witnesses = integrands.seen[:, integrands.held], integrands.true.log_core(integrands.seen)
    count = float(max(96, 16 * len(integrands.calls.dear) * min(len(integrands.shapes), 4)))
    emulator, least, stalled = None, np.inf, 0
    rounds: list[tuple[Drawn, Mixture]] = []
    training: list[Training] = []
    mixtures = _Mixtures(mixture, widened(mixture, _TEMPERING**-0.5), fixed, [])
    while True:
        proposal = mixtures.whole
        this = _Round(integrands, emulator, proposal, goal, rng)
        found, needed = this.assessed(count, witnesses)
        stalled = 0 if this.wanted < least / _PROGRESS else stalled + 1
        least, left = min(least, this.wanted), _MOST_CALLS * goal.ess - integrands.calls.made
        # If more calls show that the need is far larger, they are better spent on a new mixture.
        limit = max(_NEAR * count, min(2 * needed, left, 8 * _NEAR * count) * (stalled >= _STALLED))
        while not found.has_converged and needed <= limit:
            count = np.clip(1.1 * needed, 1.2 * this.true.count, 2 * this.true.count)
            found, needed = this.assessed(min(count, max(needed, _CALLS_FOR_FINE)), witnesses)
        if found.has_converged or integrands.calls.made > _MOST_CALLS * goal.ess:
            return found
        rounds.append((drawn := this.true.grown(0), proposal))
        training.append(integrands.training(drawn.values, drawn.x, drawn.heights, drawn.log_cores))
        joined = Training(*map(np.concatenate, zip(*training, strict=True)))
        emulator = Emulator(
            integrands.calls,
            integrands.shapes,
            joined._replace(depths=joined.depths - joined.depths.min()),
        )
        witnesses = (
            np.concatenate([witnesses[0], drawn.values]),
            np.concatenate([witnesses[1], drawn.log_cores]),
        )
        mixtures = _adapted(integrands, emulator, mixtures, rounds, witnesses, rng)
        count = 1.5 * count


class _Mixtures(NamedTuple):
    """What is drawn from.

    Attributes:
        bulk: Fitted to the posterior.
        wide: Fitted to it tempered, so that it scouts along ridges.
        fixed: Never fitted.
        rim: Fitted to the mass that the emulator guesses at beyond its trust, as next to a wall.
    """

    bulk: Mixture
    wide: Mixture
    fixed: Mixture
    rim: Mixture

    @property
    def whole(self) -> Mixture:
        return normalised([*self.bulk, *normalised(self.wide, _WIDE), *self.fixed, *self.rim])


def _adapted(
    integrands: Integrands,
    emulator: Emulator,
    mixtures: _Mixtures,
    rounds: list[tuple[Drawn, Mixture]],
    witnesses: tuple[Array, Array],
    rng: np.random.Generator,
) -> _Mixtures:
    """Adapted to the emulated density where that is trusted, and to all calls elsewhere."""
    calls = Drawn.joined([drawn for drawn, _ in rounds])
    # Each call is weighed against all the mixtures so far (Cornuet et al., 2012).
    each = [np.log(len(drawn.values)) + log_mixture(own, calls.values) for drawn, own in rounds]
    of_calls, trust = np.logaddexp.reduce(each), integrands.log_trust(emulator, calls.values)
    true = calls.log_cores - of_calls
    is_useful = np.logaddexp.reduce(true + trust) > np.logaddexp.reduce(true) + np.log(_USEFUL)
    for _ in range(_ADAPTATIONS if is_useful else 1):
        values, cores, proposed = calls.values, calls.log_cores, of_calls
        if is_useful:
            pilot = _Sequence(integrands, emulator, mixtures.whole, rng).grown(_PILOT)
            own = log_mixture(mixtures.whole, pilot.values) + np.log(_PILOT)
            values, cores = np.vstack([values, pilot.values]), np.append(cores, pilot.log_cores)
            proposed = np.append(of_calls - np.log1p(-np.exp(trust)), own)
        bulk = fitted(mixtures.bulk, values, cores - proposed, rng)
        wide = fitted(mixtures.wide, values, _TEMPERING * cores - proposed, rng)
        mixtures = mixtures._replace(bulk=bulk, wide=wide)
        if is_useful:
            guesses = integrands.guessed(emulator, pilot.values, pilot.uniform, rng) - own
            guesses -= np.logaddexp.reduce(pilot.log_weights) - np.log(_PILOT)
            mixtures = mixtures._replace(rim=about_rim(pilot.values, guesses, rng))
    ratios = (
        witnesses[1]
        - np.logaddexp.reduce(cores - proposed)
        - log_mixture(mixtures.whole, witnesses[0])
    )
    return mixtures._replace(bulk=patched(mixtures.bulk, witnesses[0], ratios))
