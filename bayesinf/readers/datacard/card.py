"""What a datacard says, before any histogram is opened."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import inf, isfinite
from typing import NamedTuple

from bayesinf.errors import SpecError
from bayesinf.readers.documents import brief

#: A line of a few bytes can act on every column, so the size of the file does not bound the work.
MOST_WORK = 20_000_000
NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_SIGNED = re.compile(f"[-+]?{NUMBER}", re.ASCII)
_SHAPE_KINDS = re.compile(r"shape(N|N2|2)?\??|shapeU")

#: A channel and a process.
type Column = tuple[str, str]
type Range = tuple[float, float]
UNBOUNDED: Range = (-inf, inf)


class Effect(NamedTuple):
    """One entry of a line of systematics.

    Attributes:
        value: The number, or the upper side of a pair.
        down: The lower side of a pair.
        template: The systematic's name in the names of histograms, which a renaming leaves alone.
    """

    value: float
    down: float | None
    template: str

    @property
    def sides(self) -> tuple[float, float]:
        """As factors, at -1 and +1 sigma."""
        return 1 / self.value if self.down is None else self.down, self.value


@dataclass
class Systematic:
    """A line with one entry for each column. Entries that do nothing are left out."""

    line: int
    name: str
    kind: str
    arguments: tuple[float, ...] = ()
    effects: dict[Column, Effect] = field(default_factory=dict)


@dataclass
class Declaration:
    """A line that declares a param, a flatParam, an extArg or a rateParam."""

    line: int
    name: str
    kind: str
    value: float | None = None
    range: Range | None = None
    sigmas: tuple[float, float] | None = None
    formula: str | None = None
    arguments: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()


class Shapes(NamedTuple):
    """A shapes line: the file, and the patterns of the nominal and the varied histograms."""

    line: int
    file: str
    nominal: str | None = None
    varied: str | None = None


class BinErrors(NamedTuple):
    """An autoMCStats line."""

    line: int
    threshold: float
    includes_signal: bool
    splits_normalisation: bool


@dataclass
class Card:
    """The parser fills one in, and the edits change it."""

    path: str
    channels: list[str] = field(default_factory=list)
    observed: dict[str, float] = field(default_factory=dict)
    rates: dict[Column, float] = field(default_factory=dict)
    signals: set[str] = field(default_factory=set)
    shapes: dict[Column, Shapes] = field(default_factory=dict)
    systematics: list[Systematic] = field(default_factory=list)
    declarations: list[Declaration] = field(default_factory=list)
    bin_errors: dict[str, BinErrors] = field(default_factory=dict)
    groups: dict[str, list[str]] = field(default_factory=dict)
    frozen: set[str] = field(default_factory=set)
    #: The number of the last line that each keyword of the header began.
    lines: dict[str, int] = field(default_factory=dict)
    work: int = 0

    @property
    def named(self) -> list[Systematic | Declaration]:
        return [*self.systematics, *self.declarations]

    @contextmanager
    def at(self, line: int) -> Iterator[None]:
        """Give the line to a refusal, unless it has one already."""
        try:
            yield
        except SpecError as error:
            if str(error).startswith(f"{self.path}, line "):
                raise
            raise type(error)(f"{self.path}, line {line}: {error}") from None

    def spend(self, work: int) -> None:
        self.work += work
        if self.work > MOST_WORK:
            raise SpecError(
                f"the card is larger than the limit of {MOST_WORK:,} entries, counting those that "
                "its patterns are tried on and the bins of its histograms"
            )


def is_shape(kind: str) -> bool:
    return bool(_SHAPE_KINDS.fullmatch(kind))


def is_number(text: str) -> bool:
    return bool(_SIGNED.fullmatch(text))


def number(text: str, what: str) -> float:
    if not is_number(text) or not isfinite(value := float(text)):
        raise SpecError(f"{what} is {brief(text)}, which is not a finite number")
    return value


def effect_of(text: str, kind: str, name: str) -> Effect | None:
    """The entry of a systematic in one column, or None if it does nothing."""
    if not text.strip("-"):
        return None
    what = f"an entry of {name!r}"
    if "/" in text:
        if kind not in ("lnN", "lnU") and not kind.endswith("?"):
            raise SpecError(f"{what} is {text!r}, but only lnN, lnU and shape? take two sides")
        down, up = (number(side, what) for side in text.split("/", 1))
        if min(down, up) <= 0:
            raise SpecError(f"{what} is {text!r}, but both factors must be positive")
        return None if down == up == 1 else Effect(up, down, name)
    if (value := number(text, what)) < 0 and kind not in ("trG", "unif"):
        raise SpecError(f"{what} is {text}, but that of a {kind} cannot be negative")
    is_idle = value == 0 or (value == 1 and kind in ("lnN", "lnU"))
    return None if is_idle else Effect(value, None, name)
