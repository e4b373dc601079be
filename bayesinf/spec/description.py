"""A model, written out."""

from collections.abc import Mapping
from typing import Protocol

from bayesinf.report import html
from bayesinf.spec.correlations import Pairs
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.observations.base import Observation
from bayesinf.spec.parameter import Parameter


class Parts(Protocol):
    """What there is to show of a model."""

    observations: Mapping[str, Observation]
    parameters: Mapping[str, Parameter]
    correlations: Pairs
    fixed: Mapping[str, Expression]
    poi: str | None


def _prior(parameter: Parameter) -> tuple[str, str]:
    shape = str(list(parameter.shape)) if parameter.shape else ""
    unit = f" {parameter.unit}" if parameter.unit else ""
    note = "" if parameter.prior.is_proper else "  (improper)"
    return f"{parameter.name}{shape}", f"{parameter.prior}{unit}{note}"


def _sections(model: Parts) -> list[tuple[str, str, list[tuple[str, str]]]]:
    """Each has a title, the sign between the two sides of its rows, and its rows."""
    held = model.observations.items()
    sections = [
        ("Observations", ": ", [(name, str(o)) for name, o in held if not o.is_prior]),
        ("Priors", " ~ ", [_prior(parameter) for parameter in model.parameters.values()]),
        ("Penalties", ": ", [(name, str(o)) for name, o in held if o.is_prior]),
        ("Correlations", ": ", [(", ".join(k), f"{r:.6g}") for k, r in model.correlations.items()]),
        ("Fixed", " = ", [(name, str(value)) for name, value in model.fixed.items()]),
    ]
    return [section for section in sections if section[2]]


def as_text(model: Parts) -> str:
    lines = ["Model"]
    for title, sign, rows in _sections(model):
        lines += [f"  {title}", *(f"    {sign.join(row)}" for row in rows)]
    return "\n".join(lines)


def as_html(model: Parts, most: int | None = None) -> html.Html:
    """A table, with at most so many rows in each section."""
    lines: list[list[str]] = []
    for title, _, rows in _sections(model):
        shown = [[name, html.tag("code", words)] for name, words in rows[:most]]
        if more := len(rows) - len(shown):
            shown.append(["...", f"and {more} more, which print(model) lists"])
        lines += [[html.tag("b", "" if i else title), *row] for i, row in enumerate(shown)]
    return html.table([], lines)
