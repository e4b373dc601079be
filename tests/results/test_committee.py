"""Yields, stacks, impacts, and the printed fit of a search."""

import numpy as np
import pytest
from oracles import assert_close

import bayesinf as bi

SIGNAL, TOP, FAKES = np.array([[1.0, 4, 8, 2], [200, 90, 30, 8], [40, 10, 5, 1]])
DATA, EDGES = np.array([330, 150, 50, 14]), np.array([0, 10, 20, 40, 80])
IDLE = [f"idle {i}" for i in range(6)]


@pytest.fixture(scope="module")
def search():
    mu, k = bi.Parameter("mu", bi.Flat(0)), bi.Parameter("k", bi.Flat(0))
    top = TOP * bi.Normalisation("theory", 0.2)
    for name in IDLE:
        top = top * bi.Normalisation(name, 0.001)
    fakes = k * bi.Template("simulation", FAKES, 0.1 * FAKES)
    region = bi.Counts("SR", DATA, {"signal": mu * SIGNAL, "top": top, "<b>$fakes": fakes})
    control = bi.Counts("CR", 420, {"<b>$fakes": 400 * k})
    return bi.fit(bi.Model(region, control, poi="mu"), seed=1)


def test_yields_after_the_fit_are_the_moments_of_the_processes(search):
    table = search.yields("SR")
    assert list(table.index) == ["signal", "top", "<b>$fakes", "total"]
    assert table["mean"]["signal"] == pytest.approx(SIGNAL.sum() * search["mu"].mean)
    assert table["std"]["signal"] == pytest.approx(SIGNAL.sum() * search["mu"].std)
    assert table["mean"]["total"] == pytest.approx(table["mean"][:-1].sum())
    assert table["std"]["total"] == pytest.approx(DATA.sum() ** 0.5, rel=0.1)
    both = search.yields()["mean"] - table["mean"]
    assert both["<b>$fakes"] == pytest.approx(400 * search["k"].mean)


def test_yields_before_the_fit_follow_the_priors(search):
    table, variance = search.yields("SR", prefit=True), np.log(1.2) ** 2
    assert list(table.loc["signal"][:2]) == [SIGNAL.sum(), 0]
    top = TOP.sum() * np.exp(variance / 2) * np.array([1, np.expm1(variance) ** 0.5])
    assert list(table.loc["top"][:2]) == pytest.approx(top, rel=3e-3)
    fakes = search["k"].median * np.array(
        [1.01 * FAKES.sum(), 101**0.5 / 100 * np.hypot.reduce(FAKES)]
    )
    assert list(table.loc["<b>$fakes"][:2]) == pytest.approx(fakes, rel=0.02)


def test_a_card_starts_its_free_factors_and_varies_a_uniform_pull(tmp_path):
    lines = "bin a|observation 30|bin a a a|process s b c|process 0 1 2|rate 3 10 8"
    (path := tmp_path / "card.txt").write_text(
        f"imax 1|jmax 2|kmax 1|{lines}|wide lnU - - 2|k rateParam a b 1.5 [1,2]|".replace("|", "\n")
    )
    table = bi.fit(bi.read_datacard(path), seed=1).yields(prefit=True)
    assert list(table["mean"][:3]) == pytest.approx([3, 15, 8 * 0.75 / np.log(2)], rel=1e-4)


@pytest.mark.parametrize("prefit", [False, True])
def test_the_stack_holds_the_yields_and_the_ratio_divides_by_it(search, prefit):
    figure = search.plot("SR", bins=EDGES, prefit=prefit)
    above, below = figure.axes
    names = [text.get_text() for text in figure.legends[0].get_texts()]
    assert names[:4] == ["Data", "signal", "top", "<b>$fakes"]
    ratios = below.containers[0].lines[0].get_ydata().astype(float)
    total = search.yields("SR", prefit)["mean"]["total"]
    assert (DATA / ratios).sum() == pytest.approx(total, rel=5e-3)
    # The top of the stack is the total, for each width of the narrowest bin.
    outline = above.collections[2].get_paths()[0].vertices
    assert outline[outline[:, 0] == 80, 1].max() == pytest.approx(DATA[-1] / ratios[-1] / 4)


