"""A weighted sum of distributions as a prior."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import assert_close
from scipy import stats

import bayesinf as bi

TWO = 0.3 * bi.Normal(-2, 0.5) + 0.7 * bi.Normal(3, 1)


def measured(prior, value=1.0, error=2.0):
    x = bi.Parameter("x", prior)
    return bi.Model(bi.Measurements("y", value, errors=error, expected=x))


def normals(weights, means, sigmas):
    return sum(w * bi.Normal(m, s) for w, m, s in zip(weights, means, sigmas, strict=True))


@given(st.floats(0.01, 9), st.floats(0.01, 9), st.floats(-5, 5))
def test_it_is_normalised_whatever_the_weights_add_up_to(a, b, x):
    prior, parts = (
        a * bi.Normal(1, 2) + b * bi.Gamma(2, 3),
        (stats.norm(1, 2), stats.gamma(2, 0, 1 / 3)),
    )
    assert prior.pdf(x) == pytest.approx(np.average([p.pdf(x) for p in parts], weights=[a, b]))
    assert prior.cdf(x) == pytest.approx(np.average([p.cdf(x) for p in parts], weights=[a, b]))


def test_draws_and_toys_follow_it():
    def cdf(x):
        return 0.3 * stats.norm.cdf(x, -2, 0.5) + 0.7 * stats.norm.cdf(x, 3, 1)

    assert stats.kstest(TWO.draw(2000, seed=1), cdf).pvalue > 1e-3
    model = measured(TWO, error=1e-3)
    toys = [float(bi.simulate(model, {}, seed).observations["y"].data) for seed in range(60)]
    assert stats.kstest(toys, cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("weights", "means", "sigmas", "value", "error"),
    [
        ([0.3, 0.5, 0.2], [-2, 3, 4], [0.5, 1.1, 2], 1.0, 2.0),
        # Far apart, narrow, and one of them too light to show in a table of quantiles.
        ([0.6, 0.399, 0.001], [-900, 17, 640], [1e-3, 2e-3, 1e-4], 700.0, 200.0),
        # A spike on a slab, and another on its flank.
        ([0.2, 0.79, 0.01], [0.1, 0.2, 2.5], [1e-4, 1.5, 1e-5], 2.0, 1.1),
    ],
)
def test_every_part_is_found_and_weighed(weights, means, sigmas, value, error):
    fit = bi.fit(measured(normals(weights, means, sigmas), value, error), seed=1)
    weights, means, sigmas = map(np.array, (weights, means, sigmas))
    masses = weights * stats.norm.pdf(value, means, np.hypot(sigmas, error))
    widths = (sigmas**-2 + error**-2) ** -0.5
    parts = stats.norm(widths**2 * (means / sigmas**2 + value / error**2), widths)
    assert_close(fit.evidence().log, np.log(masses.sum()), scale=1)
    for low, high in zip(means - 3 * sigmas, means + 3 * sigmas, strict=True):
        exact = masses @ (parts.cdf(high) - parts.cdf(low)) / masses.sum()
        assert_close(fit["x"].probability(above=low, below=high), exact, scale=np.sqrt(exact))


def test_as_a_new_prior_with_bounded_parts_and_saved(tmp_path):
    prior = 0.5 * bi.LogNormal(3, 1.001) + 0.5 * bi.Uniform(-2, -1)
    bi.fit(measured(bi.Normal(0, 5)), seed=1).with_priors(x=prior).save(tmp_path / "fit.nc")
    fit, noise = bi.load(tmp_path / "fit.nc"), stats.norm(1, 2)
    masses = 0.5 * np.array([noise.pdf(3), noise.cdf(-1) - noise.cdf(-2)])
    assert_close(fit.evidence().log, np.log(masses.sum()), 1e-5, scale=1)
    assert_close(fit["x"].probability(above=0), masses[0] / masses.sum(), 1e-5)


def test_a_weight_may_be_a_parameter_and_may_vanish():
    f, far = bi.Parameter("f", bi.Uniform(0, 1)), bi.Parameter("far", bi.Normal(5, 1))
    model = measured(f * bi.Normal(far, 1) + (1 - f) * bi.Normal(0, 1))
    prior = 0.2 * stats.norm.pdf(-4) + 0.8 * stats.norm.pdf(1)
    exact = np.log(prior * stats.norm.pdf(0) * stats.norm.pdf(0, 0, 2))
    assert bi.log_density(model, {"f": 0.2, "far": 5, "x": 1}) == pytest.approx(exact)
    assert list(model.fix(f=0).parameters) == ["x"]
    assert isinstance(model.parameters["x"].prior.cdf(1.0), bi.Expression)


def test_pymc_has_the_same_density():
    logp = bi.to_pymc(measured(TWO)).compile_logp(mode="FAST_COMPILE")
    assert logp({"x": 0.5}) == pytest.approx(np.log(TWO.pdf(0.5) * stats.norm.pdf(1, 0.5, 2)))


@pytest.mark.parametrize(
    ("prior", "advice"),
    [
        (0.5 * bi.Normal(0, 1) + 0.5 * bi.Flat(), "improper"),
        (2 * bi.Normal(0, 1) - bi.Normal(0, 2), "negative"),
        (0 * bi.Normal(0, 1), "positive"),
        (bi.Parameter("n", bi.Flat(0)) * bi.Normal(0, 1), "leave out the yield"),
    ],
)
def test_refusals(prior, advice):
    with pytest.raises(bi.SpecError, match=advice):
        bi.Parameter("x", prior)
