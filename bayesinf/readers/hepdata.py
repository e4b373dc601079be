"""HEPData's tables: its YAML or JSON data files, and the JSON that its site serves."""

from pathlib import Path
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.readers.documents import entry, read_json, read_yaml
from bayesinf.readers.table import Source, Table

#: The most rows times error labels.
MOST_CELLS = 20_000_000


def read_hepdata(path: Any, column: int = 0) -> Table:
    """Read one dependent variable of a HEPData table.

    Args:
        path: A YAML file, or a JSON file whose name ends in .json.
        column: Which dependent variable, counting from 0.
    """
    is_json = isinstance(path, str | Path) and Path(path).suffix.lower() == ".json"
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
        raise SpecError(f"{where} has {len(columns)} dependent variables, so no column {column!r}")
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
    return Table(name, units, x, low, high, values, _sources(rows, values, where), tuple(keys))


def _as_served(document: dict[str, Any], where: str) -> tuple[list[Any], list[Any]]:
    """The site's JSON goes row by row. Turn it into columns."""
    rows = entry(document, "values", list, where)
    names = []
    for header in entry(document, "headers", list, where):
        span = _number(
            entry(header, "colspan", object, f"{where}: a header", 1), f"{where}: colspan"
        )
        names += [header.get("name", "")] * int(np.clip(span, 0, 1000))
    sides = []
    for key in "xy":
        cells = [entry(row, key, list, f"{where}: row {i}") for i, row in enumerate(rows)]
        for i, row in enumerate(cells):
            if len(row) != len(cells[0]):
                raise SpecError(
                    f"{where}: row {i} has {len(row)} {key} values, not {len(cells[0])}"
                )
        sides.append([{"values": list(column)} for column in zip(*cells, strict=True)])
    for column, name in zip(sides[1], names[len(sides[0]) :], strict=False):
        column["header"] = {"name": name}  # type: ignore[assignment]
    return sides[0], sides[1]


def _text(value: Any, where: str) -> str:
    if isinstance(value, dict | list):
        raise SpecError(f"{where} must be a number or a text, not a {type(value).__name__}")
    return "" if value is None else str(value).strip()


def _number(value: Any, where: str) -> float:
    text = _text(value, where)
    try:
        number = float(text.replace("−", "-").replace(".inf", "inf"))
    except ValueError:
        raise SpecError(f"{where} is {text[:40]!r}, which is not a number") from None
    if np.isnan(number):
        raise SpecError(f"{where} is {text!r}, which is not a number")
    return number


def _is_blank(value: Any, where: str) -> bool:
    return _text(value, where).lower() in ("", "-", "--", "–", "—", "~", "null", "nan", ".nan")


def _value(row: Any, where: str) -> float:
    value = entry(row, "value", object, where)
    number = np.nan if _is_blank(value, where) else _number(value, f"{where}: the value")
    if np.isinf(number):
        raise SpecError(f"{where}: the value is infinite")
    return number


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
        key: Any
        if "low" in row or "high" in row or value is None:
            key = low, high = tuple(
                _number(entry(row, k, object, place), f"{place}: {k}") for k in ("low", "high")
            )
            x = (low + high) / 2 if _is_blank(value, place) else _number(value, place)
        else:
            try:
                key = x = _number(value, place)
            except SpecError:  # The format allows a name, such as that of a channel.
                key, x = _text(value, place), np.nan
            low = high = np.nan
        numbers.append((x, low, high))
        keys.append(key)
    return numbers, keys


def _sources(rows: list[Any], values: Any, where: str) -> dict[str, Source]:
    sources: dict[str, Source] = {}
    for i, row in enumerate(rows):
        place, seen = f"{where}: row {i}", dict[str, int]()
        for error in entry(row, "errors", list, place, []):
            label = _text(entry(error, "label", object, f"{place}: an error", ""), place) or "error"
            if error.get("hide"):  # The site's stand-in for a point with no errors.
                continue
            seen[label] = seen.get(label, 0) + 1
            label += f" {seen[label]}" * (seen[label] > 1)
            if label not in sources:
                if (len(sources) + 1) * len(rows) > MOST_CELLS:
                    raise SpecError(f"{where} has over {MOST_CELLS} rows times error labels")
                sources[label] = Source(np.zeros((2, len(rows))), np.zeros((2, len(rows))))
            for side, (given, sign) in enumerate(_sides(error, f"{place}: the error {label!r}")):
                text = _text(given, place)
                size = (
                    0.0
                    if _is_blank(text, place)
                    else _number(text.removesuffix("%"), f"{place}: the error {label!r}")
                )
                if np.isinf(size):
                    raise SpecError(f"{place}: the error {label!r} is infinite")
                if text.endswith("%"):
                    sources[label].relative[side, i] = sign * size / 100
                else:
                    sources[label].absolute[side, i] = sign * size
    return sources


def _sides(error: dict[str, Any], where: str) -> list[tuple[Any, int]]:
    if ("symerror" in error) == ("asymerror" in error):
        raise SpecError(f"{where} needs exactly one of 'symerror' and 'asymerror'")
    if "symerror" in error:
        return [(error["symerror"], 1), (error["symerror"], -1)]
    sides = entry(error, "asymerror", dict, where)
    return [(entry(sides, key, object, where), 1) for key in ("plus", "minus")]
