"""Evidences, odds and priors whose answers are known."""

import math

import numpy as np
import pandas as pd
import pytest
from oracles import (
    DB,
    Grid,
    assert_close,
    assert_summary,
    linear_gaussian,
    rms_pull,
    sideband_likelihood,
    sideband_search,
)
from scipy import integrate, special, stats
from specs import counting, measured, shipped, sideband

import bayesinf as bi


def test_split_of_the_odds():
    odds = bi.odds(sideband(), sideband().fix(s=0), prior_odds=0.1, seed=1)
    assert odds.prior_db == pytest.approx(-10)
    assert odds.likelihood_db == pytest.approx(45.40, abs=5e-3)
    b = np.linspace(3, 7, 400_001)  # The best background with no signal; with one, it is 3.8.
    null = (stats.poisson.logpmf(17, b) + 40 * np.log(b / 3.8) - (b - 3.8) / 0.095).max()
    best = DB * (stats.poisson.logpmf(17, 17) - null)
    assert_close(odds.occam_db, sideband_search(17, 40, 0.095, 50)[1] - best, 1e-4)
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
    found = bi.fit(measured(intercept + slope * x, table[:, 1], tau**-0.5), seed=1).evidence()
    assert_close(found.log, published, 5e-6)
    assert found.db.mc_error < 0.01


def test_bump_in_an_unknown_bin():
    spec = shipped("bump_hunt")
    fit = bi.fit(spec["model"], seed=1)
    odds = bi.odds(fit, spec["null"])
    assert_close(odds.db, 12.78, 5e-3)
    assert_close(fit["bin"].probabilities[10], 0.988, 5e-4)
    assert sum(fit["bin"].probabilities.values()) == pytest.approx(1)
    assert fit["bin"].mode == fit["bin"].median == 10
    assert_close(bi.odds(spec["model"].fix(bin=10), spec["null"], seed=1).db, 25.74, 5e-3)
    counts = np.array(spec["counts"])
    best = stats.poisson.logpmf(counts, np.where(counts == 45, 45, (counts.sum() - 45) / 19)).sum()
    assert odds.likelihood_db == pytest.approx(
        DB * (best - stats.poisson.logpmf(counts, counts.mean()).sum()), abs=1e-3
    )


def test_mirror_solutions_are_weighed():
    fit = bi.fit(measured(bi.Parameter("theta", bi.Normal(1, 3)) ** 2, 4, 0.1), seed=1)
    theta = fit["theta"]
    assert_close(theta.probability(above=0), 0.609, 5e-4)
    assert np.mean(fit.to_arviz().posterior["theta"].values > 0) == pytest.approx(
        0.609, abs=4 * 0.5 / 4000**0.5
    )
    (a, b), (c, d) = theta.regions(0.95)
    assert (a, b, c, d) == pytest.approx((-2.047, -1.951, 1.949, 2.05), abs=0.003)
    assert "several peaks" in str(fit)


def test_mirror_solutions_in_many_dimensions():
    others = bi.Parameter("others", bi.Normal(0, 1), 20)
    model = measured(bi.Parameter("theta", bi.Normal(1, 3)) ** 2, 4, 0.1)
    fit = bi.fit(model + bi.Measurements("z", np.ones(20), errors=1, expected=others), seed=1)
    x = np.linspace(-3, 3, 60_001)
    grid = Grid(x, stats.norm.pdf(x, 1, 3) * stats.norm.pdf(4, x**2, 0.1))
    assert_close(fit["theta"].probability(below=0), np.interp(0, x, grid.cdf))
    assert_close(fit.evidence().log, np.log(grid.integral) + 20 * stats.norm.logpdf(1, 0, 2**0.5))


