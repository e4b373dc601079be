"""A fit in a notebook, and in LaTeX."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bayesinf.report import html, latex, rounding
from bayesinf.results import verdict

if TYPE_CHECKING:
    from bayesinf.results.fit import Fit
    from bayesinf.results.marginal import Marginal

_HEADER = ["Parameter", "Median, 68 % interval", "95 % limit"]
_MOST_ELEMENTS = 24


def _value_html(value: rounding.Rounded | str, unit: str) -> html.Html:
    number = html.markup(value) if isinstance(value, str) else value.html()
    return html.Html(f"{number} {html.markup(unit)}".rstrip())


def _value_latex(value: rounding.Rounded | str, unit: str) -> str:
    number = latex.text(value) if isinstance(value, str) else f"${value.latex()}$"
    return number + _unit_latex(unit)


def _unit_latex(unit: str) -> str:
    return unit and rf"\,{latex.text(unit)}"


def _table_html(shown: list[verdict.Row], first: str, remainder: str) -> html.Html:
    """`first` heads the names, and `remainder` tells of any rows that are left out."""
    cells = [[row.label, _value_html(row.value, row.unit), row.limit] for row in shown]
    if remainder:
        cells.append(["...", remainder, ""])
    columns = 2 + any(row.limit for row in shown)
    return html.table([first, *_HEADER[1:columns]], [row[:columns] for row in cells])


def fit_html(fit: Fit) -> html.Html:
    shown, more = verdict.rows(fit)
    parts = [html.tag("p", line) for line in (verdict.status(fit), *verdict.notes(fit))]
    if shown:
        remainder = f"and {more} more in .summary()" if more else ""
        parts.insert(0, _table_html(shown, _HEADER[0], remainder))
    return html.tag("div", *parts)


def table_latex(quantities: list[Marginal], level: float = 0.95) -> str:
    shown = [row for marginal in quantities for row in verdict.rows_of(marginal, level=level)]
    columns = 2 + any(row.limit for row in shown)
    cells = [
        [
            latex.text(row.label),
            _value_latex(row.value, row.unit),
            row.limit and f"${rounding.in_math(row.limit)}${_unit_latex(row.unit)}",
        ][:columns]
        for row in shown
    ]
    header = [*_HEADER[:2], f"{100 * level:g} % limit"][:columns]
    return latex.table([latex.text(title) for title in header], cells)


def marginal_html(marginal: Marginal) -> html.Html:
    shown = verdict.rows_of(marginal, _MOST_ELEMENTS)
    more = marginal._expression.size - len(shown)
    return html.block(_table_html(shown, "", f"and {more} more" if more else ""))


def marginal_latex(marginal: Marginal, level: float, kind: str) -> str:
    name, unit = latex.text(marginal.label), _unit_latex(marginal.unit)
    if kind == "central":
        if isinstance(words := verdict.rows_of(marginal)[0].value, str):
            return f"{name} $=$ {latex.text(words)}"
        return f"{name} $= {marginal._rounded(0, level).latex()}${unit}"
    value = marginal.upper_limit(level) if kind == "upper" else marginal.lower_limit(level)
    lower, upper = marginal.interval()
    # A limit may fall on a value that holds a probability of its own.
    signs = (r"\le", r"\ge") if marginal._ranked(0).heaviest_atom() else "<>"
    number = rounding.in_math(rounding.limit(value, (upper - lower) / 2))
    return f"{name} ${signs[kind == 'lower']} {number}${unit}"