def test_the_ratio_follows_points_that_are_given_out_of_order(search):
    def ratios(**more):
        return list(search.plot("SR", **more).axes[1].containers[0].lines[0].get_ydata())

    assert ratios(x=[3, 0, 1, 2]) == pytest.approx(ratios())
    assert len(ratios(bins=2)) == 2


def test_the_printed_fit_leads_with_what_matters(search):
    lines = str(search).splitlines()
    assert [line.split()[0] for line in lines[2:5]] == ["mu", "k", "theory"]
    assert lines[5].endswith("and 6 sources that hardly moved and 4 per-bin factors in .summary()")
    assert ["<" in line for line in lines[2:5]] == [True, False, False]


def test_the_report_holds_them_all(search, tmp_path):
    search.report(path := tmp_path / "report.html")
    page = path.read_text("utf-8")
    for words in "The data before the fit", "<h2>Yields", "All channels", "Impacts on mu":
        assert words in page
    assert "<b>$fakes" not in page


def test_impacts_in_a_linear_gaussian_model_have_their_closed_form():
    x, errors = np.linspace(0, 3, 12), np.linspace(0.5, 1, 12)
    shifts = {"scale": 0.4 * x, "tilt": 0.5 * np.cos(x), "step": 0.7 * (x > 2)}
    slope, level = (bi.Parameter(name, bi.Flat()) for name in ("slope", "level"))
    curvature = bi.Parameter("curvature", bi.Normal(0.1, 0.2))
    expected = slope * x + level + curvature * x**2
    expected += sum(bi.Offset(name, shift) for name, shift in shifts.items())
    y = 1 + 2 * x + np.sin(3 * x)
    fit = bi.fit(bi.Model(bi.Measurements("y", y, errors=errors, expected=expected)), seed=1)
    assert "scale" not in fit.plan.layout.parameters  # It was integrated out.

    design = np.array([x, x**0, x**2, *shifts.values()]) / errors
    precisions = np.array([0, 0, 25, 1, 1, 1])
    covariance = np.linalg.inv(design @ design.T + np.diag(precisions))
    means = covariance @ (design @ (y / errors) + precisions * [0, 0, 0.1, 0, 0, 0])
    sigmas, table = np.sqrt(np.diag(covariance)), fit.impacts("slope")
    assert table["up"].abs().is_monotonic_decreasing
    ordered = table.loc[["level", "curvature", *shifts]]
    exact = covariance[0, 1:] / sigmas[1:]
    assert (ordered["mc_error"] < 0.02 * sigmas[0]).all()
    for column, sign in ("up", 1), ("down", -1):
        assert (abs(ordered[column] - sign * exact) < 4 * ordered["mc_error"]).all()
    assert list(ordered["pull"][2:]) == pytest.approx(means[3:], abs=0.03)
    assert np.isnan(table["pull"]["level"])
    bars = fit.plot_impacts("slope", most=3).axes[0].patches
    assert [bar.get_width() for bar in bars] == [*table["up"][:3], *table["down"][:3]]

    # Given the level, the mean of its square is a parabola, whose two sides differ.
    row = fit.impacts(level**2).loc["level"]
    sides = sigmas[1] ** 2 + 2 * means[1] * sigmas[1] * np.array([1, -1])
    assert [row["up"], row["down"]] == pytest.approx(sides, abs=4 * row["mc_error"])
    with pytest.raises(bi.SpecError, match="Counts or Events"):
        fit.yields()


def test_the_yields_of_events_are_the_terms_of_their_spectrum():
    ns, nb = (bi.Parameter(name, bi.Flat(0)) for name in ("ns", "nb"))
    spectrum = ns * bi.Normal(5, 0.3) + nb * bi.Uniform(0, 10)
    fit = bi.fit(bi.Model(bi.Events("m", [1, 4.9, 5.1, 8], spectrum, range=(0, 10))), seed=1)
    table = fit.yields()
    assert list(table.index) == ["ns", "nb", "total"]
    assert_close(fit[ns + nb].mean, 4 + 2)
    assert table["mean"]["total"] == pytest.approx(fit[ns + nb].mean)
