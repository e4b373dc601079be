"""Points about a curve, with errors in y and perhaps in x: building one, and giving it new data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from typing import Any, Self

import numpy as np

from bayesinf.arguments import check_choice
from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Random, Reading, check_function_of_x, frozen, require
from bayesinf.spec.axes import Axes, meet, of_table
from bayesinf.spec.component import ADDED, component
from bayesinf.spec.distributions.base import Distribution
from bayesinf.spec.distributions.joint_population import JointPopulation
from bayesinf.spec.distributions.population import Population
from bayesinf.spec.error_models import ErrorModel
from bayesinf.spec.expressions.complex_numbers import Complex, as_complex
from bayesinf.spec.expressions.expression import (
    Constant,
    Expression,
    Operand,
    apply,
    as_expression,
    placeholder,
)
from bayesinf.spec.expressions.graph import (
    is_pointwise,
    is_zero,
    names,
    substitute,
    transform,
    walk,
)
from bayesinf.spec.expressions.shaping import broadcast_to, ravel
from bayesinf.spec.observations import curve_pictures, true_values
from bayesinf.spec.observations.complex_data import (
    as_complex_again,
    for_both_parts,
    is_complex,
    read_parts,
    rows_of,
)
from bayesinf.spec.observations.picture import Median, Picture
from bayesinf.spec.observations.predictors import (
    argument_of,
    by_column,
    by_pair,
    columns_of,
    pairs_of,
)
from bayesinf.spec.observations.regression import Regression
from bayesinf.spec.systematics import NORMALISATIONS, OFFSETS

_POPULATION = Population()


@component
class Curve(Regression):
    """Points that scatter about y = f(x), where x is one predictor or a dict of several.

    With errors in x, each point's true x is integrated out. The values are `fit["<name>.true_x"]`,
    or `fit["<name>.true_M"]` for a predictor named M.

    Args:
        name: Names the observation in results and errors.
        x: The measured x; or a dict or DataFrame of predictors, such as `{"M": ..., "j": ...}`.
        y: The measured y. If it is complex, each part has the given errors.
        f: A function of x, or of the predictors by name, that is written with NumPy and returns
            an expression. It is called once.
        y_errors: The sigmas of y, or an error model.
        x_errors: The sigmas of x, or an error model; or a dict of them by predictor. A predictor
            that has none is exact, and so is a point whose error is 0.
        xy_correlation: The correlation of each point's two errors; or a dict of them by pairs,
            such as `{("M", "j"): 0.85, ("M", "y"): 0.1}`.
        scatter: The sigma of an intrinsic normal scatter in y.
        true_x: The prior of the true x: a `Population`, or any distribution; or a dict of them by
            predictor. `bi.Flat()` biases a slope towards 0 when the errors in x are large.
        upper_limits: A mask of the points of which it is only known that they lie below y.
        lower_limits: The same, for points that lie above it.
        labels: A name for each point.
    """

    x: Any
    y: Any
    function: Operand
    y_errors: Any
    x_errors: Any = None
    xy_correlation: Any = 0.0
    scatter: Operand = 0.0
    upper_limits: Any = None
    lower_limits: Any = None
    #: The true x of the points that have errors, and their prior.
    latent: Any = None
    population: Any = None
    scatter_pulls: Operand = None
    #: The names of the predictors, and the population that some of them share.
    columns: tuple[str, ...] = field(default=(), metadata=ADDED)
    joint: JointPopulation | None = field(default=None, metadata=ADDED)

    data_field = "y"
    nouns = ("Point", "y")

    def __init__(
        self,
        name: str,
        x: Any,
        y: Any,
        f: Callable[..., Operand],
        *,
        y_errors: Any,
        x_errors: Any = None,
        xy_correlation: Any = 0,
        scatter: Operand = 0,
        true_x: Population | Distribution | Mapping[str, Any] = _POPULATION,
        upper_limits: Any = None,
        lower_limits: Any = None,
        labels: Sequence[str] | None = None,
    ) -> None:
        self._set(name=name, labels=labels, y=y, y_errors=y_errors, scatter=scatter)
        self._set(upper_limits=upper_limits, lower_limits=lower_limits)
        self._set(columns=columns_of(x, f, self._what))
        imaginary = None
        if is_complex(y):
            real, imaginary = read_parts(y, self._what("y"))
            self._set(y=real)
        self._store_arrays("y")
        self._store_x(x)
        self._store_x_errors(x_errors, xy_correlation)
        self._store_errors("y_errors")
        self._store_masks()
        if imaginary is None:
            self._set(function=as_expression(self._called(f), f"the value of {self._what('f')}"))
            self._require_shape(f=self.function)
        else:
            self._store_complex(f, imaginary)
        self.__post_init__()
        self._store_scatter_pulls(self.y_errors)
        self._store_true_x(true_x)

    def _parts_of(self, argument: str) -> list[str]:
        return [argument_of(argument, column) for column in self.columns] or [argument]

    @property
    def with_units(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*self._parts_of("x"), "y")

    @property
    def spreads(self) -> Mapping[str, str]:  # type: ignore[override]
        across = zip(self._parts_of("x_errors"), self._parts_of("x"), strict=True)
        return {"y_errors": "y", "scatter": "y", **dict(across)}

    def _numbers(self, name: str, reading: Reading) -> Any:
        if name in self._parts_of("x"):
            reading.require_no_histogram(self._what(name), "Give its .axes[0].centers")
        return super()._numbers(name, reading)

    def _store_x(self, x: Any) -> None:
        rows = []
        for name, given in zip(
            self._parts_of("x"), [x[k] for k in self.columns] or [x], strict=True
        ):
            rows.append(self._stored(self._store_arrays, name, np.nan if given is None else given))
            shape = rows[-1].shape
            if self.y.ndim != 1 or len(self.y) not in shape or (self.columns and shape[1:]):
                raise SpecError(
                    f"{self._what(name)} has shape {shape} and y has shape {self.y.shape}, "
                    "but y must be a list, with an x for each of its points"
                )
        self._set(x=frozen(np.stack(rows)) if self.columns else rows[0])

    def _store_x_errors(self, x_errors: Any, correlation: Any) -> None:
        def errors(name: str, given: Any) -> Any:
            store = self._store_errors if isinstance(given, ErrorModel) else self._store_expression
            return None if given is None else self._stored(store, name, given)

        if not self.columns:
            correlation = 0.0 if correlation is None else correlation
            correlation = self._stored(self._store_expression, "xy_correlation", correlation)
            self._set(x_errors=errors("x_errors", x_errors), xy_correlation=correlation)
            return
        given = (
            {} if x_errors is None else by_column(x_errors, self.columns, self._what("x_errors"))
        )
        found = tuple(map(errors, self._parts_of("x_errors"), map(given.get, self.columns)))
        values = by_pair(correlation, self.columns, self._what("xy_correlation"))
        correlation = tuple(
            self._stored(self._store_expression, f"xy_correlation[{pair}]", value)
            for pair, value in zip(pairs_of(self.columns), values, strict=True)
        )
        has_errors = any(each is not None for each in found)
        self._set(x_errors=found if has_errors else None, xy_correlation=correlation)

    def _called(self, f: Callable[..., Operand]) -> Any:
        if self.columns:
            return f(**{p.name: p.stand_in for p in self.predictors})
        check_function_of_x(f, self._what("f"))
        return f(self.predictors[0].stand_in)

    def _store_complex(self, f: Callable[..., Operand], imaginary: Any) -> None:
        """The function gets a row for each part, while x keeps one entry for each point."""
        if self.x_errors is not None:
            raise SpecError(
                f"{self._what('complex y')} cannot go with x_errors. Make the true x a parameter, "
                "and give x and y as two Measurements"
            )
        value, x, shape = as_complex(self._called(f)), self.predictors[0].stand_in, self.y.shape
        self._store_expression("scatter")
        self._require_shape(f=value)
        like = x if x.ndim == 1 else np.zeros(shape)
        rows = [p if p.shape else apply("spread", p, like) for p in (value.real, value.imag)]
        self._set(function=np.stack(rows), scatter=for_both_parts(self.scatter, shape))
        self._append_imaginary_parts(imaginary, "y_errors")

    @property
    def positions(self) -> Array | None:
        first, *others = self.predictors
        return None if others or first.x.ndim > 1 else np.resize(first.x, self.y.shape)

    def _note_axes(self, name: str, axes: Axes) -> None:
        if name == "x":  # With several predictors, the points may run along any of its axes.
            along = [axis for axis in axes if axis and (len(axis.keys),) == self.y.shape]
            axes = tuple(along) if len(along) == 1 else ()
        super()._note_axes("f" if name == "function" else name, axes)

    def _is_per_point(self, name: str) -> bool:
        if name == "function":
            held = [node for node in walk(self.function) if not node.children]
            return any(node.shape == self._points and node.op != "placeholder" for node in held)
        return name not in ("latent", "population", "joint") and super()._is_per_point(name)

    def _store_true_x(self, true_x: Any) -> None:
        priors = true_values.read_priors(self.name, self.predictors, true_x, self._what)
        for prior in priors.alone.values():
            meet({"y": self.axes, "true_x": prior.axes}, self._what(""))
        found = true_values.with_true_values(self.name, self.predictors, priors)
        if any(p.latent is not None for p in found):
            latent, population = tuple(p.latent for p in found), tuple(p.population for p in found)
            held = (latent, population) if self.columns else (latent[0], population[0])
            whole = self.replace(latent=held[0], population=held[1], joint=priors.joint)
            # What was worked out before there were true values must not stay cached.
            vars(self).clear()
            vars(self).update(vars(whole))

    def advice_on(self, parameter: str) -> str | None:
        if parameter not in self.own_parameters:
            return None
        return (
            f"{parameter!r} belongs to the true x of Curve {self.name!r}. Give the Curve a proper "
            "true_x=, such as bi.Uniform(lower, upper) over the range that x can have; the "
            "default, a Population with open priors, needs about five points and has no evidence"
        )

    def advice_on_toys(self, parameter: str) -> str | None:
        if parameter not in self.own_parameters or not self.latent_values:
            return None
        return (
            f"toys of Curve {self.name!r} need its true x, whose prior is improper. Give a fit as "
            "the truth; or give the Curve a proper true_x=, such as bi.Uniform(lower, upper); or "
            f"put {' and '.join(map(repr, self.latent_values))} in the truth, with a value for "
            "each x that has an error"
        )

    @property
    def toy_inputs(self) -> tuple[Expression, ...]:
        # The population acts only through the true x, so it is not needed once they are known.
        return self.replace(population=None, joint=None).expressions

    def at_new(self, x: Any, whole: bool = False) -> Expression:
        """The curve at other x. Unless `whole`, systematics given point by point are left out.

        For complex y, a first axis holds the real and the imaginary part.
        """
        parts, new = self.function.shape[:-1], self._new_x(x)
        shape = self._common_shape(**{key.strip(): value.shape for key, value in new.items()})

        def rule(node: Expression) -> Expression:
            if isinstance(node, Constant) and node.shape == self._points and not node.static[0]:
                return Constant(node.value[0]) if np.ptp(node.value) == 0 else node
            if (
                node.op in (*OFFSETS, *NORMALISATIONS)
                and node.shape
                and not new.keys() & names(node)
            ):
                return node if whole else Constant(float(node.op in NORMALISATIONS))
            return node

        (free,) = transform([self.function], rule)
        if self.predictors[0].x.ndim > 1:
            if shape == self.x.shape:
                return substitute(free, new)
        elif all(is_pointwise(free, key, trusting=True) for key in new) and substitute(
            free, {key: placeholder(key, (1,)) for key in new}
        ).size == np.prod(parts):
            flat = {key: ravel(broadcast_to(value, shape)) for key, value in new.items()}
            values = broadcast_to(substitute(free, flat), (*parts, int(np.prod(shape))))
            return values if len(shape) == 1 else values.reshape((*parts, *shape))
        raise SpecError(
            f"{self._what('f')} holds numbers for each point, or mixes the points, "
            "so it has no value at a new x of this shape"
        )

    def _new_x(self, x: Any) -> dict[str, Expression]:
        """The values of each stand-in, in the unit of its predictor."""
        given = by_column(x, self.columns, self._what("the new x")) if self.columns else {"x": x}
        found = {}
        for p, name in zip(self.predictors, self._parts_of("x"), strict=True):
            if p.name not in given:
                raise SpecError(f"{self._what('the new x')} needs a value for {p.name!r} too")
            found[p.key] = value = self._in_own_unit(name, given[p.name], self._what(name))
            if isinstance(value, Constant):
                rule = "it must be a finite number"
                require(np.isfinite(value.value), value.value, self._what(f"the new {name}"), rule)
        if self.columns:
            meet({name: of_table(value) for name, value in given.items()}, self._what("the new "))
        return found

    def picture(self, median: Median, x: Array | None = None, bins: Any = None) -> Picture:
        return curve_pictures.along_x(self, super().picture(median, x), median, x is None)

    def pictures(self, median: Median, x: Any = None, bins: Any = None) -> list[Picture]:
        """One for each named predictor, or for the one that `x` names."""
        if not self.columns or not isinstance(x, str | None):
            return super().pictures(median, x, bins)
        chosen = self.columns if x is None else [check_choice(x, "x", self.columns)]
        plain, shown = super().picture(median), [p for p in self.predictors if p.name in chosen]
        return [curve_pictures.projection(self, plain, median, p) for p in shown]

    @property
    def _as_given(self) -> dict[str, Any]:
        """The arguments that go with the points, as the constructor takes them."""
        kept = "x y y_errors x_errors xy_correlation scatter upper_limits lower_limits labels"
        found = {key: getattr(self, key) for key in kept.split()}
        if self.columns:
            pairs = zip(pairs_of(self.columns), self.xy_correlation, strict=True)
            found["x"] = {p.name: p.x for p in self.predictors}
            found["x_errors"] = {p.name: p.x_errors for p in self.predictors}
            found["xy_correlation"] = {pair: value for pair, value in pairs if not is_zero(value)}
        return found

    def resampled(self, rng: Random) -> Self:
        given, (count,) = self._as_given, self._points
        self.at_new(given["x"], whole=True)  # Raises if f is tied to the order of the points.
        self._require_independent(self.has_independent_points)
        index = rng.integers(count, size=count)
        both = np.append(index, index + count) if self.is_complex else index
        rows = self._resampled_arguments(rng, "y", "y_errors", "scatter", index=both)
        rows |= {key: self._picked(given[key], index) for key in ("x_errors", "xy_correlation")}
        x = self.x.take(index, -1 if self.columns else self.x.shape.index(count))
        return self.with_data(rows | {"x": dict(zip(self.columns, x, strict=False)) or x})

    def with_data(self, data: Any) -> Self:
        """A copy with new y, or with a dict of new x, y, errors and masks.

        A predictor that a dict of x or of x_errors leaves out stays as it was.
        """
        changes = dict(data) if isinstance(data, Mapping) else {"y": data}
        arguments = self._as_given
        if unknown := changes.keys() - arguments.keys():
            raise SpecError(f"{self._what('it')} has no data called {unknown.pop()!r}")
        for key in "x", "x_errors":
            if self.columns and changes.get(key) is not None:
                changes[key] = arguments[key] | by_column(
                    changes[key], self.columns, self._what(key)
                )
        arguments |= self._with_notes(changes)
        if self.columns:
            pairs = zip(self._parts_of("x"), arguments["x"].items(), strict=True)
            arguments["x"] = {column: self._with_unit(name, x) for name, (column, x) in pairs}
        if self.is_complex:
            arguments["y"] = as_complex_again(arguments["y"], self._what("y"))

        def f(*x: Expression, **named: Expression) -> Operand:
            new = dict(zip((p.key for p in self.predictors), x or named.values(), strict=True))
            if all(new[p.key].shape == p.x.shape for p in self.predictors):
                values = substitute(self.function, new)
            else:
                values = self.at_new(named or x[0], whole=True)
            return Complex(*rows_of(values)) if self.is_complex else values

        true_x: Any = true_values.Priors.held_by(self.predictors, self.joint)
        return type(self)(self.name, f=f, true_x=true_x, **arguments)

    def __str__(self) -> str:
        extras = {argument_of("x_errors", p.column): p.x_errors for p in self.predictors}
        shown = [(k, v) for k, v in (extras | {"scatter": self.scatter}).items() if v is not None]
        text = f"y = {self.function} ± {self.y_errors} at {len(self.y)} points"
        return text + "".join(f", {key} {value}" for key, value in shown if not is_zero(value))
