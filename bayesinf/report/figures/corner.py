"""The corner plot of a weighted sample. ArviZ's pair plot takes no weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator
from scipy.ndimage import gaussian_filter, map_coordinates

from bayesinf.report.figures import canvas, densities
from bayesinf.report.figures.canvas import Array
from bayesinf.report.figures.densities import Density

LEVELS = (0.95, 0.6827)
_OPACITIES = (0.25, 0.6)
_BINS = 64
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Variable:
    """One row and column. `title` is TeX of our own."""

    values: Array
    density: Density
    interval: tuple[float, float]
    unit: str
    title: str

    @property
    def span(self) -> Array:
        x = self.density.x
        margin = (np.diff(x).min() if len(x) > 1 else 1) / 2 if self.density.discrete else 0
        return x[[0, -1]] + np.array([-margin, margin])

    def linear(self, x: Array) -> Array:
        """The coordinate in which its axis is even."""
        return np.log(np.maximum(x, 1e-300)) if self.density.log else x

    def natural(self, u: Array) -> Array:
        return np.exp(u) if self.density.log else u


def figure(variables: Sequence[Variable], weights: Array, effective: float) -> Any:
    count = len(variables)
    side = max(canvas.usual_size()[1], (11 * count + 5) * canvas.em())
    fig = canvas.new_figure(side, side)
    grid = fig.add_gridspec(count, count)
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
            ax.contourf(*regions(x, y, weights, effective), colors=_shades())
            _scale(ax.yaxis, y, labelled=column == 0)
        _scale(ax.xaxis, x, labelled=row == count - 1)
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


def regions(x: Variable, y: Variable, weights: Array, effective: float) -> tuple[Array, ...]:
    """A grid, the density on it, and the heights whose contours hold LEVELS of the weight."""
    u, v = x.linear(x.values), y.linear(y.values)
    spans = [x.linear(x.span), y.linear(y.span)]
    shown = (u >= spans[0][0]) & (u <= spans[0][1]) & (v >= spans[1][0]) & (v <= spans[1][1])
    # In units of the spans, since a covariance of tiny numbers would underflow.
    u, v = ((w - span[0]) / np.ptp(span) for w, span in zip((u, v), spans, strict=True))
    (uu, uv), (_, vv) = np.cov(u[shown], v[shown], aweights=weights[shown], ddof=0)
    # A thin diagonal ridge is laid flat first, or smoothing would fatten it.
    is_thin = uv**2 > 0.8 * uu * vv and not (x.density.discrete or y.density.discrete)
    shear = uv / uu if is_thin else 0.0
    v, reach = v - shear * u, np.array([0.0, 1.0])
    if is_thin:
        reach = np.quantile(
            v[shown], [5e-4, 1 - 5e-4], weights=weights[shown], method="inverted_cdf"
        )
        reach += np.array([-1e-3, 1e-3])
    v = (v - reach[0]) / np.ptp(reach)
    counts = np.histogram2d(u, v, _BINS, [(0, 1), (0, 1)], weights=weights)[0]
    # The levels come from the sample, so however much is smoothed, each contour holds its share.
    smooth = np.pad(gaussian_filter(counts, np.clip(13 * effective ** (-1 / 6), 1, 3.5)), 1, "edge")
    heights = map_coordinates(smooth, [u * _BINS + 0.5, v * _BINS + 0.5], order=1)
    levels = np.quantile(heights, 1 - np.array(LEVELS), weights=weights, method="inverted_cdf")
    levels = np.append(levels, smooth.max()) + smooth.max() * np.array([1e-9, 2e-9, 1])
    centres = ((np.arange(_BINS + 2) - 0.5) / _BINS).clip(0, 1)
    u, v = np.meshgrid(centres, reach[0] + centres * np.ptp(reach), indexing="ij")
    across = x.natural(spans[0][0] + u * np.ptp(spans[0]))
    return across, y.natural(spans[1][0] + (v + shear * u) * np.ptp(spans[1])), smooth, levels


def _scale(axis: Any, variable: Variable, labelled: bool) -> None:
    """Few ticks, and any power of ten in the label, where it cannot run into the next panel."""
    ax, name, unit = axis.axes, axis.axis_name, variable.unit
    if variable.density.log:
        ax.set(**{f"{name}scale": "log"})
        axis.get_major_locator().set_params(numticks=4)
    else:
        exponent = int(np.floor(np.log10(np.abs(variable.span).max())))
        exponent *= not -3 < exponent < 5
        unit = f"10{str(exponent).translate(_RAISED)} {unit}".strip() if exponent else unit
        axis.set_major_locator(MaxNLocator(4, integer=variable.density.discrete, prune="both"))
        axis.set_major_formatter(
            FuncFormatter(lambda x, _: FuncFormatter.fix_minus(f"{x / 10.0**exponent + 0:.12g}"))
        )
    ax.set(**{f"{name}lim": variable.span})
    if labelled:
        axis.set_label_text(canvas.with_unit(variable.density.label, unit), **canvas.literal())
        axis.set_tick_params(labelrotation=45 * (name == "x"))
    else:
        axis.set_tick_params(which="both", label1On=False)
