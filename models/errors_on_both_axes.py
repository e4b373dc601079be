"""A line through points with errors on both axes, and with a scatter of their own.

The points are simulated from y = 1 + 2 x, with a scatter of 0.3. A fit that ignored the errors in
x would find a slope near 1.6.
"""

import numpy as np

import bayesinf as bi

rng = np.random.default_rng(1)
true_x = rng.normal(0, 1, 100)
x = rng.normal(true_x, 0.5)
y = rng.normal(1 + 2 * true_x + rng.normal(0, 0.3, 100), 0.2)

intercept = bi.Parameter("intercept", bi.Flat())
slope = bi.Parameter("slope", bi.Flat())
scatter = bi.Parameter("scatter", bi.Flat(lower=0))


def line(x):
    return intercept + slope * x


model = bi.Model(bi.Curve("line", x, y, line, y_errors=0.2, x_errors=0.5, scatter=scatter))
