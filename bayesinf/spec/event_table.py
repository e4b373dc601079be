"""Events with named columns."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Reading, read
from bayesinf.spec.axes import meet
from bayesinf.spec.component import Component, component


@component
class EventTable(Component, Mapping[str, Array]):
    """A read-only dict of columns of one length."""

    names: tuple[str, ...]
    arrays: tuple[Array, ...]

    @classmethod
    def of(cls, columns: Mapping[str, Array]) -> Self:
        return cls(tuple(columns), tuple(columns.values()))

    def map(self, change: Callable[..., Any]) -> Self:
        return self

    def __getitem__(self, name: str) -> Array:
        return dict(zip(self.names, self.arrays, strict=True))[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<{len(self.arrays[0])} events>"


def column_names(table: Any) -> list[Any] | None:
    """Those of a dict, a DataFrame, or a table or record array; None for anything else."""
    if isinstance(table, Mapping):
        return list(table)
    if names := getattr(getattr(table, "dtype", None), "names", None):
        return list(names)
    return list(table.columns) if hasattr(type(table), "columns") else None


def read_columns(table: Any, wanted: Iterable[str], what: str) -> dict[str, Reading]:
    """The wanted columns of a table, in its own order. The others may hold anything."""
    if (present := column_names(table)) is None:
        raise SpecError(f"{what} must be a dict or a DataFrame of the columns {listed(wanted)}")
    wanted = list(wanted)
    for name in wanted:
        if name not in present:
            raise SpecError(f"{what} has no column {name!r}; it has {listed(present)}")
    found = {name: read(table[name], f"{what}[{name!r}]") for name in present if name in wanted}
    for name, reading in found.items():
        reading.require_no_histogram(f"{what}[{name!r}]", "Give one value for each event")
    meet({f"column {name!r}": reading.axes for name, reading in found.items()}, f"{what}: ")
    return found


def require_lists(columns: Mapping[str, Array], what: str) -> None:
    shapes = {name: values.shape for name, values in columns.items()}
    if len(set(shapes.values())) > 1 or any(len(shape) != 1 for shape in shapes.values()):
        found = ", ".join(f"{name!r} has shape {shape}" for name, shape in shapes.items())
        raise SpecError(f"{what} must hold lists of one length, but {found}")


def listed(names: Iterable[Any]) -> str:
    return ", ".join(map(repr, names)) or "none"
