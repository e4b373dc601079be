"""A marginal as a smooth curve."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.interpolate import PchipInterpolator, splev, splrep
from scipy.ndimage import uniform_filter1d
from scipy.special import ndtr, ndtri

from bayesinf.inference.sample import Ranked, Sample, batch_error
from bayesinf.inference.smoothing import SIGMAS, Smoothed
from bayesinf.report.figures.densities import Density
from bayesinf.results.summaries import probabilities
from bayesinf.results.summaries.quantity import Quantity
from bayesinf.spec.arrays import Array
from bayesinf.spec.distributions import plotting

# A peak is drawn by itself only if it has this many points.
_FEWEST = 400


def density(quantity: Quantity, label: str, tail: float = 0.0) -> Density:
    """The curve across the bulk; or if a `tail` is given, out to that probability on each side."""
    if quantity.is_discrete:
        x, y = np.array(list(probabilities.of_each_value(quantity).items()), float).T
        return Density(x, y, label, discrete=True)
    sample, values, support = quantity.sample, quantity.values[:, 0], quantity.support(0)

    atoms, masses = quantity.ranked(0).atoms
    is_spike = (masses > 0.02) & (masses > 2 * sample.weights.max())
    spikes, smooth = (
        list(zip(atoms[is_spike], masses[is_spike], strict=True)),
        ~np.isin(values, atoms[is_spike]),
    )
    if smooth.sum() < _FEWEST / 2:
        return Density(atoms[is_spike], masses[is_spike], label, discrete=True)

    def among(chosen: Array, values: Array) -> Ranked:
        part = Sample(values[chosen], sample.log_weights[chosen], sample.batch[chosen])
        return Ranked(part, values[chosen])

    ranked = quantity.ranked(0) if smooth.all() else among(smooth, values)
    is_positive = ranked.values[0] > 0 and not quantity.circle
    x, log = plotting.grid(ranked.value_at(plotting.LEVELS), support, is_positive)
    if tail:
        x = np.union1d(x, ranked.value_at(ndtr(ndtri(tail) * np.linspace(-1, 1, 300))))
    if log:
        with np.errstate(divide="ignore", invalid="ignore"):
            x, values, support = np.log(x), np.log(values), tuple(np.log(np.maximum(support, 0)))
        ranked = among(smooth, values)
    pieces = [smooth & (values >= low) & (values < high) for low, high in pairwise(_gaps(ranked))]
    sigmas = max(SIGMAS, -ndtri(tail)) if tail else SIGMAS
    peaks = [
        Smoothed(among(piece, values) if pieces[1:] else ranked, support, sigmas)
        for piece in pieces
    ]
    centres = np.concatenate([peak.centres for peak in peaks])
    x = np.union1d(x, centres[(centres > x[0]) & (centres < x[-1])])
    shares = [sample.weights @ piece for piece in pieces]
    y = sum(share * _curve(peak, x) for share, peak in zip(shares, peaks, strict=True))
    x, y = (np.exp(x), y / np.exp(x)) if log else (x, y)
    return Density(x, y, label, log=log, spikes=spikes)


def _gaps(ranked: Ranked) -> list[Any]:
    """The middles of the empty stretches between peaks, which one bin would otherwise span."""
    x, cuts = ranked.value_at(np.linspace(0, 1, 501)), [-np.inf]
    beside = np.maximum(x[10:-11] - x[5:-16], x[16:-5] - x[11:-10]) / 5
    for i in 10 + np.flatnonzero(np.diff(x)[10:-10] > 5 * beside):
        middle = (x[i] + x[i + 1]) / 2
        start, end = np.searchsorted(ranked.values, [cuts[-1], middle])
        if min(end - start, len(ranked.values) - end) >= _FEWEST:
            cuts.append(middle)
    return [*cuts, np.inf]


def _curve(smoothed: Smoothed, x: Array) -> Array:
    knots, logs = smoothed.centres, _spline(smoothed)
    y = np.exp(PchipInterpolator(knots, logs)(x.clip(knots[0], knots[-1])))
    # Past the last bin the density goes on as it was going, as far as the sample does.
    for inward, end in zip((1, -1), smoothed.ends, strict=True):
        (edge, inner), (at_edge, at_inner) = knots[::inward][[0, 2]], logs[::inward][[0, 2]]
        beyond = inward * (x - edge) < 0
        slope = (at_inner - at_edge) / (inner - edge)
        y[beyond] *= np.exp(np.minimum(slope * (x[beyond] - edge), 0.5))
        y[inward * (x - end) < 0] = 0
    return y


def _spline(smoothed: Smoothed) -> Array:
    """The log density of each bin, from the spline with the fewest knots that its noise allows."""
    x = smoothed.centres
    low, middle, high = np.interp([0.16, 0.5, 0.84], smoothed.levels, x)
    t = np.arcsinh((x - middle) / (3 * (high - low)))
    noise = np.hypot(np.sqrt(uniform_filter1d(batch_error(smoothed.noise) ** 2, 9)), 0.0015)
    spline = splrep(t, smoothed.raw, 1 / noise, s=1.4 * len(t), full_output=True)[0]
    return splev(t, spline)
