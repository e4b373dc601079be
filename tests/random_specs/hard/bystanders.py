"""Parameters that have nothing to do with the rest of a problem, each with data of its own."""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

import bayesinf as bi
from random_specs.hard.linear import log_between
from random_specs.hard.marginals import Gammas, Normals, log_normal_mass
from random_specs.hard.quadrature import Axis, Integral, Solution, normal, nothing_else


class Known(NamedTuple):
    """A factor of the posterior that has no hard parameter."""

    solution: Solution
    axes: tuple = ()

    def solve(self):
        return self.solution, self.solution


def _normal(rng, count):
    sigmas = log_between(rng, 0.1, 10, count)
    errors = sigmas * log_between(rng, 0.1, 3, count)
    total = np.hypot(sigmas, errors)
    z = rng.normal(0, total)
    expected = bi.Parameter("other", bi.Normal(0, sigmas), count)
    first = Normals(1.0, (z * (sigmas / total) ** 2)[0], (sigmas * errors / total)[0])
    solution = Solution(stats.norm.logpdf(z, 0, total).sum(), {"other[0]": first})
    return bi.Measurements("others", z, errors=errors, expected=expected), solution


def _skewed(rng, count):
    """A control region with few simulated events and few observed ones."""
    contents, worth = log_between(rng, 0.3, 10, count), log_between(rng, 0.5, 10, count)
    n = rng.poisson(contents * rng.gamma(worth + 1, 1 / worth))
    log_evidence = stats.nbinom.logpmf(n, worth + 1, worth / (worth + contents)).sum()
    first = Gammas(1.0, worth[0] + 1 + n[0], worth[0] + contents[0])
    expected = bi.Template("skewed", contents, contents / np.sqrt(worth))
    return bi.Counts("control", n, expected), Solution(log_evidence, {"skewed[0]": first})


def _bounded(rng, count):
    """Efficiencies, most of them measured close to a bound."""
    errors = log_between(rng, 0.02, 0.5, count)
    z = rng.normal(rng.beta(0.3, 0.3, count), errors)
    log_evidence = log_normal_mass(-z / errors, (1 - z) / errors).sum()
    solution = Solution(log_evidence, {"bounded[0]": Normals(1.0, z[0], errors[0], 0, 1)})
    expected = bi.Parameter("bounded", bi.Uniform(0, 1), count)
    return bi.Measurements("efficiencies", z, errors=errors, expected=expected), solution


def _heavy(rng, count):
    """Student-t priors, whose tails are cut only far out by a weak measurement."""
    dof, errors = rng.uniform(2.5, 6), log_between(rng, 3, 30, count)
    z = rng.normal(rng.standard_t(dof, count), errors)
    # The integrand is smooth and falls fast in arcsinh x, so the trapezoid rule is exact to 1e-9.
    u, step = np.linspace(-7, 7, 701, retstep=True)
    x = np.sinh(u)[:, None]
    logs = stats.t.logpdf(x, dof) + stats.norm.logpdf(z, x, errors) + np.log(step * np.hypot(1, x))
    prior = bi.StudentT(dof, 0, 1)
    axis = Axis("heavy[0]", prior, lambda x: stats.t.logpdf(x, dof), np.sinh(u[::10]))
    first = Integral([axis], lambda x: (stats.norm.logpdf(z[0], x, errors[0]), nothing_else))
    solution = Solution(special.logsumexp(logs, axis=0).sum(), first.solve()[1].marginals)
    expected = bi.Parameter("heavy", prior, count)
    return bi.Measurements("weak", z, errors=errors, expected=expected), solution


def normal_bystanders(rng, count):
    observation, solution = _normal(rng, count)
    return [observation], [Known(solution)]


def awkward_bystanders(rng, count):
    third = count // 3
    groups = _skewed(rng, count - 2 * third), _bounded(rng, third), _heavy(rng, third)
    observations, solutions = zip(*groups, strict=True)
    log_evidence = sum(solution.log_evidence for solution in solutions)
    return list(observations), [Known(Solution(log_evidence, solutions[rng.integers(3)].marginals))]


def many_signs(rng, count):
    """Three to six couplings, bystanders to each other, whose squares are measured: many modes."""
    number, mean, sigma = rng.integers(3, 7), rng.uniform(0.1, 1), rng.uniform(1.5, 3)
    squares = rng.uniform(1, 3, number) ** 2
    errors = squares / log_between(rng, 5, 200, number)
    y = rng.normal(squares, errors)

    def factor(i):
        axis = normal(f"k[{i}]", mean, sigma)
        return Integral([axis], lambda k: (stats.norm.logpdf(y[i], k**2, errors[i]), nothing_else))

    expected = bi.Parameter("k", bi.Normal(mean, sigma), number) ** 2
    observation = bi.Measurements("rates", y, errors=errors, expected=expected)
    return [observation], [factor(i) for i in range(number)]
