"""Integrals are right to a part in a million, or refused, with and without parameters."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import bayesinf as bi
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.expressions.graph import evaluate, transform, vectorise, walk
from bayesinf.spec.expressions.quadrature import at_level, needed_level
from bayesinf.spec.records import model_of, record_of

m = bi.Parameter("m", bi.Uniform(3, 11))
ROOT_2PI = np.sqrt(2 * np.pi)
KNOTS = np.array([2, 5, 5.0001, 5.0002, 12, *np.linspace(13, 14, 20)])


def peak(x, centre, width=1e-4):
    return np.exp(-0.5 * ((x - centre) / width) ** 2) / (width * ROOT_2PI)


def relativistic(m, width=1e-4):
    """The integral of 2 x / ((x**2 - m**2)**2 + (m width)**2) from 2 to 12."""
    return np.diff(np.arctan((np.array([4, 144]) - m**2) / (m * width)))[0] / (m * width)


#: A function of x and m, the limits, and the integral.
CASES = {
    "smooth": (lambda x, m: np.sin(x / m), (0, 1), lambda m: m * (1 - np.cos(1 / m))),
    "resonance": (lambda x, m: 1 / x + peak(x, m), (2, 12), lambda m: np.log(6) + 1),
    "backwards": (lambda x, m: peak(x, m) + peak(x, m / 2 + 1), (12, 2), lambda m: -2),
    "outside": (lambda x, m: 1 + peak(x, m + 20), (2, 12), lambda m: 10),
    "in the logarithm": (lambda x, m: peak(np.log(x / m), 0) / x, (2, 12), lambda m: 1),
    "in the inverse": (lambda x, m: peak(m / x, 1) * m / x**2, (2, 12), lambda m: 1),
    "relativistic": (
        lambda x, m: 2 * x / ((x * x - m**2) ** 2 + (m * 1e-4) ** 2),
        (2, 12),
        relativistic,
    ),
    "amplitude": (
        lambda x, m: 2 * x * abs(1 / (m**2 - x**2 - 1e-4j * m)) ** 2,
        (2, 12),
        relativistic,
    ),
    "several": (lambda x, m: np.sum(peak(x, m + np.arange(3) / 4)), (2, 12), lambda m: 3),
    "fixed, with no formula": (
        lambda x, m: m + peak(x**3 + x, 130, 0.01) * (3 * x**2 + 1),
        (2, 12),
        lambda m: 10 * m + 1,
    ),
    "step": (lambda x, m: np.where(x > m, x, 0), (2, 12), lambda m: (144 - m**2) / 2),
    "kink": (lambda x, m: np.maximum(x, m), (0, 12), lambda m: (144 + m**2) / 2),
    "threshold": (
        lambda x, m: np.where(x > m, np.sqrt(x - m), 0),
        (2, 12),
        lambda m: (12 - m) ** 1.5 / 1.5,
    ),
    "table": (
        lambda x, m: m * np.interp(x, KNOTS, 1 + 1e4 * (KNOTS == 5.0001)),
        (2, 14),
        lambda m: 13 * m,
    ),
    "pole at 0": (lambda x, m: x ** (1 / m - 1), (0, 1), lambda m: m),
    "pole at an end": (lambda x, m: m / np.sqrt(1 - x**2), (-1, 1), lambda m: m * np.pi),
    "pole inside": (
        lambda x, m: np.log(abs(x - m)),
        (0, 12),
        lambda m: m * np.log(m) + (12 - m) * np.log(12 - m) - 12,
    ),
    "huge range": (lambda x, m: np.exp(-x / m), (0, 1e9), lambda m: m),
    "huge both ways": (lambda x, m: peak(x, m, 1), (-1e12, 1e15), lambda m: 1),
    "tiny units": (lambda x, m: peak(x, m * 1e-39, 1e-43), (0, 1e-37), lambda m: 1),
    "many decades": (lambda x, m: m / x, (1e-10, 1e10), lambda m: m * np.log(1e20)),
    "Planck": (
        lambda x, m: x**3 / (np.exp(x / m) - 1),
        (0, np.inf),
        lambda m: (np.pi * m) ** 4 / 15,
    ),
    "whole line": (lambda x, m: peak(x, m, 1e-3), (-np.inf, np.inf), lambda m: 1),
    "oscillating": (lambda x, m: np.cos(20 * m * x), (0, 5), lambda m: np.sin(100 * m) / 20 / m),
    "cancelling": (lambda x, m: 1e-9 + m * np.sin(x), (-1, 1), lambda m: 2e-9),
    "spoilt by rounding": (
        lambda x, m: m * (np.exp(x) - 1 - x) / x**2,
        (0, 1),
        lambda m: m * sum(1 / special.factorial(k + 1) / k for k in range(1, 20)),
    ),
}
DRAWS = np.array([3.3, 4.712, 7.0, 9.1])


@pytest.mark.parametrize("name", CASES)
def test_integrals_with_and_without_parameters(name):
    f, limits, exact = CASES[name]
    expected = pytest.approx([exact(value) for value in DRAWS], rel=1e-6, abs=1e-13)
    assert [float(bi.integral(lambda x, m=m: f(x, m), *limits)) for m in DRAWS] == expected
    area = bi.integral(lambda x: f(x, m), *limits)
    assert evaluate(area, {"m": DRAWS}) == expected
    (fixed,) = transform([area], at_level(needed_level([area], {"m": DRAWS})))
    assert not any(node.op in ("integral", "abscissa") for node in walk(fixed))
    assert evaluate(fixed, {"m": DRAWS}) == expected


@given(
    centre=st.floats(2.1, 11.9),
    decades=st.floats(-6, -2),
    form=st.sampled_from(["solved", "cubic", "expanded", "periodic"]),
)
def test_no_narrow_peak_is_stepped_over(centre, decades, form):
    width = 10.0**decades
    forms = {
        "solved": lambda x, c: peak(x, c, width),
        "cubic": lambda x, c: peak(x**3 + x, c**3 + c, 100 * width) * (3 * x**2 + 1),
        "expanded": lambda x, c: np.exp((2 * x * c - x**2 - c**2) / 2e-6) / (1e-3 * ROOT_2PI),
        "periodic": lambda x, c: np.exp(1e6 * (np.cos((x - c) / 4) - 1)) / (4e-3 * ROOT_2PI),
    }
    fixed = bi.integral(lambda x: 1 / x + forms[form](x, centre), 2, 12)
    assert float(fixed) == pytest.approx(np.log(6) + 1, rel=1e-6)
    area, draws = bi.integral(lambda x: 1 / x + forms[form](x, m), 2, 12), {"m": np.array([centre])}
    assert evaluate(area, draws) == pytest.approx(np.log(6) + 1, rel=1e-6)
    try:
        (compiled,) = transform([area], at_level(needed_level([area], draws)))
    except bi.SpecError:
        assert form != "solved"
    else:
        assert evaluate(compiled, draws) == pytest.approx(np.log(6) + 1, rel=1e-6)


@pytest.mark.parametrize(
    ("f", "limits"),
    [
        (lambda x: 1 / x, (0, 1)),
        (lambda x: 1 / x**2, (-1, 1)),
        (lambda x: 1 / (x - 0.3) ** 2, (0, 1)),
        (lambda x: (1 - x) ** -0.9, (0, 1)),
        (lambda x: 1 / x, (1, np.inf)),
        (lambda x: x, (0, np.inf)),
        (lambda x: np.sin(1e7 * x) ** 2, (0, 1)),
        (lambda x: np.exp(-x), (0, 1e290)),
        (lambda x: peak(x, 0.7, 1e-15), (0, 1)),
    ],
)
def test_what_diverges_or_cannot_be_resolved_is_refused(f, limits):
    with pytest.raises(bi.SpecError, match="cannot reach"):
        bi.integral(f, *limits)


def assert_right_both_ways(area, expected):
    draws = {"m": DRAWS}
    (fixed,) = transform([area], at_level(needed_level([area], draws)))
    for form in area, fixed:
        np.testing.assert_allclose(evaluate(form, draws), expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("bins", [3, 40])
def test_each_bin_finds_the_peak(bins):
    edges = np.linspace(2, 12, bins + 1)
    counts = np.diff(stats.norm.cdf(edges, DRAWS[:, None], 1e-4)) + np.diff(edges)
    assert_right_both_ways(bi.integral(lambda x: 1 + peak(x, m), edges[:-1], edges[1:]), counts)
    lines = bi.Shape(lambda x: 1 + np.sum(peak(x, m + np.zeros(2))) / 2)
    assert_right_both_ways((11 * lines).binned(edges), counts)


def test_bins_of_a_sum_of_peaks_that_have_no_formula():
    centres, edges = np.array([30.0, 130.0, 520.0]), np.array([2, 4, 7, 12])
    lines = bi.Shape(lambda x: 0.1 + np.sum(peak(x**3 + x, centres, 0.01)) * (3 * x**2 + 1))
    assert np.asarray((4 * lines).binned(edges)) == pytest.approx([1.2, 1.3, 1.5])


def test_each_entry_has_a_peak_of_its_own():
    points = np.linspace(2.5, 11.5, 30)
    smeared = bi.integral(lambda t: np.exp(-t / m) * peak(t, points), 2, 12)
    assert_right_both_ways(smeared, np.exp(-points / DRAWS[:, None]))


def test_limits_that_hold_parameters():
    assert_right_both_ways(bi.integral(lambda x: 1 / np.sqrt(m - x), 0, m), 2 * np.sqrt(DRAWS))
    assert_right_both_ways(bi.integral(lambda x: peak(x, 5), 0, m), DRAWS > 5)
    assert_right_both_ways(bi.integral(lambda x: np.exp(-x), m, np.inf), np.exp(-DRAWS))


def test_nested_integrals():
    def triangle(m):
        return bi.integral(lambda x: bi.integral(lambda y: np.exp(-x * y / m), 0, x), 0, 2)

    exact = [
        integrate.dblquad(lambda y, x, m=m: np.exp(-x * y / m), 0, 2, 0, lambda x: x)[0]
        for m in DRAWS
    ]
    assert_right_both_ways(triangle(m), exact)
    assert float(triangle(DRAWS[0])) == pytest.approx(exact[0], rel=1e-9)
    square = bi.integral(lambda x: bi.integral(lambda y: m * x * y**2, 0, 1), 0, 1)
    assert_right_both_ways(square, DRAWS / 6)


def test_an_integral_gains_an_axis_of_discrete_values():
    area = bi.integral(lambda x: np.array([1, 2, 3]) * peak(x, m / 2) * x, 0, m)
    both = vectorise(area, {"m": m * np.array([1, 2])})
    assert_right_both_ways(both, DRAWS[:, None, None] * np.outer([1, 2], [1, 2, 3]) / 2)


def test_a_complex_integrand():
    wave = bi.integral(lambda x: np.exp(1j * m * x), 0, 1)
    exact = (np.exp(1j * DRAWS) - 1) / (1j * DRAWS)
    assert_right_both_ways(np.stack([wave.real, wave.imag]), np.c_[exact.real, exact.imag])


def test_an_integral_is_saved_fixed_and_built_alike_twice():
    def model():
        return bi.Model(bi.Likelihood("area", bi.integral(lambda x: x * peak(x, m), 2, 12)))

    digest = model().observations["area"].digest
    assert model_of(record_of(model())).observations["area"].digest == digest
    assert bi.log_density(model().fix(m=5), {}) == pytest.approx(5)
    assert bi.log_density(model_of(record_of(model())), {"m": 5}) == pytest.approx(5 - np.log(8))


def test_a_shape_with_arrays_of_its_own():
    shape = bi.Shape(lambda x: np.sum(np.array([1, 2, 3]) * x ** np.arange(3)), lower=0, upper=1)
    x = np.array([0.1, 0.5, 0.9])
    assert shape.pdf(x) == pytest.approx((1 + 2 * x + 3 * x**2) / 3)
    assert shape.cdf(x) == pytest.approx((x + x**2 + x**3) / 3)


def test_many_events_ask_more_of_a_normalisation():
    shape = bi.Shape(lambda x: 1 + m * np.cos(2.4 * m * x) ** 2, lower=0, upper=1)
    root, draws = bi.integral(shape.pdf, np.zeros(16), 1), {"m": DRAWS}
    for tolerance in 1e-6, 1e-12:
        (fixed,) = transform([root], at_level(needed_level([root], draws, 0, tolerance)))
        assert np.abs(evaluate(fixed, draws) - 1).max() < 2 * tolerance


def test_the_finished_sums_of_a_saved_fit_still_settle():
    saved = Expression("integral", [m + 0.1, m + 1e-9, m + 0.0], ())
    assert needed_level([saved], {"m": DRAWS}) == 1
    assert evaluate(transform([saved], at_level(1))[0], {"m": DRAWS}) == pytest.approx(DRAWS)
