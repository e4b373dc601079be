"""The corner plot of a weighted sample. ArviZ's pair plot takes no weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch
from matplotlib.path import Path
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator

from bayesinf.report.figures import canvas, densities
from bayesinf.report.figures.boxes import Boxes, spacing
from bayesinf.report.figures.canvas import Array
from bayesinf.report.figures.contours import Regions
from bayesinf.report.figures.densities import Density

# The opacities of the outermost region and of the innermost.
_OPACITIES = (0.25, 0.6)
# An axis goes past a contour by this share of its length.
_MARGIN = 0.03
# A discrete variable with no more values than this has a tick at each.
_MOST_TICKS = 6

#: The regions of each pair, by its column and its row. Their levels fall from the outermost.
type Panels = Mapping[tuple[int, int], Regions | Boxes]


@dataclass(frozen=True)
class Variable:
    """One row and column. `title` is TeX of our own."""

    density: Density
    interval: tuple[float, float]
    support: tuple[float, float]
    unit: str
    title: str

    def span(self, held: Array) -> Array:
        """The limits of an axis that shows its marginal and holds some more values."""
        x, log = self.density.x, self.density.log
        if self.density.discrete:
            return x[[0, -1]] + spacing(x) * np.array([-0.5, 0.5])
        x, held = (np.log(x), np.log(held)) if log else (x, held)
        margin = _MARGIN * np.ptp(np.append(x, held))
        ends = np.array([(held - margin).min(initial=x[0]), (held + margin).max(initial=x[-1])])
        return (np.exp(ends) if log else ends).clip(*self.support)


def figure(variables: Sequence[Variable], panels: Panels, levels: Sequence[float]) -> Any:
    count = len(variables)
    side = max(canvas.usual_size()[1], (11 * count + 5) * canvas.em())
    fig = canvas.new_figure(side, side)
    grid, longest = fig.add_gridspec(count, count), int(1.45 * side / count / canvas.em())
    spans = []
    for i, variable in enumerate(variables):
        held = [found.corners[:, pair.index(i)] for pair, found in panels.items() if i in pair]
        spans.append(variable.span(np.concatenate([[], *held])))
    opacities = np.linspace(*_OPACITIES[::-1], len(levels))[::-1]
    for row, column in zip(*np.tril_indices(count), strict=True):
        ax, x, y = fig.add_subplot(grid[row, column]), variables[column], variables[row]
        if row == column:
            line = densities.draw(ax, x.density, x.density.log)
            if not x.density.discrete:
                densities.shade(ax, x.density, x.density.log, x.interval, line.get_color())
            ax.set_ylim(0, 1.08 * x.density.top(x.density.log))
            ax.set_yticks([])
            ax.set_title(x.title, fontsize="medium", parse_math=True)
        else:
            _fill(ax, panels[column, row].polygons, opacities)
            _scale(ax.yaxis, y, spans[row], column == 0, longest)
        _scale(ax.xaxis, x, spans[column], row == count - 1, longest)
    if count > 1:
        key = fig.add_subplot(grid[0, -1])
        key.set_axis_off()
        entries = [
            (Patch(color=to_rgba("C0", opacity), linewidth=0), canvas.percent(level))
            for opacity, level in zip(opacities[::-1], levels[::-1], strict=True)
        ]
        canvas.legend(key, entries, loc="center", fontsize="medium")
    fig.align_labels()
    return fig


def _fill(ax: Any, polygons: list[list[Array]], opacities: Array) -> None:
    """Each region lies on top of those round it, and adds what they lack of its opacity."""
    added = 1 - (1 - opacities) / (1 - np.append(0, opacities[:-1]))
    paths = [Path.make_compound_path(*(Path(p, closed=True) for p in each)) for each in polygons]
    regions = PathCollection(
        paths,
        facecolors=[to_rgba("C0", opacity) for opacity in added],
        # The outline keeps the thinnest ridge visible.
        edgecolors=[to_rgba("C0", _OPACITIES[1]), *[(0.0, 0.0, 0.0, 0.0)] * (len(paths) - 1)],
        linewidths=0.6,
    )
    ax.add_collection(regions, autolim=False)


def _scale(axis: Any, variable: Variable, span: Array, labelled: bool, longest: int) -> None:
    """Few ticks, and any power of ten in the label, where it cannot run into the next panel."""
    ax, name, unit, density = axis.axes, axis.axis_name, variable.unit, variable.density
    if density.log:
        ax.set(**{f"{name}scale": "log"})
        axis.get_major_locator().set_params(numticks=4)
    else:
        exponent = int(np.floor(np.log10(np.abs(span).max())))
        exponent *= not -3 < exponent < 5
        unit = f"{canvas.raised(exponent)} {unit}".strip() if exponent else unit
        if density.discrete:
            axis.set_major_locator(FixedLocator(density.x.tolist(), _MOST_TICKS))
        else:
            axis.set_major_locator(MaxNLocator(4, prune="both"))
        axis.set_major_formatter(
            FuncFormatter(lambda x, _: FuncFormatter.fix_minus(f"{x / 10.0**exponent + 0:.12g}"))
        )
    ax.set(**{f"{name}lim": span})
    if labelled:
        label = canvas.with_unit(density.label, unit)
        # A long label is set smaller, and a very long one is broken too.
        if len(label) > longest:
            axis.label.set_size(axis.label.get_size() * max(longest / len(label), 0.6))
        label = fill(label, int(longest / 0.6)) if len(label) > longest / 0.55 else label
        axis.set_label_text(label, **canvas.literal())
        axis.set_tick_params(labelrotation=45 * (name == "x"))
    else:
        axis.set_tick_params(which="both", label1On=False)
