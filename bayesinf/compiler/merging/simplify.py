"""From expressions of parameters to compact ones of a flat vector, ready to be lowered."""

from collections.abc import Sequence

from bayesinf.compiler.layout import Layout
from bayesinf.compiler.merging.stacking import Stacker
from bayesinf.compiler.merging.systematics import merge_systematics
from bayesinf.spec.expressions.expression import Constant, Expression, apply
from bayesinf.spec.expressions.graph import postorder, transform
from bayesinf.spec.expressions.operations import OPERATIONS


def simplify(roots: Sequence[Expression], layout: Layout) -> list[Expression]:
    """Merge what is alike, and leave only operations that PyTensor has."""
    merged = transform(layout.as_picks(list(roots)), lambda node: merge_systematics(node, layout))
    for rule in Stacker(layout), _expand, _guard_branches:
        merged = transform(merged, rule)
    return merged


def _expand(node: Expression) -> Expression:
    if node.op == "matvec" and node.ndim == 1 and isinstance(matrix := node.children[0], Constant):
        return apply("fixed_matvec", matrix, Constant(matrix.value.T), node.children[1])
    operation = OPERATIONS.get(node.op)
    if operation is None or operation.tensor is not None:
        return node
    return operation.compute(*node.children)


def _guard_branches(node: Expression) -> Expression:
    """Keep a NaN in the branch that `where` does not select out of the gradient.

    The gradient of np.where(x > m, np.sqrt(x - m), 0) would hold 0 * NaN. So the gradient of all
    that enters a branch is cut, point by point, wherever the other branch is selected.
    """
    if node.op != "where":
        return node
    condition, *branches = node.children

    def is_inner(item: Expression) -> bool:
        return bool(item.children) and OPERATIONS[item.op].elementwise and item.shape == node.shape

    for i, is_open_ in enumerate((condition, condition == 0)):
        cone = postorder(
            [branches[i]], lambda n: n.children if is_inner(n) else (), lambda n: n.digest
        )
        if any(is_inner(item) and OPERATIONS[item.op].singular for item in cone):
            done: dict[bytes, Expression] = {}
            for item in cone:
                if is_inner(item):
                    done[item.digest] = item.rebuild([done[c.digest] for c in item.children])
                else:
                    still = isinstance(item, Constant)
                    done[item.digest] = item if still else apply("gate", is_open_, item)
            branches[i] = done[branches[i].digest]
    return apply("where", condition, *branches)
