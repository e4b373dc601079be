"""What `Measurements` and `Curve` share: error models, a scatter and censored points."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Random, frozen
from bayesinf.spec.error_models import ErrorModel, Outliers, Sigmas
from bayesinf.spec.expressions.expression import Constant, Expression
from bayesinf.spec.expressions.graph import evaluate_at, is_zero
from bayesinf.spec.expressions.shaping import ravel, total
from bayesinf.spec.expressions.tracing import where
from bayesinf.spec.observations.base import Draws, Observation, Statistic
from bayesinf.spec.observations.complex_data import (
    PARTS,
    errors_for_both_parts,
    is_complex,
    read_in_a_row,
)
from bayesinf.spec.observations.picture import Line, Median, Picture
from bayesinf.spec.parameter import Parameter, parameters_of
from bayesinf.spec.systematics import UNIT_NORMAL

_POSITIVE = "an error must be positive and finite"


class Measured(Observation):
    """Values that have an error model and perhaps a scatter, and of which some may be censored."""

    scatter: Any
    #: Each point's scatter in sigmas, where it cannot be merged into the error model.
    scatter_pulls: Any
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

    def _store_scatter_pulls(self, errors: ErrorModel) -> None:
        if self.has_scatter and not errors.can_widen:
            pulls = Parameter(f"{self.name}.scatter_pulls", UNIT_NORMAL, self.data.shape)
            self._set(scatter_pulls=pulls)

    def _store_masks(self) -> None:
        for name in ("upper_limits", "lower_limits"):
            if getattr(self, name) is not None:
                self._store_arrays(name)
                mask = getattr(self, name)
                rule = "this is a mask, which must be True or False for each point"
                self._require(name, mask, (mask == 0) | (mask == 1), rule)
                self._require_shape(**{name: mask})
                self._set(**{name: frozen(np.array(mask == 1)) if mask.any() else None})

    def _append_imaginary_parts(self, imaginary: Any, errors: str) -> None:
        """Once the real parts are stored as the data, with their errors, double the points."""
        if self.is_censored:
            raise SpecError(self._what("complex values have no order, so none can be a limit"))
        model, real = getattr(self, errors), self.data
        for key, value in model.shapes.items():
            if value.shape != (2 * real.size,):
                self._require_shape(**{f"errors ({key})": value})
        self._set(**{self.data_field: imaginary, errors: errors_for_both_parts(model, real.shape)})
        self._store_arrays(self.data_field)
        self._set(**{self.data_field: frozen(np.append(real, self.data))})
        labels = np.ravel(np.array(() if self.labels is None else self.labels, dtype=object))
        if len(labels) == real.size:
            self._set(labels=[f"{part} {label}" for part in PARTS for label in labels])

    def _with_notes(self, changes: dict[str, Any]) -> dict[str, Any]:
        if is_complex(data := changes.get(self.data_field)):
            changes = changes | {self.data_field: read_in_a_row(data, self._what(self.data_field))}
        return super()._with_notes(changes)

    def _is_per_point(self, name: str) -> bool:
        return name != "scatter_pulls" and super()._is_per_point(name)

    def _check_errors(self, name: str) -> None:
        """An error may be 0 at the points where a scatter gives the width."""
        errors = getattr(self, name)
        self._require_shape(scatter=self.scatter)
        self.require_finite("scatter")
        self.require_numbers("it must not be negative", lambda v: v >= 0, "scatter")
        is_scattered = self.scatter.value > 0 if isinstance(self.scatter, Constant) else True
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

    def _own_among(self, *expressions: Expression | None) -> list[str]:
        held = [expression for expression in expressions if expression is not None]
        return [name for name in parameters_of(*held) if name.startswith(f"{self.name}.")]

    @property
    def own_parameters(self) -> list[str]:
        return self._own_among(self.scatter_pulls)

    @property
    def has_scatter(self) -> bool:
        return not is_zero(self.scatter)

    @property
    def intrinsic_scatter(self) -> Expression:
        return self.scatter

    def _scattered(self, errors: ErrorModel, expected: Expression) -> tuple[ErrorModel, Expression]:
        if self.scatter_pulls is not None:
            return errors, expected + self.scatter * self.scatter_pulls
        return errors.widened(self.scatter) if self.has_scatter else errors, expected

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

    def _require_independent(self, is_so: bool) -> None:
        if self.data.ndim != 1 or not is_so:
            raise SpecError(f"{self._what('a bootstrap')} needs a list of independent points")

    def _picked(self, value: Any, index: Array) -> Any:
        if isinstance(value, ErrorModel):
            return value.map(lambda part: self._picked(part, index))
        if isinstance(value, dict):
            return {key: self._picked(part, index) for key, part in value.items()}
        return value[index] if getattr(value, "shape", ())[:1] == self.data.shape else value

    def _resampled_arguments(
        self, rng: Random, *names: str, index: Array | None = None
    ) -> dict[str, Any]:
        """The named arguments, at points that are drawn with replacement."""
        self._require_independent(self.residual_model[0].independent)
        if index is None:
            index = rng.integers(len(self.data), size=len(self.data))
        names = (*names, "upper_limits", "lower_limits")
        return {name: self._picked(getattr(self, name), index) for name in names} | {"labels": None}

    def draw(self, point: Mapping[str, Any], rng: Random) -> Array:
        self.require_simulable()
        errors, expected = self.residual_model
        noise = errors.draw(point, rng, self.data.shape or (1,))
        return (evaluate_at(expected, point) + noise).reshape(self.data.shape)

    def toys(self, values: Draws, count: int, rng: Random) -> Array:
        errors, expected = self.residual_model
        if not errors.is_numeric:
            return super().toys(values, count, rng)
        # Only the expectation varies, so all the toys are drawn at once.
        means = self._at_draws(expected, values, count)
        return means + errors.draw({}, rng, (count, *(self.data.shape or (1,)))).reshape(
            means.shape
        )

    def at_expectation(self, point: Mapping[str, Any]) -> Self:
        if self.is_censored:
            raise SpecError(f"{self.name!r} has censored points, which have no expected data")
        return super().at_expectation(point)

    @property
    def best_log_likelihood(self) -> float | None:
        errors = self.residual_model[0]
        if self.is_censored or not (errors.is_normal and errors.is_numeric):
            return None
        return float(total(errors.log_density(Constant(np.zeros(self.data.shape)))))

    def excess(self, values: Draws, count: int, statistic: Statistic | None, rng: Random) -> Array:
        if not self.is_censored:
            return super().excess(values, count, statistic, rng)
        if statistic is not None:
            raise SpecError(f"{self.name!r} has censored points, so leave out the statistic")
        # A censored point tells only on which side of its threshold it fell, and so does its toy.
        censored, (errors, expected) = np.logical_or(*self.masks), self.residual_model
        logs = self._at_draws(self._log_likelihood(errors, self.data - expected), values, count)
        logs = logs.reshape(count, -1)[:, censored.ravel()]
        crosses = np.log(rng.random(logs.shape)) > logs
        limits = np.where(crosses, logs - np.log(-np.expm1(np.minimum(logs, -1e-300))), 0).sum(1)
        whole = self.replace(upper_limits=None, lower_limits=None)
        toys = np.where(censored, self.data, whole.toys(values, count, rng))
        return limits + whole._excess_of(toys, values, None)

    def membership(self, values: Array | None, signal: int) -> Expression:
        errors, expected = self.residual_model
        if not isinstance(errors, Outliers):
            return super().membership(values, signal)
        residual = (self.data if values is None else values) - expected
        odds = errors.log_odds_of_fitting(residual)
        for mask, upper in zip(self.masks, (False, True), strict=True):
            if values is None and mask.any():
                odds = where(mask, errors.log_odds_of_fitting(residual, upper), odds)
        return 1 / (1 + np.exp(odds))

    @property
    def error_bars(self) -> tuple[Expression, Expression]:
        """Below and above each point, as they were quoted."""
        raise NotImplementedError

    def picture(self, median: Median, x: Array | None = None, bins: Any = None) -> Picture:
        bars = np.array([median(self.for_each_point(side)) for side in self.error_bars])
        upper, lower = (mask.ravel() for mask in self.masks)
        found = self._picture(x, self.data.ravel(), bars, self.prediction)
        if self.has_scatter:
            scatter = ravel(self.for_each_point(self.scatter))
            line = Line.through(found.x, ravel(self.for_each_point(self.prediction)), True, scatter)
            found = replace(found, line=line, outer=np.hypot(bars, median(scatter)))
        return replace(found, upper_limits=upper, lower_limits=lower)

    def points(self) -> list[tuple[Any, ...]]:
        return [("measured values", self.data.ravel(), *(mask.ravel() for mask in self.masks))]
