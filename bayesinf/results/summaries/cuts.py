"""Where to cut the circle of an angle, so that its posterior can be summarised as one on a line.

The cut lies opposite the Fréchet mean, the direction from which the mean square distance round the
circle is least. Mean, sigma and quantiles then do not depend on the range of the prior.
"""

from typing import NamedTuple

import numpy as np

from bayesinf.inference.sample import BATCHES, Ranked, Sample, batch_error
from bayesinf.spec.arrays import Array
from bayesinf.spec.circles import Circle, short_way

_BINS = 720
# Two directions are as good as each other if their spreads differ by fewer errors than this.
_TIED = 5.0
# Of such directions, the one nearest this share of a turn is taken. It favours no symmetry.
_PREFERRED = 0.0573
# The density at the cut, and the curvature of the spread, are measured over so many bins each way.
_REACH = 45
_REFINEMENTS = 8


class Cut(NamedTuple):
    """The place from which values run upwards for one turn.

    Attributes:
        error: The Monte Carlo error of the place, which is that of the mean.
        crossing: The probability that lies within that error, and so may be at either end.
    """

    place: float
    error: float = 0.0
    crossing: float = 0.0


def opposite_mean(sample: Sample, values: Array, circle: Circle) -> Cut:
    """The cut that leaves the least variance, on the turn that puts the median within the range."""
    period = circle.period
    bins = (values % period * _BINS / period).astype(int) % _BINS
    masses = BATCHES * np.bincount(sample.batch * _BINS + bins, sample.weights, BATCHES * _BINS)
    masses = masses.reshape(BATCHES, _BINS)
    squares = short_way(np.arange(_BINS) / _BINS, 1) ** 2
    spreads = np.fft.irfft(np.fft.rfft(masses) * np.fft.rfft(squares))
    spread = spreads.mean(0)
    excess = spreads - spreads[:, [spread.argmin()]]
    noise = batch_error(excess - np.outer(sample.shares, excess.mean(0)))
    # Evenly spaced batches can all be off by the same point or two, which `noise` cannot show.
    tied = excess.mean(0) <= _TIED * noise + sample.weights.max()
    if tied.all():  # It is flat, as far as can be told, so its centre could be anywhere.
        return Cut(circle.lower, period / 4, 1 / 4)
    least = np.flatnonzero(tied & (spread <= np.minimum(np.roll(spread, 1), np.roll(spread, -1))))
    best = least[np.abs(short_way(least / _BINS - _PREFERRED, 1)).argmin()]
    centre = (best + 0.5) * period / _BINS
    for _ in range(_REFINEMENTS):
        centre += sample.weights @ short_way(values - centre, period)
    offsets = short_way(values - centre, period)
    # As the mean moves, mass crosses the cut and pulls it further. That magnifies its error.
    around = np.take(spread, best + np.array([-_REACH, 0, _REACH]), mode="wrap")
    stiffness = np.clip(np.diff(around, 2)[0] / (2 * squares[_REACH]), 1e-3, 1)
    error = min(sample.mean(offsets)[1] / stiffness, period / 4)
    reach = _REACH * period / _BINS
    density = sample.weights @ (np.abs(offsets) > period / 2 - reach) / (2 * reach)
    median = centre + float(Ranked(sample, offsets).value_at(0.5))
    turns = np.floor((median - circle.lower) / period)
    return Cut(float(centre - period * (turns + 0.5)), float(error), float(density * error))


def in_emptiest_arc(ranked: Ranked, period: float, share: float) -> Cut:
    """A cut in the longest arc that holds some probability, where no shortest region reaches."""
    values = np.append(ranked.values, ranked.values + period)
    ends = np.interp(ranked.levels + share, np.append(ranked.levels, ranked.levels + 1), values)
    longest = np.argmax(ends - ranked.values)
    start, length = ranked.values[longest], ends[longest] - ranked.values[longest]
    # A minor peak may lie in the very middle, so the widest gap near there is taken.
    middle = np.clip(values, start + length / 4, start + 3 * length / 4)
    widest = np.diff(middle).argmax()
    return Cut(float(middle[widest : widest + 2].mean()))
