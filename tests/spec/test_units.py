"""A unit is honoured or refused, and never dropped."""

import operator
import pickle

import astropy.units as u
import numpy as np
import pandas as pd
import pint
import pytest
import xarray as xr
from astropy.table import Column, MaskedColumn
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayesinf as bi
from bayesinf.spec import records
from bayesinf.spec.expressions.graph import evaluate_at

# astropy warns when it meets the text in `Parameter.unit`, before it hands the operator over.
pytestmark = pytest.mark.filterwarnings("ignore:.* involving a unit and a 'str'")

REGISTRY = pint.UnitRegistry()
M = bi.Parameter("m", bi.Flat())
MAKERS = {
    "astropy": u.Quantity,
    "pint": lambda values, unit: REGISTRY.Quantity(np.array(values), unit),
    "column": lambda values, unit: Column(np.atleast_1d(values), unit=unit),
    "masked column": lambda values, unit: MaskedColumn(np.atleast_1d(values), unit=unit),
    "list": lambda values, unit: [u.Quantity(value, unit) for value in values],
    "pint list": lambda values, unit: [REGISTRY.Quantity(value, unit) for value in values],
    "xarray": lambda values, unit: xr.DataArray(REGISTRY.Quantity(np.array(values), unit)),
}
each_maker = pytest.mark.parametrize("q", MAKERS.values(), ids=MAKERS)


def log_likelihood(observation, **point):
    return float(evaluate_at(observation.pointwise, point).sum())


def measured(values, errors):
    return bi.Measurements("y", values, errors=errors, expected=M)


@each_maker
@pytest.mark.parametrize("other", ["astropy", "pint"])
def test_errors_take_the_unit_of_their_values(q, other):
    found = measured(q([1000.0, 1010.0], "mV"), MAKERS[other]([0.01, 0.02], "V"))
    exact = stats.norm.logpdf([1000, 1010], 1003, [10, 20]).sum()
    assert log_likelihood(found, m=1003) == pytest.approx(exact)
    assert str(found.unit) == "mV"


@settings(max_examples=30, derandomize=True, deadline=None)
@given(*[st.sampled_from(["nm", "mm", "m", "km", "au"])] * 2, st.sampled_from(list(MAKERS)))
def test_the_unit_of_an_error_does_not_matter(first, second, maker):
    errors = MAKERS[maker](([0.5, 2.0] * u.Unit(first)).to_value(second), second)
    found = measured([1, 2] * u.Unit(first), errors)
    assert log_likelihood(found, m=0) == pytest.approx(stats.norm.logpdf([1, 2], 0, [0.5, 2]).sum())


@pytest.mark.parametrize("q", [MAKERS["astropy"], MAKERS["pint"]])
@pytest.mark.parametrize(
    "model",
    [
        lambda k, _: bi.Asymmetric(k([1, 2]), k(3)),
        lambda k, _: bi.AtLeast(k([1, 2])),
        lambda k, _: bi.Outliers(k(2), 0.1, 5),
        lambda k, _: bi.ErrorOnError(k(2), relative=0.2),
        lambda _, k2: bi.Covariance(k2([[4, 1], [1, 9]])),
    ],
)
def test_error_models_are_converted(q, model):
    errors = model(lambda v: q(np.divide(v, 1e3), "V"), lambda v: q(np.divide(v, 1e6), "V**2"))
    exact = log_likelihood(measured([1, 3], model(np.array, np.array)), m=2)
    for _ in range(2):  # Using an error model does not change it.
        assert log_likelihood(measured(q([1, 3], "mV"), errors), m=2) == pytest.approx(exact)
    with pytest.raises(bi.SpecError, match="is in"):
        measured([1, 3], errors)


def test_an_error_is_a_difference_on_a_scale_with_its_own_zero():
    for values, errors in [
        ([20, 21] * u.deg_C, 500 * u.mK),
        (REGISTRY.Quantity([20.0, 21.0], "degC"), REGISTRY.Quantity(0.9, "degF")),
        ([20, 21] * u.ABmag, 500 * u.mmag),
    ]:
        exact = stats.norm.logpdf([20, 21], 20, 0.5).sum()
        assert log_likelihood(measured(values, errors), m=20) == pytest.approx(exact)
    warm = measured([20, 21] * u.deg_C, 1).with_data([300, 301] * u.K)
    assert warm.values == pytest.approx([26.85, 27.85])
    with pytest.raises(bi.SpecError, match="cannot be converted"):
        measured([20, 21] * u.ABmag, 1).with_data([20, 21] * u.STmag)


