"""No error of a table counts twice, and none is lost."""

import json

import numpy as np
import pandas as pd
import pytest

import bayesinf as bi

mu = bi.Parameter("mu", bi.Flat())


@pytest.fixture
def read(tmp_path):
    def read(rows, *axes):
        document = {
            "independent_variables": [{"values": [{"value": x} for x in axis]} for axis in axes],
            "dependent_variables": [{"values": rows}],
        }
        (path := tmp_path / "table.json").write_text(json.dumps(document))
        return bi.read_hepdata(path)

    return read


def rows_with(errors):
    sizes = np.array([np.atleast_1d(size) for size in errors.values()], float).T.tolist()
    listed = [zip(errors, row, strict=True) for row in sizes]
    return [{"value": 50, "errors": [{"label": k, "symerror": v} for k, v in r]} for r in listed]


@pytest.mark.parametrize(
    ("errors", "correlated", "variance"),
    [
        ({"stat": 3, "sys": 4, "total": 5}, [], 25),
        ({"stat": 3, "sys": 4, "Total uncertainty": 5}, ["sys"], 9),
        ({"stat": 3, "tot": 5}, [], 25),
        ({"total": 5}, [], 25),
        ({"stat": 3, "lumi": 2, "total": 5}, ["lumi"], 21),
        ({"stat": 3, "sys": 4, "total": 5, "lumi": 2}, [], 29),
        ({"stat": 3, r"stat $\oplus$ syst": 5, "lumi": 2}, [], 29),
        ({"stat": 2, "sys,a": 3, "sys,b": 4, "sys,total": 5}, [], 29),
        ({"stat": 2, "sys,a": 3, "sys,b": 4, "sys,total": 5}, ["sys,total"], 4),
        ({"stat": 2, "jes": 3, "lumi": 4, "Total syst.": 5}, [], 29),
        ({"stat": 2, "total syst": 5, "lumi": 1}, [], 30),
        ({"stat": 2, "total syst": 1, "model": 3}, [], 14),
        ({"stat": 12, "a": 3, "b": 4, "TotalSys": 5, "Total": 13}, ["a"], 160),
        ({"stat": 1, "JES a": 3, "JES b": 4, "JES total": 5, "JER": 2}, [], 30),
        ({"stat": 3, "sys": 4, "total experimental": 5, "theory": 2}, [], 29),
        ({"stat": 3, "sys": 4, "sys,Rtrk TotalStat": 1}, [], 26),
        ({"staterr": 3, "syserr": 4, "TOTERR": 5}, [], 25),
        ({"stat": 3, "Total uncertainty [pb] (68% CL)": 5}, [], 25),
        ({r"$\delta_{stat}$": 3, r"$\delta_{tot}$": 5}, [], 25),
        ({r"$\Delta_{stat}$": 3, r"$\Delta_{sys,tot}$": 4, "jes": 2.4, "jer": 3.2}, [], 25),
        ({"stat": 3, "total (excl. lumi)": 5, "lumi": 2}, [], 29),
        ({"stat": 3, "syst": 4, "jes": 2.4, "jer": 3.2, "total": 5}, [], 25),
        ({"stat": 3, "sys": 4, "full": 5}, [], 25),
        ({"stat": 3, "sys": 4, "overall": 5}, [], 25),
        ({"stat": 3, "overall": 4}, [], 25),
        ({"stat": 3, "sys,overall": 4, "sys,point to point": 3}, [], 34),
    ],
)
def test_a_total_is_not_added_to_its_parts(read, errors, correlated, variance):
    found = read(rows_with(errors)).measurements("t", mu, correlated).errors.quoted
    assert found.value**2 == pytest.approx([variance])


def test_a_total_and_its_part_are_not_both_sources(read):
    table = read(rows_with({"stat": 2, "a": 3, "b": 4, "total sys": 5}))
    with pytest.raises(bi.SpecError, match="already holds 'a'"):
        table.measurements("t", mu, ["a", "total sys"])


@pytest.mark.parametrize(("label", "minus"), [("stat", -1), ("Total", -1), ("sys,jes", 1)])
def test_only_a_systematic_can_shift_one_way(read, label, minus):
    errors = [{"label": label, "asymerror": {"plus": 2, "minus": 1}}]
    assert read([{"value": 5, "errors": errors}]).errors[label].tolist() == [[2], [minus]]


def test_the_labels_of_a_covariance_are_not_dropped(read):
    table = read(rows_with({"stat": [2, 3]}))
    frame = pd.DataFrame([[4, 1], [1, 9]], ["a", "b"], ["a", "b"])
    found = table.measurements("t", mu, covariance=frame).errors.matrix.value
    np.testing.assert_equal(found, frame.to_numpy())
    with pytest.raises(bi.SpecError, match="another order"):
        table.measurements("t", mu, covariance=frame[["b", "a"]])


