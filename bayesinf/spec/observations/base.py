"""What every observation offers."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec import densities
from bayesinf.spec.arrays import Array, Random, Shape, as_array
from bayesinf.spec.component import component
from bayesinf.spec.expressions.expression import (
    Constant,
    Expression,
    Operand,
    as_expression,
    placeholder,
)
from bayesinf.spec.expressions.external import zero_where_failed
from bayesinf.spec.expressions.graph import evaluate, evaluate_at
from bayesinf.spec.expressions.shaping import broadcast_to, ravel, total
from bayesinf.spec.observations.data import Data
from bayesinf.spec.observations.picture import Line, Median, Picture, placed

#: The values of the parameters by name, each with a leading axis of draws.
type Draws = Mapping[str, Array]
#: A user's measure of misfit, from the data and their prediction.
type Statistic = Callable[[Array, Array], float]


@component
class Observation(Data):
    """Named data, and their log likelihood as an expression.

    A subclass declares its data as its first field, and each other argument as a field of type
    `bi.Expression`. It defines `log_density`; `sample`, for toys; and `prediction` and `noise`,
    for residuals and figures.
    """

    #: What makes the likelihood vanish, and what to do about it.
    wall: ClassVar[str] = "its likelihood is zero"
    #: What to do if the likelihood is NaN.
    undefined: ClassVar[str] = "Bound the priors, or guard roots and logarithms with np.where"
    #: Whether it is a factor of the prior, and holds no data.
    is_prior: ClassVar[bool] = False
    #: What a figure calls one point, and its value.
    nouns: ClassVar[tuple[str, str]] = ("Point", "Value")
    #: Whether it expects a number of events, and so has `yields`.
    counts_events: ClassVar[bool] = False

    @property
    def own_parameters(self) -> list[str]:
        """The parameters that it made itself, whose names begin with its own."""
        return []

    @property
    def latent_values(self) -> dict[str, Array]:
        """Its parameters that are true values behind the data, each with what was measured."""
        return {}

    @property
    def latent_orders(self) -> dict[str, Array]:
        """For each of those, numbers whose ranks place the true values in Asimov data."""
        return self.latent_values

    def advice_on(self, parameter: str) -> str | None:
        """How to give a proper prior to a parameter that it made, and the user never wrote."""
        return None

    def advice_on_toys(self, parameter: str) -> str | None:
        """What toys lack, if such a parameter has neither a value nor a proper prior."""
        return None

    @property
    def toy_inputs(self) -> tuple[Expression, ...]:
        """The expressions whose values a toy is drawn from."""
        return self.expressions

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
        raise self._undefined("noise", "gives the error bars of pulls and figures")

    @property
    def intrinsic_scatter(self) -> Expression:
        """The sigma with which objects lie about the prediction, before they are measured."""
        raise SpecError(self._what("scatter=True is for Measurements and Curve, which have one"))

    def pulls(self, expected: Array, error: Array) -> Array:
        """How many sigma each datum lies from its expectation. All three arrays are flat."""
        residuals = self.data.ravel() - expected
        return np.divide(residuals, error, out=np.zeros(residuals.size), where=error > 0)

    @property
    def derived(self) -> dict[str, Expression]:
        """Quantities that a fit knows by name, though they may be no parameter."""
        return {}

    @property
    def processes(self) -> dict[str, Expression]:
        """The expectation of each named process, in the shape of the data."""
        return {}

    def processes_scaled_by(self, parameter: str) -> list[str]:
        return []

    @property
    def yields(self) -> dict[str, Expression]:
        """The events that each of its processes is expected to give."""
        raise SpecError(self._what("yields are those of Counts or Events"))

    @property
    def interpolated(self) -> set[str]:
        """The sources by which a reader moves its templates."""
        return set()

    def log_density(self, data: Expression) -> Expression:
        """The log likelihood of each independent part of `data`."""
        raise self._undefined("log_density", "every observation needs")

    @property
    def natural_parameter(self) -> Expression | None:
        """The eta of an exponential family, ln L = data * eta + f(data) + g(eta), if it is one."""
        return None

    def log_likelihood_given(self, natural: Array) -> float:
        """The log likelihood at one value of `natural_parameter`."""
        raise NotImplementedError

    def _formula(self) -> Expression:
        if not isinstance(self.pointwise, Expression):
            raise SpecError(f"{self._what('log_density')} must give an expression of its data")
        return self.pointwise

    def sample(self, rng: Random, shape: Shape) -> Array:
        """Toy data of this shape. The arguments are numbers by then."""
        raise self._undefined("sample", "toys need")

    def draw(self, point: Mapping[str, Any], rng: Random) -> Array:
        """Toy data for one value of the parameters."""
        self.require_simulable()
        return self.evaluated(point)._sampled(rng, self.data.shape)

    def toys(self, values: Draws, count: int, rng: Random) -> Array:
        """Toy data at each of `count` draws, along the first axis."""
        points = ({name: draws[i] for name, draws in values.items()} for i in range(count))
        return np.array([self.draw(point, rng) for point in points])

    def require_simulable(self) -> None:
        """Raise if no toy could ever be drawn."""

    def at_expectation(self, point: Mapping[str, Any]) -> Self:
        """A copy with each datum at its expectation: Asimov data."""
        expected = evaluate_at(self.for_each_point(self.prediction), point)
        return self.replace(**{self.data_field: as_array(expected)})

    def for_each_point(self, value: Operand) -> Expression:
        """A quantity such as the prediction, in the shape of the data."""
        value, shape = as_expression(value), self.data.shape
        return broadcast_to(value, shape) if shape or not value.shape else value[0]

    def _at_draws(self, value: Operand, values: Draws, count: int) -> Array:
        found = evaluate(self.for_each_point(value), values)
        return np.broadcast_to(found, (count, *self.data.shape))

    def resampled(self, rng: Random) -> Self:
        """A copy whose points are drawn from its own, with replacement."""
        raise SpecError(f"{self._what('a bootstrap')} needs Events, Measurements or a Curve")

    def log_saturated(self, data: Expression) -> Expression:
        """The log likelihood of a perfect prediction, up to a constant."""
        return Constant(0.0)

    @property
    def best_log_likelihood(self) -> float | None:
        """That of a prediction that meets every point, if the shortfall is a chi-squared."""
        return None

    def chi2(self, values: Draws) -> Array | None:
        """At each draw, twice the shortfall from `best_log_likelihood`, if there is one."""
        if (best := self.best_log_likelihood) is None:
            return None
        return 2 * (best - evaluate(total(self.pointwise), values))

    def excess(self, values: Draws, count: int, statistic: Statistic | None, rng: Random) -> Array:
        """At each draw, how much worse a toy fits than the data do."""
        self.require_simulable()
        return self._excess_of(self.toys(values, count, rng), values, statistic)

    def _excess_of(self, toys: Array, values: Draws, statistic: Statistic | None) -> Array:
        if statistic is not None:
            pairs = zip(toys, self._at_draws(self.prediction, values, len(toys)), strict=True)
            found = [[statistic(toy, mean), statistic(self.data, mean)] for toy, mean in pairs]
            if (misfits := as_array(found, "what the statistic returns")).shape != (len(toys), 2):
                raise SpecError("the statistic must return one number; sum it over the points")
            return misfits[:, 0] - misfits[:, 1]
        data = placeholder(" data", self.data.shape)
        misfit = total(self.log_saturated(data)) - total(self.log_density(data))
        real, replica = (evaluate(misfit, {**values, " data": d}) for d in (self.data[None], toys))
        return replica - real

    def as_points(self, bins: Any = None) -> "Observation":
        """The data in the form that is set beside a prediction, point by point."""
        return self

    @property
    def positions(self) -> Array | None:
        """The x of each point, if it has a field `x` that holds one for each."""
        x = getattr(self, "x", None)
        return x if isinstance(x, np.ndarray) and x.shape == (self.data.size,) else None

    @property
    def masks(self) -> tuple[Array, Array]:
        """Which points are upper limits, and which are lower limits."""
        return np.zeros(self.data.shape, bool), np.zeros(self.data.shape, bool)

    def membership(self, values: Array | None, signal: int) -> Expression:
        """The probability that each point, or each of other values, is signal or an outlier."""
        raise SpecError(f"membership is for Events or for errors of bi.Outliers, not {self.name!r}")

    @classmethod
    def check_together(cls, observations: Sequence[Any]) -> None:
        """Raise if observations of this class, each sound alone, make no sense in one model."""

    def views(self, x: Any = None) -> Sequence["Observation"]:
        """The forms in which a figure shows it, each with pulls of its own."""
        return [self]

    @property
    def is_drawable(self) -> bool:
        return bool(self.data.size) and self._overrides(Observation, "prediction")

    def picture(self, median: Median, x: Array | None = None, bins: Any = None) -> Picture:
        """How it is drawn, given the posterior medians and the user's x or bins."""
        bars = np.array([median(self.for_each_point(self.noise))] * 2)
        return self._picture(x, self.data.ravel(), bars, self.prediction)

    def pictures(self, median: Median, x: Any = None, bins: Any = None) -> list[Picture]:
        """One for each panel. Data in several variables have one for each."""
        return [self.picture(median, None if x is None else as_array(x, "x"), bins)]

    def _picture(self, x: Array | None, y: Array, bars: Array, expected: Expression) -> Picture:
        unit = self.units.get("x") if x is None else None
        x, names, x_label = placed(len(y), self.positions, x, self.labels, self.nouns[0])
        line = Line.through(x, ravel(self.for_each_point(expected)))
        labels = x_label, self.nouns[1], unit, self.unit
        return Picture(self.name, x, y, bars, line, *labels, names=names)

    def simulated(self, point: Mapping[str, Any], rng: Random) -> Self:
        return self.replace(**{self.data_field: as_array(self.draw(point, rng))})

    @cached_property
    def pointwise(self) -> Expression:
        """The log likelihood of each independent part of the observed data."""
        return zero_where_failed(self.log_density(Constant(self.data)))

    def points(self) -> list[tuple[Any, ...]]:
        """What was observed, as (kind, array, ...), for telling whether two models share data."""
        return [(type(self).__name__, self.data.ravel())]


@component
class Likelihood(Observation):
    """Anything else, given as an expression for its log likelihood.

    An array is summed, and its entries count as independent points. For an evidence to mean
    something, the likelihood must be normalised over the data.
    """

    log_likelihood: Operand

    def check(self) -> None:
        super().check()
        self.require_finite("log_likelihood")

    @property
    def data(self) -> Array:
        return np.zeros(self.log_likelihood.shape)

    data_field = "log_likelihood"

    def log_density(self, data: Expression) -> Expression:
        return densities.walled_logarithms(self.log_likelihood)

    def require_simulable(self) -> None:
        raise SpecError(f"Likelihood {self.name!r} holds no data that could be simulated")

    def points(self) -> list[tuple[Any, ...]]:
        # The data are hidden in the expression, so the name has to vouch for them.
        return [(f"Likelihood {self.name!r}", np.zeros(1))]

    def __str__(self) -> str:
        return f"ln L = {self.log_likelihood}"
