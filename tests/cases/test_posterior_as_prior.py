"""One fit after another gives what the two data sets give together, within the stated error."""

import numpy as np
import pytest
from oracles import Grid, assert_close, rms_pull
from scipy import stats

import bayesinf as bi

GRID = np.linspace(-8, 8, 64_001)


def then(prior, value, error, seed=1):
    second = bi.Measurements("later", value, errors=error, expected=bi.Parameter("k", prior))
    return bi.fit(bi.Model(second), seed=seed)


def among_bystanders(observation):
    rates = bi.Counts("others", np.arange(30) % 5, bi.Parameter("rate", bi.Gamma(2, 1), 30))
    return bi.Model(observation, rates)


def test_a_peak_of_a_part_in_a_million_can_win_later():
    k = bi.Parameter("k", bi.Normal(2, 0.75))
    first = among_bystanders(bi.Measurements("square", 4.0, errors=0.3, expected=k**2))
    logs = stats.norm.logpdf(GRID, 2, 0.75) + stats.norm.logpdf(4, GRID**2, 0.3)
    exact = Grid.of_log(GRID, logs + stats.norm.logpdf(-2, GRID, 0.75))
    fit = then(bi.fit(first, seed=1)["k"].as_prior(), -2, 0.75)
    assert_close(fit["k"].probability(below=0), np.interp(0, GRID, exact.cdf))


@pytest.fixture(scope="module")
def gaussian():
    return among_bystanders(
        bi.Measurements("y", 1.0, errors=1, expected=bi.Parameter("k", bi.Flat()))
    )


def test_later_data_may_pull_far_into_the_tail(gaussian):
    fit = then(bi.fit(gaussian, seed=1)["k"].as_prior(), 13, 1)
    assert_close(fit["k"].mean, 7, 1e-3, scale=1)
    assert_close(fit.evidence().log, stats.norm.logpdf(12, 0, np.sqrt(2)), 1e-3, scale=1)


def test_the_error_of_a_smoothed_sample_is_passed_on(gaussian):
    doubled = 2 * gaussian.parameters["k"]
    fits = [then(bi.fit(gaussian, seed=i)[doubled].as_prior(), 2.5, 1, i) for i in range(12)]
    assert 0.4 < rms_pull([fit["k"].mean for fit in fits], 2.4) < 1.8


def test_a_guessed_tail_is_refused(gaussian):
    prior = bi.fit(gaussian, seed=1)[2 * gaussian.parameters["k"]].as_prior()
    with pytest.raises(bi.SpecError, match=r"too few draws.*together"):
        then(prior, 16, 1)


def test_such_a_prior_is_saved_with_its_error(gaussian, tmp_path):
    fit = then(bi.fit(gaussian, seed=1)["k"].as_prior(), 2, 1)
    fit.save(tmp_path / "fit.nc")
    loaded = bi.load(tmp_path / "fit.nc")
    assert loaded.model.digest == fit.model.digest
    assert loaded["k"].mean.mc_error == fit["k"].mean.mc_error


@pytest.mark.parametrize("width", [0.35, 0.18])
def test_the_depth_of_a_minor_peak_is_known_as_well_as_stated(width):
    k = bi.Parameter("k", bi.Uniform(-3, 3))
    both = bi.Measurements("y", [1, 1], errors=[0.074, width], expected=np.stack([k**2, k]))
    prior = bi.fit(bi.Model(both), seed=1)["k"].as_prior()
    for seed in range(1, 6):
        assert_close(then(prior, -1, width, seed)["k"].probability(below=0), 0.5)


def test_the_error_of_a_discrete_posterior_is_passed_on(tmp_path):
    k, d = bi.Parameter("k", bi.Discrete([0, 1])), bi.Parameter("d", bi.Exponential(1))
    first = bi.fit(among_bystanders(bi.Measurements("y", 1.2, errors=1, expected=k + d)), seed=1)
    then(first["k"].as_prior(), 0.5, 1).save(tmp_path / "fit.nc")
    before, after = (fit["k"].probabilities[1] for fit in (first, bi.load(tmp_path / "fit.nc")))
    assert after == pytest.approx(before, abs=before.mc_error)
    assert 0.5 < after.mc_error / before.mc_error < 2
