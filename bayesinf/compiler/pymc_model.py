"""The one lowering: the `pm.Model` that a fit samples, and that `to_pymc` returns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.transforms import Interval

from bayesinf.compiler import predictive
from bayesinf.compiler.blueprint import Blueprint
from bayesinf.compiler.lowering import Program, lower
from bayesinf.compiler.merging.simplify import simplify
from bayesinf.compiler.variables import CUSTOM, POTENTIAL, VALUE, Free, Observed
from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Shape
from bayesinf.spec.distributions.base import is_open
from bayesinf.spec.expressions.graph import names
from bayesinf.spec.parameter import typical_point


@dataclass
class Built:
    """A PyMC model, with the tensors by which the back end takes hold of it.

    Attributes:
        model: The model.
        numbers: A `pm.Data` for each of the blueprint's numbers.
        free: Each free variable of the blueprint.
        vectors: Free variables, gathered at their places in the sampler's flat vector.
    """

    model: Any
    numbers: list[Any] = field(default_factory=list)
    free: list[Any] = field(default_factory=list)
    vectors: list[Any] = field(default_factory=list)


def build(blueprint: Blueprint) -> Built:
    if pytensor.config.floatX != "float64":
        raise SpecError(
            f"PyTensor's floatX is {pytensor.config.floatX}, which would round the data; "
            "set pytensor.config.floatX = 'float64'"
        )
    with pm.Model(model=None) as model:
        built = Built(model)
        for variable, program in zip(blueprint.free, blueprint.programs, strict=False):
            built.free.append(_free(built, blueprint, variable, program))
        vector, program = _vector(built, blueprint), blueprint.programs[-1]
        arguments = iter(lower(program, {"": vector}, _numbers(built, "likelihood", program)))
        for observed in blueprint.observed:
            given = {key: next(arguments) for key in observed.arguments}
            _observed(built, blueprint, observed, given, vector)
    return built


def name_parameters(built: Built, blueprint: Blueprint) -> None:
    """Add a `Deterministic` for each parameter that shares a variable, or was reparametrised."""
    plan, vector = blueprint.plan, built.vectors[-1]
    with built.model:
        for variable, tensor in zip(blueprint.free, built.free, strict=True):
            start = 0
            for member in variable.members if len(variable.members) > 1 else ():
                index = start + np.arange(member.size).reshape(member.shape)
                pm.Deterministic(_accepted(member.name), tensor[index])
                start += member.size
        formulas = plan.formulas
        program = Program.of(simplify(list(formulas.values()), plan.layout))
        tensors = lower(program, {"": vector}, [pt.constant(n) for n in program.numbers])
        for name, tensor in zip(formulas, tensors, strict=True):
            pm.Deterministic(_accepted(name), tensor)


def _accepted(name: str) -> str:
    """PyMC gives "/" and "::" meanings of its own, so they become their look-alikes."""
    return name.replace("/", "∕").replace(":", "∶")


def _unused(built: Built, blueprint: Blueprint | None, name: str) -> str:
    """A name for something of ours, which no parameter or observation has."""
    model = blueprint and blueprint.plan.plain
    while (
        name in built.model.named_vars
        or name in built.model.coords
        or (model and (name in model.parameters or name in model.observations))
    ):
        name += "_"
    return name


def _data(built: Built, name: str, value: Array) -> Any:
    # PyMC refuses NaN, which may stand in a branch that is never selected.
    data = pm.Data(_unused(built, None, name), np.where(np.isnan(value), 0, value))
    data.set_value(value.astype(data.dtype))
    built.numbers.append(data)
    return data


def _numbers(built: Built, owner: str, program: Program, keys: Iterable[str] = ()) -> list[Any]:
    """A number that is a whole argument is named after it."""
    arguments = dict(zip(program.roots, keys, strict=False))
    steps = [i for i, step in enumerate(program.steps) if step.op == "constant"]
    return [
        _data(built, f"{owner} {arguments.get(step, i)}", value)
        for i, (step, value) in enumerate(zip(steps, program.numbers, strict=True))
    ]


def _vector(built: Built, blueprint: Blueprint, used: Iterable[str] | None = None) -> Any:
    """The flat vector, filled in from the variables that hold the `used` parameters."""
    vector = pt.zeros(pytensor.shared(blueprint.plan.layout.size))
    for variable, tensor in zip(blueprint.free, built.free, strict=False):
        if used is None or any(member.name in used for member in variable.members):
            vector = vector[variable.positions.ravel()].set(tensor.ravel())
    built.vectors.append(vector)
    return vector


def _axis(built: Built, blueprint: Blueprint, name: str, labels: Sequence[Any]) -> str:
    """A named coordinate. Its length is no constant of the graph, so any data can share that."""
    axis = _unused(built, blueprint, name)
    built.model.add_coord(axis, labels)
    return axis


def _name_and_dims(
    built: Built, blueprint: Blueprint, family: str, members: Sequence[tuple[str, Shape]]
) -> tuple[str, tuple[str, ...]]:
    """A variable of one member takes its name. One of several has a coordinate that names them."""
    if len(members) == 1:
        name, shape = _accepted(members[0][0]), members[0][1]
        axes = [(f"{name}_dim_{i}", range(length)) for i, length in enumerate(shape)]
        return name, tuple(_axis(built, blueprint, *axis) for axis in axes)
    name = _unused(built, blueprint, family)
    labels = [
        f"{member}{list(index) or ''}" for member, shape in members for index in np.ndindex(shape)
    ]
    return name, (_axis(built, blueprint, f"{name}_dim_0", labels),)


def _free(built: Built, blueprint: Blueprint, variable: Free, program: Program) -> Any:
    members = [(member.name, member.shape) for member in variable.members]
    family = f"{type(variable.prior).__name__} parameters"
    name, dims = _name_and_dims(built, blueprint, family, members)
    numbers = _numbers(built, name, program, variable.arguments)
    vector = _vector(built, blueprint, names(*variable.prior.expressions))
    if variable.family != CUSTOM:
        arguments = zip(variable.arguments, lower(program, {"": vector}, numbers), strict=True)
        return getattr(pm, variable.family)(name, **dict(arguments), dims=dims)

    def logp(value: Any, vector: Any, _: Any) -> Any:
        return lower(program, {"": vector, VALUE: value}, numbers)[0]

    def start(tensor: Any, *_: Any) -> Any:
        point = blueprint.plan.layout.join(typical_point(blueprint.plan.layout.parameters))
        return tensor.zeros_like() + point[variable.positions]

    bounds = tuple(None if is_open(end) else np.asarray(end) for end in variable.prior.support)
    is_bounded = any(bound is not None for bound in bounds)
    return _custom(
        name,
        [vector],
        logp,
        partial(predictive.draw_prior, blueprint.plan, variable),
        default_transform=Interval(bounds_fn=lambda *_: bounds) if is_bounded else None,
        support_point=start,
        dims=dims,
    )


def _observed(
    built: Built, blueprint: Blueprint, variable: Observed, arguments: dict[str, Any], vector: Any
) -> None:
    members = [(member.name, member.data.shape) for member in variable.members]
    name, dims = _name_and_dims(built, blueprint, f"{variable.family} observations", members)
    if variable.family == POTENTIAL:
        pm.Potential(name, arguments["logp"])
    elif variable.family != CUSTOM:
        data = _data(built, f"{name} data", variable.data)
        getattr(pm, variable.family)(name, **arguments, observed=data, dims=dims)
    else:

        def logp(value: Any, vector: Any, term: Any, _: Any) -> Any:
            # The term was simplified for these very data, and holds for no others.
            if not np.array_equal(getattr(value, "data", None), variable.data):
                raise SpecError(f"for other data of {name!r}, use bi.to_pymc(model.with_data(...))")
            return term

        draw = partial(predictive.draw_data, blueprint.plan, variable)
        _custom(name, [vector, arguments["logp"]], logp, draw, observed=variable.data, dims=dims)


def _custom(
    name: str,
    parents: list[Any],
    logp: Callable[..., Any],
    draw: Callable[[Array, np.random.Generator], Array],
    dims: tuple[str, ...],
    **options: Any,
) -> Any:
    """A variable that is one event, whatever its shape. Its first parent is the vector."""

    def random(*values: Array, rng: np.random.Generator, size: Any) -> Array:
        return np.reshape(draw(values[0], rng), values[-1].shape)

    # A last, idle parent tells PyMC the shape of the event.
    parents = [*parents, pt.zeros([pm.modelcontext(None).dim_lengths[dim] for dim in dims])]
    cores = [
        f"({','.join(f'n{i}_{axis}' for axis in range(parent.ndim))})"
        for i, parent in enumerate(parents)
    ]
    signature = f"{','.join(cores)}->{cores[-1]}"
    return pm.CustomDist(
        name,
        *parents,
        logp=logp,
        random=random,
        signature=signature,
        dtype="float64",
        dims=dims,
        **options,
    )
