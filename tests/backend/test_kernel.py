"""Compiled code agrees with the plain model, and its structure holds no numbers."""

import numpy as np
import pytest
from kernels import assert_kernel_is_right, structure
from specs import measured, shipped, sideband
from traceable import FUNCTIONS, POINT

import bayesinf as bi
from bayesinf.backend.portable import Portable
from bayesinf.backend.transform import Transform
from bayesinf.compiler.blueprint import Blueprint
from bayesinf.compiler.plan import Plan
from bayesinf.fitting.target import target_of
from bayesinf.inference.target import Frame, Space
from bayesinf.spec.parameter import typical_point


@pytest.mark.parametrize("part", range(4))
def test_every_operation_compiles(part):
    a, v = bi.Parameter("a", bi.Flat()), bi.Parameter("v", bi.Flat(), shape=4)
    terms = [np.sum(function(a, v)) for function in list(FUNCTIONS.values())[part::4]]
    assert_kernel_is_right(bi.Model(bi.Likelihood("all", sum(terms))), POINT)


def test_priors_with_parameters_for_arguments():
    h, k = bi.Parameter("h", bi.Uniform(1, 2)), bi.Parameter("k", bi.Flat(upper=4))
    priors = [
        bi.Normal(h, k, lower=0, upper=5),
        bi.LogNormal(h, 1 + k, upper=9),
        bi.Gamma(k, h),
        bi.Gamma(3, h, lower=0.5),
        bi.Beta(h, k),
        bi.StudentT(k, h, 2),
        bi.StudentT(3, h, k, lower=0),
        bi.Cauchy(h, k, lower=h),
        bi.Exponential(h, upper=k),
        bi.PowerLaw(-h, 1, 10),
        bi.MultivariateNormal([h, 0], k * np.array([[2, 1], [1, 2]])),
        bi.Dirichlet([h, k, 1]),
    ]
    total = sum(np.sum(bi.Parameter(f"p{i}", prior)) for i, prior in enumerate(priors))
    assert_kernel_is_right(measured(total, 20, 3))


def test_unselected_branch_leaves_no_nan_in_the_gradient():
    x = np.arange(5.0)
    height, threshold = bi.Parameter("height", bi.Flat()), bi.Parameter("threshold", bi.Flat())
    above = np.where(x > threshold, height * np.sqrt(x - threshold), 0) + np.sqrt(x * height)
    assert_kernel_is_right(measured(above, x, 1), {"height": 2.0, "threshold": 1.5})


def random_channels(seed, sources=8, channels=3):
    rng = np.random.default_rng(seed)
    mu, observations = bi.Parameter("mu", bi.Flat(0)), []

    def some(prefix):
        return [f"{prefix}{i}" for i in rng.permutation(sources)[: rng.integers(2, sources)]]

    for channel in range(channels):
        bins = int(rng.integers(2, 6))
        samples = []
        for factor in mu, bi.Parameter(f"stat{channel}", bi.Gamma(50, 50), bins), 1.0:
            sample = rng.uniform(20, 50, bins) + bi.Offset("shared", rng.normal(size=bins))
            for name in some("shape"):
                sample += bi.Offset(name, up=rng.normal(size=bins), down=rng.normal(size=bins))
            for name in some("norm"):
                sample *= bi.Normalisation(name, up=rng.uniform(0, 0.3), down=-rng.uniform(0, 0.3))
            samples.append(sample * factor)
        expected = sum(samples) * bi.Normalisation("lumi", 0.02) / 2
        observations.append(bi.Counts(f"channel{channel}", rng.poisson(50, bins), expected))
    return bi.Model(*observations)


@pytest.mark.parametrize("seed", range(4))
def test_joined_channels_agree_with_the_plain_model(seed):
    model, rng = random_channels(seed), np.random.default_rng(seed)
    point = typical_point(model.parameters)
    point |= {name: 1.2 * rng.normal() for name in point if name[:4] in ("norm", "shap")}
    assert_kernel_is_right(model, point)


def test_shipped_channels_agree_with_the_plain_model():
    assert_kernel_is_right(shipped("multichannel_search")["model"])


