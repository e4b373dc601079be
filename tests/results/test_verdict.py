"""What a fit says of itself, and the two ways round the search: start= and best_fit."""

import numpy as np
import pytest
from oracles import assert_close
from scipy import stats

import bayesinf as bi
from bayesinf.inference import mixtures

X = np.linspace(0, 1, 50)


def line(y):
    a, b = (bi.Parameter(name, bi.Uniform(-100, 100)) for name in "ab")
    return bi.Model(bi.Curve("points", X, y, lambda x: a + b * x, y_errors=0.1))


def square():
    k = bi.Parameter("k", bi.Normal(-0.3, 1))
    return bi.Model(bi.Measurements("square", 4.0, errors=0.01, expected=k**2))


def test_an_absurd_misfit_is_printed_and_a_fair_one_is_not():
    y = np.random.default_rng(1).normal(1 + 2 * X, 0.1)
    assert "DOES NOT FIT" not in str(bi.fit(line(y), seed=1))
    bent = bi.fit(line(y + 9 * X**2), seed=1)
    assert "DOES NOT FIT 'points'" in str(bent)
    assert "DOES NOT FIT" in bent._repr_html_()
    printed = float(str(bent).split("about ")[1].split()[0].replace(",", ""))
    assert printed == pytest.approx(np.polyfit(X, y + 9 * X**2, 1, full=True)[1][0] / 0.01, abs=6)


def test_many_small_counts_are_no_misfit():
    counts = np.random.default_rng(1).poisson(1.3, 20_000)
    model = bi.Model(bi.Counts("n", counts, bi.Parameter("rate", bi.Flat(lower=0))))
    assert "DOES NOT FIT" not in str(bi.fit(model, seed=1))


def test_only_chains_are_exported_as_chains():
    many = bi.Counts("n", np.arange(20), bi.Parameter("rate", bi.Gamma(2, 1), 20))
    for model, samplers, chains in (
        (line(X), ("importance sampling", "NUTS"), 4),
        (bi.Model(many), ("NUTS", "annealed importance sampling"), 4),
        (square(), ("importance sampling", "sequential Monte Carlo"), 1),
    ):
        fit = bi.fit(model, seed=1)
        tree = fit.to_arviz()
        assert fit.samplers == samplers
        assert tree.posterior.sizes["chain"] == chains
        assert ("energy" in tree.sample_stats) == ("R-hat" in str(fit)) == (chains > 1)


def test_chains_that_miss_a_mode_raise_if_nothing_else_is_left(monkeypatch):
    monkeypatch.setattr(mixtures, "splits", lambda *_: [])
    monkeypatch.setattr("bayesinf.inference.weighing._FEW_PEAKS", 0)
    with pytest.raises(bi.ConvergenceError, match="several modes") as caught:
        bi.fit(square(), seed=1)
    assert "NOT CONVERGED" in str(caught.value.fit)


def test_start_points_to_a_needle():
    v, width = bi.Parameter("v", bi.Uniform(-10, 10), 3), 1e-4
    needle = -0.5 * np.sum((v - np.array([6, -5, 7])) ** 2) / width**2 - 3 * np.log(width)
    model = bi.Model(bi.Likelihood("L", np.logaddexp(-0.5 * np.sum(v**2), needle)))
    fit = bi.fit(model, seed=1, start={"v": [6.0001, -5, 7]})
    assert_close(fit[v[0]].probability(above=5), 0.5)
    assert bi.best_fit(model, start={"v": [6, -5, 7]}).mode["v"] == pytest.approx([6, -5, 7])


@pytest.mark.parametrize(
    ("start", "cause"),
    [({"c": 1}, "'c'"), ({"a": 1e3}, "'a'"), ({"a": [1, 2]}, "shape"), (3, "start")],
)
def test_a_bad_start_is_refused(start, cause):
    with pytest.raises(bi.SpecError, match=cause):
        bi.fit(line(X), start=start)


def test_best_fit_is_least_squares():
    y = np.random.default_rng(1).normal(1 + 2 * X, 0.1)
    found, design = bi.best_fit(line(y)), np.c_[np.ones(50), X]
    best, covariance = np.linalg.lstsq(design, y)[0], np.linalg.inv(design.T @ design) * 0.01
    assert [found.mode["a"], found.mode["b"]] == pytest.approx(best, abs=1e-5)
    assert found.covariance.to_numpy() == pytest.approx(covariance, rel=1e-4)
    volume = 2 * np.pi * np.sqrt(np.linalg.det(covariance)) / 200**2
    exact = stats.norm.logpdf(y, design @ best, 0.1).sum() + np.log(volume)
    assert found.log_evidence == pytest.approx(exact, abs=1e-4)


def test_best_fit_takes_the_highest_of_several_modes():
    assert bi.best_fit(square()).mode["k"] == pytest.approx(-2, abs=1e-3)


def test_a_misfit_that_a_source_absorbs_is_printed():
    shifted = bi.Measurements("y", 30, errors=0.1, expected=bi.Offset("shift", 1.0))
    assert "CONTRADICT THE PRIOR of 'shift', which they pull by about 30" in str(
        bi.fit(bi.Model(shifted), seed=1)
    )
