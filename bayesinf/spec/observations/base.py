"""What every observation offers."""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Random, as_array, check_name
from bayesinf.spec.component import Component, component
from bayesinf.spec.expressions.expression import Constant, Expression, Operand


@component
class Observation(Component):
    """Named data, and their log likelihood as an expression."""

    name: str
    labels: Sequence[str] | None = field(default=None, kw_only=True)

    #: The field that holds the data.
    data_field: ClassVar[str]
    #: Whether the order of the points means something.
    is_ordered: ClassVar[bool] = True
    #: What makes the likelihood vanish, and what to do about it.
    wall: ClassVar[str] = "its likelihood is zero"
    #: What to do if the likelihood is NaN.
    undefined: ClassVar[str] = "Bound the priors, or guard roots and logarithms with np.where"

    def __post_init__(self) -> None:
        check_name(self.name, type(self).__name__)
        if self.labels is not None:
            self._set(labels=tuple(map(str, np.ravel(np.array(self.labels, dtype=object)))))
        super().__post_init__()

    def _what(self, argument: str) -> str:
        return f"{type(self).__name__} {self.name!r}: {argument}"

    def _store_arrays(self, *names: str) -> None:
        check_name(self.name, type(self).__name__)
        for name in names:
            if getattr(self, name) is not None or name == self.data_field:
                self._set(**{name: as_array(getattr(self, name), self._what(name))})

    def _check(self) -> None:
        if self.labels is not None and len(self.labels) != self.data.size:
            raise SpecError(
                f"{self._what('labels')} has {len(self.labels)} entries for {self.data.size} points"
            )
        rule = "it must be a finite number; leave the point out if it was not measured"
        self._require(self.data_field, self.data, np.isfinite(self.data), rule)
        super()._check()

    def _require_shape(self, **others: Any) -> None:
        """Each of the others must be one value, or one for each point."""
        shape = self.data.shape
        for name, other in others.items():
            own = () if other is None else other.shape
            pairs = zip(reversed(own), reversed(shape or (1,)), strict=False)
            lone = own == (1,) and self.data.size > 1
            if lone or len(own) > max(len(shape), 1) or any(a not in (1, b) for a, b in pairs):
                first = min(np.prod(own, dtype=int), self.data.size)
                raise SpecError(
                    f"{self._what(self.data_field)} has shape {shape} but {name} has shape "
                    f"{own}, so the lengths differ and index {first} has no partner"
                )

    @property
    def data(self) -> Array:
        return getattr(self, self.data_field)

    @property
    def own_parameters(self) -> list[str]:
        """The parameters that it made itself, whose names begin with its own."""
        return []

    @property
    def prediction(self) -> Expression:
        """The expectation of the data."""
        raise SpecError(f"{type(self).__name__} {self.name!r} has no prediction")

    def at_new(self, x: Any) -> Expression:
        """The prediction at other x."""
        raise SpecError(f"{type(self).__name__} {self.name!r} is no function of x; leave x out")

    @property
    def noise(self) -> Expression:
        """The error bar of each point about the prediction."""
        raise NotImplementedError

    @property
    def derived(self) -> dict[str, Expression]:
        """Quantities that a fit knows by name, though they may be no parameter."""
        return {}

    def log_density(self, data: Expression) -> Expression:
        """The log likelihood of each independent part of `data`."""
        raise NotImplementedError

    def draw(self, point: Mapping[str, Any], rng: Random) -> Array:
        """Toy data for one value of the parameters."""
        raise SpecError(f"{type(self).__name__} {self.name!r} cannot be simulated")

    def require_simulable(self) -> None:
        """Raise if no toy could ever be drawn."""

    def resampled(self, rng: Random) -> Self:
        """A copy whose points are drawn from its own, with replacement."""
        raise SpecError(f"{self._what('a bootstrap')} needs Events, Measurements or a Curve")

    def log_saturated(self, data: Expression) -> Expression:
        """The log likelihood of a perfect prediction, up to a constant."""
        return Constant(0.0)

    def simulated(self, point: Mapping[str, Any], rng: Random) -> Self:
        return self.replace(**{self.data_field: as_array(self.draw(point, rng))})

    @cached_property
    def pointwise(self) -> Expression:
        """The log likelihood of each independent part of the observed data."""
        return self.log_density(Constant(self.data))

    def points(self) -> list[tuple[Any, ...]]:
        """What was observed, as (kind, array, ...), for telling whether two models share data."""
        return [(type(self).__name__, self.data.ravel())]

    def with_data(self, data: Any) -> Self:
        """A copy with new data, or with a dict of new arguments."""
        changes = dict(data) if isinstance(data, Mapping) else {self.data_field: data}
        if unknown := set(changes) - set(self.arguments):
            raise SpecError(f"{self._what('it')} has no argument {unknown.pop()!r}")
        return replace(self, **changes)


@component
class Likelihood(Observation):
    """Anything else, given as an expression for its log likelihood.

    An array is summed, and its entries count as independent points. For an evidence to mean
    something, the likelihood must be normalised over the data.
    """

    log_likelihood: Operand

    def _check(self) -> None:
        super()._check()
        self._require_numbers("it must be finite", np.isfinite, "log_likelihood")

    @property
    def data(self) -> Array:
        return np.zeros(self.log_likelihood.shape)

    data_field = "log_likelihood"

    def log_density(self, data: Expression) -> Expression:
        return self.log_likelihood

    def require_simulable(self) -> None:
        raise SpecError(f"Likelihood {self.name!r} holds no data that could be simulated")

    def points(self) -> list[tuple[Any, ...]]:
        # The data are hidden in the expression, so the name has to vouch for them.
        return [(f"Likelihood {self.name!r}", np.zeros(1))]

    def __str__(self) -> str:
        return f"ln L = {self.log_likelihood}"
