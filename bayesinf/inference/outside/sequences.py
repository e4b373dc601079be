"""Quasi-random points of a mixture, weighted by the true density or by the emulated one."""

from typing import NamedTuple

import numpy as np

from bayesinf.inference import quasirandom
from bayesinf.inference.outside.emulator import Emulator
from bayesinf.inference.outside.integrands import Integrands
from bayesinf.inference.sample import (
    BATCHES,
)
from bayesinf.inference.samplers.proposals import Mixture, log_mixture
from bayesinf.spec.arrays import Array

#: The size of a first sample of emulated points, by which a round is judged or a mixture adapted.
PILOT = 4096
#: An emulator is useful if it is trusted with this share of the mass.
USEFUL = 0.3


class Drawn(NamedTuple):
    """Points from a mixture, one a row.

    Attributes:
        values: The held coordinates, which the mixture draws.
        uniform: The uniform numbers from which the other coordinates are drawn.
        batch: The randomisation of the Sobol sequence that each point belongs to.
        x: The whole points.
        heights: The log density at each.
        log_weights: ln of the integrand over the density of the mixture.
        log_cores: The `log_core` of `collapsed.Points`, by which a single point can be judged.
    """

    values: Array
    uniform: Array
    batch: Array
    x: Array
    heights: Array
    log_weights: Array
    log_cores: Array

    @classmethod
    def joined(cls, parts: "list[Drawn]") -> "Drawn":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class SobolSequence:
    """Sobol points of one mixture, true or emulated, of which more can be drawn."""

    def __init__(
        self,
        integrands: Integrands,
        emulator: Emulator | None,
        mixture: Mixture,
        rng: np.random.Generator,
    ) -> None:
        self.integrands, self.emulator, self.mixture, self.rng = integrands, emulator, mixture, rng
        self._shifts = quasirandom.shifts(1 + integrands.columns, BATCHES, rng)
        self._parts: list[Drawn] = []
        self.count = 0

    def grown(self, count: float) -> Drawn:
        """All the points so far, after drawing more if there are fewer than `count`."""
        start, stop = self.count // BATCHES, int(np.ceil(count / BATCHES))
        if stop > start:
            points = quasirandom.shifted(self._shifts, start, stop).swapaxes(0, 1)
            points, held = points.reshape(-1, points.shape[-1]), len(self.integrands.held)
            edges = np.cumsum([share for share, _ in self.mixture])[:-1]
            which, values = np.searchsorted(edges, points[:, 0]), points[:, 1 : 1 + held].copy()
            for i, (_, component) in enumerate(self.mixture):
                values[which == i] = component.draw(values[which == i])
            uniform, batch = points[:, 1 + held :], np.arange(len(points)) % BATCHES
            x, heights, logs, cores = self.integrands.draw(self.emulator, values, uniform, self.rng)
            log_weights = np.nan_to_num(
                logs - log_mixture(self.mixture, values),
                nan=-np.inf,
                posinf=-np.inf,
                neginf=-np.inf,
            )
            self._parts.append(Drawn(values, uniform, batch, x, heights, log_weights, cores))
            self.count = stop * BATCHES
        return Drawn.joined(self._parts)
