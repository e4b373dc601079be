"""Tempered sequential Monte Carlo from the priors (Del Moral, Doucet and Jasra, 2006).

It uses no gradient in the core, no mode and no scan, so it fails in other ways than the search.
A search goes by height, and can overlook a wide, low region; this goes by mass. Its particles serve
only as witnesses, so they need not be many.
"""

import numpy as np

from bayesinf.inference.sample import Sample
from bayesinf.inference.samplers.proposals import Product
from bayesinf.inference.search.rest import Rest
from bayesinf.inference.target import Space
from bayesinf.spec.arrays import Array

# Each temperature leaves this share of the particles effective, and is followed by so many moves.
_SURVIVORS, _MOVES = 0.4, 5
_MOST_TEMPERATURES = 80
# The share of moves that draw one coordinate afresh from its prior, and so can reach another mode.
_REDRAWN = 0.25


def tempered(
    space: Space, rest: Rest, start: Array, prior: Product, rng: np.random.Generator
) -> Array:
    """Particles u of the posterior, with the rest near its maximum.

    Args:
        space: The density.
        rest: The coordinates that are maximised, by one step from where they are in `start`.
        start: A mode.
        prior: What the core is drawn from.
        rng: The source of randomness.
    """
    core, count = rest.core, space.target.affordable(4e6, 256, 1024)

    def whole(values: Array) -> tuple[Array, Array, Array]:
        u = np.tile(start, (len(values), 1))
        u[:, core] = values
        found = space.evaluate(u)
        heights = found.log_density
        if len(rest):
            settled = u + rest.step(rest.slopes(found.gradient))
            there = space.evaluate(settled).log_density
            u, heights = np.where((there > heights)[:, None], settled, u), np.fmax(heights, there)
        return u, heights, prior.log_density(values)

    state, beta = whole(prior.draw(rng.random((count, len(core))))), 0.0
    if not (state[1] > -np.inf).any():
        return np.empty((0, space.size))
    for stage in range(_MOST_TEMPERATURES):
        space.target.progress.update("checking by tempering")
        excess = np.nan_to_num(state[1] - state[2], nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
        step = 1 - beta if stage == _MOST_TEMPERATURES - 1 else _next_step(excess, 1 - beta)
        chosen = Sample(excess, step * excess, np.zeros(0)).resampled(count, rng)
        state, beta = (state[0][chosen], state[1][chosen], state[2][chosen]), beta + step
        for _ in range(_MOVES if beta < 1 else 3 * _MOVES):
            values, log_odds = _proposed(state[0][:, core], prior, rng)
            new = whole(values)
            log_odds += beta * (new[1] - state[1]) + (1 - beta) * (new[2] - state[2])
            moves = log_odds > -rng.exponential(size=count)
            for old, part in zip(state, new, strict=True):
                old[moves] = part[moves]
        if beta >= 1:
            break
    return state[0]


def _next_step(excess: Array, most: float) -> float:
    """The largest step in beta, of a ladder down from `most`, that leaves enough effective."""
    excess = excess[excess > -np.inf]
    steps = most * 0.7 ** np.arange(200)
    low, high = 0, len(steps) - 1
    while low < high:
        weights = np.exp(steps[middle := (low + high) // 2] * (excess - excess.max()))
        is_gentle = weights.sum() ** 2 / (weights @ weights) >= _SURVIVORS * len(excess)
        low, high = (low, middle) if is_gentle else (middle + 1, high)
    return float(steps[low])


def _proposed(values: Array, prior: Product, rng: np.random.Generator) -> tuple[Array, Array]:
    """A move for each particle, and ln of the odds of the way back against the way there.

    Most are the difference of two other particles (ter Braak, 2006). Those two are often neighbours
    in one coordinate, so that they lie in one mode however many there are.
    """
    count, size = values.shape
    order, first = np.argsort(values[:, rng.integers(size)]), rng.integers(count, size=count)
    second = (first + (count ** rng.random(count)).astype(int)) % count
    reach = rng.choice([-1, 1], count) * rng.choice(
        [0.1, 0.5 / size**0.5, 1.7 / size**0.5, 1], count
    )
    moved = values + reach[:, None] * (values[order[first]] - values[order[second]])
    redrawn, axis = rng.random(count) < _REDRAWN, rng.integers(size, size=count)
    fresh = np.where(axis[:, None] == np.arange(size), prior.draw(rng.random(values.shape)), values)
    log_odds = np.where(redrawn, prior.log_density(values) - prior.log_density(fresh), 0.0)
    return np.where(redrawn[:, None], fresh, moved), log_odds
