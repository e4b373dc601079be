"""How much an answer depends on its priors."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from bayesinf.errors import ImproperError, SpecError
from bayesinf.results.comparison.priors import with_priors
from bayesinf.results.solution import Solution
from bayesinf.results.summaries import intervals
from bayesinf.results.summaries.evidence import evidence
from bayesinf.results.summaries.quantity import quantity_of
from bayesinf.spec.distributions.base import Distribution
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.spectrum import Spectrum


def each(
    solution: Solution, name: Any, priors: Any, watched: Any
) -> Iterator[tuple[Any, Solution]]:
    """The fit under each of a list or a dict of priors, with its label."""
    if isinstance(priors, Distribution | Spectrum):
        priors = [priors]
    if (
        isinstance(priors, Expression)
        or not isinstance(priors, Iterable)
        or not (rows := _labelled(priors))
    ):
        raise SpecError("priors must be a list of distributions, or a dict of them by label")
    if quantity_of(solution, watched).shape:
        raise SpecError(f"priors are compared on a single number; give of= an element of {watched}")
    for label, prior in rows:
        try:
            other = with_priors(solution, {name: prior}, {})
        except ImproperError as error:
            raise ImproperError(f"with {label}, {error}") from None
        yield label, other


def _labelled(priors: Any) -> list[tuple[Any, Any]]:
    return list(priors.items() if isinstance(priors, Mapping) else ((str(p), p) for p in priors))


def compare_priors(
    solution: Solution, name: Any, priors: Any, of: Any, level: float
) -> pd.DataFrame:
    watched, labels, table = name if of is None else of, [], []
    for label, other in each(solution, name, priors, watched):
        quantity, log_evidence = quantity_of(other, watched), np.nan
        with suppress(ImproperError):
            log_evidence = evidence(other).log
        limit = intervals.limit(quantity, level, "upper")
        numbers = [
            intervals.median(quantity),
            *intervals.in_range(quantity, *intervals.interval(quantity)),
            limit,
            log_evidence,
        ]
        labels.append(label)
        table.append([*numbers, other.method, limit.mc_error])
    columns = ["median", "lower", "upper", "upper_limit", "log_evidence", "method", "mc_error"]
    return pd.DataFrame(table, pd.Index(labels, name="prior"), columns)
