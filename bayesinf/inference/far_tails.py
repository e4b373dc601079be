"""More points where a question needs them: beyond a far quantile, or in an improbable region.

The coordinates that the quantity depends on are held, and the mixture gains components that walk
out towards the region, by the cross-entropy method (Rubinstein, 1997). The result is a weighted
sample of the whole posterior, like any other, but dense in that region.
"""

from collections.abc import Callable

import numpy as np

from bayesinf.inference import mixtures
from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.sample import Sample
from bayesinf.inference.samplers import importance, proposals
from bayesinf.inference.samplers.importance import Goal, Sequence, Witnesses
from bayesinf.inference.samplers.proposals import Mixture, Product, Student, normalised
from bayesinf.inference.search.survey import Survey
from bayesinf.inference.settings import DEPTH, ESS
from bayesinf.inference.table import Table
from bayesinf.spec.arrays import Array

#: For a sample, how far each point lies from each region of interest, as rows. It is 0 within one.
type Distances = Callable[[Sample], Array]

#: A region is known well enough with this many effective points in it: its mass to 5 % or better.
ENOUGH = 400
#: With fewer than this, it is not known at all.
FEWEST = 50
# Each step fits the new components to this share of the points, those closest to the region.
_ELITE, _MOST_STEPS = 0.05, 14
# Once so many points are within a region, they alone are fitted, by so many components.
_FEWEST_INSIDE, _OUTPOSTS = 30, 6
# Scouts are drawn from the scans to this power.
_TEMPERING = 0.2
# The work that one question may take, about twenty seconds'.
_WORK = 2e10


def effective_points(sample: Sample, inside: Array) -> float:
    logs = sample.log_weights[inside]
    weights = np.exp(logs - logs.max(initial=-np.inf))
    return float(weights.sum() ** 2 / (weights @ weights)) if len(logs) else 0.0


def _flattened(table: Table) -> Table:
    """The table with as much mass in each decade of its tails as in the next."""
    below = np.append(0, np.cumsum(table.masses))
    above = np.append(np.cumsum(table.masses[::-1])[::-1], 0)
    return Table(table.knots, table.logs - np.log(np.minimum(below, above) + np.exp(-DEPTH)))


def deepened(
    survey: Survey, involved: Array, distances: Distances, rng: np.random.Generator
) -> Sample | None:
    """A sample that is dense in some regions, or None if no mixture suits the posterior.

    Args:
        survey: Its core must hold the `involved` coordinates.
        involved: Those that the distances mostly depend on.
        distances: Says where the regions are.
        rng: The source of randomness.
    """
    scouts, best, most = _scouts(survey, involved, rng), None, 0.0
    for held in mixtures.splits(survey, involved, rng):
        if (proposal := mixtures.proposal(survey, held, rng)) is None:
            continue
        nobody = Witnesses.nobody(held)
        bulk = importance.weighted_sample(*proposal, nobody, Goal(ESS, False), rng)
        if not bulk.is_sound:
            continue
        base = list(bulk.mixture)
        if np.isin(held, survey.landscape.peaks.rest.core).all():
            tables = [mixtures.complete_scan(survey.landscape, 0, i, rng).table for i in held]
            for i in np.flatnonzero(np.isin(held, involved)):
                far = Product((*tables[:i], _flattened(tables[i]), *tables[i + 1 :]))
                base.append((0.5 / len(involved), far))
        if scouts is not None:
            values = survey.space.coordinates(scouts.x)[:, held]
            for row in distances(scouts):
                base += normalised(_outposts(values, scouts.log_weights, row, rng), 0.5)
        sample, points = _walk_out(proposal.integrand, normalised(base), nobody, distances, rng)
        if points > most:
            best, most = sample, points
        if most >= ENOUGH / 2:
            break
    return best


def _scouts(survey: Survey, involved: Array, rng: np.random.Generator) -> Sample | None:
    """Points of every minor peak, since a far tail may belong to one in which a width is larger."""
    held = mixtures.splits(survey, involved[:0], rng)[0]
    if not len(held) or (proposal := mixtures.proposal(survey, held, rng)) is None:
        return None
    tables = [mixtures.complete_scan(survey.landscape, 0, i, rng).table for i in held]
    tempered = Product(tuple(Table(table.knots, _TEMPERING * table.logs) for table in tables))
    mixture, count = (
        [*proposal.mixture, *proposal.fixed, (1.0, tempered)],
        importance.first_count(proposal.integrand),
    )
    return Sequence(proposal.integrand, mixture, 2 * count, rng).grow(Witnesses.nobody(held)).sample


def _walk_out(
    integrand: importance.Integrand,
    base: Mixture,
    nobody: Witnesses,
    distances: Distances,
    rng: np.random.Generator,
) -> tuple[Sample, float]:
    """The sample, and the effective points in the region that has the fewest."""
    count = importance.first_count(integrand)
    outposts: Mixture = []
    was_inside = 0
    for _ in range(_MOST_STEPS if len(integrand.held) else 1):
        sequence = Sequence(integrand, [*base, *normalised(outposts, 1.5)], count, rng)
        rows = distances((found := sequence.grow(nobody)).sample)
        points = min(effective_points(found.sample, row == 0) for row in rows)
        was_inside += points >= FEWEST
        if points >= ENOUGH / 2 or was_inside > 1 or not len(integrand.held):
            break
        outposts = [
            part
            for row in rows
            for part in _outposts(found.values, found.sample.log_weights, row, rng)
        ]
    most = importance.most_points(integrand, _WORK)
    while min(points, found.ess) < ENOUGH and 2 * found.drawn <= most:
        if points * most / found.drawn < FEWEST / 10 and len(integrand.held):
            break
        rows = distances((found := sequence.grow(nobody)).sample)
        points = min(effective_points(found.sample, row == 0) for row in rows)
    return found.sample, min(points, found.ess)


def _outposts(
    points: Array, log_weights: Array, distances: Array, rng: np.random.Generator
) -> Mixture:
    """Components for the points that are within a region, or else closest to it."""
    count = max(int(_ELITE * len(distances)), 1)
    inside = distances == 0
    elite = inside if inside.sum() >= _FEWEST_INSIDE else distances <= np.sort(distances)[count - 1]
    values = importance.resampled(points[elite], log_weights[elite], 2000, rng)
    spread = np.fmax(values.std(0), 1e-3 * points[elite].std(0)) + 1e-300
    shape = Gaussian(values.mean(0), np.diag(spread)).fitted(values, floor=1e-3)
    students = proposals.fitted([(1.0, Student(shape))], values, _OUTPOSTS, rng)
    if len(np.unique(values[:, 0])) < _FEWEST_INSIDE:
        return students
    # A region may be spread over more peaks than a few Students can follow.
    return [*students, (0.5, Product(tuple(map(Table.of_points, values.T))))]
