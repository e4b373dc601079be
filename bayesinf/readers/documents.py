"""JSON and YAML files, loaded safely and within limits."""

import json
from collections import Counter
from collections.abc import Collection, Iterable
from reprlib import Repr
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.readers.files import LONGEST_NAME, content_of

MOST_JSON_BYTES, MOST_YAML_BYTES = 256 << 20, 32 << 20
MOST_VALUES, MOST_COLLECTIONS, DEEPEST = 10_000_000, 4_000_000, 32
_COLLECTION = dict, list, tuple  # Built once, since every value is tested against it.

#: `repr`, cut to a length that suits a message.
brief = Repr(maxlevel=2, maxlist=20, maxdict=12, maxstring=80, maxother=80).repr
#: In the size of a document, a text counts as one more value for every so many characters.
_CHARACTERS_PER_VALUE = 25


def _too_deep(path: Any) -> SpecError:
    return SpecError(f"{path} is nested more than {DEEPEST} levels deep")


def _require_shallow(document: Any, path: Any) -> None:
    """For a file, whose size is known already. This takes far less memory than `size_of`."""
    level: list[Any] = [[document]]
    for _ in range(DEEPEST + 1):
        groups = (part.values() if isinstance(part, dict) else part for part in level)
        if not (level := [v for group in groups for v in group if isinstance(v, _COLLECTION)]):
            return
    raise _too_deep(path)


