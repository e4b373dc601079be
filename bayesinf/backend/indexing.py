"""Picking from a vector and adding into one, each as a short loop of its own.

PyTensor would fuse them into the loops over points, which could then not be vectorised. The sums
over the sources and the samples of a large likelihood are mostly such loops.

No array is assigned to a slice either. numba takes three seconds to compile that, all of them for
the text of an error.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op, node_rewriter
from pytensor.link.numba.dispatch.basic import (
    numba_funcify_and_cache_key,
    numba_njit,
    register_funcify_default_op_cache_key,
)
from pytensor.tensor.basic import Alloc
from pytensor.tensor.subtensor import (
    AdvancedIncSubtensor,
    AdvancedSubtensor,
    IncSubtensor,
    Subtensor,
)


class Gather(Op):
    """vector[index]."""

    __props__ = ()

    def make_node(self, vector: Any, index: Any) -> Any:
        return Apply(self, [vector, index], [pt.tensor(dtype="float64", shape=index.type.shape)])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = inputs[0][inputs[1]]


class ScatterAdd(Op):
    """A copy of a vector, with each of some values added at its index."""

    __props__ = ()

    def make_node(self, vector: Any, values: Any, index: Any) -> Any:
        return Apply(self, [vector, values, index], [vector.type()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = inputs[0].copy()
        np.add.at(outputs[0][0], inputs[2], inputs[1])


@node_rewriter([AdvancedSubtensor, AdvancedIncSubtensor])
def separate_indexing(graph: Any, node: Any) -> Any:
    *vectors, index = node.inputs
    if node.op.idx_list != (0,) or "int" not in index.dtype or index.ndim != 1:
        return None
    if any(vector.ndim != 1 or vector.dtype != "float64" for vector in vectors):
        return None
    if isinstance(node.op, AdvancedSubtensor):
        return [Gather()(*node.inputs)]
    is_sum = not (node.op.set_instead_of_inc or node.op.ignore_duplicates)
    has_all_values = vectors[1].broadcastable == index.broadcastable
    return [ScatterAdd()(*node.inputs)] if is_sum and has_all_values else None


@register_funcify_default_op_cache_key(Gather)
def _compiled_gather(op: Any, node: Any, **options: Any) -> Any:
    def gather(vector: Any, index: Any) -> Any:
        result = np.empty(len(index))
        for i in range(len(index)):
            result[i] = vector[index[i]]
        return result

    return numba_njit(gather)


@register_funcify_default_op_cache_key(ScatterAdd)
def _compiled_scatter_add(op: Any, node: Any, **options: Any) -> Any:
    def scatter_add(vector: Any, values: Any, index: Any) -> Any:
        result = np.empty(len(vector))
        for i in range(len(vector)):
            result[i] = vector[i]
        # A run of one index is summed apart, or each addition would wait for memory.
        place, total = 0, 0.0
        for i in range(len(index)):
            if index[i] != place:
                result[place] += total
                place, total = index[i], 0.0
            total += values[i]
        if len(index):
            result[place] += total
        return result

    return numba_njit(scatter_add)


@node_rewriter([Alloc])
def fill_with_number(graph: Any, node: Any) -> Any:
    """PyTensor assigns a value that has no axes as an array, and one that has them as a number."""
    value, *lengths = node.inputs
    return None if value.ndim else [Alloc()(pt.shape_padleft(value, len(lengths)), *lengths)]


def writing_to_slice(node: Any) -> Any:
    """A loop for a node that writes an array into a slice of its shape; None for any other node."""
    if not isinstance(op := node.op, IncSubtensor):
        return None
    whole, values, *ends = node.inputs
    part = Subtensor(op.idx_list)(whole, *ends)
    if not values.ndim or values.broadcastable != part.broadcastable:
        return None
    view = numba_funcify_and_cache_key(part.owner.op, node=part.owner)[0]
    is_in_place, replaces = op.inplace, op.set_instead_of_inc

    def write(whole: Any, values: Any, *ends: Any) -> Any:
        result = whole if is_in_place else whole.copy()
        part = view(result, *ends)
        for i in np.ndindex(part.shape):
            part[i] = values[i] if replaces else part[i] + values[i]
        return result

    return numba_njit(write)
