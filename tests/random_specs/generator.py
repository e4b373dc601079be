"""From a seed to a problem.

A new graph costs seconds to compile and new numbers cost nothing. So the seed picks one of
STRUCTURES forms, and every number (units, priors, sizes, truth and data) is drawn afresh.
"""

import numpy as np

from random_specs import hierarchies, observations, spectra
from random_specs.problem import Impossible, Problem

STRUCTURES = 125
_KINDS = [
    *[observations.counts, observations.measurements, observations.curve] * 3,
    observations.trials,
    observations.categories,
    observations.line_with_x_errors,
    observations.bend_with_x_errors,
    spectra.binned,
    spectra.events,
    spectra.events,
    hierarchies.normal_means,
    hierarchies.gamma_rates,
    hierarchies.beta_efficiencies,
    hierarchies.two_kinds,
    hierarchies.correlated_means,
]


def generate(seed):
    """One form in five is large: it has proper priors, and too many unknowns for quadrature."""
    structure, rng = seed % STRUCTURES, np.random.default_rng([1, seed])
    while True:
        form = np.random.default_rng([0, structure])
        is_large = structure % 5 == 4
        most = 12 if is_large else form.choice([1, 2, 3], p=[0.2, 0.5, 0.3])
        problem = Problem(form, rng, most, proper=is_large)
        try:
            _KINDS[structure % len(_KINDS)](problem)
            if problem.chance(0.08):
                hierarchies.branching_fractions(problem)
            while len(problem.laws) < 5 if is_large else problem.room and problem.chance(0.6):
                _KINDS[form.integers(len(_KINDS))](problem)
        except Impossible:
            continue  # The likelihood is zero there too, so the ranks stay uniform.
        return problem
