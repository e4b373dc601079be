"""Integrals of a density: over all of it, and over slices."""
