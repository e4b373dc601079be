"""A lifetime, from events that each have a mass, a decay time and the error of that time.

The events are simulated: 300 decays with a lifetime of 1.5 ps, among 300 prompt ones.
"""

import numpy as np

import bayesinf as bi

rng = np.random.default_rng(1)
errors = rng.uniform(0.05, 0.2, 600)
events = {
    "m": np.append(rng.normal(5.28, 0.02, 300), rng.uniform(5.1, 5.5, 300)),
    "t": np.append(rng.exponential(1.5, 300), np.zeros(300)) + rng.normal(0, errors),
    "dt": errors,
}

signal = bi.Parameter("signal", bi.Flat(lower=0), unit="events")
background = bi.Parameter("background", bi.Flat(lower=0), unit="events")
mass = bi.Parameter("mass", bi.Uniform(5.2, 5.4), unit="GeV")
lifetime = bi.Parameter("lifetime", bi.LogUniform(0.1, 10), unit="ps")

# Signal and background have the same errors here. If they did not, each would need a shape in dt.
resolution = bi.Normal(0, bi.Column("dt"))
decays = bi.Product(m=bi.Normal(mass, 0.02), t=bi.convolve(bi.Exponential(lifetime), resolution))
prompt = bi.Product(m=bi.Flat(), t=resolution)

spectrum = signal * decays + background * prompt
model = bi.Model(bi.Events("decays", events, spectrum, range={"m": (5.1, 5.5)}))
