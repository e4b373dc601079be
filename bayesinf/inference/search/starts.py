"""Where to start climbing from, given only the priors."""

import numpy as np

from bayesinf.backend.density import Evaluation
from bayesinf.inference.quasirandom import sobol
from bayesinf.inference.settings import NEWTON
from bayesinf.inference.target import LEVELS, Frame, Priors, Space, Target
from bayesinf.spec.arrays import Array

# The magnitudes that a sweep tries, as powers of ten.
_DECADES = np.arange(-48, 48.1, 2 / 3)
# Improper priors are tried over so many decades either side of 1, until some point has a density.
_SPREADS = 2.5, 2.5, 10, 45
# A sweep is repeated if the last one gained more than this, in ln: the scales were far off.
_GREAT_GAIN, _MOST_SWEEPS = 1e3, 3
# With fewer neighbours than this, those of a point on a slope often all lie below it.
_NEIGHBOURS = 8


class Nowhere(Exception):
    """The density is zero or undefined at every point tried, of which `point` is one."""

    def __init__(self, point: Array) -> None:
        self.point = point


def from_priors(priors: Priors, uniform: Array, decades: float = _SPREADS[0]) -> Array:
    """Points that follow the priors. Improper ones spread over `decades` either side of 1."""
    lower, upper, table = priors.lower, priors.upper, priors.quantiles
    place = uniform * (len(LEVELS) - 1)
    row, columns = place.astype(int).clip(0, len(LEVELS) - 2), np.arange(len(lower))
    x = table[row, columns] + (place - row) * (table[row + 1, columns] - table[row, columns])
    if np.isfinite(table).all():
        return priors.inside(x)
    unbounded = np.isinf(lower) & np.isinf(upper)
    size = 10 ** (decades * (2 * np.where(unbounded, (2 * uniform + 0.5) % 1, uniform) - 1))
    beyond = np.where(
        np.isfinite(lower),
        lower + size * np.fmax(np.abs(lower) * 1e-3, 1),
        upper - size * np.fmax(np.abs(upper) * 1e-3, 1),
    )
    between = lower + (upper - lower) * size / (1 + size)
    guess = np.where(np.isfinite(between), between, beyond)
    guess = np.where(unbounded, np.where(uniform < 0.5, -size, size), guess)
    return priors.inside(np.where(np.isfinite(x), x, guess))


def first_space(target: Target) -> Space:
    """Anchored at 0 wherever the bounds allow, so that any magnitude keeps its digits."""
    priors = target.priors
    middle = from_priors(priors, np.full((1, target.size), 0.5))[0]
    return Space(target, Frame(np.where((priors.lower < 0) & (priors.upper > 0), 0.0, middle)))


def merit(space: Space, found: Evaluation) -> Array:
    """The density, less the pull towards infinity of improper priors, and with ties going to 1."""
    priors = space.target.priors
    if not (improper := priors.improper.any(0)).any():
        return found.log_density
    size = np.log(np.abs(found.x[..., improper]) + 1e-300)
    pull = np.log(space.slope(found.x)[..., improper]) + priors.power[improper] * size
    merits = found.log_density - (pull + 0.01 * np.abs(size)).sum(-1)
    return np.where(np.isfinite(merits), merits, -np.inf)


def above_their_neighbours(points: Array) -> Array:
    """Of points in falling order of height, the rows that have no higher one near them.

    Each is likely to lie in a basin of its own (Törn and Viitanen's topographical search).
    """
    from scipy.spatial import KDTree

    ranks = points.argsort(0).argsort(0)
    nearest = KDTree(ranks).query(ranks, 1 + _NEIGHBOURS)[1]
    return np.flatnonzero(nearest.min(1) == np.arange(len(points)))


def _merit_at(space: Space, x: Array) -> Array:
    return merit(space, space.evaluate(space.coordinates(x)))


def swept(space: Space, x: Array, coordinates: Array) -> Array:
    """Move each coordinate in turn to the best value of its prior and of all magnitudes."""
    if not len(coordinates):
        return x
    priors, sparse = space.target.priors, space.target.affordable(8e4, 1, 4)
    levels = np.arange(0.5, 8 * sparse) / (8 * sparse)
    spread = from_priors(priors, np.tile(levels[:, None], space.size), 4)
    sizes, lines = 10 ** _DECADES[:: 4 // sparse], {}
    for i in coordinates:
        origin = np.clip(0, priors.lower[i], priors.upper[i])
        values = np.unique(np.concatenate([spread[:, i], origin + sizes, origin - sizes]))
        lines[i] = values[(values > priors.lower[i]) & (values < priors.upper[i])]
    x, rows, best = x.copy(), np.arange(len(x)), _merit_at(space, x)
    for _ in range(_MOST_SWEEPS):
        before = best
        for i, values in lines.items():
            points = np.repeat(x[:, None], len(values), axis=1)
            points[:, :, i] = values
            merits = _merit_at(space, points)
            top = merits.argmax(1)
            x[:, i] = np.where(merits[rows, top] > best, values[top], x[:, i])
            best = np.fmax(best, merits[rows, top])
        if len(lines) < 2 or not (best > before + _GREAT_GAIN).any():
            break
    return x


def first_starts(space: Space, count: int, rng: np.random.Generator) -> Array:
    """A few points with a density: the best of many from the priors, and then any."""
    target, priors = space.target, space.target.priors
    tries = target.affordable(2e6, 64, 512)
    for decades in _SPREADS:
        if target.size <= NEWTON:
            uniform = sobol(target.size, tries, rng)
        else:  # In many dimensions a random point is a poor one, so some keep near the middle.
            inward = np.linspace(0, 1, tries)[:, None]
            uniform = 0.5 + (rng.random((tries, target.size)) - 0.5) * inward
        x = from_priors(priors, uniform, decades)
        merits = _merit_at(space, x)
        if len(valid := np.flatnonzero(merits > -np.inf)):
            best = valid[np.argsort(-merits[valid])[: count // 2]]
            x = x[np.concatenate([best, rng.permutation(valid)[: count // 2]])]
            is_endless = priors.flat & np.isinf(priors.upper - priors.lower)
            unscaled = np.flatnonzero(priors.improper.any(0) | is_endless | target.nonlinear)
            unscaled = unscaled[:NEWTON]
            return np.concatenate([swept(space, x[:2], unscaled), x[1:]]) if len(unscaled) else x
        tries = target.affordable(4e7, tries, 16_384)
    x = swept(space, x[:16], np.arange(min(target.size, NEWTON)))
    if not (_merit_at(space, x) > -np.inf).any() and target.fallback_starts is not None:
        x = target.fallback_starts()
    if not len(x := x[_merit_at(space, x) > -np.inf]):
        raise Nowhere(from_priors(priors, np.full((1, target.size), 0.6))[0])
    return x[:: 1 + len(x) // (4 * count)]
