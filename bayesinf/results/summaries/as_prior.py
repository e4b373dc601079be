"""A posterior as the prior of the next analysis."""

from dataclasses import replace

import numpy as np

from bayesinf.fitting.refusals import in_the_models_words
from bayesinf.inference.evidence.marginal import MarginalDensity, marginal_density
from bayesinf.inference.sample import BATCHES
from bayesinf.inference.search.modes import mode_at
from bayesinf.inference.search.survey import survey_from
from bayesinf.inference.target import quietly
from bayesinf.report.progress import Progress
from bayesinf.results.summaries import rare_values
from bayesinf.results.summaries.intervals import THIN_ARC
from bayesinf.results.summaries.quantity import Quantity
from bayesinf.spec.arrays import frozen
from bayesinf.spec.distributions.circular import TabulatedAngle
from bayesinf.spec.distributions.discrete import Discrete
from bayesinf.spec.distributions.tabulated import Tabulated

# The table is linear in the density, so in one step the logarithm changes this much at most; or
# else an interval of the curve has so many steps.
_RISE, _MOST_STEPS = 0.04, 16
# The deviations vary slowly, and so many columns of them are kept.
_MOST_COLUMNS = 1000
# A smaller relative error is only rounding.
_ROUNDING = 1e-9


def as_prior(quantity: Quantity) -> Tabulated | Discrete:
    quantity.need_scalar("as_prior")
    if quantity.is_discrete:
        return _discrete(quantity)
    x, logs, deviations, guessed = _by_slices(quantity) or _from_sample(quantity)
    steps = np.ceil(np.abs(np.diff(logs)) / _RISE).clip(2, _MOST_STEPS)
    places = np.append(0, np.cumsum(steps))
    fine = np.unique(np.interp(np.arange(places[-1] + 1), places, x))
    density = np.exp(np.interp(fine, x, logs - logs.max()))
    kept = np.unique(np.linspace(0, len(x) - 1, _MOST_COLUMNS).round().astype(int))
    table = Tabulated(
        fine,
        density,
        guessed=frozen(np.interp(fine, x, guessed)) if guessed.any() else None,
        deviations=frozen(np.vstack([x, deviations])[:, kept]) if deviations.any() else None,
    )
    return TabulatedAngle.of(table, quantity.circle) if quantity.circle else table


def _discrete(quantity: Quantity) -> Discrete:
    shares = dict(sorted(rare_values.probabilities(quantity).items()))
    p, errors = np.array([(share, share.mc_error) for share in shares.values()]).T
    prior = Discrete(list(shares), p)
    # Independent stand-ins of this size have the stated errors once they are normalised.
    relative = np.fmin(errors / np.fmax(p * np.sqrt(np.fmax(1 - p, 0.5)), 1e-300), 1)
    if relative.max() < _ROUNDING:
        return prior
    stand_ins = np.random.default_rng([quantity.solution.seed, 8]).standard_normal(
        (BATCHES, len(p))
    )
    return prior.replace(
        deviations=frozen(np.vstack([list(shares), np.sqrt(BATCHES) * relative * stand_ins]))
    )


@quietly()
def _by_slices(quantity: Quantity) -> MarginalDensity | None:
    """For a parameter that was sampled as it stands."""
    solution, parameter = quantity.solution, quantity.own_parameter
    if parameter is None or solution.posterior.failure or solution.model.functions:
        return None
    name = solution.plan.angles.get(parameter.name, [parameter.name])[0]
    if name not in solution.plan.layout.positions:
        return None
    position = solution.plan.layout.positions[name].reshape(1)
    rng = np.random.default_rng([solution.seed, 8])
    modes = solution.posterior.modes
    with Progress(None) as bar, in_the_models_words(solution.plan):
        # The search is made again from the fit's modes, such that this parameter can be held.
        space = solution.space().reframed(cuts=None)
        space = replace(space, target=replace(space.target, progress=bar))
        known, first = space.evaluate(np.array([m.shape.mean for m in modes])).x, modes[0].shape
        mode = mode_at(space, first.mean, None if first.is_diagonal else first.root)
        survey = survey_from(space, mode, rng, known, position)
        return marginal_density(survey, int(position[0]), rng)


def _from_sample(quantity: Quantity) -> MarginalDensity:
    quantity = quantity.opened(THIN_ARC)
    smoothed = quantity.smoothed(0)
    x, logs, guessed = smoothed.with_tails()
    kept = quantity.unrolled(x, 0) == x  # The tails of an angle end where they meet.
    x, logs, guessed = x[kept], logs[kept], guessed[kept]
    deviations = np.array([np.interp(x, smoothed.centres, row) for row in smoothed.deviations])
    return MarginalDensity(x, logs, deviations, guessed)
