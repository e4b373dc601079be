"""Jaynes's maximum-entropy distributions."""

from collections.abc import Callable, Mapping
from math import inf
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, as_array, check_function_of_x, frozen, require
from bayesinf.spec.component import component
from bayesinf.spec.distributions.base import Distribution
from bayesinf.spec.distributions.discrete import Discrete, as_key
from bayesinf.spec.distributions.tabulated import Piecewise
from bayesinf.spec.expressions.expression import Constant, Expression, apply, placeholder
from bayesinf.spec.expressions.graph import evaluate, names, substitute
from bayesinf.spec.expressions.quadrature import gauss_legendre, trace
from bayesinf.spec.expressions.shaping import broadcast_to

type _Constraints = list[tuple[Callable[[Any], Any], float]]

_X = placeholder(" maxent x", ())
_NAME = _X.static[0]
_IMPOSSIBLE = (
    "MaxEnt: no distribution of greatest entropy meets these constraints on this support. Check "
    "that each expectation can be reached, and that together they bound any open end"
)
#: Each constraint must be met to this share of its function's rms.
_TOLERANCE = 1e-9
_MOST_STEPS, _MOST_HALVINGS = 300, 80
#: ln Z falls without end exactly when the constraints cannot be met. This counts as without end.
_LEAST_LOG_Z = -1e4
#: How far each grid reaches from the centre, in scales. The first only finds a starting point.
_REACHES = (30, 1e4, 1e12)


def _number(given: Any, what: str) -> float:
    value = as_array(given, f"MaxEnt: {what}")
    if value.ndim:
        raise SpecError(f"MaxEnt: {what} must be a single number")
    require(np.isfinite(value), value, f"MaxEnt: {what}", "it must be finite")
    return float(value)


class MaxEnt(Distribution):
    """The distribution that says least beyond some known expectations.

    It maximises -sum(p ln(p / measure)), and is measure(x) exp(-sum(l_k f_k(x))) / Z.
    (Jaynes, Phys. Rev. 106 (1957) 620.)

    Args:
        support: A tuple (lower, upper) for a continuous variable, or a list of values.
        mean: The known mean.
        sigma: The known standard deviation. It needs the mean.
        constraints: Maps a function of x to its known expectation.
        measure: A function of x, or one number for each listed value. It is 1 by default.

    Attributes:
        entropy: The entropy relative to the measure, in nats.
        probabilities: For a list of values, a dict of their probabilities.
    """

    entropy: float

    def __new__(cls, support: Any = None, *args: Any, **kwargs: Any) -> "MaxEnt":
        if cls is MaxEnt:
            is_interval = isinstance(support, tuple) and len(support) == 2
            cls = ContinuousMaxEnt if is_interval else DiscreteMaxEnt
        return super().__new__(cls)

    def __init__(
        self,
        support: Any,
        mean: float | None = None,
        sigma: float | None = None,
        constraints: Mapping[Callable[[Any], Any], float] | None = None,
        measure: Any = None,
        **bounds: Any,
    ) -> None:
        if not isinstance(constraints, Mapping | None) or not all(map(callable, constraints or {})):
            raise SpecError("MaxEnt: constraints must map functions of x to their expectations")
        known: _Constraints = [
            (f, _number(v, "an expectation")) for f, v in (constraints or {}).items()
        ]
        mean = None if mean is None else _number(mean, "mean")
        sigma = None if sigma is None else _number(sigma, "sigma")
        if sigma is not None and (mean is None or not sigma > 0):
            raise SpecError(f"MaxEnt: sigma is {sigma}, but it must be positive and needs mean=")
        if mean is not None:
            known.append((lambda x: x - mean, 0.0))
            if sigma is not None:
                known.append((lambda x: ((x - mean) / sigma) ** 2, 1.0))
        support = as_array(support, "MaxEnt: support")
        if support.ndim != 1 or not support.size:
            raise SpecError("MaxEnt: support must be a tuple (lower, upper), or a list of values")
        if unknown := bounds.keys() - (
            {"lower", "upper"} if isinstance(self, Piecewise) else set()
        ):
            raise SpecError(f"MaxEnt takes no {unknown.pop()}= with this support")
        self._solve(support, known, measure, mean, sigma, **bounds)

    def _solve(
        self, support: Array, known: _Constraints, measure: Any, mean: Any, sigma: Any
    ) -> None:
        raise NotImplementedError

    def __repr__(self) -> str:
        lower, upper = self.support
        return f"MaxEnt(from {lower} to {upper}, entropy {self.entropy:.6g})"


