"""Combine's tutorial and test cards, against the results of Combine 10.6.0."""

import numpy as np
import pytest
from oracles import assert_close
from profiling import Likelihood

import bayesinf as bi
from bayesinf.compiler.linearity import hardness
from bayesinf.frequentist import cls_limit, profile

COUNT, HTT = "datacard-1-counting-experiment.txt", "htt/125/htt_tt.txt"
MSSM, SEARCH = "mssm/common/template-analysis_", "mssm/200/combined.txt"
MASSES = {"comb": 170, "htt/": 125, "mssm": 200}
#: In sigmas, how far a best fit, the end of an interval or a significance may be from Combine's.
NEAR = 0.02


@pytest.fixture
def read(data):
    return lambda card, **more: bi.read_datacard(
        data / "combine" / card, MASSES.get(card[:4]), **more
    )


def assert_fit(found, best, minus, plus):
    lower, upper = found.interval()
    assert found.best == pytest.approx(best, abs=NEAR * minus)
    assert found.best - lower == pytest.approx(minus, rel=NEAR)
    assert upper - found.best == pytest.approx(plus, rel=NEAR)


@pytest.mark.parametrize(
    ("card", "fit", "limits", "significance"),
    [
        (COUNT, None, (1.650, 2.344), 0),
        ("datacard-2-template-analysis.txt", None, (0.353, 0.504), 0),
        ("datacard-4-abcd.txt", (1.998, 1.374, 1.546), (4.750, 2.900), 1.481),
        ("realistic-multi-channel.txt", None, (136.0, 152.3), 0),
        ("comb_hww_cnt.txt", (0.090, 0.147, 0.164), (0.401, 0.309), 0.600),
        (HTT, (1.310, 0.670, 0.776), (2.663, 1.293), 2.091),
        (MSSM + "shapeInterp.txt", (0.619, 0.601, 0.608), (1.706, 1.162), 1.029),
        (MSSM + "shapeNInterp.txt", (0.60, 0.60, 0.61), (1.694, 1.166), 0.995),
        # Combine gives 0.280 for the lower error, which the next test refutes.
        (SEARCH, (0.366, 0.296, 0.300), (0.893, 0.588), 1.237),
    ],
)
def test_profile_likelihoods_and_cls(read, card, fit, limits, significance):
    model = read(card)
    reaches_zero = fit and fit[0] <= fit[1]
    found = profile(model.with_priors(r=bi.Flat()) if reaches_zero else model, "r")
    assert found.significance == pytest.approx(significance, abs=NEAR)
    if fit:
        assert_fit(found, *fit)
    limit = cls_limit(model, "r")
    assert (limit.observed, limit.expected[0]) == pytest.approx(limits, rel=0.02)


def test_combine_s_lower_error_for_the_mssm_search_is_too_short(read):
    """A minimiser can only overstate a rise. This one has Combine's own rise at r = 0."""
    likelihood = Likelihood(read(SEARCH))
    assert likelihood.rise("r", 0) == pytest.approx(1.237, abs=0.003)
    assert likelihood.rise("r", 0.366 - 0.280) < 0.95
    assert likelihood.rise("r", 0.366 - 0.296) == pytest.approx(1, abs=0.003)


def test_two_strengths(read):
    model = read("datacard-5-multi-signal.txt", signals={"ggH.*": "r_ggH", "qqH.*": "r_qqH"})
    model = model.with_priors(r_ggH=bi.Flat(), r_qqH=bi.Flat())
    assert_fit(profile(model, "r_ggH"), 0.882, 0.749, 0.795)
    assert_fit(profile(model, "r_qqH"), 4.683, 2.746, 3.464)


@pytest.mark.parametrize(
    ("card", "theirs", "error"),
    [(COUNT, 2.229, 0.015), (HTT, 2.774, 0.008), (MSSM + "shapeInterp.txt", 1.74, 0.03)],
)
def test_credible_limits(read, card, theirs, error):
    limit = bi.fit(read(card), seed=1, ess=3000)["r"].upper_limit()
    assert limit.mc_error < 0.02 * theirs
    assert abs(limit - theirs) < 3 * np.hypot(error, limit.mc_error)
    if card == COUNT:
        assert_close(limit, 2.246, 5e-4)  # By quadrature.


def test_the_mssm_search_converges(read):
    """Combine's chains do not. 32,000 draws in other coordinates gave 0.904 ± 0.004."""
    fit = bi.fit(read(SEARCH), seed=1)
    limit = fit["r"].upper_limit()
    assert limit.mc_error < 0.02 * limit
    assert abs(limit - 0.904) < 3 * np.hypot(0.004, limit.mc_error)
    assert fit.yields().notna().all(axis=None)


def test_the_search_takes_no_source_of_a_card_for_a_hard_parameter(read):
    found = hardness(read(SEARCH))
    assert not found.nonlinear
    assert "CMS_scale_t_1prong0pi0_13TeV" in found.doubtful


def test_a_parametric_card_is_refused(read):
    with pytest.raises(bi.SpecError, match=r"line 5: .*RooWorkspace"):
        read("datacard-3-parametric-analysis.txt")
