"""From a model to one compact expression of a flat vector, ready to be lowered."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesinf.compiler.layout import Layout
from bayesinf.compiler.normal_block import normal_expansion, whiten
from bayesinf.compiler.stacking import Stacker
from bayesinf.compiler.systematics import merge_systematics
from bayesinf.compiler.templates import join_expectations
from bayesinf.spec.arrays import Array
from bayesinf.spec.distributions.base import Distribution, Truncated, is_open
from bayesinf.spec.distributions.flat import Flat, Uniform
from bayesinf.spec.expressions.expression import Constant, Expression, apply
from bayesinf.spec.expressions.graph import postorder, transform, walk
from bayesinf.spec.expressions.operations import OPERATIONS
from bayesinf.spec.expressions.quadrature import at_level
from bayesinf.spec.expressions.shaping import total
from bayesinf.spec.model import Model
from bayesinf.spec.observations.base import Observation
from bayesinf.spec.observations.counting import Counts
from bayesinf.spec.parameter import Parameter
from bayesinf.spec.systematics import NORMALISATIONS, OFFSETS

# With more channels and systematics than this, joining all counts gives the smaller graph.
_JOIN_ABOVE = 4
_COMPRESS_ABOVE = 500


def merged_density(model: Model, layout: Layout, level: int = 0) -> Expression:
    """Log prior plus log likelihood of a vector that lies within the priors' bounds."""
    priors = [prior.log_density(layout.pick(index)) for prior, index in joined_priors(layout)]
    terms = layout.as_picks(transform([*priors, *_likelihoods(model, layout)], at_level(level)))
    return simplify(apply("add", *(total(term) for term in terms)), layout)


def simplify(root: Expression, layout: Layout) -> Expression:
    """Merge what is alike, and leave only operations that PyTensor has."""
    (root,) = transform([root], lambda node: merge_systematics(node, layout))
    (root,) = transform([root], Stacker(layout))
    (root,) = transform([root], _expand)
    return transform([root], _guard_branches)[0]


def joined_priors(layout: Layout) -> list[tuple[Distribution, Array]]:
    """The priors and their positions, with numeric ones of one family joined into one."""
    families: dict[Any, list[Parameter]] = defaultdict(list)
    for name, parameter in layout.parameters.items():
        prior = parameter.prior
        if isinstance(prior, Truncated | Flat | Uniform) and prior.is_numeric and prior.can_join:
            families[type(prior), is_open(prior.lower), is_open(prior.upper)].append(parameter)
        else:
            families[name].append(parameter)
    return [
        (_joined(members), np.concatenate([layout.positions[m.name].ravel() for m in members]))
        if len(members) > 1
        else (members[0].prior, layout.positions[members[0].name])
        for members in families.values()
    ]


def _joined(members: Sequence[Parameter]) -> Distribution:
    sizes = [member.size for member in members]

    def joined(arguments: Sequence[Any]) -> Constant:
        if not any(argument.shape for argument in arguments):
            return Constant(np.repeat([argument.value for argument in arguments], sizes))
        pairs = zip(arguments, members, strict=True)
        return Constant(
            np.concatenate([np.broadcast_to(a.value, m.shape).ravel() for a, m in pairs])
        )

    columns = zip(*(member.prior.expressions for member in members), strict=True)
    return members[0].prior.map(lambda _: joined(next(columns)))


def _likelihoods(model: Model, layout: Layout) -> list[Expression]:
    observations = list(model.observations.values())
    channels = [o for o in observations if isinstance(o, Counts)]
    nodes = walk(*(channel.expected for channel in channels))
    if len(channels) + sum(n.op in (*OFFSETS, *NORMALISATIONS) for n in nodes) <= _JOIN_ABOVE:
        return [_term(observation) for observation in observations]
    expected = join_expectations(
        layout.as_picks([channel.expected for channel in channels]),
        [np.broadcast_shapes(c.observed.shape, c.expected.shape) for c in channels],
        layout,
    )
    observed = Constant(np.concatenate([channel.observed.ravel() for channel in channels]))
    others = [_term(o) for o in observations if not isinstance(o, Counts)]
    return [Counts.log_poisson(observed, expected), *others]


def _term(observation: Observation) -> Expression:
    """Many points with normal errors reduce to a few numbers, if their expectation is linear."""
    expansion = normal_expansion(observation) if observation.data.size > _COMPRESS_ABOVE else None
    if expansion is None or expansion.rest or 2 * len(expansion.terms) > observation.data.size:
        return observation.pointwise
    return whiten([observation], [expansion]).log_likelihood()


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
