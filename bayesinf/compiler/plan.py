"""A model as it is sampled: rewritten, laid out in a vector, and compiled."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from bayesinf.compiler import rewrites
from bayesinf.compiler.kernel import Kernel
from bayesinf.compiler.layout import Layout
from bayesinf.compiler.merging import merged_density
from bayesinf.compiler.rewrites import Removed
from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, frozen
from bayesinf.spec.model import Model


def require_model(model: Any, what: str) -> Model:
    if not isinstance(model, Model):
        raise SpecError(f"{what} needs a bi.Model(...), not a {type(model).__name__}")
    return model


class Plan:
    """How a model is sampled.

    Attributes:
        plain: The model as the user wrote it.
        model: The model after the exact rewrites.
        removed: What each rewrite took out, in the order in which they ran.
        layout: Where the parameters of `model` sit in the sampler's vector.
    """

    def __init__(self, plain: Model, centred: bool = False) -> None:
        self.plain, self.centred = plain, centred
        self.model = plain
        self.removed: list[Removed] = []
        for rewrite in (
            rewrites.decorrelate,
            lambda model: rewrites.free_bounds(model, centred),
        ):
            self.model, removed = rewrite(self.model)
            self.removed += removed
        self.layout = Layout(self.model.parameters.values())

    @cached_property
    def kernel(self) -> Kernel:
        return Kernel.of(merged_density(self.model, self.layout), self.layout.size)

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        ends = {name: p.prior.support for name, p in self.layout.parameters.items()}
        lower, upper = ({k: np.asarray(pair[i]) for k, pair in ends.items()} for i in (0, 1))
        return self.layout.join(lower), self.layout.join(upper)

    def values(self, points: Array, seed: Any) -> "Draws":
        return Draws(self, points, seed)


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
            for key, value in self._plan.removed[step].draw(self, rng).items():
                self._values[key] = frozen(np.broadcast_to(value, (self._count, *value.shape[1:])))
        return self._values[name]

    @property
    def count(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        return iter(self._plan.plain.parameters)

    def __len__(self) -> int:
        return len(self._plan.plain.parameters)
