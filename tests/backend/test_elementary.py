import numpy as np
import pytest
from numba import njit

from bayesinf.backend import elementary

SPECIAL = [0, -0.0, 1, -1, -2, np.inf, -np.inf, np.nan, 5e-324, 2.0**-1022, 1.7976931348623157e308]
SPECIAL += [709.78, 709.79, -708.4, -745.1, -745.2, 2**0.5, 0.5**0.5, 1e-17, -1e-17]


@pytest.mark.parametrize("name", ["exp", "log", "log1p"])
def test_within_two_units_in_the_last_place_of_numpy(name):
    function, rng = getattr(elementary, name), np.random.default_rng(1)

    @njit
    def each(x):
        result = np.empty_like(x)
        for i in range(len(x)):
            result[i] = function(x[i])
        return result

    any_bits = rng.integers(-(2**63), 2**63, 200_000).view(float)
    near = [rng.uniform(-750, 720, 200_000), rng.normal(0, 1, 200_000), rng.normal(1, 1e-6, 1000)]
    x = np.concatenate([SPECIAL, any_bits, *near])
    with np.errstate(all="ignore"):
        exact, found = getattr(np, name)(x), each(x)
        finite = np.isfinite(exact)
        assert np.array_equal(found[~finite], exact[~finite], equal_nan=True)
        assert (np.abs(found - exact) <= 2 * np.spacing(np.abs(exact)))[finite].all()
    assert np.array_equal(found[exact == 0], exact[exact == 0])
