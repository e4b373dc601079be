"""A quick slice of the campaign: the lowest seed of a dozen recipes."""

import pytest

import bayesinf as bi
from random_specs.hard.checks import check, judge
from random_specs.hard.generator import first_seed, generate

SLICE = [
    ("bump", "parameters", 50),
    ("bump", "parameters", 200),
    ("exchangeable", "parameters", 15),
    ("period", "alone", 0),
    ("phase", "awkward", 15),
    ("sign", "offsets", 50),
    ("fringes", "normal", 50),
    ("rescaling_hypotheses", "parameters", 50),
    ("step", "parameters", 15),
    ("parabolic_ridge", "parameters", 15),
    ("counted_plateau", "template", 15),
    ("counted_plateau", "template", 200),
]


@pytest.mark.parametrize(("kind", "setting", "count"), SLICE)
def test_a_hard_problem_agrees_with_its_exact_answers(kind, setting, count):
    outcome = check(first_seed(kind, setting, count))
    assert not outcome.failures
    assert outcome.comparisons


def test_the_check_fails_when_a_mode_is_dropped():
    problem = generate(first_seed("sign", "offsets", 50))
    (axis,) = problem.factors[0].axes
    negative = problem.solutions[1].marginals["k"].cdf(0)
    side = {"upper" if negative > 0.5 else "lower": 0}
    one_mode = problem.model.with_priors(k=bi.Normal(axis.prior.mean, axis.prior.sigma, **side))
    outcome = judge(bi.fit(one_mode, seed=1), problem)
    assert any(c.wrong and c.quantity == "k" for c in outcome.comparisons)


@pytest.mark.parametrize(
    "seed",
    [
        2145,
        2259,
        10049,
        20134,
        20204,
        30524,
        30570,
        30974,
        50062,
        60707,
        60765,
        70238,
        70734,
        80314,
        90067,
        100056,
    ],
    ids=[
        *("tail at an alias", "sliver", "alias", "moving volume", "undrawn mass"),
        *("rare hypothesis", "tail over minor peaks", "fringe between two knots"),
        *("climb beside a jump", "an offset beside a ridge", "edge of a range"),
        *("tail along a ridge", "wall beside a jump", "branch without a peak", "crowded tail"),
        "rare hypothesis beside the tail of a common one",
    ],
)
def test_a_problem_that_needs_one_particular_guard(seed):
    assert not check(seed).failures


def test_a_level_plateau_does_not_make_the_sampler_panic(capfd):
    bi.fit(generate(60318).model, seed=60318)
    assert "panicked" not in capfd.readouterr().err


def test_a_value_among_more_peaks_than_are_kept_states_an_honest_error():
    outcome = check(100591)
    assert not outcome.raised
    assert not [comparison for comparison in outcome.comparisons if comparison.wrong]
