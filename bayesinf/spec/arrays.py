"""Users' numbers on their way in: copied, frozen and checked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesinf.arguments import check_function
from bayesinf.errors import SpecError
from bayesinf.spec import histograms, units
from bayesinf.spec.axes import Axes, meet, of_table
from bayesinf.spec.units import Unit

type Array = NDArray[Any]
# An alias is evaluated lazily, and numpy.random takes a tenth as long to import as all the rest.
type Random = np.random.Generator
type Shape = tuple[int, ...]

#: No array is larger, so that a damaged file or a slip cannot ask for all memory.
MOST_ELEMENTS = 2_000_000_000
#: Stands in for an infinite end of a range, since the gradient of an infinite limit is NaN.
OPEN_END = 1e100
_NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_}
#: NumPy's own limit. It also stops a list that holds itself.
_MOST_AXES = 64


def frozen(values: Array) -> Array:
    values.flags.writeable = False
    return values


@dataclass(frozen=True)
class Reading:
    """Numbers, with the unit, the labels and the histograms that they came with.

    Attributes:
        values: A read-only float copy, in which masked and missing entries are NaN.
        unit: Their unit. Per cent counts as one here.
        axes: The labels or the bin edges along their axes.
        histograms: The histogram objects whose contents they are.
    """

    values: Array
    unit: Unit | None = None
    axes: Axes = ()
    histograms: tuple[Any, ...] = ()

    def plain(self, what: str) -> Array:
        """The values as pure numbers, for a place that has no unit."""
        if self.unit is None:
            return self.values
        if self.unit.dimension:
            raise SpecError(
                f"{what} is in {self.unit}, but only plain numbers can go here, since parameters "
                "carry no units. Convert it to the unit that the model is written in, as with "
                f"{self.unit.line()}"
            )
        return frozen(np.array(self.values * self.unit.scale))

    def to(self, unit: Unit | None, what: str, spread: bool = False) -> Array:
        """The values in this unit. Plain numbers are taken to be in it already."""
        if unit is None or self.unit is None:
            return self.plain(what)
        return frozen(np.array(units.convert(self.values, self.unit, unit, what, spread)))

    def require_counts(self, what: str) -> None:
        if any(histogram.variances() is None for histogram in self.histograms):
            raise SpecError(
                f"{what} is a histogram that was weighted, scaled or added to another, and keeps "
                "no sums of weights to tell which. If its contents are raw counts, give its "
                ".values(); if not, give the raw counts, and put the weights into the expectation"
            )
        if any(map(histograms.is_weighted, self.histograms)):
            raise SpecError(
                f"{what} is a weighted, scaled or profile histogram, so its contents are not "
                "counts. Give the raw counts, and put the weights into the expectation; or use "
                "bi.Measurements with its values and errors"
            )

    def require_no_histogram(self, what: str, remedy: str) -> None:
        if self.histograms:
            raise SpecError(f"{what} is a histogram, whose contents are no positions. {remedy}")


def read(given: Any, what: str = "a value") -> Reading:
    """The one way in for arrays, quantities, columns, histograms and lists of them."""
    try:
        return _read(given, what, 0)
    except SpecError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise SpecError(f"{what} must be a number or an array of numbers: {error}") from None


def as_array(values: Any, what: str = "a value") -> Array:
    """A read-only float copy, in which masked and missing entries are NaN. Units are refused."""
    return read(values, what).plain(what)


def _read(given: Any, what: str, depth: int) -> Reading:
    if isinstance(given, Reading):
        return given
    if type(given) in _NUMBERS or (type(given) is np.ndarray and given.dtype.kind in "biuf"):
        return Reading(frozen(np.array(given, float, order="C")))
    if depth > _MOST_AXES:
        raise ValueError(f"it is nested more than {_MOST_AXES} deep")
    if isinstance(given, Sequence) and not isinstance(given, str | bytes):
        return _read_list(given, what, depth)
    if histograms.is_histogram(given):
        contents = as_array(histograms.contents_of(given), what)
        return Reading(contents, None, histograms.axes_of(given), (given,))
    if axes := of_table(given):
        return replace(_read(_contents_of_table(given), what, depth + 1), axes=axes)
    numbers, unit = units.split(given)
    if numbers is not given:
        return replace(_read(numbers, what, depth + 1), unit=unit)
    if isinstance(given, np.ndarray) and hasattr(given, "mask"):
        # astropy's masked arrays are not NumPy's, and call their data `unmasked`.
        data = np.asarray(given.unmasked if hasattr(given, "unmasked") else given.data)
        found = _read(data, what, depth + 1)
        return replace(found, values=frozen(np.where(given.mask, np.nan, found.values)))
    try:
        array = np.asarray(given)
    except SpecError:
        raise TypeError(f"{given} depends on parameters") from None
    if array.dtype.kind == "O" and (array.ndim or isinstance(given, np.ndarray)):
        return _read(array.tolist(), what, depth + 1)
    if array.dtype.names:
        raise TypeError(f"it is a table of {', '.join(array.dtype.names)}; give one column")
    if array.dtype.kind in "cMmV":
        raise TypeError("complex numbers, dates, durations and bytes are not supported")
    if type(given).__name__ == "NAType":
        return Reading(frozen(np.array(np.nan)))
    if array.dtype.kind == "O" and given is not None and not hasattr(given, "__float__"):
        raise TypeError(f"it is a {type(given).__name__}")
    return Reading(frozen(np.array(array, float, order="C")))


def _contents_of_table(table: Any) -> Any:
    if hasattr(type(table), "dims"):
        return table.data
    if table.ndim == 1:
        # A column of pint-pandas holds a quantity.
        return getattr(table.array, "quantity", table.array)
    if any(hasattr(dtype, "units") for dtype in table.dtypes):
        raise TypeError("the columns of a DataFrame have units; give them one by one")
    return table.to_numpy()


def _read_list(items: Sequence[Any], what: str, depth: int) -> Reading:
    if set(map(type, items)) <= _NUMBERS:
        return Reading(frozen(np.array(items, float)))
    parts = [_read(item, what, depth + 1) for item in items]
    unit = next((part.unit for part in parts if part.unit and part.unit.dimension), None)
    # Zero, infinity and a missing value are the same in any unit.
    if unit and any(not p.unit and (np.isfinite(p.values) & (p.values != 0)).any() for p in parts):
        raise SpecError(f"{what} mixes values in {unit} with plain numbers; give each its unit")
    if not unit and all(part.unit for part in parts):
        unit = parts[0].unit
    values = frozen(np.array([part.to(unit, what) for part in parts]))
    rows = {f"entry {i}": part.axes for i, part in enumerate(parts) if part.axes}
    held = tuple(histogram for part in parts for histogram in part.histograms)
    return Reading(values, unit, meet(rows, f"{what}: "), held)


def require(
    valid: Any,
    values: Any,
    what: str,
    rule: str,
    labels: Sequence[str] | None = None,
    error: type[SpecError] = SpecError,
) -> None:
    """Raise a SpecError that names the first entry of `values` that is not `valid`."""
    if np.all(valid):
        return
    valid, values = np.broadcast_arrays(valid, values)
    first = int(np.argmin(valid))
    value = values.flat[first]
    shown = "missing (NaN)" if np.isnan(value) else f"{value:.10g}"
    raise error(f"{what}{locate(first, valid.shape, labels)} is {shown}, but {rule}")


def locate(flat_index: int, shape: Shape, labels: Sequence[str] | None = None) -> str:
    """Words that point at one entry, such as " at index 3 ('barrel')"."""
    if not shape:
        return ""
    index = tuple(int(i) for i in np.unravel_index(flat_index, shape))
    labelled = labels is not None and len(labels) == np.prod(shape)
    label = f" ({labels[flat_index]!r})" if labels and labelled else ""
    return f" at index {index[0] if len(index) == 1 else index}{label}"


def is_whole(value: Any) -> bool:
    """Whether it is an integer, and neither a truth value nor a duration."""
    return isinstance(value, int | np.integer) and not isinstance(value, bool | np.timedelta64)


def check_function_of_x(f: Any, what: str) -> None:
    """Its parameters are no arguments, as they are for `curve_fit`."""
    try:
        check_function(f, what, "x")
    except SpecError:
        raise SpecError(
            f"{what} must be a function of x alone, such as lambda x: a + b * x, "
            "where a and b are made by bi.Parameter"
        ) from None


def check_name(name: Any, what: str) -> str:
    if not isinstance(name, str) or not name.strip():
        raise SpecError(f"{what} takes its name first, as a non-empty string, not {name!r}")
    if name != name.strip():
        raise SpecError(f"{what}: the name {name!r} must not begin or end with a space")
    return str(name)
