"""What a file says about a model's parameters that is no part of its posterior."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np

from bayesinf.spec.arrays import Array, frozen

#: The group of the parameters that carry the statistical errors of a datacard's bins.
BIN_GROUP = "autoMCStats"


@dataclass(frozen=True, eq=False)
class Annotations:
    """Notes on parameters, by name. They follow a parameter through every change of a model.

    Attributes:
        starts: The starting values of free factors, for predictions before the fit.
        fit_ranges: For a parameter of interest, the upper end that is no bound of its prior.
        groups: The names of the parameters in each named group.
    """

    starts: Mapping[str, Array] = field(default_factory=dict)
    fit_ranges: Mapping[str, float] = field(default_factory=dict)
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        starts = {name: frozen(np.array(value, float)) for name, value in self.starts.items()}
        ranges = {name: float(value) for name, value in self.fit_ranges.items()}
        groups = {name: tuple(dict.fromkeys(held)) for name, held in self.groups.items() if held}
        for key, mapping in ("starts", starts), ("fit_ranges", ranges), ("groups", groups):
            object.__setattr__(self, key, MappingProxyType(mapping))

    def __reduce__(self) -> tuple[Any, ...]:
        return Annotations, (dict(self.starts), dict(self.fit_ranges), dict(self.groups))

    def __or__(self, other: "Annotations") -> "Annotations":
        """Groups of one name are joined. Where the two differ otherwise, the first holds."""
        names = {**self.groups, **other.groups}
        return Annotations(
            {**other.starts, **self.starts},
            {**other.fit_ranges, **self.fit_ranges},
            {name: self.groups.get(name, ()) + other.groups.get(name, ()) for name in names},
        )

    def only(self, names: Collection[str]) -> "Annotations":
        return Annotations(
            {name: value for name, value in self.starts.items() if name in names},
            {name: value for name, value in self.fit_ranges.items() if name in names},
            {key: tuple(n for n in held if n in names) for key, held in self.groups.items()},
        )

    def renamed(self, new: Mapping[str, str]) -> "Annotations":
        return Annotations(
            {new.get(name, name): value for name, value in self.starts.items()},
            {new.get(name, name): value for name, value in self.fit_ranges.items()},
            {key: tuple(new.get(n, n) for n in held) for key, held in self.groups.items()},
        )

    def record(self) -> list[list[Any]]:
        """The three mappings as lists of pairs, which `of_record` reads."""
        return [list(map(list, m.items())) for m in (self.starts, self.fit_ranges, self.groups)]

    @classmethod
    def of_record(cls, record: list[list[Any]]) -> "Annotations":
        return cls(*map(dict, record))
