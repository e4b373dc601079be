"""One fit of a study, and the row that its statistic gives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np

from bayesinf.errors import BayesinfError, SpecError
from bayesinf.fitting.stages import Request
from bayesinf.results.fit import Fit
from bayesinf.results.solution import solve
from bayesinf.spec.model import Model
from bayesinf.studies.checkpoint import Outcome, Row
from bayesinf.studies.sharing import Pilots, from_shared_sample

type Statistic = Callable[[Fit], Any]

# Two fits of one model differ by more than this many Monte Carlo errors once in a million times.
_MOST_PULL = 6
# From the very same sample, a statistic differs only by rounding, which cancellation can magnify.
_ROUNDING = 1e-6


class Misuse(SpecError):
    """A mistake in the study as a whole, which must not pass for a failure of each of its fits."""


class Case(NamedTuple):
    """A model to fit, and for a toy the pilots of a sample that it may share."""

    model: Model
    pilots: Pilots | None = None

    @property
    def digest(self) -> bytes:
        own = self.model.lasting_digest
        return own if self.pilots is None else sha256(own + self.pilots.digest).digest()


@dataclass(frozen=True)
class Job:
    """What to do with each model.

    A fit's seed follows from the study's seed and the model's digest, so it does not matter where
    or in what order it runs.
    """

    statistic: Statistic
    seed: int
    quick: bool

    def outcome(self, case: Case) -> Outcome:
        model, pilots = case
        seed = int.from_bytes(sha256(b"%d" % self.seed + model.lasting_digest).digest()[:6])
        request = Request(seed, quick=self.quick)
        try:
            shared = pilots and from_shared_sample(model, request, pilots, self.seed)
            fit = Fit(shared or solve(model, request, False))
            row = _as_row(self.statistic(fit))
        except Misuse:
            raise
        except BayesinfError as error:
            return failure(error)
        sample = fit.posterior.sample
        return Outcome(
            row, sha256(sample.x[-100:].tobytes() + sample.log_weights.tobytes()).hexdigest()
        )


def failure(error: Exception) -> Outcome:
    return Outcome({"failed": True, "reason": f"{type(error).__name__}: {error}"})


def _as_row(returned: Any) -> Row:
    row: Row = {}
    for key, value in (returned if isinstance(returned, Mapping) else {"value": returned}).items():
        is_plain = isinstance(value, float | int | str | np.integer | np.floating | np.bool_)
        if not is_plain or key in ("failed", "reason"):
            raise Misuse(
                "a statistic returns a number, or a dict of them with no key 'failed' or "
                f"'reason', but {key!r} is a {type(value).__name__}"
            )
        is_float = isinstance(value, float | np.floating)
        row[str(key)] = float(value) if is_float else np.asarray(value).item()
        if hasattr(value, "mc_error"):
            row[f"{key}_mc_error"] = value.mc_error
    return row | {"failed": False, "reason": ""}


def agree(old: Outcome, new: Outcome) -> bool:
    """Whether two fits of one model, perhaps on different processors, can be of one statistic."""
    is_same_sample = old.sample == new.sample
    if old.row.keys() != new.row.keys():
        return not is_same_sample and new.row["failed"]

    def agrees(key: str) -> bool:
        a, b = old.row[key], new.row[key]
        if not (isinstance(a, float) and isinstance(b, float)):
            return a == b or not is_same_sample
        errors = [outcome.row.get(f"{key}_mc_error", 0.0) for outcome in (old, new)]
        slack = _MOST_PULL * np.nan_to_num(np.hypot(*errors))
        # Without an error, nothing says how far two samples may differ.
        unknown = not (is_same_sample or slack)
        return bool(unknown or np.isclose(a, b, _ROUNDING, slack, equal_nan=True))

    return all(agrees(key) for key in old.row if not key.endswith("_mc_error"))
