"""From a model to its posterior, or to an error that says why there is none."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from bayesinf.compiler.density import log_likelihood
from bayesinf.compiler.plan import Choices, Plan
from bayesinf.compiler.rewrites import true_x
from bayesinf.compiler.rewrites.events import condense_events, panel_count
from bayesinf.compiler.rewrites.reparametrise import hierarchical
from bayesinf.errors import ConvergenceError, SpecError
from bayesinf.inference.modes import Nowhere
from bayesinf.inference.nuts import StuckError
from bayesinf.inference.posterior import Diverges, Posterior, explore, quietly, without_parameters
from bayesinf.inference.starts import from_priors
from bayesinf.report.progress import Progress
from bayesinf.results import refusals
from bayesinf.results.target import target_of
from bayesinf.spec.graph import evaluate
from bayesinf.spec.model import Model
from bayesinf.spec.observations.curve import Curve
from bayesinf.spec.observations.events import Events
from bayesinf.spec.parameter import Parameter
from bayesinf.spec.quadrature import needed_level, settled

MOST_ESS = 2_000_000
# With nothing left to sample, this many draws are made of what was integrated out.
_FREE_DRAWS = 4000
# The most that a grid may be off, in the total log likelihood.
_GRID_TOLERANCE = 1e-3


def check_seed(seed: Any) -> int:
    """The user's seed, or a fresh one that can be reported."""
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**53))
    if seed is None:
        return int(np.random.default_rng().integers(2**31))
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise SpecError(f"seed is {seed!r}, but it must be a whole number from 0 up, or None")
    return int(seed)


def check_ess(ess: Any) -> float:
    if ess is not None and not (isinstance(ess, Real) and 0 < float(ess) <= MOST_ESS):
        raise SpecError(f"ess is {ess!r}, but it must be a positive number up to {MOST_ESS}")
    return float(ess or 0)


def sample(model: Model, seed: int, ess: float, progress: bool | None) -> tuple[Plan, Posterior]:
    """Sample, and again for as long as the draws show that a choice of the plan was wrong."""
    choices: Choices | None = Choices()
    with Progress(progress) as bar, quietly():
        while choices is not None:
            plan = Plan(model, choices)
            posterior = _sample(plan, seed, ess, bar)
            choices = _better_choices(plan, posterior)
    return plan, posterior


def _better_choices(plan: Plan, posterior: Posterior) -> Choices | None:
    choices, model = plan.choices, plan.plain
    curves = [o for o in plan.settled.observations.values() if isinstance(o, Curve)]
    curves = [curve for curve in curves if isinstance(curve.latent, Parameter)]
    values = plan.values(posterior.few_draws(), 0)
    # A shape brings its integral only when its density is built.
    roots = [
        e
        for o in model.observations.values()
        for e in (o.pointwise if isinstance(o, Events) else None, *o.expressions)
        if e is not None
    ]
    roots += [
        p.prior.log_density(p)
        for p in model.parameters.values()
        if getattr(p.prior, "may_be_negative", False)
    ]
    if (level := needed_level(roots, values)) > choices.level:
        return replace(choices, level=level)
    for name, events in model.observations.items():
        refinement = choices.refinement.get(name, 0)
        if (
            isinstance(events, Events)
            and panel_count(events, refinement)
            and not _condenses(plan, posterior, name)
        ):
            return replace(choices, refinement={**choices.refinement, name: refinement + 1})
    for curve in curves:
        refinement = choices.refinement.get(curve.name, 0)
        if isinstance(plan.model.observations.get(curve.name), Curve):
            if not true_x.is_monotonic(curve, values):
                raise ConvergenceError(
                    f"Curve {curve.name!r}: f turns round within the errors of some x, so their "
                    "true values have several branches, which cannot be integrated for this many "
                    "points or with a Covariance. Use plain errors with Offsets, or fewer points"
                )
        elif not true_x.is_line(curve) and true_x.node_count(curve, refinement) is not None:
            error = true_x.grid_error(curve, refinement, values)
            if error > _GRID_TOLERANCE:
                finer = {curve.name: refinement + 1 + (error > 1)}
                return replace(choices, refinement={**choices.refinement, **finer})
    if posterior.failure and not choices.centred and hierarchical(model):
        # With strong data, it is the other way of writing a hierarchy that has the funnel.
        return replace(choices, centred=True)
    return None


def _condenses(plan: Plan, posterior: Posterior, name: str) -> bool:
    """Whether the panels give the sum over all events: at the draws, and across the priors."""
    rng, target = np.random.default_rng(0), target_of(plan)
    drawn = posterior.few_draws(12)
    # One parameter at a time leaves the bulk, as it would on the way to another mode.
    away = from_priors(target, rng.random(drawn.shape))
    moved = np.where(
        np.arange(len(drawn))[:, None] % target.size == np.arange(target.size), away, drawn
    )
    values = plan.values(np.vstack([drawn, moved]), 0)
    alone = Model(plan.plain.observations[name])
    models = alone, condense_events(alone, plan.choices.refinement)[0]
    exact, condensed = (
        evaluate(settled(log_likelihood(m), lambda: values), values) for m in models
    )
    allowed = _GRID_TOLERANCE + 0.01 * np.maximum(np.nanmax(exact) - exact - 10, 0)
    return bool((np.abs(exact - condensed) <= allowed)[np.isfinite(exact)].all())


def _sample(plan: Plan, seed: int, ess: float, bar: Progress) -> Posterior:
    if not plan.layout.size:
        evidence = float(log_likelihood(plan.model))
        if not np.isfinite(evidence):
            raise refusals.nowhere(plan, np.zeros(0))
        return without_parameters(evidence, 160 * int(np.ceil(max(_FREE_DRAWS, 1.2 * ess) / 160)))
    bar.update("compiling")
    try:
        return explore(target_of(plan, bar), ess, np.random.default_rng(seed))
    except Nowhere as error:
        raise refusals.nowhere(plan, error.point) from None
    except Diverges as error:
        raise refusals.improper(plan, error.tail) from None
    except StuckError as error:
        raise ConvergenceError(
            "NUTS could not start, since the gradient is zero or undefined around the mode. "
            f"Look for a parameter that enters only through a comparison ({error})"
        ) from None
