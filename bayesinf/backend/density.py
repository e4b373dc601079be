"""What the back end gives to inference: a log density that can be evaluated and run under NUTS."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from bayesinf.backend.transform import Transform, Whitening
from bayesinf.spec.arrays import Array

#: Called now and then during long work, with how much is done and how much there is in all.
type Report = Callable[[int, int], None]


class Evaluation(NamedTuple):
    """Points x, with the log density of their coordinates u and its gradient."""

    x: Array
    raw: Array
    gradient: Array

    @property
    def log_density(self) -> Array:
        """-inf where the density is not a finite number. A fit looks into those separately."""
        return np.where(np.isfinite(self.raw), self.raw, -np.inf)


class Stepping(NamedTuple):
    """How NUTS builds its trajectories.

    Attributes:
        acceptance: The rate of acceptance that the steps are tuned to.
        is_near_normal: Whether each step is to follow a unit normal exactly, and only what the
            density adds to that by leapfrog. Steps can then be long in any number of coordinates.
    """

    acceptance: float
    is_near_normal: bool = False


@dataclass(frozen=True)
class NutsJob:
    """One run of NUTS, in the whitened coordinates z. Each chain picks one of the `starts`."""

    transform: Transform
    whitening: Whitening
    starts: Array
    chains: int
    tune: int
    draws: int
    stepping: Stepping
    seed: int


class NutsTrace(NamedTuple):
    """By chain and draw: the points z, nutpie's statistics, and each step that diverged.

    The two ends of such a step are NaN at the other draws. One into zero density has no end.
    """

    z: Array
    statistics: dict[str, Array]
    divergence_start: Array
    divergence_end: Array


class NeedsPython(Exception):
    """The graph has an operation that numba cannot compile."""


class SamplerFailed(Exception):
    """nutpie could not take a step."""


class Density(Protocol):
    #: The number of coordinates.
    size: int
    #: The cost of one evaluation, in about the time of one arithmetic operation.
    work: int

    def evaluate(self, transform: Transform, u: Array, report: Report) -> Evaluation:
        """The density at each row of u."""

    def sample(self, job: NutsJob, report: Report) -> NutsTrace: ...
