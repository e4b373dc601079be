"""A spectrum behind a detector that smears it, unfolded with a penalty on its curvature.

The penalty is Tikhonov's. Its strength says that each second difference is about 40 events.
"""

import numpy as np

import bayesinf as bi

bins = np.arange(10)
response = np.exp(-0.5 * (bins[:, None] - bins) ** 2)
response /= response.sum(0)
observed = [139, 204, 310, 402, 421, 392, 281, 203, 118, 71]

spectrum = bi.Parameter("spectrum", bi.Flat(lower=0), shape=10, unit="events")
strength = 1 / 40**2

model = bi.Model(
    bi.Counts("measured", observed, response @ spectrum),
    bi.Penalty("smoothness", -0.5 * strength * np.sum(np.diff(spectrum, 2) ** 2)),
)
