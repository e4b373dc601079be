"""Curves of several predictors, against normal algebra, quadrature and sampled true values."""

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import Grid, assert_close
from scipy import stats
from specs import shipped

import bayesinf as bi
from bayesinf.compiler.plan import Choices, Plan
from bayesinf.spec.expressions.graph import evaluate, evaluate_at, walk
from bayesinf.spec.observations.base import Likelihood

a, b, c = (bi.Parameter(name, bi.Flat()) for name in "abc")
s = bi.Parameter("s", bi.Flat(0))
X = {"M": np.array([0.1, 0.9, 2.2, 2.8]), "j": np.array([1.0, 0.2, 1.7, 3.1])}
Y = np.array([0.5, 2.1, 3.0, 2.9])
MEAN, COVARIANCE = np.array([1.5, 1.0]), np.array([[1.0, 0.5], [0.5, 0.8]])
PAIRS = {("M", "j"): 0.6, ("y", "M"): -0.3, ("j", "y"): 0.2}
CORRELATIONS = np.array([[1, 0.6, -0.3], [0.6, 1, 0.2], [-0.3, 0.2, 1]])


def plane(x=X, y=Y, f=lambda M, j: a + b * M + c * j, **options):
    options = {"y_errors": 0.2, "x_errors": {"M": 0.3, "j": 0.4}} | options
    return bi.Model(bi.Curve("p", x, y, f, **options))


def integrated(model, point):
    """The log likelihood of each point once its true values are integrated out."""
    stand_in = Plan(model).model.observations["p"]
    assert isinstance(stand_in, Likelihood)
    return evaluate_at(stand_in.pointwise, point)


def joint(mean, covariance, intercept, slopes, scatter, sigmas, correlations):
    """Kelly's mean and covariance of one point's measured predictors and y; and of its truth."""
    design = np.vstack([np.eye(len(mean)), slopes])
    total = design @ covariance @ design.T + correlations * np.outer(sigmas, sigmas)
    total[-1, -1] += scatter**2
    return np.append(mean, intercept + slopes @ mean), total, covariance @ design.T


@given(st.integers(0, 10**6), st.integers(1, 4), st.sampled_from([1, 1e-39, 1e30]))
def test_the_closed_form_is_kellys_normal(seed, count, unit):
    rng, names = np.random.default_rng(seed), ["value", "data", "x", "log M"][:count]
    x, y, slopes = rng.normal(size=(count, 5)), rng.normal(size=5), rng.normal(size=count)
    sigmas = rng.uniform(0.1, 1, (count + 1, 5)) * (rng.random((count + 1, 5)) > 0.2)
    sigmas[:, 0] = 0.5
    mean, covariance = rng.normal(size=count), np.cov(rng.normal(size=(count + 1, 9)))[1:, 1:]
    correlations, axes = np.corrcoef(rng.normal(size=(count + 1, 9))), [*names, "y"]
    model = plane(
        dict(zip(names, x * unit, strict=True)),
        y * unit,
        lambda **x: a + b * sum(x[name] * slope for name, slope in zip(names, slopes, strict=True)),
        y_errors=sigmas[-1] * unit,
        x_errors=dict(zip(names, sigmas * unit, strict=False)),
        xy_correlation={
            (axes[i], axes[j]): correlations[i, j] for i in range(count + 1) for j in range(i)
        },
        scatter=s,
        true_x=bi.MultivariateNormal(mean * unit, covariance * unit**2),
    )
    exact = [
        stats.multivariate_normal(
            *joint(mean, covariance, 0.3, 2 * slopes, 0.4, errors, correlations)[:2]
        ).logpdf(point)
        for point, errors in zip(np.vstack([x, y]).T, sigmas.T, strict=True)
    ]
    found = integrated(model, {"a": 0.3 * unit, "b": 2, "s": 0.4 * unit})
    assert found + (count + 1) * np.log(unit) == pytest.approx(exact, abs=1e-8)


