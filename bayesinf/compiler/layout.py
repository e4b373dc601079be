"""Where each parameter sits in the one flat vector that the sampler moves."""

from collections.abc import Iterable, Mapping
from itertools import accumulate

import numpy as np

from bayesinf.spec.arrays import Array, locate
from bayesinf.spec.expressions.expression import Constant, Expression, compute, placeholder
from bayesinf.spec.expressions.graph import transform
from bayesinf.spec.expressions.shaping import gather
from bayesinf.spec.parameter import Parameter

_MOVES = ("take", "expand", "flatten", "concatenate")


class Layout:
    """Parameters, end to end in a vector.

    A pick is `vector[index]`. Once parameters are picks, a graph no longer tells them apart, so
    many can be handled as one and their number is no part of its structure.
    """

    def __init__(self, parameters: Iterable[Parameter]) -> None:
        self.parameters = {parameter.name: parameter for parameter in parameters}
        starts = [0, *accumulate(p.size for p in self.parameters.values())]
        self.size = starts[-1]
        self.positions = {
            name: start + np.arange(parameter.size).reshape(parameter.shape)
            for (name, parameter), start in zip(self.parameters.items(), starts, strict=False)
        }
        self.vector = placeholder("", (self.size,))

    def pick(self, index: Array) -> Expression:
        return gather(self.vector, index)

    def index_of(self, node: Expression) -> Array | None:
        """The index of a pick, and None for any other node."""
        is_pick = node.op == "take" and node.children[0].digest == self.vector.digest
        return np.asarray(node.children[1]) if is_pick else None

    def as_picks(self, roots: list[Expression]) -> list[Expression]:
        def rule(node: Expression) -> Expression:
            if isinstance(node, Parameter):
                return self.pick(self.positions[node.name])
            if node.op in _MOVES:
                moved = node.children[:1] if node.op == "take" else node.children
                indices = [self.index_of(child) for child in moved]
                tables = [
                    np.asarray(c) for c in node.children[len(moved) :] if isinstance(c, Constant)
                ]
                if all(index is not None for index in indices):
                    arrays = [np.asarray(index)[None] for index in (*indices, *tables)]
                    return self.pick(compute(node.op, arrays, node.static)[0])
            return node

        return transform(roots, rule)

    def split(self, points: Array) -> dict[str, Array]:
        """Rows of the vector, as each parameter's draws."""
        return {
            name: points[:, index.flat[0] : index.flat[-1] + 1].reshape(len(points), *index.shape)
            for name, index in self.positions.items()
        }

    def join(self, values: Mapping[str, Array]) -> Array:
        """One value for each position, from what each parameter has."""
        parts = [np.broadcast_to(values[k], p.shape).ravel() for k, p in self.parameters.items()]
        return np.concatenate([np.zeros(0), *parts])

    def owner(self, position: int) -> tuple[Parameter, str]:
        """The parameter at a position, and words that point at its element."""
        name = next(name for name, index in self.positions.items() if index.flat[-1] >= position)
        index = self.positions[name]
        return self.parameters[name], f"{name!r}{locate(position - index.flat[0], index.shape)}"
