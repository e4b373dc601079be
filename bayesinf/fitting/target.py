"""A plan, described to the sampler in arrays."""

from functools import cache

import numpy as np

from bayesinf.backend.compiling import compile_density
from bayesinf.backend.density import Density
from bayesinf.compiler.blueprint import Blueprint
from bayesinf.compiler.merging.priors import joined_priors
from bayesinf.compiler.plan import Plan
from bayesinf.errors import SpecError
from bayesinf.inference.target import Target
from bayesinf.report.progress import Progress
from bayesinf.spec.arrays import Array
from bayesinf.spec.distributions.flat import Flat, Uniform
from bayesinf.spec.expressions.expression import Constant

_LEVELS = np.linspace(0, 1, 65).clip(1e-4, 1 - 1e-4)


def target_of(
    plan: Plan, progress: Progress | None = None, kernel_of: Plan | None = None
) -> Target:
    """The density of a plan. `kernel_of` lends the compiled code of another with its layout."""
    size = plan.layout.size
    lower, upper = plan.bounds
    table = np.full((len(_LEVELS), size), np.nan)
    improper, heavy, power = np.zeros((2, size), bool), np.zeros((2, size), bool), np.zeros(size)
    level = np.zeros(size, bool)
    for _, prior, index in joined_priors(plan.layout):
        level[index] = isinstance(prior, Flat | Uniform)
        for side, is_improper in enumerate(prior.improper_ends):
            improper[side, index] = is_improper
        # Mixing over the arguments of a prior can give it a heavy tail too.
        heavy[:, index] = prior.heavy_tailed or (not prior.is_numeric and index.size <= 12)
        if not prior.is_proper and isinstance(exponent := getattr(prior, "index", None), Constant):
            power[index] = exponent.value
        elif prior.is_proper and prior.is_numeric:
            table[:, index] = prior.quantile(np.multiply.outer(_LEVELS, np.ones(index.shape)))
    centres, widths = np.abs(table[len(table) // 2]), table[-1] - table[0]
    if (extreme := (centres > 1e65) | (centres + widths < 1e-65)).any():
        name = plan.layout.owner(int(extreme.argmax()))[1]
        raise SpecError(f"the prior of {name} lies beyond 1e-65 to 1e65; give it other units")
    heavy &= np.isinf([lower, upper])

    def quantile(uniform: Array) -> Array:
        place = uniform * (len(_LEVELS) - 1)
        row, columns = place.astype(int).clip(0, len(_LEVELS) - 2), np.arange(size)
        return table[row, columns] + (place - row) * (table[row + 1, columns] - table[row, columns])

    derived = [name for step in plan.removed for name in step.formulas or ()]

    def watched(x: Array) -> Array:
        values = plan.values(x, 0)
        return np.hstack([x, *(values[name].reshape(len(x), -1) for name in derived)])

    @cache
    def kernel() -> Density:
        return compile_density(Blueprint.of(kernel_of or plan))

    progress = progress or Progress()
    return Target(
        kernel, lower, upper, quantile, improper, heavy, power, level, watched, None, progress
    )