def test_the_plain_density_has_the_population_and_the_correlated_errors():
    model = plane(xy_correlation=PAIRS, scatter=s)
    true = np.array([[0.2, 1.0, 2.0, 3.0], [1.1, 0.1, 1.5, 2.9]])
    point = {"a": 0.3, "b": 1.2, "c": -0.4, "s": 0.25, "p.M_j_correlation": 0.5}
    point |= {"p.M_mean": 1.5, "p.j_mean": 1, "p.M_width": 1, "p.j_width": 2}
    errors = CORRELATIONS * np.outer([0.3, 0.4, 0.2], [0.3, 0.4, 0.2]) + np.diag([0, 0, 0.25**2])
    residuals = np.vstack([X["M"], X["j"], Y]) - [*true, 0.3 + [1.2, -0.4] @ true]
    exact = stats.multivariate_normal(cov=errors).logpdf(residuals.T).sum()
    exact += stats.multivariate_normal(MEAN, [[1, 1], [1, 4]]).logpdf(true.T).sum()
    # The widths have the density w, and the correlation 1/2.
    found = bi.log_density(model, point | {"p.true_M": true[0], "p.true_j": true[1]})
    assert found == pytest.approx(exact + np.log(1 * 2 / 2))


def test_flat_true_values_leave_the_effective_variance():
    found = integrated(plane(true_x=bi.Flat(), xy_correlation=PAIRS), {"a": 0.3, "b": 2, "c": -1})
    steps = np.array([-2 * 0.3, 0.4, 0.2])
    normal = stats.norm(0.3 + 2 * X["M"] - X["j"], np.sqrt(steps @ CORRELATIONS @ steps))
    assert found == pytest.approx(normal.logpdf(Y))


def test_true_values_are_drawn_from_their_conditional_normal():
    sigmas = np.array([[0.3, 0.3, 0.0, 0.3], [0.4] * 4, [0.2] * 4])
    model = plane(
        x_errors={"M": sigmas[0], "j": 0.4},
        xy_correlation=PAIRS,
        scatter=0.1,
        true_x=bi.MultivariateNormal(MEAN, COVARIANCE),
    ).fix(b=1.2, c=-0.4)
    count = 40_000
    values = Plan(model).values(np.full((count, 1), 0.3), 1)
    drawn = np.stack([values["p.uncertain_M"], values["p.true_j"][:, [0, 1, 3]]])
    for column, i in enumerate([0, 1, 3]):
        slopes = np.array([1.2, -0.4])
        mean, total, shared = joint(MEAN, COVARIANCE, 0.3, slopes, 0.1, sigmas[:, i], CORRELATIONS)
        gain = shared @ np.linalg.inv(total)
        centre = MEAN + gain @ ([X["M"][i], X["j"][i], Y[i]] - mean)
        root = np.linalg.cholesky(COVARIANCE - gain @ shared.T)
        pulls = np.linalg.solve(root, drawn[:, :, column] - centre[:, None])
        assert pulls.mean(1) == pytest.approx(0, abs=4 / np.sqrt(count))
        assert np.cov(pulls) == pytest.approx(np.eye(2), abs=4 * np.sqrt(2 / count))


def test_toys_have_the_covariance_of_the_model():
    count = 40_000
    zeros = np.zeros(count)
    model = plane({"M": zeros, "j": zeros}, zeros, xy_correlation=PAIRS, scatter=s)
    truth = {"a": 0.3, "b": 1.2, "c": -0.4, "s": 0.25, "p.M_j_correlation": 0.5}
    truth |= {"p.M_mean": 1.5, "p.j_mean": 1, "p.M_width": 0.2, "p.j_width": 0.4}
    toy = bi.simulate(model, truth, seed=1).observations["p"]
    population, slopes = np.array([[0.04, 0.04], [0.04, 0.16]]), np.array([1.2, -0.4])
    mean, total, _ = joint(MEAN, population, 0.3, slopes, 0.25, [0.3, 0.4, 0.2], CORRELATIONS)
    pulls = np.linalg.solve(np.linalg.cholesky(total), np.vstack([toy.x, toy.y]) - mean[:, None])
    assert pulls.mean(1) == pytest.approx(0, abs=4 / np.sqrt(count))
    assert np.cov(pulls) == pytest.approx(np.eye(3), abs=4 * np.sqrt(2 / count))


def test_expected_data_have_the_correlation_that_is_given():
    zeros = np.zeros(400)
    truth = {"a": 0, "b": 1, "c": 2, "p.M_j_correlation": -0.5}
    truth |= {"p.M_mean": 0, "p.j_mean": 0, "p.M_width": 1, "p.j_width": 1}
    model = plane({"M": zeros, "j": zeros}, zeros)
    expected = bi.asimov(model, truth).observations["p"]
    assert np.cov(expected.x) == pytest.approx(np.array([[1, -0.5], [-0.5, 1]]), abs=0.02)
    assert expected.y == pytest.approx([1, 2] @ expected.x)


