"""Limits with their expected bands, and coverage."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayesinf.report.figures import canvas
from bayesinf.report.figures.canvas import Array

# Green within yellow is the field's convention, whatever the style.
_INNER, _OUTER = "#4daf4a", "#ffd92f"


def limits(
    places: Sequence[Any], bands: Array, observed: Array, x_label: str, y_label: str, ax: Any
) -> Any:
    """`bands` has a row for each of -2 to 2 sigma. Places that are names each get a box."""
    ax = canvas.axes(ax)
    named = len(places) == 1 or not all(isinstance(place, int | float) for place in places)
    x = np.arange(len(places)) if named else np.array(places)
    across = x
    if named:
        canvas.name_ticks(ax.xaxis, x, [str(place) for place in places])
        across, bands = (x[:, None] + [-0.35, 0.35, np.nan]).ravel(), np.repeat(bands, 3, axis=1)
    outer = ax.fill_between(across, bands[0], bands[4], color=_OUTER, linewidth=0)
    inner = ax.fill_between(across, bands[1], bands[3], color=_INNER, linewidth=0)
    (median,) = ax.plot(across, bands[2], linestyle="--", color=canvas.ink())
    entries = [(median, "Median expected"), (inner, "68 % expected"), (outer, "95 % expected")]
    if observed is not None:
        style = {"marker": "o", "linestyle": "" if named else "-", "color": canvas.ink()}
        entries.insert(0, (ax.plot(x, observed, clip_on=False, **style)[0], "Observed"))
    shown = np.append(bands, [] if observed is None else observed)
    low, high = np.nanmin(shown), np.nanmax(shown)
    if high > 30 * low > 0:
        ax.set(yscale="log", ylim=(low / 1.5, high * (high / low) ** 0.3))
    else:
        ax.set_ylim(min(low, 0), high + 0.25 * (high - min(low, 0)))
    if not named and canvas.spans_decades(x):
        ax.set_xscale("log")
    ax.set_xlim(*((-0.7, len(x) - 0.3) if named else x[[0, -1]]))
    canvas.label_axes(ax, x_label, y_label)
    canvas.legend(ax, entries, ncols=2, loc="upper right")
    return ax.figure


def coverage(
    curves: Mapping[str, tuple[Array, Array, Array]], level: float | None, x_label: str, ax: Any
) -> Any:
    """Each curve is (true values, coverages, errors). An exact one has None for errors."""
    ax, entries = canvas.axes(ax), []
    for name, (x, y, errors) in curves.items():
        exact = errors is None
        mark = (
            ax.plot(x, y, linewidth=1)[0] if exact else ax.errorbar(x, y, errors, fmt="o", zorder=3)
        )
        entries.append((mark, name))
    if level is not None:
        line = ax.axhline(level, color=canvas.ink(), linestyle="--", linewidth=1)
        entries.append((line, f"Nominal, {canvas.percent(level)}"))
    low = min(level or 1, *(np.min(y) for _, y, _ in curves.values()))
    ax.set_ylim(max(low - 0.6 * (1 - low) - 0.02, 0), 1.01)
    canvas.label_axes(ax, x_label, "Coverage")
    canvas.legend(ax, entries)
    return ax.figure


def profile(values: Array, rises: Array, label: str, ax: Any) -> Any:
    """-2 ln L above its least, with the levels of one and two sigma."""
    ax = canvas.axes(ax)
    ax.plot(values, rises)
    for sigmas in 1, 2:
        ax.axhline(sigmas**2, color=canvas.ink(), linestyle=":", linewidth=1)
        place = {"xycoords": ("axes fraction", "data"), "ha": "right", "va": "bottom"}
        ax.annotate(f"{sigmas}σ", (0.99, sigmas**2), fontsize="small", **place, **canvas.literal())
    ax.set_ylim(0, 9)
    ax.margins(x=0)
    canvas.label_axes(ax, label, "−2 Δ ln L")
    return ax.figure
