"""The data of an observation on their way in, with their units and labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Reading, check_name, read
from bayesinf.spec.axes import Axes, Axis, fitted, labelled, meet, of_table
from bayesinf.spec.component import Component, component, holds_numbers, is_built_in, is_operand
from bayesinf.spec.expressions.expression import Constant, Expression, as_expression
from bayesinf.spec.units import Unit


@component
class Data(Component):
    """Named data, and the arguments that go with them."""

    name: str
    labels: Sequence[str] | None = field(default=None, kw_only=True)

    #: The field that holds the data. In a user's class it is the first, unless it says otherwise.
    data_field: ClassVar[str]
    #: Whether the order of the points means something.
    is_ordered: ClassVar[bool] = True
    #: The fields that keep the unit that they come with.
    with_units: ClassVar[tuple[str, ...]] = ()
    #: The fields that are errors, each with the field into whose unit it is converted.
    spreads: ClassVar[Mapping[str, str]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        own = [item.name for item in fields(cls) if item.name not in ("name", "labels")]
        if own and not is_built_in(cls) and not hasattr(cls, "data_field"):
            cls.data_field = own[0]

    def __post_init__(self) -> None:
        check_name(self.name, type(self).__name__)
        if not is_built_in(type(self)):
            self._store_own_data()
        if self.labels is not None:
            self._note_axes("labels", of_table(self.labels))
            self._set(labels=tuple(map(str, np.ravel(np.array(self.labels, dtype=object)))))
        super().__post_init__()
        vars(self).pop("_dimensionless_units", None)
        self._set(axes=fitted(self.axes, self.data.shape) if self.is_ordered else ())
        if axis := self._named_axis:
            if self.labels is None:
                self._set(labels=tuple(axis.keys.tolist()))
            given = replace(labelled(self.labels), moved=True)
            meet({self.data_field: (axis,), "labels=": (given,)}, self._what(""))

    def _store_own_data(self) -> None:
        item = self.__dataclass_fields__.get(getattr(self, "data_field", ""))
        if item is None or (is_operand(item) and type(self).data is Data.data):
            raise SpecError(
                f"{type(self).__name__} must declare its data as its first field, "
                "as in `observed: np.ndarray`"
            )
        if not is_operand(item):
            self._store_arrays(item.name)

    @property
    def _named_axis(self) -> Axis | None:
        """The axis of a list of points that came with names, which then are their labels."""
        axis = self.axes[0] if len(self.axes) == 1 else None
        return axis if axis and axis.is_text else None

    def _what(self, argument: str) -> str:
        return f"{type(self).__name__} {self.name!r}: {argument}"

    def _store_arrays(self, *names: str) -> None:
        check_name(self.name, type(self).__name__)
        given = [n for n in names if getattr(self, n) is not None or n == self.data_field]
        super()._store_arrays(*given)

    def _stored(self, store: Callable[[str], None], name: str, given: Any) -> Any:
        """A part of an argument in the form that it would have as a field of its own."""
        self._set(**{name: given})
        store(name)
        return vars(self).pop(name)

    def _numbers(self, name: str, reading: Reading) -> Any:
        what = self._what(name)
        if name == "x":
            reading.require_no_histogram(what, "Give its .axes[0].centers")
        if name in self.spreads:
            self._require_own_unit(name, reading.unit is not None or not reading.values.any())
            return reading.to(self.units.get(self.spreads[name]), what, spread=True)
        if name in self.with_units and reading.unit:
            if reading.unit.dimension:
                self._set(units={**self.units, name: reading.unit})
                return reading.values
            vars(self).setdefault("_dimensionless_units", {})[name] = reading.unit
        return reading.plain(what)

    def _require_own_unit(self, name: str, has_one: bool) -> None:
        """Beside 5 %, which becomes 0.05, a plain error of 0.1 could mean two things."""
        if not has_one and (
            unit := vars(self).get("_dimensionless_units", {}).get(self.spreads[name])
        ):
            raise SpecError(
                f"{self._what(self.spreads[name])} is in {unit}, which becomes a plain number, "
                f"but {name} has no unit. Give both in {unit}, or both as plain numbers"
            )

    @property
    def unit(self) -> Unit | None:
        """The unit that the data came with."""
        return self.units.get(self.data_field)

    def as_data(self, given: Any, what: str) -> Array:
        """Values like the data, in their unit."""
        return read(given, what).to(self.unit, what)

    def _in_own_unit(self, name: str, given: Any, what: str) -> Expression:
        """New values for a field, such as the x of a prediction, in the unit of that field."""
        if holds_numbers(given):
            return Constant(read(given, what).to(self.units.get(name), what))
        return as_expression(given, what).with_axes(())

    def check(self) -> None:
        if self.labels is not None and len(self.labels) != self.data.size:
            raise SpecError(
                f"{self._what('labels')} has {len(self.labels)} entries for {self.data.size} points"
            )
        rule = "it must be a finite number; leave the point out if it was not measured"
        self._require(self.data_field, self.data, np.isfinite(self.data), rule)
        super().check()

    def _require_shape(self, **others: Any) -> None:
        """Each of the others must be one value, or one for each point."""
        shape = self.data.shape
        for name, other in others.items():
            own = () if other is None else other.shape
            pairs = zip(reversed(own), reversed(shape or (1,)), strict=False)
            lone = own == (1,) and self.data.size > 1
            if lone or len(own) > max(len(shape), 1) or any(a not in (1, b) for a, b in pairs):
                first = min(np.prod(own, dtype=int), self.data.size)
                raise SpecError(
                    f"{self._what(self.data_field)} has shape {shape} but {name} has shape "
                    f"{own}, so the lengths differ and index {first} has no partner"
                )

    @property
    def data(self) -> Array:
        return getattr(self, self.data_field)

    def with_data(self, data: Any) -> Self:
        """A copy with new data, or with a dict of new arguments."""
        changes = dict(data) if isinstance(data, Mapping) else {self.data_field: data}
        if unknown := set(changes) - set(self.arguments):
            raise SpecError(f"{self._what('it')} has no argument {unknown.pop()!r}")
        return replace(self, **self._with_notes(changes))

    def _with_notes(self, changes: dict[str, Any]) -> dict[str, Any]:
        """New arguments, with the old units and labels put back on for the constructor to check."""
        noted = dict(changes)
        for name in filter(self.arguments.__contains__, self.with_units):
            if (given := changes.get(name, getattr(self, name))) is not None:
                noted[name] = self._with_unit(name, given)
        if self.axes and isinstance(getattr(self, self.data_field), np.ndarray):
            given = noted.get(self.data_field, self.data)
            reading = read(given, self._what(self.data_field))
            axes = self._axes_beside(reading, changes)
            noted[self.data_field] = replace(reading, axes=fitted(axes, reading.values.shape))
            if (axis := self._named_axis) and self.labels == tuple(axis.keys.tolist()):
                noted.setdefault("labels", None)
        return noted

    def _with_unit(self, name: str, given: Any) -> Reading:
        reading, unit = read(given, what := self._what(name)), self.units.get(name)
        if unit or not (reading.unit and reading.unit.dimension):
            return replace(reading, values=reading.to(unit, what), unit=unit)
        return reading

    def _axes_beside(self, new: Reading, changes: Mapping[str, Any]) -> Axes:
        """The old labels bind new data for as long as anything given point by point stays."""
        if any(self._is_per_point(name) for name in self.arguments.keys() - changes.keys()):
            sides = {f"the new {self.data_field}": new.axes, "the model": self.axes}
            return meet(sides, self._what(""))
        return new.axes or (self.axes if len(changes) == 1 else ())

    def _is_per_point(self, name: str) -> bool:
        value = getattr(self, name)
        parts = value.expressions if isinstance(value, Component) else (value,)
        return any(getattr(part, "ndim", 0) for part in parts)
