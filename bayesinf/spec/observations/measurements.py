"""Measured values with errors."""

from dataclasses import KW_ONLY, field
from typing import Any, ClassVar, Self

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Random
from bayesinf.spec.circles import circle_of, short_way
from bayesinf.spec.component import ADDED, component
from bayesinf.spec.error_models import ErrorModel, Sigmas
from bayesinf.spec.expressions.complex_numbers import as_complex
from bayesinf.spec.expressions.expression import Constant, Expression, Operand
from bayesinf.spec.expressions.printing import numbers
from bayesinf.spec.expressions.shaping import total
from bayesinf.spec.observations.complex_data import (
    for_both_parts,
    in_a_row,
    is_complex,
    read_parts,
)
from bayesinf.spec.observations.measured import Measured
from bayesinf.spec.parameter import Parameter
from bayesinf.spec.systematics import without_systematics


@component
class Measurements(Measured):
    """Measured values, which scatter about their expectation as the error model says.

    Args:
        name: Names the observation in results and errors.
        values: A value or an array of them. Complex ones have the given errors on each part.
        errors: Their sigmas, or an error model.
        expected: Their expectation, systematics included.
        scatter: The sigma of a normal scatter that the errors lack: a dark uncertainty.
        upper_limits: A mask of the points of which it is only known that they lie below the value.
        lower_limits: The same, for points that lie above it.
        period: For angles, one turn. Each residual is then taken the short way round. By default
            it is that of `expected`, if that is an `Angle`.
        labels: A name for each point.
    """

    values: Any
    _: KW_ONLY
    errors: Any
    expected: Operand
    scatter: Operand = field(default=0.0, metadata=ADDED)
    upper_limits: Any = None
    lower_limits: Any = None
    scatter_pulls: Operand = field(default=None, init=False, metadata=ADDED)
    period: float | None = field(default=None, metadata=ADDED)

    data_field = "values"
    with_units = ("values",)
    spreads: ClassVar = {"errors": "values", "scatter": "values"}

    def __post_init__(self) -> None:
        imaginary = None
        if is_complex(self.values):
            real, imaginary = read_parts(self.values, self._what("values"))
            self._set(values=real)
        self._store_arrays("values")
        self._store_errors("errors")
        self._store_masks()
        if imaginary is not None:
            expected = as_complex(self.expected)
            self._require_shape(expected=expected)
            self._note_axes("expected", expected.real.axes or expected.imag.axes)
            self._set(
                expected=in_a_row(expected.real, expected.imag, self.values.shape).with_axes(())
            )
            self._store_expression("scatter")
            self._set(scatter=for_both_parts(self.scatter, self.values.shape))
            self._append_imaginary_parts(imaginary, "errors")
        if self.period is not None:
            self._set(period=self._checked_period())
        super().__post_init__()
        self._store_scatter_pulls(self.errors)
        self._note_period()

    def _checked_period(self) -> float:
        period = self.as_data(self.period, self._what("period"))
        if period.shape or not 0 < period < np.inf:
            raise SpecError(f"{self._what('period')} must be one positive number, such as 360")
        return float(period)

    def _note_period(self) -> None:
        """The values stay angles, even once the angle that they measure is fixed or replaced."""
        if self.period is None and (circle := circle_of(self.expected)):
            self._set(period=circle.period)

    def replace(self, **changes: Any) -> Self:
        new = super().replace(**changes)
        if "expected" in changes:
            new._note_period()
        return new

    def _nearest(self, expected: Any, data: Any) -> Any:
        """An expectation, which for angles is put on the same turn as the data."""
        return data + short_way(expected - data, self.period) if self.period else expected

    def check(self) -> None:
        self._require_shape(expected=self.expected)
        super().check()
        self.require_finite("expected")
        self._check_errors("errors")
        measured = without_systematics(self.expected)
        shown = measured.unit if isinstance(measured, Parameter) else ""
        if self.unit and self.unit.differs_by_prefix(shown):
            raise SpecError(
                f"{self._what('values')} is in {self.unit}, but {measured} would be shown in "
                f'{shown}. Convert the values, as with values.to("{shown}")'
            )

    @property
    def prediction(self) -> Expression:
        return self._nearest(self.expected, self.data)

    def pulls(self, expected: Array, error: Array) -> Array:
        return super().pulls(self._nearest(expected, self.data.ravel()), error)

    def log_density(self, data: Expression) -> Expression:
        errors, expected = self._scattered(self.errors, self._nearest(self.expected, data))
        return self._log_likelihood(errors, data - expected)

    @property
    def residual_model(self) -> tuple[ErrorModel, Expression]:
        return self._scattered(self.errors, self.prediction)

    @property
    def natural_parameter(self) -> Expression | None:
        is_plain = not (self.has_scatter or self.is_censored or self.period)
        if is_plain and type(self.errors) is Sigmas and self.errors.is_numeric:
            return self.expected / self.errors.sigmas**2
        return None

    def log_likelihood_given(self, natural: Array) -> float:
        residuals = Constant(self.values - natural * self.errors.sigmas.value**2)
        return float(total(self.errors.log_density(residuals)))

    @property
    def error_bars(self) -> tuple[Expression, Expression]:
        return self.errors.sides

    @property
    def noise(self) -> Expression:
        quoted = self.errors.quoted
        return np.hypot(quoted, self.scatter) if self.has_scatter else quoted

    def resampled(self, rng: Random) -> "Measurements":
        return self.with_data(
            self._resampled_arguments(rng, "values", "errors", "expected", "scatter")
        )

    def __str__(self) -> str:
        scatter = f", scatter {self.scatter}" if self.has_scatter else ""
        return f"{numbers(self.values)} ~ {self.expected} ± {self.errors}{scatter}"
