"""The Landau distribution, convolutions and products of shapes, against SciPy."""

import numpy as np
import pytest
from scipy import integrate, stats

import bayesinf as bi
from bayesinf.spec.expressions.graph import evaluate_at


def test_landau_is_that_of_scipy():
    ours, theirs = bi.Landau(3, 2), stats.landau(3, 2)
    x = 3 + 2 * np.append(np.linspace(-4.7, 6, 500), np.geomspace(6, 1e14, 100))
    np.testing.assert_allclose(ours.logpdf(x), np.log(theirs.pdf(x)), rtol=0, atol=1e-8)
    np.testing.assert_allclose(ours.cdf(x), theirs.cdf(x), rtol=1e-8)
    assert float(ours.peak) == pytest.approx(x[theirs.pdf(x).argmax()], abs=0.03)
    assert -np.inf < ours.logpdf(-1e4) < ours.logpdf(-30) < -1e9
    cut = bi.Landau(3, 2, lower=4, upper=50)
    assert stats.kstest(cut.draw(2000, seed=0), cut.cdf).pvalue > 0.001


def smeared(f, g, lower=-np.inf, upper=np.inf):
    def density(x):
        ends = max(lower, x - 60), min(upper, x + 60)
        places = [p for p in (0, 1, x) if ends[0] < p < ends[1]]
        return integrate.quad(lambda y: f(y) * g(x - y), *ends, points=places, epsabs=0)[0]

    return density


def normal(mean, sigma):
    return lambda x: np.exp(-(((x - mean) / sigma) ** 2) / 2) / sigma


def decay(t):
    return np.exp(-t / 2)


ERROR, BLUR = bi.Normal(0.1, 0.7), normal(0.1, 0.7)
SHAPES = {
    "normal": (lambda: bi.convolve(bi.Normal(1, 2), ERROR), smeared(normal(1, 2), BLUR)),
    "decay": (lambda: bi.convolve(ERROR, bi.Exponential(2)), smeared(decay, BLUR, 0)),
    "cauchy": (
        lambda: bi.convolve(bi.Cauchy(1, 1), ERROR),
        smeared(lambda y: 1 / (1 + (y - 1) ** 2), BLUR),
    ),
    "landau": (
        lambda: bi.convolve(bi.Landau(1, 0.3), ERROR),
        smeared(stats.landau(1, 0.3).pdf, BLUR),
    ),
    "box": (lambda: bi.convolve(bi.Uniform(0, 1), ERROR), smeared(lambda y: 1, BLUR, 0, 1)),
    "oscillation": (
        lambda: bi.convolve(bi.Shape(lambda t: decay(t) * (1 + np.cos(3 * t)), lower=0), ERROR),
        smeared(lambda t: decay(t) * (1 + np.cos(3 * t)), BLUR, 0),
    ),
    "two errors": (
        lambda: bi.convolve(bi.Exponential(2), 0.8 * ERROR + 0.2 * bi.Normal(0, 3)),
        smeared(decay, lambda r: 0.8 * BLUR(r) + 0.2 * normal(0, 3)(r), 0),
    ),
    "long tails": (
        lambda: bi.convolve(bi.Exponential(2), bi.Cauchy(0, 0.5)),
        smeared(decay, lambda r: 1 / (1 + 4 * r**2), 0),
    ),
    "acceptance": (
        lambda: bi.Normal(1, 2) * bi.Shape(lambda x: 1 + x**2),
        lambda x: normal(1, 2)(x) * (1 + x**2),
    ),
}


@pytest.mark.parametrize(("make", "f"), SHAPES.values(), ids=SHAPES)
def test_a_shape_is_normalised_in_the_range(make, f):
    shape, edges, x = make(), np.array([-2, -1, 0.5, 4]), [-1.9, 0.5, 3.0]
    areas = np.array(
        [integrate.fixed_quad(np.vectorize(f), *edges[i : i + 2], n=16)[0] for i in range(3)]
    )
    np.testing.assert_allclose(evaluate_at(shape.binned(edges), {}), areas / areas.sum(), rtol=3e-6)
    found = bi.log_density(bi.Model(bi.Events("x", x, shape, (-2, 4))), {})
    assert found == pytest.approx(np.log([f(value) / areas.sum() for value in x]).sum(), abs=1e-5)
    counts = np.histogram(shape.within(-2, 4).draw(5000, seed=0), edges)[0]
    assert stats.chisquare(counts, 5000 * areas / areas.sum()).pvalue > 0.001


def test_a_smeared_decay_is_drawn_with_no_range():
    drawn = bi.convolve(bi.Exponential(1.5), bi.Normal(0, 0.1)).draw(2000, seed=0)
    assert stats.kstest(drawn, stats.exponnorm(15, 0, 0.1).cdf).pvalue > 0.001


def test_an_acceptance_with_a_resolution_for_each_event():
    t, dt = [0.1, 1.0, 2.5], [0.1, 0.5, 0.3]
    tau = bi.Parameter("tau", bi.Flat())
    shape = bi.convolve(bi.Exponential(tau), bi.Normal(0, bi.Column("dt"))) * bi.Shape(lambda t: t)
    model = bi.Model(bi.Events("e", {"t": t, "dt": dt}, shape, range=(0, 3)))

    def density(x, width):
        f = stats.exponnorm(2 / width, 0, width).pdf
        return x * f(x) / integrate.quad(lambda y: y * f(y), 0, 3)[0]

    assert bi.log_density(model, {"tau": 2}) == pytest.approx(
        np.log(list(map(density, t, dt))).sum()
    )
    assert set(bi.simulate(model, {"tau": 2}, seed=1).observations["e"].values["dt"]) <= set(dt)


@pytest.mark.parametrize("distinct", [3, 30_000])
def test_the_normalisations_of_many_events_are_interpolated(distinct):
    rng = np.random.default_rng(0)
    t, dt = rng.uniform(0, 3, 30_000), np.resize(rng.lognormal(-2, 1, distinct), 30_000)
    shape = bi.Normal(bi.Parameter("m", bi.Flat()), bi.Column("dt")) * bi.Shape(lambda t: t)
    events = bi.Events("e", {"t": t, "dt": dt}, shape, range=(0, 3))
    error = stats.norm(1, dt)
    area = error.cdf(3) - error.cdf(0) + dt**2 * (error.pdf(0) - error.pdf(3))
    exact = np.log(t / area) + error.logpdf(t)
    found = evaluate_at(events.pointwise, {"m": 1})
    np.testing.assert_allclose(found[exact > -600], exact[exact > -600], atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "resolution", "message"),
    [
        (bi.Flat(), ERROR, "improper"),
        (ERROR, 0.3, "resolution must be"),
        ("a", ERROR, "shape must"),
    ],
)
def test_nonsense_is_refused(shape, resolution, message):
    with pytest.raises(bi.SpecError, match=message):
        bi.convolve(shape, resolution)
