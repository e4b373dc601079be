"""The coordinates in which NUTS runs: as close to independent unit normals as is cheap."""

from dataclasses import replace

import numpy as np

from bayesinf.backend.transform import Skews, Whitening
from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.samplers.nuts import Chains
from bayesinf.inference.search.curvature import STEP
from bayesinf.inference.settings import MIXTURE_COORDINATES
from bayesinf.inference.target import Space
from bayesinf.spec.arrays import Array

# Beyond this many sigma, a stretched axis becomes logarithmic.
_STRETCH = 1.5
# Past so many coordinates, correlations that change a width by less than this factor are left out.
_MANY, _SLIGHT = 40, 1.15
# A skew counts if its rate is this much for each sigma, and no step of its fit is larger than that.
_LEAST_SKEW, _LARGEST_STEP = 0.05, 0.5
# Skews are fitted in so many steps at most, for as long as each leaves less than this share of the
# divergence. So many draws are enough for a step.
_SKEW_STEPS, _PROGRESS, _SKEW_DRAWS = 5, 0.95, 1000
# This keeps the equations of a step from being singular.
_DAMPING = 1e-3
# No more draws than this are needed to fit a shape.
_MOST_DRAWS = 8000


def _thinned(chains: Chains) -> tuple[Array, Array]:
    """Enough of the draws u to fit a shape to, and the gradient at each."""
    stride = 1 + len(chains.flat) // _MOST_DRAWS
    return chains.flat[::stride], chains.gradient.reshape(chains.flat.shape)[::stride]


def refitted(shape: Gaussian, chains: Chains) -> Gaussian:
    """A better shape from draws, with the farthest pulled in so that heavy tails do not rule it."""
    u, gradient = _thinned(chains)
    if u.shape[1] > MIXTURE_COORDINATES:
        return shape.matched(u, gradient)
    z = shape.whiten(u)
    low, middle, high = np.quantile(z, [0.16, 0.5, 0.84], axis=0)
    return shape.fitted(
        shape.colour(np.clip(z, middle - 4 * (middle - low), middle + 4 * (high - middle)))
    )


def whitening_for(space: Space, shape: Gaussian, chains: Chains | None = None) -> Whitening:
    """From a shape; and with the skews of earlier chains taken out, if that is better."""
    scales, skews = _stretches(space, shape), Skews(*np.zeros((2, space.size)))
    if chains is not None and not scales.any():
        shape, skews = _unskewed(shape, *_thinned(chains))
    size = len(shape.mean)
    dense = Whitening(shape.mean, np.zeros(size), shape.root.T, None, scales, skews)
    if shape.is_diagonal:
        return replace(dense, diagonal=shape.root, outward=np.zeros((0, size)))
    if size > _MANY and not scales.any():
        # Most sources are tied only to a few others, which leaves a correction of low rank.
        widths = 1 / np.linalg.norm(shape.inverse, axis=0)
        axes, factors, _ = np.linalg.svd(shape.root / widths[:, None])
        if (kept := np.abs(np.log(factors)) > np.log(_SLIGHT)).sum() < size / 2:
            outward = (factors[kept, None] - 1) * axes.T[kept] * widths
            return replace(dense, diagonal=widths, outward=outward, inward=axes.T[kept])
    return dense


def _stretches(space: Space, shape: Gaussian) -> Array:
    """For each whitened axis, whether its tail is too heavy for NUTS as it stands."""
    priors, size = space.target.priors, len(shape.mean)
    if shape.is_diagonal or not (space.is_linear & (priors.heavy | priors.improper)).any():
        return np.zeros(size)
    far = space.evaluate(shape.colour(200 * np.stack([np.eye(size), -np.eye(size)])))
    drop = space.evaluate(shape.mean).log_density - far.log_density.max(0)
    return np.where(drop < 25, _STRETCH, 0.0)


def _unskewed(shape: Gaussian, u: Array, gradient: Array) -> tuple[Gaussian, Skews]:
    """Skews that lessen the Fisher divergence of some draws from a normal law, and that law.

    They shorten the long tail in the logarithm of a signal that may be zero. They also straighten
    the ridge along which lognormal factors keep a sum fixed.
    """
    skews, sigmas = Skews(np.median(u, axis=0), np.zeros(u.shape[1])), u.std(0)
    best, few = (shape, skews), slice(None, None, 1 + len(u) // _SKEW_DRAWS)
    if u.shape[1] <= MIXTURE_COORDINATES:  # The others have been matched already.
        shape = shape.matched(u, gradient)
    least = np.square(_misses(shape, u, gradient)).sum()
    for _ in range(_SKEW_STEPS):
        step = _gauss_newton_step(shape, skews, u[few], gradient[few], sigmas)
        rates = skews.rates + step.clip(-_LARGEST_STEP, _LARGEST_STEP) / sigmas
        skews = skews._replace(rates=np.where(np.abs(rates * sigmas) > _LEAST_SKEW, rates, 0))
        if not skews.rates.any():
            break
        shape = shape.matched(*(drawn := _without(skews, u, gradient)))
        if not (divergence := np.square(_misses(shape, *drawn)).sum()) < _PROGRESS * least:
            break
        best, least = (shape, skews), divergence
    return best


def _without(skews: Skews, u: Array, gradient: Array) -> tuple[Array, Array]:
    """The draws with their skews taken out, and the gradient by those coordinates."""
    _, slopes, bends = skews.applied(v := skews.undone(u))
    return v, gradient * slopes + bends


def _misses(shape: Gaussian, v: Array, gradient: Array) -> Array:
    """How far the whitened gradient at each draw is from that of a unit normal."""
    misses = shape.whiten(v) + shape.whitened_gradient(gradient)
    return misses - misses.mean(0)


def _gauss_newton_step(
    shape: Gaussian, skews: Skews, u: Array, gradient: Array, sigmas: Array
) -> Array:
    """For each rate, times its sigma. A rate moves only its own coordinate, so all can be tried."""
    here = _without(skews, u, gradient)
    there = _without(skews._replace(rates=skews.rates + STEP / sigmas), u, gradient)
    moves, turns = ((b - a - (b - a).mean(0)) / STEP for a, b in zip(here, there, strict=True))
    misses, root, inverse = _misses(shape, *here), shape.root, shape.inverse
    if shape.is_diagonal:
        columns = moves * inverse + turns * root
        return np.nan_to_num(-(columns * misses).sum(0) / np.square(columns).sum(0))
    normal = (inverse.T @ inverse) * (moves.T @ moves) + (root @ root.T) * (turns.T @ turns)
    normal += np.diag(2 * (moves * turns).sum(0))
    slopes = ((misses @ inverse) * moves + (misses @ root.T) * turns).sum(0)
    if not (np.isfinite(normal).all() and np.diag(normal).all()):  # The chains have not moved.
        return np.zeros(len(sigmas))
    return np.nan_to_num(-np.linalg.solve(normal + _DAMPING * np.diag(np.diag(normal)), slopes))
