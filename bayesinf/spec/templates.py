"""Templates from a simulation of limited size."""

from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import as_array, check_name, require
from bayesinf.spec.distributions.continuous import Gamma
from bayesinf.spec.expression import Constant, Expression, apply
from bayesinf.spec.histograms import is_histogram
from bayesinf.spec.parameter import Parameter
from bayesinf.spec.shaping import gather


def Template(name: str, contents: Any, errors: Any = None) -> Expression:
    """A simulated histogram, times a factor for each bin that carries its statistical error.

    A bin that is worth n = (content / error)**2 events gets the factor Gamma(n + 1, n), as a
    `Sideband` would. Bins with no content or no error get none. The factors are the vector `name`.

    Args:
        name: The name of the factors.
        contents: An array, or a histogram object.
        errors: The error of each bin. A histogram object brings its own.
    """
    what = f"Template {check_name(name, 'Template')!r}"
    if errors is None:
        if not is_histogram(contents) or contents.variances() is None:
            raise SpecError(f"{what} needs errors=, or a histogram that keeps its sums of weights")
        errors = np.sqrt(contents.variances())
    contents, errors = as_array(contents, f"{what}: contents"), as_array(errors, f"{what}: errors")
    if errors.shape != contents.shape:
        raise SpecError(
            f"{what} has contents of shape {contents.shape}, but errors of {errors.shape}"
        )
    require(np.isfinite(contents), contents, f"{what}: contents", "it must be finite")
    require(
        np.isfinite(errors) & (errors >= 0), errors, f"{what}: errors", "it must be finite and >= 0"
    )
    if not (free := (contents > 0) & (errors > 0)).any():
        return Constant(contents)
    events = (contents[free] / errors[free]) ** 2
    places = (np.cumsum(free) - 1).clip(0).reshape(free.shape)
    return contents * apply(
        "where", free, gather(Parameter(name, Gamma(events + 1, events)), places), 1.0
    )
