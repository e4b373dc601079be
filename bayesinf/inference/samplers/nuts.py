"""One run of nutpie's NUTS."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bayesinf.backend.density import NutsJob
from bayesinf.backend.transform import Whitening
from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.target import Space
from bayesinf.spec.arrays import Array

#: Fixed, so that a seed gives the same draws on any number of cores.
CHAINS = 4
# Beyond this many sigma, a stretched axis becomes logarithmic.
_STRETCH = 1.5


@dataclass(frozen=True)
class Chains:
    """Draws by chain and draw: the coordinates, the points and NUTS's statistics.

    `statistics["hit_wall"]` marks the draws whose trajectory ended where the density is zero.
    They are not counted as "diverging".
    """

    u: Array
    x: Array
    log_density: Array
    statistics: dict[str, Array]

    def __add__(self, later: "Chains") -> "Chains":
        def join(a: Array, b: Array) -> Array:
            return np.concatenate([a, b], axis=1)

        statistics = {k: join(v, later.statistics[k]) for k, v in self.statistics.items()}
        heights = join(self.log_density, later.log_density)
        return Chains(join(self.u, later.u), join(self.x, later.x), heights, statistics)

    @property
    def flat(self) -> Array:
        return self.u.reshape(-1, self.u.shape[-1])


def stretches(space: Space, shape: Gaussian) -> Array:
    """For each whitened axis, whether its tail is too heavy for NUTS as it stands."""
    size = len(shape.mean)
    if (
        shape.is_diagonal
        or not (space.is_linear & (space.target.priors.heavy | space.target.priors.improper)).any()
    ):
        return np.zeros(size)
    far = space.evaluate(shape.colour(200 * np.stack([np.eye(size), -np.eye(size)])))
    drop = space.evaluate(shape.mean).log_density - far.log_density.max(0)
    return np.where(drop < 25, _STRETCH, 0.0)


def run(
    space: Space,
    shape: Gaussian,
    starts: Array,
    tune: int,
    draws: int,
    acceptance: float,
    rng: np.random.Generator,
) -> Chains:
    """Sample in the coordinates that `shape` whitens, with each chain from one of `starts`."""
    stretch = stretches(space, shape)
    heavy = stretch > 0
    z = shape.whiten(starts)
    z[:, heavy] = _STRETCH * np.arcsinh(z[:, heavy] / _STRETCH)
    whitening, seed = Whitening(shape.mean, shape.root, stretch), int(rng.integers(2**63))
    job = NutsJob(space.transform, whitening, z, CHAINS, tune, draws, acceptance, seed)
    report = partial(space.target.progress.update, "sampling")
    z, kept, *ends = space.target.density.sample(job, report)

    def unwhiten(z: Array) -> Array:
        return shape.colour(np.where(heavy, _STRETCH * np.sinh(z * heavy / _STRETCH), z))

    kept["hit_wall"] = np.zeros_like(kept["diverging"])
    if (stopped := kept["diverging"]).any():
        start, end = (points[stopped] for points in ends)
        # A step that lands on zero density has no end.
        blocked = np.isnan(end).all(1)
        blocked[~blocked] = _grazes_wall(space, shape, unwhiten, start[~blocked], end[~blocked])
        kept["hit_wall"][stopped] = blocked
    kept["diverging"] &= ~kept["hit_wall"]
    u = unwhiten(z)
    found = space.evaluate(u)
    return Chains(u, found.x, found.log_density, kept)


def _grazes_wall(space: Space, shape: Gaussian, unwhiten: Any, start: Array, end: Array) -> Array:
    """Whether each failed step was thrown back from the very edge of zero density.

    Where the expectation of a count falls to zero, that happens however small the steps are.
    """
    probes = []
    for point in (
        start,
        np.where(np.linalg.norm(end - start, axis=1, keepdims=True) < 3, end, start),
    ):
        gradient = space.evaluate(unwhiten(point)).gradient
        uphill = gradient * shape.root if shape.is_diagonal else gradient @ shape.root
        uphill = np.nan_to_num(uphill / np.linalg.norm(uphill, axis=1, keepdims=True))
        probes += [point - reach * uphill for reach in (0.02, 0.1, 0.3)]
    return (~np.isfinite(space.evaluate(unwhiten(np.array(probes))).raw)).any(0)
