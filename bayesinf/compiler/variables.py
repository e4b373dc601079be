"""Which of PyMC's distributions stands for each prior and for each observation.

Alike parameters share one variable, and so do alike observations once there are several. Where
PyMC lacks a distribution, or would round it, the variable is a `CustomDist` of our own density.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesinf.compiler.layout import Layout
from bayesinf.compiler.merging.normal_block import normal_expansion, whiten
from bayesinf.compiler.merging.priors import joined_priors
from bayesinf.compiler.merging.templates import join_expectations
from bayesinf.compiler.plan import Plan
from bayesinf.spec.arrays import Array
from bayesinf.spec.distributions import continuous, flat
from bayesinf.spec.distributions.base import Distribution, is_open
from bayesinf.spec.error_models import ErrorOnError, Sigmas
from bayesinf.spec.expressions.expression import Constant, Expression, apply, placeholder
from bayesinf.spec.expressions.external import functions_in
from bayesinf.spec.expressions.graph import is_zero, transform, walk
from bayesinf.spec.expressions.quadrature import at_level
from bayesinf.spec.expressions.shaping import broadcast_to, concatenate, ravel, total
from bayesinf.spec.observations.base import Likelihood, Observation
from bayesinf.spec.observations.categories import Categories
from bayesinf.spec.observations.counts import Counts
from bayesinf.spec.observations.curve import Curve
from bayesinf.spec.observations.measurements import Measurements
from bayesinf.spec.observations.trials import Trials
from bayesinf.spec.parameter import Parameter
from bayesinf.spec.systematics import NORMALISATIONS, OFFSETS

CUSTOM, POTENTIAL = "CustomDist", "Potential"
#: Stands for the variable itself in the log density of a custom prior.
VALUE = " value"
# PyMC's Poisson, Binomial and Gamma subtract terms of size n ln n. Past this n that leaves noise.
_LARGEST_COUNT = 1e6
# With more channels and systematics than this, joining all counts gives the smaller graph.
_JOIN_COUNTS_ABOVE = 4
# More observations of one family than this are joined, and merging then stacks their terms.
_JOIN_ABOVE = 5
# Normal points are reduced to sufficient statistics once there are more than this.
_COMPRESS_ABOVE = 500

type Family = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class Free:
    """A variable that is sampled.

    Attributes:
        family: The name of its class in PyMC.
        arguments: Those of that class; or for a `CustomDist`, its "logp".
        members: The parameters that it holds.
        prior: Their common prior.
        positions: Where its elements lie in the sampler's vector.
    """

    family: str
    arguments: dict[str, Expression]
    members: list[Parameter]
    prior: Distribution
    positions: Array


@dataclass(frozen=True)
class Observed:
    """A variable that holds data, or a `Potential`.

    Attributes:
        family: The name of its class in PyMC.
        arguments: Those of that class; or else "logp", the log likelihood of the data.
        members: The observations that it holds.
    """

    family: str
    arguments: dict[str, Expression]
    members: list[Observation]

    @property
    def data(self) -> Array:
        parts = [member.data for member in self.members]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, None)


def free_variables(layout: Layout) -> list[Free]:
    found = []
    for members, prior, positions in joined_priors(layout):
        value = placeholder(VALUE, positions.shape)
        family = _prior_family(prior) or (CUSTOM, {"logp": prior.log_density(value)})
        found.append(Free(*family, members, prior, positions))
    return found


def _prior_family(prior: Any) -> Family | None:
    """By exact type, since a user's subclass may have another density."""
    kind = type(prior)
    if kind in (flat.Flat, flat.Uniform):
        if prior.is_proper:
            return "Uniform", {"lower": prior.lower, "upper": prior.upper}
        if is_open(prior.upper) and (is_open(prior.lower) or is_zero(prior.lower)):
            return "Flat" if is_open(prior.lower) else "HalfFlat", {}
    cuts = {k: v for k in ("lower", "upper") if not is_open(v := getattr(prior, k, _OPEN))}
    if kind is continuous.Normal and prior.is_numeric and cuts:
        return "TruncatedNormal", {"mu": prior.mean, "sigma": prior.sigma, **cuts}
    if cuts:
        return None
    if kind in (continuous.Gamma, continuous.Sideband):
        is_huge = isinstance(prior.shape, Constant) and prior.shape.value.max() > _LARGEST_COUNT
        return None if is_huge else ("Gamma", {"alpha": prior.shape, "beta": prior.rate})
    return _PLAIN_PRIORS[kind](prior) if kind in _PLAIN_PRIORS else None


_OPEN = Constant(np.inf)
_PLAIN_PRIORS: dict[type, Any] = {
    continuous.Normal: lambda p: ("Normal", {"mu": p.mean, "sigma": p.sigma}),
    continuous.StudentT: lambda p: ("StudentT", {"nu": p.dof, "mu": p.centre, "sigma": p.scale}),
    continuous.Cauchy: lambda p: ("Cauchy", {"alpha": p.centre, "beta": p.half_width}),
    continuous.Exponential: lambda p: ("Exponential", {"scale": p.mean}),
    continuous.Beta: lambda p: ("Beta", {"alpha": p.a, "beta": p.b}),
    continuous.LogNormal: lambda p: (
        "LogNormal",
        {"mu": np.log(p.median), "sigma": np.log(p.factor)},
    ),
}


