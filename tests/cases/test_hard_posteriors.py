"""Posteriors whose shape is hard for a sampler, each against a closed form or quadrature."""

import numpy as np
import pytest
from oracles import Grid, assert_close
from scipy import special, stats

import bayesinf as bi

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def assert_matches(fit, name, grid):
    """The median, both 95 % limits, the mean and the evidence."""
    for level in 0.05, 0.5, 0.95:
        assert_close(fit[name].quantile(level), grid.quantile(level))
    assert_close(fit[name].mean, grid.moments()[0])
    assert_close(fit.evidence().log, grid.log_integral, 1e-6, scale=1)


@pytest.mark.parametrize(
    "errors",
    [ERRORS, ERRORS / 100, ERRORS * np.tile([1, 0.003], 4)],
    ids=["weak", "strong", "mixed"],
)
def test_funnel(errors):
    mu, tau = bi.Parameter("mu", bi.Normal(0, 20)), bi.Parameter("tau", bi.Uniform(0, 100))
    each = bi.Parameter("each", bi.Normal(mu, tau), 8)
    fit = bi.fit(bi.Model(bi.Measurements("y", EFFECTS, errors=errors, expected=each)), seed=1)
    t = np.linspace(0, 100, 4001)
    laws = (stats.multivariate_normal(cov=400 + np.diag(errors**2 + x**2)) for x in t)
    grid = Grid.of_log(t, np.array([law.logpdf(EFFECTS) for law in laws]) - np.log(100))
    assert_matches(fit, "tau", grid)
    assert fit["tau"].upper_limit().mc_error < 0.02 * grid.quantile(0.95)


@pytest.mark.parametrize("precision", [1e-3, 1e-6])
@pytest.mark.parametrize(
    ("prior", "law"),
    [(bi.Beta(12, 8), stats.beta(12, 8)), (bi.Uniform(0, 1), stats.uniform())],
    ids=["known", "unknown"],
)
def test_ridge_of_a_product(prior, law, precision):
    sigma, efficiency = bi.Parameter("sigma", bi.Uniform(0, 50)), bi.Parameter("efficiency", prior)
    rate = bi.Measurements("rate", 3.0, errors=3 * precision, expected=sigma * efficiency)
    fit = bi.fit(bi.Model(rate), seed=1)
    s = np.linspace(3, 50, 40_001)[1:]
    # Smearing by the error matters only at the edge where the efficiency is 1, to second order.
    density = law.pdf(3 / s) / s / 50
    grid = Grid.of_log(np.append(3, s), np.log(np.append(density[0], density)))
    assert_matches(fit, "sigma", grid)
    assert fit["sigma"].upper_limit().mc_error < 0.005 * grid.quantile(0.95)


def test_cauchy_tail():
    mean = bi.Parameter("mean", bi.Flat())
    point = bi.Measurements("y", 5.0, errors=bi.ErrorOnError(2.0, dof=1), expected=mean)
    found = bi.fit(bi.Model(point), seed=1)["mean"]
    for level in 0.001, 0.05, 0.5, 0.95, 0.999:
        assert_close(found.quantile(level), stats.cauchy(5, 2).ppf(level))
    with pytest.raises(bi.ImproperError):
        _ = found.mean


@pytest.mark.parametrize("sigmas", [5, 1000])
def test_pressed_against_a_bound(sigmas):
    mass = bi.Parameter("mass", bi.Uniform(0, 100))
    fit = bi.fit(bi.Model(bi.Measurements("y", -sigmas, errors=1.0, expected=mass)), seed=1)
    m = np.linspace(0, 40 / sigmas, 40_001)
    assert_matches(fit, "mass", Grid.of_log(m, stats.norm.logpdf(m, -sigmas) - np.log(100)))


def test_weakly_constrained_mixture():
    x = np.random.default_rng(1).normal(size=30)
    share, place = bi.Parameter("share", bi.Uniform(0, 1)), bi.Parameter("place", bi.Normal(0, 3))
    spectrum = share * bi.Normal(place, 1) + (1 - share) * bi.Normal(0, 1)
    fit = bi.fit(bi.Model(bi.Events("x", x, spectrum, extended=False)), seed=1)
    # The likelihood is a polynomial in the share, for which Gauss-Legendre is exact.
    f, weights = special.roots_sh_legendre(16)
    m = np.linspace(-20, 20, 4001)
    moved = stats.norm.pdf(x, m[:, None, None])
    likelihood = (f[:, None] * moved + (1 - f[:, None]) * stats.norm.pdf(x)).prod(-1) @ weights
    assert_matches(fit, "place", Grid.of_log(m, np.log(likelihood) + stats.norm.logpdf(m, 0, 3)))


