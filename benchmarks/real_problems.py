"""A planet, a battery and a lattice correlator, each as a spec and as a hand-written likelihood.

For nested samplers, `prior` maps the unit cube to the parameters. Both it and `log_likelihood` take
one point or many, with the parameters along the last axis. The first parameter is watched.
"""

import numpy as np
from harness import DATA
from scipy import special


def log_uniform(u, lower, upper):
    return lower * (upper / lower) ** u


class Planet:
    """One planet in the first data set of Nelson et al., arXiv:1806.04683."""

    size, watched, log_evidence = 7, "period", -191.786 * np.log(10)
    periods = 39.8107, 44.6684

    def __init__(self):
        self.t, self.velocities, errors = np.loadtxt(DATA / "fits/eprv3_rvs_0001.txt").T
        apart = self.t[:, None] - self.t
        stellar = 3 * np.exp(-2 * np.sin(np.pi * apart / 20) ** 2 - apart**2 / 5000)
        self.covariance = stellar + np.diag(errors**2)
        self.variances, self.axes = np.linalg.eigh(self.covariance)

    def orbit(self, period, amplitude, e, phase, omega):
        mean = 2 * np.pi * self.t / period + phase
        anomaly = mean + e * np.sin(mean)
        for _ in range(6):
            anomaly = anomaly - (anomaly - e * np.sin(anomaly) - mean) / (1 - e * np.cos(anomaly))
        along = np.cos(omega) * (1 - e**2) * np.cos(anomaly)
        across = np.sin(omega) * np.sqrt(1 - e**2) * np.sin(anomaly)
        return amplitude * (along - across) / (1 - e * np.cos(anomaly))

    def model(self, bi):
        orbit = self.orbit(
            bi.Parameter("period", bi.LogUniform(*self.periods)),
            bi.Parameter("1 + K", bi.LogUniform(1, 1000)) - 1,
            np.sqrt(bi.Parameter("e squared", bi.Exponential(2 * 0.2**2, upper=1))),
            *(bi.Parameter(name, bi.Angle()) for name in ("phase", "omega")),
        )
        expected = bi.Parameter("offset", bi.Uniform(-1000, 1000)) + orbit
        jitter = bi.Parameter("1 + jitter", bi.LogUniform(1, 100)) - 1
        errors = bi.Covariance(self.covariance + jitter**2 * np.eye(len(self.t)))
        return bi.Model(bi.Measurements("v", self.velocities, errors=errors, expected=expected))

    def prior(self, u):
        u = np.transpose(u)
        e = np.sqrt(-0.08 * np.log1p(u[2] * np.expm1(-1 / 0.08)))
        orbit = log_uniform(u[0], *self.periods), 1000 ** u[1] - 1, e, *(2 * np.pi * u[3:5])
        return np.transpose([*orbit, 2000 * u[5] - 1000, 100 ** u[6] - 1])

    def log_likelihood(self, p):
        *orbit, offset, jitter = np.transpose(p)[..., None]
        residuals = (self.velocities - offset - self.orbit(*orbit)) @ self.axes
        variances = self.variances + jitter**2
        return -(residuals**2 / variances + np.log(2 * np.pi * variances)).sum(-1) / 2


class Battery:
    """Two arcs, which can change places, and a finite diffusion."""

    size, watched, log_evidence = 8, "R1", None
    ranges = dict.fromkeys(("R1", "R2", "R0", "W"), (1e-4, 1))
    ranges |= {"C1": (0.01, 1000), "C2": (0.01, 1000), "tau": (1, 1e4), "error": (1e-5, 0.1)}

    def __init__(self):
        table = np.loadtxt(DATA / "fits/battery_impedance.csv", delimiter=",")
        frequency, real, imaginary = table[table[:, 2] < 0].T
        self.omega, self.z = 2 * np.pi * frequency, real + 1j * imaginary

    def circuit(self, omega, r1, r2, r0, w, c1, c2, tau):
        q = np.sqrt(1j * omega * tau)
        diffusion = r2 + w / (q * np.tanh(q))
        return r0 + 1 / (1 / r1 + 1j * omega * c1) + 1 / (1 / diffusion + 1j * omega * c2)

    def model(self, bi):
        *own, error = (bi.Parameter(k, bi.LogUniform(*ends)) for k, ends in self.ranges.items())
        return bi.Model(
            bi.Curve("cell", self.omega, self.z, lambda w: self.circuit(w, *own), y_errors=error)
        )

    def prior(self, u):
        return log_uniform(u, *np.array(list(self.ranges.values())).T)

    def log_likelihood(self, p):
        *own, error = np.transpose(p)[..., None]
        squares = np.abs(self.z - self.circuit(self.omega, *own)) ** 2
        return -(squares / (2 * error**2) + np.log(2 * np.pi * error**2)).sum(-1)


class Lattice:
    """Two states in a folded correlator. The signs of their amplitudes give four modes."""

    size, watched, log_evidence = 4, "E0", 485.79

    def __init__(self):
        rows = np.loadtxt(DATA / "fits/lattice_etas.data", usecols=range(1, 65))
        self.t = np.arange(5, 33)
        folded = (rows[:, self.t] + rows[:, 64 - self.t]) / 2
        self.mean, self.covariance = folded.mean(0), np.cov(folded.T) / len(folded)
        self.whitening = np.linalg.inv(np.linalg.cholesky(self.covariance))
        self.log_scale = np.log(np.diag(self.whitening) / np.sqrt(2 * np.pi)).sum()

    def correlator(self, xp, ground, step, first, second):
        def state(a, energy):
            return a**2 * (xp.exp(-energy * self.t) + xp.exp(-energy * (64 - self.t)))

        return state(first, ground) + state(second, ground + step)

    def model(self, bi):
        steps = (bi.Parameter(name, bi.LogNormal(0.5, np.e)) for name in ("E0", "step"))
        amplitudes = (bi.Parameter(name, bi.Normal(0, 1)) for name in ("a0", "a1"))
        expected, errors = self.correlator(np, *steps, *amplitudes), bi.Covariance(self.covariance)
        return bi.Model(bi.Measurements("G", self.mean, errors=errors, expected=expected))

    def prior(self, u):
        z = special.ndtri(u)
        return np.concatenate([0.5 * np.exp(z[..., :2]), z[..., 2:]], axis=-1)

    def log_likelihood(self, p, xp=np):
        pulls = (self.mean - self.correlator(xp, *p.T[..., None])) @ self.whitening.T
        return self.log_scale - (pulls**2).sum(-1) / 2
