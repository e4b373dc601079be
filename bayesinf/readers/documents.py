"""JSON and YAML files, loaded safely and within limits."""

import json
import os
from pathlib import Path
from typing import Any

from bayesinf.errors import SpecError

MOST_JSON_BYTES, MOST_YAML_BYTES = 256 << 20, 32 << 20
DEEPEST = 32


def _content(path: Any, most: int) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise SpecError(f"expected the path of a file, not a {type(path).__name__}")
    try:
        with Path(path).open("rb") as file:
            too_large = os.fstat(file.fileno()).st_size > most
            content = b"" if too_large else file.read(most + 1)
    except (OSError, ValueError) as error:
        raise SpecError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if too_large or len(content) > most:
        raise SpecError(f"{path} is larger than the limit of {most >> 20} MB")
    return content


def _too_deep(path: Any) -> SpecError:
    return SpecError(f"{path} is nested more than {DEEPEST} levels deep")


def require_shallow(document: Any, what: Any) -> None:
    level = [document]
    for _ in range(DEEPEST + 1):
        values = (
            item.values() if isinstance(item, dict) else item
            for item in level
            if isinstance(item, dict | list)
        )
        level = list(
            {id(v): v for group in values for v in group if isinstance(v, dict | list)}.values()
        )
        if not level:
            return
    raise _too_deep(what)


def read_json(path: Any) -> Any:
    content = _content(path, MOST_JSON_BYTES)
    try:
        document = json.loads(content)
    except RecursionError:
        raise _too_deep(path) from None
    except ValueError as error:
        raise SpecError(f"{path} is not valid JSON, or is cut short: {error}") from None
    require_shallow(document, path)
    return document


def read_yaml(path: Any) -> Any:
    """Lists, dicts and strings alone: no tag is acted on, and no scalar is guessed at."""
    import yaml

    content, loader = _content(path, MOST_YAML_BYTES), getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        depth = 0
        for event in yaml.parse(content, loader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > DEEPEST:
                raise _too_deep(path)
        documents = [document for document in yaml.load_all(content, loader) if document]
    except yaml.YAMLError as error:
        raise SpecError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if len(documents) != 1:
        raise SpecError(f"{path} holds {len(documents)} YAML documents, and one is needed")
    return documents[0]


def entry(parent: Any, key: str, kind: Any, where: str, default: Any = ...) -> Any:
    """A field of a dict, which must be of a type, and present unless it has a default."""
    if not isinstance(parent, dict):
        raise SpecError(f"{where} must be a mapping, not a {type(parent).__name__}")
    if key not in parent or (
        parent[key] in (None, "") and kind is not object and default is not ...
    ):
        if default is ...:
            raise SpecError(f"{where} has no {key!r}")
        return default
    if not isinstance(parent[key], kind):
        raise SpecError(
            f"{where}: {key!r} must be a {kind.__name__}, not a {type(parent[key]).__name__}"
        )
    return parent[key]
