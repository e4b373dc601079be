"""Parameters, the leaves of expressions."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import MOST_ELEMENTS, Array, Shape, check_name, is_whole
from bayesinf.spec.axes import fitted
from bayesinf.spec.distributions.base import Bounded, Distribution
from bayesinf.spec.expressions.columns import refuse_columns
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.expressions.graph import evaluate_at, walk
from bayesinf.spec.spectrum import Spectrum, as_distribution

#: A typical value is this quantile of the prior, or this far within the bound of an improper one.
#: It is off the centre, where many expressions happen to be 0.
_TYPICAL = 0.6


class Parameter(Expression):
    """An unknown quantity and its prior.

    Args:
        name: Within a model, one name is one parameter.
        prior: A distribution, or a weighted sum of them. Its arguments may depend on other
            parameters.
        shape: For a vector, its length. By default, the shape of the prior's arguments.
        unit: Shown beside its values.
        label: Shown in place of the name in figures and tables.
    """

    __slots__ = ("prior",)
    prior: Distribution

    def __init__(
        self,
        name: str,
        prior: Distribution | Spectrum,
        shape: int | Sequence[int] = (),
        unit: str = "",
        label: str = "",
    ) -> None:
        name, prior = check_name(name, "Parameter"), as_distribution(prior)
        if not isinstance(prior, Distribution):
            raise SpecError(
                f"parameter {name!r}: the prior must be a distribution, "
                f"such as bi.Uniform(0, 10), not {prior!r}"
            )
        if any(value.op != "constant" for value in prior.expressions):
            refuse_columns(f"the prior of {name!r}", *prior.expressions)
        static = (name, str(unit), str(label))
        super().__init__("parameter", (), _shape(name, shape, prior), static, prior.digest)
        self._set(prior=prior, axes=fitted(prior.axes, self.shape))

    @property
    def name(self) -> str:
        return self.static[0]

    @property
    def unit(self) -> str:
        return self.static[1]

    @property
    def label(self) -> str:
        return self.static[2]

    @property
    def needs(self) -> tuple[Expression, ...]:
        return self.prior.expressions

    def rebuild(self, needs: Sequence[Expression]) -> "Parameter":
        arguments = iter(needs)
        return self.replace(prior=self.prior.map(lambda _: next(arguments)))

    def replace(self, name: str | None = None, prior: Distribution | None = None) -> "Parameter":
        name, prior = self.name if name is None else name, self.prior if prior is None else prior
        return Parameter(name, prior, self.shape, self.unit, self.label).with_axes(())


def _shape(name: str, given: Any, prior: Distribution) -> Shape:
    given = given.tolist() if type(given) is np.ndarray else given
    lengths = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(is_whole(n) and n > 0 for n in lengths):
        raise SpecError(f"parameter {name!r}: shape must hold positive integers, not {given!r}")
    own = prior.value_shape
    pairs = zip(reversed(own), reversed(lengths), strict=False)
    if lengths and (len(own) > len(lengths) or any(a not in (1, b) for a, b in pairs)):
        raise SpecError(f"parameter {name!r} has shape {lengths}, but its prior has shape {own}")
    if prod(map(int, lengths)) > MOST_ELEMENTS:
        raise SpecError(f"parameter {name!r} has shape {given!r}, past {MOST_ELEMENTS:,} elements")
    return tuple(map(int, lengths)) or own


def parameters_of(*roots: Expression) -> dict[str, Parameter]:
    """Every parameter by name, each after those that its prior depends on."""
    found: dict[str, Parameter] = {}
    for node in walk(*roots, priors=True):
        if isinstance(node, Parameter) and (first := found.setdefault(node.name, node)) is not node:
            raise SpecError(
                f"the name {node.name!r} has two different definitions, {_describe(first)} and "
                f"{_describe(node)}. Use one definition for both, or rename one"
            )
    return found


def _describe(parameter: Parameter) -> str:
    details = {"shape": parameter.shape, "unit": parameter.unit, "label": parameter.label}
    extras = [f"{key} {value!r}" for key, value in details.items() if value]
    return f"{parameter.prior}" + (f" with {', '.join(extras)}" if extras else "")


def typical_point(parameters: Mapping[str, Parameter]) -> dict[str, Array]:
    """Some unremarkable value of each parameter, within its prior."""
    point: dict[str, Array] = {}
    for name, parameter in parameters.items():
        lower, upper = (evaluate_at(end, point) for end in parameter.prior.support)
        value = np.where(lower > -np.inf, lower + _TYPICAL, np.minimum(upper - _TYPICAL, _TYPICAL))
        # Other parameters' typical values may make no valid prior, and then any value will do.
        with suppress(SpecError):
            prior = parameter.prior.evaluated(point)
            if prior.is_proper:
                value = prior.quantile(np.full(parameter.shape, _TYPICAL))
        point[name] = np.broadcast_to(value, parameter.shape)
    return point


def prior_moments(parameter: Parameter) -> tuple[Array, Array] | None:
    """The mean and the sigma of each element, for a fixed prior whose tails are light."""
    from scipy.special import ndtr

    prior = parameter.prior
    if (
        not isinstance(prior, Bounded)
        or not (prior.is_numeric and prior.is_proper)
        or prior.heavy_tailed
    ):
        return None
    if prior.circle:
        prior = prior.unrolled(np.array(prior.first_cut))
    z = np.linspace(-7, 7, 281)
    weights = np.exp(-(z**2) / 2) / np.exp(-(z**2) / 2).sum()
    x = prior.quantile(np.multiply.outer(ndtr(z), np.ones(parameter.shape))).reshape(len(z), -1)
    return weights @ x, np.sqrt(weights @ (x - weights @ x) ** 2)
