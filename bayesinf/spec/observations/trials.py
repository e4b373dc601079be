"""Successes in trials."""

from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any

import numpy as np

from bayesinf.arguments import check_choice
from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Random
from bayesinf.spec.component import component
from bayesinf.spec.densities import poisson, wall
from bayesinf.spec.expressions.expression import (
    Constant,
    Expression,
    Operand,
    as_expression,
)
from bayesinf.spec.expressions.printing import numbers
from bayesinf.spec.observations.counting import NOT_NEGATIVE, Counting
from bayesinf.spec.observations.picture import TAIL, Median, Picture


@component
class Trials(Counting):
    """Successes in trials: the binomial, or the negative binomial.

    Args:
        name: Names the observation in results and errors.
        successes: How many succeeded, as a number or an array.
        trials: Out of how many.
        probability: The chance of success in each trial.
        stop: "trials" if their number was fixed in advance, or "successes" if the run went on
            until the last success. The posterior is the same; the evidence and toys differ.
        labels: A name for each point.
        x: The position of each point, for plots.
    """

    successes: Any
    trials: Any
    probability: Operand
    stop: str = "trials"
    x: Any = field(default=None, kw_only=True)

    count_fields = ("successes", "trials")
    with_units = ("x",)
    nouns = ("Point", "Fraction of successes")
    wall = "the probability is outside 0 to 1 (bound the priors that allow it)"

    @property
    def data_field(self) -> str:  # type: ignore[override]
        return "trials" if self.stop == "successes" else "successes"

    def __post_init__(self) -> None:
        check_choice(self.stop, self._what("stop"), ("trials", "successes"))
        for name in ("successes", "trials"):
            if getattr(self, name) is None:
                raise SpecError(f"{self._what(name)} must be a number or an array, not None")
        self._store_arrays("successes", "trials", "x")
        super().__post_init__()

    def check(self) -> None:
        k, n, p = self.successes, self.trials, self.probability
        self._require_shape(successes=k, trials=n, probability=p, x=self.x)
        super().check()
        self._require("trials", n, np.isfinite(n) & (n >= 0), "it must be finite and >= 0")
        self._require("successes", k, k >= 0, NOT_NEGATIVE)
        self._require("successes", k, k <= n, "it cannot exceed the number of trials")
        if self.stop == "successes":
            self._require("successes", k, k > 0, "a run that stops on a success has at least one")
        self._require_possible(k, "probability", p)
        self._require_possible(n - k, "1 - probability", 1 - p)

    @property
    def prediction(self) -> Expression:
        if self.stop == "successes":
            return self.successes / self.probability
        return self.trials * self.probability

    @property
    def noise(self) -> Expression:
        variance = self.prediction * (1 - self.probability)
        return np.sqrt(variance / self.probability if self.stop == "successes" else variance)

    def log_density(self, data: Expression) -> Expression:
        k = Constant(self.successes) if self.stop == "successes" else data
        n = data if self.stop == "successes" else Constant(self.trials)
        p = self.probability
        # The binomial as two Poisson counts, given their sum, is accurate for any number of trials.
        binomial = poisson(k, n * p) + poisson(n - k, n * (1 - p)) - poisson(n, n)
        density = binomial + np.log(k / n) if self.stop == "successes" else binomial
        return wall((p < 0) | (p > 1), density)

    def log_saturated(self, data: Expression) -> Expression:
        k, n = (self.successes, data) if self.stop == "successes" else (data, self.trials)
        k, n = as_expression(k), as_expression(n)
        binomial = poisson(k, k) + poisson(n - k, n - k) - poisson(n, n)
        return binomial + np.log(k / n) if self.stop == "successes" else binomial

    def points(self) -> list[tuple[Any, ...]]:
        pairs = np.broadcast_arrays(self.successes, self.trials)
        return [(f"Trials stopped on {self.stop}", *(part.ravel() for part in pairs))]

    def draw(self, point: Mapping[str, Any], rng: Random) -> Array:
        p = self._mean_of_toy(self.probability, point, 1)
        if self.stop == "successes":
            return np.asarray(self.successes + rng.negative_binomial(self.successes, p), float)
        self._require("trials", self.trials, self.trials % 1 == 0, "toys need a whole number")
        return np.asarray(rng.binomial(self.trials.astype(np.int64), p), float)

    def picture(self, median: Median, x: Array | None = None, bins: Any = None) -> Picture:
        """As fractions, with Clopper and Pearson's intervals."""
        from scipy.special import betaincinv

        k, n = (part.ravel() for part in np.broadcast_arrays(self.successes, self.trials))
        lower = np.nan_to_num(betaincinv(k, n - k + 1, TAIL))
        upper = np.nan_to_num(betaincinv(k + 1, n - k, 1 - TAIL), nan=1)
        y = np.divide(k, n, out=np.full(len(k), np.nan), where=n > 0)
        found = self._picture(x, y, np.abs([lower, upper] - y), self.probability)
        return replace(found, pull_sign=-1 if self.stop == "successes" else 1)

    def __str__(self) -> str:
        family = "NegativeBinomial" if self.stop == "successes" else "Binomial"
        counts = f"{numbers(self.successes)} of {numbers(self.trials)}"
        return f"{counts}{self._flow_note} ~ {family}({self.probability})"
