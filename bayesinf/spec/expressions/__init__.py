"""Expressions: the graph, its operations, and NumPy's functions traced into it."""

# An expression finds its operators in the tables that this import fills.
import bayesinf.spec.expressions.tracing  # noqa: F401
