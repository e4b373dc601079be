"""Counts in two dimensions: maps of the data, of the fit and of the pulls."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.colors import CenteredNorm, Normalize, SymLogNorm

from bayesinf.report.figures import canvas
from bayesinf.report.figures.canvas import Array

# The colours are logarithmic once the fullest cell has this many times the counts of a typical one.
_LOGARITHMIC = 100
# The colours of pulls reach at least this far, so that a good fit looks pale.
_LEAST_REACH = 3
_MOST_NAMES = 20


@dataclass(frozen=True)
class Side:
    """One axis of a map: the edges of its cells, and their names if they have any."""

    edges: Array
    names: list[str] | None = None


@dataclass(frozen=True)
class Maps:
    """Each table has its first axis along x, as a histogram has."""

    title: str
    counts: Array
    expected: Array
    pulls: Array
    x: Side
    y: Side
    x_label: str
    y_label: str


def draw(maps: Maps, axes: Any) -> None:
    """On three axes. The data and the fit share their colours."""
    top = max(maps.counts.max(), maps.expected.max(), 1)
    is_steep = top > _LOGARITHMIC * max(np.median(maps.expected), 1)
    colours = {"norm": SymLogNorm(1, vmin=0, vmax=top) if is_steep else Normalize(0, top)}
    reach = max(_LEAST_REACH, np.abs(maps.pulls[np.isfinite(maps.pulls)]).max(initial=0))
    for ax, name, table, style, label in (
        (axes[0], "Data", maps.counts, colours, "Counts per bin"),
        (axes[1], "Fit", maps.expected, colours, "Counts per bin"),
        (axes[2], "Pull", maps.pulls, {"norm": CenteredNorm(0, reach), "cmap": "RdBu_r"}, "Sigma"),
    ):
        mesh = ax.pcolormesh(maps.x.edges, maps.y.edges, table.T, rasterized=True, **style)
        ax.figure.colorbar(mesh, ax=ax, label=label)
        title = f"{maps.title}: {name}" if maps.title else name
        ax.set_title(title, fontsize="medium", loc="right", **canvas.literal())
        for axis, side in (ax.xaxis, maps.x), (ax.yaxis, maps.y):
            _mark(axis, side)
        canvas.label_axes(ax, maps.x_label, maps.y_label)


def _mark(axis: Any, side: Side) -> None:
    centres = (side.edges[1:] + side.edges[:-1]) / 2
    if side.names is not None and len(centres) <= _MOST_NAMES:
        canvas.name_ticks(axis, centres, side.names)
    elif canvas.spans_decades(side.edges):
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    elif (centres % 1 == 0).all():
        axis.axes.locator_params(axis.axis_name, integer=True)
