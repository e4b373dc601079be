"""HEPData's tables: its YAML or JSON data files, and the JSON that its site serves."""

import re
from itertools import chain, islice, repeat
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.readers.documents import brief, entry, require_keys, text_of
from bayesinf.readers.files import LONGEST_NAME
from bayesinf.readers.hepdata.columns import Heading, choose, describe
from bayesinf.readers.hepdata.overlap import is_interval
from bayesinf.readers.hepdata.records import find_table
from bayesinf.readers.hepdata.table import Source, Table

#: The most rows times error labels, and the most labels.
MOST_CELLS, MOST_LABELS = 5_000_000, 10_000
#: Beyond this, the square of a value times a relative error overflows.
_LARGEST = 1e75
_AXIS_KEYS, _ROW_KEYS = ("value", "low", "high"), ("value", "errors")
_BLANKS = ("", "-", "--", "–", "—", "−", "~", "null")
# Within braces, YAML takes "value: 2,5" for the value 2 and a key 5.
_COMMA_HINT = ". If it is part of a number, write that with a decimal point and no comma"
# Text of digits and separators alone, such as "2,5" or "1 200", is a number that was mistyped.
_MISTYPED = re.compile(r"[-+−]?[.,]?\d[\d.,_'\s]*([eEdD][-+−]?\d+)?")
#: The most independent variables, and the most columns that one header of the site may span.
_MOST_AXES, _WIDEST_HEADER = 32, 1000


def read_hepdata(path: Any, column: Any = 0, table: str | None = None) -> Table:
    """Read one dependent variable of a HEPData table.

    Args:
        path: A table in YAML or JSON, or a whole record: one YAML file, a folder, or a zip or
            tar file.
        column: Which dependent variable: its number from 0, its header, or a dict of qualifiers
            such as `{"YRAP": "2.5 TO 3.0"}`.
        table: The name of a table in a record, such as "Table 1".
    """
    document, where = find_table(path, table)
    if (
        isinstance(document, dict)
        and "dependent_variables" not in document
        and "headers" in document
    ):
        axes, columns = _as_served(document, where)
    else:
        columns = entry(document, "dependent_variables", list, where)
        axes = entry(document, "independent_variables", list, where)
    headings = [Heading.of(item, f"{where}: column {i}") for i, item in enumerate(columns)]
    column = choose(headings, column, where)
    rows = entry(columns[column], "values", list, f"{where}: column {column}")
    if not rows or len(axes) > _MOST_AXES:
        raise SpecError(f"{where} has {len(rows)} rows and {len(axes)} independent variables")
    cells = [_value(row, f"{where}: row {i}") for i, row in enumerate(rows)]
    values = np.array([value for value, _ in cells])
    bins = [_axis(axis, len(rows), where) for axis in axes]
    numbers = np.array([axis[0] for axis in bins]).reshape(len(axes), len(rows), 3)
    x, low, high = numbers[0].T if len(axes) == 1 else numbers.T
    keys = list(zip(*(axis[1] for axis in bins), strict=True)) or [()] * len(rows)
    return Table(
        name=headings[column].name,
        units=headings[column].units,
        qualifiers=headings[column].qualifiers,
        column=describe(headings)[column] if len(columns) > 1 else "",
        x=x,
        low=low,
        high=high,
        values=values,
        texts=tuple(text for _, text in cells),
        sources=_sources(rows, values, where),
        bins=tuple(keys),
        rows=np.arange(len(rows)),
    )


def _as_served(document: dict[str, Any], where: str) -> tuple[list[Any], list[Any]]:
    """The site's JSON goes row by row. Turn it into columns."""
    rows = entry(document, "values", list, where)
    names = []
    for header in entry(document, "headers", list, where):
        span = _number(
            entry(header, "colspan", object, f"{where}: a header", 1), f"{where}: colspan"
        )
        names.append(repeat(header.get("name", ""), int(min(max(span, 0), _WIDEST_HEADER))))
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
    _add_served_qualifiers(entry(document, "qualifiers", dict, where, {}), sides[1], where)
    return sides[0], sides[1]


def _add_served_qualifiers(served: dict[str, Any], columns: list[Any], where: str) -> None:
    """Each cell of a qualifier's row spans some columns, from the one that is its "group"."""
    for name in served:
        place, end = f"{where}: the qualifier {brief(name)}", 0
        for cell in entry(served, name, list, place):
            start, span = (
                int(
                    np.clip(_number(entry(cell, key, object, place, usual), place), 0, len(columns))
                )
                for key, usual in (("group", end), ("colspan", 1))
            )
            start, end = max(start, end), max(start, end) + span
            qualifier = {"name": cell.get("type", name), "value": cell.get("value")}
            for column in columns[start:end]:
                column.setdefault("qualifiers", []).append(qualifier)


def _number(value: Any, where: str) -> float:
    text = text_of(value, where)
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


def _value(row: Any, where: str) -> tuple[float, str]:
    """A number, or NaN and the text that stands in its place."""
    value = entry(row, "value", object, where)
    require_keys(row, _ROW_KEYS, where, _COMMA_HINT)
    text = text_of(value, where := f"{where}: the value")
    try:
        number = _number(text, where)
    except SpecError as error:
        if _MISTYPED.fullmatch(text):
            raise SpecError(f"{error}; write it with a decimal point and no separators") from None
        return np.nan, text
    return (np.nan, text) if np.isinf(number) else (_finite(number, where), "")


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
        require_keys(row, _AXIS_KEYS, place, _COMMA_HINT)
        key: Any
        try:
            key = x = _number(value, place)
        except SpecError:  # The format allows a name, such as that of a channel.
            key, x = text_of(value, place), np.nan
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
            given = (
                text_of(entry(error, "label", object, f"{place}: an error", ""), place) or "error"
            )
            if len(given) > LONGEST_NAME:
                raise SpecError(f"{place}: a label is longer than {LONGEST_NAME} characters")
            sides = _sides(error, np.isnan(values[i]), f"{place}: the error {given!r}")
            if min(map(sum, sides)) > 0 and is_interval(given):
                # Its "minus" was written with no sign.
                sides[1] = -sides[1][0], -sides[1][1]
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
    require_keys(error, ("symerror", "asymerror", "label", "hide"), where, _COMMA_HINT)

    def change(given: Any) -> tuple[float, float]:
        text = text_of(given, where)
        if text.lower() in _BLANKS:
            return 0.0, 0.0
        try:
            size = _finite(text.removesuffix("%"), where)
        except SpecError:
            if is_unused:
                return 0.0, 0.0
            raise
        return (0.0, size / 100) if text.endswith("%") else (size, 0.0)

    if "symerror" in error:
        absolute, relative = change(error["symerror"])
        return [(absolute, relative), (-absolute, -relative)]
    sides = entry(error, "asymerror", dict, where)
    require_keys(sides, ("plus", "minus"), where, _COMMA_HINT)
    if not sides:
        raise SpecError(f"{where} has neither 'plus' nor 'minus'")
    return [change(sides.get(key)) for key in ("plus", "minus")]
