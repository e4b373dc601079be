"""The `nuisance edit` lines, each of which changes the systematics above it."""

import re
import warnings
from collections.abc import Callable
from math import copysign, exp, hypot, log
from typing import NamedTuple

from bayesinf.errors import SpecError
from bayesinf.readers.datacard.card import Card, Column, Effect, Systematic, effect_of, is_shape
from bayesinf.readers.documents import brief

# Within these, a regular expression cannot take exponential time to match.
_MOST_REPEATS, _MOST_CHOICES = 3, 8
_LOGNORMAL = ("lnN", "lnU")
#: The logarithm of a factor beyond this overflows.
_LARGEST_LOG = 700


def matcher(pattern: str) -> Callable[[str], bool]:
    """Whether a whole name matches a regular expression. A lone * matches every name."""
    repeats = len(re.findall(r"[*+{]", pattern))
    choices = pattern.count("?") + pattern.count("(")
    if re.search(r"\)[*+{]", pattern) or repeats > _MOST_REPEATS or choices > _MOST_CHOICES:
        raise SpecError(
            f"the pattern {brief(pattern)} is too intricate: it may have {_MOST_REPEATS} repeats, "
            f"none of a group, and {_MOST_CHOICES} groups and options"
        )
    try:
        with warnings.catch_warnings(action="error"):
            compiled = re.compile(".*" if pattern == "*" else pattern)
    except (re.error, OverflowError, Warning) as error:
        raise SpecError(f"{brief(pattern)} is no regular expression: {error}") from None
    return lambda name: bool(compiled.fullmatch(name))


class _Edit(NamedTuple):
    """Each method does one kind of edit, and returns whether it found anything to act on."""

    card: Card
    line: int
    options: list[str]

    def add(self, process: str, channel: str, name: str, kind: str, value: str) -> bool:
        if kind not in (*_LOGNORMAL, "trG", "gmM") and not is_shape(kind):
            raise SpecError(f"a systematic of the kind {brief(kind)} cannot be added")
        target = self._named(name, kind, ())
        columns = self._columns(process, channel)
        for column in columns:
            self._put(target, column, effect_of(value, kind, name))
        return bool(columns)

    def drop(self, process: str, channel: str, name: str) -> bool:
        return bool(self._take(process, channel, name))

    def rename(self, process: str, channel: str, old: str, new: str) -> bool:
        for source, effects in (taken := self._take(process, channel, old)):
            target = self._named(new, source.kind, source.arguments)
            for column, effect in effects.items():
                self._put(target, column, effect)
        return bool(taken)

    def rename_everywhere(self, old: str, new: str) -> bool:
        def renamed(name: str) -> str:
            return new if name == old else name

        card = self.card
        card.spend(sum(len(members) for members in card.groups.values()) + len(card.frozen))
        is_found = any(item.name == old for item in card.named)
        for systematic in card.systematics:
            systematic.name = renamed(systematic.name)
        for declaration in card.declarations:
            declaration.name = renamed(declaration.name)
            declaration.arguments = tuple(map(renamed, declaration.arguments))
        card.groups = {name: list(map(renamed, members)) for name, members in card.groups.items()}
        card.frozen = set(map(renamed, card.frozen))
        return is_found

    def merge(self, process: str, channel: str, kept: str, other: str) -> bool:
        return self._replace(options=["addq"]).rename(process, channel, other, kept)

    def split(self, process: str, channel: str, old: str, *new: str) -> bool:
        overwriting = self._replace(options=["overwrite"])
        for source, effects in (taken := self._take(process, channel, old)):
            for name, value in zip(new[:2], new[2:], strict=True):
                target = self._named(name, source.kind, source.arguments)
                for column in effects:
                    overwriting._put(target, column, effect_of(value, source.kind, name))
        return bool(taken)

    def changepdf(self, name: str, kind: str) -> bool:
        matches = matcher(name)
        for item in (found := [item for item in self.card.systematics if matches(item.name)]):
            kinds = {item.kind, kind}
            if not (len(kinds) == 1 or kinds <= {*_LOGNORMAL} or all(map(is_shape, kinds))):
                raise SpecError(
                    f"{item.name!r} cannot be changed from {item.kind} to {brief(kind)}; "
                    "rewrite its own line"
                )
            item.kind = kind
        return bool(found)

    def freeze(self, name: str) -> bool:
        names = (item.name for item in self.card.named)
        self.card.frozen |= (found := set(filter(matcher(name), names)))
        return bool(found)

    def _columns(self, process: str, channel: str) -> list[Column]:
        # In Combine, a + in the name of a channel stands for itself.
        is_process, is_channel = matcher(process), matcher(channel.replace("+", r"\x2b"))
        self.card.spend(len(self.card.rates))
        return [(c, p) for c, p in self.card.rates if is_channel(c) and is_process(p)]

    def _take(
        self, process: str, channel: str, name: str
    ) -> list[tuple[Systematic, dict[Column, Effect]]]:
        """Remove the entries that match, and return them with their systematics."""
        columns, matches = self._columns(process, channel), matcher(name)
        found = [item for item in self.card.systematics if columns and matches(item.name)]
        self.card.spend(len(found) * len(columns))
        return [(s, {c: s.effects.pop(c) for c in columns if c in s.effects}) for s in found]

    def _named(self, name: str, kind: str, arguments: tuple[float, ...]) -> Systematic:
        """The systematic of this name and kind, which is added if there is none."""
        self.card.spend(len(self.card.systematics))
        for item in self.card.systematics:
            if (item.name, item.kind, item.arguments) == (name, kind, arguments):
                return item
        self.card.systematics.append(item := Systematic(self.line, name, kind, arguments))
        return item

    def _put(self, target: Systematic, column: Column, effect: Effect | None) -> None:
        if effect is None:
            return
        if column in target.effects and "addq" in self.options:
            effect = _in_quadrature(target, target.effects[column], effect)
        elif column in target.effects and "overwrite" not in self.options:
            raise SpecError(
                f"{target.name!r} already acts on {column[1]!r} in {column[0]!r}; "
                "end the line with addq or overwrite"
            )
        target.effects[column] = effect


