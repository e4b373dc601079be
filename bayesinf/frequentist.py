"""Cross-checks: the profile likelihood, asymptotic CLs, and Neyman's intervals for a count."""

from bayesinf.studies.frequentist import poisson_coverage, poisson_interval
from bayesinf.studies.profiles import cls_limit, profile

__all__ = ["cls_limit", "poisson_coverage", "poisson_interval", "profile"]
