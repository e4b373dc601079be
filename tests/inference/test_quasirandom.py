import numpy as np
import pytest
from scipy.stats import qmc

from bayesinf.inference import quasirandom


def test_the_directions_are_those_of_scipy():
    size, bits = 37, 12
    points = qmc.Sobol(size, scramble=False).random_base2(bits)
    # SciPy goes in the order of a Gray code, so point 2**(k + 1) - 1 is direction k alone.
    theirs = points[2 ** np.arange(1, bits + 1) - 1] * 2**30
    ours = np.transpose([quasirandom.directions(i)[:bits] for i in range(size)])
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("size", [1, 5, 60])
def test_each_coordinate_has_one_point_in_each_cell(size):
    points = quasirandom.sobol(size, 2048, np.random.default_rng(size))
    cells = np.sort((points * 2048).astype(int), axis=0)
    assert (cells == np.arange(2048)[:, None]).all()
