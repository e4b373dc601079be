"""Model averaging: a posterior over several hypotheses."""

from functools import cached_property
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.inference.sample import Sample
from bayesinf.results.summaries.quantity import Pair, Quantity
from bayesinf.spec.arrays import Array


class Averaged(Quantity):
    """A quantity in several fits, as one weighted sample."""

    def __init__(self, parts: list[tuple[float, Quantity]]) -> None:
        leading = max(parts, key=lambda part: (part[1].expression.op != "constant", part[0]))[1]
        super().__init__(leading.solution, leading.expression)
        self._parts = [part for _, part in parts]
        if len({part.shape for part in self._parts}) > 1:
            raise SpecError(f"{self.name} has different shapes in the hypotheses")
        logs = []
        for share, part in parts:
            own, evidence = part.sample, part.solution.posterior.evidence
            assert evidence is not None
            # Each batch is weighed by its own evidence, which carries that error along.
            batch = evidence.deviations - evidence.deviations.mean() - np.log(own.shares)
            logs.append(
                np.log(share)
                + own.log_weights
                - np.logaddexp.reduce(own.log_weights)
                + batch[own.batch]
            )
        batches = np.concatenate([part.sample.batch for part in self._parts])
        self.sample = Sample(np.empty((len(batches), 0)), np.concatenate(logs), batches)

    def __getitem__(self, index: Any) -> Quantity:
        raise SpecError("index the parameter first: comparison.marginal(parameter[index])")

    @cached_property
    def evaluated(self) -> Array:
        return np.concatenate([part.values for part in self._parts])

    @cached_property
    def missing(self) -> Array:
        return np.any([part.missing for part in self._parts], axis=0)

    def support(self, element: int) -> Pair:
        if self.circle:
            return super().support(element)
        free = [m.support(element) for m in self._parts if m.expression.op != "constant"]
        ends = np.array([*free, (self.values[:, element].min(), self.values[:, element].max())])
        return ends[:, 0].min(), ends[:, 1].max()

    @property
    def own_parameter(self) -> None:
        return None

    @property
    def own_prior(self) -> None:
        return None

    @property
    def draws(self) -> Array:
        chosen = self.sample.resampled(4000, np.random.default_rng(self.solution.seed))
        return self._as_draws(self.values[chosen])

    @cached_property
    def ess(self) -> Any:
        return np.min([part.ess for part in self._parts], axis=0)
