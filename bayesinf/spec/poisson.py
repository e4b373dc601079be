"""The textbook interval of a count, which error bars and Neyman's construction share."""

import numpy as np

from bayesinf.spec.arrays import Array


def central_interval(counts: Array, tail: float) -> Array:
    """Garwood's: the means at which each count is as far out as `tail`, below and above."""
    from scipy.special import gammainccinv, gammaincinv

    return np.array([np.nan_to_num(gammaincinv(counts, tail)), gammainccinv(counts + 1, tail)])
