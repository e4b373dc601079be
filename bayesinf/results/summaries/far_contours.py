"""More points round a far contour, from a fit whose tails are raised: umbrella sampling.

With r the distance from the middle of two quantities in their sigmas, let t(r) be -ln of the
probability of lying further out. The model is fitted again with a factor that goes as exp(t) out to
the contour, and levels off beyond. The two samples are then pooled by the balance heuristic
(Veach and Guibas, 1995), which divides the factor out again.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesinf.compiler.rewrites.base import with_term
from bayesinf.errors import BayesinfError
from bayesinf.fitting.stages import Request
from bayesinf.inference.sample import Ranked, Sample
from bayesinf.results.solution import solve
from bayesinf.results.summaries.quantity import Quantity
from bayesinf.spec.arrays import Array
from bayesinf.spec.circles import short_way
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.expressions.graph import evaluate

# The factor undoes this share of the fall, so that one peak stays one peak.
_UNDONE = 0.92
# It levels off at this many times the t of the contour.
_CEILING = 1.7
# A tail is described by a Student's t, of the largest of these powers that the sample allows; which
# is judged at its 99 % point, to within this much of t.
_POWERS, _SLACK = np.geomspace(0.2, 1000, 40), 0.6
# The second fit has at least so many effective draws.
_ESS = 4000


def with_far_points(
    pair: Sequence[Quantity], logs: Sequence[bool], outside: float
) -> tuple[Sample, float] | None:
    """A sample of two quantities, and what its points are worth; or None if the fit fails.

    Args:
        pair: The quantities, which are the columns of the sample.
        logs: Whether each is nearer to normal in its logarithm.
        outside: The probability beyond the contour.
    """
    solution = pair[0].solution
    if solution.posterior.failure or (whole := solution.posterior.rough_evidence) is None:
        return None
    log_factor = _log_factor(pair, logs, outside)
    model = with_term(solution.model, "umbrella", log_factor)
    try:
        raised = solve(model, Request(solution.seed, max(solution.requested_ess, _ESS)), None)
    except BayesinfError:
        return None
    if raised.posterior.rough_evidence is None:
        return None
    others = [Quantity(raised, quantity.expression) for quantity in pair]
    sizes = np.array([min(quantity.ess for quantity in each) for each in (pair, others)])
    samples, log_weights = [solution.posterior.sample, raised.posterior.sample], []
    for fitted, sample, size in zip((solution, raised), samples, sizes, strict=True):
        log_ratio = evaluate(log_factor, fitted.sample_values) + whole.log
        log_ratio -= raised.posterior.rough_evidence.log
        own = sample.log_weights - np.logaddexp.reduce(sample.log_weights) + np.log(size)
        log_weights.append(own - np.logaddexp(np.log(sizes[0]), np.log(sizes[1]) + log_ratio))
    columns = [
        np.vstack([quantity.values, quantity.unrolled(other.evaluated)])
        for quantity, other in zip(pair, others, strict=True)
    ]
    batches = np.concatenate([sample.batch for sample in samples])
    worth = sizes[1] * (samples[1].weights @ samples[1].weights)
    return Sample(np.hstack(columns), np.concatenate(log_weights), batches), float(worth)


def _log_factor(pair: Sequence[Quantity], logs: Sequence[bool], outside: float) -> Expression:
    sample, values = pair[0].sample, pair[0].solution.sample_values

    def quantiles(expression: Expression, *levels: float) -> Array:
        return Ranked(sample, evaluate(expression, values)).value_at(np.array(levels))

    def standardised(expression: Any) -> Any:
        low, middle, high = quantiles(expression, 0.16, 0.5, 0.84)
        return (expression - middle) * (2 / ((high - low) or 1))

    def on_a_line(quantity: Quantity, log: bool) -> Any:
        if circle := quantity.circle:
            centre = quantity.cuts[0].place + circle.period / 2
            return short_way(quantity.expression - centre, circle.period)
        return np.log(quantity.expression) if log else quantity.expression

    a, b = (standardised(on_a_line(*each)) for each in zip(pair, logs, strict=True))
    # The sum and the difference of two alike quantities are uncorrelated.
    squared = standardised(a + b) ** 2 + standardised(a - b) ** 2
    half, most = quantiles(squared, 0.5, 0.99)
    scales = half / np.expm1(np.log(2) / _POWERS)
    i = np.flatnonzero(_POWERS * np.log1p(most / scales) <= np.log(100) + _SLACK).max(initial=0)
    ceiling = -_CEILING * np.log(outside)
    return _UNDONE * ceiling * np.tanh(_POWERS[i] / ceiling * np.log1p(squared / scales[i]))
