"""The maximum of a density in its natural units, and its curvature there."""

from dataclasses import dataclass, replace

import numpy as np

from bayesinf.inference import starts
from bayesinf.inference.ascent import ascend, ascend_many_dimensions, axis_widths, natural_scale
from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.modes import DENSE, NEWTON, find_modes
from bayesinf.inference.target import Chart, Target
from bayesinf.spec.arrays import Array


@dataclass(frozen=True)
class Maximum:
    """The highest point of a density.

    Attributes:
        x: Where it is.
        log_density: Its height, or inf if the density has no bound.
        shape: The Gaussian with its curvature, or None if it lies at a bound or is not round.
    """

    x: Array
    log_density: float
    shape: Gaussian | None


def maximise(target: Target, guesses: Array, rng: np.random.Generator) -> Maximum:
    """Climb from the best of some guesses, and from every mode that a search finds."""
    guesses = starts.inside(target, guesses)
    if target.size <= NEWTON:
        chart, modes = find_modes(target, rng)
        found = chart.evaluate(np.array([mode.shape.mean for mode in modes])).x
    else:
        found = guesses[:0]
    chart = Chart(target, guesses[0], natural=True)
    u = chart.coordinates(guesses)
    best = u[np.argsort(-chart.evaluate(u).log_density)[: 8 if target.size <= NEWTON else 1]]
    spread = np.fmax(u.std(0), 1e-12 * natural_scale(chart, guesses[0], 1e-100 + u[0]))
    u = np.concatenate([best, chart.coordinates(starts.inside(target, found))])
    if target.size > NEWTON:
        top, height = ascend_many_dimensions(chart, u[0], axis_widths(chart, u[0], spread))
        if target.size > DENSE:
            return Maximum(chart.evaluate(top).x, height, None)
        u = top[None]
    basis = np.tile(np.diag(spread / 10), (len(u), 1, 1))
    summit = ascend(chart, u, basis, 200)
    # A bent ridge is slow to climb, and a bound is hard to reach on a straight one: try both.
    straight, tops = replace(chart, straight=True), chart.evaluate(summit.u).x
    best = np.argsort(-summit.log_density)[:3]
    scales = chart.slope(tops[best]) / straight.slope(tops[best])
    other = ascend(
        straight, straight.coordinates(tops[best]), scales[:, :, None] * basis[best], 3000
    )
    if other.log_density.max() > summit.log_density.max() + 1e-5:
        chart, summit, spread = straight, other, spread * scales[0]
    i = int(summit.log_density.argmax())
    end = chart.evaluate(summit.u[i])
    rising = np.abs(end.gradient * natural_scale(chart, end.x, np.zeros(target.size))) > 1e-3
    extreme = np.abs(np.log10(chart.slope(end.x) / chart.slope(guesses[0]))) > 12
    if (rising & (extreme | (np.abs(end.x) > 1e70))).any():
        return Maximum(end.x, np.inf, None)
    pinned = chart.slope(end.x) < 1e-3 * spread * chart.slope(guesses).mean(0)
    shape = None if pinned.any() else _curvature(chart, summit.u[i], summit.basis[i])
    return Maximum(np.where(pinned, _nearer_bound(target, end.x), end.x), float(end.raw), shape)


def _nearer_bound(target: Target, x: Array) -> Array:
    return np.where(x - target.lower < target.upper - x, target.lower, target.upper)


def _curvature(chart: Chart, u: Array, basis: Array) -> Gaussian | None:
    """Central differences along the whitened axes, in x itself."""
    x = chart.evaluate(u).x
    basis = chart.slope(x)[:, None] * basis
    size = len(x)
    free = replace(chart.target, lower=np.full(size, -np.inf), upper=np.full(size, np.inf))
    ahead, behind = Chart(free, x).evaluate(1e-3 * np.stack([basis.T, -basis.T])).gradient
    curvature = (behind - ahead) @ basis / 2e-3
    if (
        not np.isfinite(curvature).all()
        or np.abs(chart.evaluate(u).gradient / chart.slope(x) @ basis).max() > 0.02
    ):
        return None
    values, axes = np.linalg.eigh((curvature + curvature.T) / 2)
    return Gaussian(x, basis @ (axes / np.sqrt(values))) if values[0] > 1e-3 else None
