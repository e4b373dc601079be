"""Thin, bent ridges, such as that of a product which is measured precisely.

NUTS follows one in steps no longer than it is wide. So the coordinates that run along it count as
hard, and those across it are solved for at each point.
"""

from typing import NamedTuple

import numpy as np

from bayesinf.inference.gaussian import Gaussian, split
from bayesinf.inference.search.conditional import Conditional
from bayesinf.inference.search.curvature import curvature_along
from bayesinf.inference.search.modes import Mode, mode_at
from bayesinf.inference.search.newton import Summit
from bayesinf.inference.search.rest import Rest
from bayesinf.inference.settings import MIXTURE_COORDINATES
from bayesinf.inference.target import Space
from bayesinf.spec.arrays import Array

#: How far the density falls below its Gaussian, in ln: on a ridge that is slow for NUTS, and on
#: one that is straight enough.
BENT, STRAIGHT = 20.0, 2.0
_PROBES = 48
# A curvature is constant if it changes by less than this share at so many of them.
_CONSTANT, _CURVATURE_PROBES = 1e-5, 4
# A peak within so many sigmas of a ridge, across it, lies on it.
_ON_THE_RIDGE = 4.0
# A coordinate takes part in a bend if its slope is off the Gaussian's by this much over one sigma.
# A skewed prior alone gives less.
_TAKES_PART = 1.5
# A coordinate is tied to others if holding them still narrows it by more than this factor.
_TIED = 1.05
# A range is narrow if its ends differ by no more than this factor.
_NARROW = 2.0


class Bend(NamedTuple):
    """The coordinates that take part in a bend, and how far the density falls for it, in ln."""

    coordinates: Array
    depth: float


def _typical(deficits: Array) -> float:
    """That of the worst third of the probes. Walls are left aside, unless nearly all meet one."""
    deficits = np.abs(deficits[np.isfinite(deficits)])
    return float(np.quantile(deficits, 0.67)) if len(deficits) >= _PROBES // 8 else np.inf


def _entanglement(shape: Gaussian) -> Array:
    """Each coordinate's width, over its width while all the others are held still."""
    return shape.sigma * np.linalg.norm(shape.inverse, axis=0)


def find_bend(space: Space, shape: Gaussian, height: float, rng: np.random.Generator) -> Bend:
    """Only the coordinates that take part are moved to measure it, so bystanders add nothing."""
    if shape.is_diagonal or space.size == 1:
        return Bend(np.zeros(0, int), 0.0)
    z = rng.standard_normal((_PROBES, space.size))
    found = space.evaluate(shape.colour(z))
    misses = np.abs(found.gradient + z @ shape.inverse) * shape.sigma
    usable = np.isfinite(found.raw) & np.isfinite(misses).all(1)
    # If nearly every probe meets a wall, only their correlations tell the coordinates apart.
    scores = np.median(misses[usable], axis=0) if usable.sum() > 3 else _entanglement(shape)
    coordinates = np.argsort(-scores)[: min(MIXTURE_COORDINATES, (scores > _TAKES_PART).sum())]
    if not len(coordinates):
        return Bend(coordinates, 0.0)
    # Along a ridge, a coordinate can move far with no slope of its own.
    inverse = shape.inverse / np.linalg.norm(shape.inverse, axis=0)
    ties = np.abs(inverse[:, coordinates].T @ inverse).max(0)
    ties[coordinates] = np.inf
    coordinates = np.sort(np.argsort(-ties)[: min(MIXTURE_COORDINATES, (ties > 0.7).sum())])
    z = z[:, : len(coordinates)]
    along = split(shape.root, coordinates)[0]
    there = space.evaluate(shape.mean + z @ along.T).log_density
    depth = _typical(height - 0.5 * np.square(z).sum(1) - there)
    probes = shape.mean + z[:_CURVATURE_PROBES] @ along.T
    return Bend(coordinates[~_merely_follow(space, shape, coordinates, probes)], depth)


def _merely_follow(space: Space, shape: Gaussian, coordinates: Array, probes: Array) -> Array:
    """Which have the same curvature everywhere, as an offset has. One step solves for those."""
    widths = 1 / np.linalg.norm(shape.inverse[:, coordinates], axis=0)
    u, axes = np.vstack([shape.mean, probes]), coordinates[:, None] == np.arange(space.size)
    directions = np.tile(axes * widths[:, None], (len(u), 1, 1))
    own = curvature_along(space, u, space.evaluate(u).gradient, directions)[:, axes]
    is_constant = (np.abs(own / own[0] - 1) < _CONSTANT).all(0)
    return is_constant & ~space.target.nonlinear[coordinates] & ~is_constant.all()


