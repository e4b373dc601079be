"""Averages and curves whose answers are known."""

import nist
import numpy as np
import pandas as pd
import pytest
from oracles import ONE_SIGMA, Grid, assert_close, assert_summary, linear_gaussian
from scipy import integrate, stats
from specs import measured, shipped

import bayesinf as bi
from bayesinf.compiler.blueprint import Blueprint
from bayesinf.fitting.stages import Request
from bayesinf.results.solution import solve

mean = bi.Parameter("mean", bi.Flat())
a, b = bi.Parameter("a", bi.Flat()), bi.Parameter("b", bi.Flat())


def line(x, y, **options):
    return bi.Model(bi.Curve("line", x, y, lambda x: a + b * x, **options))


def test_common_offset_on_half_the_readings():
    n, sigma, shift = 4, 2.0, 1.5
    fit = bi.fit(
        measured(mean + bi.Offset("D", np.repeat([shift, 0], n)), np.arange(2 * n), sigma), seed=1
    )
    assert_close(fit["mean"].std, (n / sigma**2 + 1 / (sigma**2 / n + shift**2)) ** -0.5)


@pytest.mark.parametrize("rho", [0, 0.5, 1])
def test_partly_correlated_offsets(rho):
    model = measured(mean + bi.Offset("first", [1, 0]) + bi.Offset("second", [0, 1]), [0, 1], 1)
    fit = bi.fit(model.with_correlations({("first", "second"): rho}), seed=1)
    assert_close(fit["mean"].std, np.sqrt(1 + rho / 2))
    assert_close(fit["second"].mean, (1 - rho) / (4 - 2 * rho), scale=1)


def test_fixing_a_correlated_source_conditions_the_other():
    model = measured(mean + bi.Offset("p", 1) + bi.Offset("q", 2), 0, 1).with_correlations(
        {("p", "q"): 0.6}
    )
    whole = bi.log_density(model, {"mean": 0.3, "p": 1, "q": -0.2})
    assert bi.log_density(model.fix(p=1), {"mean": 0.3, "q": -0.2}) == pytest.approx(
        whole - stats.norm.logpdf(1)
    )


def test_peelles_puzzle():
    assert_summary(
        bi.fit(shipped("normalisation")["model"], seed=1)["value"], 8.309, 7.546, 9.150, 5e-4
    )
    divided = measured(mean / bi.Parameter("N", bi.Normal(1, 0.1)), [8, 8.5], [0.16, 0.17])
    assert_summary(bi.fit(divided, seed=1)["mean"], 8.315, 7.489, 9.145, 5e-4)
    matrix = np.diag([0.16, 0.17]) ** 2 + 0.01 * np.outer([8, 8.5], [8, 8.5])
    assert_close(
        bi.fit(bi.average([8, 8.5], bi.Covariance(matrix)), seed=1)["mean"].median, 7.87, 5e-3
    )


def test_asymmetric_errors():
    found = bi.fit(bi.average([5, 5], bi.Asymmetric(2.581, 1.916)), seed=1)["mean"]
    assert_summary(found, 5.335, 3.862, 7.146, 5e-4)
    assert_close(found.mode, 5)


def test_newtons_constant(data):
    table = pd.read_csv(data / "fits/newton_G_codata2018.csv")
    fit = bi.fit(bi.average(table.G, bi.AtLeast(table.uG), table.label), seed=1)
    assert_summary(fit["mean"], 6.674244, 6.674163, 6.674327, 5e-7)
    assert fit.residuals("values").pull.idxmax() == "BIPM-14"


def test_hoggs_points(data):
    table = pd.read_csv(data / "fits/hogg2010_table1.csv")
    sceptical = bi.fit(line(table.x, table.y, y_errors=bi.AtLeast(table.sigma_y)), seed=1)
    assert_summary(sceptical["b"], 2.178, 1.981, 2.373, 5e-4)
    assert_close(
        bi.fit(line(table.x, table.y, y_errors=table.sigma_y), seed=1)["b"].mean, 1.08, 5e-3
    )
    good = table[4:]
    errors = {"y_errors": good.sigma_y, "x_errors": good.sigma_x, "xy_correlation": good.rho}
    slope = bi.fit(line(good.x, good.y, **errors, true_x=bi.Flat()), seed=1)["b"]
    assert_close(slope.mean, 2.190, 5e-4)
    assert_close(slope.std, 0.118, 5e-4)


