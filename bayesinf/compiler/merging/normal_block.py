"""Points with fixed normal errors, whitened: for integrating offsets and for compressing data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesinf.compiler.merging.linear import ONE, Expansion, expand
from bayesinf.spec.arrays import Array
from bayesinf.spec.error_models import Covariance, Sigmas
from bayesinf.spec.expressions.expression import Constant, Expression, apply
from bayesinf.spec.expressions.formulas import LOG_ROOT_2PI
from bayesinf.spec.expressions.shaping import broadcast_to, concatenate, ravel, stack, total
from bayesinf.spec.observations.base import Observation
from bayesinf.spec.observations.measured import Measured


@dataclass(frozen=True)
class Block:
    """Whitened residuals, data - matrix @ coefficients - rest, which are unit normals.

    Attributes:
        log_scale: The log of the Jacobian of the whitening.
    """

    data: Array
    matrix: Array
    coefficients: list[Expression]
    rest: Expression | None
    log_scale: float

    @property
    def residuals(self) -> Expression:
        residuals: Expression = Constant(self.data)
        if self.coefficients:
            residuals = residuals - apply("matvec", self.matrix, stack(self.coefficients))
        return residuals if self.rest is None else residuals - self.rest

    def log_likelihood(self) -> Expression:
        block = self if self.rest is not None or not self.coefficients else self._compressed()
        return total(apply("normal", block.residuals)) + block.log_scale

    def _compressed(self) -> "Block":
        """One point for each coefficient, by QR. What they cannot fit is a constant."""
        count = len(self.coefficients)
        if len(self.data) <= count:
            return self
        triangle = np.linalg.qr(np.column_stack([self.matrix, self.data]), mode="r")
        constant = 0.5 * triangle[-1, -1] ** 2 + (len(self.data) - count) * LOG_ROOT_2PI
        data, matrix = triangle[:-1, -1], triangle[:-1, :-1]
        return Block(data, matrix, self.coefficients, None, self.log_scale - constant)


def normal_expansion(observation: Observation) -> Expansion | None:
    """The expansion of the expectation, if the errors are normal and hold no parameter."""
    if not isinstance(observation, Measured) or observation.is_censored:
        return None
    if getattr(observation, "latent", None) is not None:
        return None
    errors, expected = observation.residual_model
    is_normal = isinstance(errors, Sigmas | Covariance) and errors.is_numeric
    return expand(expected) if is_normal and observation.data.ndim <= 1 else None


def whiten(observations: Sequence[Any], expansions: Sequence[Expansion]) -> Block:
    from scipy.linalg import solve_triangular

    coefficients = {
        k: term[0] for e in expansions for k, term in e.terms.items() if k != ONE.digest
    }
    place = {key: i for i, key in enumerate(coefficients)}
    tables, rests, log_scale = [], [], 0.0
    for observation, expansion in zip(observations, expansions, strict=True):
        errors, size = observation.residual_model[0], observation.data.size
        table = np.zeros((len(place) + 1, size))
        table[-1] = observation.data
        for key, (_, array) in expansion.terms.items():
            table[place.get(key, -1)] += array if key in place else -array
        rest = broadcast_to(ravel(apply("add", 0.0, *expansion.rest)), size)
        if isinstance(errors, Covariance):
            root = np.linalg.cholesky(errors.matrix.value)
            tables.append(solve_triangular(root, table.T, lower=True))
            rests.append(
                solve_triangular(root, np.eye(size), lower=True) @ rest if expansion.rest else rest
            )
            log_scale -= np.log(np.diag(root)).sum()
        else:
            sigmas = np.broadcast_to(errors.sigmas.value, size)
            tables.append((table / sigmas).T)
            rests.append(rest / sigmas)
            log_scale -= np.log(sigmas).sum()
    joined = np.concatenate(tables)
    remainder = concatenate(rests) if any(expansion.rest for expansion in expansions) else None
    return Block(joined[:, -1], joined[:, :-1], list(coefficients.values()), remainder, log_scale)
