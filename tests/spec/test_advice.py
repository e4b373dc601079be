"""Refusals whose advice must fit the call, and inputs that once were refused."""

import astropy.units as u
import hist
import numpy as np
import pytest
from astropy.table import Table
from scipy import sparse, stats

import bayesinf as bi
from bayesinf.spec.expressions.graph import evaluate_at

A, B = bi.Parameter("a", bi.Flat()), bi.Parameter("b", bi.Flat())


def line(y=(2.1, 3.9, 6.0), **options):
    return bi.Model(bi.Curve("c", [1, 2, 3], y, lambda x: A + B * x, **options))


def test_three_points_with_errors_in_x_hear_of_true_x():
    with pytest.raises(bi.ImproperError, match=r"true_x=, such as bi.Uniform"):
        bi.fit(line(y_errors=0.2, x_errors=0.1), seed=1)
    slope = bi.fit(line(y_errors=0.2, x_errors=0.1, true_x=bi.Uniform(0, 4)), seed=1)["b"]
    # Least squares gives 1.95 ± 0.2, with the errors in x carried over into y.
    assert slope.median == pytest.approx(1.95, abs=0.1)


def test_a_function_written_for_curve_fit():
    with pytest.raises(bi.SpecError, match="function of x alone"):
        bi.Curve("c", [1, 2], [1, 2], lambda x, a, b: a + b * x, y_errors=1)


@pytest.mark.parametrize("scatter", [0.5, bi.Parameter("s", bi.Uniform(0, 1))])
def test_an_error_may_be_zero_beside_a_scatter(scatter):
    model = line(y_errors=[0.3, 0, 0], scatter=scatter, upper_limits=[False, False, True])
    found = evaluate_at(model.observations["c"].pointwise, {"a": 0, "b": 2.1, "s": 0.5})
    exact = stats.norm.logpdf([2.1, 3.9], [2.1, 4.2], [0.34**0.5, 0.5])
    assert found == pytest.approx([*exact, stats.norm.logcdf(6, 6.3, 0.5)])


@pytest.mark.parametrize(
    "call",
    [
        lambda: line(y_errors=[1, 1, 0]),
        lambda: line(y_errors=[1, 1, 0], scatter=[1, 1, 0]),
        lambda: line(y_errors=[1, 1, 0], scatter=bi.Parameter("s", bi.Flat(0))).fix(s=0),
        lambda: line(y_errors=[1, 1, -1], scatter=1),
    ],
)
def test_a_point_needs_some_width(call):
    with pytest.raises(bi.SpecError, match=r"y_errors at index 2 is .*must be positive"):
        call()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda a: bi.Normal(a, 2, lower=0), stats.truncnorm(-0.75, np.inf, 1.5, 2)),
        (lambda a: bi.Uniform(0, a), stats.uniform(0, 1.5)),
        (lambda a: bi.Gamma(2, a), stats.gamma(2, scale=1 / 1.5)),
        (lambda a: bi.Exponential(a), stats.expon(scale=1.5)),
        (lambda a: bi.Cauchy(0, a), stats.cauchy(0, 1.5)),
        (lambda a: bi.Discrete([0, 1], [1 - a / 2, a / 2]), stats.bernoulli(0.75)),
    ],
)
def test_densities_are_expressions_where_there_are_parameters(ours, theirs):
    x = np.array([-1, 0, 0.5, 1, 4])
    point, unknown = {"a": 1.5, "x": x}, bi.Parameter("x", bi.Flat(), 5)
    for name in "logpdf", "pdf", "cdf":
        exact = getattr(theirs, name if hasattr(theirs.dist, name) else name.replace("pdf", "pmf"))
        assert getattr(ours(1.5), name)(x) == pytest.approx(exact(x))
        for found in getattr(ours(A), name)(x), getattr(ours(1.5), name)(unknown):
            assert evaluate_at(found, point) == pytest.approx(exact(x))


