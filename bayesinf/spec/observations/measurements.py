"""Measured values with errors."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Random, frozen
from bayesinf.spec.component import component
from bayesinf.spec.error_models import ErrorModel, Sigmas
from bayesinf.spec.expressions.expression import Constant, Expression, Operand
from bayesinf.spec.expressions.graph import evaluate_at
from bayesinf.spec.expressions.printing import numbers
from bayesinf.spec.expressions.tracing import where
from bayesinf.spec.observations.base import Observation

_POSITIVE = "an error must be positive and finite"


class Measured(Observation):
    """Values that have an error model, and of which some may be censored."""

    upper_limits: Any
    lower_limits: Any
    wall = "an error is not positive, or the prediction is beyond an asymmetric error's reach"

    def _store_errors(self, name: str) -> None:
        errors = getattr(self, name)
        if isinstance(errors, ErrorModel):
            plain = [key for key in errors.widths if isinstance(getattr(errors, key), Constant)]
            self._require_own_unit(name, errors.units.keys() >= set(plain))
            self._note_axes(name, errors.axes)
            self._set(**{name: errors.in_unit(self.unit, self._what(name))})
            return
        self._store_expression(name)
        if (sigmas := getattr(self, name)).ndim > max(self.data.ndim, 1):
            raise SpecError(
                f"{self._what(name)} has shape {sigmas.shape}, but there must be one for each "
                "point; a matrix goes in bi.Covariance, and two sides in bi.Asymmetric"
            )
        if isinstance(sigmas, Constant):
            self._require(name, sigmas, np.isfinite(sigmas.value), _POSITIVE)
        self._set(**{name: Sigmas(sigmas)})

    def _store_masks(self) -> None:
        for name in ("upper_limits", "lower_limits"):
            if getattr(self, name) is not None:
                self._store_arrays(name)
                mask = getattr(self, name)
                rule = "this is a mask, which must be True or False for each point"
                self._require(name, mask, (mask == 0) | (mask == 1), rule)
                self._require_shape(**{name: mask})
                self._set(**{name: frozen(np.array(mask == 1)) if mask.any() else None})

    def _check_errors(self, name: str, is_scattered: Any = False) -> None:
        """An error may be 0 at the points where a scatter gives the width."""
        errors = getattr(self, name)
        self._require_shape(upper_limits=self.upper_limits, lower_limits=self.lower_limits)
        self._require_shape(**{f"errors ({key})": value for key, value in errors.shapes.items()})
        if isinstance(errors, Sigmas) and isinstance(errors.sigmas, Constant):
            sigmas = errors.sigmas.value
            valid = np.isfinite(sigmas) & ((sigmas > 0) | ((sigmas == 0) & is_scattered))
            self._require(name, sigmas, valid, _POSITIVE)
        if self.is_censored and not errors.independent:
            raise SpecError(
                f"{self._what('censored points')} cannot have a {type(errors).__name__}; "
                "give plain errors, and write what is correlated as Offsets"
            )
        below, above = self.masks
        rule = "it is marked as both an upper and a lower limit"
        self._require(self.data_field, self.data, ~(below & above), rule)

    @property
    def masks(self) -> tuple[Array, Array]:
        """Which points are upper limits, and which are lower limits."""
        none = np.zeros(self.data.shape, bool)
        return (
            none if self.upper_limits is None else none | self.upper_limits,
            none if self.lower_limits is None else none | self.lower_limits,
        )

    @property
    def is_censored(self) -> bool:
        return self.upper_limits is not None or self.lower_limits is not None

    def _log_likelihood(self, errors: ErrorModel, residual: Expression) -> Expression:
        density = errors.log_density(residual)
        if self.upper_limits is not None:
            density = where(self.upper_limits, errors.log_tail(residual, upper=False), density)
        if self.lower_limits is not None:
            density = where(self.lower_limits, errors.log_tail(residual, upper=True), density)
        return density

    @property
    def residual_model(self) -> tuple[ErrorModel, Expression]:
        """The error model and the expectation, given all the parameters."""
        raise NotImplementedError

    def require_simulable(self) -> None:
        if self.is_censored:
            raise SpecError(f"{self._what('censored points')} cannot be simulated")

    def _rows(self, rng: Random, *names: str) -> dict[str, Any]:
        """The named arguments, at points that are drawn with replacement."""
        if self.data.ndim != 1 or not self.residual_model[0].independent:
            raise SpecError(f"{self._what('a bootstrap')} needs a list of independent points")
        index = rng.integers(len(self.data), size=len(self.data))

        def chosen(value: Any) -> Any:
            if isinstance(value, ErrorModel):
                return value.map(chosen)
            return value[index] if getattr(value, "shape", ())[:1] == self.data.shape else value

        names = (*names, "upper_limits", "lower_limits")
        return {name: chosen(getattr(self, name)) for name in names} | {"labels": None}

    def draw(self, point: Mapping[str, Any], rng: Random) -> Array:
        self.require_simulable()
        errors, expected = self.residual_model
        noise = errors.draw(point, rng, self.data.shape or (1,))
        return (evaluate_at(expected, point) + noise).reshape(self.data.shape)

    def points(self) -> list[tuple[Any, ...]]:
        return [("measured values", self.data.ravel(), *(mask.ravel() for mask in self.masks))]


@component
class Measurements(Measured):
    """Measured values, which scatter about their expectation as the error model says.

    Args:
        name: Names the observation in results and errors.
        values: A value or an array of them.
        errors: Their sigmas, or an error model.
        expected: Their expectation, systematics included.
        upper_limits: A mask of the points of which it is only known that they lie below the value.
        lower_limits: The same, for points that lie above it.
        labels: A name for each point.
    """

    values: Any
    _: KW_ONLY
    errors: Any
    expected: Operand
    upper_limits: Any = None
    lower_limits: Any = None

    data_field = "values"
    with_units = ("values",)
    spreads: ClassVar = {"errors": "values"}

    def __post_init__(self) -> None:
        self._store_arrays("values")
        self._store_errors("errors")
        self._store_masks()
        super().__post_init__()

    def check(self) -> None:
        self._require_shape(expected=self.expected)
        super().check()
        self.require_finite("expected")
        self._check_errors("errors")

    @property
    def prediction(self) -> Expression:
        return self.expected

    def log_density(self, data: Expression) -> Expression:
        return self._log_likelihood(self.errors, data - self.expected)

    @property
    def residual_model(self) -> tuple[ErrorModel, Expression]:
        return self.errors, self.expected

    @property
    def noise(self) -> Expression:
        return self.errors.quoted

    def resampled(self, rng: Random) -> "Measurements":
        return self.with_data(self._rows(rng, "values", "errors", "expected"))

    def __str__(self) -> str:
        return f"{numbers(self.values)} ~ {self.expected} ± {self.errors}"
