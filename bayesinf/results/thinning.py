"""Fewer points, for quantities as large as thousands of offsets or the true x of a long curve.

Each batch keeps its share of the points, so the larger error that follows is stated.
"""

from collections.abc import Sequence

import numpy as np

from bayesinf.compiler.plan import Plan
from bayesinf.inference.sample import Sample
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.expressions.external import functions_in
from bayesinf.spec.expressions.graph import names

#: How many numbers a quantity may have over all the points, and the fewest points that it gets.
MOST_NUMBERS, FEWEST_POINTS = 20_000_000, 256
#: The points of a quantity that takes a call of an outside function at each.
MOST_CALLS = 1024


def drawn_by_calls(plan: Plan) -> list[str]:
    """The parameters that were integrated out, if drawing them may call an outside function."""
    steps = plan.removed if plan.model.functions else []
    return [name for step in steps if step.formulas is None for name in step.names]


def affordable(plan: Plan, expressions: Sequence[Expression], ess: float) -> int:
    """The points at which some quantities can be held, with all that is drawn along with them."""
    used, parameters = names(*expressions).keys(), plan.plain.parameters
    drawn = [step.names for step in plan.removed if not used.isdisjoint(step.names)]
    along = sum(parameters[name].size for step in drawn for name in step if name in parameters)
    width = max(along, sum(expression.size for expression in expressions), 1)
    if functions_in(*expressions) or not used.isdisjoint(drawn_by_calls(plan)):
        return int(max(MOST_CALLS, ess))
    # A power of two, so that quantities of like size share their points.
    return int(max(2 ** np.floor(np.log2(MOST_NUMBERS / width)), FEWEST_POINTS, ess))


def thinned(sample: Sample, count: int, seed: int) -> Sample:
    rng = np.random.default_rng([seed, 4])
    order = np.lexsort((rng.random(len(sample.x)), sample.batch))
    by_batch = Sample(order, sample.log_weights[order], sample.batch[order])
    chosen = order[by_batch.resampled(count, rng)]
    return Sample(sample.x[chosen], np.zeros(count), sample.batch[chosen])
