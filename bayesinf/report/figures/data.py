"""Data beside their fitted expectation, over a panel of pulls or of ratios."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from mpl_toolkits.axes_grid1 import make_axes_locatable

from bayesinf.errors import SpecError
from bayesinf.report.figures import canvas, maps, stacks
from bayesinf.report.figures.canvas import Array
from bayesinf.report.figures.maps import Maps
from bayesinf.report.figures.stacks import Stack

#: The quantiles of a band: the median within 68.3 % within 95 %.
LEVELS = (0.025, 0.15865, 0.5, 0.84135, 0.975)
# From this many points on, they are drawn smaller and behind the fit.
_MANY_POINTS = 80
# Past this many points they get no error bars, and past this many names the axis has numbers.
_MOST_BARS, _MOST_NAMES = 1500, 40
# A logarithmic axis goes this factor further down for a stack, to show its smaller processes.
_STACK_DEPTH = 5
# If half the bins of a stack lie within this share of its range from 0, the axis is stretched.
_CROWDED = 0.08
_RATIO, _BESIDE = "Data / model", "outside right upper"


@dataclass(frozen=True)
class Points:
    """Data. `errors` has a row for below and one for above, and the masks mark limits.

    `x_errors` and `outer`, which are the errors with a scatter added, have such rows too.
    """

    x: Array
    y: Array
    errors: Array
    pulls: Array
    x_errors: Array = None
    upper_limits: Array = False
    lower_limits: Array = False
    names: Sequence[str] | None = None
    outer: Array = None


@dataclass(frozen=True)
class Band:
    """The LEVELS of an expectation, one a row, at x or between the edges x; and its named parts.

    `scatter` has a row for each end of the interval that holds 68.3 % of new objects.
    """

    x: Array
    quantiles: Array
    parts: Sequence[tuple[str, Array]] = ()
    scatter: Array = None
    name: str = "Fit"


@dataclass(frozen=True)
class Panel:
    title: str
    points: Points
    band: Band
    x_label: str
    y_label: str
    counts: bool = False
    stack: Stack | None = None


def figure(panels: Sequence[Panel | Maps], ax: Any) -> Any:
    if ax is not None:
        if isinstance(panels[0], Maps):
            raise SpecError(
                "counts in two dimensions are drawn as three maps, so leave out ax=; "
                "or give x=, a place for each bin, to draw them in a row"
            )
        # A second fit on the same axes shares the panel of pulls, and takes the next colour.
        below, count = getattr(ax, "_bayesinf_fits", None) or (_split(canvas.axes(ax)), 0)
        if count and (panels[0].stack or below.get_ylabel() == _RATIO):
            raise SpecError("a stack of processes would hide another fit; give each its own ax=")
        ax._bayesinf_fits = below, count + 1
        entries = _draw(panels[0], ax, below, has_key=True, earlier=count)
        canvas.legend(ax, entries, ncols=2 if panels[0].stack else 1)
        return ax.figure
    # Each set of maps takes a row of three places, below the other panels.
    plain = [panel for panel in panels if isinstance(panel, Panel)]
    mapped = [panel for panel in panels if isinstance(panel, Maps)]
    columns = 3 if mapped or len(plain) == 3 else int(np.ceil(np.sqrt(len(plain))).clip(max=3))
    rows, scale = -(-len(plain) // columns) + len(mapped), 1 if columns == 1 else 0.7
    fig = canvas.new_figure(*np.multiply(canvas.usual_size(), [columns, rows]) * scale)
    grid = fig.add_gridspec(rows, columns)
    for row, tables in enumerate(mapped, rows - len(mapped)):
        maps.draw(tables, [fig.add_subplot(grid[row, column]) for column in range(3)])
    # Stacks share their colours, so one key beside the figure serves them all.
    shared: dict[str, Any] = {}
    first = next((panel for panel in plain if not panel.stack), None)
    for i, panel in enumerate(plain):
        above, below = grid[i].subgridspec(2, 1, height_ratios=[3, 1]).subplots(sharex=True)
        entries = _draw(panel, above, below, has_key=panel is first)
        if panel is first:
            canvas.legend(above, entries)
        if panel.stack:
            *others, (handle, stage) = entries
            shared.pop(stage, None)  # The band stays at the end of the key.
            shared |= {name: key for key, name in others} | {stage: handle}
        fig.align_ylabels([above, below])
    if shared:
        fig.set_figwidth(fig.get_figwidth() + (0.5 * max(map(len, shared)) + 4) * canvas.em())
        canvas.legend(fig, [(handle, name) for name, handle in shared.items()], loc=_BESIDE)
    return fig


def _split(ax: Any) -> Any:
    """New axes, in the bottom quarter of the user's."""
    if (place := ax.get_subplotspec()) is None:
        return make_axes_locatable(ax).append_axes("bottom", "33%", 0.08, sharex=ax)
    above, below = place.subgridspec(2, 1, height_ratios=[3, 1], hspace=0.06)
    ax.set_subplotspec(above)
    return ax.figure.add_subplot(below, sharex=ax)


