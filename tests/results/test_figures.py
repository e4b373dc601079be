"""What a figure shows is read back from its artists, and set beside the known answer."""

import io

import hist
import matplotlib as mpl
import matplotlib.pyplot as plt
import mplhep
import numpy as np
import pandas as pd
import pytest
from oracles import ONE_SIGMA
from scipy import special, stats
from specs import counting, measured, shipped, sideband

import bayesinf as bi


@pytest.fixture(scope="module")
def search():
    return bi.fit(shipped("multichannel_search")["model"], seed=1)


def texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def extent(patch):
    x = patch.get_paths()[0].vertices[:, 0]
    return x.min(), x.max()


def test_marginal_shows_the_posterior_its_prior_and_its_limit():
    fit = bi.fit(counting(3, prior=bi.Exponential(4)), seed=1)
    (ax,) = fit["s"].plot(kind="upper").axes
    posterior, prior = (line.get_data() for line in ax.lines)
    exact = stats.gamma(4, scale=0.8)
    assert posterior[1] == pytest.approx(exact.pdf(posterior[0]), abs=0.01 * posterior[1].max())
    assert prior[1] == pytest.approx(stats.expon(scale=4).pdf(prior[0]))
    assert extent(ax.collections[0])[1] == fit["s"].upper_limit()
    assert texts(ax) == ["Posterior", f"95 % limit: < {exact.ppf(0.95):.2f}", "Prior"]


def test_the_gap_between_two_peaks_stays_empty():
    a = bi.Parameter("a", bi.Flat())
    (ax,) = bi.fit(measured(a * a, [4.0], 0.3), seed=1)["a"].plot(kind="shortest").axes
    x, y = ax.lines[0].get_data()
    assert len(ax.collections) == 2
    assert y[np.abs(x) < 1.6].max() < 0.002 * y.max()
    assert np.trapezoid(y, x) == pytest.approx(1, abs=0.03)


def test_a_prior_across_decades_gets_a_logarithmic_axis():
    (ax,) = bi.LogUniform(1e-3, 1e3).plot().axes
    assert ax.get_xscale() == "log"
    assert ax.lines[0].get_ydata() == pytest.approx(1 / np.log(1e6))
    assert bi.Exponential(3).plot().axes[0].get_xscale() == "linear"


@pytest.mark.parametrize(
    "distribution",
    [bi.Flat(), bi.Flat(upper=0), bi.LogUniform(), bi.Beta(0.5, 0.5), bi.Cauchy(1e-39, 1e-41),
     bi.Discrete([1, 5]), bi.Histogram([0, 1, 3], [1, 4]), bi.MaxEnt((0, 5), mean=1)],
    ids=str,
)  # fmt: skip
def test_distributions_plot_their_density(distribution):
    (ax,) = distribution.plot().axes
    x, y = ax.lines[0].get_data()
    assert y == pytest.approx(distribution.pdf(x) * (x if ax.get_xscale() == "log" else 1))


@pytest.mark.parametrize("correlation", [0, 0.9999])
def test_corner_contours_are_those_of_a_normal(correlation):
    covariance = 1e-80 * np.array([[1, correlation], [correlation, 1]])
    v = bi.Parameter("v", bi.Flat(), 2)
    figure = bi.fit(measured(v, [0, 0], bi.Covariance(covariance)), seed=1).plot_corner()
    inner = figure.axes[1].collections[0].get_paths()[1].vertices
    radii = np.sqrt((inner @ np.linalg.inv(covariance) * inner).sum(1))
    assert radii == pytest.approx(stats.chi(2).ppf(ONE_SIGMA), rel=0.08)
    assert figure.axes[1].get_xlabel() == "v[0] [10⁻⁴⁰]"


def test_corner_contours_follow_a_skewed_posterior():
    mu, sigma = bi.Parameter("mu", bi.Flat()), bi.Parameter("sigma", bi.LogUniform())
    fit = bi.fit(measured(mu, [-1, -1, 1, 1], sigma), seed=1)
    outer = fit.plot_corner(["mu", "sigma"]).axes[1].collections[0].get_paths()[0].vertices
    rng = np.random.default_rng(1)
    drawn = 2 / np.sqrt(rng.chisquare(3, 200_000))

    def log_density(mu, sigma):
        return -5 * np.log(sigma) - 2 * (1 + mu**2) / sigma**2

    level = np.quantile(log_density(rng.normal(0, drawn / 2), drawn), 0.05)
    along = np.linspace(0.1, 10, 10_000)
    lowest, highest = along[log_density(0, along) > level][[0, -1]]
    assert (outer[:, 1].min(), outer[:, 1].max()) == pytest.approx((lowest, highest), rel=0.15)


