import os
import pickle
import signal
import threading

import numpy as np
import pytest
from oracles import assert_close, assert_summary, linear_gaussian, sideband_search
from scipy import stats
from specs import counting, measured, shipped, sideband

import bayesinf as bi
from bayesinf.backend.cores import core_limit


@pytest.fixture(scope="module")
def search():
    return bi.fit(sideband(), seed=1)


def test_same_seed_same_numbers_on_any_number_of_cores(search):
    token = core_limit.set(1)
    again = bi.fit(sideband(), seed=1)
    core_limit.reset(token)
    assert np.array_equal(again["s"].draws, search["s"].draws)
    assert again["s"].median == search["s"].median != bi.fit(sideband(), seed=2)["s"].median
    unseeded = bi.fit(sideband())
    assert bi.fit(sideband(), seed=unseeded.seed)["s"].mean == unseeded["s"].mean


def test_marginal_of_an_expression(search):
    s, b = search.model.parameters.values()
    assert np.array_equal(search[s + b].draws, search["s"].draws + search["b"].draws)
    grid, _ = sideband_search(17, 40, 0.095, 50)
    assert_close(search[np.log(s)].median, np.log(grid.quantile(0.5)))
    assert_close(search[s > 10].mean, 1 - np.interp(10, grid.x, grid.cdf))
    assert_close(
        search["s"].probability(above=10, below=20),
        np.diff(np.interp([10, 20], grid.x, grid.cdf))[0],
    )
    assert search["s"].probability(below=0) == 0


def test_name_is_the_pull_and_the_expression_is_the_factor():
    lumi = bi.Normalisation("lumi", 0.05)
    fit = bi.fit(counting(5, efficiency=lumi), seed=1)
    assert_close(fit["lumi"].mean, -np.log(1.05))
    assert_close(fit[lumi].median, 1.05 ** -np.log(1.05))


def test_numbers_keep_their_errors(search):
    s = search.model.parameters["s"]
    vector = search[s * np.array([1, 2])].median
    for copy in vector, pickle.loads(pickle.dumps(vector)):
        assert isinstance(copy[1], float)
        assert copy[1].mc_error == pytest.approx(2 * search["s"].median.mc_error)
    assert type(vector + 1) is np.ndarray


def test_vectors_and_covariance():
    rng = np.random.default_rng(0)
    design, y = rng.normal(size=(6, 3)), rng.normal(size=6)
    fit = bi.fit(measured(design @ bi.Parameter("p", bi.Normal(0, 1), 3), y, 1.0), seed=1)
    mean, covariance, log_evidence = linear_gaussian(design, y, np.eye(6), np.eye(3))
    sigma = np.sqrt(np.diag(covariance))
    assert_summary(fit["p"], mean, mean - sigma, mean + sigma)
    assert_close(fit["p"].std, sigma)
    assert_close(fit.evidence().log, log_evidence, scale=1)
    tolerance = 8 * (sigma * fit["p"].std.mc_error).max()
    np.testing.assert_allclose(fit.covariance(), covariance, atol=tolerance)
    assert list(fit.summary().index) == ["p[0]", "p[1]", "p[2]"]
    assert fit.summary().loc["p[1]", "median"] == fit["p"][1].median


def test_dirichlet_is_conjugate():
    p = bi.Parameter("p", bi.Dirichlet([1, 2, 0.5]))
    fit = bi.fit(bi.Model(bi.Categories("decays", [12, 3, 0], p)), seed=1)
    assert_close(fit["p"].median, stats.beta([13, 5, 0.5], [5.5, 13.5, 18]).median())
    assert_close(
        fit.evidence().log, stats.dirichlet_multinomial.logpmf([12, 3, 0], [1, 2, 0.5], 15), scale=1
    )


def test_bound_that_is_a_parameter():
    top = bi.Parameter("top", bi.Uniform(1, 3))
    fit = bi.fit(bi.Model(bi.Likelihood("none", 0 * bi.Parameter("x", bi.Uniform(0, top)))), seed=1)
    assert_close(fit["x"].mean, 1.0)
    assert_close(fit["top"].mean, 2.0)
    assert_close(fit.evidence().log, 0.0, scale=1)


@pytest.mark.parametrize(
    ("value", "error"), [(1, 0.1), (80369, 13), (3e-39, 1e-40), (-2e20, 1e19), (1e9, 1e-3)]
)
@pytest.mark.parametrize("wide", [False, True])
def test_units_do_not_matter(value, error, wide):
    prior = bi.Uniform(-1e6 * abs(value), 1e6 * abs(value)) if wide else bi.Flat()
    x = bi.fit(measured(bi.Parameter("x", prior), value, error), seed=1)["x"]
    assert abs(x.median - value) <= 4 * x.median.mc_error + np.spacing(abs(value))
    assert_close(x.std, error)


def test_no_free_parameter():
    fit = bi.fit(counting(3, 1).fix(s=2), seed=1)
    assert fit.evidence().log == pytest.approx(stats.poisson.logpmf(3, 3))
    assert fit["s"].interval() == (2, 2)
    assert fit.summary().empty
    assert "Exact" in str(fit)


