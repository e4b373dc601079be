"""A counting experiment whose background comes from a simulation.

17 events were seen. The simulation gave 40 background events in a sample 1 / 0.095 times as large.
The model is that of H. B. Prosper, Probability and Statistical Inference (2005), eq. 3.60.
"""

import bayesinf as bi

s = bi.Parameter("s", bi.Uniform(0, 50), unit="events")
b = bi.Parameter("b", bi.Sideband(counts=40, scale=0.095), unit="events")

model = bi.Model(bi.Counts("events", 17, expected=s + b))
null = model.fix(s=0)
