"""LaTeX that needs no package. All of it is for text mode."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

_COMMANDS = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After the end of a row, a bracket or a star would be read as its argument.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
}
_SYMBOLS = {
    "±": r"\pm", "∓": r"\mp", "×": r"\times", "·": r"\cdot", "−": "-", "→": r"\to", "≤": r"\le",
    "≥": r"\ge", "≈": r"\approx", "∞": r"\infty", "√": r"\surd", "ℓ": r"\ell", "ħ": r"\hbar",
    "ℏ": r"\hbar", "°": r"^\circ", "′": "'", "☉": r"\odot", "⊙": r"\odot", "ο": "o",
    "ς": r"\varsigma", "∑": r"\sum", "∏": r"\prod", "∫": r"\int", "∂": r"\partial", "∇": r"\nabla",
    "∆": r"\Delta", "∝": r"\propto", "∼": r"\sim", "≃": r"\simeq", "≠": r"\ne", "≡": r"\equiv",
    "≲": r"\stackrel{<}{_\sim}", "≳": r"\stackrel{>}{_\sim}", "≪": r"\ll", "≫": r"\gg", "⁄": "/",
    "⟨": r"\langle", "⟩": r"\rangle", "⊥": r"\perp", "∥": r"\parallel", "↔": r"\leftrightarrow",
    "⊕": r"\oplus", "⊗": r"\otimes", "∗": "*", "⋅": r"\cdot",
}  # fmt: skip
# The Greek capitals that look like Latin ones have no command.
_LATIN = dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True))
_ACCENTS = dict(zip("\u0302\u0303\u0304\u0305\u0307", "^~==.", strict=True))
_SCRIPTS = {"<super>": "textsuperscript", "<sub>": "textsubscript"}


def _character(character: str) -> str:
    if character.isascii():
        return _COMMANDS.get(character, character) if character.isprintable() else " "
    if character in _SYMBOLS:
        return f"\\ensuremath{{{_SYMBOLS[character]}}}"
    plain, kind = unicodedata.normalize("NFKC", character), unicodedata.decomposition(character)
    if command := _SCRIPTS.get(kind.partition(" ")[0]):
        return f"\\{command}{{{text(plain)}}}"
    if plain != character or plain in _LATIN:
        return text(_LATIN.get(plain, plain))
    if greek := re.fullmatch(
        r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, "")
    ):
        name = greek[2].lower().replace("lamda", "lambda")
        return f"\\ensuremath{{\\{name.capitalize() if greek[1] == 'CAPITAL' else name}}}"
    return character


def text(words: str) -> str:
    """A user's text, which prints as it was typed."""
    escaped = "".join(map(_character, words))
    # These mark an estimate, a superpartner, an antiparticle or a derivative.
    marked = rf"(\\ensuremath{{[^{{}}]*}}|[A-Za-z])([{''.join(_ACCENTS)}])"
    return re.sub(marked, lambda match: f"\\{_ACCENTS[match[2]]}{{{match[1]}}}", escaped)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A tabular of cells that are LaTeX already."""
    lines = [" & ".join(row) + r" \\" for row in (header, *rows)]
    start = f"\\begin{{tabular}}{{{'l' * len(header)}}}"
    return "\n".join(
        [start, r"\hline", lines[0], r"\hline", *lines[1:], r"\hline", r"\end{tabular}"]
    )
