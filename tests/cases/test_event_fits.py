"""Fits of events with columns and gaps, against quadrature, closed forms and GERDA's limit."""

import event_problems as problems
import numpy as np
import pytest
from kernels import assert_kernel_is_right, structure
from oracles import Grid, assert_close, assert_summary
from scipy import stats

import bayesinf as bi
from bayesinf.compiler.blueprint import Blueprint
from bayesinf.compiler.plan import Plan


def test_sidebands_give_the_yield_of_the_whole_range():
    values = np.append(np.linspace(0, 1, 10), np.linspace(2, 3, 10))
    spectrum = bi.Parameter("b", bi.Flat(0)) * bi.Flat()
    fit = bi.fit(bi.Model(bi.Events("e", values, spectrum, (0, 3), exclude=[(1, 2)])), seed=1)
    assert_close(fit["b"].median, stats.gamma(21, scale=1.5).median())
    assert_close(fit.predict("e", 1.5).median, stats.gamma(21, scale=0.5).median())
    assert not fit.residuals("e").x.between(1, 2).any()


@pytest.fixture(scope="module")
def decays():
    events = problems.mass_and_time_events(40, np.random.default_rng(0))
    fixed = problems.MASS_AND_TIME | {"background": 28}
    del fixed["signal"], fixed["lifetime"]
    return events, fixed, bi.fit(problems.mass_and_time(events).fix(fixed), seed=1)


def test_a_few_decays_agree_with_quadrature(decays):
    events, fixed, fit = decays
    signal, lifetime = np.linspace(0, 50, 401), np.linspace(0.5, 4, 301)
    free = {"signal": signal[:, None, None], "lifetime": lifetime[:, None]}
    density = np.exp(problems.mass_and_time_log_likelihood(events, **fixed, **free))
    assert_summary(fit["signal"], *Grid(signal, np.trapezoid(density, axis=1)).summary(), 2e-3)
    assert_summary(fit["lifetime"], *Grid(lifetime, np.trapezoid(density, axis=0)).summary(), 2e-3)
    # The expected number of signal events among those seen is the mean yield less 1.
    assert fit.membership("decays").sum() == pytest.approx(fit["signal"].mean - 1, abs=0.1)


def test_a_figure_has_a_projection_for_each_column(decays, tmp_path):
    events, _, fit = decays
    fit.save(tmp_path / "fit.nc")
    axes = bi.load(tmp_path / "fit.nc").plot(bins=8).axes
    assert [ax.get_xlabel() for ax in axes[1::2]] == ["m", "t"]
    for ax, column in zip(axes[::2], "mt", strict=True):
        counts = np.histogram(events[column], 8, problems.RANGE[column])[0]
        np.testing.assert_array_equal(ax.containers[0][0].get_ydata(), counts)
        x, y = ax.lines[0].get_data()
        area = y.sum() * (x[1] - x[0]) / np.ptp(problems.RANGE[column]) * 8
        assert area == pytest.approx(fit["signal"].median + 28, rel=0.03)
    assert [ax.get_xlabel() for ax in fit.plot(x="t").axes] == ["", "t"]


def test_membership_of_many_events_is_that_of_each(decays):
    events, _, fit = decays
    many = fit.membership("decays", {c: np.tile(values, 100) for c, values in events.items()})
    each = fit.membership("decays")
    assert (abs(many[:40] - each) <= 5 * np.hypot(many.mc_error[:40], each.mc_error) + 1e-9).all()


def test_angles_agree_with_quadrature_and_a_wrong_correlation_is_noticed():
    rng = np.random.default_rng(0)
    events = problems.angular_events(30, rng)
    fit = bi.fit(problems.angular(events).fix(forward=0.1), seed=1)
    grids = {"polarisation": np.linspace(0, 1, 201), "asymmetry": np.linspace(-0.5, 0.5, 101)}
    logs = problems.angular_log_likelihood(
        events,
        polarisation=grids["polarisation"][:, None, None],
        asymmetry=grids["asymmetry"][:, None],
        forward=0.1,
    )
    for axis, (name, grid) in zip((1, 0), grids.items(), strict=True):
        assert_summary(
            fit[name], *Grid(grid, np.trapezoid(np.exp(logs), axis=axis)).summary(), 1e-3
        )

    events = problems.angular_events(2000, rng)
    tied = events | {"phi": np.copysign(events["phi"], events["c"])}
    right, wrong = (
        bi.fit(fit.model.with_data(angles={"values": values}), seed=1).goodness_of_fit().p_value
        for values in (events, tied)
    )
    assert wrong < 0.002 < right


def test_many_events_in_two_columns_are_condensed_exactly():
    events = problems.mass_and_time_events(100_000, np.random.default_rng(0), resolution=0.3)
    plan = Plan(problems.mass_and_time(events, resolution=0.3))
    assert Blueprint.of(plan).work < 300_000
    point = problems.MASS_AND_TIME | {"signal": 33_000, "background": 67_000}
    exact, condensed = (bi.log_density(model, point) for model in (plan.plain, plan.model))
    assert condensed == pytest.approx(exact, abs=0.5)
    finer = Plan(plan.plain, type(plan.choices)(refinement={"decays": 2}))
    assert bi.log_density(finer.model, point) == pytest.approx(exact, abs=0.01)


def test_a_joint_shape_and_a_small_simulation_compile():
    rng = np.random.default_rng(0)
    a = bi.Parameter("a", bi.Uniform(0, 1))
    events, simulated = problems.angular_events(100, rng), problems.angular_events(1500, rng, True)

    def tilted(c, phi):
        return np.exp(a * c * phi / 4)

    box = {"c": (-1, 1), "phi": (-np.pi, np.pi)}
    model = bi.Model(
        bi.Events("by quadrature", events, bi.Shape(tilted), box),
        bi.Events("by simulation", events, bi.Shape(tilted, over=simulated)),
    )
    assert_kernel_is_right(model)


def test_a_binned_spectrum_is_drawn_on_its_own_edges():
    spectrum = bi.Parameter("b", bi.Flat(0)) * bi.Flat()
    fit = bi.fit(bi.Model(bi.Counts("n", [4, 9, 3], spectrum.binned([10, 11, 13, 14]))), seed=1)
    ax = fit.plot().axes[0]
    assert ax.get_xlim() == (10, 14)
    np.testing.assert_allclose(ax.containers[0][0].get_data(), [[10.5, 12, 13.5], [4, 4.5, 3]])


def test_the_limit_of_gerda(data):
    model = problems.gerda(data / "spectra", nuisances=False)
    assert_close(bi.fit(model, seed=1)["rate"].upper_limit(0.9), 1 / 1.21, 4e-3)
    toys = (bi.simulate(model, {"rate": 0, "index": 8e-4}, seed) for seed in (1, 2))
    assert len(set(map(structure, toys))) == 1
