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
from bayesinf.inference.samplers.importance import Goal, Sequence, Weighted, Witnesses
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
# Each step fits so many new components to the furthest points that are worth so many.
_OUTPOSTS, _RESOLVED, _MOST_STEPS, _STEPS_OF_SCOUTS = 3, 15, 20, 4
# Minor peaks are drawn from the scans to this power.
_TEMPERING = 0.2
# The work that one question may take, about twenty seconds'; and that its scouts may.
_WORK, _WORK_OF_SCOUTS = 2e10, 2e9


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
    best, most = None, 0.0
    options = [(held, _WORK) for held in mixtures.splits(survey, involved, rng)]
    # A far tail may belong to a minor peak in which the width is larger. That shows best while the
    # involved coordinates are still solved for, so such a sample scouts for the others.
    if (
        len(hard := mixtures.splits(survey, involved[:0], rng)[0])
        and not np.isin(involved, hard).all()
    ):
        options.insert(0, (hard, _WORK_OF_SCOUTS))
    for held, work in options:
        if (proposal := mixtures.proposal(survey, held, rng)) is None:
            continue
        bulk = importance.weighted_sample(*proposal, Witnesses.nobody(held), Goal(ESS, False), rng)
        if not bulk.is_sound:
            continue
        base = [*bulk.mixture, *_far_scans(survey, held, involved, rng)]
        if best is not None:
            values = survey.space.coordinates(best.x)[:, held]
            for row in distances(best):
                base += normalised(_outposts(best, values, row, rng), 0.5)
        sample, points = _walk_out(proposal.integrand, normalised(base), distances, work, rng)
        if points > most or best is None:
            best, most = sample, points
        if most >= ENOUGH / 2:
            break
    return best if most else None


def _far_scans(survey: Survey, held: Array, involved: Array, rng: np.random.Generator) -> Mixture:
    """The scans with their minor peaks raised, and with the tails of each involved one."""
    if not np.isin(held, survey.landscape.peaks.rest.core).all():
        return []
    tables = [mixtures.complete_scan(survey.landscape, 0, i, rng).table for i in held]
    tempered = [
        Table(table.knots, _TEMPERING * table.logs) if i in survey.landscape.hard else table
        for i, table in zip(held, tables, strict=True)
    ]
    tails: Mixture = [
        (1.0, Product((*tables[:i], _flattened(tables[i]), *tables[i + 1 :])))
        for i in np.flatnonzero(np.isin(held, involved))
    ]
    return [(0.5, Product(tuple(tempered))), *normalised(tails, 0.5)]


def _walk_out(
    integrand: importance.Integrand,
    base: Mixture,
    distances: Distances,
    work: float,
    rng: np.random.Generator,
) -> tuple[Sample, float]:
    """The sample, and the effective points in the region that has the fewest."""
    nobody, count = Witnesses.nobody(integrand.held), importance.first_count(integrand)
    most, arrivals = importance.most_points(integrand, work), 0
    earlier: Mixture = []
    latest: Mixture = []

    def grown(sequence: Sequence) -> tuple[Weighted, Array, float]:
        rows = distances((found := sequence.grow(nobody)).sample)
        if any(unresolved_mass(found.sample, row) for row in rows):
            return found, rows, 0.0
        return found, rows, min(found.ess, *(effective_points(found.sample, r == 0) for r in rows))

    for step in range(_MOST_STEPS if len(integrand.held) else 1):
        mixture = [*base, *normalised(earlier, 0.6), *normalised(latest, 1.0)]
        found, rows, points = grown(sequence := Sequence(integrand, mixture, count, rng))
        arrivals += points >= FEWEST
        if points >= ENOUGH / 2 or arrivals > 1 or not len(integrand.held):
            break
        # Scouts can only move the hard coordinates, so more steps would take them no further.
        if work < _WORK and step == _STEPS_OF_SCOUTS:
            break
        earlier += latest
        latest = [part for row in rows for part in _outposts(found.sample, found.values, row, rng)]
    while points < ENOUGH and 2 * found.drawn <= most and (points or found.drawn < 8 * count):
        found, rows, points = grown(sequence)
    return found.sample, points


def unresolved_mass(sample: Sample, distances: Array) -> float:
    """The mass next to a region that lies in too few points to tell how much is inside it."""
    frontier = _frontier(sample, distances)
    return float(sample.weights[frontier] @ (distances[frontier] > 0))


def _frontier(sample: Sample, distances: Array) -> Array:
    """The points that lie as far towards a region as the sample resolves, from the bulk on.

    Points that leap straight into the region prove nothing: its mass may lie on another way there.
    """
    order = np.argsort(distances)
    logs = sample.log_weights[order]
    effective = np.exp(2 * np.logaddexp.accumulate(logs) - np.logaddexp.accumulate(2 * logs))
    unresolved = np.flatnonzero(effective < _RESOLVED)
    return order[: max(unresolved[-1] + 2, (distances == 0).sum())]


def _outposts(sample: Sample, held: Array, distances: Array, rng: np.random.Generator) -> Mixture:
    """Components for the held values of the points at the frontier."""
    frontier = _frontier(sample, distances)
    own = Sample(held[frontier], sample.log_weights[frontier], sample.batch[frontier])
    values = own.x[own.resampled(2000, rng)]
    spread = np.fmax(values.std(0), 1e-3 * held[frontier].std(0)) + 1e-300
    shape = Gaussian(values.mean(0), np.diag(spread)).fitted(values, floor=1e-3)
    students = proposals.fitted([(1.0, Student(shape))], values, _OUTPOSTS, rng)
    if len(np.unique(values[:, 0])) < FEWEST:
        return students
    # A region may be spread over more peaks than a few Students can follow.
    return [*students, (0.5, Product(tuple(map(Table.of_points, values.T))))]
