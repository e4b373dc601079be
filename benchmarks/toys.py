"""Upper limits for toys of a five-bin search."""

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
    small, large = timed(ours, 1000), timed(ours, 10_000)
    memory = f"{large['MB']:.0f} MB; {small['MB']:.0f} MB at 1,000"
    print(f"| 10,000 toys | | | {large['process']:.3g} | | {memory} |")