def test_all_correlation_matrices_of_the_population_are_equally_likely():
    names, count = ["u", "v", "w", "z"], 20_000
    model = plane(
        dict.fromkeys(names, Y),
        f=lambda u, v, w, z: a * u,
        x_errors=dict.fromkeys(names, 1),
        true_x=bi.Population(mean=0, width=1),
    )
    partial = [p for name, p in model.parameters.items() if name.endswith("correlation")]
    draws = {p.name: p.prior.draw(count, seed=i) for i, p in enumerate(partial)}
    root = np.zeros((count, 4, 4))
    loadings = model.observations["p"].joint.loadings
    for i, j, loading in zip(*np.tril_indices(4), loadings, strict=True):
        root[:, i, j] = evaluate(loading, draws)
    # In a uniform 4 by 4 correlation matrix, every entry is a Beta(2, 2) on (-1, 1).
    for entry in (root @ root.mT)[:, *np.tril_indices(4, -1)].T:
        assert stats.kstest(entry, stats.beta(2, 2, -1, 2).cdf).pvalue > 1e-4
    assert partial[0].prior.pdf(0.3) == pytest.approx(stats.beta(2, 2, -1, 2).pdf(0.3))


def test_an_exact_predictor_that_follows_an_uncertain_one_biases_no_slope():
    rng = np.random.default_rng(1)
    j = rng.normal(0, 1, 3000)
    true = rng.normal(0.8 * j, 0.6)
    x, y = {"M": rng.normal(true, 0.5), "j": j}, rng.normal(1 + 2 * true - j, 0.2)
    fit = bi.fit(plane(x, y, x_errors={"M": 0.5}), seed=1)
    # A population that ignored j would give the slopes 2.4 and -1.6.
    for name, truth in ("b", 2), ("c", -1), ("p.j_M_correlation", 0.8), ("p.M_width", 1):
        assert abs(fit[name].median - truth) < 4 * fit[name].std < 0.25
    assert (fit["p.true_j"][:3].draws == j[:3]).all()


def test_bulges_agree_with_their_true_values_sampled(data):
    M, j, y, dM, dj, dy, rho = np.loadtxt(data / "fits" / "mass_spin_bulge.txt").T
    errors = {"y_errors": dy, "x_errors": {"M": dM, "j": dj}, "xy_correlation": {("M", "j"): rho}}
    fit = bi.fit(plane({"M": M, "j": j}, y, **errors, scatter=s), seed=1)

    means = bi.Parameter("means", bi.Flat(), 2)
    widths = bi.Parameter("widths", bi.PowerLaw(1), 2)
    r, true = bi.Parameter("r", bi.Uniform(-1, 1)), bi.Parameter("true", bi.Flat(), (2, 16))

    def bivariate(pulls, r):
        squares = pulls[0] ** 2 - 2 * r * pulls[0] * pulls[1] + pulls[1] ** 2
        return -0.5 * (squares / (1 - r**2) + np.log(1 - r**2))

    population = bivariate((true - means[:, None]) / widths[:, None], r) - np.log(widths).sum()
    expected = a + b * true[0] + c * true[1]
    by_hand = bi.Model(
        bi.Likelihood("x", population + bivariate((true - [M, j]) / [dM, dj], rho)),
        bi.Measurements("y", y, errors=np.sqrt(dy**2 + s**2), expected=expected),
    )
    sampled = bi.fit(by_hand, seed=2)
    pairs = [(name, name) for name in "abcs"] + [("p.M_j_correlation", r), ("p.j_width", widths[1])]
    pairs = [(fit[ours], sampled[theirs]) for ours, theirs in pairs]
    for ours, theirs in [*pairs, (fit["p.true_j"][10], sampled[true[1, 10]])]:
        for level in 0.16, 0.5, 0.84:
            other = theirs.quantile(level)
            assert_close(ours.quantile(level), other, 4 * other.mc_error, scale=2 * theirs.std)
    assert (fit["b"].median, fit["c"].median) == pytest.approx((0.33, -0.33), abs=0.01)


