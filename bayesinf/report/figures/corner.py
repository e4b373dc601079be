"""The corner plot of a weighted sample. ArviZ's pair plot takes no weights."""

from collections.abc import Sequence
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from bayesinf.report.figures import canvas, densities
from bayesinf.report.figures.canvas import Array
from bayesinf.report.figures.contours import LEVELS, Variable, regions

_OPACITIES = (0.25, 0.6)


def figure(variables: Sequence[Variable], weights: Array, effective: float) -> Any:
    count = len(variables)
    side = max(canvas.usual_size()[1], (11 * count + 5) * canvas.em())
    fig = canvas.new_figure(side, side)
    grid, longest = fig.add_gridspec(count, count), int(1.45 * side / count / canvas.em())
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
            *grid_and_heights, levels = regions(x, y, weights, effective)
            ax.contourf(*grid_and_heights, levels, colors=_shades())
            # The outline keeps the thinnest ridge visible.
            ax.contour(*grid_and_heights, levels[:1], colors=_shades()[1:], linewidths=0.6)
            _scale(ax.yaxis, y, column == 0, longest)
        _scale(ax.xaxis, x, row == count - 1, longest)
    if count > 1:
        key = fig.add_subplot(grid[0, -1])
        key.set_axis_off()
        pairs = zip(_shades()[::-1], LEVELS[::-1], strict=True)
        entries = [(Patch(color=shade, linewidth=0), canvas.percent(p)) for shade, p in pairs]
        canvas.legend(key, entries, loc="center", fontsize="medium")
    fig.align_labels()
    return fig


def _shades() -> list[Any]:
    return [to_rgba("C0", opacity) for opacity in _OPACITIES]


def _scale(axis: Any, variable: Variable, labelled: bool, longest: int) -> None:
    """Few ticks, and any power of ten in the label, where it cannot run into the next panel."""
    ax, name, unit = axis.axes, axis.axis_name, variable.unit
    if variable.density.log:
        ax.set(**{f"{name}scale": "log"})
        axis.get_major_locator().set_params(numticks=4)
    else:
        exponent = int(np.floor(np.log10(np.abs(variable.span).max())))
        exponent *= not -3 < exponent < 5
        unit = f"{canvas.raised(exponent)} {unit}".strip() if exponent else unit
        axis.set_major_locator(MaxNLocator(4, integer=variable.density.discrete, prune="both"))
        axis.set_major_formatter(
            FuncFormatter(lambda x, _: FuncFormatter.fix_minus(f"{x / 10.0**exponent + 0:.12g}"))
        )
    ax.set(**{f"{name}lim": variable.span})
    if labelled:
        label = canvas.with_unit(variable.density.label, unit)
        # A long label is set smaller, and a very long one is broken too.
        if len(label) > longest:
            axis.label.set_size(axis.label.get_size() * max(longest / len(label), 0.6))
        label = fill(label, int(longest / 0.6)) if len(label) > longest / 0.55 else label
        axis.set_label_text(label, **canvas.literal())
        axis.set_tick_params(labelrotation=45 * (name == "x"))
    else:
        axis.set_tick_params(which="both", label1On=False)
