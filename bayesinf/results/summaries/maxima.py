"""What needs a maximum: the Laplace approximation, and the best likelihood in the odds."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesinf.backend.transform import constrain
from bayesinf.compiler.density import log_likelihood
from bayesinf.compiler.plan import Plan, Rewrite
from bayesinf.compiler.rewrites import flat_priors
from bayesinf.compiler.rewrites.discrete import sum_discrete
from bayesinf.compiler.rewrites.reparametrise import decorrelate
from bayesinf.errors import ImproperError, SpecError
from bayesinf.fitting import outside
from bayesinf.fitting.target import priors_of, target_of
from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.outside import fit as by_calls
from bayesinf.inference.search.maximum import Maximum, maximise
from bayesinf.inference.search.starts import from_priors
from bayesinf.inference.target import quietly, transform_of
from bayesinf.results.naming import element_names
from bayesinf.results.solution import Solution
from bayesinf.spec.arrays import Array, frozen
from bayesinf.spec.expressions.formulas import LOG_ROOT_2PI
from bayesinf.spec.model import Model


class Located(NamedTuple):
    """Where a posterior lies: some of its points and its peaks, in the coordinates of a plan."""

    model: Model
    plan: Plan
    points: Array
    peaks: Array
    seed: int

    @classmethod
    def of(cls, solution: Solution) -> Located:
        posterior, peaks = solution.posterior, np.empty((0, solution.plan.layout.size))
        if len(posterior.modes) > 1:  # A narrow mode can be the highest, and yet have no draw.
            assert posterior.frame is not None
            anchor, lower, upper = transform_of(solution.priors, posterior.frame).table[:3]
            each = (map(constrain, m.shape.mean, anchor, lower, upper) for m in posterior.modes)
            with quietly():
                peaks = np.array([[x for x, _, _ in mode] for mode in each])
        return cls(solution.model, solution.plan, posterior.few_draws(200), peaks, solution.seed)


def _maximum(located: Located, plan: Plan) -> Maximum:
    size = plan.layout.size
    if not size:
        empty = np.zeros(0)
        return Maximum(empty, float(log_likelihood(plan.model)), Gaussian(empty, np.zeros((0, 0))))
    rng, count = np.random.default_rng(located.seed), len(located.points)
    drawn = located.plan.values(np.vstack([located.points, located.peaks]), located.seed)
    with quietly():
        guesses = from_priors(priors_of(plan), rng.uniform(0.2, 0.8, (drawn.count, size)))
        for name, index in plan.layout.positions.items():
            if name in located.model.parameters or name in located.plan.layout.positions:
                guesses[:, index] = drawn[name]
            elif name.endswith(".leading"):
                guesses[:, index] = drawn[name.removesuffix(".leading")][..., :-1]
        if outside.saves_calls(plan):
            found = by_calls.maximum(outside.dear_target(plan), guesses[:count], guesses[count:])
        else:
            found = maximise(target_of(plan), guesses[:count], guesses[count:])
    if not np.isfinite(found.log_density):
        raise ImproperError(
            "the density grows without bound towards an end of the priors, so it has no maximum; "
            "the evidence and the odds in .db do not need one"
        )
    return found


def best_log_likelihood(solution: Solution) -> float:
    """The maximum over all parameters, with each peaked prior counted as a measurement."""
    weighted = partial(flat_priors.priors_as_terms, weight=flat_priors.as_measurement)
    choices = solution.plan.choices
    rewrites: list[Rewrite] = [
        choices.condensing,
        decorrelate,
        choices.unrolling,
        weighted,
        partial(sum_discrete, maximise=True),
    ]
    return _maximum(Located.of(solution), Plan(solution.model, choices, rewrites)).log_density


@dataclass(frozen=True, repr=False)
class Laplace:
    """The Gaussian approximation to a posterior, in natural units.

    Discrete parameters and true x are integrated out first, and do not appear in it.

    Attributes:
        mode: The parameters at the peak of the posterior density.
    """

    mode: dict[str, Any]
    _covariance: pd.DataFrame | None
    _log_evidence: float

    def _need_peak(self) -> pd.DataFrame:
        if self._covariance is None:
            raise SpecError(
                "there is no Gaussian approximation: the mode lies at a bound or wall, is not "
                "round, or has over 700 parameters. Use fit.covariance() and fit.evidence()"
            )
        return self._covariance

    @property
    def covariance(self) -> pd.DataFrame:
        """The inverse of the Hessian at the mode."""
        return self._need_peak().copy()

    @property
    def log_evidence(self) -> float:
        """The Gaussian's integral, or NaN if a prior is improper or there is a penalty."""
        self._need_peak()
        return self._log_evidence

    def __repr__(self) -> str:
        return f"Laplace(mode={self.mode})"


def laplace(located: Located) -> Laplace:
    choices = located.plan.choices
    weighted = partial(flat_priors.priors_as_terms, weight=flat_priors.whole_prior)
    rewrites: list[Rewrite] = [
        choices.true_x,
        choices.condensing,
        decorrelate,
        choices.unrolling,
        weighted,
        sum_discrete,
    ]
    plan = Plan(located.model, choices, rewrites)
    found = _maximum(located, plan)
    derived = {name for step in plan.removed for name in step.formulas or ()}
    kept = [
        name
        for name in located.model.parameters
        if name in derived or name in plan.layout.positions
    ]
    at_mode = plan.values(found.x[None], 0)
    mode = {name: frozen(np.array(at_mode[name][0]))[()] for name in kept}
    if found.shape is None:
        return Laplace(mode, None, np.nan)
    # What was reparametrised is linear in what was maximised.
    moved = plan.values(found.x + found.shape.root.T, 0)
    sampled = [plan.angles[k][0] if k in plan.angles else k for k in kept]
    root = np.hstack(
        [np.zeros((len(found.x), 0))]
        + [(moved[k] - at_mode[k]).reshape(len(found.x), -1) for k in sampled]
    )
    index = [e for name in kept for e in element_names(name, np.shape(mode[name]))]
    log_evidence = found.log_density + found.shape.log_volume + len(found.x) * LOG_ROOT_2PI
    is_proper = located.model.has_evidence
    return Laplace(
        mode, pd.DataFrame(root.T @ root, index, index), log_evidence if is_proper else np.nan
    )
