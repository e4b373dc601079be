"""What distributions, error models and observations share: frozen fields of expressions."""

import re
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import Field, FrozenInstanceError, dataclass, field, fields
from functools import cached_property
from hashlib import sha256
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Self, dataclass_transform

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Random, Reading, Shape, as_array, read, require
from bayesinf.spec.axes import Axes, meet, padded
from bayesinf.spec.expressions.columns import is_column, misplaced
from bayesinf.spec.expressions.expression import (
    Constant,
    Expression,
    as_expression,
    as_number,
    holds_expression,
    placeholder,
)
from bayesinf.spec.expressions.graph import names, substitute, walk
from bayesinf.spec.expressions.printing import numbers
from bayesinf.spec.expressions.protocols import Traced
from bayesinf.spec.units import Unit, split

_OPERAND = re.compile(r"[\w.]*\b(Operand|Expression)( \| None)?")
#: The metadata of a field that older saved fits lack. They load with its default.
ADDED = MappingProxyType({"added": True})
_PLAIN = (str, int, float, type(None))


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def component[T](cls: type[T]) -> type[T]:
    if "__dataclass_fields__" in vars(cls):
        return cls
    return dataclass(frozen=True, eq=False, repr=False, init="__init__" not in vars(cls))(cls)


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("bayesinf.")


def name_of(kind: type) -> str:
    """The name that saved fits and digests know a class by. That of a user's has its module."""
    return kind.__name__ if is_built_in(kind) else f"{kind.__module__}:{kind.__qualname__}"


