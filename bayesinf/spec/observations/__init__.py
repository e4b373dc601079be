"""Observations: what was seen, and what the theory expects for it."""
