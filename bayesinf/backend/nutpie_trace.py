"""What both ways to a `Density` ask of nutpie, and how they read its answer."""

from collections.abc import Callable
from typing import Any

import numpy as np
from arro3.core import list_flatten

from bayesinf.backend.density import NutsJob, NutsTrace, Report, SamplerFailed
from bayesinf.spec.arrays import Array

#: nutpie's statistics, and ArviZ's names for them.
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
}
#: How often, in seconds, Python wakes to report progress and to hear Ctrl-C.
PATIENCE = 0.1
# On a normal density any exact step is accepted, and half a turn would only flip a point's signs.
_LONGEST_STEP = 1.2


class Counter:
    """nutpie's progress callback. It counts the draws that are done."""

    done = 0

    def __call__(self, chains: Any) -> None:
        self.done = sum(chain.finished_draws for chain in chains)


def settings(job: NutsJob) -> dict[str, Any]:
    exact = {"exact_normal_trajectory": True, "max_step_size": _LONGEST_STEP}
    common = {"target_accept": job.stepping.acceptance, "store_divergences": True}
    return common | exact if job.stepping.is_near_normal else common


def first_point(job: NutsJob) -> Callable[[int], Array]:
    return lambda chain_seed: job.starts[chain_seed % len(job.starts)].copy()


def finish(
    job: NutsJob,
    wait: Callable[[], Any],
    abort: Callable[[], Any],
    counter: Counter,
    report: Report,
) -> NutsTrace:
    """Call `wait` until it gives the raw trace, and never return a partial one."""
    try:
        while True:
            try:
                return _read(job, *wait().get_arrow_trace())
            except TimeoutError:
                report(counter.done, job.chains * (job.tune + job.draws))
    except BaseException as error:
        # A panic in Rust arrives as a class that cannot be imported, and is no Exception.
        if isinstance(error, RuntimeError) or type(error).__name__ == "PanicException":
            raise SamplerFailed(str(error).splitlines()[0]) from None
        abort()
        raise


def _read(job: NutsJob, points: Any, statistics: Any) -> NutsTrace:
    def by_chain(read: Callable[[Any, str], Array], batches: Any, name: str) -> Array:
        return np.stack([read(batch, name)[job.tune :] for batch in batches])

    return NutsTrace(
        by_chain(_points, points, "z"),
        {name: by_chain(_column, statistics, key) for key, name in _STATISTICS.items()},
        *(by_chain(_points, statistics, f"divergence_{end}") for end in ("start", "end")),
    )


def _column(batch: Any, name: str) -> Array:
    return batch.column(name).to_numpy()


def _points(batch: Any, name: str) -> Array:
    """A column of points, with NaN in the rows that have none."""
    column = batch.column(name)
    points = np.full((len(column), int(column.field.metadata[b"shape"])), np.nan)
    if not column.null_count:
        points.flat = list_flatten(column).to_numpy()
    elif column.null_count < len(column):
        for row, point in enumerate(column.to_pylist()):
            points[row] = np.nan if point is None else point
    return points
