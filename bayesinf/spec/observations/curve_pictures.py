"""How a curve is drawn: along its one x, or along each predictor with the others held still."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.expression import Constant, Expression
from bayesinf.spec.expressions.shaping import ravel
from bayesinf.spec.observations.complex_data import two_lines
from bayesinf.spec.observations.picture import SMOOTH, Line, Median, Picture
from bayesinf.spec.observations.predictors import Predictor, argument_of


def along_x(curve: Any, plain: Picture, median: Median, is_own_x: bool) -> Picture:
    """The picture of a curve with one predictor, or at places that the user chose."""
    first, *others = curve.predictors
    found = replace(plain, y_label="Re y and Im y") if curve.is_complex else plain
    if not others:
        found = replace(found, x_errors=_bars_across(curve, first, median))
    if not np.ptp(found.x):
        return found
    is_smooth = is_own_x and curve.positions is not None
    line = _line(curve, found.x, curve.prediction, {first: None} if is_smooth else {})
    return replace(found, line=line)


def projection(curve: Any, plain: Picture, median: Median, shown: Predictor) -> Picture:
    """Partial residuals: each y is moved along the fit to the medians of the other predictors."""
    # A value that was measured suits a predictor that only takes a few.
    held = {p: np.quantile(p.x, 0.5, method="lower") for p in curve.predictors if p is not shown}
    expected = curve.at({p: Constant(np.full(p.x.shape, value)) for p, value in held.items()})
    moved = median(curve.for_each_point(expected - curve.prediction))
    x, places = np.resize(shown.x, len(plain.y)), [f"{p.name} = {v:.3g}" for p, v in held.items()]
    label = "Re y and Im y" if curve.is_complex else "y"
    if held:
        label += f" at {', '.join(places) if len(places) < 3 else 'the median of the others'}"
    return replace(
        plain,
        x=x,
        y=plain.y + moved,
        line=_line(curve, x, expected, {shown: None, **held} if np.ptp(x) else {}),
        x_errors=_bars_across(curve, shown, median),
        x_label=shown.name,
        x_unit=curve.units.get(argument_of("x", shown.column)),
        y_label=label,
        names=None,
    )


def _bars_across(curve: Any, predictor: Predictor, median: Median) -> Array | None:
    if predictor.x_errors is None:
        return None
    sides = [predictor.quoted] * 2 if predictor.is_normal else predictor.errors.sides
    return np.array([median(curve.for_each_point(side)) for side in sides])


def _line(curve: Any, x: Array, expected: Expression, smooth: dict[Predictor, Any]) -> Line:
    """Through the points; or smooth, along the predictor that `smooth` gives no value."""
    scatter = curve.scatter if curve.has_scatter else None
    if smooth and (scatter is None or not scatter.shape):
        even = np.linspace(x.min(), x.max(), SMOOTH)
        grid = np.union1d(even, np.quantile(x, np.linspace(0, 1, SMOOTH)))
        new = {p.column: grid if value is None else value for p, value in smooth.items()}
        with suppress(SpecError):  # With shifts for each point, it has no value between them.
            values = curve.at_new(new.get(None, new), whole=True)
            line = two_lines(grid, values) if curve.is_complex else Line(grid, values)
            return replace(line, scatter=scatter)
    scatter = None if scatter is None else ravel(curve.for_each_point(scatter))
    if not curve.is_complex:
        return Line.through(x, curve.for_each_point(expected), False, scatter)
    order = np.argsort(points := x[: len(x) // 2])
    line = two_lines(points[order], expected.reshape(2, -1)[:, order])
    if scatter is None:
        return line
    return replace(line, scatter=two_lines(points, scatter.reshape(2, -1)[:, order]).expected)
