"""Counting experiments and limits whose answers are known."""

import numpy as np
import pandas as pd
import pytest
from oracles import (
    DB,
    ONE_SIGMA,
    Grid,
    assert_close,
    assert_summary,
    normal_nodes,
    poisson_limit,
    sideband_search,
)
from scipy import stats
from specs import counting, measured, shipped, sideband

import bayesinf as bi

LEVELS = [0.5, (1 - ONE_SIGMA) / 2, (1 + ONE_SIGMA) / 2]


def test_negative_yield_known_to_be_positive():
    limit = bi.fit(shipped("na49_limit")["model"], seed=1)["n"].upper_limit(0.98)
    assert_close(limit, stats.truncnorm(0.36 / 0.74, np.inf, -0.36, 0.74).ppf(0.98))
    assert_close(limit, 1.488, 5e-4)


def test_sparse_histogram():
    rate = bi.fit(shipped("sparse_histogram")["model"], seed=1)["rate"]
    assert_close(rate.mode, 0.2)
    assert_close(rate.quantile([0.16, 0.84]), stats.gamma(11, scale=1 / 50).ppf([0.16, 0.84]))
    assert_close(rate.quantile([0.16, 0.84]), [0.1550, 0.2849], 5e-5)


def test_efficiency_of_four_in_four():
    efficiency = bi.fit(shipped("efficiency")["model"], seed=1)["efficiency"]
    assert_close(efficiency.lower_limit(0.65), 0.35**0.2)
    assert efficiency.mode == 1
    assert efficiency.interval(kind="shortest")[1] == 1


@pytest.mark.parametrize(("stop", "evidence"), [("trials", 1 / 11), ("successes", 0.3 / 11)])
def test_stopping_rule_changes_only_the_evidence(stop, evidence):
    p = bi.Parameter("p", bi.Uniform(0, 1))
    fit = bi.fit(bi.Model(bi.Trials("coin", 3, 10, p, stop=stop)), seed=1)
    assert_summary(fit["p"], *stats.beta(4, 8).ppf(LEVELS))
    assert_summary(fit["p"], 0.3238, 0.1989, 0.4688, 5e-5)
    assert_close(fit.evidence().log, np.log(evidence), scale=1)


def test_unknown_mean_and_sigma():
    mean, sigma = bi.Parameter("mean", bi.Flat()), bi.Parameter("sigma", bi.LogUniform())
    fit = bi.fit(measured(mean, [-1, -1, 1, 1], sigma), seed=1)
    assert_summary(fit["mean"], *stats.t(3, scale=np.sqrt(1 / 3)).ppf(LEVELS))
    assert_summary(fit["sigma"], *np.sqrt(4 / stats.chi2(3).isf(LEVELS)))
    assert_summary(fit["sigma"], 1.300, 0.878, 2.190, 5e-4)
    assert_close(fit["mean"].std, 1.0, 1e-3)


def test_sideband_search():
    model = shipped("sideband_search")["model"]
    fit = bi.fit(model, seed=1)
    grid, db = sideband_search(17, 40, 0.095, 50)
    assert_summary(fit["s"], *grid.summary())
    assert_summary(fit["s"], 13.78, 9.86, 18.35, 5e-3)
    assert_close(fit["s"].upper_limit(), 21.66, 5e-3)
    assert_close(bi.odds(fit, model.fix(s=0)).db, db, scale=DB)
    assert db == pytest.approx(38.21, abs=5e-3)


def test_sideband_search_without_an_excess():
    model = sideband(5, 12, 0.25, 30)
    fit = bi.fit(model, seed=1)
    assert_close(fit["s"].upper_limit(0.9), 6.468, 5e-4)
    assert_close(fit["s"].upper_limit(), 7.707, 5e-4)
    assert_close(bi.odds(fit, model.fix(s=0)).db, -5.76, 5e-3, scale=DB)


def test_combine_tutorial_card():
    signal, background = bi.Normalisation("signal", 0.2), bi.Normalisation("background", 0.5)
    fit = bi.fit(counting(0, 1.47 * background, efficiency=4.76 * signal), seed=1)
    nodes, weights = normal_nodes()
    r = np.linspace(0, 12, 24_001)
    exact = Grid(r, np.exp(-4.76 * np.outer(r, 1.2**nodes)) @ weights).quantile(0.95)
    assert_close(fit["s"].upper_limit(), exact)
    assert exact == pytest.approx(0.672292, rel=2e-3)  # The figure in Combine's manual.


@pytest.mark.parametrize(
    ("model", "level", "exact", "quoted"),
    [
        (counting(3, 1), 0.90, poisson_limit(3, 1, 0.90), 5.711),
        (counting(3, 1), 0.95, poisson_limit(3, 1, 0.95), 6.782),
        (counting(3, 1, bi.Uniform(0, 1e12)), 0.95, poisson_limit(3, 1, 0.95), 6.782),
        (counting(3, 1, efficiency=0.01), 0.95, 100 * poisson_limit(3, 1, 0.95), 678.2),
        (counting([3, 0], [1, 0], efficiency=[1, 0]), 0.95, poisson_limit(3, 1, 0.95), 6.782),
        (counting(0, 0), 0.90, np.log(10), 2.303),
        (counting(0, 50), 0.95, np.log(20), 2.996),
        (counting(0, efficiency=1e39), 0.90, np.log(10) * 1e-39, 2.303e-39),
        (counting(2.7), 0.90, stats.gamma(3.7).ppf(0.9), 6.279),
    ],
)
def test_limits(model, level, exact, quoted):
    limit = bi.fit(model, seed=1)["s"].upper_limit(level)
    assert_close(limit, exact)
    assert limit.mc_error < 0.005 * limit
    assert exact == pytest.approx(quoted, rel=2e-4)


