"""A `Density` by cached machine code."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from bayesinf.backend import driver, threaded_nuts
from bayesinf.backend.cache import Source, native
from bayesinf.backend.cores import cores
from bayesinf.backend.density import Evaluation, NutsJob, NutsTrace, Report
from bayesinf.backend.transform import Transform
from bayesinf.compiler.blueprint import Blueprint
from bayesinf.spec.arrays import Array

_CALL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, *[ctypes.c_void_p] * 4)
# The most work of one native call, about 10 ms, so that Ctrl-C is heard. And the least that is
# worth sharing between the cores.
_WORK_PER_CALL, _WORTH_SHARING = 10_000_000, 1_500_000
# The work of calling the kernel at all, and of the bounds of one coordinate.
_WORK_OF_A_CALL, _WORK_OF_A_COORDINATE = 150, 6
# A loop that also sums along one axis of a grid is not vectorised. From this much work on, separate
# loops are worth their two more seconds of compiling, since they are three times as fast.
_LARGE_GRID = 150_000


class MachineCode:
    """The kernel of a structure, with the numbers of one model."""

    def __init__(self, blueprint: Blueprint) -> None:
        self.size = blueprint.plan.layout.size
        self.work = blueprint.work + _WORK_OF_A_CALL + _WORK_OF_A_COORDINATE * self.size
        fuse_sums = self.work < _LARGE_GRID or not blueprint.uses("logsumexp")

        def source() -> Source:
            from bayesinf.backend.graph import graph_of
            from bayesinf.backend.kernel import source_of

            return source_of(graph_of(blueprint), fuse_sums)

        self._kernel = native(f"{blueprint.structure}{fuse_sums}", source)
        self._inputs = self._kernel.attached(blueprint)
        entries = [entry for value in self._inputs for entry in (value.ctypes.data, *value.shape)]
        self._table = np.array([self.size, *entries], np.int64)
        self._call = _CALL(driver.density_function().address)

    def _context(self, transform: Transform) -> Array:
        context = np.zeros(driver.ENTRIES, np.int64)
        context[: driver.POINTS] = (
            self._kernel.address,
            self._table.ctypes.data,
            1,
            transform.jacobian,
            transform.table.ctypes.data,
        )
        return context

    def evaluate(self, transform: Transform, u: Array, report: Report) -> Evaluation:
        x, gradient, raw = np.empty_like(u), np.empty_like(u), np.empty(len(u))
        sharers = cores() if len(u) * self.work > _WORTH_SHARING else 1
        calls = sharers * (1 + len(u) * self.work // (sharers * _WORK_PER_CALL))
        step = max(1, -(-len(u) // calls))

        def run(start: int) -> None:
            context = self._context(transform)
            context[driver.COUNT] = min(step, len(u) - start)
            context[driver.POINTS] = x[start:].ctypes.data
            arrays = u[start:], gradient[start:], raw[start:], context
            self._call(self.size, *(array.ctypes.data for array in arrays))

        starts = range(0, len(u), step)
        if len(starts) == 1:
            run(0)
        elif starts:
            pool = ThreadPoolExecutor(sharers)
            try:
                for i, _ in enumerate(pool.map(run, starts)):
                    report(i * step, len(u))
            finally:
                pool.shutdown(cancel_futures=True)
        return Evaluation(x, raw, gradient)

    def sample(self, job: NutsJob, report: Report) -> NutsTrace:
        context, whitening = self._context(job.transform), job.whitening
        vectors = whitening.shift, whitening.diagonal, whitening.scales, *whitening.skews
        parts: list[Any] = [vectors, whitening.outward, whitening.inward]
        arrays = [np.array(part, float, order="C") for part in parts if part is not None]
        context[driver.RANK] = len(whitening.outward)
        context[driver.WHITENING :][: len(arrays)] = [array.ctypes.data for array in arrays]
        return threaded_nuts.sample(job, context, [self, job, arrays], report)