@component
class DiscreteMaxEnt(MaxEnt, Discrete):
    entropy: float
    __init__ = MaxEnt.__init__

    def _solve(
        self, support: Array, known: _Constraints, measure: Any, mean: Any, sigma: Any
    ) -> None:
        # One value at a time, as Python numbers, so that math.factorial and `if` work.
        def table(f: Any, what: str) -> Array:
            if callable(f):
                check_function_of_x(f, what)
            found = as_array([f(as_key(x)) for x in support] if callable(f) else f, what)
            if found.shape != support.shape:
                raise SpecError(f"{what} needs one number for each value of the support")
            require(np.isfinite(found), found, what, "it must be finite")
            return found

        weights = np.ones(support.shape) if measure is None else table(measure, "MaxEnt: measure")
        require(weights >= 0, weights, "MaxEnt: measure", "it must not be negative")
        excess = [table(f, "MaxEnt: a constraint") - value for f, value in known]
        with np.errstate(divide="ignore"):
            solution = _solve_dual(np.reshape(excess, (len(known), support.size)), np.log(weights))
        if solution is None:
            raise SpecError(_IMPOSSIBLE)
        self._set(entropy=solution[2])
        Discrete.__init__(self, support, solution[1])


@component
class ContinuousMaxEnt(MaxEnt, Piecewise):
    """The exact log density, beside a fine table of it for the tails and the quantiles."""

    formula: Any
    ends: tuple[float, float]
    knots: Any
    entropy: float
    __init__ = MaxEnt.__init__
    heavy_tailed = True

    def _solve(
        self,
        support: Array,
        known: _Constraints,
        measure: Any,
        mean: Any,
        sigma: Any,
        lower: Any = -inf,
        upper: Any = inf,
    ) -> None:
        low, high = support.tolist()
        require(low < high, low, "MaxEnt: the lower end", f"it must lie below {high:g}")
        excess = [trace(f, _X, "MaxEnt: a constraint") - value for f, value in known]
        base: Any = (
            Constant(0.0) if measure is None else np.log(trace(measure, _X, "MaxEnt: measure"))
        )
        if names(base, *excess).keys() - {_NAME} or any(e.shape for e in (base, *excess)):
            raise SpecError("MaxEnt: each function must give one number, and hold no parameter")
        centre = np.clip(0.0 if mean is None else mean, low, high)
        nearest = min((d for d in (centre - low, high - centre) if 0 < d < inf), default=None)
        for scale in [sigma] if sigma else [nearest or 1.0, *10.0 ** np.arange(-42, 43, 3)]:
            if solution := _on_interval(excess, base, low, high, centre, scale):
                break
        else:
            raise SpecError(_IMPOSSIBLE)
        multipliers, entropy, knots = solution
        tilts = [-multiplier * e for multiplier, e in zip(multipliers, excess, strict=True)]
        formula = apply("add", base, -entropy, *tilts)
        self._set(formula=formula, ends=(low, high), knots=frozen(knots), entropy=entropy)
        self._set(lower=lower, upper=upper)
        self.__post_init__()

    @property
    def full_support(self) -> tuple[float, float]:  # type: ignore[override]
        return self.ends

    def log_shape(self, x: Expression) -> Expression:
        return broadcast_to(substitute(self.formula, {_NAME: x}), x.shape)

    def pieces(self) -> tuple[Array, Array, Array]:
        heights = np.exp(np.asarray(self.log_shape(Constant(self.knots))))
        return self.knots, heights[:-1], heights[1:]

    def log_tail(self, x: Expression, upper: bool) -> Expression:
        knots = self._table[0]
        return super().log_tail(np.minimum(np.maximum(x, knots[0]), knots[-1]), upper)


