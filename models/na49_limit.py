"""A limit on a yield whose measured value is negative.

NA49 found -0.36 ± 0.74 D0 mesons an event in Pb-Pb collisions (C. Alt et al., Phys. Rev. C 73
(2006) 034910). The prior says that a yield is positive, and `upper_limit(0.98)` is then 1.5.
See M. Botje, Introduction to Bayesian Inference (2013), section 7.1.
"""

import bayesinf as bi

n = bi.Parameter("n", bi.Flat(lower=0), unit="per event", label="D0 yield")

model = bi.Model(bi.Measurements("fitted yield", -0.36, errors=0.74, expected=n))
