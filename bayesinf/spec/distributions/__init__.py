"""Distributions, which serve as priors and as line shapes."""
