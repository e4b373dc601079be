"""Is a die loaded? It is said to average 4.5, and has been thrown 60 times.

Maximum entropy turns the claim into six probabilities (E. T. Jaynes, Brandeis lectures, 1962).
They centre a Dirichlet prior that is worth 30 throws. The throws are invented.
"""

import numpy as np

import bayesinf as bi

claimed = bi.MaxEnt([1, 2, 3, 4, 5, 6], mean=4.5).probabilities
faces = bi.Parameter("faces", bi.Dirichlet(30 * np.array(list(claimed.values()))))

model = bi.Model(bi.Categories("throws", [4, 6, 7, 9, 14, 20], faces))
null = model.fix(faces=1 / 6)
