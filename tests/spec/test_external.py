"""Outside functions as expressions: what they are given, what they may return, and their errors."""

import math
import pickle
from functools import partial

import cloudpickle
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.integrate import solve_ivp

import bayesinf as bi
from bayesinf.spec.expressions.graph import evaluate, evaluate_at, vectorise
from bayesinf.studies.fingerprint import fingerprint

A, V = bi.Parameter("a", bi.Uniform(0, 3)), bi.Parameter("v", bi.Normal(0, 1), 3)
POINT = {"a": 2.0, "v": [1.0, 2.0, 3.0]}


def measuring(expected):
    return bi.Model(bi.Measurements("y", np.ones(expected.shape), errors=1, expected=expected))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 3), max_size=2), st.integers(1, 4), st.integers(1, 3))
def test_it_gives_what_tracing_gives_behind_any_leading_axes(shape, draws, values):
    def f(a, w):
        return a * np.sin(w) + np.sum(w)

    w, rng = bi.Parameter("w", bi.Flat(), shape), np.random.default_rng(0)
    point = {"w": rng.random((draws, *shape))}
    both = [
        vectorise(e, {"a": A * np.arange(values)})
        for e in (bi.external(f, A, w, shape=shape), f(A, w))
    ]
    np.testing.assert_allclose(*(evaluate(e, point | {"a": np.ones(1)}) for e in both))


def test_a_function_may_change_and_keep_its_arguments_and_its_value():
    kept, buffer = [], np.zeros(3)

    def f(a, v):
        kept.append(type(a))
        v *= a
        buffer[:] = v
        return buffer

    draws = {"a": np.array([2.0, 3.0]), "v": np.ones((2, 3))}
    assert evaluate(bi.external(f, A, V, shape=3) + V, draws).tolist() == [[3] * 3, [4] * 3]
    assert kept == [float, float]


@pytest.mark.parametrize(
    ("value", "shape"),
    [([1, 2], 2), ((1.0, 2.0), 2), (1, ()), (np.float32(1), ()), ([1], ()), (1, 1)],
)
def test_lists_and_scalars_are_values(value, shape):
    found = evaluate_at(bi.external(lambda a: value, A, shape=shape), POINT)
    assert found.ravel().tolist() == np.ravel(value).tolist()


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ([1, 2, 3], r"shape \(3,\), where \(2,\) was expected"),
        (1.0, r"shape \(\), where"),
        (None, "returned None"),
        (np.ones(2) * 1j, "complex"),
        (["a", "b"], "value of the outside function 'theory'"),
        (A * np.ones(2), "uses a parameter"),
    ],
)
def test_a_wrong_value_is_refused(value, words):
    with pytest.raises(bi.SpecError, match=words):
        evaluate_at(bi.external(lambda a: value, A, shape=2, name="theory"), POINT)


@pytest.mark.parametrize(
    "call",
    [
        lambda: bi.external(3, A),
        lambda: bi.external(math.exp),
        lambda: bi.external(lambda a, b: a, A),
        lambda: bi.external(math.exp, "a"),
        lambda: bi.external(math.exp, 1j * A),
        lambda: bi.external(math.exp, A, shape=-1),
        lambda: bi.external(math.exp, A, shape=2.5),
        lambda: bi.external(math.exp, A, shape=(10**6, 10**6)),
        lambda: bi.external(math.exp, A, gradient=True),
        lambda: bi.external(math.exp, A, name=3),
    ],
)
def test_a_wrong_argument_is_refused(call):
    with pytest.raises(bi.SpecError):
        call()


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, [1, np.nan]])
def test_nan_and_infinities_are_zero_likelihood(value):
    found = bi.external(lambda a: value, A, shape=2)
    for model in measuring(1 / found), bi.Model(bi.Likelihood("own", found)):
        assert bi.log_density(model, {"a": 1}) == -np.inf


def test_an_exception_keeps_its_traceback_and_gains_the_parameters():
    def theory(x):
        return math.log(x)

    with pytest.raises(ValueError, match="math domain") as caught:
        bi.log_density(measuring(bi.external(theory, A - 3)), {"a": 1.25})
    assert caught.traceback[-1].name == "theory"
    assert "(-1.75)" in caught.value.__notes__[0]
    assert "a = 1.25" in caught.value.__notes__[1]


def test_functions_of_one_name_and_one_code_stay_apart():
    first, second = (bi.external(partial(pow, base), A) for base in (2, 3))
    model = measuring(np.stack([first, second]))
    for each in model, pickle.loads(cloudpickle.dumps(model)):
        exact = stats.norm.logpdf(1, [4, 9]).sum() - np.log(3)
        assert bi.log_density(each, {"a": 2}) == pytest.approx(exact)
    assert not fingerprint(measuring(first)).matches(fingerprint(measuring(second)))


def test_a_model_that_is_built_again_keeps_its_fingerprint_and_the_seeds_of_its_toys():
    first, second = (measuring(bi.external(lambda a: a * a, A)) for _ in range(2))
    bi.log_density(first, {"a": 1})
    assert first.digest != second.digest
    assert first.lasting_digest == second.lasting_digest
    assert fingerprint(first).matches(fingerprint(second))


def test_a_curve_is_called_at_a_new_x():
    def f(x):
        return bi.external(lambda x, a: [x, 0 * x + a], x, A, shape=(2, 3)).sum(0)

    curve = bi.Curve("c", [1, 2, 3], [1, 2, 3], f, y_errors=1)
    assert evaluate_at(curve.at_new(np.arange(5)), POINT).tolist() == [2, 3, 4, 5, 6]
    assert evaluate_at(curve.at_new(7), POINT) == 9


@pytest.mark.parametrize(
    "f",
    [
        lambda x: math.exp(A * x[0]),
        lambda x: solve_ivp(lambda t, n: -A * n, (0, 3), [1.0]).y[0],
        lambda x: solve_ivp(lambda t, n: -n, (0, 3), [A], t_eval=x).y[0],
        lambda x: x if A > 1 else -x,
        lambda x: np.fft.fft(A * x),
        lambda x: stats.norm.pdf(x, A),
        lambda x: [1, 2][A],
        lambda x: x[A * x > 1],
        lambda x: np.add(x, A, out=np.zeros(2)),
    ],
)
def test_every_refusal_to_trace_points_to_external(f):
    with pytest.raises(bi.SpecError, match=r"bi\.external"):
        bi.Curve("c", [1, 2], [1, 2], f, y_errors=1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("has_gradient", [False, True])
def test_pymc_has_the_density_and_the_gradient_of_the_traced_model(has_gradient):
    def f(a, t, v):
        return a * np.exp(v * t)

    def gradient(a, t, v):
        return np.exp(v * t), None, np.diag(t * f(a, t, v))

    t, found = np.arange(3), []
    called = bi.external(f, A, t, V, shape=3, gradient=gradient if has_gradient else None)
    for expected in called, f(A, t, V):
        model = bi.to_pymc(measuring(expected * A))
        point = {name: value + 0.3 for name, value in model.initial_point().items()}
        both = model.compile_logp, model.compile_dlogp
        found.append(np.hstack([each(mode="FAST_COMPILE")(point) for each in both]))
    np.testing.assert_allclose(*found, rtol=1e-7)
