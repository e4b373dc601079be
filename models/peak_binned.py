"""A peak with a radiative tail on a falling background, in bins of uneven width.

Each shape is integrated over each bin. The counts are invented.
"""

import bayesinf as bi

edges = [100, 105, 110, 115, 119, 122, 124, 126, 128, 131, 135, 140, 150, 160]
counts = [160, 124, 113, 78, 58, 47, 55, 36, 39, 44, 50, 71, 56]

signal = bi.Parameter("signal", bi.Uniform(0, 200), unit="events")
mass = bi.Parameter("mass", bi.Normal(125, 0.5), unit="GeV")
background = bi.Parameter("background", bi.Flat(lower=0), unit="events")
fall = bi.Parameter("fall", bi.LogUniform(5, 200), unit="GeV")
peak = bi.CrystalBall(mass, sigma=1.5, alpha=1.2, n=4)
spectrum = signal * peak + background * bi.Exponential(fall)

model = bi.Model(bi.Counts("masses", counts, expected=spectrum.binned(edges)))
null = model.fix(signal=0)
