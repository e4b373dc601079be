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
# With more values than this that matter, the search may have had to leave some out.
_MANY = 48
# Up to this share of its peaks were met by chance, and can be lighter than those that it left out.
_STRAYS = 0.1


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
    if parameter is None or parameter.shape or solution.is_quick:
        return shares
    prior = parameter.prior
    if not (isinstance(prior, Discrete) and prior.is_numeric and solution.posterior.samplers):
        return shares
    likeliest, guessed = max(shares, key=shares.__getitem__), list[float]()
    for value in _worth_fitting(shares, solution.plan.layout.size):
        try:
            whole = log_integral(solution)
            own = log_integral(
                refit(solution, hypotheses.given(solution.model, {parameter.name: value}))
            )
        except BayesinfError:  # It keeps the larger error that it states.
            continue
        share = float(prior.probabilities[value]) * np.exp(own - whole)
        quantity.shares[value] = Estimate(share, share * np.hypot(own.mc_error, whole.mc_error))
        guessed += [share] * _is_guessed(shares[value])
        top = quantity.shares[likeliest]
        error = np.hypot(top.mc_error, quantity.shares[value].mc_error)
        quantity.shares[likeliest] = Estimate(top + shares[value] - share, error)
    # A probability that is still a guess can be far too low. Its error is therefore the least of
    # the guesses that were fitted. Where the search kept only the heaviest of very many peaks, it
    # is at least the probability of a light one that it kept.
    known = [p for p in shares.values() if p > _SMALLEST and not _is_guessed(p)]
    lightest = np.quantile(known, _STRAYS) if len(known) > _MANY else 0
    bound = max(min(guessed, default=0), lightest, _SMALLEST)
    has_many = len(shares) > hypotheses.MOST_FITTED
    for value, p in quantity.shares.items():
        if prior.probabilities[value] > 0 and (_is_guessed(p) or (has_many and p < _SMALLEST)):
            quantity.shares[value] = Estimate(p, max(p.mc_error, bound))
    quantity.are_shares_final = True
    return dict(quantity.shares)


def _is_guessed(probability: Any) -> bool:
    return bool(probability.mc_error >= _GUESSED * probability)


def _worth_fitting(shares: dict[float, Any], size: int) -> list[float]:
    """The values that get a fit of their own, in a model of so many coordinates."""
    rare = {value: p for value, p in shares.items() if _SMALLEST < p < _RARE}
    vague = [value for value, p in shares.items() if p > _SMALLEST and p.mc_error > _VAGUE * p]
    # Much of a rare value's share can come from the far tail of a common one, which all batches can
    # miss alike. So if the values are few, each rare one is fitted, whatever its stated error.
    if len(shares) <= hypotheses.MOST_FITTED:
        return list(dict.fromkeys([*rare, *vague]))
    vague.sort(
        key=lambda value: (not _is_guessed(shares[value]), value not in rare, -shares[value])
    )
    return vague[: _MOST_FITTED * (4 if size <= MIXTURE_COORDINATES else 1)]
