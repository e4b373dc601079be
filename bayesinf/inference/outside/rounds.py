"""One round of true calls: the sample that it gives, and how many calls the goal would take.

The density is split as p = c e + (p - c e), which `sampling.py` explains.
"""

from dataclasses import dataclass

import numpy as np

from bayesinf.inference.outside.emulator import Emulator
from bayesinf.inference.outside.integrands import Integrands
from bayesinf.inference.outside.sequences import PILOT, USEFUL, Drawn, SobolSequence
from bayesinf.inference.sample import (
    BATCHES,
    Integral,
    Ranked,
    Sample,
    batch_error,
)
from bayesinf.inference.samplers.importance import Goal, Witnesses, evidence_of
from bayesinf.inference.samplers.proposals import Mixture, log_mixture
from bayesinf.inference.settings import HEAVIEST, LIGHTEST
from bayesinf.spec.arrays import Array

#: The most calls of a round that are spent on the finer targets of precision.
CALLS_FOR_FINE = 16_384
# Those targets: 0.5 % on a limit, and 0.02 dB on a ratio of two evidences.
_LIMIT_ERROR, _EVIDENCE_ERROR = 0.0048, 0.003
# The fewest calls that an answer rests on.
_FEWEST_CALLS = 256
# The emulated points of a final sample. They cost no calls, so the sample starts large, and does
# not stop at an error that is small by chance.
_FEWEST_EMULATED, _MOST_EMULATED = 1 << 15, 1 << 19
# Summed over all calls, c e may exceed p by this share of the error that the evidence may have.
_OVERSHOOT = 0.1
# At no more than this share of the calls may c e exceed p by more than this share of p.
_RARE = 0.02
# Where the emulator only guesses, a point counts as at most this many times the mean weight.
_HEAVIEST_GUESS = 2.0
# The values of c that are tried, largest first. A smaller one saves nothing.
_FACTORS = 1 - np.geomspace(1e-4, 0.7, 60)


@dataclass(frozen=True)
class Weighed:
    """The weighted sample of a round.

    Attributes:
        heights: The log density at each point.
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
    if not (keep := logs > logs.max() - LIGHTEST).any():
        # No point has any weight. One is given all of it, so that the round fails and can go on.
        keep, logs = ~keep, np.where(np.arange(len(logs)), -1e30, -1e29)
    sample = Sample(whole.x[keep], logs[keep], whole.batch[keep])
    evidence = evidence_of(sample, drawn=1)  # The weights are already divided by their numbers.
    error = batch_error(evidence.deviations) + 1e-300
    evidence = Integral(evidence.log, evidence.deviations / error * np.hypot(error, unseen))
    return sample, whole.heights[keep], evidence


class Round:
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
        self.true = SobolSequence(integrands, None, mixture, rng)
        self.emulated = SobolSequence(integrands, emulator, mixture, rng)

    def _excess(self, drawn: Drawn) -> tuple[float, Array]:
        """The largest c that keeps c e below p at the calls, and the log weights of p - c e."""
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
        factor = _FACTORS[holds.argmax()] * (holds.any() and control.sum() > USEFUL * weights.sum())
        return float(factor), np.log((weights - factor * control).clip(0)) + top

    def assessed(self, count: float, witnesses: Witnesses) -> tuple[Weighed, float]:
        """The sample with so many calls, and about how many it would take to meet the goal."""
        drawn, goal = self.true.grown(count), self.goal
        factor, excess = self._excess(drawn)
        count, parts = len(excess), [(drawn, excess)]
        unseen = self._unseen_error(drawn) if factor else 0.0

        def with_emulated(points: float) -> tuple[Sample, Array, Integral]:
            more = [self.emulated.grown(points)] if factor else []
            return _combined(
                parts + [(each, each.log_weights + np.log(factor)) for each in more], unseen
            )

        sample, heights, evidence = with_emulated(PILOT)
        shares = np.exp(excess - evidence.log) / count
        witness = self._heaviest_witness(drawn, witnesses, factor) - evidence.log - np.log(count)
        error = np.max(
            [batch_error(BATCHES * np.bincount(drawn.batch, shares, BATCHES)), shares.max(), unseen]
        )
        # Half of each variance is left for the emulated points.
        margin = 2 if factor else 1
        # How many times these calls would meet the plain goal, and the finer targets.
        coarse = max(
            max(shares.max(), np.exp(min(witness, 50))) / HEAVIEST,
            margin * goal.ess * (shares @ shares),
            margin * (error / goal._replace(is_fine=False).evidence_error) ** 2,
            _FEWEST_CALLS / count,
        )
        fine = margin * (error / _EVIDENCE_ERROR) ** 2 * goal.is_fine
        if max(coarse, min(fine, CALLS_FOR_FINE / count)) <= 1:
            most = self.integrands.affordable(self.emulator, max(_MOST_EMULATED, 8 * int(goal.ess)))
            sample, heights, evidence = with_emulated(min(_FEWEST_EMULATED, most))
            while True:
                last = self._shortfalls(sample, evidence)
                if not factor or max(last) <= 1 or self.emulated.count >= most:
                    break
                sample, heights, evidence = with_emulated(2 * self.emulated.count)
            coarse, fine = max(coarse, last[0]), max(fine, last[1])
        self.wanted = count * max(coarse, fine)
        needed = count * max(coarse, min(fine, CALLS_FOR_FINE / count))
        failed = drawn.x[~np.isfinite(drawn.heights)]
        return Weighed(sample, heights, evidence, factor, failed, needed <= count), needed

    def _unseen_error(self, drawn: Drawn) -> float:
        """The error from mass beyond the emulator's trust, which no call may have hit."""
        assert self.emulator is not None
        values, uniform = (part[:PILOT] for part in self.emulated.grown(PILOT)[:2])
        logs = self.integrands.guessed(self.emulator, values, uniform, self.rng)
        logs -= log_mixture(self.true.mixture, values) + np.logaddexp.reduce(drawn.log_weights)
        weights = np.fmin(np.nan_to_num(np.exp(logs)), _HEAVIEST_GUESS / len(drawn.values))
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

    def _heaviest_witness(self, drawn: Drawn, witnesses: Witnesses, factor: float) -> float:
        """ln of the largest weight that an earlier call would have, less its emulated part."""
        values, cores = witnesses
        logs = cores - log_mixture(self.true.mixture, values)
        if factor and self.emulator is not None:
            trust = self.integrands.log_trust(self.emulator, values)
            logs = logs + np.log1p(-factor * np.exp(trust))
        own = drawn.log_cores - log_mixture(self.true.mixture, drawn.values)
        offset = np.logaddexp.reduce(drawn.log_weights) - np.logaddexp.reduce(own[own == own])
        return float(np.nan_to_num(logs + offset, nan=-np.inf).max(initial=-np.inf))