@pytest.mark.parametrize(
    ("true_x", "slope", "sigma"), [(bi.Flat(), -0.4708, 0.0563), (bi.Population(), -0.4856, 0.0569)]
)
def test_pearson_york(data, true_x, slope, sigma):
    table = pd.read_csv(data / "fits/pearson_york.csv")
    model = line(table.x, table.y, y_errors=table.wy**-0.5, x_errors=table.wx**-0.5, true_x=true_x)
    found = bi.fit(model, seed=1)["b"]
    assert_close(found.mean, slope, 5e-5)
    assert_close(found.std, sigma, 5e-5)


def test_points_with_no_error_in_x():
    exact = bi.fit(
        line([0, 1, 2], [1, 3, 5], y_errors=1, x_errors=[0, 0, 0], true_x=bi.Flat()), seed=1
    )
    assert_close(exact["b"].mean, 2)
    assert_close(exact["b"].std, 0.5**0.5)
    one = bi.fit(
        line([0, 1, 2], [1, 3, 5], y_errors=1, x_errors=[0, 0.5, 0], true_x=bi.Flat()), seed=1
    )
    assert_summary(one["b"], 1.906, 1.207, 2.610, 5e-4)
    assert list(one["line.true_x"].std > 0) == [False, True, False]


def test_censored_point():
    model = bi.Model(bi.Measurements("y", [1], errors=1, expected=0, upper_limits=[True]))
    assert bi.log_density(model, {}) == pytest.approx(stats.norm.logcdf(1))


def test_pantheon(data):
    z, magnitude, error = np.loadtxt(
        data / "fits/pantheon_binned_lcparam_DS17f.txt", usecols=(1, 4, 5)
    ).T
    matrix = np.loadtxt(data / "fits/pantheon_binned_sys_DS17f.txt")[1:].reshape(40, 40) + np.diag(
        error**2
    )
    matter = bi.Parameter("matter", bi.Uniform(0, 1))

    def modulus(z):
        distance = bi.integral(lambda t: (matter * (1 + t) ** 3 + 1 - matter) ** -0.5, 0, z)
        return 5 * np.log10((1 + z) * distance) + a

    fit = bi.fit(
        bi.Model(bi.Curve("sn", z, magnitude, modulus, y_errors=bi.Covariance(matrix))), seed=1
    )
    assert_close(fit["matter"].mean, 0.297, 5e-4)
    assert_close(fit["matter"].std, 0.022, 5e-4)
    assert fit.predict("sn", z[3:5]).median == pytest.approx(fit.predict("sn").median[3:5])


@pytest.mark.parametrize("name", nist.FUNCTIONS)
def test_nist_with_no_starting_values(data, name):
    model, certified, sigma = nist.read(data / f"nist/{name}.dat")
    mode = bi.fit(model, seed=1).laplace().mode
    found = np.array([mode[f"b{i}"] for i in range(len(certified))])
    if name == "Gauss1" and found[3] > found[6]:  # Its two peaks can swap.
        found = found[[0, 1, 5, 6, 7, 2, 3, 4]]
    assert np.abs((found - certified) / sigma).max() < 0.01


@pytest.mark.parametrize(
    ("f", "x", "y", "spread"),
    [
        (np.exp, [0.1, 0.9, 1.6, 2.7, 3.1], [2.5, 3.1, 14.0, 21.0, 60.0], 0.5),
        (np.square, [-1.5, -0.2, 0.3, 0.4, 1.8], [5.0, 1.1, 0.9, 0.2, 5.5], 0.6),
    ],
)
def test_large_errors_in_x_agree_with_quadrature(f, x, y, spread):
    """Linearising fails on the exponential, and points on the parabola have two branches."""
    height = bi.Parameter("height", bi.Uniform(0.3, 8))
    curve = bi.Curve(
        "c", x, y, lambda x: height * f(x), y_errors=0.4, x_errors=spread, true_x=bi.Flat()
    )
    fit = bi.fit(bi.Model(curve), seed=1)
    heights, t = np.linspace(0.3, 8, 401), np.linspace(-6, 7, 13_001)
    joint = [
        stats.norm.pdf(xi, t, spread) * stats.norm.pdf(yi, heights[:, None] * f(t), 0.4)
        for xi, yi in zip(x, y, strict=True)
    ]
    grid = Grid(heights, np.prod([each.sum(1) for each in joint], axis=0))
    assert_summary(fit["height"], *grid.summary(), 1e-3)
    assert_close(fit["c.true_x"][1].mean, grid.expect(joint[1] @ t / joint[1].sum(1)), 1e-3)


