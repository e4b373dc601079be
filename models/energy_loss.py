"""The charge that particles leave in a thin sensor: a Landau, smeared by the noise.

The histogram is simulated: 3,000 particles, with a location of 24, a scale of 2.5 and a noise of 3.
"""

import numpy as np

import bayesinf as bi

rng = np.random.default_rng(1)
edges = np.linspace(12, 52, 17)
counts = np.histogram(bi.Landau(24, 2.5).draw(3000, seed=rng) + rng.normal(0, 3, 3000), edges)[0]

particles = bi.Parameter("particles", bi.Flat(lower=0))
location = bi.Parameter("location", bi.Uniform(15, 35), unit="ke")
scale = bi.Parameter("scale", bi.Uniform(1, 5), unit="ke")
noise = bi.Parameter("noise", bi.Uniform(1, 6), unit="ke")
spectrum = particles * bi.convolve(bi.Landau(location, scale), bi.Normal(0, noise))

model = bi.Model(bi.Counts("charge", counts, spectrum.binned(edges)))
