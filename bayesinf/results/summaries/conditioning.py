"""A fit given the values of some discrete parameters."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesinf.compiler.density import check_point
from bayesinf.compiler.rewrites.base import fresh_name
from bayesinf.errors import SpecError
from bayesinf.fitting import hypotheses
from bayesinf.results.solution import Solution, refit
from bayesinf.spec.arrays import Array, require
from bayesinf.spec.distributions.discrete import Discrete, as_key
from bayesinf.spec.expressions.expression import Constant
from bayesinf.spec.model import Changes, Model, changes
from bayesinf.spec.observations.penalty import Penalty

_MOST_LISTED = 12


def given(solution: Solution, values: Changes, named: dict[str, Any]) -> Solution:
    """It is fitted afresh, since a rare value has few points of the sample or none."""
    model = solution.model
    point = check_point(model, changes(values, named, model.parameters, "parameter"))
    if not point:
        return solution
    certain, fixed, factors = {}, {}, []
    for name, value in point.items():
        prior = _prior_that_allows(model, name, value)
        if prior.is_numeric and not value.shape:
            certain[name] = float(value)
            continue
        fixed[name] = value
        if not prior.is_numeric:
            # The value says something of the parameters that its probability depends on.
            factor = prior.log_density(Constant(np.array(value)))
            factors.append(Penalty(fresh_name(model, f"{name} as given"), factor))
    model = hypotheses.given(
        model.with_observations([*model.observations.values(), *factors]), certain
    )
    return replace(refit(solution, model.fix(fixed) if fixed else model), method="refitted")


def _prior_that_allows(model: Model, name: str, value: Array) -> Discrete:
    if not isinstance(prior := model.parameters[name].prior, Discrete):
        raise SpecError(
            f"given is for discrete parameters, and {name!r} has the prior {prior}; for one value "
            f"of it, use bi.fit(fit.model.fix({{{name!r}: ...}}))"
        )
    possible = prior.values[np.asarray(prior.weights) > 0] if prior.is_numeric else prior.values
    listed = ", ".join(str(as_key(each)) for each in possible[:_MOST_LISTED])
    rule = f"its prior allows only {listed}{', ...' * (len(possible) > _MOST_LISTED)}"
    require(np.isin(value, possible), value, f"the value of {name!r}", rule)
    return prior
