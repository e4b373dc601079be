"""From a survey to a sample: which of NUTS, weights and ridges gives the answer."""

from dataclasses import replace

import numpy as np

from bayesinf.inference.by_chains import by_chains, continued
from bayesinf.inference.by_weights import along_ridge, by_weights, without_chains
from bayesinf.inference.convergence import converge
from bayesinf.inference.posterior import ESS, GUIDING_ESS, PRECISE, WEIGHTED, Posterior
from bayesinf.inference.survey import Survey


def explore(surveyed: Survey, ess: float, rng: np.random.Generator, quick: bool) -> Posterior:
    """Sample a density, to `ess` effective draws at least. `quick` asks for less precision."""
    chart, modes, tails = surveyed
    target = chart.target
    if quick and (found := without_chains(surveyed, rng)) is not None:
        return found
    precise, few = target.size <= PRECISE and not quick, target.size <= WEIGHTED
    if (found := along_ridge(surveyed, None, max(ess, ESS), precise, rng)) is not None:
        return found
    wanted = max(ess, GUIDING_ESS if precise or quick else ESS)
    rounds = 12 if not few else 1 if len(modes) > 1 else 3
    main = converge(chart, modes[0].shape, wanted, rng, rounds + 2 * bool(ess))
    posterior = None
    # Weights would cost a toy more than its chains did, for precision that it does not need.
    if few and not (quick and main.converged and len(modes) == 1):
        ways = [
            lambda: by_weights(
                chart, modes, list(tails.values()), main, max(ess, ESS), precise, rng
            ),
            lambda: along_ridge(surveyed, main, max(ess, ESS), precise, rng),
        ]
        # Chains that are held up by a bend cannot tell if a mixture misses its far end.
        first, second = ways if main.converged else ways[::-1]
        if (posterior := first() or second()) is None:
            main = continued(chart, main, max(ess, ESS), precise, rng)
    if posterior is None:
        posterior = by_chains(chart, modes, main, wanted, rng)
    return replace(posterior, chart=chart, modes=modes, tails=tails, beyond=main.beyond)