def observed_variables(plan: Plan) -> list[Observed]:
    rewritten, plain = plan.model.observations, plan.settled.observations
    # Where a rewrite has integrated something out, a bare likelihood stands for the data.
    replaced = [
        observation
        for name, observation in plain.items()
        if not isinstance(observation, Likelihood)
        and type(rewritten.get(name)) is not type(observation)
    ]
    stand_ins = [rewritten[o.name] for o in replaced if o.name in rewritten]
    others = [o for o in rewritten.values() if not any(o is stand_in for stand_in in stand_ins)]
    found = []
    if stand_ins:
        logp = _summed([stand_in.pointwise for stand_in in stand_ins])
        found.append(Observed(CUSTOM, {"logp": logp}, replaced))
    calls = plan.model.functions
    channels = [o for o in others if type(o) is Counts and not (calls and functions_in(o.expected))]
    nodes = walk(*(channel.expected for channel in channels))
    if len(channels) + sum(n.op in (*OFFSETS, *NORMALISATIONS) for n in nodes) > _JOIN_COUNTS_ABOVE:
        found.append(_joined_counts(channels, plan))
        others = [o for o in others if not any(o is channel for channel in channels)]
    families = defaultdict(list)
    for observation in others:
        variable = Observed(*_observed_family(observation), [observation])
        families[variable.family].append(variable)
    for family, alike in families.items():
        can_join = len(alike) > _JOIN_ABOVE and family != "Multinomial"
        found += [_joined(alike)] if can_join else alike
    return found


def _are_whole(*counts: Array) -> bool:
    return all(c.size and (c % 1 == 0).all() and c.max() <= _LARGEST_COUNT for c in counts)


def _observed_family(observation: Any) -> Family:
    kind, data = type(observation), observation.data
    family: Family | None = None
    if isinstance(observation, Likelihood):
        return POTENTIAL, {"logp": observation.pointwise}
    if functions_in(*observation.expressions):  # PyMC's own densities have no wall at NaN.
        return CUSTOM, {"logp": observation.pointwise}
    if kind is Counts and _are_whole(data):
        family = "Poisson", {"mu": observation.expected}
    elif kind is Trials and observation.stop == "trials" and _are_whole(data, observation.trials):
        family = "Binomial", {"n": Constant(observation.trials), "p": observation.probability}
    elif kind is Categories and data.ndim == 1 and _are_whole(data, data.sum()):
        shares = observation.probabilities
        family = "Multinomial", {"n": Constant(data.sum()), "p": shares / total(shares)}
    elif kind in (Measurements, Curve) and data.size:
        family = _measured_family(observation)
    if family is None or family[0] == CUSTOM:
        return family or (CUSTOM, {"logp": observation.pointwise})
    # A single point may have been given an expectation of length 1.
    return family[0], {k: v[0] if v.ndim > data.ndim else v for k, v in family[1].items()}


def _measured_family(observation: Any) -> Family | None:
    size = observation.data.size
    expansion = normal_expansion(observation) if size > _COMPRESS_ABOVE else None
    if expansion is not None and not expansion.rest and 2 * len(expansion.terms) <= size:
        return CUSTOM, {"logp": whiten([observation], [expansion]).log_likelihood()}
    if observation.is_censored or getattr(observation, "latent", None) is not None:
        return None
    errors, expected = observation.residual_model
    if type(errors) is Sigmas:
        return "Normal", {"mu": expected, "sigma": errors.sigmas}
    if type(errors) is ErrorOnError:
        return "StudentT", {"nu": errors.degrees, "mu": expected, "sigma": errors.sigmas}
    return None


def _summed(terms: Sequence[Expression]) -> Expression:
    return terms[0] if len(terms) == 1 else apply("add", *map(total, terms))


def _joined(alike: Sequence[Observed]) -> Observed:
    family, members = alike[0].family, [variable.members[0] for variable in alike]
    if family in (CUSTOM, POTENTIAL):
        return Observed(family, {"logp": _summed([v.arguments["logp"] for v in alike])}, members)
    arguments = {
        key: concatenate([ravel(broadcast_to(v.arguments[key], v.data.shape)) for v in alike])
        for key in alike[0].arguments
    }
    return Observed(family, arguments, members)


def _joined_counts(channels: list[Any], plan: Plan) -> Observed:
    expectations = transform([c.expected for c in channels], at_level(plan.choices.integral_rule))
    shapes = [np.broadcast_shapes(c.observed.shape, c.expected.shape) for c in channels]
    expected = join_expectations(plan.layout.as_picks(expectations), shapes, plan.layout)
    counts = np.concatenate([channel.observed for channel in channels], None)
    if not _are_whole(counts):
        return Observed(CUSTOM, {"logp": Counts.log_poisson(Constant(counts), expected)}, channels)
    if len(channels) == 1 and channels[0].observed.ndim != 1:
        expected = expected.reshape(channels[0].observed.shape)
    return Observed("Poisson", {"mu": expected}, channels)
