"""The three classes of the manual's page, as a user would keep them in a module."""

import importlib
import pickle
import subprocess
import sys
from dataclasses import dataclass

import astropy.units as u
import cloudpickle
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import DOCS, examples
from scipy import stats

import bayesinf as bi
from bayesinf.spec import records
from bayesinf.spec.expressions.graph import evaluate_at

CLASSES = [code for code, _ in examples(DOCS / "extending.md") if "class " in code]
RADII, READINGS, SHOWERS = [0.4, 1.1, 1.3, 2.2], [1.0, 1.4, 0.9], [14, 6, 21, 9]
W = bi.Parameter("w", bi.Uniform(0.1, 5))


@pytest.fixture(scope="module", params=["", "from __future__ import annotations\n"], ids=len)
def mine(request, tmp_path_factory):
    folder, name = tmp_path_factory.mktemp("user"), f"my_classes_{len(request.param)}"
    (folder / f"{name}.py").write_text(request.param + "\n".join(CLASSES))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield importlib.import_module(name)


def whole_model(mine):
    width = bi.Parameter("width", mine.Rayleigh(2))
    return bi.Model(
        bi.Events("radii", RADII, mine.Rayleigh(width), range=(0, 3)),
        bi.Measurements("readings", READINGS, errors=mine.Laplace(0.3), expected=width),
        mine.Overdispersed("showers", SHOWERS, mean=10 * width, k=4),
    )


@pytest.fixture(scope="module")
def fit(mine):
    return bi.fit(whole_model(mine), seed=1)


def test_each_class_is_short():
    lengths = [len(code[code.index("class ") :].splitlines()) for code in CLASSES]
    assert len(lengths) == 3
    assert max(lengths) < 25


def test_they_fit(fit):
    w = np.linspace(0.01, 8, 40_000)[:, None]
    radius = stats.rayleigh(scale=w)
    logs = [
        stats.rayleigh.logpdf(w, scale=2),
        radius.logpdf(RADII) - radius.logcdf(3),
        stats.laplace.logpdf(READINGS, w, 0.3),
        stats.nbinom.logpmf(SHOWERS, 4, 4 / (4 + 10 * w)),
    ]
    density = np.exp(np.hstack(logs).sum(1))
    mean, log_evidence = fit["width"].mean, fit.evidence().log
    assert mean == pytest.approx(density @ w[:, 0] / density.sum(), abs=4 * mean.mc_error + 1e-5)
    exact = np.log(np.trapezoid(density, w[:, 0]))
    assert log_evidence == pytest.approx(exact, abs=4 * log_evidence.mc_error + 1e-5)


def test_they_simulate(mine):
    n, w = 4000, 1.5
    model = whole_model(mine).with_data(radii=np.ones(n), readings=np.ones(n), showers=np.ones(n))
    toy = {k: o.data for k, o in bi.simulate(model, {"width": w}, seed=1).observations.items()}
    radius, showers = stats.rayleigh(scale=w), stats.nbinom(4, 4 / (4 + 10 * w))
    assert stats.kstest(toy["radii"], lambda x: radius.cdf(x) / radius.cdf(3)).pvalue > 1e-4
    assert stats.kstest(toy["readings"], stats.laplace(w, 0.3).cdf).pvalue > 1e-4
    share = showers.cdf(10)
    assert np.mean(toy["showers"] <= 10) == pytest.approx(share, abs=4 * (share / n) ** 0.5)
    expected = bi.asimov(bi.Model(model.observations["showers"]), {"width": w})
    assert (expected.observations["showers"].data == 15).all()


def test_they_are_checked_and_drawn(fit, mine):
    assert 0.05 < fit.goodness_of_fit().p_value < 0.95
    table = fit.residuals("showers")
    assert table["prediction"].to_numpy() == pytest.approx(10 * fit["width"].median, rel=1e-6)
    for name, data in ("showers", SHOWERS), ("readings", READINGS):
        drawn = [np.asarray(line.get_ydata()).tolist() for line in fit.plot(name).axes[0].lines]
        assert data in drawn
    assert len(fit.plot().axes) == 6
    x, y = mine.Rayleigh(2).plot().axes[0].lines[0].get_data()
    assert y == pytest.approx(stats.rayleigh.pdf(x, scale=2))
    fit["width"].plot()


def test_they_load_once_their_module_is_imported(fit, mine, tmp_path):
    fit.save(tmp_path / "fit.nc")
    script = f"""
import sys, bayesinf as bi
sys.path.append({mine.__file__.removesuffix(mine.__name__ + ".py")!r})
try:
    bi.load({str(tmp_path / "fit.nc")!r})
except bi.SpecError as error:
    print(error, {mine.__name__!r} in sys.modules)
import {mine.__name__}
fit = bi.load({str(tmp_path / "fit.nc")!r})
print(float(fit["width"].median), fit.model.digest.hex())
"""
    refusal, numbers = subprocess.check_output(
        [sys.executable, "-c", script], text=True
    ).splitlines()
    assert refusal.endswith(f"so import {mine.__name__} first False")
    assert numbers == f"{float(fit['width'].median)} {fit.model.digest.hex()}"


