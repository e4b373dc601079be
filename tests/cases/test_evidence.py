"""Evidences and odds whose answers are known."""

import numpy as np
import pandas as pd
import pytest
from oracles import (
    DB,
    Grid,
    assert_close,
    linear_gaussian,
    rms_pull,
    sideband_search,
)
from scipy import special, stats
from specs import counting, measured, sideband

import bayesinf as bi


def test_split_of_the_odds():
    odds = bi.odds(sideband(), sideband().fix(s=0), prior_odds=0.1, seed=1)
    assert odds.prior_db == pytest.approx(-10)
    assert odds.likelihood_db == pytest.approx(45.40, abs=5e-3)
    b = np.linspace(3, 7, 400_001)  # The best background with no signal; with one, it is 3.8.
    null = (stats.poisson.logpmf(17, b) + 40 * np.log(b / 3.8) - (b - 3.8) / 0.095).max()
    best = DB * (stats.poisson.logpmf(17, 17) - null)
    assert_close(odds.occam_db, sideband_search(17, 40, 0.095, 50)[1] - best, 1e-4, scale=DB)
    assert odds.db == pytest.approx(odds.prior_db + odds.likelihood_db + odds.occam_db)
    assert_close(odds.probability, 1 / (1 + 10 ** (-2.821)), 1e-5)


def test_split_with_the_maximum_at_a_bound_or_none_at_all():
    model = counting(0, 3, bi.Uniform(0, 10))
    assert bi.odds(model, model.fix(s=0), seed=1).likelihood_db == pytest.approx(0, abs=1e-4)
    exact = measured(0.0, [0.0], bi.Parameter("sigma", bi.Gamma(2, 1, upper=0.5)))
    odds = bi.odds(exact, exact.fix(sigma=1), seed=1)
    assert np.isfinite(odds.db)
    with pytest.raises(bi.ImproperError, match="no maximum"):
        _ = odds.likelihood_db


@pytest.mark.parametrize(
    "other", [counting(4, 1).fix(s=0), measured(1.0, 3, 1), counting([3, 0], 1).fix(s=0)]
)
def test_hypotheses_about_different_data(other):
    with pytest.raises(bi.SpecError, match="same data"):
        bi.odds(counting(3, 1, bi.Uniform(0, 9)), other)


@pytest.mark.parametrize(("column", "published"), [(2, -310.12829), (3, -301.70460)])
def test_radiata_pine(data, column, published):
    table = np.loadtxt(data / "fits/radiata_pine.dat")
    tau = bi.Parameter("tau", bi.Gamma(3, 180_000))
    intercept = bi.Parameter("intercept", bi.Normal(3000, (0.06 * tau) ** -0.5))
    slope = bi.Parameter("slope", bi.Normal(185, (6 * tau) ** -0.5))
    x = table[:, column] - table[:, column].mean()
    model = measured(intercept + slope * x, table[:, 1], tau**-0.5)
    found = [bi.fit(model, seed=seed).evidence() for seed in range(1, 17)]
    # The published number is precise enough to test the mean of many fits.
    error = np.linalg.norm([each.log.mc_error for each in found]) / len(found)
    assert abs(np.mean([each.log for each in found]) - published) < 4 * error + 5e-6
    assert max(each.db.mc_error for each in found) < 0.01


def correlated_regression(size):
    rng = np.random.default_rng(size)
    design = rng.normal(size=(2 * size, size)) + 2 * rng.normal(size=(2 * size, 1))
    y = design @ rng.normal(size=size) + rng.normal(size=2 * size)
    model = measured(design @ bi.Parameter("p", bi.Normal(0, 1), size), y, 1.0)
    return model, linear_gaussian(design, y, np.eye(2 * size), np.eye(size))[2]


@pytest.mark.parametrize(("size", "db", "seeds"), [(4, 0.02, 50), (30, 0.2, 50), (120, 0.5, 6)])
def test_evidence_of_linear_gaussian_models(size, db, seeds):
    model, exact = correlated_regression(size)
    found = [bi.fit(model, seed=seed).evidence().log for seed in range(seeds)]
    assert DB * np.abs(np.array(found) - exact).max() < db
    assert rms_pull(found, exact) < 1 + 3 / np.sqrt(2 * seeds)


def test_evidence_with_bounds_in_many_dimensions():
    counts = np.random.default_rng(0).poisson(1.0, 40)
    model = bi.Model(bi.Counts("bins", counts, bi.Parameter("rates", bi.Exponential(1), 40)))
    found = [bi.fit(model, seed=seed).evidence().log for seed in range(12)]
    assert rms_pull(found, stats.geom.logpmf(counts + 1, 0.5).sum()) < 1 + 3 / np.sqrt(24)


def test_comparison_and_model_average():
    search = counting(6, 3, bi.Uniform(0, 20))
    table = bi.compare(
        {"signal": search, "none": search.fix(s=0)}, {"signal": 0.25, "none": 0.75}, seed=1
    )
    s = np.linspace(0, 20, 20_001)
    grid = Grid(s, stats.poisson.pmf(6, s + 3) / 20)
    share = grid.integral / (grid.integral + 3 * stats.poisson.pmf(6, 3))
    assert table.probability["signal"] == pytest.approx(share, abs=4 * table.mc_error.sum())
    assert table.db["signal"] - table.db["none"] == pytest.approx(
        DB * special.logit(share), abs=0.01
    )
    assert_close(table.marginal("s").mean, share * grid.moments()[0])
    assert_close(table.marginal("s").upper_limit(), grid.quantile(1 - 0.05 / share))
    assert isinstance(table, pd.DataFrame)
