import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from traceable import FUNCTIONS, POINT

import bayesinf as bi
from bayesinf.spec.expressions.graph import evaluate, evaluate_at, vectorise

a = bi.Parameter("a", bi.Flat())
v = bi.Parameter("v", bi.Flat(), shape=4)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_tracing_agrees_with_numpy(name):
    function = FUNCTIONS[name]
    traced = function(a, v)
    draws = {key: np.stack([value, 0.9 * value, 1.1 * value]) for key, value in POINT.items()}
    expected = np.array([function(*row) for row in zip(draws["a"], draws["v"], strict=True)], float)
    assert traced.shape == expected.shape[1:]
    np.testing.assert_allclose(evaluate(traced, draws), expected, rtol=1e-11, atol=1e-14)
    many = vectorise(
        traced, {"a": a * np.array([1, 0.9, 1.1]), "v": v * np.array([[1], [0.9], [1.1]])}
    )
    np.testing.assert_allclose(evaluate_at(many, POINT), expected, rtol=1e-11, atol=1e-14)


@pytest.mark.parametrize(
    ("attempt", "advice"),
    [
        (lambda: math.exp(a), "np.exp"),
        (lambda: max(a, 0), "np.maximum"),
        (lambda: np.argsort(v), "argsort cannot be applied"),
        (lambda: special.zeta(a), "cannot be applied"),
        (lambda: np.asarray(v), "np.stack"),
        (lambda: np.arange(3.0)[a], "bi.take"),
        (lambda: v + np.ones(3), r"\(4,\) and \(3,\)"),
        (lambda: v[7], "cannot index"),
        (lambda: np.ones(4).__iadd__(v), r"\+="),
        (lambda: np.sum(v, dtype=int), "cannot be traced"),
        (lambda: a + [1, "x"], "must be a number"),  # noqa: RUF005
    ],
)
def test_what_cannot_be_traced_raises_at_once(attempt, advice):
    with pytest.raises(bi.SpecError, match=advice):
        attempt()


@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, np.ma.array])
def test_array_likes_combine_from_either_side(wrap):
    values = wrap([1.0, 2.0, 3.0, 4.0])
    assert evaluate_at(values * a - v / values, {"a": 2, "v": [1, 2, 3, 4]}).tolist() == [
        1,
        3,
        5,
        7,
    ]


def test_expressions_are_immutable_and_copy_their_arrays():
    values = np.ones(4)
    expression = a * values
    values[0] = 7
    assert evaluate_at(expression, {"a": 1})[0] == 1
    with pytest.raises(AttributeError):
        a.shape = (3,)
    assert pickle.loads(pickle.dumps(expression)).digest == expression.digest


def test_no_walk_is_recursive():
    deep = a
    for _ in range(5000):
        deep = np.sin(deep) + 0.1
    model = bi.Model(bi.Likelihood("deep", deep))
    assert len(str(model)) < 1000
    assert bi.log_density(model.rename(a="b"), {"b": 0.0}) == bi.log_density(model.fix(a=0), {})


def test_repeated_doubling_stays_small():
    doubled = a
    for _ in range(100):
        doubled = doubled + doubled
    assert evaluate_at(doubled, {"a": 1}) == 2.0**100


TREES = st.recursive(
    st.sampled_from(["a", "b", "2.0", "0.5", "(-3.0)"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner),
        st.builds("({} / (2.0 + {}**2))".format, inner, inner),
        st.builds("(-{})".format, inner),
    ),
    max_leaves=8,
)


@given(TREES)
def test_printed_text_means_what_was_written(source):
    source = f"a * {source}"
    point = {"a": 0.7, "b": -1.3}
    expression = eval(source, {"a": a, "b": bi.Parameter("b", bi.Flat())})
    expected = pytest.approx(eval(source, dict(point)), rel=1e-8, abs=1e-8)
    assert evaluate_at(expression, point) == expected
    assert eval(str(expression), dict(point)) == expected
