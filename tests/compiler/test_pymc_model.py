"""The model that `to_pymc` returns is the one that is fitted, and is at home in PyMC."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from specs import measured, shipped, sideband

import bayesinf as bi

pytestmark = pytest.mark.filterwarnings("ignore")
# PyMC's default would compile each small function with numba.
UNCOMPILED = {"mode": "FAST_COMPILE"}


def families(variables):
    return {variable.name: variable.owner.op.name for variable in variables}


def test_it_is_made_of_pymcs_own_distributions():
    built = bi.to_pymc(sideband())
    assert families(built.free_RVs) == {"s": "uniform", "b": "gamma"}
    assert families(built.observed_RVs) == {"events": "poisson"}
    before = built.compile_logp(**UNCOMPILED)(built.initial_point())
    pm.set_data({"events data": 4}, model=built)
    other = bi.to_pymc(sideband(4)).compile_logp(**UNCOMPILED)(built.initial_point())
    assert built.compile_logp(**UNCOMPILED)(built.initial_point()) == other != before


def test_alike_parameters_share_a_variable_that_names_them():
    vector = bi.Parameter("v", bi.Normal([10, 20], 1e-3))
    shift = bi.Offset("jes", 1) + bi.Parameter("a", bi.Normal(30, 1e-3))
    built = bi.to_pymc(measured(vector + shift, [40, 50], 1))
    (group,) = built.free_RVs
    (dim,) = built.named_vars_to_dims[group.name]
    assert built.coords[dim] == ("v[0]", "v[1]", "jes", "a")
    v, a = pm.draw([built["v"], built["a"]], random_seed=1, **UNCOMPILED)
    assert [*v, a] == pytest.approx([10, 20, 30], abs=0.01)


def test_density_is_that_of_the_spec():
    p = bi.Parameter("p", bi.MultivariateNormal([0, 1], [[2, 1], [1, 2]]))
    lam = bi.Parameter("λ/2", bi.Exponential(1 + p[0] ** 2), shape=2)
    model = shipped("multichannel_search")["model"] + bi.Model(
        bi.Measurements("read", [1, 2], errors=lam, expected=p),
        bi.Categories("sorted", [3, 1], lam / lam.sum()),
        bi.Likelihood("other", -(p**2)),
    )
    built, rng = bi.to_pymc(model), np.random.default_rng(0)
    values = {k: rng.normal(size=np.shape(v)) for k, v in built.initial_point().items()}
    named = [built[name.replace("/", "∕")] for name in model.parameters]
    natural = built.compile_fn(
        built.replace_rvs_by_values(named), inputs=built.value_vars, **UNCOMPILED
    )(values)
    point = dict(zip(model.parameters, natural, strict=True))
    found = built.compile_logp(jacobian=False, **UNCOMPILED)(values)
    assert found == pytest.approx(bi.log_density(model, point), rel=1e-10)


def test_grids_are_as_fine_as_the_fit_needs():
    a = bi.Parameter("a", bi.Flat())
    area = bi.integral(lambda t: a * np.exp(-0.5 * (t / 0.06) ** 2), -1, 1)
    model = bi.Model(bi.Measurements("y", 1, errors=0.1, expected=area))
    found = bi.to_pymc(model).compile_logp(**UNCOMPILED)({"a": 6.0})
    assert found == pytest.approx(bi.log_density(model, {"a": 6.0}), abs=1e-4)


@pytest.mark.parametrize("name", ["sideband_search", "lighthouse", "normalisation"])
def test_pymcs_sampler_agrees_with_ours(name):
    model = shipped(name)["model"]
    parameter = next(iter(model.parameters))
    ours = bi.fit(model, seed=1)[parameter].mean
    with bi.to_pymc(model):
        trace = pm.sample(random_seed=1, progressbar=False)
    error = np.hypot(float(az.mcse(trace)[parameter]), ours.mc_error)
    assert float(trace.posterior[parameter].mean()) == pytest.approx(ours, abs=4 * error)


def toys(model, count=300):
    with bi.to_pymc(model):
        prior = pm.sample_prior_predictive(count, random_seed=1, compile_kwargs=UNCOMPILED)
    return {name: np.asarray(draws)[0] for name, draws in prior.prior_predictive.items()}


def assert_mean(draws, exact):
    assert (np.abs(draws.mean(0) - exact) < 4 * draws.std(0) / len(draws) ** 0.5).all()


def test_predictive_sampling_of_pymcs_own_and_of_custom_variables():
    tau = bi.Parameter("tau", bi.LogUniform(1, np.e))
    events = bi.Events("decays", [0.5, 1, 4], 3 * bi.Exponential(tau))
    found = toys(sideband() + bi.Model(events, bi.Counts("fractional", [2.5, 1], tau)))
    assert_mean(found["events"], 25 + 41 * 0.095)
    assert_mean(found["decays"], np.e - 1)
    assert_mean(found["fractional"], np.e - 1)


def test_predictive_sampling_draws_what_was_integrated_out():
    offsets = sum(bi.Offset(f"o{i}", [1.0, 2.0]) for i in range(8))
    (draws,) = toys(measured(bi.Parameter("m", bi.Normal(5, 1)) + offsets, [0, 0], 1)).values()
    assert_mean((draws - 5) ** 2, [10, 34])


def test_a_custom_density_is_not_applied_to_other_data():
    built = bi.to_pymc(bi.Model(bi.Counts("n", 2.5, bi.Parameter("s", bi.Uniform(0, 9)))))
    with pytest.raises(bi.SpecError, match="with_data"):
        pm.logp(built["n"], 3.5)