def test_a_likelihood_of_densities_fits_with_points_outside_the_support():
    """Four decays, one that outlived the run, and a term that is level beyond a bound."""
    rate = bi.Parameter("rate", bi.Flat(lower=0))
    decay = bi.Exponential(1 / rate)
    level = np.sum(decay.cdf([-1, 0]) + decay.pdf(-1))
    total = decay.logpdf([1, 2, 3, 1]).sum() + np.log1p(-decay.cdf(3)) + level
    median = bi.fit(bi.Model(bi.Likelihood("decays", total)), seed=1)["rate"].median
    assert median == pytest.approx(stats.gamma(5, scale=0.1).median(), abs=5 * median.mc_error)


def test_a_whole_table_is_no_column():
    table = Table({"y": [1.0, 2.0], "error": [0.1, 0.1]})
    with pytest.raises(bi.SpecError, match="table of y, error; give one column"):
        bi.Measurements("m", table, errors=1, expected=A)


def test_histograms_that_were_added_hear_of_their_values():
    run = hist.Hist.new.Reg(2, 0, 2).Double().fill([0.5, 1.5, 1.5])
    with pytest.raises(bi.SpecError, match=r"added to another.*\.values\(\)"):
        bi.Counts("n", run + run, A)
    assert bi.Counts("n", (run + run).values(), A).data.tolist() == [2, 4]


@pytest.mark.parametrize(
    "call",
    [
        lambda: bi.log_density("model", {}),
        lambda: bi.take([], A),
        lambda: bi.take([1, 2], np.nan),
        lambda: bi.Parameter("p", bi.Flat(), shape=1 * u.m),
        lambda: bi.Events("e", [1], bi.Normal(A, 1), range=hist.Hist.new.Reg(2, 0, 2).Double()),
    ],
)
def test_an_object_in_the_wrong_place(call):
    with pytest.raises(bi.SpecError):
        call()


def test_the_x_of_a_curve_and_a_measurement_share_their_unit():
    def scan(name, x_unit, y_unit=1):
        x, y = np.array([1, 2]) * x_unit, np.array([3, 4]) * y_unit
        return bi.Curve(name, x, y, lambda x: B * (x - A), y_errors=1)

    mass = bi.Measurements("mass", 1.5 * u.GeV, errors=0.1, expected=A)
    for order in 1, -1:
        with pytest.raises(bi.SpecError, match=r"carry no units.*\.to\("):
            bi.Model(*[scan("scan", u.MeV), mass][::order])
        both = [scan("one", u.MeV, u.GeV), scan("other", u.MeV, u.GeV), mass]
        assert len(bi.Model(*both[::order]).observations) == 3


def test_systematics_do_not_hide_the_unit_of_a_parameter():
    mass = bi.Parameter("mass", bi.Flat(), unit="GeV")
    expected = mass * bi.Normalisation("scale", 0.01) + bi.Offset("bias", 1)
    with pytest.raises(bi.SpecError, match="mass would be shown in GeV"):
        bi.Measurements("m", 938 * u.MeV, errors=1, expected=expected)
    assert bi.Measurements("m", 938 * u.MeV, errors=1, expected=1000 * mass).data == 938


def test_a_projection_is_not_laid_along_another_axis():
    plane = hist.Hist.new.Reg(2, 0, 2, name="x").Reg(2, 0, 2, name="y").Double().fill([0], [1])
    with pytest.raises(bi.SpecError, match="axes in the order"):
        bi.Counts("n", plane, A * plane.project("x") + 1)
    assert bi.Counts("n", plane, A * plane.project("y") + 1).data.shape == (2, 2)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_the_product_of_a_numpy_matrix_is_not_taken_element_by_element():
    response, column = sparse.csr_matrix([[1, 2], [3, 4]]).todense(), A * np.array([[1], [10]])
    for product in (lambda: response * column), (lambda: column.T * response):
        with pytest.raises(bi.SpecError, match="write @"):
            product()
    assert evaluate_at(response @ column, {"a": 1}).tolist() == [[21], [43]]