def test_classes_from_a_notebook_reach_a_worker():
    scope = {"__name__": "__main__"}
    exec("\n".join(CLASSES), scope)
    model = whole_model(type("Notebook", (), scope))
    script = (
        "import pickle, sys, bayesinf as bi; model = pickle.load(sys.stdin.buffer);"
        "print(bi.simulate(model.with_data(showers=[1, 2]), {}, seed=1).digest.hex())"
    )
    found = subprocess.check_output([sys.executable, "-c", script], input=cloudpickle.dumps(model))
    toy = bi.simulate(model.with_data(showers=[1, 2]), {}, seed=1)
    assert found.decode().strip() == toy.digest.hex()


def test_they_take_units_labels_and_checks(mine):
    found = bi.Measurements("y", [1, 2] * u.mV, errors=mine.Laplace(0.002 * u.V), expected=W)
    assert found.errors.logpdf([1, -3]) == pytest.approx(stats.laplace.logpdf([1, -3], 0, 2))
    seen = pd.Series({"a": 1, "b": 2})
    with pytest.raises(bi.SpecError, match="another order"):
        mine.Overdispersed("n", seen, W * seen[::-1], 4)
    with pytest.raises(bi.SpecError, match="Rayleigh: sigma is -1"):
        mine.Rayleigh(-1)
    assert pickle.loads(pickle.dumps(whole_model(mine))).digest == whole_model(mine).digest


class Triangle(bi.Distribution):
    end: bi.Expression

    @property
    def bounds(self):
        return -self.end, 0

    def log_density(self, x):
        return np.log(2 * (x + self.end) / self.end**2)

    def cumulative(self, x):
        return (1 + x / self.end) ** 2


class Logistic(bi.Distribution):
    scale: bi.Expression

    def log_density(self, x):
        return x / self.scale - 2 * np.logaddexp(0, x / self.scale) - np.log(self.scale)

    def cumulative(self, x):
        return np.exp(x / self.scale) / (1 + np.exp(x / self.scale))


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.floats(-39, 39), st.floats(1e-6, 1 - 1e-6))
def test_quantiles_need_no_scale(decades, p):
    scale = 10**decades
    assert Triangle(scale).quantile(np.array(p)) / scale == pytest.approx(p**0.5 - 1, abs=1e-9)
    found = Logistic([scale, 2 * scale]).quantile(np.array(p)) / scale
    assert found == pytest.approx(stats.logistic.ppf(p) * np.array([1, 2]), abs=1e-6)


def test_a_shape_is_normalised_in_the_range_whatever_its_bounds():
    found = evaluate_at((7 * Triangle(W)).binned([-9, -1, -0.5]), {"w": 2})
    assert found == pytest.approx(7 * np.array([0.25, 0.3125]) / 0.5625)
    events = bi.Events("e", [1.0], Logistic(W), range=(0, None))
    assert evaluate_at(events.pointwise, {"w": 2}) == pytest.approx(
        np.log(2 * stats.logistic.pdf(1, 0, 2))
    )


def defined(slope):
    @dataclass(frozen=True)
    class Normal(bi.Observation):
        y: np.ndarray
        mean: bi.Expression
        weights: list
        mode: str = "plain"

        def log_density(self, y):
            return -slope * self.weights * (y - self.mean) ** 2

    return bi.Model(Normal("y", [1, 2], W, pd.Series([1, 2])))


def test_a_class_that_is_defined_again_is_another():
    """A checkpoint knows a model by its digest."""
    first, same, last = defined(1), defined(1), defined(2)
    assert first.observations["y"] == same.observations["y"]
    assert first.digest != last.digest
    assert records.model_of(records.record_of(last)).digest == last.digest
    with pytest.raises(bi.SpecError, match="does not define `sample`"):
        bi.simulate(last, {"w": 1})


def subclass(base, fields, **hooks):
    return type("Mine", (base,), {"__annotations__": fields, "__module__": __name__, **hooks})


LEVEL = {"log_density": lambda self, x: 0 * x}
ONE = {"a": bi.Expression}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: subclass(bi.Distribution, ONE)(1), "does not define `log_density`"),
        (
            lambda: subclass(bi.Distribution, ONE, **LEVEL)(1).draw(1),
            "does not define `cumulative`",
        ),
        (lambda: subclass(bi.Distribution, ONE, log_density=lambda s, x: s.a)(1), r"add 0 \* x"),
        (
            lambda: subclass(bi.ErrorModel, ONE, log_density=lambda s, r: r.sum())(1),
            "Leave out any sum",
        ),
        (lambda: subclass(bi.ErrorModel, ONE, **LEVEL)(1).quoted, "does not define `quoted`"),
        (lambda: subclass(bi.Observation, ONE, **LEVEL)("n", W), "data as its first field"),
        (
            lambda: subclass(bi.Observation, {"y": list, "f": object}, **LEVEL)("n", 1, len),
            "f must be",
        ),
        (
            lambda: subclass(bi.Observation, {"y": list}, sample=lambda *_: 1.0, **LEVEL)(
                "n", [1, 2]
            ).draw({}, None),
            r"sample must give the shape \(2,\)",
        ),
    ],
)
def test_a_class_that_lacks_something_is_told_what(call, message):
    with pytest.raises(bi.SpecError, match=message):
        call()
