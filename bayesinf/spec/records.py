"""A model as plain data, and back. Reading builds only what the two tables here name."""

from dataclasses import astuple, fields
from operator import attrgetter
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec import error_models, spectrum
from bayesinf.spec.annotations import Annotations
from bayesinf.spec.arrays import MOST_ELEMENTS
from bayesinf.spec.axes import Axis
from bayesinf.spec.component import Component
from bayesinf.spec.distributions import (
    continuous,
    discrete,
    flat,
    maxent,
    population,
    shapes,
    split_normal,
    tabulated,
    vectors,
)
from bayesinf.spec.expressions.expression import Constant, Expression, placeholder, shape_of
from bayesinf.spec.expressions.graph import postorder
from bayesinf.spec.model import Model, assemble
from bayesinf.spec.observations import base, counting, curve, events, measurements
from bayesinf.spec.observations import tabulated as grids
from bayesinf.spec.parameter import Parameter
from bayesinf.spec.units import Unit

#: Saved fits hold these names, and the names of the fields of each.
COMPONENTS: dict[str, Any] = {
    name: getattr(module, name)
    for module, names in {
        continuous: "Beta Cauchy Exponential Gamma LogNormal Normal Sideband StudentT",
        discrete: "Discrete",
        flat: "Flat LogUniform PowerLaw Uniform",
        maxent: "ContinuousMaxEnt DiscreteMaxEnt",
        population: "NormalMixture",
        shapes: "Bernstein CrystalBall Shape Voigt",
        split_normal: "SplitNormal",
        tabulated: "Histogram Tabulated",
        vectors: "Dirichlet MultivariateNormal",
        error_models: "Asymmetric AtLeast Covariance ErrorOnError Outliers Sigmas",
        spectrum: "Spectrum",
        base: "Likelihood",
        counting: "Categories Counts Trials",
        curve: "Curve",
        events: "Events",
        measurements: "Measurements",
        grids: "GridLikelihood",
    }.items()
    for name in names.split()
}

type Item = Expression | Component


def _parts(item: Item) -> list[Item]:
    if isinstance(item, Expression):
        return [item.prior] if isinstance(item, Parameter) else list(item.children)
    held = [value if isinstance(value, tuple) else (value,) for value in item.arguments.values()]
    return [part for parts in held for part in parts if isinstance(part, Expression | Component)]


def record_of(model: Model) -> dict[str, Any]:
    """Lists, dicts, text, numbers and arrays. An item refers to earlier ones as {"item": i}."""
    roots: list[Item] = [*model.observations.values(), *model.fixed.values()]
    items = postorder(roots, _parts, attrgetter("digest"))
    places = {item.digest: i for i, item in enumerate(items)}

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
            return ["operation", item.op, plain(item.children), item.static]
        if COMPONENTS.get(kind := type(item).__name__) is not type(item):
            raise SpecError(f"a {kind} is not part of bayesinf, so it cannot be saved")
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


def model_of(record: dict[str, Any]) -> Model:
    """The model of a record. One that is malformed raises whatever it runs into."""
    items: list[Item] = []

    def built(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(built(part) for part in value)
        return items[value["item"]] if isinstance(value, dict) else value

    for kind, *arguments in record["items"]:
        if kind == "component":
            name, given, *notes = arguments
            component = _component(COMPONENTS[name], {k: built(v) for k, v in given.items()})
            component._set(**_read_notes(component, *notes) if notes else {})
            items.append(component)
        else:
            node = _EXPRESSIONS[kind](*built(arguments))
            if (
                not all(isinstance(n, int) for n in node.shape)
                or not 0 <= node.size <= MOST_ELEMENTS
            ):
                raise SpecError(f"an array has the shape {node.shape}")
            items.append(node)
    correlations = {(a, b): value for a, b, value in record["correlations"]}
    observations, fixed = built(record["observations"]), dict(built(record["fixed"]))
    annotations = Annotations.of_record(record.get("annotations", []))
    return assemble(observations, correlations, record["poi"], fixed, annotations)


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


def _component(kind: Any, arguments: dict[str, Any]) -> Component:
    if arguments.keys() != {item.name for item in fields(kind)}:
        raise SpecError(f"a {kind.__name__} has the fields {', '.join(arguments)}")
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
    return Expression(op, children, shape_of(op, [c.shape for c in children], static), static)


_EXPRESSIONS: dict[str, Any] = {
    "constant": Constant,
    "parameter": Parameter,
    "placeholder": placeholder,
    "operation": _operation,
}
