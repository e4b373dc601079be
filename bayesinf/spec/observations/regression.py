"""The checks, the likelihood and the toys of points whose y depends on some predictors."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Random, as_array, locate
from bayesinf.spec.densities import wall
from bayesinf.spec.error_models import ErrorModel
from bayesinf.spec.expressions.expression import Constant, Expression
from bayesinf.spec.expressions.graph import evaluate, evaluate_at, is_zero, substitute
from bayesinf.spec.expressions.shaping import ravel, total
from bayesinf.spec.expressions.tracing import where
from bayesinf.spec.observations.base import Draws, Statistic
from bayesinf.spec.observations.measured import Measured
from bayesinf.spec.observations.measurements import Measurements
from bayesinf.spec.observations.predictors import Predictor, argument_of, pairs_of
from bayesinf.spec.parameter import Parameter
from bayesinf.spec.small_matrices import (
    ONE,
    ZERO,
    Triangle,
    dot,
    factorise,
    innovations,
    product,
    summed,
)


class Regression(Measured):
    """What a `Curve` does once it is built.

    With named predictors, `x` has a row for each of `columns`, and `x_errors`, `latent` and
    `population` are tuples with an entry for each, or None if all are exact. `xy_correlation` then
    holds the pairs below the diagonal of the matrix of the predictors and y, row by row.
    """

    x: Any
    y: Any
    function: Any
    y_errors: Any
    x_errors: Any
    xy_correlation: Any
    latent: Any
    population: Any
    columns: tuple[str, ...]

    @cached_property
    def predictors(self) -> list[Predictor]:
        held = self.x_errors, self.latent, self.population
        if not self.columns:
            return [Predictor(None, self.x, *held)]
        entries = (each or [None] * len(self.columns) for each in held)
        return list(map(Predictor, self.columns, self.x, *entries))

    @property
    def uncertain_predictors(self) -> list[Predictor]:
        return [predictor for predictor in self.predictors if predictor.latent is not None]

    @property
    def is_complex(self) -> bool:
        return self.function.ndim == 2

    @property
    def _points(self) -> tuple[int, ...]:
        return (len(self.y) // 2,) if self.is_complex else self.y.shape

    def check(self) -> None:
        self._require_shape(f=self._in_a_row(self.function))
        for predictor in self.predictors:
            self._check_predictor(predictor)
        super().check()
        self._check_errors("y_errors")
        self._check_correlations()

    def _check_predictor(self, p: Predictor) -> None:
        self._require(
            argument_of("x", p.column), p.x, np.isfinite(p.x), "it must be a finite number"
        )
        name = argument_of("x_errors", p.column)
        if not p.is_normal:
            self._require_shape(**{f"{name} ({k})": v for k, v in p.x_errors.shapes.items()})
        elif p.x_errors is not None:
            self._require_shape(**{name: p.x_errors})
        if isinstance(p.x_errors, Constant):
            self._require(name, p.x_errors, np.isfinite(p.x_errors.value), "it must be finite")
            self._require(name, p.x_errors, p.x_errors.value >= 0, "it must not be negative")
        if p.x.shape != self._points and p.x_errors is not None and not is_zero(p.x_errors):
            raise SpecError(
                f"{self._what('errors in x need a single x for each point')}. Give several "
                'predictors as a dict, such as {"M": ..., "j": ...}'
            )

    def _check_correlations(self) -> None:
        held = self.xy_correlation if self.columns else [self.xy_correlation]
        parts = [*self.predictors, None]
        places = [(parts[j], part) for i, part in enumerate(parts) for j in range(i)]
        for pair, both, value in zip(pairs_of(self.columns or "x"), places, held, strict=True):
            name = f"xy_correlation[{pair}]" if self.columns else "xy_correlation"
            self._require_shape(**{name: value})
            if isinstance(value, Constant):
                self._require(name, value, abs(value.value) < 1, "it must lie between -1 and 1")
            for p in () if is_zero(value) else both:
                if p is not None and p.x_errors is None:
                    raise SpecError(self._what(f"{name} needs {argument_of('x_errors', p.column)}"))
                if not (self.y_errors.can_correlate if p is None else p.is_normal):
                    kind = type(self.y_errors if p is None else p.x_errors).__name__
                    where = "y" if p is None else p.name
                    raise SpecError(self._what(f"{name} cannot go with {kind} errors in {where}"))
        if isinstance(beyond := self.has_impossible_correlations, Constant) and beyond.value.any():
            place = locate(int(beyond.value.argmax()), beyond.shape, self.labels)
            raise SpecError(
                f"{self._what('xy_correlation')}{place} is not positive definite: no errors can "
                "have all these correlations at once. Check their signs, and any pair left out"
            )

    @property
    def derived(self) -> dict[str, Expression]:
        return {f"{self.name}.true_{p.name}": p.true for p in self.predictors}

    @property
    def own_parameters(self) -> list[str]:
        return self._own_among(*(p.latent for p in self.predictors), self.scatter_pulls)

    @property
    def latent_values(self) -> dict[str, Array]:
        free = [p for p in self.predictors if isinstance(p.latent, Parameter)]
        return {p.latent.name: p.x[p.uncertain] for p in free}

    @property
    def latent_orders(self) -> dict[str, Array]:
        if len(self.predictors) == 1:
            return self.latent_values
        # Each prior is conditional on those before it, so its order must not follow theirs.
        rng = np.random.default_rng(0)
        earlier = [np.ones(len(self.y)), *(p.x for p in self.predictors if p.latent is None)]
        found = {}
        for p in self.uncertain_predictors:
            basis = np.linalg.qr(np.transpose(earlier))[0]
            noise = rng.standard_normal(len(self.y))
            earlier.append(noise - basis @ (noise @ basis))
            if isinstance(p.latent, Parameter):
                found[p.latent.name] = earlier[-1][p.uncertain]
        return found

    def function_of(self, varying: Sequence[Predictor]) -> Expression:
        """f of the stand-ins of these predictors, with the others as they were measured."""
        fixed = {p.key: Constant(p.x) for p in self.predictors if p not in varying}
        return substitute(self.function, fixed)

    def at(self, values: Mapping[Predictor, Expression]) -> Expression:
        """f at the points, with other values for some predictors."""
        known = {p.key: values.get(p, Constant(p.x)) for p in self.predictors}
        return self._in_a_row(substitute(self.function, known))

    def _in_a_row(self, values: Expression) -> Expression:
        return ravel(values) if self.is_complex else values

    @property
    def prediction(self) -> Expression:
        return self.at({})

    @cached_property
    def correlations(self) -> Triangle:
        """Those of each point's errors: in the uncertain predictors, and last in y."""
        pairs = iter(self.xy_correlation if self.columns else [self.xy_correlation])
        count = len(self.predictors)
        whole = [[next(pairs) for _ in range(i)] for i in range(count + 1)]
        masks = {
            i: ONE if p.uncertain.all() else Constant(1.0 * p.uncertain)
            for i, p in enumerate(self.predictors)
            if p.latent is not None
        } | {count: ONE}
        return [
            [*(product(whole[i][j], masks[i], masks[j]) for j in masks if j < i), ONE]
            for i in masks
        ]

    @cached_property
    def _factors(self) -> tuple[Triangle, list[Expression]]:
        return factorise(self.correlations, may_be_singular=True)

    @property
    def has_impossible_correlations(self) -> Expression:
        """At each point, whether the matrix of correlations is not positive definite."""
        return summed(*(1.0 * (variance <= 0) for variance in self._factors[1])) > 0

    def _conditional(self, residuals: Sequence[Expression]) -> list[tuple[ErrorModel, Expression]]:
        """The model and the mean of each error, given the errors in the predictors before it."""
        models = [*(p.errors for p in self.uncertain_predictors), self.y_errors]
        lower, variances = self._factors
        pulls = [residual / e.quoted for residual, e in zip(residuals, models, strict=False)]
        fresh, found = innovations(lower, pulls), []
        for errors, row, variance in zip(models, lower, variances, strict=True):
            if all(map(is_zero, row)):
                found.append((errors, ZERO))
            else:
                shift = dot([share * errors.quoted for share in row], fresh)
                sigmas = errors.quoted * np.sqrt(where(variance > 0, variance, 1.0))
                found.append((errors.replace(sigmas=sigmas), shift))
        return found

    @property
    def _true(self) -> dict[Predictor, Expression]:
        return {predictor: predictor.true for predictor in self.uncertain_predictors}

    def given(self, true: Mapping[Predictor, Expression]) -> tuple[ErrorModel, Expression]:
        """The error model and the expectation of y, given the true and the measured x."""
        errors, shift = self._conditional([p.x - value for p, value in true.items()])[-1]
        expected = self.at(true)
        return self._scattered(errors, expected if is_zero(shift) else expected + shift)

    @property
    def residual_model(self) -> tuple[ErrorModel, Expression]:
        return self.given(self._true)

    def _x_residuals(
        self, true: Mapping[Predictor, Expression]
    ) -> list[tuple[Predictor, ErrorModel, Expression]]:
        """The independent part of the error in each predictor, with its model."""
        residuals = [p.x - value for p, value in true.items()]
        parts = zip(true, residuals, self._conditional(residuals), strict=False)
        return [(p, errors, summed(residual, -shift)) for p, residual, (errors, shift) in parts]

    def log_density_given(
        self, data: Expression, true: Mapping[Predictor, Expression]
    ) -> Expression:
        """Of y and of each measured x; for an exact x among uncertain ones, in the population."""
        errors, expected = self.given(true)
        terms = [self._log_likelihood(errors, data - expected)]
        for p, x_errors, residual in self._x_residuals(true):
            terms.append(x_errors.log_density(residual))
            if not p.uncertain.all():
                exact = p.population.log_density_anywhere(Constant(p.x))
                terms[-1] = where(p.uncertain, terms[-1], exact)
        if not isinstance(beyond := self.has_impossible_correlations, Constant):
            terms.append(wall(beyond, Constant(np.zeros(data.shape))))
        if len(terms) == 1:
            return terms[0]
        return summed(*(terms if self.has_independent_points else map(total, terms)))

    @property
    def has_independent_points(self) -> bool:
        return self.y_errors.independent and all(p.errors.independent for p in self._true)

    def log_density(self, data: Expression) -> Expression:
        return self.log_density_given(data, self._true)

    def points(self) -> list[tuple[Any, ...]]:
        measured = [("measured x", p.x[p.uncertain]) for p in self.uncertain_predictors]
        return [*super().points(), *measured]

    @property
    def error_bars(self) -> tuple[Expression, Expression]:
        return self.y_errors.sides

    def step_of(self, p: Predictor) -> Expression:
        """What an error of one sigma in a predictor adds to y - f: half the fall across its bar."""
        return (self.at({p: p.x - p.quoted}) - self.at({p: p.x + p.quoted})) / 2

    @property
    def noise(self) -> Expression:
        steps = [*map(self.step_of, self.uncertain_predictors), self.y_errors.quoted]
        shared = [dot(row[:-1], steps) for row in self.correlations]
        return np.sqrt(summed(dot(steps, steps), 2 * dot(steps, shared), self.scatter**2))

    def _with_x(self, values: Mapping[Predictor, Array]) -> Self:
        rows = [values.get(predictor, predictor.x) for predictor in self.predictors]
        return self.replace(x=as_array(rows if self.columns else rows[0]))

    def simulated(self, point: Mapping[str, Any], rng: Random) -> Self:
        residuals: list[Expression] = [ZERO] * len(self._true)
        measured = {}
        for i, p in enumerate(self._true):
            errors, shift = self._conditional(residuals)[i]
            noise = (evaluate_at(shift, point) + errors.draw(point, rng, p.x.shape)) * p.uncertain
            residuals[i], measured[p] = Constant(noise), evaluate_at(p.true, point) + noise
        toy = self._with_x(measured)
        return toy.replace(y=as_array(toy.draw(point, rng)))

    def at_expectation(self, point: Mapping[str, Any]) -> Self:
        exact = self._with_x({p: evaluate_at(value, point) for p, value in self._true.items()})
        return Measured.at_expectation(exact, point)

    @property
    def best_log_likelihood(self) -> float | None:
        return super().best_log_likelihood if self.latent is None else None

    def excess(self, values: Draws, count: int, statistic: Statistic | None, rng: Random) -> Array:
        found = super().excess(values, count, statistic, rng)
        # A toy has new errors in x too.
        for p, errors, residual in self._x_residuals(self._true) if statistic is None else ():
            if p.is_normal:
                real = evaluate(total((residual / errors.quoted) ** 2), values)
                found = found + (rng.chisquare(p.latent.size, count) - real) / 2
            else:
                alone = Measurements(self.name, p.x, errors=errors, expected=p.true)
                found = found + alone.excess(values, count, None, rng)
        return found

    def membership(self, values: Array | None, signal: int) -> Expression:
        found = super().membership(None, signal)
        if values is not None and self.latent is not None:
            raise SpecError("with errors in x, membership is known only for the fitted points")
        return found if values is None else super().membership(values, signal)
