"""Complex data as twice as many real points: all the real parts, and then the imaginary ones."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Reading, Shape, frozen, read
from bayesinf.spec.axes import of_table
from bayesinf.spec.error_models import ErrorModel
from bayesinf.spec.expressions.complex_numbers import holds_complex
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.expressions.shaping import broadcast_to, concatenate
from bayesinf.spec.observations.picture import Line

PARTS = ("Re", "Im")


def is_complex(given: Any) -> bool:
    return holds_complex(given.values if isinstance(given, Reading) else given)


def read_parts(given: Any, what: str) -> tuple[Reading, Reading]:
    """The real and the imaginary parts, each with the unit and the labels of the whole."""
    if isinstance(given, Reading):
        values = given.values
        return replace(given, values=frozen(values.real)), replace(
            given, values=frozen(values.imag)
        )
    try:
        real, imaginary = read(np.real(given), what), read(np.imag(given), what)
    except (TypeError, ValueError) as error:
        raise SpecError(f"{what} must be an array of complex numbers: {error}") from None
    return replace(real, axes=of_table(given)), replace(imaginary, axes=of_table(given))


def read_in_a_row(given: Any, what: str) -> Reading:
    real, imaginary = read_parts(given, what)
    return Reading(frozen(np.append(real.values, imaginary.values)), real.unit)


def as_complex_again(row: Reading, what: str) -> Reading:
    if row.values.ndim != 1 or len(row.values) % 2:
        raise SpecError(f"{what} must be complex, as it was")
    real, imaginary = row.values.reshape(2, -1)
    return Reading(real + 1j * imaginary, row.unit)


def rows_of(both: Expression) -> list[Expression]:
    """The two parts as they were before they were stacked, so that they stay pointwise."""
    if both.op == "concatenate" and all(row.op == "expand" for row in both.children):
        return [row.children[0] for row in both.children]
    return list(both)


def two_lines(x: Array, both: Expression) -> Line:
    """A line for each part. The gap in x lifts the pen between them."""
    return Line(np.concatenate([x, [np.nan], x]), concatenate([both[0], both[0, -1:], both[1]]))


def in_a_row(real: Expression, imaginary: Expression, shape: Shape) -> Expression:
    return concatenate([broadcast_to(part, shape or (1,)) for part in (real, imaginary)], None)


def for_both_parts(value: Expression, shape: Shape) -> Expression:
    """What was given for each complex point, for each of its parts. A single value stays one."""
    if not value.shape or value.shape == (2 * np.prod(shape),):
        return value
    return in_a_row(value, value, shape)


def errors_for_both_parts(errors: ErrorModel, shape: Shape) -> ErrorModel:
    """A covariance holds within each part, unless it is given for all the parts at once."""
    changes = {}
    for name, value in errors.arguments.items():
        if name in errors.square and value.shape == (np.prod(shape),) * 2:
            zeros = np.zeros(value.shape)
            changes[name] = np.block([[value, zeros], [zeros, value]])
        elif name in errors.shapes:
            changes[name] = for_both_parts(value, shape)
    return errors.replace(**changes)
