"""What sampling found."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayesinf.inference.sample import BATCHES, Integral, Sample
from bayesinf.inference.samplers.convergence import Diagnostics
from bayesinf.inference.search.modes import Mode
from bayesinf.inference.search.survey import Tails
from bayesinf.inference.settings import EVIDENCE_ERROR
from bayesinf.inference.target import Frame, quietly
from bayesinf.spec.arrays import Array

#: The names of the methods, as `fit.samplers` gives them.
NUTS, IMPORTANCE = "NUTS", "importance sampling"
ANNEALING, SMC = "annealed importance sampling", "sequential Monte Carlo"
# At least so many equally weighted draws are resampled from a weighted sample.
_DRAWS = 4000
# An evidence with up to this error, in ln, will do for the probability of a far tail.
_ROUGH_ERROR = 0.1


@dataclass(frozen=True)
class InTwoSteps:
    """Computes an evidence for which a quick estimate may do, and whose precise one can be dear."""

    quick: Callable[[], Integral | None]
    precise: Callable[[], Integral | None]

    def __call__(self) -> Integral | None:
        found = self.quick()
        if found is not None and found.error <= EVIDENCE_ERROR:
            return found
        return min(filter(None, [found, self.precise()]), key=lambda each: each.error, default=None)


@dataclass(frozen=True)
class Posterior:
    """What sampling found.

    Attributes:
        sample: The weighted points that all numbers come from.
        draws: Equally weighted points, by chain and draw. Unless they are the chains of NUTS, they
            are resampled, and stand as one chain.
        statistics: The sampler's statistics for `draws`.
        diagnostics: Those of the chains, if `draws` are chains.
        integrate: Computes the evidence, or None where it cannot be trusted.
        samplers: The method that gave `sample`, and then those that checked it.
        failure: "mixing" or "modes" if the answer cannot be trusted.
        beyond: Points next to the posterior at which the density is zero or undefined.
        frame: The coordinates of `modes`. None if nothing was left to sample.
        modes: The heaviest few.
        tails: The ends that have been marched along so far.
    """

    sample: Sample
    draws: Array
    statistics: dict[str, Array]
    diagnostics: Diagnostics | None
    integrate: Callable[[], Integral | None]
    samplers: tuple[str, ...] = ()
    failure: str = ""
    beyond: Array = field(default_factory=lambda: np.empty((0, 0)))
    frame: Frame | None = None
    modes: list[Mode] = field(default_factory=list)
    tails: Tails = field(default_factory=dict)

    @cached_property
    def evidence(self) -> Integral | None:
        with quietly():
            return self.integrate()

    @cached_property
    def rough_evidence(self) -> Integral | None:
        """The quick estimate, if there is one that is good to a tenth; or else the evidence."""
        with quietly():
            found = self.integrate.quick() if isinstance(self.integrate, InTwoSteps) else None
        return found if found is not None and found.error <= _ROUGH_ERROR else self.evidence

    @property
    def is_correlated(self) -> bool:
        """Whether the sample's points are the draws of chains, and so worth less than one each."""
        return self.samplers[:1] == (NUTS,)

    def few_draws(self, count: int = 24) -> Array:
        """Some of the draws, one a row, for checks that are dear."""
        chains, draws, size = self.draws.shape
        return self.draws.reshape(chains * draws, size)[:: max(1, chains * draws // count)]


def resampled_rows(sample: Sample, ess: float, rng: np.random.Generator) -> Array:
    """The rows of equally weighted draws, as one chain."""
    return sample.resampled(BATCHES * int(np.ceil(max(_DRAWS, 1.25 * ess) / BATCHES)), rng)[None]


def without_parameters(log_evidence: float, ess: float) -> Posterior:
    """With nothing left to sample, the draws are only of what was integrated out."""
    draws = np.empty((1, BATCHES * int(np.ceil(max(_DRAWS, 1.25 * ess) / BATCHES)), 0))
    statistics = {"lp": np.full(draws.shape[:2], log_evidence)}
    evidence = Integral(log_evidence, np.zeros(BATCHES))
    return Posterior(Sample.of_chains(draws), draws, statistics, None, lambda: evidence)


def pooled(parts: Sequence[tuple[Sample, Integral]]) -> tuple[Sample, Integral]:
    """The samples of exclusive hypotheses as one, each with the weight of its integral."""
    log_weights = []
    for sample, integral in parts:
        own = sample.log_weights - sample.log_total
        # Each batch is weighed by its own integral, which carries that error into every result.
        batches = (
            np.fmax(1 + integral.deviations - integral.deviations.mean(), 1e-3) / sample.shares
        )
        log_weights.append(integral.log + own + np.log(batches)[sample.batch])
    sample = Sample(
        np.concatenate([sample.x for sample, _ in parts]),
        np.concatenate(log_weights),
        np.concatenate([sample.batch for sample, _ in parts]),
    )
    return sample, Integral(np.logaddexp.reduce([part.log for _, part in parts]), sample.shares - 1)
