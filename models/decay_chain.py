"""Two half-lives from the activity of a daughter, with the chain solved by `solve_ivp`.

The counts are simulated: half-lives of 27 and 8 minutes, 4,000 detected decays, and a background
of 5 in each bin. The daughter alone cannot tell which half-life is whose, so the priors do.
"""

import numpy as np
from scipy.integrate import solve_ivp

import bayesinf as bi

edges = np.linspace(0, 120, 25)


def decayed(parent_life, daughter_life):
    """The share of the nuclei whose daughter decays in each bin."""
    first, second = np.log(2) / parent_life, np.log(2) / daughter_life

    def chain(t, n):
        return -first * n[0], first * n[0] - second * n[1], second * n[1]

    return np.diff(solve_ivp(chain, (0, edges[-1]), [1, 0, 0], t_eval=edges, rtol=1e-5).y[2])


counts = np.random.default_rng(1).poisson(4000 * decayed(27, 8) + 5)

parent = bi.Parameter("parent", bi.LogUniform(15, 60), unit="min")
daughter = bi.Parameter("daughter", bi.LogUniform(3, 15), unit="min")
nuclei = bi.Parameter("nuclei", bi.Uniform(0, 10_000))
background = bi.Parameter("background", bi.Sideband(50, 0.1))

# The normalisation and the background stay outside the function, where they cost no calls.
expected = nuclei * bi.external(decayed, parent, daughter, shape=len(counts)) + background
model = bi.Model(bi.Counts("activity", counts, expected, x=(edges[1:] + edges[:-1]) / 2))
