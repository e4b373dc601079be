"""Spectra, binned and unbinned, against quadrature."""

import hist
import numpy as np
import pandas as pd
import pytest
import uproot
from kernels import assert_kernel_is_right
from oracles import DB, Grid, assert_close, assert_summary
from scipy import integrate, special, stats

import bayesinf as bi
from bayesinf.compiler.blueprint import Blueprint
from bayesinf.spec.expressions.graph import evaluate_at

s = bi.Parameter("s", bi.Flat(0))


def test_peak_of_unknown_mass():
    counts = [24, 27, 22, 38, 36, 21, 24, 26, 18, 28, 25, 23, 29, 20, 37, 39, 22, 24, 26, 25]
    signal, mass = (
        bi.Parameter("signal", bi.Uniform(0, 60)),
        bi.Parameter("mass", bi.Uniform(1, 19)),
    )
    spectrum = signal * bi.Normal(mass, 0.5) + bi.Parameter("b", bi.Flat(0)) * bi.Flat()
    model = bi.Model(bi.Counts("bins", counts, spectrum.binned(np.arange(21))))
    fit = bi.fit(model, seed=1)
    assert "mass" not in model.fix(signal=0).parameters
    assert_close(bi.odds(fit, model.fix(signal=0)).db, 3.17, 5e-3, scale=DB)
    assert_close(fit["mass"].probability(below=10), 0.349, 5e-4)


def test_empty_list_of_events():
    for spectrum in s * bi.Normal(5, 1), s * bi.Normal(5, 1) + 50 * bi.Flat():
        found = bi.fit(bi.Model(bi.Events("none", [], spectrum, range=(0, 10))), seed=1)["s"]
        assert_close(found.upper_limit(0.9), np.log(10))
        assert_close(found.upper_limit(), np.log(20))
        assert found.interval(kind="shortest")[0] == 0


@pytest.mark.parametrize("binned", [False, True])
def test_search_in_the_cms_four_lepton_events(data, binned):
    masses = pd.read_csv(data / "spectra/cms_four_lepton_masses.csv").mass_GeV
    table = pd.read_csv(data / "spectra/cms_four_lepton_templates.csv")[10:]
    edges, background = (
        np.append(table.m_low, table.m_high.iloc[-1]),
        table.dy + table.ttbar + table.zz,
    )
    signal, mass = (
        bi.Parameter("signal", bi.Uniform(0, 30)),
        bi.Parameter("mass", bi.Uniform(105, 175)),
    )
    spectrum = signal * bi.Normal(mass, 2) + background.sum() * bi.Histogram(edges, background)

    m, n = np.linspace(105, 175, 1401)[:, None, None], np.linspace(0, 30, 301)[:, None]
    inside = np.diff(stats.norm.cdf(edges[[0, -1]], m, 2))
    if binned:
        counts = np.histogram(masses, edges)[0]
        observation = bi.Counts("4l", counts, spectrum.binned(edges))
        logs = stats.poisson.logpmf(
            counts, n * np.diff(stats.norm.cdf(edges, m, 2)) / inside + background.values
        ).sum(2)
    else:
        observation = bi.Events("4l", masses, spectrum, range=edges[[0, -1]])
        x = masses[(masses >= edges[0]) & (masses <= edges[-1])].values
        peak, flat = (
            n * stats.norm.pdf(x, m, 2) / inside,
            background.values[np.digitize(x, edges) - 1] / 3,
        )
        logs = np.log(peak + flat).sum(2) - n[:, 0]
        assert f"({len(masses) - len(x)} outside are cut)" in str(observation)
    ratio = np.exp(logs - logs[0, 0])
    by_mass, by_size = (
        Grid(m.ravel(), integrate.simpson(ratio, x=n[:, 0])),
        Grid(n[:, 0], ratio.sum(0)),
    )
    model = bi.Model(observation)
    fit = bi.fit(model, seed=1)
    assert_summary(fit["mass"], *by_mass.summary(), 2e-3)
    assert_summary(fit["signal"], *by_size.summary(), 2e-3)
    assert_close(
        bi.odds(fit, model.fix(signal=0)).db,
        DB * np.log(by_mass.integral / 70 / 30),
        1e-3,
        scale=DB,
    )
    if not binned:
        shares = (
            integrate.simpson((ratio[..., None] * peak / (peak + flat)).sum(0), x=n[:, 0], axis=0)
            / by_size.integral
        )
        assert_close(fit.membership("4l"), shares, 1e-4)
        assert fit.residuals("4l").data.sum() == len(x)


def test_many_events_are_condensed_exactly():
    x = np.random.default_rng(0).exponential(2, 200_000)
    fit = bi.fit(
        bi.Model(bi.Events("t", x, s * bi.Exponential(bi.Parameter("tau", bi.LogUniform())))),
        seed=1,
    )
    assert Blueprint.of(fit.plan).work < 20_000
    assert_close(fit["tau"].median, stats.invgamma(len(x), scale=x.sum()).median())
    assert_close(fit["s"].upper_limit(), stats.gamma(len(x) + 1).ppf(0.95))


def test_narrow_peak_among_many_events():
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(0, 1, 40_000), rng.normal(0.4, 0.001, 300))
    share = bi.Parameter("share", bi.Uniform(0, 0.02))
    fit = bi.fit(
        bi.Model(
            bi.Events(
                "x",
                x,
                share * bi.Normal(0.4, 0.001) + (1 - share) * bi.Flat(),
                (0, 1),
                extended=False,
            )
        ),
        seed=1,
    )
    f, peak = np.linspace(0, 0.02, 801), stats.norm.pdf(x, 0.4, 0.001)
    grid = Grid.of_log(f, np.array([np.log1p(value * (peak - 1)).sum() for value in f]))
    assert_close(fit.evidence().log, grid.log_integral - np.log(0.02), 1e-3, scale=1)


