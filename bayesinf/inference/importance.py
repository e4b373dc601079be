"""A weighted quasi-random sample, from a proposal that is fitted to the NUTS draws.

In a few dimensions its errors fall almost as 1/n, where those of a chain fall as 1/sqrt(n). Its
total weight is the evidence, and it weighs modes that no chain can cross between.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayesinf.inference import quasirandom
from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.sample import BATCHES, Integral, Ranked, Sample
from bayesinf.inference.target import Chart, Evaluation, Target
from bayesinf.spec.arrays import Array

#: The targets, a little inside the promised 0.5 % on a limit and 0.02 dB on a ratio of two.
LIMIT_ERROR, EVIDENCE_ERROR = 0.004, 0.008 * np.log(10) / 10
# The scale of a Student-t with four degrees of freedom that suits a unit normal.
_SCALE = 0.9
_MOST_POINTS = 1 << 21
_MANY_MODES = 12
# No point may carry more than this share of the total weight.
_HEAVIEST = 0.005

type Mixture = list[tuple[float, Gaussian]]


class Density(Protocol):
    """A `Chart`, or the same in other coordinates."""

    @property
    def target(self) -> Target: ...

    def evaluate(self, u: Array, /) -> Evaluation: ...


def student(probability: Array) -> Array:
    """The quantile of a Student-t with four degrees of freedom, which has a closed form."""
    root = 2 * np.sqrt(probability * (1 - probability))
    size = np.sqrt(np.maximum(np.cos(np.arccos(root) / 3) / root - 1, 0))
    return np.copysign(2 * _SCALE * size, probability - 0.5)


def log_component(shape: Gaussian, u: Array) -> Array:
    """Independent Student-t's along the axes of a shape."""
    z = shape.whiten(u)
    factors = 1 + z * z / (4 * _SCALE**2)
    constant = z.shape[-1] * np.log(0.375 / _SCALE) - shape.log_volume
    return constant - 2.5 * np.log(factors) @ np.ones(z.shape[-1])


@dataclass(frozen=True)
class Weighted:
    sample: Sample
    u: Array
    log_density: Array
    evidence: Integral
    sound: bool
    precise: bool
    #: Points of the proposal's core at which the density is zero or undefined.
    beyond: Array

    @property
    def efficiency(self) -> float:
        return 1 / (self.sample.weights @ self.sample.weights) / len(self.u)

    @property
    def is_even(self) -> bool:
        """Whether it can stand without chains to bear witness."""
        return self.sound and self.efficiency > 0.3


class _Sequence:
    """Points from one mixture, which can be doubled without losing those already drawn."""

    def __init__(self, chart: Density, mixture: Mixture, count: int, rng: np.random.Generator):
        self.chart, self.shapes = chart, [shape for _, shape in mixture]
        shares = np.array([share for share, _ in mixture])
        # A power of two from each keeps every copy of the sequence balanced.
        each = np.maximum(shares / shares.sum() * count / BATCHES, 1)
        self.counts = 2 ** np.round(np.log2(each)).astype(int)
        self.log_shares = np.log(self.counts / self.counts.sum())
        self.shifts = [quasirandom.shifts(chart.target.size, BATCHES, rng) for _ in mixture]
        self.parts: list[tuple[Array, ...]] = []
        self.size, self.beyond = 0, np.empty((0, chart.target.size))

    def log_density(self, u: Array) -> Array:
        total = self.log_shares[0] + log_component(self.shapes[0], u)
        for log_share, shape in zip(self.log_shares[1:], self.shapes[1:], strict=True):
            total = np.logaddexp(total, log_share + log_component(shape, u))
        return total

    def grow(self, witnesses: Array, heights: Array, insist: bool = True) -> Weighted:
        begin = self.counts * bool(self.parts)
        self.counts = self.counts + begin
        blocks = zip(self.shapes, self.shifts, begin, self.counts, strict=True)
        u = np.concatenate(
            [s.colour(student(quasirandom.shifted(k, int(a), int(b)))) for s, k, a, b in blocks],
            axis=1,
        )
        batch = np.repeat(np.arange(BATCHES), u.shape[1])
        u = u.reshape(len(batch), -1)
        found = self.chart.evaluate(u)
        log_weights = np.nan_to_num(
            found.log_density - self.log_density(u), nan=-np.inf, neginf=-np.inf
        )
        self.size += len(u)
        if (failed := ~np.isfinite(found.raw)).any():
            within = self.chart.target.contains(found.x)
            core = np.linalg.norm(self.shapes[0].whiten(u), axis=1) < 3
            self.beyond = found.x[failed & within & core]
        self.parts.append((found.x, log_weights, batch, u, found.log_density))
        return self._assess(witnesses, heights, insist)

    def _assess(self, witnesses: Array, heights: Array, insist: bool) -> Weighted:
        x, log_weights, batch, u, log_density = map(np.concatenate, zip(*self.parts, strict=True))
        keep = log_weights > log_weights.max() - 200
        if not keep.any():
            keep, log_weights = ~keep, np.full(len(x), -1e300)
        sample = Sample(x[keep], log_weights[keep], batch[keep])
        log_total = log_weights.max() - np.log(sample.weights.max())
        evidence = Integral(log_total - np.log(self.size), sample.shares - 1)
        # The NUTS draws bear witness: none may lie where the proposal is too thin to have looked.
        heaviest = max(log_weights.max(), (heights - self.log_density(witnesses)).max())
        sound = bool(heaviest - log_total < np.log(_HEAVIEST))
        precise = (
            sound
            and insist
            and evidence.error <= EVIDENCE_ERROR
            and all(
                Ranked(sample, column).limit_error() <= LIMIT_ERROR
                for column in self.chart.target.watched(sample.x).T
            )
        )
        return Weighted(sample, u[keep], log_density[keep], evidence, sound, precise, self.beyond)


