"""What the sources of uncertainty did in a fit, and what each costs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from bayesinf.errors import SpecError
from bayesinf.inference.sample import BATCHES, batch_error
from bayesinf.inference.target import quietly
from bayesinf.results.naming import element_names
from bayesinf.results.solution import Solution
from bayesinf.results.summaries import means
from bayesinf.results.summaries.quantity import quantities_of
from bayesinf.spec.arrays import Array
from bayesinf.spec.circles import short_way
from bayesinf.spec.distributions.vectors import MultivariateNormal
from bayesinf.spec.expressions.expression import Constant, Expression
from bayesinf.spec.expressions.graph import evaluate_at
from bayesinf.spec.model import require_known
from bayesinf.spec.parameter import prior_moments


def _constrained(solution: Solution) -> dict[str, tuple[Array, Array]]:
    """The prior means and sigmas of the sources, and of other parameters whose priors peak."""
    found: dict[str, tuple[Array, Array]] = {}
    known: dict[Any, Any] = {}
    own = {name for o in solution.model.observations.values() for name in o.own_parameters}
    for name, parameter in solution.model.parameters.items():
        prior = parameter.prior
        if (
            name in own
            or name == solution.model.poi
            or not prior.is_numeric
            or not isinstance(prior.peak, Constant)
        ):
            continue
        lower, upper = (np.asarray(end) for end in prior.support)
        if isinstance(prior, MultivariateNormal):
            found[name] = prior.peak.value, np.sqrt(np.diag(prior.covariance.value))
        elif prior.circle or ((prior.peak.value > lower) & (prior.peak.value < upper)).any():
            if (key := (prior, parameter.shape)) not in known:
                known[key] = prior_moments(parameter)
            if known[key] is not None:
                found[name] = known[key]
    return found


def _by_batch(solution: Solution, values: Array) -> Array:
    """Each batch's estimate of the means of some columns."""
    sample = solution.posterior.sample
    sums = np.transpose([sample.by_batch(column) for column in values.T])
    return sums - np.outer(sample.shares - 1, sums.mean(0))


def _in_sigmas(solution: Solution, name: str, mean: Array, sigma: Array) -> Array:
    shifts = solution.sample_values[name].reshape(solution.sample_values.count, -1) - mean
    circle = solution.model.parameters[name].prior.circle
    return (short_way(shifts, circle.period) if circle else shifts) / sigma


@quietly()
def pulls(solution: Solution) -> pd.DataFrame:
    rows = {}
    for name, moments in _constrained(solution).items():
        sized = solution.sized_for([solution.model.parameters[name]])
        sample = sized.posterior.sample
        elements = element_names(name, solution.model.parameters[name].shape)
        for element, values in zip(elements, _in_sigmas(sized, name, *moments).T, strict=True):
            pull, error = sample.mean(values)
            rows[element] = pull, np.sqrt(sample.weights @ (values - pull) ** 2), error
    columns = ["pull", "constraint", "mc_error"]
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="source"), columns)


def _rows(solution: Solution, sources: list[str], groups: Any) -> dict[str, list[str]]:
    """Which sources share a row. Correlated ones always do."""
    joint, rows = solution.model.correlated, {name: [name] for name in sources}
    families = connected_components(joint.matrix != 0)[1] if joint.names else np.zeros(0)
    for family in np.unique(families):
        members = [
            k for k, f in zip(joint.names, families, strict=True) if f == family and k in rows
        ]
        rows = {k: v for k, v in rows.items() if k not in members}
        rows |= {" + ".join(members): members} if members else {}
    if groups is None:
        groups = _groups_of_the_file(solution, rows)
    if not isinstance(groups, Mapping):
        raise SpecError("groups must map a label to a list of sources")
    grouped: dict[str, list[str]] = {}
    for label, given in groups.items():
        is_one = isinstance(given, str | Expression) or not isinstance(given, Iterable)
        members = [getattr(m, "name", m) for m in ([given] if is_one else given)]
        if not all(isinstance(member, str) for member in members):
            raise SpecError(f"the group {label!r} must be a list of sources, not {given!r}")
        require_known(members, sources, "source")
        taken = {k: v for k, v in rows.items() if set(v) & set(members)}
        grouped[label] = [name for names in taken.values() for name in names]
        if odd := set(grouped[label]) ^ set(members):
            raise SpecError(
                f"the group {label!r} cannot be formed: {odd.pop()!r} is in another group, "
                "or is correlated with a source of this one and must join it"
            )
        rows = {k: v for k, v in rows.items() if k not in taken}
    return grouped | rows


def _groups_of_the_file(solution: Solution, rows: dict[str, list[str]]) -> dict[str, list[str]]:
    """A file's groups may overlap, or hold free parameters. A row goes to the first to have it."""
    left, groups = dict(rows), {}
    for label, members in solution.model.annotations.groups.items():
        held = set(members)
        if taken := [key for key, names in left.items() if held.issuperset(names)]:
            groups[label] = [name for key in taken for name in left.pop(key)]
    return {label + " (group)" * (label in left): names for label, names in groups.items()}


def _prior_correlations(solution: Solution, members: list[str]) -> Array:
    from scipy.linalg import block_diag

    blocks, joint = [], solution.model.correlated
    for name in members:
        parameter = solution.model.parameters[name]
        block = np.eye(parameter.size)
        if isinstance(parameter.prior, MultivariateNormal):
            covariance = evaluate_at(parameter.prior.covariance, {})
            block = covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))
        blocks.append(block)
    matrix, starts = block_diag(*blocks), np.cumsum([0, *map(len, blocks)])
    linked = {starts[i]: joint.names.index(k) for i, k in enumerate(members) if k in joint.names}
    matrix[np.ix_(list(linked), list(linked))] = joint.matrix[np.ix_(*[list(linked.values())] * 2)]
    return matrix


@quietly()
def error_budget(solution: Solution, wanted: Any, groups: Any) -> pd.DataFrame:
    constrained = _constrained(solution)
    quantity = quantities_of(solution, [wanted, *constrained])[0]
    quantity.need_scalar("error_budget")
    solution = quantity.solution
    constrained.pop(quantity.name, None)
    total, weights = means.std(quantity), solution.posterior.sample.weights
    x = (quantity.values - means.mean(quantity)) / (total or 1)
    rest, table = _by_batch(solution, x**2)[:, 0], {}
    for label, members in _rows(solution, list(constrained), groups).items():
        values = np.hstack([_in_sigmas(solution, name, *constrained[name]) for name in members])
        batches = _by_batch(solution, x * (values - weights @ values))
        inverse = np.linalg.pinv(_prior_correlations(solution, members), 1e-9, hermitian=True)
        # A batch is multiplied by the others and not by itself, since its squared noise is a bias.
        others = (batches.sum(0) - batches) / (BATCHES - 1)
        squares = ((batches @ inverse) * others).sum(1)
        squares = 2 * squares - squares.mean()
        table[label], rest = _root(squares, total), rest - squares
    table = dict(sorted(table.items(), key=lambda row: -row[1][0])) | {
        "statistical": _root(rest, total)
    }
    return pd.DataFrame(
        list(table.values()), pd.Index(list(table), name="source"), ["error", "mc_error"]
    )


def _root(squares: Array, scale: float) -> tuple[float, float]:
    square, error = max(squares.mean(), 0), batch_error(squares)
    return scale * np.sqrt(square), scale * (np.sqrt(square + error) - np.sqrt(square))