def test_interval_of_a_slope_covers():
    rng, covered = np.random.default_rng(0), 0
    scatter = bi.Parameter("scatter", bi.Flat(0))
    for seed in range(200):
        true_x, x_errors, y_errors = (
            rng.normal(0, 1, 60),
            rng.uniform(0.3, 0.6, 60),
            rng.uniform(0.1, 0.4, 60),
        )
        x, y = rng.normal(true_x, x_errors), rng.normal(1 + 2 * true_x, np.hypot(y_errors, 0.8))
        model = line(x, y, y_errors=y_errors, x_errors=x_errors, scatter=scatter)
        lower, upper = bi.Fit(solve(model, Request(seed, quick=True), False))["b"].interval()
        covered += lower < 2 < upper
    assert stats.binomtest(covered, 200, ONE_SIGMA).pvalue > 0.003


def test_mixture_of_populations():
    rng = np.random.default_rng(0)
    true_x = np.append(rng.normal(-3, 0.4, 100), rng.normal(2, 0.8, 200))
    x, y = rng.normal(true_x, 0.6), rng.normal(1 + 2 * true_x, 0.5)
    fit = bi.fit(line(x, y, y_errors=0.5, x_errors=0.6, true_x=bi.Population(2)), seed=1)
    assert abs(fit["b"].mean - 2) < 3 * fit["b"].std
    assert abs(fit["line.x_weights"].mean[0] - 1 / 3) < 3 * fit["line.x_weights"].std[0]
    drawn = fit["line.true_x"].draws
    assert stats.kstest((drawn.mean(0) - true_x) / drawn.std(0), "norm").pvalue > 0.001


@pytest.mark.parametrize(
    ("points", "sources", "bent"), [(30, 6, False), (8, 12, False), (30, 6, True), (8, 12, True)]
)
def test_offsets_are_integrated_out_exactly(points, sources, bent):
    """Two observations share the sources. `bent` hides the slope where it cannot be expanded."""
    rng = np.random.default_rng(0)
    x, shifts, y = (
        np.linspace(0, 1, points),
        rng.normal(size=(points, sources)),
        rng.normal(size=points),
    )
    slope = bi.Parameter("slope", bi.Normal(0, 1))
    noise, prior = np.diag(rng.uniform(0.5, 1, points)), np.eye(sources + 1)
    noise[0, 1] = noise[1, 0] = 0.2
    prior[1, 2] = prior[2, 1] = 0.7

    def part(name, rows, errors):
        trend = np.maximum(slope * x[rows], -1e9) if bent else slope * x[rows]
        offsets = sum(bi.Offset(f"o{i}", shifts[rows, i]) for i in range(sources))
        return bi.Measurements(name, y[rows], errors=errors, expected=trend + offsets)

    first, second = (
        part("A", slice(3), bi.Covariance(noise[:3, :3])),
        part("B", slice(3, None), np.diag(noise)[3:] ** 0.5),
    )
    model = bi.Model(first, second, correlations={("o0", "o1"): 0.7})
    fit = bi.fit(model, seed=1)
    assert list(fit.plan.layout.parameters) == ["slope"]
    centre, covariance, log_evidence = linear_gaussian(
        np.column_stack([x, shifts]), y, noise, prior
    )
    everything = fit[[slope, *(model.parameters[f"o{i}"] for i in range(sources))]]
    assert_close(everything.mean, centre)
    assert_close(everything.std, np.diag(covariance) ** 0.5)
    product = fit[slope * model.parameters["o1"]]
    assert_close(product.mean, covariance[0, 2] + centre[0] * centre[2], scale=product.std)
    assert_close(fit.evidence().log, log_evidence, scale=1)


@pytest.mark.parametrize(
    "true_x", [bi.Flat(), bi.Normal(1, 2), bi.Population(2, [0, 2], [1, 0.5]), bi.Uniform(0.5, 9)]
)
@pytest.mark.parametrize("errors", [0.4, bi.Outliers(0.4, 0.1, 3)])
def test_true_x_is_integrated_out_exactly(true_x, errors):
    model = line(
        [1.0], [2.5], y_errors=errors, x_errors=0.3, xy_correlation=-0.4, scatter=0.2, true_x=true_x
    )
    model = (
        model.fix({"line.x_weights": [0.3, 0.7]}) if isinstance(true_x, bi.Population) else model
    )
    model = model.fix(a=0.5, b=1.7)

    def moment(power):
        return integrate.quad(
            lambda t: t**power * np.exp(bi.log_density(model, {"line.true_x": [t]})),
            -2,
            4,
            points=[0.5],
        )[0]

    fit = bi.fit(model, seed=1)
    assert not fit.plan.layout.size
    is_line = errors == 0.4 and not isinstance(true_x, bi.Uniform)  # A grid promises 1e-3.
    assert fit.log_integral() == pytest.approx(np.log(moment(0)), abs=1e-7 if is_line else 1e-3)
    assert_close(fit["line.true_x"].mean, moment(1) / moment(0))
    assert_close(fit[model.parameters["line.true_x"] ** 2].mean, moment(2) / moment(0))


