"""Importance sampling with an emulator as its control variate (Owen and Zhou, JASA 95 (2000) 135).

With a true density p, an emulated one e and a factor c such that c e stays below p,

    p = c e + (p - c e).

The first term takes as many points as it needs, and no calls. The second is sampled by true calls,
and is small if the emulator is good. Both have positive weights, so they make one weighted sample,
which is right whatever the emulator: if that is useless, c is 0. Each round of calls that falls
short of the goal trains the next emulator and the next mixture.
"""

import numpy as np

from bayesinf.inference.outside.adaptation import Mixtures, adapted
from bayesinf.inference.outside.emulator import Emulator, Training
from bayesinf.inference.outside.integrands import Integrands
from bayesinf.inference.outside.rounds import CALLS_FOR_FINE, Round, Weighed
from bayesinf.inference.outside.sequences import Drawn
from bayesinf.inference.samplers.importance import Goal, Witnesses
from bayesinf.inference.samplers.proposals import Mixture

# A fit is given up after this many calls for each effective draw that it must have.
_MOST_CALLS = 150
# The first round has this many calls for each dear coordinate and each of the first few modes.
_FIRST_CALLS, _MOST_MODES, _FEWEST_FIRST_CALLS = 16, 4, 96
# Each round starts with this many times the calls that the last ended with.
_GROWTH = 1.5
# A round is continued to the goal if that takes no more than this many times its calls.
_NEAR, _NEAR_IF_STALLED = 3, 24
# Adapting has stalled once this many rounds in turn have failed to cut that need by this factor.
_STALLED, _PROGRESS = 2, 1.4


def weighed(
    integrands: Integrands,
    mixture: Mixture,
    fixed: Mixture,
    goal: Goal,
    rng: np.random.Generator,
) -> Weighed:
    """Rounds of calls, until one meets the goal.

    Args:
        integrands: The density.
        mixture: The first to draw from, which is adapted.
        fixed: Further components, which are not.
        goal: The precision.
        rng: The source of randomness.
    """
    witnesses = Witnesses.of(integrands.true, integrands.seen)
    modes = min(len(integrands.shapes), _MOST_MODES)
    count = float(max(_FEWEST_FIRST_CALLS, _FIRST_CALLS * len(integrands.calls.dear) * modes))
    emulator, least, stalled = None, np.inf, 0
    rounds: list[tuple[Drawn, Mixture]] = []
    training: list[Training] = []
    mixtures = Mixtures.first(mixture, fixed)
    while True:
        proposal = mixtures.whole
        this = Round(integrands, emulator, proposal, goal, rng)
        found, needed = this.assessed(count, witnesses)
        stalled = 0 if this.wanted < least / _PROGRESS else stalled + 1
        least, left = min(least, this.wanted), _MOST_CALLS * goal.ess - integrands.calls.made
        # If more calls show that the need is far larger, they are better spent on a new mixture.
        limit = _NEAR * count
        if stalled >= _STALLED:
            limit = max(limit, min(2 * needed, left, _NEAR_IF_STALLED * count))
        while not found.has_converged and needed <= limit:
            count = np.clip(1.1 * needed, 1.2 * this.true.count, 2 * this.true.count)
            found, needed = this.assessed(min(count, max(needed, CALLS_FOR_FINE)), witnesses)
        if found.has_converged or integrands.calls.made > _MOST_CALLS * goal.ess:
            return found
        rounds.append((drawn := this.true.grown(0), proposal))
        training.append(integrands.training(drawn.values, drawn.x, drawn.heights, drawn.log_cores))
        joined = Training(*map(np.concatenate, zip(*training, strict=True)))
        emulator = Emulator(
            integrands.calls,
            integrands.shapes,
            joined._replace(depths=joined.depths - joined.depths.min()),
        )
        witnesses = Witnesses(
            np.concatenate([witnesses.values, drawn.values]),
            np.concatenate([witnesses.log_core, drawn.log_cores]),
        )
        mixtures = adapted(integrands, emulator, mixtures, rounds, witnesses, rng)
        count = _GROWTH * count
