"""Exact rewrites from spec to spec, which leave a model that NUTS can sample.

In the rewritten model every parameter is continuous and has numbers for bounds. Its evidence is
that of the plain model, and each step can restore what it removed.
"""
