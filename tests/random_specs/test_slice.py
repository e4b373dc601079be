"""A few structures of the campaign, each with several sets of numbers."""

import numpy as np
import pytest
from scipy import stats

import bayesinf as bi
from random_specs import checks
from random_specs.generator import STRUCTURES, generate
from random_specs.quadrature import integrate


@pytest.mark.parametrize("structure", [0, 1, 2, 3, 10])
def test_small_specs_agree_with_quadrature(structure):
    for seed in range(structure, 6 * STRUCTURES, STRUCTURES):
        found = checks.check(seed).comparisons
        assert found
        assert all(c.pull <= checks.MOST_PULL for c in found), (seed, found)


def test_a_large_spec_is_calibrated():
    ranks = [checks.check(4 + i * STRUCTURES).ranks["likelihood"] for i in range(8)]
    assert stats.kstest(ranks, "uniform").pvalue > 1e-3


def test_the_check_can_fail():
    problem = generate(0)
    fit = bi.fit(problem.model(), seed=0)
    problem.terms = [lambda v, term=term: 1.01 * term(v) for term in problem.terms]
    with np.errstate(all="ignore"):
        exact = integrate(problem)["", "ln Z"]
    assert checks.compare(problem, fit, "", "ln Z", *exact).pull > checks.MOST_PULL
