"""HEPData's tables: its YAML or JSON data files, and the JSON that its site serves."""

import os
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.readers.documents import (
    LONGEST_NAME,
    brief,
    entry,
    read_json,
    read_yaml,
    require_keys,
)
from bayesinf.readers.table import Source, Table

#: The most rows times error labels, and the most labels.
MOST_CELLS, MOST_LABELS = 5_000_000, 10_000
#: Beyond this, the square of a value times a relative error overflows.
_LARGEST = 1e75
_AXIS_KEYS, _ROW_KEYS = ("value", "low", "high"), ("value", "errors")
# Within braces, YAML takes "value: 2,5" for the value 2 and a key 5.
_COMMA = ". If it is part of a number, write that with a decimal point and no comma"


def read_hepdata(path: Any, column: int = 0) -> Table:
    """Read one dependent variable of a HEPData table.

    Args:
        path: A YAML file, or a JSON file whose name ends in .json.
        column: Which dependent variable, counting from 0.
    """
    is_json = isinstance(path, str | os.PathLike) and Path(path).suffix.lower() == ".json"
    document, where = read_json(path) if is_json else read_yaml(path), str(path)
    if (
        isinstance(document, dict)
        and "dependent_variables" not in document
        and "headers" in document
    ):
        axes, columns = _as_served(document, where)
    else:
        columns = entry(document, "dependent_variables", list, where)
        axes = entry(document, "independent_variables", list, where)
    if not isinstance(column, int | np.integer) or not -len(columns) <= column < len(columns):
        raise SpecError(
            f"{where} has {len(columns)} dependent variables, so no column {brief(column)}"
        )
    rows = entry(columns[column], "values", list, f"{where}: column {column}")
    if not rows or len(axes) > 32:
        raise SpecError(f"{where} has {len(rows)} rows and {len(axes)} independent variables")
    values = np.array([_value(row, f"{where}: row {i}") for i, row in enumerate(rows)])
    bins = [_axis(axis, len(rows), where) for axis in axes]
    numbers = np.array([axis[0] for axis in bins]).reshape(len(axes), len(rows), 3)
    x, low, high = numbers[0].T if len(axes) == 1 else numbers.T
    header = entry(columns[column], "header", dict, f"{where}: column {column}", {})
    name, units = (_text(header.get(key, ""), f"{where}: the header") for key in ("name", "units"))
    keys = list(zip(*(axis[1] for axis in bins), strict=True)) or [()] * len(rows)
    sources = _sources(rows, values, where)
    return Table(name, units, x, low, high, values, sources, tuple(keys), np.arange(len(rows)))


def _as_served(document: dict[str, Any], where: str) -> tuple[list[Any], list[Any]]:
    """The site's JSON goes row by row. Turn it into columns."""
    rows = entry(document, "values", list, where)
    names = []
    for header in entry(document, "headers", list, where):
        span = _number(
            entry(header, "colspan", object, f"{where}: a header", 1), f"{where}: colspan"
        )
        names.append(repeat(header.get("name", ""), int(min(max(span, 0), 1000))))
    sides = []
    for key, known in ("x", _AXIS_KEYS), ("y", _ROW_KEYS):
        cells = [entry(row, key, list, f"{where}: row {i}") for i, row in enumerate(rows)]
        for i, row in enumerate(cells):
            if len(row) != len(cells[0]):
                raise SpecError(
                    f"{where}: row {i} has {len(row)} {key} values, not {len(cells[0])}"
                )
            # The site adds keys of its own, such as "group".
            row[:] = [{k: c[k] for k in known if k in c} if isinstance(c, dict) else c for c in row]
        sides.append([{"values": list(column)} for column in zip(*cells, strict=True)])
    for column, name in zip(sides[1], islice(chain(*names), len(sides[0]), None), strict=False):
        column["header"] = {"name": name}  # type: ignore[assignment]
    return sides[0], sides[1]


def _text(value: Any, where: str) -> str:
    if isinstance(value, dict | list):
        raise SpecError(f"{where} must be a number or a text, not a {type(value).__name__}")
    return "" if value is None else str(value).strip()


def _number(value: Any, where: str) -> float:
    text = _text(value, where)
    try:
        number = float(text.lower().replace("−", "-").replace(".inf", "inf"))
    except ValueError:
        number = np.nan
    if np.isnan(number) or "_" in text:  # Python takes the bin "1_2" for twelve.
        raise SpecError(f"{where} is {brief(text)}, which is not a number")
    return number


