"""Numeric priors of one family, joined into one that has arrays for arguments."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesinf.compiler.layout import Layout
from bayesinf.spec.arrays import Array
from bayesinf.spec.distributions.base import Distribution, is_open
from bayesinf.spec.distributions.flat import Flat, Uniform
from bayesinf.spec.distributions.truncated import Truncated
from bayesinf.spec.expressions.expression import Constant
from bayesinf.spec.parameter import Parameter


class JoinedPrior(NamedTuple):
    """Some parameters, their common prior, and their positions in the shape that it has."""

    members: list[Parameter]
    prior: Distribution
    positions: Array


def joined_priors(layout: Layout) -> list[JoinedPrior]:
    """Each group comes after those that its prior depends on."""
    families: dict[Any, list[Parameter]] = defaultdict(list)
    for name, parameter in layout.parameters.items():
        prior = parameter.prior
        if isinstance(prior, Truncated | Flat | Uniform) and prior.is_numeric and prior.can_join:
            families[type(prior), is_open(prior.lower), is_open(prior.upper)].append(parameter)
        else:
            families[name].append(parameter)
    groups = []
    for members in families.values():
        positions = [layout.positions[member.name] for member in members]
        if len(members) == 1:
            groups.append(JoinedPrior(members, members[0].prior, positions[0]))
        else:
            groups.append(JoinedPrior(members, _joined(members), np.concatenate(positions, None)))
    return groups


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
