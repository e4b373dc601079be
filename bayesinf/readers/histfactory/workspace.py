"""From the channels, samples and modifiers of a HistFactory workspace to a model."""

import re
from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.readers.documents import brief, entry, require_keys
from bayesinf.readers.histfactory.modifiers import KINDS, Use, modifier_of, numbers_of
from bayesinf.spec.annotations import Annotations
from bayesinf.spec.arrays import Array, require
from bayesinf.spec.expressions.expression import Constant, Expression, apply
from bayesinf.spec.expressions.shaping import gather
from bayesinf.spec.model import Model, assemble
from bayesinf.spec.observations.counts import Counts

# A modifier of a few bytes acts on every bin, so the size of the file does not bound the work.
_MOST_MODIFIED_BINS = 20_000_000
#: Two names are nearly the same if this part of their letters agrees, as in mu_SIG and mu_SGI.
_NEARLY = 0.8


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
            raise SpecError(f"channel {name!r} has no observation among {brief(list(observed))}")
        where = f"observation {name!r}"
        counts[name] = numbers_of(entry(observed[name], "data", list, where), f"{where}: data")
        samples[name] = dict(_samples(name, channels[name], len(counts[name])))
        for _, modifiers in samples[name].values():
            for use in modifiers:
                uses[use.name].append(use)
    if sum(len(use.nominal) for group in uses.values() for use in group) > _MOST_MODIFIED_BINS:
        raise SpecError(f"the workspace has over {_MOST_MODIFIED_BINS:,} modifiers times bins")
    if poi and poi not in uses:
        _require_backgrounds_alone(poi, uses, needs_poi)

    whole = {
        name: modifier_of(group, settings.get(name, {}), name == poi)
        for name, group in uses.items()
    }
    values = {name: _by_channel(whole[name].value, group) for name, group in uses.items()}
    observations = []
    for name in channels:
        expected = {key: _sample(*sample, values) for key, sample in samples[name].items()}
        observations.append(Counts(name + " (channel)" * (name in uses), counts[name], expected))
    fixed = {name: modifier.value for name, modifier in whole.items() if modifier.is_fixed}
    annotations = Annotations(
        starts={name: m.start for name, m in whole.items() if m.start is not None},
        fit_ranges={name: m.fit_range for name, m in whole.items() if m.fit_range is not None},
    )
    return assemble(observations, {}, poi, fixed, annotations)


def _require_backgrounds_alone(poi: str, uses: dict[str, list[Use]], is_patched: bool) -> None:
    """A parameter of interest that no sample has must not be a slip of the pen."""
    for name, group in uses.items():
        if group[0].type == "normfactor" and _is_near_miss(poi, name):
            raise SpecError(
                f"the parameter of interest, {brief(poi)}, is in no sample, but the free factor "
                f"{name!r} is. Give the two one name, or set 'poi' to \"\" if the workspace has "
                "backgrounds alone"
            )
    if is_patched:
        raise SpecError(
            f"the parameter of interest, {brief(poi)}, is in no sample, even after the patch"
        )


def _is_near_miss(poi: str, factor: str) -> bool:
    """Beside "mu", a name with one more word, such as "mu_Z", is the usual one of a background."""
    ours, theirs = (
        re.findall(r"[^\W_]+", name.casefold().replace("signal", "sig")) for name in (poi, factor)
    )
    if theirs[:-1] == ours or ours[:-1] == theirs:
        return max(ours, theirs, key=len)[-1:] == ["sig"]
    return SequenceMatcher(None, "".join(ours), "".join(theirs)).ratio() >= _NEARLY


def _samples(
    channel: str, document: Any, bins: int
) -> Iterator[tuple[str, tuple[Array, list[Use]]]]:
    place = f"channel {channel!r}"
    for name, sample in _by_name(entry(document, "samples", list, place), "sample", place).items():
        where = f"{place}, sample {name!r}"
        nominal = numbers_of(entry(sample, "data", list, where), f"{where}: data", bins)
        uses: dict[tuple[str, str], Use] = {}
        for modifier in entry(sample, "modifiers", list, where):
            label = entry(modifier, "name", str, f"{where}: a modifier")
            here = f"{where}, modifier {label!r}"
            kind = entry(modifier, "type", str, here)
            if kind not in KINDS:
                raise SpecError(
                    f"{here} has the unknown type {kind!r}; known are {', '.join(KINDS)}"
                )
            use = Use(label, kind, channel, nominal, modifier.get("data"), here)
            if uses.setdefault((label, kind), use).data != use.data:
                raise SpecError(f"{here} stands twice, with different data")
        yield name, (nominal, list(uses.values()))


def _sample(
    nominal: Array, uses: list[Use], values: dict[str, dict[str, Expression]]
) -> Expression:
    shifts, factors = [], []
    for use in uses:
        value = values[use.name][use.channel]
        if use.type == "histosys":
            sides = [
                entry(use.data, key, list, f"{use.where}: data") for key in ("hi_data", "lo_data")
            ]
            up, down = (numbers_of(side, use.where, len(nominal)) - nominal for side in sides)
            require(np.isfinite(up + down), nominal, use.where, "its variations overflow")
            shifts.append(apply("offset_two_sided", value, Constant(up), Constant(down)))
        elif use.type == "normsys":
            given = [entry(use.data, key, object, f"{use.where}: data") for key in ("hi", "lo")]
            high, low = numbers_of(given, f"{use.where}: hi and lo", 2).tolist()
            if min(high, low) <= 0:
                raise SpecError(
                    f"{use.where} has hi = {high:g} and lo = {low:g}; both must be positive"
                )
            factors.append(apply("normalisation_two_sided", value, high, low))
        else:
            factors.append(value)
    return apply("multiply", apply("add", nominal, *shifts), *factors)


def _by_channel(value: Expression, uses: list[Use]) -> dict[str, Expression]:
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
