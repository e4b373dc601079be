"""What the bounds in a file mean, for every reader of likelihoods."""

from typing import Any

import numpy as np

from bayesinf.spec.arrays import Array
from bayesinf.spec.distributions.flat import Flat, Uniform

#: Tools write this range for every unit normal source, and it stands for no bound.
_SOURCE_RANGE = 5


def without_source_range(lower: Any, upper: Any) -> tuple[Array, Array]:
    """The bounds of a unit normal source."""
    return (
        np.where(lower == -_SOURCE_RANGE, -np.inf, lower),
        np.where(upper == _SOURCE_RANGE, np.inf, upper),
    )


def without_fit_range(upper: float) -> tuple[float, float | None]:
    """The upper bound of a parameter of interest, and its fit range. 1 marks a fraction."""
    return (upper, None) if upper in (1, np.inf) else (np.inf, upper)


def flat_between(lower: Any, upper: Any) -> Flat | Uniform:
    is_proper = np.isfinite(lower).all() and np.isfinite(upper).all()
    return Uniform(lower, upper) if is_proper else Flat(lower, upper)
