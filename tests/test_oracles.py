"""The comparisons that other tests rest on can fail."""

import numpy as np
import pytest
from oracles import assert_close

from bayesinf.results.estimate import Estimate


def test_a_number_within_four_small_errors_passes():
    assert_close(Estimate(10.3, 0.1), 10)
    assert_close(Estimate(0.01, 0.01), 0, scale=1)


@pytest.mark.parametrize(
    ("value", "error", "scale"),
    [
        (10.5, 0.1, None),
        (20, 5, None),
        (10, 0.1, 1),
        (10, np.inf, None),
        (10, np.nan, None),
        (np.nan, 0.1, None),
    ],
)
def test_a_wrong_or_vague_number_fails(value, error, scale):
    with pytest.raises(AssertionError):
        assert_close(Estimate(value, error), 10, scale=scale)