def walled_if_straighter(
    space: Space, mode: Mode, bend: Bend, rng: np.random.Generator
) -> tuple[Space, Mode] | None:
    """The same with flat priors left linear, if it is only their logits that bend the ridge."""
    priors = space.target.priors
    if bend.depth <= STRAIGHT:
        return None
    # A coordinate that is tied to no other is on no ridge, and a wall could only harm it.
    may_be_walled = priors.flat & ~space.is_linear & (_entanglement(mode.shape) > _TIED)
    if not (walled := np.isin(np.arange(space.size), bend.coordinates) & may_be_walled).any():
        return None
    if len(bend.coordinates) == MIXTURE_COORDINATES:  # There may be more than a bend can name.
        walled = may_be_walled
    linear, before, other = _walled(space, mode, walled)
    assert other.hessian is not None
    # A ridge that the data leave flat has no curvature, so there its measured length must serve.
    is_flat = other.hessian.log_volume > other.shape.log_volume + np.log(1e3)
    shape = other.shape if is_flat else other.hessian
    straighter = find_bend(linear, shape, other.log_density, rng).depth < STRAIGHT
    is_as_long = other.shape.log_volume > before.log_volume - 1
    return (
        (linear, Mode(other.shape, other.log_density, shape)) if straighter and is_as_long else None
    )


def walled_if_narrow(space: Space, mode: Mode, bend: Bend) -> tuple[Space, Mode] | None:
    """The same with the factors of a bend left linear, if their range is narrow.

    There a factor is nearly its own logarithm, so sums and products are both straight in it, and
    its logit can only do harm. That holds even if other coordinates bend the ridge too.
    """
    target, priors = space.target, space.target.priors
    is_narrow = priors.flat & (priors.lower > 0) & (priors.upper <= _NARROW * priors.lower)
    walled = np.isin(np.arange(space.size), bend.coordinates) & is_narrow & ~target.nonlinear
    # In a few coordinates a mixture follows any bend, and needs no walls.
    if bend.depth <= STRAIGHT or not walled.any() or space.size <= MIXTURE_COORDINATES:
        return None
    linear, _, other = _walled(space, mode, walled)
    return linear, other


def _walled(space: Space, mode: Mode, walled: Array) -> tuple[Space, Gaussian, Mode]:
    """The space with some coordinates linear, the mode's shape carried over, and its own mode."""
    linear, x = space.reframed(walled=walled), space.evaluate(mode.shape.mean).x
    basis = (space.slope(x) / linear.slope(x))[:, None] * mode.shape.root
    return linear, Gaussian(x, basis), mode_at(linear, linear.coordinates(x), basis, 200)


def along_ridge(
    space: Space, rest: Rest, peaks: Summit, bent: Array, held: Array, rng: np.random.Generator
) -> Array:
    """The coordinates to hold, so that given them the others of a bend are close to Gaussian.

    One after another is added to `held`, until the ridge is straight and passes through all the
    peaks. Otherwise some of them lie on another branch.
    """
    peak, others = peaks.rows(slice(1)), peaks.u[1:_PROBES]
    z = rng.standard_normal((_PROBES, len(rest.core)))

    def depth(outer: Array) -> float:
        conditional = Conditional.through(space, outer, rest, peak)
        if len(others):
            reached, solved = conditional.solve(others[:, outer]), conditional.solved
            sigmas = np.linalg.norm(reached.basis[:, solved], axis=2)
            if not (np.abs(reached.u - others)[:, solved] < _ON_THE_RIDGE * sigmas).all():
                return np.inf
        along, across = np.split(z, [len(outer)], axis=1)
        values = peak.u[0, outer] + along @ split(peak.basis[0], outer)[0][outer].T
        top = conditional.solve(values)
        there = space.evaluate(top.u + (top.basis @ across[..., None])[..., 0]).log_density
        logs = there + conditional.log_volume(top) + 0.5 * np.square(z).sum(1)
        centre = peak.log_density[0] + conditional.log_volume(conditional.known)[0]
        return _typical(logs - centre)

    best, least = held, depth(held) if len(held) else np.inf
    while least > STRAIGHT and len(loose := np.setdiff1d(bent, held)):
        options = [np.union1d(held, [i]) for i in loose]
        depths = [depth(option) for option in options]
        held = options[int(np.argmin(depths))]
        if min(depths) <= least:
            best, least = held, min(depths)
    return best
