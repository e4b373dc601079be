"""All shifts as one matrix and all factors as one vector, so that thousands compile like five."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bayesinf.compiler.layout import Layout
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.expression import Constant, Expression, apply
from bayesinf.spec.expressions.formulas import smooth_abs
from bayesinf.spec.expressions.shaping import gather, ravel
from bayesinf.spec.systematics import NORMALISATIONS, OFFSETS

# A matrix of shifts is stored by its entries once it is this large and this empty.
_SPARSE_SIZE, _SPARSE_FILL = 100_000, 0.1


def is_offset(node: Expression, layout: Layout) -> bool:
    return node.op in OFFSETS and _is_plain(node, layout)


def is_normalisation(node: Expression, layout: Layout) -> bool:
    return node.op in NORMALISATIONS and not node.shape and _is_plain(node, layout)


def _is_plain(node: Expression, layout: Layout) -> bool:
    pull, *sizes = node.children
    has_pull = not pull.shape and layout.index_of(pull) is not None
    return has_pull and all(isinstance(size, Constant) for size in sizes)


def _pull(node: Expression) -> int:
    return int(np.asarray(node.children[0].children[1]))


def segment_sum(values: Expression, segments: Array, length: int) -> Expression:
    return apply("segment_sum", values, Constant(segments, index=True), np.zeros(length))


@dataclass
class Shifts:
    """Offsets, gathered into matrices that act on the pulls and on their smooth sizes."""

    layout: Layout
    rows: list[Array] = field(default_factory=list)
    pulls: list[Array] = field(default_factory=list)
    odd: list[Array] = field(default_factory=list)
    even: list[Array] = field(default_factory=list)
    two_sided: bool = False

    def add(self, offset: Expression, rows: Array) -> None:
        sides = [np.broadcast_to(np.asarray(c), rows.shape).ravel() for c in offset.children[1:]]
        up, down = sides if len(sides) == 2 else (sides[0], -sides[0])
        self.two_sided |= len(sides) == 2
        self.rows.append(rows.ravel())
        self.pulls.append(np.full(rows.size, _pull(offset)))
        self.odd.append((up - down) / 2)
        self.even.append((up + down) / 2)

    def total(self, length: int) -> Expression:
        """The summed shift of each row."""
        rows, odd, even = (np.concatenate(part) for part in (self.rows, self.odd, self.even))
        sources, columns = np.unique(np.concatenate(self.pulls), return_inverse=True)
        if len(sources) == 1:  # A lone source keeps the structure of many.
            sources = np.repeat(sources, 2)
        pulls = self.layout.pick(sources)
        parts = [(odd, pulls), (even, smooth_abs(pulls))] if self.two_sided else [(odd, pulls)]
        size, used = length * len(sources), (odd != 0) | (even != 0)
        if size > _SPARSE_SIZE and 1 < used.sum() < _SPARSE_FILL * size:
            terms = [values[used] * gather(vector, columns[used]) for values, vector in parts]
            return segment_sum(apply("add", *terms), rows[used], length)
        terms = []
        for values, vector in parts:
            matrix = np.bincount(rows * len(sources) + columns, values, size)
            terms.append(apply("matvec", Constant(matrix.reshape(length, -1)), vector))
        return apply("add", *terms)


def products(groups: Sequence[Sequence[Expression]], layout: Layout) -> Expression:
    """The product of each group of normalisations."""
    length = max(len(groups), 2)
    logs, negatives = [], []
    for op in NORMALISATIONS:
        members = [(i, node) for i, group in enumerate(groups) for node in group if node.op == op]
        if not members:
            continue
        owners = np.array([i for i, _ in members])
        rows = np.array([[_pull(node), *map(float, node.children[1:])] for _, node in members])
        if len(rows) == 1:  # An idle factor gives a lone source the structure of many.
            owners, rows = owners.repeat(2), np.vstack([rows, [rows[0, 0], 1, 1][: rows.shape[1]]])
        pulls = layout.pick(rows[:, 0].astype(int))
        if op == "normalisation":
            logs.append(segment_sum(pulls * np.log(rows[:, 1]), owners, length))
        else:
            # The polynomial of a very lopsided source dips below zero, as it does in HistFactory.
            factors = apply(op, pulls, rows[:, 1], rows[:, 2])
            logs.append(segment_sum(np.log(abs(factors)), owners, length))
            negatives.append(segment_sum(factors < 0, owners, length))
    product = np.exp(apply("add", *logs))
    return product * (1 - 2 * (negatives[0] % 2)) if negatives else product


def merge_systematics(node: Expression, layout: Layout) -> Expression:
    """The rule that merges the offsets in one sum, or the normalisations in one product."""
    test = {"add": is_offset, "multiply": is_normalisation}.get(node.op)
    if test is None:
        return node
    members = [child for child in node.children if test(child, layout)]
    if len(members) < 2:
        return node
    others = [child for child in node.children if not test(child, layout)]
    if node.op == "multiply":
        return apply("multiply", *others, gather(products([members], layout), np.array(0)))
    shape = np.broadcast_shapes(*{member.shape for member in members})
    rows, shifts = np.arange(np.prod(shape, dtype=int)).reshape(shape), Shifts(layout)
    for member in members:
        shifts.add(member, rows)
    summed = ravel(shifts.total(rows.size))
    return apply("add", *others, summed if rows.ndim == 1 else gather(summed, rows))
