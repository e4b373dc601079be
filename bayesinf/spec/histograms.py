"""Histogram objects of hist, boost-histogram, uproot and ROOT, read through the UHI protocol."""

from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.axes import Axes, Axis, labelled

#: Variances that are this close to the contents come from fills with no weights.
_UNWEIGHTED = 1e-6


def is_histogram(candidate: Any) -> bool:
    return callable(getattr(type(candidate), "variances", None)) and hasattr(candidate, "axes")


def is_profile(histogram: Any) -> bool:
    return str(getattr(histogram.kind, "value", histogram.kind)) != "COUNT"


def is_weighted(histogram: Any) -> bool:
    """Whether its contents are anything but plain counts."""
    variances = histogram.variances()
    if is_profile(histogram) or variances is None:
        return True
    return not np.allclose(histogram.values(), variances, _UNWEIGHTED, 0)


def contents_of(histogram: Any) -> Any:
    """The bins within the axes. An empty bin of a profile has no mean, so it is missing."""
    values = histogram.values()
    return np.where(histogram.counts() > 0, values, np.nan) if is_profile(histogram) else values


def outside(histogram: Any) -> float:
    """The sum of the underflow and overflow bins."""
    try:
        return float(np.sum(histogram.values(flow=True)) - np.sum(histogram.values()))
    except TypeError:  # The protocol does not promise flow bins.
        return 0.0


def axes_of(histogram: Any) -> Axes:
    found = []
    for axis in histogram.axes:
        name = getattr(axis, "name", "")
        name, bins = name if isinstance(name, str) else "", [axis[i] for i in range(len(axis))]
        found.append(labelled(bins, name) if axis.traits.discrete else Axis(np.array(bins), name))
    return tuple(found)


def edges_of(histogram: Any, what: str) -> Any:
    axis, *others = axes_of(histogram)
    if axis is None or others or not axis.is_binned:
        raise SpecError(f"{what} needs a histogram with one axis, of bins and not of categories")
    return np.append(axis.keys[:, 0], axis.keys[-1, 1])