def _finite(value: Any, where: str) -> float:
    if abs(number := _number(value, where)) > _LARGEST:
        raise SpecError(f"{where} is {number:g}, and must be finite and below {_LARGEST:g} in size")
    return number


def _is_blank(value: Any, where: str) -> bool:
    return _text(value, where).lower() in ("", "-", "--", "–", "—", "−", "~", "null")


def _is_missing(value: Any, where: str) -> bool:
    return _is_blank(value, where) or _text(value, where).lower() in ("nan", ".nan")


def _value(row: Any, where: str) -> float:
    value = entry(row, "value", object, where)
    require_keys(row, _ROW_KEYS, where, _COMMA)
    where += ": the value"
    return np.nan if _is_missing(value, where) else _finite(value, where)


def _axis(axis: Any, length: int, where: str) -> tuple[list[Any], list[Any]]:
    """(x, low, high) for each row, and a key for its bin: its edges, its value or its text."""
    rows = entry(axis, "values", list, f"{where}: an independent variable")
    if len(rows) != length:
        raise SpecError(
            f"{where}: an independent variable has {len(rows)} rows and the column has {length}, "
            f"so row {min(len(rows), length)} is incomplete"
        )
    numbers, keys = [], []
    for i, row in enumerate(rows):
        place = f"{where}: row {i} of an independent variable"
        value = entry(row, "value", object, place, None)
        require_keys(row, _AXIS_KEYS, place, _COMMA)
        key: Any
        try:
            key = x = _number(value, place)
        except SpecError:  # The format allows a name, such as that of a channel.
            key, x = _text(value, place), np.nan
        low = high = np.nan
        if "low" in row or "high" in row or "value" not in row:
            key = low, high = tuple(
                _number(entry(row, k, object, place), f"{place}: {k}") for k in ("low", "high")
            )
            x = (low + high) / 2 if np.isnan(x) else x
        numbers.append((x, low, high))
        keys.append(key)
    return numbers, keys


def _sources(rows: list[Any], values: Any, where: str) -> dict[str, Source]:
    sources: dict[str, Source] = {}
    origins: dict[str, str] = {}
    for i, row in enumerate(rows):
        place, seen = f"{where}: row {i}", dict[str, int]()
        for error in entry(row, "errors", list, place, []):
            given = _text(entry(error, "label", object, f"{place}: an error", ""), place) or "error"
            if len(given) > LONGEST_NAME:
                raise SpecError(f"{place}: a label is longer than {LONGEST_NAME} characters")
            sides = _sides(error, np.isnan(values[i]), f"{place}: the error {given!r}")
            if "hide" in error and not np.any(sides):  # The site's stand-in for no errors.
                continue
            seen[given] = seen.get(given, 0) + 1
            label = given + f" {seen[given]}" * (seen[given] > 1)
            if origins.setdefault(label, given) != given:
                raise SpecError(
                    f"{place}: {label!r} is both a label and the name that a repeated label gets; "
                    "give each error of a row its own label"
                )
            if label not in sources:
                if len(origins) * len(rows) > MOST_CELLS or len(origins) > MOST_LABELS:
                    raise SpecError(
                        f"{where} has over {MOST_LABELS:,} error labels, or over {MOST_CELLS:,} "
                        "rows times labels"
                    )
                sources[label] = Source(np.zeros((2, len(rows))), np.zeros((2, len(rows))))
            sources[label].absolute[:, i], sources[label].relative[:, i] = zip(*sides, strict=True)
    return sources


def _sides(error: dict[str, Any], is_unused: bool, where: str) -> list[tuple[float, float]]:
    """The absolute and the relative change, for "plus" and for "minus"."""
    if ("symerror" in error) == ("asymerror" in error):
        raise SpecError(f"{where} needs exactly one of 'symerror' and 'asymerror'")
    require_keys(error, ("symerror", "asymerror", "label", "hide"), where, _COMMA)

    def change(given: Any) -> tuple[float, float]:
        text = _text(given, where)
        if _is_blank(text, where) or (is_unused and _is_missing(text, where)):
            return 0.0, 0.0
        size = _finite(text.removesuffix("%"), where)
        return (0.0, size / 100) if text.endswith("%") else (size, 0.0)

    if "symerror" in error:
        absolute, relative = change(error["symerror"])
        return [(absolute, relative), (-absolute, -relative)]
    sides = entry(error, "asymerror", dict, where)
    require_keys(sides, ("plus", "minus"), where, _COMMA)
    return [change(entry(sides, key, object, where)) for key in ("plus", "minus")]
