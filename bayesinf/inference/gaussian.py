"""A centre and a shape: what whitens a posterior, and what proposals are built on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.formulas import LOG_ROOT_2PI


@dataclass(frozen=True)
class Gaussian:
    """The law of mean + root @ z, for unit normal z. A diagonal root is held as a vector.

    The covariance itself is never formed, since squaring would lose half the digits of a thin
    ridge.
    """

    mean: Array
    root: Array

    @property
    def is_diagonal(self) -> bool:
        return self.root.ndim == 1

    @cached_property
    def sigma(self) -> Array:
        return self.root if self.is_diagonal else np.linalg.norm(self.root, axis=1)

    @cached_property
    def inverse(self) -> Array:
        if self.is_diagonal:
            return 1 / self.root
        return np.linalg.pinv(self.root / self.sigma[:, None], 1e-18) / self.sigma

    @cached_property
    def log_volume(self) -> float:
        rest = 0.0 if self.is_diagonal else np.linalg.slogdet(self.root / self.sigma[:, None])[1]
        return float(np.log(self.sigma).sum() + rest)

    def colour(self, z: Array) -> Array:
        return self.mean + (z * self.root if self.is_diagonal else z @ self.root.T)

    def whiten(self, u: Array) -> Array:
        step = u - self.mean
        return step * self.inverse if self.is_diagonal else step @ self.inverse.T

    def whitened_gradient(self, gradient: Array) -> Array:
        return gradient * self.root if self.is_diagonal else gradient @ self.root

    def log_density(self, u: Array) -> Array:
        squares = np.square(self.whiten(u)).sum(-1)
        return -0.5 * squares - self.log_volume - len(self.mean) * LOG_ROOT_2PI

    def marginal(self, index: Array) -> Self:
        """The law of some coordinates alone. The root may have more rows than columns."""
        if self.is_diagonal:
            return type(self)(self.mean[index], np.diag(self.root[index]))
        rows = self.root[index]
        is_square = rows.shape[0] == rows.shape[1]
        return type(self)(self.mean[index], rows if is_square else np.linalg.qr(rows.T, "r").T)

    def moved(self, mean: Array, root: Array) -> Self:
        """The Gaussian that has this mean and root in our whitened coordinates."""
        if self.is_diagonal and root.ndim == 2:
            return type(self)(self.colour(mean), self.root[:, None] * root)
        return type(self)(
            self.colour(mean), self.root * root if root.ndim == 1 else self.root @ root
        )

    def fitted(self, u: Array, weights: Array | None = None, floor: float = 1e-6) -> Self:
        """The Gaussian with the moments of some points; no variance falls below `floor` of ours."""
        z = self.whiten(u)
        weights = np.full(len(z), 1 / len(z)) if weights is None else weights / weights.sum()
        mean = weights @ z
        z = (z - mean) * np.sqrt(weights)[:, None]
        if self.is_diagonal:
            return self.moved(mean, np.sqrt(np.square(z).sum(0) + floor))
        return self.moved(mean, _power(z.T @ z, 0.5, floor))

    def matched(self, u: Array, gradient: Array) -> Self:
        """The Gaussian that best matches both some draws and the gradients there.

        Its covariance is the geometric mean of the draws' covariance and the inverse of the
        gradients'. For a normal posterior that is exact, with hardly more draws than dimensions.
        It minimises the Fisher divergence, as nutpie's own adaptation does.
        """
        z, g = self.whiten(u), self.whitened_gradient(gradient)
        mean, drift = z.mean(0), g.mean(0)
        if self.is_diagonal:
            root = ((z.var(0) + 1e-9) / (g.var(0) + 1e-9)) ** 0.25
            return self.moved(mean + root**2 * drift, root)
        # Both get a little of the identity, which keeps our shape wherever the draws say nothing.
        ridge = np.eye(len(mean)) / len(z)
        spread, steepness = (np.atleast_2d(np.cov(a.T)) + ridge for a in (z, g))
        half = _power(spread, 0.5)
        root = half @ _power(half @ steepness @ half, -0.25)
        return self.moved(mean + root @ (root.T @ drift), root)


def split(roots: Array, held: Array) -> tuple[Array, Array]:
    """Whitened directions along which the held coordinates move, and those that leave them still.

    `roots` is one matrix or a stack of them, with a row for each coordinate.
    """
    rows = roots[..., held, :]
    rows = np.nan_to_num(rows / np.linalg.norm(rows, axis=-1, keepdims=True))
    turned = roots @ np.linalg.qr(rows.mT, "complete").Q if len(held) else roots.copy()
    along, across = turned[..., : len(held)], turned[..., len(held) :]
    across[..., held, :] = 0
    return along, across


def _power(matrix: Array, exponent: float, floor: float = 1e-30) -> Array:
    values, axes = np.linalg.eigh(matrix)
    return (axes * np.maximum(values, floor) ** exponent) @ axes.T
