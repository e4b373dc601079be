"""An observation, as points and a fitted band."""

from dataclasses import replace
from typing import Any

from bayesinf.errors import SpecError
from bayesinf.report.figures import data
from bayesinf.report.figures.canvas import with_unit
from bayesinf.report.figures.data import LEVELS, Band, Panel, Points
from bayesinf.results.checks import predictions
from bayesinf.results.naming import as_list
from bayesinf.results.plots import marginals
from bayesinf.results.solution import Solution
from bayesinf.spec.arrays import Array, as_array
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.observations.base import Observation

MOST_PANELS = 12


def figure(
    solution: Solution,
    chosen: Any = None,
    ax: Any = None,
    xlabel: Any = None,
    ylabel: Any = None,
    bins: Any = None,
    x: Any = None,
) -> Any:
    if chosen is None:
        chosen = drawable(solution)[:MOST_PANELS]
        if not chosen:  # There are no data to show, only a likelihood.
            return marginals.pairs(solution, None)
    for what, given in ("bins", bins), ("x", x):
        if given is not None:
            as_array(given, what)  # Not every kind of observation looks at them.
    listed = as_list(chosen)
    if not listed or (ax is not None and len(listed) > 1):
        raise SpecError(f"ax= takes one observation, so name it, as in fit.plot({listed[:1]!r})")
    labels: Any = {
        k: str(v) for k, v in (("x_label", xlabel), ("y_label", ylabel)) if v is not None
    }
    observations = [predictions.observation_of(solution, name) for name in listed]
    labels |= {"title": ""} if len(solution.model.observations) == 1 else {}
    return data.figure([replace(_panel(solution, o, bins, x), **labels) for o in observations], ax)


def drawable(solution: Solution) -> list[str]:
    return [name for name, o in solution.model.observations.items() if o.is_drawable]


def _panel(solution: Solution, observation: Observation, bins: Any, x: Any) -> Panel:
    def median(expression: Expression) -> Array:
        return predictions.quantiles(solution, expression, [0.5])[0]

    pulls = predictions.against_data(solution, observation.as_points(bins))["pull"]
    picture = observation.picture(median, None if x is None else as_array(x, "x"), bins)
    points = Points(
        picture.x,
        picture.y,
        picture.errors,
        pulls * picture.pull_sign,
        picture.x_errors,
        picture.upper_limits,
        picture.lower_limits,
        picture.names,
    )
    line = picture.line
    parts = [(name, median(part)) for name, part in line.parts]
    band = Band(line.x, predictions.quantiles(solution, line.expected, LEVELS), parts)
    x_label = with_unit(picture.x_label, str(picture.x_unit or ""))
    y_label = with_unit(picture.y_label, str(picture.y_unit or ""))
    return Panel(picture.title, points, band, x_label, y_label, picture.counts)