def test_band_of_a_line_is_that_of_least_squares():
    a, b = bi.Parameter("a", bi.Flat()), bi.Parameter("b", bi.Flat())
    x, y = np.array([3.0, 0, 1, 2, 5]), np.array([6.6, 1.2, 2.8, 5.3, 11.2])
    fit = bi.fit(bi.Model(bi.Curve("line", x, y, lambda x: a + b * x, y_errors=0.3)), seed=1)
    above, below = fit.plot(xlabel="t [s]").axes
    best, covariance = np.polyfit(x, y, 1, w=np.full(5, 1 / 0.3), cov="unscaled")
    at, edge = above.collections[1].get_paths()[0].vertices.T
    sigma = np.sqrt((np.vander(at, 2) @ covariance * np.vander(at, 2)).sum(1))
    # A quantile at one sigma, from at least 1,000 effective draws, is good to 0.05 sigma.
    assert np.abs(edge - np.polyval(best, at)) / sigma == pytest.approx(1, abs=4 * 0.05)
    pulls = (y - np.polyval(best, x)) / 0.3
    assert below.lines[1].get_ydata() == pytest.approx(pulls, abs=4 * 0.04)
    assert below.get_xlabel() == "t [s]"


@pytest.mark.parametrize(
    ("name", "shown"),
    [("coin", [0.3]), ("loaded_die", [4, 6, 7, 9, 14, 20]), ("normalisation", [8, 8.5]),
     ("template_fit", [118, 87, 61, 52, 39, 27])],
)  # fmt: skip
def test_each_kind_of_observation_shows_its_data(name, shown):
    above, below = bi.fit(shipped(name)["model"], seed=1).plot().axes
    assert list(above.containers[0].lines[0].get_ydata()) == shown
    assert len(below.lines[1].get_ydata()) == len(shown)


def test_events_are_binned_where_they_are():
    mean = bi.Parameter("mean", bi.Flat())
    values = np.random.default_rng(1).normal(80369, 13, 400)
    fit = bi.fit(bi.Model(bi.Events("mass", values, bi.Normal(mean, 13))), seed=1)
    above, _ = fit.plot(bins=10).axes
    x, counts = above.containers[0].lines[0].get_data()
    assert (len(x), counts.sum()) == (10, 400)
    assert np.ptp(x) < np.ptp(values)
    at, curve = above.lines[0].get_data()
    exact = 400 * (x[1] - x[0]) * stats.norm(values.mean(), 13).pdf(at)
    assert curve == pytest.approx(exact, abs=0.01 * exact.max())


def test_limits_are_arrows_and_uneven_bins_are_scaled():
    m = bi.Parameter("m", bi.Uniform(0, 50))
    errors = bi.Asymmetric(2, 1)
    limited = bi.Measurements("y", [5, 9], errors=errors, expected=m, upper_limits=[0, 1])
    fit = bi.fit(bi.Model(limited, bi.Counts("n", [5, 12], m * np.array([1, 2]))), seed=1)
    above = fit.plot("y").axes[0]
    assert texts(above)[:2] == ["Data", "Upper limit"]
    assert list(above.containers[0].lines[2][0].get_segments()[0][:, 1]) == [4, 7]
    above = fit.plot("n", bins=[0, 1, 3]).axes[0]
    assert list(above.containers[0].lines[0].get_ydata()) == [5, 6]


def test_bars_are_the_quoted_ones_and_a_scatter_has_outer_bars_and_a_band():
    values, errors = np.array([9.0, 10.5, 11.0, 9.5]), 0.3
    fit = bi.fit(bi.average(values, errors, scatter=0.4), seed=1)
    above, below = fit.plot().axes
    for bars, size in zip(above.containers, (0.3, 0.5), strict=True):
        ends = np.array(bars.lines[2][0].get_segments())[:, :, 1]
        assert ends == pytest.approx(values[:, None] + [-size, size])
    # The mean has a sigma of 0.25. A quantile from 2,000 draws is good to 0.035 sigma.
    reach = np.hypot(0.25, 0.4)
    for line, side in zip(above.lines[1:3], (-1, 1), strict=True):
        assert line.get_ydata() == pytest.approx(10 + side * reach, abs=4 * 0.035 * reach)
    assert below.lines[1].get_ydata() == pytest.approx((values - 10) / 0.5, abs=4 * 0.015)


