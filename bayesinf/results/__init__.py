"""What users hold: fits, marginals and odds."""
