"""A fit in ArviZ's format."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesinf.results.solution import Solution
from bayesinf.results.summaries.verdict import leading
from bayesinf.results.thinning import drawn_by_calls
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.external import functions_in
from bayesinf.spec.expressions.graph import evaluate
from bayesinf.spec.expressions.quadrature import settled

if TYPE_CHECKING:
    import xarray as xr


#: A pointwise log likelihood or a parameter with more numbers than this is left out.
MOST_NUMBERS = 100_000_000


def storable(text: str) -> str:
    return text.replace("\0", " ").encode("utf-8", "replace").decode()


def variable_names(names: Iterable[str]) -> dict[str, str]:
    """Names that xarray and netCDF accept. "/" becomes "∕", and one that is taken gains a "_"."""
    keys, taken = dict[str, str](), {"chain", "draw", ".", ".."}
    for name in names:
        key = storable(name).replace("/", "∕")
        while key in taken or re.search(r"_(dim_\d+|part)$", key):
            key += "_"
        taken.add(keys.setdefault(name, key))
    return keys


def to_arviz(
    solution: Solution,
    most: int = MOST_NUMBERS,
    variables: int | None = None,
    terms: int = MOST_NUMBERS,
    calls: bool = True,
) -> xr.DataTree:
    """With at most so many numbers in a variable, variables in a group, and terms of a likelihood.

    Without `calls`, whatever needs an outside function is left out.
    """
    import xarray as xr

    keys = variable_names([*solution.model.parameters, *solution.model.observations])
    chains, draws, _ = solution.posterior.draws.shape
    count, values = chains * draws, solution.draw_values

    def variable(name: str, array: Array, labels: Any = None, sampled: bool = True) -> xr.DataArray:
        shape = array.shape[sampled:]
        dims = [f"{name}_dim_{axis}" for axis in range(len(shape))]
        coords: dict[str, Any] = {dim: np.arange(n) for dim, n in zip(dims, shape, strict=True)}
        if labels and shape == (len(labels),) and len(set(labels)) == len(labels):
            coords[dims[0]] = [storable(label) for label in labels]
        if sampled:
            array = np.broadcast_to(array, (count, *shape)).reshape(chains, draws, *shape)
            dims = ["chain", "draw", *dims]
            coords |= {"chain": np.arange(chains), "draw": np.arange(draws)}
        return xr.DataArray(np.array(array), coords, dims)

    groups: dict[str, dict[str, xr.DataArray]] = {
        "posterior": {},
        "sample_stats": {
            k: variable(k, v.ravel()) for k, v in solution.posterior.statistics.items()
        },
        "observed_data": {},
        "log_likelihood": {},
    }
    wanted = solution.model.parameters
    if variables is not None and len(wanted) > variables:
        wanted = {parameter.name: parameter for parameter in leading(solution)[:variables]}
    may_call = calls and all(function.f is not None for function in solution.model.functions)
    left_out = [] if may_call else drawn_by_calls(solution.plan)
    for name, parameter in wanted.items():
        if count * parameter.size <= most and name not in left_out:
            key = keys[name]
            texts = {"units": parameter.unit, "long_name": parameter.label}
            attributes = {k: storable(text) for k, text in texts.items() if text}
            groups["posterior"][key] = variable(key, values[name]).assign_attrs(attributes)
    observed = [(k, o) for k, o in solution.model.observations.items() if not o.is_prior]
    for name, observation in observed[:variables]:
        key, data, labels = keys[name], np.atleast_1d(observation.data), observation.labels
        groups["observed_data"][key] = variable(key, data, labels, sampled=False)
        is_free = not (functions_in(*observation.expressions) or left_out)
        if 0 < count * data.size <= terms and (may_call or is_free):
            # A point that is left out takes its true x with it, so that must be integrated out.
            integrated = solution.plan.model.observations.get(name, observation).pointwise
            term = (
                integrated
                if integrated.shape == data.shape and observation.latent_values
                else observation.pointwise
            )
            term = settled(term, lambda: solution.plan.values(solution.posterior.few_draws(), 0))
            pointwise = evaluate(np.atleast_1d(term), values)
            own = key if pointwise.shape[1:] == data.shape else f"{key}_part"
            groups["log_likelihood"][key] = variable(own, pointwise, labels)
    about = {
        "inference_library": "bayesinf",
        "samplers": ", ".join(solution.posterior.samplers),
        "sample_dims": ["chain", "draw"],
    }
    return xr.DataTree.from_dict({k: xr.Dataset(v, attrs=about) for k, v in groups.items()})
