"""Densities of one quantity."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.lines import Line2D

from bayesinf.report.figures.canvas import (
    Array,
    axes,
    ink,
    label_axes,
    legend,
    quantiles,
    with_unit,
)


@dataclass(frozen=True)
class Density:
    """A density at rising x, or the probabilities of separate values.

    Attributes:
        log: It spans decades, so it is shown against ln x.
        spikes: Values that hold a probability of their own, each with that probability.
    """

    x: Array
    y: Array
    label: str = ""
    discrete: bool = False
    log: bool = False
    spikes: Sequence[tuple[float, float]] = ()

    def heights(self, log: bool) -> Array:
        return self.y * self.x if log else self.y

    def top(self, log: bool) -> float:
        """The greatest height worth showing: a pole at an end would flatten all the rest."""
        heights = self.heights(log)
        place = (self.x[heights.argmax()] - self.x[0]) / (np.ptp(self.x) or 1)
        if self.discrete or log or 0.01 < place < 0.99:
            return heights.max()
        mass = self.y * np.gradient(self.x)
        return min(heights.max(), 2 * quantiles(heights, 0.7, mass))


def draw(ax: Any, density: Density, log: bool, **style: Any) -> Any:
    if density.discrete:
        (marks,) = ax.plot(density.x, density.y, **{"marker": "o"} | style | {"linestyle": ""})
        ax.vlines(density.x, 0, density.y, marks.get_color())
        return marks
    return ax.plot(density.x, density.heights(log), **style)[0]


def shade(ax: Any, density: Density, log: bool, ends: tuple[float, float], colour: Any) -> Any:
    low, high = np.clip(ends, density.x[0], density.x[-1])
    x = np.concatenate([[low], density.x[(density.x > low) & (density.x < high)], [high]])
    heights = np.interp(x, density.x, density.heights(log))
    return ax.fill_between(x, heights, color=colour, alpha=0.3, linewidth=0)


def figure(
    densities: Sequence[Density],
    label: str,
    unit: str,
    ax: Any,
    priors: Sequence[Density | None] = (),
    shaded: tuple[str, Sequence[tuple[float, float]]] = ("", ()),
) -> Any:
    """Densities overlaid, each perhaps with its prior; the first with some stretches shaded."""
    ax = axes(ax)
    is_fresh = not ax.has_data()
    log = all(d.log for d in densities) if is_fresh else ax.get_xscale() == "log"
    before = None if is_fresh else (*ax.get_xlim(), ax.get_ylim()[1])
    # Each is thinner than the one before, so that it cannot hide it.
    widths = np.linspace(1.6, 0.8, len(densities)) if len(densities) > 1 else [1]
    widths = mpl.rcParams["lines.linewidth"] * np.array(widths)
    lines = [draw(ax, d, log, linewidth=w) for d, w in zip(densities, widths, strict=True)]
    entries = [(line, d.label) for line, d in zip(lines, densities, strict=True) if d.label]
    for line, density in zip(lines, densities, strict=True):
        for place, mass in density.spikes:
            spike = ax.axvline(place, color=line.get_color(), linewidth=4, clip_on=False)
            entries.append((spike, f"probability {mass:.3g} at {place:.4g}"))
    patches = [shade(ax, densities[0], log, ends, lines[0].get_color()) for ends in shaded[1]]
    entries += [(patch, shaded[0]) for patch in patches[:1]]
    tops = [density.top(log) for density in densities]
    for line, prior in zip(lines, priors, strict=False):
        if prior is not None:
            is_low = not prior.discrete and prior.heights(log).max() < 0.01 * min(tops)
            colour = line.get_color() if len(lines) > 1 or not is_fresh else ink()
            style = {"marker": "_", "markersize": 12} if prior.discrete else {"linewidth": 1}
            kind = "" if prior.discrete else "--"
            ax.plot(prior.x, prior.heights(log), color=colour, linestyle=kind, **style)
            key = Line2D([], [], color=ink(), linestyle=kind, **style)
            entries += [(key, prior.label + ", along the axis" * bool(is_low))] * bool(prior.label)
    ends = [x for d in densities for x in (*d.x[[0, -1]], *(place for place, _ in d.spikes))]
    top = min(max(tops), 3 * np.median(tops)) * (1.1 + 0.09 * min(len(entries), 6))
    if before is not None:
        ends, top = [*ends, *before[:2]], max(top, before[2])
    if log:
        ax.set_xscale("log")
    discrete = densities[0].discrete
    if not discrete:
        ax.set_xlim(min(ends), max(ends))
    elif (densities[0].x % 1 == 0).all():
        ax.locator_params("x", integer=True, min_n_ticks=1)
    ax.set_ylim(0, top)
    height = with_unit("Probability density", f"1/{unit}" if unit.isalnum() else "")
    height = "Probability" if discrete else "Probability per e-fold" if log else height
    label_axes(ax, with_unit(label, unit), height)
    if entries:
        legend(ax, entries)
    return ax.figure
