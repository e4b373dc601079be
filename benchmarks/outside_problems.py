"""Outside functions of 2, 5 and 10 parameters. Each is cheap, since only its calls are counted."""

import numpy as np
from scipy import special, stats


class Problem:
    """Normal points about a prediction, whose parameters have uniform priors."""

    def __init__(self):
        self.size, self.calls = len(self.truth), 0
        noise = np.random.default_rng(1).standard_normal(len(self.x))
        self.y = self.prediction(np.array(self.truth)) + self.error * noise
        self.lower, self.upper = np.array(self.bounds, float).T

    def counted(self, p):
        self.calls += 1
        return self.prediction(p)

    def prior(self, u):
        return self.lower + (self.upper - self.lower) * u

    def log_likelihoods(self, predictions):
        squares = np.square((self.y - predictions) / self.error).sum(-1)
        return -squares / 2 - len(self.y) * np.log(self.error * np.sqrt(2 * np.pi))

    def log_likelihood(self, p):
        return self.log_likelihoods(self.counted(p))

    def model(self, bi, opaque=False):
        """The function gives the prediction; or, if `opaque`, only what the peers are given."""
        p = bi.Parameter("p", bi.Uniform(self.lower, self.upper))
        if opaque:
            return bi.Model(bi.Likelihood("y", bi.external(self.log_likelihood, p)))
        expected = bi.external(self.counted, p, shape=len(self.y))
        return bi.Model(bi.Measurements("y", self.y, errors=self.error, expected=expected))

    def reference(self, count=400_000):
        """ln Z and weighted points, by plain importance sampling about the known modes."""
        rng, centres = np.random.default_rng(0), self.modes()
        steps = 1e-6 * np.eye(self.size)
        proposals = []
        for centre in centres:
            slopes = (self.prediction(centre + steps) - self.prediction(centre)) / 1e-6 / self.error
            precision = slopes @ slopes.T + np.diag(12 / (self.upper - self.lower) ** 2)
            proposals.append(stats.multivariate_t(centre, 3 * np.linalg.inv(precision), 4))
        for size in 40_000, 40_000, count:
            p = np.concatenate([q.rvs(size // len(centres), rng) for q in proposals])
            each = np.array([q.logpdf(p) for q in proposals])
            inside = ((p > self.lower) & (p < self.upper)).all(1)
            logs = np.full(len(p), -np.inf)
            logs[inside] = self.log_likelihoods(self.prediction(p[inside]))
            logs -= special.logsumexp(each, 0, 1 / len(centres))
            weights = special.softmax(logs)
            owns = [weights * (each.argmax(0) == i) for i in range(len(centres))]
            proposals = [
                stats.multivariate_t(np.average(p, 0, w), np.cov(p.T, aweights=w), 5) for w in owns
            ]
        volume = np.log(self.upper - self.lower).sum()
        return special.logsumexp(logs) - np.log(len(p)) - volume, p, weights

    def modes(self):
        return [np.array(self.truth)]


class Saturation(Problem):
    """A rise towards a plateau that the data hardly reach, which bends the posterior."""

    x, error, truth, bounds = np.linspace(0.2, 2, 10), 0.05, (2.0, 0.6), [(0, 10), (0, 5)]

    def prediction(self, p):
        height, rate = np.moveaxis(p[..., None], -2, 0)
        return -height * np.expm1(-rate * self.x)


class TwoLines(Problem):
    """Two lines of one width, which may come in either order: two modes."""

    x, error, truth = np.linspace(0, 10, 50), 0.1, (1.0, 3.5, 0.7, 6.0, 0.6)
    bounds = (0, 3), (0, 10), (0, 3), (0, 10), (0.2, 2)

    def prediction(self, p):
        a, first, b, second, width = np.moveaxis(p[..., None], -2, 0)
        return sum(
            height * np.exp(-0.5 * ((self.x - place) / width) ** 2)
            for height, place in ((a, first), (b, second))
        )

    def modes(self):
        return [np.array(self.truth), np.array(self.truth)[[2, 3, 0, 1, 4]]]


class Spectrum(Problem):
    """A normal line and a resonance, on a falling background and a slope."""

    x, error = np.linspace(0, 10, 80), 0.1
    truth = 3.0, 2.0, 0.5, 0.03, 1.5, 3.0, 0.5, 1.2, 7.0, 0.4
    bounds = (
        *[(0, 10), (0.5, 5), (0, 2), (-0.2, 0.2)],
        *[(0, 5), (1, 5), (0.1, 1.5), (0, 5), (5, 9), (0.1, 1.5)],
    )

    def prediction(self, p):
        top, fall, level, slope, a, place, sigma, b, pole, width = np.moveaxis(p[..., None], -2, 0)
        background = top * np.exp(-self.x / fall) + level + slope * self.x
        line = a * np.exp(-0.5 * ((self.x - place) / sigma) ** 2)
        return background + line + b / (1 + ((self.x - pole) / width) ** 2)
