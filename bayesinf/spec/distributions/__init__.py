"""Distributions, which serve as priors and as line shapes."""

# Sums and products of distributions are distributions too. The files that define `+` and `*` cannot
# import those classes without a circle, so these two files register them when they are imported.
from bayesinf.spec.distributions import mixture as mixture
from bayesinf.spec.distributions import multiplied as multiplied
