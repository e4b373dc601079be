"""The integral of a density over most coordinates, at many fixed values of the others."""

import numpy as np

from bayesinf.inference import quasirandom
from bayesinf.inference.gaussian import Gaussian, split
from bayesinf.inference.sample import BATCHES, batch_error
from bayesinf.inference.samplers.proposals import log_student, student
from bayesinf.inference.search.newton import ascend
from bayesinf.inference.target import Space
from bayesinf.spec.arrays import Array

# A slice whose integral is less certain than this is reported as unknown.
_WORST_ERROR = 0.02


def slice_integrals(
    space: Space, shape: Gaussian, held: Array, values: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """ln of the integral over each slice and its error, both NaN where importance sampling fails.

    Each slice gets a proposal from its own maximum, so it may lie far out in the posterior. All
    share their quasi-random points, so the result is smooth.

    Args:
        space: The density. It must be linear in the held coordinates.
        shape: The rough shape of the posterior.
        held: The coordinates that are held.
        values: Their values, one slice a row.
        rng: The source of randomness.
    """
    wanted = values - space.frame.anchor[held]
    along, basis = split(shape.root, held)
    straight = shape.mean + np.linalg.solve(along[held], (wanted - shape.mean[held]).T).T @ along.T
    guesses = np.stack([straight, np.broadcast_to(shape.mean, straight.shape)])
    guesses[..., held] = wanted
    found = space.evaluate(guesses)
    if not basis.size:
        return found.log_density[0], np.zeros(len(values))
    u = guesses[found.log_density.argmax(0), np.arange(len(values))]
    each = space.target.affordable(2e9 / len(values), 8 * BATCHES, 256 * BATCHES) // BATCHES
    shifts = quasirandom.shifts(basis.shape[1], BATCHES, rng)
    z = student(quasirandom.shifted(shifts, 0, each))
    log_proposal = log_student(z)
    results = []
    for part in np.array_split(u, 1 + u.size * BATCHES * each // 2_000_000):
        summit = ascend(space, part, np.tile(basis, (len(part), 1, 1)), 100)
        points = summit.u[:, None, None] + z @ summit.basis.swapaxes(1, 2)[:, None]
        logs = space.evaluate(points).log_density - log_proposal
        top = logs.max((1, 2))
        weights = np.exp(logs - top[:, None, None])
        mean, volume = weights.mean((1, 2)), np.linalg.slogdet(np.delete(summit.basis, held, 1))[1]
        error = batch_error((weights.mean(2) / mean[:, None]).T)
        sound = (error < _WORST_ERROR) & (mean * BATCHES * each > 30)
        found_here = np.where(sound, [top + np.log(mean) + volume, error], np.nan)
        results.append(np.where(top == -np.inf, [[-np.inf], [0.0]], found_here))
    log_integrals, errors = np.concatenate(results, axis=1)
    return log_integrals, errors
