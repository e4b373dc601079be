"""Upper limits for toys of a five-bin search, and the expected bands of an exclusion plot."""

import resource
import time

import numpy as np
from harness import row, timed

SIGNAL, BACKGROUND = np.array([0.5, 1, 2, 3, 2]), np.array([40.0, 25, 14, 8, 4])
SHIFTS = np.array([2, 0.5, -0.5, -0.6, -0.4])


def ours(count, workers=None):
    import bayesinf as bi
    from bayesinf.backend.cores import core_limit

    core_limit.set(workers)
    background = (BACKGROUND + bi.Offset("shape", SHIFTS)) * bi.Normalisation("rate", 0.1)
    model = bi.Model(
        bi.Counts("bins", BACKGROUND, bi.Parameter("mu", bi.Flat(0)) * SIGNAL + background)
    )
    bi.expected_limits(model, "mu", {"mu": 0}, n=count, seed=1)
    return {"MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}


def search_at(mass):
    """Ten bins and five parameters."""
    import bayesinf as bi

    x = np.arange(10) + 0.5
    nominal = 400 * np.exp(-x / 4)
    shape = 1 + bi.Offset("slope", 0.01 * (x - 5)) + bi.Offset("bend", 0.002 * (x - 5) ** 2)
    peak = 20 * np.exp(-((x - mass) ** 2) / 2) * bi.Normalisation("efficiency", 0.08)
    expected = bi.Parameter("mu", bi.Flat(0)) * peak + nominal * shape * bi.Normalisation(
        "rate", 0.1
    )
    return bi.Model(bi.Counts("bins", np.random.default_rng(1).poisson(nominal), expected))


def bands(count, method):
    import bayesinf as bi

    models = {mass: search_at(mass) for mass in np.linspace(2, 8, count)}
    found = bi.expected_limits(models, "mu", method=method, seed=1)
    return {"limits": [band.tolist() for band in found.values()]}


def pymc(count):
    import pymc as pm

    rng = np.random.default_rng(1)
    with pm.Model():
        background = (BACKGROUND + pm.Normal("shape") * SHIFTS) * 1.1 ** pm.Normal("rate")
        counts = pm.Data("counts", BACKGROUND.astype(int))
        pm.Poisson("bins", pm.HalfFlat("mu") * SIGNAL + background, observed=counts)
        pm.sample(random_seed=0, progressbar=False)
        start = time.perf_counter()
        for seed in range(count):
            pm.set_data({"counts": rng.poisson(BACKGROUND)})
            np.quantile(pm.sample(random_seed=seed, progressbar=False).posterior["mu"], 0.95)
    return {"each": (time.perf_counter() - start) / count}


def compare():
    timed(ours, 2)
    two, one = timed(ours, 2000), timed(ours, 2000, 1)
    row(
        "2,000 toys",
        "PyMC with set_data",
        2000 * timed(pymc, 10)["each"],
        two["process"],
        "peer scaled from 10 toys",
    )
    row("2,000 toys", "bayesinf, one worker", one["process"], two["process"])
    timed(bands, 1, "asimov")
    toys, quick = (timed(bands, 30, method) for method in ("toys", "asimov"))
    off = np.divide(quick["limits"], toys["limits"]) - 1
    note = f"rms difference {np.sqrt(np.mean(off**2)):.1%}"
    row("30 Asimov bands", "bayesinf, 1,000 toys each", toys["process"], quick["process"], note)
    small, large = timed(ours, 1000), timed(ours, 10_000)
    memory = f"{large['MB']:.0f} MB; {small['MB']:.0f} MB at 1,000"
    print(f"| 10,000 toys | | | {large['process']:.3g} | | {memory} |")