def test_many_points_are_compressed_exactly():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 2000)
    y = rng.normal(1 + x, 0.5)
    p = bi.Parameter("p", bi.Normal(0, 1), 3)
    fit = bi.fit(bi.Model(bi.Curve("c", x, y, lambda x: np.polyval(p, x), y_errors=0.5)), seed=1)
    centre, _, log_evidence = linear_gaussian(np.vander(x, 3), y, 0.25 * np.eye(2000), np.eye(3))
    assert_close(fit["p"].mean, centre)
    assert_close(fit.evidence().log, log_evidence, scale=1)
    assert_close(fit.predict("c", [2.0, 3.0]).mean, np.polyval(centre, [2, 3]))


def test_membership_and_residuals():
    y = np.array([0.1, -0.3, 0.2, 4.0, 0.0])
    fit = bi.fit(bi.average(y, bi.Outliers(0.5, 0.1, 8)), seed=1)
    m = np.linspace(-8, 8, 16_001)[:, None]
    bad = 0.1 * stats.norm.pdf(y, m, 4)
    both = bad + 0.9 * stats.norm.pdf(y, m, 0.5)
    grid = Grid(m[:, 0], both.prod(1))
    assert_close(fit.membership("values"), [grid.expect(column) for column in (bad / both).T], 1e-7)
    np.testing.assert_allclose(fit.residuals("values").pull, (y - fit["mean"].median) / 0.5)


def test_prediction_at_new_x_leaves_out_the_offsets_of_points():
    curve = bi.Curve(
        "c", [0, 1, 2], [1, 3, 5], lambda x: a + b * x + bi.Offset("o", [1, 0, 1]), y_errors=1
    )
    fit = bi.fit(bi.Model(curve), seed=1)
    assert np.allclose(fit.predict("c", [7, 8, 9]).draws, fit[a + b * np.array([7, 8, 9])].draws)
    with pytest.raises(bi.SpecError, match="new x"):
        bi.fit(
            line([0, 1, 2], [1, 3, 5], y_errors=1).fix(b=0)
            + bi.Curve("d", [0, 1], [1, 2], lambda x: a * x * np.array([1, 2]), y_errors=1),
            seed=1,
        ).predict("d", [3, 4])


def test_integral_is_refined_or_refused():
    def area(width):
        return measured(bi.integral(lambda t: a * np.exp(-0.5 * (t / width) ** 2), -1, 1), 1, 0.1)

    assert_close(bi.fit(area(0.06), seed=1)["a"].mean, 1 / (0.06 * np.sqrt(2 * np.pi)))
    assert_close(bi.fit(area(1e-5), seed=1)["a"].mean, 1 / (1e-5 * np.sqrt(2 * np.pi)))
    with pytest.raises(bi.SpecError, match="diverges"):
        bi.fit(measured(bi.integral(lambda t: a / t, 0, 1), 1, 0.1), seed=1)


@pytest.mark.parametrize("spread", [0, 0.5])
def test_long_line_is_condensed_exactly(spread):
    rng = np.random.default_rng(0)
    true_x, (sx, sy) = rng.normal(0, 1, 8000), 0.4 * np.exp(rng.uniform(-spread, spread, (2, 8000)))
    x, y = rng.normal(true_x, sx), rng.normal(1 + 2 * true_x, sy)
    fit = bi.fit(line(x, y, y_errors=sy, x_errors=sx, true_x=bi.Normal(0, 1)).fix(a=1), seed=1)
    assert Blueprint.of(fit.plan).work < 5 * len(x)
    slopes = np.linspace(1.85, 2.15, 301)[:, None]
    given_x = stats.norm(1 + slopes * x / (1 + sx**2), np.hypot(sy, slopes * sx / np.hypot(1, sx)))
    logs = given_x.logpdf(y) + stats.norm.logpdf(x, 0, np.hypot(1, sx))
    grid = Grid.of_log(slopes[:, 0], logs.sum(1))
    assert_close(fit["b"].mean, grid.moments()[0])
    assert_close(fit.log_integral(), grid.log_integral, 1e-3, scale=1)
