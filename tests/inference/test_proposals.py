"""Mixtures have the density that they claim, and a fit makes them better."""

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.sample import BATCHES
from bayesinf.inference.samplers.proposals import Blocks, Student, fitted, log_mixture

UNIT = stats.t(4, scale=0.9)


def test_density_is_that_of_scipy_over_several_blocks():
    rng = np.random.default_rng(0)
    shares, means, roots = [0.2, 0.5, 0.3], rng.normal(size=(3, 4)), rng.normal(size=(3, 4, 4))
    u = rng.standard_cauchy((20_000, 4))
    terms = [
        np.log(share / abs(np.linalg.det(root)))
        + UNIT.logpdf(np.linalg.solve(root, (u - mean).T)).sum(0)
        for share, mean, root in zip(shares, means, roots, strict=True)
    ]
    mixture = [(s, Student(Gaussian(m, r))) for s, m, r in zip(shares, means, roots, strict=True)]
    np.testing.assert_allclose(log_mixture(mixture, u), logsumexp(terms, 0), rtol=1e-9)


def test_density_far_out_does_not_overflow():
    u = np.full((1, 12), 1e100)
    with np.errstate(over="ignore"):
        found = log_mixture([(1.0, Student(Gaussian(np.zeros(12), np.eye(12))))], u)
    np.testing.assert_allclose(found, UNIT.logpdf(u).sum(), rtol=1e-12)


def test_copies_of_a_few_points_do_not_shrink_a_component():
    rng = np.random.default_rng(0)
    u = rng.normal(size=(5, 8)).repeat(1000, axis=0)
    ((_, part),) = fitted([(1.0, Student(Gaussian(np.zeros(8), np.eye(8))))], u, 0, rng)
    assert part.shape.log_volume == 0


def test_many_light_components_do_not_keep_the_bulk_from_following_a_bend():
    rng = np.random.default_rng(0)
    along, across = rng.normal(size=(2, 6000))
    u = np.column_stack([along, along**2 + 0.05 * across])
    exact = stats.norm.logpdf(along) + stats.norm.logpdf(across) - np.log(0.05)
    light = [(1e-4, Student(Gaussian(np.array([50.0 + i, 0]), np.eye(2)))) for i in range(40)]
    mixture = [(1.0, Student(Gaussian(np.zeros(2), np.eye(2)))), *light]
    for students in 4, 8, 16, 32:
        mixture = fitted(mixture, u, students, rng)
    # The best single Gaussian has the divergence ln(sqrt(2) / 0.05) = 3.3.
    assert np.mean(exact - log_mixture(mixture, u)) < 1


def test_blocks_are_drawn_as_their_density_says():
    rng = np.random.default_rng(0)

    def mixture(size):
        shapes = (Gaussian(rng.normal(size=size), np.eye(size) * k) for k in (0.5, 1, 2))
        return list(zip([0.7, 0.05, 0.25], map(Student, shapes), strict=True))

    blocks = Blocks((np.array([0, 2]), np.array([1])), (mixture(2), mixture(1)))
    u = blocks.draw(rng.random((BATCHES, 2000, 3))).reshape(-1, 3)
    for centre in -1, 0, 1:
        weights = np.exp(stats.norm.logpdf(u, centre).sum(1) - blocks.log_density(u))
        assert abs(weights.mean() - 1) < 5 * stats.sem(weights) < 0.2
