"""Posteriors whose density takes a call of outside code, and in which those calls are the cost."""
