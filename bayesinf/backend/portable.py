"""A `Density` through `pytensor.function` and nutpie's public interface.

It compiles nothing and runs any operation, Python functions included, but each evaluation takes a
hundred times as long as machine code. It is also the reference that machine code is tested against.
"""

import threading
from typing import Any

import numpy as np
import nutpie
import pytensor
from nutpie.compiled_pyfunc import from_pyfunc

from bayesinf.backend import nutpie_trace
from bayesinf.backend.density import Evaluation, NutsJob, NutsTrace, Report
from bayesinf.backend.graph import graph_of
from bayesinf.backend.transform import LEAST_SLOPE, Transform, constrain, stretch
from bayesinf.compiler.blueprint import Blueprint
from bayesinf.spec.arrays import Array

# Python's own overhead on each operation of the graph, in units of `Density.work`.
_WORK_OF_AN_OPERATION = 1000


def _each(function: Any, *columns: Array) -> Array:
    """One of the scalar transforms on each coordinate, with its three results as rows."""
    return np.array(list(map(function, *columns))).T


class Portable:
    def __init__(self, blueprint: Blueprint) -> None:
        graph = graph_of(blueprint)
        self._inputs = graph.preparation(blueprint)
        self._function = pytensor.function(
            [graph.x, *graph.inputs],
            graph.outputs,
            mode="FAST_COMPILE",
            on_unused_input="ignore",
            trust_input=True,
        )
        self._lock = threading.Lock()  # A function of PyTensor has one store for its values.
        self.size = blueprint.plan.layout.size
        operations = len(self._function.maker.fgraph.apply_nodes)
        self.work = blueprint.work + _WORK_OF_AN_OPERATION * operations

    @np.errstate(all="ignore")
    def _at(self, transform: Transform, u: Array) -> tuple[Array, float, Array]:
        x, slope, bend = _each(constrain, u, transform.anchor, transform.lower, transform.upper)
        if not ((x >= transform.floor) & (x <= transform.ceiling)).all():
            return x, -np.inf, np.zeros(self.size)
        with self._lock:
            value, gradient = self._function(np.ascontiguousarray(x), *self._inputs)
        if transform.jacobian:
            return x, float(value + np.log(slope).sum()), gradient * slope + bend
        return x, float(value), gradient * slope

    def evaluate(self, transform: Transform, u: Array, report: Report) -> Evaluation:
        x, gradient, raw = np.empty_like(u), np.empty_like(u), np.empty(len(u))
        for i, point in enumerate(u):
            x[i], raw[i], gradient[i] = self._at(transform, point)
            report(i, len(u))
        return Evaluation(x, raw, gradient)

    def sample(self, job: NutsJob, report: Report) -> NutsTrace:
        whitening = job.whitening
        root = whitening.root if whitening.root.ndim == 2 else np.diag(whitening.root)
        failures: list[Exception] = []

        @np.errstate(all="ignore")
        def log_density(z: Array) -> tuple[float, Array]:
            y, slope, bend = _each(stretch, z, whitening.scales)
            u, leans, turns = whitening.skews.applied(whitening.shift + root @ y)
            try:
                _, value, gradient = self._at(job.transform, u)
            except Exception as error:
                failures.append(error)
                raise
            gradient = ((gradient * leans + turns) @ root) * slope + bend
            value += np.log(slope * leans).sum()
            return value, np.where(gradient == 0, LEAST_SLOPE, gradient)

        model = from_pyfunc(
            self.size,
            lambda: log_density,
            lambda *seeds: lambda z: {"z": z.copy()},
            [np.dtype(float)],
            [(self.size,)],
            ["z"],
            make_initial_point_fn=nutpie_trace.first_point(job),
        )
        counter = nutpie_trace.Counter()
        sampler = nutpie.sample(
            model,
            draws=job.draws,
            tune=job.tune,
            chains=job.chains,
            cores=1,  # Python runs one thread at a time.
            seed=job.seed,
            progress_bar=False,
            progress_callback=counter,
            return_raw_trace=True,
            blocking=False,
            **nutpie_trace.settings(job),
        )
        try:
            return nutpie_trace.finish(
                job,
                lambda: sampler.wait(timeout=nutpie_trace.PATIENCE),
                sampler.cancel,
                counter,
                report,
            )
        finally:
            if failures:  # nutpie would give only its text, and not its traceback.
                raise failures[0]
