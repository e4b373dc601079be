"""A model as plain data, and back. Reading imports and runs nothing that a record names."""

from collections.abc import Mapping
from dataclasses import Field, astuple, fields
from functools import cache
from importlib import import_module
from operator import attrgetter
from pkgutil import iter_modules
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec import distributions, observations
from bayesinf.spec.annotations import Annotations
from bayesinf.spec.arrays import MOST_ELEMENTS
from bayesinf.spec.axes import Axis
from bayesinf.spec.component import ADDED, Component, is_built_in, is_operand, name_of
from bayesinf.spec.expressions.cubature import Cubature
from bayesinf.spec.expressions.expression import Constant, Expression, placeholder, shape_of
from bayesinf.spec.expressions.external import functions_in
from bayesinf.spec.expressions.functions import Function, function_of
from bayesinf.spec.expressions.graph import postorder
from bayesinf.spec.expressions.quadrature import Integral
from bayesinf.spec.model import Model, assemble
from bayesinf.spec.parameter import Parameter
from bayesinf.spec.units import Unit

type Item = Expression | Component


class UnknownClass(SpecError):
    """A sound record names a user's class that is not defined here as it was then."""


@cache
def _import_built_ins() -> None:
    """The other classes of ours come with `Model`."""
    for package in distributions, observations:
        for module in iter_modules(package.__path__, f"{package.__name__}."):
            import_module(module.name)


def classes() -> dict[str, type[Component]]:
    """Every class of component that exists, by the name that records know it by.

    Of classes that share a name, as after a notebook's cell is run again, the last one counts.
    """
    _import_built_ins()
    found = postorder([Component], type.__subclasses__, id)
    concrete = [kind for kind in found if "__dataclass_fields__" in vars(kind)]
    return {name_of(kind): kind for kind in concrete}


def _parts(item: Item) -> list[Item]:
    if isinstance(item, Expression):
        return [item.prior] if isinstance(item, Parameter) else list(item.children)
    held = [value if isinstance(value, tuple) else (value,) for value in item.arguments.values()]
    return [part for parts in held for part in parts if isinstance(part, Expression | Component)]


def functions_of(model: Model) -> dict[str, Function]:
    """The outside functions by the names in a record. A second "f" is "f (2)"."""
    found: dict[str, Function] = {}
    for function in dict.fromkeys([*model.functions, *functions_in(*model.fixed.values())]):
        name, count = function.name, 1
        while name in found:
            name = f"{function.name} ({(count := count + 1)})"
        found[name] = function
    return found


def record_of(model: Model) -> dict[str, Any]:
    """Lists, dicts, text, numbers and arrays. An item refers to earlier ones as {"item": i}."""
    roots: list[Item] = [*model.observations.values(), *model.fixed.values()]
    items = postorder(roots, _parts, attrgetter("digest"))
    places = {item.digest: i for i, item in enumerate(items)}
    names = {function: name for name, function in functions_of(model).items()}

    def plain(value: Any) -> Any:
        if isinstance(value, tuple):
            return [plain(part) for part in value]
        return (
            {"item": places[value.digest]} if isinstance(value, Expression | Component) else value
        )

    def written(item: Item) -> list[Any]:
        if isinstance(item, Constant):
            return ["constant", item.value, item.static[0]]
        if isinstance(item, Parameter):
            return ["parameter", *plain((item.name, item.prior, item.shape, item.unit, item.label))]
        if isinstance(item, Expression):
            if item.op == "placeholder":
                return ["placeholder", item.static[0], item.shape]
            if item.op == "external":
                return ["external", names[item.static[0]], plain(item.children), *item.static[1:]]
            return ["operation", item.op, plain(item.children), item.static]
        kind = name_of(type(item))
        arguments = {key: plain(value) for key, value in item.arguments.items()}
        return ["component", kind, arguments, *([notes] if (notes := _written_notes(item)) else [])]

    return {
        "items": [written(item) for item in items],
        "observations": plain(tuple(model.observations.values())),
        "correlations": [[*pair, value] for pair, value in model.correlations.items()],
        "poi": model.poi,
        "fixed": [[name, plain(value)] for name, value in model.fixed.items()],
        "annotations": model.annotations.record(),
    }


def function_names(record: dict[str, Any]) -> list[str]:
    return list(dict.fromkeys(item[1] for item in record["items"] if item[0] == "external"))