def weighted_sample(
    chart: Density,
    bulk: Mixture,
    outskirts: Mixture,
    witnesses: tuple[Array, Array],
    ess: float,
    insist: bool,
    rng: np.random.Generator,
    dearness: int = 1,
) -> Weighted:
    """Draw from a mixture, which is refitted if it is poor and doubled until it is precise.

    Args:
        chart: The density.
        bulk: Components for the modes, with their rough shares.
        outskirts: Components for far tails, which are never refitted.
        witnesses: Draws of the posterior, and their log density.
        ess: The fewest effective points.
        insist: Whether to go on until the targets of precision are met.
        rng: The source of randomness.
        dearness: How many evaluations of the target each point costs.
    """
    target = chart.target
    # In one dimension the error falls as 1/n, so more points are well worth their time.
    count = target.affordable(4e7 / dearness, 4096, 16_384 if target.size > 1 else 131_072)
    most = target.affordable(2e10 / dearness, 65_536, _MOST_POINTS) if insist else 4 * count
    most = max(most, min(8 * int(ess), 2 * _MOST_POINTS))
    best: tuple[_Sequence, Weighted, Mixture] | None = None
    trial: Weighted | None = None
    mixture, rugged = bulk, len(bulk) > _MANY_MODES
    if rugged:
        count, outskirts = min(4 * count, most), [*outskirts, (0.3, _spanning(bulk))]
    for components in (0, 4, 8, 16, 32) if insist else (0, 4):
        if trial is not None and rugged:
            mixture = _patched(mixture, trial, witnesses[0][:0], 64)
        elif best is not None:
            mixture = _refitted(mixture, best[1], witnesses[0], max(components, len(bulk)), rng)
        sequence = _Sequence(chart, [*mixture, *outskirts], count * (1 + (components >= 16)), rng)
        trial = sequence.grow(*witnesses)
        if best is None or _cost(trial, sequence.size) < _cost(best[1], best[0].size):
            best = sequence, trial, mixture
        if trial.precise or _cost(trial, sequence.size) < 8 * count:
            break
    assert best is not None
    (sequence, found, mixture), patches = best, 2 * insist
    while (not found.precise or found.efficiency * len(found.u) < ess) and sequence.size < most:
        if not found.sound and patches:
            # A point or a witness has found a corner that the mixture is too thin in.
            doubts = witnesses[1] - sequence.log_density(witnesses[0]) - found.evidence.log
            objecting = np.argsort(-doubts)[: min(4, (doubts > np.log(_HEAVIEST * count)).sum())]
            mixture, patches = _patched(mixture, found, witnesses[0][objecting], 8), patches - 1
            sequence = _Sequence(chart, [*mixture, *outskirts], 2 * count, rng)
        elif not found.sound and not (insist and sequence.size < 8 * count):
            break
        found = sequence.grow(*witnesses)
    return found


