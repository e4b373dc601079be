"""Profile likelihoods of counts by SciPy alone, as a witness that shares no optimiser with ours."""

import numpy as np
from scipy import optimize, special

import bayesinf as bi
from bayesinf.spec.expressions.graph import evaluate


class Likelihood:
    """A model of scalar parameters, with its priors as auxiliary measurements and no bounds."""

    def __init__(self, model):
        self.model, self.names = model, list(model.parameters)
        channels = model.observations.values()
        self.expected = np.concatenate([np.ravel(channel.expected) for channel in channels])
        priors = [parameter.prior for parameter in model.parameters.values()]
        self.is_normal = np.array([isinstance(prior, bi.Normal) for prior in priors])
        self.rates = np.array([float(getattr(prior, "rate", 0)) for prior in priors])
        peaks = [0 if prior.peak is None else float(prior.peak) for prior in priors]
        starts = [*map(model.annotations.starts.get, self.names, peaks)]
        self.centres = self.best = np.array(starts, float)
        self.observed = np.concatenate([channel.observed.ravel() for channel in channels])
        self.least, self.best = self.minimum()

    def counts(self, points):
        return evaluate(self.expected, dict(zip(self.names, points.T, strict=True)))

    def deviance(self, points):
        counts = special.kl_div(self.observed, self.counts(points)).sum(1)
        sidebands = special.kl_div(self.rates * self.centres, self.rates * points).sum(1)
        return 2 * (counts + sidebands) + (points - self.centres) ** 2 @ self.is_normal

    def minimum(self, **fixed):
        """BFGS, in coordinates that the Fisher information makes round."""
        start = np.array([fixed.get(n, x) for n, x in zip(self.names, self.best, strict=True)])
        free = np.eye(len(start))[[name not in fixed for name in self.names]]
        counts = self.counts(np.vstack([start, start + 1e-6 * free]))
        slopes = (counts[1:] - counts[0]) / 1e-6 / np.sqrt(np.maximum(counts[0], 0.1))
        constraints = self.is_normal + self.rates / np.maximum(start, 0.1)
        information = slopes @ slopes.T + np.diag(free @ constraints)
        axes = np.linalg.solve(np.linalg.cholesky(information), free)

        def objective(z):
            steps = 1e-5 * np.vstack([0 * start, axes, -axes])
            values = np.minimum(self.deviance(start + z @ axes + steps), 1e9) / 2
            return values[0], np.subtract(*np.split(values[1:], 2)) / 2e-5

        found = optimize.minimize(objective, np.zeros(len(axes)), jac=True, tol=1e-3)
        return 2 * found.fun, start + found.x @ axes

    def rise(self, name, value):
        """The square root of the rise in -2 ln L from the best fit to this value."""
        return np.sqrt(max(self.minimum(**{name: value})[0] - self.least, 0))
