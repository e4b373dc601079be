"""The parameters as they stood before the fit."""

from typing import Any

import numpy as np

from bayesinf.results.solution import Solution
from bayesinf.results.summaries import intervals
from bayesinf.results.summaries.quantity import quantity_of
from bayesinf.spec.arrays import Array, Shape
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.expressions.graph import names
from bayesinf.spec.parameter import Parameter, parameters_of
from bayesinf.spec.systematics import UNIT_NORMAL


def varied(solution: Solution, expression: Expression) -> list[Parameter]:
    """The parameters of an expression that are constrained, and so vary by their priors."""
    model = solution.model
    pulls = {name for o in model.observations.values() for name in o.interpolated}
    return [
        p
        for name, p in parameters_of(expression).items()
        if name != model.poi and p.prior.is_proper and (p.prior.peak is not None or name in pulls)
    ]


def draws(solution: Solution, expression: Expression, count: int) -> dict[str, Array]:
    """The parameters of an expression: `count` draws of those that vary, and one of the others."""
    model, joint = solution.model, solution.model.correlated
    rng = np.random.default_rng([solution.seed, 5])
    together = joint.mean[:0]
    if joint.names:
        pulls = UNIT_NORMAL.quantile(_levels(count, joint.root.shape[1:], rng)) @ joint.root.T
        together = (joint.mean + joint.sigma * pulls).T
    correlated = dict(zip(joint.names, together, strict=True))
    varying = {parameter.name for parameter in varied(solution, expression)}
    found: dict[str, Array] = {}
    for name, parameter in parameters_of(expression).items():
        if name not in varying:
            value = 1.0 if name == model.poi else model.annotations.starts.get(name)
            value = intervals.median(quantity_of(solution, name)) if value is None else value
            found[name] = np.broadcast_to(np.asarray(value, float), (1, *parameter.shape))
        elif name in correlated:
            found[name] = correlated[name]
        else:
            found[name] = _drawn(parameter, found, _levels(count, parameter.shape, rng))
    return found


def _levels(count: int, shape: Shape, rng: np.random.Generator) -> Array:
    """A Latin hypercube, which leaves little noise in what is nearly a sum over parameters."""
    even = (np.arange(count) + 0.5) / count
    return rng.permuted(np.multiply.outer(even, np.ones(shape)), axis=0)


def _drawn(parameter: Parameter, earlier: dict[str, Array], levels: Array) -> Array:
    given: Any = {name: earlier[name] for name in names(*parameter.needs)}
    if all(len(values) == 1 for values in given.values()):
        return parameter.prior.evaluated({k: v[0] for k, v in given.items()}).quantile(levels)
    points = ({k: v[i % len(v)] for k, v in given.items()} for i in range(len(levels)))
    pairs = zip(points, levels, strict=True)
    return np.array([parameter.prior.evaluated(point).quantile(own) for point, own in pairs])
