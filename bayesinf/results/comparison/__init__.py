"""Several fits side by side: other priors, odds, and averages over hypotheses."""
