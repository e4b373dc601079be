import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import bayesinf as bi

FAMILIES = [
    (bi.Normal, (1, 2), stats.norm(1, 2)),
    (bi.LogNormal, (2, 1.5), stats.lognorm(np.log(1.5), scale=2)),
    (bi.Exponential, (3,), stats.expon(scale=3)),
    (bi.Gamma, (2.5, 4), stats.gamma(2.5, scale=0.25)),
    (bi.Gamma, (0.5, 1), stats.gamma(0.5)),
    (bi.Sideband, (40, 0.095), stats.gamma(41, scale=0.095)),
    (bi.Beta, (2, 5), stats.beta(2, 5)),
    (bi.StudentT, (3, 1, 2), stats.t(3, 1, 2)),
    (bi.Cauchy, (1, 2), stats.cauchy(1, 2)),
]
BOUNDED = [
    (bi.Uniform(-1, 3), stats.uniform(-1, 4)),
    (bi.Flat(2, 3), stats.uniform(2, 1)),
    (bi.LogUniform(0.1, 50), stats.loguniform(0.1, 50)),
    (bi.PowerLaw(-2.7, lower=10), stats.pareto(1.7, scale=10)),
    (bi.PowerLaw(2, upper=5), stats.powerlaw(3, scale=5)),
    (bi.PowerLaw(-3, 1, 4), stats.truncpareto(2, 4)),
]


@pytest.mark.parametrize(("ours", "theirs"), [(f(*a), s) for f, a, s in FAMILIES] + BOUNDED)
def test_agrees_with_scipy(ours, theirs):
    x = np.append(theirs.ppf(np.linspace(0.001, 0.999, 21)), [-1e3, 1e3])
    np.testing.assert_allclose(ours.pdf(x), theirs.pdf(x), rtol=1e-10)
    np.testing.assert_allclose(ours.cdf(x), theirs.cdf(x), rtol=1e-9)
    assert stats.kstest(ours.draw(4000, seed=0), theirs.cdf).pvalue > 0.001


@given(
    st.sampled_from(FAMILIES),
    st.floats(0.01, 0.9),
    st.floats(0.05, 0.95),
    st.sampled_from([0, 1, 2]),
)
def test_truncation_renormalises(family, start, share, sides):
    kind, arguments, theirs = family
    low, high = (start, 0)[sides == 0], (start + share * (1 - start), 1)[sides == 1]
    ours = kind(*arguments, lower=theirs.ppf(low), upper=theirs.ppf(high))
    levels = np.array([0.1, 0.5, 0.9])
    x = theirs.ppf(low + (high - low) * levels)
    np.testing.assert_allclose(ours.pdf(x), theirs.pdf(x) / (high - low), rtol=1e-8)
    np.testing.assert_allclose(ours.cdf(x), levels, rtol=1e-8)
    np.testing.assert_allclose(ours.quantile(levels), x, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    ("far", "lower", "upper"),
    [(bi.Normal(0, 1, lower=50, upper=51), 50, 51), (bi.Exponential(1, lower=2000), 2000, 2060)],
)
def test_truncation_far_in_a_tail(far, lower, upper):
    assert integrate.quad(far.pdf, lower, upper)[0] == pytest.approx(1)
    assert stats.kstest(far.draw(2000, seed=0), far.cdf).pvalue > 0.001


def test_gamma_of_huge_shape_keeps_its_digits():
    sigma = 2e11**-0.5
    z = np.linspace(-3, 3, 13)
    np.testing.assert_allclose(
        bi.Gamma(2e11, 2e11).pdf(1 + sigma * z) * sigma, stats.norm.pdf(z), rtol=2e-4
    )


def test_vectors_agree_with_scipy():
    covariance = [[2, 0.5], [0.5, 1]]
    normal, simplex = bi.MultivariateNormal([1, 2], covariance), bi.Dirichlet([1, 2, 3])
    assert normal.pdf([0.3, 1]) == pytest.approx(
        stats.multivariate_normal([1, 2], covariance).pdf([0.3, 1])
    )
    assert simplex.pdf([0.2, 0.3, 0.5]) == pytest.approx(
        stats.dirichlet([1, 2, 3]).pdf([0.2, 0.3, 0.5])
    )
    assert simplex.pdf([0.2, 0.3, 0.6]) == 0
    assert stats.kstest(normal.draw(4000, seed=0).sum(1), stats.norm(3, 2).cdf).pvalue > 0.001
    assert stats.kstest(simplex.draw(4000, seed=0)[:, 0], stats.beta(1, 5).cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: bi.Normal(0, -1), "sigma is -1"),
        (lambda: bi.Normal([0, np.nan], 1), "mean at index 1 is missing"),
        (lambda: bi.Normal([0, 1], [1, 1, 1]), "do not match"),
        (lambda: bi.Uniform(3, 1), "lower is 3"),
        (lambda: bi.Uniform(0, np.inf), "bi.Flat"),
        (lambda: bi.LogNormal(1, 0.2), "give 1.2"),
        (lambda: bi.LogUniform(-1, 1), "negative"),
        (lambda: bi.Gamma(1, 1, upper=-1), "upper end"),
        (lambda: bi.Sideband(-1, 1), "counts is -1"),
        (lambda: bi.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "eigenvalue is -1"),
        (lambda: bi.MultivariateNormal([0, 0], [[1, 0.2], [0.1, 1]]), "symmetric"),
        (lambda: bi.Normal(bi.Parameter("m", bi.Flat()), 1).draw(1), "needs numbers"),
        (lambda: bi.Parameter("x", 3), "must be a distribution"),
        (lambda: bi.Parameter("x", bi.Normal([0, 1], 1), shape=3), "shape"),
        (lambda: bi.Normalisation("lumi", 1.05), "factor="),
        (lambda: bi.Normalisation("lumi", up=0.1), "both up= and down="),
        (lambda: bi.Normalisation("lumi", up=0.1, down=-1), "exceed -1"),
        (lambda: bi.Offset("jes", [1, np.nan]), "'jes': shifts at index 1"),
    ],
)
def test_nonsense_is_refused(attempt, message):
    with pytest.raises(bi.SpecError, match=message):
        attempt()


def test_improper_distributions_cannot_be_drawn():
    with pytest.raises(bi.ImproperError, match="improper"):
        bi.LogUniform(1).draw(3)
