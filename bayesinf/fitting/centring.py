"""Reading from a mode how well the data measure each member of a hierarchy."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesinf.compiler.plan import Choices, Plan
from bayesinf.compiler.rewrites.reparametrise import hierarchical
from bayesinf.inference.modes import DENSE
from bayesinf.inference.target import Chart
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.graph import evaluate

# The data's precision over the prior's: where it starts to bend the pulls, and where it is nil.
_STRONG, _NIL = 1.0, 0.01


def guided_choices(plan: Plan, chart: Chart, u: Array) -> Choices | None:
    """Choices with a guide for each hierarchy whose data are strong at the mode u, if any are."""
    if plan.choices.guides:
        return None
    values, guides = plan.values(chart.evaluate(u).x[None], 0), {}
    for name in hierarchical(plan.plain):
        if (index := plan.layout.positions.get(f"{name}.pull")) is None:
            continue
        strength = _precisions(chart, u, index.ravel()) - 1
        if np.nanmax(strength, initial=0) > _STRONG:
            prior: Any = plan.plain.parameters[name].prior
            sigma = np.broadcast_to(evaluate(prior.sigma, values)[0], index.shape).ravel()
            strength = np.where(strength > _NIL, strength, 0)
            # At the mode the data pull as hard as the prior does.
            beyond = np.where(strength > 0, values[f"{name}.pull"].ravel() / strength, 0)
            measured, sharpness = values[name].ravel() + sigma * beyond, np.sqrt(strength) / sigma
            guides[name] = tuple(measured.tolist()), tuple(sharpness.tolist())
    return replace(plan.choices, guides=guides) if guides else None


def _precisions(chart: Chart, u: Array, index: Array) -> Array:
    """1 / the variance of each of some coordinates, with the rest held still."""
    slopes, found = chart.evaluate(u).gradient, []
    for part in np.array_split(index, 1 + len(index) // DENSE):
        moved = np.tile(u, (len(part), 1))
        moved[np.arange(len(part)), part] += 1e-4
        hessian = np.nan_to_num((slopes - chart.evaluate(moved).gradient)[:, part] / 1e-4)
        # Not the diagonal itself: a precise sum says little of each of its terms.
        values, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        found.append(1 / (axes**2 @ (1 / np.fmax(values, 1))))
    return np.concatenate(found)
