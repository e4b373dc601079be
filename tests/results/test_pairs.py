"""Contours, corner plots, and fits given a discrete value."""

import numpy as np
import pytest
from matplotlib.path import Path
from oracles import assert_close
from scipy import stats
from specs import measured, shipped

import bayesinf as bi

COVARIANCE = np.array([[4, 1.6], [1.6, 1]])
V, K = bi.Parameter("v", bi.Flat(), 2), bi.Parameter("k", bi.Discrete([1, 2, 30]))


@pytest.fixture(scope="module")
def normal():
    return bi.fit(measured(V, [0, 0], bi.Covariance(COVARIANCE)), seed=1)


@pytest.fixture(scope="module")
def discrete():
    """Given k, the value is normal about k with a variance of 2, and x about half of the rest."""
    return bi.fit(measured(K + bi.Parameter("x", bi.Normal(0, 1)), 1.2, 1.0), seed=1)


def area(polygon):
    x, y = polygon.T
    return (x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


@pytest.mark.parametrize("levels", [(0.6827, 0.95), (0.9973,), (0.6827, 1 - 5.7e-7)])
def test_contours_are_the_ellipses_of_a_normal(normal, levels):
    found = normal.contours(V[0], V[1], levels)
    assert tuple(found) == levels
    for level, (polygon,) in found.items():
        radius = stats.chi(2).ppf(level)
        radii = np.sqrt((polygon @ np.linalg.inv(COVARIANCE) * polygon).sum(1))
        # A thousand effective draws place a stretch of a contour to about 3 % of its radius.
        assert radii == pytest.approx(radius, rel=0.1)
        assert area(polygon) == pytest.approx(np.pi * radius**2 * 1.2, rel=0.06)


def test_a_ring_has_a_hole():
    v = bi.Parameter("v", bi.Uniform(-9, 9), 2)
    fit = bi.fit(measured(np.hypot(v[0], v[1]), 5.0, 0.7), seed=1)
    inner, outer = sorted(map(area, fit.contours(v[0], v[1])[0.95]))
    exact = np.pi * (5 + 1.96 * 0.7 * np.array([-1, 1])) ** 2
    assert (-inner, outer) == pytest.approx(exact, rel=0.1)


def test_two_peaks_leave_no_ghosts_where_their_marginals_cross():
    fit = bi.fit(shipped("interference")["model"], seed=1)
    points = np.column_stack([fit["ratio"].draws, fit["phase"].draws])
    points[:, 1] = fit["phase"].median + (points[:, 1] - fit["phase"].median + 3) % (2 * np.pi) - 3
    for level, polygons in fit.contours("ratio", "phase").items():
        assert len(polygons) == 2
        inside = sum(Path(polygon).contains_points(points).mean() for polygon in polygons)
        assert inside == pytest.approx(level, abs=4 * np.sqrt(level * (1 - level) / 1000))


def test_the_axes_hold_the_outermost_contour(normal):
    panel = normal.plot_corner(levels=[0.5, 0.9999]).axes[1]
    outer = panel.collections[0].get_paths()[0].vertices
    assert outer.max(0) == pytest.approx(stats.chi(2).ppf(0.9999) * np.array([2, 1]), rel=0.1)
    assert panel.viewLim.count_contains(outer) == len(outer)


def test_a_discrete_parameter_is_drawn_as_bars_that_hold_the_probability(discrete):
    panel = discrete.plot_corner(["k", "x"]).axes[1]
    assert panel.get_xticks().tolist() == [1, 2, 30]
    points = np.column_stack([discrete["k"].draws, discrete["x"].draws])
    for level, path in zip((0.95, 0.6827), panel.collections[0].get_paths(), strict=True):
        bars = path.to_polygons()
        assert [bar[:4, 0].mean() for bar in bars] == pytest.approx([1, 2])
        inside = sum(Path(bar).contains_points(points).mean() for bar in bars)
        assert inside == pytest.approx(level, abs=4 * np.sqrt(level * (1 - level) / 1000))


@pytest.mark.parametrize("k", [2, 30])
def test_given_is_a_whole_fit_however_rare_the_value(discrete, k):
    fit = discrete.given(k=k)
    assert_close(fit["x"].median, (1.2 - k) / 2, scale=0.7)
    assert_close(fit.evidence().log, stats.norm.logpdf(1.2, k, np.sqrt(2)), 1e-6, scale=1)
    assert fit["k"].median == k


def test_a_given_value_informs_its_own_probability():
    f = bi.Parameter("f", bi.Uniform(0, 1))
    fit = bi.fit(measured(bi.Parameter("k", bi.Discrete([0, 1], [1 - f, f])), 0.3, 1.0), seed=1)
    assert_close(fit.given(k=1)["f"].mean, 2 / 3)


@pytest.mark.parametrize(
    ("ask", "advice"),
    [
        (lambda fit: fit.given(k=3), "allows only 1, 2, 30"),
        (lambda fit: fit.given(x=0), "fix"),
        (lambda fit: fit.contours("k", "x"), "discrete"),
        (lambda fit: fit.contours("x", "x", 95), "between 0 and 1"),
        (lambda fit: fit.plot_corner(levels=[]), "1 to 10"),
    ],
)
def test_refusals(discrete, ask, advice):
    with pytest.raises(bi.SpecError, match=advice):
        ask(discrete)
