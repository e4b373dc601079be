"""Fitting many models, anywhere, with the same result.

A fit's seed follows from the study's seed and the model's digest, so it does not matter where or
in what order it runs, and equal models need only one fit.
"""

import json
import pickle
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import closing
from dataclasses import dataclass
from hashlib import sha256
from time import monotonic
from types import CodeType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from bayesinf.errors import BayesinfError, SpecError
from bayesinf.inference.target import core_limit, cores
from bayesinf.report.progress import Progress
from bayesinf.results.fit import Fit
from bayesinf.results.sampling import check_seed
from bayesinf.results.solution import solve
from bayesinf.spec.model import Model
from bayesinf.studies.checkpoint import Checkpoint, Row

type Statistic = Callable[[Fit], Any]
type _Batch = dict[bytes, Model]

# Seconds of work in one task, and the least that makes it worth starting other processes.
_TASK, _WORTH_WORKERS = 0.4, 4.0
_MOST_DEATHS = 4


@dataclass(frozen=True)
class _Job:
    statistic: Statistic
    seed: int
    quick: bool

    def row(self, key: bytes, model: Model) -> Row:
        seed = int.from_bytes(sha256(b"%d" % self.seed + key).digest()[:6])
        try:
            return _as_row(self.statistic(Fit(solve(model, seed, 0, False, self.quick))))
        except _NotANumber:
            raise
        except BayesinfError as error:
            return _failure(error)


class _NotANumber(SpecError):
    pass


def _failure(error: Exception) -> Row:
    return {"failed": True, "reason": f"{type(error).__name__}: {error}"}


def _as_row(outcome: Any) -> Row:
    row: Row = {}
    for key, value in (outcome if isinstance(outcome, Mapping) else {"value": outcome}).items():
        if not isinstance(value, float | int | str | np.number | np.bool_) or key in (
            "failed",
            "reason",
        ):
            raise _NotANumber(
                "a statistic returns a number, or a dict of them with no key 'failed' or "
                f"'reason', but {key!r} is a {type(value).__name__}"
            )
        row[str(key)] = float(value) if isinstance(value, float) else np.asarray(value).item()
        if hasattr(value, "mc_error"):
            row[f"{key}_mc_error"] = value.mc_error
    return row | {"failed": False, "reason": ""}


def _work(task: bytes) -> dict[bytes, Row]:
    job, batch = pickle.loads(task)
    token = core_limit.set(1)
    try:
        return {key: job.row(key, model) for key, model in batch.items()}
    finally:
        core_limit.reset(token)


def _local_pool() -> Executor:
    from loky import get_reusable_executor

    return get_reusable_executor(cores(), timeout=30)


class _Pool:
    """Tasks under way. Those of a worker that dies are sent again."""

    def __init__(self, executor: Executor | None, job: _Job, store: Checkpoint) -> None:
        self.executor, self.job, self.store = executor or _local_pool(), job, store
        self.running: dict[Future[Any], bytes] = {}
        # A cluster may have any number of workers, and each must find a task waiting.
        self.capacity = 1000 if executor else 3 * cores()
        self.deaths = 0

    def submit(self, batch: _Batch) -> None:
        try:
            self._send(cloudpickle.dumps((self.job, batch)))
        except (pickle.PicklingError, TypeError) as error:
            raise SpecError(f"the statistic cannot be sent to another process: {error}") from None

    def _send(self, task: bytes) -> None:
        try:
            future = self.executor.submit(_work, task)
        except BrokenExecutor:
            self.deaths += 1
            if self.deaths > _MOST_DEATHS:
                raise BayesinfError("the workers keep dying; they may be short of memory") from None
            self.executor = _local_pool()
            future = self.executor.submit(_work, task)
        self.running[future] = task

    def collect(self, timeout: float | None) -> int:
        """Store what has finished, and tell how many fits that was."""
        count = 0
        for future in wait(self.running, timeout, FIRST_COMPLETED).done:
            task = self.running.pop(future)
            if isinstance(future.exception(), BrokenExecutor):
                self._send(task)
            else:
                self.store.add(rows := future.result())
                count += len(rows)
        return count

    def close(self) -> None:
        for future in self.running:
            future.cancel()


