"""Fits whose integrals need care, against closed forms."""

import numpy as np
import pytest
from scipy import stats

import bayesinf as bi


def test_a_shape_with_a_narrow_peak_that_moves():
    """The peak is 1e-4 of the range wide. The built-in shapes give the same density exactly."""
    rng = np.random.default_rng(3)
    events = np.concatenate([rng.normal(6.283, 1e-3, 60), rng.uniform(2, 12, 60)])
    mass = bi.Parameter("mass", bi.Uniform(6.27, 6.3))
    share = bi.Parameter("share", bi.Uniform(0, 1))

    def density(x, mass, share):
        peak = np.exp(-0.5 * ((x - mass) / 1e-3) ** 2) / (1e-3 * np.sqrt(2 * np.pi))
        return share * peak + (1 - share) / 10

    shape = bi.Shape(lambda x: 7 * density(x, mass, share))
    fit = bi.fit(bi.Model(bi.Events("e", events, 120 * shape, range=(2, 12))), seed=1)
    masses, shares = np.linspace(6.282, 6.284, 201), np.linspace(0.1, 0.9, 201)
    logs = np.log(120 * density(events, masses[:, None, None], shares[:, None])).sum(-1) - 120
    weights = np.exp(logs - logs.max())
    mean = fit["share"].mean
    assert mean == pytest.approx(weights.sum(0) @ shares / weights.sum(), abs=5 * mean.mc_error)
    at_peak = bi.log_density(fit.model, {"mass": masses[100], "share": shares[100]})
    exact = at_peak - logs[100, 100] + logs.max() + np.log(weights.sum() * 1e-5 * 4e-3)
    found = fit.log_integral()
    assert found == pytest.approx(exact, abs=5 * found.mc_error + 1e-3)


def test_a_precise_measurement_of_an_integral_gets_a_finer_rule():
    """Gauss's rule of 24 nodes is off by 6e-8 here, which is many errors of the data."""
    a, tops = bi.Parameter("a", bi.Flat()), np.ones(16)
    area = a * bi.integral(lambda x: x ** (1.3 + 0 * a), 0, tops)
    fit = bi.fit(bi.Model(bi.Measurements("y", tops / 2.3, errors=4e-9, expected=area)), seed=1)
    assert fit["a"].mean == pytest.approx(1, abs=0.1 * 2.3e-9)
    assert stats.norm.cdf(1, fit["a"].mean, fit["a"].std) == pytest.approx(0.5, abs=0.05)
