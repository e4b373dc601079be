"""Problems from five fields, each as a spec and as a peer's hand-written model.

For nested samplers, `prior` maps the unit cube to the parameters. Both it and `log_likelihood` take
one point or many, with the parameters along the last axis, and the first is the watched one.
NumPyro gets `numpyro_model`, and is told where to `start`.
"""

import numpy as np
from harness import DATA


def log_uniform(u, lower, upper):
    return lower * (upper / lower) ** u


class Planet:
    """One planet in the first data set of Nelson et al., arXiv:1806.04683."""

    size, watched = 7, "period"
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

    size, watched = 8, "R1"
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

    size, watched = 4, "E0"

    def __init__(self):
        rows = np.loadtxt(DATA / "fits/lattice_etas.data", usecols=range(1, 65))
        self.t = np.arange(5, 33)
        folded = (rows[:, self.t] + rows[:, 64 - self.t]) / 2
        self.mean, self.covariance = folded.mean(0), np.cov(folded.T) / len(folded)
        self.whitening = np.linalg.inv(np.linalg.cholesky(self.covariance))
        self.log_scale = np.log(np.diag(self.whitening) / np.sqrt(2 * np.pi)).sum()

    def correlator(self, ground, step, first, second):
        def state(a, energy):
            return a**2 * (np.exp(-energy * self.t) + np.exp(-energy * (64 - self.t)))

        return state(first, ground) + state(second, ground + step)

    def model(self, bi):
        steps = (bi.Parameter(name, bi.LogNormal(0.5, np.e)) for name in ("E0", "step"))
        amplitudes = (bi.Parameter(name, bi.Normal(0, 1)) for name in ("a0", "a1"))
        expected, errors = self.correlator(*steps, *amplitudes), bi.Covariance(self.covariance)
        return bi.Model(bi.Measurements("G", self.mean, errors=errors, expected=expected))

    def prior(self, u):
        from scipy.special import ndtri

        z = ndtri(u)
        return np.concatenate([0.5 * np.exp(z[..., :2]), z[..., 2:]], axis=-1)

    def log_likelihood(self, p):
        pulls = (self.mean - self.correlator(*p.T[..., None])) @ self.whitening.T
        return self.log_scale - (pulls**2).sum(-1) / 2


class Lines:
    """Three gamma lines in a germanium spectrum, with one shift and one width, on a slope."""

    watched, energies = "area 0", (238.632, 240.986, 241.997)

    def __init__(self):
        path = DATA / "spectra/hpge_238_kev.csv"
        low, high, self.counts = np.loadtxt(path, delimiter=",", skiprows=1).T
        self.edges = np.append(low, high[-1])
        self.start = {"shift": 0.0, "width": 0.5, "fall": 150.0, "background": self.counts.sum()}
        self.start |= {"area 0": 5000.0, "area 1": 500.0, "area 2": 1000.0}

    def model(self, bi):
        shift = bi.Parameter("shift", bi.Normal(0, 0.5))
        width = bi.Parameter("width", bi.Uniform(0.1, 2))
        fall = bi.Parameter("fall", bi.LogUniform(10, 1e4))
        spectrum = bi.Parameter("background", bi.Flat(0)) * bi.Exponential(fall)
        for i, energy in enumerate(self.energies):
            spectrum += bi.Parameter(f"area {i}", bi.Flat(0)) * bi.Normal(energy + shift, width)
        return bi.Model(bi.Counts("counts", self.counts, spectrum.binned(self.edges)))

    def numpyro_model(self, numpyro, jnp, special):
        dist, edges = numpyro.distributions, self.edges
        shift = numpyro.sample("shift", dist.Normal(0, 0.5))
        width = numpyro.sample("width", dist.Uniform(0.1, 2))
        fall = numpyro.sample("fall", dist.LogUniform(10, 1e4))
        names = "background", "area 0", "area 1", "area 2"
        background, *areas = (numpyro.sample(name, dist.HalfNormal(1e7)) for name in names)
        lines = jnp.diff(special.ndtr((edges - np.array(self.energies)[:, None] - shift) / width))
        slope = jnp.diff(jnp.exp((edges[0] - edges) / fall))
        expected = jnp.array(areas) @ lines + background * slope / slope.sum()
        numpyro.factor("counts", self.counts @ jnp.log(expected) - expected.sum())


class Decays:
    """20,000 simulated events in mass and decay time, each with its own resolution."""

    watched, count = "lifetime", 20_000

    def __init__(self):
        from events import problem

        self.spec, _, self.start = problem("mass and time", self.count)

    def model(self, bi):
        return self.spec

    def numpyro_model(self, numpyro, jnp, special):
        m, t, dt = (self.spec.observations["decays"].fitted[k] for k in ("m", "t", "dt"))
        p, ndtr = {}, special.ndtr
        for name, parameter in self.spec.parameters.items():
            ends = float(parameter.prior.lower), min(float(parameter.prior.upper), 5 * self.count)
            p[name] = numpyro.sample(name, numpyro.distributions.Uniform(*ends))
        sigma, mass, width, fall = p["scale"] * dt, p["mass"], p["width"], p["fall"]

        def decay(tau):
            def lag(t):
                tail = special.erfc((sigma / tau - t / sigma) / np.sqrt(2)) / 2
                return jnp.exp((sigma / tau) ** 2 / 2 - t / tau) * tail

            return lag(t) / tau / (ndtr(10 / sigma) - lag(10) - ndtr(-1 / sigma) + lag(-1))

        peak = jnp.exp(-(((m - mass) / width) ** 2) / 2) / (width * np.sqrt(2 * np.pi))
        peak = peak / (ndtr((5.5 - mass) / width) - ndtr((5.1 - mass) / width))
        slope = jnp.exp((5.1 - m) / fall) / (-fall * jnp.expm1(-0.4 / fall))
        each = p["signal"] * peak * decay(p["lifetime"])
        each += p["background"] * slope * decay(p["short"])
        numpyro.factor("decays", jnp.log(each).sum() - p["signal"] - p["background"])