def _code(item: Any) -> Any:
    """What a function does, without where it was written."""
    code = getattr(item, "__code__", item)
    if isinstance(code, CodeType):
        return code.co_code, code.co_names, [_code(constant) for constant in code.co_consts]
    return repr(item) if isinstance(item, float | int | str | tuple) else type(item).__name__


def run(
    make: Callable[[int, int], Model],
    count: int,
    statistic: Statistic,
    identity: Iterable[Any],
    *,
    quick: bool,
    seed: int | None = None,
    executor: Executor | None = None,
    checkpoint: Any = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """One row for each of the models `make(seed, index)`. `identity` says what study this is."""
    if not callable(statistic):
        raise SpecError("statistic must be a function of a fit, such as lambda fit: fit['s'].mean")
    if executor is not None and not hasattr(executor, "submit"):
        raise SpecError(f"executor must be a concurrent.futures.Executor, not {executor!r}")
    if hasattr(executor, "get_executor"):  # A Dask client.
        executor = executor.get_executor()  # type: ignore[union-attr]
    name = sha256(repr([*identity, _code(statistic)]).encode()).hexdigest()
    with closing(Checkpoint(checkpoint)) as store, Progress(progress) as bar:
        job = _Job(statistic, store.claim(name, check_seed(seed), seed is None), quick)
        keys = _Study(job, store, executor, bar, count).fit_all(make)
        table = pd.DataFrame([store.get(key) for key in keys])
    table = table[[*table.columns.drop(["failed", "reason"]), "failed", "reason"]]
    table.attrs["seed"] = job.seed
    return table


class _Study:
    """Fits models here until it knows what one costs, and then hands them out in batches."""

    def __init__(self, job: _Job, store: Checkpoint, executor: Any, bar: Progress, count: int):
        self.job, self.store, self.executor, self.bar, self.count = job, store, executor, bar, count
        self.pool: _Pool | None = None
        self.batch: _Batch = {}
        self.seconds: list[float] = []
        self.waiting = 0
        self.verified = False

    def fit_all(self, make: Callable[[int, int], Model]) -> list[bytes]:
        keys, seen = [], set()
        try:
            for index in range(self.count):
                try:
                    model = make(self.job.seed, index)
                except SpecError as error:
                    keys.append(b"unmade %d" % index)
                    self.store.add({keys[-1]: _failure(error)})
                    continue
                keys.append(model.digest)
                if model.digest not in seen:
                    seen.add(model.digest)
                    self._add(model, left=(self.count - index) * len(seen) / (index + 1))
                self.bar.update("fitting", index + 1 - self.waiting, self.count)
            self._flush(last=True)
        finally:
            if self.pool is not None:
                self.pool.close()
        return keys

    def _add(self, model: Model, left: float) -> None:
        if (stored := self.store.get(model.digest)) is not None:
            self._verify(model, stored)
        elif self.pool is None:
            start = monotonic()
            self.store.add({model.digest: self.job.row(model.digest, model)})
            self.seconds.append(monotonic() - start)
            # The first fit compiles, for the workers too, so only the later ones tell the cost.
            is_long = (
                cores() > 1 and len(self.seconds) > 1 and min(self.seconds) * left > _WORTH_WORKERS
            )
            if is_long or (self.executor is not None and len(self.seconds) > 1):
                self.pool = _Pool(self.executor, self.job, self.store)
        else:
            self.batch[model.digest] = model
            self.waiting += 1
            if len(self.batch) * min(self.seconds) >= _TASK:
                self._flush(last=False)

    def _verify(self, model: Model, stored: Row) -> None:
        """Fit one finished model again: a statistic also depends on the variables that it uses."""
        if not self.verified and not stored["failed"]:
            self.verified = True
            if json.dumps(self.job.row(model.digest, model)) != json.dumps(stored):
                raise self.store.foreign()

    def _flush(self, last: bool) -> None:
        if self.pool is None:
            return
        if self.batch:
            self.pool.submit(self.batch)
            self.batch = {}
        self.waiting -= self.pool.collect(0)
        while len(self.pool.running) > (0 if last else self.pool.capacity):
            self.waiting -= self.pool.collect(0.5)
            if last:
                self.bar.update("fitting", self.count - self.waiting, self.count)
