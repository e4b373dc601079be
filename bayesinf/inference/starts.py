"""Where to start climbing from, given only the priors."""

import numpy as np

from bayesinf.inference.target import Chart, Evaluation, Target
from bayesinf.spec.arrays import Array

_DECADES = np.arange(-48, 48.1, 1 / 3)


def inside(target: Target, x: Array) -> Array:
    return np.clip(x, np.nextafter(target.lower, np.inf), np.nextafter(target.upper, -np.inf))


def from_priors(target: Target, uniform: Array, decades: float = 2.5) -> Array:
    """Points that follow the priors. Improper ones spread over `decades` either side of 1."""
    x = target.quantile(uniform)
    unbounded = np.isinf(target.lower) & np.isinf(target.upper)
    size = 10 ** (decades * (2 * np.where(unbounded, (2 * uniform + 0.5) % 1, uniform) - 1))
    beyond = np.where(
        np.isfinite(target.lower),
        target.lower + size * np.fmax(np.abs(target.lower) * 1e-3, 1),
        target.upper - size * np.fmax(np.abs(target.upper) * 1e-3, 1),
    )
    between = target.lower + (target.upper - target.lower) * size / (1 + size)
    guess = np.where(np.isfinite(between), between, beyond)
    guess = np.where(unbounded, np.where(uniform < 0.5, -size, size), guess)
    return inside(target, np.where(np.isfinite(x), x, guess))


def first_chart(target: Target) -> Chart:
    """Anchored at 0 wherever the bounds allow, so that any magnitude keeps its digits."""
    middle = from_priors(target, np.full((1, target.size), 0.5))[0]
    return Chart(target, np.where((target.lower < 0) & (target.upper > 0), 0.0, middle))


def merit(chart: Chart, found: Evaluation) -> Array:
    """The density, less the pull towards infinity of improper priors, and with ties going to 1."""
    target = chart.target
    improper = target.improper.any(0)
    x = found.x[..., improper]
    size = np.log(np.abs(x) + 1e-300)
    pull = np.log(chart.slope(found.x)[..., improper]) + target.power[improper] * size
    return np.nan_to_num(found.log_density - (pull + 0.01 * np.abs(size)).sum(-1), nan=-np.inf)


def line_values(target: Target, count: int, sparse: int = 1) -> list[Array]:
    """For each coordinate, ascending values across its prior and across all magnitudes."""
    uniform = np.tile((np.arange(count)[:, None] + 0.5) / count, target.size)
    lines = []
    for lower, upper, spread in zip(
        target.lower, target.upper, from_priors(target, uniform, 4).T, strict=True
    ):
        sizes = 10 ** _DECADES[::sparse]
        origin = np.clip(0, lower, upper)
        values = np.unique(np.concatenate([spread, origin + sizes, origin - sizes]))
        lines.append(values[(values > lower) & (values < upper)])
    return lines


def along(chart: Chart, x: Array, coordinate: int, values: Array) -> Evaluation:
    """The density on the line through each of the points x."""
    points = np.repeat(x[:, None], len(values), axis=1)
    points[:, :, coordinate] = values
    return chart.evaluate(chart.coordinates(points))


def swept(chart: Chart, x: Array, coordinates: Array, lines: list[Array]) -> Array:
    """Move each coordinate in turn to its best value, which finds its order of magnitude."""
    x, rows = x.copy(), np.arange(len(x))
    best = merit(chart, chart.evaluate(chart.coordinates(x)))
    for _ in range(3):
        before = best
        for i in coordinates:
            merits = merit(chart, along(chart, x, i, lines[i]))
            top = merits.argmax(1)
            x[:, i] = np.where(merits[rows, top] > best, lines[i][top], x[:, i])
            best = np.fmax(best, merits[rows, top])
        if len(coordinates) < 2 or not (best > before + 1e3).any():
            break
    return x


def peaks_on_lines(chart: Chart, x: Array, lines: list[Array], most: int) -> Array:
    """The other local maxima along each axis through x: another mass, period or phase."""
    found = [np.empty((0, len(x)))]
    for i, values in enumerate(lines):
        values = np.union1d(values, x[i])
        line = along(chart, x[None], i, values)
        height = np.pad(line.log_density[0], 1, constant_values=-np.inf)
        margin = 1e-9 * (1 + np.abs(height[1:-1]))
        is_peak = (height[1:-1] > height[:-2] + margin) & (height[1:-1] > height[2:] + margin)
        is_peak[[0, -1]] = False
        home = np.searchsorted(values, x[i])
        is_peak[max(home - 1, 0) : home + 2] = False
        peaks = np.flatnonzero(is_peak)
        found.append(line.x[0, peaks[np.argsort(-height[1:-1][peaks])[:most]]])
    return np.concatenate(found)


def mirror_images(target: Target, x: Array) -> Array:
    """x with one, two or all signs flipped, or two coordinates swapped, where the bounds allow."""
    size = len(x)
    images = [x * (1 - 2 * np.eye(size)), -x[None]]
    for i, j in zip(*np.triu_indices(size if size <= 12 else 0, 1), strict=True):
        flipped, swapped = x.copy(), x.copy()
        flipped[[i, j]], swapped[[i, j]] = -x[[i, j]], x[[j, i]]
        images.append(np.stack([flipped, swapped]))
    points = np.concatenate(images)
    return points[target.contains(points)]
