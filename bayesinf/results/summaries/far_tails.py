"""Far tails, each by a fit of its own.

The probability of a region is the evidence of the model that is kept within it, over the evidence
of the whole. That model is fitted like any other, so a tail gets the same search and the same
cross-checks as the bulk, whatever the quantity is made of. Its points then take the place of the
few that the first sample has there.

Samples here have one column, which is the quantity itself.
"""

from typing import Any

import numpy as np
from scipy import special

from bayesinf.compiler.rewrites.base import with_term
from bayesinf.errors import BayesinfError, ConvergenceError
from bayesinf.fitting.stages import Request
from bayesinf.inference.posterior import SMC, pooled
from bayesinf.inference.sample import BATCHES, Integral, Ranked, Sample
from bayesinf.results.solution import Solution, solve
from bayesinf.results.summaries.quantity import Quantity
from bayesinf.spec.arrays import Array
from bayesinf.spec.circles import Circle
from bayesinf.spec.distributions.flat import Flat, Uniform
from bayesinf.spec.expressions.expression import Constant, Expression
from bayesinf.spec.expressions.graph import replacing
from bayesinf.spec.expressions.shaping import ravel
from bayesinf.spec.model import Model
from bayesinf.spec.parameter import Parameter

#: A tail is far if it holds less probability than this. So an ordinary limit never is, however
#: small the sample of a very large quantity.
FAR = 0.02
#: A far tail with fewer effective points than this gets more.
FEW = 60
# A fit has reached a region once this share of its weight lies inside.
_REACHED = 0.15
# The most fits with ever steeper walls; and how much steeper the next is, if the points lie close.
_MOST_WALLS, _STEEPER = 6, 30.0
# At z sigma a normal tail falls by e in 1 / z**2 of the way there. Other tails fall more slowly.
_MOST_Z_SQUARED = 30.0
# A region that a sample has hardly met cannot be more probable than this, unless that is wrong.
_MOST_PROBABLE = 0.3
# Below this, in ln, a probability is 0 in floating point.
_LOG_TINY = -700.0
# The frontier of a sample is the furthest stretch that is worth so many points.
_RESOLVED = 15
# A wall can push a few per cent of a tail onto ridges that neither a mixture nor a few hundred
# tempered particles reach. All batches miss them alike, so this relative error is added.
_MISSED_RIDGES = 0.02


def worth_of_a_point(quantity: Quantity) -> float:
    """What each point of the fit's own sample is worth, in independent ones."""
    posterior = quantity.solution.posterior
    found = posterior.diagnostics
    return min(found.ess / found.draws, 1) if posterior.is_correlated and found else 1


def of_element(quantity: Quantity, element: int) -> Sample:
    """The fit's own sample of one element."""
    sample = quantity.sample
    return Sample(quantity.values[:, element, None], sample.log_weights, sample.batch)


def effective_points(sample: Sample, inside: Array) -> float:
    logs = sample.log_weights[inside]
    weights = np.exp(logs - logs.max(initial=-np.inf))
    return float(weights.sum() ** 2 / (weights @ weights)) if len(logs) else 0.0


def distances(values: Array, low: float, high: float) -> Array:
    """How far each value lies from a region."""
    return np.fmax(np.fmax(low - values, values - high), 0)


def frontier(sample: Sample, apart: Array) -> Array:
    """The points that lie as far towards a region as the sample resolves, from the bulk on.

    Points that leap straight into the region prove nothing: its mass may lie on another way there.
    """
    order = np.argsort(apart)
    logs = sample.log_weights[order]
    effective = np.exp(2 * np.logaddexp.accumulate(logs) - np.logaddexp.accumulate(2 * logs))
    return order[: max(np.flatnonzero(effective < _RESOLVED)[-1] + 2, (apart == 0).sum())]


def unresolved_mass(sample: Sample, apart: Array) -> float:
    """The mass next to a region that lies in too few points to tell how much is inside it."""
    rows = frontier(sample, apart)
    return float(sample.weights[rows] @ (apart[rows] > 0))


def leaking_mass(sample: Sample, low: float, high: float) -> float:
    """The mass that tails from outside may put into a region, if they fall exponentially.

    Many light points inside, as of a rare hypothesis, say nothing of the tail of a heavy one.
    """
    mass = 0.0
    for apart in low - sample.x[:, 0], sample.x[:, 0] - high:
        if (outside := apart >= 0).sum() > _RESOLVED:
            rows = np.flatnonzero(outside)[frontier(_rows(sample, outside), apart[outside])]
            weights, start = sample.weights[rows], apart[rows].max()
            if (moment := weights @ (start - apart[rows])) > 0:
                with np.errstate(over="ignore"):
                    mass += weights.sum() * np.exp(-start * weights.sum() / moment)
    return float(mass)


def with_region(
    quantity: Quantity, element: int, sample: Sample, low: float, high: float
) -> Sample | None:
    """The sample with a fit's worth of points between two values; None if that fit fails."""
    solution = quantity.solution
    if solution.posterior.failure or (whole := solution.posterior.rough_evidence) is None:
        return None
    try:
        found = _region(quantity, element, low, high, whole.log + _LOG_TINY)
    except BayesinfError:
        return None
    if found is None:
        return None
    inner, own = found
    share = Integral(own.log - whole.log, own.deviations - whole.deviations)
    outer = _rows(sample, (sample.x[:, 0] <= low) | (sample.x[:, 0] >= high))
    if share.log < _LOG_TINY:
        return outer
    if share.log > np.log(_MOST_PROBABLE):
        raise ConvergenceError(
            f"the fit has missed much of the posterior, where {quantity.name} lies between {low:g} "
            f"and {high:g}; fit again with a start= there",
            solution,
        )
    others = Integral(np.log1p(-np.exp(share.log)), np.zeros(BATCHES))
    with np.errstate(divide="ignore"):
        return pooled([(outer, others), (inner, share)])[0]


