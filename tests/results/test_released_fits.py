"""Fits that release 0.1.0 saved open whole, with the numbers that it gave."""

import gzip
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import bayesinf as bi

FOLDER = Path(__file__).parent / "saved_by_0.1.0"
NUMBERS = json.loads((FOLDER / "numbers.json").read_text())


def opened(name, folder):
    path = folder / f"{name}.nc"
    path.write_bytes(gzip.decompress((FOLDER / f"{name}.nc.gz").read_bytes()))
    return bi.load(path)


@pytest.fixture(scope="module", params=NUMBERS)
def released(request, tmp_path_factory):
    return opened(request.param, tmp_path_factory.mktemp("released")), NUMBERS[request.param]


def assert_agrees(found, value, error):
    """Two estimates, each with its own Monte Carlo error."""
    slack = 4 * np.hypot(found.mc_error, error) + 1e-9 * np.abs(value)
    assert np.all(np.abs(found - np.array(value)) <= slack)


def assert_has_its_numbers(fit, known):
    assert (fit.seed, fit.method) == (known["seed"], known["method"])
    assert fit.versions["bayesinf"] == "0.1.0"
    assert list(fit) == list(known["means"])
    evidence = fit.evidence().log
    assert [evidence, evidence.mc_error] == pytest.approx(known["log_evidence"], rel=1e-9)
    for name in fit:
        found = {"means": fit[name].mean, "quantiles": fit[name].quantile([0.16, 0.5, 0.84])}
        for kind, estimate in found.items():
            value, error = known[kind][name]
            # What was integrated out is not in the file, but is drawn again from its conditional.
            if name in known["drawn_again"]:
                assert_agrees(estimate, value, error)
            else:
                assert np.asarray(estimate) == pytest.approx(np.array(value), rel=1e-9)


def test_it_has_its_numbers(released):
    assert_has_its_numbers(*released)


def test_it_has_its_model(released):
    fit, known = released
    assert bi.log_density(fit.model, known["point"]) == pytest.approx(
        known["log_density"], rel=1e-9
    )


def test_it_prints_and_plots(released):
    fit, known = released
    first = next(iter(fit))
    assert "Converged" in str(fit)
    assert first in str(fit)
    assert len(fit.summary()) == sum(np.size(mean) for mean, _ in known["means"].values())
    assert "tabular" in fit.latex()
    for figure in fit.plot(), fit[first].plot():
        assert figure.axes[0].has_data()
        plt.close(figure)


def test_it_can_be_saved_again(released, tmp_path):
    fit, known = released
    fit.save(tmp_path / "again.nc")
    assert_has_its_numbers(bi.load(tmp_path / "again.nc"), known)


@pytest.mark.parametrize(
    ("name", "parameter", "prior"),
    [("hierarchy", "centre", bi.Normal(1, 2)), ("several_modes", "root", bi.Normal(-0.5, 3))],
)
def test_its_modes_and_coordinates_still_serve_for_other_priors(name, parameter, prior, tmp_path):
    fit = opened(name, tmp_path)
    changed = fit.with_priors({parameter: prior})
    fresh = bi.fit(changed.model, seed=2)
    assert_agrees(changed[parameter].mean, fresh[parameter].mean, fresh[parameter].mean.mc_error)
    assert_agrees(changed.evidence().log, fresh.evidence().log, fresh.evidence().log.mc_error)
