"""Pairs of quantities: their credible regions, and the corner plot."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from bayesinf.errors import ConvergenceError, SpecError
from bayesinf.inference.sample import BATCHES, Sample
from bayesinf.report.figures import boxes, corner
from bayesinf.report.figures.boxes import Boxes
from bayesinf.report.figures.clusters import clusters
from bayesinf.report.figures.contours import Coordinate, JointDensity, Regions, outskirts, regions
from bayesinf.report.figures.densities import Density
from bayesinf.results.estimate import check_level
from bayesinf.results.plots.curves import density
from bayesinf.results.solution import Solution
from bayesinf.results.summaries import intervals
from bayesinf.results.summaries.far_contours import with_far_points
from bayesinf.results.summaries.quantity import Quantity, quantities_of
from bayesinf.results.summaries.verdict import leading
from bayesinf.spec.arrays import Array, as_array

LEVELS = (0.6827, 0.95)
MOST_IN_CORNER, _MOST_LEVELS = 12, 10
_USUAL_IN_CORNER = 6
# More points than this would not show in a contour that is not far out.
_CONTOURED = 12_000
# A contour is far out if it leaves less than this probability outside.
_FAR = 0.02
# A far contour with fewer effective points outside gets more. Below the last, it is refused.
_FEW, _FEWEST = 150, 8


def contours(solution: Solution, x: Any, y: Any, levels: Any) -> dict[float, list[Array]]:
    levels, pair = _checked(levels), quantities_of(solution, [x, y])
    for quantity in pair:
        quantity.need_scalar("each side of a contour")
        if density(quantity, "").discrete:
            raise SpecError(
                f"a contour is of continuous quantities, and {quantity.name} is discrete; use its "
                ".probabilities, or fit.given for the contours at one of its values"
            )
    across, up = (_Side.of(quantity, levels, False) for quantity in pair)
    return dict(zip(levels, _regions(across, up, levels, thin=False).polygons, strict=True))


def figure(solution: Solution, quantities: Any = None, levels: Any = LEVELS) -> Any:
    levels = sorted(_checked(levels), reverse=True)
    if quantities is None:
        chosen = [p.name for p in leading(solution) if p.size <= MOST_IN_CORNER]
        marginals = _elements(solution, chosen)[:_USUAL_IN_CORNER]
    else:
        marginals = _elements(solution, quantities)
    if not 1 <= len(marginals) <= MOST_IN_CORNER:
        raise SpecError(
            f"a corner plot takes 1 to {MOST_IN_CORNER} numbers, and there are {len(marginals)}; "
            "give a list of names, or of elements such as parameter[0]"
        )
    sides = [_Side.of(quantity, levels, True) for quantity in marginals]
    panels = {(i, j): _panel(x, y, levels) for (i, x), (j, y) in combinations(enumerate(sides), 2)}
    return corner.figure([_variable(quantity) for quantity in marginals], panels, levels)


def _checked(levels: Any) -> list[float]:
    given = as_array(levels, "levels").ravel().tolist()
    if not 1 <= len(given) <= _MOST_LEVELS:
        raise SpecError(f"levels must be 1 to {_MOST_LEVELS} probabilities, such as (0.6827, 0.95)")
    return list(dict.fromkeys(check_level(level, "one of the levels") for level in given))


def _elements(solution: Solution, quantities: Any) -> list[Quantity]:
    whole = quantities_of(solution, quantities)
    return [m[index] if index else m for m in whole for index in np.ndindex(m.shape)]


def _variable(quantity: Quantity) -> corner.Variable:
    title = "" if quantity.is_discrete else f"${intervals.rounded(quantity, 0).latex()}$"
    support = quantity.support(0)
    if quantity.circle:
        support = quantity.cuts[0].place, quantity.cuts[0].place + quantity.circle.period
    curve, interval = density(quantity, quantity.label), intervals.interval(quantity)
    return corner.Variable(curve, interval, support, quantity.unit, title)


class _Side(NamedTuple):
    """A quantity, and its marginal as far out as the regions can reach.

    In a figure, the regions of one that has a logarithmic axis are the smallest on that axis.
    """

    quantity: Quantity
    density: Density
    per_log: bool

    @classmethod
    def of(cls, quantity: Quantity, levels: Sequence[float], is_drawn: bool) -> "_Side":
        curve = density(quantity, "", outskirts(levels))
        return cls(quantity, curve, is_drawn and curve.log)

    @property
    def values(self) -> Array:
        return self.quantity.values[:, 0]


def _panel(x: _Side, y: _Side, levels: Sequence[float]) -> Regions | Boxes:
    weights = x.quantity.sample.weights
    if x.density.discrete and y.density.discrete:
        steps = np.array([boxes.spacing(side.density.x) for side in (x, y)])
        return boxes.squares(x.values, y.values, weights, steps, levels)
    if x.density.discrete:
        step = boxes.spacing(x.density.x)
        return boxes.bars(x.values, y.values, weights, step, y.density.log, levels)
    if y.density.discrete:
        step = boxes.spacing(y.density.x)
        return boxes.bars(y.values, x.values, weights, step, x.density.log, levels).transposed()
    return _regions(x, y, levels, thin=max(levels) < 1 - _FAR)


def _regions(x: _Side, y: _Side, levels: Sequence[float], thin: bool) -> Regions:
    own, effective = x.quantity.sample, min(x.quantity.ess, y.quantity.ess)
    sample = Sample(np.column_stack([x.values, y.values]), own.log_weights, own.batch)
    worth, outside, tail = (
        effective * (own.weights @ own.weights),
        1 - max(levels),
        outskirts(levels),
    )
    logs, far = [x.density.log, y.density.log], None
    if outside < _FAR and outside * effective < _FEW:
        far = with_far_points([x.quantity, y.quantity], logs, outside)
    sample, worth = far or (sample, worth)
    u, v = (
        np.log(np.fmax(w, 1e-300)) if log else w for w, log in zip(sample.x.T, logs, strict=True)
    )
    parts = []
    for rows in (groups := clusters(u, v, sample.weights, tail)):
        part = Sample(sample.x[rows], sample.log_weights[rows], sample.batch[rows])
        kept, weights = _thinned(part) if thin else (slice(None), part.weights)
        first, second = (
            Coordinate(
                values[kept],
                density(side.quantity.in_sample(part, values), "", tail)
                if far or groups[1:]
                else side.density,
                side.per_log,
            )
            for side, values in zip((x, y), part.x.T, strict=True)
        )
        weights = weights / weights.sum() * sample.weights[rows].sum()
        parts.append(
            JointDensity(first, second, weights, worth / (part.weights @ part.weights), tail)
        )
    found = regions(parts, levels)
    if outside < _FAR and (worth * found.points_outside if far else outside * effective) < _FEWEST:
        raise ConvergenceError(
            f"the {max(levels):.10g} contour of {x.quantity.name} and {y.quantity.name} lies "
            f"beyond what can be sampled for it; fit again with ess={int(20 / outside)}",
            x.quantity.solution,
        )
    return found


def _thinned(sample: Sample) -> tuple[Array, Array]:
    """Some rows and their weights. Whole batches keep the evenness of quasi-random points."""
    rows = np.flatnonzero(sample.batch < BATCHES * _CONTOURED * (sample.weights @ sample.weights))
    if len(rows) <= 3 * _CONTOURED:
        return rows, sample.weights[rows]
    return np.unique(sample.resampled(3 * _CONTOURED, np.random.default_rng(0)), return_counts=True)
