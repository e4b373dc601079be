"""A plane through points with errors on every axis, and with a scatter of their own.

The points are simulated from y = 0.2 + 0.5 mass - 0.3 spin, with a scatter of 0.15. The spin is
worked out from the mass, so their errors are correlated, and so are their true values.
"""

import numpy as np

import bayesinf as bi

rng = np.random.default_rng(1)
true_mass, true_spin = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 80).T
mass_error, spin_error = rng.multivariate_normal([0, 0], [[0.04, 0.01], [0.01, 0.01]], 80).T
y = rng.normal(0.2 + 0.5 * true_mass - 0.3 * true_spin + rng.normal(0, 0.15, 80), 0.03)

intercept = bi.Parameter("intercept", bi.Flat())
mass_slope = bi.Parameter("mass_slope", bi.Flat())
spin_slope = bi.Parameter("spin_slope", bi.Flat())
scatter = bi.Parameter("scatter", bi.Flat(lower=0))


def plane(mass, spin):
    return intercept + mass_slope * mass + spin_slope * spin


model = bi.Model(
    bi.Curve(
        "plane",
        {"mass": true_mass + mass_error, "spin": true_spin + spin_error},
        y,
        plane,
        y_errors=0.03,
        x_errors={"mass": 0.2, "spin": 0.1},
        xy_correlation={("mass", "spin"): 0.5},
        scatter=scatter,
    )
)
