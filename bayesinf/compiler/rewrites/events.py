"""Summing over very many events at the cost of a few thousand.

The range is cut into panels, and the log intensity is interpolated through eight nodes in each.
"""

from collections.abc import Mapping

import numpy as np

from bayesinf.compiler.rewrites.base import Rewritten
from bayesinf.compiler.rewrites.condensing import interpolation, weighted_sum
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.expression import Constant
from bayesinf.spec.model import Model
from bayesinf.spec.observations.base import Likelihood
from bayesinf.spec.observations.events import Events

_NODES, _PANELS = 8, 64


def panel_count(events: Events, refinement: int) -> int | None:
    """How many panels to use, or None if the events themselves would be nearly as cheap."""
    panels = _PANELS * 4**refinement
    return panels if 8 * _NODES * panels <= len(events.data) else None


def condense_events(model: Model, refinement: Mapping[str, int]) -> Rewritten:
    observations = dict(model.observations)
    for name, events in model.observations.items():
        if isinstance(events, Events) and (panels := panel_count(events, refinement.get(name, 0))):
            nodes, weights = _condensed(events, panels)
            logs = events.spectrum.log_intensity(Constant(nodes), *events.range)
            observations[name] = _Condensed(
                name, weighted_sum(weights, logs) + events.common_term()
            )
    changed = any(observations[name] is not old for name, old in model.observations.items())
    return model.with_observations(observations.values()) if changed else model, []


class _Condensed(Likelihood):
    wall = Events.wall


def _condensed(events: Events, panels: int) -> tuple[Array, Array]:
    x = np.sort(events.data)
    # Panels end where a shape jumps, and are both narrow and lightly filled.
    jumps = [jump for _, shape in events.spectrum.parts(*events.range) for jump in shape.jumps]
    inner = [*np.linspace(x[0], x[-1], panels // 2 + 1), *x[:: 2 * len(x) // panels], *jumps]
    starts = np.unique(np.searchsorted(x, inner).clip(max=len(x) - 1))
    ends = np.append(starts[1:], len(x))
    middle, half = (x[ends - 1] + x[starts]) / 2, (x[ends - 1] - x[starts]) / 2
    t = (x - np.repeat(middle, ends - starts)) / np.repeat(
        np.where(half > 0, half, 1), ends - starts
    )
    places, basis = interpolation(t, _NODES)
    weights = np.add.reduceat(basis, starts)
    return (middle[:, None] + half[:, None] * places).ravel(), weights.ravel()
