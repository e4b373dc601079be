"""Data beside their fitted expectation, over a panel of pulls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from mpl_toolkits.axes_grid1 import make_axes_locatable

from bayesinf.report.figures import canvas
from bayesinf.report.figures.canvas import Array

#: The quantiles of a band: the median within 68.3 % within 95 %.
LEVELS = (0.025, 0.15865, 0.5, 0.84135, 0.975)
_MOST_BARS, _MOST_NAMES = 1500, 40


@dataclass(frozen=True)
class Points:
    """Data. `errors` has a row for below and one for above, and the masks mark limits."""

    x: Array
    y: Array
    errors: Array
    pulls: Array
    x_errors: Array = None
    upper_limits: Array = False
    lower_limits: Array = False
    names: Sequence[str] | None = None


@dataclass(frozen=True)
class Band:
    """The LEVELS of an expectation, one a row, at x or between the edges x; and its named parts."""

    x: Array
    quantiles: Array
    parts: Sequence[tuple[str, Array]] = ()


@dataclass(frozen=True)
class Panel:
    title: str
    points: Points
    band: Band
    x_label: str
    y_label: str
    counts: bool = False


def figure(panels: Sequence[Panel], ax: Any) -> Any:
    if ax is not None:
        _draw(panels[0], ax, _split(canvas.axes(ax)), first=True)
        return ax.figure
    columns = int(np.ceil(np.sqrt(len(panels))).clip(max=3)) if len(panels) != 3 else 3
    rows, scale = -(-len(panels) // columns), 1 if len(panels) == 1 else 0.7
    fig = canvas.new_figure(*np.multiply(canvas.usual_size(), [columns, rows]) * scale)
    grid = fig.add_gridspec(rows, columns)
    for i, panel in enumerate(panels):
        above, below = grid[i].subgridspec(2, 1, height_ratios=[3, 1]).subplots(sharex=True)
        _draw(panel, above, below, first=i == 0)
        fig.align_ylabels([above, below])
    return fig


def _split(ax: Any) -> Any:
    """New axes, in the bottom quarter of the user's."""
    if (place := ax.get_subplotspec()) is None:
        return make_axes_locatable(ax).append_axes("bottom", "33%", 0.08, sharex=ax)
    above, below = place.subgridspec(2, 1, height_ratios=[3, 1], hspace=0.06)
    ax.set_subplotspec(above)
    return ax.figure.add_subplot(below, sharex=ax)


def _draw(panel: Panel, ax: Any, below: Any, first: bool) -> None:
    points, band = panel.points, panel.band
    entries = _band(ax, band)
    entries = _points(ax, points) + entries
    _pulls(below, points)
    low, high = band.quantiles[2].min(), band.quantiles[2].max()
    log = panel.counts and low > 0 and high > 100 * max(low, 0.1)
    if log:
        ax.set_yscale("log")
    ax.margins(y=0.06)
    bottom, top = ax.get_ylim()
    room = 0.1 * len(entries) * first * (0.7 if len(points.x) > 8 else 1)
    if log:
        bottom = max(min(low, points.y[points.y > 0].min(initial=np.inf)) / 3, 1e-3)
        ax.set_ylim(bottom, top * (top / bottom) ** room)
    else:
        bottom = 0 if panel.counts and bottom < 0.3 * top else bottom
        ax.set_ylim(bottom, top + (top - bottom) * room)
    if len(band.x) > band.quantiles.shape[1]:
        ax.set_xlim(band.x[0], band.x[-1])
    if points.names is not None and len(points.names) <= _MOST_NAMES:
        crowded = sum(len(name) + 2 for name in points.names) > 45
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        canvas.name_ticks(below.xaxis, points.x, points.names, **slant)
    elif (points.x % 1 == 0).all():
        below.locator_params("x", integer=True)
    ax.tick_params(labelbottom=False)
    ax.xaxis.get_offset_text().set_visible(False)
    ax.set_title(panel.title, fontsize="medium", loc="right", **canvas.literal())
    canvas.label_axes(ax, y=panel.y_label)
    canvas.label_axes(below, panel.x_label, "Pull")
    if first:
        canvas.legend(ax, entries)


def _band(ax: Any, band: Band) -> list[tuple[Any, str]]:
    is_binned = len(band.x) > band.quantiles.shape[1]
    x = np.repeat(band.x, 2)[1:-1] if is_binned else band.x
    far_low, low, median, high, far_high = np.repeat(band.quantiles, 1 + is_binned, axis=1)
    fill = {"color": "C0", "linewidth": 0, "rasterized": len(x) > 2 * _MOST_BARS, "zorder": 2}
    outer = ax.fill_between(x, far_low, far_high, alpha=0.18, **fill)
    inner = ax.fill_between(x, low, high, alpha=0.3, **fill)
    entries = [((outer, inner, ax.plot(x, median, color="C0")[0]), "Fit, 68.3 % and 95 %")]
    for i, (name, part) in enumerate(band.parts):
        style = {"linestyle": ("--", ":", "-.")[i % 3], "color": f"C{i + 1}"}
        entries.append((ax.plot(band.x, part, **style)[0], name))
    return entries


def _marks(count: int) -> dict[str, Any]:
    size = 72 * canvas.em() * (0.4 if count < 80 else 0.25 if count <= _MOST_BARS else 0.08)
    style = {"marker": "o", "markersize": size, "linestyle": "", "color": canvas.ink()}
    # Many points would hide the fit, so they go behind it.
    many = {"zorder": 1, "alpha": 0.5, "markeredgewidth": 0, "rasterized": count > _MOST_BARS}
    return style | ({"zorder": 3} if count < 80 else many)


def _points(ax: Any, points: Points) -> list[tuple[Any, str]]:
    style = _marks(len(points.x))
    if len(points.x) > _MOST_BARS:
        return [(ax.plot(points.x, points.y, **style)[0], "Data")]
    style["elinewidth"] = 7 * canvas.em() * (1 if len(points.x) < 80 else 0.5)
    upper, lower = np.broadcast_arrays(points.upper_limits, points.lower_limits, points.y)[:2]
    entries = []
    for mask, name, kind in (
        (~(upper | lower), "Data", {}),
        (upper, "Upper limit", {"uplims": True, "marker": "_"}),
        (lower, "Lower limit", {"lolims": True, "marker": "_"}),
    ):
        if mask.any():
            across = None if points.x_errors is None else points.x_errors[mask]
            x, y, errors = points.x[mask], points.y[mask], points.errors[:, mask]
            entries.append((ax.errorbar(x, y, errors, across, **style | kind), name))
    return entries


def _pulls(ax: Any, points: Points) -> None:
    ax.axhspan(-1, 1, color="C0", alpha=0.12, linewidth=0)
    ax.axhline(0, color="C0", linewidth=1)
    ax.plot(points.x, points.pulls, **_marks(len(points.x)))
    reach = max(2.9, 1.2 * np.nanmax(np.abs(points.pulls), initial=0))
    ax.set_ylim(-reach, reach)
    ax.locator_params("y", nbins=4, symmetric=True)
