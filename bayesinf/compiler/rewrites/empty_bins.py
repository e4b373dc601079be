"""A penalty in place of the wall of each empty bin, for finding a maximum that lies against it.

A bin with counts keeps its own expectation above 0. An empty one pulls it right up to the wall,
along which Newton's method cannot slide. This is the quadratic penalty method (Nocedal and Wright,
Numerical Optimization, 2006, section 17.1). It is not exact, so no posterior uses it.
"""

from collections.abc import Mapping

import numpy as np

from bayesinf.compiler.rewrites.base import Rewritten
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.graph import evaluate_at, is_never_negative
from bayesinf.spec.model import Model
from bayesinf.spec.observations.base import Observation
from bayesinf.spec.observations.counts import Counts

# A bin with fewer counts than this hardly keeps its expectation from 0, so it counts as empty.
_EMPTY = 1e-3
# ln L is then off by about 1 / (4 _STIFFNESS), in a bin whose expectation is pressed to 0.
_STIFFNESS = 1e4


def soften_empty_bins(model: Model) -> Rewritten:
    """The log likelihood changes by a constant, but for the penalty."""

    def softened(o: Observation) -> Observation:
        if type(o) is not Counts or o.observed.min() >= _EMPTY or is_never_negative(o.expected):
            return o
        is_empty = o.observed < _EMPTY
        # In an empty bin, ln L is minus the expectation. The 1 keeps that clear of the wall.
        penalty = 1 + _STIFFNESS * np.minimum(o.expected, 0) ** 2
        return Counts(o.name, o.observed * ~is_empty, o.expected + 1.0 * is_empty * penalty)

    return model.with_observations(map(softened, model.observations.values())), []


def at_expectation(observation: Observation, point: Mapping[str, Array]) -> Observation:
    """Asimov data at such a maximum, which can leave an expectation a hair below 0."""
    if type(observation) is not Counts:
        return observation.at_expectation(point)
    means = evaluate_at(observation.for_each_point(observation.expected), point)
    return observation.replace(observed=np.maximum(means, 0))
