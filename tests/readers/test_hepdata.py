import json
import re

import numpy as np
import pytest
import yaml
from scipy import stats

import bayesinf as bi

TABLE = """\
independent_variables:
- header: {name: PT, units: GeV}
  values:
  - {low: 0, high: 10}
  - {low: 10, high: 30, value: 17}
  - {low: 30, high: 60}
dependent_variables:
- header: {name: SIG, units: pb}
  values:
  - value: 8.0
    errors:
    - {symerror: 0.3}
    - {symerror: 0.4}
    - {label: lumi, symerror: 5%}
    - {label: scale, asymerror: {plus: 0.2, minus: -0.1}}
  - value: 2e0
    errors:
    - {symerror: '0.1'}
    - {label: lumi, symerror: 5 %}
    - {label: scale, asymerror: {plus: '', minus: -0.3}}
  - {value: '-'}
"""
mu = bi.Parameter("mu", bi.Flat())


@pytest.fixture
def read(tmp_path):
    def read(text, name="table.yaml", encoding="utf-8", **options):
        (tmp_path / name).write_text(text, encoding, **options)
        return bi.read_hepdata(tmp_path / name)

    return read


def assert_same(a, b):
    for key in ("x", "low", "high", "values", "errors"):
        np.testing.assert_equal(getattr(a, key), getattr(b, key))


def test_every_kind_of_error(read):
    table = read(TABLE)
    np.testing.assert_equal(
        [table.x, table.high, table.values], [[5, 17, 45], [10, 30, 60], [8, 2, np.nan]]
    )
    errors = {
        "error": [0.3, 0.1],
        "error 2": [0.4, 0],
        "lumi": [0.4, 0.1],
        "scale": [[0.2, 0], [-0.1, -0.3]],
    }
    np.testing.assert_equal(table.dropna().errors, errors)
    with pytest.raises(bi.SpecError, match="row 2 is missing"):
        table.measurements("t", mu)


def test_correlated_errors_become_sources(read):
    table = read(TABLE).dropna()
    model = bi.Model(table.measurements("t", mu, correlated=["scale"], shared={"lumi": "lumi"}))
    # At -1 the truth lies `plus` above the values, so they are predicted that much lower.
    exact = stats.norm.logpdf(
        [8, 2], 4 * 1.05 - np.array([0.2, 0]), [0.5, 0.1]
    ).sum() + 2 * stats.norm.logpdf(1)
    assert bi.log_density(model, {"mu": 4, "lumi": 1, "t.scale": -1}) == pytest.approx(exact)
    errors = table.measurements("t", mu).errors
    np.testing.assert_allclose(
        [errors.plus.value**2, errors.minus.value**2], [[0.45, 0.02], [0.42, 0.11]]
    )


def test_json_as_the_site_serves_it(read):
    document = yaml.safe_load(TABLE)
    pairs = zip(
        document["independent_variables"][0]["values"],
        document["dependent_variables"][0]["values"],
        strict=True,
    )
    served = {
        "headers": [{"name": "PT", "colspan": 1}, {"name": "SIG", "colspan": 1}],
        "values": [{"x": [x], "y": [y]} for x, y in pairs],
    }
    served["values"][2]["y"][0]["errors"] = [{"symerror": 0, "hide": True}]
    for form in document, served:
        assert_same(read(json.dumps(form), "table.json", "utf-8-sig"), read(TABLE))


def test_published_tables_read_the_same_however_they_are_saved(data, read):
    paths = sorted((data / "hepdata").glob("HEPData-*"))
    assert len(paths) == 5
    for path in paths:
        table, text = bi.read_hepdata(path), path.read_text()
        rows = yaml.safe_load(text)["dependent_variables"][0]["values"]
        assert table.dropna().values.tolist() == [
            row["value"] for row in rows if row["value"] != "-"
        ]
        assert_same(read(text, encoding="utf-8-sig", newline="\r\n"), table)
        assert_same(read(text, encoding="utf-16"), table)
        number = r"(?<=: )-?\d+\.\d+(?=[,}\n])"
        assert_same(read(re.sub(number, lambda m: f'"{m[0]}"', text)), table)
        assert_same(
            read(
                re.sub(
                    number, lambda m: f"{m[0].replace('.', '')}e-{len(m[0].split('.')[1])}", text
                )
            ),
            table,
        )


