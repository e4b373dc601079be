"""`bi.odds`, which fits the hypotheses that are given as models."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.fitting.arguments import check_seed
from bayesinf.results.comparison.comparable import require_comparable
from bayesinf.results.comparison.odds import Odds
from bayesinf.results.estimate import DB, Estimate
from bayesinf.results.fit import Fit, fit
from bayesinf.spec.model import Model


def odds(
    h1: Fit | Model, h0: Fit | Model, prior_odds: float = 1, seed: int | None = None
) -> Odds[Fit]:
    """The odds of `h1` against `h0`, each a fit or a model of the same data.

    An improper prior cancels if both have it, under the same name and with numbers for arguments.

    Args:
        h1: The hypothesis in the numerator.
        h0: The hypothesis in the denominator.
        prior_odds: Their odds before the data.
        seed: For the fits that have to be made. By default it follows from a fit that is given.
    """
    if not isinstance(prior_odds, Real) or not 0 < float(prior_odds) < np.inf:
        raise SpecError(f"prior_odds is {prior_odds!r}, but it must be positive and finite")
    first, second = comparable_fits([h1, h0], seed)
    a, b = first.log_integral(), second.log_integral()
    log_bayes_factor = Estimate(a - b, np.hypot(a.mc_error, b.mc_error))
    return Odds(log_bayes_factor, DB * float(np.log(float(prior_odds))), (first, second))


def comparable_fits(hypotheses: Sequence[Any], seed: int | None) -> list[Fit]:
    """The fits of hypotheses, once it is clear that their evidences can be compared."""
    for hypothesis in hypotheses:
        if not isinstance(hypothesis, Fit | Model):
            raise SpecError(f"a hypothesis is a fit or a model, not a {type(hypothesis).__name__}")
    models = [h.model if isinstance(h, Fit) else h for h in hypotheses]
    require_comparable(models)
    given = next((h.seed for h in hypotheses if isinstance(h, Fit)), None)
    seeds = np.random.SeedSequence(check_seed(given if seed is None else seed)).generate_state(
        len(models)
    )
    return [
        h if isinstance(h, Fit) else fit(h, int(s)) for h, s in zip(hypotheses, seeds, strict=True)
    ]
