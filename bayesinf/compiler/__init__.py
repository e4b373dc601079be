"""From a spec to a PyMC graph, and on to machine code that is cached by structure."""