def test_a_curve_has_a_unit_on_each_axis():
    def curve(x, y, **errors):
        return bi.Curve("c", x, y, lambda x: M * x, true_x=bi.Flat(), **errors)

    errors = {"y_errors": 10 * u.cm, "scatter": 200 * u.mm, "x_errors": 50 * u.ms}
    found = curve([1, 2] * u.s, [3, 5] * u.m, **errors)
    plain = curve([1, 2], [3, 5], y_errors=0.1, scatter=0.2, x_errors=0.05)
    point = {"m": 2.7, "c.true_x": [1.1, 1.9]}
    assert log_likelihood(found, **point) == pytest.approx(log_likelihood(plain, **point))
    assert evaluate_at(found.at_new([1] * u.min), point) == pytest.approx([162])
    again = found.with_data({"x": [1000, 2000] * u.ms, "y_errors": 100 * u.mm})
    assert log_likelihood(again, **point) == pytest.approx(log_likelihood(plain, **point))
    assert (str(again.units["x"]), str(again.unit)) == ("s", "m")


def test_the_range_of_events_is_converted():
    events = bi.Events("e", [1, 2, 9] * u.GeV, bi.Normal(M, 1), range=(0, 5000 * u.MeV))
    assert events.range == pytest.approx((0, 5))
    assert events.with_data([1500] * u.MeV).data == pytest.approx([1.5])


def test_the_unit_outlasts_changes_and_saving():
    model = bi.average([1, 2] * u.mV, 0.1).with_priors(mean=bi.Normal(0, 9)).rename(values="v")
    assert model.parameters["mean"].unit == "mV"
    for copy in (
        model,
        records.model_of(records.record_of(model)),
        pickle.loads(pickle.dumps(model)),
    ):
        new = copy.with_data(v=[3, 4]).with_data(v=[1, 2] * u.V)
        assert new.observations["v"].values == pytest.approx([1000, 2000])


@each_maker
@pytest.mark.parametrize(
    "call",
    [
        lambda v: bi.Normal(v, 1),
        lambda v: bi.Normal(0, 1, upper=v),
        lambda v: bi.Normal(0, 1).pdf(v),
        lambda v: bi.Normal(0, 1).cdf(v),
        lambda v: bi.Discrete(v),
        lambda v: bi.Tabulated(v, [1, 1]),
        lambda v: bi.Offset("s", v),
        lambda v: bi.Template("t", v, [1, 1]),
        lambda v: bi.Counts("n", v, M),
        lambda v: bi.Measurements("y", [1, 2], errors=v, expected=M),
        lambda v: bi.Measurements("y", [1, 2], errors=1, expected=v),
        lambda v: (M * bi.Normal(0, 1)).binned(v),
        lambda v: bi.Model(bi.Counts("n", 1, bi.Parameter("k", bi.Flat(), 2).sum())).fix(k=v),
        lambda v: M + v,
    ],
)
def test_any_other_quantity_is_refused(q, call):
    with pytest.raises(bi.SpecError):
        call(q([1.0, 2.0], "deg"))


@pytest.mark.parametrize("combine", [operator.mul, operator.add, operator.truediv, np.multiply])
@pytest.mark.parametrize("maker", ["astropy", "column", "masked column"])
@pytest.mark.parametrize("unit", ["", "km"])
def test_a_quantity_on_the_left_is_refused_too(combine, maker, unit):
    with pytest.raises(bi.SpecError, match="is in m"):
        combine(MAKERS[maker]([1.0, 2.0], "m"), bi.Parameter("k", bi.Flat(), unit=unit))


def test_a_pint_quantity_that_wraps_an_expression_is_refused():
    with pytest.raises(bi.SpecError, match="is in m"):
        bi.Counts("n", [1, 2], MAKERS["pint"]([1.0, 2.0], "m") * M)


@pytest.mark.parametrize("angle", [30 * u.deg, REGISTRY.Quantity(30, "deg")])
def test_the_line_in_a_refusal_works(angle):
    with pytest.raises(bi.SpecError) as caught:
        M + angle
    assert eval("angle" + str(caught.value).split()[-1]) == 30


