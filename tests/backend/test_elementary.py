import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numba import njit
from scipy import special

from bayesinf.backend import elementary
from bayesinf.spec.expressions.log_ndtr import log_ndtr

SPECIAL = [0, -0.0, 1, -1, -2, np.inf, -np.inf, np.nan, 5e-324, 2.0**-1022, 1.7976931348623157e308]
SPECIAL += [709.78, 709.79, -708.4, -745.1, -745.2, 2**0.5, 0.5**0.5, 1e-17, -1e-17]


def at_each(name):
    function = getattr(elementary, name)

    @njit
    def each(x):
        result = np.empty_like(x)
        for i in range(len(x)):
            result[i] = function(x[i])
        return result

    return each


@pytest.mark.parametrize("name", ["exp", "log", "log1p"])
def test_within_two_units_in_the_last_place_of_numpy(name):
    each, rng = at_each(name), np.random.default_rng(1)
    any_bits = rng.integers(-(2**63), 2**63, 200_000).view(float)
    near = [rng.uniform(-750, 720, 200_000), rng.normal(0, 1, 200_000), rng.normal(1, 1e-6, 1000)]
    x = np.concatenate([SPECIAL, any_bits, *near])
    with np.errstate(all="ignore"):
        exact, found = getattr(np, name)(x), each(x)
        finite = np.isfinite(exact)
        assert np.array_equal(found[~finite], exact[~finite], equal_nan=True)
        assert (np.abs(found - exact) <= 2 * np.spacing(np.abs(exact)))[finite].all()
    assert np.array_equal(found[exact == 0], exact[exact == 0])


REFERENCES = {name: getattr(special, name) for name in ("erf", "erfc", "erfcx", "log_ndtr")}
REFERENCES |= {name: getattr(np, name) for name in ("expm1", "sinh", "cosh", "tanh", "arctan")}
REFERENCES |= {
    "sigmoid": special.expit,
    "softplus": lambda x: np.logaddexp(0, x),
    "log1mexp": lambda x: np.where(x < -0.7, np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_the_others_agree_with_scipy(name):
    rng = np.random.default_rng(1)
    sizes = 10 ** rng.uniform(-300, 150, 20_000) * rng.choice([-1, 1], 20_000)
    x = np.concatenate([SPECIAL, sizes, rng.normal(0, 1, 50_000), rng.uniform(-40, 40, 50_000)])
    with np.errstate(all="ignore"):
        exact, found = REFERENCES[name](x), at_each(name)(x)
        finite = np.isfinite(exact)
        assert np.array_equal(found[~finite], exact[~finite], equal_nan=True)
        # Where the value holds exp(x**2), the rounding of the square shows, in SciPy too.
        holds_square = {"erfc": x > 0, "erfcx": x < 0, "log_ndtr": x > 0}.get(name, False)
        allowed = 2e-15 * (1 + np.where(holds_square, np.minimum(x**2, 1e3), 0) / 4)
        assert (np.abs(found - exact) <= allowed * np.abs(exact) + 1e-307)[finite].all()


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_a_sine_is_as_good_as_the_rounding_of_its_argument(name):
    rng = np.random.default_rng(1)
    sizes = 10 ** rng.uniform(-300, 15, 50_000) * rng.choice([-1, 1], 50_000)
    x = np.concatenate([sizes, rng.uniform(-1e6, 1e6, 50_000), np.arange(-99, 99) * np.pi / 2])
    exact, found = getattr(np, name)(x), at_each(name)(x)
    allowed = 1e-15 * np.abs(exact) + np.abs(x) * np.where(np.abs(x) < 1e6, 1e-30, 3e-16)
    assert (np.abs(found - exact) <= allowed).all()
    assert (np.abs(at_each(name)(1e16 * x)) <= 1).all()
    assert np.isnan(at_each(name)(np.array([np.inf, -np.inf, np.nan]))).all()


def test_the_angle_of_a_point_agrees_with_numpy_on_both_sides_of_the_cut():
    points = [(y, x) for y in SPECIAL for x in SPECIAL]
    y, x = np.vstack([points, np.random.default_rng(1).normal(size=(5000, 2))]).T
    found = list(map(njit(lambda y, x: elementary.arctan2(y, x)), y, x))
    np.testing.assert_allclose(found, np.arctan2(y, x), rtol=1e-15)


@pytest.mark.parametrize("mode", ["FAST_COMPILE", "NUMBA"])
def test_pytensor_has_the_logarithm_of_the_normal_cdf_and_two_derivatives(mode):
    z, points = pt.dvector(), np.array([-30, -3, 0, 2, 30.0])
    slope = pytensor.grad(log_ndtr(z).sum(), z)
    outputs = [log_ndtr(z), slope, pytensor.grad(slope[:-1].sum(), z)[:-1]]
    found = pytensor.function([z], outputs, mode=mode)(points)
    ratio = np.exp(-(points**2) / 2 - special.log_ndtr(points)) / np.sqrt(2 * np.pi)
    exact = special.log_ndtr(points), ratio, (-ratio * (points + ratio))[:-1]
    for own, other in zip(found, exact, strict=True):
        np.testing.assert_allclose(own, other, rtol=1e-9)
