"""An outside function as a PyTensor operation. Only the compiler ever loads this."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Constant, Op, ancestors
from pytensor.tensor.sharedvar import TensorSharedVariable

from bayesinf.spec.expressions import functions
from bayesinf.spec.expressions.functions import Function


class External(Op):
    """`varies` tells which arguments depend on parameters, and so have a gradient."""

    __props__ = ("function", "ranks", "lengths", "varies")

    def __init__(self, function: Function, ranks: Any, lengths: Any, varies: Any) -> None:
        self.function, self.ranks, self.lengths, self.varies = function, ranks, lengths, varies

    def make_node(self, *inputs: Any) -> Any:
        loops = max(each.ndim - rank for each, rank in zip(inputs, self.ranks, strict=True))
        result = pt.tensor(dtype="float64", shape=[None] * (loops + len(self.lengths)))
        return Apply(self, list(inputs), [result])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = functions.called(*inputs, self.function, self.ranks, self.lengths)

    def connection_pattern(self, node: Any) -> Any:
        return [[varies] for varies in self.varies]

    def pullback(self, inputs: Any, outputs: Any, gradients: Any) -> Any:
        found = iter(Pullback(self)(*inputs, gradients[0], return_list=True))
        return [next(found) if varies else DisconnectedType()() for varies in self.varies]


class Pullback(Op):
    """The gradient by each argument that varies, from that by the value."""

    __props__ = ("of",)

    def __init__(self, of: External) -> None:
        self.of, self.wanted = of, np.flatnonzero(of.varies).tolist()

    def make_node(self, *inputs: Any) -> Any:
        return Apply(self, list(inputs), [inputs[i].type() for i in self.wanted])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        (*arrays, gradient), ranks = inputs, self.of.ranks
        loops, calls = functions.each_call(arrays, ranks)
        shape = gradient.shape[len(loops) :]
        # Where an argument was broadcast, its gradient is summed.
        places = functions.each_call([np.arange(a.size).reshape(a.shape) for a in arrays], ranks)[1]
        sums = [np.zeros(arrays[i].size) for i in self.wanted]
        for call, place, row in zip(calls, places, gradient.reshape(len(calls), -1), strict=True):
            if row.any():
                jacobians = self.of.function.jacobians(call, shape, self.wanted)
                for total, i, jacobian in zip(sums, self.wanted, jacobians, strict=True):
                    total[place[i].ravel()] += np.nan_to_num(row @ jacobian, posinf=0, neginf=0)
        for output, total, i in zip(outputs, sums, self.wanted, strict=True):
            output[0] = total.reshape(arrays[i].shape)


def _varies(tensor: Any) -> bool:
    """Whether anything but data and constants goes into it, such as a random variable's state."""
    leaves = (each for each in ancestors([tensor]) if each.owner is None)
    return not all(isinstance(leaf, Constant | TensorSharedVariable) for leaf in leaves)


def external(*arguments: Any) -> Any:
    *tensors, function, ranks, lengths = arguments
    return External(function, ranks, lengths, tuple(map(_varies, tensors)))(*tensors)
