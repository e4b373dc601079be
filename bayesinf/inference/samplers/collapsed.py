"""What a mixture is weighed against: the density, with the easy coordinates integrated out.

The mixture draws only the held coordinates. Given those, Newton's method finds the maximum m of the
others and a matrix B that whitens them, and they are drawn as m + B t. That is an exact change of
variables however rough m and B are, so Laplace's method decides the efficiency, never the answer.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesinf.backend.density import Evaluation
from bayesinf.inference.samplers.annealing import Annealing
from bayesinf.inference.samplers.proposals import log_student, student
from bayesinf.inference.search.conditional import Conditional
from bayesinf.inference.search.newton import Summit, ascend
from bayesinf.inference.target import Space
from bayesinf.spec.arrays import Array

# About how many steps of Newton's method a point takes from the nearest one that is known.
_NEWTON_STEPS = 2
# The rest follows the solved coordinates in so many steps, or until it is this close, in ln.
_FOLLOWING_STEPS, _FOLLOWING_TOLERANCE = 4, 0.05


class Points(NamedTuple):
    """Whole points, one for each row of held values.

    Attributes:
        found: The density at each.
        log_integrand: An estimate, without bias, of the integral over all that is not held.
        log_core: The same up to a constant, with the rest left at its maximum. It lacks the
            noise of the rest, so single points can be judged by it.
    """

    found: Evaluation
    log_integrand: Array
    log_core: Array


@dataclass(frozen=True)
class Direct:
    """All coordinates are held, and nothing is integrated out."""

    space: Space
    cost = 1

    @property
    def held(self) -> Array:
        return np.arange(self.space.size)

    @property
    def solved(self) -> Array:
        return np.zeros(0, int)

    def draw(self, values: Array, uniform: Array, rng: np.random.Generator) -> Points:
        found = self.space.evaluate(values)
        return Points(found, *[found.log_density] * 2)

    def log_core(self, u: Array) -> Array:
        return self.space.evaluate(u).log_density


@dataclass(frozen=True)
class Collapsed:
    conditional: Conditional
    annealing: Annealing | None

    @property
    def space(self) -> Space:
        return self.conditional.space

    @property
    def held(self) -> Array:
        return self.conditional.held

    @property
    def solved(self) -> Array:
        return self.conditional.solved

    @property
    def cost(self) -> int:
        """The evaluations for each point."""
        own = 4 + _NEWTON_STEPS * (1 + len(self.solved))
        return own + (2 + self.annealing.cost if self.annealing else 0)

    def _placed(self, top: Summit, t: Array) -> tuple[Array, Evaluation, Array]:
        """Points t about their maxima, their density, and ln of what that is divided by."""
        u, rest = top.u + (top.basis @ t[..., None])[..., 0], self.conditional.rest
        if len(rest) and t.size:
            still = top.basis[..., :0]
            u = ascend(
                self.space, u, still, _FOLLOWING_STEPS, -np.inf, rest, _FOLLOWING_TOLERANCE
            ).u
        log_proposal = log_student(t) - self.conditional.log_volume(top) + rest.log_volume
        return u, self.space.evaluate(u), log_proposal

    def _chunks(self, count: int) -> list[slice]:
        step = self.conditional.chunk
        return [slice(start, start + step) for start in range(0, count, step)]

    def draw(self, values: Array, uniform: Array, rng: np.random.Generator) -> Points:
        """`uniform` has a column for each solved coordinate."""
        parts = []
        for rows in self._chunks(len(values)):
            self.space.target.progress.update("weighing", rows.start, len(values))
            top = self.conditional.solve(values[rows], patient=False)
            u, found, log_proposal = self._placed(top, student(uniform[rows]))
            log_integrand = log_core = found.log_density - log_proposal
            if self.annealing:
                _, found, log_weights = self.annealing.draw(u, rng)
                log_integrand = log_weights - log_proposal
            parts.append((*found, log_integrand, log_core))
        *evaluation, log_integrand, log_core = map(np.concatenate, zip(*parts, strict=True))
        return Points(Evaluation(*evaluation), log_integrand, log_core)

    def log_core(self, u: Array) -> Array:
        """What `draw` would give for these points, had it come upon them."""
        parts = [np.zeros(0)]
        for rows in self._chunks(len(u)):
            top = self.conditional.solve(u[rows][:, self.held], patient=False)
            roots, offsets = top.basis[:, self.solved], (u[rows] - top.u)[:, self.solved]
            sigmas = np.linalg.norm(roots, axis=2, keepdims=True)
            t = np.linalg.pinv(np.nan_to_num(roots / sigmas), 1e-18) @ (offsets[..., None] / sigmas)
            _, found, log_proposal = self._placed(top, t[..., 0])
            # Where the climber lost its way, the point itself shows what there is to be found.
            heights = np.fmax(found.log_density, self.space.evaluate(u[rows]).log_density)
            parts.append(heights - log_proposal)
        return np.concatenate(parts)


type Integrand = Direct | Collapsed
