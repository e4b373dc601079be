"""Log densities that several distributions and observations share, as expressions."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, require
from bayesinf.spec.covariances import diagonalised
from bayesinf.spec.expressions.expression import Constant, Expression, Operand, apply
from bayesinf.spec.expressions.formulas import LOG_ROOT_2PI, log_difference
from bayesinf.spec.expressions.graph import postorder
from bayesinf.spec.expressions.shaping import total
from bayesinf.spec.expressions.tracing import gammaln, where

#: Above this count, two terms of Stirling's series are more accurate than the exact formula.
_LARGE_COUNT = 1e4
#: Above this count, the ratio of the mean to the count loses too many digits to be used.
_HUGE_COUNT = 1e8
#: Mirror entries of a correlation matrix may differ by this much, which allows for rounding.
_ASYMMETRY = 1e-6
#: A diagonal entry of a Cholesky factor below this is rounding: its square is a few epsilons.
_LEAST_PIVOT = 3e-8


def wall(beyond: Operand, log_density: Expression) -> Expression:
    """Zero density where `beyond` holds."""
    if isinstance(beyond, Constant) and not beyond.value.any():
        return log_density
    return apply("wall", beyond, log_density)


def walled_logarithms(log_likelihood: Expression) -> Expression:
    """A sum in which the logarithm of a negative density is zero likelihood, and not NaN."""

    def terms(node: Expression) -> tuple[Expression, ...]:
        return node.children if node.op in ("add", "sum") else ()

    done: dict[bytes, Expression] = {}
    for node in postorder([log_likelihood], terms, lambda node: node.digest):
        factors = node.children if node.op == "multiply" else (node,)
        weights = [f.value for f in factors if isinstance(f, Constant)]
        logs = [f for f in factors if f.op in ("log", "log1p", "xlogy")]
        if terms(node):
            done[node.digest] = node.rebuild([done[term.digest] for term in terms(node)])
        elif len(logs) == 1 == len(factors) - len(weights) and all((w >= 0).all() for w in weights):
            done[node.digest] = wall(logs[0].children[-1] < -(logs[0].op == "log1p"), node)
        else:
            done[node.digest] = node
    return done[log_likelihood.digest]


def largest_log(logs: Iterable[Expression]) -> Expression:
    """The largest of some logarithms, to take out of a sum of their exponentials.

    It is finite even if all are -inf. It cancels in the result, so it is given no gradient.
    """
    return apply("gate", 0.0, reduce(np.maximum, logs, Constant(-1e300)))


def xlogy(x: Operand, y: Operand) -> Expression:
    return apply("xlogy", x, y)


def poisson(n: Expression, mean: Expression) -> Expression:
    """ln(mean**n exp(-mean) / Gamma(n + 1)), for any real n > -1.

    PyMC's Poisson and Gamma subtract terms of size n ln n, which leaves noise for a very large
    n. Here the terms that vary are taken about their peak, and the rest is Stirling's series.
    """
    if not isinstance(n, Constant):
        return xlogy(n, mean) - mean - gammaln(n + 1)
    pivot = np.maximum(n, 1.0)
    stirling = -0.5 * np.log(pivot) - LOG_ROOT_2PI - 1 / (12 * pivot)
    peak = where(n > _LARGE_COUNT, stirling, n * np.log(pivot) - pivot - gammaln(n + 1))
    varying = xlogy(n, mean / pivot)
    if (n.value > _HUGE_COUNT).any():
        varying = where(n > _HUGE_COUNT, n * np.log1p((mean - pivot) / pivot), varying)
    return varying - (mean - pivot) + peak


def normal(residual: Expression, sigma: Expression) -> Expression:
    return wall(sigma <= 0, apply("normal", residual / sigma) - np.log(sigma))


def symmetric_log_mass(log_cdf: Callable[[Expression], Expression], a: Any, b: Any) -> Expression:
    """ln P(a < z < b) for a shape that is symmetric about 0, taken in the nearer tail."""
    return log_difference(log_cdf(np.minimum(b, -a)), log_cdf(np.minimum(a, -b)))


def normal_log_mass(a: Any, b: Any) -> Expression:
    return symmetric_log_mass(lambda z: apply("log_ndtr", z), a, b)


def normal_multivariate(residual: Expression, covariance: Expression) -> Expression:
    if not isinstance(covariance, Constant):
        if (found := diagonalised(covariance)) is not None:
            sigma = np.sqrt(abs(found.variances))
            each = apply("normal", apply("matvec", found.axes, residual) / sigma) - np.log(sigma)
            return total(wall(found.variances <= 0, each), -1) + found.log_determinant
        sigma = np.sqrt(np.diagonal(covariance))
        correlation = covariance / (sigma[:, None] * sigma)
        joint = apply("normal_multivariate", residual / sigma, correlation)
        return wall(np.min(np.diagonal(covariance)) <= 0, joint - total(np.log(sigma)))
    from scipy.linalg import solve_triangular

    root = np.linalg.cholesky(covariance.value)
    pulls = apply("matvec", solve_triangular(root, np.eye(len(root)), lower=True), residual)
    return total(apply("normal", pulls), -1) - np.log(np.diag(root)).sum()


def check_covariance(covariance: Expression, what: str) -> None:
    if covariance.ndim != 2 or covariance.shape[0] != covariance.shape[1]:
        raise SpecError(f"{what} must be a square matrix, not of shape {covariance.shape}")
    if not isinstance(covariance, Constant):
        return
    matrix: Array = covariance.value
    require(np.isfinite(matrix), matrix, what, "it must be finite")
    variances = np.diag(matrix)
    require(variances > 0, variances, f"{what}: the diagonal", "a variance must be positive")
    correlation = matrix / np.sqrt(variances) / np.sqrt(variances)[:, None]
    symmetric = np.abs(correlation - correlation.T) < _ASYMMETRY
    require(symmetric, matrix, what, "its mirror entry differs, and it must be symmetric")
    try:
        singular = np.diag(np.linalg.cholesky(correlation)).min() < _LEAST_PIVOT
    except np.linalg.LinAlgError:
        singular = True
    if singular:
        raise SpecError(
            f"{what} is not positive definite: its smallest eigenvalue is "
            f"{np.linalg.eigvalsh(matrix)[0]:.4g}. Check the correlations, and their rounding"
        )
