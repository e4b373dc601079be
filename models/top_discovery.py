"""The count with which D0 announced the top quark.

17 events were seen where 3.8 ± 0.6 were expected from background (S. Abachi et al., Observation
of the Top Quark, Phys. Rev. Lett. 74 (1995) 2632). The range of the signal's prior is our choice,
and the odds depend on it.
"""

import bayesinf as bi

signal = bi.Parameter("signal", bi.Uniform(0, 50), unit="events")
background = bi.Parameter("background", bi.Normal(3.8, 0.6, lower=0), unit="events")

model = bi.Model(bi.Counts("candidates", 17, expected=signal + background))
null = model.fix(signal=0)
