"""Three heads in ten tosses, under both stopping rules.

`model` fixed the number of tosses, and `until_three_heads` stopped at the third head. A p-value
tells them apart, but their posteriors and their odds against a fair coin are the same. See
M. Botje, Introduction to Bayesian Inference (2013), section 4.4.
"""

import bayesinf as bi

heads = bi.Parameter("heads", bi.Uniform(0, 1))

model = bi.Model(bi.Trials("tosses", successes=3, trials=10, probability=heads))
until_three_heads = bi.Model(bi.Trials("tosses", 3, 10, heads, stop="successes"))
null = model.fix(heads=0.5)
