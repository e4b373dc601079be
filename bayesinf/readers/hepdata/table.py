"""A published table of values and labelled errors, and the observation that it stands for."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.readers.documents import brief
from bayesinf.readers.hepdata.matrices import Binning, as_matrix
from bayesinf.readers.hepdata.overlap import Squares, held_by, split_totals
from bayesinf.spec.arrays import Array, frozen, read, require
from bayesinf.spec.axes import meet, padded
from bayesinf.spec.error_models import Asymmetric, Covariance
from bayesinf.spec.expressions.expression import Expression, Operand, apply, as_expression
from bayesinf.spec.observations.measurements import Measurements
from bayesinf.spec.systematics import Normalisation, Offset

#: A side with no error gets this part of the other side's, which is below the last quoted digit.
_NO_ERROR = 1e-3


class Source(NamedTuple):
    """The signed changes of each value, for the variation "plus" (row 0) and "minus" (row 1)."""

    absolute: Array
    relative: Array


class _NoSuchRow(SpecError, IndexError):
    pass


def _spelling(label: str) -> str:
    return normalize("NFKC", label).casefold().rstrip(".")


def _is_symmetric(sides: Array) -> bool:
    return bool(np.array_equal(sides[0], -sides[1]))


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """One column of a HEPData table. `table[rows]` keeps some of its rows.

    Attributes:
        name: The header of the column.
        units: Its units.
        qualifiers: What the column is for, by name, such as `{"SQRT(S)": "13000 GeV"}`.
        x: The independent variable, or the middle of its bin. With several, one a column.
        low: The lower edges of the bins, or NaN.
        high: Their upper edges.
        values: The measured values, with NaN for a missing one.
        texts: For each missing value, what the file has in its place, such as "<0.5"; else "".
    """

    name: str
    units: str
    qualifiers: Mapping[str, str]
    # Which of several columns this is, in words.
    column: str
    x: Array
    low: Array
    high: Array
    values: Array
    texts: tuple[str, ...]
    sources: Mapping[str, Source]
    # The bin of each row of the file, and which of those rows this table keeps.
    bins: tuple[Any, ...]
    rows: Array

    def __post_init__(self) -> None:
        for array in self.x, self.low, self.high, self.values, self.rows:
            frozen(array)
        for source in self.sources.values():
            frozen(source.absolute)
            frozen(source.relative)

    @property
    def keys(self) -> tuple[Any, ...]:
        """For each row, the edges, the number or the text of each independent variable."""
        return tuple(self.bins[row] for row in self.rows)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        which = self.column and f" {self.column},"
        return f"Table({self.name!r},{which} {len(self)} rows, errors {list(self.sources)})"

    def __getitem__(self, rows: Any) -> "Table":
        try:
            kept = np.atleast_1d(np.arange(len(self))[rows])
        except (IndexError, TypeError, ValueError, OverflowError):
            kept = None
        if kept is None or kept.ndim != 1:
            raise _NoSuchRow(
                f"{brief(rows)} does not pick among the table's {len(self)} rows; "
                "give row numbers, a slice or a mask"
            )
        arrays = {key: getattr(self, key)[kept] for key in ("x", "low", "high", "values", "rows")}
        sources = {
            k: Source(s.absolute[:, kept], s.relative[:, kept]) for k, s in self.sources.items()
        }
        return replace(self, **arrays, texts=tuple(self.texts[i] for i in kept), sources=sources)

    def dropna(self) -> "Table":
        """The table without the rows whose value is missing."""
        return self[~np.isnan(self.values)]

    def _sides(self, label: str) -> Array:
        absolute, relative = self.sources[label]
        values = np.nan_to_num(self.values)
        # +10 % of a negative value lowers it, as in HEPData's converter. A sigma keeps its sign.
        return absolute + relative * np.where(relative[0] == -relative[1], np.abs(values), values)

    @property
    def errors(self) -> dict[str, Array]:
        """By label, in absolute terms: one row if symmetric, else plus and signed minus."""
        sides = {label: self._sides(label) for label in self.sources}
        blank = np.where(np.isnan(self.values), np.nan, 0)
        return {k: (s[0] if _is_symmetric(s) else s) + blank for k, s in sides.items()}

    def _squares(self, label: str) -> Array:
        """The squares of the upward and the downward error of each row."""
        sides = self._sides(label)
        return np.array([sides.max(0, initial=0), sides.min(0, initial=0)]) ** 2

    def matrix(self, like: "Table | None" = None, other: "Table | None" = None) -> Array:
        """A covariance table as its matrix, or a rectangular block of one as that block.

        Args:
            like: The table whose rows give the order. By default, that of the file.
            other: For a block between two tables, the one whose rows give the columns.
        """
        if not all(isinstance(t, Table | None) for t in (like, other)) or (other and like is None):
            raise SpecError("matrix() takes the table that the covariance is for, or two tables")
        rows, columns = (None if t is None else Binning(t.bins, t.rows, t.x) for t in (like, other))
        return as_matrix(self.keys, self.values, rows, columns)

    def measurements(
        self,
        name: str,
        expected: Operand,
        correlated: Collection[str] = (),
        shared: Mapping[str, str] | None = None,
        covariance: Any = None,
        covers: Collection[str] | None = None,
    ) -> Measurements:
        """The observation. Errors that are not said to be correlated add in quadrature.

        Args:
            name: The name of the observation.
            expected: The prediction for each row.
            correlated: Labels that move all rows together. Each becomes the source
                `<name>.<label>`. One given in per cent scales the prediction.
            shared: Maps further such labels to the names of sources that other data share.
            covariance: A covariance table, or a matrix.
            covers: The labels whose errors the covariance already holds. The others are added to
                it. By default it holds all, unless its diagonal clearly matches a part of them.
        """
        if not len(self):
            raise SpecError(f"{name!r}: the table has no rows left")
        if not isinstance(shared, Mapping | None):
            raise SpecError(f"shared must map labels to names of sources, not be {brief(shared)}")
        if len(missing := np.flatnonzero(np.isnan(self.values))):
            raise SpecError(
                f"{name!r}: the value in row {missing[0]} is missing, since the file has "
                f"{brief(self.texts[missing[0]])}; use table.dropna()"
            )
        named = {label: f"{name}.{label}" for label in self._labels(correlated)} | dict(
            shared or {}
        )
        self._labels(named)
        self._require_every_spelling(named)
        expected = as_expression(expected, f"{name!r}: expected")
        if expected.shape not in ((), (len(self),)):
            raise SpecError(
                f"{name!r} has {len(self)} rows, but expected has shape {expected.shape}"
            )
        expected = self._with_sources(name, expected, named)
        squares, parts = split_totals({label: self._squares(label) for label in self.sources})
        for total in parts.keys() & named.keys():
            if twice := set(parts[total]) & named.keys():
                raise SpecError(f"{total!r} already holds {min(twice)!r}, which would count twice")
        apart = _with_parts(named, parts)
        errors: Any
        if covariance is None:
            errors = self._errors(name, self._in_quadrature(squares, apart))
        else:
            matrix = self._covariance(covariance, covers)
            if covers is None:
                held = set(held_by(np.diag(matrix), squares))
            else:
                held = _with_parts(self._labels(covers), parts)
            if twice := held & apart:
                raise SpecError(
                    f"the covariance already holds {min(twice)!r}, which would count twice. If it "
                    "does not, say which errors it holds with covers="
                )
            rest = self._in_quadrature(squares, held | apart).mean(0)
            errors = Covariance(matrix + np.diag(rest**2))
        return Measurements(name, self.values, errors=errors, expected=expected)

    def _with_sources(
        self, name: str, expected: Expression, named: Mapping[str, str]
    ) -> Expression:
        """The prediction, scaled and shifted by the source that each correlated label names."""
        factors, shifts = [expected], []
        for label, source in named.items():
            absolute, relative = self.sources[label]
            is_symmetric = _is_symmetric(relative)
            if len(vanishing := np.flatnonzero(relative[: 2 - is_symmetric].min(0) <= -1)):
                raise SpecError(
                    f"{name!r}: the error {label!r} is -100 % or beyond in row {vanishing[0]}, so "
                    "it cannot scale the prediction; leave it uncorrelated, or drop the row"
                )
            # If the truth may lie `plus` above the value, the value may lie that far below it.
            if relative.any() and is_symmetric:
                factors.append(Normalisation(source, factor=1 + relative[0]))
            elif relative.any():
                up, down = 1 / (1 + relative[::-1]) - 1
                factors.append(Normalisation(source, up=up, down=down))
            if absolute.any() or not relative.any():
                sides = (
                    {"shifts": absolute[0]}
                    if _is_symmetric(absolute)
                    else {"up": -absolute[1], "down": -absolute[0]}
                )
                shifts.append(Offset(source, **sides))
        return apply("add", apply("multiply", *factors), *shifts)

    def _labels(self, labels: Any) -> list[str]:
        is_one = isinstance(labels, str) or not np.iterable(labels)
        labels = [labels] if is_one else list(labels)
        for label in labels:
            if not isinstance(label, str) or label not in self.sources:
                raise SpecError(
                    f"the table has no error {brief(label)}; it has {brief(list(self.sources))}"
                )
        return labels

    def _require_every_spelling(self, labels: Collection[str]) -> None:
        """If "Lumi" stands for "lumi" in some rows, they would be left out of the source."""
        spelt = {_spelling(label): label for label in labels}
        for other in self.sources:
            label = None if other in labels else spelt.get(_spelling(other))
            if label and not np.any(self._sides(label).any(0) & self._sides(other).any(0)):
                raise SpecError(
                    f"some rows have the error {label!r} and others {other!r}; name both, "
                    "and join them with shared= if they are one source"
                )

    def _in_quadrature(self, squares: Squares, without: Collection[str]) -> Array:
        """The upward and the downward errors of all labels but some."""
        kept = (square for label, square in squares.items() if label not in without)
        return np.sqrt(sum(kept, np.zeros((2, len(self)))))

    def _errors(self, name: str, sides: Array) -> Any:
        if len(bare := np.flatnonzero(~sides.any(0))):
            raise SpecError(
                f"{name!r}: row {bare[0]} has no uncorrelated error; leave a label out of "
                "correlated=, give a covariance, or drop the row with table[rows]"
            )
        plus, minus = np.where(sides > 0, sides, _NO_ERROR * sides[::-1])
        return plus if np.array_equal(plus, minus) else Asymmetric(plus, minus)

    def _covariance(self, given: Any, covers: Any) -> Array:
        matrix = given.matrix(self) if isinstance(given, Table) else _as_covariance(given)
        if matrix.shape != (len(self), len(self)):
            raise SpecError(f"the table has {len(self)} rows, but the covariance is {matrix.shape}")
        if len(self) > 1 and set(np.diag(matrix)) in ({1}, {100}):
            # An array may have such variances in earnest, if the table or the call bears them out.
            sizes = [self._squares(label) for label in self.sources]
            is_meant = covers is not None or not sizes
            is_meant |= any(np.allclose(s, matrix[0, 0]) for s in [*sizes, sum(sizes)])
            if isinstance(given, Table) or not is_meant:
                raise SpecError(
                    f"the covariance has {matrix[0, 0]:g} all along its diagonal, like a "
                    "correlation matrix. If it is one, scale covariance.matrix(table) by the "
                    "errors; if not, pass that array, and say which errors it holds with covers="
                )
        return matrix


def _as_covariance(given: Any) -> Array:
    reading = read(given, "covariance")
    rows, columns = padded(reading.axes, 2)[-2:]
    meet({"the covariance, by rows,": (rows,), "by columns it": (columns,)})
    matrix = reading.plain("covariance")
    require(np.isfinite(matrix), matrix, "covariance", "it must be finite")
    return matrix


def _with_parts(labels: Collection[str], parts: Mapping[str, list[str]]) -> set[str]:
    return {*labels, *(part for label in labels for part in parts.get(label, ()))}
