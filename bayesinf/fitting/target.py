"""The stage that compiles a plan, and describes it to inference in arrays."""

from contextlib import suppress
from functools import partial

import numpy as np

from bayesinf.backend.compiling import compile_density
from bayesinf.backend.density import Density
from bayesinf.compiler.blueprint import Blueprint
from bayesinf.compiler.linearity import hardness
from bayesinf.compiler.merging.priors import joined_priors
from bayesinf.compiler.plan import Plan
from bayesinf.errors import SpecError
from bayesinf.inference.target import LEVELS, Priors, Target
from bayesinf.report.progress import Progress
from bayesinf.spec.arrays import Array
from bayesinf.spec.distributions.flat import Flat, Uniform
from bayesinf.spec.expressions.expression import Constant
from bayesinf.spec.expressions.graph import names
from bayesinf.spec.model import Model

# Parameters must lie within these magnitudes, so that products of a few of them are floats.
_SMALLEST, _LARGEST = 1e-65, 1e65
# Mixing over the arguments of a prior can give it a heavy tail. So many members are examined.
_MOST_EXAMINED = 12
# Each part of a mixture is looked for at these of its quantiles.
_LANDMARKS = np.array([1e-6, 1e-3, 0.02, 0.16, 0.35, 0.5, 0.65, 0.84, 0.98, 1 - 1e-3, 1 - 1e-6])


def priors_of(plan: Plan) -> Priors:
    size, (lower, upper) = plan.layout.size, plan.bounds
    table = np.full((len(LEVELS), size), np.nan)
    improper, heavy = np.zeros((2, 2, size), bool)
    power, flat = np.zeros(size), np.zeros(size, bool)
    for _, prior, index in joined_priors(plan.layout):
        flat[index] = isinstance(prior, Flat | Uniform)
        for side, is_improper in enumerate(prior.improper_ends):
            improper[side, index] = is_improper
        is_mixed = not prior.is_numeric and index.size <= _MOST_EXAMINED
        heavy[:, index] = prior.heavy_tailed or is_mixed
        if not prior.is_proper and isinstance(exponent := getattr(prior, "index", None), Constant):
            power[index] = exponent.value
        elif prior.is_proper and prior.is_numeric:
            table[:, index] = prior.quantile(np.multiply.outer(LEVELS, np.ones(index.shape)))
    centres, widths = np.abs(table[len(table) // 2]), table[-1] - table[0]
    if (extreme := (centres > _LARGEST) | (centres + widths < _SMALLEST)).any():
        name = plan.layout.owner(int(extreme.argmax()))[1]
        raise SpecError(f"the prior of {name} lies beyond 1e-65 to 1e65; give it other units")
    return Priors(lower, upper, table, improper, heavy & np.isinf([lower, upper]), power, flat)


def _landmarks(plan: Plan, x: Array, position: int) -> Array:
    """Values of one coordinate that meet each part of its prior, given the others at x."""
    name = plan.layout.owner(position)[0].name
    # A prior that depends on a discrete parameter has moved into the sum over that.
    prior = plan.unsummed.parameters.get(name, plan.layout.parameters[name]).prior
    if prior.has_parts:
        values = plan.values(x[None], 0)
        with suppress(SpecError):  # The other parameters may make no valid prior at x.
            point = {key: values[key][0] for key in names(*prior.expressions)}
            return prior.evaluated(point).landmarks(_LANDMARKS)
    return np.zeros(0)


def _periods(plan: Plan) -> Array:
    periods = np.zeros(plan.layout.size)
    for coordinate, circle in plan.angles.values():
        periods[plan.layout.positions[coordinate]] = circle.period
    return periods


def target_of(
    plan: Plan,
    progress: Progress | None = None,
    density: Density | None = None,
    analysed: Model | None = None,
) -> Target:
    """The compiled density of a plan.

    Args:
        plan: The rewritten model.
        progress: Where to report long work.
        density: That of a plan with the same layout, to be used instead of its own.
        analysed: The model from which to read what may be hard, if not the plan's own.
    """
    priors, layout = priors_of(plan), plan.layout
    nonlinear, doubtful, amplitudes = (
        layout.join({name: np.array(name in own) for name in layout.parameters}) > 0
        for own in hardness(analysed or plan.model)
    )
    derived = [name for step in plan.removed for name in step.formulas or ()]

    def monitored(x: Array) -> Array:
        values = plan.values(x, 0)
        return np.hstack([x, *(values[name].reshape(len(x), -1) for name in derived)])

    density = density or compile_density(Blueprint.of(plan))
    bar = progress or Progress()
    return Target(
        density,
        priors,
        nonlinear,
        doubtful,
        amplitudes,
        monitored,
        None,
        bar,
        landmarks=partial(_landmarks, plan),
        periods=_periods(plan),
    )
