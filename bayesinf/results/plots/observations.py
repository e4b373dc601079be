"""Each kind of observation, as points and a fitted band."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import betaincinv

from bayesinf.errors import SpecError
from bayesinf.report.figures import data
from bayesinf.report.figures.data import LEVELS, Band, Panel, Points
from bayesinf.results.checks import predictions
from bayesinf.results.naming import as_list
from bayesinf.results.plots import marginals
from bayesinf.results.solution import Solution
from bayesinf.spec.arrays import Array, as_array
from bayesinf.spec.error_models import Asymmetric
from bayesinf.spec.expressions.expression import Constant, Expression
from bayesinf.spec.observations.base import Likelihood, Observation
from bayesinf.spec.observations.counting import Counts, Trials
from bayesinf.spec.observations.curve import Curve
from bayesinf.spec.observations.events import Events
from bayesinf.spec.observations.measurements import Measured
from bayesinf.spec.poisson import central_interval

MOST_PANELS = 12
_SMOOTH = 300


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
    return [
        name
        for name, o in solution.model.observations.items()
        if not isinstance(o, Likelihood) and (o.data.size or isinstance(o, Events))
    ]


def _panel(solution: Solution, observation: Observation, bins: Any, x: Any) -> Panel:
    if isinstance(observation, Events):
        return _events(solution, observation, bins)
    expected = observation.prediction
    y, own_x = observation.data.ravel(), x is None
    x = getattr(observation, "x", None) if own_x else as_array(x, "x")
    if not own_x and not (x.shape == y.shape and np.isfinite(x).all()):
        raise SpecError(f"x must have a finite number for each of the {len(y)} points")
    has_x = x is not None and x.shape == y.shape and np.isfinite(x).all()
    x = x if has_x else np.arange(len(y), dtype=float)
    names = observation.labels or ([""] if len(y) == 1 else None)
    pulls = predictions.against_data(solution, observation)["pull"]
    points = Points(x, y, None, pulls, names=None if has_x else names)
    if isinstance(observation, Measured):
        points, x_label, y_label = _measured(solution, observation, points), "Point", "Value"
    elif isinstance(observation, Trials):
        points, x_label, y_label = _fractions(observation, points), "Point", "Fraction of successes"
        expected = observation.probability
    else:
        points, x_label, y_label = _counts(points), "Bin", "Counts"
    quantiles = predictions.quantiles(solution, observation, expected, LEVELS)
    band = _at_points(x, quantiles)
    if isinstance(observation, Curve):
        y_label = "y"
        order = np.argsort(x)
        band = Band(x[order], quantiles[:, order]) if np.ptp(x) else band
        with suppress(SpecError):  # With shifts for each point, it has no value between them.
            band = _smooth(solution, observation, x) if has_x and own_x else band
    if bins is not None and isinstance(observation, Counts):
        return _in_bins(observation.name, points, quantiles, bins)
    x_label = "x" if has_x else "" if names and len(names) <= 40 else x_label
    return Panel(observation.name, points, band, x_label, y_label, y_label == "Counts")


def _in_bins(name: str, points: Points, quantiles: Array, bins: Any) -> Panel:
    """Counts between edges, each scaled to the width of the narrowest bin."""
    edges, count = as_array(bins, "bins"), len(points.y)
    if edges.shape != (count + 1,) or not (np.diff(edges) > 0).all() or np.isinf(edges).any():
        raise SpecError(
            f"for the {count} counts of {name!r}, bins must be {count + 1} rising edges"
        )
    widths = np.diff(edges)
    scale, x = widths.min() / widths, edges[:-1] + widths / 2
    points = Points(x, points.y * scale, points.errors * scale, points.pulls)
    return Panel(
        "", points, Band(edges, quantiles * scale), name, f"Counts / {widths.min():.3g}", True
    )


def _at_points(x: Array, quantiles: Array) -> Band:
    """Steps where x is evenly spaced, and so implies its bins. Otherwise a line joins them."""
    order = np.argsort(x)
    x, steps = x[order], np.diff(x[order]) if len(x) > 1 else np.ones(1)
    if steps[0] > 0 and np.allclose(steps, steps[0], atol=0):
        x = np.append(x, x[-1] + steps[0]) - steps[0] / 2
    return Band(x, quantiles[:, order])


def _smooth(solution: Solution, curve: Curve, x: Array) -> Band:
    grid = np.union1d(
        np.linspace(x.min(), x.max(), _SMOOTH), np.quantile(x, np.linspace(0, 1, 200))
    )
    if len(grid) == 1:
        raise SpecError("all the points have one x")
    return Band(grid, predictions.quantiles(solution, None, curve.at_new(grid, whole=True), LEVELS))


def _counts(points: Points) -> Points:
    return replace(points, errors=np.abs(central_interval(points.y, LEVELS[1]) - points.y))


def _fractions(trials: Trials, points: Points) -> Points:
    """With Clopper and Pearson's intervals."""
    k, n = (part.ravel() for part in np.broadcast_arrays(trials.successes, trials.trials))
    lower = np.nan_to_num(betaincinv(k, n - k + 1, LEVELS[1]))
    upper = np.nan_to_num(betaincinv(k + 1, n - k, LEVELS[3]), nan=1)
    y = np.divide(k, n, out=np.full(len(k), np.nan), where=n > 0)
    pulls = points.pulls * (-1 if trials.stop == "successes" else 1)
    return replace(points, y=y, errors=np.abs([lower, upper] - y), pulls=pulls)


