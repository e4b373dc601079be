import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesinf.report.rounding import Rounded, limit


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((0.827, 0.119, 0.119), "0.83 ± 0.12"),
        ((0.827, 0.367, 0.367), "0.8 ± 0.4"),
        ((0.827, 0.0967, 0.0967), "0.83 ± 0.10"),
        ((80369.2, 13.3, 13.3), "80369 ± 13"),
        ((5.335, 1.811, 1.473), "5.3 +1.8 -1.5"),
        ((-0.001, 0.69, 0.69), "0.0 ± 0.7"),
        ((2.31e-39, 4.2e-40, 4.2e-40), "(2.3 ± 0.4)e-39"),
        ((1.2345e7, 2.1e4, 2.1e4), "(1.2345 ± 0.0021)e7"),
        ((3, 0, 0), "3"),
    ],
)
def test_pdg_rounding(numbers, text):
    assert str(Rounded.of(*numbers)) == text


@pytest.mark.parametrize(
    ("value", "width", "text"),
    [
        (21.66, 4, "21.7"),
        (2.996, 1, "3.00"),
        (80390.4, 13, "80390"),
        (2.303e-39, 1e-39, "2.30e-39"),
    ],
)
def test_limits(value, width, text):
    assert limit(value, width) == text


@given(st.floats(-1e4, 1e4), st.floats(1e-3, 1e3), st.integers(-40, 20))
def test_rounding_loses_little_beside_the_error(value, error, exponent):
    value, error = value * 10.0**exponent, error * 10.0**exponent
    rounded = Rounded.of(value, error, error)
    assert abs(float(rounded.value) * 10.0**rounded.exponent - value) <= 0.15 * error
    assert abs(float(rounded.plus) * 10.0**rounded.exponent - error) <= 0.15 * error
