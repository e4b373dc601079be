"""The limit of the sideband search under ten other priors, once the first fit is made."""

import time

import sideband
from harness import row, timed

TOPS, MEANS, CENTRES = [40, 100, 1000], [5, 10, 30], [(10, 5), (15, 10)]
RANGES = [(0.1, 50), (1, 100)]


def ours():
    import bayesinf as bi

    fit = bi.fit(sideband.search(), seed=1)
    start = time.perf_counter()
    priors = [bi.Uniform(0, top) for top in TOPS] + [bi.Exponential(mean) for mean in MEANS]
    priors += [bi.Normal(*c, lower=0) for c in CENTRES] + [bi.LogUniform(*r) for r in RANGES]
    table = fit.compare_priors("s", priors)
    return {
        "seconds": time.perf_counter() - start,
        "resampled": (table.method == "resampled").sum(),
    }


def pymc():
    import numpy as np

    sideband.pymc_limit(sideband.pymc_model())
    start = time.perf_counter()
    priors = [lambda pm, top=top: pm.Uniform("s", 0, top) for top in TOPS]
    priors += [lambda pm, mean=mean: pm.Exponential("s", scale=mean) for mean in MEANS]
    priors += [lambda pm, c=c: pm.TruncatedNormal("s", *c, lower=0) for c in CENTRES]
    priors += [
        lambda pm, r=r: pm.Deterministic("s", pm.math.exp(pm.Uniform("log_s", *np.log(r))))
        for r in RANGES
    ]
    for prior in priors:
        sideband.pymc_limit(sideband.pymc_model(prior))
    return {"seconds": time.perf_counter() - start}


def compare():
    mine = timed(ours)
    row(
        "Ten priors",
        "PyMC refits",
        timed(pymc)["seconds"],
        mine["seconds"],
        f"{mine['resampled']:.0f} resampled",
    )
