"""The exceptions that bayesinf raises."""

from functools import singledispatch
from typing import Any


class BayesinfError(Exception):
    """The root of every error that bayesinf raises."""


class SpecError(BayesinfError, ValueError):
    """The model, its data or a request makes no sense as written."""


class ImpossibleData(SpecError):
    """The model gives the data zero probability."""


class ImproperError(BayesinfError):
    """An integral diverges: the posterior, an evidence or a moment does not exist."""


@singledispatch
def as_fit(record: Any) -> Any:
    """What users hold, for the record of a fit. Code that raises knows only the record."""
    return record


class ConvergenceError(BayesinfError):
    """The answer could not be computed reliably."""

    def __init__(self, message: str, record: Any = None) -> None:
        super().__init__(message)
        self._record = record

    @property
    def fit(self) -> Any:
        """The unfinished fit, to look at and never to quote. None if no draw was made."""
        return as_fit(self._record)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args
