"""Labels, bin edges, weights and masks are honoured or refused, and never dropped."""

import operator

import hist
import numpy as np
import pandas as pd
import polars as pl
import pytest
import uproot
import xarray as xr
from astropy.table import MaskedColumn
from astropy.utils.masked import Masked
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesinf as bi
from bayesinf.results.storage.saving import packed, unpacked
from bayesinf.spec import records
from bayesinf.spec.expressions.graph import evaluate_at, walk

MU = bi.Parameter("mu", bi.Uniform(0, 1))
KINDS = ["ee", "mm", "tt"]


def series(order):
    return pd.Series({"ee": 1.0, "mm": 2.0, "tt": 3.0}).loc[order]


def categories(order):
    return hist.Hist(hist.axis.StrCategory(order)).fill(["ee", "mm", "mm", "tt", "tt", "tt"])


def data_array(order):
    return xr.DataArray(series(order).to_numpy(), {"kind": order}, ["kind"])


def histogram(edges=(0, 1, 2, 3), **options):
    return hist.Hist.new.Var(edges, name="x").Weight().fill([0.5, 1.5, 1.6, 2.5], **options)


def line(x, y, f=lambda x: MU * x, y_errors=1, **options):
    return bi.Curve("c", x, y, f, y_errors=y_errors, **options)


def vector(mean):
    return bi.Parameter("b", bi.Normal(mean, 1))


MEETINGS = {
    "errors": lambda a, b: bi.average(a, b),
    "an error model": lambda a, b: bi.average(a, bi.Asymmetric(1, b)),
    "two sides": lambda a, b: bi.Asymmetric(a, b),
    "expected": lambda a, b: bi.Counts("n", a, MU * b + 3),
    "functions": lambda a, b: bi.Counts("n", a, np.exp(np.where(MU > 0, MU * b, 0)).cumsum()),
    "operands": lambda a, b: MU * a + b,
    "an offset": lambda a, b: bi.Counts("n", a, 9 + bi.Offset("s", b)),
    "a scale": lambda a, b: bi.Counts("n", a, 9 * bi.Normalisation("s", factor=b)),
    "a template": lambda a, b: bi.Counts("n", a, bi.Template("t", b, np.ones(3))),
    "its errors": lambda a, b: bi.Template("t", a, b),
    "trials": lambda a, b: bi.Trials("k", a, b, MU),
    "categories": lambda a, b: bi.Categories("k", a, MU * b / (MU * b).sum()),
    "a prior": lambda a, b: bi.Normal(a, b),
    "a vector": lambda a, b: bi.Counts("n", a, vector(b)),
    "a new prior": lambda a, b: bi.Model(bi.Counts("n", a, vector(a))).with_priors(
        b=bi.Normal(b, 2)
    ),
    "a fixed value": lambda a, b: bi.Model(bi.Counts("n", a, vector(a))).fix(b=b),
    "pdf": lambda a, b: bi.Normal(a, 1).pdf(b),
    "a curve": lambda a, b: line([1, 2, 3], a, x_errors=b),
    "its function": lambda a, b: line([1, 2, 3], a, lambda x: MU * x + b),
    "new data": lambda a, b: bi.Model(bi.Counts("n", a, MU * np.arange(1, 4))).with_data(n=b),
    "new errors": lambda a, b: bi.average(a, 1).with_data(values={"errors": b}),
    "rows of a list": lambda a, b: MU * [a, b],
    "a stack": lambda a, b: bi.Counts("n", a, np.stack([MU * b, MU + b]).sum(0)),
    "an integral": lambda a, b: bi.Counts("n", a, bi.integral(lambda x: MU * x, 0, b)),
    "a product": lambda a, b: (MU * a) @ b,
    "a slice": lambda a, b: bi.Counts("n", a, (MU * [b, b])[1, :]),
}