def _measured(solution: Solution, observation: Measured, points: Points) -> Points:
    def median(expression: Expression) -> Array:
        return predictions.quantiles(solution, observation, expression, [0.5])[0]

    model = (
        observation.y_errors if isinstance(observation, Curve) else observation.residual_model[0]
    )
    sides = (model.minus, model.plus) if isinstance(model, Asymmetric) else (model.quoted,) * 2
    x_errors = getattr(observation, "x_errors", None)
    upper, lower = (mask.ravel() for mask in observation.masks)
    return replace(
        points,
        errors=np.array([median(side) for side in sides]),
        x_errors=None if x_errors is None else median(x_errors),
        upper_limits=upper,
        lower_limits=lower,
    )


def _events(solution: Solution, events: Events, bins: Any) -> Panel:
    if not (bins is None or (isinstance(bins, int | np.integer) and 1 <= bins <= 10_000)):
        raise SpecError(f"for the events {events.name!r}, bins must be a number from 1 to 10,000")
    counts, edges = events.binned(bins), events.edges(bins)
    pulls = predictions.against_data(solution, counts)["pull"]
    # The outer bins of an open range take in the tails, but a picture of them should not.
    y = np.histogram(events.data, edges)[0].astype(float)
    points = _counts(Points(counts.x, y, None, pulls))
    # A narrow peak falls between evenly spaced points, but not between its own events.
    x = np.quantile(np.append(events.data, edges), np.linspace(0, 1, 2 * _SMOOTH))
    x = np.union1d(x.clip(edges[0], edges[-1]), np.linspace(edges[0], edges[-1], 2 * _SMOOTH))
    x, width = np.union1d(x, _around_peaks(solution, events, edges)), edges[1] - edges[0]
    expected = width * events.at_new(x)
    terms = [i for i, shape in enumerate(events.spectrum.shapes) if shape is not None]
    parts = [
        (
            _name(events.spectrum.yields[i], events.spectrum.shapes[i]),
            predictions.quantiles(solution, None, expected * events.share(Constant(x), i), [0.5])[
                0
            ],
        )
        for i in (terms if 1 < len(terms) <= 5 else ())
    ]
    band = Band(x, predictions.quantiles(solution, None, expected, LEVELS), parts)
    return Panel("", points, band, events.name, f"Events / {width:.3g}", counts=True)


def _around_peaks(solution: Solution, events: Events, edges: Array) -> Array:
    """Points that close in on each peak from both sides, so that its flanks come down."""
    peaks = [s.peak for s in events.spectrum.shapes if s is not None and s.peak is not None]
    centres = [predictions.quantiles(solution, None, peak, [0.5]).item() for peak in peaks]
    steps = (edges[1] - edges[0]) * np.geomspace(1e-4, 1, 40)
    return np.add.outer(centres, [*-steps, *steps]).clip(edges[0], edges[-1])


def _name(size: Expression, shape: Any) -> str:
    return (
        type(shape).__name__
        if isinstance(size, Constant)
        else getattr(size, "label", "") or str(size)
    )
