"""An integral that depends on one column, at very many events for the cost of a few."""

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.columns import at_each, columns_in
from bayesinf.spec.expressions.expression import Expression, apply
from bayesinf.spec.expressions.graph import outside
from bayesinf.spec.expressions.shaping import gather, total

#: The panels of the first rule, of the finer one, and of the one that checks them; and the
#: Chebyshev nodes in each panel.
_PANELS, _NODES = (3, 20, 30), 10
#: For fewer events than this, each may as well have its own integral.
FEWEST = _NODES * sum(_PANELS)


def integrals_of_one_column(root: Expression) -> list[tuple[Expression, str]]:
    """The integrals, or sums of their parts, that depend on just one column; and that column."""
    found = []
    for node in outside(root):
        inner = node.children[0] if node.op == "sum" else node
        if inner.op == "integral" and not node.shape and len(columns := columns_in(node)) == 1:
            found.append((node, columns[0]))
    return found


def interpolated(integral: Expression, column: str, values: Array) -> Expression:
    """Its value at each event. The rules form a ladder, which a fit checks like any integral."""
    distinct, places = np.unique(values, return_inverse=True)
    if len(distinct) <= _NODES * _PANELS[1]:
        return gather(at_each(integral, {column: distinct}), places)
    # A resolution is a scale, on whose logarithm all depends smoothly however small it gets.
    forth, back = (np.log, np.exp) if distinct[0] > 0 else (np.asarray, np.asarray)
    lower, upper = forth(distinct[[0, -1]])
    nodes, rules = chebpts1(_NODES), []
    for count in _PANELS:
        step = (upper - lower) / count
        place = (forth(values) - lower) / step
        panel = np.clip(place.astype(int), 0, count - 1)
        basis = chebvander(2 * (place - panel) - 1, _NODES - 1)
        weights = basis @ np.linalg.inv(chebvander(nodes, _NODES - 1))
        grid = lower + step * np.add.outer(np.arange(count), (nodes + 1) / 2)
        known = at_each(integral, {column: back(grid.ravel())})
        rules.append(
            total(weights * gather(known, panel[:, None] * _NODES + np.arange(_NODES)), -1)
        )
    return apply("integral", *rules)
