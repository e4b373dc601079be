"""Every traced call gives what NumPy or SciPy gives, or raises our error."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_calls import CASES, DRAWS, Chance, Unknown
from scipy import special

import bayesinf as bi
from bayesinf.spec.expressions.complex_numbers import as_operand
from bayesinf.spec.expressions.expression import Constant, placeholder
from bayesinf.spec.expressions.forms import resolve
from bayesinf.spec.expressions.graph import evaluate, evaluate_at, vectorise, walk
from bayesinf.spec.expressions.operations import OPERATIONS
from bayesinf.spec.expressions.tracing import FUNCTIONS, UFUNCS


def replaced(value, by):
    if isinstance(value, dict):
        return {key: replaced(part, by) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(replaced(part, by) for part in value)
    return by(value) if isinstance(value, Unknown) else value


def flat(result):
    if isinstance(result, list | tuple):
        return [part for item in result for part in flat(item)]
    return [result]


class Call:
    """A random call, with a real placeholder for each part of each unknown."""

    def __init__(self, name, seed, smooth=False):
        self.function, self.args, self.kwargs = CASES[name](Chance(seed, smooth))
        self.draws = {}

    def _run(self, by):
        return flat(self.function(*replaced(self.args, by), **replaced(self.kwargs, by)))

    def _named(self, draws):
        self.draws[name := f"p{len(self.draws)}"] = np.array(draws, float)
        return placeholder(name, draws.shape[1:])

    def _expression(self, unknown):
        if unknown.draws.dtype == complex:
            return self._named(unknown.draws.real) + 1j * self._named(unknown.draws.imag)
        is_mask = unknown.draws.dtype == bool
        return self._named(unknown.draws) > 0.5 if is_mask else self._named(unknown.draws)

    def traced(self):
        return [as_operand(result) for result in self._run(self._expression)]

    def expected(self):
        """NumPy's results, each over the draws, or the exception that it raises."""
        with warnings.catch_warnings(action="ignore"):
            try:
                rows = [self._run(lambda unknown, i=i: unknown.draws[i]) for i in range(DRAWS)]
            except (TypeError, ValueError, IndexError) as error:
                return error
        return [np.array(column) for column in zip(*rows, strict=True)]


def assert_same(found, expected):
    """NumPy takes functions of booleans at low precision, and complex poles are any non-number."""
    precision = np.finfo(expected.dtype).eps if expected.dtype.kind in "fc" else 0
    found = np.broadcast_to(found, expected.shape)
    if expected.dtype.kind == "c":
        found, expected = (np.where(np.isfinite(z), z, np.nan) for z in (found, expected))
    tolerance = max(1e-10, 4 * precision)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance / 100)


def values_of(result, how):
    if result.dtype != complex:
        return how(result)
    with np.errstate(invalid="ignore"):
        return how(result.real) + 1j * how(result.imag)


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=12)
@given(seed=st.integers(0, 2**32))
def test_random_calls_agree_with_numpy(name, seed):
    call = Call(name, seed)
    expected = call.expected()
    if isinstance(expected, Exception):
        # NumPy will not do some sums with booleans, for which 0 and 1 are the only reading.
        if "bool" not in str(expected).lower():
            with pytest.raises(bi.SpecError):
                call.traced()
        return
    for result, wanted in zip(call.traced(), expected, strict=True):
        assert result.shape == wanted.shape[1:]
        assert result.dtype.kind == {"b": "b", "c": "c"}.get(wanted.dtype.kind, "f")
        first = {key: draws[0] for key, draws in call.draws.items()}
        assert_same(values_of(result, lambda r, at=first: evaluate_at(r, at)), wanted[0])
        assert_same(values_of(result, lambda r: evaluate(r, call.draws)), wanted)
        together = {key: placeholder(key, draws.shape) for key, draws in call.draws.items()}
        how = lambda r, by=together: evaluate_at(vectorise(r, by), call.draws)  # noqa: E731
        assert_same(values_of(result, how), wanted)


