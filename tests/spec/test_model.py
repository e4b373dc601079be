import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from specs import counting, measured, sideband

import bayesinf as bi
from bayesinf.spec.expressions.graph import evaluate_at

s = bi.Parameter("s", bi.Uniform(0, 10))


def test_log_density_is_prior_plus_likelihood():
    p = bi.Parameter("p", bi.Dirichlet([2, 1, 1]))
    model = bi.Model(
        bi.Counts("counts", [0, 4], s * np.array([0.1, 1])),
        bi.Trials("binomial", [0, 3], 5, s / 10),
        bi.Trials("negative", 3, 9, s / 10, stop="successes"),
        bi.Categories("sorted", [3, 0, 2], p),
        bi.Measurements("read", [2.0, 4.0], errors=[1, 2], expected=s + bi.Offset("bias", 0.5)),
        bi.Likelihood("other", -(s**2)),
    )
    point = {"s": 3.0, "p": [0.5, 0.2, 0.3], "bias": -1.0}
    expected = [
        -np.log(10) + stats.dirichlet([2, 1, 1]).logpdf(point["p"]) + stats.norm.logpdf(-1),
        stats.poisson.logpmf([0, 4], [0.3, 3]).sum(),
        stats.binom.logpmf([0, 3], 5, 0.3).sum() + stats.nbinom.logpmf(6, 3, 0.3),
        stats.multinomial.logpmf([3, 0, 2], 5, point["p"]),
        stats.norm.logpdf([2, 4], 2.5, [1, 2]).sum() - 9,
    ]
    assert bi.log_density(model, point) == pytest.approx(sum(expected), rel=1e-12)
    assert bi.log_density(model, point | {"s": 11}) == -np.inf
    assert bi.log_density(pickle.loads(pickle.dumps(model)), point) == bi.log_density(model, point)
    with pytest.raises(bi.SpecError, match="needs a value for 'p'"):
        bi.log_density(model, {"s": 1})


@given(st.floats(0.01, 2), st.floats(-0.9, 0.5))
def test_two_sided_systematics_pass_smoothly_through_their_quoted_values(up, down):
    pulls = np.array([-1, 0, 1])
    for source, nominal in (bi.Offset, 0), (bi.Normalisation, 1):
        at = np.vectorize(lambda pull, e=source("x", up=up, down=down): evaluate_at(e, {"x": pull}))
        np.testing.assert_allclose(at(pulls), nominal + np.array([down, 0, up]), atol=1e-12)
        for edge in -1, 1:
            third_difference = np.diff(at(edge + 1e-3 * np.array([-1.5, -0.5, 0.5, 1.5])), 3)
            assert abs(third_difference) < 1e-7


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: bi.Counts("SR", [1, 2], s * np.array([1, 0])), r"'SR'.*index 1.*can only be 0"),
        (lambda: bi.Counts("SR", [1, np.nan], s), r"'SR'.*index 1.*missing"),
        (lambda: bi.Counts("SR", np.ma.array([1, 2], mask=[0, 1]), s), r"'SR'.*index 1.*missing"),
        (
            lambda: bi.Counts("SR", pd.Series([1, None], dtype="Int64"), s),
            r"'SR'.*index 1.*missing",
        ),
        (lambda: bi.Counts("SR", [1, -2], s, labels=["a", "b"]), r"'SR'.*index 1 \('b'\) is -2"),
        (lambda: bi.Counts("SR", [1, 2], s * np.array([1, np.nan])), r"'SR'.*index 1.*missing"),
        (lambda: bi.Counts("SR", [1, 2], s * np.ones(3)), r"'SR'.*\(2,\).*\(3,\).*index 2"),
        (lambda: bi.Counts("SR", 1, s * np.ones(3)), "'SR'.*lengths differ"),
        (lambda: bi.Counts("SR", [1, 2], [1, -1]), "'SR'.*expected at index 1 is -1"),
        (lambda: bi.Counts("SR", [1, 2], s, labels=["a"]), "1 entries for 2"),
        (lambda: bi.Counts("SR", s, 3), "must be a number"),
        (lambda: bi.Counts(3, s, 3), "name first"),
        (lambda: bi.Measurements("m", [1, 2], errors=[1, -1], expected=s), "'m'.*index 1 is -1"),
        (lambda: bi.Measurements("m", [1, 2], errors=[1, 1, 1], expected=s), "'m'.*lengths differ"),
        (lambda: bi.Measurements("m", [1, 2], errors=np.eye(2), expected=s), "bi.Covariance"),
        (lambda: bi.Trials("t", [1, 5], 4, s / 10), "'t'.*index 1.*exceed"),
        (lambda: bi.Trials("t", 1, 4, 1.5), "'t'.*probability"),
        (lambda: bi.Trials("t", 1, 4, s, stop="never"), "'never'"),
        (lambda: bi.Categories("c", [1, 2], [s, 2 * s]), "'c'.*divide them by their sum"),
        (lambda: bi.Model(s), "takes observations"),
        (lambda: bi.Model(), "at least one"),
        (lambda: counting(1) + counting(2), "two observations are named"),
        (lambda: counting(1) + measured(s, 1, 1), "'s' has two different definitions"),
        (lambda: sideband().fix(s=1) + measured(s, 1, 1), "'s' is fixed"),
        (lambda: sideband().fix(bb=1), "no parameter 'bb'; did you mean 'b'"),
        (lambda: sideband().fix(s=np.nan), "missing"),
        (lambda: sideband().with_priors(x=bi.Flat()), "no parameter 'x'"),
        (lambda: sideband().with_priors(s=3), "must be a distribution"),
        (lambda: sideband().with_data(x=1), "no observation 'x'"),
        (lambda: sideband().with_data(events=-1), "negative"),
        (lambda: sideband().rename(x="y"), "no name 'x'"),
        (lambda: sideband().rename(s="b"), "two different definitions"),
        (lambda: bi.fit(bi.Counts("SR", 1, s)), "bi.Model"),
    ],
)
def test_nonsense_is_refused(attempt, message):
    with pytest.raises(bi.SpecError, match=message):
        attempt()


