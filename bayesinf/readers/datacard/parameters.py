"""The value that each name of a datacard stands for: a parameter, a constant or a formula."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from math import inf
from typing import NamedTuple

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.readers.bounds import flat_between, without_fit_range, without_source_range
from bayesinf.readers.datacard.card import UNBOUNDED, Card, Declaration, Range, Systematic
from bayesinf.readers.datacard.formulas import parse_formula
from bayesinf.spec.distributions.base import Bounded
from bayesinf.spec.distributions.continuous import Gamma, Normal
from bayesinf.spec.distributions.flat import Uniform
from bayesinf.spec.distributions.split_normal import SplitNormal
from bayesinf.spec.expressions.expression import Constant, Expression
from bayesinf.spec.expressions.graph import evaluate_at
from bayesinf.spec.parameter import Parameter
from bayesinf.spec.systematics import UNIT_NORMAL

#: A character of a formula takes as long to build as this many entries take to read.
_FORMULA_COST = 50


class Parameters(NamedTuple):
    """By name: each value, where Combine starts it, those that are free, and their fit ranges."""

    values: dict[str, Expression]
    starts: dict[str, float]
    free: set[str]
    fit_ranges: dict[str, float]


def parameters_of(card: Card, strengths: list[str], mass: float | None) -> Parameters:
    found = Parameters({}, {}, set(), {})
    lines: dict[str, list[Systematic | Declaration]] = defaultdict(list, {s: [] for s in strengths})
    for item in card.named:
        lines[item.name].append(item)
    if mass is not None and "MH" not in lines:
        found.values["MH"] = Constant(mass)
    formulas, used = {}, {name for item in card.declarations for name in item.arguments}
    for name, items in lines.items():
        with card.at(items[-1].line if items else card.lines["process"]):
            if formula := _formula(items, name in strengths or name in card.frozen):
                formulas[name] = formula
                continue
            if name not in used and name not in strengths:
                _require_used(items)
            _define(card, found, name, items, name in strengths)
    _add_formulas(card, found, formulas)
    return found


def _formula(items: list[Systematic | Declaration], must_be_plain: bool) -> Declaration | None:
    written = [item for item in items if isinstance(item, Declaration) and item.formula]
    if written and (
        must_be_plain
        or len(written) < len(items)
        or len({(item.formula, item.arguments) for item in written}) > 1
    ):
        raise SpecError(
            f"{written[0].name!r} is a formula in line {written[0].line}, so it cannot also be "
            "frozen, or be defined in another way"
        )
    return written[0] if written else None


def _require_used(items: list[Systematic | Declaration]) -> None:
    """A constraint under a misspelt name would leave its parameter free."""
    if all(item.kind in ("param", "flatParam") for item in items):
        raise SpecError(
            f"the {items[0].kind} {items[0].name!r} is no rateParam, and is in no formula; "
            "correct its name, or delete the line"
        )


def _define(
    card: Card, found: Parameters, name: str, items: list[Systematic | Declaration], is_poi: bool
) -> None:
    declared = [item for item in items if isinstance(item, Declaration)]
    constraints = [(item, *given) for item in items if (given := _constraint(card, item))]
    if constraints and is_poi:
        raise SpecError(f"{name!r} is the signal strength, so it cannot be a systematic too")
    ranges = [item.range for item in declared if item.range] or [UNBOUNDED]
    lower, upper = max(low for low, _ in ranges), min(high for _, high in ranges)
    if lower > upper:
        raise SpecError(f"the ranges that are given for {name!r} do not overlap")
    if constraints:
        first, prior, start = constraints[0]
        for item, other, _ in constraints:
            if other.digest != prior.digest:
                raise SpecError(
                    f"{name!r} is a {first.kind} in line {first.line} and a {item.kind} in line "
                    f"{item.line}, with different constraints; rename one"
                )
    else:
        start = next((item.value for item in declared if item.value is not None), 1.0)
        is_factor = is_poi or any(item.kind == "rateParam" for item in items)
        lower = 0.0 if is_factor and lower == -inf and start >= 0 else lower
    found.starts[name] = start = min(max(start, lower), upper)
    if name in card.frozen or lower == upper:
        found.values[name] = Constant(start)
    elif constraints:
        if prior.digest == UNIT_NORMAL.digest:
            lower, upper = map(float, without_source_range(lower, upper))
        found.values[name] = Parameter(name, prior.within(lower, upper))
    else:
        if is_poi:
            upper, fit_range = without_fit_range(upper)
            found.fit_ranges.update({} if fit_range is None else {name: fit_range})
        found.values[name] = Parameter(name, flat_between(lower, upper))
        found.free.add(name)


def _constraint(card: Card, item: Systematic | Declaration) -> tuple[Bounded, float] | None:
    """The prior that a line's auxiliary measurement gives under a flat one, and the start."""
    with card.at(item.line):
        if isinstance(item, Declaration):
            if item.sigmas is None or item.value is None:
                return None
            below, above = item.sigmas
            if below == above:
                return Normal(item.value, above), item.value
            return SplitNormal(item.value, below, above), item.value
        sizes = [effect.value for effect in item.effects.values()]
        if item.kind in ("lnU", "shapeU"):
            return Uniform(-1, 1), 0.0
        if item.kind == "unif":
            return Uniform(*item.arguments), sum(item.arguments) / 2
        if item.kind == "trG":
            return UNIT_NORMAL.within(*_keeping_positive(sizes)), 0.0
        if item.kind == "gmN":
            if (count := item.arguments[0]) < 0:
                raise SpecError(f"the count of {item.name!r} cannot be negative")
            return Gamma(count + 1, 1), count + 1
        if item.kind == "gmM":
            if len(set(sizes)) > 1:
                raise SpecError(f"the gmM {item.name!r} must have one size in all its columns")
            events = np.float64(sizes[0] if sizes else 1) ** -2
            return Gamma(events, events), 1.0
        return UNIT_NORMAL, 0.0


def _keeping_positive(sizes: list[float]) -> Range:
    """The range of x in which every 1 + size * x is positive."""
    lower = max((-1 / size for size in sizes if size > 0), default=-inf)
    return lower, min((-1 / size for size in sizes if size < 0), default=inf)


def _add_formulas(card: Card, found: Parameters, formulas: dict[str, Declaration]) -> None:
    try:
        order = list(
            TopologicalSorter({k: f.arguments for k, f in formulas.items()}).static_order()
        )
    except CycleError as error:
        with card.at(formulas[name := error.args[1][0]].line):
            raise SpecError(f"the formula of {name!r} depends on {name!r} itself") from None
    for item in (formulas[name] for name in order if name in formulas):
        with card.at(item.line):
            if unknown := [name for name in item.arguments if name not in found.values]:
                remedy = "give the mass" if unknown[0] == "MH" else "declare it as an extArg"
                raise SpecError(f"no line defines the argument {unknown[0]!r}; {remedy}")
            card.spend(len(text := str(item.formula)) * _FORMULA_COST)
            found.values[item.name] = parse_formula(text, item.arguments, found.values)


def at_start(value: Expression, parameters: Parameters) -> float:
    return float(evaluate_at(value, parameters.starts))
