"""Many fits: ensembles, expected limits, coverage, scans and Neyman constructions."""