def test_a_plane_has_a_panel_for_each_predictor_with_the_others_held_still():
    a, x = bi.Parameter("a", bi.Flat()), {"M": np.array([0.0, 1, 3]), "j": np.array([5.0, 2, 4])}
    y, errors = np.array([-4.0, 1.2, 2.8]), {"y_errors": 0.2, "x_errors": {"j": bi.AtLeast(0.1)}}
    curve = bi.Curve("p", x, y, lambda M, j: a + 2 * M - j, **errors, true_x=bi.Uniform(0, 9))
    fit = bi.fit(bi.Model(curve), seed=1)
    along_m, below, along_j, _ = fit.plot().axes
    assert (below.get_xlabel(), along_m.get_ylabel()) == ("M", "y at j = 4")
    assert list(along_m.containers[0].lines[0].get_ydata()) == pytest.approx(y + x["j"] - 4)
    assert list(along_j.containers[0].lines[0].get_ydata()) == pytest.approx(y - 2 * (x["M"] - 1))
    assert (along_m.containers[0].has_xerr, along_j.containers[0].has_xerr) == (False, True)
    assert np.polyfit(*along_j.lines[0].get_data(), 1)[0] == pytest.approx(-1)
    assert fit.plot(x="j", ax=plt.subplots()[1]).axes[1].get_xlabel() == "j"
    with pytest.raises(bi.SpecError, match="Choose it by its name"):
        fit.plot(ax=plt.subplots()[1])


def test_the_pull_of_a_count_is_that_of_its_poisson_tail():
    counts, means = np.array([3, 0, 0, 1, 10_300, 900]), np.array([0.1, 0.1, 6, 1.2, 1e4, 1])
    fit = bi.fit(bi.Model(bi.Counts("n", counts, means)) + counting(3), seed=1)
    up, down = stats.norm.isf(stats.poisson.sf(counts - 1, means)), stats.norm.ppf(np.exp(-6))
    # The last tail is below the smallest float; its logarithm is that of its first term, nearly.
    far = -special.ndtri_exp(stats.poisson.logpmf(900, 1))
    exact = [up[0], 0, down, 0, up[4], far]
    assert list(fit.residuals("n").pull) == pytest.approx(exact, rel=1e-3)
    assert fit.plot("n").axes[1].lines[1].get_ydata() == pytest.approx(exact, rel=1e-3)


def test_counts_in_two_dimensions_are_maps_on_their_own_edges():
    histogram = hist.Hist.new.Reg(3, 0, 6, name="mass").Var([1, 2, 5], name="time").Double()
    histogram[...] = counts = np.array([[1, 2], [3, 4], [5, 21]])
    fit = bi.fit(bi.Model(bi.Counts("n", histogram, bi.Parameter("s", bi.Flat(0)))), seed=1)
    data, fitted, pulls = (ax.collections[0] for ax in fit.plot().axes[:3])
    assert data.get_array().T.tolist() == counts.tolist()
    assert data.get_coordinates()[:, 0, 1].tolist() == [1, 2, 5]
    assert (data.axes.get_xlabel(), data.axes.get_ylabel()) == ("mass", "time")
    mean = fitted.get_array()[0, 0]
    assert mean == pytest.approx(stats.gamma(37, scale=1 / 6).median(), abs=4 * 0.03)
    assert pulls.get_array()[1, 2] == pytest.approx(stats.norm.isf(stats.poisson.sf(20, mean)))
    assert len(fit.plot(x=np.arange(6)).axes) == 2


@pytest.mark.parametrize("order", [1, -1])
def test_a_long_spectrum_is_merged_into_fewer_bins(order):
    x, counts = np.arange(10.0)[::order], np.array([1, 0, 2, 1, 9, 8, 7, 9, 1, 2])[::order]
    fit = bi.fit(bi.Model(bi.Counts("n", counts, 2.0, x=x)) + counting(3), seed=1)
    above, below = fit.plot("n", bins=3).axes
    # The last bin is half as wide, so its count is doubled.
    assert above.containers[0].lines[0].get_xydata().tolist() == [[1.5, 4], [5.5, 33], [8.5, 6]]
    assert (above.get_ylabel(), set(above.lines[0].get_ydata())) == ("Counts / 4", {8})
    tails = stats.poisson.cdf(4, 8), 1 - stats.poisson.sf(32, 8), stats.poisson.cdf(3, 4)
    assert below.lines[1].get_ydata() == pytest.approx(stats.norm.ppf(tails), rel=1e-5)


