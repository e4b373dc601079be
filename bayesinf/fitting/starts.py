"""A place that the user wants the search to look, in the coordinates that are sampled."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesinf.compiler.density import check_point
from bayesinf.compiler.plan import Plan
from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, require
from bayesinf.spec.expressions.expression import Constant
from bayesinf.spec.expressions.graph import evaluate, names
from bayesinf.spec.model import Model
from bayesinf.spec.parameter import typical_point


def check_start(model: Model, start: Any) -> dict[str, Array]:
    if start is not None and not isinstance(start, Mapping):
        raise SpecError(f"start must be a dict of parameters and their values, not {start!r}")
    point = check_point(model, {} if start is None else start)
    for name, value in point.items():
        if model.parameters[name].prior.circle:
            continue
        lower, upper = (
            end.value if isinstance(end, Constant) else default
            for end, default in zip(
                model.parameters[name].prior.support, (-np.inf, np.inf), strict=True
            )
        )
        rule = f"it must lie within its prior, {model.parameters[name].prior}"
        require((value >= lower) & (value <= upper), value, f"the start of {name!r}", rule)
    return point


def start_in_layout(plan: Plan, start: Mapping[str, Array]) -> Array | None:
    """One row, with NaN for each coordinate that the start leaves to the search.

    What is summed or integrated out needs no start. What was reparametrised is solved for.
    """
    if not start:
        return None
    layout, start = plan.layout, dict(start)
    for name, (coordinate, circle) in plan.angles.items():
        if name in start:
            cut = plan.bounds[0][layout.positions[coordinate]]
            start[coordinate] = cut + (start.pop(name) - cut) % circle.period
    x = layout.join({name: start.get(name, np.array(np.nan)) for name in layout.parameters})
    formulas = {name: formula for name, formula in plan.formulas.items() if name in start}
    used = [layout.positions[name].ravel() for name in names(*formulas.values())]
    if len(
        unknown := np.intersect1d(np.flatnonzero(np.isnan(x)), np.concatenate([[], *used])).astype(
            int
        )
    ):
        from scipy.optimize import least_squares

        guess = np.where(np.isnan(x), layout.join(typical_point(layout.parameters)), x)

        def misses(values: Array) -> Array:
            guess[unknown] = values
            point = layout.split(guess[None])
            ratios = [
                (evaluate(f, point)[0] - start[k]) / (np.abs(start[k]).max() or 1)
                for k, f in formulas.items()
            ]
            return np.concatenate(ratios, None)

        bounds = tuple(bound[unknown] for bound in plan.bounds)
        x[unknown] = least_squares(
            misses, guess[unknown], bounds=bounds, x_scale="jac", gtol=1e-15
        ).x
    lower, upper = plan.bounds
    return np.clip(x, np.nextafter(lower, np.inf), np.nextafter(upper, -np.inf))[None]
