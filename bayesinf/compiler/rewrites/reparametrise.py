"""Changes of variable: for correlations, simplexes, histograms, hierarchies and moving bounds."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesinf.compiler.rewrites.base import Rewritten, derived, fresh_name
from bayesinf.spec.arrays import Array
from bayesinf.spec.correlations import is_plain_normal
from bayesinf.spec.distributions.base import Distribution, is_open
from bayesinf.spec.distributions.continuous import Beta, Gamma
from bayesinf.spec.distributions.flat import Flat, Uniform
from bayesinf.spec.distributions.tabulated import Histogram
from bayesinf.spec.distributions.vectors import Dirichlet
from bayesinf.spec.expressions.expression import Constant, Expression
from bayesinf.spec.expressions.graph import is_never_negative, replacing
from bayesinf.spec.expressions.shaping import total
from bayesinf.spec.expressions.tracing import UFUNCS, gammaln
from bayesinf.spec.model import Model
from bayesinf.spec.observations.base import Likelihood
from bayesinf.spec.parameter import Parameter
from bayesinf.spec.systematics import UNIT_NORMAL

#: For each element of a parameter, roughly what the data say of it: a value, and 1 / its error.
type MemberData = tuple[tuple[float, ...], tuple[float, ...]]


def decorrelate(model: Model) -> Rewritten:
    """Write correlated sources as combinations of independent ones."""
    joint = model.correlated
    if not joint.names:
        return model, []
    root = joint.root
    independent = Parameter(fresh_name(model, "sources.independent"), UNIT_NORMAL, root.shape[1])
    values = joint.mean + (joint.sigma[:, None] * root) @ independent
    formulas = {name: values[i] for i, name in enumerate(joint.names)}
    return model.transformed(replacing(formulas), {}), [derived(formulas)]


def free_bounds(model: Model, centred: bool, member_data: Mapping[str, MemberData]) -> Rewritten:
    """Replace each parameter that lives on a simplex, or between moving bounds, by a plain one.

    Unless `centred`, a normal whose sigma is fitted becomes mean + sigma * pull, which takes the
    funnel out of a hierarchical model with weak data. Strong data need `member_data`.
    """
    formulas: dict[str, Expression] = {}
    extra: list[Likelihood] = []
    funnels = [] if centred else hierarchical(model)

    def rule(node: Expression) -> Expression:
        if not isinstance(node, Parameter):
            return node
        prior: Any = node.prior

        def new(role: str, prior: Distribution) -> Any:
            return Parameter(fresh_name(model, f"{node.name}.{role}"), prior, node.shape)

        def keep(density: Any, role: str = "prior") -> None:
            extra.append(Likelihood(fresh_name(model, f"{node.name}.{role}"), density))

        lower, upper = prior.support
        if isinstance(prior, Dirichlet):
            parts = new("unnormalised", Gamma(prior.concentrations, 1))
            value = parts / total(parts, -1, keepdims=True)
        elif _is_piled_up(prior):
            is_beta = isinstance(prior, Beta)
            ends = [np.log(end) - (np.log1p(-end) if is_beta else 0) for end in (lower, upper)]
            t = new("logit" if is_beta else "log", Flat(*ends))
            if is_beta:
                logs = -np.logaddexp(0, -t), -np.logaddexp(0, t)
                value, density = np.exp(logs[0]), prior.a * logs[0] + prior.b * logs[1]
                density -= UFUNCS["betaln"](prior.a, prior.b)
            else:
                value = np.exp(t)
                density = prior.shape * (t + np.log(prior.rate)) - prior.rate * value
                density -= gammaln(prior.shape)
            keep(density - prior.log_normaliser())
        elif (steps := _steps(prior)) is not None:
            value = np.interp(new("level", Uniform(0, 1)), *steps)
        elif node.name in funnels:
            pull = new("pull", UNIT_NORMAL)
            value = prior.mean + prior.sigma * pull
            if node.name in member_data:
                value, density = _about_data(prior, pull, member_data[node.name])
                keep(density, "guide")
            if not is_never_negative(prior.sigma):
                keep(np.where(prior.sigma > 0, 0.0, -np.inf))
        elif isinstance(lower, Constant) and isinstance(upper, Constant):
            return node
        elif is_open(lower) or is_open(upper):
            distance = new("distance", Flat(0))
            value = upper - distance if is_open(lower) else lower + distance
            keep(prior.log_density(value))
        else:
            value = lower + (upper - lower) * new("position", Uniform(0, 1))
            keep(prior.log_density(value) + np.log(abs(upper - lower)))
        formulas[node.name] = value
        return value

    priors = [parameter.prior for parameter in model.parameters.values()]
    if not any(not p.is_numeric or p.event_ndim or _is_piled_up(p) or _steps(p) for p in priors):
        return model, []
    model = model.transformed(rule)
    model = model.with_observations([*model.observations.values(), *extra])
    return model, [derived(formulas)] if formulas else []


def _about_data(prior: Any, pull: Any, data: MemberData) -> tuple[Expression, Expression]:
    """A normal parameter as a pull about the posterior that these rough data would give it.

    That leaves no funnel for weak data or for strong, and is exact however rough they are. Also
    gives the log density that the pull has beyond its unit normal.
    """
    measured, sharpness = (np.reshape(part, pull.shape) for part in data)
    ratio = prior.sigma * sharpness
    shrink = 1 / (1 + ratio**2)
    own = np.sqrt(shrink) * pull
    value = shrink * (prior.mean + ratio**2 * measured) + prior.sigma * own
    in_prior = shrink * ratio * sharpness * (measured - prior.mean) + own
    return value, 0.5 * (pull**2 - in_prior**2 + np.log(shrink))


def hierarchical(model: Model) -> list[str]:
    """The normal parameters whose sigma is fitted, apart from true x, which are well measured."""
    own = {name for o in model.observations.values() for name in o.own_parameters}
    return [
        name
        for name, p in model.parameters.items()
        if is_plain_normal(p)
        and not isinstance(p.prior.arguments["sigma"], Constant)
        and name not in own
    ]


def _steps(prior: Distribution) -> tuple[Array, Array] | None:
    """The cumulative probabilities of a histogram and its edges, unless a bin is next to empty.

    No step is small enough for NUTS to cross a jump in the density. In the level there is none.
    """
    if not isinstance(prior, Histogram) or not prior.is_numeric or prior.value_shape:
        return None
    edges = np.unique(np.clip(prior.edges, *map(float, prior.support)))
    levels = prior.cdf(edges)
    return (levels, edges) if np.diff(levels).min() > 1e-6 else None


def _is_piled_up(prior: Distribution) -> bool:
    """Whether some of its mass lies closer to a bound than floating point can tell."""
    if not isinstance(prior, Beta | Gamma) or not prior.is_numeric:
        return False
    lower, upper = (np.asarray(end) for end in prior.support)
    at_zero = (lower == 0).all() and (
        prior.a if isinstance(prior, Beta) else prior.shape
    ).value.min() < 0.05
    return bool(
        at_zero or (isinstance(prior, Beta) and (upper == 1).all() and prior.b.value.min() < 0.5)
    )
