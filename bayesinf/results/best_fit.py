"""The Gaussian approximation of a posterior, from the search alone."""

from typing import Any

import numpy as np

from bayesinf.compiler.plan import Plan, require_model
from bayesinf.fitting.stages import Request, outside_modes, search_only
from bayesinf.fitting.starts import check_start
from bayesinf.inference.outside.search import Search
from bayesinf.inference.search.modes import Mode
from bayesinf.inference.target import quietly
from bayesinf.results.summaries.maxima import Laplace, Located, laplace
from bayesinf.spec.arrays import Array
from bayesinf.spec.model import Model

# The search is random, and what it finds should not be, so it has a seed of its own.
_SEED = 0
# Points about the heaviest mode give the climb its scales; and so many peaks are climbed from.
_POINTS, _MOST_PEAKS = 200, 32


def best_fit(model: Model, start: Any = None, progress: bool | None = None) -> Laplace:
    """The highest mode, with `.mode`, `.covariance` and `.log_evidence`. Nothing is sampled.

    It is what `fit.laplace()` gives, and is found by the same search as a fit begins with.

    Args:
        model: What to fit.
        start: Values of some parameters: one more place for the search to look.
        progress: True or False to decide; by default a bar appears on long work.
    """
    model = require_model(model, "best_fit")
    request = Request(_SEED, start=check_start(model, start))
    if (searched := outside_modes(model, request, progress)) is not None:
        return _of_outside(model, *searched)
    plan, found = search_only(model, request, progress)
    if found is None:
        return laplace(Located(model, plan, np.zeros((1, 0)), np.zeros((0, 0)), _SEED))
    space, peaks = found.space, found.landscape.peaks.summit
    with quietly():
        points = space.evaluate(_about(found.modes[0])).x
        highest = space.evaluate(peaks.u[np.argsort(-peaks.log_density)[:_MOST_PEAKS]]).x
    return laplace(Located(model, plan, points, highest, _SEED))


def _about(mode: Mode) -> Array:
    """Points around a mode, at half its width."""
    z = np.random.default_rng(_SEED).standard_normal((_POINTS, len(mode.shape.mean)))
    return mode.shape.colour(z / 2)


@quietly()
def _of_outside(model: Model, plan: Plan, found: Search) -> Laplace:
    points = found.calls.places(_about(found.modes[0]))
    peaks = found.calls.places(np.array([top.u for top in found.tops[:_MOST_PEAKS]]))
    return laplace(Located(model, plan, points, peaks, _SEED))
