"""One run of nutpie's NUTS."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bayesinf.backend.density import NutsJob, Stepping
from bayesinf.backend.transform import Whitening
from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.target import Space
from bayesinf.spec.arrays import Array

#: Fixed, so that a seed gives the same draws on any number of cores.
CHAINS = 4


@dataclass(frozen=True)
class Chains:
    """Draws by chain and draw: the coordinates, the points, the density and NUTS's statistics.

    `statistics["hit_wall"]` marks the draws whose trajectory ended where the density is zero.
    They are not counted as "diverging".
    """

    u: Array
    x: Array
    log_density: Array
    gradient: Array
    statistics: dict[str, Array]

    def __add__(self, later: "Chains") -> "Chains":
        def join(a: Array, b: Array) -> Array:
            return np.concatenate([a, b], axis=1)

        statistics = {k: join(v, later.statistics[k]) for k, v in self.statistics.items()}
        names = "u", "x", "log_density", "gradient"
        arrays = {name: join(getattr(self, name), getattr(later, name)) for name in names}
        return Chains(**arrays, statistics=statistics)

    @property
    def flat(self) -> Array:
        return self.u.reshape(-1, self.u.shape[-1])


def run(
    space: Space,
    whitening: Whitening,
    starts: Array,
    tune: int,
    draws: int,
    stepping: Stepping,
    rng: np.random.Generator,
) -> Chains:
    """Sample in whitened coordinates, with each chain from one of `starts`."""
    shape, heavy = Gaussian(whitening.shift, whitening.root), whitening.scales > 0
    scales = np.where(heavy, whitening.scales, 1)
    z = shape.whiten(whitening.skews.undone(starts))
    z = np.where(heavy, scales * np.arcsinh(z / scales), z)
    seed = int(rng.integers(2**63))
    job = NutsJob(space.transform, whitening, z, CHAINS, tune, draws, stepping, seed)
    report = partial(space.target.progress.update, "sampling")
    z, kept, *ends = space.target.density.sample(job, report)

    def unwhiten(z: Array) -> Array:
        y = np.where(heavy, scales * np.sinh(z * heavy / scales), z)
        return whitening.skews.applied(shape.colour(y))[0]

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
    return Chains(u, found.x, found.log_density, np.nan_to_num(found.gradient), kept)


def _grazes_wall(space: Space, shape: Gaussian, unwhiten: Any, start: Array, end: Array) -> Array:
    """Whether each failed step was thrown back from the very edge of zero density.

    Where the expectation of a count falls to zero, that happens however small the steps are.
    """
    # The end counts only if the step was an ordinary one, whose length grows with the dimension.
    is_near = np.linalg.norm(end - start, axis=1, keepdims=True) < 2 + np.sqrt(space.size)
    probes = []
    for point in start, np.where(is_near, end, start):
        uphill = shape.whitened_gradient(space.evaluate(unwhiten(point)).gradient)
        uphill = np.nan_to_num(uphill / np.linalg.norm(uphill, axis=1, keepdims=True))
        probes += [point - reach * uphill for reach in (0.02, 0.1, 0.3)]
    return (~np.isfinite(space.evaluate(unwhiten(np.array(probes))).raw)).any(0)
