"""The thresholds that several modules of inference share.

Work is counted in the units of `Density.work`, about a nanosecond each. Effort depends on that
and never on a clock, so a seed fixes the answer.
"""

import numpy as np

#: The fewest effective draws of an answer, and of chains that only guide and check one.
ESS, GUIDING_ESS = 1000, 400
#: Up to this many coordinates, sampling goes on until the finer targets of precision are met.
PRECISE = 6
#: The relative error of a limit that is promised for them.
LIMIT_ERROR = 0.005
#: Those targets, a little inside the promised 0.5 % on a limit and 0.02 dB on a ratio of two.
FINE_LIMIT_ERROR, FINE_EVIDENCE_ERROR = 0.004, 0.008 * np.log(10) / 10
#: The error of any other ln evidence, a little inside the promised 0.2 dB on a ratio of two.
EVIDENCE_ERROR = 0.025
#: No point may carry more than this share of the total weight, nor may a witness have done so.
HEAVIEST = 0.005
#: Points that are lighter than the heaviest by more than this, in ln, are not kept.
LIGHTEST = 200.0
#: A mixture can be fitted to a smooth posterior in up to this many coordinates.
MIXTURE_COORDINATES = 12
#: Up to this many coordinates, every climber can afford Hessians.
NEWTON = 40
#: Up to this many, one full Hessian is affordable. Past it, shapes are diagonal.
DENSE = 700
#: The search keeps all that lies within this much of the heaviest mode, in ln: a part in 1e14.
DEPTH = 32.0
#: What lies further below it than this, in ln, cannot show in an ordinary answer.
MINOR = 10.0
#: The most numbers in one temporary array. Longer batches are taken in chunks.
CHUNK = 4_000_000