def test_ten_narrow_modes():
    rng = np.random.default_rng(0)
    centres, widths = rng.uniform(-9, 9, (10, 2)), rng.uniform(0.01, 0.05, 10)
    weights = np.arange(1, 11) / 55
    x = bi.Parameter("x", bi.Uniform(-10, 10), 2)
    logs = -0.5 * np.sum((x - centres) ** 2, axis=1) / widths**2 + np.log(
        weights / (2 * np.pi * widths**2)
    )
    model = bi.Model(
        bi.Likelihood("peaks", np.max(logs) + np.log(np.sum(np.exp(logs - np.max(logs)))))
    )
    for seed in range(20):
        fit = bi.fit(model, seed=seed)
        found = fit[np.sum((x - centres) ** 2, axis=1) < 0.3**2].mean
        assert np.abs(found - weights).max() < 0.02
        assert abs(fit.evidence().db + DB * np.log(400)) < 0.1


def test_period_and_phase():
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(0, 60, 14))
    y = rng.normal(np.sin(2 * np.pi * t / 3.1 + 0.1), 0.7)
    frequency, phase = (
        bi.Parameter("f", bi.Uniform(0.05, 1)),
        bi.Parameter("phase", bi.Uniform(0, 2 * np.pi)),
    )
    fit = bi.fit(measured(np.sin(2 * np.pi * frequency * t + phase), y, 0.7), seed=1)
    f, phases = np.linspace(0.05, 1, 8001), np.arange(64) * 2 * np.pi / 64
    likelihood = stats.norm.pdf(
        y, np.sin(2 * np.pi * f[:, None, None] * t + phases[:, None]), 0.7
    ).prod(2)
    grid = Grid(f, likelihood.mean(1))
    assert_close(fit.evidence().log, np.log(grid.integral / 0.95))
    assert_close(fit["f"].probability(below=0.4), np.interp(0.4, f, grid.cdf))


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


def test_wider_prior_is_refitted():
    wider = bi.fit(counting(0, 0, bi.Uniform(0, 1)), seed=1).with_priors(s=bi.Uniform(0, 20))
    assert wider.method == "refitted"
    assert_close(wider["s"].upper_limit(0.9), np.log(10))


@pytest.mark.parametrize(
    ("before", "after"),
    [(bi.Uniform(0, 5), bi.Uniform(-5, 5)), (bi.Normal(2, 0.2), bi.Normal(0, 30))],
)
def test_mode_that_the_old_prior_hid_is_found(before, after):
    fit = bi.fit(measured(bi.Parameter("x", before) ** 2, 4, 0.1), seed=1).with_priors(x=after)
    assert fit.method == "refitted"
    assert_close(fit["x"].probability(above=0), 0.5)


def test_priors_are_compared_by_resampling():
    fit = bi.fit(sideband(), seed=1)
    priors = {
        bi.Uniform(0, 100): stats.uniform(0, 100),
        bi.LogUniform(0.1, 50): stats.loguniform(0.1, 50),
        bi.Uniform(0, 1000): stats.uniform(0, 1000),
        bi.Exponential(10): stats.expon(scale=10),
        bi.Normal(10, 4, lower=0): stats.truncnorm(-2.5, np.inf, 10, 4),
    }
    table = fit.compare_priors("s", list(priors))
    assert list(table.method) == ["resampled"] * 5
    for (prior, exact), row in zip(priors.items(), table.itertuples(), strict=True):
        s = np.linspace(exact.support()[0], min(exact.support()[1], 100), 40_001)
        grid, other = (
            Grid(s, exact.pdf(s) * sideband_likelihood(17, 40, 0.095, s)),
            fit.with_priors(s=prior),
        )
        assert_summary(other["s"], *grid.summary())
        assert_close(other.evidence().log, np.log(grid.integral), 1e-6)
        assert row.upper_limit == pytest.approx(grid.quantile(0.95), abs=4 * row.mc_error)
        assert other.model.parameters["s"].prior == prior
    twice = fit.with_priors(s=bi.Exponential(10)).with_priors(b=bi.Normal(4, 0.5, lower=0))
    afresh = bi.fit(twice.model, seed=2, ess=100_000).evidence().log
    assert_close(twice.evidence().log, afresh, 4 * afresh.mc_error)
    assert np.isnan(fit.compare_priors("s", [bi.Flat(0)], of="b").log_evidence.iloc[0])
    with pytest.raises(bi.ImproperError):
        bi.fit(counting(10, 3), seed=1).with_priors(s=bi.LogUniform())


