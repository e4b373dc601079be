"""From a curve's `true_x=` to the parameters that hold the true values of its predictors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from bayesinf.errors import SpecError
from bayesinf.spec.distributions.base import Distribution
from bayesinf.spec.distributions.joint_population import JointPopulation
from bayesinf.spec.distributions.population import Population
from bayesinf.spec.distributions.vectors import MultivariateNormal
from bayesinf.spec.observations.predictors import Predictor, argument_of, by_column
from bayesinf.spec.parameter import Parameter
from bayesinf.spec.spectrum import as_distribution

type What = Callable[[str], str]


class Priors(NamedTuple):
    """The priors that stand alone, by predictor; and the population that the others share."""

    alone: dict[str, Distribution]
    joint: JointPopulation | None = None

    @classmethod
    def held_by(cls, predictors: Sequence[Predictor], joint: JointPopulation | None) -> "Priors":
        """Those that a curve has now, for a copy with other data."""
        alone = {}
        for p in predictors:
            if isinstance(p.latent, Parameter) and not p.follows_population:
                alone[p.name] = p.latent.prior
            elif p.latent is not None and (joint is None or p.name not in joint.members):
                alone[p.name] = p.population
        return cls(alone, joint)


def read_priors(curve: str, predictors: Sequence[Predictor], true_x: Any, what: What) -> Priors:
    uncertain = [p.name for p in predictors if p.uncertain.any()]
    exact = [p.name for p in predictors if p.name not in uncertain]
    columns = [p.column for p in predictors if p.column]
    if isinstance(true_x, Priors):
        if true_x.joint is None:
            true_x = true_x.alone if columns else true_x.alone.get("x", Population())
        elif {*true_x.alone, *true_x.joint.members} == set(uncertain):
            return true_x
        else:
            raise SpecError(
                f"{what('the new x_errors')} change which predictors are exact, and so the "
                "population of the true values. Write a new Curve for these data"
            )
    if columns and isinstance(true_x, MultivariateNormal):
        if true_x.value_shape != (len(uncertain),):
            raise SpecError(
                f"{what('true_x')} has the shape {true_x.value_shape}, but it needs one entry for "
                f"each predictor that has errors: {', '.join(map(repr, uncertain)) or 'none'}"
            )
        return Priors({}, JointPopulation.of_normal(uncertain, true_x))
    given = dict.fromkeys([p.name for p in predictors], true_x)
    if columns and isinstance(true_x, Mapping):
        given = dict.fromkeys(columns, Population()) | by_column(true_x, columns, what("true_x"))
    for p in predictors:
        prior = given[p.name] = as_distribution(given[p.name])
        is_prior = isinstance(prior, Distribution) and not (prior.event_ndim or prior.is_discrete)
        if not (is_prior or isinstance(prior, Population)):
            argument = argument_of("true_x", p.column)
            raise SpecError(f"{what(argument)} must be a Population or a continuous prior")
    members = {name: given[name] for name in uncertain if isinstance(given[name], Population)}
    alone = {name: given[name] for name in uncertain if name not in members}
    if not members or len(members) + len(exact) == 1:
        return Priors(alone | {k: each.distribution(curve, k) for k, each in members.items()})
    if any(population.components > 1 for population in members.values()):
        raise SpecError(
            f"{what('true_x')} of several predictors is one multivariate normal, so leave out "
            "components=. For groups that lie apart, give each a Curve of its own, with the same f"
        )
    return Priors(alone, JointPopulation.fitted(curve, exact, members))


def with_true_values(
    curve: str, predictors: Sequence[Predictor], priors: Priors
) -> list[Predictor]:
    """The predictors, with a latent and a population for each that has errors."""
    found = {p.name: p for p in predictors}
    for p in predictors:
        if not p.uncertain.any():
            continue
        if priors.joint is None or p.name in priors.alone:
            population = priors.alone[p.name]
        else:
            before = {name: each.true for name, each in found.items()}
            population = priors.joint.conditional(p.name, before)
        name = f"{curve}.{'true' if p.uncertain.all() else 'uncertain'}_{p.name}"
        latent = Parameter(name, p.where_uncertain(population), int(p.uncertain.sum()))
        found[p.name] = replace(p, latent=latent.with_axes(()), population=population)
    return list(found.values())
