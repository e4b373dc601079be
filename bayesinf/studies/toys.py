"""Toy data and expected data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesinf.compiler.density import check_point
from bayesinf.compiler.plan import require_model
from bayesinf.errors import ImproperError, SpecError
from bayesinf.fitting.arguments import check_seed
from bayesinf.results.fit import Fit, fit
from bayesinf.spec.arrays import Array
from bayesinf.spec.distributions.continuous import Normal
from bayesinf.spec.expressions.expression import Constant
from bayesinf.spec.expressions.graph import evaluate_at, names
from bayesinf.spec.model import Model
from bayesinf.spec.parameter import Parameter


class Truth:
    """The values that toys are made from: given ones, posterior draws, or draws of the priors.

    A value that is given overrides a fit's, and the parameters whose priors depend on it are
    drawn afresh.

    Args:
        model: The model.
        truth: The user's dict of values, or fit.
        varied: The values that the study itself sets.

    Attributes:
        source: The truth, as a checkpoint knows it.
        draws: Those of the parameters that follow the fit, or else a prior that has a penalty.
        left: The parameters that are drawn from their priors, each after those that it depends on.
    """

    def __init__(self, model: Model, truth: Any, varied: Mapping[str, Any] | None = None) -> None:
        self.model = require_model(model, "a study")
        if not isinstance(truth, Fit | Mapping | None):
            raise SpecError(f"truth is a dict of values or a fit, not a {type(truth).__name__}")
        self.varied = check_point(model, varied or {})
        values = check_point(model, truth) if isinstance(truth, Mapping) else {}
        self.source = truth if isinstance(truth, Fit) else sorted(values.items())
        self.given = values | self.varied
        self.following = _following(model, self.given)
        self.draws: dict[str, Array] = {}
        if isinstance(truth, Fit):
            fitted = truth.model.parameters.keys() | truth.model.fixed.keys()
            _require_same_parameters(model, truth.model)
            shared = [k for k in model.parameters if k in fitted and k not in self.following]
            self.draws = {name: _draws(truth, name) for name in shared}
            check_point(model, {name: draws[0] for name, draws in self.draws.items()})
        self.left = self._still_needed()
        if model.penalties and self.left:
            self.draws |= self._penalised_draws()
            self.left = self._still_needed()

    def _still_needed(self) -> list[Parameter]:
        known, left = self.given.keys() | self.draws.keys(), list[Parameter]()
        needed = set(names(*(e for o in self.model.observations.values() for e in o.toy_inputs)))
        for name, parameter in reversed(list(self.model.parameters.items())):
            if name in needed and name not in known:
                needed |= names(*parameter.needs).keys()
                left.insert(0, parameter)
        return left

    def _penalised_draws(self) -> dict[str, Array]:
        """A penalty is a part of the prior, so what it holds is drawn from a fit of it alone."""
        prior = self.model.with_observations(self.model.penalties)
        prior = prior.fix({k: v for k, v in self.given.items() if k in prior.parameters})
        if not (wanted := [p.name for p in self.left if p.name in prior.parameters]):
            return {}
        reason = "a Penalty ties it to parameters that follow the fit"
        if self.draws.keys().isdisjoint(prior.parameters):
            try:
                found = fit(prior, seed=0, progress=False)
                return {name: _draws(found, name) for name in prior.parameters}
            except ImproperError:
                reason = "its prior is improper, even with the Penalty"
        raise SpecError(
            f"the truth needs a value for {wanted[0]!r}, since {reason}; give one, or give a fit "
            "of this model as the truth"
        )

    def require_proper(self, parameters: list[Parameter]) -> None:
        for parameter in parameters:
            if not parameter.prior.is_proper:
                for observation in self.model.observations.values():
                    if advice := observation.advice_on_toys(parameter.name):
                        raise SpecError(advice)
                remedy = "give one, or give a fit as the truth"
                if parameter.name in self.following:
                    remedy = "give one in a dict, since it depends on a value that is given"
                raise SpecError(
                    f"the truth needs a value for {parameter.name!r}, since its prior, "
                    f"{parameter.prior}, is improper; {remedy}"
                )

    def _known(self, index: int) -> dict[str, Any]:
        return self._wrapped({k: d[index % len(d)] for k, d in self.draws.items()}) | self.given

    def _wrapped(self, point: dict[str, Any]) -> dict[str, Any]:
        """A model sees each angle within the range of its prior."""
        circles = {name: self.model.parameters[name].prior.circle for name in point}
        return point | {k: circle.wrapped(point[k]) for k, circle in circles.items() if circle}

    def point(self, rng: np.random.Generator) -> dict[str, Any]:
        point, joint = self._known(int(rng.integers(2**62))), self.model.correlated
        if joint.names:
            point = joint.draw({k: float(point[k]) for k in joint.names if k in point}, rng) | point
        for parameter in self.left:
            if parameter.name not in point:
                point[parameter.name] = _quantile(parameter, point, rng.random(parameter.shape))
        return point

    def toy(self, rng: np.random.Generator) -> Model:
        point = self.point(rng)
        return self.model.with_observations(
            o.simulated(point, rng) for o in self.model.observations.values()
        )

    def centre(self) -> dict[str, Any]:
        """The medians of the posterior, and the peaks (or else medians) of the priors."""
        point = {
            name: np.quantile(d, 0.5, axis=0, method="lower") for name, d in self.draws.items()
        }
        point |= {
            k: d.mean(0) for k, d in self.draws.items() if self.model.parameters[k].prior.event_ndim
        }
        point = self._wrapped(point) | self.given
        joint = self.model.correlated
        if known := {name: float(point[name]) for name in joint.names if name in point}:
            # Each source that is left has a conditional normal prior, or else just one value.
            for name, left in joint.given(known)[0].items():
                point[name] = np.array(float(left.mean if isinstance(left, Normal) else left))
        observations = self.model.observations.values()
        true_x = {name: x for o in observations for name, x in o.latent_values.items()}
        orders = {name: x for o in observations for name, x in o.latent_orders.items()}
        point = {k: x for k, x in true_x.items() if k not in self.following} | point
        used = names(*(e for o in self.model.observations.values() for e in o.expressions))
        known = {k: v for k, v in point.items() if k in used or k in self.given}
        for parameter in (p for p in Truth(self.model, known).left if p.name not in point):
            self.require_proper([parameter])
            if parameter.name in true_x:
                # The points are spread over their population.
                ranks = orders[parameter.name].argsort().argsort()
                point[parameter.name] = _quantile(parameter, point, (ranks + 0.5) / len(ranks))
            else:
                point[parameter.name] = _peak(parameter, point)
        return point


def _draws(found: Fit, name: str) -> Array:
    """Those of an angle lie on one turn about their median, so that it can be taken again."""
    quantity = found[name].quantity
    return quantity.unrolled(quantity.draws.reshape(-1, quantity.expression.size)).reshape(
        -1, *quantity.shape
    )


def _require_same_parameters(model: Model, fitted: Model) -> None:
    """A fit that is the truth must say something of the model, and in the same order."""
    if model.parameters.keys().isdisjoint({*fitted.parameters, *fitted.fixed}):
        raise SpecError(
            "the fit that is given as the truth has none of the model's parameters; give a fit "
            "of this model, or {} to draw them all from their priors"
        )
    for name in model.parameters.keys() & fitted.parameters.keys():
        model.require_same_labels(name, "the fit", fitted.parameters[name].prior.axes)


def _following(model: Model, given: Mapping[str, Any]) -> set[str]:
    """The parameters whose priors depend on given values, directly or through each other."""
    reached, new = set[str](), set(given)
    while new:
        reached |= new
        partners = {name for pair in model.correlations if new & set(pair) for name in pair}
        members = {k for k, p in model.parameters.items() if new & names(*p.needs).keys()}
        new = (partners | members) - reached
    return reached - given.keys()


def _without_spread(parameter: Parameter, point: Mapping[str, Any]) -> Array | None:
    """The mean of a member of a hierarchy whose spread is 0, which has no density to draw from."""
    prior = parameter.prior
    if not isinstance(prior, Normal) or prior.is_numeric or np.any(evaluate_at(prior.sigma, point)):
        return None
    return np.broadcast_to(evaluate_at(prior.mean, point), parameter.shape)


def _quantile(parameter: Parameter, point: Mapping[str, Any], levels: Array) -> Array:
    if (mean := _without_spread(parameter, point)) is not None:
        return mean
    return parameter.prior.evaluated(point).quantile(levels)


def _peak(parameter: Parameter, point: Mapping[str, Any]) -> Array:
    """The peak of a prior, or its median if the peak is at a bound."""
    if (mean := _without_spread(parameter, point)) is not None:
        return mean
    prior = parameter.prior.evaluated(point)
    lower, upper = (np.asarray(end) for end in prior.support)
    peak = np.asarray(prior.peak if isinstance(prior.peak, Constant) else np.nan)
    median = prior.quantile(np.full(parameter.shape, 0.5))
    return np.where((peak > lower) & (peak < upper), peak, median)


def simulate(model: Model, truth: Any, seed: int | None = None) -> Model:
    """The model with toy data. Only observations are redrawn, and never a prior.

    Args:
        model: The model.
        truth: A dict of values, whose gaps are drawn from the priors; or a fit, which gives one
            of its posterior draws.
        seed: The same seed gives the same data.
    """
    source = Truth(model, truth)
    source.require_proper(source.left)
    return source.toy(np.random.default_rng(check_seed(seed)))


def asimov(model: Model, truth: Any) -> Model:
    """The model with each datum at its expectation.

    A fit gives its medians. What a dict leaves out is at the peak of its prior, or else its median.
    """
    point = Truth(model, truth).centre()
    return model.with_observations(o.at_expectation(point) for o in model.observations.values())