def test_fix_drops_what_no_longer_matters():
    mass = bi.Parameter("mass", bi.Normal(bi.Parameter("guess", bi.Flat()), 1))
    peak = s * bi.Normalisation("efficiency", 0.1) * np.exp(-((np.arange(3) - mass) ** 2))
    model = bi.Model(bi.Counts("bins", [1, 2, 3], peak + 2 * bi.Normalisation("lumi", 0.1)))
    assert set(model.fix(s=0).parameters) == {"lumi"}
    assert set(model.fix({"s": 1}).parameters) == {"lumi", "efficiency", "mass", "guess"}
    assert len(model.parameters) == 5
    exact = stats.poisson.logpmf([1, 2, 3], 2.2).sum()
    assert bi.log_density(model.fix(s=0, lumi=1), {}) == pytest.approx(exact)


def test_changes_give_the_model_written_afresh():
    changed = (
        sideband().with_priors(s=bi.Uniform(0, 30), b=bi.Sideband(12, 0.25)).with_data(events=5)
    )
    assert str(changed) == str(sideband(5, 12, 0.25, 30))
    swapped = changed.rename(s="b", b="s", events="SR")
    assert list(swapped.observations) == ["SR"]
    assert bi.log_density(swapped, {"s": 1, "b": 2}) == bi.log_density(changed, {"s": 2, "b": 1})


def test_sum_shares_parameters_by_name():
    first = measured(s * bi.Normalisation("lumi", 0.1), 1, 1)
    second = bi.Model(bi.Counts("n", 3, s * bi.Normalisation("lumi", 0.2)))
    assert list(sum([first, second]).parameters) == ["s", "lumi"]
    assert list((first + second.rename(lumi="other")).parameters) == ["s", "lumi", "other"]


def test_printing():
    assert str(sideband().fix(b=3)).splitlines() == [
        "Model",
        "  Observations",
        "    events: 17 ~ Poisson(s * 1 + 3)",
        "  Priors",
        "    s ~ Uniform(0, 50)",
        "  Fixed",
        "    b = 3",
    ]
