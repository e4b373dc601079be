"""HTML for notebooks and reports. A plain string is always text, and only `Html` is markup."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape
from io import BytesIO
from typing import Any

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem;
       color: #1a1a1a; background: white; overflow-wrap: anywhere }
h2 { margin-top: 2rem; border-bottom: 1px solid #ccc }
table { border-collapse: collapse; margin: 0.8rem 0; font-variant-numeric: tabular-nums }
th, td { padding: 0.2rem 1.2rem 0.2rem 0; vertical-align: top; overflow-wrap: break-word }
thead th { border-bottom: 1px solid #888 }
img { max-width: 100%; vertical-align: top }
"""


class Html(str):
    __slots__ = ()


def markup(content: Any) -> str:
    # A dollar sign on its own is not taken for the start of a formula by a notebook.
    is_text = not isinstance(content, Html)
    return escape(str(content)).replace("$", "<span>$</span>") if is_text else content


def tag(name: str, *contents: Any, attributes: str = "") -> Html:
    return Html(f"<{f'{name} {attributes}'.strip()}>{''.join(map(markup, contents))}</{name}>")


def block(*contents: Any) -> Html:
    """The whole output of a notebook cell."""
    return tag("div", *contents, attributes='class="tex2jax_ignore mathjax_ignore"')


def table(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> Html:
    def line(kind: str, cells: Sequence[Any]) -> Html:
        return tag("tr", *(tag(kind, cell, attributes='style="text-align:left"') for cell in cells))

    head = [tag("thead", line("th", header))] if header else []
    return tag("table", *head, tag("tbody", *(line("td", row) for row in rows)))


def image(figure: Any, description: str) -> Html:
    """A figure, held in the page itself. Two of the usual size fit side by side."""
    buffer = BytesIO()
    figure.savefig(buffer, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    source = f"data:image/svg+xml;base64,{b64encode(buffer.getvalue()).decode()}"
    width = 75 * figure.get_figwidth()
    return Html(f'<img width="{width:.0f}" alt="{escape(description)}" src="{source}">')


def page(title: str, *contents: Any) -> str:
    head = Html(
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style>"
    )
    body = tag("body", tag("h1", title), *contents)
    return f"<!DOCTYPE html>\n{tag('html', tag('head', head), body, attributes='lang="en"')}\n"
