"""The plain model in its natural units, as a function to be maximised."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesinf.compiler.rewrites.base import Rewritten, derived, fresh_name
from bayesinf.spec.densities import wall
from bayesinf.spec.distributions.discrete import Discrete
from bayesinf.spec.distributions.flat import Flat
from bayesinf.spec.distributions.vectors import Dirichlet
from bayesinf.spec.expressions.expression import Constant, Expression
from bayesinf.spec.expressions.shaping import concatenate, total
from bayesinf.spec.expressions.tracing import where
from bayesinf.spec.model import Model
from bayesinf.spec.observations.base import Likelihood
from bayesinf.spec.parameter import Parameter

type Weight = Callable[[Any, Expression], Expression]


def whole_prior(prior: Any, x: Expression) -> Expression:
    return prior.log_density(x)


def as_measurement(prior: Any, x: Expression) -> Expression:
    """A prior with an interior peak, scaled to 1 there. Any other prior only sets bounds."""
    peak, (lower, upper) = prior.peak, prior.support
    if peak is None:
        return Constant(0.0)
    interior = (peak > lower) & (peak < upper)
    interior = np.min(interior, -1) if prior.event_ndim else interior
    return where(interior, prior.log_density(x) - prior.log_density(peak), 0.0)


def priors_as_terms(model: Model, weight: Weight) -> Rewritten:
    """Give each continuous parameter a flat prior, and its own as a term of the likelihood."""
    terms: list[Likelihood] = []
    formulas = {}

    def rule(node: Expression) -> Expression:
        if not isinstance(node, Parameter) or isinstance(node.prior, Discrete):
            return node
        lower, upper = node.prior.support
        box = Flat(*(end if isinstance(end, Constant) else None for end in (lower, upper)))
        free = node.replace(prior=box)
        value: Expression = free
        if isinstance(node.prior, Dirichlet):
            shape = (*node.shape[:-1], node.shape[-1] - 1)
            free = Parameter(fresh_name(model, f"{node.name}.leading"), box, shape)
            value = formulas[node.name] = concatenate(
                [free, 1 - total(free, -1, keepdims=True)], -1
            )
        term = total(weight(node.prior, value)) + 0 * total(value) - total(box.log_density(free))
        if node.name in formulas or lower.op != "constant" or upper.op != "constant":
            term = wall(np.max((value < lower) | (value > upper)), term)
        terms.append(Likelihood(fresh_name(model, f"{node.name}.prior"), term))
        return value

    flat = model.transformed(rule)
    return flat.with_observations([*flat.observations.values(), *terms]), [derived(formulas)]
