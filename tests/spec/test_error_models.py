import numpy as np
import pytest
from scipy import integrate, stats

import bayesinf as bi
from bayesinf.spec.expressions.expression import Constant

MODELS = [
    bi.AtLeast(0.7),
    bi.ErrorOnError(0.7, dof=3),
    bi.Outliers(0.7, 0.2, 5),
    bi.Asymmetric(2.5, 1.0),
    bi.Asymmetric(1.0, 1.4),
    bi.Asymmetric(1.0, 1.0),
]


def density(errors):
    return lambda r: float(np.exp(errors.log_density(Constant(r))))


@pytest.mark.parametrize("errors", MODELS, ids=str)
def test_density_tails_and_draws_agree(errors):
    for r in -2.0, -0.3, 0.0, 0.9, 2.8:
        below = integrate.quad(density(errors), -np.inf, r, epsabs=1e-12)[0]
        assert np.exp(float(errors.log_tail(Constant(r), upper=False))) == pytest.approx(
            below, abs=1e-7
        )
        assert np.exp(float(errors.log_tail(Constant(r), upper=True))) == pytest.approx(
            1 - below, abs=1e-7
        )
    drawn = errors.draw({}, np.random.default_rng(0), (3000,))
    assert (
        stats.kstest(
            drawn, lambda r: np.exp(np.asarray(errors.log_tail(Constant(r), upper=False)))
        ).pvalue
        > 0.001
    )


def test_definitions():
    assert density(bi.ErrorOnError(2, relative=0.25))(1) == pytest.approx(
        stats.t(8, scale=2).pdf(1)
    )
    mixed = integrate.quad(lambda s: 2 / s**2 * stats.norm.pdf(5, 0, s), 2, np.inf)[0]
    assert density(bi.AtLeast(2))(5) == pytest.approx(mixed)
    lopsided = density(bi.Asymmetric(2.5, 1))
    assert [lopsided(-2.5), lopsided(1)] == pytest.approx([lopsided(0) * np.exp(-0.5)] * 2)


def curve(**options):
    return bi.Curve("c", **{"x": [0, 1], "y": [1, 2], "f": lambda x: x, "y_errors": 1} | options)


def test_scatter_adds_to_a_covariance():
    matrix, scatter = np.array([[1, 0.5], [0.5, 2]]), bi.Parameter("scatter", bi.Flat(0))
    model = bi.Model(curve(y_errors=bi.Covariance(matrix), scatter=scatter))
    exact = stats.multivariate_normal([0, 1], matrix + 0.49 * np.eye(2)).logpdf([1, 2])
    assert bi.log_density(model, {"scatter": 0.7}) == pytest.approx(exact)
    assert bi.log_density(model.fix(scatter=0.7), {}) == pytest.approx(exact)


def test_renaming_a_curve_renames_its_population():
    model = (
        bi.Model(curve(x_errors=0.1)).rename(c="d").with_data(d={"x": [0, 1, 2], "y": [1, 2, 3]})
    )
    assert {name: p.shape for name, p in model.parameters.items()} == {
        "d.x_mean": (),
        "d.x_width": (),
        "d.true_x": (3,),
    }


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: bi.Covariance([[1, 2], [2, 1]]), "eigenvalue is -1"),
        (lambda: bi.ErrorOnError(1), "exactly one"),
        (lambda: bi.Asymmetric(1, -1), "minus is -1"),
        (lambda: bi.Outliers(1, 1.5, 3), "fraction is 1.5"),
        (lambda: curve(y_errors=bi.Covariance(np.eye(2)), upper_limits=[1, 0]), "censored"),
        (lambda: curve(y_errors=bi.Covariance(np.eye(3))), "lengths differ"),
        (lambda: curve(upper_limits=[0.5, 2]), "mask"),
        (lambda: curve(upper_limits=[1, 0], lower_limits=[1, 0]), "both"),
        (lambda: curve(x=[0, np.nan]), "'c': x at index 1 is missing"),
        (lambda: curve(x=[0, 1, 2]), "shape"),
        (lambda: curve(x_errors=[0.1, -1]), "x_errors at index 1"),
        (lambda: curve(x_errors=0.1, xy_correlation=1), "between -1 and 1"),
        (lambda: curve(xy_correlation=0.5), "needs x_errors"),
        (lambda: curve(f=3), "function of x"),
        (lambda: bi.Model(curve(), correlations={("a", "b"): 0.5}), "no parameter 'a'"),
    ],
)
def test_nonsense_is_refused(attempt, message):
    with pytest.raises(bi.SpecError, match=message):
        attempt()
