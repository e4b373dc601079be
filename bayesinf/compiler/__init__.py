"""From a spec to a PyMC model: exact rewrites, merging of alike terms, and lowering."""