@pytest.mark.parametrize("make", [series, categories, data_array])
@pytest.mark.parametrize("meeting", MEETINGS.values(), ids=MEETINGS)
def test_labels_in_another_order_are_refused(make, meeting):
    meeting(make(KINDS), make(KINDS))
    with pytest.raises(bi.SpecError, match="in another order"):
        meeting(make(KINDS), make(["mm", "ee", "tt"]))


@pytest.mark.parametrize("meeting", MEETINGS.values(), ids=MEETINGS)
def test_other_edges_are_refused(meeting):
    meeting(histogram(), histogram())
    with pytest.raises(bi.SpecError, match="Fill both with the same edges"):
        meeting(histogram(), histogram([0, 1, 2.01, 3]))


def test_the_remedies_work():
    a, b = series(KINDS), series(KINDS[::-1])
    other, h = categories(KINDS), categories(KINDS[::-1])
    with pytest.warns(UserWarning, match="experimental"):
        h = h[list(other.axes[0])]
    for counts in bi.Counts("n", a, MU * b.loc[a.index]), bi.Counts("n", other, MU * h):
        assert evaluate_at(counts.expected, {"mu": 1}).tolist() == [1, 2, 3]
    assert evaluate_at(MU * a + b.to_numpy(), {"mu": 1}).tolist() == [4, 4, 4]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.permutations(range(4)), st.permutations(range(4)))
def test_columns_of_one_table_are_paired_rightly_or_refused(first, second):
    table = pd.DataFrame({"y": [1.0, 2, 3, 4], "e": [10.0, 20, 30, 40]})
    y, e = table.y.iloc[list(first)], table.e.iloc[list(second)]
    if first == second:
        found = bi.average(y, e).observations["values"]
        assert (np.asarray(found.noise) == 10 * found.data).all()
    else:
        with pytest.raises(bi.SpecError):
            bi.average(y, e)


def test_other_labels_are_refused_but_a_default_index_says_nothing():
    with pytest.raises(bi.SpecError, match="Select the same entries"):
        bi.average(series(["ee", "mm"]), series(["ee", "tt"]))
    found = bi.average(pd.Series([1, 2], [7, 3]), pd.Series([0.1, 0.2])).observations["values"]
    assert np.asarray(found.noise).tolist() == [0.1, 0.2]


def test_shifts_by_position_within_an_expression_are_meant():
    y = MU * series(KINDS)
    assert evaluate_at(y[1:] - y[:-1], {"mu": 1}).tolist() == [1, 1]
    assert evaluate_at(np.diff(y), {"mu": 1}).tolist() == [1, 1]
    assert evaluate_at(y + y[::-1], {"mu": 1}).tolist() == [4, 4, 4]
    bi.Counts("n", series(KINDS[::-1]), y[::-1])
    bi.Counts("n", series(KINDS), np.concatenate([y[:1], y[1:]]))
    with pytest.raises(bi.SpecError, match="another order"):
        bi.Counts("n", series(["tt", "mm"]), y[1:])


def test_a_column_that_indexes_brings_its_labels():
    groups, levels = pd.Series([1, 1, 0], KINDS), vector(pd.Series({"low": 0, "high": 9}))
    bi.Counts("n", series(KINDS), levels[groups])
    bi.Counts("n", series(KINDS[:2]), (MU * series(KINDS))[groups == 1])
    for call in (
        lambda: bi.Counts("n", series(KINDS), levels[groups[::-1]]),
        lambda: bi.Counts("n", series(KINDS), bi.take(levels, groups[::-1])),
        lambda: (MU * series(KINDS))[groups[::-1] == 1],
    ):
        with pytest.raises(bi.SpecError, match="another order"):
            call()


