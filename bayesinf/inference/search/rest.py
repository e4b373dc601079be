"""The many coordinates whose shape is the same wherever the hard ones are.

Their Hessian is taken once. The others are the core, and only the core costs a climber or a sample
anything for each point, so bystanders cost next to nothing.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.search.curvature import curvature_along
from bayesinf.inference.target import Space
from bayesinf.spec.arrays import Array

# With no more coordinates than this, all are in the core, since a split would save nothing.
_ALL_IN_CORE = 6
# So many easy coordinates at most join the core because their curvature changes.
_MOST_MOVING = 10
# A smaller sum of squared changes, in one row of the scaled Hessian, costs a sample little.
_STILL = 0.05


@dataclass(frozen=True)
class Rest:
    """Some coordinates, and what whitens them while all the others are held still.

    Attributes:
        size: The number of all the coordinates.
        index: Those of the rest.
        root: A square matrix, or the vector of its diagonal.
    """

    size: int
    index: Array
    root: Array

    @classmethod
    def of(cls, shape: Gaussian, core: Array) -> "Rest":
        size = len(shape.mean)
        index = np.setdiff1d(np.arange(size), core)
        if shape.is_diagonal or not len(index):
            return cls(size, index, shape.sigma[index])
        widths = 1 / np.linalg.norm(shape.inverse[:, index], axis=0)
        _, stiffness, axes = np.linalg.svd(shape.inverse[:, index] * widths, full_matrices=False)
        # The symmetric root leaves a coordinate that is independent of the others on its own axis.
        return cls(size, index, widths[:, None] * (axes.T / stiffness) @ axes)

    @classmethod
    def empty(cls, size: int) -> "Rest":
        return cls(size, np.zeros(0, int), np.zeros(0))

    def __len__(self) -> int:
        return len(self.index)

    @cached_property
    def core(self) -> Array:
        return np.setdiff1d(np.arange(self.size), self.index)

    @cached_property
    def log_volume(self) -> float:
        return Gaussian(np.zeros(len(self)), self.root).log_volume

    def slopes(self, gradient: Array) -> Array:
        """The gradient by the whitened coordinates, which is also Newton's step in them."""
        own = gradient[..., self.index]
        return own * self.root if self.root.ndim == 1 else own @ self.root

    def step(self, z: Array) -> Array:
        """The displacement of all the coordinates for whitened ones."""
        step = np.zeros((*z.shape[:-1], self.size))
        step[..., self.index] = z * self.root if self.root.ndim == 1 else z @ self.root.T
        return step


def choose_core(space: Space, shape: Gaussian, hard: Array, probes: Array) -> Array:
    """The hard coordinates, and those whose curvature at some probes is not that at the mode.

    The amplitude of a peak is one of those, since it overlaps with other terms as the peak moves.
    """
    if space.size <= _ALL_IN_CORE:
        return np.arange(space.size)
    if shape.is_diagonal or not len(hard):
        return hard
    widths = np.diag(1 / np.linalg.norm(shape.inverse, axis=0))

    def scaled_hessian(u: Array) -> tuple[Array, Array]:
        hessian = (
            np.nan_to_num(curvature_along(space, u, space.evaluate(u).gradient, widths)) @ widths
        )
        own = np.sqrt(np.fmax(np.abs(np.diag(hessian)), 1e-12))
        return (hessian / own / own[:, None]).clip(-1, 1), np.log(own)

    correlations, logs = scaled_hessian(shape.mean)
    changes = np.zeros_like(correlations)
    for there, logs_there in map(scaled_hessian, probes):
        # A change that all share, such as that of a common error, singles none out.
        own = logs_there - logs - np.median(logs_there - logs)
        changes += ((there - correlations) ** 2 + np.diag(np.fmin(own**2, 4))) / len(probes)
    core = list(hard)
    for _ in range(_MOST_MOVING):
        changes[core], changes[:, core] = 0, 0
        if (scores := changes.sum(1)).max() < _STILL:
            break
        core.append(scores.argmax())
    return np.sort(core)
