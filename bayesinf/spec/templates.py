"""Templates from a simulation of limited size."""

from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, check_name, read, require
from bayesinf.spec.axes import meet
from bayesinf.spec.distributions.continuous import Gamma, Normal
from bayesinf.spec.expressions.expression import Constant, Expression, Operand, apply
from bayesinf.spec.expressions.shaping import gather
from bayesinf.spec.histograms import is_histogram
from bayesinf.spec.parameter import Parameter

NEGATIVE_BINS = " (negative bins)"


def Template(name: str, contents: Any, errors: Any = None) -> Expression:
    """A simulated histogram, times a factor for each bin that carries its statistical error.

    A bin that is worth n = (content / error)**2 events gets the factor Gamma(n + 1, n), as a
    `Sideband` would. Bins with no content or no error get none. The factors are the vector `name`.

    A negative bin is a difference of weights and no count, so its true value may have either sign.
    Its factor is Normal(1, error / abs(content)), in the vector "`name` (negative bins)" if there
    are factors of both kinds.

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
    given = {"contents": read(contents, f"{what}: contents")}
    given["errors"] = read(errors, f"{what}: errors")
    axes = meet({key: reading.axes for key, reading in given.items()}, f"{what}: ")
    contents, errors = (reading.plain(f"{what}: {key}") for key, reading in given.items())
    if errors.shape != contents.shape:
        raise SpecError(
            f"{what} has contents of shape {contents.shape}, but errors of {errors.shape}"
        )
    require(np.isfinite(contents), contents, f"{what}: contents", "it must be finite")
    require(
        np.isfinite(errors) & (errors >= 0), errors, f"{what}: errors", "it must be finite and >= 0"
    )
    counted, negative = (contents > 0) & (errors > 0), (contents < 0) & (errors > 0)
    factors: Expression = Constant(1.0)
    if counted.any():
        events = (contents[counted] / errors[counted]) ** 2
        factors = in_bins(counted, Parameter(name, Gamma(events + 1, events)), factors)
    if negative.any():
        prior = Normal(1, errors[negative] / -contents[negative])
        signed = Parameter(name + NEGATIVE_BINS * bool(counted.any()), prior)
        factors = in_bins(negative, signed, factors)
    return (contents * factors).with_axes(axes)


def in_bins(bins: Array, values: Expression, others: Operand) -> Expression:
    """One of `values` for each bin that is marked, in order, and `others` in the rest."""
    places = (np.cumsum(bins) - 1).clip(0).reshape(bins.shape)
    return apply("where", bins, gather(values, places), others)
