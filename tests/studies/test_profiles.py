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


def test_a_maximum_against_a_wall_is_refused_with_a_remedy_that_works():
    with pytest.raises(bi.SpecError, match=r"wall.*'n'.*lower=0"):
        profile(count(0, bi.Normal(1, 2)), "s")
    found = profile(count(0, bi.Normal(1, 2, lower=0)), "s")
    assert found.interval() == pytest.approx((0, 0.5), abs=1e-3)


def test_a_signal_with_no_background():
    model = bi.Model(bi.Counts("n", 3, S))
    assert profile(model, "s").significance == np.inf
    with pytest.raises(bi.SpecError, match="add a background"):
        cls_limit(model, "s")


def test_asimov_bands_of_several_models_are_near_the_exact_ones():
    models = {b: bi.Model(bi.Counts("n", b, S + b)) for b in (25, 100)}
    bands = bi.expected_limits(models, "s", method="asimov", seed=1)
    for (b, band), tolerance in zip(bands.items(), (0.11, 0.05), strict=True):
        n = stats.poisson.ppf(stats.norm.cdf(SIGMAS), b)
        exact = stats.gamma.isf(0.05 * stats.gamma.sf(b, n + 1), n + 1) - b
        assert list(band) == pytest.approx(exact, rel=tolerance)
        assert "approximate" in str(band)
    assert bi.plot_limits(bands).axes[0].get_xlim() == (25, 100)
    with pytest.raises(bi.SpecError, match="about 3; leave the method out"):
        bi.expected_limits(bi.Model(bi.Counts("n", 3, S + 3)), "s", method="asimov")
