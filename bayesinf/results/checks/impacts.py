"""How far a quantity moves when each other parameter moves by one posterior sigma.

The posterior mean of the quantity, given a parameter, is fitted by a parabola. That is exact for
a normal posterior, where the impact is the covariance over the parameter's sigma.
"""

from typing import Any

import numpy as np
import pandas as pd

from bayesinf.inference.sample import BATCHES, Sample, batch_error
from bayesinf.inference.target import quietly
from bayesinf.results.checks import budget
from bayesinf.results.naming import element_names
from bayesinf.results.solution import Solution
from bayesinf.results.summaries import means
from bayesinf.results.summaries.quantity import Quantity, quantities_of
from bayesinf.spec.arrays import Array

# The parabola's points are weighted by a normal so many sigmas wide, lest the tails decide it.
_REACH = 2.0
# A parameter with two values fixes no curvature, and this much of a penalty then leaves it at 0.
_STRAIGHTENING = 1e-9


@quietly()
def impacts(solution: Solution, wanted: Any) -> pd.DataFrame:
    quantity, *others = quantities_of(solution, [wanted, *solution.model.parameters])
    quantity.need_scalar("impacts")
    scale = float(means.std(quantity)) or 1.0
    y, rows = (quantity.values[:, 0] - means.mean(quantity)) / scale, {}
    for other in others:
        for i, element in enumerate(element_names(other.name, other.shape)):
            if element != quantity.name:
                rows[element] = scale * _shifts(quantity.sample, y, *_in_sigmas(other, i))
    index = pd.Index(list(rows), name="parameter")
    table = pd.DataFrame(
        np.reshape(list(rows.values()), (-1, 3)), index, ["up", "down", "mc_error"]
    )
    table = table.join(budget.pulls(solution)[["pull", "constraint"]].astype(float))
    order = np.argsort(-table[["up", "down"]].abs().max(axis=1).to_numpy(), kind="stable")
    return table.iloc[order][["up", "down", "pull", "constraint", "mc_error"]]


def _in_sigmas(quantity: Quantity, element: int) -> tuple[Array, bool]:
    """About the mean; or by the central interval, if there is no variance. Also tells which."""
    values, weights = quantity.values[:, element], quantity.sample.weights
    if quantity.missing[1, element]:
        low, middle, high = quantity.ranked(element).value_at(np.array([0.15865, 0.5, 0.84135]))
        return (values - middle) / ((high - low) / 2), False
    residuals = values - values[0] - weights @ (values - values[0])
    return residuals / (np.sqrt(weights @ residuals**2) or 1.0), True


def _shifts(sample: Sample, y: Array, z: Array, has_variance: bool) -> Array:
    """The shifts up and down, and the larger of their errors, by a jackknife over the batches."""

    def sums(values: Array) -> Array:
        """Over all the batches, and then over all but each one."""
        each = sample.by_batch(values)
        return each.sum() - np.append(0, each)

    near = np.exp(-((z / _REACH) ** 2) / 2)
    powers = [sums(near * z**k) for k in range(5)]
    normal = np.transpose([powers[k : k + 3] for k in range(3)], (2, 0, 1))
    normal[:, 2, 2] += _STRAIGHTENING * BATCHES
    right = np.transpose([sums(near * z**k * y) for k in range(3)])
    _, slope, curvature = (np.linalg.pinv(normal) @ right[..., None])[..., 0].T
    centre, sigma = np.zeros(BATCHES + 1), np.ones(BATCHES + 1)
    if has_variance:
        weight = sums(np.ones(len(z)))
        centre = sums(z) / weight
        sigma = np.sqrt(np.fmax(sums(z**2) / weight - centre**2, 0))
    # A skewed parameter can meet its bound within one sigma.
    ends = np.clip(centre + np.outer([1, -1], sigma), z.min(), z.max())
    shifts = slope * (ends - centre) + curvature * (ends**2 - centre**2)
    return np.append(shifts[:, 0], (BATCHES - 1) * batch_error(shifts[:, 1:].T).max())
