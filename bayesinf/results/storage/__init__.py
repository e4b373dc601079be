"""A fit in a file: saved whole, in ArviZ's format, or as an HTML report."""
