"""Small models that several tests use."""

import runpy
from pathlib import Path

import numpy as np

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


def with_every_rewrite():
    """A small model of which each exact integral and change of variables takes out a part."""
    a, b = bi.Parameter("a", bi.Normal(1, 3), unit="GeV"), bi.Parameter("b", bi.Normal(2, 3))
    spread = bi.Parameter("spread", bi.LogNormal(1, 1.5))
    member = bi.Parameter("member", bi.Normal(a, spread))
    capped = bi.Parameter("capped", bi.Uniform(0, spread))
    shares = bi.Parameter("shares", bi.Dirichlet([2, 2, 2]))
    stepped = bi.Parameter("stepped", bi.Histogram([0, 1, 3], [1, 1]))
    step = bi.Parameter("step", bi.Discrete([0, 1]))
    x, y = [0.1, 1.0, 2.1, 2.9, 4.2], [1.2, 2.8, 5.3, 6.6, 9.5]
    shifted = a + bi.Offset("drift", [0.2, -0.1])
    scale = bi.Normalisation("one", 0.1) * bi.Normalisation("two", 0.1)
    return bi.Model(
        bi.Curve("line", x, y, lambda x: a + b * x, y_errors=0.3, x_errors=0.1, true_x=bi.Flat()),
        bi.Measurements("pair", [0.8, 1.3], errors=0.4, expected=shifted, labels=["μ", "e"]),
        bi.Counts("count", 6, (3 + capped + stepped + step + np.exp(member / 4)) * scale),
        bi.Measurements("sharp", 1.5, errors=0.1, expected=member),
        bi.Categories("sorted", [3, 5, 9], shares),
        correlations={("one", "two"): 0.5},
        poi="b",
    )