def size_of(document: Any, what: Any) -> int:
    """The number of values in a document, which must be within the limits on size and depth.

    A part that stands in several places counts each time but is visited once, so this is quick
    however large the document would be when written out. A long text counts as several values.
    """
    level: list[tuple[Any, int]] = [([document], 1)]
    size = 0
    for _ in range(DEEPEST + 1):
        parts, repeats = {}, Counter[int]()
        for part, times in level:
            for value in [*part, *part.values()] if isinstance(part, dict) else part:
                if isinstance(value, str):
                    size += times * (len(value) // _CHARACTERS_PER_VALUE)
                elif isinstance(value, _COLLECTION):
                    parts[id(value)] = value
                    repeats[id(value)] += times
                elif isinstance(value, np.ndarray):
                    size += times * value.size
            size += times * len(part)
        if size > MOST_VALUES:
            raise SpecError(f"{what} is larger than the limit of {MOST_VALUES:,} values")
        if not parts:
            return size
        level = [(part, repeats[key]) for key, part in parts.items()]
    raise _too_deep(what)


def as_json(document: Any, what: str) -> Any:
    """A copy as JSON would hold it: arrays become lists, and no two places share an object."""

    def listed(value: Any) -> Any:
        if not isinstance(value, np.ndarray | np.generic):
            raise TypeError(f"it holds a {type(value).__name__}")
        return value.tolist()

    size_of(document, what)
    try:
        return json.loads(json.dumps(document, default=listed))
    except (TypeError, ValueError) as error:
        raise SpecError(f"{what} cannot be written as JSON: {error}") from None


def _mapping(pairs: list[tuple[Any, Any]], where: Any) -> dict[str, Any]:
    """A repeated key is refused, since the parsers would keep its last value alone."""
    if len(mapping := dict(pairs)) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        named = f" named {brief(mapping['name'])}" if "name" in mapping else ""
        raise SpecError(f"{where}: the key {brief(key)} stands twice in one mapping{named}")
    return mapping


def read_json(path: Any) -> Any:
    return parse_json(content_of(path, MOST_JSON_BYTES), path)


def parse_json(content: bytes, path: Any) -> Any:
    # Three bytes of text can become a hundred in memory, so count before parsing.
    collections = content.count(b"[") + content.count(b"{")
    if collections > MOST_COLLECTIONS or collections + content.count(b",") > MOST_VALUES:
        raise SpecError(
            f"{path} is larger than the limit of {MOST_VALUES:,} values, "
            f"or of {MOST_COLLECTIONS:,} lists and mappings"
        )
    try:
        document = json.loads(content, object_pairs_hook=lambda pairs: _mapping(pairs, path))
    except RecursionError:
        raise _too_deep(path) from None
    except SpecError:
        raise
    except ValueError as error:
        raise SpecError(f"{path} is not valid JSON, or is cut short: {error}") from None
    _require_shallow(document, path)
    return document


def parse_yaml(content: bytes, path: Any) -> list[Any]:
    """The documents, of lists, dicts, strings and None alone. Tags and numbers stay unread."""
    import yaml

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        documents = [document for document in _build(yaml.parse(content, loader), path) if document]
    except yaml.YAMLError as error:
        reason = " ".join(str(error).replace(' in "<byte string>",', " at").split())
        raise SpecError(f"{path} is not valid YAML: {reason[:500]}") from None
    for document in documents:
        _require_shallow(document, path)
    return documents


def _build(events: Iterable[Any], path: Any) -> list[Any]:
    """The documents in a YAML stream. PyYAML's own builder has no limit on depth or aliases."""
    import yaml

    value: Any
    items: list[Any] = []
    unfinished: list[tuple[Any, list[Any], int]] = []
    anchors: dict[str, tuple[Any, int]] = {}
    size = 0  # Roughly the bytes so far, if every alias were written out.
    for event in events:
        start, anchor = size, None
        if isinstance(event, yaml.ScalarEvent):
            is_null = not event.style and event.value in ("", "~", "null", "Null", "NULL")
            value, anchor = None if is_null else event.value, event.anchor
            size += len(event.value) + 3
        elif isinstance(event, yaml.CollectionStartEvent):
            unfinished.append((event, items, size))
            if len(unfinished) > DEEPEST:
                raise _too_deep(path)
            items, size = [], size + 6
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            value, (opening, items, start) = items, unfinished.pop()
            anchor = opening.anchor
            if isinstance(event, yaml.MappingEndEvent):
                value = _merged(value, f"{path}, line {opening.start_mark.line + 1}")
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise SpecError(f"{path}: the alias {brief(event.anchor)} follows no whole anchor")
            value, more = anchors[event.anchor or ""]
            size += more
        else:
            continue
        if size > MOST_YAML_BYTES:
            raise SpecError(
                f"{path} is larger than the limit of {MOST_YAML_BYTES >> 20} MB once its aliases "
                "and values are spelt out"
            )
        if anchor:
            anchors[anchor] = value, size - start
        items.append(value)
    return items


def _merged(items: list[Any], where: str) -> dict[str, Any]:
    """A mapping from alternating keys and values, with those that its `<<` key brings in."""
    if not all(isinstance(key, str) for key in items[::2]):
        raise SpecError(f"{where}: a key must be a text")
    mapping = _mapping(list(zip(items[::2], items[1::2], strict=True)), where)
    bases = mapping.pop("<<", [])
    for base in bases if isinstance(bases, list) else [bases]:
        if not isinstance(base, dict):
            raise SpecError(f"{where}: '<<' merges mappings, not {brief(base)}")
        mapping.update({key: value for key, value in base.items() if key not in mapping})
    return mapping


def entry(parent: Any, key: str, kind: Any, where: str, default: Any = ...) -> Any:
    """A field of a dict, which must be of a type, and present unless it has a default."""
    if not isinstance(parent, dict):
        raise SpecError(f"{where} must be a mapping, not {brief(parent)}")
    if key not in parent or (
        parent[key] in (None, "") and kind is not object and default is not ...
    ):
        if default is ...:
            raise SpecError(f"{where} has no {key!r}")
        return default
    if not isinstance(value := parent[key], kind):
        raise SpecError(f"{where}: {key!r} must be a {kind.__name__}, not {brief(value)}")
    if kind is str and len(value) > LONGEST_NAME:
        raise SpecError(f"{where}: {key!r} is longer than {LONGEST_NAME} characters")
    return value


def text_of(value: Any, where: str) -> str:
    if isinstance(value, dict | list):
        raise SpecError(f"{where} must be a number or a text, not a {type(value).__name__}")
    return "" if value is None else str(value).strip()


def require_keys(
    parent: dict[str, Any], known: Collection[str], where: str, hint: str = ""
) -> None:
    """Where keys are optional, a misspelt one would otherwise be dropped in silence."""
    for key in parent:
        if key not in known:
            raise SpecError(
                f"{where} has the unknown key {brief(key)}; known are {', '.join(known)}{hint}"
            )
