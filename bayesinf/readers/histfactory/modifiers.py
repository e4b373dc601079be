"""The parameter behind each modifier of a workspace, with its prior and its bounds."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.readers.bounds import flat_between, without_fit_range, without_source_range
from bayesinf.readers.documents import brief
from bayesinf.spec.arrays import Array, as_array, require
from bayesinf.spec.distributions.base import Distribution
from bayesinf.spec.distributions.continuous import Gamma, Normal
from bayesinf.spec.expressions.expression import Constant, Expression, Operand
from bayesinf.spec.parameter import Parameter
from bayesinf.spec.templates import NEGATIVE_BINS, in_bins

# The kind of parameter behind each modifier, and the settings that it has beyond the common ones.
KINDS = {
    "normsys": "source",
    "histosys": "source",
    "normfactor": "normfactor",
    "shapefactor": "shapefactor",
    "lumi": "lumi",
    "staterror": "staterror",
    "shapesys": "shapesys",
}
_SETTINGS = {
    "source": {"auxdata"},
    "lumi": {"auxdata", "sigmas"},
    "staterror": {"auxdata", "sigmas"},
    "shapesys": {"auxdata", "factors"},
}
_COMMON_SETTINGS = {"name", "inits", "bounds", "fixed"}


@dataclass(frozen=True)
class Use:
    """One modifier of one sample."""

    name: str
    type: str
    channel: str
    nominal: Array
    data: Any
    where: str


def _array(given: Any, where: str) -> Array:
    """NumPy alone would take true for 1, and the text "1_0" for 10."""
    for i, item in enumerate(given if isinstance(given, list) else [given]):
        for value in item if isinstance(item, list) else [item]:
            if type(value) not in (int, float):
                raise SpecError(f"{where} holds {brief(value)} at index {i}, which is not a number")
    return as_array(given, where)


def numbers_of(given: Any, where: str, length: int | None = None) -> Array:
    values = _array(given, where)
    if values.ndim != 1 or not len(values) or length not in (None, len(values)):
        raise SpecError(
            f"{where} must be a list of {length or 'some'} numbers, not of shape {values.shape}"
        )
    require(np.isfinite(values), values, where, "it must be finite")
    return values


class Modifier(NamedTuple):
    """A modifier's value over all its channels, and what the file says besides its prior."""

    value: Expression
    is_fixed: bool = False
    start: Array | None = None
    fit_range: float | None = None


def modifier_of(uses: list[Use], settings: dict[str, Any], is_poi: bool) -> Modifier:
    first, kind = uses[0], KINDS[uses[0].type]
    for use in uses:
        if KINDS[use.type] != kind or (kind == "shapesys" and use is not first):
            raise SpecError(
                f"{use.where} ({use.type}) cannot share its name with {first.where} ({first.type})"
            )
        if kind == "shapefactor" and len(use.nominal) != len(first.nominal):
            raise SpecError(f"{use.where} has another number of bins than {first.where}")
    if unknown := settings.keys() - _COMMON_SETTINGS - _SETTINGS.get(kind, set()):
        raise SpecError(f"{first.where}: a {first.type} has no setting {brief(min(unknown))}")
    if not isinstance(settings.get("fixed", False), bool):
        raise SpecError(f"{first.where}: the setting 'fixed' must be true or false")
    bins = {use.channel: len(use.nominal) for use in uses}
    length = {
        "staterror": sum(bins.values()),
        "shapesys": len(first.nominal),
        "shapefactor": len(first.nominal),
    }.get(kind)
    try:
        return _modifier(uses, _Settings(settings, length), is_poi)
    except SpecError as error:
        raise SpecError(f"{first.where}: {error}") from None


@dataclass(frozen=True)
class _Settings:
    """A measurement's settings for one parameter, which has `length` elements or is a scalar."""

    given: dict[str, Any]
    length: int | None

    def get(self, key: str, default: Any = None) -> Array:
        if key not in self.given:
            if default is None:
                raise SpecError(f"the measurement must give its {key!r}")
            return np.broadcast_to(default, self.length or ())
        values = numbers_of(self.given[key], f"the setting {key!r}", self.length or 1)
        return values if self.length else values[0]

    def bounds(self, lower: float, upper: float) -> tuple[Array, Array]:
        shape = (self.length or 1, 2)
        pairs = np.broadcast_to([lower, upper], shape)
        if "bounds" in self.given:
            pairs = _array(self.given["bounds"], "the setting 'bounds'")
        if pairs.shape != shape:
            raise SpecError(
                f"the setting 'bounds' must be {shape[0]} pairs, not of shape {pairs.shape}"
            )
        low, high = pairs.T if self.length else pairs[0]
        require(low <= high, low, "the lower bound", "it must not exceed the upper one")
        return low, high


