import numpy as np

import bayesinf as bi
from bayesinf.results.storage.saving import packed, unpacked
from bayesinf.spec import records
from bayesinf.spec.component import Component, is_built_in
from bayesinf.spec.expressions.graph import postorder
from bayesinf.spec.observations.tabulated import GridLikelihood

# A change to this table changes the format of saved fits, and needs a migration.
FIELDS = {
    "Angle": "lower upper",
    "Asymmetric": "plus minus",
    "AtLeast": "sigmas",
    "Bernstein": "lower upper coefficients span",
    "Beta": "lower upper a b",
    "Categories": "name labels counts probabilities",
    "Cauchy": "lower upper centre half_width",
    "ContinuousMaxEnt": "lower upper formula ends knots entropy",
    "Counts": "name labels observed expected x process_names process_counts process_factors",
    "Covariance": "matrix",
    "CrystalBall": "lower upper mean sigma alpha n",
    "Curve": "name labels x y function y_errors x_errors xy_correlation "
    "scatter upper_limits lower_limits latent population scatter_pulls columns joint",
    "Dirichlet": "concentrations",
    "Discrete": "values weights deviations",
    "DiscreteMaxEnt": "values weights deviations entropy",
    "ErrorOnError": "sigmas dof relative",
    "Events": "name labels values spectrum range extended exclude",
    "Exponential": "lower upper mean",
    "Flat": "lower upper",
    "Gamma": "lower upper shape rate",
    "GridLikelihood": "name labels log_likelihood",
    "Histogram": "lower upper edges contents",
    "JointPopulation": "given members means loadings",
    "Likelihood": "name labels log_likelihood",
    "LogNormal": "lower upper median factor",
    "LogUniform": "lower upper",
    "Measurements": "name labels values errors expected scatter upper_limits lower_limits "
    "scatter_pulls period",
    "Mixture": "weights parts",
    "MultivariateNormal": "mean covariance",
    "Normal": "lower upper mean sigma",
    "NormalMixture": "weights means sigmas",
    "Outliers": "sigmas fraction inflation",
    "PartialCorrelation": "concentration",
    "Penalty": "name labels log_likelihood",
    "PowerLaw": "index lower upper",
    "Shape": "lower upper formula",
    "Sideband": "lower upper counts scale",
    "Sigmas": "sigmas",
    "Spectrum": "yields shapes",
    "StudentT": "lower upper dof centre scale",
    "Tabulated": "lower upper x density guessed deviations",
    "Trials": "name labels successes trials probability stop x",
    "Uniform": "lower upper",
    "Voigt": "lower upper mean half_width sigma",
}


