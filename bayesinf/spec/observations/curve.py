"""Points about a curve, with errors in y and perhaps in x."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec import densities
from bayesinf.spec.arrays import Array, Random, as_array, check_function_of_x
from bayesinf.spec.axes import Axes, meet
from bayesinf.spec.component import component
from bayesinf.spec.distributions.base import Distribution
from bayesinf.spec.distributions.discrete import Discrete
from bayesinf.spec.distributions.population import Population
from bayesinf.spec.error_models import ErrorModel
from bayesinf.spec.expressions.complex_numbers import Complex, as_complex
from bayesinf.spec.expressions.expression import (
    Constant,
    Expression,
    Operand,
    apply,
    placeholder,
)
from bayesinf.spec.expressions.graph import (
    evaluate,
    evaluate_at,
    is_pointwise,
    is_zero,
    names,
    substitute,
    transform,
    walk,
)
from bayesinf.spec.expressions.quadrature import trace
from bayesinf.spec.expressions.shaping import broadcast_to, concatenate, gather, ravel, total
from bayesinf.spec.expressions.tracing import where
from bayesinf.spec.observations.base import Draws, Statistic
from bayesinf.spec.observations.complex_data import (
    as_complex_again,
    for_both_parts,
    is_complex,
    read_parts,
    rows_of,
    two_lines,
)
from bayesinf.spec.observations.measurements import Measured
from bayesinf.spec.observations.picture import SMOOTH, Line, Median, Picture
from bayesinf.spec.parameter import Parameter, parameters_of
from bayesinf.spec.systematics import NORMALISATIONS, OFFSETS, UNIT_NORMAL

#: The name of the stand-in for x. No parameter can have it, since a name cannot begin with a space.
X = " x"
_POPULATION = Population()


@component
class Curve(Measured):
    """Points that scatter about y = f(x).

    With errors in x, each point's true x is integrated out. The values are `fit["<name>.true_x"]`.

    Args:
        name: Names the observation in results and errors.
        x: The measured x.
        y: The measured y. If it is complex, each part has the given errors.
        f: A function of x, written with NumPy, that returns an expression. It is called once.
        y_errors: The sigmas of y, or an error model.
        x_errors: The sigmas of x. A point whose error is 0 is exact.
        xy_correlation: The correlation of each point's two errors.
        scatter: The sigma of an intrinsic normal scatter in y.
        true_x: The prior of the true x: a `Population`, or any distribution. `bi.Flat()` biases
            a slope towards 0 when the errors in x are large.
        upper_limits: A mask of the points of which it is only known that they lie below y.
        lower_limits: The same, for points that lie above it.
        labels: A name for each point.
    """

    x: Any
    y: Any
    function: Operand
    y_errors: Any
    x_errors: Operand = None
    xy_correlation: Operand = 0.0
    scatter: Operand = 0.0
    upper_limits: Any = None
    lower_limits: Any = None
    #: The true x of the points that have errors, and their prior.
    latent: Operand = None
    population: Any = None
    #: Each point's intrinsic scatter in sigmas, where it cannot be merged into the error model.
    scatter_pulls: Operand = None

    data_field = "y"
    nouns = ("Point", "y")
    with_units = ("x", "y")
    spreads: ClassVar = {"y_errors": "y", "scatter": "y", "x_errors": "x"}

    def __init__(
        self,
        name: str,
        x: Any,
        y: Any,
        f: Callable[[Any], Operand],
        *,
        y_errors: Any,
        x_errors: Operand = None,
        xy_correlation: Operand = 0,
        scatter: Operand = 0,
        true_x: Population | Distribution = _POPULATION,
        upper_limits: Any = None,
        lower_limits: Any = None,
        labels: Sequence[str] | None = None,
    ) -> None:
        self._set(name=name, labels=labels, x=x, y=y, y_errors=y_errors, x_errors=x_errors)
        self._set(xy_correlation=xy_correlation, scatter=scatter)
        self._set(upper_limits=upper_limits, lower_limits=lower_limits)
        self._set(x=np.nan if x is None else x)
        imaginary = None
        if is_complex(y):
            real, imaginary = read_parts(y, self._what("y"))
            self._set(y=real)
        self._store_arrays("y", "x")
        if self.y.ndim != 1 or len(self.y) not in self.x.shape:
            raise SpecError(
                f"{self._what('x')} has shape {self.x.shape} and y has shape {self.y.shape}, "
                "but y must be a list, with an x for each of its points"
            )
        self._store_errors("y_errors")
        self._store_masks()
        if imaginary is None:
            self._set(function=trace(f, placeholder(X, self.x.shape), self._what("f")))
            self._require_shape(f=self.function)
        else:
            self._store_complex(f, imaginary)
        self.__post_init__()
        if not is_zero(self.scatter) and not self.y_errors.can_widen:
            self._set(scatter_pulls=Parameter(f"{name}.scatter_pulls", UNIT_NORMAL, len(self.y)))
        if not isinstance(true_x, Population | Distribution):
            raise SpecError(f"{self._what('true_x')} must be a Population or a continuous prior")
        if self.x_errors is not None and not is_zero(self.x_errors):
            self._store_true_x(true_x)

    def _store_complex(self, f: Callable[[Any], Operand], imaginary: Any) -> None:
        """The function gets a row for each part, while x keeps one entry for each point."""
        if self.x_errors is not None:
            raise SpecError(
                f"{self._what('complex y')} cannot go with x_errors. Make the true x a parameter, "
                "and give x and y as two Measurements"
            )
        check_function_of_x(f, self._what("f"))
        x, shape = placeholder(X, self.x.shape), self.y.shape
        value = as_complex(f(x))
        self._store_expression("scatter")
        self._require_shape(f=value)
        like = x if x.ndim == 1 else np.zeros(shape)
        rows = [p if p.shape else apply("spread", p, like) for p in (value.real, value.imag)]
        self._set(function=np.stack(rows), scatter=for_both_parts(self.scatter, shape))
        self._append_imaginary_parts(imaginary, "y_errors")

    @property
    def is_complex(self) -> bool:
        return self.function.ndim == 2

    @property
    def _points(self) -> tuple[int, ...]:
        return (len(self.y) // 2,) if self.is_complex else self.y.shape

    @property
    def positions(self) -> Array | None:
        return np.tile(self.x, 2) if self.is_complex and self.x.ndim == 1 else super().positions

    def _note_axes(self, name: str, axes: Axes) -> None:
        if name == "x":  # With several predictors, the points may run along any of its axes.
            along = [axis for axis in axes if axis and (len(axis.keys),) == self.y.shape]
            axes = tuple(along) if len(along) == 1 else ()
        super()._note_axes("f" if name == "function" else name, axes)

    def _is_per_point(self, name: str) -> bool:
        if name == "function":
            held = [node for node in walk(self.function) if not node.children]
            return any(node.shape == self._points and node.op != "placeholder" for node in held)
        return name not in ("latent", "scatter_pulls", "population") and super()._is_per_point(name)

    def _store_true_x(self, true_x: Any) -> None:
        prior = true_x.distribution(self.name) if isinstance(true_x, Population) else true_x
        if not isinstance(prior, Distribution) or prior.event_ndim or isinstance(prior, Discrete):
            raise SpecError(f"{self._what('true_x')} must be a Population or a continuous prior")
        if self.x.shape != self.y.shape:
            raise SpecError(self._what("errors in x need a single x for each point"))
        role = "true_x" if self.uncertain.all() else "uncertain_x"
        latent = Parameter(f"{self.name}.{role}", prior, int(self.uncertain.sum()))
        meet({"y": self.axes, "true_x": latent.axes}, self._what(""))
        self._set(latent=latent.with_axes(()), population=prior)

    def check(self) -> None:
        self._require_shape(f=self._in_a_row(self.function), scatter=self.scatter)
        self._require_shape(x_errors=self.x_errors, xy_correlation=self.xy_correlation)
        super().check()
        self._require("x", self.x, np.isfinite(self.x), "it must be a finite number")
        fixed = isinstance(self.scatter, Constant)
        self._check_errors("y_errors", self.scatter.value > 0 if fixed else True)
        self.require_finite("x_errors", "scatter")
        self.require_numbers("it must not be negative", lambda v: v >= 0, "x_errors", "scatter")
        self.require_numbers("it must lie between -1 and 1", lambda v: abs(v) < 1, "xy_correlation")
        if not is_zero(self.xy_correlation):
            if self.x_errors is None:
                raise SpecError(self._what("xy_correlation needs x_errors"))
            if not self.y_errors.can_correlate:
                kind = type(self.y_errors).__name__
                raise SpecError(self._what(f"xy_correlation cannot go with {kind} errors"))

    @property
    def uncertain(self) -> Array:
        """Which points have an error in x."""
        if isinstance(self.x_errors, Constant):
            return np.broadcast_to(self.x_errors.value > 0, self.y.shape)
        return np.full(self.y.shape, self.x_errors is not None)

    @property
    def true_x(self) -> Expression:
        if self.latent is None:
            return Constant(self.x)
        if self.uncertain.all():
            return self.latent
        places = np.where(
            self.uncertain, np.cumsum(self.uncertain) - 1, self.latent.size + np.arange(len(self.x))
        )
        return gather(concatenate([self.latent, self.x]), places)

    @property
    def derived(self) -> dict[str, Expression]:
        return {f"{self.name}.true_x": self.true_x}

    @property
    def own_parameters(self) -> list[str]:
        held = [part for part in (self.latent, self.scatter_pulls) if part is not None]
        return [name for name in parameters_of(*held) if name.startswith(f"{self.name}.")]

    @property
    def latent_values(self) -> dict[str, Array]:
        is_free = isinstance(self.latent, Parameter)
        return {self.latent.name: self.x[self.uncertain]} if is_free else {}

    def advice_on(self, parameter: str) -> str | None:
        if parameter not in self.own_parameters:
            return None
        return (
            f"{parameter!r} belongs to the true x of Curve {self.name!r}. Give the Curve a proper "
            "true_x=, such as bi.Uniform(lower, upper) over the range that x can have; the "
            "default, a Population with open priors, needs about five points and has no evidence"
        )

    def advice_on_toys(self, parameter: str) -> str | None:
        if parameter not in self.own_parameters or not isinstance(self.latent, Parameter):
            return None
        return (
            f"toys of Curve {self.name!r} need its true x, whose prior is improper. Give a fit as "
            "the truth; or give the Curve a proper true_x=, such as bi.Uniform(lower, upper); or "
            f"put {self.latent.name!r} in the truth, with a value for each x that has an error"
        )

    @property
    def toy_inputs(self) -> tuple[Expression, ...]:
        # The population acts only through the true x, so it is not needed once they are known.
        return self.replace(population=None).expressions

    def at(self, x: Expression) -> Expression:
        """f at the points, with other values for their x."""
        return self._in_a_row(substitute(self.function, {X: x}))

    def _in_a_row(self, values: Expression) -> Expression:
        return ravel(values) if self.is_complex else values

    def at_new(self, x: Any, whole: bool = False) -> Expression:
        """The curve at other x. Unless `whole`, systematics given point by point are left out.

        For complex y, a first axis holds the real and the imaginary part.
        """
        parts = self.function.shape[:-1]
        x = self._in_own_unit("x", x, self._what("x"))
        if isinstance(x, Constant):
            self._require("the new x", x, np.isfinite(x.value), "it must be a finite number")

        def rule(node: Expression) -> Expression:
            if isinstance(node, Constant) and node.shape == self._points and not node.static[0]:
                return Constant(node.value[0]) if np.ptp(node.value) == 0 else node
            if node.op in (*OFFSETS, *NORMALISATIONS) and node.shape and X not in names(node):
                return node if whole else Constant(float(node.op in NORMALISATIONS))
            return node

        (free,) = transform([self.function], rule)
        if self.x.ndim == 1 and is_pointwise(free, X):
            if substitute(free, {X: placeholder(X, (1,))}).size == np.prod(parts):
                values = broadcast_to(substitute(free, {X: ravel(x)}), (*parts, x.size))
                return values if x.ndim == 1 else values.reshape((*parts, *x.shape))
        elif self.x.ndim > 1 and x.shape == self.x.shape:
            return substitute(free, {X: x})
        raise SpecError(
            f"{self._what('f')} holds numbers for each point, or mixes the points, "
            "so it has no value at a new x of this shape"
        )

    @property
    def prediction(self) -> Expression:
        return self.at(Constant(self.x))

    @property
    def noise(self) -> Expression:
        variance: Any = self.y_errors.quoted**2 + self.scatter**2
        if self.latent is not None:
            # For display alone: half the change of f across each error bar.
            step = (self.at(self.x + self.x_errors) - self.at(self.x - self.x_errors)) / 2
            variance += step * (step - 2 * self.xy_correlation * self.y_errors.quoted)
        return np.sqrt(variance)

    def given(self, true_x: Expression) -> tuple[ErrorModel, Expression]:
        """The error model and the expectation of y, given the true and the measured x."""
        errors, expected = self.y_errors, self.at(true_x)
        if self.latent is not None and not is_zero(self.xy_correlation):
            rho = self.xy_correlation * self.uncertain
            pull = (self.x - true_x) / where(self.uncertain, self.x_errors, 1.0)
            expected = expected + rho * errors.quoted * pull
            errors = errors.replace(sigmas=errors.quoted * np.sqrt(1 - rho**2))
        if self.scatter_pulls is not None:
            return errors, expected + self.scatter * self.scatter_pulls
        return errors if is_zero(self.scatter) else errors.widened(self.scatter), expected

    @property
    def residual_model(self) -> tuple[ErrorModel, Expression]:
        return self.given(self.true_x)

    def log_density_x(self, true_x: Expression) -> Expression:
        """Of each measured x given the true one; for an exact x, under the population."""
        sigmas = self.x_errors if self.uncertain.all() else where(self.uncertain, self.x_errors, 1)
        density = densities.normal(self.x - true_x, sigmas)
        if self.uncertain.all():
            return density
        return where(
            self.uncertain, density, self.population.log_density_anywhere(Constant(self.x))
        )

    def log_density_given(self, data: Expression, true_x: Expression) -> Expression:
        errors, expected = self.given(true_x)
        of_y = self._log_likelihood(errors, data - expected)
        if self.latent is None:
            return of_y
        of_x = self.log_density_x(true_x)
        return of_y + (of_x if errors.independent else of_x.sum())

    def log_density(self, data: Expression) -> Expression:
        return self.log_density_given(data, self.true_x)

    def points(self) -> list[tuple[Any, ...]]:
        measured_x = [("measured x", self.x[self.uncertain])] if self.latent is not None else []
        return [*super().points(), *measured_x]

    def simulated(self, point: Mapping[str, Any], rng: Random) -> Self:
        toy = self
        if self.latent is not None:
            noise = evaluate_at(self.x_errors, point) * rng.standard_normal(len(self.x))
            toy = self.replace(x=as_array(evaluate_at(self.true_x, point) + noise))
        return toy.replace(y=as_array(toy.draw(point, rng)))

    def at_expectation(self, point: Mapping[str, Any]) -> Self:
        exact = self.replace(x=as_array(evaluate_at(self.true_x, point)))
        return Measured.at_expectation(exact, point)

    @property
    def best_log_likelihood(self) -> float | None:
        return super().best_log_likelihood if self.latent is None else None

    def excess(self, values: Draws, count: int, statistic: Statistic | None, rng: Random) -> Array:
        found = super().excess(values, count, statistic, rng)
        if self.latent is None or statistic is not None:
            return found
        # A toy has new errors in x too.
        pulls = (self.x - self.true_x) / where(self.uncertain, self.x_errors, 1)
        real = evaluate(total(pulls**2), values)
        return found + (rng.chisquare(self.latent.size, count) - real) / 2

    def membership(self, values: Array | None, signal: int) -> Expression:
        found = super().membership(None, signal)
        if values is not None and self.latent is not None:
            raise SpecError("with errors in x, membership is known only for the fitted points")
        return found if values is None else super().membership(values, signal)

    @property
    def error_bars(self) -> tuple[Expression, Expression]:
        return self.y_errors.sides

    def picture(self, median: Median, x: Array | None = None, bins: Any = None) -> Picture:
        found = super().picture(median, x)
        if self.is_complex:
            found = replace(found, y_label="Re y and Im y")
        if self.x_errors is not None:
            found = replace(found, x_errors=median(self.for_each_point(self.x_errors)))
        if not np.ptp(found.x):
            return found
        line = Line.through(found.x, self.for_each_point(self.prediction), steps=False)
        if self.is_complex:
            order = np.argsort(points := found.x[: self._points[0]])
            line = two_lines(points[order], self.prediction.reshape(2, -1)[:, order])
        if x is None and self.positions is not None:
            even = np.linspace(self.x.min(), self.x.max(), SMOOTH)
            grid = np.union1d(even, np.quantile(self.x, np.linspace(0, 1, SMOOTH)))
            with suppress(SpecError):  # With shifts for each point, it has no value between them.
                smooth = self.at_new(grid, whole=True)
                line = two_lines(grid, smooth) if self.is_complex else Line(grid, smooth)
        return replace(found, line=line)

    def resampled(self, rng: Random) -> Self:
        self.at_new(self.x, whole=True)  # Raises if f is tied to the order of the points.
        if not self.is_complex:
            names = "x", "y", "y_errors", "x_errors", "xy_correlation", "scatter"
            return self.with_data(self._rows(rng, *names))
        (count,) = self._points
        index = rng.integers(count, size=count)
        rows = self._rows(rng, "y", "y_errors", "scatter", index=np.append(index, index + count))
        return self.with_data(rows | {"x": self.x.take(index, self.x.shape.index(count))})

    def with_data(self, data: Any) -> Self:
        """A copy with new y, or with a dict of new x, y, errors and masks."""
        changes = dict(data) if isinstance(data, Mapping) else {"y": data}
        kept = "x y y_errors x_errors xy_correlation scatter upper_limits lower_limits labels"
        arguments = {key: getattr(self, key) for key in kept.split()}
        if unknown := changes.keys() - arguments.keys():
            raise SpecError(f"{self._what('it')} has no data called {unknown.pop()!r}")

        def f(x: Expression) -> Operand:
            same = x.shape == self.x.shape
            values = substitute(self.function, {X: x}) if same else self.at_new(x, whole=True)
            return Complex(*rows_of(values)) if self.is_complex else values

        true_x = self.latent.prior if isinstance(self.latent, Parameter) else _POPULATION
        arguments |= self._with_notes(changes)
        if self.is_complex:
            arguments["y"] = as_complex_again(arguments["y"], self._what("y"))
        return type(self)(self.name, f=f, true_x=true_x, **arguments)

    def __str__(self) -> str:
        text = f"y = {self.function} ± {self.y_errors} at {len(self.y)} points"
        extras = {"x_errors": self.x_errors, "scatter": self.scatter}
        return text + "".join(
            f", {k} {v}" for k, v in extras.items() if v is not None and not is_zero(v)
        )
