"""Adapting the mixture between two rounds of calls."""

from typing import NamedTuple

import numpy as np

from bayesinf.inference.outside.emulator import Emulator
from bayesinf.inference.outside.integrands import Integrands
from bayesinf.inference.outside.proposals import about_rim, fitted, patched, widened
from bayesinf.inference.outside.sequences import PILOT, USEFUL, Drawn, SobolSequence
from bayesinf.inference.samplers.importance import Witnesses
from bayesinf.inference.samplers.proposals import Mixture, log_mixture, normalised

# The wide mixture is fitted to the density to this power, and has this share beside 1 for the bulk.
_TEMPERING, _WIDE_SHARE = 0.4, 0.35
# A useful emulator gives points for free, so the mixtures are fitted to it this many times.
_ADAPTATIONS = 3


class Mixtures(NamedTuple):
    """The parts of the mixture that a round draws from.

    Attributes:
        bulk: Fitted to the posterior.
        wide: Fitted to the tempered posterior, so that it reaches further along ridges.
        fixed: Never fitted.
        rim: Fitted to the mass that the emulator predicts where it is not trusted, as near a wall.
    """

    bulk: Mixture
    wide: Mixture
    fixed: Mixture
    rim: Mixture

    @classmethod
    def first(cls, bulk: Mixture, fixed: Mixture) -> "Mixtures":
        return cls(bulk, widened(bulk, _TEMPERING**-0.5), fixed, [])

    @property
    def whole(self) -> Mixture:
        return normalised([*self.bulk, *normalised(self.wide, _WIDE_SHARE), *self.fixed, *self.rim])


def adapted(
    integrands: Integrands,
    emulator: Emulator,
    mixtures: Mixtures,
    rounds: list[tuple[Drawn, Mixture]],
    witnesses: Witnesses,
    rng: np.random.Generator,
) -> Mixtures:
    """Adapted to the emulated density where that is trusted, and to all calls elsewhere."""
    calls = Drawn.joined([drawn for drawn, _ in rounds])
    # Each call is weighed against all the mixtures so far (Cornuet et al., 2012).
    each = [np.log(len(drawn.values)) + log_mixture(own, calls.values) for drawn, own in rounds]
    of_calls, trust = np.logaddexp.reduce(each), integrands.log_trust(emulator, calls.values)
    true = calls.log_cores - of_calls
    is_useful = np.logaddexp.reduce(true + trust) > np.logaddexp.reduce(true) + np.log(USEFUL)
    for _ in range(_ADAPTATIONS if is_useful else 1):
        values, cores, proposed = calls.values, calls.log_cores, of_calls
        if is_useful:
            pilot = SobolSequence(integrands, emulator, mixtures.whole, rng).grown(PILOT)
            own = log_mixture(mixtures.whole, pilot.values) + np.log(PILOT)
            values, cores = np.vstack([values, pilot.values]), np.append(cores, pilot.log_cores)
            proposed = np.append(of_calls - np.log1p(-np.exp(trust)), own)
        bulk = fitted(mixtures.bulk, values, cores - proposed, rng)
        wide = fitted(mixtures.wide, values, _TEMPERING * cores - proposed, rng)
        mixtures = mixtures._replace(bulk=bulk, wide=wide)
        if is_useful:
            guesses = integrands.guessed(emulator, pilot.values, pilot.uniform, rng) - own
            guesses -= np.logaddexp.reduce(pilot.log_weights) - np.log(PILOT)
            mixtures = mixtures._replace(rim=about_rim(pilot.values, guesses, rng))
    ratios = (
        witnesses.log_core
        - np.logaddexp.reduce(cores - proposed)
        - log_mixture(mixtures.whole, witnesses.values)
    )
    return mixtures._replace(bulk=patched(mixtures.bulk, witnesses.values, ratios))
