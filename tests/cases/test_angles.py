"""An angle gives the same answer wherever its cut is put."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import ONE_SIGMA, Grid, assert_close
from scipy import special, stats

import bayesinf as bi
from bayesinf.spec.circles import circle_of

TURN = 2 * np.pi


def peaked(centre, kappa, lower=-np.pi, period=TURN, second=1e-9, shape=()):
    """A von Mises likelihood, and perhaps a second harmonic. All of one shape share their code."""
    phi = bi.Parameter("phi", bi.Angle(lower, period), shape)
    # The factors differ from 1 and from each other, so that the graph never changes.
    x = (phi - centre) * (TURN / period * (1 + 1e-12))
    return bi.Model(bi.Likelihood("data", kappa * np.cos(x) + second * np.cos(2 * x)))


def assert_same_angle(found, exact, scale, period=TURN):
    assert_close(found, exact + period * np.rint((found - exact) / period), scale=scale)


@pytest.fixture(scope="module")
def on_the_cut():
    return bi.fit(peaked(np.pi, 25.0), seed=1)


@pytest.mark.parametrize(
    ("centre", "kappa", "lower", "period"),
    [
        (np.pi, 25.0, -np.pi, TURN),
        (np.pi, 25.0, 0.1, TURN),
        (3.0, 0.7, -np.pi, TURN),
        (360.0, 25.0, 0.0, 360.0),
        # These lie on the cut with which the search begins.
        (-0.381966 * TURN, 1e6, -np.pi, TURN),
        (-0.381966 * TURN, 1.5, -2.0, TURN),
    ],
)
def test_one_peak_is_that_of_von_mises(centre, kappa, lower, period):
    fit = bi.fit(peaked(centre, kappa, lower, period), seed=2)
    x = np.linspace(-1, 1, 20_001) * min(np.pi, 9 / np.sqrt(kappa))
    exact = Grid.of_log(x * period / TURN, kappa * np.cos(x))
    found, sigma, half = fit["phi"], exact.moments()[1], exact.summary()[2]
    for value in found.median, found.mean, found.mode:
        assert_same_angle(value, centre, 2 * sigma, period)
        assert lower <= value <= lower + period
    assert_close(found.std, sigma)
    for kind in "central", "shortest":
        start, end = found.interval(kind=kind)
        assert_same_angle(start, centre - half, 2 * sigma, period)
        assert_close(end, start + 2 * half, 4 * start.mc_error, 2 * sigma)
        assert lower <= start <= lower + period
    assert_same_angle(found.upper_limit(), centre + exact.quantile(0.95), 2 * sigma, period)
    assert_close(found.probability(above=centre - half, below=centre + half), ONE_SIGMA)
    assert_close(found.probability(above=centre + half, below=centre - half), 1 - ONE_SIGMA)
    assert_close(fit.evidence().log, kappa + np.log(special.i0e(kappa)), 1e-6, scale=1)
    assert lower <= found.draws.min() < found.draws.max() <= lower + period


def test_two_peaks_keep_their_weights_and_their_regions():
    x = np.linspace(-np.pi / 2, 3 * np.pi / 2, 20_001)
    exact = Grid.of_log(x + np.pi, 0.4 * np.cos(x) + 9 * np.cos(2 * x))
    fits = [bi.fit(peaked(np.pi, 0.4, lower, second=9.0), seed=3) for lower in (-np.pi, 0.0, 1.0)]
    for fit in fits:
        found = fit["phi"]
        share = found.probability(above=np.pi / 2, below=-np.pi / 2)
        assert_close(share, np.interp(1.5 * np.pi, exact.x, exact.cdf))
        middles = [np.cos((start + end) / 2) for start, end in found.regions(0.9)]
        assert sorted(middles) == pytest.approx([-1, 1], abs=1e-3)
        assert_same_angle(found.mode, np.pi, 1)
        assert_same_angle(found.median, fits[0]["phi"].median, 1)
        assert "several peaks" in str(fit)


def test_a_flat_posterior_has_a_width_but_no_place():
    found = bi.fit(peaked(1.0, 1e-8, 0.0, 360.0), seed=4)["phi"]
    assert_close(found.std, 360 / np.sqrt(12))
    assert found.interval() == pytest.approx((57.1, 302.9), abs=2)
    assert min(found.median.mc_error, found.mean.mc_error) > 45
    assert_close(found.probability(above=350, below=26), 0.1)


def test_an_array_of_angles_all_round_the_circle():
    centres = np.append(np.linspace(-np.pi, np.pi, 14), -0.381966 * TURN)
    phi = (model := peaked(centres, 30.0, shape=15)).parameters["phi"]
    fit, half = bi.fit(model, seed=5), stats.vonmises(30).ppf((1 + ONE_SIGMA) / 2)
    assert_same_angle(fit["phi"].median, centres, 2 * half)
    assert_same_angle(fit["phi"].interval()[0], centres - half, 2 * half)
    assert_same_angle(fit[phi[0] - phi[13]].median, 0, 2 * half)
    assert np.diag(fit.covariance()) == pytest.approx(stats.vonmises(30).var(), rel=0.2)
    assert_close(fit.evidence().log, 15 * np.log(special.i0(30)), scale=1)


def test_measurements_of_an_angle_among_dozens_of_sources():
    """The sources add up to one shift of 0.1, which is common to both values."""
    phi = bi.Parameter("phi", bi.Angle())
    shift = bi.Parameter("sources", bi.Normal(0, 1), 36).sum() / 60
    model = bi.Model(bi.Measurements("phase", [3.1, -3.1], errors=0.1, expected=phi + shift))
    fit, sigma = bi.fit(model, seed=6), np.sqrt(0.015)
    assert_same_angle(fit["phi"].median, np.pi, sigma)
    assert_close(fit["phi"].std, sigma)
    assert np.abs(fit.residuals("phase")["pull"]).max() < 0.6
    assert 0.2 < fit.goodness_of_fit().p_value < 0.8


def test_a_measured_angle_stays_one_through_changes_of_the_model():
    average = bi.average([359.0, 3.0], 2.0).with_priors(mean=bi.Angle(0, 360))
    exact = stats.norm.logpdf([-2, 2], 0, 2).sum()
    assert bi.log_density(average, {"mean": 361}) == pytest.approx(exact - np.log(360))
    assert bi.log_density(average.fix(mean=1), {}) == pytest.approx(exact)
    assert bi.log_density(average.fix(mean=1).with_data(values=[-1, 3]), {}) == pytest.approx(exact)


def test_tables_text_and_figures_wrap(on_the_cut, tmp_path):
    on_the_cut.save(tmp_path / "fit.nc")
    fit, phi = bi.load(tmp_path / "fit.nc"), on_the_cut.model.parameters["phi"]
    assert fit["phi"].interval() == on_the_cut["phi"].interval()
    assert "3.14 ± 0.20" in str(fit)
    assert "limit" not in str(fit)
    assert r"3.14 \pm 0.20" in fit["phi"].latex()
    ends = fit.summary().loc["phi", ["lower", "upper"]].tolist()
    assert ends == pytest.approx(fit["phi"].interval())
    assert fit[np.rad2deg(phi)].std == pytest.approx(np.rad2deg(fit["phi"].std))
    assert np.ptp(fit["phi"].plot(kind="shortest").axes[0].get_xlim()) < 2
    laplace = fit.laplace()
    assert abs(laplace.mode["phi"]) == pytest.approx(np.pi, abs=1e-4)
    assert laplace.covariance.iloc[0, 0] == pytest.approx(1 / 25, rel=1e-3)


def test_a_far_tail_lies_past_the_cut(on_the_cut):
    exact = 2 * stats.vonmises(25).sf(1.1)
    found = on_the_cut["phi"].probability(above=-np.pi + 1.1, below=np.pi - 1.1)
    assert_close(found, exact, scale=2 * exact)
    doubled = on_the_cut[2 * on_the_cut.model.parameters["phi"]].quantile(1 - exact / 2)
    assert_same_angle(doubled, 2 * (np.pi + 1.1), 0.4, 2 * TURN)


def test_a_posterior_is_the_prior_of_the_next_angle(on_the_cut):
    prior = on_the_cut["phi"].as_prior()
    x = np.array([-3.1, -2.5, 2.5, 3.1, 3.5])
    assert prior.pdf(x) == pytest.approx(stats.vonmises(25, np.pi).pdf(x), rel=0.01)
    fit = bi.fit(peaked(-2.9, 25.0).with_priors(phi=prior), seed=7)
    assert_same_angle(fit["phi"].median, (-np.pi - 2.9) / 2, 0.15)
    assert fit.pulls().loc["phi", "pull"] == pytest.approx(0.12 / 0.202, abs=0.03)
    assert_same_angle(fit.with_priors(phi=bi.Angle(0))["phi"].median, -2.9, 0.2)


def test_toys_and_coverage_on_the_cut():
    phi = bi.Parameter("phi", bi.Angle())
    model = bi.Model(bi.Measurements("phase", 3.1, errors=0.2, expected=phi))
    expected = bi.asimov(model, bi.fit(model, seed=8)).observations["phase"].data
    assert expected == pytest.approx(3.1, abs=0.02)
    with ThreadPoolExecutor(1) as pool:
        table = bi.coverage(model, "phi", [-np.pi], level=0.9, n=20, seed=8, executor=pool)
    assert table["coverage"].iloc[0] > 0.9 - 4 * np.sqrt(0.9 * 0.1 / 20)


def test_a_profile_takes_an_angle_as_a_nuisance():
    x, phi = bi.Parameter("x", bi.Flat()), bi.Parameter("phi", bi.Angle())
    model = bi.Model(
        bi.Measurements("y", [-1, 0], errors=0.1, expected=[x * np.cos(phi), np.sin(phi)])
    )
    model = model.with_priors(x=bi.Flat(0))
    assert bi.frequentist.profile(model, "x").best == pytest.approx(1, abs=1e-3)
    with pytest.raises(bi.SpecError, match="is an angle"):
        bi.frequentist.profile(model, "phi")


@given(st.floats(-400, 400), st.floats(0.1, 400), st.floats(-9, 9).filter(lambda k: abs(k) > 0.1))
def test_an_expression_has_the_period_by_which_a_turn_moves_it(lower, period, factor):
    a, b = (bi.Parameter(name, bi.Angle(lower, period)) for name in "ab")
    other = bi.Parameter("other", bi.Flat())
    assert circle_of(factor * (a - b) + other).period == pytest.approx(abs(factor) * period)
    assert circle_of(np.stack([a, b])[1] / factor).period == pytest.approx(period / abs(factor))
    assert not any(circle_of(e) for e in (np.cos(a), a * other, a * b, factor / a, a % period))


@pytest.mark.parametrize("arguments", [(0, 0), (0, -1), (np.inf, 1), ([0, 1], 1)])
def test_a_circle_needs_two_numbers(arguments):
    with pytest.raises(bi.SpecError, match="Angle"):
        bi.Angle(*arguments)
