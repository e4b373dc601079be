"""From a model to its posterior, or to an error that says why there is none."""

from dataclasses import replace

import numpy as np

from bayesinf.backend.density import SamplerFailed
from bayesinf.compiler.density import log_likelihood
from bayesinf.compiler.plan import Choices, Plan
from bayesinf.compiler.rewrites.reparametrise import hierarchical
from bayesinf.errors import ConvergenceError
from bayesinf.fitting import refusals
from bayesinf.fitting.centring import guided_choices
from bayesinf.fitting.grids import finer_choices
from bayesinf.fitting.slivers import near_symmetric_modes
from bayesinf.fitting.target import target_of
from bayesinf.inference.exploration import explore
from bayesinf.inference.modes import Nowhere
from bayesinf.inference.posterior import Posterior, quietly, without_parameters
from bayesinf.inference.survey import Diverges, survey
from bayesinf.report.progress import Progress
from bayesinf.spec.model import Model

# With nothing left to sample, this many draws are made of what was integrated out.
_FREE_DRAWS = 4000


def sample(
    model: Model, seed: int, ess: float, progress: bool | None, quick: bool
) -> tuple[Plan, Posterior]:
    """Sample, and again for as long as the posterior shows that a choice of the plan was wrong."""
    with Progress(progress) as bar, quietly():
        plan = Plan(model)
        while True:
            outcome = _sample(plan, seed, ess, bar, quick)
            if isinstance(outcome, Posterior):
                if (choices := _after_sampling(plan, outcome)) is None:
                    return plan, outcome
                outcome = choices
            plan = Plan(model, outcome)


def _after_sampling(plan: Plan, posterior: Posterior) -> Choices | None:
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


def _sample(plan: Plan, seed: int, ess: float, bar: Progress, quick: bool) -> Posterior | Choices:
    if not plan.layout.size:
        evidence = float(log_likelihood(plan.model))
        if not np.isfinite(evidence):
            raise refusals.nowhere(plan, np.zeros(0))
        return without_parameters(evidence, 160 * int(np.ceil(max(_FREE_DRAWS, 1.2 * ess) / 160)))
    bar.update("compiling")
    rng = np.random.default_rng(seed)
    target = replace(target_of(plan, bar), hints=lambda: near_symmetric_modes(plan, rng))
    try:
        chart, modes, _ = surveyed = survey(target, rng)
        peaks = chart.evaluate(np.array([mode.shape.mean for mode in modes[:8]])).x
        choices = finer_choices(plan, peaks) or guided_choices(plan, chart, modes[0].shape.mean)
        return choices or explore(surveyed, ess, rng, quick)
    except Nowhere as error:
        raise refusals.nowhere(plan, error.point) from None
    except Diverges as error:
        raise refusals.improper(plan, error.tail) from None
    except SamplerFailed as error:
        raise ConvergenceError(
            "NUTS could not start, since the gradient is zero or undefined around the mode. "
            f"Look for a parameter that enters only through a comparison ({error})"
        ) from None