def test_larger_models_get_a_thousand_effective_draws_and_arviz_agrees():
    import arviz as az

    fit = bi.fit(shipped("multichannel_search")["model"], seed=1)
    tree = fit.to_arviz()
    table = az.summary(tree, round_to="none")
    assert table[["ess_bulk", "ess_tail"]].min().min() >= 1000
    assert table["r_hat"].max() <= 1.01
    assert not tree.sample_stats["diverging"].any()
    assert bi.fit(sideband(), seed=1, ess=30_000)["s"].ess >= 30_000


def test_arviz_works_on_it():
    import arviz as az
    from matplotlib import pyplot

    counts = np.random.default_rng(0).poisson(5, 30)
    fit = bi.fit(counting(counts), seed=1)
    tree = fit.to_arviz()
    pointwise = stats.poisson.logpmf(counts, fit["s"].draws[:, None])
    np.testing.assert_allclose(tree.log_likelihood["events"].values.reshape(-1, 30), pointwise)
    left_out = stats.nbinom.logpmf(counts, counts.sum() - counts + 1, 29 / 30).sum()
    assert az.loo(tree).elpd == pytest.approx(left_out, abs=4 / np.sqrt(1000))
    for plot in az.plot_trace, az.plot_dist, az.plot_energy:
        assert plot(tree).viz["figure"].item().axes
    pyplot.close("all")


def test_missing_moments_raise_and_summaries_show_quantiles():
    x = bi.Parameter("x", bi.Cauchy(0, 1))
    y = bi.Parameter("y", bi.Normal(1, 1))
    fit = bi.fit(bi.Model(bi.Likelihood("none", 0 * x * y)), seed=1)
    assert_close(fit["x"].upper_limit(), stats.cauchy.ppf(0.95))
    assert fit[1 / (y**2 + 0.1)].std > 0
    for quantity in x, 1 / y, 1 / y**2, 1 / abs(y):
        with pytest.raises(bi.ImproperError, match="no mean"):
            _ = fit[quantity].mean
    assert_close(fit[np.arctan(x)].std, np.pi / np.sqrt(12))
    assert fit.summary().loc["x", ["mean", "std"]].isna().all()
    assert fit.summary().loc["y"].notna().all()


a, b = bi.Parameter("a", bi.Flat()), bi.Parameter("b", bi.Flat())
lifetime = bi.Parameter("lifetime", bi.Flat(0))


@pytest.mark.parametrize(
    "model",
    [
        measured(a + b, 1, 0.1),
        measured(a * b, 1, 0.1),
        measured(a + 0 * b, 1, 0.1),
        measured(np.exp(-1 / lifetime), 0.7, 0.1),
        measured(a, [1, 2], lifetime),
        bi.Model(bi.Likelihood("rising", a)),
    ],
)
def test_improper_posteriors_are_refused(model):
    with pytest.raises(bi.ImproperError, match="give the prior"):
        bi.fit(model, seed=1)


def test_nan_within_the_posterior_is_an_error():
    with pytest.raises(bi.SpecError, match=r"'y' is undefined .* at x = -"):
        bi.fit(measured(np.sqrt(bi.Parameter("x", bi.Normal(0.5, 1))), 0.3, 1), seed=1)


def test_impossible_data_are_an_error():
    with pytest.raises(bi.SpecError, match=r"impossible.*'events'.*negative"):
        bi.fit(counting(3, -5.0, bi.Uniform(0, 1)), seed=1)


@pytest.mark.parametrize(
    "attempt",
    [
        lambda fit: fit["x"],
        lambda fit: fit[3],
        lambda fit: fit["s"].upper_limit(95),
        lambda fit: fit["s"].interval(kind="hdi"),
        lambda fit: fit["s"].probability(),
        lambda fit: fit[np.log(fit.model.parameters["s"] - 10)].median,
        lambda fit: bi.fit(fit.model, seed=-1),
        lambda fit: bi.fit(fit.model, ess=0),
        lambda fit: bi.odds(fit, fit, prior_odds=0),
    ],
)
def test_bad_requests(search, attempt):
    with pytest.raises(bi.SpecError):
        attempt(search)


def test_verdict(search):
    assert str(search).splitlines()[2:4] == ["  s   14 +5 -4", "  b   3.9 ± 0.6"]
    assert "Converged" in str(search)


def test_progress_bar_only_on_request(capsys):
    bi.fit(sideband(), seed=1)
    assert capsys.readouterr() == ("", "")
    bi.fit(sideband(), seed=1, progress=True)
    assert "searching" in capsys.readouterr().err


def test_ctrl_c_raises(search):
    timer = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        bi.fit(sideband(), seed=1, ess=1_000_000)
    assert bi.fit(sideband(), seed=1)["s"].median == search["s"].median


def test_a_fit_survives_pickling(search):
    other = search.with_priors(s=bi.Exponential(10))
    assert pickle.loads(pickle.dumps(other))["s"].median == other["s"].median


def test_sizes_beyond_floating_point_are_refused():
    for size in 1e160, 1e-200:
        with pytest.raises(bi.SpecError, match="other units"):
            bi.propagate(bi.Parameter("x", bi.Normal(size, size / 10)))
