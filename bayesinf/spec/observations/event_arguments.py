"""The arguments of `Events` on their way in: which columns there are, their ranges and gaps."""

from collections.abc import Mapping, Sized
from math import inf
from typing import Any

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import read
from bayesinf.spec.distributions.joint import along, argument_of, is_unnamed
from bayesinf.spec.event_table import listed
from bayesinf.spec.expressions.columns import UNNAMED, columns_in
from bayesinf.spec.region import Interval, merged
from bayesinf.spec.spectrum import Spectrum
from bayesinf.spec.units import Unit


def named(spectrum: Spectrum, present: list[Any] | None, ranges: Any, what: str) -> Spectrum:
    """The spectrum with a column for each shape, if the values have the columns `present`."""
    shapes = [shape for shape in spectrum.shapes if shape is not None]
    needed = columns_in(*(e for shape in shapes for e in shape.expressions))
    own = list(dict.fromkeys(c for s in shapes if not is_unnamed(s) for c in s.columns))
    if present is None:
        if wanted := [column for column in dict.fromkeys(own + needed) if column != UNNAMED]:
            raise SpecError(
                f"{what} has the columns {listed(wanted)}, so the values must be a dict or a "
                "DataFrame that holds them. A Shape's arguments are columns; its parameters are "
                "made by bi.Parameter"
            )
        return spectrum

    def column_of(shape: Any) -> str:
        free = [column for column in present if column not in needed]
        ranged = [c for c in free if isinstance(ranges, Mapping) and c in ranges]
        by_argument = [column for column in free if column == argument_of(shape)]
        hinted = list(dict.fromkeys(by_argument + ranged * (len(ranged) == 1)))
        for choices in own, free, hinted:
            if len(choices) == 1 and isinstance(choices[0], str):
                return choices[0]
        raise SpecError(
            f"{what} has the term {shape}, which does not say which of the columns "
            f"{listed(own or present)} it describes. Write it as "
            f"bi.Product({', '.join(f'{c}=...' for c in (own or free)[:3])})"
        )

    return Spectrum(
        spectrum.yields,
        tuple(
            along(s, column_of(s)) if s is not None and is_unnamed(s) else s
            for s in spectrum.shapes
        ),
    )


def by_column(given: Any, modelled: list[str], what: str) -> dict[str, Any]:
    """`range` or `exclude` as a dict. If only one column is modelled, it may be given bare."""
    if given is None or (isinstance(given, list | tuple) and not given and modelled != [UNNAMED]):
        return {}
    if isinstance(given, Mapping):
        if modelled == [UNNAMED]:
            raise SpecError(f"{what} names columns, but the values are one list and have none")
        return dict(given)
    if len(modelled) != 1:
        raise SpecError(f"{what} must be a dict, whose keys are among {listed(modelled)}")
    return {modelled[0]: given}


def _is_list(given: Any) -> bool:
    return isinstance(given, list | tuple) or (
        getattr(given, "ndim", 0) >= 1 and isinstance(given, Sized)
    )


def interval(given: Any, unit: Unit | None, what: str) -> Interval:
    ends = (None, None) if given is None else given
    if not _is_list(ends) or len(ends) != 2:
        raise SpecError(f"{what} must be a pair, (lower, upper)")
    found = []
    for end, default in zip(ends, (-inf, inf), strict=True):
        number = read(default if end is None else end, what)
        if number.values.ndim:
            raise SpecError(f"{what} must be a pair of single numbers, (lower, upper)")
        found.append(float(number.to(unit, what)))
    lower, upper = found
    if not lower < upper:
        raise SpecError(f"{what} starts at {lower:g}, but that must lie below its end, {upper:g}")
    return lower, upper


def gaps_in(given: Any, within: Interval, unit: Unit | None, what: str) -> tuple[Interval, ...]:
    if not _is_list(given):
        raise SpecError(f"{what} must be a list of pairs, as [(lower, upper)]")
    pairs = [given] if len(given) == 2 and not any(map(_is_list, given)) else list(given)
    gaps = [interval(() if pair is None else pair, unit, f"each gap of {what}") for pair in pairs]
    found = merged(gaps, within)
    if found == (within,):
        raise SpecError(f"{what} leaves nothing of the range, {within[0]:g} to {within[1]:g}")
    return found