def test_every_traced_name_has_random_calls():
    names = {name for name in UFUNCS | FUNCTIONS if not name.endswith(".outer")}
    assert names - CASES.keys() == {"ndarray", "ndarray.__getitem__"}


def tensor_function(root, draws, mode):
    """The value and the gradient by the PyTensor forms, with every number an input."""
    import pytensor
    import pytensor.tensor as pt

    tensors, fixed, free = {}, {}, {}
    for node in walk(root):
        if not node.children:
            is_index = isinstance(node, Constant) and node.static[0]
            shape = [1 if n == 1 else None for n in node.shape]
            tensor = pt.tensor(dtype="int64" if is_index else "float64", shape=shape)
            if isinstance(node, Constant):
                fixed[tensor] = node.value
            else:
                free[node.static[0]] = tensor
        else:
            form = OPERATIONS[node.op].tensor
            arguments = *(tensors[child.digest] for child in node.children), *node.static
            tensor = resolve(form)(*arguments) if isinstance(form, str) else form(pt, *arguments)
            tensor = pt.specify_shape(tensor, [1 if n == 1 else None for n in node.shape])
        tensors[node.digest] = tensor
    slopes = pytensor.grad(tensor, list(free.values()), disconnected_inputs="ignore")
    function = pytensor.function(
        [*free.values(), *fixed], [tensor, *slopes], mode=mode, on_unused_input="ignore"
    )
    value, *slopes = function(*(draws[name] for name in free), *fixed.values())
    return value, dict(zip(free, slopes, strict=True))


def smooth_sum(name, seed):
    """A weighted sum of the results of the first smooth call that is valid, and its point."""
    for attempt in range(100):
        call = Call(name, [seed, attempt], smooth=True)
        if not isinstance(call.expected(), Exception):
            break
    rng = np.random.default_rng(seed)
    parts = [part for result in call.traced() for part in (result.real, result.imag)]
    total = sum((np.sum(part * rng.normal(size=part.shape)) for part in parts), Constant(0))
    return total, {key: draws[0] for key, draws in call.draws.items()}


def assert_tensor_form_is_right(root, point, mode):
    with warnings.catch_warnings(action="ignore"):
        value, slopes = tensor_function(root, point, mode)
    expected = evaluate_at(root, point)
    np.testing.assert_allclose(value, expected, rtol=1e-9, atol=1e-12)
    if np.isfinite(expected):
        rng = np.random.default_rng(0)
        step = {key: rng.normal(size=point[key].shape) for key in slopes}
        up, down = (
            evaluate_at(root, {key: point[key] + h * step[key] for key in step})
            for h in (1e-6, -1e-6)
        )
        slope = sum(np.sum(slopes[key] * step[key]) for key in step)
        assert slope == pytest.approx((up - down) / 2e-6, rel=1e-5, abs=1e-6 * (1 + abs(expected)))


@pytest.mark.parametrize("name", CASES)
def test_pytensor_forms_agree_on_a_sample(name):
    root, point = smooth_sum(name, sum(name.encode()))
    if not isinstance(root, Constant):
        assert_tensor_form_is_right(root, point, "FAST_COMPILE")


x, y = placeholder("x", ()), placeholder("y", ())