def added(table, variances, **options):
    found = table.measurements("t", mu, covariance=np.diag(variances), **options)
    return np.diag(found.errors.matrix.value) - variances


def test_a_covariance_beside_a_total(read):
    table = read(rows_with({"stat": [3, 6], "sys": [4, 8], "total": [5, 10]}))
    assert added(table, [25, 100]) == pytest.approx([0, 0])
    assert added(table, [9, 36]) == pytest.approx([16, 64])
    assert added(table, [25, 100], covers=["total"]) == pytest.approx([0, 0])


@pytest.mark.parametrize("seed", range(20))
def test_a_long_breakdown_does_not_match_by_accident(read, seed):
    """A total from pseudo-experiments lies well below the sum of the errors."""
    rng = np.random.default_rng(seed)
    sizes = rng.lognormal(0, 1, (60, 1)) * rng.lognormal(0, 0.3, (60, 6))
    errors = {f"sys,{i}": size for i, size in enumerate(sizes)} | {"stat": np.full(6, 2.0)}
    table, total = read(rows_with(errors)), (sizes**2).sum(0) + 4
    assert added(table, total * rng.uniform(0.65, 0.85, 6)) == pytest.approx(np.zeros(6))
    assert added(table, np.full(6, 4.1)) == pytest.approx(total - 4)


def test_what_a_covariance_holds_is_clear_or_is_asked_for(read):
    table = read(rows_with({"stat": [3, 3], "sys": [4, 4]}))
    assert added(table, [16.2, 15.7]) == pytest.approx([9, 9])
    assert added(table, [22, 23]) == pytest.approx([0, 0])
    assert added(table, [60, 70]) == pytest.approx([0, 0])  # It has errors that the table lacks.
    with pytest.raises(bi.SpecError, match=r"unclear.*covers="):
        added(table, [18.4, 18.4])
    assert added(table, [18.4, 18.4], covers=["sys"]) == pytest.approx([9, 9])
    for factor in 1e-6, 1e6:
        with pytest.raises(bi.SpecError, match="other units"):
            added(table, [25 * factor] * 2)


def test_the_published_total_covariance_of_atlas(data):
    table, covariance = (
        bi.read_hepdata(data / f"hepdata/atlas_ttbar_Table{n}.yaml") for n in (630, 631)
    )
    for rows in slice(None), slice(3), slice(4, None), [0], [6]:
        found = table[rows].measurements("t", mu, covariance=covariance).errors.matrix.value
        np.testing.assert_equal(found, covariance.values.reshape(9, 9)[rows][:, rows])


@pytest.mark.parametrize("text", ["<0.5", "n/a", "> 3", "1.0-2.0", "-", "inf", "NaN"])
def test_a_text_is_a_missing_value(read, text):
    table = read([{"value": 1}, {"value": text, "errors": [{"symerror": "n/a"}]}])
    assert (table.texts, table[1].texts) == (("", text), (text,))
    assert table.dropna().values.tolist() == [1]
    with pytest.raises(bi.SpecError, match=f"'{text}'; use table.dropna"):
        table.measurements("t", mu)


@pytest.mark.parametrize("sides", [{"plus": 2}, {"plus": 2, "minus": ""}, {"plus": 2, "minus": 0}])
def test_a_one_sided_error(read, sides):
    model = bi.Model(read([{"value": 0, "errors": [{"asymerror": sides}]}]).measurements("t", mu))
    below, centre, above = (bi.log_density(model, {"mu": value}) for value in (-0.01, 0, 2))
    assert (below, above - centre) == (-np.inf, pytest.approx(-0.5))


@pytest.mark.parametrize("other", [[10, 20, 30], [10, 20], [20, 10]])
def test_blocks_of_a_covariance(read, other):
    one, cells = [10, 20], [(a, b) for a in (20, 10) for b in other]
    block = read([{"value": a + b / 100} for a, b in cells], *zip(*cells, strict=True))
    first, second = (read([{"value": 1}] * len(bins), bins) for bins in (one, other))
    exact = np.add.outer(one, np.divide(other, 100))
    np.testing.assert_allclose(block.matrix(first, second), exact)
    np.testing.assert_allclose(block.matrix(first, second[1:]), exact[:, 1:])
    if len(other) == 3:
        np.testing.assert_allclose(block.matrix(), exact[::-1])
        np.testing.assert_allclose(block.matrix(second, first), exact.T)
        with pytest.raises(bi.SpecError, match="block of 2 by 3"):
            first.measurements("t", mu, covariance=block)