def about_mode(
    chart: Chart, shape: Gaussian, outskirts: Mixture, rng: np.random.Generator
) -> Weighted | None:
    """A modest sample from the refitted shape of a mode; or None if its weights are uneven."""
    peak = shape.mean[None], chart.evaluate(shape.mean[None]).log_density
    pilot = _Sequence(chart, [(1.0, shape)], 1024, rng).grow(*peak, insist=False)
    shape = shape.fitted(pilot.u, pilot.sample.weights, floor=0.1)
    count = chart.target.affordable(1e7, 2048, 4096 if chart.target.size > 1 else 32_768)
    mixture = [(1.0, shape)]
    found = _Sequence(chart, [*mixture, *outskirts], count, rng).grow(*peak, insist=False)
    if not found.is_even:
        # Next to a bound the posterior is skewed and bent, which a few components can follow.
        mixture = _refitted(mixture, found, None, 3, rng, 2000)
        found = _Sequence(chart, [*mixture, *outskirts], 2 * count, rng).grow(*peak, insist=False)
    return found if found.is_even else None


def _spanning(mixture: Mixture) -> Gaussian:
    """One wide component over all the modes, for the small ones and the plateau between them."""
    means = np.array([shape.mean for _, shape in mixture])
    widths = np.median([shape.sigma for _, shape in mixture], axis=0)
    return Gaussian(means.mean(0), np.diag(1.2 * np.hypot(means.std(0), widths)))


def _patched(mixture: Mixture, found: Weighted, also: Array, most: int) -> Mixture:
    """The mixture with its shares set by the weights, and new components at the heaviest points."""
    weights, shapes = found.sample.weights, [shape for _, shape in mixture]
    chosen = found.u[
        np.searchsorted(np.cumsum(weights), (np.arange(8000) + 0.5) / 8000).clip(
            max=len(weights) - 1
        )
    ]
    heavy = found.u[np.argsort(-weights)[: min(200, (weights > 8 * weights @ weights).sum())]]
    heavy = np.concatenate([also, heavy])
    models = np.argmax([log_component(shape, heavy) for shape in shapes], axis=0)
    added: list[Gaussian] = []
    for point, i in zip(heavy, models, strict=True):
        if len(added) < most and all(np.linalg.norm(shape.whiten(point)) > 2 for shape in added):
            added.append(Gaussian(point, 1.2 * shapes[i].root))
    shapes += added
    owners = np.argmax([log_component(shape, chosen) for shape in shapes], axis=0)
    shares = np.bincount(owners, minlength=len(shapes)) / len(chosen) + 0.2 / len(shapes)
    return list(zip((shares / shares.sum()).tolist(), shapes, strict=True))


def _cost(found: Weighted, size: int) -> float:
    """Roughly how many points it would take to be precise."""
    needed = size * max((found.evidence.error / EVIDENCE_ERROR) ** 2, 0.25 / found.efficiency)
    return needed if found.sound else 1e3 * needed


def _refitted(
    mixture: Mixture,
    found: Weighted,
    witnesses: Array | None,
    count: int,
    rng: np.random.Generator,
    points: int = 6000,
) -> Mixture:
    """A mixture of at least `count` components, fitted by EM to weighted points and to draws."""
    # Truncated weights keep one lucky point from taking over a component.
    weights = np.minimum(found.sample.weights, 1 / np.sqrt(len(found.u)) / 4)
    tempered = Sample(found.u, np.log(weights), found.sample.batch)
    drawn = [] if witnesses is None else [witnesses[rng.integers(len(witnesses), size=2000)]]
    u = np.concatenate([found.u[tempered.resampled(points, rng)], *drawn])
    mixture = list(mixture)
    while len(mixture) < count:
        share, shape = mixture.pop(int(np.argmax([share for share, _ in mixture])))
        axis = rng.standard_normal(u.shape[1])
        axis /= np.linalg.norm(axis)
        root = np.eye(len(axis)) - 0.3 * np.outer(axis, axis)
        mixture += [(share / 2, shape.moved(side * axis, root)) for side in (-0.7, 0.7)]
    for _ in range(12 if len(mixture) <= 32 else 4):
        scores = np.array([np.log(share) + log_component(shape, u) for share, shape in mixture])
        belongs = np.exp(scores - scores.max(0))
        belongs /= belongs.sum(0)
        mixture = [
            _updated(shape, u, row) for (_, shape), row in zip(mixture, belongs, strict=True)
        ]
    return mixture


def _updated(shape: Gaussian, u: Array, belongs: Array) -> tuple[float, Gaussian]:
    share = max(float(belongs.mean()), 1e-3)
    if belongs.sum() < 10 * u.shape[1]:
        return share, shape
    # Far points count less, as they do in the fit of a Student-t.
    far = np.square(shape.whiten(u)).sum(1) / (u.shape[1] + 25)
    return share, shape.fitted(u, belongs / np.maximum(far, 1), floor=0.05)
