"""The posterior of one quantity, with all the other parameters integrated out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from bayesinf.errors import SpecError
from bayesinf.results.estimate import ONE_SIGMA
from bayesinf.results.summaries import display, intervals, means, rare_values
from bayesinf.results.summaries.quantity import Quantity
from bayesinf.spec.arrays import Array, Shape


class Marginal:
    """What a fit says of a parameter or an expression.

    Each number is a float that also has `mc_error`. For a vector, each is an array.

    For an angle, an interval begins within the range of the prior and runs upwards, past the cut
    if need be. Quantiles and limits lie on the same turn as the median.
    """

    def __init__(self, quantity: Quantity) -> None:
        if not isinstance(quantity, Quantity):
            raise SpecError("a Marginal is made by fit[name], or by fit[expression]")
        self.quantity = quantity

    @property
    def name(self) -> str:
        return self.quantity.name

    @property
    def unit(self) -> str:
        return self.quantity.unit

    @property
    def label(self) -> str:
        return self.quantity.label

    @property
    def shape(self) -> Shape:
        return self.quantity.shape

    def __getitem__(self, index: Any) -> Marginal:
        return Marginal(self.quantity[index])

    def __iter__(self) -> Iterator[Marginal]:
        return map(Marginal, self.quantity)

    @property
    def draws(self) -> Array:
        """Equally weighted draws along the first axis, aligned between the marginals of a fit."""
        return self.quantity.draws

    @property
    def mean(self) -> Any:
        """Raises an ImproperError if the tail is too heavy for it to exist."""
        return intervals.in_range(self.quantity, means.mean(self.quantity))[0]

    @property
    def std(self) -> Any:
        """The standard deviation. Raises an ImproperError if it does not exist."""
        return means.std(self.quantity)

    @property
    def median(self) -> Any:
        return intervals.median(self.quantity)

    @property
    def mode(self) -> Any:
        """The peak of the marginal density, which may be at a bound."""
        return intervals.in_range(self.quantity, intervals.mode(self.quantity))[0]

    def quantile(self, q: Any) -> Any:
        """The value below which lies the probability `q`. A list of them gives an array."""
        return intervals.quantile(self.quantity, q)

    def interval(self, level: float = ONE_SIGMA, kind: str = "central") -> tuple[Any, Any]:
        """The "central" interval, with equal tails, or the "shortest" one."""
        ends = intervals.interval(self.quantity, level, kind)
        return intervals.in_range(self.quantity, *ends)

    def regions(self, level: float = ONE_SIGMA) -> list[tuple[Any, Any]]:
        """The pieces of the shortest region, in order. A posterior with one peak has one."""
        return intervals.regions(self.quantity, level)

    def upper_limit(self, level: float = 0.95) -> Any:
        return intervals.limit(self.quantity, level, "upper")

    def lower_limit(self, level: float = 0.95) -> Any:
        return intervals.limit(self.quantity, level, "lower")

    def probability(self, above: Any = None, below: Any = None) -> Any:
        """The probability of lying strictly above one value, below another, or between the two."""
        return rare_values.probability(self.quantity, above, below)

    @property
    def ess(self) -> Any:
        """The number of independent draws that the sample is worth."""
        return self.quantity.ess

    @property
    def is_discrete(self) -> bool:
        return self.quantity.is_discrete

    @property
    def probabilities(self) -> dict[float, Any]:
        """For a discrete quantity, the probability of each value."""
        return rare_values.probabilities(self.quantity)

    def likelihood(self, values: Any, log: bool = False) -> Any:
        """p(data | this parameter) at these values, with all the others integrated out.

        It is free of the parameter's own prior, and the values may lie outside it.
        """
        from bayesinf.results.summaries import likelihoods

        return likelihoods.curve(self.quantity, values, log)

    def as_prior(self) -> Any:
        """This posterior as a distribution, to be the prior of the next analysis."""
        from bayesinf.results.summaries.as_prior import as_prior

        return as_prior(self.quantity)

    def plot(
        self,
        ax: Any = None,
        level: float | None = None,
        kind: str = "central",
        label: str | None = None,
        prior: bool = True,
    ) -> Any:
        """The posterior with its prior, as a matplotlib figure. A vector shows each interval.

        Args:
            ax: The axes to draw on. Several marginals can share them.
            level: The probability to shade: by default 68.27 %, or 95 % for a limit.
            kind: A "central" or "shortest" interval, or an "upper" or "lower" limit.
            label: Names the posterior in the legend.
            prior: Whether to show the prior.
        """
        from bayesinf.results.plots import marginals

        return marginals.figure(self.quantity, ax, level, kind, label, prior)

    def latex(self, level: float | None = None, kind: str = "central") -> str:
        """The median with its "central" interval, or an "upper" or "lower" limit, in LaTeX.

        It is for text mode, and rounded by the Particle Data Group's rule. A vector gives a table.
        """
        return display.marginal_latex(self.quantity, level, kind)

    def _repr_html_(self) -> str:
        return display.marginal_html(self.quantity)

    def __repr__(self) -> str:
        return display.marginal_text(self.quantity)
