"""R-hat and the effective number of draws, of all the parameters at once.

These are the rank-normalised statistics of Vehtari et al., Bayesian Anal. 16 (2021) 667, and a test
holds them to ArviZ's. ArviZ takes one parameter at a time, which cost a quarter of a large fit, and
importing it cost a third of a small script.

Draws are arrays by (parameter, chain, draw).
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import fft
from scipy.special import ndtri

from bayesinf.backend.cores import cores
from bayesinf.spec.arrays import Array

# The effective draws must be enough for these quantiles too.
_TAILS = 0.05, 0.95
# The draws are taken in parts of about so many numbers, which fit in a core's own cache.
_PART = 50_000


def statistics(draws: Array) -> Array:
    """As rows: R-hat, and the effective draws of the bulk and of the tails. NaN for a constant."""
    parts = np.array_split(draws, 1 + min(draws.size // _PART, len(draws) - 1))
    if len(parts) == 1:
        return _statistics(draws)
    with ThreadPoolExecutor(cores()) as pool:
        return np.hstack(list(pool.map(_statistics, parts)))


@np.errstate(all="ignore")
def _statistics(draws: Array) -> Array:
    # A chain that drifts shows as two halves that disagree.
    half = draws.shape[2] // 2
    halves = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
    low, median, high = np.quantile(halves, [_TAILS[0], 0.5, _TAILS[1]], (1, 2), keepdims=True)
    scores = _normal_scores(halves)
    r_hat = np.maximum(_r_hat(scores), _r_hat(_normal_scores(np.abs(halves - median))))
    tails = np.fmin(_ess(1.0 * (halves <= low)), _ess(1.0 * (halves <= high)))
    return np.array([r_hat, _ess(scores), tails])


def _normal_scores(draws: Array) -> Array:
    """The normal quantile of each draw's rank. Equal draws share the mean of their ranks."""
    flat = draws.reshape(len(draws), -1)
    order, places = flat.argsort(), np.arange(count := flat.shape[1])
    is_new = np.diff(np.take_along_axis(flat, order, 1), prepend=-np.inf, append=np.inf) > 0
    first = np.maximum.accumulate(places * is_new[:, :-1], axis=1)
    last = np.minimum.accumulate(np.where(is_new[:, 1:], places, count)[:, ::-1], axis=1)[:, ::-1]
    table = ndtri((np.arange(2 * count - 1) / 2 + 1 - 3 / 8) / (count + 1 / 4))
    scores = np.empty(flat.shape)
    np.put_along_axis(scores, order, table[first + last], 1)
    return scores.reshape(draws.shape)


def _variances(draws: Array) -> tuple[Array, Array]:
    """The variance within a chain, and that of the posterior as all the chains estimate it."""
    within, length = draws.var(2, ddof=1).mean(1), draws.shape[2]
    return within, within * (length - 1) / length + draws.mean(2).var(1, ddof=1)


def _r_hat(draws: Array) -> Array:
    within, total = _variances(draws)
    return np.sqrt(total / within)


def _ess(draws: Array) -> Array:
    """By Geyer's rule: pairs of autocorrelations are summed while they are positive and falling."""
    (count, chains, length), (within, total) = draws.shape, _variances(draws)
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(draws - draws.mean(2, keepdims=True), padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(1)
    covariances = fft.irfft(power, padded)[:, : (length - 1) // 2 * 2] / length
    correlations = 1 - (within[:, None] - covariances) / total[:, None]
    correlations[:, 0] = 1
    pairs = correlations.reshape(count, -1, 2).sum(2)[:, :-1]
    are_summed = np.logical_and.accumulate(pairs > 0, axis=1)
    following = np.fmax(correlations[np.arange(count), 2 * are_summed.sum(1)], 0)
    time = 2 * (np.minimum.accumulate(pairs, axis=1) * are_summed).sum(1) + following - 1
    return chains * length / np.maximum(time, 1 / np.log10(chains * length))
