"""From what the search found to a first proposal: which coordinates to hold, and their mixture."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from bayesinf.inference.blocks import factorised
from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.samplers.annealing import Annealing
from bayesinf.inference.samplers.collapsed import Collapsed, Direct, Integrand
from bayesinf.inference.samplers.importance import resampled
from bayesinf.inference.samplers.proposals import Mixture, Product, Student, log_mixture, normalised
from bayesinf.inference.search.bends import BENT, STRAIGHT, along_ridge
from bayesinf.inference.search.conditional import Conditional
from bayesinf.inference.search.curvature import measured_shape
from bayesinf.inference.search.landscape import Landscape
from bayesinf.inference.search.newton import Summit
from bayesinf.inference.search.scans import Scan
from bayesinf.inference.search.survey import Survey, Tails
from bayesinf.inference.settings import MIXTURE_COORDINATES
from bayesinf.inference.table import prior_table
from bayesinf.spec.arrays import Array

# A peak's share goes as this power of its mass, since Laplace's masses are rough.
_FLATTENING = 0.7
# All peaks also get an even part of this share, so that the least of them is weighed well too.
_EVEN_SHARE = 0.5
# So many of the heaviest peaks have their widths measured, and get a product of scans.
_MOST_MEASURED, _MOST_PRODUCTS = 16, 8
# The shares of the scans, of the stretches along ridges and of the priors, beside 1 for the peaks.
_SCANS, _STRETCHES, _PRIORS = 1.0, 0.3, 0.1
# That of the product over blocks of coordinates, where there are several.
_BLOCKS = 1.0
# A ridge is cut into stretches at these probabilities of its scan.
_CUTS = ndtr(np.arange(-4, 4.1, 0.8))
# Annealing gets more steps until the logarithms of its weights have this variance or less.
_EVEN, _TRIAL_POINTS, _MOST_STEPS = 0.8, 256, 200


class Proposal(NamedTuple):
    """An integrand, a mixture for its held coordinates, and components that are never refitted."""

    integrand: Integrand
    mixture: Mixture
    fixed: Mixture


def splits(survey: Survey, also: Array, rng: np.random.Generator) -> list[Array]:
    """Sets of coordinates to hold, from the fewest that may do to the most a mixture can take.

    Each set includes those of `also`.
    """
    landscape, peaks, size = survey.landscape, survey.landscape.peaks, survey.space.size
    fewest, options = landscape.hard, []
    # Beside a hard coordinate, another that is nonlinear is rarely Gaussian everywhere.
    if len(fewest) and len(landscape.searched) <= MIXTURE_COORDINATES // 3:
        fewest = landscape.searched
    if survey.bend.depth > STRAIGHT:
        bent = survey.bend.coordinates
        # A ridge makes the scans of all its coordinates rough, though one may be enough to hold.
        needed = np.union1d(unbent := np.setdiff1d(fewest, bent), landscape.with_valleys)
        # Two branches can give them all a valley, and yet be told apart by one.
        has_branches = survey.bend.depth > BENT and np.isin(bent, needed).all()
        for held in (unbent, needed, fewest) if has_branches else (needed, fewest):
            held = np.union1d(held, also).astype(int)
            options.append(along_ridge(survey.space, peaks.rest, peaks.summit, bent, held, rng))
    options = options or [fewest]
    widest = np.union1d(options[-1], landscape.searched)
    if survey.bend.depth > BENT and np.isin(survey.bend.coordinates, options[0]).any():
        # A ridge may have a second branch that no peak shows. Then its other coordinates may do.
        other = np.setxor1d(options[0], survey.bend.coordinates)
        if np.isin(other, survey.bend.coordinates).any():
            options.insert(1, other)
    options += [widest]
    options += [peaks.rest.core] if len(peaks.rest.core) <= MIXTURE_COORDINATES else []
    options += [np.arange(size)] if size <= MIXTURE_COORDINATES else []
    distinct = dict.fromkeys(tuple(np.union1d(held, also)) for held in options)
    return [np.array(held, int) for held in distinct]


def outskirts(tails: Tails, held: Array) -> Mixture:
    """A component for each far decade that matters, to the mass or to a variance."""
    return [
        (float(np.clip(np.exp(log_mass / 2), 2e-3, 0.1)), Student(shape.marginal(held)))
        for tail in tails.values()
        for decade, (log_mass, shape) in enumerate(zip(tail.log_mass, tail.shapes, strict=False))
        if tail.position in held and log_mass + min(decade + 1, 4) * np.log(100) > np.log(1e-6)
    ]


def far_ends(survey: Survey, coordinates: Array, rng: np.random.Generator) -> Mixture:
    """Components in all the coordinates, for the stretches along some that lie beyond the mode."""
    rest, shape = survey.landscape.peaks.rest, survey.modes[0].shape
    others, ends = rest.step(np.eye(len(rest))).T, []
    for position in coordinates:
        for mass, stretch in _stretches(complete_scan(survey.landscape, 0, position, rng)):
            whole = Gaussian(stretch.mean, np.hstack([stretch.root, others]))
            if np.linalg.norm(shape.whiten(whole.mean)) > 3:
                ends.append((float(np.clip(np.sqrt(mass) / 4, 2e-3, 0.05)), Student(whole)))
    return list(ends)


def complete_scan(landscape: Landscape, peak: int, position: int, rng: np.random.Generator) -> Scan:
    found = landscape.scan_through(peak, position)
    # If no scan passes that way, the one through the first peak must do.
    if found is None and peak:
        return complete_scan(landscape, 0, position, rng)
    if found is not None and not found.is_complete:
        landscape.scans = [other for other in landscape.scans if other is not found]
    return found if found and found.is_complete else landscape.add_scan(peak, position, rng, True)


def proposal(survey: Survey, held: Array, rng: np.random.Generator) -> Proposal | None:
    """One that covers each peak, plateau and ridge; or None if the rest cannot be annealed."""
    space, landscape, peaks = survey.space, survey.landscape, survey.landscape.peaks
    students = _at_peaks(survey, held)
    integrand: Integrand = Direct(space)
    if len(held) < space.size:
        conditional = Conditional.through(space, held, peaks.rest, peaks.summit)
        annealing = (
            Annealing.about(space, peaks.rest, peaks.summit.u[0]) if len(peaks.rest) else None
        )
        if not (collapsed := evened(Collapsed(conditional, annealing), students, rng)):
            return None
        integrand = collapsed
    if not len(held) or not np.isin(held, peaks.rest.core).all():
        return Proposal(integrand, students, outskirts(survey.tails, held))
    rows = [
        [complete_scan(landscape, peak, position, rng) for position in held]
        for peak in range(min(landscape.weighty, _MOST_PRODUCTS))
    ]
    scans = list({id(found): found for row in rows for found in row}.values())
    centre, sigmas = peaks.summit.u[0], np.linalg.norm(peaks.summit.basis[0], axis=1)
    priors = tuple(prior_table(space, i, centre[i], sigmas[i]) for i in held)
    # On a plateau, one coordinate follows its scan and the others are left to their priors.
    products = [tuple(found.table for found in row) for row in rows] + [
        (*priors[:i], found.table, *priors[i + 1 :])
        for i, found in enumerate(rows[0])
        if not found.is_smooth
    ]
    tabulated: Mixture = [(1.0, Product(tables)) for tables in dict.fromkeys(products)]
    stretches: Mixture = [
        (np.sqrt(mass), Student(shape.marginal(held)))
        for found in (scans if len(held) > 1 else ())
        for mass, shape in _stretches(found)
    ]
    mixture = [*students, *normalised(tabulated, _SCANS), *normalised(stretches, _STRETCHES)]
    fixed = [(_PRIORS, Product(priors)), *outskirts(survey.tails, held)]
    if blocks := factorised(landscape, held, [*normalised(mixture), *fixed]):
        mixture.append((_BLOCKS, blocks))
    mixture = normalised(mixture)
    if isinstance(integrand, Collapsed):
        for found in scans:
            conditional = conditional.knowing(_leaving_still(found, held, landscape))
        if not (collapsed := evened(replace(integrand, conditional=conditional), mixture, rng)):
            return None
        integrand = collapsed
    return Proposal(integrand, mixture, fixed)


def _at_peaks(survey: Survey, held: Array) -> Mixture:
    if not len(held):
        return [(1.0, Product(()))]
    peaks = survey.landscape.peaks
    in_core = np.isin(held, peaks.rest.core).all()
    others = (
        np.zeros((survey.space.size, 0)) if in_core else peaks.rest.step(np.eye(len(peaks.rest))).T
    )
    mixture: Mixture = []
    for i, (u, height, basis, _) in enumerate(zip(*peaks.summit, strict=True)):
        root = np.hstack([basis, others])
        shape = (
            measured_shape(survey.space, u, height, root)
            if i < _MOST_MEASURED
            else Gaussian(u, root)
        )
        share = np.exp(_FLATTENING * (peaks.log_mass[i] - peaks.log_mass[0]))
        mixture.append((float(share), Student(shape.marginal(held))))
    return normalised(
        [(share + _EVEN_SHARE / len(peaks), part) for share, part in normalised(mixture)]
    )


def _stretches(found: Scan) -> list[tuple[float, Gaussian]]:
    """The share and shape of each stretch of a scan's ridge, whose far ends no sampler finds."""
    cells, along = found.cells, found.cells.u[:, found.position]
    cuts = np.unique(np.searchsorted(along, found.table.quantile(_CUTS)).clip(max=len(along) - 1))
    stretches = []
    for start, stop in pairwise(cuts):
        middle, onward = (start + stop) // 2, (cells.u[stop] - cells.u[start]) / 2
        shape = Gaussian(cells.u[middle], np.column_stack([onward, cells.basis[middle]]))
        if (mass := np.ptp(found.table.cdf(along[[start, stop]]))) > 0:
            stretches.append((float(mass), shape))
    return stretches


