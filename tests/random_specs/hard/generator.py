"""One problem for each seed. The seed picks one of few structures, and draws every number afresh.

problem = generate(seed); problem.model; print(problem)
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

import bayesinf as bi
from random_specs.hard import bystanders, linear, signals, templates
from random_specs.hard.quadrature import Solution
from random_specs.hard.questions import questions

COUNTS = 15, 50, 200
_UNRELATED = {"normal": bystanders.normal_bystanders, "awkward": bystanders.awkward_bystanders}
_NUISANCES = {"c0", "c[0]", "mc[0]", "other[0]", "skewed[0]", "bounded[0]", "heavy[0]"}

# "normal" and "awkward" nuisance parameters are unrelated. The other settings are coupled.
# Most kinds have one of the two unrelated settings, since each structure must be compiled.
_SETTINGS = {
    signals.bump: "alone normal parameters offsets",
    signals.positive_bump: "alone awkward parameters offsets",
    signals.bump_of_free_width: "alone normal parameters offsets",
    signals.exchangeable: "alone awkward parameters offsets",
    signals.period: "alone awkward parameters offsets",
    signals.period_and_phase: "alone normal parameters offsets",
    signals.phase: "alone awkward parameters offsets",
    signals.sign: "alone awkward parameters offsets",
    signals.relative_sign: "alone normal parameters offsets",
    bystanders.many_signs: "alone normal",
    signals.hypotheses: "alone awkward parameters offsets",
    signals.fringes: "alone normal parameters offsets",
    signals.moving_hypotheses: "parameters offsets",
    signals.rescaling_hypotheses: "parameters",
    signals.plateau: "alone normal parameters offsets",
    signals.step: "alone awkward parameters offsets",
    signals.parabolic_ridge: "alone normal parameters offsets",
    signals.hyperbolic_ridge: "alone awkward parameters offsets",
    templates.counted_limit: "alone normal template",
    templates.counted_plateau: "alone awkward template",
    templates.counted_bump: "alone normal template",
    templates.counted_ridge: "alone template",
}
KINDS = {kind.__name__: kind for kind in _SETTINGS}
STRUCTURES = [(kind.__name__, each) for kind, text in _SETTINGS.items() for each in text.split()]


class Recipe(NamedTuple):
    kind: str
    setting: str
    count: int

    def __str__(self):
        return f"{self.kind}, " + (f"{self.count} {self.setting}" if self.count else "alone")


def recipe(seed):
    kind, setting = STRUCTURES[seed % len(STRUCTURES)]
    count = 0 if setting == "alone" else np.random.default_rng([0, seed]).choice(COUNTS)
    return Recipe(kind, setting, int(count))


def first_seed(kind, setting, count):
    """The lowest seed of this recipe."""
    seed = STRUCTURES.index((kind, setting))
    while recipe(seed).count != count:
        seed += len(STRUCTURES)
    return seed


@dataclass
class Problem:
    seed: int
    model: object
    #: The independent factors of the posterior.
    factors: list

    @cached_property
    def solutions(self):
        """The rough one and the fine one."""
        pairs = zip(*(factor.solve() for factor in self.factors), strict=True)
        return [
            Solution(
                sum(part.log_evidence for part in parts),
                {name: marginal for part in parts for name, marginal in part.marginals.items()},
            )
            for parts in pairs
        ]

    @cached_property
    def questions(self):
        return questions(np.random.default_rng([2, self.seed]), *self.solutions, _NUISANCES)

    def __str__(self):
        return "\n  ".join([f"seed {self.seed}: {recipe(self.seed)}", *map(str, self.questions)])


def generate(seed):
    kind, setting, count = recipe(seed)
    rng = np.random.default_rng([1, seed])
    made = KINDS[kind](rng, 0 if setting in _UNRELATED else count)
    if isinstance(made, linear.Signal):
        made = linear.observe(rng, made, as_offsets=setting == "offsets")
    observations, factors = made
    if setting in _UNRELATED:
        more_observations, more_factors = _UNRELATED[setting](rng, count)
        observations, factors = observations + more_observations, factors + more_factors
    return Problem(seed, bi.Model(*observations), factors)
