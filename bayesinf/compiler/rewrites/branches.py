"""True x that are left to the sampler must have one peak each, or it would stay on one branch."""

import numpy as np

from bayesinf.compiler.rewrites.base import Values
from bayesinf.errors import ConvergenceError
from bayesinf.spec.arrays import Array, locate
from bayesinf.spec.expressions.expression import Constant
from bayesinf.spec.expressions.graph import evaluate_at, names, vectorise
from bayesinf.spec.observations.curve import Curve
from bayesinf.spec.observations.predictors import Predictor

# Each predictor is scanned in this many steps, across this many sigma either side if it is normal.
_STEPS, _REACH = 65, 4.0
# So many draws are looked at. Branches that matter show at every draw.
_DRAWS = 4
# NUTS crosses a valley of this depth in the log density often enough for its checks to notice.
_DEEPEST_VALLEY = 3.0
# A peak that is lower than the highest by this much holds too little mass to matter.
_NEGLIGIBLE = 7.0


def require_one_branch(curve: Curve, values: Values) -> None:
    draws = {name: values[name][:_DRAWS] for name in names(*curve.expressions) if name in values}
    for i in range(min(map(len, draws.values()))):
        point = {name: value[i] for name, value in draws.items()}
        for p in curve.uncertain_predictors:
            if (split := _has_two_peaks(_profile(curve, p, point))).any():
                place = locate(int(split.argmax()), split.shape, curve.labels)
                raise ConvergenceError(
                    f"Curve {curve.name!r}: the true {p.name}{place} has several branches, since f "
                    "turns round within its error or it may be an outlier. Branches are summed "
                    "in one predictor only, with no Covariance and not too many points, and any "
                    "other errors must be normal and enter f linearly. Make the other predictors "
                    "exact, write a Covariance as plain errors with Offsets, or use fewer points"
                )


def _profile(curve: Curve, p: Predictor, point: Values) -> Array:
    """Roughly the log likelihood of each point along one predictor, with the others as noise."""
    sigma = np.broadcast_to(evaluate_at(p.quoted, point), p.x.shape)
    is_normal = p.errors.is_normal
    reach = _REACH + (0 if is_normal else np.ptp(p.x) / sigma)
    pulls = np.sinh(np.linspace(-1, 1, _STEPS)[:, None] * np.arcsinh(reach)) * p.uncertain
    places = p.x - pulls * sigma
    f = evaluate_at(vectorise(curve.function_of([p]), {p.key: Constant(places)}), point)
    spreads = [curve.y_errors.quoted, curve.scatter]
    spreads += [curve.step_of(other) for other in curve.uncertain_predictors if other is not p]
    # A peak that is narrower than a step is widened, so that it cannot fall between two.
    variance = sum(evaluate_at(s, point) ** 2 for s in spreads) + np.gradient(f, axis=0) ** 2 / 4
    of_x = -0.5 * pulls**2
    if not is_normal and p.errors.independent:
        of_x = evaluate_at(p.errors.log_density(Constant(pulls * sigma)), point)
    lower, upper = (evaluate_at(end, point) for end in p.population.support)
    with np.errstate(all="ignore"):
        logs = of_x - 0.5 * (curve.y - f) ** 2 / variance
    return np.where((places >= lower) & (places <= upper) & ~np.isnan(logs), logs, -np.inf)


def _has_two_peaks(logs: Array) -> Array:
    left, right = np.maximum.accumulate(logs), np.maximum.accumulate(logs[::-1])[::-1]
    lesser = np.minimum(left, right)
    return ((logs < lesser - _DEEPEST_VALLEY) & (lesser > logs.max(0) - _NEGLIGIBLE)).any(0)
