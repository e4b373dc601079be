"""The log density of a PyMC model and its gradient, as a function of one flat vector."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor import scalar
from pytensor.graph import Constant, FunctionGraph, ancestors, graph_replace
from pytensor.tensor.basic import MakeVector, ScalarFromTensor
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import All

from bayesinf.backend.preparation import Preparation, Recipe
from bayesinf.compiler.blueprint import Blueprint
from bayesinf.compiler.pymc_model import build

_REDUCTIONS = {scalar.Add: "numpy:sum", scalar.AND: "numpy:all", scalar.OR: "numpy:any"}


class Graph(NamedTuple):
    """The two outputs, as functions of x and of the inputs that `preparation` makes."""

    x: Any
    inputs: list[Any]
    outputs: list[Any]
    preparation: Preparation


def graph_of(blueprint: Blueprint) -> Graph:
    built = build(blueprint)
    model, x = built.model, pt.dvector()
    numbers = [
        _like(value, data.dtype)
        for value, data in zip(blueprint.numbers, built.numbers, strict=True)
    ]
    positions = [_like(variable.positions, "int64") for variable in blueprint.free]
    values = {variable: x[index] for variable, index in zip(built.free, positions, strict=True)}
    observed = {variable: model.rvs_to_values[variable] for variable in model.observed_RVs}
    terms = [_log_density(rv, value) for rv, value in (values | observed).items()]
    total = pt.add(*(term.sum() for term in (*terms, *model.potentials)))
    inputs = dict(zip(built.numbers, numbers, strict=True)) | dict.fromkeys(built.vectors, x)
    graph = FunctionGraph(outputs=[graph_replace(total, inputs, strict=False)], clone=False)
    _turn_checks_into_walls(graph, x)
    log_density, prepared, preparation = _prepared(graph.outputs[0], [*numbers, *positions])
    gradient = pytensor.grad(log_density, x, disconnected_inputs="ignore")
    return Graph(x, prepared, [log_density, _without_nan(gradient, log_density)], preparation)


def _log_density(variable: Any, value: Any) -> Any:
    """The value has the variable's full shape, so the same distribution with no size will do."""
    node = variable.owner
    unsized = node.op.make_node(node.op.rng_param(node), None, *node.op.dist_params(node))
    return pm.logp(unsized.outputs[variable.index], value, warn_rvs=False)


def _like(value: Any, dtype: str) -> Any:
    return pt.tensor(dtype=dtype, shape=[1 if length == 1 else None for length in value.shape])


def _conditions(check: Any) -> Iterator[Any]:
    """The conditions that PyMC has gathered into one truth value."""
    op = check.owner and check.owner.op
    if isinstance(op, All | MakeVector | ScalarFromTensor):
        for part in check.owner.inputs:
            yield from _conditions(part)
    else:
        yield check


def _turn_checks_into_walls(graph: Any, x: Any) -> None:
    """PyMC's densities raise for an invalid argument, where we want zero density.

    A check of mere numbers is dropped, since the spec has made it. The others are applied point by
    point, which keeps them within the loop over the points.
    """
    for node in graph.toposort():
        if isinstance(node.op, CheckParameterValue):
            term, *checks = node.inputs
            for condition in (part for check in checks for part in _conditions(check)):
                if x in ancestors([condition]):
                    holds = condition if condition.ndim <= term.ndim else condition.all()
                    term = pt.switch(holds, term, -float("inf"))
            graph.replace(node.outputs[0], term, import_missing=True)


def _numpy_form(node: Any) -> tuple[str, dict[str, Any]] | None:
    """The function of NumPy or SciPy that does what an operation does, and its keywords."""
    op = node.op
    if isinstance(op, DimShuffle) and not op.drop and list(op.shuffle) == sorted(op.shuffle):
        return "numpy:expand_dims", {"axis": tuple(op.augment)}
    if isinstance(op, CAReduce) and type(op.scalar_op) in _REDUCTIONS:
        return _REDUCTIONS[type(op.scalar_op)], {"axis": op.axis}
    if not isinstance(op, Elemwise):
        return None
    if isinstance(op.scalar_op, scalar.Cast):
        return "numpy:asarray", {}
    name, inputs, _ = getattr(op.scalar_op, "nfunc_spec", None) or ("", None, None)
    module, _, function = name.rpartition(".")
    return (f"{module or 'numpy'}:{function}", {}) if inputs == len(node.inputs) else None


def _prepared(root: Any, numbers: list[Any]) -> tuple[Any, list[Any], Preparation]:
    """Take out all that depends on the numbers alone, such as ln n!, to be computed once."""
    places = {number: i for i, number in enumerate(numbers)}
    recipes: list[Recipe] = []
    needed: dict[Any, Any] = {}
    # What is made of the graph's own constants alone is left in it, for PyTensor to fold.
    varying = set(numbers)
    for node in FunctionGraph(outputs=[root], clone=False).toposort():
        parts = [p.data if isinstance(p, Constant) else places.get(p) for p in node.inputs]
        if all(part is not None for part in parts) and (form := _numpy_form(node)):
            places[node.outputs[0]] = len(numbers) + len(recipes)
            recipes.append(Recipe(*form, parts, node.outputs[0].dtype))
            varying.update(node.outputs if varying.intersection(node.inputs) else ())
        else:
            needed |= {part: part.type() for part in node.inputs if part in varying}
    inputs = [(places[part], part.dtype) for part in needed]
    return graph_replace(root, needed), list(needed.values()), Preparation(recipes, inputs)


def _without_nan(gradient: Any, log_density: Any) -> Any:
    """The gradient, with 0 for each term that comes out as 0 times infinity.

    Where an intermediate overflows and the density stays finite, as in 1 / (exp(x) + 1), the
    density is flat in it. A NaN is removed before it can be added to the sound terms.
    """
    forward = set(ancestors([log_density]))
    graph = FunctionGraph(outputs=[gradient], clone=False)

    def scalar_op(node: Any) -> Any:
        return getattr(node.op, "scalar_op", None) if isinstance(node.op, Elemwise) else None

    products: set[Any] = set()
    for node in graph.toposort():
        if node.outputs[0] in forward:
            continue
        op = scalar_op(node)
        if op is None or isinstance(op, scalar.Add):
            for i, term in enumerate(node.inputs):
                if term in products:
                    graph.change_node_input(node, i, pt.switch(pt.isnan(term), 0.0, term))
        elif isinstance(op, scalar.Mul | scalar.TrueDiv) or products.intersection(node.inputs):
            products.add(node.outputs[0])
    return graph.outputs[0]
