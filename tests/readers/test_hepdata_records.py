"""Whole records, and choosing a table and a column in them."""

import gzip
import json
import shutil

import numpy as np
import pytest
import yaml

import bayesinf as bi


def column(value, *qualifiers, name="SIG"):
    keys = ("name", "value", "units")
    return {
        "header": {"name": name},
        "qualifiers": [dict(zip(keys, given, strict=False)) for given in qualifiers],
        "values": [{"value": value}],
    }


def table_of(*columns):
    return {"independent_variables": [], "dependent_variables": list(columns)}


TABLES = {"Table 1": table_of(column(1)), "Table 2": table_of(column(2))}


@pytest.fixture
def record(tmp_path):
    """One record in every form. Its data files are named the wrong way round."""
    (folder := tmp_path / "download" / "record").mkdir(parents=True)
    index = [{"comment": "A record."}]
    for (name, table), file in zip(TABLES.items(), ["Table2.yaml", "Table1.json"], strict=True):
        (folder / file).write_text(json.dumps(table))
        index.append({"name": name, "data_file": file})
    (folder / "submission.yaml").write_text(yaml.dump_all(index))
    (litter := tmp_path / "download" / "__MACOSX").mkdir()
    (litter / "._submission.yaml").write_bytes(b"\0\5")
    whole = yaml.dump_all([index[0], *({"name": name} | t for name, t in TABLES.items())])
    (tmp_path / "whole.yaml").write_text(whole)
    (tmp_path / "whole.yaml.gz").write_bytes(gzip.compress(whole.encode()))
    for form in "zip", "gztar":
        shutil.make_archive(tmp_path / "packed", form, tmp_path / "download")
    return tmp_path


FORMS = "whole.yaml whole.yaml.gz download download/record download/record/submission.yaml".split()


@pytest.mark.parametrize("form", [*FORMS, "packed.zip", "packed.tar.gz"])
def test_a_table_is_found_by_name(record, form, monkeypatch):
    monkeypatch.setenv("HOME", str(record))
    for name, value in ("Table 1", 1), ("Table 2", 2), ("table2", 2):
        assert bi.read_hepdata(f"~/{form}", table=name).values.tolist() == [value]
    with pytest.raises(bi.SpecError, match=r"2 tables.*table=.*'Table 1', 'Table 2'"):
        bi.read_hepdata(record / form)
    with pytest.raises(bi.SpecError, match="no table named 'Table 3'"):
        bi.read_hepdata(record / form, table="Table 3")


@pytest.mark.parametrize("form", ["packed.zip", "packed.tar.gz", "whole.yaml.gz"])
def test_a_download_that_was_cut_short(record, form):
    (record / form).write_bytes((record / form).read_bytes()[:100])
    with pytest.raises(bi.SpecError, match="cannot read"):
        bi.read_hepdata(record / form, table="Table 1")


def test_a_record_reads_no_file_outside_itself(record):
    (record / "download/record/submission.yaml").write_text(
        "{name: T, data_file: ../../whole.yaml}"
    )
    with pytest.raises(bi.SpecError, match="is not in the record"):
        bi.read_hepdata(record / "download/record")


def test_a_lone_table_does_not_answer_to_another_name(record):
    path = record / "download/record/Table2.yaml"
    assert len(bi.read_hepdata(path, table="Table 2")) == 1
    with pytest.raises(bi.SpecError, match="no table named"):
        bi.read_hepdata(path, table="Table 7")


def test_columns_are_chosen_by_qualifiers_or_header(tmp_path):
    columns = [
        column(1, ("SQRT(S)", "7000.0", "GeV"), ("RE", "P P"), ("RE", "Z")),
        column(2, ("SQRT(S)", "13000.0", "GeV"), ("RE", "P P"), ("RE", "Z")),
        column(3, ("SQRT(S)", "13000.0", "GeV"), ("RE", "W"), name="RATIO"),
    ]
    (path := tmp_path / "t.yaml").write_text(yaml.dump(table_of(*columns)))
    for wanted, value in [
        ({"SQRT(S)": 7000}, 1),
        ({"SQRT(S)": "13000 GeV", "RE": "Z"}, 2),
        ("RATIO", 3),
        (-1, 3),
    ]:
        assert bi.read_hepdata(path, wanted).values.tolist() == [value]
    assert bi.read_hepdata(path).qualifiers == {"SQRT(S)": "7000.0 GeV", "RE": "P P; Z"}
    with pytest.raises(bi.SpecError, match="has 2 columns"):
        bi.read_hepdata(path, {"SQRT(S)": 13000})
    with pytest.raises(bi.SpecError, match=r"has no column.*7000.0 GeV"):
        bi.read_hepdata(path, {"SQRT(S)": "7000 TeV"})


def test_qualifiers_as_the_site_serves_them(tmp_path):
    cells = [{"value": "Z", "colspan": 2, "group": 0}, {"value": "W", "colspan": 1, "group": 2}]
    served = {
        "headers": [{"name": "SIG", "colspan": 3}],
        "qualifiers": {"RE": [cell | {"type": "RE"} for cell in cells]},
        "values": [{"x": [], "y": [{"value": value} for value in (1, 2, 3)]}],
    }
    (path := tmp_path / "t.json").write_text(json.dumps(served))
    assert [bi.read_hepdata(path, i).qualifiers["RE"] for i in range(3)] == ["Z", "Z", "W"]


def test_belle_by_table_name(data):
    path = data / "hepdata/belle_1512299_whole_record.yaml"
    table = bi.read_hepdata(path, table="Table 2")
    assert (table.values[0], table.errors["error"][0], table.low[0]) == (2.804054, 0.1980013, -1)
    correlation = bi.read_hepdata(path, table="Table 5").matrix()
    assert (correlation.shape, correlation[0, 1]) == ((40, 40), 0.9198639)
    np.testing.assert_allclose(np.diag(correlation), 1)


def test_lhcb_by_qualifier(data):
    path = data / "hepdata/lhcb_1396331_five_columns.yaml"
    table = bi.read_hepdata(path, {"YRAP": "3.0 TO 3.5"})
    rows = yaml.safe_load(path.read_text())["dependent_variables"][2]["values"]
    assert table.values[:5].tolist() == [float(row["value"]) for row in rows[:5]]
    assert "column 2 of 5, YRAP = 3.0 TO 3.5," in repr(table)