def _draw(
    panel: Panel, ax: Any, below: Any, has_key: bool, earlier: int = 0
) -> list[tuple[Any, str]]:
    """Gives the entries of the key, and leaves room for it if it is to go in these axes."""
    points, band, before = panel.points, panel.band, ax.get_ylim()
    bottom, top, log = _range(panel)
    log = ax.get_yscale() == "log" if earlier else log
    if panel.stack:
        entries = stacks.draw(ax, band.x, panel.stack, *band.quantiles[[1, 3]])
        _ratios(below, panel, panel.stack.total)
    else:
        entries = _band(ax, band, earlier)
        _pulls(below, points, earlier)
    arrows = 0.35 * points.y if log else np.full(len(points.y), 0.07 * (top - bottom))
    entries = _points(ax, points, arrows) + entries
    lines = len(entries) / (2 if panel.stack else 1)
    room = 0.08 + 0.1 * lines * has_key * (0.7 if len(points.x) > 8 else 1)
    if log:
        ends = [bottom / 2, top * (top / bottom) ** room]
    else:
        bottom = 0 if panel.stack else bottom
        from_zero = panel.counts and bottom < 0.3 * top
        ends = [0 if from_zero else bottom - 0.1 * (top - bottom), top + (top - bottom) * room]
    ends += [*before] * bool(earlier)
    ax.set(yscale="log" if log else "linear", ylim=(min(ends), max(ends)))
    if canvas.spans_decades(points.x) and band.x[0] > 0:
        ax.set_xscale("log")
    elif panel.stack and band.x[0] == 0 < np.median(band.x) < _CROWDED * band.x[-1]:
        ax.set_xscale("symlog", linthresh=10 ** np.round(np.log10(np.median(band.x))))
    if len(band.x) > band.quantiles.shape[1]:
        ax.set_xlim(band.x[0], band.x[-1])
    if points.names is not None and len(points.names) <= _MOST_NAMES:
        crowded = sum(len(name) + 2 for name in points.names) > 45
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        canvas.name_ticks(below.xaxis, points.x, points.names, **slant)
    elif (points.x % 1 == 0).all() and ax.get_xscale() == "linear":
        below.locator_params("x", integer=True)
    ax.tick_params(labelbottom=False)
    ax.xaxis.get_offset_text().set_visible(False)
    ax.set_title(panel.title, fontsize="medium", loc="right", **canvas.literal())
    canvas.label_axes(ax, y=panel.y_label)
    canvas.label_axes(below, panel.x_label, _RATIO if panel.stack else "Pull")
    return entries


def _ratios(ax: Any, panel: Panel, total: Array) -> None:
    points, total = panel.points, np.where(total > 0, total, np.nan)
    # The line runs in the order of x, which the points need not.
    own = total[np.argsort(np.argsort(points.x))]
    shown = points.x, points.y / own, points.errors / own
    band = panel.band.quantiles[[1, 3]] / total
    stacks.ratio(ax, panel.band.x, band, shown, _marks(len(points.x)))


def _range(panel: Panel) -> tuple[float, float, bool]:
    """The least and the greatest value to show, and whether they need a logarithmic axis."""
    points, (low, _, median, _, high) = panel.points, panel.band.quantiles
    bars = points.errors if points.outer is None else points.outer
    below, above = np.nanmin(points.y - bars[0]), np.nanmax(points.y + bars[1])
    if panel.band.scatter is not None:
        low, high = np.minimum(low, panel.band.scatter[0]), np.maximum(high, panel.band.scatter[1])
    if panel.counts:
        # A peak far narrower than a bin would otherwise flatten the data.
        top = max(above, min(high.max(), 3 * above))
        if min(median.max(), top) > 100 * max(median.min(), 0.1) and top > 50:
            least = points.y[points.y > 0].min(initial=np.inf)
            # A wide bin is scaled down, so one event may lie far below 1.
            bottom = max(min(median.min(), least), 0.3 * min(least, 1))
            return bottom / (_STACK_DEPTH if panel.stack else 1), top, True
        return min(below, low.min()), top, False
    if canvas.spans_decades(points.y):
        return (
            min(points.y.min(), median[median > 0].min(initial=np.inf)),
            max(above, high.max()),
            True,
        )
    return min(below, low.min()), max(above, high.max()), False