def test_maximum_entropy():
    die = bi.MaxEnt([1, 2, 3, 4, 5, 6], mean=4.5)
    quoted = [0.05435, 0.07877, 0.11416, 0.16545, 0.23977, 0.34749]
    assert list(die.probabilities.values()) == pytest.approx(quoted, abs=6e-6)
    assert die.entropy == pytest.approx(stats.entropy(quoted), abs=1e-5)
    poisson = bi.MaxEnt(list(range(60)), mean=3.2, measure=lambda n: 1 / math.factorial(n))
    np.testing.assert_allclose(
        list(poisson.probabilities.values()), stats.poisson.pmf(range(60), 3.2), rtol=1e-6
    )
    logs = {np.log: special.psi(2.5), (lambda x: x): 2.5}
    for ours, theirs in [
        (bi.MaxEnt((0, np.inf), mean=2e-39), stats.expon(scale=2e-39)),
        (bi.MaxEnt((-np.inf, np.inf), mean=80369, sigma=13), stats.norm(80369, 13)),
        (bi.MaxEnt((0, np.inf), constraints=logs), stats.gamma(2.5)),
        (bi.MaxEnt((1, 9), measure=lambda x: 1 / x), stats.loguniform(1, 9)),
    ]:
        x = theirs.ppf([0.001, 0.3, 0.7, 0.99999])
        np.testing.assert_allclose(ours.pdf(x), theirs.pdf(x), rtol=1e-4)
        np.testing.assert_allclose(ours.cdf(x), theirs.cdf(x), atol=1e-5)
    assert bi.MaxEnt((0, np.inf), mean=2).entropy == pytest.approx(1 + np.log(2))
    fit = bi.fit(counting(3, prior=bi.MaxEnt((0, np.inf), mean=2)), seed=1)
    assert_close(fit["s"].median, stats.gamma(4, scale=1 / 1.5).median())


@pytest.mark.parametrize(
    ("support", "known"),
    [
        ([1, 2, 3], {"mean": 4}),
        ((0, 1), {"mean": 0.5, "sigma": 0.6}),
        ((-np.inf, np.inf), {"mean": 1}),
        ((0, np.inf), {"mean": 1, "sigma": 2}),
        ((0, np.inf), {}),
    ],
)
def test_constraints_that_nothing_can_meet(support, known):
    with pytest.raises(bi.SpecError, match="constraints"):
        bi.MaxEnt(support, **known)


def test_bayes_theorem():
    assert bi.update({"ill": 0.01, "well": 0.99}, {"well": 0.03, "ill": 0.98})[
        "ill"
    ] == pytest.approx(0.248, abs=5e-4)
    assert bi.update({"e": 0.15, "jet": 0.85}, {"e": 0.9, "jet": 0.05})["e"] == pytest.approx(
        0.761, abs=5e-4
    )
    with pytest.raises(bi.SpecError, match="'b'"):
        bi.update({"a": 0.5, "b": 0.5}, {"a": 1})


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


@pytest.mark.parametrize("second", [12, 60])
def test_updating_in_turn_agrees_with_fitting_together(second):
    first = bi.fit(sideband(largest=100), seed=1)
    s = np.linspace(0, 100, 40_001)
    exact = Grid(
        s, sideband_likelihood(17, 40, 0.095, s) * stats.poisson.pmf(second, s + 2)
    ).summary()
    assert_summary(bi.fit(counting(second, 2, first["s"].as_prior()), seed=2)["s"], *exact, 2e-3)
    published = first.likelihood({"s": np.linspace(0, 100, 101)})
    assert_summary(
        bi.fit(counting(second, 2, bi.Uniform(0, 100)) + published, seed=2)["s"], *exact, 2e-3
    )