@pytest.mark.parametrize("x_errors", [{"M": 0.3}, {"M": 0.3, "j": 0.2}], ids=["grid", "sampled"])
def test_a_surface_that_is_not_linear_agrees_with_quadrature(x_errors):
    height = bi.Parameter("height", bi.Uniform(0, 3))
    model = plane(
        f=lambda M, j: height * np.exp(M / 3) * np.sqrt(1 + j**2 / 9),
        y_errors=0.5,
        x_errors=x_errors,
        true_x=bi.Normal(1.5, 2),
    )
    heights, likelihood = np.linspace(0, 3, 301), 1.0
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    for M, j, y in zip(X["M"], X["j"], Y, strict=True):
        M, j = M + 0.3 * nodes[:, None], j + x_errors.get("j", 0) * nodes
        prior = np.outer(weights, weights) * stats.norm.pdf(M, 1.5, 2) * stats.norm.pdf(j, 1.5, 2)
        f = np.multiply.outer(heights, np.exp(M / 3) * np.sqrt(1 + j**2 / 9))
        likelihood = likelihood * (prior * stats.norm.pdf(y, f, 0.5)).sum((1, 2))
    mean, sigma = Grid(heights, likelihood).moments()
    found = bi.fit(model, seed=1)["height"]
    assert_close(found.mean, mean, 1e-4, scale=sigma)
    assert_close(found.std, sigma, 1e-4)


@pytest.mark.parametrize(
    "errors",
    [bi.Outliers(0.1, 0.1, 30), bi.AtLeast(0.1), bi.Asymmetric(0.3, 0.2)],
    ids=lambda errors: type(errors).__name__,
)
def test_error_models_in_x_agree_with_quadrature(errors):
    # The third x lies 30 sigma from where its y puts it, unless the errors have no long tails.
    x = np.array([1.0, 2.1, 3.2 if isinstance(errors, bi.Asymmetric) else 6.0, 3.9])
    y, slope = np.array([2.1, 3.9, 6.0, 8.1]), bi.Parameter("slope", bi.Uniform(1, 3))
    options = {"y_errors": 0.2, "x_errors": errors, "true_x": bi.Normal(3, 2)}
    fit = bi.fit(bi.Model(bi.Curve("c", x, y, lambda x: slope * x, **options)), seed=1)
    t, slopes = np.linspace(-1, 10, 2201), np.linspace(1, 3, 401)
    of_x = np.exp(errors.logpdf(x[:, None] - t)) * stats.norm.pdf(t, 3, 2)
    both = of_x[:, None] * stats.norm.pdf(y[:, None, None], np.outer(slopes, t), 0.2)
    each = np.trapezoid(both, t)
    grid = Grid(slopes, each.prod(0) / 2)
    mean, sigma = grid.moments()
    assert_close(fit["slope"].mean, mean, 1e-4, scale=sigma)
    assert_close(fit.log_integral(), np.log(grid.integral), 2e-3, scale=1)
    third = grid.expect(np.trapezoid(both[2] * t, t) / each[2])
    assert_close(fit["c.true_x"][2].mean, third, 1e-3, scale=0.1)
    assert 0 < fit.goodness_of_fit().p_value < 1


@pytest.mark.parametrize("order", [["M", "j"], ["j", "M"]], ids=" then ".join)
@pytest.mark.parametrize("errors", [0.5, bi.ErrorOnError(0.5, 3)], ids=["normal", "student"])
def test_one_predictor_on_a_grid_and_the_others_in_closed_form(order, errors):
    # The true M has two branches, and the slope in j depends on it.
    x, rho = {"M": [0.2], "j": [1.0]}, 0.6 * (errors == 0.5)
    places = [list(X).index(name) for name in order]
    model = plane(
        {name: x[name] for name in order},
        [1.8],
        lambda M, j: b * M**2 + j * (1 + M / 5),
        x_errors={"M": errors, "j": 0.2},
        xy_correlation={("M", "j"): rho, ("j", "y"): 0.3},
        true_x=bi.MultivariateNormal(MEAN[places], COVARIANCE[places][:, places]),
    )
    M, j = np.meshgrid(np.linspace(-3, 3, 601), np.linspace(-1, 3, 401))
    residuals = np.stack([0.2 - M, 1 - j, 1.8 - 2 * M**2 - j * (1 + M / 5)], -1)
    matrix = np.array([[1, rho, 0], [rho, 1, 0.3], [0, 0.3, 1]])
    density = stats.multivariate_normal(cov=matrix * np.outer(*[[0.5, 0.2, 0.2]] * 2)).pdf(
        residuals
    )
    if errors != 0.5:
        density *= stats.t.pdf(0.2 - M, 3, 0, 0.5) / stats.norm.pdf(0.2 - M, 0, 0.5)
    density *= stats.multivariate_normal(MEAN, COVARIANCE).pdf(np.stack([M, j], -1))
    plan, count = Plan(model, Choices(refinement={"p": 3})), 4000
    found = evaluate_at(plan.model.observations["p"].pointwise, {"b": 2})
    assert found == pytest.approx(np.log(density.sum() * 1e-4), abs=1e-3)
    values, weights = plan.values(np.full((count, 1), 2.0), 1), density / density.sum()
    for g in lambda M, j: M < 0, lambda M, j: j, lambda M, j: M**2 * j:
        drawn = g(values["p.true_M"], values["p.true_j"])
        exact = (weights * g(M, j)).sum()
        assert drawn.mean() == pytest.approx(exact, abs=4 * drawn.std() / np.sqrt(count))


