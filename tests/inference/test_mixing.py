import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from bayesinf.inference.samplers import mixing


@given(
    seed=st.integers(0, 1000),
    memory=st.floats(-0.6, 0.995),
    length=st.sampled_from([40, 280, 1000]),
    apart=st.sampled_from([0, 0.1, 5]),
    digits=st.sampled_from([1, 15]),
)
def test_the_statistics_are_those_of_arviz(seed, memory, length, apart, digits):
    noise = np.random.default_rng(seed).standard_t(3, (3, 4, length))
    draws = (signal.lfilter([1], [1, -memory], noise) + apart * np.arange(4)[:, None]).round(digits)
    r_hat, bulk, tails = mixing.statistics(draws)
    assert r_hat == pytest.approx(array_stats.rhat(draws), rel=1e-9)
    assert bulk == pytest.approx(array_stats.ess(draws, method="bulk"), rel=1e-9)
    assert tails == pytest.approx(array_stats.ess(draws, method="tail", prob=0.05), rel=1e-9)


def test_a_tiny_scale_is_not_taken_for_a_constant():
    draws = np.random.default_rng(1).normal(size=(2, 4, 200)).cumsum(2)
    assert mixing.statistics(1e-39 * draws) == pytest.approx(mixing.statistics(draws))
    assert np.isnan(mixing.statistics(0 * draws)[:2]).all()
