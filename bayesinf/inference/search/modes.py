"""Modes: finding a first one with no starting values, and keeping a list of them."""

from dataclasses import dataclass

import numpy as np

from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.search import starts
from bayesinf.inference.search.curvature import axis_widths, measured_shape
from bayesinf.inference.search.newton import (
    Summit,
    ascend,
    ascend_many_dimensions,
    natural_scale,
    principal_axes,
    rows_per_chunk,
)
from bayesinf.inference.search.rest import Rest
from bayesinf.inference.settings import DENSE, DEPTH, NEWTON
from bayesinf.inference.target import Space, Target
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.formulas import LOG_ROOT_2PI

#: The most peaks that are kept: enough for the 720 orders of six alike components.
MOST_PEAKS = 750
# A climber that gets this far out is running away.
_RUNAWAY = 1e70
# Every climber gets the first number of steps. Those still under way are then mostly strung along
# a few ridges, so the best few go on alone: for the second number, or the third if none is known.
_STEPS, _MORE_STEPS, _MOST_STEPS, _PATIENT = 40, 150, 1000, 8
# The work for those that lag behind a known top, and about how many points each step tries.
_WORK_FOR_TRAILERS, _TRIES_IN_A_STEP = 5e8, 60
# A climber that ends within this many sigmas of a peak, and no higher, has found that peak again.
_SAME_PEAK = 2.0
# Laplace's masses can differ from the heights by this much, in ln, through their widths.
_VOLUME_MARGIN = 15.0


@dataclass(frozen=True)
class Mode:
    """A maximum in all the coordinates.

    Attributes:
        shape: Its Gaussian, with any axis rescaled along which the curvature misleads.
        hessian: That of the curvature alone. It is not saved with a fit.
    """

    shape: Gaussian
    log_density: float
    hessian: Gaussian | None = None

    @property
    def log_mass(self) -> float:
        """Laplace's approximation of its integral."""
        return self.log_density + self.shape.log_volume + len(self.shape.mean) * LOG_ROOT_2PI

    def shifted(self, shift: Array) -> "Mode":
        shape = Gaussian(self.shape.mean + shift, self.shape.root)
        return Mode(
            shape, self.log_density, self.hessian and Gaussian(shape.mean, self.hessian.root)
        )


def _scale(space: Space, u: Array) -> Array:
    scale = natural_scale(space, space.evaluate(u).x)
    return np.where(scale > 0, scale, 1.0)


def first_basis(space: Space, u: Array, core: Array) -> Array:
    """Directions for climbers of which nothing is known yet: a hundredth of each magnitude."""
    return 1e-2 * _scale(space, u)[:, :, None] * (np.arange(space.size)[:, None] == core)


def mode_at(space: Space, u: Array, basis: Array | None = None, iterations: int = 30) -> Mode:
    """The mode next to a point, with its Hessian in all the coordinates."""
    if basis is None:
        widths = axis_widths(space, u, _scale(space, u))
        if space.size > DENSE:
            shape = Gaussian(u, widths)
            return Mode(shape, float(space.evaluate(u).log_density), shape)
        basis = np.diag(widths)
    (u,), (height,), bases, _ = ascend(space, u[None], basis[None], iterations)
    scale = natural_scale(space, space.evaluate(u).x, np.linalg.norm(bases[0], axis=1))
    (basis,), _ = principal_axes(bases, scale[None, :, None])
    return Mode(measured_shape(space, u, height, basis), height, Gaussian(u, basis))


def anchored(space: Space, mode: Mode) -> tuple[Space, Array]:
    """The space with its origin at a mode, where u keeps most digits; and the shift of all u."""
    anchor = space.target.priors.inside(space.evaluate(mode.shape.mean).x)
    return space.reframed(anchor=anchor), -space.coordinates(anchor)


def climb(
    space: Space, u: Array, basis: Array, rest: Rest, floor: float, patience: int = _MORE_STEPS
) -> Summit:
    """Climbers taken to their tops. Those that are given up on the way get zero density."""
    step = rows_per_chunk(space.size, basis.shape[-1])
    summit = Summit.joined(
        [
            ascend(space, u[i : i + step], basis[i : i + step], _STEPS, floor, rest)
            for i in range(0, len(u), step)
        ]
    )
    slow = np.flatnonzero(~summit.arrived)
    slow = slow[np.argsort(-summit.log_density[slow])]
    if len(going := slow[:_PATIENT]):
        if (summit.log_density[summit.arrived] > summit.log_density[going[0]]).any():
            # They trail a climber that has arrived, so they go on only as far as that is cheap.
            budget = _WORK_FOR_TRAILERS / (len(going) * (basis.shape[-1] + _TRIES_IN_A_STEP))
            patience = space.target.affordable(budget, min(_STEPS, patience), patience)
        further = ascend(space, summit.u[going], summit.basis[going], patience, floor, rest)
        for whole, part in zip(summit, further, strict=True):
            whole[going] = part
    summit.log_density[slow[_PATIENT:]] = -np.inf
    return summit


def has_run_away(space: Space, u: Array) -> Array:
    x = space.evaluate(u).x
    slopes = space.slope(x)
    return ((np.abs(x) > _RUNAWAY) | (slopes > _RUNAWAY) | (slopes < 1 / _RUNAWAY)).any(-1)


