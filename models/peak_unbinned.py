"""A peak of unknown mass on a falling background, fitted event by event.

The events are simulated: 40 at 125 GeV on top of 1,000.
"""

import numpy as np

import bayesinf as bi

rng = np.random.default_rng(1)
masses = np.append(rng.normal(125, 1.5, 40), 100 + rng.exponential(30, 1000))

signal = bi.Parameter("signal", bi.Uniform(0, 200), unit="events")
mass = bi.Parameter("mass", bi.Uniform(105, 155), unit="GeV")
background = bi.Parameter("background", bi.Flat(lower=0), unit="events")
fall = bi.Parameter("fall", bi.LogUniform(5, 200), unit="GeV")
spectrum = signal * bi.Normal(mass, 1.5) + background * bi.Exponential(fall)

model = bi.Model(bi.Events("masses", masses, spectrum, range=(100, 160)))
null = model.fix(signal=0)
