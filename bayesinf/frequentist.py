"""Neyman's confidence intervals for a Poisson count, and their coverage."""

from bayesinf.studies.frequentist import poisson_coverage, poisson_interval

__all__ = ["poisson_coverage", "poisson_interval"]