def _rows(sample: Sample, rows: Array) -> Sample:
    return Sample(sample.x[rows], sample.log_weights[rows], sample.batch[rows])


def _region(
    quantity: Quantity, element: int, low: float, high: float, floor: float
) -> tuple[Sample, Integral] | None:
    """Points within a region, and the integral over it; or a bound on that, if below `floor`."""
    solution, (lower, upper) = quantity.solution, quantity.support(element)
    expression = ravel(quantity.expression)[element] if quantity.shape else quantity.expression
    nearest = distances(quantity.values[:, element], low, high).argmin()
    start = {name: solution.sample_values[name][nearest] for name in solution.model.parameters}
    prior = None if quantity.own_parameter is None or quantity.shape else quantity.own_prior
    if circle := quantity.circle:
        turn = Circle(quantity.cuts[element].place, circle.period)
        expression, lower, upper = turn.wrapped(expression), turn.lower, turn.lower + turn.period
        if low >= upper or high <= lower:
            return None
        if isinstance(prior, Uniform):
            return _arc(quantity, circle, max(low, lower), min(high, upper), start)
    if isinstance(prior, Flat | Uniform):
        # New bounds are only new numbers, so nothing need be compiled again.
        low, high = max(low, lower), min(high, upper)
        narrower = type(prior)(low, high)
        start[quantity.name] = np.clip(
            start[quantity.name], *np.nextafter([low, high], [high, low])
        )
        fitted = _fitted(solution, solution.model.with_priors({quantity.name: narrower}), start)
        log_factor = float(narrower.log_density(Constant(low)) - prior.log_density(Constant(low)))
        return _within(Quantity(fitted, fitted.resolve(expression)), low, high, log_factor)

    width = min(
        _tail_width(quantity.ranked(element), low, high), min(high, upper) - max(low, lower)
    )
    for _ in range(_MOST_WALLS):
        model = with_term(solution.model, "region", _log_wall(expression, low, high, width))
        walled = Quantity(fitted := _fitted(solution, model, start), fitted.resolve(expression))
        values, evidence = walled.values[:, 0], fitted.posterior.rough_evidence
        apart = distances(values, low, high)
        if walled.sample.weights @ (apart == 0) > _REACHED:
            return _within(walled, low, high, _log_wall(values, low, high, width))
        if evidence is not None and evidence.log < floor:
            return of_element(walled, 0), evidence
        # A tail that falls by e in a length t holds the points width**2 / t short of the region.
        short = float(Ranked(walled.sample, apart).value_at(0.5)) / width
        width /= short if short > 1.5 else _STEEPER
        start = {name: fitted.sample_values[name][apart.argmin()] for name in start}
    return None


def _arc(
    quantity: Quantity, circle: Circle, low: float, high: float, start: dict[str, Array]
) -> tuple[Sample, Integral] | None:
    """The same for an angle with a uniform prior, which is kept to an arc."""
    solution, name = quantity.solution, quantity.name
    on_arc = Parameter(name, Uniform(low, high))
    model = solution.model.transformed(replacing({name: circle.wrapped(on_arc)}))
    start[name] = np.clip(
        quantity.unrolled(start[name], 0), *np.nextafter([low, high], [high, low])
    )
    fitted = _fitted(solution, model, start)
    return _within(Quantity(fitted, on_arc), low, high, np.log(circle.period / (high - low)))


def _fitted(solution: Solution, model: Model, start: dict[str, Array]) -> Solution:
    return solve(model, Request(solution.seed, solution.requested_ess, start=start), None)


def _tail_width(ranked: Ranked, low: float, high: float) -> float:
    """A guess at the length in which the posterior falls by e, where it meets a region."""
    below, median, above = ranked.value_at(special.ndtr(np.array([-1.0, 0, 1])))
    sigma = max(above - median if low > median else median - below, 1e-3 * (above - below))
    distance = max(float(distances(median, low, high)), sigma) or float(np.ptp(ranked.values))
    return distance / min((distance / (sigma or distance)) ** 2, _MOST_Z_SQUARED)


def _log_wall(values: Expression | Array, low: float, high: float, width: float) -> Any:
    """A smooth wall, since NUTS cannot cross a sharp one. It is divided out again afterwards."""
    sides = [(low, 1 / width), (high, -1 / width)]
    return sum(special.log_ndtr((values - end) * slope) for end, slope in sides if np.isfinite(end))


def _within(
    fitted: Quantity, low: float, high: float, log_factor: Array | float
) -> tuple[Sample, Integral] | None:
    """The points and the integral within a region, with a factor of the density divided out."""
    if (evidence := fitted.solution.posterior.rough_evidence) is None:
        return None
    sample = of_element(fitted, 0)
    inside = distances(sample.x[:, 0], low, high) == 0
    terms = np.exp(-np.where(inside, log_factor, np.inf))
    batches = sample.by_batch(terms)
    deviations = evidence.deviations + batches / batches.mean() - sample.shares
    if SMC in fitted.solution.posterior.samplers:
        deviations = deviations + _MISSED_RIDGES * np.sqrt(BATCHES) * (-1) ** np.arange(BATCHES)
    undone = Sample(sample.x, sample.log_weights - log_factor, sample.batch)
    return _rows(undone, inside), Integral(evidence.log + np.log(batches.mean()), deviations)
