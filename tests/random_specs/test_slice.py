"""A few structures of the campaign, each with several sets of numbers."""

import numpy as np
import pytest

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


@pytest.fixture(scope="module")
def large():
    """Twenty problems of one large structure, each with the draws of its fit."""
    with np.errstate(all="ignore"):
        problems = {seed: generate(seed) for seed in range(4, 20 * STRUCTURES, STRUCTURES)}
    return [(p, checks.draws_of(p, bi.fit(p.model(), seed=seed))) for seed, p in problems.items()]


def chances(large, width):
    """Those of calibration, if each posterior had this many times its width."""
    rng, ranks = np.random.default_rng(0), []
    for problem, draws in large:
        scaled = {name: x + (width - 1) * (x - np.median(x)) for name, x in draws.items()}
        ranks.append(checks.ranks_of(problem, scaled, rng))
    return checks.chances_of(ranks)


def test_a_large_spec_is_calibrated(large):
    assert min(chances(large, 1).values()) > 1e-3


@pytest.mark.parametrize(
    ("width", "fault"), [(1 / 3, "too narrow"), (1 / 2, "too narrow"), (3, "too wide")]
)
def test_calibration_fails_for_a_posterior_of_the_wrong_width(large, width, fault):
    assert chances(large, width)[fault] < 1e-3


def test_the_check_can_fail():
    problem = generate(0)
    fit = bi.fit(problem.model(), seed=0)
    problem.terms = [lambda v, term=term: 1.01 * term(v) for term in problem.terms]
    with np.errstate(all="ignore"):
        exact = integrate(problem)["", "ln Z"]
    assert checks.compare(problem, fit, "", "ln Z", *exact).pull > checks.MOST_PULL
