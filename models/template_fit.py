"""A template fit whose background comes from a small simulation. The numbers are invented.

`bi.Template` gives each simulated bin a factor that carries its statistical error.
"""

import numpy as np

import bayesinf as bi

observed = [118, 87, 61, 52, 39, 27]
signal = np.array([0.5, 1.5, 4.0, 9.0, 14.0, 12.0])
simulated = np.array([240, 171, 118, 77, 46, 25])

mu = bi.Parameter("mu", bi.Uniform(0, 5), label="signal strength")
background = bi.Template("simulation", 0.5 * simulated, errors=0.5 * np.sqrt(simulated))
expected = mu * signal + background * bi.Normalisation("cross-section", 0.15)

model = bi.Model(bi.Counts("discriminant", observed, expected), poi="mu")
null = model.fix(mu=0)
