"""Fits and marginals on a screen, and in LaTeX."""

from __future__ import annotations

from typing import Any

from bayesinf.arguments import check_choice
from bayesinf.errors import ConvergenceError
from bayesinf.report import html, latex, rounding
from bayesinf.results.estimate import check_level, level_of
from bayesinf.results.naming import as_list
from bayesinf.results.solution import Solution
from bayesinf.results.summaries import intervals, verdict
from bayesinf.results.summaries.quantity import Quantity, quantity_of

_HEADER = ["Parameter", "Median, 68 % interval", "95 % limit"]
_MOST_ELEMENTS, _MOST_PRINTED = 24, 8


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


def fit_html(solution: Solution) -> html.Html:
    shown, remainder = verdict.rows(solution)
    parts = [html.tag("p", line) for line in (verdict.status(solution), *verdict.notes(solution))]
    if shown or remainder:
        parts.insert(0, _table_html(shown, _HEADER[0], remainder))
    return html.tag("div", *parts)


def fit_block(solution: Solution) -> html.Html:
    """The fit under its title, as a notebook shows it."""
    title = html.tag("b", verdict.title(solution))
    return html.block(html.tag("p", title, f" (seed {solution.seed})"), fit_html(solution))


def fit_latex(solution: Solution, wanted: Any, level: float) -> str:
    chosen = [p.name for p in verdict.leading(solution)] if wanted is None else wanted
    return _table_latex([quantity_of(solution, q) for q in as_list(chosen)], check_level(level))


def _table_latex(quantities: list[Quantity], level: float = 0.95) -> str:
    shown = [row for quantity in quantities for row in verdict.rows_of(quantity, level=level)]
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


def marginal_text(quantity: Quantity) -> str:
    size = quantity.expression.size
    try:
        shown = [str(intervals.rounded(quantity, i)) for i in range(min(size, _MOST_PRINTED))]
    except ConvergenceError:
        return f"{quantity.name}: too few effective draws"
    values = ", ".join(shown + ["..."] * (size > _MOST_PRINTED))
    return (
        f"{quantity.name} = {f'[{values}]' if quantity.shape else values} {quantity.unit}".rstrip()
    )


def marginal_html(quantity: Quantity) -> html.Html:
    shown = verdict.shown_rows(quantity, _MOST_ELEMENTS)
    more = quantity.expression.size - len(shown)
    return html.block(_table_html(shown, "", f"and {more} more" if more else ""))


def marginal_latex(quantity: Quantity, level: float | None, kind: str) -> str:
    check_choice(kind, "kind", ("central", "upper", "lower"))
    if quantity.shape and level is None and kind == "central":
        return _table_latex([quantity])
    quantity.need_scalar("latex, with a level or a kind,")
    level = level_of(kind, level)
    name, unit = latex.text(quantity.label), _unit_latex(quantity.unit)
    if kind == "central":
        if isinstance(words := verdict.rows_of(quantity)[0].value, str):
            return f"{name} $=$ {latex.text(words)}"
        return f"{name} $= {intervals.rounded(quantity, 0, level).latex()}${unit}"
    value = intervals.limit(quantity, level, kind)
    lower, upper = intervals.interval(quantity)
    # A limit may fall on a value that holds a probability of its own.
    signs = (r"\le", r"\ge") if quantity.ranked(0).heaviest_atom() else "<>"
    number = rounding.in_math(rounding.limit(value, (upper - lower) / 2))
    return f"{name} ${signs[kind == 'lower']} {number}${unit}"
