"""Gull's lighthouse: where is it, given only the places on the coast at which its flashes are seen?

The places follow a Breit-Wigner, so their mean says no more than one of them does. The posterior
narrows all the same. See M. Botje, Introduction to Bayesian Inference (2013), exercise 2.11. The
flashes are simulated, from 1.25 km along the coast and 2 km out.
"""

import numpy as np

import bayesinf as bi

flashes = 1.25 + 2 * np.tan(np.random.default_rng(1).uniform(-np.pi / 2, np.pi / 2, 200))
position = bi.Parameter("position", bi.Uniform(-10, 10), unit="km")
distance = bi.Parameter("distance", bi.LogUniform(0.1, 10), unit="km")

model = bi.Model(bi.Events("flashes", flashes, bi.Cauchy(position, distance)))
