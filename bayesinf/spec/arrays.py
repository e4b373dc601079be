"""Users' numbers on their way in: copied, frozen and checked."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesinf.errors import SpecError
from bayesinf.spec.histograms import is_histogram

type Array = NDArray[Any]
# An alias is evaluated lazily, and numpy.random takes a tenth as long to import as all the rest.
type Random = np.random.Generator
type Shape = tuple[int, ...]


def frozen(values: Array) -> Array:
    values.flags.writeable = False
    return values


def as_array(values: Any, what: str = "a value") -> Array:
    """A read-only float copy, in which masked and missing entries are NaN."""
    try:
        if is_histogram(values):
            values = values.values()
        if getattr(getattr(values, "dtype", None), "kind", "") in ("c", "M", "m"):
            raise TypeError("complex numbers and dates are not supported")
        if isinstance(values, np.ndarray) and hasattr(values, "mask"):
            values = np.ma.filled(values.astype(float), np.nan)
        return frozen(np.array(values, dtype=float, order="C"))
    except (TypeError, ValueError, OverflowError) as error:
        raise SpecError(f"{what} must be a number or an array of numbers: {error}") from None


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


def check_name(name: Any, what: str) -> str:
    if not isinstance(name, str) or not name.strip():
        raise SpecError(f"{what} takes its name first, as a non-empty string, not {name!r}")
    if name != name.strip():
        raise SpecError(f"{what}: the name {name!r} must not begin or end with a space")
    return str(name)