def test_pulls_and_budget_show_their_tables(search):
    (ax,) = search.plot_pulls().axes
    assert [label.get_text() for label in ax.get_yticklabels()] == list(search.pulls().index)
    assert list(ax.containers[0].lines[0].get_xdata()) == list(search.pulls()["pull"])
    (ax,) = search.plot_error_budget("mu", most=2).axes
    *parts, total = (bar.get_width() for bar in ax.patches)
    assert [label.get_text() for label in ax.get_yticklabels()][2] == "4 others"
    assert np.linalg.norm(parts) == pytest.approx(total, rel=0.01)
    assert ax.get_xlabel() == "Error on signal strength"


def test_limit_bands_are_sorted_by_mass_with_their_observed_limits():
    band = pd.Series([1.0, 2, 3, 4, 5], range(-2, 3))
    (ax,) = bi.plot_limits({200: 2 * band, 100: band}, {100: 2.5, 200: 7}).axes
    assert [line.get_xydata().tolist() for line in ax.lines] == [
        [[100, 3], [200, 6]],
        [[100, 2.5], [200, 7]],
    ]


def test_studies_label_their_own_figures():
    model = shipped("sideband_search")["model"]
    band = bi.expected_limits(model, "s", n=20, seed=1)
    assert bi.plot_limits(band, 21.7).axes[0].get_ylabel() == "95 % upper limit on s [events]"
    table = bi.coverage(model, "s", [5], n=10, level=0.9, seed=1)
    (ax,) = bi.plot_coverage(table).axes
    assert (ax.get_xlabel(), texts(ax)[-1]) == ("True s [events]", "Nominal, 90 %")


def test_diagram_is_the_network_of_errors_on_both_axes():
    from bayesinf.spec.network import network

    _, arrows = network(shipped("errors_on_both_axes")["model"])
    mean, y = ("line", "expected"), ("line", "data")
    assert {pair for pair, kind in arrows.items() if kind == "functional"} == {
        (name, mean) for name in ("intercept", "slope", "line.true_x")
    }
    assert {pair for pair, kind in arrows.items() if kind == "probabilistic"} == {
        ("line.x_mean", "line.true_x"),
        ("line.x_width", "line.true_x"),
        ("line.true_x", ("line", "x")),
        (mean, y),
        ("scatter", y),
    }


def test_diagram_of_a_large_model_stays_small():
    mu = bi.Parameter("mu", bi.Flat(0))
    channels = [bi.Counts(f"c{i}", 5, mu + 5 * bi.Normalisation(f"n{i}", 0.1)) for i in range(300)]
    words = [text.get_text() for text in bi.Model(*channels, poi="mu").diagram().axes[0].texts]
    assert {"mu\nFlat(0)", "295 other observations"} <= set(words)
    assert len(words) < 50


@pytest.mark.parametrize("style", ["default", mplhep.style.CMS], ids=["default", "CMS"])
def test_figures_follow_the_style_and_leave_it_alone(search, style):
    with plt.style.context(style):
        before = dict(mpl.rcParams)
        figures = [
            search["mu"].plot(),
            search.plot(),
            search.plot_corner(["mu", "lumi"]),
            search.plot_priors("mu", [bi.Exponential(2)]),
            search.plot_pulls(),
            search.plot_error_budget("mu"),
            search.model.diagram(),
        ]
        for figure in figures:
            figure.savefig(io.BytesIO(), format="svg")
        assert dict(mpl.rcParams) == before
        assert tuple(figures[0].get_size_inches()) == tuple(before["figure.figsize"])
        line = figures[0].axes[0].lines[0]
        assert line.get_color() == before["axes.prop_cycle"].by_key()["color"][0]


