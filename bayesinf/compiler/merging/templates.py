"""The expectations of many channels as one vector, whose structure is the same for all of them.

Each expectation is read as a sum of terms of the form

    (nominal + offsets) * normalisations * other factors.

A cell is one bin of one term. All cells are computed together, and then summed into their bins.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from bayesinf.compiler.layout import Layout
from bayesinf.compiler.merging.systematics import (
    Shifts,
    is_normalisation,
    is_offset,
    products,
    segment_sum,
)
from bayesinf.spec.arrays import Array, Shape
from bayesinf.spec.expressions.expression import Constant, Expression, apply
from bayesinf.spec.expressions.shaping import concatenate, gather, ravel

# Padding the other factors to this many keeps one structure for most models.
_FACTORS = 3


@dataclass
class _Term:
    bins: Array
    scale: Array
    template: list[Expression] = field(default_factory=list)
    normalisations: list[Expression] = field(default_factory=list)
    others: list[Expression] = field(default_factory=list)


def _factors(node: Expression) -> list[Expression]:
    found: list[Expression] = []
    pending = [node]
    while pending:
        node = pending.pop()
        if node.op == "multiply" and len(found) + len(pending) < 10_000:
            pending += node.children
        elif node.op == "negative":
            pending += [Constant(-1.0), *node.children]
        elif node.op == "divide" and isinstance(node.children[1], Constant):
            pending += [node.children[0], 1 / node.children[1]]
        else:
            found.append(node)
    return found


def _terms(expected: Expression, bins: Array, layout: Layout) -> Iterator[_Term]:
    def is_template(node: Expression) -> bool:
        return isinstance(node, Constant) or is_offset(node, layout)

    pending: list[tuple[Expression, list[Expression], int]] = [(expected, [], 0)]
    while pending:
        node, outer, depth = pending.pop()
        term, sums = _Term(bins, np.ones(bins.shape)), list[Expression]()
        for factor in [*_factors(node), *outer]:
            parts = factor.children if factor.op == "add" else (factor,)
            if isinstance(factor, Constant):
                term.scale = term.scale * factor.value
            elif is_normalisation(factor, layout):
                term.normalisations.append(factor)
            elif not term.template and all(map(is_template, parts)):
                term.template = list(parts)
            else:
                (sums if factor.op == "add" else term.others).append(factor)
        if len(sums) == 1 and not term.template and depth < 3:
            # Multiply out one sum of samples. Its constants and offsets stay together.
            outer = [Constant(term.scale), *term.normalisations, *term.others]
            parts = [part for part in sums[0].children if not is_template(part)]  # type: ignore[assignment]
            pending += [(part, outer, depth + 1) for part in parts]
            if shifted := [part for part in sums[0].children if is_template(part)]:
                pending.append((apply("add", *shifted), outer, depth + 1))
        else:
            term.others += sums
            yield term


def join_expectations(
    expectations: Sequence[Expression], shapes: Sequence[Shape], layout: Layout
) -> Expression:
    """The expectations, each broadcast to its shape, end to end in one vector."""
    terms: list[_Term] = []
    length = 0
    for expected, shape in zip(expectations, shapes, strict=True):
        bins = length + np.arange(np.prod(shape, dtype=int)).reshape(shape)
        terms += _terms(expected, bins, layout)
        length += bins.size
    cells = _templates(terms, layout) * _other_factors(terms, layout)
    if any(term.normalisations for term in terms):
        owner = np.repeat(np.arange(len(terms)), [term.bins.size for term in terms])
        cells = cells * gather(products([term.normalisations for term in terms], layout), owner)
    return segment_sum(cells, np.concatenate([term.bins.ravel() for term in terms]), length)


def _templates(terms: list[_Term], layout: Layout) -> Expression:
    shifts, nominals, count = Shifts(layout), [], 0
    for term in terms:
        rows = count + np.arange(term.bins.size).reshape(term.bins.shape)
        nominal = np.full(rows.shape, 0.0 if term.template else 1.0)
        for part in term.template:
            if isinstance(part, Constant):
                nominal = nominal + part.value
            else:
                shifts.add(part, rows)
        nominals.append(np.ravel(nominal))
        count += rows.size
    cells: Expression = Constant(np.concatenate(nominals))
    cells = cells + shifts.total(count) if shifts.rows else cells
    return cells * np.concatenate([np.ravel(term.scale) for term in terms])


def _other_factors(terms: list[_Term], layout: Layout) -> Expression:
    """Each cell's product of factors, gathered from one pool that begins with the parameters."""
    pool, size = [layout.vector], layout.size
    place: dict[bytes, Array] = {}
    width = max(_FACTORS, *(len(term.others) for term in terms))
    tables = []
    for term in terms:
        table = np.full((width, *term.bins.shape), -1)
        for i, factor in enumerate(term.others):
            if (index := _masked_index(factor, layout)) is not None:
                place[factor.digest] = index
            elif factor.digest not in place:
                place[factor.digest] = size + np.arange(factor.size).reshape(factor.shape)
                pool.append(ravel(factor))
                size += factor.size
            table[i] = place[factor.digest]
        tables.append(table.reshape(width, -1))
    joined, rows = concatenate(pool), np.concatenate(tables, axis=1)
    factors = [apply("where", row >= 0, gather(joined, row.clip(0)), 1.0) for row in rows]
    return apply("multiply", *factors)


def _masked_index(factor: Expression, layout: Layout) -> Array | None:
    """The index of a pick, with -1 for the bins in which the factor is fixed at 1."""
    if factor.op != "where":
        return layout.index_of(factor)
    mask, picked, otherwise = factor.children
    index = layout.index_of(picked)
    if index is None or mask.op != "constant" or otherwise.op != "constant":
        return None
    return np.where(np.asarray(mask), index, -1) if (np.asarray(otherwise) == 1).all() else None
