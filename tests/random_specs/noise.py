"""Random error models."""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

import bayesinf as bi
from random_specs.priors import spread


class Noise(NamedTuple):
    """The errors of a spec, a draw of the residuals, and the log density and cdf of residuals."""

    errors: object
    drawn: np.ndarray
    log_density: object
    cdf: object = None


def random_noise(problem, sigmas):
    kinds = [normal, normal, covariance, at_least, student, outliers, asymmetric]
    return kinds[problem.form.integers(len(kinds))](problem, sigmas)


def normal(problem, sigmas):
    scale = problem.quantity("positive", 0.3)
    return Noise(
        sigmas * scale(problem.parameters),
        problem.rng.normal(0, sigmas * scale(problem.truth)),
        lambda v, r: stats.norm.logpdf(r, 0, sigmas * scale(v)),
        lambda v, r: special.ndtr(r / (sigmas * scale(v))),
    )


def covariance(problem, sigmas):
    count, rho = len(sigmas), problem.rng.uniform(-0.6, 0.95)
    matrix = rho ** np.abs(np.subtract.outer(np.arange(count), np.arange(count)))
    law = stats.multivariate_normal(np.zeros(count), matrix)
    return Noise(
        bi.Covariance(matrix * np.outer(sigmas, sigmas)),
        sigmas * law.rvs(random_state=problem.rng),
        lambda v, r: np.reshape(law.logpdf(r / sigmas), (*r.shape[:-1], 1)) - np.log(sigmas).sum(),
    )


def at_least(problem, sigmas):
    def density(z):
        return special.exprel(-(z**2) / 2) / np.sqrt(8 * np.pi)

    return Noise(
        bi.AtLeast(sigmas),
        problem.rng.normal(0, sigmas / problem.rng.random(len(sigmas))),
        lambda v, r: np.log(density(r / sigmas) / sigmas),
        lambda v, r: special.ndtr(r / sigmas) - r / sigmas * density(r / sigmas),
    )


def student(problem, sigmas):
    dof = spread(problem.rng, 1, 30)
    law, given = stats.t(dof, 0, sigmas), [{"dof": dof}, {"relative": (2 * dof) ** -0.5}]
    return Noise(
        bi.ErrorOnError(sigmas, **given[problem.rng.integers(2)]),
        law.rvs(random_state=problem.rng),
        lambda v, r: law.logpdf(r),
        lambda v, r: law.cdf(r),
    )


def outliers(problem, sigmas):
    share, wide, rng = problem.quantity("fraction", 0.5), spread(problem.rng, 2, 30), problem.rng
    is_bad = rng.random(len(sigmas)) < share(problem.truth)
    good, bad = stats.norm(0, sigmas), stats.norm(0, wide * sigmas)
    return Noise(
        bi.Outliers(sigmas, share(problem.parameters), wide),
        rng.normal(0, sigmas * np.where(is_bad, wide, 1)),
        lambda v, r: np.logaddexp(
            np.log1p(-share(v)) + good.logpdf(r), np.log(share(v)) + bad.logpdf(r)
        ),
        lambda v, r: (1 - share(v)) * good.cdf(r) + share(v) * bad.cdf(r),
    )


def asymmetric(problem, sigmas):
    """The variance, over its value at the peak, is a generalised inverse Gaussian."""
    rng, count = problem.rng, len(sigmas)
    ratio = rng.uniform(1.05, 1.4, count) ** rng.choice([-1, 1], count)
    skew = ratio - 1 / ratio

    def log_density(v, r):
        w = 1 - skew * r / sigmas
        inside = -(w + 1 / w - 2) / (2 * skew**2) - np.log(2 * special.k1e(skew**-2))
        return np.where(w > 0, inside + np.log(abs(skew) / sigmas), -np.inf)

    drawn = (1 - stats.geninvgauss.rvs(1, skew**-2, random_state=rng)) * sigmas / skew
    return Noise(bi.Asymmetric(sigmas * ratio, sigmas / ratio), drawn, log_density)


def measured(problem, expected, sigmas, unit):
    """Toy values, their errors, their masks and their log likelihood. Some may be censored."""
    noise = random_noise(problem, sigmas)
    values = expected(problem.truth) + noise.drawn
    if noise.cdf is None or not problem.chance(0.3):
        return values, noise.errors, {}, lambda v: noise.log_density(v, values - expected(v))
    # The thresholds must not depend on the truth. The first point is always seen.
    side, thresholds = problem.form.choice([-1, 1]), unit * problem.rng.normal(size=len(values))
    hidden = (side * (values - thresholds) < 0) & (np.arange(len(values)) % 2 == 1)
    values = np.where(hidden, thresholds, values)

    def log_likelihood(v):
        r = values - expected(v)
        return np.where(hidden, np.log(noise.cdf(v, side * r)), noise.log_density(v, r))

    masks = {"upper_limits" if side > 0 else "lower_limits": hidden}
    return values, noise.errors, masks, log_likelihood
