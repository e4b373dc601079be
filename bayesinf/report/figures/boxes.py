"""The smallest regions of two variables of which one or both are discrete, as rectangles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from bayesinf.report.figures.canvas import Array, quantiles

# A bar reaches this share of the way to the next value.
_WIDTH = 0.3
_BINS = 200


@dataclass(frozen=True)
class Boxes:
    """For each level, rectangles as an array of [[left, bottom], [right, top]]."""

    rectangles: list[Array]

    @property
    def polygons(self) -> list[list[Array]]:
        outline = [0, 1, 1, 0, 0], [0, 0, 1, 1, 0]
        return [
            [np.column_stack([box[outline[0], 0], box[outline[1], 1]]) for box in boxes]
            for boxes in self.rectangles
        ]

    @property
    def corners(self) -> Array:
        """Points that the axes must hold, one a row."""
        return np.concatenate(self.rectangles).reshape(-1, 2)

    def transposed(self) -> "Boxes":
        return Boxes([boxes[..., ::-1] for boxes in self.rectangles])


def spacing(values: Array) -> float:
    """The least distance between the values of a discrete variable."""
    return float(np.diff(values).min()) if len(values) > 1 else 1.0


def _thresholds(heights: Array, masses: Array, levels: Sequence[float]) -> Array:
    return quantiles(heights, 1 - np.array(levels), masses)


def squares(x: Array, y: Array, weights: Array, steps: Array, levels: Sequence[float]) -> Boxes:
    """One for each pair of values, with an area that goes as its probability."""
    pairs, which = np.unique(np.column_stack([x, y]), axis=0, return_inverse=True)
    masses = np.bincount(which.ravel(), weights)
    reach = _WIDTH * steps * np.sqrt(masses / masses.max())[:, None]
    boxes = np.stack([pairs - reach, pairs + reach], axis=1)
    return Boxes([boxes[masses >= least] for least in _thresholds(masses, masses, levels)])


def bars(
    x: Array, y: Array, weights: Array, step: float, log: bool, levels: Sequence[float]
) -> Boxes:
    """At each value of a discrete x, the stretches of y that belong to each joint region."""
    y, values = np.log(np.maximum(y, 1e-300)) if log else y, np.unique(x[weights > 1e-12])
    edges, masses = map(
        np.array, zip(*(_binned(y[x == k], weights[x == k]) for k in values), strict=True)
    )
    heights = masses / np.maximum(np.diff(edges), 1e-300)
    edges, found = np.exp(edges) if log else edges, []
    for least in _thresholds(heights.ravel(), masses.ravel(), levels):
        rows, places = np.nonzero(np.diff(np.pad(heights >= least, [(0, 0), (1, 1)])))
        sides = values[rows].reshape(-1, 2) + _WIDTH * step * np.array([-1, 1])
        found.append(np.stack([sides, edges[rows, places].reshape(-1, 2)], axis=-1))
    return Boxes(found)


def _binned(y: Array, weights: Array) -> tuple[Array, Array]:
    """Edges and smoothed masses. The kernel has Silverman's width, and is reflected at the ends."""
    levels = [1e-4, 0.25, 0.75, 1 - 1e-4]
    low, first, third, high = quantiles(y, levels, weights)
    if low == high:
        return np.full(_BINS + 1, low), np.full(_BINS, weights.sum() / _BINS)
    masses, edges = np.histogram(y, _BINS, (low, high), weights=weights)
    width = 0.67 * (third - first) * (weights.sum() ** 2 / (weights @ weights)) ** -0.2
    return edges, gaussian_filter1d(masses, max(width * _BINS / (high - low), 1))
