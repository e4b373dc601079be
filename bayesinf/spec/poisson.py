"""The tails of a count: its textbook interval, for error bars and Neyman's belt, and its pull."""

import numpy as np

from bayesinf.spec.arrays import Array


def central_interval(counts: Array, tail: float) -> Array:
    """Garwood's: the means at which each count is as far out as `tail`, below and above."""
    from scipy.special import gammainccinv, gammaincinv

    return np.array([np.nan_to_num(gammaincinv(counts, tail)), gammainccinv(counts + 1, tail)])


def tail_pulls(counts: Array, means: Array) -> Array:
    """The sigmas at which a normal has the tail of each count, or 0 if both tails pass a half.

    (Choudalakis and Casadei, arXiv:1111.2062.) Where a tail is too small for a float, the root of
    the deviance is as good.
    """
    from scipy.special import gammainc, gammaincc, kl_div, ndtri

    at_least = np.where(counts > 0, gammainc(counts, means), 1.0)
    tail = np.minimum(np.minimum(gammaincc(counts + 1, means), at_least), 0.5)
    sizes = np.where(tail > 0, -ndtri(tail), np.sqrt(np.abs(2 * kl_div(counts, means))))
    return np.sign(counts - means) * sizes + 0.0
