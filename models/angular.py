"""An angular distribution, with an acceptance that is known only from a simulation.

Both samples are made here: 500 events with a polarisation of 0.6 and an asymmetry of 0.3, and
some 14,000 that were generated flat and passed the same selection.
"""

import numpy as np

import bayesinf as bi

rng = np.random.default_rng(1)


def rate(c, phi, polarisation, asymmetry):
    transverse = (1 - c**2) * (1 + asymmetry * np.cos(2 * phi))
    return 2 * polarisation * c**2 + (1 - polarisation) * transverse


def selected(count):
    c, phi = rng.uniform(-1, 1, count), rng.uniform(-np.pi, np.pi, count)
    passes = rng.random(count) < 0.9 - 0.6 * c**2 + 0.1 * np.cos(phi)
    return c[passes], phi[passes]


simulated = dict(zip(("c", "phi"), selected(20_000), strict=True))
c, phi = selected(5000)
kept = 1.2 * rng.random(len(c)) < rate(c, phi, 0.6, 0.3)
events = {"c": c[kept][:500], "phi": phi[kept][:500]}

polarisation = bi.Parameter("polarisation", bi.Uniform(0, 1))
asymmetry = bi.Parameter("asymmetry", bi.Uniform(-1, 1))
shape = bi.Shape(lambda c, phi: rate(c, phi, polarisation, asymmetry), over=simulated)

model = bi.Model(bi.Events("angles", events, shape))
