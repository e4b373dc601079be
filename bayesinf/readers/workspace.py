"""From the channels, samples and modifiers of a HistFactory workspace to a model."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.readers.documents import brief, entry, require_keys
from bayesinf.spec.arrays import Array, as_array, require
from bayesinf.spec.distributions.continuous import Gamma, Normal
from bayesinf.spec.distributions.flat import Flat, Uniform
from bayesinf.spec.expressions.expression import Constant, Expression, apply
from bayesinf.spec.expressions.shaping import gather
from bayesinf.spec.model import Model, assemble
from bayesinf.spec.observations.counting import Counts
from bayesinf.spec.parameter import Parameter
from bayesinf.spec.systematics import UNIT_NORMAL

# The kind of parameter behind each modifier, and the settings that it has beyond the common ones.
_KINDS = {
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
# A modifier of a few bytes acts on every bin, so the size of the file does not bound the work.
_MOST_MODIFIED_BINS = 20_000_000


@dataclass(frozen=True)
class _Use:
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


def _numbers(given: Any, where: str, length: int | None = None) -> Array:
    values = _array(given, where)
    if values.ndim != 1 or not len(values) or length not in (None, len(values)):
        raise SpecError(
            f"{where} must be a list of {length or 'some'} numbers, not of shape {values.shape}"
        )
    require(np.isfinite(values), values, where, "it must be finite")
    return values


def _by_name(items: list[Any], kind: str, where: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for i, item in enumerate(items):
        name = entry(item, "name", str, f"{where}: {kind} {i}")
        if name in found:
            raise SpecError(f"{where} has two {kind}s named {name!r}")
        found[name] = item
    if not found and kind != "parameter setting":
        raise SpecError(f"{where} has no {kind}")
    return found


@np.errstate(all="ignore")  # What overflows is refused by the checks on the result.
def build_model(workspace: Any, measurement: str | None, needs_poi: bool) -> Model:
    where = "the workspace"
    channels, observed, measurements = (
        _by_name(entry(workspace, f"{kind}s", list, where), kind, where)
        for kind in ("channel", "observation", "measurement")
    )
    if (version := workspace.get("version", "1.0.0")) != "1.0.0":
        raise SpecError(
            f"the workspace has the schema {str(version)[:20]!r}, and only 1.0.0 is known"
        )
    measurement = next(iter(measurements)) if measurement is None else measurement
    if not isinstance(measurement, str) or measurement not in measurements:
        raise SpecError(
            f"the workspace has no measurement {brief(measurement)}, "
            f"only {brief(list(measurements))}"
        )
    where = f"the config of measurement {measurement!r}"
    config = entry(measurements[measurement], "config", dict, f"measurement {measurement!r}")
    require_keys(config, ("poi", "parameters"), where)
    if not isinstance(poi := config.get("poi"), str):
        raise SpecError(f"measurement {measurement!r} names no parameter of interest ('poi')")
    settings = _by_name(entry(config, "parameters", list, where, []), "parameter setting", where)

    counts, samples, uses = {}, {}, defaultdict(list)
    for name in sorted(channels):  # pyhf orders the elements of a parameter by channel name.
        if name not in observed:
            raise SpecError(f"channel {name!r} has no observation")
        where = f"observation {name!r}"
        counts[name] = _numbers(entry(observed[name], "data", list, where), f"{where}: data")
        samples[name] = list(_samples(name, channels[name], len(counts[name])))
        for _, modifiers in samples[name]:
            for use in modifiers:
                uses[use.name].append(use)
    if sum(len(use.nominal) for group in uses.values() for use in group) > _MOST_MODIFIED_BINS:
        raise SpecError(f"the workspace has over {_MOST_MODIFIED_BINS:,} modifiers times bins")
    if needs_poi and poi and poi not in uses:
        raise SpecError(
            f"the parameter of interest, {brief(poi)}, is in no sample, even after the patch"
        )

    whole = {
        name: _value(group, settings.get(name, {}), name == poi) for name, group in uses.items()
    }
    values = {name: _by_channel(whole[name], group) for name, group in uses.items()}
    observations = []
    for name in channels:
        expected = apply("add", *(_sample(*sample, values) for sample in samples[name]))
        observations.append(Counts(name + " (channel)" * (name in uses), counts[name], expected))
    fixed = {name: value for name, value in whole.items() if settings.get(name, {}).get("fixed")}
    return assemble(observations, {}, poi, fixed)


def _samples(channel: str, document: Any, bins: int) -> Iterator[tuple[Array, list[_Use]]]:
    place = f"channel {channel!r}"
    for name, sample in _by_name(entry(document, "samples", list, place), "sample", place).items():
        where = f"{place}, sample {name!r}"
        nominal = _numbers(entry(sample, "data", list, where), f"{where}: data", bins)
        uses: dict[tuple[str, str], _Use] = {}
        for modifier in entry(sample, "modifiers", list, where):
            label = entry(modifier, "name", str, f"{where}: a modifier")
            here = f"{where}, modifier {label!r}"
            kind = entry(modifier, "type", str, here)
            if kind not in _KINDS:
                raise SpecError(
                    f"{here} has the unknown type {kind!r}; known are {', '.join(_KINDS)}"
                )
            use = _Use(label, kind, channel, nominal, modifier.get("data"), here)
            if uses.setdefault((label, kind), use).data != use.data:
                raise SpecError(f"{here} stands twice, with different data")
        yield nominal, list(uses.values())


def _sample(
    nominal: Array, uses: list[_Use], values: dict[str, dict[str, Expression]]
) -> Expression:
    shifts, factors = [], []
    for use in uses:
        value = values[use.name][use.channel]
        if use.type == "histosys":
            sides = [
                entry(use.data, key, list, f"{use.where}: data") for key in ("hi_data", "lo_data")
            ]
            up, down = (_numbers(side, use.where, len(nominal)) - nominal for side in sides)
            require(np.isfinite(up + down), nominal, use.where, "its variations overflow")
            shifts.append(apply("offset_two_sided", value, Constant(up), Constant(down)))
        elif use.type == "normsys":
            given = [entry(use.data, key, object, f"{use.where}: data") for key in ("hi", "lo")]
            high, low = _numbers(given, f"{use.where}: hi and lo", 2).tolist()
            if min(high, low) <= 0:
                raise SpecError(
                    f"{use.where} has hi = {high:g} and lo = {low:g}; both must be positive"
                )
            factors.append(apply("normalisation_two_sided", value, high, low))
        else:
            factors.append(value)
    return apply("multiply", apply("add", nominal, *shifts), *factors)


def _value(uses: list[_Use], settings: dict[str, Any], is_poi: bool) -> Expression:
    """The value of one parameter, over all the channels that use it."""
    first, kind = uses[0], _KINDS[uses[0].type]
    for use in uses:
        if _KINDS[use.type] != kind or (kind == "shapesys" and use is not first):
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
        return _parameter(uses, _Settings(settings, length), is_poi)
    except SpecError as error:
        raise SpecError(f"{first.where}: {error}") from None


def _by_channel(value: Expression, uses: list[_Use]) -> dict[str, Expression]:
    """Each channel has its own part of a staterror, and the whole of any other parameter."""
    bins = {use.channel: len(use.nominal) for use in uses}
    if uses[0].type != "staterror" or len(bins) == 1:
        return dict.fromkeys(bins, value)
    parts = np.split(np.arange(sum(bins.values())), np.cumsum(list(bins.values()))[:-1])
    return {channel: _part(value, part) for channel, part in zip(bins, parts, strict=True)}


def _part(value: Expression, index: Array) -> Expression:
    if value.op == "where":
        return value.rebuild([gather(child, index) for child in value.children])
    return gather(value, index)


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
        values = _numbers(self.given[key], f"the setting {key!r}", self.length or 1)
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
        return low, high


def _parameter(uses: list[_Use], settings: _Settings, is_poi: bool) -> Expression:
    name, kind = uses[0].name, _KINDS[uses[0].type]
    start = settings.get(
        "inits", settings.get("auxdata", 1.0) if kind == "lumi" else float(kind != "source")
    )
    if settings.given.get("fixed"):
        return Constant(start)
    if kind == "source":
        mean = settings.get("auxdata", 0.0)
        return Parameter(name, Normal(mean, 1) if mean else UNIT_NORMAL)
    if kind in ("normfactor", "shapefactor"):
        lower, upper = settings.bounds(0, 10)
        return Parameter(name, Flat(lower) if is_poi else Uniform(lower, upper))
    if kind == "lumi":
        lower, upper = settings.bounds(0, np.inf)
        return Parameter(
            name, Normal(settings.get("auxdata"), settings.get("sigmas"), lower=lower, upper=upper)
        )
    nominal, error = _summed_errors(uses)
    free = (nominal > 0) & (error > 0)
    relative = np.divide(error, nominal, out=np.ones(len(free)), where=free)
    width = "sigmas" if kind == "staterror" else "factors"
    if settings.given.get("fixed") is False and width in settings.given:
        free = np.full(len(free), True)  # The measurement gives every bin its constraint.
    if not free.any():
        return Constant(start)
    lower, upper = (bound[free] for bound in settings.bounds(1e-10, 10))
    prior: Normal | Gamma
    if kind == "staterror":
        mean, sigma = settings.get("auxdata", 1.0), settings.get("sigmas", relative)
        prior = Normal(mean[free], sigma[free], lower=lower, upper=upper)
    else:
        counts, rate = settings.get("auxdata", relative**-2), settings.get("factors", relative**-2)
        prior = Gamma(counts[free] + 1, rate[free], lower=lower, upper=upper)
    parameter = Parameter(name, prior)
    if free.all():
        return parameter
    return apply("where", free, gather(parameter, (np.cumsum(free) - 1).clip(0)), start)


def _summed_errors(uses: list[_Use]) -> tuple[Array, Array]:
    """The total of the samples that share a modifier, and its error, channel after channel."""
    totals: dict[str, Any] = defaultdict(float)
    for use in uses:
        errors = _numbers(use.data, f"the data in {use.where}", len(use.nominal))
        signed = errors * np.abs(errors) if use.type == "shapesys" else errors**2
        totals[use.channel] += np.array([use.nominal, signed.clip(0)])
    nominal, variance = np.concatenate(list(totals.values()), axis=1)
    return nominal, np.sqrt(variance)
