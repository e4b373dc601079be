"""Pairs of quantities: their credible regions, and the corner plot."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from bayesinf.errors import ConvergenceError, SpecError
from bayesinf.inference.sample import BATCHES, Sample
from bayesinf.report.figures import boxes, corner
from bayesinf.report.figures.boxes import Boxes
from bayesinf.report.figures.contours import Coordinate, JointDensity, Regions, outskirts
from bayesinf.report.figures.densities import Density
from bayesinf.results.estimate import check_level
from bayesinf.results.plots.curves import density
from bayesinf.results.solution import Solution
from bayesinf.results.summaries import probabilities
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
    marginals = [_Side(quantity, levels, False) for quantity in pair]
    return dict(zip(levels, _regions(*marginals, levels, thin=False).polygons, strict=True))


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
    sides = [_Side(quantity, levels, True) for quantity in marginals]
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
    title = "" if quantity.is_discrete else f"${probabilities.rounded(quantity, 0).latex()}$"
    support = quantity.support(0)
    if quantity.circle:
        support = quantity.cuts[0].place, quantity.cuts[0].place + quantity.circle.period
    curve, interval = density(quantity, quantity.label), probabilities.interval(quantity)
    return corner.Variable(curve, interval, support, quantity.unit, title)


class _Side:
    """A quantity, and its marginal as far out as regions at some levels can reach.

    In a figure, the regions of one that has a logarithmic axis are the smallest on that axis.
    """

    def __init__(self, quantity: Quantity, levels: Sequence[float], is_drawn: bool) -> None:
        self.quantity, self.values, self._tail = quantity, quantity.values[:, 0], outskirts(levels)
        self.density: Density = density(quantity, "", self._tail)
        self.per_log = is_drawn and self.density.log

    def at(self, rows: Array) -> Coordinate:
        """At some points of the fit's sample."""
        return Coordinate(self.values[rows], self.density, self.per_log)

    def within(self, sample: Sample, values: Array, rows: Array) -> Coordinate:
        """At some points of another sample."""
        own = density(self.quantity.in_sample(sample, values), "", self._tail)
        return Coordinate(values[rows], own, self.per_log)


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
    sample, effective = x.quantity.sample, min(_CONTOURED, x.quantity.ess, y.quantity.ess)
    outside = 1 - max(levels)
    points, found = outside * min(x.quantity.ess, y.quantity.ess), None
    if outside < _FAR and points < _FEW:
        found = with_far_points([x.quantity, y.quantity], [x.density.log, y.density.log], outside)
    if found is None:
        rows, weights = _thinned(sample) if thin else _by_batch(sample)
        joint = JointDensity(x.at(rows), y.at(rows), weights, effective, levels)
    else:
        rows, weights = _by_batch(sample := found[0])
        pair = x.within(sample, sample.x[:, 0], rows), y.within(sample, sample.x[:, 1], rows)
        joint = JointDensity(*pair, weights, effective, levels)
        points = found[1] * joint.points_outside()
    if outside < _FAR and points < _FEWEST:
        raise ConvergenceError(
            f"the {max(levels):.10g} contour of {x.quantity.name} and {y.quantity.name} lies "
            f"beyond what can be sampled for it; fit again with ess={int(20 / outside)}",
            x.quantity.solution,
        )
    return joint.regions()


def _by_batch(sample: Sample) -> tuple[Array, Array]:
    """The rows in an order whose two halves are independent, and their weights."""
    rows = np.argsort(sample.batch, kind="stable")
    return rows, sample.weights[rows]


def _thinned(sample: Sample) -> tuple[Array, Array]:
    """Whole batches keep the evenness of quasi-random points, which resampling would lose."""
    rows, weights = _by_batch(sample)
    kept = sample.batch[rows] < BATCHES * _CONTOURED * (weights @ weights)
    if kept.sum() <= 3 * _CONTOURED:
        return rows[kept], weights[kept]
    chosen = sample.resampled(_CONTOURED, np.random.default_rng(0))
    return chosen[np.argsort(sample.batch[chosen])], np.full(_CONTOURED, 1 / _CONTOURED)
