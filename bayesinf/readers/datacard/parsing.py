"""From the text of a datacard to a `Card`."""

import io
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from bayesinf.errors import SpecError
from bayesinf.readers.datacard.card import (
    BinErrors,
    Card,
    Declaration,
    Range,
    Systematic,
    effect_of,
    is_number,
    is_shape,
    number,
)
from bayesinf.readers.datacard.edits import apply_edit
from bayesinf.readers.datacard.header import KINDS, Line, read_header, require_count
from bayesinf.readers.documents import brief
from bayesinf.readers.files import LONGEST_NAME, content_of

MOST_BYTES, MOST_LINES, LONGEST_WORD = 64 << 20, 100_000, 10_000
#: The kinds that have a column for each process, and how many numbers stand before those.
_ARGUMENTS = {"lnN": 0, "lnU": 0, "gmM": 0, "trG": 0, "gmN": 1, "unif": 2}


def parse(path: Any) -> Card:
    # Bytes that are no UTF-8 are harmless in a comment, and spoil whatever else they stand in.
    text = content_of(path, MOST_BYTES).decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise SpecError(f"{path} is not UTF-8 text; give the card itself, saved as UTF-8")
    card = Card(str(path))
    lines = _lines(card, text)
    kmax, count, groups = read_header(card, lines), 0, dict[str, int]()
    for line, words in lines:
        with card.at(line):
            kind = _read_line(card, line, words)
        count += kind in _ARGUMENTS or kind == "param" or is_shape(kind)
        kmax = None if kind == "edit" else kmax
        if kind == "group":
            groups |= dict.fromkeys(words[3:], line)
    require_count(card, "kmax", kmax, count, "lines of systematics")
    known = {item.name for item in card.named}
    for name, members in card.groups.items():
        if unknown := set(members) - known:
            with card.at(groups.get(min(unknown), card.lines["rate"])):
                raise SpecError(f"the group {name!r} holds {min(unknown)!r}, which no line defines")
    return card


def _lines(card: Card, text: str) -> Iterator[Line]:
    """The lines that say something: no comments, and no rules of dashes."""
    for line, content in enumerate(io.StringIO(text, newline=None), 1):
        words = content.partition("#")[0].split()
        with card.at(line):
            if line > MOST_LINES:
                raise SpecError(f"the card is longer than the limit of {MOST_LINES:,} lines")
            if max(map(len, words), default=0) > LONGEST_WORD:
                raise SpecError(f"a word is longer than the limit of {LONGEST_WORD:,} characters")
            card.spend(len(words))
        if words and not words[0].startswith("--") and "".join(words).strip("-=_*"):
            yield line, words


def _read_line(card: Card, line: int, words: list[str]) -> str:
    name, kind, rest = words[0].removesuffix("[nofloat]"), "".join(words[1:2]), words[2:]
    if not name or len(name) > LONGEST_NAME:
        raise SpecError(f"a name must have between 1 and {LONGEST_NAME} characters")
    if kind in _ARGUMENTS or is_shape(kind):
        card.systematics.append(_systematic(card, line, name, kind, rest))
    elif kind in ("param", "flatParam", "extArg", "rateParam"):
        card.declarations.append(_declaration(card, line, name, kind, rest))
    elif kind == "group":
        _read_group(card, name, rest)
    elif kind == "autoMCStats":
        _read_bin_errors(card, line, name, rest)
    elif kind == "edit" and name == "nuisance":
        apply_edit(card, line, rest)
    elif kind == "discrete":
        raise SpecError("a discrete index needs a RooWorkspace, which only ROOT can read")
    else:
        raise SpecError(
            f"{brief(name)} is of the kind {brief(kind)}, which is not supported. The kinds are "
            f"shape, shapeN, shapeU, shape?, {', '.join(KINDS)}; a comment begins with #"
        )
    return kind


def _systematic(card: Card, line: int, name: str, kind: str, words: list[str]) -> Systematic:
    start = _ARGUMENTS.get(kind, 0)
    end = start + len(card.rates)
    # Words may follow the entries as a comment, but numbers alone are entries too many.
    are_entries = (is_number(word.partition("/")[0]) or word == "-" for word in words[end:])
    if len(words) < end or (len(words) > end and all(are_entries)):
        raise SpecError(
            f"{name!r} has {max(len(words) - start, 0)} entries for {len(card.rates)} columns"
        )
    arguments = tuple(number(word, f"an argument of {name!r}") for word in words[:start])
    effects = {
        column: effect
        for column, word in zip(card.rates, words[start:end], strict=True)
        if word != "-" and (effect := effect_of(word, kind, name))
    }
    return Systematic(line, name, kind, arguments, effects)


