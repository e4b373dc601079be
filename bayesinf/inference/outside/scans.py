"""Where to evaluate a line across one prior, so that no peak on it is missed."""

from collections.abc import Callable, Iterator

import numpy as np

from bayesinf.inference.outside.climbing import Point, scales
from bayesinf.inference.outside.target import Calls
from bayesinf.inference.search.newton import Summit
from bayesinf.inference.search.scans import Unresolved
from bayesinf.spec.arrays import Array

# The scan of a dear coordinate starts with this many cells, and may grow to this many.
_FIRST_CELLS, _MOST_CELLS = 8, 8192
# The most cells in the scan of a cheap coordinate.
_CHEAP_CELLS = 4096
# A cell is halved if y at its middle is off the line by this share of its change across the cell,
# and by that share of its spread along the scan.
_BENT, _VISIBLE = 0.35, 0.1
# With fewer values of y than this, as from a log likelihood, an unresolved cell often looks
# straight by chance. So many cells on either side must then look straight too.
_FEW_VALUES, _NEIGHBOURS = 8, 2
# With so few values, a flat stretch may also hide a peak. So the cells are made narrower than the
# known peak, up to this many of them.
_PLATEAU_CELLS = 512
# A line with this many peaks may be that of a period, whose aliases are called echoes here.
_RIPPLES = 8
# A ripple is an echo if it stands out by this share of what the top does. So many are followed up.
_ECHO, _MOST_ECHOES = 0.5, 96


def line(top: Point, position: int, knots: Array) -> Array:
    return np.where(np.arange(len(top.u)) == position, knots[:, None], top.u)


def scanned(
    calls: Calls,
    top: Point,
    position: int,
    from_priors: Callable[[Array], Array],
    settled: Callable[[Array], Summit],
) -> Array:
    """The knots of a line through a top, which resolve y; or, if it costs no calls, the peak.

    Args:
        calls: The density.
        top: The point that the line goes through.
        position: The coordinate that moves.
        from_priors: Takes uniform numbers to points u.
        settled: Solves for the cheap coordinates at points u.
    """
    here, sigma = top.u[position], 1 / np.linalg.norm(top.shape.inverse[:, position])

    def evenly(cells: int) -> Array:
        # Twice the cells keep the old knots, and with them the calls that were made.
        levels = np.tile((0.0025 + 0.995 * np.arange(cells + 1) / cells)[:, None], calls.size)
        knots = from_priors(levels)[:, position]
        return np.union1d(knots[np.isfinite(knots)], [here])

    if position not in calls.dear:
        count = int(np.clip(8 * scales(calls, top.u)[position] / sigma, 64, _CHEAP_CELLS))
        return np.union1d(evenly(count), here + sigma * np.arange(-6, 7))
    knots, has_few = evenly(count := _FIRST_CELLS), calls.width < _FEW_VALUES
    if has_few:
        # A Gaussian is this wide half way down to the usual height of the line.
        usual = np.median(settled(line(top, position, knots)).log_density)
        width = 2 * sigma * np.sqrt(top.height - usual)
        while count < _PLATEAU_CELLS and _gap(knots, here) > width:
            knots = evenly(count := 2 * count)
    return _halved(calls, top, position, knots, 4 * sigma, _NEIGHBOURS * has_few)


def _gap(knots: Array, here: float) -> float:
    """The distance between the two knots on either side of one."""
    return float(np.ptp(knots[max((i := int(np.searchsorted(knots, here))) - 1, 0) : i + 2]))


def _halved(
    calls: Calls, top: Point, position: int, knots: Array, finest: float, neighbours: int
) -> Array:
    """More knots, until y is about straight between them."""
    cells = np.column_stack([knots[:-1], knots[1:]])
    y = calls.given.values(line(top, position, knots))
    spread = np.nanmedian(np.linalg.norm(np.nan_to_num(y - np.nanmedian(y, 0)), axis=1))
    while len(cells):
        if len(knots) > _MOST_CELLS:
            raise Unresolved(position, _MOST_CELLS)
        knots = np.union1d(knots, middles := cells.mean(1))
        low, middle, high = (
            calls.given.values(line(top, position, k)) for k in (cells[:, 0], middles, cells[:, 1])
        )
        off = np.linalg.norm(middle - (low + high) / 2, axis=1)
        is_bent = off > np.fmax(_BENT * np.linalg.norm(high - low, axis=1), _VISIBLE * spread)
        near = np.convolve(is_bent, np.ones(2 * neighbours + 1))[neighbours:][: len(cells)]
        halves = np.column_stack([cells[:, 0], middles, middles, cells[:, 1]])
        cells = halves[(near > 0) & (np.diff(cells)[:, 0] > finest)].reshape(-1, 2)
    return knots


def is_peak(heights: Array) -> Array:
    beside = np.pad(heights, 1, constant_values=-np.inf)
    return (heights > beside[:-2]) & (heights >= beside[2:])


def echoes(
    top: Point,
    found: Summit,
    others: Array,
    from_priors: Callable[[Array], Array],
    settled: Callable[[Array], Summit],
) -> Iterator[Summit]:
    """For each place on a rippled line that may hide a peak: coarse lines along the `others`.

    The alias of a period has a phase of its own. At the phase of the top it may be a trough, or
    not show at all. So the line is repeated with the others moved half way down from the top.
    """
    heights = found.log_density
    if not len(others) or is_peak(heights).sum() < _RIPPLES:
        return
    rise = top.height - np.median(heights[np.isfinite(heights)])
    step = np.zeros(len(top.u))
    step[others] = np.sqrt(max(rise, 0)) / np.linalg.norm(top.shape.inverse[:, others], axis=0)
    # If the first step only changes a size, then one with alternating signs turns the phase.
    turned = step.copy()
    turned[others[::2]] *= -1
    lines = [found, *(settled(found.u + each) for each in (step, turned)[: len(others)])]
    sizes = np.array([_standing_out(each.log_density) for each in lines])
    sizes /= np.append(rise, sizes[1:].max(1))[:, None]
    which, sizes = np.nan_to_num(sizes).argmax(0), np.nan_to_num(sizes).max(0)
    rows = np.flatnonzero(is_peak(sizes) & (sizes > _ECHO))
    levels = (np.arange(_FIRST_CELLS) + 0.5) / _FIRST_CELLS
    knots = from_priors(np.tile(levels[:, None], len(top.u)))
    for i in rows[np.argsort(-sizes[rows])][:_MOST_ECHOES]:
        here = found.u[i]
        crossing = (np.where(np.arange(len(here)) == j, knots, here) for j in others)
        yield settled(np.vstack([here, lines[which[i]].u[i], *crossing]))


def _standing_out(heights: Array) -> Array:
    is_finite = np.isfinite(heights)
    usual = np.median(heights[is_finite]) if is_finite.any() else 0.0
    return np.where(is_finite, np.abs(heights - usual), 0.0)