def test_likelihood_a_million_times_narrower_than_its_prior():
    mass, rate = bi.Parameter("mass", bi.Uniform(0, 1e3)), bi.Parameter("rate", bi.Normal(0, 1e3))
    values = np.array([411.0, 437.0])
    expected = mass + rate * np.array([0, 1])
    fit = bi.fit(bi.Model(bi.Measurements("y", values, errors=1e-3, expected=expected)), seed=1)
    m = 411 + np.linspace(-0.01, 0.01, 4001)
    heights = stats.norm.logpdf(411, m, 1e-3) + stats.norm.logpdf(437, m, np.hypot(1e3, 1e-3))
    assert_matches(fit, "mass", Grid.of_log(m, heights - np.log(1e3)))


def test_tail_of_the_spread_of_a_few_precise_values():
    y, errors = np.array([9.8, 12.3, -4.0, -2.9]), np.array([0.29, 0.25, 0.15, 0.34])
    tau = bi.Parameter("tau", bi.LogUniform(0.07, 32))
    each = bi.Parameter("each", bi.Normal(2.4, tau), 4)
    fit = bi.fit(bi.Model(bi.Measurements("y", y, errors=errors, expected=each)), seed=1)
    t = np.linspace(0.07, 32, 4001)
    heights = stats.norm.logpdf(y, 2.4, np.hypot(t[:, None], errors)).sum(1)
    assert_matches(fit, "tau", Grid.of_log(t, heights - np.log(t * np.log(32 / 0.07))))


def test_bennett5():
    """NIST's function and certified values, with simulated data. It is linear in the scale."""
    x, sigma = np.linspace(7.447, 12.27, 154), 1.863e-3
    y = np.random.default_rng(1).normal(-2523.5 * (46.737 + x) ** (-1 / 0.93218), sigma)
    scale, shift, root = (
        bi.Parameter(name, bi.Uniform(*ends))
        for name, ends in {"scale": (-25e3, -150), "shift": (4.5, 500), "root": (0.08, 9)}.items()
    )
    curve = bi.Curve("y", x, y, lambda x: scale * (shift + x) ** (-1 / root), y_errors=sigma)
    fit = bi.fit(bi.Model(curve), seed=1)
    shifts, heights = np.linspace(39, 55, 321), []
    for b in shifts:
        roots = -1 / np.polyfit(np.log(b + x), np.log(-y), 1)[0] + np.linspace(-2e-3, 2e-3, 81)
        shapes = (b + x) ** (-1 / roots[:, None])
        norms = np.square(shapes).sum(1)
        best = stats.norm.logpdf(y, (shapes @ y / norms)[:, None] * shapes, sigma).sum(1)
        heights.append(special.logsumexp(best + 0.5 * np.log(2 * np.pi * sigma**2 / norms)))
    cell = 5e-5 / (24_850 * 495.5 * 8.92)
    assert_matches(fit, "shift", Grid.of_log(shifts, np.array(heights) + np.log(cell)))


def two_branches(error):
    sigma, coupling = bi.Parameter("sigma", bi.Uniform(0, 50)), bi.Parameter("g", bi.Normal(0.2, 1))
    rate = bi.Measurements("rate", 3.0, errors=error, expected=sigma * coupling**2)
    g = np.linspace(-8, 8, 32_000)
    likelihood = stats.norm.logcdf(50 * g**2, 3, error) - np.log(50 * g**2)
    return bi.Model(rate), Grid.of_log(g, likelihood + stats.norm.logpdf(g, 0.2))


@pytest.mark.parametrize("error", [0.1, 0.01])
def test_both_branches_of_a_ridge_count(error):
    model, grid = two_branches(error)
    assert_matches(bi.fit(model, seed=1), "g", grid)


def test_a_ring_is_not_taken_for_its_upper_half():
    x, y = bi.Parameter("x", bi.Normal(0, 1)), bi.Parameter("y", bi.Normal(0.5, 1))
    fit = bi.fit(bi.Model(bi.Measurements("r2", 1.0, errors=0.05, expected=x**2 + y**2)), seed=1)
    r, angle = np.linspace(0.7, 1.3, 601), (np.arange(1000)[:, None] + 0.5) * np.pi / 500
    prior = stats.norm.pdf(r * np.cos(angle)) * stats.norm.pdf(r * np.sin(angle), 0.5)
    masses = (r * prior * stats.norm.pdf(r**2, 1, 0.05)).sum(1)
    assert_close(fit["y"].probability(above=0), masses[:500].sum() / masses.sum())


def test_jumps_of_a_histogram_prior():
    edges, contents = np.arange(6.0), np.array([1.0, 8, 3, 4, 1])
    mean = bi.Parameter("mean", bi.Histogram(edges, contents))
    fit = bi.fit(bi.Model(bi.Measurements("y", 1.2, errors=1.0, expected=mean)), seed=1)
    masses = contents / contents.sum() * np.diff(stats.norm.cdf(edges, 1.2))
    assert_close(fit.evidence().log, np.log(masses.sum()), scale=1)
    assert_close(fit["mean"].probability(below=2), masses[:2].sum() / masses.sum())
