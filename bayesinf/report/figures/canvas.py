"""What all figures share. Sizes, fonts and colours come from the style, which is only read."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as PlainFigure
from matplotlib.ticker import ScalarFormatter

from bayesinf.errors import SpecError

type Array = Any


class Figure(PlainFigure):
    """A figure that a notebook shows once, though it is both open and the value of its cell."""

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, Any]:
        if "inline" in mpl.get_backend():
            plt.close(self)
        return {}


def new_figure(width: float | None = None, height: float | None = None) -> Any:
    """A figure of the style's size, or of this many inches."""
    usual = usual_size()
    size = width or usual[0], height or usual[1]
    return plt.figure(figsize=size, layout="constrained", FigureClass=Figure)


def axes(ax: Any, width: float | None = None, height: float | None = None) -> Any:
    """The user's axes, or those of a new figure."""
    if not isinstance(ax, Axes | None):
        raise SpecError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}")
    return ax or new_figure(width, height).add_subplot()


def usual_size() -> Any:
    return mpl.rcParams["figure.figsize"]


def em() -> float:
    """The size of the font, in inches."""
    return mpl.rcParams["font.size"] / 72


def ink() -> str:
    return mpl.rcParams["text.color"]


def literal() -> dict[str, Any]:
    """Keeps text from being read as TeX, and lends it the letters that the style's font lacks."""
    families = [*mpl.rcParams["font.family"], "DejaVu Sans"]
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def spans_decades(values: Array) -> bool:
    """Whether most of some positive values would crowd into one corner of a linear axis."""
    low, middle, high = np.quantile(values, [0, 0.5, 1])
    return bool(len(values) > 2 and high > 100 * low > 0 and middle < 0.08 * high)


def raised(exponent: int) -> str:
    return f"10{str(exponent).translate(str.maketrans('-0123456789', '⁻⁰¹²³⁴⁵⁶⁷⁸⁹'))}"


def with_unit(label: str, unit: str) -> str:
    return f"{label} [{unit}]" if unit else label


def percent(level: float) -> str:
    return f"{100 * level:.{3 if level < 0.999 else 7}g} %"


def label_axes(ax: Any, x: str = "", y: str = "") -> None:
    for axis, text in (ax.xaxis, x), (ax.yaxis, y):
        if text:
            axis.set_label_text(text, **literal())
        # A mass of 80369 reads better whole than as 69 with "+8.03e4" in a corner.
        low, high = sorted(axis.get_view_interval())
        if isinstance(formatter := axis.get_major_formatter(), ScalarFormatter):
            formatter.set_useOffset(bool(high - low < 1e-6 * max(abs(low), abs(high))))


def name_ticks(axis: Any, places: Sequence[float], names: Sequence[str], **style: Any) -> None:
    axis.set_ticks(list(places), list(names), **literal(), **style)
    axis.set_ticks([], minor=True)


def legend(ax: Any, entries: Sequence[tuple[Any, str]], **style: Any) -> None:
    """Adds to the legend, so that several calls can share their axes."""
    entries = [*getattr(ax, "_bayesinf_entries", ()), *entries]
    ax._bayesinf_entries = entries
    handles, names = zip(*{name: (handle, name) for handle, name in entries}.values(), strict=True)
    box = ax.legend(handles, names, **{"frameon": False, "fontsize": "small"} | style)
    for text in box.get_texts():
        text.update(literal())


def outline(x: Array, rows: Sequence[Array]) -> tuple[Array, ...]:
    """The x and the rows to draw. They go in steps if x holds the edges of bins."""
    is_binned = len(x) > len(rows[0])
    return np.repeat(x, 2)[1:-1] if is_binned else x, *np.repeat(rows, 1 + is_binned, axis=1)


def quantiles(values: Array, levels: Array, weights: Array) -> Array:
    """Those of a weighted sample."""
    return np.quantile(values, levels, weights=weights, method="inverted_cdf")
