"""Opening a model at its outside functions: each value that one gives becomes a free coordinate.

What is left holds no Python function, so it compiles to machine code with an exact gradient.
"""

from copy import copy
from typing import NamedTuple

import numpy as np

from bayesinf.compiler.layout import Layout
from bayesinf.compiler.plan import Plan
from bayesinf.compiler.rewrites.base import fresh_name
from bayesinf.spec.arrays import Array
from bayesinf.spec.distributions.flat import Flat
from bayesinf.spec.expressions.expression import Constant, Expression, apply
from bayesinf.spec.expressions.external import HUGE, functions_in
from bayesinf.spec.expressions.graph import names, transform
from bayesinf.spec.expressions.quadrature import at_level
from bayesinf.spec.model import Model
from bayesinf.spec.observations.base import Likelihood
from bayesinf.spec.observations.curve import Curve
from bayesinf.spec.parameter import Parameter


class Opened(NamedTuple):
    """A plan whose layout goes on with the values of the outside functions.

    Attributes:
        calls: The call that gives each of those by name. It may use those before it.
        dear: The positions of the parameters that the calls depend on.
    """

    plan: Plan
    calls: dict[str, Expression]
    dear: Array


def opened(plan: Plan) -> Opened:
    calls: dict[str, Expression] = {}
    values: dict[bytes, Parameter] = {}

    def rule(node: Expression) -> Expression:
        if node.op != "external":
            return node
        if node.digest not in values:
            name = fresh_name(plan.model, f"{node.static[0].name}.{len(calls)}")
            calls[name], values[node.digest] = node, Parameter(name, Flat(), node.shape)
        return apply("choose", abs(value := values[node.digest]) < HUGE, value, np.inf)

    observations = dict(plan.model.observations)
    calling = {k: o.pointwise for k, o in observations.items() if functions_in(*o.expressions)}
    terms = transform(transform(list(calling.values()), at_level(plan.choices.integral_rule)), rule)
    observations |= {k: Likelihood(k, term) for k, term in zip(calling, terms, strict=True)}
    whole = copy(plan)
    whole.model = whole.settled = Model(*observations.values())
    whole.layout = Layout([*plan.layout.parameters.values(), *values.values()])
    vars(whole).pop("bounds", None)
    used = [plan.layout.positions.get(name, []) for name in names(*calls.values())]
    return Opened(whole, calls, np.unique(np.concatenate([[], *used], None)).astype(int))


def measured_x(model: Model) -> dict[str, tuple[Array, Array]]:
    """The measured values and errors of each true x that is an argument of an outside function."""
    curves = [o for o in model.observations.values() if isinstance(o, Curve)]
    return {
        p.latent.name: (p.x[p.uncertain], np.broadcast_to(p.quoted.value, p.x.shape)[p.uncertain])
        for curve in curves
        if functions_in(curve.function)
        for p in curve.uncertain_predictors
        if isinstance(p.quoted, Constant) and p.latent is not None
    }
