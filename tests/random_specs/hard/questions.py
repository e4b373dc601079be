"""What is asked of a fit, with the exact answer and the largest stated error that is of use."""

from typing import NamedTuple

import numpy as np

from random_specs.hard.marginals import Continuous, Table

#: The default precision is that of this many effective draws, and 0.2 dB on an evidence.
DRAWS = 1000
EVIDENCE_PRECISION = 0.2 * np.log(10) / 10
#: A probability below FAR is wanted to this share of itself.
FAR, FAR_PRECISION = 1e-3, 0.2
FIVE_SIGMA = 2.87e-7
# The rarest discrete value that is asked about: seven sigma.
_RAREST = 1e-12
# A quantile is in a gap if the density near it, within what sampling may move it, varies this much.
_GAP = 5
# The share of problems in which far tails are asked for.
_WITH_FAR_TAILS = 0.3


class Question(NamedTuple):
    """`ask` is "ln Z", "mean", "quantile" (of a level), "probability" (of a range) or "value"."""

    what: str
    quantity: str
    ask: str
    argument: object
    exact: float
    exact_error: float
    useful: float
    #: For a quantile that lies in a gap, the exact marginal. It is then judged in probability.
    gap: Continuous | None = None

    def __str__(self):
        argument = "" if self.argument is None else f" {self.argument}"
        return f"{self.what} {self.quantity}{argument} = {self.exact:.9g} ± {self.exact_error:.1g}"


def useful_probability_error(p):
    rarer = min(p, 1 - p)
    return FAR_PRECISION * rarer if rarer < 1.01 * FAR else np.sqrt(p * (1 - p) / DRAWS)


def _quantile(what, name, rough, fine, level):
    ladder = level + useful_probability_error(level) * np.arange(-3, 4)
    values = np.array([fine.quantile(rung) for rung in ladder])
    steps, exact = np.diff(values), values[3]
    if steps.max() > _GAP * steps.min():
        error = abs(rough.cdf(exact) - level)
        useful = useful_probability_error(level)
        return Question(what, name, "quantile", level, exact, error, useful, gap=fine)
    error = abs(rough.quantile(level) - exact)
    return Question(what, name, "quantile", level, exact, error, steps[2:4].max())


def _probability(what, name, rough, fine, above, below):
    def mass(marginal):
        upper = 1 if below is None else marginal.cdf(below)
        return upper - (0 if above is None else marginal.cdf(above))

    exact = mass(fine)
    error, useful = abs(mass(rough) - exact), useful_probability_error(exact)
    return Question(what, name, "probability", (above, below), exact, error, useful)


def _mean(what, name, rough, fine):
    error = abs(rough.mean - fine.mean)
    return Question(what, name, "mean", None, fine.mean, error, fine.std / np.sqrt(DRAWS))


def _values(rng, name, rough, fine):
    """The likeliest value, the next, the rarest within reach, and one more."""
    shares = fine.probabilities
    order = [i for i in np.argsort(-shares) if _RAREST < shares[i] < 1 - _RAREST]
    if len(shares) == 2:
        order = order[-1:]
    for i in sorted({*order[:2], *order[-1:], *rng.permutation(order)[:1]}):
        what = "rare value" if shares[i] < FAR else "value"
        error, useful = abs(rough.probabilities[i] - shares[i]), useful_probability_error(shares[i])
        yield Question(what, name, "value", int(fine.values[i]), shares[i], error, useful)


def _regions(rng, name, rough, fine):
    """One region that holds much of the mass, and one side of a cut that may part two modes."""
    start = rng.uniform(0.02, 0.5)
    ends = fine.quantile(start), fine.quantile(start + rng.uniform(0.1, 0.45))
    yield _probability("region", name, rough, fine, *ends)
    lower, upper = fine.quantile(1e-5), fine.quantile(1 - 1e-5)
    cut = lower + rng.uniform(0.2, 0.8) * (upper - lower)
    side = (None, cut) if fine.cdf(cut) < 0.5 else (cut, None)
    question = _probability("region", name, rough, fine, *side)
    yield question._replace(what="far region") if question.exact < FAR else question


def _far_tails(rng, name, rough, fine):
    yield _quantile("99.9 % limit", name, rough, fine, 0.999)
    if rng.random() < 0.5:
        side = None, fine.quantile(FIVE_SIGMA)
    else:
        side = fine.quantile(1 - FIVE_SIGMA), None
    yield _probability("5 sigma", name, rough, fine, *side)


def questions(rng, rough, fine, nuisances):
    """From the two solutions of a problem. Of a name in `nuisances` only one thing is asked."""
    error = abs(rough.log_evidence - fine.log_evidence)
    found = [Question("ln Z", "", "ln Z", None, fine.log_evidence, error, EVIDENCE_PRECISION)]
    smooth = []
    for name, marginal in fine.marginals.items():
        both = name, rough.marginals[name], marginal
        if isinstance(marginal, Table):
            found += _values(rng, *both)
        elif not isinstance(marginal, Continuous):
            found.append(_mean("nuisance mean" if name in nuisances else "mean", *both))
        elif name in nuisances:
            found.append(_quantile("nuisance median", *both, 0.5))
        else:
            found += [_quantile("median", *both, 0.5), _quantile("95 % limit", *both, 0.95)]
            found += [_mean("mean", *both), *_regions(rng, *both)]
            smooth.append(both)
    if smooth and rng.random() < _WITH_FAR_TAILS:
        found += _far_tails(rng, *smooth[rng.integers(len(smooth))])
    return found
