"""Expected limits from five fits of expected data, in place of a thousand of toys.

Where the data are close to normal, a limit depends on them through one weighted sum alone: the
estimate of the signal. So each limit of the band is that of expected data to which as much signal
is added, or from which as much is taken, as toys would fake at that number of sigmas.
"""

from typing import Any

import numpy as np
import pandas as pd

from bayesinf.errors import SpecError
from bayesinf.fitting.stages import Request
from bayesinf.inference.settings import ESS
from bayesinf.results.estimate import Estimate
from bayesinf.results.fit import Fit
from bayesinf.results.solution import solve
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.expressions.graph import evaluate, evaluate_at, names
from bayesinf.spec.model import Model
from bayesinf.studies.arguments import SIGMAS, band_of
from bayesinf.studies.auxiliary import is_flat
from bayesinf.studies.toys import Truth

# With less background than this under the signal, the band is off by more than about a tenth.
_FEWEST_EVENTS = 20
# The spread of the expectation under the truth is taken from so many of its points.
_TRUTHS = 400
_REMEDY = "leave the method out, to use toys"


def asimov_band(model: Model, name: str, truth: Truth, level: float, seed: int) -> pd.Series:
    point, prior = truth.centre(), model.parameters[name].prior
    is_from_zero = prior.is_numeric and float(prior.support[0]) == 0
    if not (is_flat(model.parameters[name]) and is_from_zero) or point.get(name) != 0:
        raise SpecError(
            f'method="asimov" needs a prior of {name!r} that is flat from 0, and a truth in which '
            f"it is 0; {_REMEDY}"
        )

    def fitted(signal: float) -> Fit:
        expected = (o.at_expectation(point | {name: signal}) for o in model.observations.values())
        # The band is approximate, so the finer precision would be wasted on it.
        return Fit(solve(model.with_observations(expected), Request(seed, ESS, quick=True), None))

    central = fitted(0.0)
    median = float(central[name].upper_limit(level))
    if (events := _background(model, point, {name: median})) < _FEWEST_EVENTS:
        raise SpecError(
            f'method="asimov" needs a background of at least {_FEWEST_EVENTS} events under the '
            f"signal, and there are about {events:.2g}; {_REMEDY}"
        )
    spread = _faked_signal(central, name, truth, median)
    try:
        fits = [fitted(k * spread) if k else central for k in SIGMAS]
    except SpecError as error:
        raise SpecError(f'method="asimov" cannot shift these data: {error}. {_REMEDY}') from None
    limits: list[Estimate] = [each[name].upper_limit(level) for each in fits]
    band = band_of(model, name, level, np.array(limits)).rename_axis("sigma (approximate)")
    band.attrs["mc_error"] = [limit.mc_error for limit in limits]
    return band


def _faked_signal(central: Fit, name: str, truth: Truth, step: float) -> float:
    """The standard deviation, over toys, of the estimate of the signal."""
    observations, point = list(truth.model.observations.values()), truth.centre()
    if tied := [o.name for o in observations if o.pointwise.size != o.data.size]:
        raise SpecError(f'method="asimov" needs independent points, unlike {tied[0]!r}; {_REMEDY}')
    means, errors = (_joined(observations, what) for what in ("prediction", "noise"))
    noise = evaluate_at(errors, point)
    pulls = means / np.where(noise > 0, noise, np.inf)
    # A point counts in the estimate by how far its expectation moves with the signal in the
    # posterior. Each half of the draws gives weights, so that their noise cancels in a product.
    values = central.solution.draw_values
    weights = np.array(
        [
            (signal - signal.mean()) @ (each - each.mean(0)) / signal.var()
            for signal, each in zip(
                *(np.array_split(a, 2) for a in (values[name], evaluate(pulls, values))),
                strict=True,
            )
        ]
    )
    rng = np.random.default_rng(central.seed)
    points = [truth.point(rng) for _ in range(_TRUTHS)]
    truths = {key: np.array([each[key] for each in points]) for key in names(pulls)}
    variance = weights[0] @ weights[1] + np.cov(weights @ evaluate(pulls, truths).T)[0, 1]
    slope = (evaluate_at(pulls, point | {name: step}) - evaluate_at(pulls, point)) / step
    return float(np.sqrt(max(variance, 0)) / (weights.mean(0) @ slope))


def _joined(observations: list[Any], what: str) -> Expression:
    return np.concatenate([np.ravel(o.for_each_point(getattr(o, what))) for o in observations])


def _background(model: Model, point: dict[str, Array], signal: dict[str, float]) -> float:
    """The background of one bin whose log likelihood ratio is as skewed as that of all the bins."""
    counted = [o for o in model.observations.values() if o.counts_events]
    if not counted:
        return np.inf
    means = _joined(counted, "prediction")
    b, with_signal = (np.fmax(evaluate_at(means, point | own), 1e-30) for own in ({}, signal))
    # A bin with no background at all counts as one that has a little.
    weights = np.log(with_signal / (b := np.fmax(b, 1e-3 * with_signal)))
    skew = (b @ np.abs(weights) ** 3) ** 2
    return float((b @ weights**2) ** 3 / skew) if skew else np.inf
