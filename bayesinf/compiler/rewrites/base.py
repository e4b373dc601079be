"""What a rewrite returns, and the tools that rewrites share."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.expressions.graph import evaluate, names
from bayesinf.spec.model import Model
from bayesinf.spec.observations.base import Likelihood

type Values = Mapping[str, Array]


@dataclass(frozen=True)
class Removed:
    """Parameters that a rewrite took out.

    Attributes:
        names: Their names.
        draw: Their values, given a number of draws of what is left and a random generator.
        formulas: Their expressions, if they are mere functions of what is left.
        conditionals: For a discrete one, an expression for the probability of each of its values
            (along the first axis), given what is left.
    """

    names: tuple[str, ...]
    draw: Callable[[Values, int, np.random.Generator], Values]
    formulas: Mapping[str, Expression] | None = None
    conditionals: Mapping[str, Expression] | None = None


type Rewritten = tuple[Model, list[Removed]]


def derived(formulas: Mapping[str, Expression]) -> Removed:
    def draw(values: Values, count: int, rng: np.random.Generator) -> Values:
        return {name: evaluate(formula, values) for name, formula in formulas.items()}

    return Removed(tuple(formulas), draw, formulas)


def fresh_name(model: Model, name: str) -> str:
    while name in model.parameters or name in model.observations:
        name += "'"
    return name


def with_term(model: Model, name: str, log_term: Any) -> Model:
    """The model with one more term in its log density, under this name or one like it."""
    term = Likelihood(fresh_name(model, name), log_term)
    return model.with_observations([*model.observations.values(), term])


def in_chunks(root: Expression, values: Values, count: int) -> Iterator[tuple[slice, Array]]:
    """An expression at a few draws at a time, for one that is too large to hold at all of them."""
    used = {name: values[name] for name in names(root)}
    step = max(1, (1 << 21) // root.size)
    for start in range(0, count, step):
        rows = slice(start, min(start + step, count))
        found = evaluate(root, {name: value[rows] for name, value in used.items()})
        yield rows, np.broadcast_to(found, (rows.stop - start, *root.shape))


def choose(log_weights: Expression, values: Values, count: int, rng: np.random.Generator) -> Array:
    """At each draw, a random index into the first axis of some log weights."""
    chosen = np.empty((count, *log_weights.shape[1:]), np.int32)
    for rows, logs in in_chunks(log_weights, values, count):
        with np.errstate(invalid="ignore"):
            running = np.cumsum(np.exp(logs - logs.max(1, keepdims=True)), axis=1)
        target = running[:, -1:] * rng.random(running[:, -1:].shape)
        chosen[rows] = (running[:, :-1] <= target).sum(1)
    return chosen
