"""A negative bin of a template keeps its error."""

import numpy as np
import pytest

import bayesinf as bi


@pytest.mark.parametrize(("content", "error"), [(-50, 10), (-0.1, 1)])
def test_a_negative_bin_has_its_content_and_its_error(content, error):
    bins = bi.Template("t", [100, content, 0, -3], [10, error, 0, 0])
    found = bi.propagate(bins[1] + bins[3], seed=1)
    assert found.mean == pytest.approx(content - 3, abs=0.05 * error)
    assert found.std == pytest.approx(error, rel=0.05)


def test_each_bin_has_its_own_factor():
    bins = bi.Template("t", [[4, -2], [-6, 9]], [[2, 1], [2, 3]])
    model = bi.Model(bi.Counts("n", np.ones((2, 2)), bins + 10))
    assert model.parameters["t"].prior.digest == bi.Gamma([5, 10], [4, 9]).digest
    assert model.parameters["t (negative bins)"].prior.digest == bi.Normal(1, [1 / 2, 1 / 3]).digest
    fixed = model.fix({"t": [2, 3], "t (negative bins)": [4, 0.5]})
    assert fixed.observations["n"].expected.value.tolist() == [[18, 2], [7, 37]]
