"""Error propagation to first order."""

from typing import NamedTuple

import numpy as np

from bayesinf.results.summaries import means
from bayesinf.results.summaries.quantity import Quantity, quantity_of
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.graph import evaluate, names
from bayesinf.spec.model import Model
from bayesinf.spec.parameter import Parameter, prior_moments


class Linear(NamedTuple):
    """The textbook result: the value at the priors' means, and sqrt(J C J')."""

    mean: Array
    std: Array


def _prior_moments(model: Model, parameter: Parameter) -> tuple[Array, Array] | None:
    """The exact means and sigmas of a parameter whose elements are independent of all else."""
    is_parent = parameter.name in names(*(e for p in model.parameters.values() for e in p.needs))
    return (
        None if is_parent or parameter.name in model.correlated.names else prior_moments(parameter)
    )


def linear(quantity: Quantity) -> Linear:
    """The first-order formula. It needs priors that have a variance."""
    from bayesinf.results.summaries import tables

    solution = quantity.solution
    used = [solution.model.parameters[name] for name in names(quantity.expression)]
    exact = {p.name: pair for p in used if (pair := _prior_moments(solution.model, p)) is not None}
    sampled = [p.name for p in used if p.name not in exact]
    order = [*exact, *sampled]
    mean = np.hstack(
        [
            [],
            *(m for m, _ in exact.values()),
            *(np.ravel(means.mean(quantity_of(solution, k))) for k in sampled),
        ]
    )
    variances = np.hstack([[], *(sigma**2 for _, sigma in exact.values())])
    covariance = np.diag(np.pad(variances, (0, len(mean) - len(variances))))
    covariance[len(variances) :, len(variances) :] = tables.covariance(solution, sampled)
    steps = np.diag(1e-4 * np.sqrt(np.diag(covariance)))
    points = np.vstack([mean, mean + steps, mean - steps])
    shapes = [solution.model.parameters[name].shape for name in order]
    columns = np.split(points, np.cumsum([np.prod(shape, dtype=int) for shape in shapes]), axis=1)
    values = {k: c.reshape(-1, *shape) for k, c, shape in zip(order, columns, shapes, strict=False)}
    found = evaluate(quantity.expression, values).reshape(len(points), -1)
    slopes = np.subtract(*np.split(found[1:], 2)) / (2 * np.diag(steps))[:, None]
    std = np.sqrt(((covariance @ slopes) * slopes).sum(0))
    return Linear(found[0].reshape(quantity.shape)[()], std.reshape(quantity.shape)[()])
