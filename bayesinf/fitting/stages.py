"""From a model to its posterior, stage by stage: rewrite, compile, search, weigh, check.

The one loop is that of the plan's choices. The modes or the draws can show that a grid is too
coarse, or that a hierarchy or an angle needs other coordinates, and the stages then run again.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayesinf.compiler.density import log_likelihood
from bayesinf.compiler.plan import Choices, Plan
from bayesinf.compiler.rewrites.opening import measured_x
from bayesinf.compiler.rewrites.reparametrise import hierarchical
from bayesinf.errors import BayesinfError, ConvergenceError, ImpossibleData
from bayesinf.fitting import hypotheses, outside, refusals
from bayesinf.fitting.centring import centred_by_data
from bayesinf.fitting.cuts import clear_of_peaks
from bayesinf.fitting.grids import finer_choices
from bayesinf.fitting.rough_search import survey_cheaply
from bayesinf.fitting.slivers import near_symmetric_modes
from bayesinf.fitting.starts import start_in_layout
from bayesinf.fitting.target import target_of
from bayesinf.inference.outside import fit as by_calls
from bayesinf.inference.outside.search import Search
from bayesinf.inference.outside.target import DearTarget
from bayesinf.inference.posterior import Posterior, without_parameters
from bayesinf.inference.search.survey import Survey
from bayesinf.inference.target import quietly
from bayesinf.inference.weighing import weigh
from bayesinf.report.progress import Progress
from bayesinf.spec.model import Model

#: Each new plan has finer grids or other coordinates, and no model needs more than a few.
MOST_PLANS = 24


@dataclass(frozen=True)
class Request:
    """What the user asked of a fit.

    Attributes:
        seed: Fixes every random number.
        ess: The fewest effective draws, or 0 for the default.
        quick: Whether less precision will do, as for a toy.
        start: Values of some parameters, from which the search is to climb too.
    """

    seed: int
    ess: float = 0.0
    quick: bool = False
    start: Mapping[str, Any] = field(default_factory=dict)


def sample(model: Model, request: Request, progress: bool | None) -> tuple[Plan, Posterior]:
    choices = _first_choices(model)
    with Progress(progress, model.functions) as bar, quietly():
        for _ in range(MOST_PLANS):
            plan = Plan(model, choices)
            outcome = _by_hypothesis(plan, request, bar) or _posterior(plan, request, bar)
            if isinstance(outcome, Choices):
                choices = outcome
            elif (better := _check(plan, outcome)) is not None:
                choices = better
            else:
                return plan, outcome
    raise unsettled()


def search_only(
    model: Model, request: Request, progress: bool | None
) -> tuple[Plan, Survey | None]:
    """The stages up to the search. There is no survey if nothing is left to sample."""
    choices = Choices()
    with Progress(progress, model.functions) as bar, quietly():
        for _ in range(MOST_PLANS):
            if not (plan := Plan(model, choices)).layout.size:
                return plan, None
            found = _search(plan, request, bar, np.random.default_rng(request.seed))
            if isinstance(found, Survey):
                return plan, found
            choices = found
    raise unsettled()


def outside_modes(
    model: Model, request: Request, progress: bool | None
) -> tuple[Plan, Search] | None:
    """The same for a model whose outside functions get a search of their own; else None."""
    choices = _first_choices(model)
    if not model.functions or not outside.saves_calls(Plan(model, choices)):
        return None
    with Progress(progress, model.functions) as bar, quietly():
        for _ in range(MOST_PLANS):
            plan, rng = Plan(model, choices), np.random.default_rng(request.seed)
            with refusals.in_the_models_words(plan):
                found, _ = by_calls.searched(_dear_target(plan, request, bar), rng)
            if (finer := finer_choices(plan, found.calls.places(found.tops[0].u[None]))) is None:
                return plan, found
            choices = finer
    raise unsettled()


def _first_choices(model: Model) -> Choices:
    # The search for an outside function's true x sets out from where they were measured.
    return Choices(centred=bool(model.functions and measured_x(model)))


def _dear_target(
    plan: Plan, request: Request, bar: Progress, analysed: Model | None = None
) -> DearTarget:
    bar.update("compiling")
    target = outside.dear_target(plan, bar, analysed)
    return replace(
        target, opened=replace(target.opened, starts=start_in_layout(plan, request.start))
    )


def unsettled() -> ConvergenceError:
    return ConvergenceError(
        "the grids that stand in for this model's integrals do not settle; look for a jump or a "
        "pole in a function that is integrated"
    )


def _search(
    plan: Plan,
    request: Request,
    bar: Progress,
    rng: np.random.Generator,
    analysed: Model | None = None,
) -> Survey | Choices:
    """Compile and search; or return better choices, if the modes call for them."""
    bar.update("compiling")
    target = replace(
        target_of(plan, bar, analysed=analysed),
        starts=start_in_layout(plan, request.start),
        fallback_starts=lambda: near_symmetric_modes(plan, rng),
    )
    with refusals.in_the_models_words(plan):
        found = survey_cheaply(plan, target, rng)
    u = np.array([mode.shape.mean for mode in found.modes])
    return (
        finer_choices(plan, found.space.evaluate(u).x)
        or centred_by_data(plan, found.space, u[0])
        or clear_of_peaks(plan, found)
        or found
    )


def _posterior(
    plan: Plan, request: Request, bar: Progress, analysed: Model | None = None, stream: int = 0
) -> Posterior | Choices:
    if not plan.layout.size:
        if not np.isfinite(evidence := float(log_likelihood(plan.model))):
            raise refusals.nowhere(plan, np.zeros(0))
        return without_parameters(evidence, request.ess)
    rng = np.random.default_rng([request.seed, stream] if stream else request.seed)
    if outside.saves_calls(plan):
        with refusals.in_the_models_words(plan):
            target = _dear_target(plan, request, bar, analysed)
            return by_calls.posterior(target, request.ess, rng, request.quick)
    if isinstance(found := _search(plan, request, bar, rng, analysed), Choices):
        return found
    with refusals.in_the_models_words(plan):
        return weigh(found, request.ess, rng, request.quick)


def _by_hypothesis(plan: Plan, request: Request, bar: Progress) -> Posterior | Choices | None:
    """A few discrete hypotheses, each fitted by itself. None if they must be fitted as a sum."""
    parts = []
    for i, (log_prior, given) in enumerate([] if request.quick else hypotheses.each_given(plan)):
        try:
            outcome = _posterior(given, request, bar, given.unsummed, stream=100 + i)
        except ImpossibleData:
            continue
        except BayesinfError:  # The sum will tell whether it is one that matters.
            return None
        if isinstance(outcome, Choices):
            return outcome
        if outcome.failure or outcome.evidence is None:
            return None
        parts.append((log_prior, outcome))
    return hypotheses.pooled_posterior(plan, parts, request.ess, request.seed) if parts else None


def _check(plan: Plan, posterior: Posterior) -> Choices | None:
    """Better choices, if the draws call for them."""
    outside.check_gradients(plan, posterior.few_draws(2))
    choices = finer_choices(plan, posterior.few_draws())
    if (
        choices is None
        and posterior.failure
        and not plan.choices.centred
        and hierarchical(plan.plain)
    ):
        # Data that are far from normal can leave a funnel which the plain hierarchy lacks.
        return replace(plan.choices, centred=True)
    return choices
