"""What a truth must hold for toys, and what it is refused for."""

import numpy as np
import pandas as pd
import pytest

import bayesinf as bi

A, B = bi.Parameter("a", bi.Flat()), bi.Parameter("b", bi.Flat())
X = np.arange(6.0)
LINE = {"a": 1, "b": 2}


def line(x_errors=1e-6, **options):
    errors = {"y_errors": 1e-6, "x_errors": x_errors}
    return bi.Model(bi.Curve("c", X, X, lambda x: A + B * x, **errors, **options))


def test_toys_of_a_curve_ask_for_its_true_x():
    with pytest.raises(bi.SpecError, match=r"true_x=.*'c.true_x' in the truth") as refusal:
        bi.simulate(line(), LINE)
    assert "x_mean" not in str(refusal.value)


@pytest.mark.parametrize(
    ("model", "truth", "exact"),
    [
        (line(), {"c.true_x": X[::-1]}, X[::-1]),
        (line([0, 0, 0, 0, 0, 1e-6]), {"c.uncertain_x": [9]}, [0, 1, 2, 3, 4, 9]),
        (line(true_x=bi.Uniform(7, 7.00001)), {}, [7] * 6),
    ],
)
def test_the_remedies_work(model, truth, exact):
    toy = bi.simulate(model, LINE | truth, seed=1).observations["c"]
    np.testing.assert_allclose([toy.x, toy.y], [exact, 1 + 2 * np.array(exact)], atol=1e-4)


def test_expected_data_of_a_curve_lie_at_its_measured_x():
    assert bi.asimov(line(), LINE).observations["c"].y == pytest.approx(1 + 2 * X)


def labelled(order):
    prior = bi.Normal(pd.Series({"e": 1.0, "mu": 2.0})[order], 1)
    return bi.Model(bi.Measurements("y", [0, 0], errors=1, expected=bi.Parameter("p", prior)))


def test_the_labels_of_a_truth_are_not_dropped():
    truth, model = pd.Series({"e": 3.0, "mu": 4.0}), labelled(["e", "mu"])
    assert bi.asimov(model, {"p": truth}).observations["y"].data.tolist() == [3, 4]
    with pytest.raises(bi.SpecError, match="another order"):
        bi.asimov(model, {"p": truth[::-1]})


def test_a_fit_of_another_model_is_no_truth():
    fit = bi.fit(labelled(["e", "mu"]), seed=1)
    with pytest.raises(bi.SpecError, match="another order"):
        bi.simulate(labelled(["mu", "e"]), fit)
    with pytest.raises(bi.SpecError, match="none of the model's parameters"):
        bi.simulate(fit.model.rename(p="q"), fit)
