"""`bi.compare`: many hypotheses at once."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesinf.errors import SpecError
from bayesinf.results.comparison.averaging import Averaged
from bayesinf.results.comparison.hypotheses import log_weights, normalised
from bayesinf.results.estimate import DB
from bayesinf.results.fit import Fit
from bayesinf.results.marginal import Marginal
from bayesinf.results.odds import comparable_fits
from bayesinf.spec.model import Model


class Comparison(pd.DataFrame):
    """The table that `compare` returns. `fits` holds the fit of each hypothesis."""

    _metadata: ClassVar[list[str]] = ["fits"]
    fits: dict[Any, Fit]

    def marginal(self, quantity: Any) -> Marginal:
        """The posterior of a quantity, averaged over the hypotheses by their probabilities."""
        shares = [(p, self.fits[name][quantity]) for name, p in self["probability"].items()]
        return Marginal(Averaged([(p, found.quantity) for p, found in shares if p > 1e-200]))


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
    log_priors = log_weights(given, names, "prior probabilities")
    fits = comparable_fits(list(hypotheses.values()), seed)
    integrals = [fit.log_integral() for fit in fits]
    logs = log_priors + integrals
    is_proper = fits[0].model.has_evidence
    table = Comparison(
        {
            "log_evidence": np.where(is_proper, integrals, np.nan),
            "probability": normalised(logs),
            "db": DB * (logs - logs.max()),
            "mc_error": [integral.mc_error for integral in integrals],
        },
        pd.Index(names, name="hypothesis", tupleize_cols=False),
        ["log_evidence", "db", "probability", "mc_error"],
    )
    table.fits = dict(zip(names, fits, strict=True))
    return table
