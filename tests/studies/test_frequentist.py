import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesinf as bi
from bayesinf.frequentist import poisson_coverage, poisson_interval


def test_central_interval_has_equal_tails():
    lower, upper = poisson_interval(np.arange(1, 6), level=0.9)
    np.testing.assert_allclose(stats.poisson.sf(np.arange(5), lower), 0.05)
    np.testing.assert_allclose(stats.poisson.cdf(np.arange(1, 6), upper), 0.05)


def test_feldman_cousins_upper_end_does_not_rise_with_the_background():
    assert poisson_interval(0, 2, 0.9, "feldman-cousins") == pytest.approx((0, 1.26), abs=0.01)


def test_feldman_cousins_table(data):
    for row in pd.read_csv(data / "tables/feldman_cousins_90_partial.csv").itertuples():
        lower, upper = poisson_interval(row.n, row.b, 0.9, "feldman-cousins")
        assert upper == pytest.approx(row.upper, abs=0.01)
        assert np.isnan(row.lower) or lower == pytest.approx(row.lower, abs=0.01)


def test_prospers_comparison_of_widths_and_coverage():
    """His figures 3 and 4."""
    methods = "central", "feldman-cousins", "root-n"
    central, unified, root = (
        poisson_interval(np.arange(21), method=method)[1] for method in methods
    )
    assert (central > unified).all()
    assert (unified > root).all()
    central, unified, root = (
        poisson_coverage(np.linspace(0.05, 20, 400), method=m) for m in methods
    )
    assert min(central.min(), unified.min()) >= 0.6826
    assert central.mean() > unified.mean() > root.mean()
    assert root.min() < 0.1


@pytest.mark.parametrize("arguments", [(-1,), (1.5,), (1, -1), (1, 0, 90), (1, 0, 0.9, "bayes")])
def test_nonsense_is_refused(arguments):
    with pytest.raises(bi.SpecError):
        bi.frequentist.poisson_interval(*arguments)
