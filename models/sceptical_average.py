"""An average of measurements that disagree. The numbers are invented.

Each quoted error is taken only as a lower bound, so the one discrepant value has little pull. The
weighted mean would be 10.29 ± 0.05. See M. Botje, Introduction to Bayesian Inference (2013),
section 7.4.
"""

import bayesinf as bi

values = [10.02, 9.87, 10.11, 9.95, 11.20, 10.05]
errors = [0.10, 0.15, 0.12, 0.20, 0.10, 0.14]

model = bi.average(values, bi.AtLeast(errors), labels=list("ABCDEF"))
