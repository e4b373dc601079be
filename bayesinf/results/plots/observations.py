"""An observation, as points and a fitted band; or as maps, for counts in two dimensions."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesinf.arguments import check_flag
from bayesinf.errors import SpecError
from bayesinf.report.figures import data
from bayesinf.report.figures.canvas import with_unit
from bayesinf.report.figures.data import LEVELS, Band, Panel, Points
from bayesinf.report.figures.maps import Maps, Side
from bayesinf.results.checks import predictions
from bayesinf.results.naming import as_list
from bayesinf.results.plots import pairs, stacks
from bayesinf.results.solution import Solution
from bayesinf.spec.arrays import Array, as_array
from bayesinf.spec.axes import Axis, padded
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.observations.base import Observation
from bayesinf.spec.observations.picture import TAIL, Line, Picture

MOST_PANELS = 12


def figure(
    solution: Solution,
    chosen: Any = None,
    ax: Any = None,
    xlabel: Any = None,
    ylabel: Any = None,
    bins: Any = None,
    x: Any = None,
    prefit: bool = False,
) -> Any:
    prefit = check_flag(prefit, "prefit")
    if chosen is None:
        chosen = drawable(solution)[:MOST_PANELS]
        if not chosen:  # There are no data to show, only a likelihood.
            return pairs.figure(solution)
    if bins is not None:
        as_array(bins, "bins")  # Not every kind of observation looks at them.
    listed = as_list(chosen)
    if not listed or (ax is not None and len(listed) > 1):
        raise SpecError(f"ax= takes one observation, so name it, as in fit.plot({listed[:1]!r})")
    labels: Any = {
        k: str(v) for k, v in (("x_label", xlabel), ("y_label", ylabel)) if v is not None
    }
    observations = [predictions.observation_of(solution, name) for name in listed]
    labels |= {"title": ""} if len(solution.model.observations) == 1 else {}
    views = [view for o in observations for view in o.views(x)]
    found = [pair for view in views for pair in _panels(solution, view, bins, x, prefit)]
    stacked = stacks.arranged(solution, observations, [layers for _, layers in found], prefit)
    panels = [
        replace(panel, stack=stack) if isinstance(panel, Panel) else panel
        for (panel, _), stack in zip(found, stacked, strict=True)
    ]
    if ax is not None and len(panels) > 1:
        raise SpecError(
            f"{observations[0].name!r} has a panel for each of its variables, but ax= takes one. "
            "Choose it by its name, with x=, or leave out ax="
        )
    return data.figure([replace(panel, **labels) for panel in panels], ax)


def drawable(solution: Solution) -> list[str]:
    return [name for name, o in solution.model.observations.items() if o.is_drawable]


def _panels(
    solution: Solution, observation: Observation, bins: Any, x: Any, prefit: bool
) -> list[tuple[Panel | Maps, dict[str, Array]]]:
    """Each comes with the processes that it is to stack."""

    def median(expression: Expression) -> Array:
        return predictions.quantiles(solution, expression, [0.5], prefit)[0]

    table = predictions.against_data(solution, observation.as_points(bins), prefit=prefit)
    pictures, shape = observation.pictures(median, x, bins), observation.data.shape
    if pictures[0].counts and len(shape) == 2 and min(shape) > 1 and x is None and bins is None:
        return [(_maps(observation, table), {})]
    return [
        (_panel(solution, p, table["pull"], prefit), stacks.means_of(solution, p.line, prefit))
        for p in pictures
    ]


def _panel(solution: Solution, picture: Picture, pulls: Array, prefit: bool) -> Panel:
    points = Points(
        picture.x,
        picture.y,
        picture.errors,
        pulls * picture.pull_sign,
        picture.x_errors,
        picture.upper_limits,
        picture.lower_limits,
        picture.names,
        picture.outer,
    )
    x_label = with_unit(picture.x_label, str(picture.x_unit or ""))
    y_label = with_unit(picture.y_label, str(picture.y_unit or ""))
    band = _band(solution, picture.line, prefit)
    return Panel(picture.title, points, band, x_label, y_label, picture.counts)


def _band(solution: Solution, line: Line, prefit: bool) -> Band:
    quantiles = partial(predictions.quantiles, prefit=prefit)
    parts = [(name, quantiles(solution, part, [0.5])[0]) for name, part in line.parts]
    name = "Before the fit" if prefit else "Fit"
    band = Band(line.x, quantiles(solution, line.expected, LEVELS), parts, name=name)
    if line.scatter is None:
        return band
    # One pull serves all x, so that the band is smooth.
    new_objects = predictions.with_scatter(solution, line.expected, line.scatter, ())
    return replace(band, scatter=quantiles(*new_objects, [TAIL, 1 - TAIL]))


def _maps(observation: Observation, table: dict[str, Array]) -> Maps:
    shape = observation.data.shape
    counts, expected, pulls = (table[key].reshape(shape) for key in ("data", "prediction", "pull"))
    axes = padded(observation.axes, 2)
    labels = [
        (axis and axis.name) or (letter if axis and axis.is_binned else f"{place} index")
        for axis, letter, place in zip(axes, "xy", ("First", "Second"), strict=True)
    ]
    x, y = map(_side, axes, shape)
    return Maps(observation.name, counts, expected, pulls, x, y, *labels)


def _side(axis: Axis | None, count: int) -> Side:
    """A histogram's own edges if they can be drawn, and otherwise one step for each cell."""
    steps = np.arange(count + 1) - 0.5
    if axis is None or axis.is_default:
        return Side(steps)
    if not axis.is_binned:
        return Side(steps, [str(key) for key in axis.keys.tolist()])
    lower, upper = axis.keys.T
    if np.isfinite(axis.keys).all() and np.allclose(lower[1:], upper[:-1], atol=0):
        return Side(np.append(lower, upper[-1]))
    return Side(steps, [f"{start:g} to {stop:g}" for start, stop in axis.keys])