def _in_quadrature(target: Systematic, a: Effect, b: Effect) -> Effect:
    def added(one: float, other: float) -> float:
        if target.kind not in _LOGNORMAL or (one - 1) * (other - 1) < 0:
            raise SpecError(
                f"{one:g} and {other:g} cannot be added in quadrature for {target.name!r}: that "
                "needs two lnN or lnU factors on the same side of 1"
            )
        if (size := hypot(log(one), log(other))) > _LARGEST_LOG:
            raise SpecError(f"the factors of {target.name!r} overflow")
        return exp(copysign(size, one + other - 2))

    up = added(a.value, b.value)
    down = None if a.down is b.down is None else added(a.sides[0], b.sides[0])
    return Effect(up, down, a.template)


_USAGES = {
    "add": "PROCESS CHANNEL NAME KIND VALUE",
    "drop": "PROCESS CHANNEL NAME",
    "rename": "PROCESS CHANNEL OLD NEW",
    "merge": "PROCESS CHANNEL KEPT OTHER",
    "split": "PROCESS CHANNEL OLD NEW1 NEW2 VALUE1 VALUE2",
    "changepdf": "NAME KIND",
    "freeze": "NAME",
}
_OPTIONS = ("ifexists", "addq", "overwrite")


def apply_edit(card: Card, line: int, words: list[str]) -> None:
    verb, given = "".join(words[:1]), words[1:]
    if verb not in _USAGES:
        raise SpecError(f"there is no edit {brief(verb)}; known are {', '.join(_USAGES)}")
    arguments = [word for word in given if word not in _OPTIONS]
    edit = _Edit(card, line, [word for word in given if word in _OPTIONS])
    if verb == "rename" and len(arguments) == 2:
        verb = "rename_everywhere"
    elif len(arguments) != len(_USAGES[verb].split()):
        raise SpecError(f"write: nuisance edit {verb} {_USAGES[verb]} [{', '.join(_OPTIONS)}]")
    card.spend(len(card.systematics) + len(card.declarations))
    if not getattr(edit, verb)(*arguments) and "ifexists" not in edit.options:
        raise SpecError("the edit matches nothing above it; correct it, or end it with ifexists")
