"""The coordinates of NUTS, from exact draws of densities whose best coordinates are known."""

import numpy as np
import pytest

import bayesinf as bi
from bayesinf.backend.transform import Skews
from bayesinf.compiler.plan import Plan
from bayesinf.fitting.target import target_of
from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.samplers.nuts import Chains
from bayesinf.inference.samplers.preconditioning import refitted, whitening_for
from bayesinf.inference.search.starts import first_space

SIZE = 60


@pytest.fixture(scope="module")
def space():
    pulls = bi.Parameter("pulls", bi.Normal(0, 1), SIZE)
    model = bi.Model(bi.Measurements("y", np.zeros(SIZE), errors=1.0, expected=pulls))
    return first_space(target_of(Plan(model)))


def chains_of(u, gradient):
    return Chains(u[None], u[None], np.zeros((1, len(u))), gradient[None], {})


def test_two_strong_correlations_give_a_whitening_of_low_rank(space):
    ties = np.random.default_rng(1).normal(size=(2, SIZE))
    precision = np.eye(SIZE) + ties.T @ ties / 10
    shape = Gaussian(np.zeros(SIZE), np.linalg.cholesky(np.linalg.inv(precision)))
    whitening = whitening_for(space, shape)
    assert 2 <= len(whitening.outward) < SIZE / 2
    widths = np.linalg.eigvalsh(whitening.root.T @ precision @ whitening.root) ** -0.5
    assert np.abs(np.log(widths)).max() < np.log(1.16)


def test_a_skew_is_found_and_no_other(space):
    z, rates = np.random.default_rng(2).normal(size=(2000, SIZE)), np.zeros(SIZE)
    rates[[3, 7]] = 0.4, -0.3
    u, slopes, bends = Skews(np.zeros(SIZE), rates).applied(z)
    chains = chains_of(u, (-z - bends) / slopes)
    shape = refitted(Gaussian(np.zeros(SIZE), np.eye(SIZE)), chains)
    found = whitening_for(space, shape, chains).skews.rates
    assert np.flatnonzero(found).tolist() == [3, 7]
    assert found == pytest.approx(rates, abs=0.05)
