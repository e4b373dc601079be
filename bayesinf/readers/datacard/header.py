"""The lines of a datacard up to its rates: channels, processes, data and shapes."""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches

from bayesinf.errors import SpecError
from bayesinf.readers.datacard.card import Card, Shapes, is_shape, number
from bayesinf.readers.documents import brief

MOST_COLUMNS = 50_000
_KEYWORDS = ("imax", "jmax", "kmax", "shapes", "bin", "observation", "process", "rate")
#: What the second word of a line below the rates may be, besides the kinds of shape.
KINDS = (
    *("lnN", "lnU", "gmN", "gmM", "trG", "unif"),
    *("param", "flatParam", "extArg", "rateParam", "group", "edit", "autoMCStats"),
)
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")

#: The number of a line, and its words.
type Line = tuple[int, list[str]]


def read_header(card: Card, lines: Iterator[Line]) -> int | None:
    """Fill in the card from `lines`, up to the rates. Returns kmax, if the card states it."""
    found: dict[str, list[Line]] = {keyword: [] for keyword in _KEYWORDS}
    for line, (first, *words) in lines:
        keyword = "observation" if first == "Observation" else first
        with card.at(line):
            if keyword not in found:
                _require_title(first, words, is_at_top=not card.lines)
                continue
            if keyword != "shapes" and len(found[keyword]) >= 1 + (keyword in ("bin", "process")):
                raise SpecError(f"the card has one {keyword!r} line too many")
            if not words or len(words) > MOST_COLUMNS:
                raise SpecError(f"{keyword!r} needs between 1 and {MOST_COLUMNS:,} entries")
        found[keyword].append((line, words))
        card.lines[keyword] = line
        if keyword == "rate":
            break
    if not found["rate"] or not found["bin"] or len(found["process"]) < 2:
        raise SpecError(
            f"{card.path} is no datacard, or is cut short: it needs a 'bin' line, two 'process' "
            "lines and then a 'rate' line"
        )
    _read_columns(card, found)
    _read_observations(card, found)
    for line, words in found["shapes"]:
        with card.at(line):
            _read_shapes(card, line, words)
    processes = {process for _, process in card.rates}
    require_count(card, "imax", _stated(card, found["imax"]), len(card.channels), "channels")
    what = "processes besides the first"
    require_count(card, "jmax", _stated(card, found["jmax"]), len(processes) - 1, what)
    return _stated(card, found["kmax"])


def _require_title(first: str, words: list[str], is_at_top: bool) -> None:
    """Free text may head a card. Combine would also pass over a line that was meant for it."""
    if words and (words[0] in KINDS or is_shape(words[0])) and not (is_at_top and first.istitle()):
        raise SpecError(f"this {words[0]} line must come after the 'rate' line")
    close = get_close_matches(first.lower(), _KEYWORDS, 1, 0.8)
    has_entries = re.search(r"^[-+*\d]|\$|\.root", " ".join(words))
    if not is_at_top or (close and has_entries):
        hint = f"did you mean {close[0]!r}?" if close else "begin it with # if it is a comment"
        raise SpecError(f"no line above the rates can begin with {brief(first)}; {hint}")


def _stated(card: Card, lines: list[Line]) -> int | None:
    if not lines or lines[0][1][0] == "*":
        return None
    line, (text, *_) = lines[0]
    with card.at(line):
        if not _INTEGER.fullmatch(text):
            raise SpecError(f"the count is {brief(text)}, but must be a whole number or *")
    return int(text)


def require_count(card: Card, keyword: str, stated: int | None, count: int, what: str) -> None:
    if stated not in (None, count):
        with card.at(card.lines[keyword]):
            raise SpecError(
                f"{keyword} is {stated}, but the card has {count} {what}; correct it, or write *"
            )


def _read_columns(card: Card, found: dict[str, list[Line]]) -> None:
    channels, (names, numbers) = found["bin"][-1][1], found["process"]
    if all(map(_INTEGER.fullmatch, names[1])) and not all(map(_INTEGER.fullmatch, numbers[1])):
        names, numbers = numbers, names
    for line, words in names, numbers, found["rate"][0]:
        with card.at(line):
            if len(words) != len(channels):
                raise SpecError(f"it has {len(words)} entries, and the 'bin' line {len(channels)}")
    with card.at(numbers[0]):
        is_signal: dict[str, bool] = {}
        for process, text in zip(names[1], numbers[1], strict=True):
            if not _INTEGER.fullmatch(text):
                raise SpecError(f"the number of {process!r} is {brief(text)}, which is not whole")
            if is_signal.setdefault(process, int(text) <= 0) != (int(text) <= 0):
                raise SpecError(f"{process!r} is a signal in one channel, and not in another")
        card.signals = {process for process, signal in is_signal.items() if signal}
    line, rates = found["rate"][0]
    with card.at(line):
        for channel, process, text in zip(channels, names[1], rates, strict=True):
            if (channel, process) in card.rates:
                raise SpecError(f"channel {channel!r} has two columns for {process!r}")
            card.rates[channel, process] = number(text, f"the rate of {process!r} in {channel!r}")
    card.channels = list(dict.fromkeys(channels))


def _read_observations(card: Card, found: dict[str, list[Line]]) -> None:
    if len(found["bin"]) == 2:
        line, listed = found["bin"][0]
        with card.at(line):
            if odd := (Counter(listed) - Counter(card.channels)) or set(card.channels) - {*listed}:
                raise SpecError(
                    f"the channel {min(odd)!r} must stand once in the first 'bin' line, and have "
                    "a column in the second"
                )
        card.channels = listed
    for line, words in found["observation"]:
        with card.at(line):
            if len(words) != len(card.channels):
                raise SpecError(f"it has {len(words)} counts for {len(card.channels)} channels")
            for channel, text in zip(card.channels, words, strict=True):
                card.observed[channel] = number(text, f"the observation of {channel!r}")


def _read_shapes(card: Card, line: int, words: list[str]) -> None:
    if not (4 <= len(words) <= 5 or words[2:] == ["FAKE"]):
        raise SpecError("write: shapes PROCESS CHANNEL FILE HISTOGRAM [VARIED_HISTOGRAM]")
    process, channel, *patterns = words
    if any(":" in pattern for pattern in patterns[1:]):
        raise SpecError(
            f"{patterns[1]!r} names an object in a RooWorkspace or a tree, which only ROOT can "
            "read. Give the shapes as TH1 histograms, or write the model with bi.Events"
        )
    if (channel, process) in card.shapes:
        raise SpecError(f"the shapes of {process!r} in {channel!r} are given twice")
    card.shapes[channel, process] = Shapes(line, *patterns)