def model_of(record: dict[str, Any], functions: Mapping[str, Function] | None = None) -> Model:
    """The model of a record. One that is malformed raises whatever it runs into."""
    items: list[Item] = []
    known = classes()

    def built(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(built(part) for part in value)
        return items[value["item"]] if isinstance(value, dict) else value

    for kind, *arguments in record["items"]:
        if kind == "component":
            name, given, *notes = arguments
            component = _component(_class(name, known), {k: built(v) for k, v in given.items()})
            component._set(**_read_notes(component, *notes) if notes else {})
            items.append(component)
        else:
            if kind == "external":
                arguments[0] = (functions or {}).get(arguments[0]) or function_of(str(arguments[0]))
            node = _EXPRESSIONS[kind](*built(arguments))
            if (
                not all(isinstance(n, int) for n in node.shape)
                or not 0 <= node.size <= MOST_ELEMENTS
            ):
                raise SpecError(f"an array has the shape {node.shape}")
            items.append(node)
    correlations = {(a, b): value for a, b, value in record["correlations"]}
    held, fixed = built(record["observations"]), dict(built(record["fixed"]))
    annotations = Annotations.of_record(record.get("annotations", []))
    return assemble(held, correlations, record["poi"], fixed, annotations)


def _written_notes(component: Component) -> dict[str, Any]:
    notes = {key: value for key, value in component.noted.items() if value}
    if "units" in notes:
        notes["units"] = {key: astuple(unit) for key, unit in component.units.items()}
    if "axes" in notes:
        notes["axes"] = [
            axis and [axis.keys.tolist() if axis.is_text else axis.keys, axis.name, axis.moved]
            for axis in component.axes
        ]
    return notes


def _read_notes(component: Component, written: dict[str, Any]) -> dict[str, Any]:
    notes = {key: written[key] for key in component.notes if key in written}
    if "units" in notes:
        notes["units"] = {key: Unit(*unit) for key, unit in notes["units"].items()}
    if "axes" in notes:
        notes["axes"] = tuple(a and Axis(np.asarray(a[0]), *a[1:]) for a in notes["axes"])
    return notes


def _class(name: str, known: dict[str, type[Component]]) -> type[Component]:
    module, _, own = name.rpartition(":")
    if module and name not in known:
        remedy = "define it again" if module == "__main__" else f"import {module}"
        raise UnknownClass(
            f"it holds a {own}, which is not part of bayesinf. Loading runs no code, "
            f"so {remedy} first"
        )
    return known[name]


def _stored_default(item: Field[Any]) -> Any:
    is_number = is_operand(item) and isinstance(item.default, float)
    return Constant(item.default) if is_number else item.default


def _component(kind: Any, arguments: dict[str, Any]) -> Component:
    added = [item for item in fields(kind) if item.metadata == ADDED]
    arguments = {item.name: _stored_default(item) for item in added} | arguments
    if arguments.keys() != {item.name for item in fields(kind)}:
        error = SpecError if is_built_in(kind) else UnknownClass
        raise error(f"it was saved when a {kind.__name__} had the fields {', '.join(arguments)}")
    for item in filter(is_operand, fields(kind)):
        if not isinstance(arguments[item.name], Expression | None):
            raise SpecError(f"the {item.name} of a {kind.__name__} is no expression")
    # The fields are in their stored form already: a function, for one, has been traced.
    component = object.__new__(kind)
    component._set(**arguments)
    component.check()
    return component


def _operation(op: str, children: tuple[Expression, ...], static: tuple[Any, ...]) -> Expression:
    # These reach the source of compiled code, which checks no bounds.
    axes = [axis for part in static for axis in (part if isinstance(part, tuple) else [part])]
    if not all(type(axis) is int for axis in axes):
        raise SpecError(f"{op} has axes that are not whole numbers")
    if (
        op == "take"
        and np.abs(np.asarray(children[1]) + 0.5).max(initial=0) > children[0].shape[-1]
    ):
        raise SpecError("an index lies outside its array")
    if op == "integral" and static:
        return Cubature(*children)
    if op == "integral" and len(children) == 2:
        return Integral(*children)
    return Expression(op, children, shape_of(op, [c.shape for c in children], static), static)


def _external(function: Function, children: tuple[Expression, ...], *axes: Any) -> Expression:
    static = (function, *(tuple(map(int, part)) for part in axes))
    shape = shape_of("external", [child.shape for child in children], static)
    return Expression("external", children, shape, static)


_EXPRESSIONS: dict[str, Any] = {
    "external": _external,
    "constant": Constant,
    "parameter": Parameter,
    "placeholder": placeholder,
    "operation": _operation,
}
