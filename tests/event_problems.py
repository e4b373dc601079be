"""Fits of events, each with a likelihood that is written out in NumPy and SciPy alone."""

import json

import numpy as np
from scipy.special import log_ndtr, ndtr

import bayesinf as bi

MASS_AND_TIME = {"signal": 0.3, "background": 0.7, "mass": 5.28, "width": 0.02}
MASS_AND_TIME |= {"lifetime": 1.5, "fall": 0.5, "short": 0.4, "scale": 1.1}
ANGULAR = {"polarisation": 0.6, "asymmetry": 0.3, "forward": 0.1}
RANGE = {"m": (5.1, 5.5), "t": (-1, 10)}


def gerda(folder, nuisances):
    """The search of PRL 125 (2020) 252502. `rate` is 1e26 years over the half-life."""
    events = json.loads((folder / "events_gerda_pII.json").read_text())["events"]
    record = json.loads((folder / "partitions_gerda_pII.json").read_text())
    (low, a), (b, c), (d, high) = record["fit_groups"]["all_phase_II"]["range"]
    rate, index = bi.Parameter("rate", bi.Uniform(0, 10)), bi.Parameter("index", bi.Uniform(0, 0.1))
    pull = bi.Parameter("efficiency", bi.Normal(0, 1)) if nuisances else 0
    lists = []
    for i, part in enumerate(record["partitions"]["all_phase_II"]):
        own = [e for e in events if e["detector"] == part["detector"]]
        seen = [e["energy"] for e in own if part["start_ts"] <= e["timestamp"] <= part["end_ts"]]
        bias, width = part["bias"], part["width"]
        if nuisances and seen:
            bias = bi.Parameter(f"bias {i}", bi.Normal(bias, part["bias_sigma"]))
            width = bi.Parameter(f"width {i}", bi.Normal(width, part["width_sigma"], lower=0))
        efficiency = part["eff_tot"] + pull * part["eff_tot_sigma"]
        decays = np.log(2) * 6.022e23 / 0.07592 / 1e26 * part["exposure"] * efficiency * rate
        flat = index * part["exposure"] * (high - low) * bi.Flat()
        spectrum = decays * bi.Normal(2039.06 - bias, width) + flat
        lists.append(bi.Events(f"part {i}", seen, spectrum, (low, high), exclude=[(a, b), (c, d)]))
    return bi.Model(*lists)


def mass_and_time_events(count, rng, resolution=None):
    """With a resolution for each event, unless one is given for all."""
    truth, made = MASS_AND_TIME, 2 * count
    is_signal = np.arange(made) < made // 3
    dt = rng.uniform(0.05, 0.2, made) if resolution is None else np.full(made, resolution)
    fall = 5.1 - truth["fall"] * np.log1p(rng.random(made) * np.expm1(-0.4 / truth["fall"]))
    m = np.where(is_signal, rng.normal(truth["mass"], truth["width"], made), fall)
    t = rng.exponential(np.where(is_signal, truth["lifetime"], truth["short"]))
    t = t + rng.normal(0, truth["scale"] * dt)
    chosen = rng.permutation(np.flatnonzero((t > -1) & (t < 10)))[:count]
    return {"m": m[chosen], "t": t[chosen], "dt": dt[chosen]}


def mass_and_time(events, resolution=None):
    p = {name: bi.Parameter(name, bi.Flat(0)) for name in ("signal", "background")}
    ends = {"mass": (5.2, 5.4), "width": (0.005, 0.05), "lifetime": (0.5, 4), "fall": (0.1, 3)}
    ends |= {"short": (0.1, 1), "scale": (0.5, 2)}
    p |= {name: bi.Parameter(name, bi.Uniform(*pair)) for name, pair in ends.items()}
    error = bi.Normal(0, p["scale"] * (resolution or bi.Column("dt")))
    long, short = (bi.convolve(bi.Exponential(p[name]), error) for name in ("lifetime", "short"))
    spectrum = p["signal"] * bi.Product(m=bi.Normal(p["mass"], p["width"]), t=long)
    spectrum += p["background"] * bi.Product(m=bi.Exponential(p["fall"]), t=short)
    return bi.Model(bi.Events("decays", events, spectrum, RANGE))


def mass_and_time_log_likelihood(
    events, signal, background, mass, width, lifetime, fall, short, scale
):
    m, t, sigma = events["m"], events["t"], scale * events["dt"]

    def decay(tau):
        def lag(t):
            return np.exp((sigma / tau) ** 2 / 2 - t / tau + log_ndtr(t / sigma - sigma / tau))

        return lag(t) / tau / (ndtr(10 / sigma) - lag(10) - ndtr(-1 / sigma) + lag(-1))

    peak = np.exp(-(((m - mass) / width) ** 2) / 2) / (width * np.sqrt(2 * np.pi))
    peak = peak / (ndtr((5.5 - mass) / width) - ndtr((5.1 - mass) / width))
    slope = np.exp((5.1 - m) / fall) / (-fall * np.expm1(-0.4 / fall))
    each = signal * peak * decay(lifetime) + background * slope * decay(short)
    return np.log(each).sum(-1) - np.sum(signal + background + np.zeros(1), -1)


def rate(c, phi, polarisation, asymmetry, forward):
    transverse = (1 - c**2) * (1 + asymmetry * np.cos(2 * phi) + forward * c)
    return 2 * polarisation * c**2 + (1 - polarisation) * transverse


def acceptance(c, phi):
    return 0.9 - 0.6 * c**2 + 0.1 * c * np.cos(phi)


def angular_events(count, rng, is_flat=False):
    c, phi = rng.uniform(-1, 1, 9 * count), rng.uniform(-np.pi, np.pi, 9 * count)
    height = acceptance(c, phi) * (1.2 if is_flat else rate(c, phi, **ANGULAR))
    kept = 1.2 * rng.random(len(c)) < height
    return {"c": c[kept][:count], "phi": phi[kept][:count]}


def angular(events, simulated=None):
    """With the acceptance as a formula, or else as simulated events."""
    p = {name: bi.Parameter(name, bi.Uniform(-0.5, 0.5)) for name in ("asymmetry", "forward")}
    p["polarisation"] = bi.Parameter("polarisation", bi.Uniform(0, 1))
    shape = bi.Shape(lambda c, phi: rate(c, phi, **p), over=simulated)
    shape = shape if simulated else shape * bi.Shape(acceptance)
    return bi.Model(bi.Events("angles", events, shape, {"c": (-1, 1), "phi": (-np.pi, np.pi)}))


def angular_log_likelihood(events, **values):
    nodes, weights = np.polynomial.legendre.leggauss(16)
    c, phi = (grid.ravel() for grid in np.meshgrid(nodes, np.pi * nodes))
    area = (rate(c, phi, **values) * acceptance(c, phi)) @ np.outer(weights, weights).ravel()
    each = rate(**events, **values) * acceptance(**events)
    return np.log(each).sum(-1) - len(events["c"]) * np.log(np.pi * area)
