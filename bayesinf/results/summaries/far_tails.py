"""A fresh sample for a question that the fit's own has too few points for. It follows the seed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from bayesinf.fitting import earlier_fits
from bayesinf.fitting.refusals import in_the_models_words
from bayesinf.inference import far_tails
from bayesinf.inference.sample import Sample
from bayesinf.inference.search.modes import mode_at
from bayesinf.inference.search.survey import Survey, survey_from
from bayesinf.inference.target import quietly
from bayesinf.report.progress import Progress
from bayesinf.results.solution import Solution
from bayesinf.results.summaries.quantity import Quantity
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.expressions.graph import evaluate, names, substitute
from bayesinf.spec.expressions.shaping import ravel

#: From a sample and a quantity's values in it: how far each point is from each region, as rows.
type Distances = Callable[[Sample, Array], Array]

# The coordinates that are held are the most influential few, down to this share of the first.
_MOST_INVOLVED, _LEAST_INFLUENCE = 6, 0.1


def _values(solution: Solution, expression: Expression, x: Array) -> Array:
    values = evaluate(expression, solution.plan.values(x, [solution.seed, 6]))
    return np.broadcast_to(values, len(x))


def _involved(solution: Solution, expression: Expression) -> Array:
    """The coordinates that move a quantity most, as each is taken from another draw."""
    plan, x = solution.plan, solution.posterior.few_draws(32)
    used = names(substitute(expression, plan.formulas)).keys() & plan.layout.positions.keys()
    positions = np.sort(
        np.concatenate([[], *(plan.layout.positions[k] for k in used)], None)
    ).astype(int)
    if len(positions) <= 1:
        return positions
    here, influences = _values(solution, expression, x), []
    for position in positions:
        moved = x.copy()
        moved[:, position] = np.roll(x[:, position], 1)
        influences.append(np.nan_to_num(np.abs(_values(solution, expression, moved) - here)).mean())
    count = min(_MOST_INVOLVED, (np.array(influences) > _LEAST_INFLUENCE * max(influences)).sum())
    return np.sort(positions[np.argsort(influences)[::-1][:count]])


@contextmanager
def surveyed(solution: Solution, involved: Array, rng: np.random.Generator) -> Iterator[Survey]:
    """The search again, from the modes of a fit, such that the `involved` can be held."""
    modes = solution.posterior.modes
    with Progress(None) as bar, in_the_models_words(solution.plan):
        space = solution.space().reframed(cuts=None)
        space = replace(space, target=replace(space.target, progress=bar))
        known, first = space.evaluate(np.array([m.shape.mean for m in modes])).x, modes[0].shape
        mode = mode_at(space, first.mean, None if first.is_diagonal else first.root)
        yield survey_from(space, mode, rng, known, involved)


@quietly()
def dense_sample(
    quantity: Quantity, element: int, distances: Distances
) -> tuple[Sample, Array] | None:
    """A sample that reaches into some regions of one element, and that element's values in it."""
    solution, posterior = quantity.solution, quantity.solution.posterior
    if posterior.frame is None or posterior.failure:
        return None
    expression = ravel(quantity.expression)[element] if quantity.shape else quantity.expression
    rng, involved = np.random.default_rng([solution.seed, 7]), _involved(solution, expression)

    def apart(sample: Sample) -> Array:
        return distances(sample, _values(solution, expression, sample.x))

    with surveyed(solution, involved, rng) as survey:
        sample = far_tails.deepened(survey, involved, apart, rng)
    if sample is None:
        return None
    sample = earlier_fits.reweighted(solution.plan, sample, solution.seed)
    return sample, _values(solution, expression, sample.x)
