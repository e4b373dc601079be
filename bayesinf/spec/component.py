"""What distributions, error models and observations share: they are frozen bags of expressions."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field, fields
from functools import cached_property
from hashlib import sha256
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import require
from bayesinf.spec.expressions.expression import Constant, Expression, Operand, as_expression
from bayesinf.spec.expressions.graph import names, substitute, walk
from bayesinf.spec.expressions.printing import numbers


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def component[T](cls: type[T]) -> type[T]:
    return dataclass(frozen=True, eq=False, repr=False, init="__init__" not in vars(cls))(cls)


class Component:
    """A frozen dataclass whose fields of type `Operand` are held as expressions."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __post_init__(self) -> None:
        for item in fields(self):
            value = getattr(self, item.name)
            if item.type is Operand and not isinstance(value, Component):
                if value is None and isinstance(item.default, float):
                    value = item.default
                if value is not None or item.default is not None:
                    self._set(**{item.name: as_expression(value, self._what(item.name))})
        self._check()

    def _set(self, **attributes: Any) -> None:
        for name, value in attributes.items():
            object.__setattr__(self, name, value)

    def _what(self, argument: str) -> str:
        return f"{type(self).__name__}: {argument}"

    def _check(self) -> None:
        """Raise a SpecError for arguments that make no sense. Runs again after each change."""
        for name, value in self.arguments.items():
            if isinstance(value, Expression):
                for node in walk(value):
                    if isinstance(node, Constant):
                        what = name if node is value else f"a number in {name}"
                        self._require(what, node, ~np.isnan(node.value), "it must be given")

    def _require(self, name: str, values: Any, valid: Any, rule: str) -> None:
        require(valid, np.asarray(values), self._what(name), rule, getattr(self, "labels", None))

    def _require_numbers(self, rule: str, test: Callable[[Any], Any], *names: str) -> None:
        """Check those of the named arguments that are numbers; parameters meet a wall instead."""
        for name in names:
            if isinstance(value := getattr(self, name), Constant):
                self._require(name, value, test(value.value), rule)

    def _require_positive(self, *names: str) -> None:
        self._require_numbers(
            "it must be positive and finite", lambda v: (v > 0) & np.isfinite(v), *names
        )

    def _require_finite(self, *names: str) -> None:
        self._require_numbers("it must be finite", np.isfinite, *names)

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
    def expressions(self) -> tuple[Expression, ...]:
        found: list[Expression] = []
        for value in self.arguments.values():
            for part in value if isinstance(value, tuple) else (value,):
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
        new = copy(self)
        vars(new).clear()
        new._set(**self.arguments | changes)
        new._check()
        return new

    @cached_property
    def digest(self) -> bytes:
        digest = sha256(type(self).__name__.encode())
        for value in self.arguments.values():
            for part in value if isinstance(value, tuple) else (value,):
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
