"""The record of a finished fit. Whatever is asked of a fit is a function of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from bayesinf.backend.compiling import compile_density
from bayesinf.backend.density import Density
from bayesinf.compiler.blueprint import Blueprint
from bayesinf.compiler.plan import Draws, Plan
from bayesinf.errors import ConvergenceError, SpecError
from bayesinf.fitting import earlier_fits, outside, refusals, stages
from bayesinf.fitting.stages import Request
from bayesinf.fitting.target import priors_of, target_of
from bayesinf.inference.outside import tails as dear_tails
from bayesinf.inference.outside.target import Calls
from bayesinf.inference.posterior import Posterior
from bayesinf.inference.search.tails import Tail, march
from bayesinf.inference.target import Priors, Space, Target, quietly
from bayesinf.results import thinning, versions
from bayesinf.spec.distributions.base import Distribution
from bayesinf.spec.expressions.expression import Expression, as_expression
from bayesinf.spec.expressions.graph import names, substitute
from bayesinf.spec.expressions.quadrature import settled
from bayesinf.spec.model import Model, require_known


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """A model with its sampled posterior.

    Attributes:
        model: The spec.
        seed: The seed that reproduces it.
        plan: The rewritten model, whose coordinates were sampled.
        posterior: What sampling found.
        walls: A note on each wall of zero likelihood that the posterior touches.
        requested_ess: The effective draws that the user asked for, or 0.
        method: "sampled"; or, after a change of priors, "resampled" or "refitted".
        origin: The sampled solution that a resampled one was made from.
        changed: The parameters whose priors differ from those of `origin`.
        request: What the user asked for, where this process made the fit.
        made_with: The versions that a loaded fit was made with.
        misfit: The notes on a poor fit, where a loaded fit may lack the functions to find them.
        quantities: The quantities that were last asked for, by the digests of their expressions.
    """

    model: Model
    seed: int
    plan: Plan
    posterior: Posterior
    walls: tuple[str, ...] = ()
    requested_ess: float = 0
    method: str = "sampled"
    origin: Solution | None = None
    changed: tuple[str, ...] = ()
    made_with: Mapping[str, str] | None = None
    request: Request | None = None
    misfit: tuple[str, ...] | None = None
    quantities: dict[bytes, Any] = field(default_factory=dict, init=False)
    _tails: dict[tuple[int, bool], Draws] = field(default_factory=dict, init=False)
    _compiled: list[Target] = field(default_factory=list, init=False)
    _lender: list[tuple[Any, Model, Density]] = field(default_factory=list, init=False)
    _thinned: dict[int, Solution] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        weights = self.posterior.sample.weights
        earlier_fits.require_known_priors(self.model, self.sample_values, weights)

    def __deepcopy__(self, memo: Any) -> Solution:
        return self

    @property
    def versions(self) -> dict[str, str]:
        """The versions of bayesinf and of its libraries that made these numbers."""
        return dict(self.made_with or versions.installed())

    @property
    def is_quick(self) -> bool:
        """Whether it was made at a toy's precision, which affords no further fits of rare cases."""
        return self.request is not None and self.request.quick

    @cached_property
    def sample_values(self) -> Draws:
        """Every parameter at each weighted point."""
        return self.plan.values(self.posterior.sample.x, [self.seed, 0])

    @cached_property
    def draw_values(self) -> Draws:
        """Every parameter at each equally weighted draw."""
        chains, draws, size = self.posterior.draws.shape
        return self.plan.values(self.posterior.draws.reshape(chains * draws, size), [self.seed, 1])

    @cached_property
    def priors(self) -> Priors:
        """What the priors say of each sampled coordinate."""
        return priors_of(self.plan)

    def space(self) -> Space:
        """The density in the posterior's coordinates. The first call compiles it."""
        assert self.posterior.frame is not None
        if not self._compiled:
            self._compiled.append(target_of(self.plan))
        return Space(self._compiled[0], self.posterior.frame)

    def under(self, priors: Mapping[str, Distribution]) -> tuple[Model, Density]:
        """The rewritten model and its density, with other priors. The last of them is kept."""
        if all(prior == self.plan.model.parameters[name].prior for name, prior in priors.items()):
            return self.plan.model, self.space().target.density
        for kept, model, density in self._lender:
            if kept == priors:
                return model, density
        plan = Plan(self.plan.plain.with_priors(priors), self.plan.choices)
        density = compile_density(Blueprint.of(plan))
        self._lender[:] = [(priors, plan.model, density)]
        return plan.model, density

    def tail(self, position: int, upper: bool) -> Tail:
        """One far end of the posterior, which is marched along when it is first asked for."""
        tails = self.posterior.tails
        if (position, upper) not in tails:
            with quietly():
                tails[position, upper] = self._marched(position, upper)
        return tails[position, upper]

    def _marched(self, position: int, upper: bool) -> Tail:
        mode, frame = self.posterior.modes[0], self.posterior.frame
        if frame is not None and outside.saves_calls(self.plan):
            return dear_tails.march(
                Calls(outside.dear_target(self.plan), frame), mode, position, upper
            )
        return march(self.space().reframed(cuts=None), mode, position, upper)

    def tail_values(self, tail: Tail) -> Draws:
        """Every parameter along one far end of the posterior."""
        if (end := (tail.position, tail.upper)) not in self._tails:
            self._tails[end] = self.plan.values(tail.x, 0)
        return self._tails[end]

    def resolve(self, quantity: Any) -> Expression:
        """A name, or an expression whose parameters are matched by name, in the model's terms."""
        derived = {k: v for o in self.model.observations.values() for k, v in o.derived.items()}
        known = {**self.model.fixed, **derived, **self.model.parameters}
        if isinstance(quantity, str):
            require_known([quantity], known, "parameter")
            quantity = known[quantity]
        elif not isinstance(quantity, Expression | list | tuple):
            raise SpecError(f"a fit is indexed by a name or an expression, not by {quantity!r}")
        expression = as_expression(quantity)
        used = names(expression)
        require_known(used, known, "parameter")
        for name, node in used.items():
            if node.shape != known[name].shape:
                raise SpecError(f"{name!r} has shape {known[name].shape} here, not {node.shape}")
        expression = substitute(expression, known)
        if names(expression).keys() & self.model.fixed.keys():
            return self.resolve(expression)
        return settled(expression, lambda: self.plan.values(self.posterior.few_draws(), 0))

    def sized_for(self, expressions: Sequence[Expression]) -> Solution:
        """This solution; or one with fewer points, if these quantities would not fit in memory."""
        count = thinning.affordable(self.plan, expressions, self.requested_ess)
        if count >= len(self.posterior.sample.x):
            return self
        if count not in self._thinned:
            self._thinned.clear()
            sample = thinning.thinned(self.posterior.sample, count, self.seed)
            self._thinned[count] = replace(self, posterior=replace(self.posterior, sample=sample))
        return self._thinned[count]


def solve(model: Model, request: Request, progress: bool | None) -> Solution:
    """Fit a model, with arguments that are checked."""
    return solution_of(*stages.sample(model, request, progress), request)


def solution_of(plan: Plan, posterior: Posterior, request: Request) -> Solution:
    """The record of a sampled posterior. One that cannot be trusted raises."""
    posterior = earlier_fits.with_their_errors(plan, posterior, request.seed)
    walls = refusals.walls(plan, posterior.beyond)
    found = Solution(plan.plain, request.seed, plan, posterior, walls, request.ess, request=request)
    if posterior.failure:
        raise ConvergenceError(refusals.unconverged(plan, posterior), found)
    return found


def refit(solution: Solution, model: Model) -> Solution:
    """Another model, fitted with the same seed and precision."""
    given = solution.request.start if solution.request else {}
    start = {name: value for name, value in given.items() if name in model.parameters}
    return solve(model, Request(solution.seed, solution.requested_ess, start=start), None)
