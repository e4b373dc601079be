"""Two resonances that interfere, seen in a histogram of their mass.

A line shape cannot tell a weak second amplitude at one phase from a stronger one at another, so the
posterior has two peaks. The data are made here, with a ratio of 0.3 and a phase of 3.
"""

import numpy as np

import bayesinf as bi

mass = np.arange(0.605, 1.2, 0.01)


def breit_wigner(pole, width):
    return pole * width / (pole**2 - mass**2 - 1j * pole * width)


def events(height, ratio, phase):
    amplitude = breit_wigner(0.78, 0.15) + ratio * np.exp(1j * phase) * breit_wigner(1.0, 0.05)
    return height * abs(amplitude) ** 2 + 5


observed = np.random.default_rng(1).poisson(events(400, 0.3, 3.0))

height = bi.Parameter("height", bi.Uniform(0, 1000), unit="events")
ratio = bi.Parameter("ratio", bi.Uniform(0, 2))
phase = bi.Parameter("phase", bi.Angle(), unit="rad")

model = bi.Model(bi.Counts("masses", observed, events(height, ratio, phase), x=mass))
