"""Sending fits to other processes, and collecting their outcomes."""

import pickle
import traceback
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from time import monotonic
from typing import Any, NamedTuple

import cloudpickle

from bayesinf.backend.cores import core_limit, cores
from bayesinf.errors import BayesinfError, SpecError
from bayesinf.studies.checkpoint import Outcome
from bayesinf.studies.jobs import Case, Job

type Batch = dict[bytes, Case]

# A local pool that dies is started again this many times, and then the study is given up.
_MOST_DEATHS = 4
# A cluster may have any number of workers, and each must find a task waiting.
_CLUSTER_QUEUE = 1000


class Finished(NamedTuple):
    """What comes back of a batch.

    Attributes:
        outcomes: Those of the fits that were made.
        seconds: The time of the quickest.
        error: What the statistic raised. It is returned, so that whatever a future raises is
            known to be the fault of the executor.
    """

    outcomes: dict[bytes, Outcome]
    seconds: float
    error: Exception | None = None


def _work(task: bytes) -> Finished:
    job, batch = pickle.loads(task)
    token, outcomes, seconds = core_limit.set(1), {}, float("inf")
    try:
        for key, case in batch.items():
            start = monotonic()
            outcomes[key] = job.outcome(case)
            seconds = min(seconds, monotonic() - start)
    except Exception as error:
        error.add_note(f"In a worker:\n{traceback.format_exc()}")
        return Finished(outcomes, seconds, error)
    finally:
        core_limit.reset(token)
    return Finished(outcomes, seconds)


def can_be_sent(item: Any) -> bool:
    """A theory code may hold a handle or a lock, and must then stay in this process."""
    try:
        cloudpickle.dumps(item)
    except Exception:  # Each object chooses its own way to refuse.
        return False
    return True


def _local_pool() -> Executor:
    from loky import get_reusable_executor

    return get_reusable_executor(cores(), timeout=30)


class Workers:
    """Tasks under way, on the user's executor or else on the local cores.

    The tasks of a local worker that dies are sent again. A user's executor is never replaced,
    since the work may be far too much for this machine, or forbidden on it.
    """

    def __init__(self, executor: Any, job: Job, keep: Callable[[Finished], None]) -> None:
        self._is_local = executor is None
        self._executor = _local_pool() if executor is None else executor
        self._job, self._keep, self._deaths = job, keep, 0
        self.running: dict[Future[Finished], bytes] = {}
        self.capacity = 3 * cores() if self._is_local else _CLUSTER_QUEUE

    def submit(self, batch: Batch) -> None:
        try:
            task = cloudpickle.dumps((self._job, batch))
        except Exception as error:  # Each object chooses its own way to refuse.
            calls = any(case.model.functions for case in batch.values())
            what = "the statistic or an outside function" if calls else "the statistic"
            raise SpecError(f"{what} cannot be sent to another process: {error}") from None
        self._send(task)

    def _send(self, task: bytes) -> None:
        try:
            future = self._executor.submit(_work, task)
        except Exception as error:
            if not (self._is_local and isinstance(error, BrokenExecutor)):
                raise self._broken(error) from error
            self._deaths += 1
            if self._deaths > _MOST_DEATHS:
                raise BayesinfError("the workers keep dying; they may be short of memory") from None
            self._executor = _local_pool()
            return self._send(task)
        if not isinstance(future, Future):
            raise SpecError(f"executor must be a concurrent.futures.Executor, not {self._name}")
        self.running[future] = task
        return None

    @property
    def _name(self) -> str:
        return f"a {type(self._executor).__name__}"

    def _broken(self, error: BaseException) -> BayesinfError:
        return BayesinfError(
            f"the executor, {self._name}, has failed with {error!r}. Run the study again with one "
            "that works; with checkpoint=, it resumes from the fits that have finished"
        )

    def collect(self, timeout: float) -> None:
        """Keep what has finished, and only then raise what has gone wrong."""
        wait(self.running, timeout, FIRST_COMPLETED)
        errors: list[BaseException] = []
        # A future that its executor cancelled on shutting down is done, though `wait` misses it.
        for future in [future for future in self.running if future.done()]:
            task = self.running.pop(future)
            try:
                finished = future.result()
            except Exception as error:
                if self._is_local and isinstance(error, BrokenExecutor):
                    self._send(task)
                else:
                    errors.append(self._broken(error))
                    errors[-1].__cause__ = error
            else:
                self._keep(finished)
                errors += [finished.error] if finished.error else []
        if errors:
            raise errors[0]

    def close(self) -> None:
        """Cancel what has not begun, and keep what has finished."""
        for future in self.running:
            if future.done() and not future.cancelled() and future.exception() is None:
                self._keep(future.result())
            future.cancel()
