"""Figures with one named row for each number: pulls, budgets, impacts, elements of a vector."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesinf.report.figures import canvas
from bayesinf.report.figures.canvas import Array


def _axes(ax: Any, names: Sequence[str], extra: int = 0) -> Any:
    width = canvas.usual_size()[0] + 0.6 * max(max(map(len, names)) - 15, 0) * canvas.em()
    ax = canvas.axes(ax, width, (1.9 * len(names) + 8 + extra) * canvas.em())
    canvas.name_ticks(ax.yaxis, range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    return ax


def _key_above(ax: Any, entries: list[tuple[Any, str]]) -> None:
    place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
    canvas.legend(ax, entries, ncols=len(entries), **place)


def pulls(names: Sequence[str], shifts: Array, constraints: Array, ax: Any) -> Any:
    ax = _axes(ax, names)
    outer = ax.axvspan(-2, 2, color="C0", alpha=0.12, linewidth=0)
    inner = ax.axvspan(-1, 1, color="C0", alpha=0.2, linewidth=0)
    ax.axvline(0, color="C0", linewidth=1)
    marks = ax.errorbar(shifts, range(len(names)), xerr=constraints, fmt="o", color=canvas.ink())
    reach = max(2.5, 1.1 * (np.abs(shifts) + constraints).max())
    ax.set_xlim(-reach, reach)
    canvas.label_axes(ax, "Pull [σ of the prior]")
    _key_above(ax, [(marks, "Posterior"), ((outer, inner), "Prior, 1σ and 2σ")])
    return ax.figure


def budget(names: Sequence[str], errors: Array, label: str, ax: Any) -> Any:
    """The last two rows are the statistical error and the total."""
    ax = _axes(ax, names)
    bars = ax.barh(range(len(names)), errors, 0.65, color=["C0"] * (len(names) - 2) + ["C1", "0.5"])
    texts = [np.format_float_positional(e, 2, False, False, "k").rstrip(".") for e in errors]
    texts = texts if 1e-3 < errors.max() < 1e6 else [f"{error:.1e}" for error in errors]
    ax.bar_label(bars, texts, padding=3, fontsize="small", **canvas.literal())
    ax.set_xlim(0, 1.2 * errors.max() or 1)
    canvas.label_axes(ax, label)
    return ax.figure


def elements(
    values: Array, ends: Array, marker: str, words: str, name: str, unit: str, ax: Any
) -> Any:
    """A value for each element of a vector; and the two ends of its interval, unless None."""
    ax, places = canvas.axes(ax), np.arange(len(values))
    (marks,) = ax.plot(places, values, marker, markersize=5 if len(values) < 80 else 1)
    if ends is not None:
        ax.vlines(places, *ends, marks.get_color())
    ax.locator_params("x", integer=True, min_n_ticks=1)
    ax.margins(y=0.15)
    canvas.label_axes(ax, f"Element of {name}", canvas.with_unit(name, unit))
    canvas.legend(ax, [(marks, words)])
    return ax.figure


def impacts(names: Sequence[str], shifts: Array, pulls: Array, label: str, ax: Any) -> Any:
    """`shifts` has a row for up and one for down; `pulls` has the pulls, and their constraints."""
    ax, places = _axes(ax, names, extra=4), np.arange(len(names))
    up, down = (
        ax.barh(places + offset, row, 0.36, color=colour, alpha=0.6)
        for row, offset, colour in zip(shifts, (-0.18, 0.18), ("C0", "C1"), strict=True)
    )
    reach = 1.1 * np.abs(shifts).max() or 1
    ax.set_xlim(-reach, reach)
    ax.locator_params("x", nbins=6)
    ax.axvline(0, color=canvas.ink(), linewidth=0.8)
    canvas.label_axes(ax, label)
    entries = [(up, "One σ up"), (down, "One σ down")]
    if np.isfinite(pulls[0]).any():
        above, reach = ax.twiny(), max(2.5, 1.1 * np.nanmax(np.abs(pulls[0]) + pulls[1]))
        marks = above.errorbar(pulls[0], places, xerr=pulls[1], fmt="o", color=canvas.ink())
        for side in -1, 1:
            above.axvline(side, color=canvas.ink(), linestyle=":", linewidth=0.8)
        above.set_xlim(-reach, reach)
        canvas.label_axes(above, "Pull [σ of the prior]")
        entries.append((marks, "Pull"))
    # One more row, at the foot, holds the key.
    ax.set_ylim(len(names) + 0.8, -0.6)
    canvas.legend(ax, entries, ncols=3, loc="lower center", frameon=True, framealpha=1)
    return ax.figure