def test_spectrum_must_be_positive_between_the_events():
    dip = bi.Parameter("dip", bi.Flat())
    model = bi.Model(bi.Events("x", [0.5, 9.5], dip * bi.Normal(5, 0.01) + 20 * bi.Flat(), (0, 10)))
    assert bi.log_density(model, {"dip": -0.04}) == pytest.approx(2 * np.log(2) - 19.96 - np.log(2))
    assert bi.log_density(model, {"dip": -0.06}) == -np.inf


SHAPES = [
    (bi.CrystalBall(1, 2, 1.2, 3), stats.crystalball(1.2, 3, 1, 2).pdf),
    (bi.CrystalBall(1, 2, -0.5, 1.5), lambda x: stats.crystalball(0.5, 1.5, -1, 2).pdf(-x)),
    (bi.Voigt(1, 0.5, 0.8), lambda x: special.voigt_profile(x - 1, 0.8, 0.5)),
    (bi.Bernstein([1, 4, 2]), lambda x: (6 - x) ** 2 + 8 * (x + 4) * (6 - x) + 2 * (x + 4) ** 2),
    (bi.Shape(lambda x: np.exp(np.sin(x))), lambda x: np.exp(np.sin(x))),
    (bi.Histogram([-5, 0, 1, 7], [5, 3, 6]), lambda x: 3.0 if 0 <= x < 1 else 1.0),
    (bi.Tabulated([-5, 1, 7], [0, 6, 0]), lambda x: 6 - abs(x - 1)),
    (bi.Normal(-60, 2), lambda x: np.exp(-((x + 60) ** 2 - 56**2) / 8)),
    (bi.Cauchy(1, 2), stats.cauchy(1, 2).pdf),
]


@pytest.mark.parametrize(("shape", "f"), SHAPES, ids=lambda item: type(item).__name__)
def test_shapes_are_normalised_in_the_range(shape, f):
    edges = np.array([-4, -3.9, -1, 0, 1, 2.5, 6])
    areas = np.array([integrate.quad(f, *edges[i : i + 2], epsabs=0)[0] for i in range(6)])
    np.testing.assert_allclose(
        evaluate_at((7 * shape).binned(edges), {}), 7 * areas / areas.sum(), rtol=2e-6
    )
    x = [-3.95, 0.5, 3.0]
    expected = np.log([f(value) / areas.sum() for value in x]).sum()
    assert bi.log_density(bi.Model(bi.Events("x", [*x, 99], shape, (-4, 6))), {}) == pytest.approx(
        expected, abs=1e-5
    )
    cut = shape.within(-4, 6)
    assert stats.kstest(cut.draw(1000, seed=0), cut.cdf).pvalue > 0.001


def test_fitted_shapes_compile():
    p = bi.Parameter("p", bi.Uniform(1, 3), 4)
    peaks = s * bi.CrystalBall(p[0], p[1], p[2], 1 + p[3]) + bi.Voigt(p[0], p[1], 1)
    smooth = 3 * bi.Bernstein(p) + bi.Shape(lambda x: x ** -p[0])
    assert_kernel_is_right(
        bi.Model(
            bi.Events("a", [-4.0, 1, 2], peaks, (-5, 5)), bi.Events("b", [1.5, 2], smooth, (1, 4))
        )
    )


def test_histogram_objects():
    plain = hist.Hist.new.Variable([0, 1, 3]).Double().fill([-1, 0.5, 2, 2, 9])
    counts = bi.Counts("h", plain, s * plain)
    assert (counts.observed.tolist(), counts.x.tolist()) == ([1, 2], [0.5, 2])
    assert bi.Histogram(plain).pdf(2) == pytest.approx(1 / 3)
    weighted = hist.Hist.new.Variable([0, 1, 3, 4]).Weight().fill([0.5, 2, 2], weight=0.5)
    with pytest.raises(bi.SpecError, match="weighted"):
        bi.Counts("h", weighted, s)
    model = bi.Model(bi.Counts("h", [1, 0, 0], bi.Template("mc", weighted)))
    exact = (
        stats.gamma.logpdf([0.9, 1.2], [2, 3], scale=[1, 0.5]).sum()
        + stats.poisson.logpmf([1, 0], [0.45, 1.2]).sum()
    )
    assert bi.log_density(model, {"mc": [0.9, 1.2]}) == pytest.approx(exact)


def test_root_histograms(data):
    with uproot.open(data / "spectra/uproot-histograms.root") as file:
        counts = bi.Counts("h", file["one"], s)
        assert counts.observed.sum() == file["one"].values().sum()
        np.testing.assert_allclose(counts.x, file["one"].axis().centers())


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: bi.Events("x", [1, np.nan], bi.Normal(0, 1)), "'x'.*index 1"),
        (lambda: bi.Events("x", [1, -1], bi.Exponential(1)), "index 1.*no shape reaches"),
        (lambda: bi.Events("x", [1], s * bi.Flat()), "cannot be normalised"),
        (lambda: bi.Events("x", [1], bi.Normal(0, 1), range=(2, 1)), "range"),
        (lambda: bi.Events("x", [1], s), "spectrum"),
        (lambda: (s * bi.Normal(0, 1)).binned([0, 2, 1]), "index 2"),
        (lambda: s * bi.Normal(0, 1) + 3, "spectrum"),
        (lambda: bi.CrystalBall(0, 1, 1, 0.5).pdf(0), "exceed 1"),
        (lambda: bi.Histogram([0, 1, 2], [1, -1]), "index 1"),
    ],
)
def test_nonsense_is_refused(attempt, message):
    with pytest.raises(bi.SpecError, match=message):
        attempt()