def _leaving_still(found: Scan, held: Array, landscape: Landscape) -> Summit:
    """The cells of a scan, with directions that leave all the held coordinates still."""
    peaks = landscape.peaks
    return Conditional.through(
        peaks.space, held[held != found.position], peaks.rest, found.cells
    ).known


def evened(integrand: Collapsed, mixture: Mixture, rng: np.random.Generator) -> Collapsed | None:
    """With enough steps of annealing for even weights, or None if that would take too many."""
    if (annealing := integrand.annealing) is None:
        return integrand
    held, solved = len(integrand.held), len(integrand.solved)
    shares = np.array([share for share, _ in mixture])
    counts = rng.multinomial(4 * _TRIAL_POINTS, shares / shares.sum())
    values = np.concatenate(
        [part.draw(rng.random((n, held))) for (_, part), n in zip(mixture, counts, strict=True)]
    )
    points = np.hstack([values, rng.random((len(values), solved))])
    log_core = replace(integrand, annealing=None).draw(values, points[:, held:], rng).log_core
    log_weights = np.nan_to_num(
        log_core - log_mixture(mixture, values), nan=-np.inf, neginf=-np.inf
    )
    if not (log_weights > -np.inf).any():
        return None
    points = resampled(points, log_weights, _TRIAL_POINTS // 2, rng).repeat(2, axis=0)
    while True:
        integrand = replace(integrand, annealing=annealing)
        # Each point is drawn twice, since only what differs between the two falls with more steps.
        found = integrand.draw(points[:, :held], points[:, held:], rng).log_integrand
        noise = (found[::2] - found[1::2]) / np.sqrt(2)
        if not len(noise := noise[np.isfinite(noise)]):
            return None
        # By quantiles, since a few points may meet a wall or lie far out.
        low, high = np.quantile(noise, [0.16, 0.84])
        if (variance := ((high - low) / 2) ** 2) <= _EVEN:
            return integrand
        steps = max(annealing.steps + 1, 1.2 * annealing.steps * variance / _EVEN)
        if steps > _MOST_STEPS:
            return None
        annealing = annealing.with_steps(steps)