def _solve_dual(excess: Array, log_measure: Array, start: Array | None = None) -> Any:
    """Newton's method on the convex ln Z: the multipliers, the probabilities and the entropy.

    Each row of `excess` is a function less its expectation. None means that there is no solution.
    """

    def state(multipliers: Array) -> tuple[float, Array]:
        logs = log_measure - multipliers @ excess
        log_z = float(np.logaddexp.reduce(logs))
        return log_z, np.exp(logs - log_z)

    multipliers = np.zeros(len(excess)) if start is None else start
    log_z, p = state(multipliers)
    least = 1e-12 * np.abs(excess).mean(1) * (start is None)
    for _ in range(_MOST_STEPS):
        miss, size = excess @ p, np.sqrt(np.square(excess) @ p) + 1e-300
        if (np.abs(miss) <= _TOLERANCE * size + least).all():
            return multipliers, p, log_z
        centred = (excess - miss[:, None]) / size[:, None]
        step = np.linalg.solve((centred * p) @ centred.T + 1e-13 * np.eye(len(miss)), miss / size)
        for _ in range(_MOST_HALVINGS):
            trial = state(multipliers + step / size)
            if trial[0] <= log_z + 1e-13 * (1 + abs(log_z)):
                break
            step /= 2
        multipliers, (log_z, p) = multipliers + step / size, trial
        if not log_z > _LEAST_LOG_Z:
            break
    return None


def _on_interval(
    excess: list[Expression], base: Expression, low: float, high: float, centre: float, scale: float
) -> Any:
    """Solve on ever wider quadrature grids: the multipliers, the entropy and a table's knots."""
    nodes, weights = gauss_legendre(8)
    multipliers = np.zeros(len(excess))
    for reach in _REACHES:
        steps = scale * np.sinh(np.linspace(0, np.arcsinh(reach), 400))
        first, last = max(low, centre - steps[-1]), min(high, centre + steps[-1])
        close = min(scale, (last - first) / 2) * 10 ** np.arange(-40, 0, 0.25)
        edges = np.concatenate([centre - steps, centre + steps, low + close, high - close])
        edges = np.unique(edges.clip(first, last))
        x = (edges[:-1, None] + np.diff(edges)[:, None] * nodes).ravel()
        inner = (x > low) & (x < high)
        x, widths = x[inner], np.outer(np.diff(edges), weights).ravel()[inner]
        if len(x) < 100:
            return None
        rows = np.array(
            [np.broadcast_to(evaluate(e, {_NAME: x}), x.shape) for e in (base, *excess)]
        )
        if np.isnan(rows).any() or np.isinf(rows[1:]).any():
            return None
        with np.errstate(all="ignore"):
            solution = _solve_dual(rows[1:], rows[0] + np.log(widths), multipliers)
        if solution is None:
            return None
        multipliers, p, entropy = solution
        cut = ((first > low) | (last < high)) & (np.abs(x - centre) > scale * reach / 10)
        # What lies near an artificial end must matter neither to the mass nor to a constraint.
        sizes = np.vstack([np.ones(len(x)), np.abs(rows[1:])]) * p
        if (sizes[:, cut].sum(1) <= _TOLERANCE * sizes.sum(1)).all() and reach > _REACHES[0]:
            held = x[p > 1e-200]
            knots = np.interp(np.linspace(0, len(held) - 1, 20_000), np.arange(len(held)), held)
            return multipliers, entropy, np.unique(knots)
    return None
