"""A fixed matrix times a vector, as a PyTensor operation. Only the compiler ever loads this.

PyTensor's own product reaches BLAS through Python, which costs two seconds to compile and one
in every later process. With the transpose at hand, a plain loop vectorises just as well.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key


class FixedMatVec(Op):
    __props__ = ()

    def make_node(self, matrix: Any, transposed: Any, vector: Any) -> Any:
        result = pt.tensor(dtype="float64", shape=matrix.type.shape[:1])
        return Apply(self, [matrix, transposed, vector], [result])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = inputs[0] @ inputs[2]

    def infer_shape(self, *arguments: Any) -> Any:
        return [arguments[-1][0][:1]]

    def connection_pattern(self, node: Any) -> Any:
        return [[False], [False], [True]]

    def pullback(self, inputs: Any, outputs: Any, gradients: Any) -> Any:
        matrix, transposed, _ = inputs
        return [DisconnectedType()(), DisconnectedType()(), self(transposed, matrix, gradients[0])]


@register_funcify_default_op_cache_key(FixedMatVec)
def _compiled(op: Any, node: Any, **options: Any) -> Any:
    def product(matrix: Any, transposed: Any, vector: Any) -> Any:
        result = np.empty(transposed.shape[1])
        # The inner loop runs along the longer side, since a short one is not vectorised.
        if len(result) < len(vector):
            for i in range(len(result)):
                total = 0.0
                for j in range(len(vector)):
                    total += matrix[i, j] * vector[j]
                result[i] = total
            return result
        for i in range(len(result)):
            result[i] = 0.0
        for j in range(len(vector)):
            weight = vector[j]
            for i in range(len(result)):
                result[i] += transposed[j, i] * weight
        return result

    return numba_njit(product)


fixed_matvec = FixedMatVec()