def _parts(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def is_operand(item: Field[Any]) -> bool:
    # An annotation is text under `from __future__ import annotations`, so all are read as text.
    return _OPERAND.fullmatch(getattr(item.type, "__name__", None) or str(item.type)) is not None


def holds_numbers(value: Any) -> bool:
    """Whether it can be read as an array, with no expression in it."""
    return not isinstance(split(value)[0], Traced) and not holds_expression(value)


class Component:
    """A frozen dataclass whose fields of type `Operand` or `Expression` are held as expressions.

    A subclass from outside bayesinf needs no decorator: its annotations become its fields.

    Attributes:
        axes: The labels or bin edges that its arguments share.
        units: The unit of each field that kept one.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    #: The fields that are matrices, whose rows and columns both run over the points.
    square: ClassVar[tuple[str, ...]] = ()
    #: Whether `bi.Column` may stand in its arguments.
    takes_columns: ClassVar[bool] = False
    #: The attributes that only describe it. Copies keep them, and the digest leaves them out.
    notes: ClassVar[tuple[str, ...]] = ("axes", "units")

    if TYPE_CHECKING:
        axes: Axes
        units: Mapping[str, Unit]
    else:
        axes, units = (), MappingProxyType({})

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not is_built_in(cls):
            component(cls)
            # A user may add @dataclass as well. It refuses a class that has its own __setattr__,
            # and would replace an __eq__ or a __repr__ that the class only inherits.
            del cls.__setattr__, cls.__delattr__
            for name in ("__eq__", "__hash__", "__repr__"):
                setattr(cls, name, getattr(cls, name))

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(
            f"a {type(self).__name__} cannot be changed. A subclass declares each of its "
            f"arguments as a field, as in `{name}: bi.Expression`, and needs no __init__"
        )

    def __post_init__(self) -> None:
        is_foreign = not is_built_in(type(self))
        for item in fields(self):
            if is_foreign and not is_operand(item):
                self._store_anything(item.name)
            elif is_operand(item):
                if getattr(self, item.name) is None and isinstance(item.default, float):
                    self._set(**{item.name: item.default})
                if getattr(self, item.name) is not None or item.default is not None:
                    self._store_expression(item.name)
        if axes := meet(vars(self).pop("_axes_by_field", {}), self._what("")):
            self._set(axes=axes)
        self.check()
        if is_foreign:
            self._formula()

    def _formula(self) -> Expression:
        """The log density of a user's class, checked. It tells one definition from another."""
        raise NotImplementedError

    def _elementwise(
        self, hook: Callable[[Expression], Any], shape: Shape, ndim: int
    ) -> Expression:
        """A log density at stand-ins of this shape, whose last `ndim` axes make one value."""
        what, wanted = self._what("log_density"), shape[: len(shape) - ndim]
        found = as_expression(hook(placeholder(" x", shape)), f"the value of {what}")
        if found.shape != wanted:
            raise SpecError(
                f"{what} must give the shape {wanted} for values of shape {shape}, and not "
                f"{found.shape}. Leave out any sum over them; if it is level, add 0 * x"
            )
        return found

    def _undefined(self, hook: str, need: str) -> SpecError:
        return SpecError(f"{type(self).__name__} does not define `{hook}`, which {need}")

    def _sampled(self: Any, rng: Random, shape: Shape) -> Array:
        """What the hook `sample` gives. One number in place of many would be shared by all."""
        found = as_array(self.sample(rng, shape), self._what("the value of sample"))
        if found.shape != shape:
            raise SpecError(
                f"{self._what('sample')} must give the shape {shape}, not {found.shape}"
            )
        return found

    def _overrides(self, base: type, hook: str) -> bool:
        return getattr(type(self), hook) is not getattr(base, hook)

    def _store_anything(self, name: str) -> None:
        """Put a field of a user's class into a form that can be compared and saved."""
        value = getattr(self, name)
        if isinstance(value, Component):
            if value.units:
                raise SpecError(f"{self._what(name)} has units; give it plain numbers")
            self._note_axes(name, value.axes)
        elif not holds_numbers(value):
            self._store_expression(name)
        elif isinstance(value, np.generic):
            self._set(**{name: value.item()})
        elif not all(isinstance(part, _PLAIN) for part in _parts(value)):
            self._store_arrays(name)

    def _store_arrays(self, *names: str) -> None:
        """Turn what was given for these fields into read-only arrays."""
        for name in names:
            reading = read(getattr(self, name), self._what(name))
            self._note_axes(name, reading.axes)
            self._set(**{name: self._numbers(name, reading)})

    def _store_expression(self, name: str) -> None:
        value = getattr(self, name)
        if not isinstance(value, Expression) and holds_numbers(value):
            self._store_arrays(name)
            value = getattr(self, name)
        value = as_expression(value, self._what(name))
        self._note_axes(name, value.axes)
        self._set(**{name: as_number(value.with_axes(()))})

    def _numbers(self, name: str, reading: Reading) -> Any:
        """What is stored of a field's reading. This is where a kind of component honours units."""
        return reading.plain(self._what(name))

    def _note_axes(self, name: str, axes: Axes) -> None:
        """Keep a field's labels until `__post_init__` compares those of all the fields."""
        if axes and name in self.square:
            rows, columns = padded(axes, 2)[-2:]
            sides = {f"{name}, by rows,": (rows,), f"{name}, by columns,": (columns,)}
            axes = meet(sides, self._what(""))
        if axes:
            vars(self).setdefault("_axes_by_field", {})[name] = axes

    def _set(self, **attributes: Any) -> None:
        for name, value in attributes.items():
            object.__setattr__(self, name, value)

    def _what(self, argument: str) -> str:
        return f"{type(self).__name__}: {argument}"

    def check(self) -> None:
        """Raise a SpecError for arguments that make no sense. Runs again after each change."""
        for name, value in self.arguments.items():
            if isinstance(value, Expression):
                for node in walk(value):
                    if isinstance(node, Constant):
                        what = name if node is value else f"a number in {name}"
                        self._require(what, node, ~np.isnan(node.value), "it must be given")
                    elif is_column(node) and not self.takes_columns:
                        raise misplaced(self._what(name), node)

    def _require(self, name: str, values: Any, valid: Any, rule: str) -> None:
        require(valid, np.asarray(values), self._what(name), rule, getattr(self, "labels", None))

    def require_numbers(self, rule: str, test: Callable[[Any], Any], *names: str) -> None:
        """Check the named arguments that are numbers. A parameter is kept in range by a `wall`."""
        for name in names:
            if isinstance(value := getattr(self, name), Constant):
                self._require(name, value, test(value.value), rule)

    def require_positive(self, *names: str) -> None:
        self.require_numbers(
            "it must be positive and finite", lambda v: (v > 0) & np.isfinite(v), *names
        )

    def require_finite(self, *names: str) -> None:
        self.require_numbers("it must be finite", np.isfinite, *names)

    def _common_shape(self, **shapes: tuple[int, ...]) -> tuple[int, ...]:
        try:
            return np.broadcast_shapes(*set(shapes.values()))
        except ValueError:
            listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items() if shape)
            raise SpecError(f"{self._what('the shapes')} do not match: {listed}") from None

    @property
    def arguments(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    @property
    def noted(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self.notes if name in vars(self)}

    @property
    def expressions(self) -> tuple[Expression, ...]:
        found: list[Expression] = []
        for value in self.arguments.values():
            for part in _parts(value):
                if isinstance(part, Expression):
                    found.append(part)
                elif isinstance(part, Component):
                    found += part.expressions
        return tuple(found)

    @property
    def is_numeric(self) -> bool:
        varying = [value for value in self.expressions if value.children or value.op == "parameter"]
        return not varying or all(node.op != "parameter" for node in walk(*varying))

    def map(self, change: Callable[[Expression], Expression]) -> Self:
        """A copy with each expression changed, in the order of `expressions`."""

        def changed(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(changed(part) for part in value)
            if isinstance(value, Component):
                return value.map(change)
            return change(value) if isinstance(value, Expression) else value

        return self.replace(**{name: changed(value) for name, value in self.arguments.items()})

    def evaluated(self, point: Mapping[str, Any]) -> Self:
        """A copy with numbers for arguments: their values at a point."""

        def value(argument: Expression) -> Expression:
            used = [name for name, node in names(argument).items() if node.op == "parameter"]
            return substitute(argument, {name: Constant(np.array(point[name])) for name in used})

        return self if self.is_numeric else self.map(value)

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some fields replaced by values in their stored form."""
        new = self._unchecked(**changes)
        new.check()
        return new

    def _unchecked(self, **changes: Any) -> Self:
        new = copy(self)
        vars(new).clear()
        new._set(**self.arguments | changes, **self.noted)
        return new

    @cached_property
    def digest(self) -> bytes:
        digest = sha256(name_of(type(self)).encode())
        if not is_built_in(type(self)):
            digest.update(self._formula().digest)
        for value in self.arguments.values():
            for part in _parts(value):
                part = Constant(part) if isinstance(part, np.ndarray) else part
                has_digest = isinstance(part, Expression | Component)
                digest.update(part.digest if has_digest else repr(part).encode())
        return digest.digest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Component) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        shown, by_name = [], False
        for item in sorted(fields(self), key=lambda item: item.kw_only is True):
            value = getattr(self, item.name)
            words = numbers(value) if isinstance(value, np.ndarray) else repr(value)
            default = item.default
            if words == (f"{default:.10g}" if isinstance(default, float) else repr(default)):
                by_name = True
            else:
                shown.append(f"{item.name}={words}" if by_name or item.kw_only else words)
        return f"{type(self).__name__}({', '.join(shown)})"
