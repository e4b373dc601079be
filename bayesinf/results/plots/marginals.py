"""Marginals: alone, and under several priors."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesinf.arguments import check_choice, check_flag
from bayesinf.report import rounding
from bayesinf.report.figures import densities, rows
from bayesinf.report.figures.canvas import percent, raised
from bayesinf.report.figures.densities import Density
from bayesinf.results.comparison import sensitivity
from bayesinf.results.estimate import level_of
from bayesinf.results.plots.curves import density
from bayesinf.results.solution import Solution
from bayesinf.results.summaries import intervals
from bayesinf.results.summaries.quantity import Quantity, quantity_of
from bayesinf.spec.distributions import plotting

_KINDS = ("central", "shortest", "upper", "lower")


def _prior(quantity: Quantity, posterior: Density, x: Any, label: str) -> Density | None:
    prior = quantity.own_prior
    if prior is None:
        return None
    found = plotting.curve(prior, x, label)
    if prior.is_proper:
        return found
    middle = quantity.ranked(0).value_at(np.array([0.25, 0.5, 0.75]))
    scale = 0.25 * (np.interp(middle, posterior.x, posterior.y) / prior.pdf(middle)).max()
    return replace(
        found,
        y=found.y * scale,
        label=label.replace("Priors", "Improper priors") + ", in arbitrary units",
    )


def figure(
    quantity: Quantity,
    ax: Any = None,
    level: float | None = None,
    kind: str = "central",
    label: Any = None,
    prior: bool = True,
) -> Any:
    level, prior = level_of(check_choice(kind, "kind", _KINDS), level), check_flag(prior, "prior")
    if quantity.shape:
        return _each_element(quantity, ax, level, kind, label)
    own = density(quantity, quantity.title if label is None else str(label))
    shaded = ("", []) if own.discrete or own.spikes else _shaded(quantity, level, kind)
    priors = [_prior(quantity, own, own.x, "Prior")] if prior else []
    return densities.figure([own], quantity.label, quantity.unit, ax, priors, shaded)


def _each_element(quantity: Quantity, ax: Any, level: float, kind: str, label: Any) -> Any:
    if kind in ("upper", "lower"):
        values, ends = np.ravel(intervals.limit(quantity, level, kind)), None
        words, marker = f"{percent(level)} {kind} limit", "v" if kind == "upper" else "^"
    else:
        values, ends = (
            np.ravel(intervals.median(quantity)),
            np.array(intervals.interval(quantity, level, kind)).reshape(2, -1),
        )
        if quantity.circle:  # A shortest interval may have been found on another turn.
            ends += quantity.circle.period * np.rint(
                (values - ends.mean(0)) / quantity.circle.period
            )
        words, marker = f"Median and {percent(level)} {kind} interval", "o"
    labels = words if label is None else str(label), quantity.label, quantity.unit
    return rows.elements(np.asarray(values), ends, marker, *labels, ax)


def _shaded(quantity: Quantity, level: float, kind: str) -> tuple[str, list[Any]]:
    width, unit = np.ptp(intervals.interval(quantity)) / 2, f" {quantity.unit}".rstrip()

    def written(value: float) -> str:
        digits, _, exponent = rounding.limit(value, width).partition("e")
        return digits.replace("-", "−") + (exponent and f" × {raised(int(exponent))}")

    if kind == "upper":
        limit = intervals.limit(quantity, level, kind)
        return f"{percent(level)} limit: < {written(limit)}{unit}", [(-np.inf, limit)]
    if kind == "lower":
        limit = intervals.limit(quantity, level, kind)
        return f"{percent(level)} limit: > {written(limit)}{unit}", [(limit, np.inf)]
    pieces = (
        intervals.regions(quantity, level)
        if kind == "shortest"
        else [intervals.in_range(quantity, *intervals.interval(quantity, level))]
    )
    ends = f": {written(pieces[0][0])} to {written(pieces[0][1])}" if len(pieces) == 1 else ""
    if circle := quantity.circle:  # A piece may run off one end of the curve and on at the other.
        starts = [(quantity.unrolled(np.array(low), 0), high - low) for low, high in pieces]
        pieces = [
            (a - turn, a + length - turn) for a, length in starts for turn in (0, circle.period)
        ]
    return f"{percent(level)} {kind}{ends}", pieces


def under_priors(solution: Solution, name: Any, priors: Any, of: Any, ax: Any) -> Any:
    watched = name if of is None else of
    labelled = [
        (k, quantity_of(f, watched)) for k, f in sensitivity.each(solution, name, priors, watched)
    ]
    curves = [density(quantity, str(label)) for label, quantity in labelled]
    if circle := labelled[0][1].circle:  # Medians on the two sides of the cut are a turn apart.
        peaks = np.array([curve.x[curve.y.argmax()] for curve in curves])
        shifts = circle.period * np.rint((peaks[0] - peaks) / circle.period)
        curves = [
            replace(curve, x=curve.x + shift) if quantity.circle else curve
            for curve, shift, (_, quantity) in zip(curves, shifts, labelled, strict=True)
        ]
    x = np.unique(np.concatenate([curve.x for curve in curves]))
    pairs = zip(labelled, curves, strict=True)
    shown = [_prior(quantity, curve, x, "Priors") for (_, quantity), curve in pairs]
    first = labelled[0][1]
    return densities.figure(curves, first.label, first.unit, ax, shown if of is None else ())
