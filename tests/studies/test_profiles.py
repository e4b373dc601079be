"""The profile likelihood and CLs, against closed forms and SciPy."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import bayesinf as bi
from bayesinf.frequentist import cls_limit, profile

S = bi.Parameter("s", bi.Flat(0))
SIGMAS = np.arange(-2, 3)


def count(n, prior):
    return bi.Model(bi.Counts("n", n, S + bi.Parameter("b", prior)))


def least(function, lower, upper):
    options = {"xatol": 1e-10}
    return optimize.minimize_scalar(function, bounds=(lower, upper), options=options)


def rise_of(n, penalty):
    """-2 ln L of s, above its least, for a background whose measurement has this -ln L."""

    def depth(s):
        return 2 * least(lambda b: special.kl_div(n, s + b) + penalty(b), 1e-12, 200).fun

    lowest = min(least(depth, 0, 100).fun, depth(0))
    return lambda s: depth(s) - lowest


@pytest.mark.parametrize(
    ("prior", "penalty", "best"),
    [
        (bi.Sideband(40, 0.1), lambda b: special.kl_div(40, b / 0.1), 13),
        (bi.Gamma(1, 2), lambda b: 2 * b, 17),  # Its best background lies on the bound.
        (bi.LogNormal(4, 2), lambda b: np.log2(b / 4) ** 2 / 2, 13),  # There is no 1 / b.
    ],
    ids=["sideband", "no counts", "lognormal"],
)
def test_priors_are_measurements_with_no_jacobian(prior, penalty, best):
    found, rise = profile(count(17, prior), "s"), rise_of(17, penalty)
    assert found.best == pytest.approx(best, abs=0.01)
    assert [rise(end) for end in found.interval()] == pytest.approx([1, 1], abs=2e-3)
    assert rise(found.interval(0.95)[1]) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=4e-3)
    assert found.significance == pytest.approx(np.sqrt(rise(0)), abs=1e-3)


def test_a_deficit_lies_on_the_bound_and_has_no_significance():
    found = profile(count(1, bi.Sideband(40, 0.1)), S)
    assert (found.best, found.interval()[0], found.significance) == (0, 0, 0)
    assert str(found).startswith("s = 0, from 0 to")
    values, rises = found.plot().axes[0].lines[0].get_data()
    rise = rise_of(1, lambda b: special.kl_div(40, b / 0.1))
    assert rises == pytest.approx([rise(s) for s in values], abs=1e-3)
    assert rises[-1] == pytest.approx(9, abs=0.01)


def test_cls_recentres_a_sideband_on_the_background_only_fit():
    def sideband(m):
        return lambda b: special.kl_div(m, b / 0.5)

    b = (9 + 6) / (1 + 1 / 0.5)
    data, asimov = rise_of(9, sideband(6)), rise_of(b, sideband(b / 0.5))
    found = cls_limit(count(9, bi.Sideband(6, 0.5)), "s", 0.9)
    q, a = np.sqrt(data(found.observed)), np.sqrt(asimov(found.observed))
    assert stats.norm.sf(q) / stats.norm.cdf(a - q) == pytest.approx(0.1, rel=2e-3)
    a = np.sqrt([asimov(limit) for limit in found.expected[SIGMAS]])
    assert list(stats.norm.sf(a - SIGMAS) / stats.norm.cdf(SIGMAS)) == pytest.approx(
        [0.1] * 5, 2e-3
    )
    assert bi.plot_limits(found.expected, found.observed).axes[0].get_ylabel().startswith("90 %")


def offsets(values, unit=1.0):
    """A fit would integrate these sources out, and change the coordinates of the two."""
    expected = S + bi.Offset("a", [unit, 0]) + bi.Offset("b", [0, unit])
    readings = bi.Measurements("x", unit * np.array(values), errors=unit, expected=expected)
    return bi.Model(readings, correlations={("a", "b"): 0.5})


@pytest.mark.parametrize(("mean", "unit"), [(3, 1.0), (-1, 1e-39)])
def test_a_normal_measurement_has_its_closed_form_at_any_scale(mean, unit):
    model, sigma = offsets([mean - 1, mean + 1], unit), np.sqrt(1.25)
    found = profile(model.with_priors(s=bi.Flat()), "s")
    assert np.divide(found.interval(), unit) == pytest.approx([mean - sigma, mean + sigma], 1e-3)
    # The Asimov data have no excess, and for a normal CLs is the credible limit.
    limit = cls_limit(model.with_priors(s=bi.Uniform(0, 2 * unit)), "s")
    exact = mean - sigma * stats.norm.ppf(0.05 * stats.norm.cdf(mean / sigma))
    assert limit.observed / unit == pytest.approx(exact, rel=1e-3)
    assert limit.expected[0] / unit == pytest.approx(1.95996 * sigma, rel=1e-3)


def test_a_correlated_source_can_be_profiled():
    design = np.array([[1, 1, 0], [1, 0, 1]])
    precision = design.T @ design
    precision = precision + np.pad(np.linalg.inv([[1, 0.5], [0.5, 1]]), (1, 0))
    best, sigma = np.linalg.solve(precision, design.T @ [9, 12])[1], np.linalg.inv(precision)[1, 1]
    found = profile(offsets([9, 12]), "a")
    assert found.interval() == pytest.approx(best + np.sqrt(sigma) * np.array([-1, 1]), abs=1e-3)


def test_the_best_mode_changes_along_the_profile():
    """Of the two signs of t, one serves small values of s and the other large ones."""
    t, s = bi.Parameter("t", bi.Normal(0.5, 3)), bi.Parameter("s", bi.Flat())
    readings = bi.Measurements("x", [4, 0], errors=[0.1, 0.3], expected=np.stack([t**2, s - t]))
    model = bi.Model(readings)

    def depth(s):
        def of(t):
            return ((t**2 - 4) / 0.1) ** 2 + ((s - t) / 0.3) ** 2 + ((t - 0.5) / 3) ** 2

        return min(least(of, -3, 0).fun, least(of, 0, 3).fun)

    found = profile(model, "s")
    lower, upper = found.interval()
    assert lower < -2 < found.best == pytest.approx(2, abs=1e-3)
    assert [depth(lower), depth(upper)] == pytest.approx([depth(found.best) + 1] * 2, abs=2e-3)


def test_true_x_are_maximised_and_not_integrated_out():
    x, y = np.array([0, 1, 2, 3.0]), np.array([1.2, 2.5, 5.4, 6.6])
    slope, intercept = (bi.Parameter(name, bi.Flat()) for name in ("slope", "intercept"))

    def line(**more):
        curve = bi.Curve(
            "c", x, y, lambda x: intercept + slope * x, y_errors=0.3, x_errors=0.4, **more
        )
        return bi.Model(curve)

    def chi2(m):
        return np.var(y - m * x) * len(x) / (0.3**2 + (0.4 * m) ** 2)

    found, best = profile(line(true_x=bi.Flat()), "slope"), least(chi2, 0, 5)
    assert found.best == pytest.approx(best.x, abs=1e-3)
    assert [chi2(m) for m in found.interval()] == pytest.approx([best.fun + 1] * 2, abs=2e-3)
    with pytest.raises(bi.SpecError, match=r"true_x=bi\.Flat"):
        profile(line(), "slope")


@pytest.mark.parametrize(
    ("call", "prior", "changes", "message"),
    [
        (profile, bi.LogUniform(1, 10), {}, "'b'.*neither normal"),
        (profile, bi.Discrete({1: 0.5, 2: 0.5}), {}, "'b'.*neither normal"),
        (profile, bi.Gamma(0.5, 1), {}, "shape below 1"),
        (profile, bi.Normal(3, bi.Parameter("width", bi.Uniform(0, 1))), {}, "fitted"),
        (cls_limit, bi.Gamma(5, 1), {"s": bi.Normal(0, 1)}, r"bi\.Flat\(0\)"),
        (cls_limit, bi.Gamma(5, 1), {"s": bi.Uniform(1, 9)}, r"bi\.Flat\(0\)"),
    ],
)
def test_what_is_no_likelihood_is_refused(call, prior, changes, message):
    with pytest.raises(bi.SpecError, match=message):
        call(count(5, prior).with_priors(changes), "s")


@pytest.mark.parametrize(("b", "error"), [(2, 2), (0.5, 1), (3, 1.8)])
def test_an_empty_bin_presses_its_expectation_to_zero(b, error):
    def depth(s):
        background = max(b - error**2, -s)
        return 2 * (s + background) + ((background - b) / error) ** 2

    found = profile(count(0, bi.Normal(b, error)), "s")
    assert (found.best, found.significance) == (0, 0)
    assert depth(found.interval()[1]) - depth(0) == pytest.approx(1, abs=2e-3)
    assert cls_limit(count(0, bi.Normal(b, error)), "s").observed > found.interval()[1]


def test_an_excess_beside_an_empty_bin():
    n, signal = np.array([0, 9, 15]), np.array([0.5, 2, 1])
    background, shifts = np.array([0.2, 6, 22]), np.array([0.4, 1, 4])
    pulls = np.linspace(-5, 5, 10_001)

    def depth(s):
        means = s * signal + background + shifts * pulls[:, None]
        return (2 * special.kl_div(n, means).sum(1) + pulls**2).min()

    model = bi.Model(bi.Counts("n", n, S * signal + background + bi.Offset("x", shifts)))
    found, least = profile(model, "s"), min(map(depth, np.arange(0, 2, 0.01)))
    assert found.significance == pytest.approx(np.sqrt(depth(0) - least), abs=5e-3)
    assert depth(found.interval()[1]) - least == pytest.approx(1, abs=5e-3)


def test_a_signal_with_no_background():
    model = bi.Model(bi.Counts("n", 3, S))
    assert profile(model, "s").significance == np.inf
    with pytest.raises(bi.SpecError, match="add a background"):
        cls_limit(model, "s")


def test_asimov_bands_of_several_models_are_near_the_exact_ones():
    models = {b: bi.Model(bi.Counts("n", b, S + b)) for b in (25, 100)}
    bands = bi.expected_limits(models, "s", method="asimov", seed=1)
    for (b, band), tolerance in zip(bands.items(), (0.07, 0.04), strict=True):
        n = stats.poisson.ppf(stats.norm.cdf(SIGMAS), b)
        exact = stats.gamma.isf(0.05 * stats.gamma.sf(b, n + 1), n + 1) - b
        assert list(band) == pytest.approx(exact, rel=tolerance)
        assert "approximate" in str(band)
    assert bi.plot_limits(bands).axes[0].get_xlim() == (25, 100)
    with pytest.raises(bi.SpecError, match="about 3; leave the method out"):
        bi.expected_limits(bi.Model(bi.Counts("n", 3, S + 3)), "s", method="asimov")


@pytest.mark.parametrize("truth", [{"s": 0}, {"s": 0, "b": 1000}], ids=["drawn", "given"])
def test_the_asimov_band_is_as_wide_as_the_truth_makes_the_toys(truth):
    model = count(1000, bi.Normal(1000, 100))
    band = bi.expected_limits(model, "s", truth, method="asimov", seed=1)
    sigma = np.sqrt(1000 + 100**2)
    excess = np.array(SIGMAS) * (np.sqrt(1000) if "b" in truth else sigma)
    exact = excess - sigma * stats.norm.ppf(0.05 * stats.norm.cdf(excess / sigma))
    assert list(band) == pytest.approx(exact, rel=0.05)


def test_the_asimov_band_is_not_widened_by_an_uncertain_efficiency():
    model = bi.Model(bi.Counts("n", 100, S * bi.Normalisation("e", factor=1.6) + 100))
    band = bi.expected_limits(model, "s", method="asimov", seed=1)
    pulls, grid = np.linspace(-6, 6, 121)[:, None], np.arange(0.1, 1500, 0.2)
    for found, n in zip(band, stats.poisson.ppf(stats.norm.cdf(SIGMAS), 100), strict=True):
        density = (stats.norm.pdf(pulls) * stats.poisson.pmf(n, grid * 1.6**pulls + 100)).sum(0)
        exact = np.interp(0.95, np.cumsum(density) / density.sum(), grid + 0.1)
        assert found == pytest.approx(exact, rel=0.04)
