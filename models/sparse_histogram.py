"""A flat rate from 10 counts in 50 bins.

A chi-squared fit drops the empty bins and finds a rate near 1. The Poisson likelihood peaks at 0.2.
See M. Botje, Introduction to Bayesian Inference (2013), section 7.2. Only the total matters, so
the counts are placed at will.
"""

import numpy as np

import bayesinf as bi

counts = np.bincount([2, 7, 11, 18, 18, 25, 31, 36, 42, 47], minlength=50)
rate = bi.Parameter("rate", bi.Flat(lower=0), unit="per bin")

model = bi.Model(bi.Counts("histogram", counts, expected=rate))
