"""A model as it is sampled: rewritten, and laid out in a vector."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesinf.compiler.layout import Layout
from bayesinf.compiler.rewrites.angles import Cuts, unroll_angles
from bayesinf.compiler.rewrites.base import Removed, Rewritten, with_term
from bayesinf.compiler.rewrites.discrete import sum_discrete
from bayesinf.compiler.rewrites.events import condense_events
from bayesinf.compiler.rewrites.offsets import integrate_offsets
from bayesinf.compiler.rewrites.reparametrise import MemberData, decorrelate, free_bounds
from bayesinf.compiler.rewrites.true_x import integrate_true_x
from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, frozen
from bayesinf.spec.circles import Circle
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.expressions.graph import names, substitute
from bayesinf.spec.expressions.quadrature import at_level
from bayesinf.spec.model import Model
from bayesinf.spec.parameter import Parameter

type Rewrite = Callable[[Model], Rewritten]


def require_model(model: Any, what: str) -> Model:
    if not isinstance(model, Model):
        raise SpecError(f"{what} needs a bi.Model(...), not a {type(model).__name__}")
    return model


@dataclass(frozen=True)
class Choices:
    """What a fit may have to change after a first look at the posterior.

    Attributes:
        centred: Whether hierarchical normals are sampled as they stand.
        integral_rule: How fine a rule `bi.integral` uses.
        refinement: How often the grid of each curve, or of each long list of events, has been
            made finer.
        member_data: What the data say of each hierarchical normal that they measure well.
        cuts: Where the circle of each angle is cut, once that has been moved.
    """

    centred: bool = False
    integral_rule: int = 0
    refinement: Mapping[str, int] = field(default_factory=dict)
    member_data: Mapping[str, MemberData] = field(default_factory=dict)
    cuts: Cuts = field(default_factory=dict)

    @property
    def unrolling(self) -> Rewrite:
        return partial(unroll_angles, cuts=self.cuts)

    @property
    def true_x(self) -> Rewrite:
        return partial(integrate_true_x, refinement=self.refinement)

    @property
    def condensing(self) -> Rewrite:
        return partial(condense_events, refinement=self.refinement)


class Plan:
    """How a model is sampled.

    Attributes:
        plain: The model as the user wrote it.
        settled: The same with a rule of quadrature chosen for each `bi.integral`.
        model: The model after the exact rewrites.
        unsummed: The same before the last of them, which sums over the discrete parameters.
        removed: What each rewrite took out, in the order in which they ran.
        layout: Where the parameters of `model` sit in the sampler's vector.
    """

    def __init__(
        self,
        plain: Model,
        choices: Choices | None = None,
        rewrites: Sequence[Rewrite] | None = None,
    ) -> None:
        self.plain, self.choices = plain, choices or Choices()
        self.model = self.settled = _settled(plain, self.choices.integral_rule)
        self.removed: list[Removed] = []
        for rewrite in rewrites or (
            self.choices.true_x,
            self.choices.condensing,
            integrate_offsets,
            decorrelate,
            self.choices.unrolling,
            partial(
                free_bounds, centred=self.choices.centred, member_data=self.choices.member_data
            ),
            sum_discrete,
        ):
            before = self.unsummed = self.model
            self.model, removed = rewrite(before)
            self.removed += removed
            self.model = _keeping_parameters(before, self.model, removed)
        self.layout = Layout(self.model.parameters.values())

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        ends = {name: p.prior.support for name, p in self.layout.parameters.items()}
        lower, upper = ({k: np.asarray(pair[i]) for k, pair in ends.items()} for i in (0, 1))
        return self.layout.join(lower), self.layout.join(upper)

    @cached_property
    def formulas(self) -> dict[str, Expression]:
        """Each parameter that was reparametrised, in terms of those that are sampled."""
        found: dict[str, Expression] = {}
        for step in reversed(self.removed):
            for name, formula in (step.formulas or {}).items():
                formula = substitute(formula, found)
                if names(formula).keys() <= self.layout.parameters.keys():
                    found[name] = formula
        return found

    @cached_property
    def angles(self) -> dict[str, tuple[str, Circle]]:
        """For each angle, the name of the coordinate that stands for it, and its circle."""
        return {
            name: (next(iter(names(self.formulas[name]))), circle)
            for name, parameter in self.plain.parameters.items()
            if (circle := parameter.prior.circle) and name in self.formulas
        }

    def with_noise(self, noise: Parameter, key: int) -> "Plan":
        """The plan with one more parameter, a unit normal that the data say nothing of.

        Noises with different keys are independent.
        """

        def draw(values: Any, count: int, rng: np.random.Generator) -> dict[str, Array]:
            own = np.random.default_rng([rng.integers(2**62), key])
            return {noise.name: own.standard_normal((count, *noise.shape))}

        plan = copy(self)
        plan.plain = with_term(self.plain, "idle", 0 * noise.sum())
        plan.removed = [*self.removed, Removed((noise.name,), draw)]
        return plan

    def values(self, points: Array, seed: Any) -> "Draws":
        return Draws(self, points, seed)


def _settled(model: Model, level: int) -> Model:
    has_integral = any(node.op == "integral" for node in model.nodes)
    return model.transformed(at_level(level)) if has_integral else model


def _keeping_parameters(before: Model, after: Model, removed: list[Removed]) -> Model:
    """A parameter that a rewrite leaves with no effect is still sampled, from its prior."""
    gone = {name for step in removed for name in step.names}
    lost = [
        p
        for name, p in before.parameters.items()
        if name not in gone and name not in after.parameters
    ]
    if not lost:
        return after
    return with_term(after, "idle", sum(0 * p.sum() for p in lost))


class Draws(Mapping[str, Array]):
    """Every parameter at each of some points. What was removed is drawn when it is first needed."""

    def __init__(self, plan: Plan, points: Array, seed: Any) -> None:
        self._plan, self._count, self._seed = plan, len(points), seed
        self._values = plan.layout.split(points)
        self._steps = {name: i for i, step in enumerate(plan.removed) for name in step.names}

    def __getitem__(self, name: str) -> Array:
        if name not in self._values:
            step = self._steps[name]
            rng = np.random.default_rng([*np.atleast_1d(self._seed).tolist(), step])
            for key, value in self._plan.removed[step].draw(self, self._count, rng).items():
                self._values[key] = frozen(np.broadcast_to(value, (self._count, *value.shape[1:])))
        return self._values[name]

    @property
    def count(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        return iter(self._plan.plain.parameters)

    def __len__(self) -> int:
        return len(self._plan.plain.parameters)
