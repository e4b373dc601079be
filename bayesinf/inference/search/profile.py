"""The maximum of a density over all coordinates but one, in natural units, with no Jacobian."""

from dataclasses import replace

import numpy as np

from bayesinf.inference.gaussian import split
from bayesinf.inference.search.modes import has_run_away
from bayesinf.inference.search.newton import ascend, ascend_many_dimensions
from bayesinf.inference.search.survey import Survey
from bayesinf.inference.target import Frame, Space
from bayesinf.spec.arrays import Array

# So many of the highest peaks are followed as the coordinate moves. Where the search has met a
# hard coordinate, so many of the other known points are climbed from too.
_MOST_PEAKS, _MOST_OTHERS = 16, 4
_MOST_STEPS = 300
# A logarithm has no slope left next to its bound, so a start is brought back to this many e-folds.
_NEAREST_BOUND = 4.0
# A climber only creeps towards a bound. From within this many sigmas, the bound itself is tried.
_CREEPING = 0.05
# A step beyond a wall is halved so many times before the density there is taken to be zero.
_MOST_HALVINGS = 6
# A climber that has stopped on a steeper slope than this, per sigma, looks for a wall so many
# sigmas ahead.
_LEVEL, _WALL_PROBES = 0.02, (1e-4, 1e-3, 1e-2)


class NoMaximum(Exception):
    """The density rises without end, or too slowly for its top to be reached."""


class AgainstWall(Exception):
    """The highest climber was stopped by zero density, which `beyond` holds points x of."""

    def __init__(self, beyond: Array) -> None:
        self.beyond = beyond


def _require_clear(space: Space, u: Array, basis: Array) -> None:
    """Newton's steps cannot slide along a wall, so where one stops them is not the maximum."""
    gradient = space.evaluate(u).gradient
    slopes = gradient * basis if basis.ndim == 1 else gradient @ basis
    if len(slopes) > 1 and (steepness := np.linalg.norm(slopes)) > _LEVEL:
        uphill = (slopes * basis if basis.ndim == 1 else basis @ slopes) / steepness
        found = space.evaluate(u + np.outer(_WALL_PROBES, uphill))
        if (is_beyond := found.log_density == -np.inf).any():
            raise AgainstWall(found.x[is_beyond])


class Profiler:
    """The profile of one coordinate. Each point that is solved serves as a start for the next.

    Attributes:
        sigma: A rough width of the coordinate.
        peaks: Its value at each maximum of the density, with the highest first.
        top: The log density at the highest.
    """

    def __init__(self, survey: Survey, position: int) -> None:
        space, shape, landscape = survey.space, survey.modes[0].shape, survey.landscape
        target, centre = space.target, space.evaluate(shape.mean).x
        self.position, priors = position, target.priors
        self.bounds = float(priors.lower[position]), float(priors.upper[position])
        self.sigma = float(shape.sigma[position] * space.slope(centre)[position])
        self._root = (space.slope(centre) * shape.root.T).T
        self._centre, self._solved = centre, dict[float, tuple[float, Array]]()

        summit = landscape.peaks.summit
        seeds = space.evaluate(summit.u[np.argsort(-summit.log_density)[:_MOST_PEAKS]]).x
        whole = Space(target, Frame(priors.inside(centre)), jacobian=False)
        self._tops, heights = self._climb(whole, whole.coordinates(priors.inside(seeds)), False)
        self._tops, self.top = self._tops[np.argsort(-heights)], float(heights.max())
        self.peaks = self._tops[:, position].tolist()
        self._solved[self.peaks[0]] = self.top, self._tops[0]
        self._others = np.vstack([seeds, *(space.evaluate(s.cells.u).x for s in landscape.scans)])
        self._is_hard = len(seeds) > 1 or bool(len(landscape.searched))

        # The held coordinate is its own value, so that it can lie exactly on a bound.
        is_held = np.arange(target.size) == position
        lower = np.where(is_held, -np.inf, priors.lower)
        opened = replace(priors, lower=lower, upper=np.where(is_held, np.inf, priors.upper))
        frame = Frame(np.where(is_held, 0.0, priors.inside(centre)))
        self._space = Space(replace(target, priors=opened), frame, jacobian=False)
        self._seeds = self._space.coordinates(opened.inside(seeds))
        for bound in self.bounds:
            is_near = abs(bound - self.peaks[0]) < _CREEPING * self.sigma
            if is_near and (height := self.at(bound)[0]) > self.top - 1e-6:
                self.peaks[0], self.top = bound, max(height, self.top)

    def at(self, value: float) -> tuple[float, Array]:
        """The highest log density at this value of the coordinate, and the point that has it."""
        for _ in range(_MOST_HALVINGS):
            if self._solve(value):
                return self._solved[value]
            # The other coordinates may yet lead round the wall, if they are given time to follow.
            nearest, step = self._nearest(value)[self.position], value
            for _ in range(_MOST_HALVINGS):
                if self._solve(step := (step + nearest) / 2):
                    break
        return -np.inf, self._nearest(value)

    def _nearest(self, value: float) -> Array:
        return self._solved[min(self._solved, key=lambda known: abs(known - value))][1]

    def _solve(self, value: float) -> bool:
        """False if no start has any density there."""
        if value not in self._solved:
            u, _ = self._starts(np.vstack([self._nearest(value), self._tops[: self._count]]), value)
            if self._is_hard or not len(u):
                others, heights = self._starts(self._others, value)
                u = np.vstack([u, others[np.argsort(-heights)[:_MOST_OTHERS]]])
            if not len(u):
                return False
            x, heights = self._climb(self._space, u, True)
            self._solved[value] = float(heights.max()), x[heights.argmax()]
        return True

    @property
    def _count(self) -> int:
        return len(self._tops) * self._is_hard

    def _starts(self, x: Array, value: float) -> tuple[Array, Array]:
        """Points moved to the value, along the ridge if that is higher; and their heights."""
        space, i = self._space, self.position
        u = space.coordinates(space.target.priors.inside(x))
        ends = self._seeds.min(0) - _NEAREST_BOUND, self._seeds.max(0) + _NEAREST_BOUND
        u = np.where(space.is_linear, u, u.clip(*ends))
        root = self._basis(space)
        ridge = 0 * root if root.ndim == 1 else root @ root[i] / (root[i] @ root[i])
        u = np.stack([u, u + np.outer(value - u[:, i], ridge)])
        u[..., i] = value
        heights = space.evaluate(u).log_density
        u, heights = u[heights.argmax(0), np.arange(len(x))], heights.max(0)
        return u[heights > -np.inf], heights[heights > -np.inf]

    def _basis(self, space: Space) -> Array:
        return (self._root.T / space.slope(space.target.priors.inside(self._centre))).T

    def _climb(self, space: Space, u: Array, is_held: bool) -> tuple[Array, Array]:
        """The point x that each start leads to, and its height."""
        basis = self._basis(space)
        if basis.ndim == 1:
            basis[self.position] *= not is_held
            u, arrived = np.array([ascend_many_dimensions(space, v, basis)[0] for v in u]), None
        else:
            basis = split(basis, np.array([self.position]))[1] if is_held else basis
            u, _, _, arrived = ascend(space, u, np.tile(basis, (len(u), 1, 1)), _MOST_STEPS)
        found = space.evaluate(u)
        best = int(found.log_density.argmax())
        _require_clear(space, u[best], basis)
        if (arrived is not None and not arrived[best]) or (
            not is_held and has_run_away(space, u[best])
        ):
            raise NoMaximum
        return found.x, found.log_density
