"""Expected limits from one fit of the expected data.

For a normal measurement, the posterior of Asimov data is half a normal, and each expected limit is
a known quantile of it. The same quantiles of the real posterior follow its skew to first order.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bayesinf.errors import SpecError
from bayesinf.results.fit import fit
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.graph import evaluate_at
from bayesinf.spec.model import Model
from bayesinf.studies.arguments import asymptotic_band, band_of
from bayesinf.studies.auxiliary import is_flat
from bayesinf.studies.toys import Truth

# With less background than this under the signal, the band is off by more than about a tenth.
_FEWEST_EVENTS = 20


def asimov_band(model: Model, name: str, truth: Truth, level: float, seed: int) -> pd.Series:
    point, prior = truth.centre(), model.parameters[name].prior
    is_from_zero = prior.is_numeric and float(prior.support[0]) == 0
    if not (is_flat(model.parameters[name]) and is_from_zero) or point.get(name) != 0:
        raise SpecError(
            f'method="asimov" needs a prior of {name!r} that is flat from 0, and a truth in which '
            "it is 0; leave the method out, to use toys"
        )
    expected = model.with_observations(o.at_expectation(point) for o in model.observations.values())
    limits = fit(expected, seed)[name].quantile(1 - 2 * ndtr(-asymptotic_band(level)))
    if (events := _background(model, point, {name: limits[2]})) < _FEWEST_EVENTS:
        raise SpecError(
            f'method="asimov" needs a background of at least {_FEWEST_EVENTS} events under the '
            f"signal, and there are about {events:.2g}; leave the method out, to use toys"
        )
    band = band_of(model, name, level, np.asarray(limits)).rename_axis("sigma (approximate)")
    band.attrs["mc_error"] = limits.mc_error.tolist()
    return band


def _background(model: Model, point: dict[str, Array], signal: dict[str, float]) -> float:
    """The background of one bin whose log likelihood ratio is as skewed as that of all the bins."""
    counted = [o for o in model.observations.values() if o.counts_events]
    if not counted:
        return np.inf
    means = np.concatenate([np.ravel(o.for_each_point(o.prediction)) for o in counted])
    b, with_signal = (np.fmax(evaluate_at(means, point | own), 1e-30) for own in ({}, signal))
    # A bin with no background at all counts as one that has a little.
    weights = np.log(with_signal / (b := np.fmax(b, 1e-3 * with_signal)))
    skew = (b @ np.abs(weights) ** 3) ** 2
    return float((b @ weights**2) ** 3 / skew) if skew else np.inf
