"""Searching a dear density by way of a rougher grid, which costs a fraction as much.

A sample needs the log likelihood to a thousandth, but a search only to some tenths. So where a
grid stands in for a very long sum, the search runs on a rougher one. Its result is kept if it is
one smooth peak, and if the two densities agree along every line that was scanned. Nothing is
thinned, so a narrow peak of a few events is as high on the rough grid as on the fine one.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from bayesinf.backend.compiling import compile_density
from bayesinf.compiler.blueprint import Blueprint
from bayesinf.compiler.plan import Plan
from bayesinf.compiler.rewrites.long_plane import rougher_planes
from bayesinf.errors import BayesinfError
from bayesinf.fitting import refusals
from bayesinf.inference.search.modes import Peaks, mode_at
from bayesinf.inference.search.survey import Survey, survey
from bayesinf.inference.settings import MINOR
from bayesinf.inference.table import prior_table
from bayesinf.inference.target import Target
from bayesinf.spec.arrays import Array
from bayesinf.spec.observations.curve import Curve
from bayesinf.spec.observations.events import Events

# A density of less work than this is searched as it is. A rough one must be so many times cheaper.
_DEAR, _SAVING = 50_000, 2.5
# The most that the rough log density may be off: a valley shallower than this is overlooked anyway.
# Far below the peak, it may also be off by this share of the depth.
_ROUGHNESS, _SHARE_OF_DEPTH = 0.3, 0.01
# A point that is so far below the peak on both grids need agree no better.
_ABYSS = 300.0
# Each searched coordinate is compared at so many places across its prior.
_PLACES = 32


def survey_cheaply(plan: Plan, target: Target, rng: np.random.Generator) -> Survey:
    """The survey of a plan's target, made on the roughest grids that are true enough."""
    seen: tuple[Survey, Array] | None = None
    for rough in _rough_targets(plan, target):
        # What the search on a rougher grid has seen can rule this one out for little work.
        if seen is None or _agree(rough, target, *seen):
            # A rough grid may go astray far from the peak, so only the real one can refuse a fit.
            with suppress(BayesinfError), refusals.in_the_models_words(plan):
                found = survey(rough, rng)
                if not found.landscape.is_smooth:
                    break
                seen = found, _points_seen(found)
                if _agree(rough, target, *seen):
                    return _carried_over(found, target)
    return survey(target, rng)


def _rough_targets(plan: Plan, target: Target) -> Iterator[Target]:
    """Those that are worth a search, roughest first."""
    if target.density.work < _DEAR:
        return
    ladders = {}
    for name, observation in plan.settled.observations.items():
        refinement = plan.choices.refinement.get(name, 0)
        if isinstance(observation, Events) and refinement:
            ladders[name] = list(range(refinement))
        elif isinstance(observation, Curve) and (steps := rougher_planes(observation, refinement)):
            ladders[name] = steps
    for i in range(max(map(len, ladders.values()), default=0)):
        rungs = {name: steps[i] for name, steps in ladders.items() if i < len(steps)}
        choices = replace(plan.choices, refinement={**plan.choices.refinement, **rungs})
        rough = Plan(plan.plain, choices)
        # The plan may be that of one hypothesis, where this is the sum over all of them.
        if any(parameter.prior.is_discrete for parameter in rough.unsummed.parameters.values()):
            return
        if list(rough.layout.parameters) != list(plan.layout.parameters):
            return
        if _SAVING * (blueprint := Blueprint.of(rough)).work > target.density.work:
            return
        yield replace(target, density=compile_density(blueprint))


def _points_seen(found: Survey) -> Array:
    """The peak, the lines through it across the priors, and some of the ridge of each scan."""
    shape, levels = found.modes[0].shape, (np.arange(_PLACES) + 0.5) / _PLACES
    parts = [shape.mean[None]]
    for scan in found.landscape.scans:
        i, line = scan.position, np.tile(shape.mean, (_PLACES, 1))
        line[:, i] = prior_table(found.space, i, shape.mean[i], shape.sigma[i]).quantile(levels)
        parts += [line, scan.cells.u[:: 1 + len(scan.cells.u) // _PLACES]]
    return np.concatenate(parts)


def _agree(rough: Target, target: Target, found: Survey, u: Array) -> bool:
    near, exact = (replace(found.space, target=t).evaluate(u).log_density for t in (rough, target))
    depths = np.maximum(exact.max() - np.maximum(exact, near) - MINOR, 0)
    is_close = np.abs(near - exact) <= _ROUGHNESS + _SHARE_OF_DEPTH * depths
    return bool((is_close | (depths > _ABYSS)).all())


def _carried_over(found: Survey, target: Target) -> Survey:
    """With the real density, and the peak climbed again on it."""
    space, rough, peaks = replace(found.space, target=target), found.modes[0], found.landscape.peaks
    shape = rough.hessian or rough.shape
    mode = mode_at(space, shape.mean, None if shape.is_diagonal else shape.root)
    top = peaks.summit._replace(u=mode.shape.mean[None], log_density=np.array([mode.log_density]))
    landscape = replace(found.landscape, peaks=Peaks(space, peaks.rest, top))
    return replace(found, space=space, modes=[mode], landscape=landscape)
