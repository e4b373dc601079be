"""The qualifiers that tell the columns of a table apart, and choosing a column by them."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.readers.documents import brief, entry, text_of


class Heading(NamedTuple):
    """What stands above one column. A qualifier is a name, a value and its units."""

    name: str
    units: str
    given: list[tuple[str, str, str]]

    @classmethod
    def of(cls, column: Any, where: str) -> "Heading":
        header = entry(column, "header", dict, where, {})
        name, units = (text_of(header.get(k), f"{where}: the header") for k in ("name", "units"))
        place, given = f"{where}: a qualifier", []
        for item in entry(column, "qualifiers", list, where, []):
            key, value, unit = (
                text_of(entry(item, k, object, place, ""), place)
                for k in ("name", "value", "units")
            )
            given.append((key, value, unit))
        return cls(name, units, given)

    @property
    def qualifiers(self) -> dict[str, str]:
        """Each value with its units. The values of a name that stands twice are joined."""
        values = defaultdict(list)
        for name, value, units in self.given:
            values[name].append(f"{value} {units}".strip())
        return {name: "; ".join(texts) for name, texts in values.items()}

    def has(self, name: Any, wanted: Any) -> bool:
        """Whether a qualifier has this value, which may be written with or without its units."""
        forms = [*self.qualifiers.items()]
        forms += [(key, form) for key, v, units in self.given for form in (v, f"{v} {units}")]
        return (_words(name), _words(wanted)) in [(_words(k), _words(form)) for k, form in forms]


def _words(text: Any) -> list[float | str]:
    """Numbers are compared by value, so that 13000 is "13000.0"."""

    def word(part: str) -> float | str:
        try:
            return float(part)
        except ValueError:
            return part

    return [word(part) for part in str(text).split()]


def describe(headings: list[Heading]) -> list[str]:
    """For each column, its number and the qualifiers that it does not share with all others."""
    qualifiers = [heading.qualifiers for heading in headings]
    shared = set.intersection(*(set(own.items()) for own in qualifiers))
    return [
        ", ".join(
            [f"column {i} of {len(headings)}"]
            + [f"{name} = {value}" for name, value in own.items() if (name, value) not in shared]
        )
        for i, own in enumerate(qualifiers)
    ]


def choose(headings: list[Heading], wanted: Any, where: str) -> int:
    """The column with this number, this header or these qualifiers."""
    if not headings:
        raise SpecError(f"{where} has no dependent variables")
    if isinstance(wanted, Mapping):
        found = [i for i, h in enumerate(headings) if all(h.has(*pair) for pair in wanted.items())]
    elif isinstance(wanted, str):
        found = [i for i, heading in enumerate(headings) if heading.name == wanted]
    elif isinstance(wanted, int | np.integer) and -len(headings) <= wanted < len(headings):
        found = [int(wanted) % len(headings)]
    else:
        found = []
    if len(found) == 1:
        return found[0]
    count = f"{len(found)} columns" if found else "no column"
    listed = [
        f"{i}: {brief(headings[i].name)} with {brief(headings[i].qualifiers)}"
        for i in (found or range(len(headings)))[:12]
    ]
    raise SpecError(
        f"{where} has {count} {brief(wanted)}. Choose one of its {len(headings)} by number, header "
        f"or qualifiers: {'; '.join(listed)}"
    )