def test_covariance_of_the_systematics_alone_gains_the_statistical_errors(data):
    table, covariance = (
        bi.read_hepdata(data / f"hepdata/HEPData-ins1118047-v1-Table_{i}.yaml") for i in (1, 2)
    )
    matrix = covariance.values.reshape(11, 11)
    found = table.measurements("t", mu, covariance=covariance).errors.matrix.value
    np.testing.assert_allclose(found, matrix + np.diag(table.errors["stat"] ** 2))
    np.testing.assert_allclose(
        table[::-2].measurements("t", mu, covariance=covariance).errors.matrix.value,
        found[::-2, ::-2],
    )
    np.testing.assert_allclose(
        table.measurements("t", mu, covariance=found).errors.matrix.value, found
    )
    with pytest.raises(bi.SpecError, match="count twice"):
        table.measurements("t", mu, correlated=["sys"], covariance=covariance)
    with pytest.raises(bi.SpecError, match="correlation matrix"):
        table.measurements("t", mu, covariance=np.eye(11))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace("2e0", "2,0"), "row 1: the value is '2,0'"),
        (TABLE.replace("'0.1'", "big"), "row 1: the error 'error' is 'big'"),
        (TABLE.replace("symerror: 0.3", "size: 0.3"), "row 0.*symerror"),
        (TABLE.replace("  - {value: '-'}\n", ""), "row 2 is incomplete"),
        (TABLE.replace("low: 30, ", ""), "row 2.*'low'"),
        (TABLE[:-8], "not valid YAML.*line"),
        ("", "is empty"),
        ("!!python/object/apply:os.getcwd [1]", "must be a mapping"),
        ("[" * 10**6, "nest"),
        ("#" * (33 << 20), "larger"),
    ],
    ids=range(10),
)
def test_malformed_tables(read, text, message):
    with pytest.raises(bi.SpecError, match=message):
        read(text)


def variable(*rows):
    return {"header": {"name": "V"}, "values": list(rows)}


def document_of(rows, *axes):
    axes = [variable(*(x if isinstance(x, dict) else {"value": x} for x in axis)) for axis in axes]
    return json.dumps({"independent_variables": axes, "dependent_variables": [variable(*rows)]})


def one_row(row, x="{value: 1}"):
    return f"independent_variables: [values: [{x}]]\ndependent_variables: [values: [{row}]]"


@pytest.mark.parametrize(
    ("row", "errors"),
    [
        ("{value: 2, errors: [{symerror: 1, hide: false}]}", {"error": [1]}),
        ("{value: 2, errors: [{symerror: 1, label: null}]}", {"error": [1]}),
        ("{value: 2, errors: ~}", {}),
        ("{value: 2, <<: {value: 3, errors: [symerror: 50%]}}", {"error": [1]}),
        ("{value: 2, errors: [&e {symerror: 1}, {<<: [*e], label: b}]}", {"error": [1], "b": [1]}),
        ("{value: 2, errors: [{symerror: !!float '1', label: !!python/unicode a}]}", {"a": [1]}),
        ("{value: -2, errors: [symerror: 50%]}", {"error": [1]}),
        # HEPData's converter takes value * per cent / 100, with the sign of the value.
        ("{value: -2, errors: [asymerror: {plus: 50%, minus: -25%}]}", {"error": [[-1], [0.5]]}),
        ("{value: '-', errors: [symerror: .nan]}", {"error": [np.nan]}),
    ],
)
def test_forms_of_a_row(read, row, errors):
    np.testing.assert_equal(read(one_row(row)).errors, errors)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("{value: 2,5}", "row 0.*decimal point"),
        ("{value: 2, errors: [{symerror: 1,5}]}", "row 0.*decimal point"),
        ("{value: 2, errors: [asymerror: {plus: 1,5, minus: -1}]}", "row 0.*decimal point"),
        ("{value: 2, error: [symerror: 1]}", "row 0 has the unknown key 'error'"),
        ("{value: 2, value: 3}", "line 2: the key 'value' stands twice"),
        ("{value: 2, errors: [symerror: .nan]}", "row 0.*not a number"),
        ("{value: 1e300}", "row 0.*below"),
        ("{value: 2, errors: [symerror: 1, symerror: 2, {symerror: 3, label: error 2}]}", "both"),
    ],
)
def test_rows_that_would_be_misread(read, row, message):
    with pytest.raises(bi.SpecError, match=message):
        read(one_row(row))


@pytest.mark.parametrize(
    ("x", "number", "key"),
    [
        ("{value: 1_2}", np.nan, "1_2"),
        ("{value: '>= 4 jets'}", np.nan, ">= 4 jets"),
        ("{value: barrel, low: 0, high: 1.5}", 0.75, (0, 1.5)),
        ("{low: 1, high: .Inf}", np.inf, (1, np.inf)),
    ],
)
def test_bins_with_names_or_open_ends(read, x, number, key):
    table = read(one_row("{value: 1}", x))
    np.testing.assert_equal((table.x[0], table.keys[0][0]), (number, key))


