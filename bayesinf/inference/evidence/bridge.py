"""The evidence in many dimensions, by Meng and Wong's bridge between the draws and a Gaussian."""

import numpy as np
from scipy.special import expit

from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.sample import BATCHES, Integral
from bayesinf.inference.samplers.nuts import Chains
from bayesinf.inference.target import Space
from bayesinf.spec.arrays import Array

# Each batch must have about this many draws where the Gaussian reaches, or its error is a guess.
_LEAST_OVERLAP = 1.0


def bridge(
    space: Space,
    chains: Chains,
    shape: Gaussian,
    rng: np.random.Generator,
) -> Integral | None:
    """The integral of the density, or None if the bridge fails.

    Each half of the chains is bridged to a Gaussian that was fitted to the other half, since one
    fitted to the same draws would bias the result. The density is averaged with its mirror image
    about the Gaussian's centre, which removes its skew (Meng and Schilling's warp III).

    Args:
        space: The density.
        chains: Its draws.
        shape: Its rough shape.
        rng: The source of randomness.
    """

    def height(u: Array) -> Array:
        return space.evaluate(u).log_density

    halves = np.split(chains.flat, 2)
    heights = np.split(chains.log_density.ravel(), 2)
    stride = 1 + len(halves[0]) // 20_000
    drawn, proposed = list[Array](), list[Array]()
    others = zip(
        halves[::-1], np.split(chains.gradient.reshape(chains.flat.shape), 2)[::-1], strict=True
    )
    for own, own_height, (other, slopes) in zip(halves, heights, others, strict=True):
        other = other[::stride]
        if chains.statistics["hit_wall"].mean() > 0.002:
            gaussian = shape.fitted(other)  # Gradients know nothing of a wall.
        else:
            gaussian = shape.matched(other, slopes[::stride])
        fresh = gaussian.colour(rng.standard_normal(own.shape))
        for ratios, u, there in (drawn, own, own_height), (proposed, fresh, height(fresh)):
            even = np.logaddexp(there, height(2 * gaussian.mean - u)) - np.log(2)
            ratios.append(even - gaussian.log_density(u))
    return _solve(np.concatenate(drawn), np.concatenate(proposed))


def _solve(drawn: Array, proposed: Array) -> Integral | None:
    """The root of Bennett's equation, from ln(density / Gaussian) at both kinds of point."""
    from scipy.optimize import brentq

    centre = np.median(drawn)
    drawn, proposed = drawn - centre, proposed - centre

    def imbalance(log: float) -> float:
        return float(expit(proposed - log).mean() - expit(log - drawn).mean())

    if not imbalance(-300) > 0 > imbalance(300):
        return None
    log = brentq(imbalance, -300, 300, xtol=1e-12)
    forward, backward = expit(proposed - log), expit(log - drawn)
    if backward.sum() < _LEAST_OVERLAP * BATCHES:
        return None
    slope = (forward * (1 - forward)).mean() + (backward * (1 - backward)).mean()
    return Integral(centre + log, (forward - backward).reshape(BATCHES, -1).mean(1) / slope)
