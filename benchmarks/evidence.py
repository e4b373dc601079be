"""Evidences beside dynesty, nautilus and PyMC's SMC, each at its defaults."""

import time

import numpy as np
from harness import DATA, row, timed
from scipy import integrate, special

FLASHES = 1.25 + 2 * np.tan(np.random.default_rng(1).uniform(-np.pi / 2, np.pi / 2, 50))


class Radiata:
    size, exact = 3, -310.12829

    def __init__(self):
        table = np.loadtxt(DATA / "fits/radiata_pine.dat")
        self.x, self.y = table[:, 2] - table[:, 2].mean(), table[:, 1]

    def prior(self, u):
        tau, z = special.gammaincinv(3, u[0]) / 180_000, special.ndtri(u[1:])
        return np.array([tau, 3000 + z[0] / np.sqrt(0.06 * tau), 185 + z[1] / np.sqrt(6 * tau)])

    def log_likelihood(self, p):
        residuals = self.y - p[1] - p[2] * self.x
        return len(self.y) / 2 * np.log(p[0] / (2 * np.pi)) - p[0] / 2 * residuals @ residuals

    def pymc(self, pm):
        tau = pm.Gamma("tau", 3, 180_000)
        line = pm.Normal("a", 3000, tau=0.06 * tau) + pm.Normal("b", 185, tau=6 * tau) * self.x
        pm.Normal("y", line, tau=tau, observed=self.y)

    def ours(self, bi):
        sigma = bi.Parameter("tau", bi.Gamma(3, 180_000)) ** -0.5
        a = bi.Parameter("a", bi.Normal(3000, sigma / 0.06**0.5))
        b = bi.Parameter("b", bi.Normal(185, sigma / 6**0.5))
        return bi.Measurements("y", self.y, errors=sigma, expected=a + b * self.x)


class Sideband:
    size = 2

    @property
    def exact(self):
        def inner(u):
            b = special.gammaincinv(41, u) * 0.095
            return (special.gammainc(18, b + 50) - special.gammainc(18, b)) / 50

        return np.log(integrate.quad(inner, 0, 1)[0])

    def prior(self, u):
        return np.array([50 * u[0], special.gammaincinv(41, u[1]) * 0.095])

    def log_likelihood(self, p):
        return 17 * np.log(p[0] + p[1]) - p[0] - p[1] - special.gammaln(18)

    def pymc(self, pm):
        pm.Poisson("n", pm.Uniform("s", 0, 50) + pm.Gamma("b", 41, 1 / 0.095), observed=17)

    def ours(self, bi):
        return bi.Counts(
            "n",
            17,
            bi.Parameter("s", bi.Uniform(0, 50)) + bi.Parameter("b", bi.Sideband(40, 0.095)),
        )


class Lighthouse:
    size = 2

    @property
    def exact(self):
        u = (np.arange(400) + 0.5) / 400
        logs = [self.log_likelihood(self.prior([a, b])) for a in u for b in u]
        return special.logsumexp(logs) - np.log(len(logs))

    def prior(self, u):
        return np.array([20 * u[0] - 10, 10 * u[1]])

    def log_likelihood(self, p):
        return np.log(p[1] / np.pi / (p[1] ** 2 + (FLASHES - p[0]) ** 2)).sum()

    def pymc(self, pm):
        pm.Cauchy("x", pm.Uniform("at", -10, 10), pm.Uniform("out", 0, 10), observed=FLASHES)

    def ours(self, bi):
        place = bi.Parameter("at", bi.Uniform(-10, 10)), bi.Parameter("out", bi.Uniform(0, 10))
        return bi.Events("x", FLASHES, bi.Cauchy(*place))


class Cubic:
    size = 4
    design = np.vander(np.linspace(-1, 1, 20), 4)
    y = design @ [1, -2, 0.5, 3] + np.random.default_rng(1).normal(0, 0.3, 20)

    @property
    def exact(self):
        covariance = 0.09 * np.eye(20) + 25 * self.design @ self.design.T
        squares = self.y @ np.linalg.solve(covariance, self.y)
        return -0.5 * (squares + np.linalg.slogdet(2 * np.pi * covariance)[1])

    def prior(self, u):
        return 5 * special.ndtri(u)

    def log_likelihood(self, p):
        pulls = (self.y - self.design @ p) / 0.3
        return -0.5 * pulls @ pulls - 10 * np.log(2 * np.pi * 0.09)

    def pymc(self, pm):
        pm.Normal("y", self.design @ pm.Normal("p", 0, 5, shape=4), 0.3, observed=self.y)

    def ours(self, bi):
        expected = self.design @ bi.Parameter("p", bi.Normal(0, 5), 4)
        return bi.Measurements("y", self.y, errors=0.3, expected=expected)


def ours(problem, seed):
    import bayesinf as bi

    return bi.fit(bi.Model(problem.ours(bi)), seed=seed).evidence().log


def dynesty(problem, seed):
    import dynesty

    rng = np.random.default_rng(seed)
    sampler = dynesty.NestedSampler(problem.log_likelihood, problem.prior, problem.size, rstate=rng)
    sampler.run_nested(print_progress=False)
    return sampler.results.logz[-1]


def nautilus(problem, seed):
    import nautilus

    sampler = nautilus.Sampler(problem.prior, problem.log_likelihood, problem.size, seed=seed)
    sampler.run()
    return sampler.log_z


def smc(problem, seed):
    import pymc as pm

    with pm.Model():
        problem.pymc(pm)
        trace = pm.sample_smc(random_seed=seed, progressbar=False)
    chains = np.asarray(trace.sample_stats["log_marginal_likelihood"].values.tolist(), object)
    last = [np.array(np.ravel(chain).tolist(), float).ravel() for chain in chains]
    return np.mean([values[np.isfinite(values)][-1] for values in last])


def repeated(method, name, seeds):
    """The first call includes imports and compilation, and the later ones do not."""
    problem, found, seconds = globals()[name](), [], []
    for seed in range(seeds):
        start = time.perf_counter()
        found.append(globals()[method](problem, seed))
        seconds.append(time.perf_counter() - start)
    rms = 10 / np.log(10) * np.sqrt(np.mean((np.array(found) - problem.exact) ** 2))
    return {"first": seconds[0], "later": np.mean(seconds[1:]), "rms": rms}


def compare(names=("Radiata", "Lighthouse", "Cubic", "Sideband")):
    for name in names:
        mine = timed(repeated, "ours", name, 20, cold=True)
        for method, seeds in ("dynesty", 4), ("nautilus", 2), ("smc", 4):
            peer = timed(repeated, method, name, seeds, cold=True)
            note = (
                f"rms {peer['rms']:.2g} against {mine['rms']:.2g} dB; with imports and "
                f"compilation {peer['first']:.1f} against {mine['first']:.1f} s"
            )
            row(f"Evidence, {name.lower()}", method, peer["later"], mine["later"], note)
