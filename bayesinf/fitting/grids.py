"""Checking each grid that stands in for an integral or a sum, at points of the posterior."""

from dataclasses import replace

import numpy as np

from bayesinf.compiler.density import log_likelihood
from bayesinf.compiler.plan import Choices, Draws, Plan
from bayesinf.compiler.rewrites import branches, true_x
from bayesinf.compiler.rewrites.events import condense_events, panel_count
from bayesinf.fitting.target import priors_of
from bayesinf.inference.search.starts import from_priors
from bayesinf.spec.arrays import Array
from bayesinf.spec.distributions.truncated import Uninverted
from bayesinf.spec.expressions.graph import evaluate
from bayesinf.spec.expressions.quadrature import has_integral, needed_level, settled
from bayesinf.spec.model import Model
from bayesinf.spec.observations.curve import Curve
from bayesinf.spec.observations.events import Events

#: The most that a grid may be off, in the total log likelihood.
TOLERANCE = 1e-3


def has_grids(plan: Plan) -> bool:
    return plan.settled is not plan.plain or any(
        (isinstance(o, Events) and panel_count(o, 0))
        or (isinstance(o, Curve) and true_x.has_grid(o))
        for o in plan.plain.observations.values()
    )


def finer_choices(plan: Plan, points: Array) -> Choices | None:
    """Choices whose grids are right at these points, or None if those of the plan already are."""
    values, refinement = plan.values(points, 0), dict(plan.choices.refinement)
    for name, observation in plan.settled.observations.items():
        before = refinement.get(name, 0)
        after = before
        if isinstance(observation, Curve) and true_x.has_grid(observation):
            after = _curve_refinement(plan, observation, before, values)
        elif isinstance(observation, Events) and panel_count(observation, before):
            after = _events_refinement(plan, observation, before, points)
        if after != before:
            refinement[name] = after
    choices = replace(
        plan.choices, integral_rule=_integral_level(plan, values), refinement=refinement
    )
    return None if choices == plan.choices else choices


def _integral_level(plan: Plan, values: Draws) -> int:
    # A shape brings its integral only when its density is built.
    model = plan.plain
    shapes = [p for p in model.parameters.values() if isinstance(p.prior, Uninverted)]
    roots = [parameter.prior.log_density(parameter) for parameter in shapes]
    sums, events = [], 1
    for observation in model.observations.values():
        if isinstance(observation, Events):
            roots.append(observation.spot_check)
            events += len(observation.data) * has_integral(roots[-1])
        elif plan.settled is not model:
            roots.append(observation.pointwise)
            sums.append((observation.pointwise.sum(), TOLERANCE))
    # Every event is divided by its shape's normalisation, so each counts the error once more.
    return needed_level(roots, values, plan.choices.integral_rule, TOLERANCE / events, sums)


def _curve_refinement(plan: Plan, curve: Curve, refinement: int, values: Draws) -> int:
    if isinstance(plan.model.observations.get(curve.name), Curve):
        branches.require_one_branch(curve, values)
    else:
        while true_x.grid_error(curve, refinement, values) > TOLERANCE:
            refinement += 1
    return refinement


def _events_refinement(plan: Plan, events: Events, refinement: int, points: Array) -> int:
    """The panels must give the sum over all events: at the points, and across the priors."""
    points = points[np.arange(12) % len(points)]
    # One parameter at a time leaves the bulk, as it would on the way to another mode.
    if size := plan.layout.size:
        away = from_priors(priors_of(plan), np.random.default_rng(0).random(points.shape))
        leaves = np.arange(len(points))[:, None] % size == np.arange(size)
        points = np.unique(np.vstack([points, np.where(leaves, away, points)]), axis=0)
    values, alone = plan.values(points, 0), Model(events)

    def summed(model: Model) -> Array:
        return evaluate(settled(log_likelihood(model), lambda: values), values)

    exact = summed(alone)
    allowed = TOLERANCE + 0.01 * np.maximum(np.nanmax(exact) - exact - 10, 0)
    while panel_count(events, refinement):
        condensed = summed(condense_events(alone, {events.name: refinement})[0])
        if (np.abs(exact - condensed) <= allowed)[np.isfinite(exact)].all():
            break
        refinement += 1
    return refinement
