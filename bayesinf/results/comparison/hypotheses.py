"""Bayes' theorem on a list of hypotheses."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, as_array, require


def log_weights(given: Any, names: list[Any], what: str) -> Array:
    if hasattr(given, "keys"):
        if odd := set(given.keys()) ^ set(names):
            raise SpecError(
                f"the {what} must name the same hypotheses, but differ in {odd.pop()!r}"
            )
        given = [given[name] for name in names]
    values = as_array(given, f"the {what}")
    if values.shape != (len(names),):
        raise SpecError(f"there are {len(names)} hypotheses, but {what} of shape {values.shape}")
    rule = "it must be finite and not negative"
    require(
        np.isfinite(values) & (values >= 0),
        values,
        f"one of the {what}",
        rule,
        list(map(str, names)),
    )
    with np.errstate(divide="ignore"):
        return np.log(values)


def normalised(logs: Array) -> Array:
    if not np.isfinite(logs).any():
        raise SpecError("every hypothesis has zero probability")
    return np.exp(logs - np.logaddexp.reduce(logs))


def update(priors: Mapping[Any, float], likelihoods: Mapping[Any, float]) -> dict[Any, float]:
    """Bayes' theorem on named hypotheses, which are taken to be exclusive and exhaustive."""
    if not hasattr(priors, "keys"):
        raise SpecError("priors must be a dict of hypotheses and their probabilities")
    names = list(priors.keys())
    logs = log_weights(priors, names, "priors") + log_weights(likelihoods, names, "likelihoods")
    return dict(zip(names, normalised(logs).tolist(), strict=True))
