"""Covariances that hold parameters, however they are written, against SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import assert_close
from scipy import special, stats

import bayesinf as bi
from bayesinf.spec.covariances import diagonalised

T = np.linspace(0, 10, 12)
KERNEL, ERRORS = np.exp(-((T - T[:, None]) ** 2) / 50), np.linspace(0.3, 1, 12)
Y, STEEP = np.sin(T), np.geomspace(1e-6, 1e6, 12)
A, B = bi.Parameter("a", bi.Uniform(0, 5)), bi.Parameter("b", bi.Uniform(0, 5))
SCALED = {
    "jitter": lambda a, b: KERNEL + np.diag(ERRORS**2 + a**2),
    "unit matrix": lambda a, b: KERNEL + np.eye(12) * a**2 + np.diag(ERRORS**2),
    "two scales": lambda a, b: a**2 * KERNEL + np.diag((b * ERRORS) ** 2),
    "one scale": lambda a, b: (KERNEL + np.eye(12)) / a / 3,
    "some points": lambda a, b: np.diag(np.concatenate([a * ERRORS[:5], b * ERRORS[5:]])),
    "common shift": lambda a, b: np.outer(a * ERRORS, a * ERRORS) + np.eye(12) * b,
    "tiny unit": lambda a, b: KERNEL + np.diag(1e-40 * ERRORS) * (1e40 * a),
}
OTHERS = {
    "three terms": lambda a, b: a * KERNEL + np.diag(ERRORS + b),
    "length": lambda a, b: KERNEL**a + np.eye(12),
    "steep": lambda a, b: (KERNEL + np.eye(12)) * np.outer(STEEP, STEEP) + 1e-12 * a * np.eye(12),
}


@pytest.mark.parametrize("name", [*SCALED, *OTHERS])
@given(a=st.floats(0.01, 4.9), b=st.floats(0.01, 4.9))
def test_the_density_is_that_of_the_whole_matrix(name, a, b):
    matrix = (SCALED | OTHERS)[name]
    assert (diagonalised(matrix(A, B)) is not None) == (name in SCALED)
    sigmas = np.sqrt(np.diag(matrix(a, b)))
    errors = bi.Covariance(matrix(A, B))
    model = bi.Model(bi.Measurements("y", Y * sigmas, errors=errors, expected=0 * A * B))
    exact = stats.multivariate_normal.logpdf(Y, cov=matrix(a, b) / np.outer(sigmas, sigmas))
    exact -= np.log(sigmas).sum() + np.log(25)
    assert bi.log_density(model, {"a": a, "b": b}) == pytest.approx(exact, rel=1e-8)


def test_a_jitter_and_the_evidence_agree_with_quadrature():
    errors, grid = bi.Covariance(SCALED["jitter"](A, B)), np.arange(0.0025, 5, 0.005)
    fit = bi.fit(bi.Model(bi.Measurements("y", 2 * Y, errors=errors, expected=0)), seed=1)
    logs = [stats.multivariate_normal.logpdf(2 * Y, cov=SCALED["jitter"](a, 0)) for a in grid]
    assert_close(fit["a"].mean, special.softmax(logs) @ grid, scale=0.3)
    assert_close(fit.evidence().log, special.logsumexp(logs) - np.log(len(grid)), scale=1)
