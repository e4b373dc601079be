"""Fitting many models, anywhere, with the same result."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, fields
from time import monotonic
from typing import Any, Self

import pandas as pd

from bayesinf.arguments import check_function
from bayesinf.backend.cores import cores
from bayesinf.errors import SpecError
from bayesinf.fitting.arguments import check_seed
from bayesinf.report import files
from bayesinf.report.progress import Progress, check_progress
from bayesinf.studies.checkpoint import Checkpoint, Identity, Outcome
from bayesinf.studies.fingerprint import fingerprint, variables_of
from bayesinf.studies.jobs import Case, Job, Misuse, Statistic, agree, failure
from bayesinf.studies.workers import Batch, Finished, Workers, can_be_sent

# Seconds of work in one task, and the least that makes it worth starting other processes.
_TASK, _WORTH_WORKERS = 0.4, 4.0
# Seconds between two looks at the workers, while there is nothing else to do.
_POLL = 0.5


@dataclass(frozen=True)
class Options:
    """What every study takes. They are checked before any fit is made."""

    seed: Any = None
    executor: Any = None
    checkpoint: Any = None
    progress: bool | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        if unknown := given.keys() - {item.name for item in fields(cls)}:
            raise SpecError(f"a study has no option {unknown.pop()!r}")
        seed, executor = given.get("seed"), given.get("executor")
        if isinstance(executor, type) or not (executor is None or hasattr(executor, "submit")):
            raise SpecError(f"executor must be a concurrent.futures.Executor, not {executor!r}")
        if hasattr(executor, "get_executor"):  # A Dask client.
            executor = executor.get_executor()  # type: ignore[union-attr]
        if (checkpoint := given.get("checkpoint")) is not None:
            files.writable(checkpoint)
        seed = None if seed is None else check_seed(seed)
        return cls(seed, executor, checkpoint, check_progress(given.get("progress")))


@dataclass(frozen=True)
class Study:
    """A statistic over many models.

    Attributes:
        statistic: A function of a fit.
        count: The number of models.
        make: Gives a model to fit, from the study's seed and an index.
        label: Names the model at an index, for a checkpoint.
        about: All else that the models depend on, by the words for it.
        of_toys: Toys are fitted less precisely, and those with equal data only once.
    """

    statistic: Statistic
    count: int
    make: Callable[[int, int], Case]
    label: Callable[[int], str]
    about: Mapping[str, Any]
    of_toys: bool = True

    def identity(self) -> Identity:
        # The variables are in the statistic's fingerprint too, but an error can then name one.
        variables = {f"variable {k!r}": v for k, v in variables_of(self.statistic).items()}
        parts = {**self.about, **variables, "statistic": self.statistic}
        return {words: fingerprint(part) for words, part in parts.items()}


def run(study: Study, options: Options) -> pd.DataFrame:
    """One row for each model."""
    check_function(study.statistic, "statistic", "fit")
    seed, store = check_seed(options.seed), None
    with ExitStack() as stack:
        if options.checkpoint is not None:
            store = stack.enter_context(closing(Checkpoint(options.checkpoint)))
            seed = store.claim(study.identity(), seed, options.seed is None)
        bar = stack.enter_context(Progress(options.progress))
        rows = _Run(study, seed, store, options.executor, bar).rows()
    table = pd.DataFrame(rows)
    table = table[[*table.columns.drop(["failed", "reason"]), "failed", "reason"]]
    table.attrs["seed"] = seed
    return table


class _Run:
    """Hands the fits out in batches. With no executor, they are made here if that is quick."""

    def __init__(
        self, study: Study, seed: int, store: Checkpoint | None, executor: Any, bar: Progress
    ) -> None:
        self.study, self.store, self.bar = study, store, bar
        self.job = Job(study.statistic, seed, quick=study.of_toys)
        self.workers = None if executor is None else Workers(executor, self.job, self._keep)
        #: The outcome of each key, or None while it is being fitted.
        self.outcomes: dict[bytes, Outcome | None] = {}
        self.batch: Batch = {}
        #: The time of the quickest fit so far.
        self.seconds = float("inf")
        self.fitted = self.waiting = 0
        self.is_verified = False

    def rows(self) -> list[Any]:
        keys = []
        try:
            for index in range(self.study.count):
                keys.append(self._start(index))
                self.bar.update("fitting", index + 1 - self.waiting, self.study.count)
            self._flush(last=True)
        finally:
            # A file that has just failed is closed, and its error is already on its way.
            with suppress(SpecError):
                self._close()
        return [self.outcomes[key][0] for key in keys]  # type: ignore[index]

    def _close(self) -> None:
        if self.workers is not None:
            self.workers.close()
        if self.store is not None:
            self.store.add({})
            self.store.also_known_as(self.study.identity())

    def _start(self, index: int) -> bytes:
        """See that the model at an index gets fitted, and return the key of its outcome."""
        study, store = self.study, self.store
        try:
            label = study.label(index) if store else str(index)
        except SpecError as error:
            return self._failed_to_make(index, error)
        if store and (stored := store.get(label)):
            if not (self.is_verified or stored[1].row["failed"]):
                self._verify(index, *stored)
            self.outcomes[stored[0]] = stored[1]
            return stored[0]
        try:
            case = study.make(self.job.seed, index)
        except SpecError as error:
            return self._failed_to_make(index, error)
        key = case.digest if study.of_toys else label.encode()
        if store:
            store.label(label, key)
        if key not in self.outcomes:
            self.outcomes[key] = None
            self._fit(key, case, left=(study.count - index) * len(self.outcomes) / (index + 1))
        return key

    def _failed_to_make(self, index: int, error: SpecError) -> bytes:
        if isinstance(error, Misuse):
            raise error
        self.outcomes[key := b"unmade %d" % index] = failure(error)
        return key

    def _verify(self, index: int, key: bytes, stored: Outcome) -> None:
        """Fit one finished model again, since a statistic may read what no fingerprint shows."""
        self.is_verified = True
        try:
            case = self.study.make(self.job.seed, index)
        except SpecError:
            return
        # The toy is another one if it comes from other draws of a fit, or another processor.
        is_same = case.digest == key or not self.study.of_toys
        if self.store and is_same and not agree(stored, self.job.outcome(case)):
            raise self.store.foreign("statistic, as one fit that was made again has shown")

    def _fit(self, key: bytes, case: Case, left: float) -> None:
        self.waiting += 1
        if self.workers is not None:
            self.batch[key] = case
            if len(self.batch) * self.seconds >= _TASK:
                self._flush(last=False)
            return
        start = monotonic()
        outcome = self.job.outcome(case)
        self._keep(Finished({key: outcome}, monotonic() - start))
        # The first fit compiles, for the workers too, so only the later ones tell the cost.
        is_worth = cores() > 1 and self.fitted > 1 and self.seconds * left > _WORTH_WORKERS
        if is_worth and can_be_sent(case.model.functions):
            self.workers = Workers(None, self.job, self._keep)

    def _keep(self, finished: Finished) -> None:
        self.outcomes |= finished.outcomes
        self.seconds = min(self.seconds, finished.seconds)
        self.fitted += len(finished.outcomes)
        self.waiting -= len(finished.outcomes)
        if self.store:
            self.store.add(finished.outcomes)

    def _flush(self, last: bool) -> None:
        if (workers := self.workers) is None:
            return
        if self.batch:
            workers.submit(self.batch)
            self.batch = {}
        workers.collect(0)
        while len(workers.running) > (0 if last else workers.capacity):
            workers.collect(_POLL)
            if last:
                self.bar.update("fitting", self.study.count - self.waiting, self.study.count)
