"""The model as a `pm.Model`, with named variables."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesinf.compiler.layout import Layout
from bayesinf.compiler.lowering import Program, lower
from bayesinf.compiler.merging import simplify
from bayesinf.compiler.plan import Plan
from bayesinf.spec.distributions.base import is_open
from bayesinf.spec.expressions.expression import Expression, placeholder
from bayesinf.spec.expressions.graph import names
from bayesinf.spec.observations.base import Likelihood, Observation
from bayesinf.spec.parameter import Parameter, typical_point

_VALUE = " value"


def build(plan: Plan) -> Any:
    import pymc as pm

    start = typical_point(plan.model.parameters)
    variables: dict[str, Any] = {}
    with pm.Model(model=None) as built:
        for name, parameter in plan.model.parameters.items():
            variables[name] = _prior(parameter, variables, start[name])
        for removed in reversed(plan.removed):
            for name, formula in (removed.formulas or {}).items():
                if names(formula).keys() <= variables.keys():
                    variables[name] = pm.Deterministic(_safe(name), _tensor(formula, variables))
        for name, observation in plan.model.observations.items():
            if isinstance(observation, Likelihood):
                pm.Potential(_safe(name), _tensor(observation.log_likelihood, variables))
            else:
                _observed(observation, variables)
    return built


def _safe(name: str) -> str:
    return name.replace("/", "∕").replace(":", "∶")


def _tensor(root: Expression, variables: dict[str, Any]) -> Any:
    import pytensor.tensor as pt

    layout = Layout(node for node in names(root).values() if isinstance(node, Parameter))
    program = Program.of(simplify(layout.as_picks([root])[0], layout))
    parts = [variables[name].ravel() for name in layout.parameters]
    vector = pt.concatenate(parts) if parts else None
    return lower(program.steps, variables | {"": vector}, [pt.constant(n) for n in program.numbers])


def _custom(
    name: str,
    density: Expression,
    shape: tuple[int, ...],
    variables: dict[str, Any],
    draw: Callable[[dict[str, Any], np.random.Generator], Any],
    **options: Any,
) -> Any:
    """A variable whose log density is an expression of its own value and of earlier variables."""
    import pymc as pm

    nodes = names(density)
    parents = [key for key in nodes if key != _VALUE]
    event = max(len(shape) - density.ndim, 0)

    # A last, idle parameter tells PyMC the shape of one event.
    def logp(value: Any, *tensors: Any) -> Any:
        return _tensor(density, dict(zip(parents, tensors, strict=False)) | {_VALUE: value})

    def random(*values: Any, rng: np.random.Generator, size: Any) -> Any:
        point = {k: np.reshape(v, nodes[k].shape) for k, v in zip(parents, values, strict=False)}
        return np.reshape(draw(point, rng), shape)

    def core(label: str, ndim: int) -> str:
        return f"({','.join(f'{label}{i}' for i in range(ndim))})"

    # Parents are passed whole, so all their axes are core axes.
    inputs = [core(f"p{i}_", variables[key].ndim) for i, key in enumerate(parents)]
    return pm.CustomDist(
        _safe(name),
        *(variables[key] for key in parents),
        np.zeros(shape[len(shape) - event :]),
        logp=logp,
        random=random,
        signature=f"{','.join([*inputs, core('v', event)])}->{core('v', event)}",
        shape=shape,
        dtype="float64",
        **options,
    )


def _prior(parameter: Parameter, variables: dict[str, Any], start: Any) -> Any:
    from pymc.distributions.transforms import Interval

    prior = parameter.prior
    bounds = tuple(None if is_open(end) else np.asarray(end) for end in prior.support)
    is_free = all(bound is None for bound in bounds)

    def draw(point: dict[str, Any], rng: np.random.Generator) -> Any:
        numeric = prior.evaluated(point)
        numeric.need_numbers("draw", proper=True)
        return numeric.quantile(rng.random(parameter.shape))

    return _custom(
        parameter.name,
        prior.log_density_anywhere(placeholder(_VALUE, parameter.shape)),
        parameter.shape,
        variables,
        draw,
        default_transform=None if is_free else Interval(bounds_fn=lambda *_: bounds),
        support_point=lambda variable, *_: variable.zeros_like() + start,
    )


def _observed(observation: Observation, variables: dict[str, Any]) -> None:
    data = observation.data
    density = observation.log_density(placeholder(_VALUE, data.shape))
    _custom(observation.name, density, data.shape, variables, observation.draw, observed=data)