def test_branches_that_cannot_be_summed_are_refused():
    x, y = {"M": [0.0, 0.1, -0.1], "j": [1, 2, 3]}, [2.0, 9.1, 27.9]
    errors = {"y_errors": 0.05, "x_errors": {"M": 1, "j": 0.05}, "true_x": bi.Normal(0, 3)}
    model = plane(x, y, lambda M, j: bi.Parameter("k", bi.Normal(1, 0.1)) * M**2 + j**3, **errors)
    with pytest.raises(bi.ConvergenceError, match=r"the true M at index \d has several branches"):
        bi.fit(model, seed=1)


def test_a_line_with_errors_in_x_may_have_only_a_scatter_in_y():
    options = {"y_errors": 0, "x_errors": 0.3, "scatter": s, "true_x": bi.Flat()}
    model = bi.Model(bi.Curve("p", X["M"], Y, lambda x: b * x, **options))
    exact = stats.norm(2 * X["M"], np.hypot(0.6, 0.5)).logpdf(Y)
    assert integrated(model, {"b": 2, "s": 0.5}) == pytest.approx(exact)


def test_a_fitted_plane_predicts_is_checked_and_is_saved(tmp_path):
    model = shipped("plane")["model"]
    fit = bi.fit(model, seed=1)
    at = fit.predict("plane", {"mass": [0, 2], "spin": 1})
    by_hand = [fit["intercept"].draws + m * fit["mass_slope"].draws for m in (0, 2)]
    assert pytest.approx(by_hand + fit["spin_slope"].draws) == at.draws.T
    assert 0.05 < fit.goodness_of_fit().p_value < 0.95
    assert fit.residuals("plane").pull.std() == pytest.approx(1, abs=0.1)
    fit.save(tmp_path / "plane.nc")
    again = bi.load(tmp_path / "plane.nc")
    assert (again["plane.true_spin"].draws == fit["plane.true_spin"].draws).all()
    with pytest.raises(bi.SpecError, match="needs a value for 'spin'"):
        fit.predict("plane", {"mass": 1})


def test_new_data_keep_the_priors_and_take_other_lengths():
    model = plane(xy_correlation=PAIRS).with_priors({"p.M_mean": bi.Normal(0, 5)})
    assert model.with_data(p=Y).digest == model.digest
    x, y = {"M": [1, 2], "j": [4, 3]}, [0, 1]
    shorter = plane(x, y, xy_correlation=PAIRS).with_priors({"p.M_mean": bi.Normal(0, 5)})
    assert model.with_data(p={"x": x, "y": y}).digest == shorter.digest
    assert model.with_data(p={"x": {"j": Y}}).observations["p"].x.tolist() == [[*X["M"]], [*Y]]
    assert set(model.rename(p="q").parameters) == {k.replace("p.", "q.") for k in model.parameters}
    drawn = plane(x_errors={"M": Y}).observations["p"].resampled(np.random.default_rng(1))
    assert list(drawn.x_errors[0].value) == list(drawn.y) != list(Y)
    assert set(zip(*drawn.x, drawn.y, strict=True)) <= set(zip(*X.values(), Y, strict=True))


