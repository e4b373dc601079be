"""Annealed importance sampling of the rest (Neal, Stat. Comput. 11 (2001) 125).

The points start from the product of the density's own slices along its whitened axes. That is exact
for a Gaussian, and for independent coordinates of any shape, and one step is then plain importance
sampling. Otherwise Hamiltonian moves lead them to the density in several steps, and their weights
stay even however many coordinates there are.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayesinf.backend.density import Evaluation
from bayesinf.inference.samplers.proposals import Product
from bayesinf.inference.search.rest import Rest
from bayesinf.inference.settings import CHUNK
from bayesinf.inference.table import Table
from bayesinf.inference.target import Space
from bayesinf.spec.arrays import Array

# The knots of a slice, in sigmas. The outer ones are for an axis that is still alive at the last of
# the inner ones, which is to say within so much of its top, in ln.
_INNER, _OUTER = 2 * np.sinh(np.arange(-12, 13) / 6), 2 * np.sinh(np.arange(2.2, 14, 0.2))
_KNOTS, _ALIVE = np.concatenate([-_OUTER[::-1], _INNER, _OUTER]), 18.0
# A slice can be narrower than the marginal, so all axes together get this share of a wide Cauchy.
_DEFENSIVE_SHARE = 0.05
_ACCEPTANCE = 0.7


@dataclass(frozen=True)
class Annealing:
    """Draws the rest about given centres, with weights that estimate its integral without bias.

    Attributes:
        reference: The density of the whitened coordinates that the points start from.
        slopes: Those of its logarithm, for each coordinate and each interval between the knots.
        steps: The number of temperatures.
        leaps: The leapfrog steps of each move.
    """

    space: Space
    rest: Rest
    reference: Product
    slopes: Array
    steps: int = 1
    leaps: int = 3

    @classmethod
    def about(cls, space: Space, rest: Rest, centre: Array) -> "Annealing":
        def slices(axes: Array, knots: Array) -> Array:
            found = [np.zeros((0, len(knots)))]
            for part in np.array_split(axes, 1 + len(axes) * len(knots) * space.size // CHUNK):
                steps = rest.step((part[:, None] == np.arange(len(rest))) * 1.0)
                found.append(space.evaluate(centre + knots[:, None] * steps[:, None]).log_density)
            return np.concatenate(found)

        inner = slices(np.arange(len(rest)), _INNER)
        sides = np.full((2, len(rest), len(_OUTER)), -np.inf)
        for side, end, sign in (0, 0, -1), (1, -1, 1):
            alive = np.flatnonzero(inner[:, end] > inner.max(1) - _ALIVE)
            sides[side, alive] = slices(alive, sign * _OUTER)
        wide = np.log(_DEFENSIVE_SHARE / len(rest) / np.pi) - np.log1p(_KNOTS**2)
        rows = np.hstack([sides[0, :, ::-1], inner, sides[1]])
        tables = [Table(_KNOTS, np.logaddexp(Table(_KNOTS, row).logs, wide)) for row in rows]
        slopes = np.diff([table.logs for table in tables]) / np.diff(_KNOTS)
        return cls(space, rest, Product(tuple(tables)), slopes)

    @property
    def cost(self) -> int:
        """The evaluations for each point."""
        return 1 + (self.steps - 1) * self.leaps

    def with_steps(self, steps: float) -> "Annealing":
        return replace(self, steps=int(np.ceil(steps)))

    def _at(self, centres: Array, z: Array) -> tuple[Evaluation, Array]:
        return self.space.evaluate(centres + self.rest.step(z)), self.reference.log_density(z)

    def draw(self, centres: Array, rng: np.random.Generator) -> tuple[Array, Evaluation, Array]:
        """For each centre: a point u, the density there, and the logarithm of its weight."""
        z = self.reference.draw(rng.random((len(centres), len(self.rest))))
        found, start = self._at(centres, z)
        log_weights = self.rest.log_volume + (found.log_density - start) / self.steps
        size = min(0.7, 1.3 * len(self.rest) ** -0.25)
        for beta in np.arange(1, self.steps) / self.steps:
            self.space.target.progress.update("annealing")
            moved = self._move(centres, z, found, start, beta, size, rng)
            log_weights += (found.log_density - start) / self.steps
            size *= np.exp(
                moved[log_weights > -np.inf].sum() / max((log_weights > -np.inf).sum(), 1)
                - _ACCEPTANCE
            )
        return (
            centres + self.rest.step(z),
            found,
            np.nan_to_num(log_weights, nan=-np.inf, neginf=-np.inf),
        )

    def _move(
        self,
        centres: Array,
        z: Array,
        found: Evaluation,
        start: Array,
        beta: float,
        size: float,
        rng: np.random.Generator,
    ) -> Array:
        """One Hamiltonian transition at the temperature 1 / beta, in place. Tells which moved."""

        def force(z: Array, found: Evaluation) -> Array:
            slopes = np.nan_to_num(self.rest.slopes(found.gradient), posinf=0, neginf=0)
            own = self.slopes[np.arange(z.shape[1]), np.searchsorted(_KNOTS[1:-1], z)]
            return beta * slopes + (1 - beta) * own

        def energy(found: Evaluation, start: Array, momentum: Array) -> Array:
            return 0.5 * np.square(momentum).sum(1) - beta * found.log_density - (1 - beta) * start

        momentum, sizes = rng.standard_normal(z.shape), size * rng.uniform(0.6, 1.2, (len(z), 1))
        before, end, there = energy(found, start, momentum), z, found
        for step in range(self.leaps):
            momentum = momentum + sizes * (1 if step else 0.5) * force(end, there)
            end = end + sizes * momentum
            there = self.space.evaluate(centres + self.rest.step(end))
        momentum += sizes / 2 * force(end, there)
        finish = self.reference.log_density(end)
        moves = before - energy(there, finish, momentum) > -rng.exponential(size=len(z))
        for old, new in zip((z, start, *found), (end, finish, *there), strict=True):
            old[moves] = new[moves]
        return moves
