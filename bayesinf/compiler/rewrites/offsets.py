"""Integrating out normal offsets in a normal likelihood.

With whitened residuals r, shifts S and unit normal pulls, the residuals have the covariance
I + S S'. If S = U diag(s) V', then I - U diag(1 - 1 / sqrt(1 + s**2)) U' whitens them again, and
given them the pulls are normal, with mean V diag(s / (1 + s**2)) U' r.

This is done where the errors and the shifts hold no parameter, so that one decomposition serves
the whole fit. Elsewhere it would cost one for each gradient, and sampling the pulls is faster.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesinf.compiler.merging.linear import Expansion
from bayesinf.compiler.merging.normal_block import Block, normal_expansion, whiten
from bayesinf.compiler.rewrites.base import Removed, Rewritten, Values
from bayesinf.spec.arrays import Array
from bayesinf.spec.correlations import Correlated, is_plain_normal
from bayesinf.spec.expressions.expression import Expression, apply
from bayesinf.spec.expressions.external import functions_in
from bayesinf.spec.expressions.graph import evaluate, names
from bayesinf.spec.model import Model
from bayesinf.spec.observations.base import Likelihood
from bayesinf.spec.parameter import Parameter

# Up to this many parameters, all are sampled, since weighted points then pin down the pulls too.
_FEW = 5


def integrate_offsets(model: Model) -> Rewritten:
    pulls = {node.children[0].digest for node in model.nodes if node.op == "offset"}
    if not pulls or sum(p.size for p in model.parameters.values()) <= _FEW:
        return model, []
    # Beside an outside function they are sampled, since drawing them again would take calls.
    traced = {
        name: o
        for name, o in model.observations.items()
        if not (model.functions and functions_in(*o.expressions))
    }
    found = {name: normal_expansion(o) for name, o in traced.items()}
    expansions = {name: expansion for name, expansion in found.items() if expansion is not None}
    if not (sources := _integrable(model, expansions, pulls)):
        return model, []
    digests = {source.digest for source in sources}
    touched = {k: e for k, e in expansions.items() if not digests.isdisjoint(e.terms)}
    block = whiten([model.observations[name] for name in touched], list(touched.values()))
    place = {coefficient.digest: i for i, coefficient in enumerate(block.coefficients)}
    others = [i for digest, i in place.items() if digest not in digests]
    mean, root = _prior(model, sources)
    shifts = block.matrix[:, [place[source.digest] for source in sources]]
    block = Block(
        block.data - shifts @ mean,
        block.matrix[:, others],
        [block.coefficients[i] for i in others],
        block.rest,
        block.log_scale,
    )
    left, sizes, right = np.linalg.svd(shifts @ root, full_matrices=False)
    likelihood = Likelihood(next(iter(touched)), _rewhitened(block, left, sizes).log_likelihood())
    rest = [o for name, o in model.observations.items() if name not in touched]
    gain = (left * (sizes / (1 + sizes**2))).T
    centre = _mapped(block, lambda a: gain @ a, 0.0).residuals

    def draw(values: Values, count: int, rng: np.random.Generator) -> Values:
        noise = rng.standard_normal((count, root.shape[1]))
        along = evaluate(centre, values) - (noise @ right.T) * (1 - (1 + sizes**2) ** -0.5)
        drawn = mean + (noise + along @ right) @ root.T
        return {source.name: column for source, column in zip(sources, drawn.T, strict=True)}

    removed = Removed(tuple(source.name for source in sources), draw)
    return model.with_observations([*rest, likelihood]), [removed]


def _integrable(
    model: Model, expansions: dict[str, Expansion], pulls: set[bytes]
) -> list[Parameter]:
    """The pulls that only ever multiply fixed shifts, and are correlated with no other kind."""
    elsewhere: list[Expression] = [e for p in model.parameters.values() for e in p.needs]
    for name, observation in model.observations.items():
        if name in expansions:
            terms = expansions[name].terms
            elsewhere += [term[0] for key, term in terms.items() if key not in pulls]
            elsewhere += expansions[name].rest
        else:
            elsewhere += observation.expressions
    taken = set(names(*elsewhere))
    free = {
        name: p
        for name, p in model.parameters.items()
        if p.digest in pulls and name not in taken and is_plain_normal(p) and p.prior.is_numeric
    }
    if not free.keys() >= set(model.correlated.names):
        free = {name: p for name, p in free.items() if name not in model.correlated.names}
    return list(free.values())


def _prior(model: Model, sources: list[Parameter]) -> tuple[Array, Array]:
    """The mean of the pulls, and the matrix that makes them from independent unit normals."""
    order = {source.name: i for i, source in enumerate(sources)}
    joint: Correlated = model.correlated
    linked = [order[name] for name in joint.names if name in order]
    root = np.delete(np.eye(len(sources)), linked, axis=1)
    if linked:
        together = np.zeros((len(sources), joint.root.shape[1]))
        together[linked] = joint.root
        root = np.hstack([root, together])
    mean, sigma = np.array(
        [[float(s.prior.arguments[key]) for key in ("mean", "sigma")] for s in sources]
    ).T
    return mean, sigma[:, None] * root


def _mapped(block: Block, linear_map: Callable[[Any], Any], log_scale: float) -> Block:
    rest = None if block.rest is None else linear_map(block.rest)
    return Block(
        linear_map(block.data), linear_map(block.matrix), block.coefficients, rest, log_scale
    )


def _rewhitened(block: Block, left: Array, sizes: Array) -> Block:
    shrink = left * (1 - (1 + sizes**2) ** -0.5)

    def whitening(a: Array | Expression) -> Array | Expression:
        # The low-rank form takes two products with `left`, and the full one a square matrix.
        if isinstance(a, Expression) and len(left) <= 2 * len(sizes):
            return apply("matvec", np.eye(len(left)) - shrink @ left.T, a)
        return a - shrink @ (left.T @ a)

    return _mapped(block, whitening, block.log_scale - 0.5 * np.log1p(sizes**2).sum())
