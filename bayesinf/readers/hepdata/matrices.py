"""Tables with two axes of bins, as matrices: covariances, and rectangular blocks of them."""

from typing import Any, NamedTuple

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.readers.documents import brief
from bayesinf.spec.arrays import Array

type Key = tuple[Any, ...]


class Binning(NamedTuple):
    """The bin of each row of a file, the rows that are kept, and the x of those."""

    bins: tuple[Key, ...]
    rows: Array
    x: Array

    def places(self, axis: list[Key]) -> list[int]:
        """Where each row stands on the axis of a matrix: by its edges, its x or its number."""
        place, own = {key: i for i, key in enumerate(axis)}, [self.bins[i] for i in self.rows]
        numbers = sorted(key[0] for key in axis if len(key) == 1 and isinstance(key[0], float))
        is_numbered = len(numbers) == len(axis) and numbers[0].is_integer()
        is_numbered = is_numbered and bool(np.all(np.diff(numbers) == 1))
        # A few rows' x may happen to be bin numbers, so the whole table decides.
        if is_numbered and len(axis) == len(self.bins) and place.keys() != set(self.bins):
            return [place[(numbers[row],)] for row in self.rows]
        centres = [tuple(float(f"{v:.12g}") for v in np.atleast_1d(x)) for x in self.x]
        for keys in own, centres:
            if all(key in place for key in keys):
                if len(set(keys)) < len(keys):
                    raise SpecError("two rows have the same bin, so a covariance cannot part them")
                return [place[key] for key in keys]
        if is_numbered and len(axis) == len(own):
            return [place[(numbers[rank],)] for rank in np.argsort(np.argsort(self.rows))]
        row, key = next((i, key) for i, key in enumerate(own) if key not in place)
        raise SpecError(
            f"the covariance table has no bin {brief(key)}, that of row {row}. If it is a block "
            "between two tables, use matrix(one, other); if it spans several, slice its matrix()"
        )


def as_matrix(
    keys: tuple[Key, ...], values: Array, rows: Binning | None, columns: Binning | None
) -> Array:
    """The values by their two bins, in the order of the file or of the given binnings."""
    if not keys:
        raise SpecError("the covariance table has no rows left")
    if rows is None or columns is None:
        half, odd = divmod(len(keys[0]), 2)
        if odd or not half:
            raise SpecError(
                "a covariance table needs the bins of both its axes as independent variables"
            )
        return _ordered(keys, values, half, rows, rows, may_mirror=True)
    # Either table may be the one whose bins come first.
    widths = [len(binning.bins[0]) for binning in (rows, columns)]
    splits = widths if sum(widths) == len(keys[0]) else [len(keys[0]) // 2] * 2
    try:
        return _ordered(keys, values, splits[0], rows, columns)
    except SpecError as error:
        try:
            return _ordered(keys, values, splits[1], columns, rows).T
        except SpecError:
            raise error from None


def _ordered(
    keys: tuple[Key, ...],
    values: Array,
    split: int,
    rows: Binning | None,
    columns: Binning | None,
    may_mirror: bool = False,
) -> Array:
    first = list(dict.fromkeys(key[:split] for key in keys))
    second = list(dict.fromkeys(key[split:] for key in keys))
    is_whole = len(first) * len(second) == len(keys)
    is_square = set(first) == set(second) or (may_mirror and not is_whole)
    if is_square:
        first = second = list(dict.fromkeys(first + second))
    elif may_mirror and rows is not None:
        raise SpecError(
            f"the table is a block of {len(first)} by {len(second)} bins between two "
            "distributions; give both to matrix(one, other), and join the blocks with np.block"
        )
    if len(first) * len(second) > 2 * len(keys):
        raise SpecError(
            f"a matrix of {len(first)} by {len(second)} bins cannot be in {len(keys)} rows"
        )
    row_of, column_of = ({key: i for i, key in enumerate(axis)} for axis in (first, second))
    matrix = np.full((len(first), len(second)), np.nan)
    for row, (key, value) in enumerate(zip(keys, values, strict=True)):
        cell = row_of[key[:split]], column_of[key[split:]]
        if not np.isnan(matrix[cell]):
            raise SpecError(f"row {row} of the covariance table repeats the bins {brief(key)}")
        matrix[cell] = value
    if is_square and may_mirror:
        matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    down = list(range(len(first))) if rows is None else rows.places(first)
    across = list(range(len(second))) if columns is None else columns.places(second)
    matrix = matrix[np.ix_(down, across)]
    if len(gaps := np.argwhere(np.isnan(matrix))):
        a, b = brief(first[down[gaps[0, 0]]]), brief(second[across[gaps[0, 1]]])
        raise SpecError(f"the covariance table has no value for the bins {a} and {b}")
    return matrix
