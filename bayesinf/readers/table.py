"""A published table of values and labelled errors, and the observation that it stands for."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, as_array, frozen
from bayesinf.spec.error_models import Asymmetric, Covariance
from bayesinf.spec.expression import Operand, apply, as_expression
from bayesinf.spec.observations.measurements import Measurements
from bayesinf.spec.systematics import Normalisation, Offset

# A covariance covers some errors if its sigmas match theirs to this, in the rms of the logarithm.
_MATCH = 0.12


class Source(NamedTuple):
    """The signed changes of each value, for the variation "plus" (row 0) and "minus" (row 1)."""

    absolute: Array
    relative: Array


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
    keys: tuple[Any, ...]

    def __post_init__(self) -> None:
        for array in self.x, self.low, self.high, self.values:
            frozen(array)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"Table({self.name!r}, {len(self)} rows, errors {list(self.sources)})"

    def __getitem__(self, rows: Any) -> "Table":
        kept = np.atleast_1d(np.arange(len(self))[rows])
        arrays = {key: getattr(self, key)[kept] for key in ("x", "low", "high", "values")}
        sources = {
            k: Source(s.absolute[:, kept], s.relative[:, kept]) for k, s in self.sources.items()
        }
        return replace(self, **arrays, sources=sources, keys=tuple(self.keys[i] for i in kept))

    def dropna(self) -> "Table":
        """The table without the rows whose value is missing."""
        return self[~np.isnan(self.values)]

    def _sides(self, label: str) -> Array:
        source = self.sources[label]
        return source.absolute + source.relative * np.abs(np.nan_to_num(self.values))

    @property
    def errors(self) -> dict[str, Array]:
        """By label, in absolute terms: one row if symmetric, else plus and signed minus."""
        sides = {label: self._sides(label) for label in self.sources}
        blank = np.where(np.isnan(self.values), np.nan, 0)
        return {k: (s[0] if _is_symmetric(s) else s) + blank for k, s in sides.items()}

    def _in_quadrature(self, labels: Collection[str]) -> tuple[Array, Array]:
        """The upward and the downward errors of some labels together."""
        sides = np.array([self._sides(label) for label in labels]).reshape(-1, 2, len(self))
        upward, downward = sides.max(1, initial=0), sides.min(1, initial=0)
        return np.linalg.norm(upward, axis=0), np.linalg.norm(downward, axis=0)

    def matrix(self, like: "Table | None" = None) -> Array:
        """A covariance table as its matrix, in the order of its own bins or of those of `like`."""
        half, odd = divmod(len(self.keys[0]), 2)
        if odd or not half:
            raise SpecError(
                "a covariance table needs the bins of both its axes as independent variables"
            )
        bins = list(dict.fromkeys(key[i : i + half] for i in (0, half) for key in self.keys))
        if len(bins) ** 2 > 2 * len(self):
            raise SpecError(f"a covariance of {len(bins)} bins cannot be in {len(self)} rows")
        place, matrix = {key: i for i, key in enumerate(bins)}, np.full((len(bins),) * 2, np.nan)
        for row, (key, value) in enumerate(zip(self.keys, self.values, strict=True)):
            cell = place[key[:half]], place[key[half:]]
            if not np.isnan(matrix[cell]):
                raise SpecError(f"row {row} of the covariance table repeats the bins {key}")
            matrix[cell] = value
        matrix = np.where(np.isnan(matrix), matrix.T, matrix)
        if like is None:
            return matrix
        if all(key in place for key in like.keys):
            order = [place[key] for key in like.keys]
        elif (
            len(bins) == len(like) and all(isinstance(key[0], float) for key in bins) and half == 1
        ):
            order = np.argsort([key[0] for key in bins]).tolist()  # The bins are merely numbered.
            if np.diff(np.sort([key[0] for key in bins])).tolist() != [1] * (len(bins) - 1):
                raise SpecError("the bins of the covariance table are not those of the values")
        else:
            row = next(i for i, key in enumerate(like.keys) if key not in place)
            raise SpecError(f"the covariance table has no bin {like.keys[row]}, that of row {row}")
        return matrix[np.ix_(order, order)]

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
        if len(missing := np.flatnonzero(np.isnan(self.values))):
            raise SpecError(
                f"{name!r}: the value in row {missing[0]} is missing; use table.dropna()"
            )
        named = {label: f"{name}.{label}" for label in self._labels(correlated)} | dict(
            shared or {}
        )
        self._labels(named)
        expected = as_expression(expected, f"{name!r}: expected")
        if expected.shape not in ((), (len(self),)):
            raise SpecError(
                f"{name!r} has {len(self)} rows, but expected has shape {expected.shape}"
            )
        factors, shifts = [expected], []
        for label, source in named.items():
            absolute, relative = self.sources[label]
            # If the truth may lie `plus` above the value, the value may lie that far below it.
            if relative.any() and _is_symmetric(relative):
                factors.append(Normalisation(source, factor=1 + relative[0]))
            elif relative.any():
                up, down = 1 / (1 + np.maximum(relative[::-1], -0.99)) - 1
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
        labels = [labels] if isinstance(labels, str) else list(labels)
        for label in labels:
            if label not in self.sources:
                raise SpecError(f"the table has no error {label!r}; it has {list(self.sources)}")
        return labels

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
        held = self._covered(np.diag(matrix)) if covers is None else self._labels(covers)
        if twice := set(held) & set(correlated):
            raise SpecError(
                f"the covariance already holds {twice.pop()!r}, which would count twice"
            )
        rest = [label for label in self.sources if label not in held and label not in correlated]
        return Covariance(matrix + np.diag(np.mean(self._in_quadrature(rest), axis=0) ** 2))

    def _covered(self, variances: Array) -> list[str]:
        """Which errors a covariance holds: all of them, one, or all but one."""
        labels = list(self.sources)
        singles = [[label] for label in labels]
        groups = [
            labels,
            *singles,
            *([other for other in labels if other != label] for label in labels),
        ]

        def mismatch(group: list[str]) -> float:
            with np.errstate(all="ignore"):
                ratios = np.mean(self._in_quadrature(group), axis=0) / np.sqrt(variances)
                return float(np.nan_to_num(np.sqrt(np.mean(np.log(ratios) ** 2)), nan=np.inf))

        best = min(groups, key=mismatch)
        if labels and mismatch(best) > _MATCH:
            raise SpecError(
                f"the diagonal of the covariance matches no sum of the errors {labels}. Say which "
                "it holds with covers=. If it is a correlation matrix, scale table.matrix() first"
            )
        return best
