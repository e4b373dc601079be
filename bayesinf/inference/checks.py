"""Second witnesses. No method is taken on its own diagnostics, since none sees what it missed."""

from dataclasses import replace

import numpy as np

from bayesinf.inference.gaussian import Gaussian, split
from bayesinf.inference.sample import BATCHES, Integral, Sample
from bayesinf.inference.samplers import smc
from bayesinf.inference.samplers.annealing import Annealing
from bayesinf.inference.samplers.convergence import Run
from bayesinf.inference.samplers.preconditioning import refitted
from bayesinf.inference.samplers.proposals import Product
from bayesinf.inference.search.modes import anchored
from bayesinf.inference.search.newton import ascend
from bayesinf.inference.search.rest import Rest
from bayesinf.inference.search.scans import BETTER
from bayesinf.inference.search.survey import Survey, survey_from
from bayesinf.inference.settings import DENSE, EVIDENCE_ERROR
from bayesinf.inference.table import prior_table
from bayesinf.inference.target import Space
from bayesinf.spec.arrays import Array

# Two samples agree if these quantiles of every coordinate do, within so many errors. That leaves
# chance one false alarm in a thousand fits of a hundred coordinates, and an alarm only costs time.
_LEVELS, _ERRORS = np.array([0.05, 0.5, 0.95]), 5.5
# The points of an annealed check, and the fewest of them that must be effective.
_ANNEALED, _FEWEST_EFFECTIVE = 384, 40
# Where each of them takes so many evaluations, a third of those points must do.
_DEAR = 50
# An annealed evidence may take this much work, about half a minute's.
_WORK_FOR_EVIDENCE = 3e10
# So many draws of NUTS serve as witnesses where each costs a maximisation.
_MOST_WITNESSES = 1000
# So many particles that lie in no known peak are climbed from, and this many sigmas is "in" one.
_MOST_CLIMBED, _IN_A_PEAK = 24, 3.0
# Chains may have missed no more than this share of the mass.
_UNSEEN = 2e-3


