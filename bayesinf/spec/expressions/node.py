"""A node of the graph: an operation's name, its children and its shape."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from hashlib import sha256
from typing import Any, NoReturn, Self

from bayesinf.spec.arrays import Shape


class Immutable:
    __slots__ = ()

    def _set(self, **attributes: Any) -> None:
        for name, value in attributes.items():
            object.__setattr__(self, name, value)

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError("an expression cannot be changed; build a new one")

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        self._set(**state[1])

    def __deepcopy__(self, memo: Any) -> Self:
        return self


class Node(Immutable):
    """Two nodes are the same if they have the same `digest`, a hash of the whole graph."""

    __slots__ = ("children", "digest", "op", "shape", "static")

    op: str
    children: tuple[Node, ...]
    shape: Shape
    static: tuple[Any, ...]
    digest: bytes

    def __init__(
        self,
        op: str,
        children: Sequence[Node],
        shape: Shape,
        static: tuple[Any, ...] = (),
        content: Any = b"",
    ) -> None:
        digest = sha256(repr((op, shape, static)).encode())
        digest.update(b"".join([child.digest for child in children]))
        digest.update(content)
        self._set(
            op=op, children=tuple(children), shape=shape, static=static, digest=digest.digest()
        )


def is_named(node: Node) -> bool:
    return node.op in ("parameter", "placeholder")


def postorder[T](
    roots: Iterable[T], children: Callable[[T], Sequence[T]], key: Callable[[T], Hashable]
) -> list[T]:
    """Each item once, after all its children."""
    order, seen, path, untried = [], set(), [], [iter(roots)]
    while untried:
        for item in untried[-1]:
            if (own := key(item)) not in seen:
                seen.add(own)
                if below := children(item):
                    path.append(item)
                    untried.append(iter(below))
                    break
                order.append(item)
        else:
            untried.pop()
            if path:
                order.append(path.pop())
    return order
