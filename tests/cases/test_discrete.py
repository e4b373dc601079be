"""Discrete parameters, summed out."""

import numpy as np
import pytest
from oracles import (
    DB,
    Grid,
    assert_close,
)
from scipy import integrate, stats
from specs import measured, shipped

import bayesinf as bi


def test_bump_in_an_unknown_bin():
    spec = shipped("bump_hunt")
    fit = bi.fit(spec["model"], seed=1)
    odds = bi.odds(fit, spec["null"])
    assert_close(odds.db, 12.78, 5e-3, scale=DB)
    assert_close(fit["bin"].probabilities[10], 0.988, 5e-4)
    assert sum(fit["bin"].probabilities.values()) == pytest.approx(1)
    assert fit["bin"].mode == fit["bin"].median == 10
    assert_close(bi.odds(spec["model"].fix(bin=10), spec["null"], seed=1).db, 25.74, 5e-3, scale=DB)
    counts = np.array(spec["counts"])
    best = stats.poisson.logpmf(counts, np.where(counts == 45, 45, (counts.sum() - 45) / 19)).sum()
    assert odds.likelihood_db == pytest.approx(
        DB * (best - stats.poisson.logpmf(counts, counts.mean()).sum()), abs=1e-3
    )


def test_vector_of_discrete_parameters_is_summed_point_by_point():
    y = np.random.default_rng(0).normal(np.arange(200) % 4 == 0, 0.4)
    share = bi.Parameter("share", bi.Uniform(0, 1))
    label = bi.Parameter("label", bi.Discrete([0, 1], [1 - share, share]), 200)
    fit = bi.fit(measured(label, y, 0.4), seed=1)
    f = np.linspace(0, 1, 4001)[:, None]
    ones = f * stats.norm.pdf(y, 1, 0.4)
    both = ones + (1 - f) * stats.norm.pdf(y, 0, 0.4)
    grid = Grid.of_log(f[:, 0], np.log(both).sum(1))
    assert_close(fit.evidence().log, grid.log_integral, scale=1)
    assert_close(
        fit["label"].probabilities[1],
        integrate.simpson((ones / both).T * grid.density, x=grid.x),
        1e-6,
    )
    with pytest.raises(bi.SpecError, match="10000 combinations"):
        bi.fit(measured(np.cumsum(label), y, 0.4))


def test_discrete_parameters_alone_and_inside_a_prior():
    k, j = (
        bi.Parameter("k", bi.Discrete([1, 2, 4], [0.5, 0.25, 0.25])),
        bi.Parameter("j", bi.Discrete([0, 1])),
    )
    joint = (
        np.array([0.5, 0.25, 0.25])[:, None]
        * 0.5
        * stats.norm.pdf(3, np.add.outer([1, 2, 4], [0, 1]), 2**0.5)
    )
    inside = measured(bi.Parameter("x", bi.Normal(k + j, 1)), 3, 1)
    for model in measured(k + j, 3, 2**0.5), inside:
        fit = bi.fit(model, seed=1)
        assert_close(fit.evidence().log, np.log(joint.sum()), scale=1)
        assert_close(fit["k"].probabilities[4], joint[2].sum() / joint.sum())
        assert_close(fit[k * j].mean, joint[:, 1] @ [1, 2, 4] / joint.sum())


def test_the_mean_counts_a_value_that_is_in_no_draw():
    k = bi.Parameter("k", bi.Discrete([0, 1]))
    marginal = bi.fit(bi.Model(bi.Measurements("y", 0, errors=0.2, expected=k)), seed=1)["k"]
    rare = 1 / (1 + np.exp(12.5))
    assert_close(marginal.mean, rare)
    assert_close(marginal.std, np.sqrt(rare * (1 - rare)))