@each_maker
def test_a_dimensionless_quantity_becomes_a_number(q):
    assert np.asarray(bi.Normal(0, q([5.0, 10.0], "%")).sigma) == pytest.approx([0.05, 0.1])
    assert evaluate_at(M * q([1.0, 2.0], "km / m"), {"m": 2}) == pytest.approx([2000, 4000])
    found = measured(q([5.0, 6.0], "%"), q([1.0, 1.0], "%"))
    assert log_likelihood(found, m=0.05) == pytest.approx(
        stats.norm.logpdf([0, 0.01], 0, 0.01).sum()
    )


@pytest.mark.parametrize("q", [MAKERS["astropy"], MAKERS["pint"]])
def test_per_cent_on_the_left_of_an_operator(q):
    counts = bi.Counts("n", [1, 2], q([5.0, 10.0], "%") * M)
    assert evaluate_at(counts.expected, {"m": 100}) == pytest.approx([5, 10])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: measured([1, 2] * u.V, 1 * u.s), "is in s, which cannot be converted to V"),
        (lambda: measured([1, 2] * u.V, 5 * u.percent), "Multiply a relative error"),
        (lambda: measured([1, 2] * u.percent, 0.5), "Give both in %"),
        (lambda: measured([1, 2] * u.percent, bi.AtLeast(0.5)), "Give both in %"),
        (lambda: measured([1 * u.V, 2], 1), "mixes values in V with plain numbers"),
        (lambda: measured([1, 2] * u.V, bi.Covariance(np.eye(2) * u.V)), r"\(V\)\*\*2"),
        (lambda: measured([1, 2] * u.V, 1).with_data([1, 2] * u.s), "cannot be converted"),
        (lambda: bi.Events("e", [1, 2], bi.Normal(M, 1), range=[0, 3] * u.GeV), "range is in GeV"),
    ],
)
def test_units_that_do_not_go_together(call, message):
    with pytest.raises(bi.SpecError, match=message):
        call()


def test_two_observations_share_one_unit_of_a_dimension():
    volts = bi.average([1, 2] * u.V, 0.1)
    with pytest.raises(bi.SpecError, match=r'values.to\("V"\)'):
        volts + measured(REGISTRY.Quantity([1.0], "mV"), 1)
    for fine in REGISTRY.Quantity([1.0], "volt"), [1] * u.s, [1]:
        assert len((volts + measured(fine, 1)).observations) == 2


def test_a_list_of_quantities_takes_its_first_unit():
    assert measured([1 * u.V, 500 * u.mV], 1).values == pytest.approx([1, 0.5])
    column = pd.Series([1 * u.V, 500 * u.mV], dtype=object)
    assert measured(column, 1).values == pytest.approx([1, 0.5])


def test_what_only_looks_like_a_unit_is_none():
    assert measured(pd.Series({"unit": 1.0, "magnitude": 2.0}), 1).unit is None
    assert bi.Counts("n", [3, 4] * u.ct, M).observed.tolist() == [3, 4]
    assert bi.Tabulated([0, 2], [1, 1] / u.GeV).pdf(1) == pytest.approx(0.5)


def test_figures_show_the_units():
    curve = bi.Curve("c", [1, 2] * u.s, [3, 5] * u.m, lambda x: M * x, y_errors=1 * u.dm)
    events = bi.Events("e", [2, 3] * u.GeV, bi.Normal(M, 1), range=(0, 5))
    fit = bi.fit(bi.Model(curve, events), seed=1)
    for name, labels in ("c", ("y [m]", "x [s]")), ("e", ("Events / 1 GeV", "e [GeV]")):
        above, below = fit.plot(name).axes
        assert (above.get_ylabel(), below.get_xlabel()) == labels


@pytest.mark.parametrize(
    ("unit", "same", "other"), [("mV", "mV", "V"), ("GeV", "GeV/c²", "MeV"), ("um", "µm", "m")]
)
def test_a_parameter_is_not_shown_in_another_unit_than_its_measurements(unit, same, other):
    def measure(shown):
        mean = bi.Parameter("m", bi.Flat(), unit=shown)
        return bi.Measurements("y", [1, 2] * u.Unit(unit), errors=1, expected=mean)

    assert measure(same).values.tolist() == [1, 2]
    with pytest.raises(bi.SpecError, match=f"would be shown in {other}"):
        measure(other)
