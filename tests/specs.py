"""Small models that several tests use."""

import runpy
from pathlib import Path

import bayesinf as bi

MODELS = Path(__file__).parents[1] / "models"


def shipped(name):
    return runpy.run_path(str(MODELS / f"{name}.py"))


def counting(n, background=0.0, prior=None, efficiency=1.0):
    s = bi.Parameter("s", prior or bi.Flat(0))
    return bi.Model(bi.Counts("events", n, expected=s * efficiency + background))


def sideband(n=17, counts=40, scale=0.095, largest=50):
    b = bi.Parameter("b", bi.Sideband(counts, scale))
    return counting(n, b, bi.Uniform(0, largest))


def measured(expected, values, errors):
    return bi.Model(bi.Measurements("y", values, errors=errors, expected=expected))