def _declaration(card: Card, line: int, name: str, kind: str, words: list[str]) -> Declaration:
    found = Declaration(line, name, kind)
    if kind == "rateParam" and len(words) > 2:
        channel, process, *words = words
        card.spend(len(card.rates))
        found.columns = tuple(
            (c, p) for c, p in card.rates if fnmatchcase(c, channel) and fnmatchcase(p, process)
        )
        channels, processes = zip(*card.rates, strict=True)
        for pattern, names in (channel, channels), (process, processes):
            if not found.columns and not any(fnmatchcase(other, pattern) for other in names):
                raise SpecError(f"{pattern!r} matches none of {brief(sorted(set(names)))}")
    elif kind == "rateParam":
        words = []
    text, bracket, ends = " ".join(words).partition(" [")
    words, ends = text.split(), ends.replace(" ", "")
    if kind != "flatParam" and words and re.search(r"\.root:", words[0]):
        raise SpecError(f"{name!r} is taken from a RooWorkspace, which only ROOT can read")
    if kind == "rateParam" and len(words) == 2 and not bracket and not is_number(words[1]):
        found.formula, found.arguments = words[0], tuple(words[1].split(","))
        return found
    usage = {
        "param": "MEAN SIGMA [LOW,HIGH]",
        "flatParam": "",
        "extArg": "VALUE [LOW,HIGH]",
        "rateParam": "CHANNEL PROCESS, and then VALUE [LOW,HIGH] or FORMULA ARGUMENT,ARGUMENT",
    }[kind]
    if len(words) != {"param": 2, "flatParam": 0}.get(kind, 1):
        raise SpecError(f"write: {name} {kind} {usage}".strip())
    if words:
        found.value = value = number(words[0], f"the value of {name!r}")
    if kind == "param":
        found.sigmas = _sigmas(words[1], name)
    if bracket:
        found.range = (value, value) if ends == "const]" else _range(ends, name)
        if kind != "param" and not found.range[0] <= value <= found.range[1]:
            raise SpecError(f"{name!r} starts at {value:g}, outside its range [{ends}")
    return found


def _sigmas(text: str, name: str) -> tuple[float, float]:
    sides = [number(side, f"the sigma of {name!r}") for side in text.split("/", 1)]
    below, above = (-sides[0], sides[1]) if len(sides) == 2 else sides * 2
    if min(below, above) <= 0:
        raise SpecError(f"the sigma of {name!r} must be positive, or be written as -0.1/+0.2")
    return below, above


def _range(text: str, name: str) -> Range:
    ends = text.removesuffix("]").split(",")
    if not text.endswith("]") or len(ends) != 2:
        raise SpecError(f"the range of {name!r} must be written as [LOW,HIGH], and end the line")
    lower, upper = (number(end, f"an end of the range of {name!r}") for end in ends)
    if lower > upper:
        raise SpecError(f"the range of {name!r} ends below its start")
    return lower, upper


def _read_group(card: Card, name: str, words: list[str]) -> None:
    if words[:1] != (sign := ["+=" if name in card.groups else "="]):
        state = "exists already" if name in card.groups else "is new"
        raise SpecError(f"the group {name!r} {state}, so write: {name} group {sign[0]} NAME NAME")
    card.groups.setdefault(name, []).extend(words[1:])


def _read_bin_errors(card: Card, line: int, pattern: str, words: list[str]) -> None:
    threshold, signal, mode = (*words, *["", "0", "1"][len(words) :])[:3]
    if not 1 <= len(words) <= 3 or signal not in ("0", "1") or mode not in ("1", "2"):
        raise SpecError("write: CHANNEL autoMCStats THRESHOLD [0 or 1 for signal] [mode 1 or 2]")
    setting = BinErrors(line, number(threshold, "the threshold"), signal == "1", mode == "1")
    card.spend(len(card.channels))
    if not (channels := [channel for channel in card.channels if fnmatchcase(channel, pattern)]):
        raise SpecError(f"{pattern!r} matches none of the channels {brief(card.channels)}")
    card.bin_errors |= dict.fromkeys(channels, setting)
