"""The exceptions that bayesinf raises."""

from typing import Any


class BayesinfError(Exception):
    """The root of every error that bayesinf raises."""


class SpecError(BayesinfError, ValueError):
    """The model, its data or a request makes no sense as written."""


class ImpossibleData(SpecError):
    """The model gives the data zero probability."""


class ImproperError(BayesinfError):
    """An integral diverges: the posterior, an evidence or a moment does not exist."""


class ConvergenceError(BayesinfError):
    """The answer could not be computed reliably.

    Attributes:
        fit: The unfinished fit, to look at and never to quote. None if no draw was made.
    """

    def __init__(self, message: str, fit: Any = None) -> None:
        super().__init__(message)
        self.fit = fit

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args
