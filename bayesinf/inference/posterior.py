"""What sampling found, and the sizes at which its methods change."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesinf.inference.convergence import Diagnostics
from bayesinf.inference.modes import Mode
from bayesinf.inference.nuts import CHAINS
from bayesinf.inference.sample import BATCHES, Integral, Sample
from bayesinf.inference.tails import Tail, march
from bayesinf.inference.target import Chart
from bayesinf.spec.arrays import Array

#: Up to PRECISE coordinates the targets of precision hold; up to WEIGHTED, weights are tried.
PRECISE, WEIGHTED = 6, 12
#: The fewest effective NUTS draws, where they are the answer and where they only guide it.
ESS, GUIDING_ESS = 1000, 400
#: Modes with less of the mass than this, in ln, get no chains of their own.
MINOR = 8.0


@dataclass(frozen=True)
class Posterior:
    """What sampling found.

    Attributes:
        sample: The weighted points that all numbers come from.
        draws: Equally weighted points, by chain and draw.
        statistics: The sampler's statistics for `draws`.
        diagnostics: Those of the chains on the main mode.
        integrate: Computes the evidence, or None where it cannot be trusted.
        weighted: Whether `sample` is quasi-random, and not the draws themselves.
        failure: "mixing", "precision" or "modes" if the answer cannot be trusted.
        beyond: Points next to the posterior at which the density is zero or undefined.
        chart: The coordinates of `modes`.
        modes: The modes, heaviest first.
        tails: The ends that have been marched along so far.
    """

    sample: Sample
    draws: Array
    statistics: dict[str, Array]
    diagnostics: Diagnostics | None
    integrate: Callable[[], Integral | None]
    weighted: bool = False
    failure: str = ""
    beyond: Array = field(default_factory=lambda: np.empty((0, 0)))
    chart: Chart | None = None
    modes: list[Mode] = field(default_factory=list)
    tails: dict[tuple[int, bool], Tail] = field(default_factory=dict)

    @cached_property
    def evidence(self) -> Integral | None:
        with quietly():
            return self.integrate()

    def few_draws(self, count: int = 24) -> Array:
        """Some of the draws, one a row, for checks that are dear."""
        chains, draws, size = self.draws.shape
        return self.draws.reshape(chains * draws, size)[:: max(1, chains * draws // count)]

    @property
    def suspect_ends(self) -> list[tuple[int, bool]]:
        """The ends towards which the prior is improper, or may fall only as a power."""
        if self.chart is None:
            return []
        suspect = self.chart.target.improper | self.chart.target.heavy
        return [(position, bool(side)) for side, position in np.argwhere(suspect).tolist()]

    def tail(self, position: int, upper: bool) -> Tail:
        if (position, upper) not in self.tails:
            assert self.chart is not None
            with quietly():
                chart = replace(self.chart, cuts=None)
                self.tails[position, upper] = march(chart, self.modes[0], position, upper)
        return self.tails[position, upper]


def quietly() -> Any:
    """Overflow is routine while searching. NumPy keeps this setting for each thread."""
    return np.errstate(all="ignore")


def without_parameters(log_evidence: float, count: int) -> Posterior:
    draws = np.empty((CHAINS, count // CHAINS, 0))
    statistics = {"lp": np.full(draws.shape[:2], log_evidence)}
    evidence = Integral(log_evidence, np.zeros(BATCHES))
    return Posterior(Sample.of_chains(draws), draws, statistics, None, lambda: evidence)
