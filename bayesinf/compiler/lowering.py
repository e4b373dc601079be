"""From an expression to a PyTensor graph, by way of a program that holds no numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.expression import Constant, Expression
from bayesinf.spec.expressions.graph import walk
from bayesinf.spec.expressions.operations import OPERATIONS, resolve

# numba builds one function for each operation, and is slow or fails with very many arguments.
_MOST_ARGUMENTS = 24
# These call a library for one number at a time. Each takes about so many nanoseconds with its
# gradient, where any other operation counts as one.
_WORK_OF_A_CALL = {
    **dict.fromkeys("tan arcsin arccos".split(), 8),
    **dict.fromkeys("arcsinh arccosh arctanh gamma gammaln psi i0 i1 j0 j1".split(), 8),
    **dict.fromkeys("power cbrt erfinv erfcinv betaln".split(), 25),
    **dict.fromkeys("gammainc gammaincc betainc".split(), 120),
    **dict.fromkeys("jv iv ive kve".split(), 600),
}


class Step(NamedTuple):
    op: str
    children: tuple[int, ...]
    static: tuple[Any, ...]
    broadcasts: tuple[bool, ...]


@dataclass(frozen=True)
class Program:
    """Some expressions, split into their structure and their numbers.

    Attributes:
        steps: The nodes, children first. They give ranks and the axes of length 1, but no other
            lengths, names or numbers, so equal steps can share compiled code.
        roots: The step that gives each of the expressions.
        numbers: The value of each "constant" step, in order.
        work: The cost of one evaluation: the numbers that it computes, the dear ones weighted.
    """

    steps: tuple[Step, ...]
    roots: tuple[int, ...]
    numbers: tuple[Array, ...]
    work: int

    @classmethod
    def of(cls, roots: Sequence[Expression]) -> "Program":
        steps: list[Step] = []
        numbers: list[Array] = []
        place: dict[bytes, int] = {}

        def emit(node: Expression, children: Sequence[int] = ()) -> int:
            if isinstance(node, Constant):
                numbers.append(node.value)
            broadcasts = tuple(length == 1 for length in node.shape)
            steps.append(Step(node.op, tuple(children), node.static, broadcasts))
            return len(steps) - 1

        work = 0
        for node in walk(*roots):
            # Each use of a constant is its own input: two that are equal today may not be later.
            if not isinstance(node, Constant):
                children = [
                    place[c.digest] if c.digest in place else emit(c) for c in node.children
                ]
                place[node.digest] = emit(node, children)
                work += _work(node)
        last = tuple(place[root.digest] if root.digest in place else emit(root) for root in roots)
        return cls(tuple(steps), last, tuple(numbers), work)


def _work(node: Expression) -> int:
    if node.op.endswith("matvec"):
        return node.children[0].size // 8
    return node.size * _WORK_OF_A_CALL.get(node.op, 1)


def lower(program: Program, named: dict[str, Any], numbers: Sequence[Any]) -> list[Any]:
    """The PyTensor graph of each root, with these tensors for placeholders and constants."""
    import pytensor.tensor as pt

    supply = iter(numbers)
    tensors: list[Any] = []
    for step in program.steps:
        children = [tensors[i] for i in step.children]
        if step.op == "constant":
            tensor = next(supply)
        elif step.op == "placeholder":
            tensor = named[step.static[0]]
        else:
            while len(children) > _MOST_ARGUMENTS:
                children[:_MOST_ARGUMENTS] = [_call(pt, step, children[:_MOST_ARGUMENTS])]
            tensor = _call(pt, step, children)
        lost = [i for i, one in enumerate(step.broadcasts) if one and tensor.type.shape[i] != 1]
        tensors.append(pt.specify_broadcastable(tensor, *lost) if lost else tensor)
    return [tensors[root] for root in program.roots]


def _call(pt: Any, step: Step, children: list[Any]) -> Any:
    form = OPERATIONS[step.op].tensor
    if isinstance(form, str):
        return resolve(form)(*children, *step.static)
    assert form is not None, f"{step.op} should have been expanded"
    return form(pt, *children, *step.static)
