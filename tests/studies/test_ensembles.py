import numpy as np
import pytest
from oracles import ONE_SIGMA, poisson_limit, sideband_search
from scipy import stats
from specs import counting, measured, sideband

import bayesinf as bi
from bayesinf.studies.toys import Truth

mean = bi.Parameter("mean", bi.Flat())


def test_expected_band():
    # The nearest step of the Poisson sum is five errors from its level with this many toys.
    band = bi.expected_limits(counting(3, 3), "s", n=5000, seed=1)
    assert list(band.index) == [-2, -1, 0, 1, 2]
    assert list(band) == pytest.approx([2.996, 3.643, 5.395, 7.663, 10.171], abs=0.02)


def test_coverage_is_the_poisson_sum():
    table, n = bi.coverage(counting(3), "s", [0.7, 4.0], n=1500, seed=1), np.arange(40)
    lower, upper = stats.gamma(n + 1).interval(ONE_SIGMA)
    for value, row in table.iterrows():
        exact = stats.poisson.pmf(n, value) @ ((lower <= value) & (value <= upper))
        assert row.coverage == pytest.approx(exact, abs=4 * row.error)


def test_toys_state_honest_errors_and_equal_ones_are_fitted_once(monkeypatch):
    monkeypatch.setattr("bayesinf.studies.runner._WORTH_WORKERS", np.inf)  # To count the calls.
    calls = []

    def statistic(fit):
        calls.append(n := int(fit.model.observations["events"].observed))
        return {"n": n, "limit": fit["s"].upper_limit()}

    table = bi.ensemble(sideband(), statistic, {"s": 20}, 120, seed=1).drop_duplicates("n")
    assert sorted(calls) == sorted(table.n)
    exact = [sideband_search(n, 40, 0.095, 50)[0].quantile(0.95) for n in table.n]
    assert np.sqrt(np.mean(((table.limit - exact) / table.limit_mc_error) ** 2)) < 1 + 3 / np.sqrt(
        2 * len(table)
    )


def test_failed_fit_is_a_flagged_row():
    table = bi.ensemble(
        counting(1, 0, bi.LogUniform()), lambda fit: fit["s"].median, {"s": 1}, 300, seed=1
    )
    assert stats.binomtest(table.failed.sum(), 300, np.exp(-1)).pvalue > 0.001
    assert table.value.isna().equals(table.failed)
    assert table.reason[table.failed].str.contains("improper").all()


def test_toys_follow_the_model():
    s, shift = bi.Parameter("s", bi.Flat()), bi.Offset("p", 1) + bi.Offset("q", 2)
    spectrum = 30 * bi.Flat() + s * bi.Normal(0.5, 0.1)
    model = bi.Model(
        bi.Measurements("m", 0, errors=1, expected=shift),
        bi.Events("e", [], spectrum, (0, 1)),
        bi.Curve(
            "c",
            [0, 1],
            [0, 1],
            lambda x: 2 * x,
            y_errors=1,
            x_errors=1,
            xy_correlation=0.5,
            true_x=bi.Normal(0, 1),
        ),
        correlations={("p", "q"): 0.5},
    )
    toys = [bi.simulate(model, {"s": -6, "p": 1}, seed).observations for seed in range(300)]

    def assert_follows(values, cdf):
        assert stats.kstest(values, cdf).pvalue > 0.001

    assert_follows([toy["m"].values for toy in toys], stats.norm(2, 2).cdf)
    assert_follows([toy["c"].y[0] - 2 * toy["c"].x[0] for toy in toys], stats.norm(0, 3**0.5).cdf)
    events = np.concatenate([toy["e"].values for toy in toys])
    assert abs(len(events) - 7200) < 4 * 7200**0.5
    assert_follows(events, lambda x: (30 * x - 6 * stats.norm.cdf(x, 0.5, 0.1)) / 24)


def test_asimov_data_and_a_fit_as_the_truth():
    assert bi.asimov(sideband(), {"s": 2}).observations["events"].observed == pytest.approx(5.8)
    null = bi.fit(counting(3, 2.5).fix(s=0), seed=1)
    assert bi.asimov(counting(3, 2.5), null).observations["events"].observed == 2.5


def hierarchy():
    """Three levels: the top sets a centre, about which four members lie."""
    centre = bi.Parameter("centre", bi.Normal(bi.Parameter("top", bi.Normal(0, 9)), 0.5))
    members = bi.Parameter("members", bi.Normal(centre, 1), 4)
    other = bi.Measurements("z", 7, errors=0.01, expected=bi.Parameter("other", bi.Flat()))
    return measured(members, [0, 1, -1, 0.5], 1) + other