@pytest.mark.parametrize(
    ("function", "point"),
    [
        (lambda x, y: np.hypot(x, y) * 1e200, (3e-200, 4e-200)),
        (lambda x, y: np.hypot(x, y) * 1e-200, (3e200, 4e200)),
        (lambda x, y: x // y, (1.0, 0.1)),
        (lambda x, y: special.ndtri(x), (1e-40, 0)),
        (lambda x, y: special.betaln(x, y), (0.5, 1e13)),
        (lambda x, y: special.beta(x, y) + special.gamma(x) + special.psi(x), (-0.5, 2.0)),
        (lambda x, y: special.voigt_profile(x, 1.0, y) * 1e20, (30.0, 1e-15)),
        (lambda x, y: special.wofz(x + 1j * y).real * 1e43, (10.0, 0.0)),
        (lambda x, y: abs(special.wofz(x + 1j * y)) * 1e12, (1e12, 1e11)),
        (lambda x, y: np.angle(np.tanh(x + 1j * y)) + abs(np.tanh(x + 1j * y)), (2000.0, 2000.0)),
        (lambda x, y: np.tanh(x + 1j * y).real * 1e12, (1e-12, 1e-12)),
        (lambda x, y: np.sqrt(x + 0j).imag + 2 * np.sqrt(-(y + 0j)).imag, (-4.0, 9.0)),
        (lambda x, y: np.sqrt(x * (y + 0j)).imag + np.log(y / (x + 0j)).imag, (-4.0, 9.0)),
        (lambda x, y: abs(x + 1j * y) ** 2 + abs(np.sqrt(x + 1j * y)), (0.0, 0.0)),
        (lambda x, y: np.linalg.slogdet(x * np.eye(40)).logabsdet, (1e-39, 0)),
        (lambda x, y: np.linalg.eigvalsh(x * np.eye(3) + y)[0], (2.0, 0.0)),
        (lambda x, y: special.betainc(x, y, [0, 1]).sum() + special.gammainc(x, 0), (2.0, 3.0)),
    ],
)
def test_extreme_arguments(function, point):
    expected = function(*map(np.float64, point))
    root, values = function(x, y), dict(zip("xy", map(np.array, point), strict=True))
    assert evaluate_at(root, values) == pytest.approx(expected, rel=1e-9)
    with warnings.catch_warnings(action="ignore"):
        value, slopes = tensor_function(root, values, "FAST_COMPILE")
    assert value == pytest.approx(expected, rel=1e-9)
    assert np.isfinite(list(slopes.values())).all()


def test_complex_division_squares_nothing():
    assert evaluate_at((1e200 / (x + 1j * y)).imag, {"x": 1e200, "y": 2e200}) == pytest.approx(-0.4)


def test_logarithms_are_exact_at_whole_powers():
    assert evaluate_at(np.floor(np.log10(x)) + np.floor(np.log2(y)), {"x": 1000, "y": 8}) == 6


@pytest.mark.parametrize(
    "function",
    [np.linalg.inv, np.linalg.cholesky, np.linalg.det, np.linalg.eigvalsh],
    ids=lambda function: function.__name__,
)
def test_one_bad_matrix_spoils_only_its_own_draw(function):
    root = np.sum(function(np.block([[x, 2.0], [2.0, 1.0]]) * np.sign(y)))
    found = evaluate(root, {"x": np.array([5, 4, np.nan, 5]), "y": np.array([1, 0, 1, 1])})
    assert found[[0, 3]] == pytest.approx(np.sum(function(np.array([[5, 2], [2, 1]]))))
    assert np.isnan(found[2])
    with warnings.catch_warnings(action="ignore"):
        for i, point in (1, {"x": 4.0, "y": 0.0}), (2, {"x": np.nan, "y": 1.0}):
            np.testing.assert_equal(tensor_function(root, point, "FAST_COMPILE")[0], found[i])


@pytest.mark.parametrize("name", ["jv", "iv", "ive", "kv", "kve"])
def test_the_order_of_a_bessel_function_has_no_gradient(name):
    root, point = getattr(special, name)(x, y), {"x": 1.5, "y": 2.0}
    assert evaluate_at(root, point) == pytest.approx(getattr(special, name)(1.5, 2))
    with pytest.raises(bi.SpecError, match=r"order of a Bessel .* no gradient"):
        tensor_function(root, point, "FAST_COMPILE")


v = placeholder("v", (4,))


@pytest.mark.parametrize(
    ("attempt", "advice"),
    [
        (lambda: v[v > 0], "np.where"),
        (lambda: (v * np.ones((2, 1)))[:, v > 0], "np.where"),
        (lambda: v[:x], "end of a slice"),
        (lambda: v[..., ...], "cannot index"),
        (lambda: [1, 2][x], "bi.take"),
        (lambda: range(x), "bi.take"),
        (lambda: int(x), "np.trunc"),
        (lambda: complex(x, y), r"1j \* b"),
        (lambda: f"{x:.3f}", "no value yet"),
        (lambda: sorted(v), "cannot test it"),
        (lambda: 1 in v, "cannot test it"),
        (lambda: len(x), "single number"),
        (lambda: x & 1, "needs conditions"),
        (lambda: x ^ 2, r"\*\*"),
        (lambda: v.sort(), "in place"),
        (lambda: v.argmax(), "cannot be applied"),
        (lambda: v.astype(np.float32), "float32"),
        (lambda: v.ravel("K"), "order"),
        (lambda: np.max(v[:0]), "empty"),
        (lambda: np.where(v > 0), "cannot be traced"),
        (lambda: np.divide(1, v, out=np.zeros(4), where=v != 0), "np.where"),
        (lambda: np.sum(v, where=v > 0), "np.where"),
        (lambda: np.sum(v, 0, int), "cannot be traced"),
        (lambda: np.max(v, initial=0), "initial"),
        (lambda: np.exp(v, dtype=np.float32), "dtype"),
        (lambda: np.take(v, 1, None, np.zeros((), int)), "cannot be"),
        (lambda: np.interp(x, [0, 1], [0, 1], period=1), "period"),
        (lambda: np.linalg.norm(v * np.ones((4, 1)), 2), "ord=2"),
        (lambda: np.linalg.trace(v * np.ones((4, 1))), "cannot be applied"),
        (lambda: np.bincount(v), "fixed bins"),
        (lambda: np.frompyfunc(abs, 1, 1)(v), "cannot be applied"),
        (lambda: special.logsumexp(v), "no value yet"),
        (lambda: np.maximum(1j * x, 0), "complex"),
        (lambda: np.sum(1j * v, dtype=float), "complex"),
        (lambda: bi.Normal(1j * x, 1), "np.real"),
    ],
)
def test_refusals_name_a_remedy(attempt, advice):
    with pytest.raises(bi.SpecError, match=advice):
        attempt()


def test_a_series_at_fixed_points_goes_on_into_other_functions():
    points = np.linspace(-1, 1, 5)
    traced = as_operand(2 * np.exp(np.polynomial.chebyshev.chebval(points, [1, x, y])))
    expected = 2 * np.exp(np.polynomial.chebyshev.chebval(points, [1, 0.3, 0.4]))
    assert evaluate_at(traced, {"x": 0.3, "y": 0.4}) == pytest.approx(expected)


def test_a_curve_of_small_matrices_predicts_at_new_points():
    a = bi.Parameter("a", bi.Flat())

    def level(field, a=a):
        matrix = field[:, None, None] * np.diag([1, -1]) + a * np.array([[0, 1j], [-1j, 0]])
        return np.linalg.eigvalsh(matrix)[:, 1]

    curve = bi.Curve("c", [1, 2, 3], [1, 2, 3], level, y_errors=1)
    found = evaluate_at(curve.at_new(np.arange(5.0)), {"a": 3})
    assert found == pytest.approx(np.hypot(np.arange(5.0), 3))


def test_labels_stay_on_complex_numbers_and_through_matrices():
    import pandas as pd

    ordered, reversed_ = pd.Series([1j, 2], ["a", "b"]), pd.Series([1.0, 2.0], ["b", "a"])
    table = pd.DataFrame([[2.0, 1.0], [1.0, 3.0]], ["a", "b"], ["a", "b"])
    for attempt in (
        lambda: abs(x * ordered) + reversed_,
        lambda: np.linalg.solve(x * table, reversed_),
        lambda: np.linalg.inv(x * table)[:, 0] + reversed_,
        lambda: np.einsum("ij,j", x * table, reversed_),
    ):
        with pytest.raises(bi.SpecError, match="another order"):
            attempt()
