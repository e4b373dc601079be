"""Stated Monte Carlo errors match the scatter, and posteriors are calibrated."""

import numpy as np
import pytest
from oracles import linear_gaussian, rms_pull, sideband_search
from scipy import stats
from specs import counting, measured, sideband

import bayesinf as bi
from bayesinf.inference.sample import Sample

SEEDS = range(50)


def test_errors_of_a_weighted_sample():
    model = sideband()
    grid, db = sideband_search(17, 40, 0.095, 50)
    fits = [bi.fit(model, seed=seed) for seed in SEEDS]
    limits = [fit["s"].upper_limit() for fit in fits]
    odds = [bi.odds(fit, model.fix(s=0)).db for fit in fits]
    pulls = {
        "median": rms_pull([fit["s"].median for fit in fits], grid.quantile(0.5)),
        "limit": rms_pull(limits, grid.quantile(0.95)),
        "odds": rms_pull(odds, db),
        "mean": rms_pull([fit["s"].mean for fit in fits], grid.moments()[0]),
        "std": rms_pull([fit["s"].std for fit in fits], grid.moments()[1]),
    }
    assert all(0.6 < pull <= 1.3 for pull in pulls.values()), pulls
    assert max(limit.mc_error / limit for limit in limits) <= 0.005
    assert max(found.mc_error for found in odds) <= 0.02


def test_errors_in_one_dimension():
    limits = [bi.fit(counting(0, 1), seed=seed)["s"].upper_limit() for seed in SEEDS]
    assert 0.5 < rms_pull(limits, np.log(20)) <= 1.3


def test_odds_of_a_model_against_itself_scatter_as_stated():
    model = sideband()
    odds = [bi.odds(bi.fit(model, seed=2 * i), bi.fit(model, seed=2 * i + 1)).db for i in SEEDS]
    assert 0.7 < rms_pull(odds, 0) <= 1.3


def test_errors_of_chains():
    rng = np.random.default_rng(0)
    design, y = rng.normal(size=(20, 14)), rng.normal(size=20)
    model = measured(design @ bi.Parameter("p", bi.Normal(0, 1), 14), y, 1.0)
    mean, covariance, _ = linear_gaussian(design, y, np.eye(20), np.eye(14))
    marginals = [bi.fit(model, seed=seed)["p"] for seed in range(12)]
    limits = mean + stats.norm.ppf(0.95) * np.sqrt(np.diag(covariance))
    assert 0.8 < rms_pull([p.median for p in marginals], mean) <= 1.3
    assert 0.8 < rms_pull([p.upper_limit() for p in marginals], limits) <= 1.3
    assert min(p.ess.min() for p in marginals) >= 1000


def test_errors_of_modes_and_shortest_intervals():
    exact = stats.gamma(5)
    starts = np.linspace(1e-4, 0.1 - 1e-4, 200_001)
    start = starts[np.argmin(exact.ppf(starts + 0.9) - exact.ppf(starts))]
    model = counting(4, efficiency=bi.Normalisation("idle", 1e-9))
    marginals = [bi.fit(model, seed=seed)["s"] for seed in SEEDS]
    intervals = [s.interval(0.9, kind="shortest") for s in marginals]
    assert rms_pull([s.mode for s in marginals], 4) < 1.5
    assert rms_pull([lower for lower, _ in intervals], exact.ppf(start)) < 1.5
    assert rms_pull([upper for _, upper in intervals], exact.ppf(start + 0.9)) < 1.5


def simulate_search(rng):
    truth = {"s": rng.uniform(0, 20), "b": rng.gamma(13, 0.25)}
    return sideband(rng.poisson(truth["s"] + truth["b"]), 12, 0.25, 20), truth


def simulate_efficiency(rng):
    truth = {"plateau": rng.beta(8, 2), "threshold": rng.normal(20, 3)}
    plateau, threshold = (
        bi.Parameter("plateau", bi.Beta(8, 2)),
        bi.Parameter("threshold", bi.Normal(20, 3)),
    )
    energy = np.linspace(10, 35, 6)

    def turn_on(plateau, threshold):
        return plateau / (1 + np.exp((threshold - energy) / 2))

    passed = rng.binomial(15, turn_on(**truth))
    return bi.Model(bi.Trials("trigger", passed, 15, turn_on(plateau, threshold))), truth


def simulate_shared_systematics(rng):
    truth = {"mu": rng.exponential(1.0), "lumi": rng.normal(), "shape": rng.normal()}
    signal, background, shifts = np.array([[1, 3, 5], [30, 12, 6], [3, -1, 0.5]])
    counts = rng.poisson(
        (truth["mu"] * signal + background + truth["shape"] * shifts) * 1.1 ** truth["lumi"]
    )
    mu = bi.Parameter("mu", bi.Exponential(1))
    expected = (mu * signal + background + bi.Offset("shape", shifts)) * bi.Normalisation(
        "lumi", 0.1
    )
    return bi.Model(bi.Counts("bins", counts, expected)), truth


@pytest.mark.parametrize(
    "simulate", [simulate_search, simulate_efficiency, simulate_shared_systematics]
)
def test_simulation_based_calibration(simulate):
    """The posterior probability below the truth is uniform over truths drawn from the prior."""
    rng, ranks = np.random.default_rng(0), []
    for seed in range(100):
        model, truth = simulate(rng)
        fit = bi.fit(model, seed=seed)
        ranks.append([fit[name].probability(below=value) for name, value in truth.items()])
    for column in np.transpose(ranks):
        assert stats.kstest(column, "uniform").pvalue > 0.001
        assert stats.kstest(column**2, "uniform").pvalue < 0.05  # The test can fail.


def test_the_error_of_a_mean_allows_for_rare_large_terms():
    # A lognormal of sigma 2.5 owes its mean to draws that a sample of 4,000 often lacks.
    rng, pulls = np.random.default_rng(1), []
    sample = Sample.of_chains(np.zeros((4, 1000, 1)))
    for _ in range(500):
        mean, error = sample.mean(np.exp(2.5 * rng.standard_normal(4000)))
        pulls.append((mean - np.exp(2.5**2 / 2)) / error)
    assert np.abs(pulls).max() < 5
    assert 0.5 < np.sqrt(np.mean(np.square(pulls))) < 1.3