def test_a_given_value_reaches_all_that_depends_on_it_and_nothing_else():
    model, rng = hierarchy(), np.random.default_rng(1)
    truth = Truth(model, bi.fit(model, seed=1), {"top": 20})
    toys = [truth.toy(rng).observations for _ in range(300)]
    means, others = np.transpose([(toy["y"].values.mean(), toy["z"].values) for toy in toys])
    assert stats.kstest(means, stats.norm(20, np.sqrt(0.25 + 2 / 4)).cdf).pvalue > 0.001
    assert stats.kstest(others, stats.norm(7, 0.01 * np.sqrt(2)).cdf).pvalue > 0.001


def correlated_pair():
    shifts = bi.Offset("p", [1, 0]) + bi.Offset("q", [0, 1])
    return measured(shifts, [0, 0], 0.01).with_correlations({("p", "q"): 0.8})


def test_a_given_source_moves_those_that_are_correlated_with_it():
    model, rng = correlated_pair(), np.random.default_rng(1)
    truth = Truth(model, bi.fit(model, seed=1), {"p": 3})
    partners = [truth.point(rng)["q"] for _ in range(300)]
    assert stats.kstest(partners, stats.norm(2.4, 0.6).cdf).pvalue > 0.001
    assert bi.asimov(model, {"p": 3}).observations["y"].values == pytest.approx([3, 2.4])
    assert bi.asimov(model, {"p": 3, "q": 1}).observations["y"].values == pytest.approx([3, 1])


def test_a_given_spread_of_zero_puts_the_members_at_their_mean():
    members = bi.Parameter("members", bi.Normal(mean, bi.Parameter("spread", bi.Flat(0))), 3)
    model, truth = measured(members, [0, 1, 2], 1e-6), {"mean": 4, "spread": 0}
    for toy in bi.simulate(model, truth, seed=1), bi.asimov(model, truth):
        assert toy.observations["y"].values == pytest.approx([4, 4, 4], abs=1e-5)


def test_expected_data_follow_a_given_population_of_true_x():
    errors = {"y_errors": 1, "x_errors": 1, "true_x": bi.Normal(mean, 2)}
    model = bi.Model(bi.Curve("c", [3, 1, 2], [0, 0, 0], lambda x: 2 * x, **errors))
    curve = bi.asimov(model, {"mean": 50}).observations["c"]
    assert curve.x == pytest.approx(stats.norm(50, 2).ppf([5 / 6, 1 / 6, 1 / 2]))
    assert curve.y == pytest.approx(2 * curve.x)


def test_scan_tells_apart_models_that_differ_only_in_their_parameter_of_interest():
    observation = correlated_pair().with_data(y=[1, -1]).observations["y"]
    models = {poi: bi.Model(observation, poi=poi) for poi in "pq"}
    table = bi.scan(models, lambda fit: fit[fit.model.poi].mean, seed=1)
    assert list(table.value) == pytest.approx([1, -1], abs=0.001)


def test_bootstrap_gives_the_error_of_a_mean():
    y = np.random.default_rng(0).exponential(1, 30)
    table = bi.bootstrap(measured(mean, y, 1), lambda fit: fit["mean"].mean, 150, seed=1)
    assert table.value.std() == pytest.approx(y.std() / 30**0.5, rel=4 / 300**0.5)


def test_scan():
    table = bi.scan({n: counting(n, 1) for n in (0, 3)}, lambda fit: fit["s"].upper_limit(), seed=1)
    assert (abs(table.value - poisson_limit(table.index, 1, 0.95)) < 4 * table.value_mc_error).all()


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: bi.simulate(counting(3), {}), "needs a value for 's'"),
        (lambda: bi.simulate(counting(3), {"x": 1}), "no parameter 'x'"),
        (lambda: bi.asimov(bi.Model(bi.Events("e", [1], bi.Normal(0, 1))), {}), "no expected data"),
        (
            lambda: bi.ensemble(
                bi.Model(bi.Measurements("m", 1, errors=1, expected=0, upper_limits=True)),
                len,
                {},
                2,
            ),
            "censored",
        ),
        (lambda: bi.ensemble(counting(3), lambda fit: fit, {"s": 1}, 2), "returns a number"),
        (lambda: bi.expected_limits(counting(3, 1), "s", n=0), "whole number"),
        (lambda: bi.bootstrap(counting(3), len, 2), "bootstrap"),
    ],
)
def test_nonsense_is_refused(attempt, message):
    with pytest.raises(bi.SpecError, match=message):
        attempt()
