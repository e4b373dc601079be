"""nutpie's threads on our machine code. This file holds all our calls into nutpie's internals.

Its Python layer would compile wrappers in every process, and import all of ArviZ's plotting.
"""

import sys
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

from bayesinf.backend import driver, nutpie_trace
from bayesinf.backend.cores import cores
from bayesinf.backend.density import NutsJob, NutsTrace, Report
from bayesinf.spec.arrays import Array

_MILLISECONDS_BETWEEN_REPORTS = 200


@cache
def library() -> Any:
    """nutpie's compiled extension, loaded without its package."""
    name = "nutpie._lib"
    if name not in sys.modules:
        package: Any = find_spec("nutpie")
        spec: Any = PathFinder.find_spec(name, package.submodule_search_locations)
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def sample(job: NutsJob, context: Array, owners: Any, report: Report) -> NutsTrace:
    """`owners` hold the memory that the context points to."""
    nutpie, size, address = library(), job.starts.shape[1], context.ctypes.data
    kept = context, owners
    lengths: dict[str, int] = {}  # new_variables fills this in.
    model = nutpie.PyMcModel(
        nutpie.LogpFunc(driver.density_function().address, address, kept),
        nutpie.ExpandFunc(size, size, driver.copy_function().address, address, kept),
        nutpie.PyVariable.new_variables(["z"], ["float64"], [(size,)], lengths, {}),
        size,
        lengths,
        {},
        nutpie_trace.first_point(job),
        None,
    )
    settings = nutpie.PyNutsSettings.Diag(job.seed)
    counts = {"num_draws": job.draws, "num_tune": job.tune, "num_chains": job.chains}
    settings.update(counts | nutpie_trace.settings(job))
    counter = nutpie_trace.Counter()
    sampler = nutpie.PySampler.from_pymc(
        settings,
        min(job.chains, cores()),
        model,
        nutpie.ProgressType.none(),
        counter,
        _MILLISECONDS_BETWEEN_REPORTS,
        nutpie.PyStorage.arrow(),
    )

    def wait() -> Any:
        sampler.wait(nutpie_trace.PATIENCE)
        return sampler.take_results()

    return nutpie_trace.finish(job, wait, sampler.abort, counter, report)