def first_mode(target: Target, rng: np.random.Generator) -> tuple[Space, Mode, bool]:
    """The best mode that a few climbers find, and whether they ran away instead.

    In that case the "mode" is their start. The posterior is most likely improper, which the march
    along its tails will tell.
    """
    space = starts.first_space(target)
    x = starts.first_starts(space, 4 if target.size <= NEWTON else 2, rng)
    if target.starts is not None:
        x = np.concatenate([np.where(np.isnan(target.starts), x[0], target.starts), x])
    u, everything = space.coordinates(x), np.arange(target.size)
    bases: list[Array | None]
    if target.size <= NEWTON:
        basis = first_basis(space, u, everything)
        tops, heights, found, _ = climb(
            space, u, basis, Rest.empty(target.size), -np.inf, _MOST_STEPS
        )
        bases = list(found)
    else:
        u = u[space.evaluate(u).log_density > -np.inf]
        pairs = [
            ascend_many_dimensions(space, v, axis_widths(space, v, _scale(space, v))) for v in u
        ]
        tops, heights = map(np.array, zip(*pairs, strict=True))
        bases = [None] * len(u)
    away = has_run_away(space, tops) & (heights > -np.inf)
    merits = starts.merit(space, space.evaluate(tops))
    if (stayed := ~away & (heights > -np.inf)).any():
        best = int(np.argmax(np.where(stayed, heights, -np.inf)))
        if merits[best] > merits[away].max(initial=-np.inf) - 1:
            mode = mode_at(space, tops[best], bases[best], 30 if bases[best] is None else 0)
            if not has_run_away(space, mode.shape.mean):
                space, shift = anchored(space, mode)
                return space, mode.shifted(shift), False
            away[best] = True
    start = u[int(np.argmax(np.where(away, merits, -np.inf)))]
    basis = first_basis(space, start[None], everything)[0] if target.size <= DENSE else None
    return space, mode_at(space, start, basis, 0), True


class Peaks:
    """The modes that have been found so far, each with its Hessian in the core alone.

    Attributes:
        summit: Where they are, heaviest first.
        log_mass: Laplace's approximation of the integral of each.
    """

    def __init__(self, space: Space, rest: Rest, first: Summit) -> None:
        self.space, self.rest, self.summit = space, rest, first
        self.log_mass = self._log_masses(first)
        self._inverses = self._inverted(first.basis)

    def __len__(self) -> int:
        return len(self.log_mass)

    @property
    def floor(self) -> float:
        """The height below which nothing can matter."""
        return self.summit.log_density[0] - DEPTH - _VOLUME_MARGIN

    def _log_masses(self, summit: Summit) -> Array:
        volumes = np.linalg.slogdet(summit.basis[:, self.rest.core])[1] + self.rest.log_volume
        return summit.log_density + volumes + self.space.size * LOG_ROOT_2PI

    def _inverted(self, bases: Array) -> Array:
        roots = bases[:, self.rest.core]
        sigmas = np.linalg.norm(roots, axis=2, keepdims=True)
        return np.linalg.pinv(np.nan_to_num(roots / sigmas), 1e-18) / sigmas.mT

    def distances(self, u: Array) -> Array:
        """From one point to each peak, in the sigmas of that peak."""
        offsets = (u - self.summit.u)[:, self.rest.core, None]
        return np.linalg.norm((self._inverses @ offsets)[..., 0], axis=1)

    def climb(self, u: Array, basis: Array | None = None) -> Summit:
        """Climb from some points, and return the peaks that are new."""
        if not len(u):
            return self.summit.rows(slice(0))
        if basis is None:
            basis = first_basis(self.space, u, self.rest.core)
            # Until its basis has found its scale, a climber's promise means nothing.
            u, _, basis, _ = ascend(self.space, u, basis, 2, rest=self.rest)
        found = climb(
            self.space,
            u,
            np.broadcast_to(basis, (len(u), *basis.shape[-2:])),
            self.rest,
            self.floor,
        )
        masses = np.where(has_run_away(self.space, found.u), -np.inf, self._log_masses(found))
        new = []
        for i in np.argsort(-found.log_density):
            matters = found.log_density[i] > self.floor and masses[i] > self.log_mass[0] - DEPTH
            is_lower = found.log_density[i] < self.summit.log_density + 0.5
            if matters and not (is_lower & (self.distances(found.u[i]) < _SAME_PEAK)).any():
                new.append(i)
                self._add(found.rows([i]), masses[i])
        return found.rows(np.array(new, int))

    def _add(self, peak: Summit, log_mass: float) -> None:
        # What lies on the flank of the new peak was a climber that had stopped short.
        offsets = (self.summit.u - peak.u)[:, self.rest.core] @ (
            inverse := self._inverted(peak.basis)
        )[0].T
        stays = (np.linalg.norm(offsets, axis=1) >= _SAME_PEAK) | (
            self.summit.log_density > peak.log_density
        )
        masses = np.append(np.where(stays, self.log_mass, -np.inf), log_mass)
        order = np.argsort(-masses)[: min(MOST_PEAKS, (masses > masses.max() - DEPTH).sum())]
        self.summit, self.log_mass = Summit.joined([self.summit, peak]).rows(order), masses[order]
        self._inverses = np.concatenate([self._inverses, inverse])[order]

    def mode(self, i: int) -> Mode:
        """One peak, with its Hessian in all the coordinates."""
        u, basis = self.summit.u[i], self.summit.basis[i]
        if self.space.size > DENSE:
            return mode_at(self.space, u)
        others = self.rest.step(np.eye(len(self.rest))).T
        return mode_at(self.space, u, np.hstack([basis, others]), 30 if len(self.rest) else 0)
