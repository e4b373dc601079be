"""Many hypotheses at once."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesinf.errors import SpecError
from bayesinf.inference.sample import Sample
from bayesinf.results.estimate import DB
from bayesinf.results.fit import Fit
from bayesinf.results.marginal import Marginal, Pair
from bayesinf.results.odds import comparable_fits
from bayesinf.spec.arrays import Array, as_array, frozen, require
from bayesinf.spec.model import Model


def _weights(given: Any, names: list[Any], what: str) -> Array:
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


def _normalised(logs: Array) -> Array:
    if not np.isfinite(logs).any():
        raise SpecError("every hypothesis has zero probability")
    return np.exp(logs - np.logaddexp.reduce(logs))


def update(priors: Mapping[Any, float], likelihoods: Mapping[Any, float]) -> dict[Any, float]:
    """Bayes' theorem on named hypotheses, which are taken to be exclusive and exhaustive."""
    if not hasattr(priors, "keys"):
        raise SpecError("priors must be a dict of hypotheses and their probabilities")
    names = list(priors.keys())
    logs = _weights(priors, names, "priors") + _weights(likelihoods, names, "likelihoods")
    return dict(zip(names, _normalised(logs).tolist(), strict=True))


class Comparison(pd.DataFrame):
    """The table that `compare` returns. `fits` holds the fit of each hypothesis."""

    _metadata: ClassVar[list[str]] = ["fits"]
    fits: dict[Any, Fit]

    def marginal(self, quantity: Any) -> Marginal:
        """The posterior of a quantity, averaged over the hypotheses by their probabilities."""
        shares = [(p, self.fits[name][quantity]) for name, p in self["probability"].items()]
        return _Averaged([(p, marginal) for p, marginal in shares if p > 1e-200])


def compare(
    hypotheses: Mapping[Any, Fit | Model], prior_probabilities: Any = None, seed: int | None = None
) -> Comparison:
    """The posterior probabilities of hypotheses about the same data, one a row.

    The columns are `log_evidence` (NaN with an improper prior), `db` (the posterior odds against
    the most probable hypothesis), `probability`, and the `mc_error` of the log evidence.
    `.marginal(name)` gives the model-averaged posterior of a parameter that they share.
    """
    if not isinstance(hypotheses, Mapping) or not hypotheses:
        raise SpecError("compare takes a dict of names and their fits or models")
    names = list(hypotheses)
    given = np.ones(len(names)) if prior_probabilities is None else prior_probabilities
    log_priors = _weights(given, names, "prior probabilities")
    fits = comparable_fits(list(hypotheses.values()), seed)
    integrals = [fit.log_integral() for fit in fits]
    logs = log_priors + integrals
    is_proper = all(p.prior.is_proper for p in fits[0].model.parameters.values())
    table = Comparison(
        {
            "log_evidence": np.where(is_proper, integrals, np.nan),
            "probability": _normalised(logs),
            "db": DB * (logs - logs.max()),
            "mc_error": [integral.mc_error for integral in integrals],
        },
        pd.Index(names, name="hypothesis", tupleize_cols=False),
        ["log_evidence", "db", "probability", "mc_error"],
    )
    table.fits = dict(zip(names, fits, strict=True))
    return table


class _Averaged(Marginal):
    """Several marginals as one weighted sample."""

    def __init__(self, parts: list[tuple[float, Marginal]]) -> None:
        leading = max(parts, key=lambda part: (part[1]._expression.op != "constant", part[0]))[1]
        super().__init__(leading._fit, leading._expression)
        self._parts = [marginal for _, marginal in parts]
        if len({marginal.shape for marginal in self._parts}) > 1:
            raise SpecError(f"{self.name} has different shapes in the hypotheses")
        logs = []
        for share, marginal in parts:
            own, evidence = marginal._sample, marginal._fit.posterior.evidence
            assert evidence is not None
            # Each batch is weighed by its own evidence, which carries that error along.
            batch = evidence.deviations - evidence.deviations.mean() - np.log(own.shares)
            logs.append(
                np.log(share)
                + own.log_weights
                - np.logaddexp.reduce(own.log_weights)
                + batch[own.batch]
            )
        batches = np.concatenate([marginal._sample.batch for marginal in self._parts])
        self._sample = Sample(np.empty((len(batches), 0)), np.concatenate(logs), batches)

    def __getitem__(self, index: Any) -> Marginal:
        raise SpecError("index the parameter first: comparison.marginal(parameter[index])")

    @cached_property
    def _values(self) -> Array:
        return np.concatenate([marginal._values for marginal in self._parts])

    @cached_property
    def _missing(self) -> Array:
        return np.any([marginal._missing for marginal in self._parts], axis=0)

    def _support(self, element: int) -> Pair:
        free = [m._support(element) for m in self._parts if m._expression.op != "constant"]
        ends = np.array([*free, (self._values[:, element].min(), self._values[:, element].max())])
        return ends[:, 0].min(), ends[:, 1].max()

    @property
    def _own_parameter(self) -> None:
        return None

    @property
    def _own_prior(self) -> None:
        return None

    @property
    def draws(self) -> Array:
        chosen = self._sample.resampled(4000, np.random.default_rng(self._fit.seed))
        return frozen(self._values[chosen].reshape(-1, *self.shape))

    @cached_property
    def ess(self) -> Any:
        return np.min([marginal.ess for marginal in self._parts], axis=0)
