"""How the time and the memory of an unbinned fit grow with the number of events."""

import resource

import numpy as np
from harness import timed


def fit(count):
    import bayesinf as bi

    rng = np.random.default_rng(1)
    x = np.append(rng.normal(125, 2, count // 50), 100 + rng.exponential(30, 2 * count))
    peak = bi.Normal(
        bi.Parameter("mass", bi.Uniform(110, 140)), bi.Parameter("width", bi.Uniform(0.5, 5))
    )
    fall = bi.Exponential(bi.Parameter("fall", bi.LogUniform(5, 200)))
    spectrum = bi.Parameter("s", bi.Flat(0)) * peak + bi.Parameter("b", bi.Flat(0)) * fall
    found = bi.fit(bi.Model(bi.Events("m", x[x < 160][:count], spectrum, range=(100, 160))), seed=1)
    return {
        "mass": found["mass"].median,
        "MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def compare():
    timed(fit, 100_000)
    for count in 100_000, 1_000_000:
        result = timed(fit, count)
        print(f"| {count:,} events | | | {result['process']:.3g} | | {result['MB']:.0f} MB |")
