import numpy as np
import pytest
from oracles import sideband_search
from specs import shipped, sideband

import bayesinf as bi

pytestmark = pytest.mark.filterwarnings("ignore")


def test_density_is_that_of_the_spec():
    p = bi.Parameter("p", bi.MultivariateNormal([0, 1], [[2, 1], [1, 2]]))
    lam = bi.Parameter("λ/2", bi.Exponential(1 + p[0] ** 2), shape=2)
    model = shipped("multichannel_search")["model"] + bi.Model(
        bi.Measurements("read", [1, 2], errors=lam, expected=p),
        bi.Categories("sorted", [3, 1], lam / lam.sum()),
        bi.Likelihood("other", -(p**2)),
    )
    built = bi.to_pymc(model)
    assert {v.name for v in built.free_RVs} == {name.replace("/", "∕") for name in model.parameters}
    assert [v.name for v in built.observed_RVs] == ["ee", "emu", "mumu", "read", "sorted"]
    rng = np.random.default_rng(0)
    values = {k: rng.normal(size=np.shape(v)) for k, v in built.initial_point().items()}
    natural = built.compile_fn(
        built.replace_rvs_by_values(built.free_RVs), inputs=built.value_vars, mode="FAST_COMPILE"
    )(values)
    point = dict(zip(model.parameters, natural, strict=True))
    found = built.compile_logp(jacobian=False, mode="FAST_COMPILE")(values)
    assert found == pytest.approx(bi.log_density(model, point), rel=1e-10)


def test_grids_are_as_fine_as_the_fit_needs():
    a = bi.Parameter("a", bi.Flat())
    area = bi.integral(lambda t: a * np.exp(-0.5 * (t / 0.06) ** 2), -1, 1)
    model = bi.Model(bi.Measurements("y", 1, errors=0.1, expected=area))
    found = bi.to_pymc(model).compile_logp(mode="FAST_COMPILE")({"a": 6.0})
    assert found == pytest.approx(bi.log_density(model, {"a": 6.0}), abs=1e-4)


def test_pymc_samples_it():
    import arviz as az
    import pymc as pm

    with bi.to_pymc(sideband()):
        trace = pm.sample(random_seed=1, progressbar=False)
        prior = pm.sample_prior_predictive(200, random_seed=1)
    error = float(az.mcse(trace)["s"])
    exact = sideband_search(17, 40, 0.095, 50)[0].moments()[0]
    assert float(trace.posterior["s"].mean()) == pytest.approx(exact, abs=4 * error)
    toys = prior.prior_predictive["events"]
    assert float(toys.mean()) == pytest.approx(
        25 + 41 * 0.095, abs=4 * float(toys.std()) / 200**0.5
    )
