"""Numbers that know their Monte Carlo error."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Shape, frozen

#: Decibels in one unit of a natural logarithm.
DB = 10 / np.log(10)
#: The default level of an interval: one sigma.
ONE_SIGMA = 0.6826894921370859


class Estimate(float):
    """A sampled number: a float that also has `mc_error`, its Monte Carlo error."""

    __slots__ = ("_mc_error",)
    _mc_error: float

    def __new__(cls, value: float, mc_error: float) -> Self:
        self = super().__new__(cls, value)
        self._mc_error = float(mc_error)
        return self

    @property
    def mc_error(self) -> float:
        return self._mc_error

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (float(self), self.mc_error)

    def scaled(self, factor: float, shift: float = 0.0) -> "Estimate":
        return Estimate(self * factor + shift, self.mc_error * abs(factor))


class Estimates(np.ndarray):
    """An array of sampled numbers, with the array `mc_error`. Arithmetic gives a plain array."""

    mc_error: Any

    def __array_finalize__(self, source: Any) -> None:
        self.mc_error = None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    def __getitem__(self, index: Any) -> Any:
        values = np.asarray(self)[index]
        if self.mc_error is None:
            return values
        return estimates(
            list(zip(np.ravel(values), np.ravel(self.mc_error[index]), strict=True)),
            np.shape(values),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        if self.mc_error is None:
            return np.array, (np.asarray(self),)
        return estimates, (
            list(zip(np.asarray(self).flat, self.mc_error.flat, strict=True)),
            self.shape,
        )

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __str__(self) -> str:
        return str(np.asarray(self))


def estimates(pairs: Sequence[tuple[float, float]] | Array, shape: Shape) -> Any:
    """(value, error) pairs as one Estimate, or as an array of this shape."""
    if not shape:
        return Estimate(*pairs[0])
    values, errors = np.array(pairs, float).reshape(-1, 2).T
    array = frozen(values.reshape(shape).copy()).view(Estimates)
    array.mc_error = frozen(errors.reshape(shape).copy())
    return array


def check_level(level: Any, what: str = "level") -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise SpecError(f"{what} is {level!r}, but it must lie between 0 and 1, as 0.95 does")
    return float(level)


def level_of(kind: str, level: Any) -> float:
    """The level that was asked for, or else the usual one for an interval or a limit."""
    usual = 0.95 if kind in ("upper", "lower") else ONE_SIGMA
    return usual if level is None else check_level(level)


@dataclass(frozen=True)
class Evidence:
    """The probability (or density) of the data under a model.

    Attributes:
        log: Its natural logarithm.
    """

    log: Estimate

    @property
    def db(self) -> Estimate:
        """10 log10 of it."""
        return self.log.scaled(DB)

    def __repr__(self) -> str:
        return f"ln Z = {self.log:.4f} ± {self.log.mc_error:.4f} ({self.db:+.2f} dB)"
