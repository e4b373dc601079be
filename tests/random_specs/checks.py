"""Fitting one random problem, and setting its answers beside the reference."""

from typing import NamedTuple

import numpy as np
from scipy import stats

import bayesinf as bi
from random_specs.generator import generate
from random_specs.quadrature import integrate

MOST_PULL = 5
# The reference normalises its priors and line shapes to about this.
_ROUNDING = {"ln Z": 3e-5}


class Comparison(NamedTuple):
    what: str
    found: float
    error: float
    exact: float
    exact_error: float

    @property
    def pull(self):
        """In stated errors, after the quadrature's own error is taken off."""
        excess = max(abs(self.found - self.exact) - self.exact_error, 0)
        return excess / max(self.error, 1e-300)


class Outcome(NamedTuple):
    """Comparisons for a small problem. For a large one, the ranks of the truth among the draws."""

    comparisons: list
    ranks: dict


def check(seed):
    with np.errstate(all="ignore"):
        problem = generate(seed)
    fit = bi.fit(problem.model(), seed=seed, progress=False)
    str(fit)
    if len(problem.laws) > 3:
        fit.evidence()
        draws = draws_of(problem, fit)
        return Outcome([], ranks_of(problem, draws, np.random.default_rng([2, seed])))
    for effort in 1, 2.5:
        with np.errstate(all="ignore"):
            exact = integrate(problem, effort)
        if not all(law.proper for law in problem.laws.values()):
            del exact["", "ln Z"]
        found = [compare(problem, fit, *key, *pair) for key, pair in exact.items()]
        # A doubtful answer is judged by a finer grid, whichever way that goes.
        if all(abs(c.found - c.exact) < 3.5 * c.error + 1e-4 * (c.what == "ln Z") for c in found):
            break
    return Outcome(found, {})


def compare(problem, fit, name, what, exact, exact_error):
    *index, kind = what.split(" ", what.endswith("probability"))
    unit = 1.0 if index else problem.units.get(name, 1.0)
    found = {
        "ln Z": lambda: fit.evidence().log,
        "median": lambda: fit[name].median,
        "limit": lambda: fit[name].upper_limit(0.95),
        "mean": lambda: fit[name].mean,
        "probability": lambda: list(fit[name].probabilities.values())[int(index[0])],
    }[kind]()
    exact_error += _ROUNDING.get(what, 1e-9 * max(abs(exact), len(index)))
    label = f"{name} {what}".strip()
    return Comparison(label, found / unit, found.mc_error / unit, exact, exact_error)


def draws_of(problem, fit):
    """The draws of each parameter in the reference's units, and of one element of a hidden one."""
    draws = {name: fit[name].draws[:, None] / unit for name, unit in problem.units.items()}
    return draws | {name: fit[name].draws[:, 0] for name in problem.hidden}


def ranks_of(problem, draws, rng):
    """Uniform if the posterior is right. That of the likelihood also sees data that are ignored."""

    def rank(draws, truth):
        ties = np.isclose(draws, truth, rtol=1e-12, atol=0)
        return (((draws < truth) & ~ties).sum() + rng.random() * (ties.sum() + 1)) / (
            len(draws) + 1
        )

    ranks = {name: rank(draws[name], truth) for name, truth in problem.truth.items()}
    ranks |= {name: rank(draws[name], truth[0]) for name, truth in problem.hidden.items()}
    step = 1 + len(draws["p0"]) // 1000
    with np.errstate(all="ignore"):
        heights = problem.log_likelihood({name: draws[name][::step] for name in problem.units})
        return ranks | {"likelihood": rank(heights, problem.log_likelihood(problem.truth))}


def chances_of(ranks):
    """The p-values of three tests of calibration, from the ranks of the truth in many specs.

    The normal score of a rank is a unit normal. The scores of one spec may be correlated, so their
    mean square counts as one degree of freedom, as it would if they were all the same.
    """
    scores = [stats.norm.ppf([v for k, v in row.items() if k != "likelihood"]) for row in ranks]
    squares, count = sum(np.mean(z**2) for z in scores), len(ranks)
    return {
        "too narrow": stats.chi2(count).sf(squares),
        "too wide": stats.chi2(count).cdf(squares),
        "likelihood": stats.kstest([row["likelihood"] for row in ranks], "uniform").pvalue,
    }
