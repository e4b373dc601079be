"""Reading from a mode how well the data measure each member of a hierarchy."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesinf.compiler.plan import Choices, Plan
from bayesinf.compiler.rewrites.reparametrise import hierarchical
from bayesinf.inference.search.curvature import curvature_along
from bayesinf.inference.settings import DENSE
from bayesinf.inference.target import Space
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.graph import evaluate

# The data's precision over the prior's: where it starts to bend the pulls, and where it is nil.
_STRONG, _NIL = 1.0, 0.01


def centred_by_data(plan: Plan, space: Space, u: Array) -> Choices | None:
    """Choices with the data of each hierarchy for which they are strong at the mode u, if any."""
    if plan.choices.member_data:
        return None
    values, member_data = plan.values(space.evaluate(u).x[None], 0), {}
    for name in hierarchical(plan.plain):
        if (index := plan.layout.positions.get(f"{name}.pull")) is None:
            continue
        strength = _precisions(space, u, index.ravel()) - 1
        if np.nanmax(strength, initial=0) > _STRONG:
            prior: Any = plan.plain.parameters[name].prior
            sigma = np.broadcast_to(evaluate(prior.sigma, values)[0], index.shape).ravel()
            strength = np.where(strength > _NIL, strength, 0)
            # At the mode the data pull as hard as the prior does.
            beyond = np.where(strength > 0, values[f"{name}.pull"].ravel() / strength, 0)
            measured, sharpness = values[name].ravel() + sigma * beyond, np.sqrt(strength) / sigma
            member_data[name] = tuple(measured.tolist()), tuple(sharpness.tolist())
    return replace(plan.choices, member_data=member_data) if member_data else None


def _precisions(space: Space, u: Array, index: Array) -> Array:
    """1 / the variance of each of some coordinates, with the rest held still."""
    slopes, found = space.evaluate(u).gradient, []
    for part in np.array_split(index, 1 + len(index) // DENSE):
        axes = (part[:, None] == np.arange(len(u))) * 1.0
        hessian = np.nan_to_num(curvature_along(space, u, slopes, axes, 1e-4)[:, part])
        # Not the diagonal itself: a precise sum says little of each of its terms.
        values, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        found.append(1 / (axes**2 @ (1 / np.fmax(values, 1))))
    return np.concatenate(found)
