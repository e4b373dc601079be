"""Toys that share one sample give what exact answers and their own fits do."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from oracles import Grid
from scipy import stats

import bayesinf as bi
from bayesinf.studies import jobs, sharing

SIGNAL, BACKGROUND = np.array([0.0, 1.0, 3.0, 2.0]), np.array([40.0, 12.0, 5.0, 0.5])
MU = bi.Parameter("mu", bi.Uniform(0, 30))
SEARCH = bi.Model(
    bi.Counts("n", [40, 12, 5, 1], MU * SIGNAL + BACKGROUND * bi.Normalisation("rate", 0.1)),
    bi.Measurements("other", 1.0, errors=2.5, expected=MU),
)


@pytest.fixture
def own_fits(monkeypatch):
    """The models that were fitted by themselves."""
    models, solve = [], jobs.solve
    monkeypatch.setattr(
        jobs, "solve", lambda model, *more: models.append(model) or solve(model, *more)
    )
    return models


def exact(model):
    mu, (pull, weights) = np.linspace(0, 30, 3001), np.polynomial.hermite_e.hermegauss(40)
    expected = mu[:, None, None] * SIGNAL + BACKGROUND * 1.1 ** pull[:, None]
    counts = stats.poisson.pmf(model.observations["n"].data, expected).prod(-1) @ weights
    density = counts * stats.norm.pdf(model.observations["other"].data, mu, 2.5) / weights.sum()
    return Grid(mu, density), np.log(np.trapezoid(density, mu) / 30)


def test_limits_means_and_evidences_are_exact_within_their_errors(own_fits):
    def pulls(fit):
        grid, log_evidence = exact(fit.model)
        pairs = {
            "limit": (fit["mu"].upper_limit(), grid.quantile(0.95)),
            "mean": (fit["mu"].mean, grid.moments()[0]),
            "evidence": (fit.evidence().log, log_evidence),
        }
        return {key: float((a - b) / a.mc_error) for key, (a, b) in pairs.items()}

    table = bi.ensemble(SEARCH, pulls, {"mu": 1}, 40, seed=1)
    assert not table.failed.any()
    assert len(own_fits) <= 4
    assert table[["limit", "mean", "evidence"]].abs().to_numpy().max() < 5


def test_a_toy_that_the_sample_does_not_suit_is_fitted_by_itself(own_fits):
    mu = bi.Parameter("mu", bi.LogUniform(1, 1e8))
    model = bi.Model(bi.Counts("n", [3, 4], mu * np.ones(2)))

    def pull(fit):
        law = stats.gamma(total := fit.model.observations["n"].data.sum(), scale=0.5)
        median = fit["mu"].median
        return float((median - law.isf(law.sf(1) / 2)) / median.mc_error) if total else 0.0

    table = bi.ensemble(model, pull, {}, 12, seed=1)
    assert own_fits
    assert table.value.abs().max() < 5


def test_a_toy_whose_posterior_is_improper_still_fails():
    model = bi.Model(
        bi.Counts("n", np.ones(8), bi.Parameter("mu", bi.LogUniform(0, np.inf)) * np.ones(8))
    )
    table = bi.ensemble(model, lambda fit: fit["mu"].median, {"mu": 0.3}, 40, seed=1)
    proper = model.with_priors(mu=bi.Flat(0))
    totals = bi.ensemble(proper, lambda f: f.model.observations["n"].data.sum(), {"mu": 0.3}, 40, 1)
    assert (totals.value == 0).any()
    assert table.failed.tolist() == (totals.value == 0).tolist()


def test_the_table_depends_on_neither_the_executor_nor_the_number_of_toys():
    def median(fit):
        return fit["mu"].median

    whole = bi.ensemble(SEARCH, median, {"mu": 1}, 40, seed=2)
    sharing._shared.cache_clear()
    with ThreadPoolExecutor(2) as executor:
        part = bi.ensemble(SEARCH, median, {"mu": 1}, 7, seed=2, executor=executor)
    pd.testing.assert_frame_equal(part, whole[:7])


def test_only_a_plain_exponential_family_is_shared():
    class Halved(bi.Counts):
        def log_density(self, data):
            return super().log_density(data) / 2

    mass = bi.Parameter("mass", bi.Uniform(0, 3))
    bump = bi.Counts("n", [3, 4, 5], 2 + MU * np.exp(-((np.arange(3) - mass) ** 2)))
    robust = bi.Measurements("y", [1.0, 2.0], errors=bi.AtLeast(1.0), expected=MU)
    assert sharing.can_share(SEARCH)
    for observation in bump, robust, Halved("n", [3, 4], MU + np.ones(2)):
        assert not sharing.can_share(bi.Model(observation))