def test_a_matrix_has_labels_on_both_sides():
    matrix = pd.DataFrame(np.diag([1.0, 2, 3]), KINDS, KINDS)
    back = KINDS[::-1]
    bi.average(series(KINDS), bi.Covariance(matrix))
    for call in (
        lambda: bi.average(series(KINDS), bi.Covariance(matrix.loc[back, back])),
        lambda: bi.Covariance(matrix[back]),
        lambda: bi.MultivariateNormal(series(back), matrix),
        lambda: (MU * matrix) @ series(back),
        lambda: (MU * series(back)) @ matrix,
        lambda: bi.Counts("n", series(back), (MU * matrix) @ series(KINDS)),
        lambda: bi.Counts("n", series(back), (MU * matrix).T.sum(1)),
        lambda: line(matrix[["ee"]], series(back), lambda x: MU * x[:, 0]),
    ):
        with pytest.raises(bi.SpecError, match="another order"):
            call()


def test_a_transposed_histogram_is_refused():
    h = hist.Hist.new.Reg(2, 0, 1, name="x").Reg(2, 0, 1, name="y").Double().fill([0.1], [0.9])
    with pytest.raises(bi.SpecError, match="axes in the order"):
        bi.Counts("n", h, MU * h.project("y", "x") + 1)
    bi.Counts("n", h, (MU * h.project("y", "x")).T + 1)


def test_bins_are_checked_wherever_they_come_from(tmp_path):
    spectrum = MU * bi.Normal(1, 1)
    with uproot.recreate(tmp_path / "h.root") as file:
        file["h"] = histogram()
    with uproot.open(tmp_path / "h.root") as file:
        stored = file["h"]
    cut = pd.Series(pd.cut([0.5, 1.5, 1.6, 2.5], [0, 1, 2, 3]))
    for data in histogram(), stored, cut.value_counts(sort=False):
        assert bi.Counts("n", data, spectrum.binned(histogram())).x.tolist() == [0.5, 1.5, 2.5]
        with pytest.raises(bi.SpecError, match="same edges"):
            bi.Counts("n", data, spectrum.binned([0, 10, 20, 30]))
    with pytest.raises(bi.SpecError, match="another order"):
        bi.Counts("n", cut.value_counts(), spectrum.binned([0, 1, 2, 3]))
    with pytest.raises(bi.SpecError, match="same edges"):
        bi.Histogram([0, 2, 4, 6], histogram())


def test_names_become_labels_and_bind_new_data_after_saving():
    model = bi.Model(bi.Counts("n", [1, 2, 3], MU * series(KINDS) + vector(0))).fix(b=1)
    assert model.observations["n"].labels == tuple(KINDS)
    loaded = records.model_of(unpacked(packed(records.record_of(model))))
    for copy in model, loaded, bi.simulate(model, {"mu": 1}, seed=1), model.with_data(n=[0, 0, 0]):
        with pytest.raises(bi.SpecError, match="another order"):
            copy.with_data(n=series(KINDS[::-1]))
    with pytest.raises(bi.SpecError, match="another order"):
        bi.Counts("n", series(KINDS), MU, labels=KINDS[::-1])


def test_wholly_new_data_bring_their_own_labels():
    model = bi.average(series(KINDS), series(KINDS))
    two = series(["tt", "ee"])
    assert model.with_data(values={"values": two, "errors": two}).observations["values"].labels == (
        "tt",
        "ee",
    )
    assert bi.average(series(KINDS), 1).with_data(values=[1]).observations["values"].labels is None


def test_no_label_gets_into_a_model():
    """Rewrites join observations whose labels have nothing to do with each other."""
    a, b = series(KINDS), series(KINDS[::-1])
    model = bi.Model(
        bi.Counts("a", a, MU * a + vector(a) + bi.Offset("s", a)),
        bi.Measurements("y", b, errors=bi.AtLeast(b), expected=MU * b),
    )
    for copy in model, model.fix(mu=1), model.rename(b="c"):
        terms = [o.pointwise for o in copy.observations.values()]
        assert not any(node.axes for node in walk(*terms, priors=True))


