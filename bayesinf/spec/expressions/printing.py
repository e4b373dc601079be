"""Expressions as text."""

from operator import attrgetter

import numpy as np

from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.node import Node, is_named, postorder
from bayesinf.spec.expressions.operations import OPERATIONS

_LONGEST = 400
_ATOM = 9


def numbers(values: Array) -> str:
    if values.ndim == 0:
        return f"{values:.10g}"
    if values.ndim > 1:
        return f"<{' x '.join(map(str, values.shape))} numbers>"
    shown = [f"{value:.6g}" for value in values[:6]]
    if len(values) > 6:
        shown[3:] = [f"... {len(values)} in all"]
    return f"[{', '.join(shown)}]"


def text(root: Node) -> str:
    done: dict[bytes, tuple[str, int]] = {}
    for node in postorder([root], attrgetter("children"), attrgetter("digest")):
        words, precedence = _node(node, [done[child.digest] for child in node.children])
        if len(words) > _LONGEST and not is_named(node):
            words = f"{words[: _LONGEST // 2]} ... {words[-_LONGEST // 4 :]}"
        done[node.digest] = words, precedence
    return done[root.digest][0]


def _node(node: Node, children: list[tuple[str, int]]) -> tuple[str, int]:
    if node.op == "constant":
        negative = not node.shape and np.signbit(np.asarray(node))
        return numbers(np.asarray(node)), 3 if negative else _ATOM
    if is_named(node):
        return node.static[0].lstrip(), _ATOM
    operation = OPERATIONS[node.op]
    precedence = operation.precedence
    bare = [words for words, _ in children]

    def wrapped(i: int, weakest: int) -> str:
        return bare[i] if children[i][1] >= weakest else f"({bare[i]})"

    if node.op == "add":
        terms = [wrapped(i, precedence) for i in range(len(children))]
        rest = [f" - {term[1:]}" if term[0] == "-" else f" + {term}" for term in terms[1:]]
        return "".join([terms[0], *rest]), precedence
    if node.op == "multiply":
        factors = [wrapped(i, precedence + bool(i)) for i in range(len(children))]
        return " * ".join(factors), precedence
    if node.op == "spread":
        return children[0]
    if node.op in ("tag", "abscissa"):
        return bare[0] if bare else "x" + "'" * (node.static[0] - 1), _ATOM
    if node.op == "external":
        return f"{node.static[0].name}({', '.join(bare)})", _ATOM
    if node.op == "integral":
        return f"integral of ({bare[0].removeprefix('sum')})", _ATOM
    if operation.tensor is None:
        kind = node.op.removesuffix("_two_sided").capitalize()
        return f"{kind}({bare[0]})", _ATOM
    if operation.text in ("", "abs({})"):
        return (operation.text or node.op + "({})").format(", ".join(bare)), _ATOM
    if operation.text == "{}[{}]":
        return f"{wrapped(0, _ATOM)}[{bare[1].removeprefix('[').removesuffix(']')}]", _ATOM
    weakest = [precedence + (i > 0 or precedence in (1, 5)) for i in range(len(children))]
    return operation.text.format(*map(wrapped, range(len(children)), weakest)), precedence