def thinned(points: Array) -> Array:
    return points[:: 1 + len(points) // _MOST_WITNESSES]


def agree(space: Space, run: Run, other: Sample, other_ess: float = np.inf) -> bool:
    """Whether another sample has the quantiles of the chains."""
    edges = np.quantile(run.chains.x.reshape(-1, space.size), _LEVELS, axis=0)
    below = np.array([other.weights @ (other.x < edge) for edge in edges])
    # On this scale the error of a share is the same at every level.
    misses = np.arcsin(np.sqrt(below.clip(0, 1))) - np.arcsin(np.sqrt(_LEVELS))[:, None]
    return bool(
        np.abs(misses).max() < _ERRORS * np.sqrt(1 / run.diagnostics.ess + 1 / other_ess) / 2
    )


def _annealing(space: Space, run: Run) -> tuple[Annealing, Array]:
    """Annealing of all the coordinates from the shape of the draws, and its centre."""
    shape = refitted(run.shape, run.chains)
    is_usable = space.evaluate(shape.mean).log_density > run.chains.log_density.min()
    centre = shape.mean if is_usable else run.chains.flat[run.chains.log_density.argmax()]
    annealing = Annealing.about(space, Rest.of(shape, np.zeros(0, int)), centre)
    # Where NUTS needs long trajectories, short moves would only diffuse.
    leaps = max(annealing.leaps, int(run.chains.statistics["n_steps"].mean() / 3))
    return replace(annealing, leaps=leaps), centre


def _annealed(annealing: Annealing, centre: Array, count: int, rng: np.random.Generator) -> Sample:
    each = min(count, _ANNEALED)
    parts = [annealing.draw(np.tile(centre, (each, 1)), rng) for _ in range(count // each)]
    x, log_weights = np.concatenate([p[1].x for p in parts]), np.concatenate([p[2] for p in parts])
    return Sample(x, np.fmax(log_weights, -1e300), np.arange(count) % BATCHES)


def _more_steps(annealing: Annealing, sample: Sample, variance: float) -> Annealing:
    """With enough steps that the logarithms of the weights should have this variance."""
    low, high = np.quantile(sample.log_weights, [0.5, 0.977])
    factor = np.clip(((high - low) / 2) ** 2 / variance, 2, 6)
    return annealing.with_steps(annealing.steps * factor)


def agree_with_annealing(space: Space, run: Run, rng: np.random.Generator) -> bool:
    """Whether independent points, annealed from a product of slices, end up where the chains are.

    They get more steps until they agree, or have cost as much as the chains did.
    """
    annealing, centre = _annealing(space, run)
    budget = run.chains.statistics["n_steps"].sum()
    while True:
        count = _ANNEALED if annealing.cost < _DEAR else _ANNEALED // 3
        sample = _annealed(annealing, centre, count, rng)
        # Uneven weights are tempered, which leaves the points between the slices and the density.
        for power in 0.7 ** np.arange(30):
            tempered = Sample(sample.x, power * sample.log_weights, sample.batch)
            if (ess := 1 / (tempered.weights @ tempered.weights)) >= _FEWEST_EFFECTIVE:
                break
        if agree(space, run, tempered, ess):
            return True
        if count * annealing.cost > budget:
            return False
        annealing = _more_steps(annealing, sample, 2.0)


def annealed_evidence(space: Space, run: Run, rng: np.random.Generator) -> Integral | None:
    """The integral by annealing, or None if its weights cannot be made even."""
    annealing, centre = _annealing(space, run)
    most = _WORK_FOR_EVIDENCE / space.target.density.work
    while True:
        trial = _annealed(annealing, centre, _ANNEALED, rng)
        if (ess := 1 / (trial.weights @ trial.weights)) > _ANNEALED / 5:
            break
        if 8 * _ANNEALED * (annealing := _more_steps(annealing, trial, 1.0)).cost > most:
            return None
    count = _ANNEALED * int(np.ceil(max(1.5 * (1 / ess - 1 / _ANNEALED) / EVIDENCE_ERROR**2, 4)))
    sample = _annealed(annealing, centre, count, rng)
    return Integral(sample.log_total - np.log(count), sample.shares - 1)


def tempered_particles(survey: Survey, rng: np.random.Generator) -> tuple[Survey, Array]:
    """Particles u from the priors, and the survey with whatever they have found that it had not."""
    space, landscape, peaks = survey.space, survey.landscape, survey.landscape.peaks
    if not len(core := peaks.rest.core):
        return survey, np.empty((0, space.size))
    best, height = peaks.summit.u[0], peaks.summit.log_density[0]
    sigmas = np.linalg.norm(peaks.summit.basis[0], axis=1)
    prior = Product(tuple(prior_table(space, i, best[i], sigmas[i]) for i in core))
    particles = np.unique(smc.tempered(space, peaks.rest, best, prior, rng), axis=0)
    if len(landscape.searched):
        reach = _IN_A_PEAK + np.sqrt(len(core))
        strays = (u for u in rng.permutation(particles) if peaks.distances(u).min() > reach)
        landscape.climb(np.array([u for u, _ in zip(strays, range(_MOST_CLIMBED), strict=False)]))
    if peaks.summit.log_density[0] <= height + BETTER:
        return survey, particles
    x, known, mode = space.evaluate(particles).x, space.evaluate(peaks.summit.u).x, peaks.mode(0)
    space, shift = anchored(space.reframed(cuts=None), mode)
    survey = survey_from(space, mode.shifted(shift), rng, known)
    return survey, survey.space.coordinates(x)


def have_seen_all(survey: Survey, run: Run) -> bool:
    """Whether chains have been to each mode that matters, and as far as each scan has mass."""
    space, landscape, u = survey.space, survey.landscape, run.chains.flat
    searched, modes = landscape.searched, survey.modes
    if not len(searched):
        return True
    for mode in modes:
        distances = np.linalg.norm(mode.shape.marginal(searched).whiten(u[:, searched]), axis=1)
        is_weighty = mode.log_mass > modes[0].log_mass + np.log(_UNSEEN)
        if is_weighty and distances.min() > _IN_A_PEAK + np.sqrt(len(searched)):
            return False
    for found in landscape.scans:
        own, table = u[:, found.position], found.table
        below, above = table.cdf(np.array([own.min(), own.max()]))
        for share, level in (below, below / 2), (1 - above, (1 + above) / 2):
            if share * np.exp(table.log_integral - landscape.peaks.log_mass[0]) > _UNSEEN:
                offsets = found.cells.u[:, found.position] - table.quantile(np.array(level))
                cell = found.cells.u[np.abs(offsets).argmin()]
                exact = _log_marginal(space, modes[0].shape, cell, found.position)
                log_mass = table.log_integral + exact - found.log_marginal(cell[found.position])
                if share * np.exp(log_mass - modes[0].log_mass) > _UNSEEN:
                    return False
    return True


def _log_marginal(space: Space, shape: Gaussian, u: Array, position: int) -> float:
    """Laplace's integral over all the other coordinates, with a Hessian of its own for the rest.

    A scan takes that to be the same everywhere, which in a hierarchy it is not.
    """
    if space.size > DENSE:
        return -np.inf
    top = ascend(space, u[None], split(shape.root, np.array([position]))[1][None], 40)
    others = Gaussian(u, np.delete(top.basis[0], position, 0))
    return float(top.log_density[0] + others.log_volume + (space.size - 1) * np.log(2 * np.pi) / 2)
