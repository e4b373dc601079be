"""Which parameters may be hard, as far as the graph can tell.

A parameter is easy if the expectation is linear in it, or if it is a source, and if its prior and
its likelihood each have one peak: given the others, its posterior then has one peak too. Anything
that is not shown to be easy counts as nonlinear, which only costs the search some time.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bayesinf.spec.distributions import continuous, flat, vectors
from bayesinf.spec.error_models import Covariance, Sigmas
from bayesinf.spec.expressions.expression import Constant, Expression
from bayesinf.spec.expressions.graph import names, postorder, walk
from bayesinf.spec.model import Model
from bayesinf.spec.observations.base import Likelihood
from bayesinf.spec.observations.categories import Categories
from bayesinf.spec.observations.counts import Counts
from bayesinf.spec.observations.curve import Curve
from bayesinf.spec.observations.events import Events
from bayesinf.spec.observations.measurements import Measurements
from bayesinf.spec.observations.trials import Trials
from bayesinf.spec.parameter import Parameter
from bayesinf.spec.systematics import NORMALISATIONS, OFFSETS

_MOVES = {"take", "expand", "flatten", "concatenate", "spread"}
_LINEAR = {"add", "negative", "sum", "cumsum", "segment_sum", *_MOVES}
_PRODUCTS = {"multiply", "matvec", "convolve", *OFFSETS}
_ONE_PEAK = {
    *(flat.Flat, flat.Uniform, vectors.MultivariateNormal, continuous.Normal, continuous.Beta),
    *(continuous.Gamma, continuous.Sideband, continuous.Exponential, continuous.LogNormal),
}
_HEAVY_TAILED = {continuous.StudentT, continuous.Cauchy}
# A factor whose prior is narrower than this, relative to its value, is as harmless as a source.
_NARROW = 0.5
# A wall across more parameters than this changes the width of each but little.
_FEW = 3


class Hardness(NamedTuple):
    """Names of parameters.

    Attributes:
        nonlinear: Those that may be hard.
        doubtful: Those that are easy but for a second peak along their own axis, which a heavy
            tail of the prior or a source that moves one way on both sides can give.
        amplitudes: Those whose widths change with the nonlinear ones, as by multiplying them.
    """

    nonlinear: set[str]
    doubtful: set[str]
    amplitudes: set[str]


def hardness(model: Model) -> Hardness:
    """Discrete parameters count as given."""
    found, linear, other = Hardness(set(), set(), set()), list[Expression](), list[Expression]()
    for observation in model.observations.values():
        if type(observation) is Counts and (factors := observation.process_factors):
            # Whatever else moves the templates of a datacard is a source, which may be two-sided.
            linear += factors
            found.doubtful.update(observation.interpolated)
            continue
        if isinstance(observation, Likelihood):
            found.amplitudes.update(_at_walls(observation))
        for expression, is_concave in _arguments(observation):
            (linear if is_concave else other).append(expression)
    for name, parameter in model.parameters.items():
        prior: Any = parameter.prior
        if type(prior) in _HEAVY_TAILED:
            found.doubtful.add(name)
        elif type(prior) not in _ONE_PEAK:
            found.nonlinear.add(name)
        is_normal = type(prior) is continuous.Normal
        for argument in prior.expressions:
            (linear if is_normal and argument is prior.mean else other).append(argument)
    _follow(linear, other, found)
    return found


def _at_walls(likelihood: Likelihood) -> list[str]:
    """The few parameters of its smooth walls. They are narrow against one, and wide elsewhere."""
    held = names(*(node for node in walk(*likelihood.expressions) if node.op == "log_ndtr"))
    return list(held) if sum(node.size for node in held.values()) <= _FEW else []


def _arguments(observation: Any) -> Iterator[tuple[Expression, bool]]:
    """What the log likelihood depends on, and whether it is concave in each."""
    kind = type(observation)
    if kind in (Counts, Trials, Categories):
        yield from ((expression, True) for expression in observation.expressions)
    elif kind in (Measurements, Curve) and getattr(observation, "latent", None) is None:
        errors, expected = observation.residual_model
        yield expected, type(errors) in (Sigmas, Covariance)
        yield from ((expression, False) for expression in errors.expressions)
    elif kind is Events:
        yields = {size.digest for size in observation.spectrum.yields if observation.extended}
        shapes = [shape for shape in observation.spectrum.shapes if shape is not None]
        yield from ((e, e.digest in yields) for e in observation.expressions)
        yield from ((e, False) for shape in shapes for e in shape.expressions)
    elif isinstance(observation, Likelihood):
        # What is left of normal points once a rewrite has been at them is a sum of unit normals.
        def terms(node: Expression) -> tuple[Expression, ...]:
            return node.children if node.op in ("add", "sum") else ()

        unwalled = observation.log_density(Constant(observation.data))
        for node in postorder([unwalled], terms, lambda node: node.digest):
            if not terms(node):
                is_concave = node.op in ("normal", "log_ndtr")
                yield node.children[0] if is_concave else node, is_concave
    else:
        yield from ((expression, False) for expression in observation.expressions)


def _follow(linear: list[Expression], other: list[Expression], found: Hardness) -> None:
    """Add the parameters that reach the `linear` roots by anything but a linear operation."""
    # Nodes by digest: those that are linear in some parameter; those among them that stay near
    # one value, and so may multiply another; and those that hold a nonlinear parameter.
    varying: set[bytes] = set()
    harmless: set[bytes] = set()
    given: set[bytes] = set()
    for node in walk(*linear):
        inner = [child for child in node.children if child.digest in varying]
        free = [child for child in inner if child.digest not in harmless]
        if isinstance(node, Parameter):
            if not node.prior.is_discrete:
                varying.add(node.digest)
                harmless.update([node.digest] if _is_narrow(node.prior) else [])
            continue
        if any(child.digest in given for child in node.children):
            given.add(node.digest)
            found.amplitudes.update(
                names(*free) if node.op in (*_PRODUCTS, "divide", "where") else ()
            )
        if not inner:
            continue
        varying.add(node.digest)
        first, op = node.children[0], node.op
        if op in (*NORMALISATIONS, *OFFSETS) and all(child is first for child in inner):
            harmless.update([node.digest] if op in NORMALISATIONS else [])
            found.doubtful.update(names(first) if op.endswith("two_sided") else ())
        elif op == "add":
            # A template with its shifts keeps its sign, as a factor near 1 does.
            is_template = len(inner) < len(node.children) and all(c.op in OFFSETS for c in free)
            harmless.update([node.digest] if is_template or not free else [])
        elif op in _LINEAR or (op == "where" and first.digest not in varying):
            harmless.update([node.digest] if not free and op in (*_MOVES, "where") else [])
        elif (op in _PRODUCTS and len(free) <= 1) or (
            op == "divide" and all(c is first for c in free)
        ):
            harmless.update([node.digest] if not free else [])
        else:
            other.extend(free if op in _PRODUCTS else inner)
            # From here on it counts as given, so an amplitude that multiplies it stays easy.
            varying.discard(node.digest)
            given.add(node.digest)
    found.nonlinear.update(names(*other))


def _is_narrow(prior: Any) -> bool:
    if not all(isinstance(argument, Constant) for argument in prior.expressions):
        return False
    if type(prior) in (continuous.Gamma, continuous.Sideband):
        return bool((prior.shape.value > _NARROW**-2).all())
    if type(prior) is continuous.LogNormal:
        return bool((np.log(prior.factor.value) < _NARROW).all())
    is_normal = type(prior) is continuous.Normal
    return is_normal and bool((prior.sigma.value < _NARROW * np.abs(prior.mean.value)).all())