def everything():
    priors = [
        bi.Angle(0, 360),
        0.3 * bi.Normal(0, 1) + 0.7 * bi.Gamma(2, 3),
        bi.Beta(2, 3),
        bi.Cauchy(1, 2, lower=0),
        bi.Exponential(2),
        bi.Gamma(2, 3),
        bi.LogNormal(1, 2),
        bi.Sideband(4, 0.5),
        bi.StudentT(3, 0, 1, upper=4),
        bi.Discrete([1, 2], [0.3, 0.7]),
        bi.LogUniform(0.1, 5),
        bi.PowerLaw(-2, 0.1),
        bi.MaxEnt((0, 3), mean=1),
        bi.MaxEnt([1, 2, 3], mean=1.5),
        bi.Tabulated([0, 1, 3], [1, 2, 0]),
        bi.Histogram([0, 1, 3], [1, 2]),
        bi.Shape(lambda x: 1 + np.sin(x), lower=0, upper=3),
        bi.MultivariateNormal([1, 1], [[1, 0.2], [0.2, 1]]),
    ]
    total = sum(bi.Parameter(f"p{i}", prior).sum() for i, prior in enumerate(priors))
    m, n = bi.Parameter("m", bi.Uniform(0, 3), unit="GeV", label="μ"), bi.Parameter("n", bi.Flat(0))
    shapes = bi.CrystalBall(m, 1, 1, 3) + bi.Voigt(m, 1, 1) + bi.Bernstein([1, m])
    errors = [
        bi.AtLeast(1),
        bi.Asymmetric(1, 2),
        bi.Covariance([[1, 0.5], [0.5, 1]]),
        bi.ErrorOnError(1, relative=0.2),
        bi.Outliers(1, 0.1, 5),
    ]
    area = bi.integral(lambda x: np.exp(-m * x), 0, n) * bi.Normalisation("k", up=0.2, down=-0.1)
    return bi.Model(
        *(bi.Measurements(f"y{i}", [1, 2], errors=e, expected=m) for i, e in enumerate(errors)),
        bi.Measurements("sum", [9, 8], errors=1, expected=total, upper_limits=[False, True]),
        bi.Events("events", [1, 2, 7], n * shapes, range=(0, 3)),
        bi.Counts("counts", [1, 2], area + np.cumsum(m * np.ones(2)), labels=["a", "b"]),
        bi.Trials("trials", 2, 5, m / 3, stop="successes"),
        bi.Categories("kinds", [1, 2], bi.Parameter("shares", bi.Dirichlet([1, 2]))),
        bi.Curve(
            "curve", [0, 1], [1, 2], lambda x: m * x**2, y_errors=1, x_errors=0.2,
            true_x=bi.Population(2),
        ),
        bi.Curve(
            "plane", {"u": [0, 1], "v": [1, 3], "w": [2, 1]}, [1, 2], lambda u, v, w: m * u + v * w,
            y_errors=1, x_errors={"u": 0.2, "v": bi.AtLeast(1)}, xy_correlation={("u", "y"): 0.3},
        ),
        bi.Likelihood("more", -(m**2) * bi.Parameter("gone", bi.Flat())),
        bi.Penalty("small", -(m**2)),
        GridLikelihood.of("grid", [m], [np.arange(4.0)], -np.arange(4.0)),
        poi="m",
    ).fix(gone=2)  # fmt: skip


def test_every_component_comes_back_as_it_was():
    model = everything()
    record = records.record_of(model)
    held = {item[1]: " ".join(item[2]) for item in record["items"] if item[0] == "component"}
    assert held == FIELDS
    back = records.model_of(unpacked(packed(record)))
    assert (back.digest, str(back), back.poi) == (model.digest, str(model), "m")
    for name, observation in model.observations.items():
        assert back.observations[name].pointwise.shape == observation.pointwise.shape


def test_our_classes_have_distinct_names():
    ours = [kind for kind in postorder([Component], type.__subclasses__, id) if is_built_in(kind)]
    assert len({kind.__name__ for kind in ours}) == len(ours)


def test_a_graph_of_any_depth_is_recorded():
    x = bi.Parameter("x", bi.Normal(0, 1))
    for _ in range(5000):
        x = np.sin(x)
    model = bi.Model(bi.Likelihood("deep", x))
    assert records.model_of(unpacked(packed(records.record_of(model)))).digest == model.digest


def test_an_integral_over_two_columns_comes_back_as_one():
    tilt = bi.Parameter("tilt", bi.Uniform(0, 1))
    shape = bi.Shape(lambda x, y: np.exp(-tilt * x * y))
    data, square = {"x": [0.2, 0.5], "y": [0.7, 0.1]}, {"x": (0, 1), "y": (0, 1)}
    smeared = 4 * bi.convolve(bi.Landau(tilt, 1), bi.Normal(0, 1))
    counts = bi.Counts("n", [3, 1], smeared.binned([0, 2, 9]))
    model = bi.Model(bi.Events("events", data, shape, range=square), counts)
    loaded = records.model_of(records.record_of(model))
    assert bi.log_density(loaded, {"tilt": 0.4}) == bi.log_density(model, {"tilt": 0.4})
