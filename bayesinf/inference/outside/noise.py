"""Refusing a function whose value changes when it is called again."""

import numpy as np

from bayesinf.inference.outside.target import Calls
from bayesinf.spec.arrays import Array

#: The most that ln L may move when a call is repeated.
NOISE = 0.01


class Noisy(Exception):
    """A repeated call has moved ln L by `change`."""

    def __init__(self, change: float) -> None:
        self.change = change


def require_repeatable(calls: Calls, u: Array, tolerance: float = NOISE) -> None:
    first, again = (calls.at(u, calls.afresh(u[:, calls.dear])).log_density for _ in range(2))
    if (change := np.where(first == again, 0, np.abs(first - again)).max()) > tolerance:
        raise Noisy(float(change))
