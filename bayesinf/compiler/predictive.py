"""Random draws of the custom variables, for PyMC's predictive sampling."""

from typing import Any

import numpy as np

from bayesinf.compiler.plan import Plan
from bayesinf.compiler.variables import Free, Observed
from bayesinf.spec.arrays import Array
from bayesinf.spec.distributions.base import Distribution
from bayesinf.spec.expressions.graph import evaluate_at
from bayesinf.spec.observations.events import Events


def _point(plan: Plan, vector: Array) -> dict[str, Any]:
    return {name: values[0] for name, values in plan.layout.split(vector[None]).items()}


def _draw(prior: Distribution, shape: Any, point: dict[str, Any], rng: Any) -> Array:
    numeric = prior.evaluated(point)
    numeric.need_numbers("draw", proper=True)
    return numeric.quantile(rng.random(shape))


def draw_prior(plan: Plan, variable: Free, vector: Array, rng: np.random.Generator) -> Array:
    return _draw(variable.prior, variable.positions.shape, _point(plan, vector), rng)


def draw_data(plan: Plan, variable: Observed, vector: Array, rng: np.random.Generator) -> Array:
    """Toy data at one point. What was integrated out is drawn from its prior."""
    point, model = _point(plan, vector), plan.settled
    point |= {name: evaluate_at(formula, point) for name, formula in plan.formulas.items()}
    if not point.keys() >= set(model.correlated.names):
        point |= model.correlated.draw(point, rng)
    for name, parameter in model.parameters.items():
        if name not in point:
            point[name] = _draw(parameter.prior, parameter.shape, point, rng)
    # A variable of PyMC has a fixed length, so a toy has as many events as the data.
    members = [m.replace(extended=False) if isinstance(m, Events) else m for m in variable.members]
    return np.concatenate([member.draw(point, rng) for member in members], None)
