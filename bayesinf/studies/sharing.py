"""Toys of one model that differ only in their data share a sample, where that is valid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import sha256

import numpy as np

from bayesinf.compiler.linearity import hardness
from bayesinf.compiler.plan import Choices, Plan
from bayesinf.errors import BayesinfError
from bayesinf.fitting.grids import has_grids
from bayesinf.fitting.stages import Request
from bayesinf.inference.samplers.shared import SharedSample
from bayesinf.inference.settings import MIXTURE_COORDINATES
from bayesinf.inference.target import quietly
from bayesinf.results.solution import Solution, solution_of, solve
from bayesinf.spec.arrays import Array
from bayesinf.spec.component import is_built_in
from bayesinf.spec.expressions.graph import evaluate
from bayesinf.spec.model import Model
from bayesinf.spec.observations.base import Observation

#: So many toys share one sample. Its error is common to them, and this keeps that well below the
#: statistical error of their number.
BLOCK = 512
# The sample is made wide enough for the first toys of its block, this many.
_PILOTS = 32
# If fewer of them than this differ, most toys are repeats, and it is quicker to fit each once.
_FEWEST_DISTINCT = 24
# With more data points than this, the table of their natural parameters would be too large.
_MOST_POINTS = 400
# Past this count, the rounding of n ln n would begin to show in an evidence.
_LARGEST = 1e10


@dataclass(frozen=True)
class Pilots:
    """The first toys of a block, from which any process can draw the block's sample.

    Attributes:
        reference: The first of them, which is searched and fitted.
        data: The data of each, one a row.
    """

    digest: bytes
    reference: Model = field(compare=False)
    data: Array = field(compare=False)

    @classmethod
    def of(cls, toy: Callable[[int], Model]) -> "Pilots | None":
        """From a function that gives each toy of the block. None if they cannot share a sample."""
        try:
            data = np.array([_data(toy(i)) for i in range(_PILOTS)])
        except BayesinfError:
            return None
        if len(np.unique(data, axis=0)) < _FEWEST_DISTINCT or np.abs(data).max() > _LARGEST:
            return None
        return cls(sha256(toy(0).digest + data.tobytes()).digest(), toy(0), data)


def can_share(model: Model) -> bool:
    """Whether it is a small exponential family, with no parameter that may be hard."""
    observed = _observed(model)
    # A user's subclass may have another density than the class that it comes from.
    if not all(is_built_in(type(o)) and o.natural_parameter is not None for o in observed):
        return False
    if model.functions or not 0 < sum(o.data.size for o in observed) <= _MOST_POINTS:
        return False
    try:
        plan = Plan(model)
    except BayesinfError:
        return False
    is_plain = not has_grids(plan) and all(step.formulas for step in plan.removed)
    is_small = 0 < plan.layout.size <= MIXTURE_COORDINATES
    # One toy can have a second peak that no other has, and only its own search would find it.
    found = hardness(plan.model)
    return is_plain and is_small and not (found.nonlinear or found.doubtful)


def _observed(model: Model) -> Sequence[Observation]:
    return [o for o in model.observations.values() if not o.is_prior]


def _data(model: Model) -> Array:
    return np.concatenate([o.data.ravel() for o in _observed(model)])


@dataclass(frozen=True)
class _Shared:
    """A block's sample, with each observation's natural parameter at one point of it."""

    sample: SharedSample
    centre: list[Array]
    log_likelihood: float


def _log_likelihood(model: Model, centre: list[Array]) -> float:
    return sum(o.log_likelihood_given(eta) for o, eta in zip(_observed(model), centre, strict=True))


@lru_cache(maxsize=2)
def _shared(pilots: Pilots, seed: int) -> _Shared | None:
    rng = np.random.default_rng([seed, *pilots.digest[:8]])
    try:
        found = solve(pilots.reference, Request(int(rng.integers(2**48)), quick=True), False)
    except BayesinfError:
        return None
    if len(found.posterior.modes) > 1 or found.plan.choices != Choices():
        return None
    observed = _observed(pilots.reference)
    naturals = [o.for_each_point(o.natural_parameter) for o in observed]

    def at(x: Array) -> list[Array]:
        values = found.plan.values(x, 0)
        return [np.broadcast_to(evaluate(eta, values), (len(x), *eta.shape)) for eta in naturals]

    def natural(x: Array) -> Array:
        pairs = zip(at(x), centre, strict=True)
        return np.hstack([(each - own).reshape(len(x), -1) for each, own in pairs])

    centre = [each[0] for each in at(found.posterior.few_draws()[:1])]
    shifts = pilots.data - pilots.data[0]
    sample = SharedSample.drawn(found.space(), found.posterior, natural, shifts, rng)
    return _Shared(sample, centre, _log_likelihood(pilots.reference, centre))


def from_shared_sample(
    model: Model, request: Request, pilots: Pilots, seed: int
) -> Solution | None:
    """The fit of a toy of the pilots' block, in a study of this seed. None if it needs its own."""
    with quietly():
        if (shared := _shared(pilots, seed)) is None:
            return None
        posterior = shared.sample.posterior(
            _data(model) - pilots.data[0],
            _log_likelihood(model, shared.centre) - shared.log_likelihood,
            np.random.default_rng(request.seed),
        )
    return None if posterior is None else solution_of(Plan(model), posterior, request)