def test_tables_and_units_mean_what_they_say():
    table = pd.DataFrame(X | {"y": Y})
    assert plane(table).digest == plane().with_data(p={"x": table}).digest == plane().digest
    bare = bi.Curve("p", table, Y, lambda x: a * x[:, 0], y_errors=1)
    assert evaluate_at(bare.prediction, {"a": 1}) == pytest.approx(X["M"])
    x, errors = {"M": X["M"] * u.kg, "j": X["j"] * u.g}, {"M": 500 * u.g, "j": 0.4}
    model = plane(x, x_errors=errors)
    assert model.digest == plane(x_errors={"M": 0.5, "j": 0.4}).digest
    at = model.observations["p"].at_new({"M": 2000 * u.g, "j": 1 * u.kg})
    assert evaluate_at(at, {"a": 0, "b": 1, "c": 1}) == pytest.approx(1002)
    assert model.with_data(p={"x": {"j": Y * u.kg}}).observations["p"].x[1] == pytest.approx(
        1e3 * Y
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"f": lambda x, z: a * x}, "lambda M, j"),
        ({"x": X | {"j": [1, 2]}}, r"x\['j'\] has shape \(2,\)"),
        ({"x": X | {"j": [1, 2, np.nan, 3]}}, r"x\['j'\] at index 2 is missing"),
        ({"x": X | {"j": pd.Series(Y, [3, 2, 1, 0])}, "y": pd.Series(Y)}, "another order"),
        ({"x_errors": 0.1}, "must be a dict by predictor"),
        ({"x_errors": {"m": 0.1}}, "names 'm', but the predictors are 'M', 'j'"),
        ({"x_errors": {"M": -1}}, r"x_errors\['M'\] is -1"),
        ({"xy_correlation": 0.5}, "dict by pairs"),
        ({"xy_correlation": {("M", "M"): 0.5}}, "no pair"),
        ({"xy_correlation": {("M", "j"): 0.5, ("j", "M"): 0.4}}, "both orders"),
        ({"xy_correlation": PAIRS | {("j", "y"): 0.9}}, "not positive definite"),
        ({"xy_correlation": PAIRS, "x_errors": {"M": 1}}, r"needs x_errors\['j'\]"),
        (
            {"xy_correlation": PAIRS, "x_errors": {"M": 1, "j": bi.AtLeast(1)}},
            "AtLeast errors in j",
        ),
        ({"true_x": bi.Population(2)}, "one multivariate normal"),
        ({"true_x": bi.MultivariateNormal(0, np.eye(3))}, "one entry for each predictor"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(bi.SpecError, match=message):
        plane(**options)


@pytest.mark.parametrize("kind", ["equal", "two values", "each its own", "exact j", "far away"])
def test_a_long_plane_is_condensed_to_the_full_sum(kind):
    rng, count = np.random.default_rng(1), 20_000
    sigmas, rho = rng.uniform(0.2, 0.5, (3, count)), rng.uniform(0, 0.6, count)
    if kind in ("equal", "two values"):
        sigmas, rho = rng.choice([0.3, 0.3 if kind == "equal" else 3], (3, count)), np.zeros(count)
    true, offset = rng.multivariate_normal(MEAN, COVARIANCE, count).T, 1e6 * (kind == "far away")
    pulls = rng.normal(size=(3, count))
    x = dict(zip(X, true + sigmas[:2] * pulls[:2], strict=True))
    error = sigmas[2] * (rho * pulls[0] + np.sqrt(1 - rho**2) * pulls[2])
    model = plane(
        x,
        rng.normal(offset + 2 * true[0] - true[1], 0.3) + error,
        y_errors=sigmas[2],
        x_errors={"M": sigmas[0]} | ({} if kind == "exact j" else {"j": sigmas[1]}),
        xy_correlation={("M", "y"): rho},
        scatter=s,
    )
    # A fit checks the sum where the posterior is, which is near the truth.
    point = dict.fromkeys(model.parameters, 0.56) | {"a": offset, "b": 2, "c": -1, "s": 0.3}
    point |= {"p.M_mean": 1.5, "p.j_mean": 1, "p.M_width": 1, "p.j_width": 0.9}

    def at(refinement):
        return Plan(model, Choices(refinement={"p": refinement})).model.observations["p"].pointwise

    exact = evaluate_at(at(99), point)
    # As in a fit, nodes are added until the sum is right. They must be few even then.
    finer = map(at, range(0, 100, 3))
    found = next(e for e in finer if abs(evaluate_at(e, point).sum() - exact.sum()) < 1e-3)
    assert max(node.size for node in walk(found)) <= count / 2 == len(exact) / 2
    assert evaluate_at(found, point | {"p.M_width": -1}) == -np.inf


def test_a_long_curve_may_divide_by_a_parameter():
    # This prior is flat in the slope, whose posterior is then symmetric about 1/2.
    x, t = np.arange(600.0), bi.Parameter("t", bi.PowerLaw(-2, 1, 3))
    fit = bi.fit(bi.Model(bi.Curve("c", x, x / 2, lambda x: x / t, y_errors=1)), seed=1)
    assert_close(fit["t"].median, 2, scale=4 / np.linalg.norm(x))
