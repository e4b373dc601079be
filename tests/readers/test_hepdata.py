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
    paths = sorted((data / "hepdata").iterdir())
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
        (TABLE[:-8], "not valid YAML"),
        ("", "0 YAML documents"),
        ("!!python/object/apply:os.getcwd [1]", "must be a mapping"),
        ("[" * 10**6, "nest"),
        ("#" * (33 << 20), "larger"),
    ],
    ids=range(10),
)
def test_malformed_tables(read, text, message):
    with pytest.raises(bi.SpecError, match=message):
        read(text)