def profile():
    return hist.Hist.new.Reg(3, 0, 3).Mean().fill([0.5, 0.6, 1.5, 1.6], sample=[1, 3, 4, 6])


@pytest.mark.parametrize("make", [lambda: histogram(weight=2), lambda: histogram() * 3, profile])
@pytest.mark.parametrize(
    "call",
    [
        lambda h: bi.Counts("n", h, MU),
        lambda h: bi.Counts("n", [h, h], MU),
        lambda h: bi.Trials("k", h, 100, MU),
        lambda h: bi.Trials("k", [0, 0, 0], h, MU),
        lambda h: bi.Categories("k", h, [0.2, 0.3, 0.5]),
        lambda h: bi.Sideband(h, 0.1),
        lambda h: bi.Counts("n", [1, 2, 3], MU).with_data(h),
    ],
)
def test_only_an_unweighted_histogram_holds_counts(make, call):
    call(histogram())
    with pytest.raises(bi.SpecError, match="weighted, scaled or profile"):
        call(make())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bi.Events("e", histogram(), bi.Normal(MU, 1)), "spectrum.binned"),
        (lambda: line(histogram(), [1, 2, 3]), "centers"),
        (lambda: bi.Tabulated(histogram(), [1, 2, 3]), "bi.Histogram"),
        (lambda: bi.Histogram(profile()), "is a profile"),
        (lambda: bi.Histogram(categories(KINDS)), "not of categories"),
        (lambda: bi.average(profile(), 1), "index 2 is missing"),
    ],
)
def test_a_histogram_is_not_taken_for_something_else(call, message):
    with pytest.raises(bi.SpecError, match=message):
        call()


def test_flow_bins_are_cut_in_the_open():
    model = bi.Model(bi.Counts("n", histogram([1, 2]), MU))
    assert model.observations["n"].observed.tolist() == [2]
    for copy in model, model.rename(mu="s"), records.model_of(records.record_of(model)):
        assert "(2 in the flow bins are cut)" in str(copy)
    assert "flow" not in str(bi.simulate(model, {"mu": 1}, seed=1))


@pytest.mark.parametrize(
    "holed",
    [
        np.ma.array([1, 2], mask=[False, True]),
        [1, np.ma.masked],
        [np.ma.array([1, 2], mask=[False, True])] * 2,
        MaskedColumn([1, 2], mask=[False, True]),
        Masked(np.array([1, 2]), mask=[False, True]),
        pd.Series([1, None], dtype="Int64"),
        pd.DataFrame({"a": [1, None], "b": [1, 2]}, dtype="Float64"),
        [1, pd.NA],
        pl.Series([1, None]),
    ],
)
def test_what_is_masked_is_missing(holed):
    for call in (
        lambda: bi.average(holed, 1),
        lambda: bi.Normal(0, holed),
        lambda: bi.Likelihood("l", MU * holed),
    ):
        with pytest.raises(bi.SpecError, match="missing"):
            call()
    assert np.isnan(bi.Discrete([1, 2]).cdf(holed)).any()


OPERATORS = "add sub mul truediv pow floordiv mod lt ge matmul".split()


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("column", [pd.Series, pd.Index, pl.Series, MaskedColumn, xr.DataArray])
def test_columns_work_beside_an_operator(name, column):
    combine, numbers, point = getattr(operator, name), np.array([2, 3]), np.array([1.5, 4.0])
    b = bi.Parameter("b", bi.Flat(), 2)
    found = evaluate_at(combine(b, column(numbers)), {"b": point})
    assert found == pytest.approx(1.0 * combine(point, numbers))
    # polars and xarray never hand an operator over to its right side. Nor does pandas for @, or
    # a masked array for a comparison.
    if column is pd.Series or (column is MaskedColumn and name not in ("lt", "ge")):
        left = np.dot if name == "matmul" else combine
        found = evaluate_at(left(column(numbers), b), {"b": point})
        assert found == pytest.approx(1.0 * combine(numbers, point))
