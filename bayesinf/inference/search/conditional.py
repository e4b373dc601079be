"""The maximum over the other coordinates at given values of some, and Laplace's integral there."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesinf.inference.gaussian import split
from bayesinf.inference.search.newton import Summit, ascend, rows_per_chunk
from bayesinf.inference.search.rest import Rest
from bayesinf.inference.target import Space
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.formulas import LOG_ROOT_2PI

# A maximum that is only the centre of a proposal need not be exact, and nor need it take long.
_TOLERANCE, _FIRST_STEPS, _MORE_STEPS = 0.02, 5, 20
# After its first steps, a climber this far below the highest known point, in ln, is hopeless.
_HOPELESS = 300.0


@dataclass(frozen=True)
class Conditional:
    """Solves for all but the held coordinates, starting from the nearest point that is known.

    Attributes:
        space: The density.
        held: The coordinates whose values are given. They are in the core.
        rest: Those outside the core.
        known: Points that have been solved, with directions that leave the held ones still.
        widths: The units in which distances between held values are measured.
    """

    space: Space
    held: Array
    rest: Rest
    known: Summit
    widths: Array

    @classmethod
    def through(cls, space: Space, held: Array, rest: Rest, peaks: Summit) -> "Conditional":
        """From some maxima, heaviest first, whose bases span the whole core."""
        widths = np.linalg.norm(peaks.basis[0, held], axis=1)
        return cls(space, held, rest, peaks._replace(basis=split(peaks.basis, held)[1]), widths)

    @cached_property
    def solved(self) -> Array:
        """The coordinates that get a Hessian of their own at each point."""
        return np.setdiff1d(self.rest.core, self.held)

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self._places(self.known.u[:, self.held]))

    def _places(self, values: Array) -> Array:
        return np.nan_to_num(values / self.widths).clip(-1e100, 1e100)

    @property
    def chunk(self) -> int:
        """How many points `solve` should be given at a time."""
        return rows_per_chunk(self.space.size, len(self.solved))

    def solve(self, values: Array, floor: float = -np.inf, patient: bool = True) -> Summit:
        """The maximum for each row of held values. One that cannot reach `floor` is left short.

        Once the ridge is known there is no need to be `patient` with those that stay far below it.
        """
        u, basis = self._starts(values)
        found = ascend(self.space, u, basis, _FIRST_STEPS, floor, self.rest, _TOLERANCE)
        hopeless = self.known.log_density.max() - _HOPELESS
        if len(i := np.flatnonzero(~found.arrived & ((found.log_density > hopeless) | patient))):
            u, _, basis, _ = found.rows(i)
            further = ascend(self.space, u, basis, _MORE_STEPS, floor, self.rest, _TOLERANCE)
            for whole, part in zip(found, further, strict=True):
                whole[i] = part
        return found

    def _starts(self, values: Array) -> tuple[Array, Array]:
        """The nearest known point; or, if that is higher, a point on its line to the next."""
        known, places = self.known, self._places(values)
        if len(known.u) == 1 or not len(self.held):
            u = np.tile(known.u[0], (len(values), 1))
            u[:, self.held] = values
            return u, known.basis[np.zeros(len(values), int)]
        nearest, second = self._tree.query(places, 2)[1].T
        here, onward = self._tree.data[nearest], self._tree.data[second] - self._tree.data[nearest]
        share = np.nan_to_num(((places - here) * onward).sum(1) / np.square(onward).sum(1))
        step = share.clip(-2, 1)[:, None] * (known.u[second] - known.u[nearest])
        u = np.stack([known.u[nearest], known.u[nearest] + step])
        u[..., self.held] = values
        better = self.space.evaluate(u).log_density.argmax(0)
        return u[better, np.arange(len(values))], known.basis[nearest]

    def log_volume(self, summit: Summit) -> Array:
        """ln of the Jacobian from whitened coordinates to those that are not held."""
        return np.linalg.slogdet(summit.basis[:, self.solved])[1] + self.rest.log_volume

    def log_marginal(self, summit: Summit) -> Array:
        """Laplace's approximation of the integral over all that is not held."""
        free = self.space.size - len(self.held)
        logs = summit.log_density + self.log_volume(summit) + free * LOG_ROOT_2PI
        return np.where(np.isfinite(logs), logs, -np.inf)

    def knowing(self, more: Summit) -> "Conditional":
        usable = more.rows(more.log_density > -np.inf)
        return replace(self, known=Summit.joined([self.known, usable]))
