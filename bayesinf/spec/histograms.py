"""Histogram objects of hist, boost-histogram and uproot, read through the UHI protocol."""

from typing import Any

import numpy as np

from bayesinf.errors import SpecError


def is_histogram(candidate: Any) -> bool:
    return callable(getattr(candidate, "variances", None)) and hasattr(candidate, "axes")


def edges_of(histogram: Any) -> Any:
    """The edges of a histogram with one continuous axis, and otherwise None."""
    if len(histogram.axes) != 1 or histogram.axes[0].traits.discrete:
        return None
    bins = np.array([histogram.axes[0][i] for i in range(len(histogram.axes[0]))], float)
    return np.append(bins[:, 0], bins[-1, 1])


def counts_of(histogram: Any, what: str) -> Any:
    """The contents, less underflow and overflow, of a histogram filled with no weights."""
    values, variances = histogram.values(), histogram.variances()
    is_profile = str(getattr(histogram.kind, "value", histogram.kind)) != "COUNT"
    if is_profile or variances is None or not np.allclose(values, variances, 1e-6, 0):
        raise SpecError(
            f"{what} is a weighted, scaled or profile histogram, so its contents are not Poisson "
            "counts. Give the raw counts, and put the weights into the expectation; or use "
            "bi.Measurements with its values and errors"
        )
    return values
