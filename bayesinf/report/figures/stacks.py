"""Processes stacked under the data, and the ratio of the data to their sum."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesinf.report.figures import canvas
from bayesinf.report.figures.canvas import Array

# A ratio is shown at least the first distance from 1, and at most the second.
_LEAST_REACH, _MOST_REACH = 0.002, 1.5


@dataclass(frozen=True)
class Stack:
    """The mean of each process, from the bottom up, and the colour that it has in all panels.

    Attributes:
        stage: What the key calls the band of the total.
    """

    layers: Mapping[str, Array]
    colours: Mapping[str, str]
    stage: str

    @property
    def total(self) -> Array:
        return np.sum(list(self.layers.values()), axis=0)


def _hatching() -> dict[str, Any]:
    edge = {"edgecolor": canvas.ink(), "linewidth": 0}
    return {"facecolor": "none", "hatch": "////", "alpha": 0.45, "zorder": 2.5, **edge}


def draw(ax: Any, x: Array, stack: Stack, low: Array, high: Array) -> list[tuple[Any, str]]:
    """What is negative hangs below 0 and the rest stands on it, so that the top is the total."""
    floor = np.sum([np.minimum(layer, 0) for layer in stack.layers.values()], axis=0)
    entries = []
    for name, layer in stack.layers.items():
        top = floor + np.maximum(layer, 0)
        fill = ax.fill_between(
            *canvas.outline(x, [floor, top]), color=stack.colours[name], linewidth=0
        )
        entries.append((fill, name))
        floor = top
    band = ax.fill_between(*canvas.outline(x, [low, high]), **_hatching())
    return [*entries[::-1], (band, stack.stage)]


def ratio(
    ax: Any, x: Array, band: Array, points: tuple[Array, Array, Array], marks: dict[str, Any]
) -> None:
    """`band` has the two ends of the total's interval. All are already divided by the total."""
    ax.fill_between(*canvas.outline(x, band), **_hatching())
    ax.axhline(1, color=canvas.ink(), linewidth=0.8)
    places, ratios, errors = points
    ax.errorbar(places, ratios, errors, elinewidth=7 * canvas.em(), **marks)
    distances = np.abs(np.concatenate([ratios - errors[0], ratios + errors[1], *band]) - 1)
    reach = np.clip(1.15 * np.nanmax(distances, initial=0), _LEAST_REACH, _MOST_REACH)
    # The scale is not stretched for a bar, but no point may be left out.
    ends = np.append(1.1 * (ratios[np.isfinite(ratios)] - 1), [-min(reach, 1), reach])
    ax.set_ylim(1 + ends.min(), 1 + ends.max())
    ax.locator_params("y", nbins=4)
