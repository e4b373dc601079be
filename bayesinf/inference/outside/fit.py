"""From a target that takes calls to its posterior, or to its maximum."""

import numpy as np

from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.outside import climbing
from bayesinf.inference.outside.integrands import Integrands
from bayesinf.inference.outside.sampling import weighed
from bayesinf.inference.outside.search import Search
from bayesinf.inference.outside.tails import march
from bayesinf.inference.outside.target import Calls, DearTarget
from bayesinf.inference.posterior import IMPORTANCE, Posterior, resampled_rows
from bayesinf.inference.samplers.importance import Goal
from bayesinf.inference.search.maximum import Maximum
from bayesinf.inference.search.starts import from_priors
from bayesinf.inference.search.survey import Diverges, Tails
from bayesinf.inference.settings import ESS, MINOR, PRECISE
from bayesinf.inference.target import Frame
from bayesinf.spec.arrays import Array

#: The names of the methods, as `fit.samplers` gives them.
EMULATED, CLIMBERS = "importance sampling with an emulator", "a multistart search"
# So many modes are kept with a fit, and so many points at a wall.
_MOST_MODES, _MOST_BEYOND = 8, 4
# A maximum is sought from the best of so many draws, and its curvature taken at so many sigmas.
_DRAWS, _REACH = 16, 0.2
# A maximum lies on a bound if it is within this many posterior sigmas of it.
_ON_BOUND = 0.01


def searched(target: DearTarget, rng: np.random.Generator) -> tuple[Search, Tails]:
    """The modes, and the ends that improper or heavy priors leave open."""
    priors = target.opened.priors
    (middle,) = from_priors(priors, np.full((1, len(priors.lower)), 0.5))
    # At 0 wherever the bounds allow, so that any magnitude keeps its digits.
    anchor = np.where((priors.lower < 0) & (priors.upper > 0), 0.0, middle)
    search = Search(Calls(target, Frame(anchor)), rng).run()
    tails, first = {}, search.modes[0]
    total = np.logaddexp.reduce([mode.log_mass for mode in search.modes]) - first.log_mass
    for side, position in np.argwhere(priors.improper | priors.heavy).tolist():
        tail = tails[position, bool(side)] = march(search.calls, first, position, bool(side))
        if priors.improper[side, position] and tail.diverges(log_bulk=np.nan_to_num(total)):
            raise Diverges(tail)
    return search, tails


def posterior(target: DearTarget, ess: float, rng: np.random.Generator, quick: bool) -> Posterior:
    search, tails = searched(target, rng)
    integrands, calls = Integrands(search, rng), search.calls
    goal = Goal(max(ess, ESS), calls.size <= PRECISE and not quick)
    found = weighed(integrands, *integrands.first_mixture(tails), goal, rng)
    rows = resampled_rows(found.sample, ess, rng)
    least = search.modes[0].log_mass - MINOR
    return Posterior(
        found.sample,
        found.sample.x[rows],
        {"lp": found.heights[rows]},
        None,
        lambda: found.evidence,
        (EMULATED if found.factor else IMPORTANCE, CLIMBERS),
        "" if found.has_converged else "modes",
        _at_walls(calls, found.failed, found.sample.x[rows[0]]),
        calls.space.frame,
        [mode for mode in search.modes if mode.log_mass > least][:_MOST_MODES],
        tails,
    )


def _at_walls(calls: Calls, failed: Array, draws: Array) -> Array:
    """Points without a density that lie among the draws, or just beyond them."""
    low, high = draws.min(0), draws.max(0)
    near = ((failed >= low - (high - low) / 10) & (failed <= high + (high - low) / 10)).all(1)
    return failed[near & calls.space.target.priors.contains(failed)][:_MOST_BEYOND]


def maximum(target: DearTarget, draws: Array, peaks: Array) -> Maximum:
    """As `search.maximum.maximise`: the highest point of the density in its natural units."""
    priors = target.opened.priors
    draws, peaks = priors.inside(draws), priors.inside(peaks)
    calls = Calls(target, Frame(draws[0]), jacobian=False)
    space, u = calls.space, calls.space.coordinates(draws)
    axes = np.diag(np.fmax(u.std(0), 1e-12 * climbing.scales(calls, u[0])))
    found = climbing.solved(
        calls, np.vstack([u[:_DRAWS], space.coordinates(peaks)]), axes[:, calls.cheap]
    )
    rows = [int(found.log_density[:_DRAWS].argmax()), *range(len(u[:_DRAWS]), len(found.u))]
    points = [
        climbing.Point(found.u[i], found.log_density[i], found.basis[i], axes[:, calls.dear])
        for i in rows
    ]
    top = max(
        (climbing.climb(calls, p, tolerance=1e-5)[-1] for p in points), key=lambda p: p.height
    )
    top = climbing.polished(calls, top, _REACH)
    x = space.evaluate(top.u).x
    # A climber only creeps towards a bound, and there the density has no Gaussian.
    room = np.fmin(x - priors.lower, priors.upper - x)
    if (pinned := room < _ON_BOUND * draws.std(0)).any():
        edge = np.where(x - priors.lower < priors.upper - x, priors.lower, priors.upper)
        x, near = np.where(pinned, edge, x), np.where(pinned, edge + 1e-6 * (x - edge), x)
        return Maximum(
            x, max(top.height, float(space.evaluate(space.coordinates(near)).log_density)), None
        )
    return Maximum(x, top.height, Gaussian(x, space.slope(x)[:, None] * top.shape.root))
