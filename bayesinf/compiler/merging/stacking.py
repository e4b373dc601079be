"""Terms that differ only in their numbers and parameters, computed as one array."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from bayesinf.compiler.layout import Layout
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.expression import Constant, Expression, apply
from bayesinf.spec.expressions.graph import apply_batched, postorder, walk
from bayesinf.spec.expressions.shaping import broadcast_to, reduction, stack

# Fewer alike terms than this compile faster one by one.
_FEWEST = 6
_REDUCTIONS = {"add": "sum", "multiply": "prod"}
_UNSTACKABLE = ("placeholder", "segment_sum", "searchsorted")

type _Row = tuple[Expression, ...]


class Stacker:
    """A rule that turns a long sum or product of alike terms into a reduction of one array."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._forms: dict[bytes, int] = {}
        self._numbering: dict[Hashable, int] = {}

    def __call__(self, node: Expression) -> Expression:
        if node.op not in (*_REDUCTIONS, "concatenate") or len(node.children) < _FEWEST:
            return node
        self._learn(node)
        groups = defaultdict(list)
        for i, child in enumerate(node.children):
            groups[self._forms[child.digest]].append(i)
        if node.op == "concatenate":
            return self._concatenate(node, list(groups.values()))
        parts: list[Expression] = []
        for group in groups.values():
            members = tuple(node.children[i] for i in group)
            if len(members) < _FEWEST:
                parts += members
            else:
                parts.append(reduction(_REDUCTIONS[node.op])(self._stack(members), 0))
        return apply(node.op, *parts)

    def _concatenate(self, node: Expression, groups: list[list[int]]) -> Expression:
        if max(map(len, groups)) < _FEWEST:
            return node
        places: dict[int, Array] = {}
        parts, size = [], 0
        for group in groups:
            part = self._stack(tuple(node.children[i] for i in group))
            places.update(zip(group, size + np.arange(part.size).reshape(part.shape), strict=True))
            parts.append(part)
            size += part.size
        order = np.concatenate([places[i] for i in range(len(places))], node.static[0])
        return np.concatenate([np.ravel(part) for part in parts])[order]

    def _learn(self, root: Expression) -> None:
        """Number each node by its form: the graph less its numbers and parameters."""
        for node in walk(root):
            form: Hashable
            if node.digest in self._forms:
                continue
            if self.layout.index_of(node) is not None:
                form = "pick", node.shape
            elif node.op in _UNSTACKABLE or (isinstance(node, Constant) and node.static[0]):
                form = node.digest
            else:
                children = tuple(self._forms[child.digest] for child in node.children)
                form = node.op, node.shape, node.static, children
            self._forms[node.digest] = self._numbering.setdefault(form, len(self._numbering))

    def _stack(self, members: _Row) -> Expression:
        def key(row: _Row) -> tuple[bytes, ...]:
            return tuple(node.digest for node in row)

        def is_shared(row: _Row) -> bool:
            return all(node.digest == row[0].digest for node in row)

        def children(row: _Row) -> list[_Row]:
            if is_shared(row) or self.layout.index_of(row[0]) is not None:
                return []
            return list(zip(*(node.children for node in row), strict=True))

        done: dict[tuple[bytes, ...], Expression] = {}
        for row in postorder([members], children, key):
            if is_shared(row):
                done[key(row)] = row[0]
            elif isinstance(row[0], Constant):
                done[key(row)] = stack(row)
            elif self.layout.index_of(row[0]) is not None:
                done[key(row)] = self.layout.pick(
                    np.stack([np.asarray(n.children[1]) for n in row])
                )
            else:
                below = children(row)
                batched = [not is_shared(child) for child in below]
                done[key(row)] = apply_batched(row[0], [done[key(c)] for c in below], batched)
        return broadcast_to(done[key(members)], (len(members), *members[0].shape))