def test_marginal_likelihood_is_free_of_the_prior():
    s = np.array([0, 5, 14, 30, 70])
    assert_close(
        bi.fit(sideband(), seed=1)["s"].likelihood(s), sideband_likelihood(17, 40, 0.095, s)
    )


def test_joint_likelihood_on_a_grid():
    a, b = bi.Parameter("a", bi.Normal(0, 5)), bi.Parameter("b", bi.Normal(0, 5))
    model = measured(a + b * np.arange(3) + bi.Offset("shift", [1, 0, 2]), [1, 2, 2.5], 0.5)
    grid = {"a": np.linspace(-8, 9, 18), "b": np.linspace(-6, 7, 14)}
    published = bi.fit(model, seed=1).likelihood(grid)
    noise = 0.25 * np.eye(3) + np.outer([1, 0, 2], [1, 0, 2])
    mean, _, log_evidence = linear_gaussian(
        np.vander(np.arange(3), 2, True), [1, 2, 2.5], noise, 25 * np.eye(2)
    )
    fit = bi.fit(bi.Model(published), seed=1)
    assert_close(fit[[a, b]].mean, mean, 1e-4)
    assert_close(fit.evidence().log, log_evidence, 1e-3)
    with pytest.raises(bi.SpecError, match="widen the grid"):
        bi.fit(bi.Model(bi.fit(model, seed=1).likelihood({"a": np.linspace(0, 1, 5)})), seed=1)


def test_laplace():
    approximation = bi.fit(counting(9, 2, bi.Uniform(0, 50)), seed=1).laplace()
    assert approximation.mode["s"] == pytest.approx(7, abs=3e-3)
    assert approximation.covariance.loc["s", "s"] == pytest.approx(9, rel=2e-3)
    assert approximation.log_evidence == pytest.approx(
        np.log(stats.poisson.pmf(9, 9) * np.sqrt(18 * np.pi) / 50), abs=1e-3
    )
    at_bound = bi.fit(counting(0, 2), seed=1).laplace()
    assert at_bound.mode == {"s": 0}
    with pytest.raises(bi.SpecError, match="bound"):
        _ = at_bound.covariance


def test_error_propagation():
    x, y = bi.Parameter("x", bi.Normal(3, 0.4)), bi.Parameter("y", bi.Normal(5, 1))
    product = bi.propagate(x * y, seed=1)
    assert_close(product.std, np.sqrt(9 + 25 * 0.16 + 0.16))
    assert product.linear == pytest.approx((15, np.sqrt(9 + 25 * 0.16)))
    assert_close(
        bi.propagate(x + y, seed=1, correlations={("x", "y"): -0.5}).std, np.sqrt(1.16 - 0.4)
    )


def test_vector_of_discrete_parameters_is_summed_point_by_point():
    y = np.random.default_rng(0).normal(np.arange(200) % 4 == 0, 0.4)
    share = bi.Parameter("share", bi.Uniform(0, 1))
    label = bi.Parameter("label", bi.Discrete([0, 1], [1 - share, share]), 200)
    fit = bi.fit(measured(label, y, 0.4), seed=1)
    f = np.linspace(0, 1, 4001)[:, None]
    ones = f * stats.norm.pdf(y, 1, 0.4)
    both = ones + (1 - f) * stats.norm.pdf(y, 0, 0.4)
    grid = Grid.of_log(f[:, 0], np.log(both).sum(1))
    assert_close(fit.evidence().log, grid.log_integral)
    assert_close(
        fit["label"].probabilities[1],
        integrate.simpson((ones / both).T * grid.density, x=grid.x),
        1e-6,
    )
    with pytest.raises(bi.SpecError, match="10000 combinations"):
        bi.fit(measured(np.cumsum(label), y, 0.4))