def test_single_panels_draw_on_the_users_axes(search):
    figure, axes = plt.subplots(2, 2)
    assert search["mu"].plot(ax=axes[0, 0], label="new") is figure
    assert bi.Exponential(1).plot(ax=axes[0, 0], label="old") is figure
    assert search.plot("ee", ax=axes[0, 1]) is search.plot_pulls(ax=axes[1, 0]) is figure
    assert {"new", "old"} <= set(texts(axes[0, 0]))
    assert plt.get_fignums() == [figure.number]


def test_bad_requests_name_their_cause(search):
    for call, message in [
        (lambda: search.plot("tau"), "no observation 'tau'"),
        (lambda: search.plot(ax=plt.gca()), "ax= takes one observation"),
        (lambda: search.plot("ee", bins=5), "3 rising edges"),
        (lambda: search["mu"].plot(ax=3), "must be one matplotlib Axes"),
        (lambda: search["mu"].plot(kind="hdi"), "kind is 'hdi'"),
        (lambda: search.plot_corner([]), "1 to 12"),
        (lambda: bi.fit(sideband().fix(b=3), seed=1).plot_pulls(), "no source"),
        (lambda: bi.plot_limits([1, 2]), "expected_limits"),
        (lambda: bi.plot_coverage([1, 2]), "bi.coverage"),
        (lambda: bi.Normal([0, 1], 1).plot(), "of a vector"),
    ]:
        with pytest.raises(bi.SpecError, match=message):
            call()


@pytest.mark.parametrize("width", [50, 0.1])
def test_a_strong_or_narrow_peak_is_drawn_in_range(width):
    rng, s = np.random.default_rng(0), bi.Parameter("s", bi.Uniform(0, 5000))
    events = np.append(rng.normal(3097, width, 2000), rng.uniform(2000, 4000, 200))
    spectrum = s * bi.Normal(3097, width) + 200 * bi.Uniform(2000, 4000)
    fit = bi.fit(bi.Model(bi.Events("e", events, spectrum, range=(2000, 4000))), seed=1)
    above = fit.plot(bins=100).axes[0]
    x, curve = above.lines[0].get_data()
    assert np.trapezoid(curve, x) / 20 == pytest.approx(2200, rel=0.02)
    assert above.get_ylim()[1] < 100 * above.containers[0].lines[0].get_ydata().max()


def test_a_curves_band_holds_the_shifts_that_its_pulls_hold():
    a, b, x = bi.Parameter("a", bi.Flat()), bi.Parameter("b", bi.Flat()), np.arange(10.0)
    shift = bi.Offset("o", 0.1 * x**2)
    curve = bi.Curve("l", x, x + 0.1 * x**2, lambda x: a + b * x + shift, y_errors=0.2)
    line = bi.fit(bi.Model(curve), seed=1).plot().axes[0].lines[0]
    assert np.interp(x, *line.get_data()) == pytest.approx(curve.y, abs=0.05)


def test_derived_quantities_across_decades_and_with_point_masses():
    x = bi.Parameter("x", bi.Normal(0, 1))
    (ax,) = bi.propagate(np.exp(10 * x), seed=1).plot().axes
    at, height = ax.lines[0].get_data()
    assert height == pytest.approx(stats.norm(0, 10).pdf(np.log(at)), abs=4e-4)
    (ax,) = bi.propagate(np.clip(x, -1, 1), seed=1).plot().axes
    assert texts(ax)[1:] == ["probability 0.159 at -1", "probability 0.159 at 1"]


def test_a_narrow_peak_of_a_distribution_is_not_missed():
    table = bi.Tabulated([0, 1, 1.001, 1.002, 10], [1, 1, 3000, 1, 1])
    for distribution, peak in (table, 1.001), (bi.StudentT(0.5, 0, 1), 0):
        heights = distribution.plot().axes[0].lines[0].get_ydata()
        assert heights.max() == pytest.approx(distribution.pdf(peak), rel=1e-3)


def test_two_fits_share_their_axes_and_a_vector_shows_limits():
    v = bi.Parameter("v", bi.Uniform(0, 30), 2)
    fit, (figure, ax) = bi.fit(bi.Model(bi.Counts("n", [0, 3], v)), seed=1), plt.subplots()
    for each in fit, fit.refit(fit.model.fix(v=2)):
        each.plot(ax=ax, x=[10, 20])
    assert (len(figure.axes), texts(ax)[-1]) == (2, "Fit 2")
    limits = fit["v"].plot(kind="upper").axes[0].lines[0].get_ydata()
    assert list(limits) == list(fit["v"].upper_limit())
