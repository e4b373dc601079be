"""Machine code, the portable way and PyMC itself give one density, and leave no setting changed."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from oracles import assert_close, sideband_search
from specs import shipped, sideband

import bayesinf as bi
from bayesinf.backend import threaded_nuts
from bayesinf.backend.machine_code import MachineCode
from bayesinf.backend.portable import Portable
from bayesinf.backend.transform import Transform
from bayesinf.compiler.blueprint import Blueprint
from bayesinf.compiler.plan import Plan
from bayesinf.compiler.pymc_model import build

MODELS = sorted(path.stem for path in (Path(__file__).parents[2] / "models").glob("*.py"))


def by_pymc(blueprint, x):
    """PyMC's own log density of a flat vector, and its gradient, through PyMC's own transforms."""
    built, point, slopes = build(blueprint), {}, []
    model = built.model
    for variable, tensor in zip(blueprint.free, built.free, strict=True):
        transform, value = model.rvs_to_transforms[tensor], x[variable.positions]

        def forward(value, transform=transform, tensor=tensor):
            if transform is None:
                return value
            return transform.forward(value, *tensor.owner.inputs).eval(mode="FAST_COMPILE")

        step = 1e-6 * (np.abs(value) + 1e-3)
        point[model.rvs_to_values[tensor].name] = forward(value)
        slopes.append((forward(value + step) - forward(value - step)) / (2 * step))
    options = {"jacobian": False, "mode": "FAST_COMPILE"}
    gradient, order = np.empty(len(x)), np.concatenate([v.positions for v in blueprint.free], None)
    gradient[order] = model.compile_dlogp(**options)(point) * np.concatenate(slopes, None)
    return model.compile_logp(**options)(point), gradient


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", MODELS)
def test_every_shipped_model_has_one_density(name):
    fit = bi.fit(shipped(name)["model"], seed=1)
    blueprint, x = Blueprint.of(fit.plan), fit.posterior.few_draws(2)[0]
    if not len(x):
        pytest.skip("nothing is left to sample")
    far = np.full(len(x), np.inf)
    where = Transform(-far, far, x, -far, far), np.zeros((1, len(x))), lambda *_: None
    # An outside function has no machine code, so only two ways are left to compare.
    first = Portable if fit.model.functions else MachineCode
    compiled, portable = (way(blueprint).evaluate(*where) for way in (first, Portable))
    scale = np.abs(compiled.gradient).max()
    for value, gradient in (portable.raw[0], portable.gradient[0]), by_pymc(blueprint, x):
        assert compiled.raw[0] == pytest.approx(value, rel=1e-9, abs=1e-9)
        np.testing.assert_allclose(compiled.gradient[0], gradient, rtol=1e-5, atol=1e-9 * scale)


def test_both_ways_apply_the_same_bounds():
    blueprint = Blueprint.of(Plan(sideband()))
    lower, upper = blueprint.plan.bounds
    transform = Transform(lower, upper, np.array([10.0, 4.0]), lower, upper)
    u = np.random.default_rng(0).normal(0, 3, (50, 2))
    compiled, portable = (
        way(blueprint).evaluate(transform, u, lambda *_: None) for way in (MachineCode, Portable)
    )
    for a, b in zip(compiled, portable, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-9)
    np.testing.assert_allclose(transform.coordinates(compiled.x), u, atol=1e-9)


def test_a_whole_fit_by_the_portable_way(monkeypatch):
    monkeypatch.setenv("BAYESINF_BACKEND", "portable")
    monkeypatch.setattr(MachineCode, "__init__", None)
    exact = sideband_search(17, 40, 0.095, 50)[0]
    assert_close(bi.fit(sideband(), seed=1)["s"].upper_limit(), exact.quantile(0.95))


def test_nutpie_still_has_the_internals_that_we_call():
    wanted = "PyMcModel LogpFunc ExpandFunc PyVariable PyNutsSettings PySampler PyStorage".split()
    assert [name for name in wanted if not hasattr(threaded_nuts.library(), name)] == []


def test_numba_still_has_the_internals_that_we_call():
    from numba.core import ccallback, codegen, environment

    assert hasattr(ccallback.CFunc, "_compile_uncached")
    assert hasattr(codegen.JITCPUCodegen, "unserialize_library")
    assert hasattr(codegen.CPUCodeLibrary, "serialize_using_object_code")
    assert hasattr(environment, "lookup_environment")


WATCHED = """
import gc, threading, numpy, scipy.linalg, pytensor, threadpoolctl
import bayesinf as bi

blas = threadpoolctl.ThreadpoolController()
blas.limit(limits=2)

def settings():
    names = "numba__fastmath numba__cache floatX generated_src_dir mode".split()
    threads = [library.num_threads for library in blas.lib_controllers]
    return repr(([getattr(pytensor.config, name) for name in names], threads, gc.isenabled()))

seen, done = {settings()}, threading.Event()
# PyTensor itself blanks this one for a moment, whenever it works out the shape of a filled array.
compiler = pytensor.config.cxx

def watch():
    while not done.wait(0.002):
        seen.add(settings())

threading.Thread(target=watch, daemon=True).start()
bi.fit(bi.Model(bi.Counts("n", 3, bi.Parameter("s", bi.Flat(0)))), seed=1)
done.set()
assert seen | {settings()} == {settings()}, seen
assert pytensor.config.cxx == compiler
"""


def test_another_thread_sees_no_setting_change_while_we_compile_and_sample(tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESINF_CACHE", str(tmp_path))
    done = subprocess.run([sys.executable, "-c", WATCHED], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