def test_discrete_parameters_alone_and_inside_a_prior():
    k, j = (
        bi.Parameter("k", bi.Discrete([1, 2, 4], [0.5, 0.25, 0.25])),
        bi.Parameter("j", bi.Discrete([0, 1])),
    )
    joint = (
        np.array([0.5, 0.25, 0.25])[:, None]
        * 0.5
        * stats.norm.pdf(3, np.add.outer([1, 2, 4], [0, 1]), 2**0.5)
    )
    inside = measured(bi.Parameter("x", bi.Normal(k + j, 1)), 3, 1)
    for model in measured(k + j, 3, 2**0.5), inside:
        fit = bi.fit(model, seed=1)
        assert_close(fit.evidence().log, np.log(joint.sum()))
        assert_close(fit["k"].probabilities[4], joint[2].sum() / joint.sum())
        assert_close(fit[k * j].mean, joint[:, 1] @ [1, 2, 4] / joint.sum())


@pytest.mark.parametrize("second", [1.9, 1.7])
def test_posterior_with_two_modes_as_a_prior(second):
    first = bi.fit(measured(bi.Parameter("x", bi.Normal(1, 3)) ** 2, 4, 0.1), seed=1)
    fit = bi.fit(measured(bi.Parameter("x", first["x"].as_prior()), second, 0.05), seed=1)
    x = np.linspace(1.5, 2.5, 4001)
    grid = Grid(
        x, stats.norm.pdf(x, 1, 3) * stats.norm.pdf(4, x**2, 0.1) * stats.norm.pdf(second, x, 0.05)
    )
    assert_close(fit["x"].mean, grid.moments()[0], 2e-4)


def test_prior_from_draws_is_not_trusted_beyond_them():
    p = bi.Parameter("p", bi.Flat(), 2)
    total = bi.Parameter("total", bi.fit(measured(p, [1, 2], 1), seed=1)[p.sum()].as_prior())
    assert_close(bi.fit(measured(total, 4, 2**0.5), seed=1)["total"].mean, 3.5, 0.01)
    with pytest.raises(bi.SpecError, match="fit the data together"):
        bi.fit(measured(total, 15, 2**0.5), seed=1)


@pytest.mark.parametrize(("n", "background", "start"), [(3, 0, 0), (1, 0, 0), (0, 3, -10)])
def test_published_likelihood_with_zeros_on_a_coarse_grid(n, background, start):
    first = bi.fit(counting(n, background, bi.Uniform(start, 30)), seed=1)
    s = bi.fit(bi.Model(first.likelihood({"s": np.linspace(start, 30, 11)})), seed=1)["s"]
    assert_close(s.quantile([0.05, 0.95]), stats.gamma(n + 1).ppf([0.05, 0.95]) - background, 3e-3)


def test_hierarchy_with_no_spread():
    y = np.array([1, -1, 0.5])
    model = measured(
        bi.Parameter("each", bi.Normal(0, bi.Parameter("spread", bi.Uniform(0, 5))), 3), y, 1
    )
    assert bi.log_density(model.fix(spread=0), {}) == pytest.approx(stats.norm.logpdf(y).sum())
    exact = stats.norm.pdf(y, 0, np.hypot(1, [[0], [1]])).prod(1)
    assert_close(bi.fit(model, seed=1)["spread"].likelihood([0, 1]), exact)


def test_priors_that_pile_up_at_a_bound():
    fit = bi.fit(bi.Model(bi.Trials("t", 5, 5, bi.Parameter("p", bi.Beta(0.05, 0.05)))), seed=1)
    assert_close(fit.evidence().log, stats.betabinom.logpmf(5, 5, 0.05, 0.05))
    r = np.arange(4)
    exact = stats.nbinom.pmf(r, 0.001, 0.001 / 1.001) @ stats.poisson.pmf(3 - r, 2)
    assert_close(
        bi.fit(counting(3, 2, bi.Gamma(0.001, 0.001)), seed=1).evidence().log, np.log(exact)
    )


def test_no_gaussian_approximation_at_a_wall():
    with pytest.raises(bi.SpecError, match="wall"):
        _ = bi.fit(counting(0, 3, bi.Uniform(-10, 10)), seed=1).laplace().covariance
