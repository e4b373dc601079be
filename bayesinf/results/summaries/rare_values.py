"""The probabilities of a discrete parameter, with a fit for each value too rare to sample."""

from typing import Any

import numpy as np

from bayesinf.errors import BayesinfError
from bayesinf.fitting import hypotheses
from bayesinf.inference.settings import MIXTURE_COORDINATES
from bayesinf.results.estimate import Estimate
from bayesinf.results.solution import refit
from bayesinf.results.summaries.evidence import log_integral
from bayesinf.results.summaries.probabilities import of_each_value
from bayesinf.results.summaries.probabilities import probability as of_range
from bayesinf.results.summaries.quantity import Quantity
from bayesinf.spec.distributions.discrete import Discrete

# A probability is vague if its relative error exceeds this. The likeliest few such are fitted, down
# to a probability of eight sigma. A small model can afford four times as many.
_VAGUE, _MOST_FITTED, _SMALLEST = 0.15, 8, 1e-15
# With this relative error, a probability is only a guess.
_GUESSED = 0.5
# A value is rare below this probability.
_RARE = 1e-3


def probability(quantity: Quantity, above: Any, below: Any) -> Any:
    """That of a range. For a discrete parameter it is the sum over its values, however rare."""
    found = of_range(quantity, above, below)
    if quantity.shape or quantity.conditionals is None:
        return found
    low, high = -np.inf if above is None else above, np.inf if below is None else below
    sums = np.zeros((2, 2))
    for value, share in probabilities(quantity).items():
        sums[int(low < value < high)] += share, share.mc_error
    return Estimate(min(sums[1, 0], 1), sums[:, 1].min())


def probabilities(quantity: Quantity) -> dict[float, Any]:
    if quantity.are_shares_final:
        return dict(quantity.shares)
    shares, parameter, solution = of_each_value(quantity), quantity.own_parameter, quantity.solution
    if parameter is None or parameter.shape or (solution.request and solution.request.quick):
        return shares
    if not (isinstance(prior := parameter.prior, Discrete) and prior.is_numeric):
        return shares
    most = _MOST_FITTED * (4 if solution.plan.layout.size <= MIXTURE_COORDINATES else 1)
    # Much of a rare value's share can come from the far tail of a common one, where few points are
    # and the batches do not scatter for it. If the values are few, each rare one is fitted.
    rare = _RARE if solution.posterior.samplers and len(shares) <= hypotheses.MOST_FITTED else 0
    vague = [
        k for k, p in shares.items() if p > _SMALLEST and (p < rare or p.mc_error > _VAGUE * p)
    ]
    reached, likeliest = 1.0, max(shares, key=shares.__getitem__)
    for value in sorted(vague, key=shares.__getitem__, reverse=True)[: None if rare else most]:
        try:
            whole = log_integral(solution)
            own = log_integral(
                refit(solution, hypotheses.given(solution.model, {parameter.name: value}))
            )
        except BayesinfError:  # It keeps the larger error that it states.
            continue
        share = float(prior.probabilities[value]) * np.exp(own - whole)
        quantity.shares[value] = Estimate(share, share * np.hypot(own.mc_error, whole.mc_error))
        reached, top = min(reached, share), quantity.shares[likeliest]
        error = np.hypot(top.mc_error, quantity.shares[value].mc_error)
        quantity.shares[likeliest] = Estimate(top + shares[value] - share, error)
    # What rests on a point or two can be far too low, so it is known only to be below those.
    for value, p in quantity.shares.items():
        if p.mc_error > _GUESSED * p:
            quantity.shares[value] = Estimate(p, max(p.mc_error, reached if reached < 1 else 0))
        # The search gives up a peak that is lighter than this.
        if solution.posterior.samplers and prior.probabilities[value] > 0 and p < _SMALLEST:
            quantity.shares[value] = Estimate(p, max(quantity.shares[value].mc_error, _SMALLEST))
    quantity.are_shares_final = True
    return dict(quantity.shares)
