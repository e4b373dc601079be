"""Exact rewrites from spec to spec, which leave a model that NUTS can sample.

In the rewritten model every parameter is continuous and has numbers for bounds. Its evidence is
that of the plain model, and each step can restore what it removed.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from bayesinf.spec.arrays import Array
from bayesinf.spec.correlations import is_plain_normal
from bayesinf.spec.distributions.base import is_open
from bayesinf.spec.distributions.continuous import Gamma
from bayesinf.spec.distributions.flat import Flat, Uniform
from bayesinf.spec.distributions.vectors import Dirichlet
from bayesinf.spec.expression import Constant, Expression
from bayesinf.spec.graph import evaluate, replacing
from bayesinf.spec.model import Model
from bayesinf.spec.observations.base import Likelihood
from bayesinf.spec.parameter import Parameter
from bayesinf.spec.shaping import total
from bayesinf.spec.systematics import UNIT_NORMAL

type Values = Mapping[str, Array]


@dataclass(frozen=True)
class Removed:
    """Parameters that a rewrite took out.

    Attributes:
        names: Their names.
        draw: Their values, given the draws of what is left and a random generator.
        formulas: Their expressions, if they are mere functions of what is left.
    """

    names: tuple[str, ...]
    draw: Callable[[Values, np.random.Generator], Values]
    formulas: Mapping[str, Expression] | None = None


type Rewritten = tuple[Model, list[Removed]]


def derived(formulas: Mapping[str, Expression]) -> Removed:
    def draw(values: Values, rng: np.random.Generator) -> Values:
        return {name: evaluate(formula, values) for name, formula in formulas.items()}

    return Removed(tuple(formulas), draw, formulas)


def fresh_name(model: Model, name: str) -> str:
    while name in model.parameters or name in model.observations:
        name += "'"
    return name


def decorrelate(model: Model) -> Rewritten:
    """Write correlated sources as combinations of independent ones."""
    joint = model.correlated
    if not joint.names:
        return model, []
    root = joint.root
    independent = Parameter(fresh_name(model, "sources.independent"), UNIT_NORMAL, root.shape[1])
    values = joint.mean + (joint.sigma[:, None] * root) @ independent
    formulas = {name: values[i] for i, name in enumerate(joint.names)}
    return model.transformed(replacing(formulas), {}), [derived(formulas)]


def free_bounds(model: Model, centred: bool) -> Rewritten:
    """Replace each parameter that lives on a simplex, or between moving bounds, by a plain one.

    Unless `centred`, a normal whose sigma is fitted becomes mean + sigma * pull, which takes the
    funnel out of a hierarchical model with weak data.
    """
    formulas: dict[str, Expression] = {}
    extra: list[Likelihood] = []

    def rule(node: Expression) -> Expression:
        if not isinstance(node, Parameter):
            return node
        prior = node.prior

        def new(role: str, prior: object) -> Parameter:
            name = fresh_name(model, f"{node.name}.{role}")
            return Parameter(name, prior, node.shape)  # type: ignore[arg-type]

        lower, upper = prior.support
        if isinstance(prior, Dirichlet):
            parts = new("unnormalised", Gamma(prior.concentrations, 1))
            value = parts / total(parts, -1, keepdims=True)
        elif not (isinstance(lower, Constant) and isinstance(upper, Constant)):
            if is_open(lower) or is_open(upper):
                distance = new("distance", Flat(0))
                value, width = (upper - distance if is_open(lower) else lower + distance), 1.0
            else:
                value, width = (
                    lower + (upper - lower) * new("position", Uniform(0, 1)),
                    upper - lower,
                )
            density = prior.log_density(value) + np.log(abs(width))
            extra.append(Likelihood(fresh_name(model, f"{node.name}.prior"), density))
        elif not centred and has_fitted_sigma(node):
            value = prior.mean + prior.sigma * new("pull", UNIT_NORMAL)  # type: ignore[attr-defined]
            if not _is_positive(prior.sigma):  # type: ignore[attr-defined]
                barrier = np.where(prior.sigma > 0, 0.0, -np.inf)  # type: ignore[attr-defined]
                extra.append(Likelihood(fresh_name(model, f"{node.name}.prior"), barrier))
        else:
            return node
        formulas[node.name] = value
        return value

    if all(p.prior.is_numeric and not p.prior.event_ndim for p in model.parameters.values()):
        return model, []
    model = model.transformed(rule)
    model = model.with_observations([*model.observations.values(), *extra])
    return model, [derived(formulas)] if formulas else []


def has_fitted_sigma(parameter: Parameter) -> bool:
    return is_plain_normal(parameter) and not isinstance(parameter.prior.sigma, Constant)  # type: ignore[attr-defined]


def _is_positive(value: Expression) -> bool:
    lower = value.prior.support[0] if isinstance(value, Parameter) else None
    return isinstance(lower, Constant) and bool((lower.value >= 0).all())
