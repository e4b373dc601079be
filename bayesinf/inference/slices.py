"""The integral of a density over most coordinates, at many fixed values of the others."""

import numpy as np

from bayesinf.inference import importance, quasirandom
from bayesinf.inference.ascent import ascend
from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.sample import BATCHES, batch_error
from bayesinf.inference.target import Chart
from bayesinf.spec.arrays import Array

# A slice whose integral is less certain than this is reported as unknown.
_WORST_ERROR = 0.02


def slice_integrals(
    chart: Chart, shape: Gaussian, held: Array, values: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """ln of the integral over each slice and its error, both NaN where importance sampling fails.

    Each slice gets a proposal from its own maximum, so it may lie far out in the posterior. All
    share their quasi-random points, so the result is smooth.

    Args:
        chart: The density. It must be linear in the held coordinates.
        shape: The rough shape of the posterior.
        held: The coordinates that are held.
        values: Their values, one slice a row.
        rng: The source of randomness.
    """
    wanted = values - chart.anchor[held]
    _, _, turn = np.linalg.svd(shape.root[held] / shape.sigma[held, None])
    along, basis = np.split(shape.root @ turn.T, [len(held)], axis=1)
    basis[held] = 0
    straight = shape.mean + np.linalg.solve(along[held], (wanted - shape.mean[held]).T).T @ along.T
    guesses = np.stack([straight, np.broadcast_to(shape.mean, straight.shape)])
    guesses[..., held] = wanted
    found = chart.evaluate(guesses)
    if not basis.size:
        return found.log_density[0], np.zeros(len(values))
    u = guesses[found.log_density.argmax(0), np.arange(len(values))]
    each = chart.target.affordable(2e9 / len(values), 8 * BATCHES, 256 * BATCHES) // BATCHES
    shifts = quasirandom.shifts(basis.shape[1], BATCHES, rng)
    z = importance.student(quasirandom.shifted(shifts, 0, each)) * 1.1
    unit = Gaussian(np.zeros(z.shape[-1]), np.full(z.shape[-1], 1.1))
    log_proposal = importance.log_component(unit, z)
    results = []
    for part in np.array_split(u, 1 + u.size * BATCHES * each // 2_000_000):
        summit = ascend(chart, part, np.tile(basis, (len(part), 1, 1)), 100)
        points = summit.u[:, None, None] + z @ summit.basis.swapaxes(1, 2)[:, None]
        logs = chart.evaluate(points).log_density - log_proposal
        top = logs.max((1, 2))
        weights = np.exp(logs - top[:, None, None])
        mean, volume = weights.mean((1, 2)), np.linalg.slogdet(np.delete(summit.basis, held, 1))[1]
        error = batch_error((weights.mean(2) / mean[:, None]).T)
        sound = (error < _WORST_ERROR) & (mean * BATCHES * each > 30)
        found_here = np.where(sound, [top + np.log(mean) + volume, error], np.nan)
        results.append(np.where(top == -np.inf, [[-np.inf], [0.0]], found_here))
    log_integrals, errors = np.concatenate(results, axis=1)
    return log_integrals, errors
