"""Two readings with a common normalisation error: Peelle's puzzle.

A covariance matrix built from the data gives 7.87, which is below both. Scaling the prediction
gives 8.3. See G. D'Agostini, Nucl. Instrum. Meth. A 346 (1994) 306.
"""

import bayesinf as bi

value = bi.Parameter("value", bi.Flat())
expected = value * bi.Normalisation("normalisation", 0.10)

model = bi.Model(bi.Measurements("readings", [8.0, 8.5], errors=[0.16, 0.17], expected=expected))
