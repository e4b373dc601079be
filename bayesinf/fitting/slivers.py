"""Where to look for the posterior when every point of the priors has zero likelihood.

An asymmetric error has a wall on its shorter side. Points that lean both ways can leave only a
sliver between their walls, with no slope outside to lead there. Symmetric errors have no walls.
"""

import numpy as np

from bayesinf.compiler.plan import Plan
from bayesinf.fitting.target import target_of
from bayesinf.inference.search.modes import first_mode
from bayesinf.inference.search.starts import Nowhere
from bayesinf.spec.arrays import Array
from bayesinf.spec.error_models import Asymmetric, Sigmas
from bayesinf.spec.observations.base import Observation


def _symmetric(observation: Observation) -> Observation:
    fields = observation.arguments.items()
    errors = {name: Sigmas(e.quoted) for name, e in fields if isinstance(e, Asymmetric)}
    return observation.replace(**errors) if errors else observation


def near_symmetric_modes(plan: Plan, rng: np.random.Generator) -> Array:
    """Points about the mode that the model would have with symmetric errors, if it has others."""
    model = plan.model.with_observations(map(_symmetric, plan.model.observations.values()))
    none = np.empty((0, plan.layout.size))
    if model.digest == plan.model.digest:
        return none
    easier = Plan(model, plan.choices, [lambda rewritten: (rewritten, [])])
    try:
        space, mode, _ = first_mode(target_of(easier), rng)
    except Nowhere:
        return none
    z = rng.standard_normal((512, easier.layout.size)) * np.linspace(0, 3, 512)[:, None]
    x = space.evaluate(mode.shape.colour(z)).x
    values = easier.layout.split(x)
    return np.hstack([values[name].reshape(len(x), -1) for name in plan.layout.parameters])
