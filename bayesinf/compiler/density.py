"""The log density of the plain model, by NumPy: the reference for everything that is compiled."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from bayesinf.compiler.plan import require_model
from bayesinf.errors import SpecError
from bayesinf.spec import densities
from bayesinf.spec.arrays import as_array, read, require
from bayesinf.spec.expressions.expression import Constant, Expression, apply
from bayesinf.spec.expressions.graph import evaluate_at
from bayesinf.spec.expressions.shaping import stack, total
from bayesinf.spec.model import Model, changes


def log_likelihood(model: Model) -> Expression:
    return apply("add", *(total(o.pointwise) for o in model.observations.values()))


def log_prior(model: Model, only: Collection[str] | None = None) -> Expression:
    """The log prior of all parameters, or the terms of it that belong to the named ones."""
    wanted = model.parameters if only is None else only
    joint = model.correlated
    terms = [
        total(parameter.prior.log_density_anywhere(parameter))
        for name, parameter in model.parameters.items()
        if name in wanted and name not in joint.names
    ]
    if any(name in wanted for name in joint.names):
        if joint.root.shape[1] < len(joint.names):
            raise SpecError(
                f"the sources {', '.join(joint.names)} are fully correlated, so they have no "
                "joint density; give sources that are one and the same a single name"
            )
        residual = stack([model.parameters[name] for name in joint.names]) - joint.mean
        covariance = Constant(joint.matrix * np.outer(joint.sigma, joint.sigma))
        terms.append(densities.normal_multivariate(residual, covariance))
    return apply("add", 0.0, *terms)


def check_point(model: Model, values: Mapping[Any, Any]) -> dict[str, Any]:
    """Values given by a user, each as a finite array of its parameter's shape."""
    point = {}
    for name, value in changes(values, {}, model.parameters, "parameter").items():
        model.require_same_labels(name, "the value given", read(value, name).axes)
        value, shape = as_array(value, name), model.parameters[name].shape
        require(np.isfinite(value), value, name, "it must be finite")
        if value.shape not in (shape, ()):
            raise SpecError(f"{name!r} has shape {shape}, but its value has shape {value.shape}")
        point[name] = np.broadcast_to(value, shape)
    return point


def log_density(model: Model, values: Mapping[Any, Any]) -> float:
    """Log prior plus log likelihood, in natural units, at a dict of all the parameters."""
    point = check_point(require_model(model, "log_density"), values)
    if missing := [name for name in model.parameters if name not in point]:
        raise SpecError(f"log_density needs a value for {', '.join(map(repr, missing))}")
    prior = float(evaluate_at(log_prior(model), point))
    return prior if prior == -np.inf else prior + float(evaluate_at(log_likelihood(model), point))
