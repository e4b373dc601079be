"""What both ways to a `Density` ask of nutpie, and how they read its answer."""

from collections.abc import Callable
from typing import Any

import numpy as np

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


class Counter:
    """nutpie's progress callback. It counts the draws that are done."""

    done = 0

    def __call__(self, chains: Any) -> None:
        self.done = sum(chain.finished_draws for chain in chains)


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
    import pyarrow

    column = pyarrow.array(batch.column(name))
    return (column.flatten() if hasattr(column, "flatten") else column).to_numpy(False)


def _points(batch: Any, name: str) -> Array:
    """A column of points, with NaN in the rows that have none."""
    import pyarrow

    given = pyarrow.array(batch.column(name)).is_valid().to_numpy(False)
    size = int(batch.column(name).field.metadata[b"shape"])
    points = np.full((len(given), size), np.nan)
    points[given] = _column(batch, name).reshape(-1, size)
    return points
