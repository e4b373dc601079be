"""Expressions: the graph, its operations, and NumPy's functions traced into it."""