@pytest.mark.parametrize("background", [0, 50])
def test_shortest_interval_starts_at_exactly_zero(background):
    lower, upper = bi.fit(counting(0, background), seed=1)["s"].interval(0.9, kind="shortest")
    assert lower == 0
    assert_close(upper, np.log(10))


def test_lognormal_efficiency():
    fit = bi.fit(counting(0, efficiency=bi.Normalisation("efficiency", 0.4)), seed=1)
    assert_close(fit["s"].upper_limit(), 3.738, 5e-4)


def with_normal_efficiency(sigma):
    return counting(0, efficiency=bi.Parameter("efficiency", bi.Normal(1, sigma, lower=0)))


def test_wide_normal_efficiency_is_improper():
    with pytest.raises(bi.ImproperError, match=r"'s'.*upper bound"):
        bi.fit(with_normal_efficiency(0.4), seed=1)


def test_narrow_normal_efficiency_is_answered():
    narrow, wider = (bi.fit(with_normal_efficiency(sigma), seed=1)["s"] for sigma in (0.05, 0.2))
    assert_close(narrow.upper_limit(), 3.015, 5e-4)
    assert_close(wider.upper_limit(), 3.39, 5e-3)
    assert 1 < narrow.mean < 1.02
    with pytest.raises(bi.ImproperError, match="no mean"):
        _ = wider.mean


@pytest.mark.parametrize(("n", "background"), [(0, 0), (10, 3)])
def test_log_uniform_rate_is_improper(n, background):
    with pytest.raises(bi.ImproperError, match=r"'s'.*lower bound"):
        bi.fit(counting(n, background, bi.LogUniform()), seed=1)


def test_log_uniform_rate_is_answered():
    assert_summary(bi.fit(counting(1, 0, bi.LogUniform()), seed=1)["s"], *stats.expon.ppf(LEVELS))
    s = np.linspace(0.01, 80, 40_001)
    exact = Grid(s, stats.poisson.pmf(20, s + 3) / s)
    assert_summary(bi.fit(counting(20, 3, bi.LogUniform()), seed=1)["s"], *exact.summary())


def test_negative_expectation_is_a_wall():
    model = counting(0, bi.Parameter("b", bi.Normal(1, 1)), bi.Uniform(0, 10))
    fit = bi.fit(model, seed=1)
    s = np.linspace(0, 10, 4001)
    likelihood = np.exp(-s - 0.5) * stats.norm.cdf(s)
    exact = DB * np.log(Grid(s, likelihood).integral / 10 / likelihood[0])
    assert_close(bi.odds(fit, model.fix(s=0)).db, exact, scale=DB)
    assert exact == pytest.approx(DB * np.log(0.1 + 0.2 * np.exp(0.5) * stats.norm.sf(1)), abs=1e-3)
    assert "wall" in str(fit)
    assert "lower=0" in str(fit)
    assert not fit.to_arviz().sample_stats["diverging"].any()

    bounded = model.with_priors(b=bi.Normal(1, 1, lower=0))
    assert_close(
        bi.odds(bounded, bounded.fix(s=0), seed=1).db, DB * np.log(-np.expm1(-10) / 10), scale=DB
    )
    assert "wall" not in str(bi.fit(bounded, seed=1))


@pytest.mark.parametrize(
    ("n", "background", "largest", "db"),
    [
        (10, 3, 20, 17.89),
        (10, 3, 200, 7.90),
        (10, 3, 2000, -2.10),
        (40, 3, 100, 281.30),
        (0, 3, 10, -10.00),
    ],
)
def test_odds_over_a_known_background(n, background, largest, db):
    model = counting(n, background, bi.Uniform(0, largest))
    found = bi.odds(model, model.fix(s=0), seed=1).db
    evidence = np.diff(stats.gamma(n + 1).cdf([background, background + largest]))[0] / largest
    assert_close(found, DB * np.log(evidence / stats.poisson.pmf(n, background)))
    assert_close(found, db, 5e-3)
    assert found.mc_error < 0.02


def test_unbounded_signal_has_a_limit_but_no_odds():
    model = counting(10, 3)
    fit = bi.fit(model, seed=1)
    assert_close(fit["s"].upper_limit(), 13.963, 5e-4)
    with pytest.raises(bi.ImproperError, match=r"'s'.*with_priors"):
        bi.odds(fit, model.fix(s=0))
    with pytest.raises(bi.ImproperError, match="no evidence"):
        fit.evidence()


def test_published_poisson_limits(data):
    for row in pd.read_csv(data / "tables/poisson_upper_limits.csv").itertuples():
        s = bi.fit(counting(row.n), seed=1)["s"]
        assert s.upper_limit(0.9) == pytest.approx(row.upper90, abs=0.01)
        assert s.upper_limit(0.95) == pytest.approx(row.upper95, abs=0.01)


def test_published_shortest_intervals(data):
    for row in pd.read_csv(data / "tables/kraft_burrows_nousek.csv").itertuples():
        found = bi.fit(counting(row.n, row.b), seed=1)["s"].interval(row.cl, kind="shortest")
        assert found == pytest.approx((row.lower, row.upper), abs=0.01)


def test_cms_four_lepton_templates(data):
    table = pd.read_csv(data / "spectra/cms_four_lepton_templates.csv")
    mu = bi.Parameter("mu", bi.Uniform(0, 5))
    expected = table.dy + table.ttbar + table.zz + table.hzz125 * mu
    model = bi.Model(bi.Counts("four leptons", table.observed, expected))
    fit = bi.fit(model, seed=1)
    assert_summary(fit["mu"], 0.998, 0.628, 1.443, 5e-4)
    assert_close(bi.odds(fit, model.fix(mu=0)).db, 16.31, 5e-3, scale=DB)
