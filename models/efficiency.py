"""The efficiency of a counter that fired 4 times in 4.

The usual binomial error is 0 here. The posterior gives `lower_limit(0.65)` = 0.81.
See M. Botje, Introduction to Bayesian Inference (2013), exercise 4.3.
"""

import bayesinf as bi

efficiency = bi.Parameter("efficiency", bi.Uniform(0, 1))

model = bi.Model(bi.Trials("triggers", successes=4, trials=4, probability=efficiency))