def test_numbers_lengths_and_sources_are_not_structure():
    assert structure(sideband()) == structure(sideband(0, 12, 1.0, 12))
    assert structure(random_channels(0)) == structure(random_channels(1, sources=40, channels=7))

    def with_sources(count, points):
        offsets = sum(bi.Offset(f"o{i}", np.arange(points) + i) for i in range(count))
        factors = np.prod([1.0])
        for i in range(count):
            factors = factors * bi.Normalisation(f"n{i}", 0.01)
        return measured((bi.Parameter("m", bi.Flat()) + offsets) * factors, np.ones(points), 1)

    assert structure(with_sources(5, 3)) == structure(with_sources(2000, 20))


def test_sparse_shifts_and_alike_terms_agree_with_the_plain_model():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, 400)
    offsets = sum(
        bi.Offset(f"o{i}", up=np.eye(400)[i], down=-0.5 * np.eye(400)[i]) for i in range(300)
    )
    peaks = [
        np.exp(-((x - bi.Parameter(f"m{i}", bi.Normal(i, 1))) ** 2) / (i + 1)) for i in range(50)
    ]
    readings = [
        bi.Measurements(
            f"r{i}", rng.normal(), errors=1, expected=np.sin(bi.Parameter(f"m{i}", bi.Normal(i, 1)))
        )
        for i in range(50)
    ]
    joined = np.stack([np.cos(peak[0]) if i % 5 else peak[1] for i, peak in enumerate(peaks)])
    model = measured(offsets + sum(peaks), x, 1) + bi.Model(
        *readings, bi.Likelihood("l", joined * x[:50])
    )
    blueprint = Blueprint.of(plan := Plan(model))
    vector, far = rng.normal(size=plan.layout.size), np.full(plan.layout.size, np.inf)
    point = {name: draws[0] for name, draws in plan.layout.split(vector[None]).items()}
    found = Portable(blueprint).evaluate(
        Transform(-far, far, 0 * vector, -far, far), vector[None], lambda *_: None
    )
    assert found.raw[0] == pytest.approx(bi.log_density(model, point), rel=1e-12)
    assert sum(len(program.steps) for program in blueprint.programs) < 150


def test_a_finite_density_has_a_finite_gradient_though_an_intermediate_overflows():
    x, edge = np.array([0, 9.99, 10.01, 20]), bi.Parameter("edge", bi.Flat())
    step = 1 / (np.exp((x - edge) / 0.01) + 1) + np.exp(-np.cosh(100 * (x - edge)))
    assert_kernel_is_right(measured(step, [1, 0.9, 0.5, 0], 1), {"edge": 10.001})


def test_an_expectation_of_exactly_zero_has_a_gradient():
    s = bi.Parameter("s", bi.Flat(0))
    assert_kernel_is_right(bi.Model(bi.Counts("n", [3, 0], s * np.array([1, 0]))), {"s": 2.0})


@pytest.mark.parametrize("count", [2.7, 1e6, 1e15])
def test_fractional_and_huge_counts_keep_their_digits(count):
    s = bi.Parameter("s", bi.Flat())
    model, sigma = bi.Model(bi.Counts("n", count, count + s * count**0.5)), count**-0.5
    space = Space(target_of(Plan(model)), Frame(np.zeros(1)))
    drop = np.diff(space.evaluate(np.array([[0.0], [1.0]])).raw)[0]
    exact = count * (np.log1p(sigma) - sigma) if count < 1e7 else -0.5 + sigma / 3
    assert drop == pytest.approx(exact, abs=1e-7)


def test_endless_graph_is_refused_quickly():
    deep = bi.Parameter("a", bi.Normal(0, 1))
    for _ in range(3000):
        deep = np.sin(deep) + 0.1
    with pytest.raises(bi.SpecError, match="replace Python loops"):
        bi.fit(measured(deep, 0, 1))


def test_clips_masks_and_runs_of_one_index():
    x, index = np.linspace(-2, 2, 40), np.array([2, 2, 2, 0, 0, 1, 2, 1, 1, 1] * 4)
    a, v = bi.Parameter("a", bi.Flat()), bi.Parameter("v", bi.Flat(), shape=4)
    line = np.clip(v[index] * x, -a, a)
    expected = np.where(~(line > 0.2), line, line**2) + np.bincount(index, line, 4)[index[::-1]]
    assert_kernel_is_right(measured(expected, x, 1), POINT)
