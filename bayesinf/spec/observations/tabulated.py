"""A likelihood that is known on a grid."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesinf.spec.arrays import Array
from bayesinf.spec.component import component
from bayesinf.spec.densities import wall
from bayesinf.spec.expressions.expression import Constant, Expression, apply, as_expression
from bayesinf.spec.expressions.shaping import ravel, stack, total
from bayesinf.spec.expressions.tracing import interval_index, where
from bayesinf.spec.observations.base import Likelihood


@component
class GridLikelihood(Likelihood):
    """The marginal likelihood of an earlier fit, interpolated by cubic splines."""

    undefined = "It is known only on its grid: widen the grid, or bound the priors to it"

    def log_density(self, data: Expression) -> Expression:
        # Beyond the grid it must stay undefined. A wall there would cut the posterior silently.
        return as_expression(self.log_likelihood)

    @classmethod
    def of(
        cls, name: str, parameters: Sequence[Expression], axes: Sequence[Array], logs: Array
    ) -> "GridLikelihood":
        from scipy.interpolate import CubicSpline
        from scipy.ndimage import distance_transform_edt, maximum_filter

        # A cell that has a zero at a corner is a wall. The splines run on, level, behind it.
        top, zeros = logs.max(), np.isinf(logs)
        table = (
            logs[tuple(distance_transform_edt(zeros, return_distances=False, return_indices=True))]
            - top
        )
        walled = maximum_filter(zeros, 2)[(slice(1, None),) * len(axes)]
        for i, axis in enumerate(axes):
            # Each pass turns one axis into its intervals, and adds a last axis of four powers.
            table = np.moveaxis(CubicSpline(axis, table, axis=i).c, (0, 1), (-1, i))
        cell: Any = 0.0
        powers: Any = Constant(np.ones(1))
        outside: Any = Constant(0.0)
        for parameter, axis in zip(parameters, axes, strict=True):
            interval = interval_index(Constant(axis), parameter)
            step = parameter - apply("lookup", axis, interval)
            cell = cell * (len(axis) - 1) + interval
            powers = ravel(powers[:, None] * stack([step**3, step**2, step, 1.0]))
            outside |= (parameter < axis[0]) | (parameter > axis[-1])
        value = total(
            powers * apply("lookup", table.ravel(), cell * powers.size + np.arange(powers.size))
        )
        value = wall(apply("lookup", walled.ravel(), cell), value) if walled.any() else value
        return cls(name, value + top + np.log(where(outside, -1.0, 1.0)))

    def __str__(self) -> str:
        return "the marginal likelihood of an earlier fit"
