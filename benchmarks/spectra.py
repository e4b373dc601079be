"""Gamma lines in a germanium spectrum, and 20,000 events in mass and decay time, beside NumPyro."""

import numpy as np
from harness import DATA, import_numpyro, numpyro_nuts, side_by_side

LINES = 238.632, 240.986, 241.997
EVENTS = 20_000


def gamma_data():
    low, high, counts = np.loadtxt(DATA / "spectra/hpge_238_kev.csv", delimiter=",", skiprows=1).T
    return np.append(low, high[-1]), counts


def our_lines():
    import bayesinf as bi

    edges, counts = gamma_data()
    shift = bi.Parameter("shift", bi.Normal(0, 0.5))
    width = bi.Parameter("width", bi.Uniform(0.1, 2))
    fall = bi.Parameter("fall", bi.LogUniform(10, 1e4))
    spectrum = bi.Parameter("background", bi.Flat(0)) * bi.Exponential(fall)
    for i, energy in enumerate(LINES):
        spectrum += bi.Parameter(f"area {i}", bi.Flat(0)) * bi.Normal(energy + shift, width)
    area = bi.fit(bi.Model(bi.Counts("counts", counts, spectrum.binned(edges))), seed=1)["area 0"]
    return {"ess": area.ess, "answer": f"first area {area.median:.0f} ± {area.std:.0f}"}


def numpyro_lines():
    numpyro = import_numpyro()
    import jax.numpy as jnp
    from jax.scipy.special import ndtr
    from numpyro import distributions as dist

    edges, counts = gamma_data()

    def model():
        shift = numpyro.sample("shift", dist.Normal(0, 0.5))
        width = numpyro.sample("width", dist.Uniform(0.1, 2))
        fall = numpyro.sample("fall", dist.LogUniform(10, 1e4))
        background = numpyro.sample("background", dist.HalfNormal(1e7))
        areas = numpyro.sample("areas", dist.HalfNormal(1e7).expand([len(LINES)]))
        lines = jnp.diff(ndtr((edges - np.array(LINES)[:, None] - shift) / width))
        slope = jnp.diff(jnp.exp((edges[0] - edges) / fall))
        expected = areas @ lines + background * slope / slope.sum()
        numpyro.sample("counts", dist.Poisson(expected), obs=counts)

    start = {"shift": 0.0, "width": 0.5, "fall": 150.0, "background": counts.sum()}
    start["areas"] = np.array([5000.0, 500, 1000])
    kernel = numpyro.infer.NUTS(
        model, dense_mass=True, init_strategy=numpyro.infer.init_to_value(values=start)
    )
    return numpyro_nuts(kernel, 1000, ["areas", "shift", "width"])


def our_events():
    from events import problem

    import bayesinf as bi

    lifetime = bi.fit(problem("mass and time", EVENTS)[0], seed=1)["lifetime"]
    return {"ess": lifetime.ess, "answer": f"lifetime {lifetime.median:.3f} ± {lifetime.std:.3f}"}


def numpyro_events():
    """It starts at the truth, with a dense mass matrix."""
    numpyro = import_numpyro()
    import jax.numpy as jnp
    from events import problem
    from jax.scipy.special import erfc, ndtr
    from numpyro import distributions as dist

    ours, _, truth = problem("mass and time", EVENTS)
    m, t, dt = (ours.observations["decays"].fitted[column] for column in ("m", "t", "dt"))
    priors = {name: p.prior for name, p in ours.parameters.items()}
    ends = {k: (float(p.lower), min(float(p.upper), 5 * EVENTS)) for k, p in priors.items()}

    def model():
        p = {name: numpyro.sample(name, dist.Uniform(*pair)) for name, pair in ends.items()}
        sigma, mass, width, fall = p["scale"] * dt, p["mass"], p["width"], p["fall"]

        def decay(tau):
            def lag(t):
                tail = erfc((sigma / tau - t / sigma) / np.sqrt(2)) / 2
                return jnp.exp((sigma / tau) ** 2 / 2 - t / tau) * tail

            return lag(t) / tau / (ndtr(10 / sigma) - lag(10) - ndtr(-1 / sigma) + lag(-1))

        peak = jnp.exp(-(((m - mass) / width) ** 2) / 2) / (width * np.sqrt(2 * np.pi))
        peak = peak / (ndtr((5.5 - mass) / width) - ndtr((5.1 - mass) / width))
        slope = jnp.exp((5.1 - m) / fall) / (-fall * jnp.expm1(-0.4 / fall))
        each = p["signal"] * peak * decay(p["lifetime"])
        each += p["background"] * slope * decay(p["short"])
        numpyro.factor("decays", jnp.log(each).sum() - p["signal"] - p["background"])

    kernel = numpyro.infer.NUTS(
        model, dense_mass=True, init_strategy=numpyro.infer.init_to_value(values=truth)
    )
    return numpyro_nuts(kernel, 500, list(truth))


def compare_lines():
    side_by_side("Gamma lines", our_lines, {"NumPyro": numpyro_lines})


def compare_events():
    side_by_side("20,000 events, mass and time", our_events, {"NumPyro": numpyro_events})


def compare():
    compare_lines()
    compare_events()
