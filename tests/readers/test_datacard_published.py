"""Combine's tutorial and test cards, against the results of Combine 10.6.0."""

import pytest
from oracles import assert_close
from profiling import Likelihood, cls

import bayesinf as bi

MSSM = "mssm/common/template-analysis_"
#: In sigmas, how far a best fit, the end of an interval or a significance may be from Combine's.
NEAR = 0.02


def assert_fit(likelihood, name, best, minus, plus):
    assert likelihood.value(name) == pytest.approx(best, abs=NEAR * plus)
    for end in best - minus, best + plus:
        assert likelihood.rise(name, end) == pytest.approx(1, abs=NEAR)


@pytest.mark.parametrize(
    ("card", "mass", "fit", "significance"),
    [
        ("datacard-4-abcd.txt", None, (1.998, 1.374, 1.546), 1.481),
        ("comb_hww_cnt.txt", 170, (0.090, 0.147, 0.164), 0.600),
        ("htt/125/htt_tt.txt", 125, (1.310, 0.670, 0.776), 2.091),
        (MSSM + "shapeInterp.txt", 200, (0.619, 0.601, 0.608), 1.029),
        (MSSM + "shapeNInterp.txt", 200, (0.60, 0.60, 0.61), 0.995),
    ],
)
def test_profile_likelihoods(data, card, mass, fit, significance):
    likelihood = Likelihood(bi.read_datacard(data / "combine" / card, mass))
    assert_fit(likelihood, "r", *fit)
    assert likelihood.rise("r", 0) == pytest.approx(significance, abs=NEAR)


def test_the_whole_mssm_search(data):
    likelihood = Likelihood(bi.read_datacard(data / "combine/mssm/200/combined.txt", 200))
    assert likelihood.value("r") == pytest.approx(0.366, abs=NEAR * 0.3)
    assert likelihood.rise("r", 0.366 + 0.300) == pytest.approx(1, abs=NEAR)
    assert likelihood.rise("r", 0) == pytest.approx(1.237, abs=NEAR)


def test_two_strengths(data):
    signals = {"ggH.*": "r_ggH", "qqH.*": "r_qqH"}
    model = bi.read_datacard(data / "combine/datacard-5-multi-signal.txt", signals=signals)
    assert_fit(Likelihood(model), "r_ggH", 0.882, 0.749, 0.795)
    assert_fit(Likelihood(model), "r_qqH", 4.683, 2.746, 3.464)


@pytest.mark.parametrize(
    ("card", "observed", "expected"),
    [
        ("datacard-1-counting-experiment.txt", 1.650, 2.344),
        ("datacard-2-template-analysis.txt", 0.353, 0.504),
        ("realistic-multi-channel.txt", 136.0, 152.3),
    ],
)
def test_cls_limits_of_the_cards_with_no_excess(data, card, observed, expected):
    model = bi.read_datacard(data / "combine" / card)
    for i, limit in enumerate([observed, expected]):
        assert cls(model, 0.98 * limit)[i] > 0.05 > cls(model, 1.02 * limit)[i]


def test_the_credible_limit_of_a_count_agrees_with_quadrature(data):
    model = bi.read_datacard(data / "combine/datacard-1-counting-experiment.txt")
    assert_close(bi.fit(model, seed=1)["r"].upper_limit(), 2.246, 5e-4)


def test_a_parametric_card_is_refused(data):
    with pytest.raises(bi.SpecError, match=r"line 5: .*RooWorkspace"):
        bi.read_datacard(data / "combine/datacard-3-parametric-analysis.txt")
