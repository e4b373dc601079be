"""One importance sample for many data sets of an exponential family.

Data n enter such a log likelihood as n . eta(x), with eta the natural parameter, and otherwise only
through a constant. So points that were evaluated for reference data n0 serve other data with one
product of a matrix and a vector:

    ln p(x, n) = ln p(x, n0) + (n - n0) . (eta(x) - eta(x0)) + ln L(x0, n) - ln L(x0, n0).

The mixture is fitted to the average of some pilots' posteriors. Data that it does not suit are
turned away, to be fitted by themselves.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesinf.inference import mixtures
from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.posterior import IMPORTANCE, Posterior, resampled_rows
from bayesinf.inference.sample import Integral, Sample
from bayesinf.inference.samplers import proposals
from bayesinf.inference.samplers.collapsed import Direct
from bayesinf.inference.samplers.importance import Sequence, Witnesses, evidence_of
from bayesinf.inference.samplers.proposals import Mixture, Student
from bayesinf.inference.search.modes import Mode
from bayesinf.inference.settings import CHUNK, DEPTH, ESS, HEAVIEST
from bayesinf.inference.target import Space
from bayesinf.spec.arrays import Array

# The numbers of points that a data set tries in turn. Each holds those before it.
_COUNTS = 8192, 16_384, 32_768, 65_536
# The first mixture is this many times as wide as the reference's mode, and is refitted to so many
# points of a trial with each of these numbers of Students.
_WIDER, _TRIAL, _FITTED, _STUDENTS = 1.7, 4096, 1500, (1, 3)
# No decade of an improper or heavy tail may hold more of the mass than this, in ln.
_DEAD_TAIL = -20.0
# Stands for the logarithm of 0, which a count of 0 must be able to multiply.
_HUGE = 1e100


@dataclass(frozen=True)
class Points:
    """Points of the reference's posterior, with their natural parameters less those at x0."""

    sample: Sample
    u: Array
    log_density: Array
    natural: Array


@dataclass(frozen=True)
class SharedSample:
    """Weighted points of one posterior, and all that it takes to move them to other data.

    Attributes:
        reference: The posterior of the reference data, which has one smooth peak.
        points: Those that the data sets share.
        counts: Where the points may be cut off, and still be a whole sample.
        tail_masses: The ln of the reference's mass in each decade of its far tails.
        tail_natural: The natural parameter there.
        beyond: Points next to the posterior at which the density is zero or undefined.
    """

    reference: Posterior
    points: Points
    counts: tuple[int, ...]
    tail_masses: Array
    tail_natural: Array
    beyond: Array

    @classmethod
    def drawn(
        cls,
        space: Space,
        reference: Posterior,
        natural: Callable[[Array], Array],
        pilots: Array,
        rng: np.random.Generator,
    ) -> "SharedSample":
        """A sample that suits the pilots.

        Args:
            space: The density of the reference data.
            reference: Their posterior.
            natural: Gives eta(x) - eta(x0), with a row for each point.
            pilots: n - n0 for some typical data sets, one a row.
            rng: The source of randomness.
        """

        def finite(x: Array) -> Array:
            return np.nan_to_num(natural(x), posinf=_HUGE, neginf=-_HUGE)

        def points_of(sequence: Sequence) -> Points:
            x, log_weights, batch, u, heights, _ = sequence.joined()
            return Points(Sample(x, log_weights, batch), u, heights, np.asfortranarray(finite(x)))

        integrand, mode = Direct(space), reference.modes[0]
        nobody, fixed = (
            Witnesses.nobody(integrand.held),
            mixtures.outskirts(reference.tails, integrand.held),
        )
        mixture: Mixture = [(1.0, Student(Gaussian(mode.shape.mean, _WIDER * mode.shape.root)))]
        for students in _STUDENTS:
            (trial := Sequence(integrand, mixture, _TRIAL, rng)).extend()
            mixture = proposals.fitted(
                mixture, _typical(points_of(trial), pilots, rng), students, rng
            )
        sequence = Sequence(integrand, [*mixture, *fixed], _COUNTS[0], rng)
        beyond = sequence.grow(nobody).beyond
        for count in _COUNTS[1:]:
            if count * pilots.shape[1] <= CHUNK:
                sequence.extend()
        tails = reference.tails.values()
        return cls(
            reference,
            points_of(sequence),
            tuple(np.cumsum([len(part[0]) for part in sequence.parts])),
            np.concatenate([[-np.inf], *(tail.log_mass + mode.log_mass for tail in tails)]),
            finite(np.concatenate([reference.sample.x[:1], *(tail.x for tail in tails)])),
            beyond,
        )

    def posterior(
        self, shift: Array, log_ratio: float, rng: np.random.Generator
    ) -> Posterior | None:
        """That of the data n0 + shift, whose likelihood at x0 is higher by `log_ratio` in ln."""
        shared = self.points.sample
        for count in self.counts:
            change = self.points.natural[:count] @ shift + log_ratio
            log_weights = shared.log_weights[:count] + change
            kept = np.flatnonzero(log_weights > log_weights.max() - DEPTH)
            weights = np.exp(log_weights[kept] - log_weights.max())
            total = weights.sum()
            if total * HEAVIEST > 1 and total**2 > ESS * (weights @ weights):
                break
        else:
            return None
        sample = Sample(shared.x.take(kept, 0), log_weights[kept], shared.batch[kept])
        log_evidence = log_weights.max() + np.log(total / count)
        tails = self.tail_masses + self.tail_natural @ shift + log_ratio
        if not tails.max() < log_evidence + _DEAD_TAIL:
            return None
        rows = resampled_rows(sample, 0, rng)
        drawn = kept[rows[0]]
        heights, u = self.points.log_density[drawn] + change[drawn], self.points.u.take(drawn, 0)
        shape = Gaussian(u[heights.argmax()], self.reference.modes[0].shape.fitted(u[:ESS]).root)

        def integrate() -> Integral:
            return evidence_of(sample, count)

        return Posterior(
            sample,
            sample.x.take(rows, 0),
            {"lp": heights[None]},
            None,
            integrate,
            (IMPORTANCE,),
            beyond=self.beyond,
            frame=self.reference.frame,
            modes=[Mode(shape, heights.max())],
        )


def _typical(points: Points, pilots: Array, rng: np.random.Generator) -> Array:
    """Draws u from the average of the pilots' posteriors."""
    logs = points.sample.log_weights + pilots @ points.natural.T
    weights = np.exp(logs - logs.max(1, keepdims=True))
    average = (weights / weights.sum(1, keepdims=True)).mean(0)
    return points.u[Sample(points.u, np.log(average), np.zeros(0)).resampled(_FITTED, rng)]