def _modifier(uses: list[Use], settings: _Settings, is_poi: bool) -> Modifier:
    name, kind = uses[0].name, KINDS[uses[0].type]
    is_free_factor = kind in ("normfactor", "shapefactor")
    start = settings.get(
        "inits", settings.get("auxdata", 1.0) if kind == "lumi" else float(kind != "source")
    )
    if settings.given.get("fixed") and "inits" in settings.given:
        return Modifier(Constant(start), is_fixed=True)
    lower, upper = settings.bounds(0 if is_free_factor else -np.inf, np.inf)
    is_open = lower < upper
    require(is_open | np.isfinite(lower), lower, "the value of equal bounds", "it must be finite")
    start = np.where(is_open, start, lower)
    if settings.given.get("fixed") or not is_open.any():
        return Modifier(Constant(start), is_fixed=True)
    if kind == "source":
        lower, upper = without_source_range(lower, upper)
    fit_range = None
    if is_poi and not settings.length:
        end, fit_range = without_fit_range(float(upper))
        upper = np.array(end)

    prior: Distribution
    if is_free_factor:
        start = np.clip(start, lower, upper)
        ends = (bound[is_open] if settings.length else bound for bound in (lower, upper))
        prior = flat_between(*map(_end, ends))
        if not settings.length:
            return Modifier(Parameter(name, prior), start=start, fit_range=fit_range)
        factors = Parameter(name, prior, int(is_open.sum()))
        return Modifier(_placed(is_open, factors, start), start=start[is_open])
    if settings.length:
        return Modifier(_bin_factors(uses, settings, start, lower, upper))
    if kind == "source":
        mean, sigma = settings.get("auxdata", 0.0), np.array(1.0)
    else:
        mean, sigma = settings.get("auxdata"), settings.get("sigmas")
    prior = Normal(mean, sigma, lower=lower, upper=upper)
    return Modifier(Parameter(name, prior), fit_range=fit_range)


def _end(bounds: Array) -> Array:
    """One number if no bin has a bound, so that the prior is the one a user would write."""
    return bounds.flat[0] if np.isinf(bounds).all() else bounds


def _placed(bins: Array, values: Expression, others: Operand) -> Expression:
    return values if bins.all() else in_bins(bins, values, others)


def _bin_factors(
    uses: list[Use], settings: _Settings, start: Array, lower: Array, upper: Array
) -> Expression:
    """A staterror or a shapesys. A bin with no content or no error has no factor."""
    name, is_normal = uses[0].name, uses[0].type == "staterror"
    nominal, error = _summed_errors(uses)
    free = (nominal != 0) & (error > 0)
    relative = np.divide(error, np.abs(nominal), out=np.ones(len(free)), where=free)
    has_widths = ("sigmas" if is_normal else "factors") in settings.given
    if settings.given.get("fixed") is False and has_widths:
        free = np.full(len(free), True)  # The measurement gives every bin its constraint.
    free &= lower < upper
    # A negative bin is a difference of weights and no count, as in `Template`.
    is_counted = (nominal >= 0) | has_widths | ("auxdata" in settings.given)
    counted = free & is_counted & (not is_normal)
    value: Expression = Constant(start)
    if counted.any():
        counts, rate = settings.get("auxdata", relative**-2), settings.get("factors", relative**-2)
        ends = {"lower": _end(lower[counted]), "upper": _end(upper[counted])}
        gamma = Gamma(counts[counted] + 1, rate[counted], **ends)
        value = _placed(counted, Parameter(name, gamma), value)
    if (normal := free & ~counted).any():
        mean, sigma = settings.get("auxdata", 1.0), settings.get("sigmas", relative)
        ends = {"lower": _end(lower[normal]), "upper": _end(upper[normal])}
        prior = Normal(mean[normal], sigma[normal], **ends)
        value = _placed(normal, Parameter(name + NEGATIVE_BINS * bool(counted.any()), prior), value)
    return value


def _summed_errors(uses: list[Use]) -> tuple[Array, Array]:
    """The total of the samples that share a modifier, and its error, channel after channel."""
    totals: dict[str, Any] = defaultdict(float)
    for use in uses:
        errors = numbers_of(use.data, f"the data in {use.where}", len(use.nominal))
        signed = errors * np.abs(errors) if use.type == "shapesys" else errors**2
        totals[use.channel] += np.array([use.nominal, signed.clip(0)])
    nominal, variance = np.concatenate(list(totals.values()), axis=1)
    return nominal, np.sqrt(variance)
