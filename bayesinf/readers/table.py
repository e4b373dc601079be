"""A published table of values and labelled errors, and the observation that it stands for."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.readers.documents import brief
from bayesinf.spec.arrays import Array, as_array, frozen
from bayesinf.spec.error_models import Asymmetric, Covariance
from bayesinf.spec.expressions.expression import Operand, apply, as_expression
from bayesinf.spec.observations.measurements import Measurements
from bayesinf.spec.systematics import Normalisation, Offset

# A covariance covers some errors if its sigmas match theirs to this, in the rms of the logarithm.
_MATCH = 0.12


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
        x: The independent variable, or the middle of its bin. With several, one a column.
        low: The lower edges of the bins, or NaN.
        high: Their upper edges.
        values: The measured values, with NaN for a missing one.
    """

    name: str
    units: str
    x: Array
    low: Array
    high: Array
    values: Array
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
        return f"Table({self.name!r}, {len(self)} rows, errors {list(self.sources)})"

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
        return replace(self, **arrays, sources=sources)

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

    def _squares(self, labels: Collection[str]) -> Array:
        """The squares of the upward and the downward error, of shape (labels, 2, rows)."""
        sides = np.array([self._sides(label) for label in labels]).reshape(-1, 2, len(self))
        return np.stack([sides.max(1, initial=0), sides.min(1, initial=0)], axis=1) ** 2

    def _in_quadrature(self, labels: Collection[str]) -> Array:
        """The upward and the downward errors of some labels together."""
        return np.sqrt(self._squares(labels).sum(0))

    def matrix(self, like: "Table | None" = None) -> Array:
        """A covariance table as its matrix, in the order of its own bins or of those of `like`."""
        half, odd = divmod(len(self.bins[0]), 2)
        if odd or not half:
            raise SpecError(
                "a covariance table needs the bins of both its axes as independent variables"
            )
        keys = self.keys
        bins = list(dict.fromkeys(key[i : i + half] for i in (0, half) for key in keys))
        if not bins or len(bins) ** 2 > 2 * len(self):
            raise SpecError(f"a covariance of {len(bins)} bins cannot be in {len(self)} rows")
        place, matrix = {key: i for i, key in enumerate(bins)}, np.full((len(bins),) * 2, np.nan)
        for row, (key, value) in enumerate(zip(keys, self.values, strict=True)):
            cell = place[key[:half]], place[key[half:]]
            if not np.isnan(matrix[cell]):
                raise SpecError(f"row {row} of the covariance table repeats the bins {brief(key)}")
            matrix[cell] = value
        order = list(range(len(bins))) if like is None else like._places(bins)
        matrix = np.where(np.isnan(matrix), matrix.T, matrix)[np.ix_(order, order)]
        if len(gaps := np.argwhere(np.isnan(matrix))):
            a, b = (brief(bins[order[i]]) for i in gaps[0])
            raise SpecError(f"the covariance table has no value for the bins {a} and {b}")
        return matrix

    def _places(self, bins: list[Any]) -> list[int]:
        """Where each row stands among a covariance's bins: by its edges, its x or its number."""
        place = {key: i for i, key in enumerate(bins)}
        numbers = sorted(key[0] for key in bins if len(key) == 1 and isinstance(key[0], float))
        is_numbered = len(numbers) == len(bins) and numbers[0].is_integer()
        is_numbered = is_numbered and bool(np.all(np.diff(numbers) == 1))
        # A few rows' x may happen to be bin numbers, so the whole table decides.
        if is_numbered and len(bins) == len(self.bins) and place.keys() != set(self.bins):
            return [place[(numbers[row],)] for row in self.rows]
        centres = [tuple(float(f"{v:.12g}") for v in np.atleast_1d(x)) for x in self.x]
        for keys in self.keys, centres:
            if all(key in place for key in keys):
                if len(set(keys)) < len(keys):
                    raise SpecError("two rows have the same bin, so a covariance cannot part them")
                return [place[key] for key in keys]
        if is_numbered and len(bins) == len(self):
            return [place[(numbers[rank],)] for rank in np.argsort(np.argsort(self.rows))]
        row, key = next((i, key) for i, key in enumerate(self.keys) if key not in place)
        raise SpecError(f"the covariance table has no bin {brief(key)}, that of row {row}")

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
            covers: The labels whose errors the covariance already holds. By default they are
                found by matching its diagonal, and the others are added to it.
        """
        if not len(self):
            raise SpecError(f"{name!r}: the table has no rows left")
        if not isinstance(shared, Mapping | None):
            raise SpecError(f"shared must map labels to names of sources, not be {brief(shared)}")
        if len(missing := np.flatnonzero(np.isnan(self.values))):
            raise SpecError(
                f"{name!r}: the value in row {missing[0]} is missing; use table.dropna()"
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
        rest = [label for label in self.sources if label not in named]
        errors = (
            self._errors(name, rest)
            if covariance is None
            else self._covariance(covariance, named, covers)
        )
        return Measurements(
            name,
            self.values,
            errors=errors,
            expected=apply("add", apply("multiply", *factors), *shifts),
        )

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

    def _errors(self, name: str, labels: list[str]) -> Any:
        plus, minus = self._in_quadrature(labels)
        if len(bare := np.flatnonzero((plus == 0) | (minus == 0))):
            raise SpecError(
                f"{name!r}: row {bare[0]} has no uncorrelated error on one side or both; leave a "
                "label out of correlated=, give a covariance, or drop the row with table[rows]"
            )
        return plus if np.array_equal(plus, minus) else Asymmetric(plus, minus)

    def _covariance(self, given: Any, correlated: Collection[str], covers: Any) -> Covariance:
        matrix = given.matrix(self) if isinstance(given, Table) else as_array(given, "covariance")
        if matrix.shape != (len(self), len(self)):
            raise SpecError(f"the table has {len(self)} rows, but the covariance is {matrix.shape}")
        if isinstance(given, Table) and len(self) > 1 and set(np.diag(matrix)) in ({1}, {100}):
            raise SpecError(
                f"the covariance has {matrix[0, 0]:g} all along its diagonal, like a correlation "
                "matrix. Pass covariance.matrix(table) instead, scaled by the errors if it is one"
            )
        held = set(self._covered(np.diag(matrix)) if covers is None else self._labels(covers))
        if twice := held & set(correlated):
            raise SpecError(f"the covariance already holds {min(twice)!r}, which would count twice")
        rest = [label for label in self.sources if label not in held and label not in correlated]
        return Covariance(matrix + np.diag(np.mean(self._in_quadrature(rest), axis=0) ** 2))

    def _covered(self, variances: Array) -> list[str]:
        """Which errors a covariance holds: all of them, one, or all but one."""
        labels = list(self.sources)
        if not labels:
            return []
        squares = self._squares(labels)
        total = squares.sum(0, keepdims=True)
        with np.errstate(all="ignore"):
            sigmas = np.sqrt(np.concatenate([total, squares, total - squares])).mean(1)
            mismatch = np.sqrt(np.mean(np.log(sigmas / np.sqrt(variances)) ** 2, axis=1))
        best = int(np.argmin(np.nan_to_num(mismatch, nan=np.inf)))
        if not mismatch[best] <= _MATCH:
            raise SpecError(
                f"the diagonal of the covariance matches no sum of the errors {brief(labels)}. Say "
                "which it holds with covers=. If it is a correlation matrix, scale table.matrix() "
                "first"
            )
        if not best:
            return labels
        all_but, i = divmod(best - 1, len(labels))
        return labels[:i] + labels[i + 1 :] if all_but else [labels[i]]
