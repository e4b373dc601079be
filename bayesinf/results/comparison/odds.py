"""The odds between hypotheses."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from scipy.special import expit

from bayesinf.report import html
from bayesinf.results.estimate import DB, Estimate
from bayesinf.results.solution import Solution


class Solved(Protocol):
    """A fit as users hold it."""

    @property
    def solution(self) -> Solution: ...


@dataclass(frozen=True, repr=False)
class Odds[Fit: Solved]:
    """The posterior odds of one hypothesis against another.

    Attributes:
        log_bayes_factor: ln of the ratio of the evidences.
        prior_db: The prior odds in decibels.
        fits: The fits of the two hypotheses.
    """

    log_bayes_factor: Estimate
    prior_db: float
    fits: tuple[Fit, Fit]

    @property
    def db(self) -> Estimate:
        """10 log10 of the odds. Above 0, the first hypothesis is favoured."""
        return self.log_bayes_factor.scaled(DB, self.prior_db)

    @property
    def probability(self) -> Estimate:
        """The probability of the first hypothesis, if one of the two is true."""
        log = self.db / DB
        return Estimate(expit(log), expit(log) * expit(-log) * self.log_bayes_factor.mc_error)

    @cached_property
    def likelihood_db(self) -> float:
        """The ratio of the best likelihoods. A peaked prior counts as a measurement."""
        from bayesinf.results.summaries.maxima import best_log_likelihood

        first, second = (best_log_likelihood(fit.solution) for fit in self.fits)
        return DB * (first - second)

    @property
    def occam_db(self) -> Estimate:
        """What remains of the odds: the price of prior volume that the data rule out."""
        return self.log_bayes_factor.scaled(DB, -self.likelihood_db)

    @property
    def _in_words(self) -> str:
        decades = abs(self.db) / 10
        mantissa, carry = f"{10 ** (decades % 1):.1e}".split("e")
        ratio = (
            f"{10**decades:.3g}" if decades < 2.999 else f"{mantissa}e{int(decades) + int(carry)}"
        )
        return f"{ratio} to 1 {'in favour' if self.db >= 0 else 'against'}"

    def latex(self) -> str:
        """The odds in decibels, for LaTeX's text mode."""
        return rf"${self.db:+.1f}$\,dB"

    def _repr_html_(self) -> str:
        rows = [
            (html.tag("b", "Odds"), f"{self.db:+.2f} dB, or {self._in_words}"),
            ("Probability of the first hypothesis", f"{self.probability:.4g}"),
            ("Prior odds", f"{self.prior_db:+.2f} dB"),
            ("Monte Carlo error", f"{self.db.mc_error:.1g} dB"),
        ]
        return html.block(html.table([], rows))

    def __repr__(self) -> str:
        return (
            f"Odds: {self.db:+.2f} dB (Monte Carlo error {self.db.mc_error:.1g}), {self._in_words}"
        )
