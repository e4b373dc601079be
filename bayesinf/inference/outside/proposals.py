"""Components of a mixture, and ways to fit them to the few points that calls can afford."""

from dataclasses import dataclass

import numpy as np

from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.sample import Sample
from bayesinf.inference.samplers import proposals
from bayesinf.inference.samplers.proposals import Mixture, Product, Student, normalised
from bayesinf.spec.arrays import Array

# Each component of a mixture needs this many effective points for each coordinate.
_POINTS_PER_COORDINATE = 25
# The most components of a mixture, and the most points that it is fitted to.
_MOST_STUDENTS, _MOST_FITTED = 8, 2000
# One fit may shrink a component to this share of its width, and no further.
_SHRUNK = 0.03
# A point with less than this share of the mean weight needs no component for its sake.
_LIGHT = 0.05
# A call whose weight would be so many times the mean shows a gap, and so many are patched at once.
_GAP, _MOST_PATCHES = 12.0, 4


@dataclass(frozen=True)
class Spread(Product):
    """Some coordinates follow their tables, and the others a Student about a mode."""

    tabulated: Array
    others: Student

    def draw(self, uniform: Array) -> Array:
        points = np.empty(uniform.shape)
        points[:, self.tabulated] = super().draw(uniform[:, self.tabulated])
        if not self.tabulated.all():
            points[:, ~self.tabulated] = self.others.draw(uniform[:, ~self.tabulated])
        return points

    def log_density(self, u: Array) -> Array:
        own = super().log_density(u[:, self.tabulated])
        return own if self.tabulated.all() else own + self.others.log_density(u[:, ~self.tabulated])


def widened(mixture: Mixture, factor: float) -> Mixture:
    shapes = [(share, part.shape) for share, part in mixture if isinstance(part, Student)]
    return [(share, Student(Gaussian(s.mean, factor * s.root))) for share, s in shapes]


def fitted(
    mixture: Mixture, values: Array, log_weights: Array, rng: np.random.Generator
) -> Mixture:
    """The mixture fitted to weighted points, with as many components as they can bear."""
    log_weights = np.nan_to_num(log_weights, nan=-np.inf, neginf=-np.inf)
    if not np.isfinite(total := np.logaddexp.reduce(log_weights)):
        return mixture
    each, weights = _POINTS_PER_COORDINATE * values.shape[1], np.exp(log_weights - total)
    # The heaviest weights are cut, until enough points count for a shape to be fitted to them.
    wanted = max(min(each * len(mixture), len(values) / 4), len(values) / 10)
    for cap in weights.max() * 0.7 ** np.arange(100):
        sample = Sample(values, np.log(np.fmin(weights, cap)), np.zeros(0))
        if (effective := 1 / (sample.weights @ sample.weights)) >= wanted:
            break
    points = values[sample.resampled(int(min(effective, _MOST_FITTED)) + 1, rng)]
    new = proposals.fitted(mixture, points, min(len(points) // each, _MOST_STUDENTS), rng)
    # Among few points, a component can collapse onto one or two of them.
    inverses = np.array([part.shape.inverse for _, part in mixture if isinstance(part, Student)])
    kept: Mixture = [
        (share, part)
        for share, part in new
        if isinstance(part, Student)
        and np.linalg.svd(inverses @ part.shape.root, compute_uv=False)[:, -1].max() > _SHRUNK
    ]
    return normalised(kept or mixture)


def about_rim(values: Array, log_shares: Array, rng: np.random.Generator) -> Mixture:
    """Components for some points that hold these shares of the mass, if there are enough."""
    logs = np.fmin(log_shares, np.log(2 / len(values)))
    rows = np.flatnonzero(logs > np.log(_LIGHT / len(values)))
    if len(rows) < 5 * values.shape[1]:
        return []
    shape = Gaussian(values[rows].mean(0), np.diag(values[rows].std(0))).fitted(values[rows])
    mixture = fitted([(1.0, Student(shape))], values[rows], logs[rows], rng)
    return normalised(mixture, min(3 * np.sqrt(np.exp(logs).sum()), 1))


def patched(mixture: Mixture, places: Array, log_ratios: Array) -> Mixture:
    """With new components at the calls whose weights would be furthest above the mean."""
    log_ratios = np.nan_to_num(log_ratios, nan=-np.inf)
    gaps = np.argsort(-log_ratios)[: (log_ratios > np.log(_GAP)).sum()][:200]
    return proposals.patched(mixture, places[gaps], _MOST_PATCHES)