def test_errors_of_one_sign_count_on_their_side_alone(read):
    errors = "[symerror: 3, asymerror: {plus: 4, minus: 1}, asymerror: {plus: '', minus: -1}]"
    found = read(one_row(f"{{value: 9, errors: {errors}}}")).measurements("t", mu).errors
    np.testing.assert_allclose([found.plus.value, found.minus.value], [[5], [10**0.5]])


def test_per_cent_errors_of_a_negative_value_point_the_same_way_when_correlated(read):
    errors = "[symerror: 1, {label: s, asymerror: {plus: 50%, minus: -25%}}]"
    table = read(one_row(f"{{value: -2, errors: {errors}}}"))
    model = bi.Model(table.measurements("t", mu, correlated=["s"]))
    for pull, change in zip([-1, 1], table.errors["s"][:, 0], strict=True):
        found = bi.log_density(model, {"mu": -2 + change, "t.s": pull})
        assert found == pytest.approx(stats.norm.logpdf([0, 1]).sum())
    table = read(one_row(f"{{value: 2, errors: {errors.replace('25', '100')}}}"))
    with pytest.raises(bi.SpecError, match="-100 % or beyond in row 0"):
        table.measurements("t", mu, correlated=["s"])


def test_a_label_spelt_in_two_ways_is_not_half_correlated(read):
    table = read(TABLE.replace("lumi, symerror: 5 %", "Lumi, symerror: 5 %")).dropna()
    with pytest.raises(bi.SpecError, match="'lumi' and others 'Lumi'"):
        table.measurements("t", mu, correlated=["lumi"])
    model = bi.Model(table.measurements("t", mu, ["scale"], {"lumi": "L", "Lumi": "L"}))
    exact = stats.norm.logpdf([8, 2], 4 * 1.05, [0.5, 0.1]).sum() + stats.norm.logpdf([0, 1]).sum()
    assert bi.log_density(model, {"mu": 4, "L": 1, "t.scale": 0}) == pytest.approx(exact)


MATRIX = np.array([[4.0, 1, 0.5], [1, 9, 2], [0.5, 2, 16]])
EDGES = [{"low": low / 10, "high": (low + 1) / 10} for low in range(3)]


def covariance_of(bins, matrix=MATRIX):
    i, j = np.tril_indices(len(bins))
    rows = [{"value": value} for value in matrix[i, j].tolist()]
    return document_of(rows, [bins[k] for k in i], [bins[k] for k in j])


@pytest.mark.parametrize("rows", [[0, 1, 2], [2, 0, 1], [0, 1], [2, 0]])
@pytest.mark.parametrize(
    ("own", "theirs"),
    [
        (EDGES, EDGES),
        (EDGES, [1, 2, 3]),
        (EDGES, [0.05, 0.15, 0.25]),
        ([1, 2, 3], [0, 1, 2]),
        ([3, 1, 2], [3, 1, 2]),
        (["ee", "mm", "em"], ["ee", "mm", "em"]),
    ],
)
def test_covariance_follows_the_rows_that_are_kept(read, own, theirs, rows):
    table = read(document_of([{"value": 1}] * 3, own))[rows]
    found = table.measurements("t", mu, covariance=read(covariance_of(theirs))).errors.matrix
    np.testing.assert_equal(found.value, MATRIX[np.ix_(rows, rows)])


@pytest.mark.parametrize(
    ("own", "covariance", "message"),
    [
        ([5, 5, 7], covariance_of([5, 7]), "same bin"),
        (EDGES, covariance_of([0.5, 1.5, 2.5]), "no bin"),
        (EDGES, covariance_of(EDGES).replace("16.0", '"-"'), "no value for the bins"),
        (EDGES, covariance_of(EDGES, np.eye(3)), "correlation matrix"),
        (EDGES, covariance_of(EDGES, 100 * np.eye(3)), "correlation matrix"),
    ],
    ids=range(5),
)
def test_covariances_that_do_not_fit(read, own, covariance, message):
    table = read(document_of([{"value": 1}] * 3, own))
    with pytest.raises(bi.SpecError, match=message):
        table.measurements("t", mu, covariance=read(covariance))


@pytest.mark.parametrize("held", ["abc", "a", "c", "ab", "bc"])
def test_what_a_covariance_lacks_is_added(read, held):
    sigmas = {"a": 1, "b": 2, "c": 3.5}
    errors = [{"label": label, "symerror": sigma} for label, sigma in sigmas.items()]
    table = read(document_of([{"value": 1, "errors": errors}], [1]))
    found = table.measurements("t", mu, covariance=[[sum(sigmas[k] ** 2 for k in held)]])
    np.testing.assert_allclose(found.errors.matrix.value, [[17.25]])


def test_rows_can_be_looped_over_and_not_overrun(read):
    table = read(TABLE)
    assert [row.x[0] for row in table] == [5, 17, 45]
    with pytest.raises(bi.SpecError, match="3 rows"):
        table[3]
