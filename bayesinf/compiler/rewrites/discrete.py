"""Summing out discrete parameters."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from bayesinf.compiler.rewrites.base import Removed, Rewritten, Values, choose, fresh_name
from bayesinf.errors import SpecError
from bayesinf.spec.distributions.discrete import Discrete
from bayesinf.spec.distributions.flat import Flat
from bayesinf.spec.expressions.expression import Constant, Expression, apply
from bayesinf.spec.expressions.graph import is_pointwise, names, vectorise
from bayesinf.spec.expressions.shaping import logsumexp, reduction, total
from bayesinf.spec.model import Model
from bayesinf.spec.observations.base import Likelihood
from bayesinf.spec.parameter import Parameter

MOST_COMBINATIONS = 10_000


def sum_discrete(model: Model, maximise: bool = False) -> Rewritten:
    """Sum over the discrete parameters jointly, and over vectors element by element if possible.

    With `maximise`, take the best combination instead, and leave their probabilities out.
    """
    discrete = [name for name, p in model.parameters.items() if isinstance(p.prior, Discrete)]
    if not discrete:
        return model, []

    def depends(*roots: Expression) -> bool:
        return not names(*roots).keys().isdisjoint(discrete)

    # A prior that depends on a discrete parameter has to go inside the sum.
    inner = {
        name: parameter.prior
        for name, parameter in model.parameters.items()
        if name not in discrete and depends(*parameter.needs)
    }
    moved = [
        Likelihood(fresh_name(model, f"{name}.prior"), prior.log_density(model.parameters[name]))
        for name, prior in inner.items()
    ]
    model = model.with_observations([*model.observations.values(), *moved])
    model = model.with_priors({name: Flat(*prior.support) for name, prior in inner.items()})
    parameters = [model.parameters[name] for name in discrete]
    touched = {k: o.pointwise for k, o in model.observations.items() if depends(*o.expressions)}
    terms = list(touched.values())
    terms += [0 * p if maximise else p.prior.log_density(p) for p in parameters]
    combine = reduction("max") if maximise else logsumexp

    removed, copies = [], 1
    vectors = [p for p in parameters if _is_separable(p, terms)]
    for shape in dict.fromkeys(p.shape for p in vectors):
        group = [p for p in vectors if p.shape == shape]
        own = [not names(term).keys().isdisjoint(p.name for p in group) for term in terms]
        each = apply("add", *(term for term, mine in zip(terms, own, strict=True) if mine))
        table, step = _tabulate(each, group, pointwise=True)
        terms = [term for term, mine in zip(terms, own, strict=True) if not mine]
        terms.append(combine(table, 0))
        removed.append(step)
        copies = max(copies, len(table))
    summed = apply("add", *map(total, terms))
    if joint := [p for p in parameters if not any(p is vector for vector in vectors)]:
        table, step = _tabulate(summed, joint, pointwise=False, copies=copies)
        summed = combine(table, 0)
        removed.append(step)
    rest = [o for name, o in model.observations.items() if name not in touched]
    return model.with_observations([*rest, Likelihood(next(iter(touched)), summed)]), removed


def _is_separable(parameter: Parameter, terms: Sequence[Expression]) -> bool:
    return parameter.ndim == 1 and all(
        term.shape == parameter.shape and is_pointwise(term, parameter.name)
        for term in terms
        if parameter.name in names(term)
    )


def _tabulate(
    density: Expression, parameters: Sequence[Any], pointwise: bool, copies: int = 1
) -> tuple[Expression, Removed]:
    """The density at every combination, along a new first axis, and the way back."""
    slots = [1 if pointwise else p.size for p in parameters]
    lengths = [
        len(p.prior.values) for p, n in zip(parameters, slots, strict=True) for _ in range(n)
    ]
    if np.log(lengths).sum() > 40 or prod(lengths) * copies > MOST_COMBINATIONS:
        raise SpecError(
            f"the discrete parameters {', '.join(repr(p.name) for p in parameters)} have over "
            f"{MOST_COMBINATIONS} combinations. A vector can be of any length only if each of its "
            "elements touches one independent point; otherwise use a continuous prior"
        )
    digits = np.array(np.unravel_index(np.arange(prod(lengths)), lengths)).T
    codes = dict(
        zip((p.name for p in parameters), np.split(digits, np.cumsum(slots)[:-1], 1), strict=True)
    )
    grids = {
        p.name: np.broadcast_to(p.prior.values[codes[p.name]], (len(digits), p.size)).reshape(
            -1, *p.shape
        )
        for p in parameters
    }
    table = vectorise(density, {name: Constant(grid) for name, grid in grids.items()})

    def draw(values: Values, count: int, rng: np.random.Generator) -> Values:
        chosen = choose(table, values, count, rng)
        return {
            name: grid[chosen, 0] if pointwise else grid[chosen] for name, grid in grids.items()
        }

    shares: Any = np.exp(table - logsumexp(table, 0))
    conditionals = {}
    for p in parameters:
        if len(parameters) == 1 and slots == [1]:
            conditionals[p.name] = shares
        elif len(p.prior.values) * codes[p.name].size * shares.size // len(digits) < 1e7:
            holds = codes[p.name] == np.arange(len(p.prior.values))[:, None, None]
            conditionals[p.name] = total(holds * (shares if pointwise else shares[:, None]), 1)
    return table, Removed(tuple(grids), draw, conditionals=conditionals)
