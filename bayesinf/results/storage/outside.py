"""Outside functions in a saved fit. It holds their names, and a few values to know them by."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any
from uuid import uuid4

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.results.solution import Solution
from bayesinf.results.summaries.quantity import quantity_of
from bayesinf.results.thinning import drawn_by_calls
from bayesinf.spec import records
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.external import functions_in
from bayesinf.spec.expressions.functions import Function, MissingFunction, function_of
from bayesinf.spec.expressions.graph import evaluate, outside

# A solver on another machine may take other steps, which moves its values by this much or less.
_TOLERANCE = 1e-3
_DRAWS = 2
# So many numbers of one function's calls are saved at most.
_MOST_NUMBERS = 2_000_000


def check_functions(functions: Any) -> dict[str, Function]:
    given = {} if functions is None else functions
    if not isinstance(given, Mapping) or not all(map(callable, given.values())):
        raise SpecError(f"functions must be a dict of names and functions, not {functions!r}")
    return {name: function_of(str(name), f) for name, f in given.items()}


def _values(solution: Solution) -> dict[str, Array]:
    """What each function gives at a few draws, where it and those that it needs are at hand."""
    draws = solution.plan.values(solution.posterior.few_draws(_DRAWS), solution.seed)
    named = {function: name for name, function in records.functions_of(solution.model).items()}
    found: dict[str, Array] = {}
    terms = [o.pointwise for o in solution.model.observations.values()]
    for node in outside(*terms):
        is_new = node.op == "external" and named[node.static[0]] not in found
        if is_new and all(function.f is not None for function in functions_in(node)):
            found[named[node.static[0]]] = evaluate(node, draws)
    return found


def _tables(solution: Solution) -> list[Any]:
    """The calls that give what was integrated out, such as a discrete parameter."""
    functions, fresh = records.functions_of(solution.model), replace(solution)
    present = [function for function in functions.values() if function.f is not None]
    try:
        for function in present:
            function.table = {}
        with suppress(MissingFunction):
            for name in drawn_by_calls(solution.plan) & solution.model.parameters.keys():
                _ = quantity_of(fresh, name).values
        tables = [(name, function.table or {}) for name, function in functions.items()]
    finally:
        for function in present:
            function.table = None
    return [
        [
            name,
            [key.hex() for key in table],
            np.concatenate([*table.values()], None),
            [v.size for v in table.values()],
        ]
        for name, table in tables
        if 0 < sum(value.size for value in table.values()) <= _MOST_NUMBERS
    ]


def signature(solution: Solution) -> dict[str, Any]:
    if not solution.model.functions:
        return {}
    return {"outside": list(_values(solution).items()), "calls": _tables(solution)}


def stand_ins(state: Any) -> dict[str, Function]:
    """For each function whose calls were saved, one that can answer those and no others."""
    found = {}
    for name, keys, values, sizes in state.get("calls", ()):
        found[name] = function_of(name, token=uuid4().hex)
        parts = np.split(values, np.cumsum(sizes)[:-1])
        found[name].table = dict(zip(map(bytes.fromhex, keys), parts, strict=True))
    return found


def require_the_same(solution: Solution, state: Any, given: Mapping[str, Function]) -> None:
    """Refuse a function that the fit does not have, or that gives other values than it did."""
    if not given:
        return
    known = records.function_names(state["model"])
    if unknown := [name for name in given if name not in known]:
        listed = ", ".join(map(repr, known)) or "none"
        raise SpecError(f"the fit has no outside function {unknown[0]!r}; it has {listed}")
    saved = dict(state.get("outside", ()))
    for name, now in _values(solution).items():
        then = saved.get(name, now)
        floor = _TOLERANCE * np.abs(then[np.isfinite(then)]).max(initial=0)
        if not np.allclose(now, then, _TOLERANCE, floor, equal_nan=True):
            raise SpecError(
                f"the function given for {name!r} has other values than the one that was fitted. "
                "Give that one; or load the fit without it"
            )
