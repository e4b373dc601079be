"""A Bayesian network, laid out in columns from causes to data. It needs no Graphviz."""

from collections.abc import Hashable, Mapping
from graphlib import TopologicalSorter
from typing import Any

import numpy as np

from bayesinf.report.figures import canvas

#: The lines of a node's text, and whether it is a "parameter", a "function" or "data".
type Node = tuple[list[str], str]
#: From, to; and "probabilistic", "functional" or "correlated".
type Arrows = Mapping[tuple[Hashable, Hashable], str]

_LINES = {"probabilistic": "-", "functional": "--", "correlated": ":"}
# In ems.
_LETTER, _GAP, _ROW = 0.6, 5.0, 4.0


def figure(nodes: Mapping[Hashable, Node], arrows: Arrows, ax: Any) -> Any:
    columns = _columns(nodes, [pair for pair, kind in arrows.items() if kind != "correlated"])
    widths = [2 + _LETTER * max(len(s) for key in keys for s in nodes[key][0]) for keys in columns]
    edges = np.cumsum([0, *np.add(widths, _GAP)])
    width, height = edges[-1] - _GAP, _ROW * max(map(len, columns))
    margin = 1 + 0.15 * height * ("correlated" in arrows.values())
    ax = canvas.axes(ax, (width + margin + 1) * canvas.em(), (height + 3) * canvas.em())
    ax.set(xlim=(-margin, width + 1), ylim=(height + 2, 0))
    ax.set_axis_off()
    boxes, places = {}, {}
    for keys, left, own in zip(columns, edges, widths, strict=False):
        for i, key in enumerate(keys):
            places[key] = left + own / 2, (i + 0.5) * height / len(keys)
            boxes[key] = _box(ax, places[key], *nodes[key])
    column_of = {key: i for i, keys in enumerate(columns) for key in keys}
    for (start, end), kind in arrows.items():
        # An arrow that skips a column, or stays in one, bends round the boxes in its way.
        bend = {0: 0.35 * np.sign(places[end][1] - places[start][1]), 1: 0.0}.get(
            abs(column_of[end] - column_of[start]), 0.25
        )
        ends = [(1, 0.5), (0, 0.5)] if kind != "correlated" else [(0, 0.5), (0, 0.5)]
        ax.annotate(
            "",
            ends[1],
            ends[0],
            xycoords=boxes[end],
            textcoords=boxes[start],
            arrowprops=_arrow(kind) | {"connectionstyle": f"arc3,rad={bend}"},
        ).set_in_layout(False)
    kinds = [kind for kind in _LINES if kind in arrows.values()]
    if kinds:
        entries = [(ax.plot([], [], _LINES[k], color=canvas.ink(), lw=1)[0], k) for k in kinds]
        canvas.legend(ax, entries, ncols=3, loc="lower center", borderaxespad=0)
    return ax.figure


def _arrow(kind: str) -> dict[str, Any]:
    head = "-" if kind == "correlated" else "-|>"
    return {"arrowstyle": head, "linestyle": _LINES[kind], "color": canvas.ink(), "linewidth": 0.9}


def _box(ax: Any, place: tuple[float, float], lines: list[str], kind: str) -> Any:
    shape = "round,pad=0.45,rounding_size=0.9" if kind == "parameter" else "square,pad=0.45"
    style = {
        "boxstyle": shape,
        "facecolor": ("C0", 0.25) if kind == "data" else "none",
        "edgecolor": canvas.ink(),
        "linestyle": "--" if kind == "function" else "-",
        "linewidth": 0.9,
    }
    text = ax.text(
        *place, "\n".join(lines), ha="center", va="center", bbox=style, **canvas.literal()
    )
    return text.get_bbox_patch()


def _columns(nodes: Mapping[Hashable, Node], pairs: list[Any]) -> list[list[Hashable]]:
    """Each node as far right as it can be, and level with those that it points to."""
    children = {key: [end for start, end in pairs if start == key] for key in nodes}
    depth: dict[Hashable, int] = {}
    for key in TopologicalSorter(children).static_order():
        depth[key] = 1 + max((depth[child] for child in children[key]), default=-1)
    columns, rank = [], dict[Hashable, float]()
    for level in range(max(depth.values()) + 1):
        keys = [key for key in nodes if depth[key] == level]
        keys.sort(key=lambda key: np.mean([rank[child] for child in children[key]] or [0]))
        rank |= {key: (i + 0.5) / len(keys) for i, key in enumerate(keys)}
        columns.append(keys)
    return columns[::-1]
