"""A bump in an unknown bin, over a flat background.

The position is summed over, and that is the whole look-elsewhere effect: `model.fix(bin=10)` has
13 dB better odds. The flat prior of the background cancels between the hypotheses. The problem is
that of M. Botje, Introduction to Bayesian Inference (2013), section 8.2.
"""

import numpy as np

import bayesinf as bi

counts = [22, 27, 19, 25, 30, 21, 24, 26, 18, 28, 45, 23, 29, 20, 25, 27, 22, 24, 26, 25]
background = bi.Parameter("background", bi.Flat(lower=0), unit="per bin")
signal = bi.Parameter("signal", bi.Uniform(0, 30), unit="events")
position = bi.Parameter("bin", bi.Discrete(range(20)))

model = bi.Model(bi.Counts("histogram", counts, background + signal * (np.arange(20) == position)))
null = model.fix(signal=0)
