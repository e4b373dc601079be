"""The odds between hypotheses."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import expit

from bayesinf.errors import ImproperError, SpecError
from bayesinf.report import html
from bayesinf.results.estimate import DB, Estimate
from bayesinf.results.fit import Fit, fit
from bayesinf.results.maxima import best_log_likelihood
from bayesinf.results.sampling import check_seed
from bayesinf.spec.model import Model


@dataclass(frozen=True, repr=False)
class Odds:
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
        first, second = map(best_log_likelihood, self.fits)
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


def odds(h1: Fit | Model, h0: Fit | Model, prior_odds: float = 1, seed: int | None = None) -> Odds:
    """The odds of `h1` against `h0`, each a fit or a model of the same data.

    An improper prior cancels if both have it, under the same name and with numbers for arguments.

    Args:
        h1: The hypothesis in the numerator.
        h0: The hypothesis in the denominator.
        prior_odds: Their odds before the data.
        seed: For the fits that have to be made. By default it follows from a fit that is given.
    """
    if not isinstance(prior_odds, Real) or not 0 < float(prior_odds) < np.inf:
        raise SpecError(f"prior_odds is {prior_odds!r}, but it must be positive and finite")
    first, second = comparable_fits([h1, h0], seed)
    a, b = first.log_integral(), second.log_integral()
    log_bayes_factor = Estimate(a - b, np.hypot(a.mc_error, b.mc_error))
    return Odds(log_bayes_factor, DB * float(np.log(float(prior_odds))), (first, second))


def comparable_fits(hypotheses: Sequence[Any], seed: int | None) -> list[Fit]:
    """The fits of hypotheses, once it is clear that their evidences can be compared."""
    for hypothesis in hypotheses:
        if not isinstance(hypothesis, Fit | Model):
            raise SpecError(f"a hypothesis is a fit or a model, not a {type(hypothesis).__name__}")
    models = [h.model if isinstance(h, Fit) else h for h in hypotheses]
    for other in models[1:]:
        _require_same_data(models[0], other)
        _require_cancelling(models[0], other)
        _require_cancelling(other, models[0])
    given = next((h.seed for h in hypotheses if isinstance(h, Fit)), None)
    seeds = np.random.SeedSequence(check_seed(given if seed is None else seed)).generate_state(
        len(models)
    )
    return [
        h if isinstance(h, Fit) else fit(h, int(s)) for h, s in zip(hypotheses, seeds, strict=True)
    ]


def _points(model: Model) -> dict[str, Any]:
    """The data by kind, sorted, so that it does not matter how they are split or named."""
    kinds = defaultdict(list)
    for observation in model.observations.values():
        for kind, *columns in observation.points():
            kinds[kind].append(np.array(columns, float))
    joined = {kind: np.concatenate(parts, axis=1) for kind, parts in kinds.items()}
    return {kind: points[:, np.lexsort(points[::-1])] for kind, points in joined.items()}


def _require_same_data(a: Model, b: Model) -> None:
    mine, theirs = _points(a), _points(b)
    shared = [name for name in a.observations if name in b.observations]
    for kind in mine | theirs:
        if not np.array_equal(mine.get(kind, []), theirs.get(kind, [])):
            raise _different(f"their {kind} differ, in {_named(a, kind)} against {_named(b, kind)}")
    for name in shared:
        x, y = a.observations[name].data, b.observations[name].data
        if x.size == y.size and not np.array_equal(np.sort(x, None), np.sort(y, None)):
            raise _different(f"the values of {name!r} differ")
        if (
            x.size == y.size
            and a.observations[name].is_ordered
            and not np.array_equal(x.ravel(), y.ravel())
        ):
            raise _different(f"the values of {name!r} are in another order")


def _named(model: Model, kind: str) -> str:
    names = [
        name for name, o in model.observations.items() if any(p[0] == kind for p in o.points())
    ]
    return ", ".join(map(repr, names[:4])) or "none"


def _different(detail: str) -> SpecError:
    return SpecError(f"odds need both hypotheses to be about the same data, but {detail}")


def _require_cancelling(model: Model, other: Model) -> None:
    for name, parameter in model.parameters.items():
        prior, twin = parameter.prior, other.parameters.get(name)
        if not prior.is_proper and not (
            twin is not None
            and twin.shape == parameter.shape
            and twin.prior == prior
            and prior.is_numeric
        ):
            raise ImproperError(
                f"there are no odds, because the prior of {name!r}, {prior}, is improper and the "
                "other hypothesis does not share it. The odds depend on its range, so give it an "
                f"upper and a lower end: with_priors({{{name!r}: bi.Uniform(lower, upper)}})"
            )
