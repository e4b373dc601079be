"""The arguments of a fit, checked."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from bayesinf.errors import SpecError

MOST_ESS = 2_000_000


def check_seed(seed: Any) -> int:
    """The user's seed, or a fresh one that can be reported."""
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**53))
    if seed is None:
        return int(np.random.default_rng().integers(2**31))
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise SpecError(f"seed is {seed!r}, but it must be a whole number from 0 up, or None")
    return int(seed)


def check_ess(ess: Any) -> float:
    if ess is not None and not (isinstance(ess, Real) and 0 < float(ess) <= MOST_ESS):
        raise SpecError(f"ess is {ess!r}, but it must be a positive number up to {MOST_ESS}")
    return float(ess or 0)
