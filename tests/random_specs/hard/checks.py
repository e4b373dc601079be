"""Fitting one problem, and setting each of its answers beside the exact one."""

import warnings
from typing import NamedTuple

import numpy as np

import bayesinf as bi
from random_specs.hard.generator import generate

MOST_PULL = 5
#: A stated error is itself an estimate, so it may exceed the useful one by this factor.
SLACK = 1.5
# The reference's two orders share their rounding, which is allowed this share of a useful error.
_ROUNDING = 3e-5
# A long sum, such as a probability close to 1, is rounded by about this share of itself.
_SUMMING = 1e-13


class Comparison(NamedTuple):
    what: str
    quantity: str
    found: float
    error: float
    exact: float
    exact_error: float
    useful: float

    @property
    def pull(self):
        """Signed, in stated errors, after the reference's own error is taken off."""
        miss = self.found - self.exact
        excess = np.maximum(abs(miss) - self.exact_error, 0)
        return float(np.sign(miss) * excess / max(self.error, 1e-300)) if excess else 0.0

    @property
    def wrong(self):
        return not abs(self.pull) <= MOST_PULL

    @property
    def vague(self):
        return not self.error <= SLACK * self.useful

    def __str__(self):
        return (
            f"{self.what} {self.quantity}: pull {self.pull:.3g}, found {self.found:.8g} ± "
            f"{self.error:.2g}, exact {self.exact:.8g}, useful error {self.useful:.2g}"
        )


class Raised(NamedTuple):
    """`sort` is "refusal" for an error of ours, and "foreign" for any other."""

    sort: str
    what: str
    message: str

    def __str__(self):
        return f"{self.sort.upper()} {self.what}: {self.message}"


class Outcome(NamedTuple):
    comparisons: list
    raised: list

    @property
    def failures(self):
        return [
            *map(str, self.raised),
            *(f"WRONG {c}" for c in self.comparisons if c.wrong),
            *(f"VAGUE {c}" for c in self.comparisons if c.vague and not c.wrong),
        ]


def _marginal(fit, model, quantity):
    name, _, index = quantity.rstrip("]").partition("[")
    return fit[model.parameters[name][int(index)] if index else name]


def _answer(fit, model, question):
    if question.ask == "ln Z":
        return fit.evidence().log
    marginal = _marginal(fit, model, question.quantity)
    match question.ask, question.argument:
        case "mean", _:
            return marginal.mean
        case "value", value:
            return marginal.probabilities[value]
        case "probability", (above, below):
            return marginal.probability(above=above, below=below)
        case "quantile", level:
            return marginal.median if level == 0.5 else marginal.upper_limit(level)


def compare(fit, model, question):
    answer = _answer(fit, model, question)
    found, error, exact = float(answer), float(answer.mc_error), question.exact
    useful = question.useful
    if question.gap is not None:
        # A slight error in the mass of a mode carries a quantile across a gap, so what counts is
        # the exact probability below the answer, against the fit's error on that probability.
        below = _marginal(fit, model, question.quantity).probability(below=found)
        cdf = question.gap.cdf
        spread = (cdf(found + error) - cdf(found - error)) / 2
        found, error, exact = cdf(found), max(spread, float(below.mc_error)), question.argument
        # A median between two equal modes could be at either edge, however many draws there are.
        useful *= error / max(float(below.mc_error), 1e-300)
    what = question.what + " (gap)" * (question.gap is not None)
    exact_error = question.exact_error + _ROUNDING * question.useful + _SUMMING * abs(exact)
    return Comparison(what, question.quantity, found, error, exact, exact_error, useful)


def _attempt(what, action, raised):
    """The action's result, or None with a note of what it raised. A warning counts as foreign."""
    try:
        with warnings.catch_warnings(action="error"):
            return action()
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # A panic of the sampler is no Exception.
        sort = "refusal" if isinstance(error, bi.BayesinfError) else "foreign"
        raised.append(Raised(sort, what, f"{type(error).__name__}: {' '.join(str(error).split())}"))
        return None


def judge(fit, problem):
    """One refused answer does not hide the others."""
    raised = []
    _attempt("printing", lambda: str(fit), raised)
    found = [
        _attempt(f"{q.what} {q.quantity}", lambda q=q: compare(fit, problem.model, q), raised)
        for q in problem.questions
    ]
    return Outcome([comparison for comparison in found if comparison], raised)


def check(seed):
    problem, raised = generate(seed), []
    fit = _attempt("fit", lambda: bi.fit(problem.model, seed=seed, progress=False), raised)
    return Outcome([], raised) if raised else judge(fit, problem)
