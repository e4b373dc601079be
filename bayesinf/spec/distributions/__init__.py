"""Distributions, which serve as priors and as line shapes."""

# This teaches a sum of distributions to be one itself, which the file of sums cannot import.
from bayesinf.spec.distributions import mixture as mixture
