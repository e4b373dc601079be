"""From a PyMC model to a `Density`: by cached machine code, or by the portable way."""
