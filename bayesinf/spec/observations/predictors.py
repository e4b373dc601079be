"""One x of a curve: what was measured, with which errors, and the true values behind it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, check_name
from bayesinf.spec.distributions.base import Distribution
from bayesinf.spec.error_models import ErrorModel, Sigmas
from bayesinf.spec.expressions.expression import Constant, Expression, placeholder
from bayesinf.spec.expressions.shaping import concatenate, gather
from bayesinf.spec.expressions.tracing import where

#: The name of the stand-in for x. No parameter can have it, since a name cannot begin with a space.
X = " x"
#: A curve holds a correlation for each pair of predictors, so its cost grows with their square.
MOST_PREDICTORS = 100


def argument_of(argument: str, column: str | None) -> str:
    """What errors call the part of an argument that belongs to one predictor."""
    return argument if column is None else f"{argument}[{column!r}]"


def is_table(x: Any) -> bool:
    """Whether it is a dict of columns, or a DataFrame."""
    return isinstance(x, Mapping) or hasattr(type(x), "columns")


def takes(f: Any, names: Sequence[Any] = (), positional: int = 0, in_part: bool = False) -> bool:
    """Whether a function can be called with these keywords; `in_part`, along with others."""
    try:
        signature = inspect.signature(f)
        bind = signature.bind_partial if in_part else signature.bind
        bind(*range(positional), **dict.fromkeys(names))
    except (TypeError, ValueError):
        return False
    return not isinstance(f, type)


def columns_of(x: Any, f: Callable[..., Any], what: Callable[[str], str]) -> tuple[str, ...]:
    """The names of the predictors. A DataFrame is a plain array for a function of one x."""
    if not is_table(x):
        return ()
    columns = wanted = list(getattr(x, "columns", x))
    if not isinstance(x, Mapping):
        if takes(f, positional=1):
            return ()
        # A table may hold more than the predictors, such as y and the errors.
        wanted = [name for name in columns if takes(f, [name], in_part=True)]
    names = tuple(check_name(name, what("each predictor in x")) for name in wanted)
    if len(names) > MOST_PREDICTORS:
        raise SpecError(f"{what('x')} has {len(names)} predictors, past {MOST_PREDICTORS}")
    if not names or not takes(f, names):
        listed = ", ".join(map(str, columns)) or "M, j"
        raise SpecError(
            f"{what('f')} must take the predictors by their names in x, and nothing else, as in "
            f"lambda {listed}: ..."
        )
    return names


def by_column(given: Any, columns: Sequence[str], what: str) -> dict[str, Any]:
    """An argument that has an entry for some of the predictors."""
    listed = ", ".join(map(repr, columns))
    if not is_table(given):
        raise SpecError(f"{what} must be a dict by predictor, whose keys are among {listed}")
    found = {name: given[name] for name in getattr(given, "columns", given)}
    if not isinstance(given, Mapping) and found.keys() >= set(columns):
        return {name: found[name] for name in columns}
    if unknown := [name for name in found if name not in columns]:
        raise SpecError(f"{what} names {unknown[0]!r}, but the predictors are {listed}")
    return found


def pairs_of(columns: Sequence[str]) -> list[tuple[str, str]]:
    """In the order in which a curve holds their correlations."""
    names = [*columns, "y"]
    return [(names[j], name) for i, name in enumerate(names) for j in range(i)]


def by_pair(given: Any, columns: Sequence[str], what: str) -> list[Any]:
    """The correlation of each of `pairs_of`, from a dict of some pairs in either order."""
    pairs = pairs_of(columns)
    if not isinstance(given, Mapping):
        if given is None or (isinstance(given, int | float) and not given):
            return [0.0] * len(pairs)
        raise SpecError(f"{what} must be a dict by pairs, such as {{{pairs[0]}: 0.5}}")
    found: dict[int, Any] = {}
    for key, value in given.items():
        places = [i for i, pair in enumerate(pairs) if key in (pair, pair[::-1])]
        if not places:
            listed = ", ".join(map(repr, [*columns, "y"]))
            raise SpecError(f"{what} has the key {key!r}, which is no pair of two of {listed}")
        if "y" in columns and "y" in key:
            raise SpecError(f"{what} calls the measured value 'y', so rename the predictor 'y'")
        if places[0] in found:
            raise SpecError(f"{what} has the pair {key!r} in both orders; give it once")
        found[places[0]] = value
    return [found.get(i, 0.0) for i in range(len(pairs))]


@dataclass(frozen=True, eq=False)
class Predictor:
    """A view of some of a curve's fields.

    Attributes:
        column: Its name in the dict of x, or None for the one x of a plain curve.
        x: The measured values.
        x_errors: Their sigmas, an error model, or None.
        latent: The true values at the points that have errors.
        population: The prior of the true values at all the points.
    """

    column: str | None
    x: Array
    x_errors: Any = None
    latent: Any = None
    population: Any = None

    @property
    def name(self) -> str:
        return self.column or "x"

    @property
    def key(self) -> str:
        """The name of its stand-in. A second space keeps a user's name apart from all of ours."""
        return X if self.column is None else f"  {self.column}"

    @property
    def stand_in(self) -> Expression:
        return placeholder(self.key, self.x.shape)

    @property
    def is_normal(self) -> bool:
        """Whether its errors are plain sigmas."""
        return not isinstance(self.x_errors, ErrorModel)

    @property
    def quoted(self) -> Expression:
        return self.x_errors if self.is_normal else self.x_errors.quoted

    @cached_property
    def uncertain(self) -> Array:
        """Which points have an error."""
        if isinstance(self.x_errors, Constant):
            return np.broadcast_to(self.x_errors.value > 0, self.x.shape)
        return np.full(self.x.shape, self.x_errors is not None)

    @cached_property
    def errors(self) -> ErrorModel:
        """The error model, with a sigma of 1 at the exact points."""
        if not self.is_normal:
            return self.x_errors
        is_whole = self.uncertain.all()
        return Sigmas(self.x_errors if is_whole else where(self.uncertain, self.x_errors, 1.0))

    @cached_property
    def true(self) -> Expression:
        if self.latent is None:
            return Constant(self.x)
        if self.uncertain.all():
            return self.latent
        places = np.where(
            self.uncertain, np.cumsum(self.uncertain) - 1, self.latent.size + np.arange(len(self.x))
        )
        return gather(concatenate([self.latent, self.x]), places)

    @property
    def follows_population(self) -> bool:
        """Whether its true values still have the prior that they were made with."""
        return self.latent.prior == self.where_uncertain(self.population)

    def where_uncertain(self, population: Distribution) -> Distribution:
        """A prior of all the points, for those of them that have errors."""
        if self.uncertain.all() or population.value_shape != self.x.shape:
            return population
        places = np.flatnonzero(self.uncertain)
        return population.map(lambda e: gather(e, places) if e.shape == self.x.shape else e)
