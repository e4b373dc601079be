"""The events that each process is expected to give, before and after the fit."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from bayesinf.arguments import check_flag
from bayesinf.errors import ImproperError, SpecError
from bayesinf.results.checks import prefit as before
from bayesinf.results.checks.predictions import observation_of
from bayesinf.results.naming import as_list
from bayesinf.results.solution import Solution
from bayesinf.results.summaries import means
from bayesinf.results.summaries.quantity import quantity_of
from bayesinf.spec.arrays import Array
from bayesinf.spec.distributions.base import is_open
from bayesinf.spec.expressions.expression import Expression, apply
from bayesinf.spec.expressions.graph import evaluate
from bayesinf.spec.expressions.shaping import stack
from bayesinf.spec.observations.base import Observation

# These give a standard deviation before the fit to about 1 %.
_PREFIT_DRAWS = 4000


def with_processes(solution: Solution) -> list[Observation]:
    return [o for o in solution.model.observations.values() if o.processes]


def yields(solution: Solution, chosen: Any, prefit: bool) -> pd.DataFrame:
    if chosen is None:
        counting = [o for o in solution.model.observations.values() if o.counts_events]
        observations = with_processes(solution) or counting
    else:
        found = (observation_of(solution, name) for name in as_list(chosen))
        observations = list({o.name: o for o in found}.values())
    if not observations:
        raise SpecError("yields are those of Counts or Events, and here there are none")
    terms = defaultdict(list)
    for observation in observations:
        for name, term in observation.yields.items():
            terms[name + " (process)" * (name == "total")].append(term)
    rows = {name: apply("add", *parts) for name, parts in terms.items()}
    rows["total"] = apply("add", *rows.values())
    together = solution.resolve(stack(list(rows.values())))
    columns = (_before if check_flag(prefit, "prefit") else _after)(solution, together)
    index = pd.Index(list(rows), name="process")
    return pd.DataFrame(np.transpose(columns), index, ["mean", "std", "mc_error"])


def _after(solution: Solution, together: Expression) -> list[Array]:
    """A moment that does not exist is NaN, as in the summary."""
    quantity = quantity_of(solution, together)
    mean, std = (
        np.array([means.moment(quantity, order, i) for i in range(together.size)])
        for order in (1, 2)
    )
    return [mean[:, 0], std[:, 0], mean[:, 1]]


def _before(solution: Solution, together: Expression) -> list[Array]:
    for parameter in before.varied(solution, together):
        prior = parameter.prior
        if prior.heavy_tailed and any(map(is_open, prior.support)):
            raise ImproperError(
                f"the prior of {parameter.name!r}, {prior.brief(60)}, has long tails, so before "
                "the fit the yields may have no mean or standard deviation; give it both bounds"
            )
    values = evaluate(together, before.draws(solution, together, _PREFIT_DRAWS))
    # About the first draw, so that a yield that does not vary has no spread from rounding.
    std = (values - values[0]).std(0)
    return [values.mean(0), std, std / np.sqrt(_PREFIT_DRAWS)]
