"""Priors read as auxiliary measurements, which turns a model into a likelihood."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesinf.compiler.rewrites import empty_bins
from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array
from bayesinf.spec.correlations import is_plain_normal
from bayesinf.spec.distributions.base import Distribution
from bayesinf.spec.distributions.circular import Angle
from bayesinf.spec.distributions.continuous import Gamma, LogNormal, Normal, Sideband
from bayesinf.spec.distributions.flat import Flat, Uniform
from bayesinf.spec.distributions.split_normal import SplitNormal
from bayesinf.spec.distributions.vectors import MultivariateNormal
from bayesinf.spec.expressions.expression import Constant
from bayesinf.spec.expressions.graph import evaluate_at
from bayesinf.spec.model import Model
from bayesinf.spec.parameter import Parameter

_BOUNDS = (Flat, Uniform, Angle)
_MEASUREMENTS = (Normal, MultivariateNormal, SplitNormal, LogNormal, Gamma, Sideband)


def is_flat(parameter: Parameter) -> bool:
    return type(parameter.prior) in _BOUNDS


def as_likelihood(model: Model) -> Model:
    """The model whose density, with no Jacobian, is the likelihood of all the measurements."""
    changed = {}
    for name, parameter in model.parameters.items():
        _require_measurement(model, parameter)
        prior: Any = parameter.prior
        if type(prior) is LogNormal:
            # A measurement of ln x lacks the density's 1 / x, and so it peaks at the median.
            changed[name] = _peaking_at(prior, prior.median.value, {})
    return model.with_priors(changed) if changed else model


def recentred(likelihood: Model, point: Mapping[str, Array]) -> Model:
    """Asimov data: each datum, and each auxiliary measurement, at its expectation."""
    priors = {
        name: _peaking_at(parameter.prior, point[name], point)
        for name, parameter in likelihood.parameters.items()
        if not is_flat(parameter)
    }
    expected = (empty_bins.at_expectation(o, point) for o in likelihood.observations.values())
    return likelihood.with_observations(expected).with_priors(priors)


def _peaking_at(prior: Any, value: Array, point: Mapping[str, Array]) -> Distribution:
    if type(prior) in (Normal, MultivariateNormal):
        return prior.replace(mean=prior.mean - evaluate_at(prior.mean, point) + value)
    if type(prior) is SplitNormal:
        return prior.replace(mode=Constant(value))
    if type(prior) is LogNormal:
        return prior.replace(median=value * np.exp(np.log(prior.factor) ** 2))
    return Gamma(prior.rate * value + 1, prior.rate, lower=prior.lower, upper=prior.upper)


def _require_measurement(model: Model, parameter: Parameter) -> None:
    prior: Any = parameter.prior
    has_fixed_width = is_plain_normal(parameter) and isinstance(prior.sigma, Constant)
    if type(prior) not in _BOUNDS + _MEASUREMENTS:
        fault = "is neither normal, lognormal, gamma nor flat"
    elif not prior.is_numeric and not has_fixed_width:
        fault = "has a width or a bound that is fitted"
    elif type(prior) is Gamma and (prior.shape.value < 1).any():
        fault = "has a shape below 1, which no count gives"
    else:
        return
    remedy = "Give it one that does with .with_priors, such as bi.Flat, or a value with .fix"
    if any(parameter.name in o.own_parameters for o in model.observations.values()):
        remedy = "For the true x of a Curve, give true_x=bi.Flat()"
    raise SpecError(
        f"the prior of {parameter.name!r}, {prior.brief(60)}, {fault}, so it stands for no "
        f"measurement or bounds in a likelihood. {remedy}"
    )