def _band(ax: Any, band: Band, earlier: int) -> list[tuple[Any, str]]:
    x, far_low, low, median, high, far_high = canvas.outline(band.x, band.quantiles)
    colour = f"C{earlier}"
    name = f"{band.name} {earlier + 1}" if earlier else f"{band.name}, 68.3 % and 95 %"
    fill = {"color": colour, "linewidth": 0, "rasterized": len(x) > 2 * _MOST_BARS, "zorder": 2}
    outer = ax.fill_between(x, far_low, far_high, alpha=0.18, **fill)
    inner = ax.fill_between(x, low, high, alpha=0.3, **fill)
    entries = [((outer, inner, ax.plot(x, median, color=colour)[0]), name)]
    if band.scatter is not None:
        _, *ends = canvas.outline(band.x, band.scatter)
        lines = ax.plot(x, np.transpose(ends), color=colour, linestyle="--", linewidth=1)
        entries.append((lines[0], "With the scatter, 68.3 %"))
    for i, (name, part) in enumerate(band.parts):
        style = {"linestyle": ("--", ":", "-.")[i % 3], "color": f"C{earlier + i + 1}"}
        entries.append((ax.plot(band.x, part, **style)[0], name))
    return entries


def _marks(count: int) -> dict[str, Any]:
    size = (
        72 * canvas.em() * (0.4 if count < _MANY_POINTS else 0.25 if count <= _MOST_BARS else 0.08)
    )
    style = {"marker": "o", "markersize": size, "linestyle": "", "color": canvas.ink()}
    # Many points would hide the fit, so they go behind it.
    many = {"zorder": 1, "alpha": 0.5, "markeredgewidth": 0, "rasterized": count > _MOST_BARS}
    return style | ({"zorder": 3} if count < _MANY_POINTS else many)


def _points(ax: Any, points: Points, arrows: Array) -> list[tuple[Any, str]]:
    style = _marks(len(points.x))
    if len(points.x) > _MOST_BARS:
        return [(ax.plot(points.x, points.y, **style)[0], "Data")]
    style["elinewidth"] = 7 * canvas.em() * (1 if len(points.x) < _MANY_POINTS else 0.5)
    upper, lower = np.broadcast_arrays(points.upper_limits, points.lower_limits, points.y)[:2]
    entries = []
    for mask, name, kind in (
        (~(upper | lower), "Data", {}),
        (upper, "Upper limit", {"uplims": True, "marker": "_"}),
        (lower, "Lower limit", {"lolims": True, "marker": "_"}),
    ):
        if mask.any():
            across = None if points.x_errors is None else points.x_errors[:, mask]
            x, y, errors = points.x[mask], points.y[mask], points.errors[:, mask]
            key = ax.errorbar(
                x, y, np.abs(arrows[mask]) if kind else errors, across, **style | kind
            )
            if kind:
                key = Line2D([], [], **_marks(1) | {"marker": "v" if "uplims" in kind else "^"})
            entries.append((key, name))
    if points.outer is not None and (whole := ~(upper | lower)).any():
        thin = {"elinewidth": 0.6 * style["elinewidth"], "alpha": 0.5}
        where = points.x[whole], points.y[whole], points.outer[:, whole]
        key = ax.errorbar(*where, **style | thin | {"marker": ""})
        entries.append((key, "Error with the scatter"))
    return entries


def _pulls(ax: Any, points: Points, earlier: int) -> None:
    if not earlier:
        ax.axhspan(-1, 1, color="C0", alpha=0.12, linewidth=0)
        ax.axhline(0, color="C0", linewidth=1)
    own = {"color": f"C{earlier}", "marker": "s"} if earlier else {}
    ax.plot(points.x, points.pulls, **_marks(len(points.x)) | own)
    reach = max(
        2.9, 1.2 * np.nanmax(np.abs(points.pulls), initial=0), ax.get_ylim()[1] * bool(earlier)
    )
    ax.set_ylim(-reach, reach)
    ax.locator_params("y", nbins=4, symmetric=True)
