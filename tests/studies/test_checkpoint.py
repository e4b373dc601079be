"""A checkpoint answers only for its own study, and does so on any processor."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from specs import measured

import bayesinf as bi
from bayesinf.backend.cores import core_limit
from bayesinf.studies.fingerprint import fingerprint

#: Ways in which a statistic can depend on the number CUT. Each defines `statistic`.
WAYS = {
    "constant": "statistic = lambda fit: fit > CUT",
    "global": "cut = CUT\nstatistic = lambda fit: fit > cut",
    "closure": "statistic = (lambda cut: lambda fit: fit > cut)(CUT)",
    "default": "statistic = lambda fit, cut=CUT: fit > cut",
    "keyword": "def statistic(fit, *, cut=CUT): return fit > cut",
    "helper": "cut = CUT\ndef above(x): return x > cut\nstatistic = lambda fit: above(fit)",
    "inner": "cut = CUT\nstatistic = lambda fit: sum(x > cut for x in fit)",
    "recursion": "cut = CUT\ndef statistic(fit): return statistic(fit - 1) if fit else cut",
    "partial": "import functools, operator\nstatistic = functools.partial(operator.lt, CUT)",
    "cached": "import functools\ncut = CUT\nstatistic = functools.cache(lambda fit: fit > cut)",
    "vectorised": "import numpy as np\ncut = CUT\nstatistic = np.vectorize(lambda fit: fit > cut)",
    "dict": "cuts = {'a': [1, {'b': CUT}], 'c': {'x', 'y', 'z'}}\nstatistic = lambda fit: cuts",
    "array": "import numpy as np\nw = np.ones(5000); w[2500] = CUT\nstatistic = lambda fit: w",
    "table": "import pandas as pd\nt = pd.DataFrame({'a': [CUT]}, ['x'])\nstatistic = lambda f: t",
    "scipy": "from scipy.stats import norm\nlaw = norm(CUT)\nstatistic = lambda f: (law, norm)",
    "object": "class S:\n def __call__(self, fit): return self.cut\nstatistic = S()\n"
    "statistic.cut = CUT",
    "class": "class S:\n cut = CUT\n def f(self, fit): return self.cut\nstatistic = S().f",
    "property": "class S:\n @property\n def cut(self): return CUT\ns = S()\n"
    "statistic = lambda fit: s.cut",
    "dataclass": "import dataclasses as d\nS = d.make_dataclass('S', ['cut'], slots=True)\n"
    "s = S(CUT)\nstatistic = lambda fit: s.cut",
    "module": "import types\nsettings = types.ModuleType('settings'); settings.cut = CUT\n"
    "statistic = lambda fit: settings.cut",
    "expression": "import bayesinf as bi\ne = bi.Parameter('x', bi.Flat()) * CUT\n"
    "statistic = lambda fit: fit[e]",
    "prior": "import bayesinf as bi\np = bi.Normal(CUT, 1)\n"
    "statistic = lambda fit: fit.with_priors(x=p)",
    "beside a lock": "import threading\nheld = [threading.Lock(), CUT]\nstatistic = lambda f: held",
}


def fingerprint_of(source, cut):
    exec(source.replace("CUT", repr(cut)), scope := {"__name__": "__main__"})
    return fingerprint(scope["statistic"])


@pytest.mark.parametrize("source", WAYS.values(), ids=WAYS)
def test_a_statistic_is_all_that_it_can_reach_but_for_the_last_digits(source):
    known = fingerprint_of(source, 0.3)
    assert known.matches(fingerprint_of(source, 0.3))
    assert known.matches(fingerprint_of(source, 0.1 + 0.2))
    assert not known.matches(fingerprint_of(source, 0.3 + 1e-9))


def test_fingerprints_are_the_same_in_another_process():
    script = (
        "import sys; from bayesinf.studies.fingerprint import fingerprint\n"
        "for source in sys.argv[1:]:\n"
        "    exec(source, scope := {'__name__': '__main__'})\n"
        "    print(fingerprint(scope['statistic']).rounded())"
    )
    sources = [source.replace("CUT", "0.3") for source in WAYS.values()]
    found = subprocess.check_output([sys.executable, "-c", script, *sources], text=True).split()
    own = {way: fingerprint_of(source, 0.3).rounded() for way, source in WAYS.items()}
    assert dict(zip(WAYS, found, strict=True)) == own


def test_what_a_statistic_does_not_use_does_not_count():
    source = "mean = CUT\nstatistic = lambda fit: fit['mean'].mean"
    assert fingerprint_of(source, 1).matches(fingerprint_of(source, 2))


def test_a_module_that_a_statistic_imports_for_itself_counts(tmp_path, monkeypatch):
    (tmp_path / "my_cuts.py").write_text("CUT = 1")
    monkeypatch.syspath_prepend(tmp_path)

    def statistic(fit):
        from my_cuts import CUT

        return CUT

    before = fingerprint(statistic)
    sys.modules["my_cuts"].CUT = 2
    assert not before.matches(fingerprint(statistic))
    del sys.modules["my_cuts"]


VALUES = st.recursive(
    st.none()
    | st.integers()
    | st.text(max_size=3)
    | st.integers(-(2**53) + 1, 2**53 - 1).map(float),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=5,
)


@given(VALUES, VALUES)
def test_different_values_have_different_fingerprints(a, b):
    assert fingerprint(a).matches(fingerprint(b)) == (repr(a) == repr(b))


@pytest.fixture(autouse=True)
def in_this_process():
    token = core_limit.set(1)
    yield
    core_limit.reset(token)


def model(error=1.0):
    return measured(bi.Parameter("x", bi.Flat()), 0, error)


def power(path, cut=0.5, error=1.0, x=1.0, n=4, seed=1):
    def statistic(fit):
        return float(fit["x"].median > cut)

    return bi.ensemble(model(error), statistic, {"x": x}, n, seed=seed, checkpoint=path)


@pytest.mark.parametrize(
    ("change", "part"),
    [
        ({"cut": 0.6}, "variable 'cut'"),
        ({"error": 2}, "model"),
        ({"x": 2}, "truth"),
        ({"seed": 2}, "seed"),
    ],
)
def test_another_study_is_refused_and_the_file_still_serves_its_own(change, part, tmp_path):
    table = power(path := tmp_path / "study.db")
    with pytest.raises(
        bi.SpecError, match=f"different study, which differs in its {part}"
    ) as error:
        power(path, **change)
    assert "delete" not in str(error.value)
    assert_frame_equal(power(path), table)


def test_a_statistic_that_reads_a_file_is_caught_by_the_fit_that_is_made_again(tmp_path):
    def study(level):
        (setting := tmp_path / "level").write_text(level)

        def statistic(fit):
            return fit["x"].upper_limit(float(setting.read_text()))

        return bi.ensemble(model(), statistic, {"x": 0}, 2, 1, checkpoint=tmp_path / "study.db")

    study("0.9")
    with pytest.raises(bi.SpecError, match="different study"):
        study("0.95")


def counted():
    calls = []

    def statistic(fit):
        calls.append(None)
        median = fit["x"].median
        return {"median": median, "twice": 2 * median, "above": median > 0}

    return statistic, calls


def test_a_study_grows_though_its_statistic_counts_its_calls(tmp_path):
    statistic, calls = counted()
    options = {"seed": 1, "checkpoint": tmp_path / "study.db"}
    bi.ensemble(model(), statistic, {"x": 0}, 4, **options)
    table = bi.ensemble(model(), statistic, {"x": 0}, 6, **options)
    assert len(calls) == 6 + 1
    assert_frame_equal(table, bi.ensemble(model(), statistic, {"x": 0}, 6, seed=1))


def test_a_study_resumes_where_the_last_digits_of_the_model_and_the_toys_differ(tmp_path):
    statistic, calls = counted()
    options, nearly = {"seed": 1, "checkpoint": tmp_path / "study.db"}, np.nextafter(0.7, 1)
    first = bi.ensemble(model(0.7), statistic, {"x": 0.7}, 4, **options)
    second = bi.ensemble(model(nearly), statistic, {"x": nearly}, 6, **options)
    assert len(calls) == 6
    assert_frame_equal(second[:4], first, check_exact=True)


def test_a_scan_resumes_where_its_fits_are_other_samples_and_refits_a_changed_model(tmp_path):
    statistic, calls = counted()
    options = {"seed": 1, "checkpoint": tmp_path / "study.db"}
    first = bi.scan({"a": model(0.7), "b": model(2)}, statistic, **options)
    changed = {"a": model(np.nextafter(0.7, 1)), "b": model(2).with_data(y=9)}
    second = bi.scan(changed, statistic, **options)
    assert len(calls) == 2 + 1 + 1
    assert second.loc["a"].equals(first.loc["a"])
    assert second.loc["b", "median"] == pytest.approx(9, abs=4 * second.loc["b", "median_mc_error"])


def test_coverage_keeps_the_toys_of_each_true_value_apart(tmp_path):
    options = {"n": 5, "seed": 1, "checkpoint": tmp_path / "study.db"}
    bi.coverage(model(), "x", [0], **options)
    table = bi.coverage(model(), "x", [50, 0], **options)
    assert_frame_equal(table, bi.coverage(model(), "x", [50, 0], n=5, seed=1))
    with pytest.raises(bi.SpecError, match="different study"):
        bi.coverage(model(), "x", [0], level=0.9, **options)


def test_a_fit_that_serves_as_the_truth_may_be_made_again_with_another_seed(tmp_path):
    statistic, calls = counted()
    options = {"seed": 1, "checkpoint": tmp_path / "study.db"}
    first, second = (
        bi.ensemble(model(), statistic, bi.fit(model(), seed=seed), 4, **options) for seed in (1, 2)
    )
    assert len(calls) == 4
    assert_frame_equal(first, second)


def test_a_file_of_something_else_is_refused_and_left_alone(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("my notes")
    with closing(sqlite3.connect(other := tmp_path / "other.db")) as database:
        database.execute("CREATE TABLE fits (key, row)")
    for path in notes, other:
        before = path.read_bytes()
        with pytest.raises(bi.SpecError, match="checkpoint"):
            power(path)
        assert path.read_bytes() == before


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", os.fspath(tmp_path))
    power("~/study.db")
    assert (tmp_path / "study.db").exists()
