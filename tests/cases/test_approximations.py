"""The Laplace approximation and error propagation."""

import numpy as np
import pytest
from oracles import (
    assert_close,
)
from scipy import stats
from specs import counting

import bayesinf as bi


def test_laplace():
    approximation = bi.fit(counting(9, 2, bi.Uniform(0, 50)), seed=1).laplace()
    assert approximation.mode["s"] == pytest.approx(7, abs=3e-3)
    assert approximation.covariance.loc["s", "s"] == pytest.approx(9, rel=2e-3)
    assert approximation.log_evidence == pytest.approx(
        np.log(stats.poisson.pmf(9, 9) * np.sqrt(18 * np.pi) / 50), abs=1e-3
    )
    at_bound = bi.fit(counting(0, 2), seed=1).laplace()
    assert at_bound.mode == {"s": 0}
    with pytest.raises(bi.SpecError, match="bound"):
        _ = at_bound.covariance


def test_error_propagation():
    x, y = bi.Parameter("x", bi.Normal(3, 0.4)), bi.Parameter("y", bi.Normal(5, 1))
    product = bi.propagate(x * y, seed=1)
    assert_close(product.std, np.sqrt(9 + 25 * 0.16 + 0.16))
    assert product.linear == pytest.approx((15, np.sqrt(9 + 25 * 0.16)))
    assert_close(
        bi.propagate(x + y, seed=1, correlations={("x", "y"): -0.5}).std, np.sqrt(1.16 - 0.4)
    )


def test_no_gaussian_approximation_at_a_wall():
    with pytest.raises(bi.SpecError, match="wall"):
        _ = bi.fit(counting(0, 3, bi.Uniform(-10, 10)), seed=1).laplace().covariance
